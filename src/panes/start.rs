//! The part of starting a pane's program that touches the disk, and so runs on a thread.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio::sync::watch;

use crate::agent::catalog::{self, WiringKind};
use crate::agent::environment::{self, Feed};
use crate::agent::headless::homes;
use crate::agent::pane::{NEW_SHELL_VARIABLE, TYPED_VARIABLE, Wiring};
use crate::agent::shell::Secret;
use crate::daemon::OffLoop;
use crate::protocol::{Environment, PaneId};
use crate::pty::env::Env;
use crate::pty::{Pty, stand_in};
use crate::session::{Candidate, Session, TypedPath, await_answer, nearest_directory};
use crate::term::Size;
use crate::workbench::{Conversation, Launch, Pane};

/// How a pane's program finds its directory and its environment.
#[derive(Default)]
pub struct Opening {
    /// If the directory is gone, the nearest above it will do.
    pub may_move: bool,
    /// That of whoever opens the pane. A shell makes its own.
    pub environment: Option<Candidate>,
    /// What the user may know the directory as. It is used if it does lead there.
    pub typed: Option<PathBuf>,
}

impl Opening {
    /// With no variables of an opener's, and in the nearest directory that is still there.
    pub const NEARBY: Self = Self { may_move: true, environment: None, typed: None };
}

/// All of a pane that its program is started from.
pub(super) struct Start {
    id: PaneId,
    launch: Launch,
    resume: Option<Conversation>,
    agent: String,
    directory: PathBuf,
    /// The names that may lead to it, the likeliest first.
    typed: Vec<PathBuf>,
    environment: Option<Environment>,
    size: Size,
    may_move: bool,
    inheritance: Option<Candidate>,
    given: Vec<(String, String)>,
}

pub(super) struct Started {
    pub pty: Pty,
    pub directory: PathBuf,
    pub typed_path: Option<TypedPath>,
    pub environment: Option<Environment>,
    pub size: Size,
    pub secret: Option<Secret>,
    pub feed: Option<Feed>,
}

impl Start {
    pub fn of(pane: &Pane, directory: &Path, typed: Option<PathBuf>, may_move: bool) -> Self {
        Self {
            id: pane.id,
            launch: pane.launch.clone(),
            resume: pane.resume.clone(),
            agent: pane.agent_to_start().into(),
            directory: directory.into(),
            typed: typed.into_iter().chain(pane.typed_directory().map(Into::into)).collect(),
            environment: pane.environment.clone(),
            size: pane.terminal.size(),
            may_move,
            inheritance: pane.inheritance.clone(),
            given: pane.given.clone(),
        }
    }

    /// Nothing is started once `is_wanted` has closed.
    #[expect(clippy::disallowed_methods)]
    pub fn run(
        mut self,
        session: &Session,
        is_wanted: &watch::Receiver<()>,
        off_loop: &OffLoop,
    ) -> Result<Started> {
        // A child that waited for a hung mount would hold all our descriptors, so wait here first.
        await_answer(&self.directory, off_loop);
        if self.may_move {
            self.directory = nearest_directory(&self.directory, off_loop);
        }
        let candidate = self.inheritance.take().filter(|_| !self.launch.is_shell());
        let confirmed = candidate.and_then(|it| it.confirm(&self.directory, session, off_loop));
        self.environment = confirmed.or(self.environment);
        let mut env = self.variables(session, off_loop)?;
        let argv = self.command_line(session, &session.wiring(off_loop), &mut env)?;
        if let Some(program) = argv.first().and_then(|program| program.to_str()) {
            // For the same reason, since the program or a directory on PATH may be on such a mount.
            catalog::locate(program, environment::search_path(&env));
        }
        let secret = Secret::offer(&mut env, &session.catalog);
        let feed = secret.as_ref().and_then(|secret| {
            Feed::open(secret).inspect_err(|error| tracing::warn!("no FIFO: {error}")).ok()
        });
        let confirm = |typed: &PathBuf| TypedPath::confirm(typed, &self.directory, off_loop);
        let typed_path = self.typed.iter().find_map(confirm);
        let named = typed_path.as_ref().map_or(&self.directory, |path| &path.typed);
        ensure!(is_wanted.has_changed().is_ok(), "the pane was closed");
        let pty = Pty::spawn(&argv, named, &env, self.size)?;
        let Self { directory, environment, size, .. } = self;
        Ok(Started { pty, directory, typed_path, environment, size, secret, feed })
    }

    #[expect(clippy::disallowed_methods)]
    fn variables(&self, session: &Session, off_loop: &OffLoop) -> Result<Env> {
        // A shell starts from the session's variables, and makes its own of them.
        let is_shell = self.launch.is_shell() && self.resume.is_none();
        let mut env = session.variables(self.environment.as_ref().filter(|_| !is_shell), off_loop);
        if let Ok(Some(worktree)) = session.worktrees().holding(&self.directory) {
            env = worktree.environment(&env);
        }
        let mut fixed = session.separate_variables(off_loop)?;
        fixed.extend(self.given.iter().map(|(name, value)| (name.into(), value.into())));
        fixed.insert("SUPERTERM_PANE".into(), self.id.to_string().into());
        fixed.extend(session.stand_in_variables(self.id));
        let agent = session.catalog.get(&self.agent)?;
        if let Some(resume) = &self.resume {
            let home = homes::variable(agent.wiring).zip(resume.home.as_ref());
            fixed.extend(home.map(|(variable, home)| (variable.into(), home.into())));
        }
        environment::borrow_path(&mut env, &session.env.vars, agent);
        if agent.wiring != WiringKind::Shell && self.environment.is_none() {
            let names: Vec<_> = fixed.keys().map(OsString::as_os_str).collect();
            env.insert(NEW_SHELL_VARIABLE.into(), names.join(OsStr::new(" ")));
        }
        env.extend(fixed);
        stand_in::put_on_path(&mut env, &session.files.runtime);
        Ok(env)
    }

    fn command_line(
        &self,
        session: &Session,
        wiring: &Wiring,
        env: &mut Env,
    ) -> Result<Vec<OsString>> {
        match (&self.resume, &self.launch) {
            (Some(resume), launch) => {
                // One that was typed never had the options in the catalog's command.
                if !launch.is_agent(&resume.agent) {
                    env.insert(TYPED_VARIABLE.into(), "1".into());
                }
                let agent = session.catalog.get(&resume.agent)?;
                wiring.launch(agent, &resume.args, Some(&resume.id), env)
            }
            (None, Launch::Agent { name, args }) => {
                wiring.launch(session.catalog.get(name)?, args, None, env)
            }
            (None, Launch::Command(argv)) => {
                wiring.prepare(env);
                Ok(argv.iter().map(OsString::from).collect())
            }
        }
    }
}

/// Whether the pane's agent will show its conversation again when it is started.
pub(super) fn resumption(pane: &Pane) -> Option<impl FnOnce(&Session, &OffLoop) -> bool + use<>> {
    let agent = pane.resume.as_ref().filter(|known| !known.id.is_empty())?.agent.clone();
    let directory = pane.place.local()?.to_owned();
    Some(move |session: &Session, off_loop: &OffLoop| {
        can_start(&agent, &directory, session, off_loop)
    })
}

#[expect(clippy::disallowed_methods)]
fn can_start(agent: &str, directory: &Path, session: &Session, off_loop: &OffLoop) -> bool {
    let path = environment::search_path(&session.env.vars);
    directory.is_dir()
        && session.wiring(off_loop).is_installed()
        && session.catalog.get(agent).is_ok_and(|agent| agent.is_installed(path))
}
