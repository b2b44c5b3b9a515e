//! The connections to every host, and the choice of transport.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::channel::{Carrier, Channel, SCRIPT_PATIENCE};
use super::native::{self, Connection, Refusal};
use super::question::Prompter;
use super::settings::Settings;
use super::{Asker, Destination, Failure, script, system};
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
    hosts: HashMap<Destination, Arc<tokio::sync::Mutex<Host>>>,
}

/// Locked for a whole login, so that panes that open together ask for one password.
#[derive(Default)]
struct Host {
    connections: Vec<Connection>,
    /// The user's own ControlMaster has gone silent, and is not ours to end.
    avoid_users_master: bool,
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

    fn host(&self, name: &Destination) -> (Options, Arc<tokio::sync::Mutex<Host>>) {
        let mut shared = self.shared();
        (shared.options.clone(), shared.hosts.entry(name.clone()).or_default().clone())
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
        let mut channel = host.lock().await.open(&options, name, asker).await?;
        let start = async {
            channel.input.write_all(&script::line(script)).await.map_err(Failure::lost)?;
            channel.facts().await
        };
        let facts = timeout(SCRIPT_PATIENCE, start).await.map_err(|_| Failure::silence())??;
        Ok((channel, facts))
    }

    /// Ends the connection under a channel that has gone silent, so that nothing else waits on it.
    pub async fn abandon(&self, name: &Destination, channel: &Channel) {
        let (options, host) = self.host(name);
        match &channel.carrier {
            Carrier::Native(lease) => lease.connection.close(),
            Carrier::System(_) => host.lock().await.abandon_masters(&options, name).await,
        }
    }
}

impl Host {
    async fn open(
        &mut self,
        options: &Options,
        name: &Destination,
        asker: &Asker,
    ) -> Result<Channel, Failure> {
        let marker = script::token();
        let (command, prompter) = (script::bootstrap(&marker), Prompter::open(asker)?);
        let greet = async |mut channel: Channel| {
            prompter.attend(channel.skip_to(&marker)).await.flatten().map(|()| channel)
        };

        self.connections.retain(Connection::is_open);
        for connection in &self.connections {
            match connection.open(&command).await {
                Ok(channel) => return greet(channel).await,
                Err(Refusal::Full) => {}
                Err(Refusal::Broken) => connection.close(),
            }
        }

        let settings = prompter.attend(Settings::resolve(options, name)).await??;
        let users_master = !self.avoid_users_master && !settings.get("controlpath").is_empty();
        let master = system::master(options, name).filter(|_| !users_master);
        if settings.suit_libssh2()
            && !master.as_ref().is_some_and(|master| master.exists())
            && let Some(connection) =
                prompter.attend(native::connect(options, &settings, &prompter)).await??
            && let Ok(channel) = connection.open(&command).await
        {
            self.connections.push(connection);
            return greet(channel).await;
        }

        let channel =
            system::open(options, name, &settings, master.as_deref(), &prompter, &command).await?;
        let mut greeted = greet(channel).await;
        match &mut greeted {
            Ok(Channel { carrier: Carrier::System(helper), .. }) => helper.whole_group = false,
            Err(failure) if *failure == Failure::silence() => {
                self.abandon_masters(options, name).await
            }
            _ => {}
        }
        greeted
    }

    async fn abandon_masters(&mut self, options: &Options, name: &Destination) {
        self.avoid_users_master = true;
        if let Some(master) = system::master(options, name).filter(|master| master.exists()) {
            system::end_master(options, name, &master).await;
        }
    }
}
