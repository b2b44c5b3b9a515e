//! A path to a detached process's own binary that holds for as long as the process runs.
//!
//! Hooks, wrappers and runs all call back into the binary, and installing another version replaces
//! or removes its file. So they are given a link, which becomes a copy when that happens.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// In the process's runtime directory.
pub const LINK: &str = "superterm";

/// Equal for two looks at one file, unless it was written in between.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Identity([u64; 3], (i64, i64));

impl Identity {
    pub fn of(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(Self::from)
    }
}

impl From<Metadata> for Identity {
    fn from(file: Metadata) -> Self {
        Self([file.dev(), file.ino(), file.size()], (file.mtime(), file.mtime_nsec()))
    }
}

#[derive(Clone)]
pub struct Binary {
    pub link: PathBuf,
    /// Where it was installed. Another version may be there by now.
    pub origin: PathBuf,
    pub identity: Identity,
    file: Arc<Mutex<File>>,
}

/// Where this program was started from. Linux marks the path once that file has been replaced.
pub fn installed_path() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or(path.clone(), Into::into))
}

impl Binary {
    /// The link is made by [`Self::relink`].
    pub fn open(runtime: &Path) -> io::Result<Self> {
        let origin = installed_path()?;
        let file = File::open(if cfg!(target_os = "linux") {
            Path::new("/proc/self/exe")
        } else {
            &origin
        })?;
        let identity = file.metadata()?.into();
        Ok(Self { link: runtime.join(LINK), origin, identity, file: Arc::new(file.into()) })
    }

    /// The link, made again if something, such as a cleaner of /tmp, has removed it.
    pub fn path(&self) -> PathBuf {
        self.restore_link();
        self.link.clone()
    }

    pub fn restore_link(&self) {
        if !self.link.exists() {
            self.relink().ok();
        }
    }

    pub fn is_at(&self, path: &Path) -> bool {
        Identity::of(path).is_ok_and(|found| found == self.identity)
    }

    /// Makes the link lead to this binary, in one step.
    pub fn relink(&self) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let has_copy = || {
            let (copy, own) = (fs::symlink_metadata(&self.link).ok()?, file.metadata().ok()?);
            Some(
                copy.is_file()
                    && copy.len() == own.len()
                    && copy.modified().ok()? == own.modified().ok()?,
            )
        };
        if self.is_at(&self.link) || (!self.is_at(&self.origin) && has_copy() == Some(true)) {
            return Ok(());
        }
        let draft = self.link.with_extension("new");
        fs::remove_file(&draft).ok();
        if self.is_at(&self.origin) {
            symlink(&self.origin, &draft)?;
        } else {
            let mut copy = File::options().write(true).create_new(true).mode(0o700).open(&draft)?;
            file.rewind()?;
            // Half a copy would keep a disk full.
            io::copy(&mut *file, &mut copy).inspect_err(|_| drop(fs::remove_file(&draft)))?;
            copy.set_modified(file.metadata()?.modified()?)?;
        }
        fs::rename(draft, &self.link)
    }

    /// From now on, mends the link whenever the installed file goes. Costs nothing until then.
    pub fn watch(&self) {
        let binary = self.clone();
        let relink = move || {
            if let Err(error) = binary.relink() {
                tracing::warn!("cannot keep a copy of {}: {error}", binary.origin.display());
            }
        };
        let directory = self.origin.parent().unwrap_or(&self.origin).to_owned();
        std::thread::spawn(move || {
            let kinds = EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
            let (config, on_change) =
                (notify::Config::default().with_event_kinds(kinds), relink.clone());
            let watched =
                RecommendedWatcher::new(move |_| on_change(), config).and_then(|mut watcher| {
                    watcher
                        .watch(&directory, RecursiveMode::NonRecursive)
                        .map(|()| std::mem::forget(watcher))
                });
            if let Err(error) = watched {
                tracing::warn!("cannot watch {}: {error}", directory.display());
            }
            relink();
        });
    }
}
