//! What every run and script gets from the settings, in a session and in the Super-agent alike.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::channel::Channel;
use super::script::{Confinement, Script};
use super::{Env, McpServer, Spec};
use crate::agent::catalog::Agent;
use crate::agent::confine::{Grant, Means};
use crate::config::Config;
use crate::daemon::Binary;
use crate::store::Paths;

/// With these, a command would reach a session and pass for one of its panes.
const WITHHELD: [&str; 3] = ["SUPERTERM_SESSION", "SUPERTERM_SOCKET", "SUPERTERM_PANE"];

#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    pub config: &'a Config,
    pub paths: &'a Paths,
    pub binary: &'a Binary,
}

impl Launcher<'_> {
    /// A fresh, unattended `workspace` run, whose CLI keeps its conversation in `state`.
    pub fn spec(self, agent: Agent, directory: PathBuf, env: Env, state: PathBuf) -> Spec {
        let usual = Spec::new(agent, directory, without_session(env), state, self.binary.path());
        Spec {
            grant: Grant { network: usual.grant.network, ..self.grant(&usual.directory) },
            stall_timeout: Duration::from_secs(self.config.stall_seconds.get().into()),
            ..usual
        }
    }

    /// A setup command, or a check that is confined to the checkout `confined_to`.
    pub fn script(
        self,
        text: String,
        directory: PathBuf,
        env: Env,
        confined_to: Option<PathBuf>,
    ) -> Script {
        let confine =
            |root: PathBuf| Confinement { grant: self.grant(&root), root, means: Means::allowed() };
        Script {
            text,
            directory,
            env: without_session(env),
            needs_ports: confined_to.is_some(),
            confinement: confined_to.map(confine),
            time_limit: Duration::from_secs(self.config.handoff.check_seconds.get().into()),
            superterm: self.binary.path(),
        }
    }

    fn grant(self, directory: &Path) -> Grant {
        Grant::of(self.config, self.paths, directory)
    }
}

/// Takes out the variables that lead to a session.
pub fn without_session(mut env: Env) -> Env {
    env.retain(|name, _| !WITHHELD.iter().any(|withheld| name == withheld));
    env
}

type OpenChannel = Box<dyn FnOnce(&Path) -> Result<Channel> + Send>;

/// Our own MCP tools for one run, over a channel that speaks for it alone.
pub struct Tools {
    server: &'static str,
    /// Of our binary. The channel's directory follows them.
    args: Vec<String>,
    directory: PathBuf,
    open: OpenChannel,
}

impl Tools {
    pub fn new<Call, Answer>(
        server: &'static str,
        args: &[&str],
        directory: PathBuf,
        answer: impl Fn(Call) -> Answer + Send + 'static,
    ) -> Self
    where
        Call: DeserializeOwned + Send + 'static,
        Answer: Future<Output = Result<String>> + Send + 'static,
    {
        let args = args.iter().map(|&arg| arg.into()).collect();
        let open = Box::new(|directory: &Path| Channel::open(directory, answer));
        Self { server, args, directory, open }
    }

    /// Adds them to the run. They are there until the channel is dropped. This blocks.
    pub(super) fn offer(mut self, spec: &mut Spec) -> Result<Channel> {
        let channel = (self.open)(&self.directory)?;
        self.args.push(self.directory.to_string_lossy().into());
        spec.channels.push(channel.fifo.clone());
        spec.mcp_servers.push(McpServer {
            name: self.server.into(),
            command: spec.superterm.to_string_lossy().into(),
            args: self.args,
            env: BTreeMap::new(),
        });
        Ok(channel)
    }
}
