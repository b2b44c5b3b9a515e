//! Finding the session that a command's targets name, and passing the command on to it.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::Call;
use crate::cli::{agent_guard, is_inside, own_pane, print};
use crate::client;
use crate::command::Command;
use crate::command::tmux::target::{Kind, Target};
use crate::command::tmux::{Invocation, Origin, Tmux, syntax};
use crate::daemon::{self, sessions};
use crate::dial::{self, Request};
use crate::protocol::{Environment, ErrorKind, Outcome};
use crate::store::SessionPaths;

pub fn is_running(session: &SessionPaths) -> bool {
    daemon::holder(session).is_some()
}

fn no_session(name: &str) -> anyhow::Error {
    ErrorKind::Missing.error(format!("can't find session: {name}"))
}

/// A `-t` that does not say whether it names a session. A number is always an index.
fn lone_word(it: &Invocation) -> Option<&str> {
    it.value('t')
        .filter(|word| !word.is_empty() && !word.contains(':') && word.parse::<u32>().is_err())
}

impl Call {
    /// By their names.
    pub fn running(&self) -> Result<Vec<SessionPaths>> {
        let mut sessions = self.paths.sessions()?;
        sessions.retain(is_running);
        sessions.sort_by_cached_key(SessionPaths::title);
        Ok(sessions)
    }

    /// That of a command whose target names none: the caller's own, or its project's. Failing those,
    /// tmux takes the one that was last used.
    pub fn current(&self) -> Result<SessionPaths> {
        if let Some(session) =
            self.moved_to.as_ref().map(|(session, _)| session).or(self.home.as_ref())
        {
            return Ok(session.clone());
        }
        let of_project = crate::cli::choose_session(&self.paths, None)?;
        if self.is_bare || is_running(&of_project) {
            return Ok(of_project);
        }
        let latest = self.running()?.into_iter().min_by_key(|it| Reverse(it.last_used()));
        Ok(latest.unwrap_or(of_project))
    }

    /// A running session, by its id, its name or the start of that.
    pub fn session_named(&self, wanted: &str) -> Result<SessionPaths> {
        let running = self.running()?;
        let name = wanted.trim_start_matches('=');
        let found = match wanted.strip_prefix('$') {
            Some(id) => running.iter().find(|it| {
                daemon::holder(it).is_some_and(|pid| id.parse() == Ok(pid.as_raw_pid()))
            }),
            None => running.iter().find(|it| it.title() == name).or_else(|| {
                let mut begun = running.iter().filter(|it| it.title().starts_with(name));
                begun.next().filter(|_| begun.next().is_none() && name == wanted && !self.is_bare)
            }),
        };
        found.cloned().ok_or_else(|| no_session(name))
    }

    /// Takes the session out of the command's targets, and gives it.
    pub fn take_session(&self, it: &mut Invocation) -> Result<Option<SessionPaths>> {
        let kind = Kind::of(it);
        let has_source = matches!(
            it.name,
            "break-pane" | "join-pane" | "move-pane" | "swap-pane" | "move-window" | "swap-window"
        );
        let mut named: Vec<Option<SessionPaths>> = Vec::new();
        for (_, text) in
            it.flags.iter_mut().filter(|(flag, _)| *flag == 't' || (has_source && *flag == 's'))
        {
            let mut target = Target::read(text, kind);
            let by_id = target.take_session_id().map(|id| format!("${id}"));
            let name = by_id.or(target.session.take().filter(|name| !name.is_empty()));
            if name.is_some() {
                *text = Target { session: None, ..target }.to_string();
            }
            named.push(name.map(|name| self.session_named(&name)).transpose()?);
        }
        let Some(session) = named.iter().flatten().next_back().cloned() else { return Ok(None) };
        // What is not named belongs to the current session.
        let ends = if has_source && it.name != "break-pane" { 2 } else { 0 };
        if named.iter().flatten().count() < ends {
            named.push(Some(self.current()?));
        }
        let is_one = named.iter().flatten().all(|other| other.name == session.name);
        ensure!(
            is_one || !has_source,
            "{} between sessions is not supported by superterm",
            it.name
        );
        Ok(Some(session))
    }

    /// Has the session that the targets name carry the command out, and gives what it prints.
    pub fn route(&mut self, mut it: Invocation) -> Result<String> {
        if let Some(session) = self.take_session(&mut it)? {
            return self.deliver(&session, &it);
        }
        let done = self.deliver(&self.current()?, &it);
        // A lone word that is no pane and no tab may be a session.
        let is_missing =
            done.as_ref().is_err_and(|error| ErrorKind::of(error) == Some(ErrorKind::Missing));
        let Some(word) = lone_word(&it).filter(|_| is_missing).map(str::to_owned) else {
            return done;
        };
        // Unlike tmux's, our sessions may have a dot in their names.
        let parts = word.split_once('.').filter(|_| self.session_named(&word).is_err());
        let (name, pane) = parts.unwrap_or((&word, ""));
        if self.session_named(name).is_err() {
            return done;
        }
        it.flags.retain(|(flag, _)| *flag != 't');
        it.flags.push(('t', format!("{name}:.{pane}")));
        self.route(it)
    }

    fn deliver(&mut self, session: &SessionPaths, it: &Invocation) -> Result<String> {
        match it.name {
            "paste-buffer" => self.paste_buffer(session, it),
            _ => self.send(session, it, false),
        }
    }

    /// Whether `-t` is no more than the whole name of a running session.
    fn names_session(&self, it: &Invocation) -> bool {
        lone_word(it).map(|word| word.trim_start_matches('=')).is_some_and(|name| {
            self.paths.session(name).is_ok_and(|it| is_running(&it) && it.title() == name)
        })
    }

    fn request(&self, session: &SessionPaths, it: &Invocation, has_started: bool) -> Request {
        let is_it = |other: &SessionPaths| other.name == session.name;
        let origin = Origin {
            is_outside: !self.home.as_ref().is_some_and(is_it) && !self.is_bare,
            agent_elsewhere: agent_guard::agent_outside(&self.paths, session),
            current: self
                .moved_to
                .as_ref()
                .filter(|(other, _)| is_it(other))
                .and_then(|(_, pane)| *pane),
            has_started,
            names_session: !self.is_bare && self.names_session(it),
        };
        let arguments = syntax::join_arguments(&[it.to_words()]);
        Request::Command {
            command: Command::Tmux(Tmux { arguments, is_bare: self.is_bare, origin }),
            pane: own_pane().filter(|_| is_inside(session)),
            environment: Environment::current(),
        }
    }

    pub fn send(
        &mut self,
        session: &SessionPaths,
        it: &Invocation,
        has_started: bool,
    ) -> Result<String> {
        let Some(connection) = sessions::connect(session)? else {
            return Err(if self.is_bare {
                sessions::not_running(session)
            } else {
                self.no_server()
            });
        };
        match connection.call(&self.request(session, it, has_started))? {
            Outcome::Ran { text, status, current } => {
                self.status = if status == 0 { self.status } else { status };
                if current.is_some() {
                    self.moved_to = Some((session.clone(), current));
                }
                Ok(text)
            }
            Outcome::Again(_) => {
                dial::await_upgrade(&session.socket)?;
                bail!("the session has just been upgraded; try again")
            }
            Outcome::Text(text) => Ok(text),
            other => print::outcome(other, Default::default()).map(|()| String::new()),
        }
    }

    /// In the words that programs look for.
    pub fn no_server(&self) -> anyhow::Error {
        ErrorKind::Missing.error("no server running on superterm's sockets")
    }

    /// Starts a session, whose first pane is then running.
    pub fn start(&self, session: &SessionPaths, start: client::Start) -> Result<()> {
        let command = Command::from(crate::command::SessionCommand::Start);
        agent_guard::check_elsewhere(&self.paths, session, command.access())?;
        let request = Request::Command { command, pane: None, environment: None };
        client::connect_or_start(session, start, |it| it.send(&request, None))?.outcome().map(drop)
    }
}
