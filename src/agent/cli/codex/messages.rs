//! The fields of the app-server's messages that decide an outcome.

use serde::Deserialize;
use serde_json::Value;

/// The answer to `config/read`.
#[derive(Deserialize)]
pub struct UserConfig {
    pub config: Value,
}

/// The answer to a request that opens a thread.
#[derive(Deserialize)]
pub struct Opened {
    pub thread: Identified,
    pub model: Option<String>,
}

#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

/// The parameters of a notification about one thread.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfThread {
    pub thread_id: String,
}

/// The parameters of `turn/started` and `turn/completed`.
#[derive(Deserialize)]
pub struct OfTurn {
    pub turn: Turn,
}

#[derive(Deserialize)]
pub struct Turn {
    pub id: String,
    pub status: String,
}

/// The parameters of `item/completed`.
#[derive(Deserialize)]
pub struct OfItem {
    pub item: Item,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Item {
    AgentMessage {
        text: String,
    },
    #[serde(other)]
    Other,
}

/// The error of a request or of a turn.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Error {
    pub message: String,
    pub additional_details: Option<String>,
    #[serde(default)]
    pub codex_error_info: Value,
}

#[derive(Deserialize)]
pub struct CommandApproval {
    pub command: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeApproval {
    pub item_id: String,
}

#[derive(Deserialize)]
pub struct PermissionsApproval {
    pub permissions: Value,
}

/// The `_meta` of a question about a call to an MCP tool.
#[derive(Deserialize)]
pub struct ToolApproval {
    pub tool_params: Value,
}
