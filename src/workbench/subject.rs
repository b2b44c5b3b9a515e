//! What a view pane shows, and the unsent text that belongs to it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::protocol::GroupId;
use crate::protocol::handoff::HandoffId;
use crate::protocol::race::RaceId;
use crate::protocol::{PaneId, TaskId};
use crate::store::{Contents, Database};

const DRAFT: &str = "draft";

/// At most one view shows each.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Task(TaskId),
    Group(GroupId),
    Library,
    Status,
    Super,
    Handoff(HandoffId),
    Race(RaceId),
    /// The top of a checkout.
    Review(PathBuf, Option<Reader>),
}

/// Who gets a review's notes. A shell's go to its AI task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    Pane(PaneId),
    Task(TaskId),
    /// The Super-agent's Worker.
    Ticket(u64),
}

impl Subject {
    /// In a word, as a terminal's agent is.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Task(_) => "task",
            Self::Group(_) => "group",
            Self::Library => "agents",
            Self::Status => "status",
            Self::Super => "Super-agent",
            Self::Handoff(_) => "hand-off",
            Self::Race(_) => "race",
            Self::Review(..) => "review",
        }
    }

    /// Whether it needs a whole screen rather than a place beside a terminal.
    pub fn wants_tab(&self, columns: u16) -> bool {
        match self {
            Self::Task(_) => false,
            Self::Status => columns < 160,
            _ => true,
        }
    }
}

/// Drafts outlive their views. Each has the id of its row in the store.
#[derive(Default)]
pub struct Drafts(BTreeMap<Subject, (u32, String)>);

impl Drafts {
    pub fn load(contents: &mut Contents) -> Result<Self> {
        Ok(Self(
            contents
                .take(DRAFT)?
                .into_iter()
                .map(|(row, (subject, text))| (subject, (row, text)))
                .collect(),
        ))
    }

    pub fn get(&self, subject: &Subject) -> &str {
        self.0.get(subject).map_or("", |(_, text)| text)
    }

    pub fn set(&mut self, subject: Subject, text: String, database: &mut Database) {
        if text == self.get(&subject) {
            return;
        }
        let row = self.0.remove(&subject).map(|(row, _)| row);
        let row = row.unwrap_or_else(|| self.0.values().map(|(row, _)| row + 1).max().unwrap_or(0));
        if text.is_empty() {
            database.delete(DRAFT, row);
        } else {
            database.put(DRAFT, row, &(&subject, &text));
            self.0.insert(subject, (row, text));
        }
    }
}
