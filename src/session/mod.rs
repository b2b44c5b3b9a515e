//! What a session is: its name, files, settings and variables.
//!
//! A change makes a new [`Session`], so each owner of state and each thread can hold one of its own.

mod command;
mod environment;
mod typed_path;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

pub use command::{UserCommand, run_quietly};
pub use environment::Candidate;
pub use typed_path::TypedPath;

use crate::agent::catalog::Catalog;
use crate::agent::pane::Wiring;
use crate::agent::project::SeparateConfig;
use crate::config::{Config, expand_home};
use crate::daemon::{Binary, OffLoop};
use crate::protocol::PaneId;
use crate::pty::env::{Env, PaneEnv};
use crate::pty::stand_in;
use crate::run::Launcher;
use crate::store::{Paths, SessionPaths};
use crate::worktree::Worktrees;
use crate::{agent, git, ssh};

#[derive(Clone)]
pub struct Session {
    pub paths: Paths,
    pub files: SessionPaths,
    /// The name that the user has given it, else the one that it started with.
    pub title: String,
    pub started: SystemTime,
    /// Where it was started.
    pub directory: PathBuf,
    /// The top of the checkout that holds it. It is looked for once, since the directory may hang.
    project: Arc<OnceLock<PathBuf>>,
    pub binary: Binary,
    pub config: Config,
    pub catalog: Catalog,
    pub env: PaneEnv,
    ssh: ssh::Client,
    report: Arc<dyn Fn(anyhow::Error) + Send + Sync>,
}

impl Session {
    /// `report` is given the errors that belong to no command.
    pub fn new(
        paths: Paths,
        files: SessionPaths,
        directory: PathBuf,
        config: Config,
        report: impl Fn(anyhow::Error) + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut inherited = std::env::vars_os().collect();
        agent::pane::scrub(&mut inherited);
        let mut env = PaneEnv::new(inherited, &files.socket_links());
        env.vars.insert("SUPERTERM_SESSION".into(), files.name.clone().into());
        env.vars.insert("SUPERTERM_SOCKET".into(), files.socket.clone().into());
        Ok(Self {
            binary: Binary::open(&files.runtime)?,
            catalog: Catalog::new(&config.agents),
            ssh: ssh::Client::default(),
            report: Arc::new(report),
            project: Arc::default(),
            title: files.title(),
            started: SystemTime::now(),
            paths,
            files,
            directory,
            config,
            env,
        })
    }

    /// The name that it started with, by which it is told from others.
    pub fn name(&self) -> &str {
        &self.files.name
    }

    /// `TMUX` and `TMUX_PANE` for a pane's programs, if the setting `tmux` is on.
    pub fn stand_in_variables(&self, pane: PaneId) -> Env {
        match self.config.tmux {
            true => stand_in::variables(&self.files.socket, std::process::id(), &pane.to_string()),
            false => Env::new(),
        }
    }

    /// Tells the user of an error that belongs to no command.
    pub fn report(&self, error: impl Into<anyhow::Error>) {
        (self.report)(error.into());
    }

    /// Puts back whatever is missing of the files that wire shells and agents. If that fails, the
    /// user is told, and shells do without.
    pub fn wiring(&self, _: &OffLoop) -> Wiring {
        Wiring::ensure(&self.files, &self.binary, &self.catalog).unwrap_or_else(|error| {
            self.report(error.context("cannot wire new panes"));
            Wiring::absent(&self.files.runtime, &self.binary.link)
        })
    }

    pub fn worktrees(&self) -> Worktrees {
        Worktrees::new(&self.paths.state)
    }

    pub fn launcher(&self) -> Launcher<'_> {
        Launcher { config: &self.config, paths: &self.paths, binary: &self.binary }
    }

    pub fn ssh_options(&self) -> ssh::Options {
        ssh::Options {
            config_file: self.config.ssh.config_file(&self.paths.config),
            env: self.env.vars.clone(),
            exe: self.binary.path(),
            // Not the session's own directory, which goes before its last pane has been ended.
            sockets: self.files.socket.parent().map(Into::into),
        }
    }

    /// The SSH client, with today's settings and SSH agent.
    pub fn ssh(&self) -> ssh::Client {
        self.ssh.configure(self.ssh_options());
        self.ssh.clone()
    }

    /// The agent config that the session's project may have to itself.
    pub fn separate_config(&self, off_loop: &OffLoop) -> SeparateConfig {
        let project = self.project.get_or_init(|| project_of(&self.directory, off_loop).into());
        SeparateConfig::of(&self.paths.state, project)
    }

    /// The variables that point the agents at that config, if it is switched on.
    pub fn separate_variables(&self, off_loop: &OffLoop) -> Result<Env> {
        let variables = self.separate_config(off_loop).variables();
        variables.context("cannot prepare the project's agent config")
    }

    /// The variables of an agent that is started from no shell.
    pub fn agent_env(&self, off_loop: &OffLoop) -> Result<Env> {
        let mut env = self.env.vars.clone();
        env.extend(self.separate_variables(off_loop)?);
        Ok(env)
    }
}

/// Returns once the file system that holds `path` has answered, with anything.
pub fn await_answer(path: &Path, _: &OffLoop) {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).ok();
}

/// The directory, or the nearest above it that is still there.
#[expect(clippy::disallowed_methods)]
pub fn nearest_directory(directory: &Path, _: &OffLoop) -> PathBuf {
    directory.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(directory).to_owned()
}

/// The directory that the user means by `wanted` when they are in `base`, with no link in it.
#[expect(clippy::disallowed_methods)]
pub fn real_directory(wanted: &Path, base: &Path, _: &OffLoop) -> Result<PathBuf> {
    let directory = expand_home(wanted, base);
    ensure!(directory.is_dir(), "there is no directory {}", directory.display());
    Ok(directory.canonicalize()?)
}

/// The top of the checkout that holds `directory`, if it is in git.
#[expect(clippy::disallowed_methods)]
pub fn checkout_of<'a>(directory: &'a Path, _: &OffLoop) -> Option<&'a Path> {
    git::root(directory)
}

/// The top of the checkout that holds `directory`, else itself.
pub fn project_of<'a>(directory: &'a Path, off_loop: &OffLoop) -> &'a Path {
    checkout_of(directory, off_loop).unwrap_or(directory)
}
