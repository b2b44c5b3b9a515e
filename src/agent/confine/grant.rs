//! What a run or a check is given, before it is known what this system can enforce.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Network;
use super::rules::real;
use crate::agent::headless::homes;
use crate::config::{Config, expand_home};
use crate::pty::env::Env;
use crate::store::{self, Paths};

/// What confined commands may do besides working in their directory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// What `workspace` may write.
    pub writable: Vec<PathBuf>,
    /// What may be read although it lies in a closed place.
    pub readable: Vec<PathBuf>,
    /// What is closed besides the usual places of credentials.
    pub closed: Vec<PathBuf>,
    /// What stays read-only inside a writable place.
    pub protected: Vec<PathBuf>,
    /// The variables that are passed on although they hold a key. `*` stands for any text.
    pub variables: Vec<String>,
    pub network: Network,
    /// What can be reached unless the network is open anyway, as `HOST` or `HOST:PORT`.
    pub hosts: Vec<String>,
    /// Whether the home directory is closed, but for toolchains and caches.
    pub closes_home: bool,
    /// The user's home directory, in case the run's environment names another.
    pub home: Option<PathBuf>,
    /// superterm's state directory, which has the records of its worktrees.
    pub state: Option<PathBuf>,
    /// Whether `git commit` is to work also where the git directory lies outside the directory.
    pub commits: bool,
    pub stand_in: Option<StandIn>,
}

/// A worktree that takes the place of the user's checkouts, so that nothing leads back to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandIn {
    pub worktree: PathBuf,
    pub checkouts: Vec<PathBuf>,
    /// The git directory that they all share, which stays readable.
    pub repository: PathBuf,
}

impl Grant {
    /// superterm's state directory, as given or else as `env` implies it.
    pub fn state_directory(&self, env: &Env) -> Result<PathBuf> {
        self.state.clone().or_else(|| homes::our_state(env)).context("HOME is not set")
    }

    /// The real paths of the state directory and of the one for builds, which differ on macOS.
    pub fn own_directories(&self, env: &Env) -> Result<[PathBuf; 2]> {
        let state = self.state_directory(env)?;
        Ok([real(&state), real(&store::for_builds(&state))])
    }

    /// What the user's settings give to work in `directory`.
    pub fn of(config: &Config, paths: &Paths, directory: &Path) -> Self {
        let expand = |listed: &[PathBuf]| -> Vec<PathBuf> {
            listed.iter().map(|path| expand_home(path, directory)).collect()
        };
        let mut closed = expand(&config.closed_paths);
        closed.extend(paths.directories());
        Self {
            writable: expand(&config.writable_paths),
            readable: expand(&config.readable_paths),
            closed,
            variables: config.allowed_variables.clone(),
            hosts: config.allowed_hosts.clone(),
            home: std::env::home_dir(),
            state: Some(paths.state.clone()),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_macos_the_directory_for_builds_is_ours_too() {
        let home = Path::new("/nowhere");
        let state = home.join(store::MAC_FOLDER);
        let grant = Grant { state: Some(state.clone()), ..Grant::default() };
        let ours = grant.own_directories(&Env::default()).unwrap();
        assert_eq!(ours, [state, home.join(".local/state/superterm")]);
    }
}
