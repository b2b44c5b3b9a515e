//! The way to every host.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::channel::{Channel, SCRIPT_PATIENCE};
use super::host::Host;
use super::link::Target;
use super::{Asker, Destination, Failure, script};
use crate::pty::env::Env;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub config_file: Option<PathBuf>,
    /// The whole environment of `ssh`.
    pub env: Env,
    /// Our own binary.
    pub exe: PathBuf,
    /// A private directory for sharing connections of `ssh`; None shares none.
    pub sockets: Option<PathBuf>,
}

impl Options {
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub(super) fn ssh(&self) -> Command {
        let mut ssh = self.command("ssh");
        if let Some(file) = &self.config_file {
            ssh.arg("-F").arg(file);
        }
        ssh
    }

    pub fn home(&self) -> PathBuf {
        self.env.get(OsStr::new("HOME")).map(PathBuf::from).unwrap_or_default()
    }
}

/// Does nothing, and holds nothing, until it is used.
#[derive(Clone, Default)]
pub struct Client(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    options: Options,
    hosts: HashMap<Destination, Arc<Host>>,
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Client {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For connections made from now on.
    pub fn configure(&self, options: Options) {
        self.shared().options = options;
    }

    fn host(&self, name: &Destination) -> (Options, Arc<Host>) {
        let mut shared = self.shared();
        let new = || Arc::new(Host::new(name.clone()));
        (shared.options.clone(), shared.hosts.entry(name.clone()).or_insert_with(new).clone())
    }

    /// Runs `script` in the host's `sh`, after `assets/remote/common.sh`, until it says `ready`.
    /// Gives what it said before that, and its streams from there on.
    pub async fn exec(
        &self,
        name: &Destination,
        script: &str,
        asker: &Asker,
    ) -> Result<(Channel, Vec<Vec<String>>), Failure> {
        let (options, host) = self.host(name);
        let mut channel = host.open(&options, Target::Shell, asker).await?;
        let remote_command = channel.remote_command.as_deref().unwrap_or_default();
        let line =
            script::line(&(script::variables(&[("remote_command", remote_command)]) + script));
        let start = async {
            channel.input.write_all(&line).await.map_err(Failure::lost)?;
            channel.facts().await
        };
        let facts = timeout(SCRIPT_PATIENCE, start).await.map_err(|_| Failure::silence())??;
        Ok((channel, facts))
    }

    /// A channel to a port on the host's loopback.
    pub(super) async fn reach(&self, name: &Destination, port: u16) -> Result<Channel, Failure> {
        let (options, host) = self.host(name);
        host.open(&options, Target::Port(port), &Asker::nobody()).await
    }

    /// Ends the connection under a channel that has gone silent, so that nothing else waits on it.
    pub async fn abandon(&self, name: &Destination, channel: &Channel) {
        let (options, host) = self.host(name);
        if let Some((claim, link)) = channel.claim.as_ref().zip(channel.link.as_ref()) {
            host.abandon(&claim.line, link, &options).await;
        }
    }
}
