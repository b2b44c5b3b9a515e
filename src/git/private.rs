//! Finding what the user has not committed among the files of a commit that is yet to be made.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::unstored::Version;
use super::{Oid, Repo, is_file_at, names};

impl Repo {
    /// Those of `files` that are in this checkout, where git ignores them.
    pub fn ignored_here(&self, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let top = self.work_tree.canonicalize()?;
        let present = files.iter().filter(|name| is_file_at(&top.join(name)));
        // With `./`, no name is read as a pathspec's magic.
        let list: Vec<u8> =
            present.flat_map(|name| [b"./", name.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let answer = self.attempt(&["check-ignore", "-z", "--stdin"], &list)?;
        let complaint = String::from_utf8_lossy(&answer.stderr);
        ensure!(matches!(answer.status.code(), Some(0 | 1)), "git: {}", complaint.trim());
        let ignored = names(&answer.stdout);
        Ok(ignored.iter().map(|name| name.strip_prefix(".").unwrap_or(name).into()).collect())
    }

    /// Those of this checkout's `files` whose contents `tree` has under another name, and `head`
    /// nowhere.
    pub fn copied_into(&self, tree: &Oid, head: &Oid, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let size = |name: &PathBuf| Version::of(&self.work_tree.join(name)).map(|it| it.size);
        // Empty files are alike without being copies.
        let files: Vec<_> = files.iter().filter(|name| size(name) > Some(1)).collect();
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut new = BTreeMap::<String, Vec<PathBuf>>::new();
        for difference in self.differences(head, tree)? {
            if let Some(entry) = difference.new {
                new.entry(entry.id).or_default().push(difference.name);
            }
        }
        let ids: String = new.keys().map(|id| format!("{id}\n")).collect();
        let sizes = self.feed(&["cat-file", "--batch-check=%(objectsize)"], ids.as_bytes())?;
        let sizes: Vec<_> = str::from_utf8(&sizes)?.lines().map(|it| it.parse().ok()).collect();

        let mut copied = Vec::new();
        for name in files.into_iter().filter(|name| sizes.contains(&size(name))) {
            let id = self.run(&[OsStr::new("hash-object"), "--".as_ref(), name.as_ref()])?;
            let id = str::from_utf8(&id)?.trim();
            if new.get(id).is_some_and(|holders| holders.iter().any(|other| other != name))
                && !self.text(&["ls-tree", "-r", head.as_str()])?.contains(id)
            {
                copied.push(name.clone());
            }
        }
        Ok(copied)
    }
}
