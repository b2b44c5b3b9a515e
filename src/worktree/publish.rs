//! A worktree of a [`Mirror`](crate::git::Mirror), whose work goes to a branch at the remote. Its
//! `base` is the last commit that it shares with that branch.

use anyhow::{Result, bail};

use super::Worktree;
use crate::git::{Merge, OWN_BRANCHES, Oid, Snapshot};

impl Worktree {
    /// The name is this worktree's alone, so the branch holds nobody else's work.
    pub fn remote_branch(&self) -> String {
        format!("{OWN_BRANCHES}{}-{:.6}", self.name, self.id)
    }

    /// Takes into the files what the remote `branch` has gained, and goes on from its `tip`.
    pub fn follow(&mut self, branch: &str, tip: &Oid) -> Result<()> {
        if *tip == self.base {
            return Ok(());
        }
        let repo = self.repo()?;
        let holds_tip = |commit: &str| {
            let missing = repo.text(&["rev-list", "-1", tip.as_str(), "--not", commit, "--"]);
            missing.is_ok_and(|missing| missing.is_empty())
        };
        match self.land(&self.inward_order(self.base.clone(), tip.clone()))?.merge {
            Merge::Done(_) => self.stand_on(tip),
            // Somebody has settled them by merging here.
            Merge::Conflicts(_) if holds_tip("HEAD") && !holds_tip(self.base.as_str()) => {
                self.stand_on(tip)
            }
            Merge::Conflicts(files) => {
                let files: Vec<_> = files.iter().map(|it| it.to_string_lossy()).collect();
                bail!(
                    "what others pushed conflicts in {}; in its worktree, commit and run `git merge \
                     origin/{branch}`",
                    files.join(", ")
                )
            }
        }
    }

    /// The files as one commit on the base, whatever history an agent has made; None if they are the
    /// base's. No branch moves.
    pub fn next_commit(&self, message: &str) -> Result<Option<Oid>> {
        let repo = self.repo()?;
        let Snapshot { tree, omitted, .. } = repo.snapshot_since(&self.baseline())?;
        omitted.ensure_none()?;
        let has_changed = tree != repo.tree_of(&self.base)?;
        has_changed
            .then(|| repo.commit(&tree, std::slice::from_ref(&self.base), message))
            .transpose()
    }

    /// Makes `commit` the base and the branch's tip, and leaves the files as they are.
    pub fn stand_on(&mut self, commit: &Oid) -> Result<()> {
        let repo = self.repo()?;
        repo.run(&["update-ref", "--no-deref", &self.branch_ref(), commit.as_str()])?;
        repo.run(&["symbolic-ref", "HEAD", &self.branch_ref()])?;
        repo.run(&["read-tree", "--reset", commit.as_str()])?;
        self.base = commit.clone();
        self.protect_base(&repo)?;
        self.save()
    }
}
