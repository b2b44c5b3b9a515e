//! Reading the CLIs' JSON.
//!
//! What decides an outcome goes through [`read`], so that a field which a new version has renamed is
//! an error: a turn's end, an error, a conversation's id, an approval and the final text. What is
//! only shown goes through [`OrEmpty`], and so does a field that a CLI may rightly leave out.

use serde::Deserialize;
use serde_json::Value;

use super::oldest_version;
use crate::agent::catalog::Agent;
use crate::protocol::run::{Cause, Failure};

/// A message of a known kind that lacks a field, or has it in another type.
#[derive(Debug, PartialEq)]
pub struct Unreadable {
    /// What the message is, such as "the end of a turn".
    what: &'static str,
    fault: String,
}

impl Unreadable {
    pub fn failure(&self, agent: &Agent) -> Failure {
        let Self { what, fault } = self;
        let title = &agent.title;
        let remedy = match oldest_version(agent.wiring) {
            Some(version) => format!("Update superterm, or use {title} {version}."),
            None => format!("Check that {title} speaks version 1 of the Agent Client Protocol."),
        };
        // A fault can quote a value of any length.
        let message =
            format!("{title} sent {what} in a form that superterm cannot read: {fault:.200}");
        Failure::new(Cause::Setup, message, remedy)
    }
}

/// The fields of `value` that `T` names. `what` says what the message is, for the error.
pub fn read<'a, T: Deserialize<'a>>(what: &'static str, value: &'a Value) -> Result<T, Unreadable> {
    T::deserialize(value).map_err(|error| Unreadable { what, fault: error.to_string() })
}

/// As [`read`], for JSON inside a string.
pub fn parse<'a, T: Deserialize<'a>>(what: &'static str, text: &'a str) -> Result<T, Unreadable> {
    serde_json::from_str(text).map_err(|error| Unreadable { what, fault: error.to_string() })
}

/// A piece of a reply.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Block {
    Text {
        text: String,
    },
    #[serde(other)]
    Other,
}

impl Block {
    pub fn into_text(self) -> String {
        match self {
            Self::Text { text } => text,
            Self::Other => String::new(),
        }
    }
}

/// Reads a field as empty if it is missing or of another type.
pub trait OrEmpty {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    fn count(&self) -> u64;
    /// A string, or the text in a list of content blocks.
    fn prose(&self) -> String;
}

impl OrEmpty for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn prose(&self) -> String {
        let blocks = self.list().iter().map(|block| block["text"].text());
        blocks.chain([self.text()]).collect()
    }
}

/// The sum of the token counts that `usage` holds under `keys`.
pub fn tokens(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter().fold(0, |sum, key| sum.saturating_add(usage[key].count()))
}

/// Checks a protocol against a `conversation` that ends in the reply "hello". It must do so too
/// with unknown fields and messages added, and must fail, naming the field, with any one of `needed`
/// renamed. Those are a message's index and a JSON pointer.
#[cfg(test)]
pub fn check_fields<P: super::Protocol>(
    start: impl Fn() -> P,
    conversation: &[Value],
    needed: &[(usize, &str)],
) {
    use super::{Outbox, Signal};
    use crate::protocol::run::Outcome;

    let play = |messages: &[Value]| {
        let mut protocol = start();
        let mut out = Outbox::default();
        protocol.open(&mut out);
        let mut is_prompted = false;
        for message in messages {
            if !is_prompted && out.signals.contains(&Signal::Ready) {
                protocol.prompt("hi".into(), &mut out);
                is_prompted = true;
            }
            protocol.receive(message, &mut out)?;
        }
        Ok::<_, Unreadable>(out.signals.pop())
    };
    let hello =
        Ok(Some(Signal::Ended { outcome: Outcome::Reply("hello".into()), continues: false }));
    assert_eq!(play(conversation), hello);

    let mut newer = conversation.to_vec();
    for (index, pointer) in needed {
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        newer[*index].pointer_mut(parent).unwrap()["new_field"] = true.into();

        let mut renamed = conversation.to_vec();
        let fields = renamed[*index].pointer_mut(parent).unwrap().as_object_mut().unwrap();
        let value = fields.remove(field).unwrap();
        fields.insert("renamed".into(), value);
        assert_eq!(play(&renamed).expect_err(pointer).fault, format!("missing field `{field}`"));
    }
    let unknown = serde_json::json!({"type": "new_kind", "method": "new/kind"});
    let newer: Vec<_> = newer.into_iter().flat_map(|message| [unknown.clone(), message]).collect();
    assert_eq!(play(&newer), hello);
}
