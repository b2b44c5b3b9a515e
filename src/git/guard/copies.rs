//! Copies of the hooks that are too large for a guard's record. Guards share them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::entry::{Entry, Stamp};
use crate::store;

/// A larger hook cannot be put back.
const MAX_COPY: u64 = 1 << 30;

/// The caller of a method that changes them has the guards' turn.
pub struct Copies(pub PathBuf);

impl Copies {
    /// The copy of what `entry` was, if it has one.
    pub fn of(&self, entry: &Entry) -> Option<PathBuf> {
        self.place(entry).filter(|copy| copy.exists())
    }

    /// Copies the file at `path`, if it is what `entry` knows only by its stamp.
    pub fn add(&self, path: &Path, entry: &Entry) {
        let Some(copy) = self.place(entry).filter(|copy| !copy.exists()) else { return };
        let is_same = || {
            path.symlink_metadata().is_ok_and(|it| {
                it.is_file() && it.len() <= MAX_COPY && *entry == Entry::Other(Stamp::of(&it))
            })
        };
        let draft = self.0.join("draft");
        let is_copied = is_same()
            && store::create_private(&self.0).and_then(|()| fs::copy(path, &draft)).is_ok()
            && is_same();
        if !is_copied || fs::rename(&draft, copy).is_err() {
            fs::remove_file(draft).ok();
        }
    }

    /// Removes all but those of `entries`.
    pub fn keep_only(&self, entries: impl Iterator<Item = Entry>) {
        let wanted: BTreeSet<_> = entries.filter_map(|entry| self.place(&entry)).collect();
        for copy in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if !wanted.contains(&copy.path()) {
                fs::remove_file(copy.path()).ok();
            }
        }
        fs::remove_dir(&self.0).ok();
    }

    fn place(&self, entry: &Entry) -> Option<PathBuf> {
        let Entry::Other(stamp) = entry else { return None };
        Some(self.0.join(stamp.file_name()))
    }
}
