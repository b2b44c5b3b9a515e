//! How everything outside the loop reaches the server's state.

use std::process::{Output, Stdio};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Server;
use crate::daemon;

pub type Job = daemon::Job<Server>;
pub type Jobs = daemon::Jobs<Server>;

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
