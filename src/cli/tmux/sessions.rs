//! The commands that start, list and go to sessions.

use std::env;
use std::path::{self, Path};

use anyhow::{Context, Result, bail, ensure};

use super::route::is_running;
use super::{Call, invocation};
use crate::cli::choose_session;
use crate::client::Start;
use crate::command::SessionCommand;
use crate::command::tmux::target::{Kind, Target};
use crate::command::tmux::{Invocation, format};
use crate::config::{Config, expand_home};
use crate::daemon::sessions;
use crate::protocol::ErrorKind;
use crate::store::SessionPaths;
use crate::term::Size;

impl Call {
    /// The session whose whole name is in `-t`, whether or not there is one.
    fn named_in(&self, it: &Invocation) -> Option<SessionPaths> {
        let name = Target::read(it.value('t')?, Kind::Session).session?;
        self.paths.session(name.trim_start_matches('=')).ok()
    }

    /// The session of a command that can take a stopped one too.
    pub fn session_of(&self, it: &mut Invocation) -> Result<SessionPaths> {
        let named = self.named_in(it);
        // Our own `attach` starts a session that is not there.
        let may_be_new = self.is_bare && it.name != "kill-session";
        match named.filter(|it| !is_running(it) && (may_be_new || sessions::is_stopped(it))) {
            Some(session) => Ok(session),
            None => self.take_session(it)?.map_or_else(|| self.current(), Ok),
        }
    }

    /// Selects the tab and the pane that `-t` names, and gives their session.
    pub fn go_to(&mut self, it: &Invocation) -> Result<SessionPaths> {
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

    pub fn in_every_session(&mut self, it: &Invocation) -> Result<String> {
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

    /// A stopped session has a row too, so that no tool tries to make it anew.
    pub fn list_sessions(&mut self, it: &Invocation) -> Result<String> {
        let stopped = sessions::stopped(&self.paths)?;
        let is_all_stopped = !stopped.is_empty() && self.running()?.is_empty();
        let mut text = if is_all_stopped { String::new() } else { self.in_every_session(it)? };
        for session in stopped {
            let variables = |name: &str| match name {
                "session_name" => Some(session.name.clone()),
                "session_path" => Some(session.directory.as_ref()?.display().to_string()),
                "session_attached" => Some("0".into()),
                _ => None,
            };
            text += &format::row(it, "#S: stopped", &variables)?;
        }
        Ok(text)
    }

    /// Starts the session that `-t` names, if that is stopped. Whoever is told that a session exists
    /// goes on to use it.
    pub fn bring_back(&self, it: &Invocation) -> Result<()> {
        let stopped = self.named_in(it).filter(sessions::is_stopped);
        stopped.map_or(Ok(()), |session| self.start(&session, Start::default()))
    }

    pub fn new_session(&mut self, it: &Invocation) -> Result<String> {
        let session = match it.value('s') {
            Some(name) => self.paths.session_for(name)?,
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
}
