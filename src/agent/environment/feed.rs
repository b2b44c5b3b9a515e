//! The FIFO in which a pane's shell states its environment at each prompt.
//!
//! It is apart from the terminal, so that nothing which records or replays a pane's output ever
//! holds an environment, and no output can pass for one.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::TempPath;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::statement::{Reader, Statement};
use crate::agent::shell::Secret;
use crate::protocol::forms;
use crate::pty::Fifo;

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
        Fifo::make(&fifo_of(secret))?;
        Self::receive(secret, PassedFeed::default())
    }

    pub fn pass(&self) -> PassedFeed {
        PassedFeed(self.latest.borrow().clone())
    }

    pub fn receive(secret: &Secret, PassedFeed(latest): PassedFeed) -> io::Result<Self> {
        // If this fails the FIFO goes, so that the shell never waits for a reader.
        let fifo = TempPath::try_from_path(fifo_of(secret))?;
        let mut statements = Fifo::open(&fifo)?;
        let (publish, latest) = watch::channel(latest);
        let mut reader = Reader::new(&secret.text);
        let reading = tokio::spawn(async move {
            let mut buffer = [0; 2 << 10];
            while let Ok(count @ 1..) = statements.read(&mut buffer).await {
                if let Some(body) = reader.take(&buffer[..count]) {
                    publish.send_replace(body);
                }
            }
        });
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
