//! What a review view shows.

use std::path::Path;

use anyhow::{Context, Result};

use crate::worktree::{Changes, Worktree, Worktrees};

/// The latest look at a checkout.
#[derive(Default)]
pub struct Review {
    /// None until the first look has ended.
    pub shown: Option<Result<Reviewed, String>>,
    /// Rises whenever `shown` changes.
    pub revision: u64,
}

#[derive(PartialEq)]
pub struct Reviewed {
    pub changes: Changes,
    /// If the checkout is one of ours.
    pub worktree: Option<Worktree>,
}

impl Review {
    pub fn reviewed(&self) -> Option<&Reviewed> {
        self.shown.as_ref()?.as_ref().ok()
    }

    pub fn update(&mut self, look: Result<Reviewed>) {
        let shown = Some(look.map_err(|error| format!("{error:#}")));
        if shown != self.shown {
            (self.shown, self.revision) = (shown, self.revision + 1);
        }
    }
}

impl Reviewed {
    /// A worktree of ours since its start, any other checkout since its last commit. This blocks.
    pub fn directory(directory: &Path, store: &Worktrees) -> Result<Self> {
        if let Some(worktree) = store.holding(directory)? {
            return Ok(Self { changes: worktree.changes()?, worktree: Some(worktree) });
        }
        let outside = || format!("{} is not in git, so there is no diff", directory.display());
        let repo = store.repo(directory)?.with_context(outside)?;
        Ok(Self { changes: Changes::uncommitted(&repo)?, worktree: None })
    }
}
