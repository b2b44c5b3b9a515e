//! Where a hand-off's work happens, and the git work on it. All of it blocks.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Brief;
use crate::git::{Merge, Oid, Repo};
use crate::worktree::{Changes, Worktree, Worktrees, ensure_reviewed};

const NO_DIFF: &str = "the work is outside git, so there is no diff";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// Where the executor and the check start.
    pub directory: PathBuf,
    /// The top of the checkout; outside git, the directory.
    pub root: PathBuf,
    /// The top of the user's checkout.
    pub origin: PathBuf,
    /// None if the work happens in place.
    pub branch: Option<String>,
    /// The starting snapshot. None outside git.
    pub base: Option<Oid>,
    worktree_id: Option<String>,
}

impl Site {
    pub fn make(brief: &Brief, name: &str, copy: &[String], store: &Worktrees) -> Result<Self> {
        let directory = brief.directory.clone();
        let (root, base) = match store.repo(&directory)? {
            None => (directory.clone(), None),
            Some(repo) if brief.in_place => (repo.work_tree.clone(), Some(repo.snapshot()?.tree)),
            Some(_) => {
                let worktree = store.create(&directory, name, copy)?;
                let directory = worktree.counterpart(&directory);
                let Worktree { id, path: root, origin, branch, base, .. } = worktree;
                return Ok(Self {
                    directory,
                    root,
                    origin,
                    branch: Some(branch),
                    base: Some(base),
                    worktree_id: Some(id),
                });
            }
        };
        Ok(Self { directory, origin: root.clone(), root, branch: None, base, worktree_id: None })
    }

    /// None once it has been removed, or if there never was one.
    pub fn worktree(&self, store: &Worktrees) -> Result<Option<Worktree>> {
        Ok(store.holding(&self.root)?.filter(|worktree| self.is_in(worktree)))
    }

    pub fn is_in(&self, worktree: &Worktree) -> bool {
        self.worktree_id.as_ref() == Some(&worktree.id)
    }

    fn users_repo(&self, store: &Worktrees) -> Result<Repo> {
        store
            .repo(&self.origin)?
            .with_context(|| format!("{} is no longer in git", self.origin.display()))
    }

    /// Commits a worktree's files, or takes a snapshot in place.
    pub fn record(&self, message: &str, store: &Worktrees) -> Result<Option<Oid>> {
        match self.worktree(store)? {
            Some(worktree) => worktree.commit(message).map(Some),
            None => self.files(store),
        }
    }

    /// The tree of its files now. None outside git, and once its worktree is gone.
    pub fn files(&self, store: &Worktrees) -> Result<Option<Oid>> {
        let found = self.checkout(store)?.zip(self.base.as_ref());
        found.map(|(repo, base)| Ok(repo.snapshot_since(base)?.tree)).transpose()
    }

    fn checkout(&self, store: &Worktrees) -> Result<Option<Repo>> {
        match (&self.branch, &self.base) {
            (Some(_), _) => self.worktree(store)?.map(|worktree| worktree.repo()).transpose(),
            (None, Some(_)) => self.users_repo(store).map(Some),
            (None, None) => Ok(None),
        }
    }

    /// Up to the files as they are if it is `open` and they are still there, else up to `result`.
    pub fn changes(&self, result: Option<&Oid>, open: bool, store: &Worktrees) -> Result<Changes> {
        let base = self.base.as_ref().context(NO_DIFF)?;
        if open && let Some(repo) = self.checkout(store)? {
            return Changes::since(&repo, base);
        }
        let repo = self.users_repo(store)?;
        let tree = repo.tree_of(result.unwrap_or(base))?;
        Ok(Changes { diff: repo.diff(base, &tree)?, tree, nested: Vec::new() })
    }

    /// [`Self::changes`], for `git apply`.
    pub fn patch(&self, result: Option<&Oid>, open: bool, store: &Worktrees) -> Result<Vec<u8>> {
        let base = self.base.as_ref().context(NO_DIFF)?;
        let now = if open { self.files(store)? } else { None };
        self.users_repo(store)?.patch(base, now.as_ref().or(result).unwrap_or(base))
    }

    /// Gives what was accepted, too. It is refused if the files are no longer the `reviewed` tree.
    pub fn accept(
        &self,
        message: &str,
        result: Option<Oid>,
        reviewed: Option<&str>,
        store: &Worktrees,
    ) -> Result<(Merge, Option<Oid>)> {
        let result = self.record(message, store)?.or(result);
        let (Some(work), Some(base), Some(_)) = (&result, &self.base, &self.branch) else {
            return Ok((Merge::Done(Vec::new()), result));
        };
        let repo = self.users_repo(store)?;
        ensure_reviewed(&repo.tree_of(work)?, reviewed)?;
        let merge = match self.worktree(store)? {
            Some(mut worktree) => worktree.accept(work)?,
            None => repo.merge_into_files(base, work)?,
        };
        Ok((merge, result))
    }
}
