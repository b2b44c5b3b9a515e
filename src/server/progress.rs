//! Telling a script that waits how far its command has come.

use std::future::pending;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::io::AsyncWrite;
use tokio::sync::watch;

use crate::daemon::write;
use crate::protocol::{Outcome, Response};

/// A command that is answered sooner says nothing.
const EVERY: Duration = Duration::from_secs(1);

/// The command's end.
#[derive(Clone)]
pub struct Progress(watch::Sender<String>);

/// The connection's end.
pub struct Lines(watch::Receiver<String>);

impl Progress {
    pub fn new() -> (Self, Lines) {
        let (sender, receiver) = watch::channel(String::new());
        (Self(sender), Lines(receiver))
    }

    /// Replaces the line that is not yet sent. It fails once the script has gone.
    pub fn show(&self, line: &str) -> Result<()> {
        // Short enough for one write, which the answer therefore cannot cut in two.
        let line = line.trim().chars().take(200).collect();
        self.0.send(line).map_err(|_| anyhow!("it was stopped"))
    }
}

impl Lines {
    /// Ends only if the connection fails.
    pub async fn relay(mut self, writer: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        while self.0.changed().await.is_ok() {
            tokio::time::sleep(EVERY).await;
            let line = self.0.borrow_and_update().clone();
            if !line.is_empty() {
                write(writer, &Response::Ok(Outcome::Progress(line))).await?;
            }
        }
        pending().await
    }
}
