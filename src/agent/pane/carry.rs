//! Taking a conversation's files from a host, and putting a copy of one on any machine. The
//! adapters only ever see files on this machine. Everything here blocks.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{is_conversation_id, remote};
use crate::agent::cli::Cli;
use crate::agent::headless::files;
use crate::ssh::{Exchange, Peer, script};
use crate::store::create_private;

const CONVERSATION: &str = include_str!("../../../assets/remote/conversation.sh");
const MAX_FILES: usize = 4096;
const MAX_BYTES: u64 = 1 << 30;

/// A directory in which a CLI finds its conversations.
pub enum Home<'a> {
    Here(&'a Path),
    /// The user's own on a host, with its path if that is known.
    OnHost(&'a Peer, Option<&'a str>),
    /// That of the run with this key on a host.
    OfRun(&'a Peer, &'a str),
}

fn call(cli: Cli, peer: &Peer, words: &[&str]) -> Result<Exchange> {
    peer.run(&format!("{}{CONVERSATION}{}\n", remote::profile(cli), script::join(words)))
}

/// Brings conversation `id` from the CLI's `home` on a host into `mirror`, and gives its log there.
/// Of a log that the mirror has already, only the rest is sent.
pub fn fetch(
    cli: Cli,
    peer: &Peer,
    home: Option<&str>,
    id: &str,
    mirror: &Path,
) -> Result<Option<PathBuf>> {
    if !is_conversation_id(id) {
        return Ok(None);
    }
    let mut known = String::new();
    let mut total = 0;
    for (name, size) in files_below(mirror) {
        total += size;
        // Any other file may be rewritten.
        if name.extension().is_none_or(|extension| extension == "jsonl") {
            known += &format!("{size} {}\n", name.display());
        }
    }
    let mut exchange = call(cli, peer, &["give", home.unwrap_or_default(), id, &known])?;
    let mut log = None;
    for _ in 0..MAX_FILES {
        let Some(name) = exchange.said("file") else { return Ok(log) };
        let file = mirror.join(plain_path(name)?);
        let goes_on = exchange.expect("offset")? != "0";
        let bytes = exchange.receive()?;
        total += bytes.len() as u64;
        ensure!(total <= MAX_BYTES, "the conversation has more than {} GiB", MAX_BYTES >> 30);
        create_private(file.parent().unwrap_or(mirror))?;
        let mut options = OpenOptions::new();
        options.create(true).write(true).append(goes_on).truncate(!goes_on).mode(0o600);
        options.open(&file)?.write_all(&bytes)?;
        log.get_or_insert(file);
        exchange.hear()?;
    }
    anyhow::bail!("the conversation has more than {MAX_FILES} files")
}

/// A path from a host, if it stays below where it starts.
fn plain_path(name: &str) -> Result<&Path> {
    let path = Path::new(name);
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(is_plain && !name.is_empty(), "the host named a file outside the conversation");
    Ok(path)
}

/// Each file's path from `folder`, and its size.
fn files_below(folder: &Path) -> Vec<(PathBuf, u64)> {
    let found = WalkDir::new(folder).into_iter().flatten().filter(|it| it.file_type().is_file());
    let describe = |entry: walkdir::DirEntry| {
        Some((entry.path().strip_prefix(folder).ok()?.to_owned(), entry.metadata().ok()?.len()))
    };
    found.filter_map(describe).collect()
}

/// Puts a copy of the finished turns in `log` into `home`, for an agent that starts in `directory`
/// on that machine. Gives the copy's id, which is new, so that nothing there is replaced.
pub fn carry(cli: Cli, log: &Path, home: Home, directory: &Path) -> Result<String> {
    ensure!(directory.is_absolute(), "{} is no absolute path", directory.display());
    let staging = tempfile::tempdir()?;
    let id = cli.carry(log, staging.path(), directory)?;
    let mut exchange = match home {
        Home::Here(home) => {
            for (name, bytes) in staged(staging.path(), &home.to_string_lossy())? {
                let file = home.join(name);
                create_private(file.parent().unwrap_or(home))?;
                files::write(&file, bytes)?;
            }
            return Ok(id);
        }
        Home::OnHost(peer, home) => call(cli, peer, &["take_for_pane", home.unwrap_or_default()])?,
        Home::OfRun(peer, key) => match cli.resume_profile().run_home {
            Some(folder) => call(cli, peer, &["take_for_run", key, folder])?,
            None => call(cli, peer, &["take_for_pane", ""])?,
        },
    };
    for (name, bytes) in staged(staging.path(), exchange.expect("home")?)? {
        let name = name.to_str().filter(|name| !name.contains('\n'));
        let name = name.context("the directory's name has a line break")?;
        exchange.send(format!("{}\n{name}\n", bytes.len()).as_bytes())?;
        exchange.send(&bytes)?;
    }
    Ok(id)
}

/// The files in `staging`, as they have to be in `home`. Some hold their own path.
fn staged(staging: &Path, home: &str) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let in_json = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let read = |(name, _): (PathBuf, u64)| {
        let bytes = match String::from_utf8(fs::read(staging.join(&name))?) {
            Ok(text) => text.replace(&in_json(&staging.to_string_lossy()), &in_json(home)).into(),
            Err(binary) => binary.into_bytes(),
        };
        Ok((name, bytes))
    };
    files_below(staging).into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_names_no_file_outside_the_mirror() {
        assert!(plain_path("projects/a/b.jsonl").is_ok());
        for name in ["", "/etc/passwd", "../x", "a/../../x", "./a"] {
            assert!(plain_path(name).is_err(), "{name}");
        }
    }
}
