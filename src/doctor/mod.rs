//! The self-check, for `superterm doctor` and the status pane alike.

mod agents;
mod machine;
mod mcp;

use anyhow::Result;
use serde::Serialize;

pub use agents::{of_agents, of_table};
pub use machine::{Machine, Terminal};

use crate::skill::Shelf;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing, but nothing is broken.
    Note,
    Fault,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    /// Empty where there is nothing to do.
    pub remedy: String,
}

impl Check {
    fn new(name: &str, status: Status, detail: impl Into<String>, remedy: &str) -> Self {
        Self { name: name.into(), status, detail: detail.into(), remedy: remedy.into() }
    }

    /// `remedy` is for the error.
    fn of(name: &str, found: Result<String>, remedy: &str) -> Self {
        match found {
            Ok(detail) => Self::new(name, Status::Ok, detail, ""),
            Err(error) => Self::new(name, Status::Fault, format!("{error:#}"), remedy),
        }
    }

    pub fn is_fault(&self) -> bool {
        self.status == Status::Fault
    }
}

/// What a session's last probe found. The rest of the self-check follows from its library.
pub struct Health {
    pub machine: Vec<Check>,
    pub shelf: Shelf,
    pub is_probing: bool,
}

impl Default for Health {
    fn default() -> Self {
        Self { machine: Vec::new(), shelf: Shelf::built_in(), is_probing: false }
    }
}
