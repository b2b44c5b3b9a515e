//! Kimi's logs: `sessions/WORKSPACE/ID/agents/AGENT/wire.jsonl`, with a `state.json` for each `ID`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Kimi;
use super::run::{HOME, LOG};
use crate::agent::headless::{Env, OrEmpty, files, homes};
use crate::agent::log::{
    Charge, Header, Link, LogAdapter, Message, Part, Speaker, Tokens, entries,
};

const TOKENS: [&str; 4] = ["inputOther", "inputCacheRead", "inputCacheCreation", "output"];

impl LogAdapter for Kimi {
    /// A workspace's name has only a digest of its path.
    fn logs(&self, env: &Env, _: &[PathBuf]) -> Vec<PathBuf> {
        homes::of(&Kimi, env).map(|home| logs_of(&home)).unwrap_or_default()
    }

    fn run_logs(&self, state: &Path) -> Vec<PathBuf> {
        logs_of(&state.join(HOME))
    }

    fn subagent_logs(&self, log: &Path) -> Vec<PathBuf> {
        let agents = log.ancestors().nth(2).into_iter().flat_map(files::entries);
        agents.map(|agent| agent.join(files::name(log))).filter(|other| other != log).collect()
    }

    fn header(&self, log: &Path) -> Option<Header> {
        let session = log.ancestors().nth(3)?;
        let state = files::read_text(&session.join("state.json")).ok()?;
        let state: Value = serde_json::from_str(&state).ok()?;
        Some(Header {
            id: files::name(session).into(),
            directory: state["cwd"].as_str().or(state["workDir"].as_str())?.into(),
            title: state["title"].as_str().filter(|title| *title != "New Session").map(Into::into),
            is_listed: state["archived"] != true && state["custom"]["child_session_kind"].is_null(),
        })
    }

    fn messages(&self, entry: &Value) -> Vec<Message> {
        let event = &entry["event"];
        Vec::from_iter(match (entry["type"].text(), event["type"].text()) {
            ("turn.prompt" | "turn.steer", _) if entry["origin"]["kind"] == "user" => {
                Message::new(Speaker::User, &entry["input"].prose())
            }
            ("context.append_loop_event", "content.part") => {
                Message::new(Speaker::Agent, event["part"]["text"].text())
            }
            ("context.append_loop_event", "tool.call") => {
                Message::call(&event["name"], &event["args"])
            }
            ("context.append_loop_event", "tool.result") => {
                Message::new(Speaker::Result, &event["result"]["output"].prose())
            }
            _ => None,
        })
    }

    fn link(&self, entry: &Value) -> Link {
        match entry["type"].text() {
            "context.undo" => Link::Undo(entry["count"].count()),
            "context.clear" => Link::Undo(u64::MAX),
            _ => Link::Next,
        }
    }

    fn charges(&self, log: &Path) -> Vec<Charge> {
        let is_wanted =
            |line: &str| line.contains("\"usage.record\"") || line.contains("\"turn.prompt\"");
        let mut charges = Vec::new();
        for log in [log.to_owned()].into_iter().chain(self.subagent_logs(log)) {
            // An answer has no id, so it is known by its prompt and its time, which a fork keeps.
            let mut prompt = String::new();
            for entry in entries(&Part::whole(&log), is_wanted) {
                match entry["type"].text() {
                    "turn.prompt" => prompt = format!("{} {}", entry["promptId"], entry["time"]),
                    "usage.record" => charges.extend(charge(&prompt, &entry)),
                    _ => {}
                }
            }
        }
        charges
    }
}

fn charge(prompt: &str, entry: &Value) -> Option<Charge> {
    let time = entry["time"].as_u64()?;
    Some(Charge {
        id: format!("{prompt} {} {time}", entry["agentId"].text()),
        at: SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(time))?,
        model: entry["model"].text().into(),
        tokens: Tokens::read(&entry["usage"], TOKENS),
        cost: None,
    })
}

fn logs_of(home: &Path) -> Vec<PathBuf> {
    let workspaces = files::entries(&home.join("sessions"));
    let sessions = workspaces.flat_map(|workspace| files::entries(&workspace));
    sessions.map(|session| session.join(LOG)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::log::{said, write_log};

    fn prompt(text: &str, origin: &str) -> Value {
        let input = json!([{"type": "text", "text": text}]);
        json!({"type": "turn.prompt", "promptId": text, "input": input, "origin": {"kind": origin}})
    }

    #[test]
    fn a_session_is_described_by_its_state() {
        let home = tempfile::tempdir().unwrap();
        let session = home.path().join("sessions/wd_p_0/session_1");
        let header = |state| {
            write_log(&session.join("state.json"), &[state]);
            Kimi.header(&session.join(LOG)).unwrap()
        };
        let title = Some("Fix it".into());
        assert_eq!(
            header(json!({"cwd": "/p", "title": "Fix it", "archived": false})),
            Header { id: "session_1".into(), directory: "/p".into(), title, is_listed: true }
        );
        assert!(!header(json!({"cwd": "/p", "custom": {"child_session_kind": "child"}})).is_listed);
    }

    #[test]
    fn only_what_the_user_and_the_agent_did_is_a_message() {
        let event = |event| json!({"type": "context.append_loop_event", "event": event});
        let entries = [
            prompt("wake up", "cron_job"),
            prompt("fix it", "user"),
            event(json!({"type": "content.part", "part": {"type": "think", "think": "Hm"}})),
            event(json!({"type": "tool.call", "name": "Bash", "args": {}})),
            event(json!({"type": "tool.result", "result": {"output": "done"}})),
            event(json!({"type": "content.part", "part": {"type": "text", "text": "Fixed"}})),
        ];
        assert_eq!(
            said(&Kimi, &entries),
            ["User: fix it", "Call: Bash {}", "Result: done", "Agent: Fixed"]
        );
    }

    #[test]
    fn two_answers_in_one_millisecond_are_told_apart_and_a_sub_agents_count() {
        let session = tempfile::tempdir().unwrap();
        let usage = json!({"inputOther": 10, "inputCacheRead": 90, "output": 20});
        let used = json!({"type": "usage.record", "model": "m1", "usage": usage, "time": 5});
        let child = session.path().join("agents/agent-0/wire.jsonl");
        write_log(&child, &[prompt("b", "system_trigger"), used.clone()]);
        let log = write_log(&session.path().join(LOG), &[prompt("a", "user"), used]);
        let [main, child] = &Kimi.charges(&log)[..] else { panic!("not two charges") };
        assert_ne!(main.id, child.id);
        assert_eq!((main.tokens.input(), main.tokens.output, main.cost), (100, 20, None));
    }
}
