//! Telling a script that waits how far its command has come.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::io::AsyncWrite;
use tokio::sync::{mpsc, watch};

use crate::daemon::write;
use crate::protocol::{Outcome, Response};

/// A command that is answered sooner says nothing.
const EVERY: Duration = Duration::from_secs(1);

/// The command's end.
#[derive(Clone)]
pub struct Progress {
    latest: watch::Sender<String>,
    remarks: mpsc::UnboundedSender<String>,
}

/// The connection's end.
pub struct Lines {
    latest: watch::Receiver<String>,
    remarks: mpsc::UnboundedReceiver<String>,
}

impl Progress {
    pub fn new() -> (Self, Lines) {
        let (latest, remarks) = (watch::channel(String::new()), mpsc::unbounded_channel());
        (
            Self { latest: latest.0, remarks: remarks.0 },
            Lines { latest: latest.1, remarks: remarks.1 },
        )
    }

    /// Replaces the line that is not yet sent. It fails once the script has gone.
    pub fn show(&self, line: &str) -> Result<()> {
        let line = line.trim().chars().take(200).collect();
        self.latest.send(line).map_err(|_| anyhow!("it was stopped"))
    }

    /// Sends a text that must arrive, at once and whole.
    pub fn remark(&self, text: &str) {
        self.remarks.send(text.into()).ok();
    }
}

impl Lines {
    /// Writes the lines that come before `answer`, and gives that.
    pub async fn relay<T>(
        mut self,
        answer: impl Future<Output = T>,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> Result<T> {
        let mut answer = pin!(answer);
        loop {
            let progress = async {
                self.latest.changed().await.ok()?;
                tokio::time::sleep(EVERY).await;
                Some(self.latest.borrow_and_update().clone())
            };
            let line = tokio::select! {
                biased;
                Some(remark) = self.remarks.recv() => remark,
                answer = &mut answer => return Ok(answer),
                Some(line) = progress => line,
            };
            if !line.is_empty() {
                write(writer, &Response::Ok(Outcome::Progress(line))).await?;
            }
        }
    }
}
