//! What the user has staged, and the state of their checkout that a commit depends on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Oid, Repo};

/// What git keeps while something is under way that a commit would conclude or disturb.
const UNDER_WAY: [(&str, &str); 6] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("BISECT_LOG", "bisection"),
];

impl Repo {
    /// The branch that a commit would go to. It is an error if there is none, or git is in the
    /// middle of something.
    pub fn branch_for_commit(&self) -> Result<String> {
        for (name, deed) in UNDER_WAY {
            // With reftables, some of them are refs and not files.
            let is_ref = name.ends_with("_HEAD") && self.resolve(name)?.is_some();
            if is_ref || self.git_dir.join(name).exists() {
                bail!("a {deed} is under way in {}; finish it first", self.work_tree.display());
            }
        }
        self.current_branch()?.context("no branch is checked out; give one with --branch")
    }

    pub fn current_branch(&self) -> Result<Option<String>> {
        Ok(Some(self.text(&["branch", "--show-current"])?).filter(|name| !name.is_empty()))
    }

    /// The tree that a commit would have now.
    pub fn staged_tree(&self) -> Result<Oid> {
        let scratch = tempfile::tempdir()?;
        self.with_index(self.copy_index(scratch.path())?).write_tree()
    }

    /// Makes the change between two trees in the index. All other entries stay as they are.
    pub fn stage(&self, from: &Oid, to: &Oid) -> Result<()> {
        self.change_entries(&self.differences(from, to)?)
    }

    /// Merges the change between two trees into what is staged. Gives the files that conflict, and
    /// then changes nothing.
    pub fn stage_merged(&self, from: &Oid, to: &Oid) -> Result<Vec<PathBuf>> {
        let staged = self.staged_tree()?;
        let combined = self.combine(from, to, &staged)?;
        if combined.conflicts.is_empty() {
            self.stage(&staged, &combined.tree)?;
        }
        Ok(combined.conflicts)
    }

    /// Writes an index of `tree` into `directory`. It keeps what the checkout's own knows of the files.
    pub fn index_of(&self, tree: &Oid, directory: &Path) -> Result<PathBuf> {
        let index = self.copy_index(directory)?;
        let copy = self.with_index(index.clone()).with_setting("index.skipHash", "false");
        copy.stage(&copy.write_tree()?, tree)?;
        Ok(index)
    }
}
