//! What is at a place in a checkout, in a form that can be stored and compared after a restart.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// It goes by contents, because inode numbers and times do not tell every save.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stamp {
    Nothing,
    File {
        size: u64,
        checksum: u32,
        permissions: u32,
    },
    Link {
        checksum: u32,
    },
    /// A directory with nothing but such directories in it.
    EmptyDirectory,
    Other,
}

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Self> {
        let found = match path.symlink_metadata() {
            Err(error) if is_absent(&error) => return Ok(Self::Nothing),
            found => found?,
        };
        Ok(if found.is_file() {
            let (size, checksum) = sum(path)?;
            Self::File { size, checksum, permissions: found.mode() & 0o7777 }
        } else if found.is_symlink() {
            Self::Link { checksum: crc32fast::hash(fs::read_link(path)?.as_os_str().as_bytes()) }
        } else if is_empty_directory(path) {
            Self::EmptyDirectory
        } else {
            Self::Other
        })
    }

    /// Of `name` in the checkout at `top`. What lies beyond a link is not in the checkout.
    pub fn within(top: &Path, name: &Path) -> io::Result<Self> {
        let mut above = name.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        if above.any(|directory| top.join(directory).is_symlink()) {
            return Ok(Self::Nothing);
        }
        Self::of(&top.join(name))
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn sum(file: &Path) -> io::Result<(u64, u32)> {
    let mut reader = BufReader::new(File::open(file)?);
    let mut hasher = crc32fast::Hasher::new();
    let mut size = 0;
    loop {
        let bytes = reader.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok((size, hasher.finalize()));
        }
        hasher.update(bytes);
        reader.consume(length);
        size += length as u64;
    }
}

fn is_empty_directory(path: &Path) -> bool {
    !path.is_symlink()
        && fs::read_dir(path).is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|entry| is_empty_directory(&entry.path())))
        })
}
