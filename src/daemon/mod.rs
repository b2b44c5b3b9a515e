//! What a session's server and the Super-agent share: one detached process for each lock, with a
//! socket and a log.

mod binary;
mod clock;
mod jobs;
mod panics;
pub mod search;
pub mod sessions;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::FlockOperation;
use rustix::process::{Flock, FlockType, Pid};
use serde::Serialize;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

pub use binary::{Binary, Identity, LINK, installed_path};
pub use clock::sleep_until;
pub use jobs::{Background, Job, Jobs, OffLoop, Timer, off_loop, output_off_loop, spawn_off_loop};
pub use panics::{Panic, attempt, contain};

use crate::protocol;
use crate::store::{self, SessionPaths};

const MAX_LOG: u64 = 1 << 20;

/// Returns once the process listens, or has found that another got there first. What it writes to
/// stderr until then is the error; `log_to_file` closes that.
pub fn spawn(mut command: Command) -> Result<()> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe {
        // A second fork leaves the process to init, so that it is nobody's job and nobody's zombie.
        command.pre_exec(|| match libc::fork() {
            0 => Ok(rustix::process::setsid().map(drop)?),
            -1 => Err(io::Error::last_os_error()),
            _ => libc::_exit(0),
        });
    }
    let mut child = command.spawn().context("cannot start the server")?;
    let mut complaint = String::new();
    child.stderr.take().context("the server has no stderr")?.read_to_string(&mut complaint)?;
    child.wait()?;
    if !complaint.is_empty() {
        bail!("{}", complaint.trim().trim_start_matches("superterm: "));
    }
    Ok(())
}

/// None if another process has the lock.
pub fn claim(paths: &SessionPaths) -> Result<Option<File>> {
    store::create_private(&paths.state)
        .with_context(|| format!("cannot create {}", paths.state.display()))?;
    let lock = File::options().create(true).append(true).mode(0o600).open(paths.lock())?;
    Ok(rustix::fs::fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).ok().and(Some(lock)))
}

/// The process that has the lock, whether or not it has a socket. It must never ask this itself:
/// closing any descriptor of the file gives the lock up.
pub fn holder(paths: &SessionPaths) -> Option<Pid> {
    locker(&paths.lock())
}

/// Another process that has a lock on the file.
pub fn locker(file: &Path) -> Option<Pid> {
    let lock = File::open(file).ok()?;
    let held = rustix::process::fcntl_getlk(&lock, &Flock::from(FlockType::WriteLock)).ok()??;
    // A process of another machine has a negative id, which `kill` would take for a group's.
    held.pid.filter(|pid| pid.as_raw_pid() > 0)
}

/// Takes a descriptor that this process's former program kept open, and no child gets it.
pub fn inherit(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `fcntl` takes any number. A descriptor that is open and would not be closed by an
    // exec belongs to nothing in this program, and the flag sees to it that it is taken only once.
    unsafe {
        if fd <= libc::STDERR_FILENO || libc::fcntl(fd, libc::F_GETFD) != 0 {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// Runs a process's loop, and does not wait for what that leaves on other threads.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().thread_keep_alive(Duration::from_secs(1)).build()?;
    let result = runtime.block_on(async {
        // Once this is handled, a write past a limit on file size fails as on a full disk.
        let _too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        work.await
    });
    runtime.shutdown_background();
    result
}

pub fn log_to_file(paths: &SessionPaths) -> Result<()> {
    let log = File::options().create(true).append(true).mode(0o600).open(paths.log())?;
    if log.metadata()?.len() > MAX_LOG {
        log.set_len(0)?;
    }
    rustix::stdio::dup2_stderr(&log)?;
    // Its complaint about a full disk would go to that same disk, and panic.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    log.with_writer(io::stderr).with_target(false).init();
    Ok(())
}

pub struct Listener {
    pub socket: UnixListener,
    inode: u64,
    _directory: Option<File>,
}

impl Listener {
    /// Only the holder of the lock calls this, so whatever is at the path is stale.
    pub fn bind(paths: &SessionPaths) -> Result<Self> {
        let path = &paths.socket;
        paths.create_runtime()?;
        fs::remove_file(path).ok();
        let socket = UnixListener::bind(path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        Ok(Self { socket, inode: fs::metadata(path)?.ino(), _directory: hold_directory(paths) })
    }

    pub fn inherit(fd: RawFd, paths: &SessionPaths) -> Result<Self> {
        let socket = UnixListener::from_std(inherit(fd)?.into())?;
        let inode = fs::metadata(&paths.socket).map_or(0, |file| file.ino());
        Ok(Self { socket, inode, _directory: hold_directory(paths) })
    }

    /// False once something, such as a cleaner of /tmp, has removed the socket.
    pub fn is_reachable(&self, paths: &SessionPaths) -> bool {
        fs::metadata(&paths.socket).is_ok_and(|socket| socket.ino() == self.inode)
    }
}

/// Locks the sockets' directory, which systemd's cleaner then leaves alone.
fn hold_directory(paths: &SessionPaths) -> Option<File> {
    let directory = File::open(paths.socket.parent()?).ok()?;
    directory.try_lock_shared().ok().and(Some(directory))
}

pub async fn line(reader: &mut (impl AsyncBufRead + Unpin), limit: usize) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(limit as u64).read_until(b'\n', &mut line).await?;
    ensure!(line.len() < limit, "a message has at most {limit} bytes");
    ensure!(line.ends_with(b"\n"), "the caller has gone");
    Ok(line)
}

pub async fn write(
    writer: &mut (impl AsyncWriteExt + Unpin),
    message: &impl Serialize,
) -> Result<()> {
    Ok(writer.write_all(&protocol::encode(message)?).await?)
}
