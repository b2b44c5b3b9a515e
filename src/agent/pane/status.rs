//! OSC 7501, the Program Status Protocol: the records that a terminal keeps for its programs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::agent::cli;
use crate::protocol::report::State;
use crate::term::inert;

/// The protocol's limit on one sequence.
const MAX_PAYLOAD: usize = 4096;
/// The fewest records that the protocol lets a terminal keep.
const MAX_RECORDS: usize = 64;
const MAX_DETAIL_CHARS: usize = 80;
const NEEDS_LOGIN: &str = "needs login";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    /// A path such as `build/test`. Empty for the program as a whole.
    id: String,
    pub state: State,
    pub detail: Option<String>,
}

impl Record {
    /// Whether no turn is under way. Claude Code stays blocked after one that lacked a login.
    pub fn is_resting(&self) -> bool {
        match self.state {
            State::Working => false,
            State::Blocked => self.id.is_empty() && self.detail.as_deref() == Some(NEEDS_LOGIN),
            _ => true,
        }
    }
}

/// Least recently updated first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Records(Vec<Record>);

impl Records {
    /// Takes what follows `7501;`. Returns whether it was a report.
    pub fn apply(&mut self, payload: &str) -> bool {
        if payload.len() > MAX_PAYLOAD {
            return false;
        }
        let field = |key: &str| {
            let mut pairs = payload.rsplit(':').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let id = field("id").unwrap_or("");
        let message = || field("msg").and_then(decode);
        let (state, detail) = match field("state") {
            Some("idle") => (State::Idle, None),
            Some("working") => match field("app").zip(message()) {
                Some((app, message))
                    if cli::ALL.iter().any(|cli| cli.works_after_turn(app, &message)) =>
                {
                    (State::Done, Some(message))
                }
                _ => (State::Working, None),
            },
            Some("done") => (State::Done, None),
            Some("error") => (State::Error, message()),
            Some("blocked") => (State::Blocked, field("kind").and_then(need).or_else(message)),
            Some("clear") => {
                self.0.retain(|record| !is_within(&record.id, id));
                return true;
            }
            _ => return false,
        };
        self.0.retain(|record| record.id != id);
        if self.0.len() == MAX_RECORDS {
            self.0.remove(usize::from(self.0[0].id.is_empty()));
        }
        self.0.push(Record { id: id.to_owned(), state, detail });
        true
    }

    /// The one that speaks for the pane. A part that waits for the user outranks the whole.
    pub fn foremost(&self) -> Option<&Record> {
        self.0.iter().max_by_key(|record| match record.state {
            State::Blocked => 5,
            _ if record.id.is_empty() => 4,
            State::Working => 3,
            State::Error => 2,
            State::Done => 1,
            _ => 0,
        })
    }

    pub fn keep_outcomes(&mut self) {
        self.0.retain(|record| matches!(record.state, State::Done | State::Error));
    }
}

fn is_within(id: &str, ancestor: &str) -> bool {
    ancestor.is_empty()
        || id.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn need(kind: &str) -> Option<String> {
    match kind {
        "permission" => Some("needs approval".into()),
        "question" => Some("has a question".into()),
        "auth" => Some(NEEDS_LOGIN.into()),
        _ => None,
    }
}

/// One short line that cannot move the cursor or reorder the text around it.
fn decode(message: &str) -> Option<String> {
    let bytes = STANDARD_NO_PAD.decode(message.trim_end_matches('=')).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let breaks = |c: char| {
        inert::is_active(c) || c.is_whitespace() || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
    };
    let mut line = text.split(breaks).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_DETAIL_CHARS) {
        line.replace_range(end.., "…");
    }
    Some(line).filter(|line| !line.is_empty())
}
