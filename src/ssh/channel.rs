//! A script running on a host, whichever transport carries it.

use std::mem::replace;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::lines::Claim;
use super::link::Link;
use super::{Cause, Failure, native, script};

/// How much of the end of standard error is kept.
const TAIL: usize = 4096;
/// More than any banner or list of ours.
const MAX_PREAMBLE: u64 = 4 << 20;
/// An upload fails if this much does not go out in the time that a script is given.
const UPLOAD_PIECE: usize = 32 << 10;
/// For a script to get ready. It may have to start the user's login shell.
pub(super) const SCRIPT_PATIENCE: Duration = Duration::from_secs(30);

pub type Input = Box<dyn AsyncWrite + Send + Sync + Unpin>;
pub type Output = BufReader<Box<dyn AsyncRead + Send + Sync + Unpin>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Native,
    System,
}

impl Transport {
    pub fn name(self) -> &'static str {
        if self == Self::Native { "libssh2" } else { "ssh" }
    }
}

/// Dropping it closes the script's three streams.
pub struct Channel {
    pub input: Input,
    pub output: Output,
    pub errors: Errors,
    /// What the user's settings have `ssh` run in place of a shell. The script runs outside it.
    pub remote_command: Option<String>,
    pub(super) carrier: Carrier,
    pub(super) link: Option<Arc<Link>>,
    pub(super) claim: Option<Claim>,
}

pub(super) enum Carrier {
    Native { _lease: native::Lease },
    System(Helper),
}

impl Channel {
    pub(super) fn new(
        input: impl AsyncWrite + Send + Sync + Unpin + 'static,
        output: impl AsyncRead + Send + Sync + Unpin + 'static,
        errors: Errors,
        carrier: Carrier,
    ) -> Self {
        Self {
            input: Box::new(input),
            output: BufReader::new(Box::new(output)),
            errors,
            remote_command: None,
            carrier,
            link: None,
            claim: None,
        }
    }

    pub(super) fn set_link(&mut self, link: Arc<Link>) {
        self.remote_command = link.settings.remote_command();
        self.link = Some(link);
    }

    pub fn transport(&self) -> Transport {
        match self.carrier {
            Carrier::Native { .. } => Transport::Native,
            Carrier::System(_) => Transport::System,
        }
    }

    /// For a script that reads one more line, as the bootstrap does, and then says `ready` again.
    pub async fn go_on(&mut self, text: &str) -> Result<(), Failure> {
        self.input.write_all(&script::encode(text)).await.map_err(Failure::lost)?;
        timeout(SCRIPT_PATIENCE, self.facts()).await.map_err(|_| Failure::silence())?.map(drop)
    }

    /// For a script that reads these bytes, and then says `ready` again. Gives what it said.
    pub async fn upload(&mut self, bytes: &[u8]) -> Result<Vec<Vec<String>>, Failure> {
        for piece in bytes.chunks(UPLOAD_PIECE) {
            let written = timeout(SCRIPT_PATIENCE, self.input.write_all(piece)).await;
            written.map_err(|_| Failure::silence())?.map_err(Failure::lost)?;
        }
        timeout(SCRIPT_PATIENCE, self.facts()).await.map_err(|_| Failure::silence())?
    }

    /// The channel stays open for as long as it is kept.
    pub fn take_streams(&mut self) -> (Input, Output) {
        let empty: Output = BufReader::new(Box::new(tokio::io::empty()));
        (replace(&mut self.input, Box::new(tokio::io::sink())), replace(&mut self.output, empty))
    }

    /// Reads past whatever a login prints, up to the line `marker`.
    pub(super) async fn skip_to(&mut self, marker: &str) -> Result<(), Failure> {
        let mut preamble = (&mut self.output).take(MAX_PREAMBLE);
        let (mut line, mut last) = (Vec::new(), Vec::new());
        while preamble.read_until(b'\n', &mut line).await.map_err(Failure::lost)? > 0 {
            if line.trim_ascii() == marker.as_bytes() {
                return Ok(());
            }
            last = std::mem::take(&mut line);
        }
        // An account without a shell says so on standard output.
        Err(self.explain_end(&String::from_utf8_lossy(&last)).await)
    }

    /// The facts that the script states before it says `ready`; see `assets/remote/common.sh`.
    pub(super) async fn facts(&mut self) -> Result<Vec<Vec<String>>, Failure> {
        let (mut facts, mut left) = (Vec::new(), MAX_PREAMBLE);
        loop {
            let mut line = Vec::new();
            let read = (&mut self.output).take(left).read_until(b'\n', &mut line).await;
            left -= read.map_err(Failure::lost)? as u64;
            if line.is_empty() {
                return Err(self.explain_end("").await);
            }
            let words = script::words(&line);
            let cause = match words.first().map_or("", String::as_str) {
                "ready" => return Ok(facts),
                "no-tmux" => Cause::NoTmux,
                "old-tmux" => Cause::OldTmux,
                "no-directory" => Cause::NoDirectory,
                "gone" => Cause::Gone,
                "adopted" => Cause::Adopted,
                "refused" => Cause::Refused,
                "failed" => Cause::Setup,
                _ => {
                    facts.push(words);
                    continue;
                }
            };
            return Err(Failure::new(cause, words[1..].join(" ")));
        }
    }

    async fn explain_end(&mut self, last_output: &str) -> Failure {
        if let Carrier::System(helper) = &mut self.carrier {
            helper.finish().await;
        }
        Failure::of_ssh(&format!("{}\n{last_output}", self.errors.text()))
    }
}

/// The end of what a channel wrote to standard error.
#[derive(Clone)]
pub struct Errors(Arc<Mutex<(Vec<u8>, Instant)>>);

impl Errors {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new((Vec::new(), Instant::now()))))
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<u8>, Instant)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// NUL is a sign of life, and no text.
    pub(super) fn push(&self, bytes: &[u8]) {
        let (tail, heard) = &mut *self.lock();
        tail.extend(bytes.iter().filter(|byte| **byte != 0));
        tail.drain(..tail.len().saturating_sub(TAIL));
        *heard = Instant::now();
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.lock().0).into()
    }

    pub fn last_heard(&self) -> Instant {
        self.lock().1
    }
}

/// An `ssh` or a proxy on this machine. Dropping it ends it.
pub(super) struct Helper {
    pub child: Child,
    pub errors: Errors,
    /// Also ends its own helpers. Off once a shared connection may depend on them.
    pub whole_group: bool,
    reader: JoinHandle<()>,
}

impl Helper {
    pub async fn spawn(mut command: Command) -> Result<Self, Failure> {
        command.stderr(std::process::Stdio::piped()).process_group(0);
        let mut child = crate::daemon::spawn_off_loop(command).await?;
        let (errors, stderr) = (Errors::new(), child.stderr.take());
        let tail = errors.clone();
        let reader = tokio::spawn(async move {
            let (Some(mut stderr), mut chunk) = (stderr, [0; 1024]) else { return };
            while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
                tail.push(&chunk[..count]);
            }
        });
        Ok(Self { child, errors, whole_group: true, reader })
    }

    /// Gives it a moment to say why it stopped.
    pub async fn finish(&mut self) {
        if !self.reader.is_finished() {
            timeout(Duration::from_secs(1), &mut self.reader).await.ok();
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let group = self.child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
        if let Some(group) = group.filter(|_| self.whole_group) {
            rustix::process::kill_process_group(group, Signal::KILL).ok();
        }
    }
}
