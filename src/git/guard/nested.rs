//! Finding the repositories that lie deep in a project. It takes a walk of all the folders, so it
//! is done before and after a run, and not at each step.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use walkdir::WalkDir;

const MAX_NAMES: usize = 500_000;

pub struct Nested {
    /// The folders below the directory's own children that may be repositories.
    pub folders: BTreeSet<OsString>,
    /// Whether all of the directory was searched.
    pub is_whole: bool,
}

pub fn find(directory: &Path) -> Nested {
    let mut folders = BTreeSet::new();
    let mut walk = WalkDir::new(directory).into_iter();
    for _ in 0..MAX_NAMES {
        let Some(entry) = walk.next() else { return Nested { folders, is_whole: true } };
        let Ok(entry) = entry else { continue };
        // A file system that ignores case shows git these names in any spelling.
        let is_named = |name| entry.file_name().eq_ignore_ascii_case(name);
        if entry.depth() > 2 && (is_named(".git") || is_named("HEAD")) {
            folders.extend(entry.path().parent().map(Into::into));
        }
        if entry.file_name() == ".git" && entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
    }
    Nested { folders, is_whole: false }
}
