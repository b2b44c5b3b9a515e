//! Programs on pseudo-terminals: starting them, their bytes, and ending them.

mod child;
mod end;
pub mod env;
mod fifo;
mod pass;
pub mod process;
pub mod stand_in;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::task::{Context, Poll, ready};

use anyhow::{Context as _, Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};
use tokio::io::unix::AsyncFd;

pub use child::Inherited;
pub use fifo::Fifo;
pub use pass::{Passed, PassedDevice};

use self::child::Child;
use crate::term::Size;

/// Each pane takes two descriptors, and a login commonly allows 256 or 1,024.
const OPEN_FILES: u64 = 4096;

/// The limit that we started with, which is the one that panes' programs get.
static USERS_FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

pub fn raise_file_limit() {
    let limit = *USERS_FILE_LIMIT.get_or_init(|| getrlimit(Resource::Nofile));
    let wanted = OPEN_FILES.min(limit.maximum.unwrap_or(u64::MAX));
    let current = limit.current.map(|current| current.max(wanted));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
}

/// Before this process runs another program, which takes the limit for the user's own.
pub fn restore_file_limit() {
    USERS_FILE_LIMIT.get().map(|limit| setrlimit(Resource::Nofile, *limit));
}

/// A terminal device or a pipe, read and written without ever waiting.
pub struct Device {
    fd: AsyncFd<OwnedFd>,
    unsent: VecDeque<u8>,
}

impl Device {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        // SAFETY: the descriptor is owned, and is never replaced while it is registered.
        let fd = unsafe { AsyncFd::register(fd) }?;
        Ok(Self { fd, unsent: VecDeque::new() })
    }

    pub fn fd(&self) -> &OwnedFd {
        self.fd.get_ref()
    }

    /// Gives 0 once the other side is gone.
    pub fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<usize> {
        loop {
            let Ok(mut guard) = ready!(self.fd.poll_read_ready(cx)) else { return Poll::Ready(0) };
            let hung_up = guard.ready().is_read_closed();
            match guard.try_io(|fd| Ok(rustix::io::read(fd, &mut *buffer)?)) {
                Ok(result) => return Poll::Ready(result.unwrap_or(0)),
                // tokio never forgets a hang-up, so waiting after one would spin.
                Err(_) if hung_up => return Poll::Ready(0),
                Err(_) => {}
            }
        }
    }

    /// Writes what fits now, and queues the rest for `poll_flush`.
    pub fn send(&mut self, mut bytes: &[u8]) {
        if self.unsent.is_empty() && !bytes.is_empty() {
            bytes = &bytes[rustix::io::write(self.fd(), bytes).unwrap_or(0)..];
        }
        self.unsent.extend(bytes);
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    /// Writes one more piece of the queue; says whether it did.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> bool {
        while !self.unsent.is_empty() {
            let Poll::Ready(Ok(mut guard)) = self.fd.poll_write_ready(cx) else { return false };
            let hung_up = guard.ready().is_write_closed();
            match guard.try_io(|fd| Ok(rustix::io::write(fd, self.unsent.as_slices().0)?)) {
                Ok(Ok(written)) if written < self.unsent.len() => {
                    drop(self.unsent.drain(..written))
                }
                Err(_) if !hung_up => continue,
                _ => self.unsent = VecDeque::new(),
            }
            return true;
        }
        false
    }

    /// Writes `bytes` in place of the queue, and lets go. Even an idle terminal refuses a write
    /// for as long as another process is making one.
    pub async fn end_with(mut self, bytes: &[u8]) {
        self.unsent.clear();
        self.send(bytes);
        poll_fn(|cx| {
            while self.poll_flush(cx) {}
            if self.unsent.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await
    }

    /// The size in cells, and of one cell in pixels where the terminal tells.
    pub fn size(&self) -> (Size, Option<(u16, u16)>) {
        match termios::tcgetwinsize(self.fd()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
                let cell = (size.ws_xpixel / size.ws_col, size.ws_ypixel / size.ws_row);
                (Size { cols: size.ws_col, rows: size.ws_row }, (cell.0 > 0).then_some(cell))
            }
            _ => (Size { cols: 80, rows: 24 }, None),
        }
    }
}

/// A running program and its terminal.
pub struct Pty {
    pub device: Device,
    child: Child,
    path: PathBuf,
    /// Held open so that a program may close its terminal and open it again.
    slave: File,
}

impl Pty {
    pub fn spawn(argv: &[OsString], directory: &Path, env: &env::Env, size: Size) -> Result<Self> {
        let (program, args) = argv.split_first().context("the command is empty")?;
        ensure!(directory.is_dir(), "there is no directory {}", directory.display());
        // portable-pty marks its descriptors too late: a child of another thread could keep them.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())
            .context("cannot open a terminal")?;
        rustix::pty::grantpt(&master)?;
        rustix::pty::unlockpt(&master)?;
        let name = rustix::pty::ptsname(&master, Vec::new())?;
        let path = PathBuf::from(OsString::from_vec(name.into_bytes()));
        let slave = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
        let size = Winsize { ws_col: size.cols, ws_row: size.rows, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&slave, size)?;
        let mut modes = termios::tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let device = Device::new(master)?;

        let mut command = Command::new(program);
        command.args(args).current_dir(directory).env_clear().envs(env).env("PWD", directory);
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave.try_clone()?);
        let file_limit = USERS_FILE_LIMIT.get().copied();
        // SAFETY: the closure makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                if let Some(limit) = file_limit {
                    setrlimit(Resource::Nofile, limit)?;
                }
                // What the server's own parent ignored must not be ignored here.
                for signal in 1..32 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        let child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { device, child: Child::new(child.id()), path, slave })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The process group that has the keyboard.
    pub fn foreground(&self) -> Option<u32> {
        let group = termios::tcgetpgrp(self.device.fd()).ok()?;
        u32::try_from(group.as_raw_pid()).ok()
    }

    /// Whether something that was typed still waits to be read.
    pub fn has_unread_input(&self) -> bool {
        self.device.backlog() > 0 || rustix::io::ioctl_fionread(&self.slave).is_ok_and(|n| n > 0)
    }

    pub fn resize(&self, size: Size, cell_pixels: Option<(u16, u16)>) {
        let (width, height) = cell_pixels.unwrap_or_default();
        let size = Winsize {
            ws_col: size.cols,
            ws_row: size.rows,
            ws_xpixel: size.cols.saturating_mul(width),
            ws_ypixel: size.rows.saturating_mul(height),
        };
        termios::tcsetwinsize(self.device.fd(), size).ok();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait()
    }

    /// What an ended program wrote that has not been read yet.
    pub fn last_output(&self) -> Vec<u8> {
        /// More than a terminal buffers, so only a job that lives on can reach it.
        const LIMIT: u64 = 256 << 10;
        let mut output = Vec::new();
        if let Ok(fd) = self.device.fd().try_clone() {
            io::Read::read_to_end(&mut io::Read::take(File::from(fd), LIMIT), &mut output).ok();
        }
        output
    }
}
