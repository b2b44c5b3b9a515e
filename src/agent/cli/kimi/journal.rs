//! Kimi's session log. Over ACP most failures look like a finished turn, and usage is not
//! reported. Nor does Kimi 2.1 report a retry there.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use super::Kimi;
use super::run::{LOG, find_session};
use crate::agent::catalog::Agent;
use crate::agent::headless::message::read;
use crate::agent::headless::{Journal, OrEmpty, Remote, Start, failure, tokens};
use crate::agent::log::LogAdapter;
use crate::protocol::run::{Cause, Failure, Outcome, Usage};
use crate::ssh::{Asker, script};

const LAST_TURN: &str = include_str!("last-turn.sh");
const LAST_RECORD: &str = r#"
say "$(tail -n 1 "$home"/sessions/*/"$session"/agents/main/wire.jsonl | grep -aF turn.step.retrying)"
say ready
"#;
/// More than the record of a retry has.
const TAIL: u64 = 64 << 10;

/// The log can trail the protocol, normally by a few milliseconds.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct TurnEnd {
    reason: String,
    error: Option<Error>,
}

#[derive(Default, Deserialize)]
struct Error {
    code: Option<String>,
    message: String,
    #[serde(default)]
    details: Value,
}

pub struct SessionLog {
    agent: Agent,
    home: PathBuf,
    /// Where the turns that have not been judged begin.
    offset: u64,
    /// Up to where the usage in the log, and in each log of a sub-agent's, has been reported.
    counted: HashMap<PathBuf, u64>,
}

impl SessionLog {
    pub(super) fn new(agent: Agent, home: PathBuf, start: &Start) -> Self {
        let log = match start {
            Start::Resume(id) => find_session(&home, id).map(|session| session.join(LOG)),
            _ => None,
        };
        let length = |log: &Path| log.metadata().map_or(0, |log| log.len());
        let logs = log.iter().flat_map(|log| with_subagents(log));
        let counted = logs.map(|log| (log.clone(), length(&log))).collect();
        Self { agent, home, offset: log.as_deref().map_or(0, length), counted }
    }

    fn verdict(&self, turn: Option<(Value, Usage)>, claimed: Outcome) -> (Outcome, Option<Usage>) {
        let (end, usage) = match turn {
            Some(turn) => turn,
            None if matches!(claimed, Outcome::Reply(_)) => {
                let message = format!("{}'s log does not say how the turn ended", self.agent.title);
                return (Outcome::Failed(failure::new(&self.agent, Cause::Crash, message)), None);
            }
            None => return (claimed, None),
        };
        let outcome = match read::<TurnEnd>("the end of a turn in its log", &end) {
            Ok(end) if matches!(end.reason.as_str(), "completed" | "cancelled") => claimed,
            Ok(TurnEnd { reason, error }) => {
                let Error { code, message, details } = error.unwrap_or_default();
                let status = details["statusCode"].as_u64().map(|status| format!(" {status}"));
                let code = code.unwrap_or(reason) + &status.unwrap_or_default();
                Outcome::Failed(failure::classify(&self.agent, &code, &message, Cause::Model))
            }
            Err(unreadable) => Outcome::Failed(unreadable.failure(&self.agent)),
        };
        (outcome, Some(usage))
    }

    /// The failure in the record of a retry. Kimi sleeps for as long as the provider asks.
    fn retried(&self, record: &str) -> Option<Failure> {
        let record: Value = serde_json::from_str(record).ok()?;
        if record["type"] != "turn.step.retrying" {
            return None;
        }
        let (name, message) = (record["errorName"].text(), record["errorMessage"].text());
        let failure = failure::classify(&self.agent, name, message, Cause::Model);
        // A pause of Kimi's own choice is no whole number of seconds, and says nothing of a reset.
        let asked = record["delayMs"].as_u64().filter(|pause| pause % 1000 == 0);
        let resets_at =
            asked.map(|pause| pause.saturating_add(record["time"].count()).div_ceil(1000));
        Some(failure::until(&self.agent, failure, resets_at))
    }

    /// What `script` says on the host about `session`.
    async fn ask(&self, remote: &Remote, session: &str, script: &str) -> String {
        let variables =
            script::variables(&[("home", &self.home.to_string_lossy()), ("session", session)]);
        let said = remote.client.exec(&remote.host, &(variables + script), &Asker::nobody()).await;
        said.map(|(_, facts)| facts.concat().join("\n")).unwrap_or_default()
    }

    /// The record that ends the next turn that we began, once it is there.
    fn read_turn(&mut self, session: &str) -> Option<(Value, Usage)> {
        let path = find_session(&self.home, session)?.join(LOG);
        let mut log = open_at(&path, self.offset)?;
        let (end, _) = next_turn(&mut log)?;
        self.offset = log.stream_position().ok()?;
        Some((end, self.take_usage(session)))
    }
}

impl Journal for SessionLog {
    fn take_usage(&mut self, session: &str) -> Usage {
        let (mut usage, main) = (Usage::default(), find_session(&self.home, session));
        for path in main.iter().flat_map(|session| with_subagents(&session.join(LOG))) {
            let offset = self.counted.entry(path.clone()).or_default();
            let (Some(mut log), mut line) = (open_at(&path, *offset), Vec::new()) else { continue };
            while log.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                *offset += line.len() as u64;
                usage += used(&serde_json::from_slice(&line).unwrap_or_default());
                line.clear();
            }
        }
        usage
    }

    fn judge(&mut self, session: &str, claimed: Outcome) -> (Outcome, Option<Usage>) {
        let began = Instant::now();
        loop {
            match self.read_turn(session) {
                None if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(2)),
                turn => return self.verdict(turn, claimed),
            }
        }
    }

    fn judge_remote<'a>(
        &'a self,
        remote: &'a Remote,
        session: &'a str,
        claimed: Outcome,
    ) -> BoxFuture<'a, (Outcome, Option<Usage>)> {
        Box::pin(async move {
            let records = self.ask(remote, session, LAST_TURN).await;
            self.verdict(next_turn(&mut records.as_bytes()), claimed)
        })
    }

    fn retry<'a>(
        &'a self,
        remote: Option<&'a Remote>,
        session: &'a str,
    ) -> BoxFuture<'a, Option<Failure>> {
        Box::pin(async move {
            let record = match remote {
                Some(remote) => self.ask(remote, session, LAST_RECORD).await,
                None => {
                    let (home, session, start) =
                        (self.home.clone(), session.to_owned(), self.offset);
                    tokio::task::spawn_blocking(move || last_record(&home, &session, start))
                        .await
                        .ok()??
                }
            };
            self.retried(&record)
        })
    }
}

fn with_subagents(log: &Path) -> Vec<PathBuf> {
    [log.to_owned()].into_iter().chain(Kimi.subagent_logs(log)).collect()
}

/// None if there is none after the byte `start`.
fn last_record(home: &Path, session: &str, start: u64) -> Option<String> {
    let path = find_session(home, session)?.join(LOG);
    let start = start.max(path.metadata().ok()?.len().saturating_sub(TAIL));
    let last = open_at(&path, start)?.split(b'\n').map_while(Result::ok).last()?;
    String::from_utf8(last).ok()
}

fn open_at(log: &Path, offset: u64) -> Option<BufReader<File>> {
    let mut log = BufReader::new(File::open(Some(log).filter(|log| log.is_file())?).ok()?);
    log.seek(SeekFrom::Start(offset)).ok().map(|_| log)
}

/// Nothing for a record of another kind.
fn used(record: &Value) -> Usage {
    let usage = if record["type"] == "usage.record" { &record["usage"] } else { &Value::Null };
    let input_tokens = tokens(usage, &["inputOther", "inputCacheRead", "inputCacheCreation"]);
    Usage { input_tokens, output_tokens: usage["output"].count(), cost: None }
}

fn next_turn(log: &mut impl BufRead) -> Option<(Value, Usage)> {
    let (mut ours, mut usage, mut line) = (false, Usage::default(), Vec::new());
    while log.read_until(b'\n', &mut line).ok()? > 0 {
        let record: Value = serde_json::from_slice(&line).unwrap_or_default();
        line.clear();
        usage += used(&record);
        match record["type"].text() {
            "turn.prompt" => ours |= record["origin"]["kind"] == "user",
            "turn.ended" if ours => return Some((record, usage)),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::catalog::Catalog;

    #[test]
    fn a_reply_stands_only_if_the_log_says_that_its_turn_completed() {
        let agent = Catalog::new(&Default::default()).get("kimi").unwrap().clone();
        let log = SessionLog::new(agent, PathBuf::new(), &Start::Fresh);
        let unreadable =
            "Kimi sent the end of a turn in its log in a form that superterm cannot read";
        for (end, wanted) in [
            (json!({"reason": "completed", "new_field": 1}), "hello".into()),
            (json!({"reason": "failed", "error": {"message": "no"}}), "no".into()),
            (json!({"status": "completed"}), format!("{unreadable}: missing field `reason`")),
            (
                json!({"reason": "failed", "error": {"text": "no"}}),
                format!("{unreadable}: missing field `message`"),
            ),
        ] {
            let found = match log
                .verdict(Some((end, Usage::default())), Outcome::Reply("hello".into()))
                .0
            {
                Outcome::Reply(text) => text,
                Outcome::Failed(failure) => failure.message,
                Outcome::Stopped => "stopped".into(),
            };
            assert_eq!(found, wanted);
        }
    }
}
