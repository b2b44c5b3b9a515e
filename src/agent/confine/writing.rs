//! A record of when confined commands could write in each directory. With a file's time of change,
//! which no command can set, it tells whether one of them may have written that file.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::agent::headless::files;
use crate::store;

/// In the state directory. It has a file for each directory, whose lines are one of the words below
/// and a time in nanoseconds.
const FOLDER: &str = "writing-1";
const BEGAN: &str = "began";
const ENDED: &str = "ended";

/// One run's or check's leave to write in a directory, which lasts until it is dropped.
pub(super) struct Writing(File);

impl Writing {
    /// `directory` is a real path. This blocks.
    pub fn begin(state: &Path, directory: &Path) -> io::Result<Self> {
        store::create_private(&state.join(FOLDER))?;
        let record = record_of(state, directory);
        let record = File::options().create(true).append(true).open(record)?;
        end_if_unused(&record)?;
        record.lock_shared()?;
        note(&record, BEGAN)?;
        Ok(Self(record))
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let _ = self.0.unlock().and_then(|()| end_if_unused(&self.0));
    }
}

/// Whether confined commands could write `path` when it last changed. A link counts with its target,
/// and a missing file has changed with the folder that lacks it. This blocks.
pub fn may_have_written(state: &Path, path: &Path) -> io::Result<bool> {
    let is_there = |it: &&Path| it.symlink_metadata().is_ok();
    let Some(found) = path.ancestors().find(is_there) else { return Ok(false) };
    let own = changed_at(&found.symlink_metadata()?);
    let mut changes = vec![(found.to_owned(), own)];
    if let Ok(target) = found.canonicalize() {
        let at = changed_at(&target.metadata()?);
        changes.push((target, at));
    }
    for (path, at) in changes {
        for directory in path.ancestors() {
            if was_open(&record_of(state, directory), at)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn changed_at(found: &Metadata) -> i128 {
    i128::from(found.ctime()) * 1_000_000_000 + i128::from(found.ctime_nsec())
}

fn record_of(state: &Path, directory: &Path) -> PathBuf {
    state.join(FOLDER).join(files::digest(&directory.to_string_lossy()))
}

fn was_open(record: &Path, at: i128) -> io::Result<bool> {
    let mut record = match File::options().read(true).append(true).open(record) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        opened => opened?,
    };
    let mut text = String::new();
    record.read_to_string(&mut text)?;
    let lines = text.lines().rev().filter_map(|line| line.split_once(' '));
    let mut lines =
        lines.filter_map(|(word, time)| Some((word, time.parse::<i128>().ok()?))).peekable();
    if lines.peek().is_some_and(|(word, _)| *word == BEGAN) {
        end_if_unused(&record)?;
    }
    Ok(lines.find(|(_, time)| *time <= at).is_some_and(|(word, _)| word == BEGAN))
}

/// Each writer holds a shared lock, so this also ends the time of one that was killed.
fn end_if_unused(record: &File) -> io::Result<()> {
    if record.try_lock().is_ok() {
        note(record, ENDED)?;
        record.unlock()?;
    }
    Ok(())
}

fn note(mut record: &File, word: &str) -> io::Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    record.write_all(format!("{word} {now}\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A file's clock moves in steps, so this writes until it has passed the present.
    fn save(file: &Path) {
        let now = SystemTime::now();
        while fs::write(file, "text").and(file.metadata()).unwrap().modified().unwrap() <= now {}
    }

    #[test]
    fn a_file_is_suspect_if_it_changed_while_any_writer_lived() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let [state, project, file, link] =
            ["state", "project", "project/file", "link"].map(|name| root.join(name));
        let is_suspect = |path: &Path| may_have_written(&state, path).unwrap();
        fs::create_dir(&project).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        save(&file);

        let [first, second] = [(); 2].map(|()| Writing::begin(&state, &project).unwrap());
        assert!(!is_suspect(&file));
        drop(first);
        save(&file);
        drop(second);
        assert!(is_suspect(&file) && is_suspect(&link));
        save(&file);
        assert!(!is_suspect(&file) && !is_suspect(&link));

        let killed = Writing::begin(&state, &project).unwrap();
        killed.0.unlock().unwrap();
        std::mem::forget(killed);
        save(&file);
        assert!(is_suspect(&file));
        save(&file);
        assert!(!is_suspect(&file));
    }
}
