//! A session's SQLite file, `store.db`: tasks, conversations and whatever else outlives a layout.
//!
//! The server keeps its state in memory. It reads this when it starts, and an old transcript when
//! that is wanted. Each row is one JSON document, or one part of a long one, so that a transcript is
//! written piece by piece.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rusqlite::{Connection, params};
use serde::Serialize;

use super::contents::version;
use super::migrations::SCHEMA;
use super::{Contents, Writer, sync_directory};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS documents (
    kind TEXT NOT NULL, id INTEGER NOT NULL, part INTEGER NOT NULL, json TEXT NOT NULL,
    PRIMARY KEY (kind, id, part))";
const PUT: &str = "REPLACE INTO documents VALUES (?, ?, ?, ?)";

enum Change {
    Put { kind: &'static str, id: u32, part: i64, json: String },
    Delete { kind: &'static str, id: u32 },
}

/// The file as the writing thread and the readers share it, one at a time.
struct Shared {
    path: PathBuf,
    /// None until the first write.
    open: Mutex<Option<Contents>>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Option<Contents>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Writes from a thread of its own. The file is made at the first write.
pub struct Database {
    writer: Writer<Vec<Change>>,
    shared: Arc<Shared>,
    /// The changes so far, inside [`Self::together`].
    batch: Option<Vec<Change>>,
    is_sealed: bool,
}

impl Database {
    pub fn new(path: PathBuf, on_fault: impl Fn(Option<String>) + Send + 'static) -> Self {
        let shared = Arc::new(Shared { path, open: Mutex::default() });
        let file = shared.clone();
        let write = move |batches: &mut Vec<Vec<Change>>| {
            *batches = vec![latest(batches.drain(..).flatten())];
            write(&file, &batches[0]).context("cannot save tasks and drafts")
        };
        Self { writer: Writer::new(write, on_fault), shared, batch: None, is_sealed: false }
    }

    /// For a file that could not be read: nothing is written to it.
    pub fn seal(&mut self) {
        self.is_sealed = true;
    }

    pub fn put(&mut self, kind: &'static str, id: u32, document: &impl Serialize) {
        self.put_part(kind, id, 0, document);
    }

    pub fn put_part(&mut self, kind: &'static str, id: u32, part: i64, document: &impl Serialize) {
        match serde_json::to_string(document) {
            Ok(json) => self.send(vec![Change::Put { kind, id, part, json }]),
            Err(error) => tracing::error!("{kind} {id} cannot be stored: {error}"),
        }
    }

    /// With all its parts.
    pub fn delete(&mut self, kind: &'static str, id: u32) {
        self.send(vec![Change::Delete { kind, id }]);
    }

    /// Makes the changes one commit, so that a crash leaves all of them or none.
    pub fn together(&mut self, change: impl FnOnce(&mut Self)) {
        // A panic must not leave the batch open, or nothing would be written again.
        let outer = self.batch.replace(Vec::new());
        let changed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| change(self)));
        let batch = std::mem::replace(&mut self.batch, outer);
        self.send(batch.unwrap_or_default());
        changed.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    fn send(&mut self, changes: Vec<Change>) {
        match &mut self.batch {
            Some(batch) => batch.extend(changes),
            None if self.is_sealed || changes.is_empty() => {}
            None => self.writer.send(changes),
        }
    }

    /// Work for another thread, which reads what has been written by the time that it runs.
    pub fn reader<T, F: FnOnce(&Contents) -> Result<T>>(
        &self,
        read: F,
    ) -> impl FnOnce() -> Result<T> + use<T, F> {
        let shared = self.shared.clone();
        move || {
            let open = shared.lock();
            match &*open {
                Some(contents) => read(contents),
                None => read(&Contents::read(&shared.path)?),
            }
        }
    }

    /// Resolves once every change so far has been written, or has failed.
    pub fn written(&self) -> impl Future<Output = ()> + use<> {
        self.writer.written()
    }

    /// Why some changes are not in the file, if the disk has refused them.
    pub fn fault(&self) -> Option<String> {
        self.writer.fault()
    }

    /// Waits for the last write.
    pub fn finish(self) {
        self.writer.finish();
    }
}

/// Keeps the last version of each row.
fn latest(changes: impl DoubleEndedIterator<Item = Change>) -> Vec<Change> {
    let mut rows = BTreeSet::new();
    let is_latest = |change: &Change| match change {
        Change::Put { kind, id, part, .. } => rows.insert((*kind, *id, *part)),
        Change::Delete { .. } => true,
    };
    let mut latest: Vec<Change> = changes.rev().filter(is_latest).collect();
    latest.reverse();
    latest
}

/// Opens the file for writing, and brings it to today's version.
fn open(path: &Path) -> Result<Contents> {
    File::options().create(true).append(true).mode(0o600).open(path)?;
    let connection = Connection::open(path)?;
    // A commit must outlast a power cut; on macOS only `fullfsync` sees to that.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    let found = version(&connection)?;
    if found == SCHEMA {
        return Contents::migrated(connection, SCHEMA);
    }
    connection.execute_batch(&format!("PRAGMA journal_mode = WAL; BEGIN; {TABLE}"))?;
    let mut contents = Contents::migrated(connection, if found == 0 { SCHEMA } else { found })?;
    let connection = contents.connection.as_ref().context("the file is not open")?;
    for (kind, documents) in std::mem::take(&mut contents.rewritten) {
        for (id, json) in documents {
            connection.execute(PUT, params![kind, id, 0, json])?;
        }
    }
    connection.execute_batch(&format!("PRAGMA user_version = {SCHEMA}; COMMIT"))?;
    sync_directory(path.parent().unwrap_or(path))?;
    Ok(contents)
}

fn write(file: &Shared, changes: &[Change]) -> Result<()> {
    let mut guard = file.lock();
    let contents = match &mut *guard {
        Some(contents) => contents,
        closed => closed.insert(open(&file.path)?),
    };
    let connection = contents.connection.as_mut().context("the file is not open")?;
    let transaction = connection.transaction()?;
    for change in changes {
        match change {
            Change::Put { kind, id, part, json } => {
                transaction.execute(PUT, params![kind, id, part, json])
            }
            Change::Delete { kind, id } => transaction
                .execute("DELETE FROM documents WHERE kind = ? AND id = ?", params![kind, id]),
        }?;
    }
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_come_back_in_order_and_in_their_last_version() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("store.db");
        let mut database = Database::new(path.clone(), |fault| panic!("{fault:?}"));
        for (id, part, text) in [(2, 1, "d"), (2, 0, "old"), (1, 0, "gone"), (2, 0, "c'); --")] {
            database.put_part("entry", id, part, &text);
        }
        database.delete("entry", 1);
        database.put("entry", 1, &"a");
        database.finish();
        let contents = Contents::read(&path).unwrap();
        assert_eq!(contents.parts::<String>("entry", 1).unwrap(), ["a"]);
        assert_eq!(contents.parts::<String>("entry", 2).unwrap(), ["c'); --", "d"]);
    }

    #[test]
    fn a_newer_schema_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("store.db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", SCHEMA + 1).unwrap();
        assert!(Contents::read(&path).err().unwrap().to_string().contains("newer superterm"));
    }
}
