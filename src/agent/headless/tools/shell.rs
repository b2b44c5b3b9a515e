//! A command of the shell tool.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::Instant;

use super::MAX_OUTPUT;

const DEFAULT_SECONDS: u64 = 600;
/// Less than the time for which a CLI waits for one of our tools.
const MAX_SECONDS: u64 = 3000;
const CHUNK: usize = 64 << 10;
/// What a pipe can hold, and so the most that is left to read when its writer has ended.
const MAX_PIPE: usize = 1 << 20;

/// The error says why a command did not succeed.
type Ending = Result<(), String>;

/// A command that has been started. Dropping it ends the command.
pub struct Running {
    pub began: Instant,
    output: Arc<Mutex<Output>>,
    stop: watch::Sender<()>,
    ending: watch::Receiver<Option<Ending>>,
}

pub fn time_limit(seconds: Option<u64>) -> Duration {
    Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS))
}

impl Running {
    pub fn start(command: &str, directory: &Path, seconds: Option<u64>) -> Result<Self> {
        let (reader, writer) = io::pipe()?;
        let child = Command::new("bash")
            .args(["-c", command])
            .current_dir(directory)
            .envs([("NO_COLOR", "1"), ("TERM", "dumb"), ("GIT_TERMINAL_PROMPT", "0")])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run bash in {}", directory.display()))?;
        let group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;

        let output = Arc::<Mutex<Output>>::default();
        let ((stop, mut stopped), (end, ending)) = (watch::channel(()), watch::channel(None));
        let (kept, limit) = (output.clone(), time_limit(seconds));
        let keep =
            move |bytes: &[u8]| kept.lock().unwrap_or_else(PoisonError::into_inner).push(bytes);
        tokio::spawn(async move {
            let ending = tokio::select! {
                result = follow(child, group, reader, keep) => result.map_err(|error| error.to_string()),
                () = tokio::time::sleep(limit) => {
                    Err(format!("The command was stopped after {} s.", limit.as_secs()))
                }
                _ = stopped.changed() => Err("The command was stopped.".into()),
            };
            end.send_replace(Some(ending));
        });
        Ok(Self { began: Instant::now(), output, stop, ending })
    }

    pub fn stop(&self) {
        self.stop.send_replace(());
    }

    pub fn has_ended(&self) -> bool {
        self.ending.borrow().is_some()
    }

    pub async fn end(&self) -> Ending {
        let mut ending = self.ending.clone();
        let ending = ending.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        ending.unwrap_or(Err("The command was lost.".into()))
    }

    /// Waits for the end, and gives the rest of the output, as an error if the command has failed.
    pub async fn result(&self) -> Result<String> {
        match self.end().await {
            Ok(()) => Ok(self.take_output()),
            Err(reason) => bail!("{}\n{reason}", self.take_output()),
        }
    }

    /// The output since the last call.
    pub fn take_output(&self) -> String {
        std::mem::take(&mut *self.output.lock().unwrap_or_else(PoisonError::into_inner)).text()
    }
}

/// Hands the output to `keep` until the command exits.
async fn follow(
    mut child: Child,
    mut group: Group,
    mut reader: pipe::Receiver,
    keep: impl Fn(&[u8]),
) -> Result<()> {
    let mut chunk = vec![0; CHUNK];
    let mut is_open = true;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            read = reader.read(&mut chunk), if is_open => match read? {
                0 => is_open = false,
                length => keep(&chunk[..length]),
            },
        }
    };
    // What the command left behind goes on, and may hold the pipe open for good.
    group.0 = None;
    for _ in 0..MAX_PIPE / CHUNK {
        let Ok(length @ 1..) = rustix::io::read(&reader, &mut chunk[..]) else { break };
        keep(&chunk[..length]);
    }
    tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
    ensure!(status.success(), "The command failed ({status}).");
    Ok(())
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
