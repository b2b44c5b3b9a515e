//! Fitting a run or a check to the worktree that it works in.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Worktree, Worktrees};
use crate::agent::confine::{Grant, StandIn};
use crate::git;
use crate::pty::env::Env;

impl Worktree {
    /// What corresponds to its `directory` in the checkout that it was made from.
    pub fn in_origin(&self, directory: &Path) -> PathBuf {
        let same = directory.strip_prefix(&self.path).ok().map(|rest| self.origin.join(rest));
        same.filter(|same| same.is_dir()).unwrap_or_else(|| self.origin.clone())
    }
}

impl Worktrees {
    /// If `directory` is in a worktree of ours, makes `grant` and `env` lead to that worktree
    /// wherever they would lead to the user's checkout, and gives it.
    pub fn isolate(
        &self,
        directory: &Path,
        grant: &mut Grant,
        env: &mut Env,
    ) -> Result<Option<Worktree>> {
        let Some(worktree) = self.holding(directory)? else { return Ok(None) };
        *env = worktree.environment(env);
        grant.writable.extend(worktree.build_directories());
        grant.stand_in = Some(StandIn {
            worktree: worktree.path.clone(),
            checkouts: self.checkouts_behind(&worktree)?,
            repository: worktree.common_dir.clone(),
        });
        if grant.commits {
            grant.writable.extend(git::commit_places(&worktree.git_dir, &worktree.common_dir));
        }
        Ok(Some(worktree))
    }

    /// The checkout that it was made from, those that this one was made from, and the main one.
    fn checkouts_behind(&self, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        let mut checkouts = vec![worktree.origin.clone()];
        while let Some(last) = checkouts.last()
            && let Some(earlier) = self.holding(last)?
            && !checkouts.contains(&earlier.origin)
        {
            checkouts.push(earlier.origin);
        }
        let main = worktree.common_dir.parent().filter(|_| worktree.common_dir.ends_with(".git"));
        if let Some(main) = main.filter(|main| checkouts.iter().all(|known| known != main)) {
            checkouts.push(main.into());
        }
        checkouts.retain(|checkout| checkout.is_dir() && !git::is_mirror(checkout));
        Ok(checkouts)
    }
}
