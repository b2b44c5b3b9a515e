//! The single changes to the disk that a landing is made of. A test can fail it before each.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(test)]
use super::faults::{has_atomic_renames, step};
use crate::git::Traits;
use crate::store;

/// Of journals and receipts.
pub const FORMAT: u32 = 1;

#[cfg(not(test))]
fn step() -> io::Result<()> {
    Ok(())
}

#[cfg(not(test))]
fn has_atomic_renames() -> bool {
    true
}

/// Copies a file or a link to a name that is free, and waits until it is on disk.
pub fn copy(from: &Path, to: &Path, traits: Option<Traits>) -> io::Result<()> {
    step()?;
    if from.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    let mut original = File::open(from)?;
    let at_first = if traits.is_some() { 0o600 } else { original.metadata()?.permissions().mode() };
    let mut copy = File::options().write(true).create_new(true).mode(at_first).open(to)?;
    step()?;
    io::copy(&mut original, &mut copy)?;
    if let Some(Traits { permissions, user, group, .. }) = traits {
        // Only root can give a file away, and some file systems have neither owners nor modes.
        fchown(&copy, Some(user), Some(group)).or_else(|_| fchown(&copy, None, Some(group))).ok();
        copy.set_permissions(fs::Permissions::from_mode(permissions)).ok();
    }
    // On macOS `sync_all` empties the drive's cache too, which syncing the directory will do.
    Ok(rustix::fs::fsync(&copy)?)
}

/// Exchanges two names at once. False if the file system cannot.
pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    rename_with(one, other, RenameFlags::EXCHANGE)
}

/// Fails with `AlreadyExists` unless `to` is free. If it is cut short, a file can have both names.
pub fn rename_to_free(from: &Path, to: &Path) -> io::Result<()> {
    if rename_with(from, to, RenameFlags::NOREPLACE)? {
        return Ok(());
    }
    if fs::hard_link(from, to).is_ok() {
        return remove(from);
    }
    // It is taken, or it is a directory, or the file system has no links.
    match to.symlink_metadata() {
        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => fs::rename(from, to),
    }
}

fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<bool> {
    step()?;
    if !has_atomic_renames() {
        return Ok(false);
    }
    match rustix::fs::renameat_with(CWD, from, CWD, to, flags) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// `to` is a name of ours.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    step()?;
    fs::rename(from, to)
}

/// Removes a file, a link, or directories with no file in them. There may be nothing.
pub fn remove(path: &Path) -> io::Result<()> {
    step()?;
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    remove(&entry.path())?;
                }
            }
            fs::remove_dir(path)
        }
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Whether it was an empty directory, and is gone.
pub fn remove_if_empty(directory: &Path) -> io::Result<bool> {
    step()?;
    Ok(fs::remove_dir(directory).is_ok())
}

pub fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// Makes the directories above `name`. Fails with `AlreadyExists` where a file or a link is.
pub fn make_way(top: &Path, name: &Path) -> io::Result<()> {
    let mut directory = top.to_owned();
    for part in name.parent().into_iter().flatten() {
        directory.push(part);
        if !is_directory(&directory) {
            step()?;
            fs::create_dir(&directory)?;
        }
    }
    Ok(())
}

pub fn sync(directory: &Path) -> io::Result<()> {
    step()?;
    if is_directory(directory) { store::sync_directory(directory) } else { Ok(()) }
}

pub fn write(file: &Path, document: &impl Serialize) -> Result<()> {
    let write = || {
        step()?;
        store::replace_file(file, &serde_json::to_vec(document)?)?;
        // An error can come after the file has its name.
        step()
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}

/// None if there is no such file.
pub fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let read = || {
        let bytes = match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let Versioned { format } = serde_json::from_slice(&bytes)?;
        ensure!(format == FORMAT, "it is from another version of superterm");
        Ok(Some(serde_json::from_slice(&bytes)?))
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// A path in JSON, which has no way to write one that is not UTF-8.
pub mod any_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Written {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Written::deserialize(deserializer)? {
            Written::Text(text) => text.into(),
            Written::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}
