//! The directories that last as long as one run.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::store;

const PREFIX: &str = "run-";
/// One that is younger may be about to be locked.
const YOUNG: Duration = Duration::from_secs(60);

/// A directory that is removed on drop, also if a build has made parts of it read-only.
pub struct Temporary {
    pub path: PathBuf,
    /// Tells it from one that a crash of the machine has left.
    _lock: File,
}

impl Temporary {
    /// Also removes those in `parent` that nobody holds any more.
    pub fn new(parent: &Path) -> Result<Self> {
        let create = || {
            store::create_private(parent)?;
            remove_abandoned(parent);
            let mut builder = tempfile::Builder::new();
            builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
            let path = builder.tempdir_in(parent.canonicalize()?)?.keep();
            let lock = File::open(&path)?;
            // Where folders cannot be locked, none is taken for abandoned either.
            lock.try_lock().ok();
            std::io::Result::Ok(Self { path, _lock: lock })
        };
        create().with_context(|| format!("cannot write in {}", parent.display()))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        store::remove_tree(&self.path).ok();
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let changed = entry.metadata().and_then(|it| it.modified());
        let is_old = changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > YOUNG));
        if is_old
            && entry.file_name().to_string_lossy().starts_with(PREFIX)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            store::remove_tree(&entry.path()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_what_nobody_holds_is_swept_up() {
        let parent = tempfile::tempdir().unwrap();
        let held = Temporary::new(parent.path()).unwrap();
        let [left, other] = ["run-left", "sockets"].map(|name| parent.path().join(name));
        for path in [&held.path, &left, &other] {
            fs::create_dir_all(path).unwrap();
            File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        Temporary::new(parent.path()).unwrap();
        assert_eq!([&held.path, &left, &other].map(|path| path.exists()), [true, false, true]);
    }
}
