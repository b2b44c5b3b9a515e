//! What needs the user, as sessions tell it to each other and to scripts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::handoff::HandoffId;
use super::report::State;
use super::{ErrorKind, GroupId, PaneId, TaskId};

/// The most characters of an item's text.
const MAX_TEXT: usize = 20_000;

/// Why something needs the user, from the most urgent to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Approval,
    Question,
    Login,
    Limit,
    Error,
    Interrupted,
    Review,
    Done,
}

/// What a pane, a task or the like needs of the user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub kind: Kind,
    /// What it is about: the command to approve, the question, the cause, or the reply's first line.
    pub text: String,
    /// The number of the request, if it can be allowed or denied from elsewhere. A request that is
    /// asked again has another.
    pub request: Option<u64>,
}

impl Need {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), request: None }
    }
}

impl Kind {
    /// Whether an agent waits in the middle of its work.
    pub fn blocks(self) -> bool {
        self <= Self::Login
    }

    pub fn is_finished(self) -> bool {
        self >= Self::Review
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What an item or an agent is, within its session. It is written as `pane-3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum About {
    Pane(PaneId),
    Task(TaskId),
    Group(GroupId),
    Handoff(HandoffId),
    Ticket(u64),
    /// A message that the Super-agent holds.
    Message(u64),
    /// A reply that the Super-agent could not deliver.
    Reply(u64),
    /// The Super-agent's latest reply.
    News,
}

impl fmt::Display for About {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pane(id) => write!(formatter, "pane-{id}"),
            Self::Task(id) => write!(formatter, "task-{id}"),
            Self::Group(id) => write!(formatter, "group-{}", id.0),
            Self::Handoff(id) => write!(formatter, "handoff-{id}"),
            Self::Ticket(id) => write!(formatter, "ticket-{id}"),
            Self::Message(id) => write!(formatter, "message-{id}"),
            Self::Reply(id) => write!(formatter, "reply-{id}"),
            Self::News => formatter.write_str("news"),
        }
    }
}

impl FromStr for About {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, number) = text.split_once('-').unwrap_or((text, ""));
        Ok(match (kind, number.parse::<u32>()) {
            ("pane", Ok(id)) => Self::Pane(PaneId(id)),
            ("task", Ok(id)) => Self::Task(TaskId(id)),
            ("group", Ok(id)) => Self::Group(GroupId(id)),
            ("handoff", Ok(id)) => Self::Handoff(HandoffId(id)),
            ("ticket", Ok(id)) => Self::Ticket(id.into()),
            ("message", Ok(id)) => Self::Message(id.into()),
            ("reply", Ok(id)) => Self::Reply(id.into()),
            _ if text == "news" => Self::News,
            _ => return Err(format!("{text:?} is not like pane-3, task-1 or handoff-2")),
        })
    }
}

impl From<About> for String {
    fn from(about: About) -> Self {
        about.to_string()
    }
}

impl TryFrom<String> for About {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// One row of the inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// `SESSION:TOKEN`, which is never given to another request; for the Super-agent's, `ABOUT.TOKEN`.
    pub id: String,
    /// None for the Super-agent's.
    pub session: Option<String>,
    /// The terminal, or the view if one is open.
    pub pane: Option<PaneId>,
    pub about: About,
    /// The pane's name, or who does the work.
    pub agent: String,
    pub host: Option<String>,
    pub kind: Kind,
    pub text: String,
    /// In milliseconds since 1970.
    pub since: u64,
    /// Whether `inbox answer` takes it.
    pub can_answer: bool,
    /// Whether `inbox reply` takes it.
    pub can_reply: bool,
}

/// Where an item stands in the inbox: the most urgent kind first, and then the oldest.
pub type Rank = (Kind, u64, String);

impl Item {
    /// An item of no session, which can be neither answered nor replied to.
    pub fn new(about: About, agent: impl Into<String>, need: &Need, since: u64) -> Self {
        let end = need.text.char_indices().nth(MAX_TEXT).map(|(end, _)| end);
        Self {
            id: about.to_string(),
            session: None,
            pane: None,
            about,
            agent: agent.into(),
            host: None,
            kind: need.kind,
            text: end.map_or_else(|| need.text.clone(), |end| format!("{}…", &need.text[..end])),
            since,
            // Nobody may approve what they cannot read to its end.
            can_answer: need.request.is_some() && end.is_none(),
            can_reply: false,
        }
    }

    pub fn rank(&self) -> Rank {
        (self.kind, self.since, self.id.clone())
    }

    /// The error for an id that no item has.
    pub fn closed(id: &str) -> anyhow::Error {
        ErrorKind::Missing
            .error(format!("{id} is no longer open: it has been answered, or has changed"))
    }

    /// The session in an item's id.
    pub fn session_in(id: &str) -> Option<&str> {
        id.split_once(':').map(|(session, _)| session)
    }
}

/// An agent in a pane, or one that is at work without a pane.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub about: About,
    pub name: String,
    pub state: State,
    pub host: Option<String>,
    pub branch: Option<String>,
    /// What it is on.
    pub topic: String,
}

/// What one session has to show.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// What the session is called now. It is known by its first name.
    pub title: String,
    pub items: Vec<Item>,
    pub agents: Vec<Agent>,
}

/// What a session sends to those who watch it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Update {
    Summary(Summary),
    /// A notification, from a session that has no terminal of its own to show it.
    Notice(String),
    /// The text of the preview that was asked for.
    Preview(String),
}

/// What the user types into a pane's preview.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Typed {
    /// By its name, such as `Enter`.
    Key(String),
    Text(String),
    Paste(String),
}
