//! Everything that decides how a run starts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::agent::catalog::Agent;
use crate::agent::confine;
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
    /// What `workspace` may write besides the directory.
    pub writable: Vec<PathBuf>,
    /// Sockets that stay open to a run under Landlock 9 or later, as an MCP server may need.
    pub sockets: Vec<PathBuf>,
    /// FIFOs that it may write whatever the permission, for an MCP server that is confined with it.
    pub channels: Vec<PathBuf>,
    /// False leaves it only the tools of `mcp_servers`. It needs `read-only`, and an agent that is
    /// declared as ACP is then only confined.
    pub own_tools: bool,
    /// Files that it may not read, where its confinement can see to that.
    pub secrets: Vec<PathBuf>,
    /// Private to this run. It holds the conversation, so a resume needs the same one.
    pub state: PathBuf,
    /// Whether anybody can answer approvals.
    pub attended: bool,
    /// How long the model may be silent. A running tool or an open approval is not silence.
    pub stall_timeout: Duration,
    /// Our own binary.
    pub superterm: PathBuf,
    /// The version of Landlock to confine with. `None` where the system cannot confine.
    pub landlock_abi: Option<u32>,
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
        Self {
            agent,
            model: None,
            directory,
            permission: Permission::default(),
            start: Start::Fresh,
            env,
            mcp_servers: Vec::new(),
            writable: Vec::new(),
            sockets: Vec::new(),
            own_tools: true,
            secrets: Vec::new(),
            channels: Vec::new(),
            state,
            attended: false,
            stall_timeout: Duration::from_secs(600),
            superterm,
            landlock_abi: confine::landlock_abi(),
            remote: None,
        }
    }

    /// The MCP servers by name, each as `extra` plus its command, arguments and environment.
    pub(super) fn mcp_table(&self, extra: Value) -> Map<String, Value> {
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
pub(super) const MCP_CALL_LIMIT: Duration = Duration::from_secs(3600);
