//! Running a check or a setup command, so that nothing of it outlives its end.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::{self, MissedTickBehavior};

use super::ports::{Ports, Turn};
use super::{Env, surroundings};
use crate::agent::confine::{Confiner, Grant, Hindrance, Means, Network, tell_guard};
use crate::git::guard::Guard;
use crate::protocol::run::Permission;

/// The end of the output is kept.
const KEPT: usize = 256 << 10;
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// The check that has the ports may be in another session, which tells us nothing.
const ASK_FOR_PORTS_EVERY: Duration = Duration::from_millis(50);
const WAITING: &str = "Waiting for another check of this project to end.";

#[derive(Clone)]
pub struct Script {
    /// For `sh -c`.
    pub text: String,
    pub directory: PathBuf,
    pub env: Env,
    /// None for a command of the user's that runs no code of an agent's.
    pub confinement: Option<Confinement>,
    /// Whether it may listen on ports, and so must be kept from the project's other checks.
    pub needs_ports: bool,
    pub time_limit: Duration,
    pub superterm: PathBuf,
}

/// Holds a script as a `workspace` run is held, as far as the system can.
#[derive(Clone)]
pub struct Confinement {
    /// The checkout that it may write, which holds its directory.
    pub root: PathBuf,
    pub grant: Grant,
    pub means: Means,
}

/// How a script that could be started has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    pub end: End,
    pub output: String,
    /// What confinement refused to a script that failed, with the way to allow it.
    pub refusal: Option<Hindrance>,
    /// Why it may have read the user's checkout in the place of the worktree.
    pub doubt: Option<Hindrance>,
    /// What it left for git to execute, in words.
    pub undone: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    TimedOut(Duration),
    Stopped,
}

impl std::fmt::Display for End {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exit status {code}"),
            Self::TimedOut(limit) => write!(formatter, "timed out after {} s", limit.as_secs()),
            Self::Stopped => formatter.write_str("stopped"),
        }
    }
}

impl Finished {
    fn stopped() -> Self {
        let output = String::new();
        Self { end: End::Stopped, output, refusal: None, doubt: None, undone: Vec::new() }
    }

    /// An error unless it exited with 0.
    pub fn success(self) -> Result<()> {
        ensure!(self.end == End::Exited(0), self.end);
        Ok(())
    }
}

impl Script {
    /// `show` is given the output so far, at intervals and at the end. It stops when the other
    /// half of `stop` is dropped. An error means that it could not be started.
    ///
    /// While another check of the project has the machine's ports, a check first tries a network of
    /// its own. A failure there may be that network's fault, so it then runs again in its turn.
    pub async fn run(
        self,
        mut stop: oneshot::Receiver<()>,
        show: impl Fn(String),
    ) -> Result<Finished> {
        let script = self.clone();
        let Some((ports, has_namespaces)) = spawn_blocking(move || script.ports()).await?? else {
            return self.run_once(&mut stop, &show).await;
        };
        let ask = || {
            let ports = ports.clone();
            spawn_blocking(move || ports.ask())
        };
        let mut turn = ask().await??;
        let mut undone = Vec::new();
        if let Turn::Taken { users } = &turn {
            if has_namespaces {
                match self.in_own_network(users).run_once(&mut stop, &show).await {
                    Ok(finished) if matches!(finished.end, End::Exited(0) | End::Stopped) => {
                        return Ok(finished);
                    }
                    Ok(finished) => undone = finished.undone,
                    Err(error) => tracing::warn!("a check in its own network: {error:#}"),
                }
            }
            show(WAITING.into());
        }
        let _lock = loop {
            if let Turn::Ours(lock) = turn {
                break lock;
            }
            if time::timeout(ASK_FOR_PORTS_EVERY, &mut stop).await.is_ok() {
                show(String::new());
                return Ok(Finished { undone, ..Finished::stopped() });
            }
            turn = ask().await??;
        };
        let mut finished = self.run_once(&mut stop, &show).await?;
        finished.undone.splice(..0, undone);
        Ok(finished)
    }

    /// The ports that it shares, and whether it can have a network of its own. This blocks.
    fn ports(&self) -> Result<Option<(Ports, bool)>> {
        let Some(Confinement { root, grant, means }) =
            self.confinement.as_ref().filter(|_| self.needs_ports)
        else {
            return Ok(None);
        };
        let has_namespaces = means.tried_for(root, &self.superterm).is_ok_and(|it| it.namespaces);
        // A network that is not open is one of its own already.
        if has_namespaces && grant.network != Network::Open {
            return Ok(None);
        }
        Ok(Some((Ports::of(root, &grant.state_directory(&self.env)?)?, has_namespaces)))
    }

    /// With a loopback to itself, to which the `users` ports are forwarded, and a proxy to the web.
    fn in_own_network(&self, users: &[u16]) -> Self {
        let mut script = self.clone();
        if let Some(Confinement { grant, .. }) = &mut script.confinement {
            grant.network = Network::Closed;
            grant.hosts = users.iter().map(|port| format!("localhost:{port}")).collect();
            grant.hosts.push("*".into());
        }
        script
    }

    async fn run_once(
        self,
        stop: &mut oneshot::Receiver<()>,
        show: &impl Fn(String),
    ) -> Result<Finished> {
        let (script, confiner, guard) = spawn_blocking(move || self.prepare()).await??;
        let mut supervision = confiner.supervision();
        tell_guard(&mut supervision, guard.as_ref());
        let ended = script.execute(supervision, &confiner, stop, show).await;
        let conclude = move || {
            let undone =
                guard.into_iter().flat_map(Guard::finish).map(|it| it.to_string()).collect();
            let (end, output) = ended?;
            let policy = confiner.policy();
            let refusal =
                policy.filter(|_| end != End::Exited(0)).and_then(|it| it.refusal(&output));
            let doubt = policy.and_then(|policy| policy.doubt(&output));
            Ok(Finished { end, output, refusal, doubt, undone })
        };
        spawn_blocking(conclude).await?
    }

    /// This blocks.
    fn prepare(mut self) -> Result<(Self, Confiner, Option<Guard>)> {
        let (root, permission, mut grant, means) = match self.confinement.take() {
            Some(Confinement { root, grant, means }) => (root, Permission::Workspace, grant, means),
            None => (self.directory.clone(), Permission::Full, Grant::default(), Means::NONE),
        };
        let root =
            root.canonicalize().with_context(|| format!("cannot start in {}", root.display()))?;
        if let Some(worktree) = surroundings::fit(&root, &mut grant, &mut self.env)? {
            self.text = worktree.relocate(&self.text);
        }
        let mut guard = match permission {
            Permission::Workspace => surroundings::guard(&root, &mut grant, &self.env)?,
            _ => None,
        };
        let confiner = Confiner::new(&root, permission, &grant, &self.env, means, &self.superterm)?;
        surroundings::spare_what_is_protected(guard.as_mut(), confiner.policy());
        // A script that is approved to run unconfined still gets no key.
        if let Some(policy) = confiner.policy() {
            self.env
                .retain(|name, value| policy.means.confines() || !policy.withholds(name, value));
        }
        Ok((self, confiner, guard))
    }

    async fn execute(
        self,
        supervision: Vec<OsString>,
        confiner: &Confiner,
        stop: &mut oneshot::Receiver<()>,
        show: impl Fn(String),
    ) -> Result<(End, String)> {
        let mut words = [supervision, confiner.prefix().unwrap_or_default()].concat();
        // Standard error is the supervisor's line to us, so the script's joins its output.
        let shell = ["/bin/sh", "-c", r#"exec /bin/sh -c -- "$0" 2>&1"#, &self.text];
        words.extend(shell.map(OsString::from));
        let mut command = Command::new(&words[0]);
        (command.args(&words[1..]).current_dir(&self.directory))
            .env_clear()
            .envs(&self.env)
            .env("TMPDIR", confiner.scratch())
            .env("PWD", &self.directory)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = spawn_blocking(move || command.spawn())
            .await?
            .with_context(|| format!("cannot start in {}", self.directory.display()))?;
        let (mut stdout, mut stderr) =
            child.stdout.take().zip(child.stderr.take()).context("no pipe")?;

        let (mut output, mut dropped, mut is_shown) = (Vec::with_capacity(KEPT), 0, true);
        let mut progress = time::interval(PROGRESS_EVERY);
        progress.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut limit = std::pin::pin!(time::sleep(self.time_limit));
        let cut_short = loop {
            tokio::select! {
                read = stdout.read_buf(&mut output) => {
                    if read? == 0 {
                        break None;
                    }
                    is_shown = false;
                    if output.len() > 2 * KEPT {
                        dropped += output.drain(..output.len() - KEPT).len();
                    }
                }
                _ = progress.tick(), if !is_shown => {
                    show(readable(&output, dropped));
                    is_shown = true;
                }
                () = &mut limit => break Some(End::TimedOut(self.time_limit)),
                _ = &mut *stop => break Some(End::Stopped),
            }
        };
        // Only the wrappers write there, to say why the script was not started.
        let mut complaint = String::new();
        if cut_short.is_none() {
            stderr.read_to_string(&mut complaint).await?;
        }
        drop((stdout, stderr));
        let status = child.wait().await?;
        ensure!(
            status.success() || !complaint.starts_with("superterm: "),
            complaint.trim().to_owned()
        );
        let output = readable(&output, dropped);
        show(output.clone());
        Ok((cut_short.unwrap_or(End::Exited(status.code().unwrap_or(-1))), output))
    }
}

/// Without colours, and with only the last state of a line that was redrawn.
fn readable(output: &[u8], dropped: usize) -> String {
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(output)).to_string();
    let lines = text.lines().map(|line| line.rsplit('\r').find(|it| !it.is_empty()).unwrap_or(""));
    let notice = (dropped > 0).then(|| format!("[the first {dropped} bytes are not kept]"));
    notice.as_deref().into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn output_loses_its_colours_and_redrawn_lines() {
        let output = b"\x1b[31mred\x1b[m\r\n10%\r99%\r\n\x1b]52;c;eA==\x07end\xff";
        assert_eq!(super::readable(output, 0), "red\n99%\nend\u{fffd}");
        assert_eq!(super::readable(b"x", 7), "[the first 7 bytes are not kept]\nx");
    }
}
