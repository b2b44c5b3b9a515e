//! Copying into a worktree. A copy shares its blocks with the original where the file system can do
//! that, and is never a hard link, through which a write would reach the user's file.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::WalkDir;

use super::Show;
use super::find::Item;
use super::relocate::Relocation;
use crate::config::PathKind;
use crate::worktree::Worktree;

/// A larger file is not searched for the checkout's path.
const MAX_RELOCATED: u64 = 4 << 20;
/// How much of a file is copied between two chances to stop.
const CHUNK: u64 = 16 << 20;
const SHOW_EVERY: Duration = Duration::from_millis(200);
const MAX_THREADS: usize = 4;

struct FileToCopy {
    from: PathBuf,
    to: PathBuf,
    facts: Metadata,
    text: Option<Text>,
}

/// A kind of file that holds the checkout's path.
#[derive(Clone, Copy)]
enum Text {
    Plain,
    Shell,
}

struct Copier<'a> {
    relocation: Relocation,
    /// The names of what is copied, for the user.
    what: String,
    show: Show<'a>,
    shown: Mutex<Option<Instant>>,
    files: Vec<FileToCopy>,
    total_bytes: u64,
    /// The index of the next file that no thread has taken.
    next: AtomicUsize,
    copied_bytes: AtomicU64,
}

impl Worktree {
    /// Each item is put together outside and then moved in, so none is ever there in part.
    pub(super) fn copy_in(&mut self, items: &[Item], show: Show) -> Result<()> {
        self.note_copies(items);
        self.save_prepared()?;
        self.copy_items(items, show)
    }

    pub(super) fn copy_items(&self, items: &[Item], show: Show) -> Result<()> {
        let staging = self.outside().join("copying");
        fs::remove_dir_all(&staging).ok();
        let copied = self.copy_through(&staging, items, show);
        if copied.is_err() {
            show("Removing the unfinished copy").ok();
        }
        fs::remove_dir_all(&staging).ok();
        copied
    }

    pub(super) fn note_copies(&mut self, items: &[Item]) {
        for Item { name, target, rule } in items.iter().filter(|it| it.name.to_str().is_some()) {
            let original = target.clone().unwrap_or_else(|| self.origin.join(name));
            let is_whole = rule.as_ref().is_some_and(|(rule, top)| {
                top == name && rule.kind != PathKind::Cache && original.is_dir()
            });
            if is_whole {
                self.prepared.whole.insert(name.clone());
            }
            if let Some(target) = target.as_ref().filter(|it| is_whole && it.to_str().is_some()) {
                self.prepared.linked.push((target.clone(), name.clone()));
            }
        }
    }

    fn copy_through(&self, staging: &Path, items: &[Item], show: Show) -> Result<()> {
        let mut copier = Copier {
            relocation: self.relocation(),
            what: summary(items, &self.origin),
            show,
            shown: Mutex::new(None),
            files: Vec::new(),
            total_bytes: 0,
            next: AtomicUsize::new(0),
            copied_bytes: AtomicU64::new(0),
        };
        for item in items {
            let from = item.target.clone().unwrap_or_else(|| self.origin.join(&item.name));
            copier.lay_out(item, &from, staging, &self.path)?;
        }
        copier.copy_files()?;
        for Item { name, .. } in items {
            let moved = self.move_in(&staging.join(name), &self.path.join(name));
            moved.with_context(|| format!("cannot put {} into the worktree", name.display()))?;
        }
        Ok(())
    }

    fn move_in(&self, staged: &Path, place: &Path) -> Result<()> {
        if staged.symlink_metadata().is_err() {
            return Ok(());
        }
        let parent = place.parent().unwrap_or(place);
        let nearest = parent.ancestors().find_map(|above| above.canonicalize().ok());
        ensure!(nearest.is_some_and(|it| it.starts_with(&self.path)), "a link leads out of it");
        fs::create_dir_all(parent)?;
        if place.is_symlink() {
            fs::remove_file(place)?;
        }
        Ok(fs::rename(staged, place)?)
    }
}

impl Copier<'_> {
    /// Makes an item's directories and links, and lists its files.
    fn lay_out(&mut self, item: &Item, from: &Path, staging: &Path, top: &Path) -> Result<()> {
        fs::create_dir_all(staging.join(&item.name).parent().unwrap_or(staging))?;
        let mut walk = WalkDir::new(from).follow_root_links(false).into_iter();
        while let Some(entry) = walk.next() {
            self.tell(|| format!("Copying {}: {} files found", self.what, self.files.len()))?;
            let found = entry.and_then(|entry| Ok((entry.metadata()?, entry)));
            let (facts, entry) = match found {
                Err(error) if error.io_error().is_some_and(is_out_of_reach) => continue,
                found => found?,
            };
            let mut name = item.name.clone();
            name.extend(entry.path().strip_prefix(from)?);
            let to = staging.join(&name);
            let rule = item.rule.as_ref();
            let rule = rule.and_then(|(rule, top)| Some((rule, name.strip_prefix(top).ok()?)));
            let laid_out = if rule.is_some_and(|(rule, inner)| rule.skip.matches(inner)) {
                if facts.is_dir() {
                    walk.skip_current_dir();
                }
                Ok(())
            } else if facts.is_dir() {
                DirBuilder::new().mode(facts.permissions().mode() | 0o700).create(&to)
            } else if facts.is_symlink() {
                self.relocation.link(entry.path(), &top.join(&name)).and_then(|it| symlink(it, &to))
            } else if facts.is_file() {
                let text = rule.filter(|(rule, inner)| rule.relocate.matches(inner)).map(
                    |(rule, inner)| {
                        if rule.shell.matches(inner) { Text::Shell } else { Text::Plain }
                    },
                );
                self.total_bytes += facts.len();
                self.files.push(FileToCopy { from: entry.path().into(), to, facts, text });
                Ok(())
            } else {
                // A socket or a pipe means nothing without its program.
                Ok(())
            };
            laid_out.with_context(|| format!("cannot copy {}", entry.path().display()))?;
        }
        Ok(())
    }

    fn copy_files(&self) -> Result<()> {
        let work = || {
            while let Some(file) = self.files.get(self.next.fetch_add(1, Relaxed)) {
                if let Err(error) = self.copy_file(file) {
                    self.next.store(self.files.len(), Relaxed);
                    return Err(error.context(format!("cannot copy {}", file.from.display())));
                }
            }
            Ok(())
        };
        let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            threads.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("cannot copy"))?)
        })
    }

    fn copy_file(&self, file: &FileToCopy) -> Result<()> {
        let mut from = match File::open(&file.from) {
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            opened => opened?,
        };
        if let Some(relocated) = self.relocated(file)? {
            let mut to = create(&file.to)?;
            to.write_all(&relocated)?;
            // Its time is new, so that what was compiled from the old text is not used.
            to.set_permissions(file.facts.permissions())?;
            return self.count(file.facts.len());
        }
        let (to, is_cloned) = clone_or_create(&from, &file.to)?;
        if is_cloned {
            self.count(file.facts.len())?;
        } else {
            loop {
                let copied = io::copy(&mut (&mut from).take(CHUNK), &mut &to)?;
                self.count(copied)?;
                if copied < CHUNK {
                    break;
                }
            }
        }
        to.set_permissions(file.facts.permissions())?;
        Ok(to.set_modified(file.facts.modified()?)?)
    }

    /// None if the file can stay as it is.
    fn relocated(&self, file: &FileToCopy) -> io::Result<Option<Vec<u8>>> {
        let Some(text) = file.text.filter(|_| file.facts.len() <= MAX_RELOCATED) else {
            return Ok(None);
        };
        let old = fs::read(&file.from)?;
        let new = match text {
            // A longer path would shift the offsets in a program.
            _ if old.contains(&0) => return Ok(None),
            Text::Plain => self.relocation.file(&old),
            Text::Shell => self.relocation.shell(&old),
        };
        Ok((new != old).then_some(new))
    }

    fn count(&self, bytes: u64) -> Result<()> {
        let copied = self.copied_bytes.fetch_add(bytes, Relaxed) + bytes;
        self.tell(|| {
            let (files, total) = (self.files.len(), self.total_bytes.div_ceil(1 << 20));
            let begun = self.next.load(Relaxed).min(files);
            let copied = copied.div_ceil(1 << 20);
            format!("Copying {}: {begun} of {files} files, {copied} of {total} MiB", self.what)
        })
    }

    fn tell(&self, line: impl FnOnce() -> String) -> Result<()> {
        let Ok(mut shown) = self.shown.try_lock() else { return Ok(()) };
        if shown.is_some_and(|at| at.elapsed() < SHOW_EVERY) {
            return Ok(());
        }
        *shown = Some(Instant::now());
        (self.show)(&line())
    }
}

/// The name of a directory among the items, and how many more items there are.
fn summary(items: &[Item], origin: &Path) -> String {
    let named = items.iter().find(|it| origin.join(&it.name).is_dir()).or(items.first());
    let name = named.and_then(|it| it.name.file_name()).unwrap_or_default().display();
    match items.len() {
        0 | 1 => name.to_string(),
        count => format!("{name} and {} more", count - 1),
    }
}

/// It has gone meanwhile, or the user's own builds cannot read it either.
fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}

/// Whether a copy of `original` in `directory` would take no space.
pub fn is_free(original: &Path, directory: &Path) -> bool {
    let is_sample = |entry: &walkdir::DirEntry| {
        entry.file_type().is_file() && entry.metadata().is_ok_and(|facts| facts.len() > 0)
    };
    let try_one = || {
        let sample = WalkDir::new(original).into_iter().flatten().find(is_sample)?;
        let scratch = tempfile::tempdir_in(directory).ok()?;
        clone_or_create(&File::open(sample.path()).ok()?, &scratch.path().join("sample")).ok()
    };
    try_one().is_some_and(|(_, is_cloned)| is_cloned)
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// A new file, and whether it is a clone of `from`. Otherwise it is empty.
#[cfg(target_os = "linux")]
fn clone_or_create(from: &File, path: &Path) -> io::Result<(File, bool)> {
    let to = create(path)?;
    let is_cloned = rustix::fs::ioctl_ficlone(&to, from).is_ok();
    Ok((to, is_cloned))
}

/// A new file, and whether it is a clone of `from`. Otherwise it is empty.
#[cfg(target_os = "macos")]
fn clone_or_create(from: &File, path: &Path) -> io::Result<(File, bool)> {
    match rustix::fs::fclonefileat(from, rustix::fs::CWD, path, rustix::fs::CloneFlags::empty()) {
        Ok(()) => Ok((File::open(path)?, true)),
        Err(_) => Ok((create(path)?, false)),
    }
}
