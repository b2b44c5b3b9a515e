//! The session's files, and why any of them cannot be read or written.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use crate::daemon::Jobs;
use crate::store::{Database, Saver, SessionPaths};
use crate::ui::Message;

/// In the order in which their faults are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Layout,
    Database,
    Scrollback,
    Config,
}

pub struct Stores {
    /// Of `session.json`.
    pub layout: Saver,
    pub database: Database,
    /// Why the database could not be read.
    unreadable: Option<String>,
    faults: BTreeMap<Store, Message>,
}

impl Stores {
    pub fn new(files: &SessionPaths, jobs: Jobs<Self>) -> Self {
        let reporter = |store| {
            let jobs = jobs.clone();
            move |fault| jobs.send(move |stores| stores.note_write_fault(store, fault))
        };
        Self {
            layout: Saver::new(files.saved(), reporter(Store::Layout)),
            database: Database::new(files.store(), reporter(Store::Database)),
            unreadable: None,
            faults: BTreeMap::new(),
        }
    }

    /// Leaves a database that could not be read untouched. Nothing that needs it starts.
    pub fn seal(&mut self, why: String) {
        self.unreadable = Some(why);
        self.database.seal();
    }

    pub fn ensure_readable(&self) -> Result<()> {
        self.unreadable.as_ref().map_or(Ok(()), |why| Err(anyhow!("{why}")))
    }

    pub fn note_write_fault(&mut self, store: Store, fault: Option<String>) {
        self.note_fault(store, fault.map(|fault| format!("{fault}; retrying")));
    }

    /// A fault stays in the status bar until None is noted.
    pub fn note_fault(&mut self, store: Store, fault: Option<String>) {
        let Some(text) = fault else { return drop(self.faults.remove(&store)) };
        if self.fault(store).is_none_or(|known| known.text != text) {
            tracing::warn!("{text}");
        }
        self.faults.insert(store, Message { text, is_error: true });
    }

    pub fn fault(&self, store: Store) -> Option<&Message> {
        self.faults.get(&store)
    }

    pub fn standing_fault(&self) -> Option<&Message> {
        self.faults.values().next()
    }
}
