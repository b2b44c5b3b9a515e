//! Claude Code's logs: `projects/DIRECTORY/ID.jsonl`, with its sub-agents' below a folder `ID`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;
use walkdir::WalkDir;

use super::Claude;
use super::run::COST_RECORD;
use crate::agent::headless::{Env, OrEmpty, files, homes};
use crate::agent::log::{
    Charge, Header, Link, LogAdapter, Message, Part, Speaker, Tokens, entries, first_entries,
    last_entries, logs_filed_under, model_option,
};
use crate::agent::pane::mode::timestamp;

/// Marks an entry that a fork has from its original, and that its own total of costs leaves out.
pub(super) const INHERITED: &str = "supertermInherited";
/// How text begins that Claude Code has written in the user's name.
const NOT_TYPED: [&str; 7] = [
    "<system-reminder>",
    "<command-",
    "<local-command-",
    "<bash-stdout>",
    "<task-notification>",
    "[Request interrupted by user",
    "<ide_",
];

pub(super) const MESSAGE_TOKENS: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
pub(super) const TOTAL_TOKENS: [&str; 4] =
    ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];

impl LogAdapter for Claude {
    fn logs(&self, env: &Env, roots: &[PathBuf]) -> Vec<PathBuf> {
        let home = homes::of(&Claude, env);
        home.map(|home| logs_filed_under(&home.join("projects"), roots)).unwrap_or_default()
    }

    /// A run keeps the user's own directory.
    fn run_logs(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    fn subagent_logs(&self, log: &Path) -> Vec<PathBuf> {
        let found = WalkDir::new(log.with_extension("").join("subagents")).into_iter().flatten();
        found.map(|it| it.into_path()).filter(|it| files::name(it).ends_with(".jsonl")).collect()
    }

    fn header(&self, log: &Path) -> Option<Header> {
        let first = first_entries(log, "\"cwd\"").find(|entry| entry["cwd"].is_string())?;
        let last = last_entries(log, &["Title\"", "\"entrypoint\""]);
        let newest = |field: &str| last.iter().find_map(|entry| entry[field].as_str());
        // The newest counts, since a run may go on in a pane, and a seat begins as a pane's copy.
        let entrypoint = newest("entrypoint").unwrap_or(first["entrypoint"].text());
        Some(Header {
            id: log.file_stem()?.to_str()?.into(),
            directory: first["cwd"].text().into(),
            title: newest("customTitle").or(newest("aiTitle")).map(Into::into),
            is_listed: !entrypoint.starts_with("sdk")
                && first["isSidechain"] != true
                && first["teamName"].is_null(),
        })
    }

    fn messages(&self, entry: &Value) -> Vec<Message> {
        let speaker = match entry["type"].text() {
            _ if entry["isSidechain"] == true || entry["isMeta"] == true => return Vec::new(),
            "user" if entry["isCompactSummary"] == true => Speaker::Agent,
            "user" => Speaker::User,
            "assistant" if entry["message"]["model"] != "<synthetic>" => Speaker::Agent,
            // What the user typed in the middle of a turn.
            "attachment" if entry["attachment"]["type"] == "queued_command" => {
                return Vec::from_iter(text(Speaker::User, &entry["attachment"]["prompt"].prose()));
            }
            _ => return Vec::new(),
        };
        let content = &entry["message"]["content"];
        let blocks = content.list().iter().map(|block| match block["type"].text() {
            "tool_use" => Message::call(&block["name"], &block["input"]),
            "tool_result" => Message::new(Speaker::Result, &block["content"].prose()),
            _ => text(speaker, block["text"].text()),
        });
        blocks.chain([text(speaker, content.text())]).flatten().collect()
    }

    fn link(&self, entry: &Value) -> Link {
        let id = entry["uuid"].as_str().filter(|_| entry["isSidechain"] != true);
        // Each result of calls that were made together names its own call, yet all belong.
        let blocks = entry["message"]["content"].list();
        if let Some(id) = id.filter(|_| blocks.iter().any(|it| it["type"] == "tool_result")) {
            return Link::Named(id.into());
        }
        // The first entry after a compaction has only the second.
        let parent = entry["parentUuid"].as_str().or(entry["logicalParentUuid"].as_str());
        id.map_or(Link::Next, |id| Link::Child { id: id.into(), parent: parent.map(Into::into) })
    }

    fn charges(&self, log: &Path) -> Vec<Charge> {
        let is_wanted = |line: &str| line.contains("\"usage\"") || line.contains(COST_RECORD);
        // An answer has an entry for each of its blocks, and the last has the final count.
        let mut charges = HashMap::new();
        let mut totals = Vec::new();
        let mut latest = SystemTime::UNIX_EPOCH;
        let mut inherited_until = None;
        for part in [log.to_owned()].into_iter().chain(self.subagent_logs(log)) {
            for entry in entries(&Part::whole(&part), is_wanted) {
                if let Some(charge) = charge(&entry) {
                    latest = latest.max(charge.at);
                    if entry[INHERITED] == true {
                        inherited_until = Some(latest);
                    }
                    charges.insert(charge.id.clone(), charge);
                } else if entry["type"] == COST_RECORD && part == log {
                    totals.push((latest, entry));
                }
            }
        }
        let mut charges: Vec<Charge> = charges.into_values().collect();
        charges.sort_by_key(|charge| charge.at);
        let first_own = charges.partition_point(|charge| Some(charge.at) <= inherited_until);
        spread_costs(&mut charges[first_own..], &totals);
        charges
    }

    fn options_to_continue(&self, model: Option<&str>, transcript: &Path) -> Vec<String> {
        let mut options = model_option(model);
        // In a rule, an absolute path begins with two slashes.
        options.push(format!("--allowedTools=Read(/{})", transcript.display()));
        options
    }
}

fn text(speaker: Speaker, text: &str) -> Option<Message> {
    let is_ours = speaker == Speaker::User && NOT_TYPED.iter().any(|tag| text.starts_with(tag));
    Message::new(speaker, text).filter(|_| !is_ours)
}

fn charge(entry: &Value) -> Option<Charge> {
    let message = Some(&entry["message"]).filter(|_| entry["type"] == "assistant")?;
    Some(Charge {
        id: message["id"].as_str().or(entry["uuid"].as_str())?.into(),
        at: timestamp(entry)?,
        model: message["model"].text().into(),
        tokens: Tokens::read(&message["usage"], MESSAGE_TOKENS),
        cost: None,
    })
}

/// Claude Code logs only running totals of the cost, each here with the time of the last answer
/// before it. What one adds is shared among the answers since the one before, by their tokens.
/// It also covers requests that are not logged, whose share goes to no answer.
fn spread_costs(charges: &mut [Charge], totals: &[(SystemTime, Value)]) {
    let mut before = &Value::Null;
    let mut start = 0;
    for (until, total) in totals {
        let end = charges.partition_point(|charge| charge.at <= *until);
        // It guesses the price of a model that it does not know.
        if total["hasUnknownModelCost"] != true {
            spread_cost(&mut charges[start..end], &before["modelUsage"], &total["modelUsage"]);
        }
        before = total;
        start = end;
    }
}

fn spread_cost(charges: &mut [Charge], before: &Value, after: &Value) {
    let mut logged = HashMap::<String, f64>::new();
    for charge in charges.iter() {
        *logged.entry(charge.model.clone()).or_default() += charge.tokens.total() as f64;
    }
    for (model, logged) in logged {
        let (tokens_before, cost_before) = total_of(&model, before);
        let (tokens_after, cost_after) = total_of(&model, after);
        let (tokens, cost) = (tokens_after - tokens_before, cost_after - cost_before);
        // A total lacks the answers of a process that was killed.
        if tokens >= logged && cost > 0.0 {
            for charge in charges.iter_mut().filter(|charge| charge.model == model) {
                charge.cost = Some(cost * charge.tokens.total() as f64 / tokens);
            }
        }
    }
}

/// A model's tokens and cost in a total, where its name may have a suffix such as `[1m]`.
fn total_of(model: &str, by_model: &Value) -> (f64, f64) {
    let all = by_model.as_object().into_iter().flatten();
    let own = all.filter(|(name, _)| name.split('[').next() == Some(model));
    own.fold((0.0, 0.0), |(tokens, cost), (_, usage)| {
        let more = Tokens::read(usage, TOTAL_TOKENS).total() as f64;
        (tokens + more, cost + usage["costUSD"].as_f64().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::log::{said, write_log};

    fn prompt(text: &str, entrypoint: &str) -> Value {
        json!({
            "type": "user", "isSidechain": false, "cwd": "/p", "entrypoint": entrypoint,
            "message": {"role": "user", "content": text},
        })
    }

    fn answer(id: &str, second: u8, output: u64) -> Value {
        let usage = json!({
            "input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10,
            "output_tokens": output,
        });
        json!({
            "type": "assistant", "timestamp": format!("2026-01-01T00:00:{second:02}Z"),
            "message": {"id": id, "model": "opus", "usage": usage},
        })
    }

    fn total(tokens: u64, cost: f64) -> Value {
        let usage = json!({"inputTokens": tokens, "costUSD": cost});
        json!({"type": "cost-state", "totalCostUSD": cost, "modelUsage": {"opus[1m]": usage}})
    }

    #[test]
    fn a_conversation_is_listed_if_a_person_had_it_last() {
        let folder = tempfile::tempdir().unwrap();
        let header = |entries: &[Value]| {
            Claude.header(&write_log(&folder.path().join("id.jsonl"), entries)).unwrap()
        };
        let (pane, run) = (prompt("a", "cli"), prompt("b", "sdk-cli"));
        assert!(!header(&[pane.clone(), run.clone()]).is_listed);
        let named = json!({"type": "custom-title", "customTitle": "Mine"});
        let titled = json!({"type": "ai-title", "aiTitle": "Its"});
        let title = Some("Mine".into());
        assert_eq!(
            header(&[json!({"type": "queue-operation"}), run, named, pane, titled]),
            Header { id: "id".into(), directory: "/p".into(), title, is_listed: true }
        );
    }

    #[test]
    fn what_it_wrote_in_the_users_name_is_no_message() {
        let blocks = |kind, blocks| json!({"type": kind, "message": {"content": blocks}});
        let entries = [
            prompt("<command-name>/model</command-name>", "cli"),
            json!({"type": "user", "isMeta": true, "message": {"content": "Caveat"}}),
            prompt("fix it", "cli"),
            blocks("assistant", json!([{"type": "tool_use", "name": "Bash", "input": {"a": 1}}])),
            blocks("user", json!([{"type": "tool_result", "content": "done"}])),
            blocks("assistant", json!([{"type": "thinking"}, {"type": "text", "text": "Fixed"}])),
        ];
        assert_eq!(
            said(&Claude, &entries),
            ["User: fix it", "Call: Bash {\"a\":1}", "Result: done", "Agent: Fixed"]
        );
    }

    #[test]
    fn a_forks_total_is_shared_among_its_own_answers_only() {
        let folder = tempfile::tempdir().unwrap();
        let mut inherited = answer("old", 1, 20);
        inherited[INHERITED] = true.into();
        let entries = [inherited, answer("new", 2, 20), total(100, 0.5)];
        let charges = Claude.charges(&write_log(&folder.path().join("id.jsonl"), &entries));
        assert_eq!(charges.iter().map(|it| it.cost).collect::<Vec<_>>(), [None, Some(0.5)]);
    }

    #[test]
    fn an_answer_counts_once_and_costs_its_share_of_the_total_that_covers_it() {
        let folder = tempfile::tempdir().unwrap();
        write_log(&folder.path().join("id/subagents/agent-1.jsonl"), &[answer("child", 2, 20)]);
        let entries = [
            answer("streamed", 1, 1),
            answer("streamed", 1, 20),
            answer("next", 3, 20),
            total(300, 6.0),
            answer("killed", 4, 20),
            answer("resumed", 5, 20),
            total(400, 7.0),
            answer("later", 6, 20),
            total(500, 10.0),
            answer("open", 7, 20),
        ];
        let charges = Claude.charges(&write_log(&folder.path().join("id.jsonl"), &entries));
        let tokens = Tokens { fresh_input: 10, cache_read: 60, cache_write: 10, output: 20 };
        assert!(charges.iter().all(|charge| charge.tokens == tokens), "{charges:?}");
        let costs: Vec<_> = charges.iter().map(|charge| charge.cost).collect();
        assert_eq!(costs, [Some(2.0), Some(2.0), Some(2.0), None, None, Some(3.0), None]);
    }
}
