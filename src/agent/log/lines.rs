//! Reads a log of JSON lines, of any size and in any state of repair.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// In bytes. A longer line is skipped.
const MAX_LINE: u64 = 64 << 20;
/// In bytes: how far from its start a log has to say what it is.
const HEAD: u64 = 16 << 20;
/// In bytes: how far from its end a title is looked for.
const TAIL: u64 = 128 << 10;

/// The start of a log, or all of it.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub log: PathBuf,
    /// In bytes.
    pub length: u64,
}

impl Part {
    pub fn whole(log: &Path) -> Self {
        Self { log: log.into(), length: u64::MAX }
    }
}

/// The entries of a part. Only the lines that `is_wanted` accepts are parsed, and one that is
/// damaged or half written is skipped.
pub fn entries<F: FnMut(&str) -> bool>(
    part: &Part,
    is_wanted: F,
) -> impl Iterator<Item = Value> + use<F> {
    parse(open(&part.log).map(|file| file.take(part.length)), is_wanted)
}

/// The entries at the start of a log that have `sign` in them.
pub fn first_entries<'a>(log: &Path, sign: &'a str) -> impl Iterator<Item = Value> + use<'a> {
    entries(&Part { log: log.into(), length: HEAD }, move |line| line.contains(sign))
}

/// The entries at the end of a log that have one of `signs` in them, newest first.
pub fn last_entries(log: &Path, signs: &[&str]) -> Vec<Value> {
    let tail = open(log).and_then(|mut file| {
        let start = file.metadata().ok()?.len().saturating_sub(TAIL);
        file.seek(SeekFrom::Start(start)).ok()?;
        Some(file.take(TAIL))
    });
    let mut found: Vec<_> =
        parse(tail, |line| signs.iter().any(|sign| line.contains(sign))).collect();
    found.reverse();
    found
}

/// The first bytes of a log.
pub fn head(log: &Path, length: u64) -> String {
    let mut bytes = Vec::new();
    open(log).and_then(|file| file.take(length).read_to_end(&mut bytes).ok());
    String::from_utf8_lossy(&bytes).into_owned()
}

/// None for a pipe or a device, which could keep a reader for ever.
fn open(log: &Path) -> Option<File> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(log).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

fn parse(
    source: Option<impl Read>,
    mut is_wanted: impl FnMut(&str) -> bool,
) -> impl Iterator<Item = Value> {
    let mut reader = source.map(|source| BufReader::with_capacity(32 << 10, source));
    let mut line = Vec::new();
    std::iter::from_fn(move || {
        let reader = reader.as_mut()?;
        loop {
            line.clear();
            match reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).ok()? as u64 {
                0 => return None,
                MAX_LINE if !line.ends_with(b"\n") => _ = reader.skip_until(b'\n').ok()?,
                _ => {
                    let text = str::from_utf8(&line).ok().filter(|text| is_wanted(text));
                    if let Some(entry) = text.and_then(|text| serde_json::from_str(text).ok()) {
                        return Some(entry);
                    }
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_damaged_or_half_written_line_costs_only_itself() {
        let log = tempfile::NamedTempFile::new().unwrap();
        fs::write(&log, b"1\n{\"cut\n\xff\xfe\n\0\0\0\n\n2\r\n33\n{\"half").unwrap();
        let all: Vec<_> = entries(&Part::whole(log.path()), |line| line != "33\n").collect();
        assert_eq!(all, [1, 2]);
        let start = Part { log: log.path().into(), length: 2 };
        assert_eq!(entries(&start, |_| true).collect::<Vec<_>>(), [1]);
    }

    #[test]
    fn only_the_end_is_read_for_the_last_entries() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let long = "a".repeat(TAIL as usize);
        fs::write(&log, format!("\"a0\"\n\"{long}\"\n\"a1\"\n\"b\"\n\"a2\"\n")).unwrap();
        assert_eq!(last_entries(log.path(), &["a"]), ["a2", "a1"]);
    }

    #[test]
    fn a_pipe_or_a_device_is_an_empty_log() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe.jsonl");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        for log in [&pipe, Path::new("/dev/zero"), folder.path()] {
            assert_eq!(entries(&Part::whole(log), |_| true).count(), 0);
        }
    }
}
