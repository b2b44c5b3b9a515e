//! Carries out the command table, for keys and scripts alike.
//!
//! A command is a function that gives a [`Reply`]. The rules are with the owners of the state; a
//! command finds what it is about, calls them, and says what the caller sees.

mod accept;
mod arrange;
mod binding;
mod bridge;
mod buffer;
mod caller;
mod copying;
mod errand;
mod excerpt;
mod fork;
mod group;
mod handoff;
mod history;
mod hosted;
mod hosted_worktree;
mod inbox;
mod labels;
mod landing;
mod layout_file;
mod lookup;
mod migrate;
mod open;
mod pane;
mod pieces;
mod popup;
mod project;
mod prospects;
mod publish;
mod queue;
mod race;
mod records;
mod reply;
mod review;
mod search;
mod session;
mod skill;
mod ssh;
mod superagent;
mod tab;
mod task;
mod tmux;
mod twin;
mod update;
mod worktree;

use anyhow::{Context, Result, anyhow, bail};

pub use accept::{handoff_accepted, worktree_accepted};
pub use binding::run_binding;
pub use caller::Script;
pub use group::ask_and_wait as ask_group_and_wait;
pub use landing::recover_accepts;
pub use reply::{UnlessDone, answer};
pub use skill::check_self;
pub use ssh::asker_for;

use self::caller::Caller;
use self::reply::{
    Answer, DONE, Reply, after, after_future, look, on_thread, once_it_answers, when,
};
use super::Server;
use super::admission::Application;
use super::waiters::Awaited;
use crate::clients::{ClientId, Submitted};
use crate::command::{Access, Command, InboxArguments, Internal, Mode};
use crate::config;
use crate::daemon::{attempt, off_loop};
use crate::protocol::PaneId;
use crate::session::UserCommand;
use crate::ui::{help, menus};
use crate::workbench::Subject;

const NO_SESSION: &str = "that command needs no session";
const ONLY_SCRIPTS: &str = "only a script can wait";

/// A command from a key, a menu, a form or a view.
pub fn run_for_keys(
    server: &mut Server,
    id: ClientId,
    command: Result<Command>,
    submitted: Submitted,
) {
    let run = || dispatch_for(server, Caller::at_keyboard(server, id)?, command?);
    let reply = attempt("carrying out a command", run);
    reply::show(server, id, reply, submitted);
}

/// A command from the socket, which is first held to what its caller may do.
pub fn request(server: &mut Server, command: Command, script: Script) -> Answer {
    let agents = server.panes.agents();
    let access = command.access();
    let refuse = |why: String| -> Answer { Box::pin(async { Some(Err(anyhow!(why))) }) };
    match (access, agents.agent_among(&script.lineage, script.claimed)) {
        (Access::User, _)
            if let Some(pane) = agents.pane_among(&script.lineage, script.claimed) =>
        {
            refuse(access.refusal(pane))
        }
        (Access::Anyone, _) | (_, None) => run_for_script(server, command, script),
        (Access::Person(_) | Access::User, Some(pane)) => refuse(access.refusal(pane)),
        (Access::Bounded | Access::Unconfined(_), Some(pane)) => {
            let application = Application::new(server, pane, command);
            let session = server.session.clone();
            let jobs = server.jobs.clone();
            Box::pin(async move {
                let decided =
                    off_loop(move |off_loop| application?.decide(&session, off_loop)).await;
                let (command, reach) = match decided {
                    Ok(decided) => decided,
                    Err(error) => return Some(Err(error)),
                };
                let granted = move |server: &mut Server| {
                    // An agent whose pane has closed would pass for a script.
                    if server.panes.agents().agent_among(&script.lineage, script.claimed).is_none()
                    {
                        return refuse(format!("the agent in pane {pane} has ended"));
                    }
                    let mut script = script;
                    script.reach = Some(reach);
                    run_for_script(server, command, script)
                };
                jobs.ask(granted).await?.await
            })
        }
    }
}

/// One of the commands that a caller's command comes to, as if the caller had given it in its pane.
fn as_caller(server: &mut Server, caller: &Caller, command: Command) -> Result<Reply> {
    let Some(script) = &caller.script else { return dispatch_for(server, caller.clone(), command) };
    // An agent whose pane has closed would pass for a script.
    let inside = server.panes.agents().pane_among(&script.lineage, script.claimed);
    if let Some(pane) = caller.inside.filter(|_| caller.is_agent && inside.is_none()) {
        bail!("the agent in pane {pane} has ended");
    }
    if command.access() == Access::User && script.is_in_another_session {
        bail!(Access::NOT_FROM_PANES);
    }
    let answer = request(server, command, script.aimed_at(caller.pane));
    Ok(Reply::Later(Box::pin(async { Some(answer.await?.map(Reply::Now)) })))
}

fn run_for_script(server: &mut Server, command: Command, script: Script) -> Answer {
    answer(server, Some(script.progress.clone()), |server| {
        dispatch_for(server, Caller::of_script(server, script)?, command)
    })
}

fn dispatch_for(server: &mut Server, caller: Caller, command: Command) -> Result<Reply> {
    if !landing::must_wait(server, &command) {
        return dispatch(server, &caller, command);
    }
    if server.handoffs.upkeep.removals > 0 {
        caller.tell(server, "Waiting until an accepted worktree is removed…");
    }
    Ok(when(server, Awaited::Upkeep, None, move |server| {
        dispatch_for(server, caller.renewed(server), command)
    }))
}

fn dispatch(server: &mut Server, caller: &Caller, command: Command) -> Result<Reply> {
    match command {
        Command::Session(command) => return session::run(server, caller, command),
        Command::Pane(command) => return pane::run(server, caller, command),
        Command::Ssh(command) => return ssh::run(server, caller, command),
        Command::Tab(command) => return tab::run(server, caller, command),
        Command::Task(command) => return task::run(server, caller, command),
        Command::Agent(command) => return task::run_agent(server, caller, command),
        Command::Group(command) => return group::run(server, caller, command),
        Command::Handoff(command) => return handoff::run(server, caller, command),
        Command::Worktree(command) => return worktree::run(server, caller, command),
        Command::Review(target) => return review::run(server, caller, target),
        Command::Super(command) => return superagent::run(server, caller, command),
        Command::Skill(command) => return skill::run(server, caller, command),
        Command::Excerpt(request) => return excerpt::run(server, caller, request),
        Command::Inbox(InboxArguments { command: Some(command), .. }) => {
            return inbox::run(server, caller, command);
        }
        Command::Sidebar { switch } => return inbox::switch_sidebar(server, caller, switch),
        Command::Conversation(command) => return history::run(server, caller, command),
        Command::Usage(wanted) => return history::show_usage(server, caller, wanted),
        Command::Search(search) => return search::run(server, caller, search),
        Command::Tmux(line) => return tmux::run(server, caller, line),
        Command::Internal(Internal::Twin { call }) => return twin::run(server, caller, &call),
        Command::Popup(wanted) => return popup::run(server, caller, wanted),
        Command::Launcher => return open::launcher(server, caller),
        Command::Buffer(command) => buffer::run(server, caller, command)?,
        Command::Layout { command: Some(command), .. } => {
            return layout_file::run(server, caller, command);
        }
        Command::Layout { preset: Some(preset), .. } => {
            arrange::apply_preset(server, caller, preset)?
        }
        Command::Layout { preset: None, .. } => caller.open(server, menus::layouts())?,
        Command::Theme { name: None, mode: None } => {
            caller.open(server, menus::themes(&server.session.config))?
        }
        Command::Theme { name, mode } => return choose_theme(server, caller, name, mode),
        Command::Status { check: true } => check_self(server),
        Command::Status { check: false } => caller.show_view(server, Subject::Status)?,
        Command::Palette => caller.open(server, help::palette(&server.session.config))?,
        Command::Keys => {
            caller.open(server, help::keys(&server.world(), &server.views.open, caller.pane))?
        }
        Command::Messages => {
            let standing = server.stores.fault(super::Store::Config).cloned();
            let client = caller.terminal(server)?;
            client.overlay = Some(help::messages(standing.iter().chain(&client.past_messages)));
        }
        Command::Sh { script } => {
            let command = user_command(server, &script, caller.pane);
            let command = if caller.is_keys() { command.started_by_user() } else { command };
            drop(command.start(format!("`{script}`")))
        }
        Command::Config { .. }
        | Command::Inbox(InboxArguments { command: None, .. })
        | Command::Events
        | Command::Manual
        | Command::Demo
        | Command::Doctor(_)
        | Command::Mcp { .. }
        | Command::Completions { .. }
        | Command::Internal(_) => bail!(NO_SESSION),
    }
    DONE
}

/// A shell command of the user's, with a pane's directory.
fn user_command(server: &mut Server, script: &str, pane: PaneId) -> UserCommand {
    server.panes.inspect(pane);
    UserCommand::new(&server.session, script)
        .for_pane(pane, server.workbench().local_directory(pane))
}

/// Takes effect at once, and is written to config.toml for every session.
fn choose_theme(
    server: &mut Server,
    caller: &Caller,
    name: Option<String>,
    mode: Option<Mode>,
) -> Result<Reply> {
    let mut settings = Vec::new();
    if let Some(name) = name {
        let theme = server.session.config.find_theme(&name)?.name.clone();
        settings.push(("theme", theme.clone()));
        server.change_session(|session| session.config.theme = theme);
    }
    if let Some(mode) = mode {
        settings.push(("mode", mode.name().to_owned()));
        server.change_session(|session| session.config.mode = mode);
    }
    on_thread(server, caller, move |session, _| {
        config::edit::set(&session.paths.config, &settings).context("the theme is not remembered")
    })
}
