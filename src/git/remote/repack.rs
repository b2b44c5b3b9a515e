//! Keeping a [`Mirror`](super::Mirror) from growing for ever.
//!
//! An object stays while a branch, a worktree's `HEAD` or index, or a reflog leads to it, and for
//! two weeks after it was written. That covers what a Worker or a snapshot is making meanwhile, and
//! the stores that borrow the clone's objects for the length of one operation.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::{git, lock, scratch, succeed};
use crate::git::Repo;
use crate::store;

const EVERY: Duration = Duration::from_secs(7 * 24 * 3600);
const GRACE: &str = "2.weeks.ago";
/// Its time is that of the last try.
const STAMP: &str = ".git/repacked";
/// What says which objects are needed.
const ROOTS: [&str; 4] = ["refs", "packed-refs", "logs", "worktrees"];

/// It only looks at two files.
pub fn is_due(clone: &Path) -> bool {
    let last = clone.join(STAMP).metadata().and_then(|stamp| stamp.modified());
    let is_recent = last.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < EVERY));
    !is_recent && clone.join(".git/objects/pack").is_dir()
}

pub(super) fn postpone(clone: &Path) -> Result<()> {
    Ok(store::replace_file(&clone.join(STAMP), b"")?)
}

/// Forgets each `origin/NAME` that is not `in_use`, packs what is needed and deletes the rest.
pub fn run(clone: &Path, in_use: &[String]) -> Result<()> {
    postpone(clone)?;
    let _lock = lock(clone)?;
    let repo = Repo::open(&clone.join(".git"), clone)?;
    let tracked = ["for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin"];
    for name in repo.text(&tracked)?.lines().filter(|name| in_use.iter().all(|it| it != name)) {
        repo.run(&["update-ref", "--no-deref", "-d", &format!("refs/remotes/origin/{name}")])?;
    }
    repo.run(&["reflog", "expire", "--all"])?;

    // The clone's own settings could name a program for these two commands to start.
    let scratch = scratch()?;
    fs::remove_dir_all(scratch.path().join("refs"))?;
    for name in ROOTS {
        symlink(repo.git_dir.join(name), scratch.path().join(name))?;
    }
    let (unpack, expire) = (format!("--unpack-unreachable={GRACE}"), format!("--expire={GRACE}"));
    let repack = ["repack", "-q", "-A", "-d", "-l", "-n", "--no-write-bitmap-index", &unpack];
    for args in [&repack[..], &["prune", &expire]] {
        let objects = repo.git_dir.join("objects");
        succeed(git(scratch.path()).env("GIT_OBJECT_DIRECTORY", objects).args(args))?;
    }
    Ok(())
}
