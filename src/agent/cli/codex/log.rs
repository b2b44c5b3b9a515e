//! Codex's logs: `sessions/YEAR/MONTH/DAY/rollout-TIME-ID.jsonl`. That of a fork holds only what is
//! new, and names the one that has the rest.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::Codex;
use super::run::HOME;
use super::server::CLIENT;
use super::settings::keeps_login_in_keyring;
use crate::agent::headless::{Env, OrEmpty, files, homes};
use crate::agent::log::{
    Charge, Header, LogAdapter, Message, Part, Speaker, Tokens, entries, first_entries, head,
};
use crate::agent::pane::mode::{read_toml, timestamp};

const CURRENT: &str = "sessions";
const ARCHIVED: &str = "archived_sessions";
/// In bytes. The directory comes early in the first line, before many pages of instructions.
const BEFORE_INSTRUCTIONS: u64 = 2 << 10;
/// How many forks of forks are followed back.
const MAX_PARTS: usize = 256;

impl LogAdapter for Codex {
    fn logs(&self, env: &Env, roots: &[PathBuf]) -> Vec<PathBuf> {
        let mut logs = homes::of(&Codex, env).map(|home| logs_of(&home)).unwrap_or_default();
        let is_inside = |directory: PathBuf| roots.iter().any(|root| directory.starts_with(root));
        logs.retain(|log| roots.is_empty() || glimpse_directory(log).is_none_or(is_inside));
        logs
    }

    fn run_logs(&self, state: &Path) -> Vec<PathBuf> {
        logs_of(&state.join(HOME))
    }

    fn header(&self, log: &Path) -> Option<Header> {
        let thread = thread_of(log)?;
        let is_interactive = matches!(thread["source"].text(), "cli" | "vscode")
            && matches!(thread["thread_source"].text(), "" | "user");
        // One of a run's is here because it went on in a pane, unless runs have no home of their own.
        let is_of_run =
            thread["originator"] == CLIENT && home_of(log).is_some_and(is_shared_by_runs);
        let is_archived = log.parent().is_some_and(|folder| folder.ends_with(ARCHIVED));
        Some(Header {
            id: thread["id"].as_str()?.into(),
            directory: thread["cwd"].as_str()?.into(),
            title: None,
            is_listed: is_interactive && !is_of_run && !is_archived,
        })
    }

    fn titles(&self, env: &Env) -> Vec<(String, String)> {
        let Some(home) = homes::of(&Codex, env) else { return Vec::new() };
        let index = entries(&Part::whole(&home.join("session_index.jsonl")), |_| true);
        index.map(|entry| (entry["id"].text().into(), entry["thread_name"].text().into())).collect()
    }

    fn parts(&self, log: &Path) -> Vec<Part> {
        let parts = std::iter::successors(Some(Part::whole(log)), |part| base_of(&part.log));
        let mut parts: Vec<_> = parts.take(MAX_PARTS).collect();
        parts.reverse();
        parts
    }

    fn messages(&self, entry: &Value) -> Vec<Message> {
        let payload = &entry["payload"];
        let item = &payload["item"];
        // What the model is sent in the user's name also has instructions, so events tell who spoke.
        Vec::from_iter(match (entry["type"].text(), payload["type"].text()) {
            ("event_msg", "user_message") => Message::new(Speaker::User, payload["message"].text()),
            ("event_msg", "item_completed") if item["type"] == "UserMessage" => {
                Message::new(Speaker::User, &item["content"].prose())
            }
            ("response_item", "message") if payload["role"] == "assistant" => {
                Message::new(Speaker::Agent, &payload["content"].prose())
            }
            ("response_item", "function_call") => {
                Message::call(&payload["name"], &payload["arguments"])
            }
            ("response_item", "custom_tool_call") => {
                Message::call(&payload["name"], &payload["input"])
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                Message::new(Speaker::Result, &payload["output"].prose())
            }
            _ => None,
        })
    }

    fn charges(&self, log: &Path) -> Vec<Charge> {
        let is_wanted = |line: &str| {
            line.contains("\"token_usage_record\"") || line.contains("\"turn_context\"")
        };
        let mut model = String::new();
        let mut charges = Vec::new();
        for entry in entries(&Part::whole(log), is_wanted) {
            let payload = &entry["payload"];
            match entry["type"].text() {
                "turn_context" => model = payload["model"].text().into(),
                "token_usage_record" => charges.extend(timestamp(&entry).map(|at| Charge {
                    id: format!("{} {}", payload["turn_id"].text(), payload["response_id"].text()),
                    at,
                    model: payload["model"].as_str().unwrap_or(&model).into(),
                    tokens: tokens(&payload["usage"]),
                    cost: None,
                })),
                _ => {}
            }
        }
        charges
    }
}

/// Codex counts cached tokens in its input too.
fn tokens(usage: &Value) -> Tokens {
    let names =
        ["input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"];
    let read = Tokens::read(usage, names);
    let cached = read.cache_read.saturating_add(read.cache_write);
    Tokens { fresh_input: read.fresh_input.saturating_sub(cached), ..read }
}

fn logs_of(home: &Path) -> Vec<PathBuf> {
    let found = [CURRENT, ARCHIVED].map(|folder| WalkDir::new(home.join(folder)).max_depth(4));
    let paths = found.into_iter().flatten().flatten().map(|entry| entry.into_path());
    paths.filter(|path| files::name(path).ends_with(".jsonl")).collect()
}

fn home_of(log: &Path) -> Option<&Path> {
    log.ancestors().find(|folder| folder.ends_with(CURRENT) || folder.ends_with(ARCHIVED))?.parent()
}

fn is_shared_by_runs(home: &Path) -> bool {
    keeps_login_in_keyring(home, read_toml, Path::exists)
}

/// What a log says of its thread.
fn thread_of(log: &Path) -> Option<Value> {
    let first = first_entries(log, "").next().filter(|entry| entry["type"] == "session_meta")?;
    Some(first["payload"].clone())
}

/// The thread's directory, if that can be had without reading the whole first line.
fn glimpse_directory(log: &Path) -> Option<PathBuf> {
    let head = head(log, BEFORE_INSTRUCTIONS);
    let (_, rest) = head.split_once("\"cwd\":")?;
    PathBuf::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
}

/// The part of another log that this one goes on from.
fn base_of(log: &Path) -> Option<Part> {
    let thread = thread_of(log)?;
    let base = &thread["history_base"];
    let ending = format!("{}.jsonl", base["thread_id"].as_str()?);
    let mut logs = logs_of(home_of(log)?).into_iter();
    Some(Part {
        log: logs.find(|other| other != log && files::name(other).ends_with(&ending))?,
        length: base["end_byte_offset"].as_u64()?,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;
    use crate::agent::log::{said, write_log};

    fn entry(kind: &str, payload: Value) -> Value {
        json!({"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload})
    }

    /// Writes the log of a thread in `/p`, whose first line has `more` in it.
    fn thread(home: &Path, id: &str, more: Value, rest: &[Value]) -> PathBuf {
        let mut payload = json!({"id": id, "cwd": "/p", "source": "cli"});
        payload.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let log = home.join(format!("sessions/2026/01/01/rollout-2026-{id}.jsonl"));
        write_log(&log, &[&[entry("session_meta", payload)], rest].concat())
    }

    #[test]
    fn only_the_threads_that_a_person_had_are_listed() {
        let home = tempfile::tempdir().unwrap();
        let is_listed =
            |more| Codex.header(&thread(home.path(), "1", more, &[])).unwrap().is_listed;
        let of_run = json!({"source": "vscode", "originator": "superterm"});
        assert!(is_listed(json!({"thread_source": "user"})) && is_listed(of_run.clone()));
        assert!(!is_listed(json!({"source": {"subagent": "review"}})));
        assert!(!is_listed(json!({"source": "exec"})));
        let config = "cli_auth_credentials_store = 'keyring'";
        fs::write(home.path().join("config.toml"), config).unwrap();
        assert!(!is_listed(of_run));
    }

    #[test]
    fn a_fork_begins_with_what_its_source_had_then() {
        let home = tempfile::tempdir().unwrap();
        let source = thread(home.path(), "1", json!({}), &[]);
        let base = json!({"history_base": {"thread_id": "1", "end_byte_offset": 70}});
        let fork = thread(home.path(), "2", base, &[]);
        assert_eq!(Codex.parts(&fork), [Part { log: source, length: 70 }, Part::whole(&fork)]);
    }

    #[test]
    fn the_users_words_are_told_from_the_instructions() {
        let text = |text| json!([{"type": "text", "text": text}]);
        let message =
            |role, words| json!({"type": "message", "role": role, "content": text(words)});
        let typed = json!({"type": "UserMessage", "content": text("fix it")});
        let entries = [
            entry("response_item", message("user", "# AGENTS.md instructions")),
            entry("response_item", message("user", "fix it")),
            entry("event_msg", json!({"type": "item_completed", "item": typed})),
            entry(
                "response_item",
                json!({"type": "function_call", "name": "sh", "arguments": "{}"}),
            ),
            entry("response_item", json!({"type": "function_call_output", "output": "done"})),
            entry("response_item", message("assistant", "Fixed")),
        ];
        assert_eq!(
            said(&Codex, &entries),
            ["User: fix it", "Call: sh {}", "Result: done", "Agent: Fixed"]
        );
    }

    #[test]
    fn cached_tokens_count_once_and_under_the_model_of_their_turn() {
        let home = tempfile::tempdir().unwrap();
        let usage = json!({"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 20});
        let rest = [
            entry("turn_context", json!({"model": "m2"})),
            entry("token_usage_record", json!({"response_id": "r", "usage": usage})),
            entry("event_msg", json!({"type": "token_count", "info": {"last_token_usage": usage}})),
        ];
        let charges = Codex.charges(&thread(home.path(), "1", json!({}), &rest));
        let tokens = Tokens { fresh_input: 40, cache_read: 60, cache_write: 0, output: 20 };
        let found: Vec<_> = charges.iter().map(|it| (it.model.as_str(), it.tokens)).collect();
        assert_eq!(found, [("m2", tokens)]);
    }
}
