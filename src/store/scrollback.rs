//! Panes' saved scrollback: for each, a file of checksummed records that grows by appending.
//!
//! A file starts with the line `superterm scrollback VERSION`. Each record is its length and its
//! CRC-32, as little-endian `u32`s, and then its bytes. The first is written with the file and
//! renamed into place; each later one is synced before the next, so only the last can be torn.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::{create_private, put_aside, read_within, replace_with, sync_directory};
use crate::protocol::PaneId;

const NAME: &str = "superterm scrollback ";
/// It covers the records' contents too.
/// 2 added the cells of tabs.
const VERSION: u32 = 2;
/// Several times what the longest history comes to.
const MAX_FILE: u64 = 256 << 20;

pub enum Change {
    Replace(PaneId, Vec<u8>),
    Append(PaneId, Vec<u8>),
    /// Removes the files of all other panes.
    KeepOnly(BTreeSet<PaneId>),
}

impl Change {
    pub fn pane(&self) -> Option<PaneId> {
        match self {
            Self::Replace(pane, _) | Self::Append(pane, _) => Some(*pane),
            Self::KeepOnly(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Scrollbacks(pub(super) PathBuf);

impl Scrollbacks {
    fn file(&self, pane: PaneId) -> PathBuf {
        self.0.join(pane.to_string())
    }

    /// Returns once the change would outlast a power cut. After a failed `Append`, the file takes
    /// only a `Replace`.
    pub fn apply(&self, change: &Change) -> io::Result<()> {
        match change {
            Change::Replace(pane, record) => {
                if !self.0.is_dir() {
                    create_private(&self.0)?;
                    sync_directory(self.0.parent().unwrap_or(&self.0))?;
                }
                replace_with(&self.file(*pane), |file| {
                    file.write_all(format!("{NAME}{VERSION}\n").as_bytes())?;
                    write_record(file, record)
                })
            }
            Change::Append(pane, record) => {
                let mut file = File::options().append(true).open(self.file(*pane))?;
                write_record(&mut file, record)?;
                file.sync_data()
            }
            Change::KeepOnly(panes) => {
                let Ok(entries) = fs::read_dir(&self.0) else { return Ok(()) };
                for entry in entries.flatten() {
                    let pane = entry.file_name().to_str().and_then(|name| name.parse().ok());
                    if !pane.is_some_and(|pane| panes.contains(&PaneId(pane))) {
                        fs::remove_file(entry.path())?;
                    }
                }
                sync_directory(&self.0)
            }
        }
    }

    /// Hands `take` the pane's records, up to the first that is unsound or that it refuses. A file
    /// that cannot be read to its end is put aside as it is, and the error says so.
    pub fn read(&self, pane: PaneId, take: impl FnMut(&[u8]) -> bool) -> anyhow::Result<()> {
        let path = self.file(pane);
        let why = match read_within(&path, MAX_FILE).map(|bytes| read_records(&bytes, take)) {
            Ok(Ok(())) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) => format!("cannot be read ({error})"),
            Ok(Err(why)) => why,
        };
        let beside = self.0.with_file_name(format!("scrollback-{pane}"));
        let kept = put_aside(&path, &beside)?;
        anyhow::bail!("the scrollback of pane {pane} {why}; kept as {}", kept.display())
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }
}

fn write_record(file: &mut File, record: &[u8]) -> io::Result<()> {
    let head = [record.len() as u32, crc32fast::hash(record)].map(u32::to_le_bytes);
    file.write_all(head.as_flattened())?;
    file.write_all(record)
}

fn read_records(bytes: &[u8], mut take: impl FnMut(&[u8]) -> bool) -> Result<(), String> {
    const DAMAGED: &str = "is damaged";
    let heading = bytes.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    let version = str::from_utf8(heading).ok().and_then(|line| line.strip_prefix(NAME));
    let version: u32 = version.and_then(|text| text.trim_end().parse().ok()).ok_or(DAMAGED)?;
    if version > VERSION {
        return Err(format!("was saved by a newer superterm (format {version})"));
    }
    let (mut rest, mut is_first) = (&bytes[heading.len()..], true);
    while is_first || !rest.is_empty() {
        match split_record(rest) {
            Some((record, true, after)) if take(record) => rest = after,
            // A crash in an append leaves it short, or with zeros where its blocks were to be.
            None if !is_first => break,
            Some((_, false, after)) if !is_first && after.iter().all(|byte| *byte == 0) => break,
            Some(([], ..)) if !is_first => break,
            _ => return Err(DAMAGED.into()),
        }
        is_first = false;
    }
    Ok(())
}

/// A record, whether it is sound, and what follows it.
fn split_record(bytes: &[u8]) -> Option<(&[u8], bool, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (record, after) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((record, !record.is_empty() && crc32fast::hash(record) == u32::from_le_bytes(*sum), after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> (String, Result<(), String>) {
        let mut taken = Vec::new();
        let result = read_records(bytes, |record| {
            taken.extend_from_slice(record);
            true
        });
        (String::from_utf8(taken).unwrap(), result)
    }

    #[test]
    fn a_torn_append_costs_only_itself_and_damage_is_told() {
        let home = tempfile::tempdir().unwrap();
        let (files, pane) = (Scrollbacks(home.path().join("scrollback")), PaneId(3));
        files.apply(&Change::Replace(pane, b"one".into())).unwrap();
        files.apply(&Change::Append(pane, b"two".into())).unwrap();
        files.apply(&Change::Append(pane, b"six".into())).unwrap();
        let whole = fs::read(files.file(pane)).unwrap();
        assert!(whole.starts_with(b"superterm scrollback 2\n\x03\0\0\0\xf1\x86\x6c\x7aone"));
        assert_eq!(read(&whole), ("onetwosix".into(), Ok(())));

        for kept in whole.len() - 11..whole.len() {
            let mut torn = whole[..kept].to_vec();
            assert_eq!(read(&torn), ("onetwo".into(), Ok(())), "{kept}");
            torn.resize(whole.len(), 0);
            assert_eq!(read(&torn), ("onetwo".into(), Ok(())), "{kept}");
        }
        let mut flipped = whole.clone();
        flipped[whole.len() - 12] ^= 1;
        assert_eq!(read(&flipped), ("one".into(), Err("is damaged".into())));
        assert!(read(&whole[..30]).1.is_err());
        let earlier =
            [b"superterm scrollback 1", &whole["superterm scrollback 2".len()..]].concat();
        assert_eq!(read(&earlier), read(&whole));
        assert!(read(b"superterm scrollback 3\n").1.unwrap_err().contains("newer"));
    }

    #[test]
    fn a_file_without_end_is_put_aside() {
        let home = tempfile::tempdir().unwrap();
        let (files, pane) = (Scrollbacks(home.path().join("scrollback")), PaneId(3));
        fs::create_dir(files.directory()).unwrap();
        std::os::unix::fs::symlink("/dev/zero", files.file(pane)).unwrap();
        let error = files.read(pane, |_| true).unwrap_err().to_string();
        assert!(error.contains("larger than 256 MiB); kept as"), "{error}");
    }
}
