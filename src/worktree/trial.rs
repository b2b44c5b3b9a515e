//! A worktree that lasts for one accept, in which its result is checked or committed. It is in no
//! list, and one that a killed server has left is removed at the next start.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::prepare::Prepared;
use super::{Worktree, Worktrees};
use crate::config::Preparation;
use crate::git::{Oid, Repo, Unstored};
use crate::store;

/// Beside the projects. It has a file for each trial, which is locked while that is in use.
const TRIALS: &str = ".trials";
/// How far the times of files may lag behind the clock.
const TICK: Duration = Duration::from_millis(20);

pub struct Trial {
    pub worktree: Worktree,
    /// The user's bulky files that it was given.
    pub unstored: Unstored,
    /// When it was last given other files.
    held_at: Option<SystemTime>,
    _lock: File,
}

impl Worktrees {
    /// A trial with the user's own `files`, which has yet to be prepared. So the setup command, which
    /// is not confined, runs nothing of an agent's.
    pub fn trial(
        &self,
        origin: &Repo,
        files: &Oid,
        unstored: &Unstored,
        settings: &Preparation,
    ) -> Result<Trial> {
        let name = format!("trial-{:.8}", uuid::Uuid::new_v4().simple().to_string());
        store::create_private(&self.root.join(TRIALS))?;
        let draft = tempfile::NamedTempFile::new_in(&self.root)?;
        draft.as_file().lock()?;
        let lock = draft.persist(self.mark_of(&name))?;
        let start =
            origin.commit(files, origin.resolve("HEAD")?.as_slice(), "Files for a trial")?;
        let made = self.open_at(&origin.work_tree, &name, &start, settings);
        let (worktree, _) = made.inspect_err(|_| _ = fs::remove_file(self.mark_of(&name)))?;
        let mut trial = Trial { worktree, unstored: unstored.clone(), held_at: None, _lock: lock };

        let worktree = &mut trial.worktree;
        let mut copies = unstored.clone();
        copies.copy(&origin.work_tree, &worktree.path)?;
        worktree.unstored = copies.write(origin)?;
        worktree.prepared = Prepared::new(settings, true);
        worktree.save()?;
        Ok(trial)
    }

    pub(super) fn is_trial(&self, worktree: &Worktree) -> bool {
        self.mark_of(&worktree.name).exists()
    }

    /// Removes the trials of servers that have died.
    pub fn remove_dead_trials(&self) {
        for mark in fs::read_dir(self.root.join(TRIALS)).into_iter().flatten().flatten() {
            let Some(_lock) = File::open(mark.path()).ok().filter(|it| it.try_lock().is_ok())
            else {
                continue;
            };
            let found = self.recorded().into_iter().find(|it| *it.name == mark.file_name());
            if found.is_none_or(|mut worktree| worktree.remove_trial().is_ok()) {
                fs::remove_file(mark.path()).ok();
            }
        }
    }

    fn mark_of(&self, name: &str) -> PathBuf {
        self.root.join(TRIALS).join(name)
    }
}

impl Trial {
    pub fn path(&self) -> &Path {
        &self.worktree.path
    }

    /// Makes `tree` its files. What was prepared and built there stays.
    pub fn hold(&mut self, tree: &Oid) -> Result<()> {
        self.held_at.into_iter().for_each(wait_for_next_second);
        self.worktree = Worktree::at(self.path())?;
        let worktree = &mut self.worktree;
        let now = worktree.repo()?.snapshot_since(&worktree.baseline())?.tree;
        let landed = worktree.land(&worktree.inward_order(now, tree.clone()))?;
        landed.ensure_merged().context("the work and the setup command change the same lines")?;
        self.held_at = Some(SystemTime::now());
        Ok(())
    }
}

/// Python takes a file of the same size and the same second for the one that it has compiled, so a
/// quick check would test the files of the one before.
fn wait_for_next_second(after: SystemTime) {
    let second = after.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let next = UNIX_EPOCH + Duration::from_secs(second + 1) + TICK;
    let left = next.duration_since(SystemTime::now()).unwrap_or_default();
    // The clock may have been put back.
    std::thread::sleep(left.min(Duration::from_secs(1) + TICK));
}

impl Drop for Trial {
    fn drop(&mut self) {
        match self.worktree.remove_trial() {
            Ok(()) => _ = fs::remove_file(self.worktree.store().mark_of(&self.worktree.name)),
            Err(error) => tracing::warn!("{}: {error:#}", self.worktree.name),
        }
    }
}

impl Worktree {
    fn remove_trial(&mut self) -> Result<()> {
        self.store().forget(&self.inward_order(self.base.clone(), self.base.clone()));
        // Nothing in it is work, so nothing is saved first.
        self.partial = true;
        self.remove().map(drop)
    }
}
