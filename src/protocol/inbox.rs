//! What needs the user, as sessions tell it to each other and to scripts.

use serde::{Deserialize, Serialize};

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
