//! The items of a Codex turn that are tool steps.

use serde_json::{Value, json};

use crate::agent::headless::{OrEmpty, tools};
use crate::protocol::run::Event;

/// The tool's name and input, if the item is a tool step.
pub fn call(item: &Value) -> Option<(String, Value)> {
    Some(match item["type"].text() {
        "commandExecution" => ("shell".into(), json!({"command": item["command"]})),
        "fileChange" => ("apply_patch".into(), json!({"changes": item["changes"]})),
        "mcpToolCall" if item["server"] == tools::SERVER => {
            (item["tool"].text().into(), item["arguments"].clone())
        }
        "mcpToolCall" => (
            format!("mcp__{}__{}", item["server"].text(), item["tool"].text()),
            item["arguments"].clone(),
        ),
        "collabAgentToolCall" => (
            item["tool"].text().into(),
            json!({"prompt": item["prompt"], "receiverThreadIds": item["receiverThreadIds"]}),
        ),
        "subAgentActivity" if item["kind"] == "started" => {
            ("spawnAgent".into(), json!({"path": item["agentPath"]}))
        }
        "webSearch" => ("web_search".into(), json!({"query": item["query"]})),
        "imageView" => ("view_image".into(), json!({"path": item["path"]})),
        "sleep" => ("sleep".into(), json!({"durationMs": item["durationMs"]})),
        _ => return None,
    })
}

/// A search of the web begins with an empty query, so all of them would look like one call.
pub fn has_input_only_at_end(item: &Value) -> bool {
    item["type"] == "webSearch"
}

pub fn is_waiting(tool: &str, _input: &Value) -> bool {
    ["sleep", "wait", "listAgents"].contains(&tool)
}

pub fn ended(id: &str, item: &Value) -> Event {
    let diffs = item["changes"].list().iter().map(|change| change["diff"].text());
    let mut output = item["result"]["content"].prose();
    output.extend(diffs.chain([item["aggregatedOutput"].text(), item["error"]["message"].text()]));
    let subagents = item["agentsStates"].as_object().into_iter().flatten();
    output.extend(subagents.filter_map(|(_, it)| Some(format!("{}\n", it["message"].as_str()?))));
    let failed = matches!(item["status"].text(), "failed" | "declined");
    Event::ToolEnded { id: id.into(), output, failed }
}
