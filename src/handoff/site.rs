//! Where a hand-off's work happens, and the git work on it. All of it blocks.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Brief;
use crate::config::Preparation;
use crate::git::{Baseline, Merge, Oid, Omitted, Repo};
use crate::worktree::{
    Changes, Landed, Order, Receipt, SharedStart, Worktree, Worktrees, ensure_reviewed,
};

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
    /// In place, the list of the files that `base` leaves out.
    #[serde(default)]
    unstored: Option<Oid>,
    worktree_id: Option<String>,
}

/// How an accept ended.
pub struct Accepted {
    pub landed: Landed,
    /// The files as they were recorded for it.
    pub result: Option<Oid>,
    /// None in place, where nothing is merged.
    pub order: Option<Order>,
}

/// A new worktree for work whose accept was undone after its own had gone.
pub struct Remade {
    pub site: Site,
    pub result: Oid,
    /// False if the setup command has yet to run.
    pub is_ready: bool,
}

impl Site {
    pub fn make(
        brief: &Brief,
        name: &str,
        settings: &Preparation,
        store: &Worktrees,
    ) -> Result<Self> {
        Self::make_from(&SharedStart::default(), brief, name, settings, store)
    }

    /// Its worktree begins with the same files as all others that are made from `start`.
    pub fn make_from(
        start: &SharedStart,
        brief: &Brief,
        name: &str,
        settings: &Preparation,
        store: &Worktrees,
    ) -> Result<Self> {
        let directory = brief.directory.clone();
        let (root, base, unstored) = match store.repo(&directory)? {
            None => (directory.clone(), None, None),
            Some(repo) if brief.in_place => {
                let start = repo.snapshot_start()?;
                (repo.work_tree.clone(), Some(start.tree), start.unstored.write(&repo)?)
            }
            Some(_) => {
                let worktree = store.create_from(start, &directory, name, settings)?;
                let directory = worktree.counterpart(&directory);
                let Worktree { id, path: root, origin, branch, base, .. } = worktree;
                return Ok(Self {
                    directory,
                    root,
                    origin,
                    branch: Some(branch),
                    base: Some(base),
                    unstored: None,
                    worktree_id: Some(id),
                });
            }
        };
        Ok(Self::in_place(root, base, unstored, directory))
    }

    pub(super) fn in_place(
        root: PathBuf,
        base: Option<Oid>,
        unstored: Option<Oid>,
        directory: PathBuf,
    ) -> Self {
        let origin = root.clone();
        Self { directory, origin, root, branch: None, base, unstored, worktree_id: None }
    }

    /// From the user's files as they are now, with the changes that `receipt` took back.
    pub fn remake(
        brief: &Brief,
        name: &str,
        settings: &Preparation,
        receipt: &Receipt,
        message: &str,
        store: &Worktrees,
    ) -> Result<Remade> {
        let site = Self::make(brief, name, settings, store)?;
        let mut worktree = site.worktree(store)?.context("the project is no longer in git")?;
        worktree.take_up(receipt, settings)?;
        Ok(Remade { site, result: worktree.commit(message)?, is_ready: worktree.is_ready() })
    }

    /// None once it has been removed, or if there never was one.
    pub fn worktree(&self, store: &Worktrees) -> Result<Option<Worktree>> {
        Ok(store.holding(&self.root)?.filter(|worktree| self.is_in(worktree)))
    }

    pub fn is_in(&self, worktree: &Worktree) -> bool {
        self.worktree_id.as_ref() == Some(&worktree.id)
    }

    pub(super) fn users_repo(&self, store: &Worktrees) -> Result<Repo> {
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
        let found = self.checkout(store)?;
        found.map(|(repo, baseline)| Ok(repo.snapshot_since(&baseline)?.tree)).transpose()
    }

    pub(super) fn checkout(&self, store: &Worktrees) -> Result<Option<(Repo, Baseline)>> {
        match (&self.branch, &self.base) {
            (Some(_), _) => {
                self.worktree(store)?.map(|it| Ok((it.repo()?, it.baseline()))).transpose()
            }
            (None, Some(base)) => {
                let baseline = Baseline::in_place(base.clone(), self.unstored.clone());
                Ok(Some((self.users_repo(store)?, baseline)))
            }
            (None, None) => Ok(None),
        }
    }

    /// Up to the files as they are if it is `open` and they are still there, else up to `result`.
    pub fn changes(&self, result: Option<&Oid>, open: bool, store: &Worktrees) -> Result<Changes> {
        let base = self.base.as_ref().context(NO_DIFF)?;
        if open && let Some((repo, baseline)) = self.checkout(store)? {
            return Changes::since(&repo, &baseline);
        }
        let repo = self.users_repo(store)?;
        let tree = repo.tree_of(result.unwrap_or(base))?;
        let diff = repo.diff(base, &tree)?;
        let omitted = Omitted::default();
        Ok(Changes {
            diff,
            since_look: None,
            base: base.clone(),
            tree,
            nested: Vec::new(),
            omitted,
        })
    }

    /// [`Self::changes`], for `git apply`.
    pub fn patch(&self, result: Option<&Oid>, open: bool, store: &Worktrees) -> Result<Vec<u8>> {
        let base = self.base.as_ref().context(NO_DIFF)?;
        if open && let Some((repo, baseline)) = self.checkout(store)? {
            let now = repo.snapshot_since(&baseline)?;
            return repo.patch(&now.base, &now.tree);
        }
        self.users_repo(store)?.patch(base, result.unwrap_or(base))
    }

    /// None in place. It differs from the key of an accept of its worktree as such.
    pub fn receipt_key(&self) -> Option<String> {
        self.worktree_id.as_ref().map(|id| format!("handoff-{id}"))
    }

    /// Of its last accept or undo.
    pub fn receipt(&self, store: &Worktrees) -> Result<Option<Receipt>> {
        self.receipt_key().map_or(Ok(None), |key| store.receipt(&key))
    }

    /// Merges its files, or `result` if its worktree is gone. It is refused if that is no longer the
    /// `reviewed` tree.
    pub fn accept(
        &self,
        subject: String,
        message: &str,
        result: Option<Oid>,
        reviewed: Option<&str>,
        store: &Worktrees,
    ) -> Result<Accepted> {
        let Some((key, base)) = self.receipt_key().zip(self.base.clone()) else {
            let landed = Landed { merge: Merge::Done(Vec::new()), aside: Vec::new() };
            return Ok(Accepted { landed, result: self.files(store)?.or(result), order: None });
        };
        let order = match self.worktree(store)? {
            Some(worktree) => worktree.commit_for_accept(message, reviewed, key, subject)?,
            None => {
                let repo = self.users_repo(store)?;
                let work = result.unwrap_or_else(|| base.clone());
                ensure_reviewed(&repo.tree_of(&work)?, reviewed)?;
                let Repo { work_tree: checkout, git_dir, .. } = repo;
                Order { key, subject, checkout, git_dir, base, work, source: None }
            }
        };
        let landed = store.land(&order)?;
        Ok(Accepted { landed, result: Some(order.work.clone()), order: Some(order) })
    }
}
