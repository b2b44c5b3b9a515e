//! A CLI's process, under the supervisor that ends whatever it started.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::sleep_until;

use super::Env;
use crate::ssh::pane::SILENCE;
use crate::ssh::{Channel, Input, Output};

const MAX_LINE: usize = 64 << 20;
/// How much of the end of standard error is kept, to explain a crash.
const STDERR_TAIL: usize = 2000;

/// Dropping it closes standard error, which tells the supervisor to end everything.
pub struct Process {
    keeper: Keeper,
    stdin: Option<Input>,
    stdout: Output,
    stderr: Option<ChildStderr>,
    unwritten: VecDeque<u8>,
    closing: bool,
    line: Vec<u8>,
    complaints: Vec<u8>,
    /// Of a CLI on a host, once the script there has told it.
    status_on_host: Option<ExitStatus>,
}

/// How a CLI's process came to its end.
pub enum Ending {
    /// The status is None if it cannot be had.
    Exited(Option<ExitStatus>),
    /// The output from its host stopped before the script there had told of an exit.
    LinkLost,
}

enum Keeper {
    Supervisor(Child),
    /// `assets/remote/run.sh` supervises.
    Host(Channel),
}

impl Process {
    pub fn spawn(
        supervision: &[OsString],
        command: &[OsString],
        directory: &Path,
        env: &Env,
    ) -> io::Result<Self> {
        let mut supervisor = Command::new(&supervision[0])
            .args(supervision[1..].iter().chain(command))
            .current_dir(directory)
            .env_clear()
            .envs(env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdout = supervisor.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stdin = supervisor.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stdout: Output = BufReader::with_capacity(64 << 10, Box::new(stdout));
        let stderr = supervisor.stderr.take();
        Ok(Self { stderr, ..Self::new(Keeper::Supervisor(supervisor), Box::new(stdin), stdout) })
    }

    pub fn remote(mut channel: Channel) -> Self {
        let (stdin, stdout) = channel.take_streams();
        Self::new(Keeper::Host(channel), stdin, stdout)
    }

    fn new(keeper: Keeper, stdin: Input, stdout: Output) -> Self {
        Self {
            keeper,
            stdin: Some(stdin),
            stdout,
            stderr: None,
            unwritten: VecDeque::new(),
            closing: false,
            line: Vec::new(),
            complaints: Vec::new(),
            status_on_host: None,
        }
    }

    /// The channel to a host that has stopped giving signs of life.
    pub fn silent_channel(&self) -> Option<&Channel> {
        let Keeper::Host(channel) = &self.keeper else { return None };
        Some(channel).filter(|channel| channel.errors.last_heard().elapsed() >= SILENCE)
    }

    /// Queues a message, which goes out while [`Self::next`] is awaited.
    pub fn send(&mut self, message: &Value) {
        if self.stdin.is_some() {
            self.unwritten.extend(format!("{message}\n").as_bytes());
        }
    }

    /// Closes standard input after what is queued. The CLIs take that as the request to exit.
    pub fn close_input(&mut self) {
        self.closing = true;
    }

    /// The next line of JSON, or `None` at the end of the output. It can be cancelled.
    pub async fn next(&mut self) -> io::Result<Option<Value>> {
        let mut chunk = [0; 1024];
        loop {
            if let Some(mut stdin) =
                self.stdin.take_if(|_| self.closing && self.unwritten.is_empty())
            {
                stdin.shutdown().await.ok();
            }
            let last_heard = match &self.keeper {
                Keeper::Host(channel) => Some(channel.errors.last_heard()),
                Keeper::Supervisor(_) => None,
            };
            let silence = async {
                sleep_until(last_heard? + SILENCE).await;
                Some(())
            };
            let mut stdout = (&mut self.stdout).take((MAX_LINE + 1 - self.line.len()) as u64);
            let write =
                async { self.stdin.as_mut()?.write(self.unwritten.as_slices().0).await.ok() };
            let complain = async {
                self.stderr.as_mut()?.read(&mut chunk).await.ok().filter(|count| *count > 0)
            };
            tokio::select! {
                biased;
                Some(count) = write, if !self.unwritten.is_empty() => drop(self.unwritten.drain(..count)),
                read = stdout.read_until(b'\n', &mut self.line) => {
                    if read? == 0 && self.line.is_empty() {
                        return Ok(None);
                    }
                    let line = std::mem::take(&mut self.line);
                    if line.len() > MAX_LINE {
                        return Err(io::Error::other(format!("it wrote a line of over {} MiB", MAX_LINE >> 20)));
                    }
                    if let Some(message) = parse(&line) {
                        return Ok(Some(message));
                    }
                    self.status_on_host = told_status(&line).or(self.status_on_host);
                }
                Some(count) = complain => self.keep(&chunk[..count]),
                Some(()) = silence => if self.silent_channel().is_some() {
                    return Err(io::Error::other("its host does not answer"));
                },
            }
        }
    }

    /// Ends whatever still runs, and waits until it is gone. Gives the CLI's last complaints too.
    pub async fn end(mut self) -> (Ending, String) {
        if let Some(pipe) = self.stderr.take().and_then(|stderr| stderr.into_owned_fd().ok()) {
            // The pipe may still hold the reason for a crash.
            let mut rest = vec![0; rustix::io::ioctl_fionread(&pipe).unwrap_or(0) as usize];
            let count = if rest.is_empty() {
                0
            } else {
                rustix::io::read(&pipe, &mut rest[..]).unwrap_or(0)
            };
            self.keep(&rest[..count]);
        }
        let ending = match &mut self.keeper {
            Keeper::Supervisor(supervisor) => Ending::Exited(supervisor.wait().await.ok()),
            Keeper::Host(channel) => {
                let complaints = channel.errors.text();
                self.keep(complaints.as_bytes());
                self.status_on_host.map_or(Ending::LinkLost, |status| Ending::Exited(Some(status)))
            }
        };
        (ending, String::from_utf8_lossy(&self.complaints).trim().to_owned())
    }

    fn keep(&mut self, complaint: &[u8]) {
        self.complaints.extend(complaint);
        self.complaints.drain(..self.complaints.len().saturating_sub(STDERR_TAIL));
    }
}

/// The status in the last line that `assets/remote/run.sh` writes.
fn told_status(line: &[u8]) -> Option<ExitStatus> {
    let code: u8 =
        str::from_utf8(line).ok()?.strip_prefix("superterm-exit ")?.trim().parse().ok()?;
    Some(ExitStatus::from_raw(i32::from(code) << 8))
}

/// A CLI written in JavaScript can cut a string inside a character. JSON allows the half that is
/// left, and Rust does not; losing the line could lose the end of a turn.
fn parse(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line).ok().or_else(|| {
        let text = String::from_utf8_lossy(line);
        let mended = text.split("\\\\").map(|piece| {
            let mut parts = piece.split("\\ud");
            let head = parts.next().unwrap_or_default().to_owned();
            parts.fold(head, |done, part| match part.split_at_checked(3) {
                Some((digits, rest)) if digits >= "800" => done + "\u{fffd}" + rest,
                _ => done + "\\ud" + part,
            })
        });
        serde_json::from_str(&mended.collect::<Vec<_>>().join("\\\\")).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn half_a_character_does_not_lose_the_line() {
        assert_eq!(parse(br#""a\ud83d \\ud83d \ud55c""#).unwrap(), "a\u{fffd} \\ud83d 한");
        assert_eq!(parse(b"Loading..."), None);
    }
}
