//! Making a new worktree ready to build: copies of the user's dependencies, then the setup command.
//!
//! Hand-offs, panes and Tickets all call [`Worktree::plan`] and then run
//! [`Worktree::preparing_command`]. So preparing can be watched and stopped like any program, and
//! after that it goes on from the stage in the record.

mod altered;
mod copy;
mod environment;
mod find;
mod noting;
mod relocate;
mod renew;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Worktree, load, record_of};
use crate::config::Preparation;
use crate::git::{Edit, Made, Overlooked, hold_the_same};

/// Beside the worktrees. It holds what each has outside itself.
const OUTSIDE: &str = ".outside";

/// Is given a line on how far copying has come. An error stops it.
pub type Show<'a> = &'a (dyn Fn(&str) -> Result<()> + Sync);

/// How a worktree is prepared, and what that has made.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Prepared {
    settings: Preparation,
    stage: Stage,
    /// Why the last try ended early.
    failure: Option<String>,
    /// What is nobody's work whatever becomes of it: the copies of dependencies and build output.
    whole: BTreeSet<PathBuf>,
    /// The large new files that it made, which git does not ignore.
    #[serde(default)]
    bulky: BTreeMap<PathBuf, Made>,
    /// Where the user has the dependencies that are links, and what their copies are called here.
    linked: Vec<(PathBuf, PathBuf)>,
    /// The project's own files among those that the variables depend on.
    tool_settings: Vec<PathBuf>,
    /// What it changed of the files that git does not ignore.
    edits: Vec<Edit>,
    /// When it was at work. An ignored file that last changed then is its own.
    periods: Vec<(FileTime, FileTime)>,
    /// When its copies of dependencies were replaced. An agent may have been at work meanwhile.
    #[serde(default)]
    renewals: Vec<(FileTime, FileTime)>,
    #[serde(default)]
    begun: Option<noting::Begun>,
}

/// What is next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Copy,
    SetUp,
    #[default]
    Ready,
}

/// Seconds and nanoseconds, by the clock of the file system.
type FileTime = (i64, i64);

impl Prepared {
    /// For a new worktree. It is given copies only if it starts from the user's files.
    pub(super) fn new(settings: &Preparation, takes_copies: bool) -> Self {
        let stage = if takes_copies { Stage::Copy } else { Stage::SetUp };
        Self { settings: settings.clone(), stage, ..Self::default() }
    }

    /// What the snapshots of its files leave out.
    pub(super) fn overlooked(&self) -> Overlooked {
        Overlooked {
            rules: self.settings.paths.clone(),
            names: self.whole.clone(),
            made: self.bulky.clone(),
            edits: self.edits.clone(),
        }
    }

    fn is_in_whole(&self, name: &Path) -> bool {
        name.ancestors().any(|above| self.whole.contains(above))
    }

    /// Whether a change to the dependencies at this time was its own, or came before it.
    fn covers(&self, time: FileTime) -> bool {
        let mut all = self.periods.iter().chain(&self.renewals);
        self.periods.first().is_some_and(|(began, _)| time < *began)
            || all.any(|(began, ended)| (*began..=*ended).contains(&time))
    }

    fn has_made(&self, facts: &Metadata) -> bool {
        let changed = changed_at(facts);
        self.periods.iter().any(|(began, ended)| (*began..=*ended).contains(&changed))
    }
}

impl Worktree {
    /// The worktree whose top is `path`.
    pub fn at(path: &Path) -> Result<Self> {
        load(&record_of(path))
    }

    /// Takes `settings` for whatever is still to do, and passes over the stages with nothing to do.
    pub fn plan(&mut self, settings: &Preparation) -> Result<()> {
        // Without the lock, another program is preparing it, and the command waits for that.
        if !self.is_ready()
            && let Some(_lock) = self.lock_if_free()?
        {
            self.prepared = Self::at(&self.path)?.prepared;
            self.note_killed_stage();
            self.prepared.settings = settings.clone();
            self.prepared.failure = None;
            if self.prepared.stage == Stage::Copy {
                let found = self.find()?;
                self.prepared.tool_settings = found.tool_settings;
                if found.items.is_empty() {
                    self.prepared.stage = Stage::SetUp;
                }
            }
            if self.prepared.stage == Stage::SetUp && settings.setup.is_none() {
                self.prepared.stage = Stage::Ready;
            }
            self.save_prepared()?;
        }
        Ok(())
    }

    pub fn settings(&self) -> &Preparation {
        &self.prepared.settings
    }

    pub fn is_ready(&self) -> bool {
        self.prepared.stage == Stage::Ready
    }

    /// The program that does [`Self::prepare`], with its arguments. None if the worktree is ready.
    pub fn preparing_command(&self, superterm: &Path) -> Option<Vec<String>> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        (!self.is_ready())
            .then(|| vec![text(superterm), "internal".into(), "prepare".into(), text(&self.path)])
    }

    /// For a hand-off or a Ticket whose agent has not started: plans, and gives the command for
    /// `sh -c`. None if the worktree is ready.
    pub fn preparing_script(
        &mut self,
        settings: &Preparation,
        superterm: &Path,
    ) -> Result<Option<String>> {
        // A record of format 1 does not say whether the setup command has succeeded.
        if self.is_ready() && self.prepared.periods.is_empty() {
            self.prepared.stage = Stage::SetUp;
            self.save_prepared()?;
        }
        self.plan(settings)?;
        let Some(words) = self.preparing_command(superterm) else { return Ok(None) };
        Ok(Some(format!("exec {}", shlex::try_join(words.iter().map(String::as_str))?)))
    }

    /// Why the command that prepares it ended with `error`. This reads the record again.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        error.context(match Self::at(&self.path).map(|now| now.prepared) {
            Ok(Prepared { stage: Stage::SetUp, .. }) => "the setup command failed".into(),
            Ok(Prepared { failure: Some(failure), .. }) => failure,
            _ => "the worktree cannot be prepared".into(),
        })
    }

    /// Does what is still to do, in a process of its own: the setup command gets this one's
    /// terminal and environment. `show` is given an empty line when the copying is over.
    pub fn prepare(&mut self, show: Show) -> Result<()> {
        self.copy_dependencies(show)?;
        self.do_stage(Stage::SetUp, show, |worktree| worktree.set_up(show))
    }

    /// The first stage alone.
    pub fn copy_dependencies(&mut self, show: Show) -> Result<()> {
        self.do_stage(Stage::Copy, show, |worktree| worktree.copy_in(&worktree.find()?.items, show))
    }

    fn do_stage(
        &mut self,
        stage: Stage,
        show: Show,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.prepared.stage != stage {
            return Ok(());
        }
        let _lock = loop {
            if let Some(lock) = self.lock_if_free()? {
                break lock;
            }
            show("Waiting for the other program that is preparing this worktree")?;
            thread::sleep(Duration::from_millis(200));
        };
        show("")?;
        self.prepared = Self::at(&self.path)?.prepared;
        if self.prepared.stage != stage {
            return Ok(());
        }
        self.note_killed_stage();
        let done = self.noting_changes(work);
        self.prepared.failure = done.as_ref().err().map(|error| format!("{error:#}"));
        if done.is_ok() {
            let has_setup = stage == Stage::Copy && self.prepared.settings.setup.is_some();
            self.prepared.stage = if has_setup { Stage::SetUp } else { Stage::Ready };
        }
        self.save_prepared()?;
        done.and(show(""))
    }

    fn set_up(&mut self, show: Show) -> Result<()> {
        let Some(setup) = &self.prepared.settings.setup else { return Ok(()) };
        let (_, began) = self.next_tick()?;
        let status = (Command::new("/bin/sh").args(["-c", "--", setup]).current_dir(&self.path))
            .env_clear()
            .envs(self.environment(&env::vars_os().collect()))
            .status()
            .context("cannot start the setup command")?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        ensure!(status.success(), SetupFailed(code.unwrap_or(1)));
        self.copy_in(&self.links_to_origin(began)?, show)
    }

    /// Whether deleting this ignored file or directory loses nothing: a tool made it, preparing
    /// made it, or the user has the same.
    pub(super) fn is_disposable(&self, name: &Path) -> bool {
        let path = self.path.join(name);
        let Ok(facts) = path.symlink_metadata() else { return true };
        if self.prepared.is_in_whole(name) || self.rule_in(&self.path, name).is_some() {
            return true;
        }
        if facts.is_dir() {
            return fs::read_dir(&path).is_ok_and(|mut entries| {
                entries.all(|it| it.is_ok_and(|it| self.is_disposable(&name.join(it.file_name()))))
            });
        }
        self.prepared.has_made(&facts)
            || (facts.is_file() || facts.is_symlink())
                && hold_the_same(&path, &self.origin.join(name))
    }

    /// The directory that holds what belongs to it and is not in it. It goes with the worktree.
    pub(super) fn outside(&self) -> PathBuf {
        self.path.with_file_name(OUTSIDE).join(&self.id)
    }

    fn lock_if_free(&self) -> Result<Option<File>> {
        fs::create_dir_all(self.outside())?;
        let lock = File::create(self.outside().join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Waits for the clock to move, so that every change is on one side. Gives the times on both.
    fn next_tick(&self) -> io::Result<(FileTime, FileTime)> {
        let now = || tempfile::tempfile_in(self.outside())?.metadata().map(|it| changed_at(&it));
        let last = now()?;
        loop {
            let next = now()?;
            if next != last {
                return Ok((last, next));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The rest of the record may have changed meanwhile.
    fn save_prepared(&mut self) -> Result<()> {
        *self = Self { prepared: self.prepared.clone(), ..Self::at(&self.path)? };
        self.save()
    }
}

fn changed_at(facts: &Metadata) -> FileTime {
    (facts.ctime(), facts.ctime_nsec())
}

/// The setup command ended with this status, after it has said why.
#[derive(Debug)]
pub struct SetupFailed(pub i32);

impl std::fmt::Display for SetupFailed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "the setup command failed: exit status {}", self.0)
    }
}
