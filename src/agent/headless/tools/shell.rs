//! The tool that runs a command.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

use super::MAX_OUTPUT;

const DEFAULT_SECONDS: u64 = 600;
/// Less than the time for which a CLI waits for one of our tools.
const MAX_SECONDS: u64 = 3000;
const CHUNK: usize = 64 << 10;
/// What a pipe can hold, and so the most that is left to read when its writer has ended.
const MAX_PIPE: usize = 1 << 20;

/// Gives the output, as an error if the command fails. Dropping the future ends the command.
pub async fn run(command: &str, directory: &Path, seconds: Option<u64>) -> Result<String> {
    let seconds = seconds.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
    let (reader, writer) = io::pipe()?;
    let mut child = Command::new("bash")
        .args(["-c", command])
        .current_dir(directory)
        .envs([("NO_COLOR", "1"), ("TERM", "dumb"), ("GIT_TERMINAL_PROMPT", "0")])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run bash in {}", directory.display()))?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;

    let mut output = Output::default();
    let mut chunk = vec![0; CHUNK];
    let mut deadline = std::pin::pin!(tokio::time::sleep(Duration::from_secs(seconds)));
    let mut is_open = true;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            read = reader.read(&mut chunk), if is_open => match read? {
                0 => is_open = false,
                length => output.push(&chunk[..length]),
            },
            () = &mut deadline => bail!("{}\nThe command was stopped after {seconds} s.", output.text()),
        }
    };
    // What the command left in the background goes on, and may hold the pipe open for good.
    group.0 = None;
    for _ in 0..MAX_PIPE / CHUNK {
        let Ok(length @ 1..) = rustix::io::read(&reader, &mut chunk[..]) else { break };
        output.push(&chunk[..length]);
    }
    tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });

    if !status.success() {
        bail!("{}\nThe command failed ({status}).", output.text());
    }
    Ok(output.text())
}

/// A process group that is killed on drop.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            rustix::process::kill_process_group(group, Signal::KILL).ok();
        }
    }
}

/// The start and the end of a command's output.
#[derive(Default)]
struct Output {
    kept: Vec<u8>,
    left_out: usize,
}

impl Output {
    const START: usize = MAX_OUTPUT / 4;

    fn push(&mut self, bytes: &[u8]) {
        self.kept.extend(bytes);
        let excess = self.kept.len().saturating_sub(MAX_OUTPUT);
        if excess > 0 {
            self.kept.drain(Self::START..Self::START + excess);
            self.left_out += excess;
        }
    }

    fn text(&self) -> String {
        if self.left_out == 0 {
            return String::from_utf8_lossy(&self.kept).into();
        }
        let (start, end) = self.kept.split_at(Self::START);
        let [start, end] = [start, end].map(String::from_utf8_lossy);
        format!("{start}\n[{} bytes are left out here.]\n{end}", self.left_out)
    }
}
