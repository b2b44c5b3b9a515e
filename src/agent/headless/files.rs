//! The file work that several adapters share.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::store::{MAX_FOREIGN_FILE, create_private, read_text_within};

/// The paths in a directory; none if it cannot be read.
pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The first path, exactly `depth` levels down, whose name `wanted` accepts.
pub fn find(directory: &Path, depth: usize, wanted: &impl Fn(&str) -> bool) -> Option<PathBuf> {
    entries(directory).find_map(|path| match depth {
        ..=1 => wanted(name(&path)).then(|| path.clone()),
        _ => find(&path, depth - 1, wanted),
    })
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The first twelve hexadecimal digits of the SHA-256 of `text`.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file that the user edits, without its byte order mark. Empty if there is none.
pub fn read_text(path: &Path) -> Result<String> {
    match read_text_within(path, MAX_FOREIGN_FILE) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn parse_toml(path: &Path, text: &str) -> Result<toml::Table> {
    // The parser's own message quotes the line, which can hold a key.
    let broken =
        |error: toml::de::Error| anyhow::anyhow!("{}: {}", path.display(), error.message());
    text.parse().map_err(broken)
}

/// Writes a file for the user's eyes only, never through a link left in its place.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, contents.as_ref(), 0o600)
}

fn write_with_mode(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    let write = || {
        remove(path)?;
        OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(contents)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Copies a log that only grows, as `adapt` makes it, unless the copy has gone on by itself.
pub fn copy_log(log: &Path, copy: &Path, adapt: impl Fn(&str) -> String) -> Result<()> {
    let contents = fs::read(log).with_context(|| format!("cannot read {}", log.display()))?;
    let contents = adapt(&String::from_utf8_lossy(&contents)).into_bytes();
    if fs::read(copy).is_ok_and(|there| there == contents || !contents.starts_with(&there)) {
        return Ok(());
    }
    create_private(copy.parent().unwrap_or(copy))?;
    write(copy, contents)
}

pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Links into `private` each entry of `real` that `shared` accepts, and drops older links.
pub fn link_entries(real: &Path, private: &Path, shared: impl Fn(&str) -> bool) -> Result<()> {
    fs::create_dir_all(private)?;
    entries(private).filter(|path| path.is_symlink()).try_for_each(fs::remove_file)?;
    for path in entries(real).filter(|path| shared(name(path))) {
        let link = private.join(name(&path));
        remove(&link)?;
        symlink(&path, &link).with_context(|| format!("cannot create {}", link.display()))?;
    }
    Ok(())
}

/// A log of JSON lines up to the last record that `is_end` accepts, and that record.
pub fn cut_after(path: &Path, is_end: impl Fn(&Value) -> bool) -> Result<Option<(Vec<u8>, Value)>> {
    let mut log = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut length = log.len();
    let end = log.split_inclusive(|byte| *byte == b'\n').rev().find_map(|line| {
        let end = serde_json::from_slice(line).ok().filter(&is_end);
        length -= if end.is_some() { 0 } else { line.len() };
        end
    });
    log.truncate(length);
    if !log.ends_with(b"\n") {
        log.push(b'\n');
    }
    Ok(end.map(|end| (log, end)))
}

/// Writes a script that runs `words`, followed by `rest` as shell text.
pub fn write_script(path: &Path, words: &[OsString], rest: &str) -> Result<()> {
    let words = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
    let script = [b"#!/bin/sh\nexec ", &words[..], b" ", rest.as_bytes(), b"\n"].concat();
    write_with_mode(path, &script, 0o700)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_cut_after_its_last_end_whatever_follows() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cut = |log: &str| {
            fs::write(&file, log).unwrap();
            let cut = cut_after(file.path(), |record| record == "end").unwrap();
            cut.map(|(log, _)| String::from_utf8(log).unwrap())
        };
        assert_eq!(cut("\"end\"\n1\n\"end\"\n2\n{\"half").unwrap(), "\"end\"\n1\n\"end\"\n");
        assert_eq!(cut("1\n\"end\"").unwrap(), "1\n\"end\"\n");
        assert_eq!(cut("1\n"), None);
    }

    #[test]
    fn a_copy_is_private_and_only_a_script_can_be_run() {
        use std::os::unix::fs::PermissionsExt;

        let root = tempfile::tempdir().unwrap();
        let [script, folder, copy] = ["script", "new", "new/log"].map(|it| root.path().join(it));
        write_script(&script, &[], "true").unwrap();
        copy_log(&script, &copy, str::to_owned).unwrap();
        let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!([script, folder, copy].map(mode), [0o700, 0o700, 0o600]);
    }

    #[test]
    fn writing_replaces_a_link_and_spares_its_target() {
        let root = tempfile::tempdir().unwrap();
        let (target, link) = (root.path().join("target"), root.path().join("link"));
        fs::write(&target, "theirs").unwrap();
        symlink(&target, &link).unwrap();
        write(&link, "ours").unwrap();
        assert_eq!([target, link].map(|path| read_text(&path).unwrap()), ["theirs", "ours"]);
    }
}
