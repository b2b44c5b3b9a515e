//! OSC 7501, the Program Status Protocol: the records that a terminal keeps for its programs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::agent::cli;
use crate::protocol::inbox::Kind;
use crate::protocol::report::State;
use crate::term::inert;

/// The protocol's limit on one sequence.
const MAX_PAYLOAD: usize = 4096;
/// The fewest records that the protocol lets a terminal keep.
const MAX_RECORDS: usize = 64;
const MAX_DETAIL_CHARS: usize = 80;
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// A path such as `build/test`. Empty for the program as a whole.
    id: String,
    pub state: State,
    /// What a blocked program waits for.
    pub kind: Option<Kind>,
    /// What the state is about, as one line.
    pub message: Option<String>,
    /// A few words for the border.
    pub detail: Option<String>,
}

impl Record {
    /// Whether no turn is under way. Claude Code stays blocked after one that lacked a login.
    pub fn is_resting(&self) -> bool {
        match self.state {
            State::Working => false,
            State::Blocked => self.id.is_empty() && self.kind == Some(Kind::Login),
            _ => true,
        }
    }
}

/// Least recently updated first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Records(Vec<Record>);

impl Records {
    /// Fills in what 0.2.0 has handed over only as a detail.
    pub fn recall(&mut self) {
        for record in self.0.iter_mut().filter(|it| it.kind.is_none() && it.message.is_none()) {
            let mut needs = ["permission", "question", "auth"].into_iter().filter_map(need);
            match needs.find(|(_, words)| Some(*words) == record.detail.as_deref()) {
                Some((kind, _)) => record.kind = Some(kind),
                None => record.message = record.detail.clone(),
            }
        }
    }

    /// Takes what follows `7501;`. Returns whether it was a report.
    pub fn apply(&mut self, payload: &str) -> bool {
        if payload.len() > MAX_PAYLOAD {
            return false;
        }
        let field = |key| field(payload, key);
        let id = field("id").unwrap_or("");
        let app = field("app").unwrap_or("");
        let mut message = field("msg").and_then(decode);
        let short = message.as_deref().map(shorten);
        let mut kind = None;
        let (state, detail) = match field("state") {
            Some("idle") => (State::Idle, None),
            Some("working") => match message.take() {
                Some(said) if cli::ALL.iter().any(|cli| cli.works_after_turn(app, &said)) => {
                    (State::Done, short)
                }
                _ => (State::Working, None),
            },
            Some("done") => (State::Done, None),
            Some("error") => (State::Error, short),
            Some("blocked") => {
                let need = field("kind").and_then(need);
                kind = need.map(|(kind, _)| kind);
                message = message.map(|said| {
                    let subject = cli::ALL.iter().find_map(|cli| cli.blocked_on(app, &said));
                    subject.unwrap_or(&said).to_owned()
                });
                (State::Blocked, need.map(|(_, words)| words.into()).or(short))
            }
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
        self.0.push(Record { id: id.to_owned(), state, kind, message, detail });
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

fn field<'a>(payload: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = payload.rsplit(':').filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// Whether `payload` has a state, but is no report that can be read.
pub(super) fn names_unknown_state(payload: &str) -> bool {
    field(payload, "state").is_some() && !Records::default().apply(payload)
}

fn is_within(id: &str, ancestor: &str) -> bool {
    ancestor.is_empty()
        || id.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn need(kind: &str) -> Option<(Kind, &'static str)> {
    match kind {
        "permission" => Some((Kind::Approval, "needs approval")),
        "question" => Some((Kind::Question, "has a question")),
        "auth" => Some((Kind::Login, "needs login")),
        _ => None,
    }
}

fn decode(message: &str) -> Option<String> {
    let bytes = STANDARD_NO_PAD.decode(message.trim_end_matches('=')).ok()?;
    one_line(&String::from_utf8_lossy(&bytes))
}

/// One line that cannot move the cursor or reorder the text around it. None if it would be empty.
pub(super) fn one_line(text: &str) -> Option<String> {
    let breaks = |c: char| {
        inert::is_active(c) || c.is_whitespace() || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
    };
    let text = cut(text, MAX_MESSAGE_CHARS);
    let words: Vec<_> = text.split(breaks).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join(" "))
}

/// For the border.
pub(super) fn shorten(line: &str) -> String {
    cut(line, MAX_DETAIL_CHARS)
}

fn cut(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
