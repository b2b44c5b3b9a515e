//! The old binary's part: the trial, and the exec.
//!
//! The two commands that it runs, `internal try-handover` and `internal resume`, never change.

use std::convert::Infallible;
use std::fs::File;
use std::io::Seek;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::io::{FdFlags, fcntl_setfd};

use super::Upgrade;
use super::state::{self, Descriptors};
use crate::daemon::{Identity, attempt, contain, off_loop, output_off_loop};
use crate::protocol::upgrade::Order;
use crate::pty;
use crate::server::Server;

const TRIAL_TIME: Duration = Duration::from_secs(60);

/// A binary passes by printing the session's name, which it can know only from the state. Gives the
/// identity of the file that has passed.
pub async fn trial(binary: PathBuf, state: File, name: String) -> Result<Identity> {
    let file = binary.clone();
    let identify =
        move |_: &_| Identity::of(&file).with_context(|| format!("cannot read {}", file.display()));
    let identity = off_loop(identify).await?;
    let mut command = tokio::process::Command::new(&binary);
    command.args(["internal", "try-handover"]).stdin(state).kill_on_drop(true);
    let verdict = async {
        let output = tokio::time::timeout(TRIAL_TIME, output_off_loop(command)).await;
        let output = output.context("it does not answer")??;
        let complaint = String::from_utf8_lossy(&output.stderr);
        match complaint.lines().find_map(|line| line.strip_prefix("superterm: ")) {
            _ if output.status.success() && output.stdout.trim_ascii() == name.as_bytes() => Ok(()),
            Some(why) => bail!("{why}"),
            None => bail!("it is not a superterm that can be upgraded to ({})", output.status),
        }
    };
    verdict.await.with_context(|| format!("{} cannot take it over", binary.display()))?;
    Ok(identity)
}

/// Why a binary is given the session.
pub enum Errand<'a> {
    /// With the binary to give it back to.
    Upgrade(&'a Path),
    /// With why the other failed.
    TakeBack(&'a str),
}

/// Returns only if `binary` cannot be run.
pub fn become_server(binary: &Path, mut state: &File, errand: Errand) -> Result<Infallible> {
    state.rewind()?;
    let mut command = Command::new(binary);
    command.args(["internal", "resume", &state.as_raw_fd().to_string()]).current_dir("/");
    match errand {
        Errand::Upgrade(old) => command.arg("--way-back").arg(old),
        Errand::TakeBack(why) => command.arg(format!("--failure={why}")),
    };
    pty::restore_file_limit();
    let error = command.exec();
    pty::raise_file_limit();
    // SAFETY: ignoring a signal installs no handler. `exec` had given it its default back.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    Err(error).with_context(|| format!("cannot run {}", binary.display()))
}

/// In memory, because the state holds environments.
#[cfg(target_os = "linux")]
fn nameless_file(_: &Path) -> Result<File> {
    Ok(rustix::fs::memfd_create("superterm-state", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file(directory: &Path) -> Result<File> {
    tempfile::tempfile_in(directory).with_context(|| directory.display().to_string())
}

fn set_flags(descriptors: &[RawFd], flags: FdFlags) -> Result<()> {
    for &fd in descriptors {
        // SAFETY: the server holds each of them open while it hands over.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(fd) }, flags)?;
    }
    Ok(())
}

/// The session's state, in a file that has no name.
pub fn state_file(server: &Server, order: &Order, caller: Option<RawFd>) -> Result<File> {
    // Tasks and drafts reach the next binary only through their file.
    if let Some(fault) = server.stores.database.fault() {
        bail!("{fault}");
    }
    let descriptors =
        Descriptors { lock: server.upgrades.lock, listener: server.upgrades.listener, caller };
    let write = || {
        let mut file = nameless_file(&server.session.files.runtime)?;
        state::write(server, order, descriptors, &file)?;
        file.rewind()?;
        anyhow::Ok(file)
    };
    attempt("writing the handover", || write().context("cannot write the session's state"))
}

/// Returns only if it fails, and then nothing has changed.
pub async fn hand_over(server: &mut Server) {
    let Some(upgrade) = server.upgrades.current.take() else { return };
    let save = || {
        server.panes.flush_scrollback();
        server.save_store(true);
        server.saved()
    };
    match contain("saving the session", save) {
        Ok(saved) => saved.await,
        Err(panic) => return upgrade.requester.refuse(server, panic),
    }
    let Err(error) = replace_program(server, &upgrade);
    upgrade.requester.refuse(server, error);
}

fn replace_program(server: &Server, upgrade: &Upgrade) -> Result<Infallible> {
    let binary = &upgrade.order.binary;
    let caller = upgrade.requester.descriptor();
    let state = state_file(server, &upgrade.order, caller)?;
    ensure!(
        Identity::of(binary).is_ok_and(|now| Some(now) == upgrade.identity),
        "{} has changed meanwhile",
        binary.display()
    );
    let own = &server.session.binary;
    own.relink().ok();
    let mut kept = vec![server.upgrades.lock, server.upgrades.listener, state.as_raw_fd()];
    kept.extend(server.panes.links.descriptors().into_iter().chain(caller));
    let failure = set_flags(&kept, FdFlags::empty())
        .and_then(|()| become_server(binary, &state, Errand::Upgrade(&own.link)));
    set_flags(&kept, FdFlags::CLOEXEC)?;
    failure
}
