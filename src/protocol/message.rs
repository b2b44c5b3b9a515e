//! What crosses a session's socket: one JSON value per line.
//!
//! A caller writes [`Hello`] and, unless that is all it wants, one request. The server writes
//! [`Welcome`], then one [`Response`]: at once for most commands, and for an attached terminal
//! when it leaves.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::TaskId;
use super::handoff::{HandoffInfo, WorktreeInfo};
use super::report::State;
use super::run::{Permission, Usage};
use crate::term::ColorDepth;

/// Raised whenever a message other than the greetings changes its form.
pub const PROTOCOL: u32 = 3;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most text that one command may carry.
pub const MAX_TEXT: usize = 16 << 20;
/// JSON writes a control character as six bytes.
pub const MAX_MESSAGE: usize = 6 * MAX_TEXT + (1 << 20);

/// Never changes, so that any version can find, name and stop any other.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    /// End the session.
    #[serde(default)]
    pub stop: bool,
}

/// Never changes, like [`Hello`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Welcome {
    pub name: String,
    pub pid: u32,
    pub protocol: u32,
    pub version: String,
    pub directory: String,
    pub panes: usize,
    pub needs_you: usize,
    pub clients: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attach {
    pub colors: ColorDepth,
    /// The client's own values of the variables that describe a display or a login.
    pub env: BTreeMap<String, String>,
    /// Input, output, control and local flags from before raw mode, for a client that is killed.
    pub cooked: [u64; 4],
    pub previous_session: Option<String>,
    /// A command line, as for a key, which the session runs once the terminal is attached.
    pub then: Option<String>,
    /// Why the client is back from a session that it could not switch to.
    pub turned_back: Option<String>,
}

pub type Response = Result<Outcome, super::CommandError>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Text(String),
    Panes(Vec<PaneInfo>),
    Tabs(Vec<TabInfo>),
    Forwards(Vec<ForwardInfo>),
    Handoff(Box<HandoffInfo>),
    Handoffs(Vec<HandoffInfo>),
    /// Best first.
    Standings(Vec<super::race::RaceEntry>),
    RouteRecords(Vec<super::race::RouteRecord>),
    Worktrees(Vec<WorktreeInfo>),
    Patch(Vec<u8>),
    Records(Vec<super::record::Record>),
    Tasks(Vec<TaskInfo>),
    Groups(Vec<GroupInfo>),
    Matches(super::search::Matches),
    /// An agent's reply, and remarks for standard error.
    Reply {
        text: String,
        notes: Vec<String>,
    },
    /// What a program, or a line of tmux's commands, has printed, and its exit status.
    Ran {
        text: String,
        status: u8,
        /// The pane that the line's next command is about, if that has changed.
        current: Option<PaneId>,
    },
    /// How far the command has come. Another response follows.
    Progress(String),
    Left(Departure),
    /// For a watcher. More follow.
    Update(super::inbox::Update),
    /// The pane whose agent the caller belongs to.
    Agent(Option<PaneId>),
    /// For a hook that has waited: whether the user allows its request.
    Allowed(bool),
    /// The server is being upgraded, and this is to be asked of its next binary.
    Again(Vec<String>),
}

/// Why the server let go of a terminal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Departure {
    Detached,
    Suspended,
    Ended,
    /// The server was told to exit by a signal; the session is saved.
    Stopped,
    /// The server is moving to another binary; attach again.
    Upgraded,
    Switch {
        session: String,
        /// For [`Attach::then`].
        then: Option<String>,
    },
}

/// Never reused within a session, even across servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PaneId(pub u32);

impl fmt::Display for PaneId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PaneInfo {
    pub id: PaneId,
    pub name: String,
    pub agent: String,
    pub state: State,
    pub detail: Option<String>,
    pub needs_you: bool,
    /// When its agent's limit is reset, in seconds since 1970.
    pub resets_at: Option<u64>,
    /// Its shell has said that it waits for a command.
    pub at_prompt: bool,
    pub pid: Option<u32>,
    pub cwd: PathBuf,
    pub host: Option<String>,
    /// Where its program listens on that host.
    pub ports: Vec<PortInfo>,
    pub cols: u16,
    pub rows: u16,
    /// None while it is hidden.
    pub tab: Option<usize>,
    pub focused: bool,
    pub command: Vec<String>,
    pub conversation: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PortInfo {
    pub port: u16,
    /// Where it is on this machine, if it is forwarded.
    pub local: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForwardInfo {
    pub host: String,
    pub port: u16,
    pub local: u16,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TabInfo {
    pub number: usize,
    pub name: String,
    pub panes: Vec<PaneId>,
    pub current: bool,
    pub zoomed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskInfo {
    pub id: TaskId,
    pub kind: String,
    pub title: String,
    pub state: State,
    pub queued: bool,
    pub route: Option<String>,
    pub permission: Permission,
    pub cwd: String,
    pub host: Option<String>,
    pub pane: Option<PaneId>,
    /// The task that delegated it.
    pub parent: Option<TaskId>,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupInfo {
    pub name: String,
    pub state: State,
    pub members: Vec<PaneId>,
    pub questions: usize,
    pub archived: bool,
}

/// A message as its line.
pub fn encode(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
