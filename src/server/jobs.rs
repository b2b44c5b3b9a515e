//! How everything outside the loop reaches the server's state.

use std::process::{Output, Stdio};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};

use super::Server;

pub type Job = Box<dyn FnOnce(&mut Server) + Send>;

#[derive(Clone)]
pub struct Jobs(mpsc::UnboundedSender<Job>);

impl Jobs {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Job>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn send(&self, job: impl FnOnce(&mut Server) + Send + 'static) {
        self.0.send(Box::new(job)).ok();
    }

    /// None if the session has ended.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Server) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(move |server| drop(reply.send(job(server))));
        answer.await.ok()
    }

    /// Does `work` on another thread, then `finish` in the loop.
    pub fn background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        finish: impl FnOnce(&mut Server, T) + Send + 'static,
    ) {
        let jobs = self.clone();
        tokio::task::spawn_blocking(move || {
            let result = work();
            jobs.send(move |server| finish(server, result));
        });
    }
}

/// Runs a program to its end. It may leave a daemon behind, so nothing waits for its output.
pub async fn run_quietly(mut command: Command, input: &[u8]) -> anyhow::Result<()> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input).await.ok();
    }
    let Output { status, .. } = child.wait_with_output().await?;
    anyhow::ensure!(status.success(), "{status}");
    Ok(())
}
