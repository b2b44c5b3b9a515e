//! The commands that read the agents' logs: past conversations, usage, and continuing with another
//! agent.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::caller::{Directory, directory_of};
use super::{Caller, DONE, NO_SESSION, Reply, excerpt, look, open};
use crate::agent::catalog::Agent;
use crate::agent::cli::{self, Cli};
use crate::calendar::Day;
use crate::command::{ConversationCommand, Listing, NewPane, PaneCommand, ShowUsage};
use crate::daemon::OffLoop;
use crate::daemon::sessions::{self, Running};
use crate::dial::Request;
use crate::history::conversations::{self, Listed, Stored};
use crate::history::transcript::Transcript;
use crate::history::{Projects, usage};
use crate::panes::Opening;
use crate::protocol::{Outcome, PaneId, Route};
use crate::pty::env::Env;
use crate::server::Server;
use crate::session::{Session, nearest_directory, real_directory};
use crate::ui::history;
use crate::workbench::{Conversation, Newcomer};

/// How many days of usage the keys show.
const USUAL_DAYS: u32 = 30;

pub fn run(server: &mut Server, caller: &Caller, command: ConversationCommand) -> Result<Reply> {
    match command {
        ConversationCommand::List { .. } => bail!(NO_SESSION),
        ConversationCommand::Pick { text } => pick(server, caller, text.unwrap_or_default()),
        ConversationCommand::Resume { id } => resume(server, caller, id),
    }
}

/// Does `work` on a thread, with the caller's directory and the variables that an agent would have
/// if the caller started one. Those say where the agents' homes are.
fn look_at_logs<T: Send + 'static>(
    server: &mut Server,
    caller: &Caller,
    work: impl FnOnce(&Path, Env, &Session, &OffLoop) -> Result<T> + Send + 'static,
    rest: impl FnOnce(&mut Server, &Caller, T) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let of_script = caller.script.as_ref().and_then(|script| script.directory());
    let directory = of_script.map_or_else(|| directory_of(server, caller.pane), Into::into);
    let own = caller.environment(server);
    let work = |directory: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = nearest_directory(directory, off_loop);
        let own = own.and_then(|own| own.confirm(&directory, session, off_loop));
        let mut env =
            own.unwrap_or_else(|| session.ask_new_shell(&directory, off_loop).0).variables;
        env.extend(session.separate_variables(off_loop)?);
        work(&directory, env, session, off_loop)
    };
    look(server, caller, directory, work, rest)
}

fn pick(server: &mut Server, caller: &Caller, text: String) -> Result<Reply> {
    let is_search = !text.trim().is_empty();
    let list = move |directory: &Path, env: Env, session: &Session, off_loop: &OffLoop| {
        Ok(list(&text, directory, &env, session, off_loop))
    };
    look_at_logs(server, caller, list, move |server, caller, all| {
        caller.open(server, history::conversations(all, is_search, server.workbench())).and(DONE)
    })
}

#[expect(clippy::disallowed_methods)]
fn list(text: &str, directory: &Path, env: &Env, session: &Session, _: &OffLoop) -> Vec<Listed> {
    let projects = Projects::find(&session.paths);
    conversations::list(&projects, &projects.of(directory), env, text)
}

fn resume(server: &mut Server, caller: &Caller, id: String) -> Result<Reply> {
    if let Some(pane) = open::pane_with(server, &id) {
        return open::go_to_conversation(server, caller, pane);
    }
    let find = move |near: &Path, env: Env, session: &Session, off_loop: &OffLoop| {
        Ok((find_resumable(id, near, &env, session, off_loop)?, env))
    };
    look_at_logs(server, caller, find, |server, caller, ((conversation, directory), env)| {
        open::resume(server, caller, conversation, directory, env)
    })
}

/// Two agents in one conversation would both write its log.
fn ensure_closed_elsewhere(id: &str, own: &Session, _: &OffLoop) -> Result<()> {
    let mut others = own.paths.sessions()?;
    others.retain(|other| other.name != own.name());
    for other in sessions::survey(&others).into_iter().filter_map(Running::welcome) {
        let command = PaneCommand::List(Listing::default()).into();
        let request = Request::Command { command, pane: None, environment: None };
        let connection = sessions::connect(&own.paths.session(&other.name)?);
        let listed = connection.ok().flatten().and_then(|it| it.call(&request).ok());
        if let Some(Outcome::Panes(panes)) = listed
            && let Some(pane) = panes.iter().find(|pane| pane.conversation.as_deref() == Some(id))
        {
            bail!("pane {} of session {} has that conversation open", pane.id, other.name);
        }
    }
    Ok(())
}

/// A conversation, with its directory.
#[expect(clippy::disallowed_methods)]
fn find_resumable(
    id: String,
    near: &Path,
    env: &Env,
    session: &Session,
    off_loop: &OffLoop,
) -> Result<(Conversation, PathBuf)> {
    let Stored { cli, header, .. } = conversations::find(&id, env, near)?;
    ensure_closed_elsewhere(&id, session, off_loop)?;
    let agent = session.catalog.get(cli.profile().name)?;
    ensure!(agent.wiring.cli() == Some(cli), "{} has another `wiring` now", agent.title);
    // Elsewhere, some agents would begin a new conversation in its place.
    let directory = real_directory(&header.directory, near, off_loop)
        .context("the conversation can go on only where it began")?;
    let home = env.get(OsStr::new(cli.profile().home_variable));
    let home = home.and_then(|home| home.to_str()).map(Into::into);
    Ok((
        Conversation { agent: agent.name.clone(), args: Vec::new(), id, home, in_turn: false },
        directory,
    ))
}

pub fn show_usage(server: &mut Server, caller: &Caller, wanted: ShowUsage) -> Result<Reply> {
    let days = wanted.days.unwrap_or(USUAL_DAYS);
    let count = move |_: &Path, env: Env, session: &Session, off_loop: &OffLoop| {
        Ok(count_usage(days, env, session, off_loop))
    };
    look_at_logs(server, caller, count, move |server, caller, rows| {
        caller.open(server, history::usage(&rows, days)).and(DONE)
    })
}

#[expect(clippy::disallowed_methods)]
fn count_usage(days: u32, env: Env, session: &Session, _: &OffLoop) -> Vec<usage::Row> {
    let envs = [env, session.env.vars.clone()];
    let since = Day::today().first_of_last(days);
    usage::rows(&session.paths, &envs, &session.config.prices, Some(since))
}

/// The conversation in a pane, as far as it can be told without the disk.
struct Source {
    cli: Cli,
    /// Of its agent.
    title: String,
    id: String,
    /// If the agent has named it.
    log: Option<PathBuf>,
    env: Env,
}

impl Source {
    fn of(server: &Server, id: PaneId) -> Result<Self> {
        let pane = server.workbench().pane(id)?;
        let conversation = pane.conversation_to_resume().filter(|known| !known.id.is_empty());
        let conversation =
            conversation.with_context(|| format!("pane {id} has no conversation to go on with"))?;
        let agent = server.session.catalog.get(&conversation.agent)?;
        let cli = cli_of(agent)?;
        let mut env =
            server.panes.agents().variables(id).unwrap_or(&server.session.env.vars).clone();
        env.extend(conversation.home.map(|home| (cli.profile().home_variable.into(), home.into())));
        let log = pane.tracker.log().map(Into::into);
        Ok(Self { cli, title: agent.title.clone(), id: conversation.id, log, env })
    }

    #[expect(clippy::disallowed_methods)]
    fn transcribe(self, directory: &Path, session: &Session, _: &OffLoop) -> Result<Transcript> {
        let log = match self.log {
            Some(log) => log,
            None => conversations::find(&self.id, &self.env, directory)?.log,
        };
        Transcript::write(self.cli, &log, &self.title, &session.paths.state)
    }
}

fn cli_of(agent: &Agent) -> Result<Cli> {
    agent.wiring.cli().with_context(|| {
        let names = cli::names().join(", ");
        format!("a conversation can pass only between {names}, and not {}", agent.title)
    })
}

/// `pane continue`.
pub fn continue_with(
    server: &mut Server,
    caller: &Caller,
    pane: PaneId,
    route: Option<Route>,
) -> Result<Reply> {
    let directory = Directory::of_local_pane(server, pane)?;
    let source = Source::of(server, pane)?;
    let Some(route) = route else { return choose_successor(server, caller, pane, source.cli) };
    let agent = server.session.catalog.get(&route.agent)?.clone();
    let cli = cli_of(&agent)?;
    let launchable = server.panes.agents().launchable(Some(pane));
    let path = directory.path();
    let prepare = move |_: &Path, session: &Session, off_loop: &OffLoop| {
        if !launchable.find(session, off_loop).0.contains(&agent.name) {
            return Err(agent.missing());
        }
        let directory = directory.find(off_loop)?;
        Ok((source.transcribe(&directory, session, off_loop)?, directory))
    };
    look(server, caller, path, prepare, move |server, caller, (transcript, directory)| {
        let command = cli.options_to_continue(route.model.as_deref(), &transcript.file);
        let new = NewPane { agent: Some(route.agent), command, ..NewPane::default() };
        let size = server.panes.outer.size;
        let placement = server.workbench().roomy_placement(pane, Newcomer::Agent, size);
        let environment = server.panes.agents().environment(pane);
        let opening = Opening { environment, ..Opening::default() };
        let id = server.panes.open(&new, directory, placement, opening)?;
        open::focus(server, caller, &new, id)?;
        excerpt::send_to_agent(server, id, &transcript.prompt)?;
        Ok(Reply::line(id))
    })
}

/// Offers the agents that can be launched, and last those of the pane's own CLI.
fn choose_successor(server: &mut Server, caller: &Caller, pane: PaneId, own: Cli) -> Result<Reply> {
    ensure!(caller.is_keys(), "name the agent to go on with, as in `--agent AGENT[:MODEL]`");
    let launchable = server.panes.agents().launchable(Some(pane));
    let find =
        |_: &Path, session: &Session, off_loop: &OffLoop| Ok(launchable.find(session, off_loop).0);
    let directory = directory_of(server, pane);
    look(server, caller, directory, find, move |server, caller, names| {
        let world = server.world();
        let cli = |route: &Route| world.catalog.get(&route.agent).ok()?.wiring.cli();
        let of_models = world.library.routes(world.catalog).into_iter();
        let mut routes: Vec<_> = names.iter().map(|name| Route::of(name)).collect();
        routes.extend(of_models.filter(|route| route.model.is_some()));
        routes.retain(|route| cli(route).is_some());
        routes.sort_by_key(|route| cli(route) == Some(own));
        let directory = world.workbench.local_directory(pane);
        let records = crate::ui::races::Records::of(&world, directory.as_deref());
        caller.open(server, history::successors(pane, routes, &records)).and(DONE)
    })
}
