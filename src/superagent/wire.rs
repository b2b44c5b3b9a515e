//! What crosses the Super-agent's socket: one [`Request`] line, then one `Result` line, or for
//! [`Call::Watch`] one for each change.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::model::{Message, Millis, Reply, Thread, Ticket, Trigger};
use super::search::Found;
use super::source::Finding;
use crate::command::SourceKind;
use crate::protocol::PROTOCOL;
use crate::protocol::inbox::Item;
use crate::run::transcript::{Entry, Transcript, describe_step};

#[derive(Debug, Serialize, Deserialize)]
pub struct Request<T = Call> {
    pub protocol: u32,
    pub call: T,
}

impl From<Call> for Request {
    fn from(call: Call) -> Self {
        Self { protocol: PROTOCOL, call }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// Gives a [`Pulse`].
    Pulse,
    /// From a session, for as long as it lives. Gives [`Update`]s.
    Watch {
        board: bool,
    },
    /// `tasks` is the [`Pulse::revision`] that the user saw.
    Stop {
        interrupt: bool,
        tasks: Option<u64>,
    },
    /// Gives the Trigger's id, once it is stored.
    Send(Box<Message>),
    /// Gives the reply to a Trigger, when there is one.
    Await(u64),
    Act(Act),
    /// Gives the Ticket, once its Worker has gone.
    TakeOver(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Act {
    Stop(u64),
    Retry(u64),
    Close(u64),
    /// Its changes were accepted, which closes it unless it has gone back to work.
    Accepted(u64),
    Unsubscribe(u64, Thread),
    Start(u64),
    Dismiss(u64),
    /// These two are about a reply that was dropped.
    Resend(u64),
    Discard(u64),
    Pause(bool),
    /// `secrets.toml` may have changed.
    ReadSecrets,
}

/// What the process says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    pub stopping: bool,
    pub rss_bytes: u64,
    #[serde(rename = "active_tasks")]
    pub active_tickets: usize,
    pub needs_you: usize,
    pub paused: bool,
    /// It stays on when the last session ends.
    pub alone: bool,
    /// Raised whenever other Tickets are active.
    pub revision: u64,
    /// Its part of the inbox.
    #[serde(default)]
    pub waiting: Vec<Item>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    pub pulse: Pulse,
    pub board: Option<Board>,
    /// What has come to need the user since the last update.
    pub news: Option<String>,
    /// True for one session only, so that `notify.command` runs once.
    #[serde(rename = "herald")]
    pub runs_command: bool,
}

/// What the panel shows. The lists are oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Board {
    pub triggers: Vec<Trigger>,
    pub tickets: Vec<Ticket>,
    pub replies: Vec<Reply>,
    /// The latest steps of recent Workers, by Ticket.
    pub steps: BTreeMap<u64, Vec<Step>>,
    /// Each part that is in trouble, and why.
    pub faults: Vec<(String, String)>,
    pub policy_version: u64,
    pub router: String,
    #[serde(default)]
    pub router_waits_until: Option<Millis>,
    pub skills: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Text(String),
    Reasoning(String),
    /// `failed` is None while it runs.
    Tool {
        id: String,
        line: String,
        failed: Option<bool>,
    },
}

impl Step {
    /// What the panel shows of a Worker's transcript.
    pub fn all(transcript: &Transcript) -> Vec<Self> {
        let shown = |entry: &Entry| match entry {
            Entry::Reply(text) | Entry::Note(text) => Some(Self::Text(text.clone())),
            Entry::Reasoning(text) => Some(Self::Reasoning(text.clone())),
            Entry::Tool { id, tool, input, output, failed } => Some(Self::Tool {
                id: id.clone(),
                line: describe_step(tool, input),
                failed: output.is_some().then_some(*failed),
            }),
            Entry::User(_) | Entry::Approval { .. } | Entry::Failure(_) => None,
        };
        transcript.iter().filter_map(shown).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Power {
    #[default]
    Off,
    Starting,
    On,
    Stopping,
    Error,
}

impl fmt::Display for Power {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The switch, as `super status` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Status {
    pub state: Power,
    pub pid: Option<u32>,
    pub rss_bytes: u64,
    #[serde(rename = "active_tasks")]
    pub active_tickets: usize,
    pub needs_you: usize,
    pub paused: bool,
    pub alone: bool,
    /// The remembered choice.
    pub wanted: bool,
    pub revision: Revision,
    /// Of an error.
    pub reason: Option<String>,
    pub log: PathBuf,
    /// Its part of the inbox.
    #[serde(skip)]
    pub waiting: Vec<Item>,
}

impl Status {
    pub fn off(log: PathBuf) -> Self {
        Self {
            state: Power::Off,
            pid: None,
            rss_bytes: 0,
            active_tickets: 0,
            needs_you: 0,
            paused: false,
            alone: false,
            wanted: false,
            revision: Revision::default(),
            reason: None,
            log,
            waiting: Vec::new(),
        }
    }

    pub fn hear(&mut self, pulse: &Pulse) {
        self.state = if pulse.stopping { Power::Stopping } else { Power::On };
        (self.rss_bytes, self.active_tickets) = (pulse.rss_bytes, pulse.active_tickets);
        (self.needs_you, self.paused, self.alone) = (pulse.needs_you, pulse.paused, pulse.alone);
        (self.revision.tasks, self.reason) = (pulse.revision, None);
        self.waiting.clone_from(&pulse.waiting);
    }

    pub fn fail(&mut self, reason: impl Into<String>) {
        (self.state, self.reason) = (Power::Error, Some(reason.into()));
    }

    /// What goes with the state, in a few words.
    pub fn facts(&self) -> String {
        if let Some(reason) = &self.reason {
            return reason.clone();
        }
        if self.state != Power::On {
            return String::new();
        }
        let megabytes = self.rss_bytes as f64 / f64::from(1 << 20);
        let paused = if self.paused { ", paused" } else { "" };
        format!("{megabytes:.1} MiB, {}{paused}", active(self.active_tickets))
    }
}

pub fn active(count: usize) -> String {
    format!("{count} active Ticket{}", if count == 1 { "" } else { "s" })
}

/// Written `SWITCH.TICKETS`. It changes with the state and with the active Tickets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Revision {
    pub switch: u64,
    pub tasks: u64,
}

impl fmt::Display for Revision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.switch, self.tasks)
    }
}

impl Serialize for Revision {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

/// What a session knows of the Super-agent.
pub struct Overview {
    pub status: Status,
    /// Kept up to date only while the panel is open.
    pub board: Board,
    /// What the last search from the panel found.
    pub found: Option<Found>,
    /// Its latest news, until the user has looked at the panel.
    pub news: Option<String>,
    /// The last connection test of each source; None while it runs.
    pub tests: BTreeMap<SourceKind, Option<Vec<Finding>>>,
}
