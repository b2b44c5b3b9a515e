//! Noting what preparing changes as nobody's work, even if its process is killed.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{FileTime, changed_at};
use crate::git::{Edit, Made, Oid};
use crate::worktree::Worktree;

/// A larger new file of the setup command's is known by its checksum, so that git does not store it.
const MAX_NOTED: u64 = 1 << 20;
/// How often preparing shows that it is still at work. It is well under a second.
const PULSE: Duration = Duration::from_millis(250);

/// A stage that has begun, and whose changes are not noted yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Begun {
    at: FileTime,
    /// The snapshot from before it.
    base: Oid,
    tree: Oid,
}

impl Worktree {
    /// Whether `work` succeeds or not, what it changes is noted as nobody's work.
    pub(super) fn noting_changes(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.repo()?.snapshot_since(&self.baseline())?;
        let begun = Begun { at: self.next_tick()?.1, base: before.base, tree: before.tree };
        let pulse = File::create(self.pulse_file())?;
        self.prepared.begun = Some(begun.clone());
        self.save_prepared()?;
        let done = thread::scope(|scope| {
            let (_at_work, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                    pulse.set_modified(SystemTime::now()).ok();
                }
            });
            work(self)
        });
        self.prepared.begun = None;
        self.prepared.edits = self.note_period(&begun, self.next_tick()?.0)?;
        done
    }

    /// Notes the changes of a stage whose process was killed. What has changed since its last sign of
    /// life may be somebody's work, and stays that. The caller holds the lock.
    pub(super) fn note_killed_stage(&mut self) {
        let Some(begun) = self.prepared.begun.take() else { return };
        let Ok(pulse) = fs::metadata(self.pulse_file()) else { return };
        let (seconds, nanoseconds) = changed_at(&pulse);
        match self.note_period(&begun, (seconds + 1, nanoseconds)) {
            Ok(mut edits) => {
                edits.retain(|edit| self.was_last_changed_by_preparing(edit.name()));
                let is_renewed = |old: &Edit| edits.iter().any(|new| new.name() == old.name());
                self.prepared.edits.retain(|old| !is_renewed(old));
                self.prepared.edits.extend(edits);
            }
            // `git gc` may have pruned the snapshot.
            Err(error) => tracing::warn!("worktree {}: {error:#}", self.name),
        }
    }

    /// A file that is gone goes by the nearest directory above it.
    fn was_last_changed_by_preparing(&self, name: &Path) -> bool {
        let nearest = name.ancestors().find_map(|it| self.path.join(it).symlink_metadata().ok());
        nearest.is_some_and(|facts| self.prepared.has_made(&facts))
    }

    /// Gives all that has changed since the stage began, with the edits of the stages before it.
    fn note_period(&mut self, begun: &Begun, ended: FileTime) -> Result<Vec<Edit>> {
        self.prepared.periods.push((begun.at, ended));
        let repo = self.repo()?;
        for name in repo.paths(&["ls-files", "--others", "--exclude-standard", "-z"])? {
            let file = self.path.join(&name);
            let is_bulky =
                |facts: Metadata| facts.len() > MAX_NOTED && self.prepared.has_made(&facts);
            if name.to_str().is_some()
                && !self.prepared.is_in_whole(&name)
                && file.symlink_metadata().is_ok_and(is_bulky)
                && let Ok(made) = Made::of(&file)
            {
                self.prepared.bulky.insert(name, made);
            }
        }
        let mut baseline = self.baseline();
        baseline.overlooked.edits.clear();
        repo.edits(&begun.base, &begun.tree, &repo.snapshot_since(&baseline)?)
    }

    fn pulse_file(&self) -> PathBuf {
        self.outside().join("pulse")
    }
}
