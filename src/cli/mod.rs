//! The command line.

mod agent_guard;
mod agents;
mod demo;
mod doctor;
mod history;
mod hosted;
mod inbox;
mod internal;
mod manual;
pub mod mcp;
mod prepare;
mod print;
mod prompt;
mod race;
#[cfg(test)]
mod reference;
mod search;
mod skills;
mod ssh;
mod superagent;
mod tmux;
mod tools;
mod upgrade;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::process::{self, ExitCode};
use std::{env, path};

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};

use crate::agent::catalog::Catalog;
use crate::client::Start;
use crate::command::ConfigCommand;
use crate::command::ConversationCommand;
use crate::command::GroupCommand;
use crate::command::tmux::Tmux;
use crate::command::{AgentCommand, BufferCommand, SkillCommand, TaskCommand};
use crate::command::{Command, HandoffCommand, Internal, PaneCommand, Search, SessionCommand};
use crate::command::{InboxArguments, InboxCommand, LayoutCommand, SshCommand};
use crate::config::{self, Config};
use crate::daemon::sessions;
use crate::dial::{self, Connection, Request};
use crate::protocol::inbox::Item;
use crate::protocol::{Environment, ErrorKind, MAX_TEXT, Outcome, PaneId};
use crate::store::{Paths, SessionPaths};
use crate::{client, command, git};

/// A terminal workbench for people who work with coding agents.
///
/// With no command, attaches to the session, and starts it if need be.
#[derive(Parser)]
#[command(name = "superterm", version)]
struct Arguments {
    /// The session; by default the one that this runs inside, else the current project's
    #[arg(short, long, global = true, value_name = "NAME")]
    session: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

/// Our own processes' calls, without the rest of the table.
#[derive(Parser)]
struct InternalArguments {
    #[command(subcommand)]
    command: Internal,
}

impl Arguments {
    /// Building the whole table would be a good part of a start, and of every hook's call.
    fn read() -> Result<Self> {
        let command = match env::args_os().nth(1) {
            None => None,
            Some(first) if first == "internal" => Some(Command::Internal(
                InternalArguments::parse_from(env::args_os().skip(1)).command,
            )),
            Some(_) => return Self::read_any(),
        };
        Ok(Self { session: None, command })
    }

    fn read_any() -> Result<Self> {
        let words: Option<Vec<_>> =
            env::args_os().skip(1).map(|word| word.into_string().ok()).collect();
        let words = words.unwrap_or_default();
        let names_session =
            matches!(&words[..], [flag, _, ..] if flag == "-s" || flag == "--session");
        let (session, rest) = words.split_at(if names_session { 2 } else { 0 });
        let (is_bare, arguments) = match rest.split_first() {
            Some((first, arguments)) if first == "tmux" => (false, arguments.to_vec()),
            Some((first, _)) if command::tmux::is_command(first) => (true, rest.to_vec()),
            _ => return Ok(Self::parse_or_exit(env::args_os())),
        };
        let command = Command::Tmux(Tmux { arguments, is_bare, ..Tmux::default() });
        Ok(Self { session: session.last().cloned(), command: Some(command) })
    }

    fn parse_or_exit(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Self {
        Self::try_parse_from(words).unwrap_or_else(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            // It quotes the argument, which a script may have had from an agent.
            print::aside(&error.to_string());
            process::exit(error.exit_code())
        })
    }
}

pub fn main() -> ExitCode {
    match Arguments::read().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.is::<print::ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) => {
            if let Some(print::Status(status)) = error.downcast_ref() {
                return ExitCode::from(*status);
            }
            let silent = error.is::<dial::Silent>().then_some(ErrorKind::TimedOut);
            let code = ErrorKind::of(&error).or(silent).map_or(1, ErrorKind::exit_code);
            print::remark(error);
            ExitCode::from(code)
        }
    }
}

fn run(Arguments { session, command }: Arguments) -> Result<()> {
    if let Some(Command::Mcp { channel }) = command {
        // Before anything that needs HOME, which an agent need not pass on.
        return mcp::stdio::serve(
            channel.map_or(mcp::Relay::Session(session), mcp::Relay::Channel),
        );
    }
    if let Some(Command::Demo) = command {
        // Before anything that finds the user's own directories.
        return demo::run();
    }
    let paths = Paths::find()?;
    let Some(mut command) = command else {
        // Outside a pane, a start pays nothing for this.
        if own_pane().is_some() {
            let attach = SessionCommand::Attach { name: None, detach_others: false };
            agent_guard::check(&paths, Command::from(attach).access())?;
        }
        return client::attach(&paths, choose_session(&paths, session)?);
    };
    let access = command.access();
    agent_guard::check(&paths, access)?;
    if matches!(command, Command::Layout { .. }) {
        // An approval holds in every session, so no program in a pane may give it through another.
        agent_guard::check_outside_panes(&paths, access)?;
    }
    let mut session = session;
    if let Command::Inbox(InboxArguments { command: Some(on_item), .. }) = &command {
        session = on_item.item().and_then(Item::session_in).map(Into::into).or(session);
    }
    match command {
        Command::Inbox(InboxArguments { command: None, listing }) => inbox::list(paths, listing),
        Command::Inbox(InboxArguments { command: Some(ref on_item), .. })
            if crate::superagent::inbox::takes(on_item) =>
        {
            agent_guard::check_outside_panes(&paths, access)?;
            inbox::tell_superagent(paths, on_item.clone())
        }
        Command::Tmux(line) => tmux::run(paths, session, line),
        Command::Session(SessionCommand::KillAll { .. }) => {
            // Its own comes last, since that may end this process.
            let mut sessions = paths.sessions()?;
            sessions.sort_by_key(is_inside);
            sessions::end_running(&sessions)
        }
        Command::Events => inbox::events(&paths),
        Command::Super(command) if !command.needs_session() => superagent::run(command, paths),
        Command::Internal(command) => internal::run(command, paths),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "superterm", &mut script);
            print::bytes(&script)
        }
        Command::Manual => print::bytes(manual::page()?.as_bytes()),
        Command::Session(SessionCommand::Attach { name, detach_others }) => {
            let session = choose_session(&paths, name.or(session))?;
            // An attach that will be refused must not cost the others their terminals.
            if detach_others
                && io::stdin().is_terminal()
                && !is_inside(&session)
                && client::Nesting::begin(&paths, &session).is_ok()
                && let Some(connection) = sessions::connect(&session)?
            {
                let command = SessionCommand::Detach { others: false, all: true }.into();
                connection.call(&Request::Command { command, pane: None, environment: None })?;
            }
            client::attach(&paths, session)
        }
        Command::Config { command: Some(ConfigCommand::ImportTmux { file }), .. } => {
            let named = file.map(path::absolute).transpose()?;
            let files = named.map_or_else(config::import::usual_files, |file| vec![file]);
            anyhow::ensure!(
                !files.is_empty(),
                "there is no ~/.tmux.conf or ~/.config/tmux/tmux.conf; name the file"
            );
            print::text(&config::import::run(&files, &paths.config)?)
        }
        Command::Config { defaults: true, .. } => print::bytes(config::DEFAULTS.as_bytes()),
        Command::Config { defaults: false, .. } => {
            print::bytes(format!("{}\n", paths.config.join(config::FILE).display()).as_bytes())?;
            Config::load(&paths.config).map(drop)
        }
        Command::Session(SessionCommand::List { listing, all }) => {
            // A script may take each session in the JSON for a running one.
            let stopped =
                if all || !listing.json { sessions::stopped(&paths)? } else { Vec::new() };
            print::sessions(&sessions::survey(&paths.sessions()?), &stopped, listing)
        }
        Command::Search(Search { text, listing, go_to: None }) => {
            search::run(&paths, session, &text.unwrap_or_default(), listing)
        }
        Command::Ssh(SshCommand::Check { host, dir, listing }) => {
            ssh::check(&paths, &host, &dir, listing)
        }
        Command::Ssh(SshCommand::List { host, listing }) => ssh::list(&paths, &host, listing),
        Command::Doctor(listing) => doctor::run(paths, session, listing),
        Command::Skill(SkillCommand::List(listing)) => skills::list(&paths, listing),
        Command::Skill(SkillCommand::Set { skill, pin }) => skills::set(&paths, &skill, &pin),
        Command::Agent(AgentCommand::List(listing)) => agents::list(&paths, listing),
        Command::Conversation(ConversationCommand::List { text, listing }) => {
            history::conversations(&paths, &text.unwrap_or_default(), listing)
        }
        Command::Usage(wanted) => history::usage(&paths, wanted),
        Command::Session(SessionCommand::Upgrade { interrupt, cancel: false, .. }) => {
            upgrade::run(running(&choose_session(&paths, session)?)?, interrupt)
        }
        Command::Session(SessionCommand::Kill { name, .. }) => {
            sessions::end(&choose_session(&paths, name.or(session))?)
        }
        _ => {
            let session = choose_session(&paths, session)?;
            agent_guard::check_elsewhere(&paths, &session, access)?;
            resolve_arguments(&mut command, &paths)?;
            let (listing, starts_session) = (command.listing(), command.starts_session());

            let environment = command.takes_environment().then(Environment::current).flatten();
            let pane = own_pane().filter(|_| is_inside(&session));
            let request = Request::Command { command, pane, environment };
            let connection = if starts_session {
                client::connect_or_start(&session, Start::default(), |it| it.send(&request, None))?
            } else {
                let mut connection = running(&session)?;
                connection.send(&request, None)?;
                connection
            };
            match connection.outcome_showing(print::remark)? {
                Outcome::Again(args) => {
                    dial::await_upgrade(&session.socket)?;
                    match client::become_upgraded(&paths, &session.name, &args)? {}
                }
                outcome => print::outcome(outcome, listing),
            }
        }
    }
}

fn choose_session(paths: &Paths, named: Option<String>) -> Result<SessionPaths> {
    if let Some(name) = named {
        return paths.session(&name);
    }
    if let Some(session) = named_by_variables(paths)? {
        return Ok(session);
    }
    let directory = env::current_dir().context("the current directory is gone")?;
    paths.project_session(git::project(&directory))
}

/// The session that this process runs inside.
fn named_by_variables(paths: &Paths) -> Result<Option<SessionPaths>> {
    let named = env::var("SUPERTERM_SESSION").ok().zip(env::var_os("SUPERTERM_SOCKET"));
    let Some((name, socket)) = named else { return Ok(None) };
    // A shell's rc files may have changed the variables that `paths` came from.
    Ok(Some(SessionPaths { socket: socket.into(), ..paths.session(&name)? }))
}

fn is_inside(session: &SessionPaths) -> bool {
    env::var("SUPERTERM_SESSION").is_ok_and(|name| name == session.name)
}

fn own_pane() -> Option<PaneId> {
    env::var("SUPERTERM_PANE").ok()?.parse().ok().map(PaneId)
}

fn running(session: &SessionPaths) -> Result<Connection> {
    sessions::connect(session)?.ok_or_else(|| sessions::not_running(session))
}

/// Fills in what only this process can know: its directory and its standard input.
fn resolve_arguments(command: &mut Command, paths: &Paths) -> Result<()> {
    let (agent, directory, text) = match command {
        Command::Pane(PaneCommand::New(new)) => {
            let mut directory = new.cwd.as_mut().filter(|_| new.host.is_none());
            if let Some(directory) = directory.as_deref_mut().filter(|it| !it.starts_with("~"))
                && let Some(here) = typed_directory()
            {
                *directory = here.join(&directory);
            }
            (new.agent.as_ref(), directory, None)
        }
        Command::Pane(PaneCommand::Replace(program)) => (None, program.cwd.as_mut(), None),
        Command::Popup(popup) => (None, popup.cwd.as_mut(), None),
        Command::Pane(
            PaneCommand::Send { text, .. }
            | PaneCommand::Write { text, .. }
            | PaneCommand::Ask { text, .. },
        )
        | Command::Buffer(BufferCommand::Set { text })
        | Command::Inbox(InboxArguments {
            command: Some(InboxCommand::Reply { text, .. }), ..
        })
        | Command::Task(TaskCommand::Send { text, .. }) => (None, None, Some(text)),
        Command::Task(TaskCommand::Run(task)) => {
            (task.agent.as_ref(), Some(&mut task.cwd), Some(&mut task.text))
        }
        Command::Group(GroupCommand::Ask(question)) => (None, None, Some(&mut question.text)),
        Command::Group(GroupCommand::Edit { text, .. }) => (None, None, text.as_mut()),
        Command::Group(GroupCommand::Export { file: Some(file), .. })
        | Command::Layout {
            command:
                Some(
                    LayoutCommand::Save { file: Some(file), .. }
                    | LayoutCommand::Open { file: Some(file), .. },
                ),
            ..
        } => {
            *file = path::absolute(&file)?;
            return Ok(());
        }
        Command::Session(SessionCommand::Switch { name: Some(path) })
            if command::is_path(path) && !path.starts_with('~') =>
        {
            let whole = path::absolute(&path)?.into_os_string().into_string();
            *path = whole.ok().context("the current directory is not UTF-8")?;
            return Ok(());
        }
        Command::Handoff(HandoffCommand::New(new)) => {
            let here = env::current_dir().context("the current directory is gone")?;
            let is_local = new.hosts.is_empty();
            let names_own = is_local || new.cwd.is_some() && !new.is_in_hosts_project();
            let directory =
                if names_own { &mut new.cwd } else { &mut new.near }.get_or_insert(here);
            if let Some(pane) = &new.pane {
                print::remark(format!("pane {pane} works in place"));
            } else if is_local
                && new.agents.len() < 2
                && directory.canonicalize().is_ok_and(|real| git::root(&real).is_none())
            {
                print::remark("outside git the work happens in place, and has no diff");
            }
            (None, Some(directory), new.goal.as_mut())
        }
        Command::Handoff(HandoffCommand::Rework { text, .. }) => (None, None, Some(text)),
        Command::Skill(SkillCommand::Run(run)) => {
            (run.parent.as_ref().map(|route| &route.agent), Some(&mut run.cwd), Some(&mut run.text))
        }
        Command::Task(TaskCommand::Set { cwd, .. }) => (None, cwd.as_mut(), None),
        _ => return Ok(()),
    };
    // Checked here too, so that a typing mistake does not leave a session behind.
    if let Some(agent) = agent
        && let Ok(config) = Config::load(&paths.config)
    {
        Catalog::new(&config.agents).get(agent)?;
    }
    if let Some(directory) = directory.filter(|directory| !directory.starts_with("~")) {
        *directory = path::absolute(&directory)?;
        ensure!(directory.is_dir(), "there is no directory {}", directory.display());
    }
    if let Some(text) = text.filter(|text| *text == "-") {
        *text = standard_input()?;
    }
    Ok(())
}

/// This process's directory, by the name that its shell has for it.
fn typed_directory() -> Option<path::PathBuf> {
    let typed = path::PathBuf::from(env::var_os("PWD")?);
    (typed.is_absolute() && typed.canonicalize().ok()? == env::current_dir().ok()?).then_some(typed)
}

fn standard_input() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_TEXT as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_TEXT, "the text is longer than {} MiB", MAX_TEXT >> 20);
    let text = String::from_utf8(bytes).context("standard input is not UTF-8")?;
    Ok(text.strip_prefix('\u{feff}').map_or(text.clone(), str::to_owned))
}
