//! Everything that decides how a run starts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::agent::catalog::{Agent, WiringKind};
use crate::agent::confine::{Grant, Means, Network};
use crate::protocol::run::Permission;
pub use crate::pty::env::Env;

#[derive(Clone, Debug)]
pub struct Spec {
    pub agent: Agent,
    /// By default the conversation's own, else the CLI's.
    pub model: Option<String>,
    pub directory: PathBuf,
    pub permission: Permission,
    pub start: Start,
    /// The whole environment; nothing is inherited.
    pub env: Env,
    /// Their tools are called without approval, whatever the permission.
    pub mcp_servers: Vec<McpServer>,
    /// What its commands may do besides working in the directory.
    pub grant: Grant,
    /// FIFOs that it may write whatever the permission, for an MCP server that is confined with it.
    pub channels: Vec<PathBuf>,
    /// False leaves it only the tools of `mcp_servers`. It needs `read-only`, and an agent that is
    /// declared as ACP is then only confined.
    pub own_tools: bool,
    /// Private to this run. It holds the conversation, so a resume needs the same one.
    pub state: PathBuf,
    /// Whether anybody can answer approvals.
    pub attended: bool,
    /// Whether a turn ends with `more` while a command that moved for a message still runs, so that
    /// the answer to that message does not pass for the result.
    pub awaits_moved: bool,
    /// In US dollars. A CLI that reports its cost only after a turn ends the turn when this is spent.
    pub cost_limit: Option<f64>,
    /// How long the model may be silent. A running tool or an open approval is not silence.
    pub stall_timeout: Duration,
    /// Our own binary.
    pub superterm: PathBuf,
    /// The mechanisms to confine with, as far as they work here.
    pub means: Means,
    /// Whether it fails at once if it could run no command, for want of confinement.
    pub needs_commands: bool,
    /// The user's directory that its work is about, where `directory` may be apart from that.
    pub about: Option<PathBuf>,
    /// Tells, by name and value, a variable that the CLI's settings must not bring back into `env`.
    pub withholds: fn(&str, &str) -> bool,
    /// The machine that it runs on, if not this one. `directory` is then a path there.
    pub remote: Option<super::Remote>,
}

impl Spec {
    /// A fresh, unattended `workspace` run.
    pub fn new(
        agent: Agent,
        directory: PathBuf,
        env: Env,
        state: PathBuf,
        superterm: PathBuf,
    ) -> Self {
        let network = usual_network(agent.wiring);
        Self {
            agent,
            model: None,
            directory,
            permission: Permission::default(),
            start: Start::Fresh,
            env,
            mcp_servers: Vec::new(),
            grant: Grant { network, ..Grant::default() },
            own_tools: true,
            channels: Vec::new(),
            state,
            attended: false,
            awaits_moved: false,
            cost_limit: None,
            stall_timeout: Duration::from_secs(600),
            superterm,
            means: Means::allowed(),
            needs_commands: false,
            about: None,
            withholds: |_, _| false,
            remote: None,
        }
    }

    /// Whether it is of no use without its MCP servers, as one that acts or reports only through them.
    pub(in crate::agent) fn needs_servers(&self) -> bool {
        !self.mcp_servers.is_empty() && (self.needs_commands || !self.own_tools)
    }

    /// The MCP servers by name, each as `extra` plus its command, arguments and environment.
    pub(in crate::agent) fn mcp_table(&self, extra: Value) -> Map<String, Value> {
        let entry = |server: &McpServer| {
            let mut entry = extra.clone();
            entry["command"] = json!(server.command);
            entry["args"] = json!(server.args);
            entry["env"] = json!(server.env);
            (server.name.clone(), entry)
        };
        self.mcp_servers.iter().map(entry).collect()
    }
}

/// What an agent's commands reach in a pane with its default settings, and so in a run.
pub fn usual_network(wiring: WiringKind) -> Network {
    wiring.cli().map_or(Network::Open, |cli| cli.run_profile().network)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Fresh,
    /// Goes on with a conversation that a run with the same state directory began.
    Resume(String),
    /// Starts a new conversation from the last finished turn of another, which stays untouched.
    Fork {
        conversation: String,
        /// The state directory of the run that has it. `None` for the user's own, as in a pane.
        state: Option<PathBuf>,
    },
}

/// An MCP server on stdio.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpServer {
    /// Letters, digits, `-` and `_`.
    pub name: String,
    /// An absolute path.
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// Calls to our MCP servers can wait for whole runs, so the CLIs' short limits are lifted.
pub const MCP_CALL_LIMIT: Duration = Duration::from_secs(3600);
