//! Bringing a worktree up to the user's present files. It is a landing in the worktree, so a crash
//! leaves it as it was or up to date.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::landing::{Base, Source};
use super::prepare::Show;
use super::{Offer, Worktree};
use crate::git::{Combined, Oid, Repo, Unstored, is_file_at};

/// What an update has done.
#[derive(Debug, Clone, PartialEq)]
pub struct Updated {
    /// What the work is measured from now.
    pub base: Oid,
    pub tree: Oid,
    /// False if it had the user's files already.
    pub has_moved: bool,
    /// The files that both had changed, and those that still have markers from before.
    pub conflicts: Vec<PathBuf>,
    /// The files whose conflicts this update or an earlier one could not mark.
    pub unmerged: Vec<String>,
}

impl Worktree {
    pub fn update(&mut self, show: Show) -> Result<Updated> {
        let offer = self.offer()?;
        let users = offer.users_files()?;
        users.omitted.ensure_none()?;
        let origin = &offer.origin;
        let is_measured_anew =
            origin.tree_of(&self.base)? != origin.tree_of(&offer.base)? && self.unstored.is_none();
        let has_moved = is_measured_anew || offer.is_behind(&users)?;
        let Combined { tree, mut conflicts } = offer.onto(&users.tree)?;
        let marked = origin.files_with_markers(&users.tree, &tree)?;
        if has_moved {
            self.note_unmerged(conflicts.iter().filter(|name| !marked.contains(name)))?;
            let changed = origin.changed_files(&offer.base, &users.tree)?;
            let rules = self.prepared.overlooked().rules;
            if changed.iter().any(|file| rules.declares_dependencies(&file.path))
                && !offer.changes_dependencies()?
            {
                self.renew_dependencies(None, show)?;
            }
            let unstored = self.take_unstored(&offer, users.unstored)?;
            self.move_onto(&offer, &users.tree, unstored, &tree)?;
        }
        for name in marked {
            if !conflicts.contains(&name) {
                conflicts.push(name);
            }
        }
        let unmerged = self.unmerged_files.clone();
        Ok(Updated { base: self.base.clone(), tree, has_moved, conflicts, unmerged })
    }

    /// Once the base has moved, nothing else shows that these had a conflict.
    fn note_unmerged<'a>(&mut self, names: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        self.unmerged_files.extend(names.map(|name| name.display().to_string()));
        self.unmerged_files.sort();
        self.unmerged_files.dedup();
        self.save()
    }

    /// Makes the files of the commit `files` its own, and measures them from `base`.
    pub fn hold(&mut self, base: &Oid, files: &Oid) -> Result<()> {
        let repo = self.repo()?;
        let now = repo.snapshot_since(&self.baseline())?.tree;
        self.take_change(&now, &repo.tree_of(files)?)?;
        if self.base != *base {
            self.base = base.clone();
            self.protect_base(&repo)?;
            self.save()?;
            self.follow_head(base)
                .unwrap_or_else(|error| tracing::warn!("{}: {error:#}", self.name));
        }
        Ok(())
    }

    /// Merges the change from `from` to `to` into its files.
    pub fn take_change(&mut self, from: &Oid, to: &Oid) -> Result<()> {
        self.land(&self.inward_order(from.clone(), to.clone()))?.ensure_merged().map(drop)
    }

    /// Renews its copies of the user's bulky files, and gives the list that goes with the new base.
    fn take_unstored(&mut self, offer: &Offer, mut wanted: Unstored) -> Result<Option<Oid>> {
        let mut all = offer.unstored.clone();
        all.extend(&wanted);
        if all.names().next().is_none() {
            return Ok(None);
        }
        let top = self.path.canonicalize()?;
        for name in all.names() {
            // Through a link of the agent's, a copy could land anywhere.
            let place = top.join(name);
            let nearest = place.ancestors().skip(1).find(|above| above.symlink_metadata().is_ok());
            let is_real = nearest.is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it));
            anyhow::ensure!(is_real, "{} lies behind a link in the worktree", name.display());
            if !is_file_at(&self.origin.join(name)) {
                fs::remove_file(place).ok();
            }
        }
        all.copy(&self.origin, &self.path)?;
        // Until the landing, the copies must not count as work.
        let mut meanwhile = Unstored::read(&offer.origin, self.unstored.as_ref())?;
        meanwhile.forget(&offer.unstored);
        meanwhile.extend(&all);
        self.unstored = meanwhile.write(&offer.origin)?;
        self.protect_base(&offer.origin)?;
        self.save()?;
        wanted.take_versions(&all);
        wanted.write(&offer.origin)
    }

    /// Makes `merged` its files, and the user's files its base.
    fn move_onto(
        &mut self,
        offer: &Offer,
        users: &Oid,
        unstored: Option<Oid>,
        merged: &Oid,
    ) -> Result<()> {
        let origin = &offer.origin;
        let head = origin.resolve("HEAD")?;
        let commit = match &head {
            Some(head) if origin.tree_of(head)? == *users => head.clone(),
            head => origin.commit(users, head.as_slice(), "Uncommitted changes at an update")?,
        };
        let mut order = self.inward_order(offer.tree.clone(), merged.clone());
        order.source = Some(Source {
            id: self.id.clone(),
            name: self.name.clone(),
            path: self.path.clone(),
            before: self.recorded_base(),
            after: Base { commit, unstored },
        });
        self.land(&order)?.ensure_merged().context("the worktree was being changed; try again")?;
        // The base says what the work is, so the branch is only for those who use git there.
        if let Some(Err(error)) = head.map(|head| self.follow_head(&head)) {
            tracing::warn!("worktree {}: {error:#}", self.name);
        }
        Ok(())
    }

    /// Gives the branch the user's commits. What conflicts with its own stays uncommitted.
    fn follow_head(&mut self, head: &Oid) -> Result<()> {
        let repo = self.repo()?;
        let is_on_branch = repo.current_branch()?.as_ref() == Some(&self.branch);
        let Some(tip) = repo.resolve(&self.branch_ref())?.filter(|_| is_on_branch) else {
            return Ok(());
        };
        let next = match repo.merge_base(&tip, head)? {
            Some(shared) if shared == *head => return Ok(()),
            Some(shared) if shared == tip => head.clone(),
            shared => {
                let tree = own_side_first(&repo, shared, &tip, head)?;
                repo.commit(&tree, &[tip.clone(), head.clone()], "Merge the newer commits")?
            }
        };
        repo.run(&["update-ref", "--no-deref", &self.branch_ref(), next.as_str(), tip.as_str()])?;
        repo.run(&["read-tree", "--reset", next.as_str()])?;
        self.forked_at = Some(head.clone());
        self.save()
    }
}

/// The tree of a merge in which each file that conflicts is as `tip` has it.
fn own_side_first(repo: &Repo, shared: Option<Oid>, tip: &Oid, head: &Oid) -> Result<Oid> {
    let shared = shared.map_or_else(|| repo.empty_tree(), Ok)?;
    let Combined { tree, conflicts } = repo.combine(&shared, tip, head)?;
    repo.with_files_of(&tree, tip, &conflicts)
}
