//! The entries of the skill model table, and the calls that agents make.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Route, TaskId};

/// What one row of the table says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Pin {
    /// Follow the row for other child agents.
    #[default]
    Default,
    /// Reuse the parent's route, even when that row has one.
    Parent,
    Route(Route),
}

impl fmt::Display for Pin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => formatter.write_str("default"),
            Self::Parent => formatter.write_str("parent"),
            Self::Route(route) => route.fmt(formatter),
        }
    }
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "default" => Ok(Self::Default),
            "parent" => Ok(Self::Parent),
            _ => text.parse().map(Self::Route),
        }
    }
}

impl TryFrom<String> for Pin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pin> for String {
    fn from(pin: Pin) -> Self {
        pin.to_string()
    }
}

/// All that an agent can ask of superterm through MCP. `assets/mcp.toml` describes each.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "input", rename_all = "snake_case", deny_unknown_fields)]
pub enum ToolCall {
    DelegateSkill { skill: Option<String>, label: String, brief: String, wait_seconds: Option<u32> },
    WaitForChild { id: TaskId, wait_seconds: Option<u32> },
    StopChild { id: TaskId },
    ListSkills {},
    ReadSkill { skill: String },
    ListPanes {},
    ReadPane { pane: String, history: Option<bool> },
    AskGroup { group: String, question: String, rounds: Option<u8> },
}
