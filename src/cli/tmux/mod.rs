//! `superterm tmux`: tmux's command line, over all sessions.
//!
//! tmux has one server, and we have one for each session. So what starts, ends or lists sessions is
//! done here, as is what reads the caller's files, and any other command goes to its session.

mod real;
mod route;

use std::io::Write;
use std::path::{self, Path};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use self::route::is_running;
use super::{Arguments, choose_session, named_by_variables, print, standard_input};
use crate::client::Start;
use crate::command::tmux::support::{self, SUPPORTED};
use crate::command::tmux::table::{self, Definition};
use crate::command::tmux::target::{Kind, Target};
use crate::command::tmux::{Invocation, Tmux, VERSION, syntax};
use crate::command::{Command, Search, SessionCommand};
use crate::config::{Config, expand_home};
use crate::daemon::sessions;
use crate::protocol::{ErrorKind, MAX_TEXT, PaneId};
use crate::pty::stand_in;
use crate::store::{Paths, SessionPaths, read_text_within};
use crate::term::Size;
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
    // As in tmux, nothing is done unless all of it can be read.
    let commands = syntax::split_arguments(&options.words);
    let commands: Vec<_> =
        commands.iter().map(|words| Invocation::read(words)).collect::<Result<_>>()?;
    commands.iter().try_for_each(support::check)?;
    let attach = commands
        .is_empty()
        .then_some(SessionCommand::Attach { name: session, detach_others: false });
    let mut call = Call { paths, is_bare: line.is_bare, home, moved_to: None, attach, status: 0 };
    for command in commands {
        print::bytes(call.carry_out(command)?.as_bytes())?;
    }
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
                own(SessionCommand::KillAll { force: true })?
            }
            "kill-session" => own(SessionCommand::Kill {
                name: Some(self.session_of(&mut it)?.name),
                force: true,
            })?,
            "list-sessions" => return self.in_every_session(&it),
            "list-clients" if !it.has('t') => return self.in_every_session(&it),
            "list-panes" | "list-windows" if it.has('a') => return self.in_every_session(&it),
            "list-commands" => return list_commands(it.words.first()),
            "find-window" if self.is_bare => own(Command::Search(Search {
                text: it.words.pop(),
                listing: Default::default(),
                go_to: None,
            }))?,
            "load-buffer" => {
                let text = match it.words[0].as_str() {
                    "-" => standard_input()?,
                    file => read_text_within(Path::new(file), MAX_TEXT as u64)
                        .with_context(|| file.to_owned())?,
                };
                return self.route(Invocation { name: "set-buffer", words: vec![text], ..it });
            }
            "save-buffer" => return self.save_buffer(it),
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

    /// The session of a command that can take a stopped one too.
    fn session_of(&self, it: &mut Invocation) -> Result<SessionPaths> {
        let name = Target::read(it.value('t').unwrap_or_default(), Kind::Session).session;
        let named = name.and_then(|name| self.paths.session(name.trim_start_matches('=')).ok());
        // Our own `attach` starts a session that is not there.
        let may_be_new = self.is_bare && it.name != "kill-session";
        match named.filter(|it| !is_running(it) && (may_be_new || sessions::is_stopped(it))) {
            Some(session) => Ok(session),
            None => self.take_session(it)?.map_or_else(|| self.current(), Ok),
        }
    }

    /// Selects the tab and the pane that `-t` names, and gives their session.
    fn go_to(&mut self, it: &Invocation) -> Result<SessionPaths> {
        let mut it = it.clone();
        let session = self.session_of(&mut it)?;
        let text = it.value('t').unwrap_or_default();
        let Target { window, pane, .. } = Target::read(text, Kind::Session);
        for (name, is_wanted) in
            [("select-pane", pane.is_some()), ("select-window", window.or(pane).is_some())]
        {
            if is_wanted && is_running(&session) {
                self.send(&session, &invocation(name, &[('t', text)]), false)?;
            }
        }
        Ok(session)
    }

    fn in_every_session(&mut self, it: &Invocation) -> Result<String> {
        let running = self.running()?;
        ensure!(!running.is_empty(), self.no_server());
        let mut text = String::new();
        for session in running {
            match self.send(&session, it, false) {
                // It has ended meanwhile.
                Err(error) if ErrorKind::of(&error).is_some() || !is_running(&session) => {}
                printed => text += &printed?,
            }
        }
        Ok(text)
    }

    fn new_session(&mut self, it: &Invocation) -> Result<String> {
        let session = match it.value('s') {
            Some(name) => self.paths.session(name)?,
            None if self.is_bare => {
                self.home.clone().map_or_else(|| choose_session(&self.paths, None), Ok)?
            }
            None => {
                let mut numbered = (0_u32..).map(|number| self.paths.session(&number.to_string()));
                numbered
                    .find(|it| !it.as_ref().is_ok_and(SessionPaths::is_saved))
                    .context("no name is free")??
            }
        };
        if !it.has('d') {
            self.attach = Some(SessionCommand::Attach {
                name: Some(session.name.clone()),
                detach_others: false,
            });
        }
        self.moved_to = Some((session.clone(), None));
        let (name, title) = (it.value('s').unwrap_or(&session.name), session.title());
        let exists = is_running(&session) || session.is_saved();
        if exists && !it.has('A') && !self.is_bare {
            ensure!(
                name == title,
                "duplicate session: {name}, which was the first name of {title}"
            );
            ensure!(
                is_running(&session),
                "duplicate session: {name}, which is stopped; attach to it, or kill it"
            );
            bail!("duplicate session: {name}");
        }
        let here = env::current_dir().context("the current directory is gone")?;
        let directory =
            path::absolute(expand_home(Path::new(it.value('c').unwrap_or_default()), &here))?;
        ensure!(directory.is_dir(), "there is no directory {}", directory.display());
        self.start(
            &session,
            Start { size: self.size_for(it)?, directories: vec![directory.components().collect()] },
        )?;
        if exists { Ok(String::new()) } else { self.send(&session, it, true) }
    }

    /// The terminal in which a lone pane has the size that `-x` and `-y` ask for.
    fn size_for(&self, it: &Invocation) -> Result<Option<Size>> {
        if !it.has('x') && !it.has('y') {
            return Ok(None);
        }
        let is_compact = Config::load(&self.paths.config).is_ok_and(|config| config.compact);
        let length = |flag, standard, frame| {
            let cells =
                it.value(flag).filter(|it| *it != "-").map_or(Ok(standard), str::parse::<u16>);
            let cells = cells.ok().filter(|cells| (2..=990).contains(cells));
            cells
                .map(|cells| cells + frame)
                .with_context(|| format!("new-session -{flag} takes 2 to 990 cells"))
        };
        let (beside, above_and_below) = if is_compact { (0, 1) } else { (2, 4) };
        Ok(Some(Size { cols: length('x', 80, beside)?, rows: length('y', 24, above_and_below)? }))
    }

    fn save_buffer(&mut self, it: Invocation) -> Result<String> {
        let name: Vec<_> = it.value('b').map(|name| ('b', name)).into_iter().collect();
        let text = self.route(invocation("show-buffer", &name))?;
        let file = &it.words[0];
        if file == "-" {
            return Ok(text);
        }
        let mut options = fs::File::options();
        options.create(true).write(true).append(it.has('a')).truncate(!it.has('a'));
        options
            .open(file)
            .and_then(|mut it| it.write_all(text.as_bytes()))
            .with_context(|| file.clone())?;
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
