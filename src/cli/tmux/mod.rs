//! `superterm tmux`: tmux's command line, over all sessions.
//!
//! tmux has one server, and we have one for each session. So what starts, ends or lists sessions is
//! done here, as is what reads the caller's files, and any other command goes to its session.

mod buffers;
mod channels;
mod real;
mod route;
mod sessions;

use std::env;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Arguments, named_by_variables, print};
use crate::command::tmux::support::{self, SUPPORTED};
use crate::command::tmux::table::{self, Definition};
use crate::command::tmux::{Invocation, Tmux, VERSION, syntax};
use crate::command::{Command, Search, SessionCommand};
use crate::config::Config;
use crate::protocol::PaneId;
use crate::pty::stand_in;
use crate::store::{Paths, SessionPaths};
use crate::workbench::Options;

/// What may come before the first command.
static OPTIONS: Definition = Definition {
    name: "tmux",
    alias: "",
    switches: "2CDlNquvV",
    valued: "cfLST",
    words: 0..=usize::MAX,
};
/// Those that ask for nothing that is not so anyway, and those that name the socket.
const SUPPORTED_OPTIONS: &str = "2quVLS";

/// One call, with its commands.
struct Call {
    paths: Paths,
    is_bare: bool,
    /// The session that the caller runs in, or has named before its commands.
    home: Option<SessionPaths>,
    /// What an earlier command has made current.
    moved_to: Option<(SessionPaths, Option<PaneId>)>,
    /// It comes last, so that the commands after it are carried out first.
    attach: Option<SessionCommand>,
    status: u8,
}

pub fn run(paths: Paths, session: Option<String>, line: Tmux) -> Result<()> {
    match answer(paths, session, &line) {
        Err(error)
            if !line.is_bare
                && !error.is::<print::Status>()
                && !error.is::<print::ReaderLeft>() =>
        {
            print::aside(&format!("{error:#}\n"));
            Err(print::Status(1).into())
        }
        other => other,
    }
}

fn answer(paths: Paths, session: Option<String>, line: &Tmux) -> Result<()> {
    let options = Invocation::with(&OPTIONS, &line.arguments).context("tmux")?;
    let mut home = match &session {
        Some(name) => Some(paths.session(name)?),
        None => named_by_variables(&paths)?,
    };
    let variables = env::vars_os().collect();
    let is_foreign = match (options.value('S'), options.value('L')) {
        (Some(socket), _) => {
            let known = home.take().into_iter().chain(paths.sessions()?);
            home = known.into_iter().find(|it| it.socket == Path::new(socket));
            home.is_none()
        }
        (None, Some(name)) => name != "default",
        // The real tmux has been started in a pane, and this is a program inside that.
        (None, None) => {
            let is_nested = stand_in::socket(&variables).is_some() && !stand_in::is_on(&variables);
            is_nested && home.is_some() && session.is_none() && !line.is_bare
        }
    };
    if is_foreign {
        match real::become_tmux(&line.arguments)? {}
    }
    if let Some((flag, _)) =
        options.flags.iter().find(|(flag, _)| !SUPPORTED_OPTIONS.contains(*flag))
    {
        bail!("tmux -{flag} is not supported by superterm");
    }
    if options.has('V') {
        return print::text(&format!("tmux {VERSION}\n"));
    }
    let attach = options
        .words
        .is_empty()
        .then_some(SessionCommand::Attach { name: session, detach_others: false });
    let mut call = Call { paths, is_bare: line.is_bare, home, moved_to: None, attach, status: 0 };
    call.carry_out_all(&options.words)?;
    call.attach.map_or(Ok(()), own)?;
    if call.status == 0 { Ok(()) } else { Err(print::Status(call.status).into()) }
}

/// Carries out one of our commands, as if it had been typed.
fn own(command: impl Into<Command>) -> Result<()> {
    super::run(Arguments { session: None, command: Some(command.into()) })
}

fn invocation(name: &'static str, flags: &[(char, &str)]) -> Invocation {
    let flags = flags.iter().map(|(flag, value)| (*flag, (*value).to_owned())).collect();
    Invocation { name, flags, words: Vec::new() }
}

impl Call {
    /// As in tmux, nothing is done unless all of it can be read.
    fn carry_out_all(&mut self, arguments: &[String]) -> Result<()> {
        let commands = syntax::split_arguments(arguments);
        let commands: Vec<_> =
            commands.iter().map(|words| Invocation::read(words)).collect::<Result<_>>()?;
        commands.iter().try_for_each(support::check)?;
        commands.into_iter().try_for_each(|it| print::bytes(self.carry_out(it)?.as_bytes()))
    }

    /// The session only decides, since the commands of a branch may be for any session.
    fn branch(&mut self, mut it: Invocation) -> Result<()> {
        let branches = it.words.split_off(1);
        it.words.extend(["display-message -p 0", "display-message -p 1"].map(Into::into));
        let chosen: usize = self.route(it)?.trim().parse()?;
        let line = Tmux::of_line(branches.get(chosen).map_or("", String::as_str))?;
        self.carry_out_all(&line.arguments)
    }

    /// Gives what the command prints.
    fn carry_out(&mut self, mut it: Invocation) -> Result<String> {
        match it.name {
            "start-server" => {}
            "new-session" => return self.new_session(&it),
            "attach-session" => {
                let name = Some(self.go_to(&it)?.name);
                self.attach = Some(SessionCommand::Attach { name, detach_others: it.has('d') });
            }
            "switch-client" if it.has('t') => {
                let from = self.home.clone().map_or_else(|| self.current(), Ok)?;
                let to = self.go_to(&it)?;
                it.flags.push(('t', format!("={}:", to.title())));
                return self.send(&from, &it, false);
            }
            "kill-server" => {
                ensure!(!self.running()?.is_empty(), self.no_server());
                own(SessionCommand::KillAll { force: true })?;
                channels::forget(&self.paths)
            }
            "kill-session" => own(SessionCommand::Kill {
                name: Some(self.session_of(&mut it)?.name),
                force: true,
            })?,
            "has-session" if !self.is_bare => {
                self.bring_back(&it)?;
                return self.route(it);
            }
            "list-sessions" => return self.list_sessions(&it),
            "list-clients" if !it.has('t') => return self.in_every_session(&it),
            "list-panes" | "list-windows" if it.has('a') => return self.in_every_session(&it),
            "list-commands" => return list_commands(it.words.first()),
            "find-window" if self.is_bare => own(Command::Search(Search {
                text: it.words.pop(),
                listing: Default::default(),
                go_to: None,
            }))?,
            "if-shell" if !self.is_bare => self.branch(it)?,
            "wait-for" if it.has('S') => channels::signal(&self.paths, &it.words[0])?,
            "wait-for" => channels::wait(&self.paths, &it.words[0], || {
                ensure!(!self.running()?.is_empty(), self.no_server());
                Ok(())
            })?,
            "load-buffer" => self.load_buffer(it)?,
            "set-buffer" => self.set_buffer(it)?,
            "capture-pane" if !it.has('p') => self.capture_to_buffer(it)?,
            "save-buffer" => return self.save_buffer(&it),
            "show-buffer" | "delete-buffer" => {
                let holder = self.holder_of(&it)?;
                return self.send(&holder, &it, false);
            }
            "show-options" | "show-window-options" if it.has('g') && self.running()?.is_empty() => {
                let mut options = Options::standard(&Config::load(&self.paths.config)?);
                options.retain(|name, _| it.words.first().is_none_or(|wanted| wanted == name));
                ensure!(
                    !options.is_empty() || it.has('q'),
                    "invalid option: {}",
                    it.words.concat()
                );
                return Ok(options
                    .iter()
                    .map(|(name, value)| Options::line(name, value, it.has('v')))
                    .collect());
            }
            _ => return self.route(it),
        }
        Ok(String::new())
    }
}

fn list_commands(wanted: Option<&String>) -> Result<String> {
    let wanted = wanted.map(|name| table::find(name)).transpose()?;
    let rows = SUPPORTED.iter().filter(|(name, _)| wanted.is_none_or(|it| it.name == *name));
    let rows = rows.map(|(name, flags)| match flags.is_empty() {
        true => format!("{name}\n"),
        false => format!("{name} [-{flags}]\n"),
    });
    Ok(rows.collect())
}
