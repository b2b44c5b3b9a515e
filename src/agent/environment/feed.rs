//! The FIFO in which a pane's shell states its environment at each prompt.
//!
//! It is apart from the terminal, so that nothing which records or replays a pane's output ever
//! holds an environment, and no output can pass for one.

use std::ffi::CString;
use std::future::poll_fn;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::statement::{Reader, Statement};
use crate::agent::shell::Secret;
use crate::protocol::forms;
use crate::pty::Device;

/// Dropping it removes the FIFO.
pub struct Feed {
    /// The body of the last statement, which is parsed only when it is wanted.
    latest: watch::Receiver<Vec<u8>>,
    reading: AbortHandle,
    _fifo: TempPath,
}

/// For the server's next program, which opens the FIFO again.
#[derive(Default, Serialize, Deserialize)]
pub struct PassedFeed(#[serde(with = "forms::bytes")] Vec<u8>);

impl Feed {
    /// For the shell that is about to be given `secret`. Must be called inside a tokio runtime.
    pub fn open(secret: &Secret) -> io::Result<Self> {
        let path = CString::new(fifo_of(secret).as_os_str().as_bytes())?;
        // SAFETY: the path is a live string that ends in NUL.
        if unsafe { libc::mkfifo(path.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        Self::receive(secret, PassedFeed::default())
    }

    pub fn pass(&self) -> PassedFeed {
        PassedFeed(self.latest.borrow().clone())
    }

    pub fn receive(secret: &Secret, PassedFeed(latest): PassedFeed) -> io::Result<Self> {
        // If this fails the FIFO goes, so that the shell never waits for a reader.
        let fifo = TempPath::try_from_path(fifo_of(secret))?;
        // For writing too, or it would read as ended between two statements.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let device = Device::new(rustix::fs::open(&*fifo, flags, Mode::empty())?)?;
        let (publish, latest) = watch::channel(latest);
        let mut reader = Reader::new(&secret.text);
        let reading = tokio::spawn(poll_fn(move |cx| {
            let mut buffer = [0; 16 << 10];
            while let count @ 1.. = std::task::ready!(device.poll_read(cx, &mut buffer)) {
                if let Some(body) = reader.take(&buffer[..count]) {
                    publish.send_replace(body);
                }
            }
            std::task::Poll::Ready(())
        }));
        Ok(Self { latest, reading: reading.abort_handle(), _fifo: fifo })
    }

    /// What the shell said at its last prompt. None before the first.
    pub fn statement(&self) -> Option<Statement> {
        let body = self.latest.borrow();
        (!body.is_empty()).then(|| Statement::parse(&body))
    }

    /// Whether the shell has this program as an alias or a function.
    pub fn defines(&self, program: &str) -> bool {
        let body = self.latest.borrow();
        let names = body.split(|byte| *byte == 0).next().unwrap_or_default();
        Statement::parse(names).defined.iter().any(|name| name == program)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.reading.abort();
    }
}

/// The files in assets/shell repeat this name.
fn fifo_of(secret: &Secret) -> PathBuf {
    secret.file().with_added_extension("fifo")
}
