//! A piece of work as it would be accepted now, and what it would make of the user's files.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Branched, Worktree};
use crate::config::PathRules;
use crate::git::{Change, Combined, Oid, Overlooked, Repo, Start, Unstored, some_names};

pub struct Offer {
    /// The user's checkout.
    pub origin: Repo,
    /// What `tree` is to be compared with.
    pub base: Oid,
    pub tree: Oid,
    /// The user's bulky files that it was given and has not touched.
    pub unstored: Unstored,
    /// The user has merged its branch, and it holds nothing else.
    pub is_merged: bool,
    /// None if only a commit is left of it.
    pub worktree: Option<Worktree>,
    rules: PathRules,
}

impl Worktree {
    pub fn offer(&self) -> Result<Offer> {
        let repo = self.repo()?;
        let origin = self.origin_checkout()?;
        let now = repo.snapshot_since(&self.baseline())?;
        now.omitted.ensure_none().context("nothing was changed")?;
        let has_changes = repo.tree_of(&now.base)? != now.tree;
        let moved = match has_changes {
            true => self.base_after_merges(&origin, &now.base, &now.tree)?,
            false => None,
        };
        Ok(Offer {
            origin,
            is_merged: moved.as_ref() == Some(&now.tree),
            base: moved.unwrap_or(now.base),
            tree: now.tree,
            unstored: now.unstored,
            worktree: Some(self.clone()),
            rules: self.prepared.overlooked().rules,
        })
    }

    /// `base` with the commits that the branch and the user's HEAD have come to share, because one
    /// was merged into the other by hand. None if there are none.
    fn base_after_merges(&self, origin: &Repo, base: &Oid, tree: &Oid) -> Result<Option<Oid>> {
        let tips = origin.resolve(&self.branch_ref())?.zip(origin.resolve("HEAD")?);
        let Some((tip, head)) = tips else { return Ok(None) };
        let Some(shared) = origin.merge_base(&tip, &head)? else { return Ok(None) };
        let Some(fork) = origin.merge_base(&shared, &self.base)?.filter(|fork| *fork != shared)
        else {
            return Ok(None);
        };
        if origin.tree_of(&shared)? == *tree {
            return Ok(Some(tree.clone()));
        }
        let moved = origin.combine(&fork, &shared, base)?;
        if moved.conflicts.is_empty() {
            return Ok(Some(moved.tree));
        }
        // The branch has a file whole if the work builds on uncommitted lines in it.
        let whole = origin.with_files_of(&moved.tree, &shared, &moved.conflicts)?;
        Ok((whole == *tree).then_some(whole))
    }
}

impl Offer {
    /// Of work whose worktree is gone.
    pub fn of_commit(origin: Repo, base: Oid, commit: &Oid, rules: PathRules) -> Result<Self> {
        let is_in_head = match origin.resolve("HEAD")? {
            Some(head) => *commit != base && origin.is_ancestor(commit, &head)?,
            None => false,
        };
        Ok(Self {
            tree: origin.tree_of(commit)?,
            origin,
            base,
            unstored: Unstored::default(),
            is_merged: is_in_head,
            worktree: None,
            rules,
        })
    }

    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.origin.tree_of(&self.base)? == self.tree)
    }

    /// The user's files as they are now.
    pub fn users_files(&self) -> Result<Start> {
        let overlooked = Overlooked { rules: self.rules.clone(), ..Overlooked::default() };
        self.origin.snapshot_start_again(&overlooked, &[&self.base, &self.tree], &self.unstored)
    }

    /// Whether the user's files are no longer those that it was made on.
    pub fn is_behind(&self, users: &Start) -> Result<bool> {
        Ok(users.tree != self.origin.tree_of(&self.base)? || users.unstored != self.unstored)
    }

    /// What a tree or a commit becomes with its changes.
    pub fn onto(&self, other: &Oid) -> Result<Combined> {
        self.origin.combine(&self.base, &self.tree, other)
    }

    /// Whether the user has taken it without us: by a merge, or into a commit of their own.
    /// `merged` is what it makes of their files.
    pub fn is_taken(&self, users: &Start, merged: &Combined) -> Result<bool> {
        let adds_nothing = |combined: &Combined, tree: &Oid| {
            combined.conflicts.is_empty() && combined.tree == *tree
        };
        if self.is_merged || self.is_empty()? || !adds_nothing(merged, &users.tree) {
            return Ok(self.is_merged);
        }
        let head = self.origin.tree_of(&self.origin.head_or_nothing()?)?;
        Ok(adds_nothing(&self.onto(&head)?, &head))
    }

    /// The files that it adds, changes or deletes.
    pub fn touched(&self) -> Result<Vec<PathBuf>> {
        let files = self.origin.changed_files(&self.base, &self.tree)?;
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    /// The files in which the user's differ from a tree or a commit.
    pub fn uncommitted(&self, users: &Start, committed: &Oid) -> Result<Vec<PathBuf>> {
        let changed = self.origin.changed_files(committed, &users.tree)?.into_iter();
        Ok(changed.map(|file| file.path).chain(users.unstored.names().cloned()).collect())
    }

    /// The user's uncommitted files that a commit of it with this `tree` would hold all the same,
    /// because it has copied them or no longer ignores them.
    pub fn users_files_in(&self, tree: &Oid) -> Result<Vec<PathBuf>> {
        let origin = &self.origin;
        let changed = |from: &Oid, to: &Oid| -> Result<Vec<PathBuf>> {
            let files = origin.changed_files(from, to)?.into_iter();
            Ok(files.filter(|it| it.change != Change::Deleted).map(|it| it.path).collect())
        };
        let head = origin.head_or_nothing()?;
        let mut given = changed(&head, &self.base)?;
        given.extend(self.unstored.names().cloned());
        let mut found = origin.ignored_here(&changed(&self.base, &self.tree)?)?;
        found.extend(origin.copied_into(tree, &head, &given)?);
        Ok(found)
    }

    /// The branch `name`, if its changes were last committed there.
    pub fn branched(&self, name: &str) -> Option<&Branched> {
        self.worktree.as_ref()?.branched.as_ref().filter(|branched| branched.name == name)
    }

    /// The newest of the user's commits that updates have brought since it went to the branch `name`.
    pub fn newer_start(&self, name: &str) -> Result<Option<Oid>> {
        let start = self.branched(name).and_then(|branched| branched.start.as_ref());
        let (Some(start), Some(worktree), Some(head)) =
            (start, &self.worktree, self.origin.resolve("HEAD")?)
        else {
            return Ok(None);
        };
        let Some(shared) = self.origin.merge_base(&worktree.base, &head)? else { return Ok(None) };
        Ok((shared != *start && self.origin.is_ancestor(start, &shared)?).then_some(shared))
    }

    /// Whether it changes a file that says what the project depends on.
    pub fn changes_dependencies(&self) -> Result<bool> {
        Ok(self.touched()?.iter().any(|name| self.rules.declares_dependencies(name)))
    }

    pub fn files_with_markers(&self) -> Result<Vec<PathBuf>> {
        self.origin.files_with_markers(&self.base, &self.tree)
    }

    /// Fails if it is not the `reviewed` tree, or has conflict markers.
    pub fn ensure_acceptable(&self, reviewed: Option<&str>) -> Result<()> {
        ensure!(
            reviewed.is_none_or(|reviewed| reviewed == self.tree.as_str()),
            "the files changed after they were shown; look again, then accept"
        );
        let marked = self.files_with_markers()?;
        ensure!(
            marked.is_empty(),
            "nothing was changed, because of conflict markers in {}; an update has the executor \
             resolve them",
            some_names(&marked)
        );
        Ok(())
    }
}
