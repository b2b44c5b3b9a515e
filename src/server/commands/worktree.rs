//! The `worktree` commands.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::oneshot;

use super::caller::{directory_of, terminal_behind};
use super::{
    Caller, DONE, Reply, accept, after_future, errand, hosted_worktree, landing, look, pieces,
    prospects, publish, update,
};
use crate::command::{Command, NewPane, WorktreeCommand};
use crate::daemon::OffLoop;
use crate::handoff::Handoff;
use crate::panes::Opening;
use crate::place::Place;
use crate::protocol::handoff::Acceptance;
use crate::protocol::{PaneId, TaskId};
use crate::server::Server;
use crate::session::{Session, checkout_of, nearest_directory};
use crate::ui::{Overlay, handoffs};
use crate::workbench::{Placement, Reader, Subject};
use crate::worktree::{Loss, Worktree};

const EXIT_POLL: Duration = Duration::from_millis(25);

pub fn run(server: &mut Server, caller: &Caller, command: WorktreeCommand) -> Result<Reply> {
    if let Some(reply) = hosted_worktree::run(server, caller, &command) {
        return reply;
    }
    match command {
        WorktreeCommand::New => open_form(server, caller),
        WorktreeCommand::List { .. } => prospects::list_worktrees(server, caller),
        WorktreeCommand::Open { worktree: None } => prospects::pick_worktree(server, caller, false),
        WorktreeCommand::Remove { worktree: None, .. } => {
            prospects::pick_worktree(server, caller, true)
        }
        WorktreeCommand::Open { worktree: Some(name) } => {
            let directory = directory_of(server, caller.pane);
            let find = move |near: &Path, session: &Session, off_loop: &OffLoop| {
                session.worktrees().find(&name, &nearest_directory(near, off_loop))
            };
            look(server, caller, directory, find, |server, caller, found| {
                let subject = subject_of(server, found);
                caller.show_view(server, subject).and(DONE)
            })
        }
        WorktreeCommand::Accept { worktrees, options } => {
            accept::worktrees(server, caller, worktrees, options)
        }
        WorktreeCommand::Check { worktree, command } => {
            update::check_worktree(server, caller, worktree, command)
        }
        WorktreeCommand::Update { worktree } => update::worktree(server, caller, worktree),
        WorktreeCommand::Publish { worktree, options } => {
            publish::worktree(server, caller, worktree, options)
        }
        WorktreeCommand::Stop { worktree } => {
            pieces::find_one(server, caller, worktree, |server, _, found| {
                let is_stopped = server.handoffs.prospects.stop_errand(&found.worktree.path);
                ensure!(is_stopped, "nothing is being done with {}", found.piece.subject);
                DONE
            })
        }
        WorktreeCommand::Undo { worktree: name } => {
            nearby(server, caller, |server, caller, near| {
                landing::undo_worktree(server, caller, name, near)
            })
        }
        WorktreeCommand::Remove { worktree: Some(name), force } => {
            remove_named(server, caller, name, force)
        }
    }
}

/// Goes on with the caller's directory, which tells worktrees of one name apart.
fn nearby(
    server: &mut Server,
    caller: &Caller,
    rest: impl FnOnce(&mut Server, &Caller, PathBuf) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let directory = directory_of(server, caller.pane);
    look(
        server,
        caller,
        directory,
        |directory, _, off_loop| Ok(nearest_directory(directory, off_loop)),
        rest,
    )
}

fn open_form(server: &mut Server, caller: &Caller) -> Result<Reply> {
    if let Some(pane) = server.workbench().panes.get(&caller.pane)
        && let Some((at, directory)) = pane.place.remote()
    {
        let mut agents: Vec<_> = server.session.catalog.iter().map(|it| it.name.clone()).collect();
        agents.sort_by_key(|agent| pane.agent() != agent);
        let form = handoffs::worktree_form(agents, Some(at.host.to_string()), directory, true)?;
        return caller.open(server, form).and(DONE);
    }
    let directory = directory_of(server, caller.pane);
    let launchable = server.panes.agents().launchable(terminal_behind(server, caller.pane));
    let survey = |directory: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = nearest_directory(directory, off_loop);
        let is_in_git = checkout_of(&directory, off_loop).is_some();
        Ok((launchable.find(session, off_loop).0, directory, is_in_git))
    };
    look(server, caller, directory, survey, |server, caller, (agents, directory, is_in_git)| {
        caller.open(server, handoffs::worktree_form(agents, None, &directory, is_in_git)?).and(DONE)
    })
}

pub fn panes_in(server: &mut Server, directory: &Path) -> Vec<PaneId> {
    server.panes.inspect_all();
    server.workbench().panes_in(directory)
}

pub fn handoff_in<'a>(server: &'a Server, worktree: &Worktree) -> Option<&'a Handoff> {
    server.handoffs.iter().find(|it| it.site.as_ref().is_some_and(|site| site.is_in(worktree)))
}

fn subject_of(server: &mut Server, worktree: Worktree) -> Subject {
    if let Some(handoff) =
        handoff_in(server, &worktree).filter(|it| it.acceptance == Acceptance::Pending)
    {
        return Subject::Handoff(handoff.id);
    }
    let panes = panes_in(server, &worktree.path);
    let agent = panes.iter().find(|id| server.workbench().panes[id].is_agent()).or(panes.first());
    Subject::Review(Place::here(worktree.path), agent.copied().map(Reader::Pane))
}

fn remove_named(server: &mut Server, caller: &Caller, name: String, force: bool) -> Result<Reply> {
    let directory = directory_of(server, caller.pane);
    let find = move |near: &Path, session: &Session, off_loop: &OffLoop| {
        let worktree = session.worktrees().find(&name, &nearest_directory(near, off_loop))?;
        Ok((worktree.loss()?, worktree))
    };
    look(server, caller, directory, find, move |server, caller, (loss, worktree)| {
        if force {
            let removal = remove(server, worktree);
            return after_future(server, caller, removal, |_, _, removed| removed.map(Reply::line));
        }
        let forced = WorktreeCommand::Remove {
            worktree: Some(worktree.path.display().to_string()),
            force: true,
        };
        let question = format!("Remove worktree {}?", worktree.name);
        confirm_removal(server, caller, &question, &worktree, &loss, forced.into())
    })
}

/// Lists what would go, and asks. A script is refused instead, unless nothing would.
pub fn confirm_removal(
    server: &mut Server,
    caller: &Caller,
    question: &str,
    worktree: &Worktree,
    loss: &Loss,
    forced: Command,
) -> Result<Reply> {
    let panes = panes_in(server, &worktree.path);
    let name = |id: &PaneId| format!("{id} {}", server.workbench().panes[id].label());
    let mut lists = loss.describe(&worktree.branch);
    if !panes.is_empty() {
        lists.push(("Panes that will be closed".into(), panes.iter().map(name).collect()));
    }
    if caller.is_keys() {
        let question = format!("{question}\n{}", handoffs::losses(&lists, 3));
        return caller.open(server, Overlay::Confirm { question, command: forced }).and(DONE);
    }
    ensure!(
        lists.is_empty(),
        "nothing was removed; add --force to go on\n{}",
        handoffs::losses(&lists, 50)
    );
    super::dispatch_for(server, caller.clone(), forced)
}

/// Ends what works in a worktree, and then removes it. Gives a sentence on what was kept.
pub fn remove(
    server: &mut Server,
    mut worktree: Worktree,
) -> impl Future<Output = Result<String>> + use<> {
    let stopped = vacate(server, &worktree);
    let jobs = server.jobs.clone();
    async move {
        let stopped = stopped?;
        let is_occupied = move |server: &mut Server| {
            server.panes.links.is_ending_processes()
                || stopped.iter().any(|id| server.runner.has_run(*id))
        };
        while jobs.ask(is_occupied.clone()).await == Some(true) {
            tokio::time::sleep(EXIT_POLL).await;
        }
        let (tell, told) = oneshot::channel();
        jobs.background(
            move |_| (worktree.remove(), worktree),
            |server, (kept, worktree)| {
                if kept.is_ok() {
                    close_reviews_of(server, &worktree.path);
                }
                server.views.reviews.outdate();
                let name = worktree.name;
                let said = kept.map(|kept| match kept {
                    Some(branch) => {
                        format!("Removed worktree {name}; its work is on branch {branch}")
                    }
                    None => format!("Removed worktree {name}"),
                });
                tell.send(said).ok();
            },
        );
        told.await.context("the session has ended")?
    }
}

/// Gives the tasks that were told to stop.
fn vacate(server: &mut Server, worktree: &Worktree) -> Result<Vec<TaskId>> {
    errand::ensure_free(server, &worktree.path)?;
    if let Some(handoff) = handoff_in(server, worktree).filter(|it| it.attempt.is_busy()) {
        bail!("hand-off {} is at work there; stop it first", handoff.id);
    }
    let panes = panes_in(server, &worktree.path);
    if !panes.is_empty() && panes.len() == server.workbench().panes.len() {
        // Closing the last pane would end the session.
        let placement = Placement::NewTab(server.panes.outer.size);
        server.panes.open(
            &NewPane::default(),
            worktree.origin.clone(),
            placement,
            Opening::NEARBY,
        )?;
    }
    panes.into_iter().for_each(|id| server.panes.close(id));
    let inside = server.tasks.iter().filter(|task| task.setup.place.is_within(&worktree.path));
    let tasks: Vec<TaskId> = inside.map(|task| task.id).collect();
    tasks.iter().for_each(|id| server.tasks.stop(*id));
    Ok(tasks)
}

fn close_reviews_of(server: &mut Server, directory: &Path) {
    let shows = |subject: &&Subject| matches!(subject, Subject::Review(root, _) if root.local() == Some(directory));
    let subjects: Vec<_> = server.workbench().views.values().filter(shows).cloned().collect();
    subjects.iter().for_each(|subject| server.close_view(subject));
}
