//! The commands that open a terminal: here, in a worktree, or on a run's conversation.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::caller::{directory_of, terminal_behind};
use super::{Caller, DONE, Reply, after, look, ssh};
use crate::agent::environment::search_path;
use crate::agent::headless;
use crate::command::{NewPane, ReplaceProgram};
use crate::daemon::OffLoop;
use crate::panes::Opening;
use crate::place::Place;
use crate::protocol::report::State;
use crate::protocol::{About, Argument, Environment, PaneId};
use crate::pty::env::Env;
use crate::run::Spec;
use crate::server::Server;
use crate::server::progress::Progress;
use crate::session::{Candidate, Session, TypedPath};
use crate::ui::menus;
use crate::workbench::{Conversation, Launch, Newcomer, Pane, Placement, SHELL};
use crate::worktree::{self, Worktree};

pub fn launcher(server: &mut Server, caller: &Caller) -> Result<Reply> {
    let directory = directory_of(server, caller.pane);
    let launchable = server.panes.agents().launchable(terminal_behind(server, caller.pane));
    let find = |_: &_, session: &Session, off_loop: &OffLoop| {
        let (agents, env) = launchable.find(session, off_loop);
        Ok((agents, programs_on_path(&env, off_loop)))
    };
    look(server, caller, directory, find, |server, caller, (agents, programs)| {
        let Session { catalog, config, .. } = &*server.session;
        caller.open(server, menus::launcher(catalog, config, programs, &agents)).and(DONE)
    })
}

#[expect(clippy::disallowed_methods)]
fn programs_on_path(env: &Env, _: &OffLoop) -> BTreeSet<OsString> {
    let directories = std::env::split_paths(search_path(env)).flat_map(std::fs::read_dir);
    directories.flatten().flatten().map(|entry| entry.file_name()).collect()
}

/// `pane new`.
pub fn new_pane(server: &mut Server, caller: &Caller, new: NewPane) -> Result<Reply> {
    if let Some(name) = new.worktree.clone() {
        return match new.host.as_deref().map(ssh::destination).transpose()? {
            Some(host) => super::hosted_worktree::open_pane(server, caller, host, name, new),
            None => in_worktree(server, caller, name, new),
        };
    }
    if let Some(place) = ssh::place_of(server, caller, &new)? {
        return ssh::open(server, caller, &new, place);
    }
    let environment = caller.environment(server);
    let directory = caller.directory(server, new.cwd.as_deref());
    if new.cwd.is_none() {
        let known = server.workbench().panes.get(&caller.pane).and_then(|it| it.typed_path.clone());
        // The shell may have moved since its directory was last looked at.
        let typed = server.panes.stated_directory(caller.pane);
        let typed = typed.or_else(|| Some(known.clone()?.typed));
        let opening = Opening { may_move: true, environment, typed };
        let id = open_here(server, caller, &new, directory.path(), opening)?;
        server.panes.workbench_mut().pane_mut(id)?.typed_path = known;
        return Ok(Reply::line(id));
    }
    let path = directory.path();
    look(
        server,
        caller,
        path,
        move |_, _, off_loop| {
            let found = directory.find(off_loop)?;
            Ok((TypedPath::confirm(&directory.path(), &found, off_loop), found))
        },
        move |server, caller, (known, found)| {
            let typed = known.clone().map(|path| path.typed);
            let opening = Opening { may_move: false, environment, typed };
            let id = open_here(server, caller, &new, found, opening)?;
            server.panes.workbench_mut().pane_mut(id)?.typed_path = known;
            Ok(Reply::line(id))
        },
    )
}

/// `pane replace`.
pub fn replace(server: &mut Server, caller: &Caller, program: ReplaceProgram) -> Result<Reply> {
    let id = caller.target(server, &program.target)?;
    let launch = match program.command.is_empty() {
        true => server.workbench().pane(id)?.launch.clone(),
        false => Launch::Command(program.command),
    };
    let directory = caller.aimed_at(id, server).directory(server, program.cwd.as_deref());
    let typed = Some(directory.path());
    look(
        server,
        caller,
        directory.path(),
        move |_, _, off_loop| directory.find(off_loop),
        move |server, caller, found| {
            let opening =
                Opening { may_move: false, environment: caller.environment(server), typed };
            server.panes.replace(id, launch, program.env, found, opening).and(DONE)
        },
    )
}

pub fn open_here(
    server: &mut Server,
    caller: &Caller,
    new: &NewPane,
    directory: PathBuf,
    opening: Opening,
) -> Result<PaneId> {
    let id = server.panes.open(new, directory, placement(server, caller, new), opening)?;
    focus(server, caller, new, id).map(|()| id)
}

pub fn placement(server: &Server, caller: &Caller, new: &NewPane) -> Placement {
    let size = server.panes.outer.size;
    match new.split {
        Some(axis) => Placement::Beside(caller.pane, axis),
        None if new.tab => Placement::NewTab(size),
        None => {
            let is_agent = new.agent.as_ref().is_some_and(|agent| agent != SHELL);
            let newcomer = if is_agent { Newcomer::Agent } else { Newcomer::Terminal };
            server.workbench().roomy_placement(caller.pane, newcomer, size)
        }
    }
}

/// Goes to a new pane, unless that is not wanted.
pub fn focus(server: &mut Server, caller: &Caller, new: &NewPane, id: PaneId) -> Result<()> {
    if new.no_focus {
        return Ok(());
    }
    // A script in a tab that nobody shows does not pull the user over to it.
    if !caller.is_keys() && caller.tab != server.workbench().current_tab {
        return server.panes.workbench_mut().tab_of_mut(id).map(|tab| tab.set_focus(id));
    }
    server.reveal(id, caller.client)
}

/// A worktree that a pane can start in.
pub struct Ready {
    worktree: Worktree,
    /// Its counterpart of the caller's directory.
    pub directory: PathBuf,
    environment: Environment,
    /// What the pane has to run first.
    preparing: Option<Vec<String>>,
}

impl Ready {
    /// Does what is left of preparing it, for a pane that cannot. Gives that pane's directory.
    #[expect(clippy::disallowed_methods)]
    pub fn finish(self, _: &OffLoop) -> Result<PathBuf> {
        if let Some([program, arguments @ ..]) = self.preparing.as_deref() {
            let mut command = std::process::Command::new(program);
            command.args(arguments).current_dir(&self.worktree.path).env_clear();
            let output = command.envs(&self.environment.variables).output()?;
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            anyhow::ensure!(
                output.status.success(),
                "the worktree cannot be prepared:\n{}",
                said.trim()
            );
        }
        Ok(self.directory)
    }

    /// Makes the worktree `name` of the checkout that holds `from`, if need be. `own` is the
    /// caller's environment.
    pub fn prepare(
        name: &str,
        from: &Path,
        own: Option<Candidate>,
        progress: Option<Progress>,
        session: &Session,
        off_loop: &OffLoop,
    ) -> Result<Self> {
        let own = own.and_then(|it| it.confirm(from, session, off_loop));
        let environment = own.unwrap_or_else(|| {
            let (found, fault) = session.ask_new_shell(from, off_loop);
            fault.into_iter().for_each(|fault| session.report(fault));
            found
        });
        let settings = session.config.worktree.preparation(from);
        let (mut worktree, _) = session.worktrees().open(from, name, &settings)?;
        worktree.plan(&settings)?;
        if let Some(progress) = progress {
            worktree.copy_dependencies(&|line| progress.show(line))?;
        }
        let preparing = worktree.preparing_command(&session.binary.path());
        Ok(Self { directory: worktree.counterpart(from), worktree, environment, preparing })
    }
}

/// The pane first does what is left of preparing the worktree. A script waits for the copies, so
/// that without a setup command it gets the pane that it asked for.
fn in_worktree(server: &mut Server, caller: &Caller, name: String, new: NewPane) -> Result<Reply> {
    worktree::check_name(&name)?;
    let launch = Launch::of(&new, &server.session.catalog).about(Argument::Executor)?;
    server.workbench().check_pane_name(new.name.as_deref().unwrap_or_default(), None)?;
    let directory = caller.directory(server, new.cwd.as_deref());
    let path = directory.path();
    look(
        server,
        caller,
        path,
        move |_, _, off_loop| directory.find(off_loop),
        move |server, caller, from| {
            caller.tell(server, format!("Preparing worktree {name}…"));
            let progress = caller.progress();
            let own = caller.environment(server);
            let prepare = move |session: &Session, off_loop: &OffLoop| {
                Ready::prepare(&name, &from, own, progress, session, off_loop)
            };
            after(server, caller, prepare, |server, caller, ready| {
                open_in(server, caller, new, launch, ready?)
            })
        },
    )
}

pub fn open_in(
    server: &mut Server,
    caller: &Caller,
    new: NewPane,
    launch: Launch,
    ready: Ready,
) -> Result<Reply> {
    let Ready { worktree, directory, environment, preparing } = ready;
    let opening = Opening {
        environment: Some(Candidate::anywhere(environment.variables)),
        ..Opening::default()
    };
    let id = match preparing {
        None => open_here(server, caller, &new, directory, opening)?,
        Some(command) => {
            let placement = placement(server, caller, &new);
            let first = NewPane { agent: None, command, ..new };
            let id = server.panes.open(&first, worktree.path, placement, opening)?;
            focus(server, caller, &first, id)?;
            server.panes.workbench_mut().pane_mut(id)?.after_setup = Some((launch, directory));
            id
        }
    };
    let told = format!("Pane {id} is on branch {}", worktree.branch);
    Ok(if caller.is_keys() { Reply::line(told) } else { Reply::line(id) })
}

/// Opens the conversation of a run in an agent pane. `specify` gives the run that would resume it.
pub fn continue_in_pane(
    server: &Server,
    caller: &Caller,
    specify: impl FnOnce(&Session, &OffLoop) -> Result<Spec> + Send + 'static,
) -> Result<Reply> {
    let hand_over = |session: &Session, off_loop: &OffLoop| {
        let spec = specify(session, off_loop)?;
        anyhow::Ok((headless::hand_over(&spec)?, spec))
    };
    after(server, caller, hand_over, |server, caller, handed| {
        let (id, spec) = handed?;
        let conversation = Conversation {
            agent: spec.agent.name,
            args: Vec::new(),
            id,
            home: None,
            in_turn: false,
        };
        resume(server, caller, conversation, spec.directory, spec.env)
    })
}

/// Goes to the pane that has a conversation, and opens one if none has.
pub fn resume(
    server: &mut Server,
    caller: &Caller,
    conversation: Conversation,
    directory: PathBuf,
    env: Env,
) -> Result<Reply> {
    if let Some(pane) = pane_with(server, &conversation.id) {
        return go_to_conversation(server, caller, pane);
    }
    let new = NewPane { agent: Some(conversation.agent.clone()), ..NewPane::default() };
    let placement = placement(server, caller, &new);
    let id = server.panes.add(&new, Place::here(directory), placement)?;
    server.panes.workbench_mut().pane_mut(id)?.resume = Some(conversation);
    let environment = Some(Candidate::anywhere(env));
    server.panes.start(id, Opening { environment, ..Opening::default() });
    go_to_conversation(server, caller, id)
}

pub fn pane_with(server: &Server, conversation: &str) -> Option<PaneId> {
    let has_it = |pane: &&Pane| pane.conversation().is_some_and(|it| it.id == conversation);
    let mut panes = server.workbench().panes.values().filter(|_| !conversation.is_empty());
    Some(panes.find(has_it)?.id)
}

/// Shows the pane that has a conversation. If its agent has exited, that starts again.
pub fn go_to_conversation(server: &mut Server, caller: &Caller, id: PaneId) -> Result<Reply> {
    if server.workbench().pane(id)?.state() == State::Exited {
        match server.workbench().pane(id)?.host() {
            Some(_) => {
                let asker = ssh::asker_for(server, caller.asked(), id);
                server.panes.retry_remote(id, asker)
            }
            None => server.panes.start(id, Opening::default()),
        }
    }
    server.reveal(id, caller.client)?;
    if caller.is_keys() { DONE } else { Ok(Reply::line(id)) }
}
