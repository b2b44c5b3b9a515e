//! Pi's logs: `sessions/DIRECTORY/TIME_ID.jsonl`, or all in one folder that the user has chosen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Pi;
use super::run::{SESSIONS, chosen_places};
use crate::agent::headless::{Env, OrEmpty, homes};
use crate::agent::log::{
    Charge, Header, Link, LogAdapter, Message, Part, Speaker, Tokens, entries, first_entries,
    last_entries, logs_filed_under, logs_in,
};
use crate::agent::pane::mode::timestamp;

const TOKENS: [&str; 4] = ["input", "cacheRead", "cacheWrite", "output"];

impl LogAdapter for Pi {
    fn logs(&self, env: &Env, roots: &[PathBuf]) -> Vec<PathBuf> {
        let Some(home) = homes::of(&Pi, env) else { return Vec::new() };
        // With no root, only the places that have an absolute path can be found.
        let directories = roots.iter().map(PathBuf::as_path).chain([home.as_path()]);
        let chosen: BTreeSet<_> =
            directories.flat_map(|it| chosen_places(&home, env, it).unwrap_or_default()).collect();
        let mut logs = logs_filed_under(&home.join("sessions"), roots);
        logs.extend(chosen.iter().flat_map(|place| logs_in(place)));
        logs
    }

    fn run_logs(&self, state: &Path) -> Vec<PathBuf> {
        logs_in(&state.join(SESSIONS)).collect()
    }

    fn header(&self, log: &Path) -> Option<Header> {
        let first = first_entries(log, "").next().filter(|entry| entry["type"] == "session")?;
        // It is named once, so that may be at either end.
        let start = Part { log: log.into(), length: 128 << 10 };
        let sign = "\"session_info\"";
        let last = last_entries(log, &[sign]).into_iter().next();
        let named = last.or_else(|| entries(&start, |line| line.contains(sign)).last());
        Some(Header {
            id: first["id"].as_str()?.into(),
            directory: first["cwd"].as_str()?.into(),
            title: named.and_then(|entry| Some(entry["name"].as_str()?.into())),
            is_listed: true,
        })
    }

    fn messages(&self, entry: &Value) -> Vec<Message> {
        let content = &entry["message"]["content"];
        let of_agent = |block: &Value| match block["type"].text() {
            "toolCall" => Message::call(&block["name"], &block["arguments"]),
            _ => Message::new(Speaker::Agent, block["text"].text()),
        };
        match entry["message"]["role"].text() {
            "user" => Vec::from_iter(Message::new(Speaker::User, &content.prose())),
            "assistant" => content.list().iter().filter_map(of_agent).collect(),
            "toolResult" => Vec::from_iter(Message::new(Speaker::Result, &content.prose())),
            _ => Vec::new(),
        }
    }

    fn link(&self, entry: &Value) -> Link {
        let parent = entry["parentId"].as_str().map(Into::into);
        entry["id"].as_str().map_or(Link::Next, |id| Link::Child { id: id.into(), parent })
    }

    fn charges(&self, log: &Path) -> Vec<Charge> {
        let mut model = String::new();
        let charge = |entry: Value| {
            // A summary has its usage in the entry itself, and names no model.
            let answer = entry.get("message").unwrap_or(&entry);
            let usage = answer.get("usage")?;
            if let Some((provider, name)) =
                answer["provider"].as_str().zip(answer["model"].as_str())
            {
                model = format!("{provider}/{name}");
            }
            Some(Charge {
                id: format!("{} {}", entry["id"].text(), entry["timestamp"].text()),
                at: timestamp(&entry)?,
                model: model.clone(),
                tokens: Tokens::read(usage, TOKENS),
                // Pi reports zero for a model whose price it does not know.
                cost: usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0),
            })
        };
        entries(&Part::whole(log), |line| line.contains("\"usage\"")).filter_map(charge).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::log::{said, write_log};

    fn message(message: Value) -> Value {
        json!({"type": "message", "id": "a", "timestamp": "2026-01-01T00:00:00Z", "message": message})
    }

    #[test]
    fn logs_are_found_by_their_project_and_in_the_folder_that_the_user_chose() {
        let home = tempfile::tempdir().unwrap();
        let agent = home.path().join(".pi/agent");
        let first = json!({"type": "session", "version": 3, "id": "1", "cwd": "/my app/src"});
        let entries = [first, json!({"type": "session_info", "name": "Mine"})];
        let usual = write_log(&agent.join("sessions/--my app-src--/t_1.jsonl"), &entries);
        write_log(&agent.join("sessions/--other--/t_2.jsonl"), &entries);
        let moved = write_log(&home.path().join("all/t_3.jsonl"), &entries);
        write_log(&agent.join("settings.json"), &[json!({"sessionDir": "~/all"})]);

        let env = Env::from([("HOME".into(), home.path().into())]);
        assert_eq!(Pi.logs(&env, &["/my app".into()]), [usual.clone(), moved]);
        assert_eq!(Pi.logs(&env, &[]).len(), 3);
        let (directory, title) = ("/my app/src".into(), Some("Mine".into()));
        assert_eq!(
            Pi.header(&usual),
            Some(Header { id: "1".into(), directory, title, is_listed: true })
        );
    }

    #[test]
    fn the_system_prompt_and_thoughts_are_no_messages() {
        let call = json!({"type": "toolCall", "name": "bash", "arguments": {}});
        let entries = [
            json!({"role": "system", "content": "You are"}),
            json!({"role": "user", "content": "fix it"}),
            json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, call]}),
            json!({"role": "toolResult", "content": [{"type": "text", "text": "done"}]}),
        ];
        assert_eq!(
            said(&Pi, &entries.map(message)),
            ["User: fix it", "Call: bash {}", "Result: done"]
        );
    }

    #[test]
    fn a_cost_of_zero_is_unknown_and_a_summary_counts() {
        let folder = tempfile::tempdir().unwrap();
        let usage = |cost| json!({"input": 10, "cacheRead": 90, "cost": {"total": cost}});
        let entries = [
            message(
                json!({"role": "assistant", "provider": "p", "model": "m", "usage": usage(0.0)}),
            ),
            json!({"type": "compaction", "timestamp": "2026-01-01T00:00:01Z", "usage": usage(0.5)}),
        ];
        let charges = Pi.charges(&write_log(&folder.path().join("t_1.jsonl"), &entries));
        let found: Vec<_> =
            charges.iter().map(|it| (&*it.model, it.tokens.input(), it.cost)).collect();
        assert_eq!(found, [("p/m", 100, None), ("p/m", 100, Some(0.5))]);
    }
}
