//! What arrives, who may send it, and what was decided about it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Millis;
use crate::config::{Initiative, SuperSettings};

/// The source at which the user speaks.
pub const LOCAL: &str = "local";

/// A conversation at a source, which is also the address for replies: `SOURCE:KEY`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread(pub String);

impl Thread {
    pub fn source(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// What a source knows of a sender. The text of a message has no say in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The user, or somebody whom the user's settings for the source admit.
    Trusted,
    /// Admitted only by the allow list.
    Person,
    /// A result about an open Ticket's own work. It reaches that Worker, and starts no Ticket.
    Check,
    Bot,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    /// `SOURCE:NAME`, as in the allow list.
    pub id: String,
    pub standing: Standing,
    /// What the sender goes by, where the id does not say. It is theirs to choose, and proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Sender {
    /// For people to read. The source is kept, so that nobody can pass for the user.
    pub fn label(&self) -> String {
        match (&self.name, self.id.split_once(':')) {
            (Some(name), Some((source, _))) => format!("{source}:{name}"),
            _ => self.id.clone(),
        }
    }
}

/// What a source hands in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Unique within the source. A repeat is dropped.
    pub key: String,
    pub thread: Thread,
    pub sender: Sender,
    pub text: String,
    /// A mention or a direct message.
    pub addressed: bool,
    /// Sent while the switch was off, so it starts only on the user's word.
    pub missed: bool,
    /// The Ticket that it is expressly for.
    pub ticket: Option<u64>,
    pub origin: Option<Origin>,
    /// Its Thread holds unrelated requests, as a direct chat does, so being there makes no follow-up.
    #[serde(default)]
    pub loose: bool,
    /// What work on it may use, if its sender is admitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
}

/// Something at a source, such as a document, that a Worker may use through that source's tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub name: String,
    pub grant: Grant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    /// An admitted person linked to it.
    Linked,
    /// For as long as the source's settings list it.
    Setting,
    /// The Ticket made it, under this title.
    Made(String),
}

/// The local directory that a message is about. It comes from the source, never from a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub directory: PathBuf,
    pub in_git: bool,
    /// Set if the directory is the source's own clone, from which changes leave as a pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosted: Option<Hosted>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hosted {
    /// Which issue or pull request it is, with a title that anybody may have written.
    pub subject: String,
    /// It is about a stranger's code, which may be read but not built on.
    pub is_foreign: bool,
}

/// A stored message, and what was decided about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub id: u64,
    pub at: Millis,
    /// With only the start of its text; the store has the whole.
    pub message: Message,
    /// Of the whole text, in bytes.
    pub length: usize,
    /// While it waits for the Router.
    pub candidate: Option<Strength>,
    /// How often the Router failed to decide.
    pub failures: u32,
    /// Oldest first.
    pub decisions: Vec<Decision>,
    /// Its sender has been told that it has to wait for the Router.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_acknowledged: bool,
}

impl Trigger {
    pub fn verdict(&self) -> Option<Verdict> {
        self.decisions.last().filter(|_| self.candidate.is_none()).map(|last| last.verdict)
    }

    pub fn needs_you(&self) -> bool {
        matches!(self.verdict(), Some(Verdict::Held | Verdict::Unavailable))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// An admitted person asked.
    Explicit,
    /// Nobody asked; a rule has to cover it.
    Inferred,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub at: Millis,
    pub verdict: Verdict,
    pub by: Decider,
    pub reason: String,
    pub ticket: Option<u64>,
    /// The version of the policy.
    pub policy: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Filtered,
    Context,
    FollowUp,
    Held,
    Accepted,
    WouldAccept,
    Attached,
    Answered,
    Stopped,
    Ignored,
    Unavailable,
    /// Sent to the Router again.
    Returned,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FollowUp => formatter.pad("follow-up"),
            Self::WouldAccept => formatter.pad("would accept"),
            other => formatter.pad(&format!("{other:?}").to_lowercase()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Code,
    Router,
    Worker,
    User,
}

/// Who may give work, and what is taken on unasked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub mode: Initiative,
    pub allow: Vec<String>,
    pub watch: Vec<String>,
    pub ignore: Vec<String>,
    pub stop_words: Vec<String>,
    pub rules: BTreeMap<String, String>,
}

impl Policy {
    pub fn of(settings: &SuperSettings) -> Self {
        let folded = |words: &[String]| {
            let words = words.iter().map(|word| word.trim().to_lowercase());
            words.filter(|word| !word.is_empty()).collect()
        };
        let mut rules = settings.rules.clone();
        rules.retain(|_, rule| !rule.trim().is_empty());
        Self {
            mode: settings.mode,
            allow: folded(&settings.allow),
            watch: folded(&settings.watch),
            ignore: folded(&settings.ignore),
            stop_words: folded(&settings.stop_words),
            rules,
        }
    }

    pub fn admits(&self, sender: &Sender) -> bool {
        match sender.standing {
            Standing::Trusted => true,
            Standing::Person => self.allow.contains(&sender.id.to_lowercase()),
            Standing::Check | Standing::Bot => false,
        }
    }
}
