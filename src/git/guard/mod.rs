//! Undoes what a confined run leaves for the user's next git command to execute.
//!
//! Confinement cannot always prevent it: Landlock leaves no hole in a writable directory, and a
//! mount covers only what exists. So the files that make git start programs are recorded before a
//! run and compared after its steps. What is undone is kept, because the user may have made that
//! change meanwhile. Everything here blocks.

mod copies;
mod entry;
mod index;
mod mend;
mod nested;
mod settings;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, mem};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::store;
use copies::Copies;
use entry::Entry;
use mend::Mender;
use settings::Parser;
use survey::{Role, Scope, Survey, is_git_dir};

const FORMAT: u32 = 1;
const RECORDS: &str = "git-guard";
const COPIES: &str = "copies";
/// What is added to a record when the last process of its run has ended.
const END: &[u8] = b"\n";
const SET_ASIDE: &str = "set-aside";
/// How every report begins.
const OPENING: &str = "A change that git could execute";
/// How many seconds a run's processes can outlast their session.
const LINGERING: i64 = 15;

/// One that is dropped unfinished, as when a session ends, leaves its record for [`Self::recover`].
pub struct Guard {
    scope: Scope,
    before: BTreeMap<PathBuf, Entry>,
    /// superterm's state directory, which no run can write.
    state: PathBuf,
    /// Its record. The lock on it says that its run lives.
    record: Option<(PathBuf, File)>,
    protected: Vec<PathBuf>,
    /// Folders that the run cannot write, so that a change in them is the user's.
    spared: Vec<PathBuf>,
    parser: Parser,
    gitlinks: index::Gitlinks,
    /// What has been undone and not yet reported.
    untold: Vec<Undone>,
    /// Whether it was taken here, and not read from another's record.
    is_own: bool,
    /// The second after which its run cannot have changed anything, once that is known.
    until: Option<i64>,
    /// When its run ended, if the server was killed before that.
    run_ended: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    scope: Scope,
    before: Vec<(OsString, Entry)>,
    untold: Vec<Undone>,
    until: Option<i64>,
}

/// A change that git would have acted on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Undone {
    pub path: PathBuf,
    /// Such as "a hook", or the names of the settings.
    pub what: String,
    /// Where the changed file is kept, or why it is still in place.
    pub kept: Result<PathBuf, String>,
}

impl Undone {
    fn new(path: &Path, what: &str, kept: Result<PathBuf>) -> Self {
        Self {
            path: path.into(),
            what: what.into(),
            kept: kept.map_err(|error| format!("{error:#}")),
        }
    }
}

impl fmt::Display for Undone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, what) = (self.path.display(), &self.what);
        match &self.kept {
            Ok(kept) => write!(
                formatter,
                "{OPENING} was undone: {what} in {path}. If it was yours, it is kept in {}.",
                kept.display()
            ),
            Err(error) => write!(
                formatter,
                "{OPENING} cannot be undone ({error}). Look at {what} in {path} before you run git."
            ),
        }
    }
}

impl Guard {
    /// Before a run that works in `directory` and can also write `writable`. Outside git there is
    /// a guard too, because the run could make a repository.
    pub fn take(directory: &Path, writable: &[PathBuf], state: &Path) -> Result<Self> {
        let take = || {
            let mut guard = Self::new(Scope::new(directory, writable)?, state);
            let _turn = guard.wait_for_turn()?;
            // What another run has planted must not become the state to go back to.
            let others =
                Self::recorded(state).filter(|(other, _)| other.scope.overlaps(&guard.scope));
            let mut earlier = BTreeMap::new();
            for (mut other, is_over) in others.collect::<Vec<_>>() {
                if !is_over {
                    other.scope.adopt_repositories(&guard.scope);
                }
                guard.untold.extend(other.mend());
                if is_over { other.forget() } else { earlier.append(&mut other.before) }
            }
            let (mut before, mut protected) = (BTreeMap::new(), Vec::new());
            let (scope, copies) = (&guard.scope, guard.copies());
            let note = |path: &Path, role| {
                let Some(entry) = Entry::at(path) else { return };
                // A mount in an inner repository would keep the run from removing it.
                let below = path.ancestors().take_while(|it| scope.top_of(path) != Some(it));
                let is_in_inner_repository = { below }.any(|it| it.join(".git").exists())
                    || scope.nested().any(|folder| path.starts_with(folder) && is_git_dir(folder));
                if entry.is_worth_mounting(role) && !is_in_inner_repository {
                    protected.push(path.to_owned());
                }
                let entry = earlier.get(path).cloned().unwrap_or(entry);
                if role == Role::Hook {
                    copies.add(path, &entry);
                }
                before.insert(path.to_owned(), entry);
            };
            Survey::new(&guard.scope, &guard.parser, &mut guard.gitlinks, note).run();
            guard.before = before;
            guard.protected = outermost(protected);
            guard.record = Some(guard.save()?);
            guard.is_own = true;
            anyhow::Ok(guard)
        };
        take().with_context(|| format!("cannot guard git's files in {}", directory.display()))
    }

    fn new(scope: Scope, state: &Path) -> Self {
        Self {
            scope,
            before: BTreeMap::new(),
            state: state.into(),
            record: None,
            protected: Vec::new(),
            spared: Vec::new(),
            parser: Parser::default(),
            gitlinks: index::Gitlinks::default(),
            untold: Vec::new(),
            is_own: false,
            until: None,
            run_ended: None,
        }
    }

    /// The existing files and folders that confinement should make read-only where it can.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.protected.clone()
    }

    /// To be called once confinement has made [`Self::paths`] read-only. A file stays guarded, because
    /// its mount is lost when the user replaces it.
    pub fn spare_protected_folders(&mut self) {
        self.spared = self.protected.iter().filter(|path| path.is_dir()).cloned().collect();
    }

    /// After each step of the run that could have written.
    pub fn undo(&mut self) -> Vec<Undone> {
        // Without the lock, two guards may both report one change; that is no reason to leave it.
        let _turn = self.wait_for_turn();
        self.mend()
    }

    /// Once no process of the run is left.
    pub fn finish(mut self) -> Vec<Undone> {
        // After a run that ended long ago, a new one is more likely the user's.
        if self.is_own {
            self.scope.find_new_repositories();
        }
        let undone = self.undo();
        self.forget();
        let copies = self.copies();
        if copies.0.exists()
            && let Ok(_turn) = self.wait_for_turn()
        {
            let others = Self::recorded(&self.state);
            copies
                .keep_only(others.flat_map(|(mut it, _)| mem::take(&mut it.before).into_values()));
        }
        undone
    }

    /// The file to give to [`Self::note_end`].
    pub fn record(&self) -> Option<&Path> {
        self.record.as_ref().map(|(path, _)| path.as_path())
    }

    /// For a process that outlives a killed server, once no process of the run is left. What changes
    /// after that is the user's.
    pub fn note_end(record: &Path) {
        File::options().append(true).open(record).and_then(|mut it| it.write_all(END)).ok();
    }

    /// Finishes the guards of runs whose server ended first. Also gives the directories that did not
    /// answer, whose guards are left for another call.
    pub fn recover(state: &Path) -> (Vec<Undone>, BTreeSet<PathBuf>) {
        let (mut undone, mut silent) = (Vec::new(), BTreeSet::new());
        for (guard, _) in Self::recorded(state).filter(|(_, is_over)| *is_over) {
            let directory = guard.scope.tops().next().map(Path::to_owned);
            match directory.filter(|it| silent.contains(it) || !store::answers_soon(it)) {
                Some(directory) => _ = silent.insert(directory),
                None => undone.extend(guard.finish()),
            }
        }
        (undone, silent)
    }

    fn mend(&mut self) -> Vec<Undone> {
        let aside = self.state.join(SET_ASIDE);
        let mender = Mender {
            scope: &self.scope,
            before: &self.before,
            parser: &self.parser,
            aside: &aside,
            copies: self.copies(),
            until: self.until,
            run_ended: self.run_ended,
        };
        let mut undone = mem::take(&mut self.untold);
        let visit = |path: &Path, role: Role| {
            if !self.spared.iter().any(|folder| path.starts_with(folder)) {
                undone.extend(mender.mend(path, role));
            }
        };
        Survey::new(&self.scope, &self.parser, &mut self.gitlinks, visit).run();
        undone
    }

    fn copies(&self) -> Copies {
        Copies(self.state.join(RECORDS).join(COPIES))
    }

    /// Guards of all sessions take turns, so that none records what another is about to undo.
    fn wait_for_turn(&self) -> Result<File> {
        let records = self.state.join(RECORDS);
        store::create_private(&records)?;
        let lock = File::create(records.join("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    fn save(&self) -> Result<(PathBuf, File)> {
        let before = self.before.iter().map(|(path, entry)| (path.into(), entry.clone())).collect();
        let record = Record {
            format: FORMAT,
            scope: self.scope.clone(),
            before,
            untold: self.untold.clone(),
            until: self.until,
        };
        let mut draft = tempfile::NamedTempFile::new_in(self.state.join(RECORDS))?;
        draft.write_all(&serde_json::to_vec(&record)?)?;
        draft.as_file().lock()?;
        let path = self.state.join(RECORDS).join(format!("{}.json", uuid::Uuid::new_v4()));
        let file = draft.persist(&path)?;
        Ok((path, file))
    }

    fn forget(&mut self) {
        if let Some((path, _lock)) = self.record.take() {
            fs::remove_file(path).ok();
        }
    }

    /// Each guard that has a record, and whether its run is over.
    fn recorded(state: &Path) -> impl Iterator<Item = (Self, bool)> {
        let load = move |path: PathBuf| {
            // NFS gives an exclusive lock only on a file that is open for writing.
            let file = File::options().read(true).write(true).open(&path)?;
            let is_over = file.try_lock().is_ok();
            let bytes = fs::read(&path)?;
            let record: Record = serde_json::from_slice(&bytes)?;
            let written = file.metadata()?.mtime();
            ensure!(record.format == FORMAT, "it is from another version of superterm");
            let mut guard = Self::new(record.scope, state);
            guard
                .before
                .extend(record.before.into_iter().map(|(path, entry)| (path.into(), entry)));
            guard.record = Some((path, file));
            guard.until = record.until;
            if is_over {
                guard.untold = record.untold;
                let ended = bytes.ends_with(END).then_some(written);
                // No process outlasts a restart of the machine.
                guard.run_ended = ended.or(boot_time().filter(|it| *it > written));
            }
            Ok((guard, is_over))
        };
        let files = fs::read_dir(state.join(RECORDS)).into_iter().flatten().flatten();
        let records =
            files.map(|file| file.path()).filter(|it| it.extension() == Some("json".as_ref()));
        records.filter_map(move |path| load(path).ok())
    }
}

impl Drop for Guard {
    /// The next server may start days later, and must not take what the user did by then for the run's.
    fn drop(&mut self) {
        if self.is_own && self.record.is_some() && !std::thread::panicking() {
            self.scope.find_new_repositories();
            self.untold = self.undo();
            self.until = Some(time::OffsetDateTime::now_utc().unix_timestamp() + LINGERING);
            if self.save().is_ok() {
                self.forget();
            }
        }
    }
}

/// The second in which this machine started, where that is known.
fn boot_time() -> Option<i64> {
    let facts = fs::read_to_string("/proc/stat").ok()?;
    facts.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())
}

/// Without those that lie inside another.
fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
