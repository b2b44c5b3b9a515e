//! What leaves.

use serde::{Deserialize, Serialize};

use super::{Millis, Thread};

/// An Effect in the Outbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    /// The same for every attempt, and for no other reply.
    pub key: String,
    pub at: Millis,
    pub thread: Thread,
    pub ticket: Option<u64>,
    /// The Trigger that it answers, unless it speaks of a Ticket as a whole.
    pub trigger: Option<u64>,
    pub kind: ReplyKind,
    pub text: String,
    pub delivery: Delivery,
    /// Counted and stored before each attempt, so 1 means that it cannot have left before.
    pub attempts: u32,
    /// The key of the message that the Ticket was last given.
    #[serde(default)]
    pub answers: Option<String>,
    /// The changes in the Ticket's worktree go with it.
    #[serde(default)]
    pub publishes: bool,
    /// What code adds to a draft's text once the Router has worded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postscript: Option<String>,
    /// It was dropped, and the user has neither sent it again nor dismissed it.
    #[serde(default)]
    pub needs_you: bool,
}

impl Reply {
    pub fn is_pending(&self) -> bool {
        matches!(self.delivery, Delivery::Draft | Delivery::Waiting { .. })
    }

    /// The reason, once it has failed often enough to be worth a look.
    pub fn trouble(&self) -> Option<&str> {
        match &self.delivery {
            Delivery::Waiting { error, .. } if self.attempts >= 3 => error.as_deref(),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyKind {
    Answer,
    Result,
    Question,
    Failure,
    Notice,
    /// A message has arrived, and its real answer comes later.
    Acknowledgement,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// A Worker's words, which the Router has yet to put to the person.
    Draft,
    Waiting {
        due: Millis,
        error: Option<String>,
    },
    Sent,
    Dropped(String),
}
