//! `pane fork`: a copy of an agent's conversation, in a pane beside it.

use anyhow::{Context, Result, ensure};

use super::open::{self, Ready};
use super::{Caller, DONE, Reply, after, look, ssh};
use crate::agent::pane::Original;
use crate::agent::pane::carry::Home;
use crate::command::{ForkPane, NewPane, PaneCommand};
use crate::daemon::OffLoop;
use crate::git::transfer::Hosted;
use crate::panes::Opening;
use crate::place::Place;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::session::{Candidate, Session};
use crate::ui::Overlay;
use crate::workbench::{Conversation, Launch};
use crate::worktree;

pub fn run(server: &mut Server, caller: &Caller, fork: ForkPane) -> Result<Reply> {
    let id = caller.target(server, &fork.target)?;
    let refusal = move || format!("pane {id} cannot be forked");
    server.panes.inspect(id);
    let directory = server.workbench().pane(id)?.place.text().into_owned();
    let find = server.panes.agents().original(id).with_context(refusal)?;
    server.workbench().check_pane_name(fork.name.as_deref().unwrap_or_default(), None)?;
    fork.worktree.as_deref().map(worktree::check_name).transpose()?;
    let find = move |_: &_, session: &Session, off_loop: &OffLoop| {
        let found = find(session, off_loop).and_then(|original| {
            ensure!(original.has_finished_turn()?, "its conversation has no finished turn yet");
            // Before a worktree is made for it.
            original.present_options()?;
            Ok(original)
        });
        found.with_context(refusal)
    };
    look(server, caller, directory.into(), find, move |server, caller, original| {
        if fork.ask_worktree {
            return caller.open(server, worktree_prompt(id, fork)).and(DONE);
        }
        match original.fetched {
            Some(_) => copy_on_host(server, caller, id, fork, original),
            None => copy(server, caller, id, fork, original),
        }
    })
}

fn copy_on_host(
    server: &mut Server,
    caller: &Caller,
    id: PaneId,
    ForkPane { worktree, name, no_focus, .. }: ForkPane,
    original: Original,
) -> Result<Reply> {
    let pane = server.workbench().pane(id)?;
    let was_typed = !pane.launch.is_agent(&original.agent.name);
    let mut at = pane.place.host().context("the pane has moved")?.clone();
    at.renew();
    let work = move |_: &Session, _: &OffLoop| {
        let place = original.place();
        let (peer, from) = place.remote().context("the pane has moved")?;
        let directory = match worktree {
            Some(name) => {
                let (snapshot, inner) = Hosted::snapshot(peer, &place.text())?;
                snapshot.check_out(peer, &name, &inner)?
            }
            None => from.into(),
        };
        let home = original.fetched.as_ref().and_then(|fetched| fetched.home.clone());
        let conversation = Conversation {
            id: original.carry(Home::OnHost(peer, home.as_deref()), &directory)?,
            args: original.options_for_copy(directory != from)?,
            agent: original.agent.name,
            home,
            in_turn: false,
        };
        anyhow::Ok((conversation, directory))
    };
    after(server, caller, work, move |server, caller, done| {
        let (conversation, directory) =
            done.with_context(|| format!("pane {id} cannot be forked"))?;
        let mut new = NewPane { name, no_focus, ..NewPane::default() };
        if !was_typed {
            new.agent = Some(conversation.agent.clone());
            new.command.clone_from(&conversation.args);
        }
        let beside = beside(server, caller, id);
        ssh::open_resuming(server, &beside, &new, Place::on(at, directory), Some(conversation))
    })
}

/// The caller as if it were in the pane, while that is open.
fn beside(server: &Server, caller: &Caller, id: PaneId) -> Caller {
    let mut beside = caller.clone();
    if server.workbench().panes.contains_key(&id) {
        beside.pane = id;
    }
    beside
}

fn worktree_prompt(id: PaneId, fork: ForkPane) -> Overlay {
    Overlay::prompt(format!("Fork pane {id} into the worktree"), "", move |name| {
        worktree::check_name(name)?;
        let worktree = Some(name.into());
        let named = ForkPane { target: id.into(), worktree, ask_worktree: false, ..fork.clone() };
        Ok(PaneCommand::Fork(named).into())
    })
}

fn copy(
    server: &mut Server,
    caller: &Caller,
    id: PaneId,
    ForkPane { worktree, name, no_focus, .. }: ForkPane,
    original: Original,
) -> Result<Reply> {
    let agent = server.session.catalog.get(&original.agent.name)?.clone();
    let was_typed = !server.workbench().pane(id)?.launch.is_agent(&agent.name);
    let variables = Candidate::anywhere(original.env.clone());
    let opening = Opening { environment: Some(variables.clone()), ..Opening::default() };
    let directory = original.directory.clone();
    let progress = caller.progress();
    if let Some(name) = &worktree {
        caller.tell(server, format!("Preparing worktree {name}…"));
    }
    let work = move |session: &Session, off_loop: &OffLoop| {
        let from = &original.directory;
        let prepare = |name: String| {
            Ready::prepare(&name, from, Some(variables), progress, session, off_loop)
        };
        let ready = worktree.map(prepare).transpose()?;
        let args = original.copy(ready.as_ref().map_or(from, |ready| &ready.directory));
        anyhow::Ok((args.with_context(|| format!("pane {id} cannot be forked"))?, ready))
    };
    after(server, caller, work, move |server, caller, done| {
        let (args, ready) = done?;
        let mut new = NewPane { name, no_focus, ..NewPane::default() };
        // One that was typed never had the catalog's command, so its copy is started as it was.
        if was_typed && agent.command != [agent.name.as_str()] {
            new.command = [vec![agent.name], args].concat();
        } else {
            new.agent = Some(agent.name);
            new.command = args;
        }
        let beside = beside(server, caller, id);
        match ready {
            Some(ready) => {
                let launch = Launch::of(&new, &server.session.catalog)?;
                open::open_in(server, &beside, new, launch, ready)
            }
            None => {
                let copy = open::open_here(server, &beside, &new, directory, opening)?;
                let told = format!("Pane {copy} is a fork of pane {id}");
                Ok(if caller.is_keys() { Reply::line(told) } else { Reply::line(copy) })
            }
        }
    })
}
