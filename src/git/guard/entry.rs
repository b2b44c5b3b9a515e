//! What is at a path, and changing it without following a link that a run has put on the way.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::survey::{Role, Scope};
use crate::protocol::forms;
use crate::store::read_within;

/// A larger file is told by its size and time, and can be put back only from a copy.
const MAX_FILE: u64 = 4 << 20;
/// How the name of a file begins that could be set aside only in its own folder.
pub const ASIDE: &str = "set-aside-";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    File {
        #[serde(with = "forms::bytes")]
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(OsString),
    Folder {
        inode: u64,
    },
    /// A pipe or a device, or a file that is too large or cannot be read.
    Other(Stamp),
}

/// A file's inode, size and time of last change, which no program can set.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(found: &fs::Metadata) -> Self {
        Self(found.ino(), found.len(), found.ctime(), found.ctime_nsec())
    }

    pub fn file_name(self) -> String {
        format!("{}-{}-{}-{}", self.0, self.1, self.2, self.3)
    }
}

impl Entry {
    pub fn at(path: &Path) -> Option<Self> {
        let found = path.symlink_metadata().ok()?;
        if found.is_dir() {
            return Some(Self::Folder { inode: found.ino() });
        }
        if found.is_symlink() {
            return Some(Self::Link(fs::read_link(path).ok()?.into()));
        }
        let is_small = found.is_file() && found.len() <= MAX_FILE;
        Some(match is_small.then(|| read_within(path, MAX_FILE).ok()).flatten() {
            Some(bytes) => Self::File { bytes, mode: found.mode() & 0o777 },
            None => Self::Other(Stamp::of(&found)),
        })
    }

    /// Whether git can go about its usual work with this read-only.
    pub fn is_worth_mounting(&self, role: Role) -> bool {
        match self {
            Self::Link(_) => false,
            Self::Folder { .. } => role == Role::Hooks,
            Self::File { .. } | Self::Other(_) => !matches!(role, Role::Todo | Role::Strategy),
        }
    }
}

/// A name in an open folder.
pub struct Place<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
    path: &'a Path,
}

impl<'a> Place<'a> {
    /// `path` is in the scope, with no link above it. The run may have locked the way to it.
    pub fn open(path: &'a Path, scope: &Scope) -> Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).context("it has no name")?;
        let top = scope.top_of(parent).unwrap_or(parent);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = rustix::fs::open(top, flags, Mode::empty())?;
        for part in parent.strip_prefix(top)? {
            folder = match rustix::fs::openat(&folder, part, flags, Mode::empty()) {
                Err(Errno::ACCESS) => {
                    rustix::fs::chmodat(&folder, part, Mode::RWXU, AtFlags::empty())?;
                    rustix::fs::openat(&folder, part, flags, Mode::empty())?
                }
                opened => opened?,
            };
        }
        let mode = Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode);
        if !mode.contains(Mode::RWXU) {
            rustix::fs::fchmod(&folder, mode | Mode::RWXU)?;
        }
        Ok(Self { folder, name, path })
    }

    /// Replaces it in one step.
    pub fn put(&self, entry: Option<&Entry>) -> Result<()> {
        match entry {
            Some(Entry::File { bytes, mode }) => self.put_file(bytes.as_slice(), *mode),
            Some(Entry::Link(target)) => {
                let draft = new_name();
                rustix::fs::symlinkat(target, &self.folder, &draft)?;
                self.take_from(draft.as_ref())
            }
            _ => match rustix::fs::unlinkat(&self.folder, self.name, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => Ok(()),
                Err(error) => Err(error.into()),
            },
        }
    }

    /// The same, with a copy of `original`.
    pub fn put_copy(&self, original: &Path) -> Result<()> {
        self.put_file(File::open(original)?, original.metadata()?.mode() & 0o777)
    }

    fn put_file(&self, mut contents: impl Read, mode: u32) -> Result<()> {
        let draft = new_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&self.folder, &draft, flags, Mode::RUSR)?);
        io::copy(&mut contents, &mut file)?;
        file.set_permissions(fs::Permissions::from_mode(mode))?;
        file.sync_data()?;
        self.take_from(draft.as_ref())
    }

    /// Gives this name to another entry of the folder.
    pub fn take_from(&self, sibling: &OsStr) -> Result<()> {
        Ok(rustix::fs::renameat(&self.folder, sibling, &self.folder, self.name)?)
    }

    /// Moves it to `wanted`, or else to another name in its folder. Gives where it is.
    pub fn move_to(&self, wanted: Option<PathBuf>) -> Result<PathBuf> {
        let moves = |to: &PathBuf| rustix::fs::renameat(&self.folder, self.name, CWD, to).is_ok();
        if let Some(moved) = wanted.filter(moves) {
            return Ok(moved);
        }
        let name = new_name();
        rustix::fs::renameat(&self.folder, self.name, &self.folder, &name)?;
        Ok(self.path.with_file_name(name))
    }
}

fn new_name() -> String {
    format!("{ASIDE}{}", uuid::Uuid::new_v4().simple())
}
