//! Running the user's own commands: `sh`, `pane pipe`, `notify.command`, the status bar's scripts and the
//! clipboard's tools.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::{Session, nearest_directory};
use crate::daemon::{OffLoop, off_loop, spawn_off_loop};
use crate::protocol::{MAX_TEXT, PaneId};
use crate::pty::{process, stand_in};

/// Of what a command prints for the status bar.
const MAX_OUTPUT: u64 = 64 << 10;

/// A shell command of the user's, with the session's variables.
pub struct UserCommand {
    session: Arc<Session>,
    command: Command,
    directory: PathBuf,
}

impl UserCommand {
    pub fn new(session: &Arc<Session>, script: &str) -> Self {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).env_clear().envs(&session.env.vars).stdin(Stdio::null());
        Self { session: session.clone(), command, directory: session.directory.clone() }
    }

    /// Makes it a pane's command. Without a directory on this machine it keeps the session's.
    pub fn for_pane(mut self, pane: PaneId, directory: Option<PathBuf>) -> Self {
        let mut variables = self.session.env.vars.clone();
        variables.extend(self.session.stand_in_variables(pane));
        stand_in::put_on_path(&mut variables, &self.session.files.runtime);
        self.command.envs(variables);
        let with_pane = self.env("SUPERTERM_PANE", &pane.to_string());
        Self { directory: directory.unwrap_or(with_pane.directory), ..with_pane }
    }

    /// Marks it as started by the user, and by no program, with a process group of its own.
    pub fn started_by_user(mut self) -> Self {
        self.command.process_group(0);
        self
    }

    /// Whether a process belongs to a command that has that mark. Nothing in a pane can: a pane has
    /// a session of processes to itself, and a script that a program asks for stays in our group.
    pub fn is_started_by_user(pid: u32) -> bool {
        let pair = process::find(pid).zip(process::find(std::process::id()));
        pair.is_some_and(|(it, server)| it.session == server.session && it.group != server.group)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Stdio>) -> Self {
        self.command.stdin(input);
        self
    }

    /// Runs it in the background. If it fails, the user is told under `name`.
    pub fn start(self, name: String) -> JoinHandle<()> {
        let Self { session, mut command, directory } = self;
        let find = move |off_loop: &OffLoop| Ok(nearest_directory(&directory, off_loop));
        tokio::spawn(async move {
            let run = async {
                command.current_dir(off_loop(find).await?);
                succeed(spawn_quietly(command).await?).await
            };
            if let Err(error) = run.await.with_context(|| format!("{name} failed")) {
                session.report(error);
            }
        })
    }

    /// Runs it to its end, and gives its exit status, with what it has printed if that is wanted.
    pub async fn finish(self, wants_output: bool) -> Result<(u8, String)> {
        let Self { mut command, directory, .. } = self;
        let output = if wants_output { Stdio::piped() } else { Stdio::null() };
        command.stdout(output).stderr(Stdio::null());
        command.current_dir(
            off_loop(move |off_loop| Ok(nearest_directory(&directory, off_loop))).await?,
        );
        let mut child = spawn_off_loop(command).await?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_TEXT as u64).read_to_end(&mut output).await?;
        }
        let status = child.wait().await?.code().map_or(1, |code| code as u8);
        Ok((status, String::from_utf8_lossy(&output).into()))
    }

    /// The last line that it prints. If that is given up, it ends, with all that it has started.
    pub async fn last_line(self) -> Result<String> {
        let Self { mut command, directory, .. } = self;
        command.stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).kill_on_drop(true);
        command.current_dir(
            off_loop(move |off_loop| Ok(nearest_directory(&directory, off_loop))).await?,
        );
        let mut group = Group(spawn_off_loop(command).await?);
        let mut output = Vec::new();
        let stdout = group.0.stdout.take().context("it has no output")?;
        stdout.take(MAX_OUTPUT).read_to_end(&mut output).await?;
        group.0.wait().await?;
        Ok(String::from_utf8_lossy(&output).trim_end().lines().last().unwrap_or_default().into())
    }
}

/// The leader of a process group. Until it has been waited for, dropping it ends the group.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

/// Runs a program on `input`, to its end.
pub async fn run_quietly(mut command: Command, input: &[u8]) -> Result<()> {
    command.stdin(Stdio::piped());
    let mut child = spawn_quietly(command).await?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input).await.ok();
    }
    succeed(child).await
}

/// It may leave a daemon behind, so nothing waits for its output.
async fn spawn_quietly(mut command: Command) -> Result<Child> {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    Ok(spawn_off_loop(command).await?)
}

async fn succeed(mut child: Child) -> Result<()> {
    let status = child.wait().await?;
    ensure!(status.success(), "{status}");
    Ok(())
}
