//! Our MCP server for an agent on a host. Each message is answered by itself, so that a lost link or
//! a new server breaks nothing. What the agent may do is in [`tools`].

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Jobs, tools};
use crate::panes::ToolMessage;
use crate::protocol::{PaneId, ToolCall, VERSION};

const PROTOCOL_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const NO_SUCH_METHOD: i32 = -32601;

pub async fn answer(jobs: Jobs, ToolMessage { pane, message, is_repeat, mut answer }: ToolMessage) {
    let parameters = &message["params"];
    let result = match message["method"].as_str().unwrap_or_default() {
        "initialize" => Some(greeting(parameters)),
        "ping" => Some(json!({})),
        "tools/list" => Some(json!({"tools": declarations()})),
        "tools/call" => {
            let called = tokio::select! {
                called = call(jobs, pane, parameters, is_repeat) => called,
                () = answer.closed() => return,
            };
            let is_error = called.is_err();
            let text = called.unwrap_or_else(|error| format!("{error:#}"));
            Some(json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
        }
        _ => None,
    };
    let mut response = json!({"jsonrpc": "2.0", "id": message["id"]});
    match result {
        Some(result) => response["result"] = result,
        None => response["error"] = json!({"code": NO_SUCH_METHOD, "message": "no such method"}),
    }
    answer.send(response).ok();
}

fn greeting(parameters: &Value) -> Value {
    let shared = PROTOCOL_VERSIONS.iter().find(|known| parameters["protocolVersion"] == **known);
    json!({
        "protocolVersion": shared.unwrap_or(&PROTOCOL_VERSIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "superterm", "version": VERSION},
    })
}

fn declarations() -> Vec<Value> {
    let file: Value = toml::from_str(include_str!("../../assets/mcp.toml")).unwrap_or_default();
    let declare = |tool: &Value| json!({"name": tool["name"], "description": tool["description"], "inputSchema": tool["input"]});
    let all = file["tools"].as_array().into_iter().flatten();
    all.filter(|tool| tool["name"] != "ask_group").map(declare).collect()
}

async fn call(jobs: Jobs, pane: PaneId, parameters: &Value, is_repeat: bool) -> Result<String> {
    ensure!(!is_repeat, "superterm lost track of this call, which may have been carried out");
    let name = &parameters["name"];
    let input = parameters.get("arguments").cloned().unwrap_or_else(|| json!({}));
    let call: ToolCall = serde_json::from_value(json!({"tool": name, "input": input}))
        .with_context(|| format!("{name} cannot be called so"))?;
    tools::call(jobs, tools::Caller::OnHost(pane), call).await
}
