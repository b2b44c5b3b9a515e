//! What the store holds of a task beside its row, which is all that can be large: the entries,
//! the text that replies and reasoning have gained since they were written, and the last reply.

use anyhow::{Context, Result, bail, ensure};
use serde::{Serialize, Serializer};

use super::{Entry, Task};
use crate::protocol::TaskId;
use crate::protocol::run::Outcome;
use crate::run::transcript::Change;
use crate::store::{Contents, Database, Row};

const ENTRY: &str = "entry";
const TEXT: &str = "text";
/// Null where it is the last of the replies in the entries, as it mostly is.
const REPLY: &str = "reply";

impl Row for Task {
    const KIND: &str = "run";
    const LAST_ID: &str = "last_run";
    const PARTS: &[&str] = &[ENTRY, TEXT, REPLY];
}

/// How a task in memory stands to the store.
#[derive(Debug, Default)]
pub(super) struct Stored {
    reading: Reading,
    /// Whether a turn has ended since the server started.
    has_new_outcome: bool,
    is_outcome_unsaved: bool,
}

/// How far the reading of a transcript has come.
#[derive(Debug, Default, PartialEq)]
enum Reading {
    #[default]
    NotBegun,
    UnderWay,
    Over,
}

impl Stored {
    pub(super) fn outcome_changed(&mut self) {
        self.has_new_outcome = true;
        self.is_outcome_unsaved = true;
    }
}

pub(super) fn outcome_without_reply<S: Serializer>(
    outcome: &Option<Outcome>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match outcome {
        Some(Outcome::Reply(_)) => Some(Outcome::Reply(String::new())).serialize(serializer),
        other => other.serialize(serializer),
    }
}

/// What a task had said before the server started.
pub struct Past {
    entries: Vec<Entry>,
    reply: String,
}

impl Past {
    /// Reads the first `count` entries. No later turn changes them.
    pub(super) fn read(contents: &Contents, id: TaskId, count: usize) -> Result<Self> {
        let mut entries: Vec<Entry> = contents.parts(ENTRY, id.0)?;
        ensure!(entries.len() >= count, "entries of task {id} are missing");
        entries.truncate(count);
        for (index, text) in contents.parts::<(usize, String)>(TEXT, id.0)? {
            match entries.get_mut(index) {
                Some(Entry::Reply(start) | Entry::Reasoning(start)) => start.push_str(&text),
                Some(_) => bail!("a reply of task {id} is damaged"),
                None => break,
            }
        }
        let reply = read_reply(contents, id)?.or_else(|| last_reply(&entries).cloned());
        Ok(Self { entries, reply: reply.unwrap_or_default() })
    }
}

/// None if it is in the entries.
pub(super) fn read_reply(contents: &Contents, id: TaskId) -> Result<Option<String>> {
    Ok(contents.parts(REPLY, id.0)?.pop().flatten())
}

fn last_reply(entries: &[Entry]) -> Option<&String> {
    entries.iter().rev().find_map(|entry| match entry {
        Entry::Reply(text) => Some(text),
        _ => None,
    })
}

impl Task {
    /// Whether a part of its transcript has yet to come from the store.
    pub fn is_unread(&self) -> bool {
        self.entries.missing() > 0 && self.stored.reading != Reading::Over
    }

    pub(super) fn is_being_read(&self) -> bool {
        self.stored.reading == Reading::UnderWay
    }

    pub(super) fn begin_reading(
        &mut self,
        database: &Database,
    ) -> impl FnOnce() -> Result<Past> + Send + use<> {
        self.stored.reading = Reading::UnderWay;
        let (id, count) = (self.id, self.entries.missing());
        let read = database.reader(move |contents| Past::read(contents, id, count));
        || read().context("The earlier part of this conversation cannot be read")
    }

    /// If it could not be read, a note says so in its place. That note is not stored.
    pub(super) fn restore(&mut self, past: Result<Past>) {
        if !self.is_unread() {
            return;
        }
        self.stored.reading = Reading::Over;
        match past {
            Ok(Past { entries, reply }) => {
                self.entries.restore(entries);
                self.restore_reply(reply);
            }
            Err(error) => self.entries.restore(vec![Entry::Note(format!("{error:#}."))]),
        }
    }

    pub(super) fn restore_reply(&mut self, reply: String) {
        if !self.stored.has_new_outcome
            && let Some(Outcome::Reply(text)) = &mut self.outcome
        {
            *text = reply;
        }
    }

    /// Writes what has changed in all but the task's own document. No text is written twice.
    pub(super) fn save_parts(&mut self, database: &mut Database) {
        let id = self.id.0;
        for change in self.entries.take_changes() {
            match change {
                Change::Entry { index, entry } => database.put_part(ENTRY, id, index as i64, entry),
                Change::Text { index, offset, text } => {
                    // So that the parts are in the order of the text.
                    let part = ((index as i64) << 32) + offset as i64;
                    database.put_part(TEXT, id, part, &(index, text))
                }
            }
        }
        if std::mem::take(&mut self.stored.is_outcome_unsaved)
            && let Some(Outcome::Reply(text)) = &self.outcome
        {
            // A child's is read without its entries.
            let is_in_entries =
                self.setup.child.is_none() && last_reply(self.entries.in_memory()) == Some(text);
            database.put(REPLY, id, &Some(text).filter(|_| !is_in_entries));
        }
    }
}
