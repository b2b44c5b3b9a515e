//! Kimi's session log. Over ACP most failures look like a finished turn, and usage is not given.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{LOG, find_session};
use crate::agent::catalog::Agent;
use crate::agent::headless::{Lenient, Remote, Start, failure, tokens};
use crate::protocol::run::{Cause, Outcome, Usage};
use crate::ssh::{Asker, script};

const LAST_TURN: &str = include_str!("../../../../assets/remote/kimi-turn.sh");

/// The log can trail the protocol, normally by a few milliseconds.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Journal {
    agent: Agent,
    home: PathBuf,
    /// Where the turns that have not been judged begin.
    offset: u64,
}

impl Journal {
    pub(super) fn new(agent: Agent, home: PathBuf, start: &Start) -> Self {
        let log = match start {
            Start::Resume(id) => {
                find_session(&home, id).and_then(|session| session.join(LOG).metadata().ok())
            }
            _ => None,
        };
        Self { agent, home, offset: log.map_or(0, |log| log.len()) }
    }

    /// The real outcome and usage of the turn that the protocol ended with `claimed`. This blocks.
    pub fn judge(&mut self, session: &str, claimed: Outcome) -> (Outcome, Option<Usage>) {
        let began = Instant::now();
        loop {
            match self.read_turn(session) {
                None if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(2)),
                turn => return self.verdict(turn, claimed),
            }
        }
    }

    /// As `judge`, for a log on a host.
    pub async fn judge_remote(
        &self,
        remote: &Remote,
        session: &str,
        claimed: Outcome,
    ) -> (Outcome, Option<Usage>) {
        let variables =
            script::variables(&[("home", &self.home.to_string_lossy()), ("session", session)]);
        let said =
            remote.client.exec(&remote.host, &(variables + LAST_TURN), &Asker::nobody()).await;
        let records = said.map(|(_, facts)| facts.concat().join("\n")).unwrap_or_default();
        self.verdict(next_turn(&mut records.as_bytes()), claimed)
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
        let outcome = match end["reason"].text() {
            "completed" | "cancelled" => claimed,
            reason => {
                let (code, message) =
                    (end["error"]["code"].as_str(), end["error"]["message"].text());
                Outcome::Failed(failure::classify(
                    &self.agent,
                    code.unwrap_or(reason),
                    message,
                    Cause::Model,
                ))
            }
        };
        (outcome, Some(usage))
    }

    /// The record that ends the next turn that we began, once it is there.
    fn read_turn(&mut self, session: &str) -> Option<(Value, Usage)> {
        let path = find_session(&self.home, session)?.join(LOG);
        let mut log = BufReader::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
        log.seek(SeekFrom::Start(self.offset)).ok()?;
        let turn = next_turn(&mut log)?;
        self.offset = log.stream_position().ok()?;
        Some(turn)
    }
}

fn next_turn(log: &mut impl BufRead) -> Option<(Value, Usage)> {
    let (mut ours, mut usage, mut line) = (false, Usage::default(), Vec::new());
    while log.read_until(b'\n', &mut line).ok()? > 0 {
        let record: Value = serde_json::from_slice(&line).unwrap_or_default();
        line.clear();
        match record["type"].text() {
            "turn.prompt" => ours |= record["origin"]["kind"] == "user",
            "usage.record" => {
                let input_tokens = tokens(
                    &record["usage"],
                    &["inputOther", "inputCacheRead", "inputCacheCreation"],
                );
                usage += Usage {
                    input_tokens,
                    output_tokens: record["usage"]["output"].count(),
                    cost: None,
                };
            }
            "turn.ended" if ours => return Some((record, usage)),
            _ => {}
        }
    }
    None
}
