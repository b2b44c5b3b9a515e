//! A request for a completion, read the same way in all three APIs.

use std::collections::HashMap;

use serde_json::Value;

/// Text that a CLI adds in the user's name.
const NOT_TYPED: [&str; 2] = ["<system-reminder", "<environment_context"];

/// Words with which each CLI asks for the summary of a compaction.
const SUMMARY_REQUESTS: [&str; 4] = [
    "Your task is to create a detailed summary",
    "You are performing a CONTEXT CHECKPOINT COMPACTION",
    "You are about to run out of context",
    "You are a context summarization assistant",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Anthropic Messages: Claude Code.
    Messages,
    /// OpenAI Responses: Codex.
    Responses,
    /// OpenAI Chat Completions: Kimi and Pi.
    Chat,
}

impl Api {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path.rsplit('/').next()? {
            "messages" => Some(Self::Messages),
            "responses" => Some(Self::Responses),
            "completions" => Some(Self::Chat),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    /// What a tool gave back.
    Result,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// Whether `text` is anywhere in the request, the system prompt included.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    /// Whether the CLI is compacting its conversation with this request.
    pub fn asks_for_summary(&self) -> bool {
        SUMMARY_REQUESTS.iter().any(|words| self.mentions(words))
    }

    /// The conversation, oldest first. A result is the JSON of its whole entry.
    pub fn history(&self) -> Vec<(Role, String)> {
        let mut rows = Vec::new();
        for item in list(&self.body["messages"]).iter().chain(list(&self.body["input"])) {
            let kind = item["type"].as_str().unwrap_or_default();
            if item["role"] == "tool" || kind.ends_with("call_output") {
                rows.push((Role::Result, item.to_string()));
                continue;
            }
            let role = match item["role"].as_str() {
                Some("user") => Role::User,
                Some("assistant") => Role::Assistant,
                _ => Role::System,
            };
            let content = &item["content"];
            for part in std::iter::once(content).chain(list(content)) {
                let text = part.as_str().or(part["text"].as_str()).unwrap_or_default();
                if part["type"] == "tool_result" {
                    rows.push((Role::Result, part.to_string()));
                } else if NOT_TYPED.iter().any(|tag| text.trim_start().starts_with(tag)) {
                    rows.push((Role::System, text.to_owned()));
                } else if !text.is_empty() {
                    rows.push((role, text.to_owned()));
                }
            }
        }
        rows
    }

    /// What came after the model's last text.
    pub fn turn(&self) -> Vec<(Role, String)> {
        let mut rows = self.history();
        let last_text = rows.iter().rposition(|(role, _)| *role == Role::Assistant);
        rows.split_off(last_text.map_or(0, |index| index + 1))
    }

    /// What the user said in this turn.
    pub fn prompt(&self) -> String {
        self.said_by(Role::User).join("\n")
    }

    /// What tools gave back in this turn.
    pub fn results(&self) -> Vec<String> {
        self.said_by(Role::Result)
    }

    /// The tools on offer. One inside a namespace is named `NAMESPACE.TOOL`.
    pub fn tools(&self) -> Vec<String> {
        let mut names = Vec::new();
        // Codex sends them as an item of the input to the models that it knows.
        let in_input = list(&self.body["input"]).iter().flat_map(|item| list(&item["tools"]));
        for tool in list(&self.body["tools"]).iter().chain(in_input) {
            let Some(name) = tool.get("function").unwrap_or(tool)["name"].as_str() else {
                continue;
            };
            let inner = list(&tool["tools"]).iter().filter_map(|tool| tool["name"].as_str());
            match tool["type"].as_str() {
                Some("namespace") => names.extend(inner.map(|inner| format!("{name}.{inner}"))),
                _ => names.push(name.to_owned()),
            }
        }
        names
    }

    fn said_by(&self, speaker: Role) -> Vec<String> {
        self.turn().into_iter().filter(|(role, _)| *role == speaker).map(|(_, text)| text).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
