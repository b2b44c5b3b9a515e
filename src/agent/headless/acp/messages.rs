//! The fields of an ACP agent's messages that decide an outcome.

use serde::Deserialize;

use crate::agent::headless::message::Block;

/// The answer to `session/new` and `session/fork`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewSession {
    pub session_id: String,
}

/// The answer to `session/prompt`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnd {
    pub stop_reason: String,
}

/// The parameters of `session/update`.
#[derive(Deserialize)]
pub struct Notification {
    pub update: Update,
}

#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Update {
    AgentMessageChunk {
        content: Block,
    },
    AgentThoughtChunk {
        content: Block,
    },
    ToolCall {
        tool_call_id: String,
    },
    #[serde(rename = "tool_call_update")]
    ToolCallChanged {},
    #[serde(other)]
    Other,
}

/// The parameters of `session/request_permission`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub tool_call: ToolCall,
    pub options: Vec<Choice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub tool_call_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub kind: String,
    pub option_id: String,
}
