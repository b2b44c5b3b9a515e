//! Keeps the checks of one project off each other's ports, in every session. All of it blocks.
//!
//! One check at a time has the machine's ports. A second could fail to listen, or worse, pass by
//! testing the server of the first.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::agent::confine::listening_ports;
use crate::store;
use crate::worktree::Worktrees;

/// The machine's ports, as the checks of one project share them.
#[derive(Clone)]
pub struct Ports {
    /// Locked by the check that has them.
    lock: PathBuf,
    /// Holds the ports that were in use before that check began.
    list: PathBuf,
}

pub enum Turn {
    /// Until this is dropped.
    Ours(File),
    /// Another check has them. The user's own servers listen on `users`.
    Taken { users: Vec<u16> },
}

impl Ports {
    /// For a check in the checkout `root`. All checkouts of a repository are one project.
    pub fn of(root: &Path, state: &Path) -> Result<Self> {
        let repo = Worktrees::new(state).repo(root).ok().flatten();
        let project = repo.and_then(|repo| repo.common_dir().ok()).unwrap_or(root.into());
        let name = format!("{:x}", Sha256::digest(project.as_os_str().as_encoded_bytes()));
        let folder = state.join("checks");
        store::create_private(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = folder.join(&name[..16]);
        Ok(Self { list: lock.with_extension("ports"), lock })
    }

    /// Takes them if they are free.
    pub fn ask(&self) -> Result<Turn> {
        let open = |path: &Path| {
            let opened = File::options().create(true).append(true).open(path);
            opened.with_context(|| format!("cannot write {}", path.display()))
        };
        // Nobody may read the list between the taking and the writing.
        let list = open(&self.list)?;
        list.lock()?;
        let lock = open(&self.lock)?;
        match lock.try_lock() {
            Ok(()) => {
                fs::write(&self.list, serde_json::to_vec(&listening_ports())?)?;
                Ok(Turn::Ours(lock))
            }
            Err(TryLockError::WouldBlock) => {
                Ok(Turn::Taken { users: serde_json::from_slice(&fs::read(&self.list)?)? })
            }
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_holds_up_only_those_of_its_own_project() {
        let home = tempfile::tempdir().unwrap();
        let ask = |project| Ports::of(&home.path().join(project), home.path()).unwrap().ask();
        let first = ask("api").unwrap();
        assert!(matches!(first, Turn::Ours(_)));
        assert!(matches!(ask("api").unwrap(), Turn::Taken { .. }));
        assert!(matches!(ask("web").unwrap(), Turn::Ours(_)));
    }
}
