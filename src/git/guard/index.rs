//! The nested repositories that an index lists. `git status` enters each, under its own settings.
//!
//! The file is read here and not by git, which would wait for ever on a pipe that a run has left in
//! the repository.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::entry::Stamp;
use crate::git::repo::path;
use crate::store::read_within;

const MAX_INDEX: u64 = 1 << 30;
const GITLINK: u32 = 0o160000;
/// Of SHA-1 and of SHA-256. The file does not say which it uses.
const ID_LENGTHS: [usize; 2] = [20, 32];

/// Remembers what it has read, so that an unchanged index is not read again.
#[derive(Default)]
pub struct Gitlinks(BTreeMap<PathBuf, (Stamp, Vec<PathBuf>)>);

impl Gitlinks {
    /// Relative to the top of the checkout.
    pub fn of(&mut self, git_dir: &Path) -> Vec<PathBuf> {
        let index = git_dir.join("index");
        let Ok(stamp) = index.metadata().map(|found| Stamp::of(&found)) else { return Vec::new() };
        if self.0.get(&index).is_none_or(|(known, _)| *known != stamp) {
            let mut names = listed(&index, false);
            // A split index has no names for the entries that it replaces in its shared part.
            let all = names.iter().any(|name| name.as_os_str().is_empty());
            for file in fs::read_dir(git_dir).into_iter().flatten().flatten() {
                if file.file_name().as_encoded_bytes().starts_with(b"sharedindex.") {
                    names.extend(listed(&file.path(), all));
                }
            }
            self.0.insert(index.clone(), (stamp, names));
        }
        self.0[&index].1.clone()
    }
}

/// The names of the gitlinks, or of `all` entries.
fn listed(index: &Path, all: bool) -> Vec<PathBuf> {
    let bytes = read_within(index, MAX_INDEX).unwrap_or_default();
    let mut names = Vec::new();
    for id_length in ID_LENGTHS {
        if read_entries(&bytes, id_length, all, &mut names).is_some() {
            break;
        }
    }
    names
}

/// None if the file does not fit `id_length`.
fn read_entries(bytes: &[u8], id_length: usize, all: bool, names: &mut Vec<PathBuf>) -> Option<()> {
    let number = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let (version, count) = (number(4)?, number(8)?);
    let (mut start, mut name) = (12, Vec::new());
    for _ in 0..count {
        let mode = number(start + 24)?;
        let flags = number(start + 38 + id_length)? & 0xffff;
        let is_extended = flags & 0x4000 != 0;
        let mut at = start + 42 + id_length + if is_extended { 2 } else { 0 };
        // Version 4 gives how much of the last name to drop, and then the rest of this one.
        let dropped = if version == 4 { varint(bytes, &mut at)? } else { name.len() };
        name.truncate(name.len().saturating_sub(dropped));
        let end = at + bytes.get(at..)?.iter().position(|byte| *byte == 0)?;
        name.extend(&bytes[at..end]);
        if name.len().min(0xfff) != flags as usize & 0xfff {
            return None;
        }
        if all || mode & 0o170000 == GITLINK {
            names.push(path(&name));
        }
        start = if version == 4 { end + 1 } else { start + (end + 1 - start).next_multiple_of(8) };
    }
    Some(())
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value: usize = 0;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
