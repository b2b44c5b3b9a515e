//! The channels of `wait-for`. They belong to no session, so they are files beside the sessions'
//! sockets: a socket for each waiter, and an empty file for a signal that has found none.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process;
use std::time::Duration;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::store::{Paths, create_private};

const FOLDER: &str = "channels";
/// How often a waiter asks whether a signal can still come.
const CHECK_TIME: Duration = Duration::from_secs(1);

/// While this exists, no other process looks at any channel.
struct Channel {
    folder: PathBuf,
    /// The name of its signal's file, and the start of its sockets' names.
    key: String,
    _lock: File,
}

impl Channel {
    fn open(paths: &Paths, name: &str) -> Result<Self> {
        let folder = paths.sockets()?.join(FOLDER);
        let lock = create_private(&folder).and_then(|()| File::open(&folder));
        let lock = lock.with_context(|| format!("cannot create {}", folder.display()))?;
        lock.lock()?;
        Ok(Self { folder, key: format!("{:.16x}", Sha256::digest(name)), _lock: lock })
    }
}

/// Wakes all who wait, or else the next one who does.
pub fn signal(paths: &Paths, name: &str) -> Result<()> {
    let channel = Channel::open(paths, name)?;
    let sender = UnixDatagram::unbound()?;
    let mut has_woken = false;
    for entry in fs::read_dir(&channel.folder)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(&channel.key) {
            has_woken |= sender.send_to(b"\n", entry.path()).is_ok();
            fs::remove_file(entry.path()).ok();
        }
    }
    if !has_woken {
        File::create(channel.folder.join(&channel.key))?;
    }
    Ok(())
}

/// Waits for a signal, for as long as `can_come` succeeds.
pub fn wait(paths: &Paths, name: &str, can_come: impl Fn() -> Result<()>) -> Result<()> {
    let channel = Channel::open(paths, name)?;
    if fs::remove_file(channel.folder.join(&channel.key)).is_ok() {
        return Ok(());
    }
    let path = channel.folder.join(format!("{}.{}", channel.key, process::id()));
    fs::remove_file(&path).ok();
    let socket = UnixDatagram::bind(&path)?;
    socket.set_read_timeout(Some(CHECK_TIME))?;
    drop(channel);
    loop {
        // This comes first, since a session may signal and then end.
        let prospect = can_come();
        match socket.recv(&mut [0]) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                prospect.inspect_err(|_| drop(fs::remove_file(&path)))?
            }
            received => return Ok(received.map(drop)?),
        }
    }
}

/// Drops the signals that nobody has waited for.
pub fn forget(paths: &Paths) {
    paths.sockets().iter().for_each(|sockets| drop(fs::remove_dir_all(sockets.join(FOLDER))));
}
