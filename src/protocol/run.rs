//! What a run may do, and what it reports.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    Deserialize,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    /// Changes no file
    ReadOnly,
    /// Writes only inside its directory
    #[default]
    Workspace,
    /// May do anything, unasked
    Full,
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::ReadOnly => "read-only",
            Self::Workspace => "workspace",
            Self::Full => "full",
        })
    }
}

/// What a run's confined commands can reach, from the least to the most.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// Their own loopback, and the hosts that the user lists.
    Closed,
    /// Those, and the public package registries.
    Registries,
    #[default]
    Open,
}

/// What holds a run to its permission.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    /// The agent has no tool that writes.
    ToolList,
    /// superterm's own, by the means that the system has.
    #[serde(alias = "landlock")]
    System,
    /// The same around the whole CLI, so its commands share its keys and its network.
    Whole,
    /// The CLI's own sandbox.
    Sandbox,
    /// This system cannot confine, so commands need approval.
    Approvals,
    /// The permission is `full`.
    None,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The CLI has opened the conversation. The first turn can start before this.
    Started {
        /// The id to resume or fork by.
        conversation: String,
        model: Option<String>,
        confinement: Confinement,
        /// False for a fresh run, and for a fork that found no finished turn to start from.
        has_history: bool,
    },
    TurnStarted,
    /// A message has to wait. Each leaves, oldest first, with a `Steered` or a `TurnStarted`.
    Queued,
    /// A message was handed to the turn under way.
    Steered,
    Text {
        delta: String,
    },
    /// A piece of the model's reasoning, or of the summary of it that the provider gives. Blank
    /// lines part its blocks, and may come before the first.
    Reasoning {
        delta: String,
    },
    ToolBegan {
        id: String,
        tool: String,
        input: Value,
    },
    ToolEnded {
        id: String,
        output: String,
        failed: bool,
    },
    /// How many commands now run in the background. They outlive a turn, and the end of one between
    /// turns starts a turn that tells the model.
    Background {
        running: usize,
        /// Whether one of them was moved there for a message, and not left there by the model.
        #[serde(default)]
        has_moved: bool,
    },
    /// Open until it is answered or the turn ends.
    ApprovalWanted {
        id: u64,
        tool: String,
        input: Value,
    },
    /// Refused without asking: nobody can answer, or the run is read-only.
    ApprovalDenied {
        tool: String,
        input: Value,
    },
    /// A request to the model failed, and the CLI is trying again.
    Retrying {
        message: String,
    },
    /// What superterm itself tells the user: what holds the run, and what it was refused.
    Notice {
        text: String,
    },
    /// A change that git could execute, which the run made, has been undone.
    Undone {
        text: String,
    },
    /// What was used since the last such event.
    Usage(Usage),
    TurnEnded {
        outcome: Outcome,
        /// Whether another turn follows, for messages already sent or for a command in the background.
        more: bool,
    },
    /// The last event. No process of the run is left.
    Exited {
        failure: Option<Failure>,
    },
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Reply(String),
    Stopped,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// In US dollars, where the CLI reports it.
    pub cost: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|sum, cost| sum + cost);
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// What the user can do about it.
    pub remedy: String,
    /// When a spent quota comes back, in seconds since 1970, if the CLI has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<u64>,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause, message: message.into(), remedy: remedy.into(), resets_at: None }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n{}", self.message, self.remedy)
    }
}

impl std::error::Error for Failure {}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Login,
    Quota,
    RateLimit,
    /// The model is unknown, or it or its provider failed.
    Model,
    Network,
    Crash,
    Stall,
    Missing,
    TooOld,
    /// The run cannot start as asked: its directory, conversation or permission.
    Setup,
    /// It needs to run commands unattended, and nothing here can confine them.
    Unconfined,
    /// The settings of an organisation or of the project rule it out.
    Policy,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Login => "login",
            Self::Quota => "quota",
            Self::RateLimit => "rate limit",
            Self::Model => "model",
            Self::Network => "network",
            Self::Crash => "crash",
            Self::Stall => "stall",
            Self::Missing => "missing",
            Self::TooOld => "too old",
            Self::Setup => "setup",
            Self::Unconfined => "unconfined",
            Self::Policy => "policy",
        })
    }
}
