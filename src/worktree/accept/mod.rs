//! Accepting a worktree's changes and taking that back, with its record kept in step.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use serde::{Deserialize, Serialize};

use super::landing::{Base, Destination, Landed, Order, Receipt, Source};
use super::{Offer, Worktree, Worktrees};
use crate::config::Preparation;
use crate::git::{Merge, Oid, some_names};
use crate::protocol::handoff::CheckState;

/// A check of a worktree that is no hand-off's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub command: String,
    pub state: CheckState,
    /// The files that its verdict is about.
    pub tree: Oid,
    /// What else it could use, and an accept leaves out.
    #[serde(default)]
    pub left_out: Vec<String>,
}

impl Checked {
    /// The sentence that its verdict needs beside it.
    pub fn warning(&self) -> Option<String> {
        let names: Vec<PathBuf> = self.left_out.iter().map(Into::into).collect();
        (!names.is_empty()).then(|| {
            format!("It was checked with files that an accept leaves out: {}.", some_names(&names))
        })
    }
}

/// A branch of the user's that has been given a worktree's changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Branched {
    pub name: String,
    /// The commit that it began at. None in a repository that had none.
    pub start: Option<Oid>,
    /// That commit's files with the changes.
    pub tree: Oid,
}

impl Worktree {
    /// The order that accepts `offer`, which is this worktree's. With a `message`, the files are
    /// first committed to its branch.
    pub fn order(
        &self,
        offer: &Offer,
        message: Option<&str>,
        key: String,
        subject: String,
    ) -> Result<Order> {
        let repo = self.repo()?;
        let commit = message.map(|it| self.commit_tree(&repo, &offer.tree, it)).transpose()?;
        // With the old base as a parent, `git gc` keeps it for an undo.
        let mut parents = vec![self.base.clone()];
        parents.extend(commit.clone().filter(|commit| *commit != self.base));
        let after = Base {
            commit: repo.commit(&offer.tree, &parents, "Accepted changes")?,
            unstored: offer.unstored.write(&repo)?,
        };
        Ok(Order {
            key,
            subject,
            checkout: offer.origin.work_tree.clone(),
            git_dir: offer.origin.git_dir.clone(),
            base: offer.base.clone(),
            work: commit.unwrap_or_else(|| after.commit.clone()),
            source: Some(Source {
                id: self.id.clone(),
                name: self.name.clone(),
                path: self.path.clone(),
                before: self.recorded_base(),
                after,
            }),
            destination: None,
            planned: None,
        })
    }

    /// Sentences on what speaks against accepting it.
    pub fn doubts(&self) -> Vec<String> {
        let check = match self.checked.as_ref().map(|checked| checked.state) {
            Some(CheckState::Failed) => Some("Its last check failed."),
            Some(CheckState::Broken) => Some("Its check is broken, so the work is untested."),
            _ => None,
        };
        let names = self.unmerged_files.join(", ");
        let unmerged = (!names.is_empty()).then(|| {
            format!("An update could not merge {names}, so the work may undo your changes there.")
        });
        let left_out = self.checked.as_ref().and_then(Checked::warning);
        check.map(Into::into).into_iter().chain(left_out).chain(unmerged).collect()
    }

    /// Changes its record, the rest of which may have changed since this was read.
    pub fn amend(&self, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut now = Self::at(&self.path)?;
        change(&mut now);
        now.save()
    }

    /// The order's changes then no longer count as changes.
    pub(super) fn land(&mut self, order: &Order) -> Result<Landed> {
        let landed = self.store().land(order)?;
        if let (Merge::Done(_), Some(source)) = (&landed.merge, &order.source) {
            self.set_base(&source.after);
        }
        Ok(landed)
    }

    /// Gives this new worktree the changes of an accept that was undone after its own had gone. If
    /// that fails, it is removed. Of its preparation, the setup command is left for its next use.
    pub fn take_up(&mut self, receipt: &Receipt, settings: &Preparation) -> Result<()> {
        let order = self.inward_order(receipt.order.base.clone(), receipt.order.work.clone());
        let landed = match receipt.order.changes_files() {
            true => self.store().redo(receipt, &order),
            false => self.store().land(&order),
        };
        let taken = landed.and_then(|landed| match landed.merge {
            Merge::Done(_) => Ok(()),
            Merge::Conflicts(files) => bail!("it conflicts in {}", some_names(&files)),
        });
        if taken.is_err() {
            self.remove().ok();
            return taken;
        }
        if let Err(error) = self.plan(settings).and_then(|()| self.copy_dependencies(&|_| Ok(()))) {
            tracing::warn!("worktree {} is not ready: {error:#}", self.name);
        }
        Ok(())
    }

    /// For a merge into its own files.
    pub(super) fn inward_order(&self, base: Oid, work: Oid) -> Order {
        Order {
            key: format!("into-{}", self.id),
            subject: format!("changes for worktree {}", self.name),
            checkout: self.path.clone(),
            git_dir: self.git_dir.clone(),
            base,
            work,
            source: None,
            destination: None,
            planned: None,
        }
    }

    pub(super) fn recorded_base(&self) -> Base {
        Base { commit: self.base.clone(), unstored: self.unstored.clone() }
    }

    fn set_base(&mut self, base: &Base) {
        self.base = base.commit.clone();
        self.unstored = base.unstored.clone();
    }
}

impl Worktrees {
    /// The last accept of the worktree with this name or path, which may have been removed since.
    pub fn last_accept(&self, wanted: &str, near: &Path) -> Result<Receipt> {
        let mut receipts = self.all_receipts();
        // A hand-off's are under another key.
        receipts.retain(|Receipt { order, .. }| {
            order.source.as_ref().is_some_and(|source| {
                source.id == order.key
                    && (source.name == wanted || source.path == Path::new(wanted))
            })
        });
        let is_here = |receipt: &Receipt| near.starts_with(&receipt.order.checkout);
        let has_own = receipts.iter().any(is_here);
        match self.find(wanted, near) {
            // Another project's has the same name as one that was removed here.
            Ok(other)
                if has_own
                    && !near.starts_with(&other.origin)
                    && !near.starts_with(&other.path) =>
            {
                receipts.retain(is_here)
            }
            Ok(worktree) => receipts.retain(|receipt| receipt.order.key == worktree.id),
            Err(error) => {
                receipts.retain(|receipt| is_here(receipt) || Path::new(wanted).is_absolute());
                ensure!(!receipts.is_empty(), error);
            }
        }
        let last = receipts.pop().filter(|receipt| !receipt.undone);
        last.with_context(|| format!("worktree `{wanted}` has no accept to undo"))
    }

    /// Whether accepts have made the branch `name` of a checkout, which is at `tip`.
    pub fn has_made_branch(&self, checkout: &Path, name: &str, tip: &Oid) -> bool {
        let made = Some(Destination::Branch { name: name.into(), commit: tip.clone() });
        let has_made = |it: &Receipt| it.order.checkout == checkout && it.order.destination == made;
        let adds_to = |it: &Worktree| {
            it.origin == checkout && it.branched.as_ref().is_some_and(|it| it.name == name)
        };
        self.all_receipts().iter().any(has_made) || self.all().iter().any(adds_to)
    }

    /// The worktree that the order is from, unless it is gone or going.
    pub fn source_of(&self, order: &Order) -> Result<Option<Worktree>> {
        let Some(source) = &order.source else { return Ok(None) };
        Ok(self.holding(&source.path)?.filter(|it| it.id == source.id && !it.partial))
    }

    /// Fails if another accept or undo of the same worktree has come between.
    pub(super) fn ensure_current(&self, order: &Order, is_undo: bool) -> Result<()> {
        let Some((worktree, source)) = self.source_of(order)?.zip(order.source.as_ref()) else {
            return Ok(());
        };
        let name = &worktree.name;
        if is_undo {
            ensure!(
                worktree.base == source.after.commit,
                "worktree {name} was updated since, or more of it was accepted"
            );
        } else {
            ensure!(
                worktree.base == source.before.commit,
                "worktree {name} was accepted or updated meanwhile; look again"
            );
        }
        Ok(())
    }

    /// Moves the worktree's base to where the receipt says. It can be done twice.
    pub(super) fn follow_receipt(&self, receipt: &Receipt) -> Result<()> {
        let Receipt { order, undone: is_undone, .. } = receipt;
        let Some((mut worktree, source)) = self.source_of(order)?.zip(order.source.as_ref()) else {
            return Ok(());
        };
        worktree.set_base(if *is_undone { &source.before } else { &source.after });
        if order.checkout != worktree.path {
            // What that branch has is no longer the worktree's changes, and must not be replaced by them.
            worktree.branched = None;
            worktree.unmerged_files.clear();
        }
        worktree.save()?;
        // A lock file that a killed git has left must not hold up every later accept.
        let repo = worktree.shared()?;
        if let Some(Err(error)) = repo.map(|repo| worktree.protect_base(&repo)) {
            tracing::warn!("worktree {}: {error:#}", worktree.name);
        }
        Ok(())
    }
}
