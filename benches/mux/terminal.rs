//! The user's terminal: a PTY that answers queries and watches for text, but draws nothing.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use portable_pty::PtySize;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

use crate::mux::Mux;
use crate::process;

/// No status line has this letter.
pub const PROMPT: char = 'Ѭ';
const SIZE: PtySize = PtySize { cols: 200, rows: 50, pixel_width: 0, pixel_height: 0 };
const PATIENCE: Duration = Duration::from_secs(180);

/// Queries, less their escape, and what a plain xterm answers.
const ANSWERS: [(&str, &str); 7] = [
    ("[c", "\x1b[?62;22c"),
    ("[0c", "\x1b[?62;22c"),
    ("[>c", "\x1b[>1;10;0c"),
    ("[6n", "\x1b[1;1R"),
    ("[?2026$p", "\x1b[?2026;2$y"),
    ("]10;?", "\x1b]10;rgb:dddd/dddd/dddd\x1b\\"),
    ("]11;?", "\x1b]11;rgb:1111/1111/1111\x1b\\"),
];

/// Ends everything that runs on it when dropped, so there is one at a time.
pub struct Terminal {
    master: File,
    buffer: Vec<u8>,
    /// How many bytes it has been sent.
    pub received: usize,
    pub started: Instant,
    _home: TempDir,
}

impl Terminal {
    pub fn start(mux: &Mux) -> Result<Self> {
        // Not under TMPDIR, which can be too long for a socket's address.
        let home = tempfile::tempdir_in("/tmp")?;
        let (shell, runtime) = (home.path().join("shell"), home.path().join("run"));
        let script =
            format!("#!/bin/sh\nPS1='{PROMPT} ' exec /bin/bash --norc --noprofile \"$@\"\n");
        fs::write(&shell, script)?;
        fs::set_permissions(&shell, fs::Permissions::from_mode(0o700))?;
        DirBuilder::new().mode(0o700).create(&runtime)?;

        let pair = portable_pty::native_pty_system().openpty(SIZE)?;
        let ends = pair.master.as_raw_fd().zip(pair.master.tty_name());
        let (master, path) = ends.context("the terminal has no name")?;
        // SAFETY: `pair` keeps the descriptor open while it is borrowed.
        let master = unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(path, flags, Mode::empty())?;

        let mut command = mux.command(home.path(), &shell)?;
        command.env_clear().current_dir(&home).env("HOME", home.path());
        command.env("SHELL", shell).env("XDG_RUNTIME_DIR", runtime).envs([
            ("PATH", "/usr/bin:/bin"),
            ("TERM", "xterm-256color"),
            ("COLORTERM", "truecolor"),
            ("LANG", "C.UTF-8"),
        ]);
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        // SAFETY: the closure makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        let started = Instant::now();
        command.spawn().with_context(|| format!("cannot run {}", mux.name()))?;
        let buffer = vec![0; 1 << 16];
        Ok(Self { master: master.into(), buffer, received: 0, started, _home: home })
    }

    pub fn send(&mut self, keys: &str) -> Result<()> {
        Ok(self.master.write_all(keys.as_bytes())?)
    }

    /// Sends `keys`, and gives the seconds until `mark` is written to the terminal.
    pub fn time(&mut self, keys: &str, mark: char) -> Result<f64> {
        let (mark, began) = (mark.to_string(), Instant::now());
        let mut seen = Vec::<u8>::new();
        self.send(keys)?;
        while !seen.windows(mark.len()).any(|window| window == mark.as_bytes()) {
            ensure!(began.elapsed() < PATIENCE, "{mark} never appeared");
            // A read may end inside the mark.
            seen.drain(..seen.len().saturating_sub(mark.len()));
            seen.extend(self.read(began + PATIENCE)?);
        }
        Ok(began.elapsed().as_secs_f64())
    }

    /// Goes on reading meanwhile, as a terminal does.
    pub fn pause(&mut self, milliseconds: u64) -> Result<()> {
        let end = Instant::now() + Duration::from_millis(milliseconds);
        while Instant::now() < end {
            self.read(end)?;
        }
        Ok(())
    }

    fn read(&mut self, deadline: Instant) -> Result<&[u8]> {
        let left = deadline.saturating_duration_since(Instant::now()).try_into()?;
        if poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&left))? == 0 {
            return Ok(&[]);
        }
        let length = self.master.read(&mut self.buffer).context("the program has exited")?;
        self.received += length;
        let output = &self.buffer[..length];
        for sequence in output.split(|&byte| byte == 0x1b).skip(1) {
            let asked = ANSWERS.iter().find(|(query, _)| sequence.starts_with(query.as_bytes()));
            if let Some((_, answer)) = asked {
                self.master.write_all(answer.as_bytes())?;
            }
        }
        Ok(output)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        process::end_descendants();
    }
}
