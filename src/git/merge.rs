//! Merging a change into the files of a checkout, with its HEAD and index left alone.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;

use super::{Baseline, Change, FileDiff, Oid, Repo, Snapshot};

const LARGEST_TEXT: u64 = 64 << 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Merge {
    /// The files that changed; a renamed one by its new name.
    Done(Vec<PathBuf>),
    /// Nothing was changed, because of these files.
    Conflicts(Vec<PathBuf>),
}

impl Repo {
    /// Brings in the difference from `base` to `work`.
    pub fn merge_into_files(&self, base: &Oid, work: &Oid) -> Result<Merge> {
        let origin = Some(self.work_tree.clone());
        let baseline = Baseline { origin, ..Baseline::in_place(base.clone(), None) };
        self.merge_into(&self.snapshot_since(&baseline)?, base, work)
    }

    pub(super) fn merge_into(&self, now: &Snapshot, base: &Oid, work: &Oid) -> Result<Merge> {
        // `merge-tree` would be simpler, but needs git 2.38.
        let scratch = tempfile::tempdir()?;
        let apart = self.apart(scratch.path())?.with_setting("merge.directoryRenames", "false");
        apart.run(&["read-tree", now.tree.as_str()])?;
        // Newer versions read how a file is to be merged only from the work tree.
        let attributes = apart.run(&["ls-files", "-z", ":(glob)**/.gitattributes"])?;
        apart.feed(&["checkout-index", "-u", "-z", "--stdin"], &attributes)?;
        let args = ["merge-recursive", base.as_str(), "--", now.tree.as_str(), work.as_str()];
        if let Err(error) = apart.run(&args) {
            let args = ["diff-files", "--name-only", "--diff-filter=U", "-z"];
            let unmerged = apart.paths(&args)?;
            return if unmerged.is_empty() { Err(error) } else { Ok(Merge::Conflicts(unmerged)) };
        }
        let merged = apart.write_tree()?;

        let changes = self.changed_files(&now.tree, &merged)?;
        let obstacles = self.obstacles(&changes);
        if !obstacles.is_empty() {
            return Ok(Merge::Conflicts(obstacles));
        }
        let merged_files = self.changes(&now.tree, &merged, "-M")?;
        let (mut modes, mut crlf) = (Vec::new(), Vec::new());
        for file in &changes {
            let path = self.work_tree.join(&file.path);
            let holder = path.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(&path);
            let writable = rustix::fs::access(holder, Access::WRITE_OK).is_ok();
            ensure!(writable, "{} is not writable, so nothing was changed", holder.display());
            if small_file(&path).is_some_and(|text| is_crlf(&text)) {
                crlf.push(file.path.as_path());
            }
            if let Some(before) = path.symlink_metadata().ok().filter(|it| it.is_file())
                && file.modes[0] == file.modes[1]
            {
                modes.push((path, before.permissions().mode()));
            }
        }
        // Git looks at every file before it writes one, and refuses if any is newer than `now`.
        let checkout = now.indexed.clone().with_setting("core.sparseCheckout", "false");
        checkout.run(&["read-tree", "-m", "-u", now.tree.as_str(), merged.as_str()]).with_context(
            || format!("try again (your files as they were are in git, as tree {})", now.tree),
        )?;
        for name in crlf {
            checkout.restore_crlf(name, &merged)?;
        }
        // Git makes each file anew, which would open a private one to everybody.
        for (path, mode) in modes {
            fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        }
        Ok(Merge::Done(merged_files.into_iter().map(|file| file.path).collect()))
    }

    /// Under `core.autocrlf = input` or `text=auto`, git reads CRLF as LF and writes only LF. The
    /// endings are put back if that is the same file to git, and so no change of the work's.
    fn restore_crlf(&self, name: &Path, tree: &Oid) -> Result<()> {
        let path = self.work_tree.join(name);
        let Some(text) = small_file(&path).filter(|text| !text.contains(&b'\r')) else {
            return Ok(());
        };
        let text = text.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        let hash = ["hash-object", "--stdin", "--path"].map(OsStr::new);
        let read_as = self.feed(&[&hash[..], &[name.as_os_str()]].concat(), &text)?;
        let mut entry = OsString::from(format!("{tree}:"));
        entry.push(name);
        if read_as == self.run(&[OsStr::new("rev-parse"), &entry])? {
            fs::write(path, text)?;
        }
        Ok(())
    }

    /// Ignored files, which git would overwrite without a word, and submodules, which it would
    /// leave as they are.
    fn obstacles(&self, changes: &[FileDiff]) -> Vec<PathBuf> {
        let of_kind = |kind: Change| changes.iter().filter(move |file| file.change == kind);
        let deleted: BTreeSet<PathBuf> =
            of_kind(Change::Deleted).map(|file| self.real_name(&file.path)).collect();
        let mut found: BTreeSet<PathBuf> =
            changes.iter().filter(|file| file.is_submodule()).map(|it| it.path.clone()).collect();
        for file in of_kind(Change::Added) {
            let is_no_directory = |name: &&Path| {
                self.work_tree.join(name).symlink_metadata().is_ok_and(|it| !it.is_dir())
            };
            let place = file.path.ancestors().filter(is_no_directory).last().unwrap_or(&file.path);
            if self.holds_more_than(place, &deleted) {
                found.insert(place.into());
            }
        }
        found.into_iter().collect()
    }

    fn holds_more_than(&self, name: &Path, deleted: &BTreeSet<PathBuf>) -> bool {
        let path = self.work_tree.join(name);
        match path.symlink_metadata() {
            Ok(it) if it.is_dir() => fs::read_dir(path).map_or(true, |entries| {
                entries
                    .flatten()
                    .any(|it| self.holds_more_than(&name.join(it.file_name()), deleted))
            }),
            Ok(_) => !deleted.contains(&self.real_name(name)),
            Err(_) => false,
        }
    }

    /// As the file system spells it, which matters where it ignores letter case.
    fn real_name(&self, name: &Path) -> PathBuf {
        let path = self.work_tree.join(name);
        if path.is_symlink() { path } else { path.canonicalize().unwrap_or(path) }
    }
}

fn small_file(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST_TEXT)?;
    fs::read(path).ok()
}

fn is_crlf(text: &[u8]) -> bool {
    let mut ended = text.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
    text.contains(&b'\n') && ended.all(|line| line.ends_with(b"\r\n"))
}

#[cfg(test)]
mod tests {
    use crate::git::testing::{Project, files, git, write};

    #[test]
    fn a_file_saved_during_the_merge_stops_it() {
        let project = Project::new(&[("a", "old"), ("b", "old")]);
        let repo = project.repo();
        let base = repo.snapshot_start().unwrap().tree;
        ["a", "b"].iter().for_each(|name| write(&project.root, name, "theirs"));
        let work = repo.snapshot_start().unwrap().tree;
        git(&project.root, &["checkout", "."]);

        let now = repo.snapshot_since(&super::Baseline::in_place(base.clone(), None)).unwrap();
        write(&project.root, "b", "new");
        let before = files(&project.root);
        assert!(repo.merge_into(&now, &base, &work).is_err());
        assert_eq!(files(&project.root), before);
    }
}
