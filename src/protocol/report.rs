//! What a pane's program is doing, and the messages that tell its server.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::run::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Idle,
    Working,
    Blocked,
    Done,
    Error,
    Interrupted,
    Asleep,
    Unknown,
    Exited,
    Disconnected,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Working => "working",
            Self::Blocked => "blocked",
            Self::Done => "done",
            Self::Error => "error",
            Self::Interrupted => "interrupted",
            Self::Asleep => "asleep",
            Self::Unknown => "unknown",
            Self::Exited => "exited",
            Self::Disconnected => "disconnected",
        })
    }
}

/// A message from inside a pane, or from something that watches its agent, to the server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The wrapper is about to become the agent's CLI, which keeps this `pid`.
    Started {
        agent: String,
        pid: u32,
        args: Vec<String>,
        /// For Codex, the directory where it locks each thread that it has open. For an agent
        /// whose hooks are off, the JSON file in which it names its conversation.
        locks: Option<PathBuf>,
        /// With what the shell added to it, such as keys or another config directory.
        env: Vec<(OsString, OsString)>,
    },
    /// The agent that started as `pid` is now in this conversation.
    Conversation {
        pid: u32,
        id: String,
        /// Where the CLI records it. The file may not exist before the first prompt.
        log: Option<PathBuf>,
    },
    /// The agent has opened a conversation: the user's, or one for a sub-agent.
    Opened { pid: u32, id: String },
    /// The agent takes prompts at this socket, past its composer.
    Inbox { pid: u32, socket: PathBuf },
    /// Whether the agent has work in the background, or work that it has scheduled.
    Jobs { pid: u32, any: bool },
    /// The agent has taken a prompt into `turn`, which is the CLI's own name for it.
    Prompted { pid: u32, turn: String, text: String },
    /// The agent's closing words in `turn`.
    Replied { pid: u32, turn: String, text: String },
    /// The agent asks leave to do this. A hook that `waits` takes the user's answer.
    Asking { pid: u32, text: String, waits: bool },
    /// The agent's request to its model has failed, or with None, has worked again.
    Setback { pid: u32, setback: Option<Setback> },
}

/// Why a request to an agent's model has failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub cause: Cause,
    pub message: String,
    /// When the limit is reset.
    pub until: Option<SystemTime>,
    /// Whether the agent itself waits until then, and tries again.
    pub waits: bool,
}

impl Report {
    /// The agent that it is about.
    pub fn pid(&self) -> u32 {
        match self {
            Self::Started { pid, .. }
            | Self::Conversation { pid, .. }
            | Self::Opened { pid, .. }
            | Self::Inbox { pid, .. }
            | Self::Jobs { pid, .. }
            | Self::Prompted { pid, .. }
            | Self::Replied { pid, .. }
            | Self::Asking { pid, .. }
            | Self::Setback { pid, .. } => *pid,
        }
    }
}
