//! A session's SQLite file, `store.db`: tasks, conversations and whatever else outlives a layout.
//!
//! The server keeps its state in memory and reads this only when it starts. Each row is one JSON
//! document, or one part of a long one, so that a transcript is written piece by piece.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::migrations::{Rewritten, STEPS};
use super::{Writer, sync_directory};

/// SQLite's `user_version`. It covers the documents' forms as well as the table's.
const SCHEMA: u32 = STEPS.len() as u32 + 1;
const TABLE: &str = "CREATE TABLE IF NOT EXISTS documents (
    kind TEXT NOT NULL, id INTEGER NOT NULL, part INTEGER NOT NULL, json TEXT NOT NULL,
    PRIMARY KEY (kind, id, part))";
const PUT: &str = "REPLACE INTO documents VALUES (?, ?, ?, ?)";

enum Change {
    Put { kind: &'static str, id: u32, part: u32, json: String },
    Delete { kind: &'static str, id: u32 },
}

/// What the file held at the start.
#[derive(Default)]
pub struct Contents(BTreeMap<String, Vec<(u32, String)>>);

impl Contents {
    /// Writes nothing, so that a file that turns out unreadable is untouched, and a full disk no bar.
    pub fn read(path: &Path) -> Result<Self> {
        // In this mode the log's index is kept in memory, and not in a file of its own.
        Self::read_locking(path, "EXCLUSIVE")
    }

    /// For a file that a running session may have open.
    pub fn read_shared(path: &Path) -> Result<Self> {
        Self::read_locking(path, "NORMAL")
    }

    fn read_locking(path: &Path, mode: &str) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let connection = Connection::open(path)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.pragma_update(None, "locking_mode", mode)?;
        Ok(Self::migrated(&connection)?.0)
    }

    /// In today's version, with the documents that had to be rewritten for that.
    fn migrated(connection: &Connection) -> Result<(Self, Vec<Rewritten>)> {
        let (mut contents, mut rewritten) = (Self::default(), Vec::new());
        let Some(steps_done) = version(connection)?.checked_sub(1) else {
            return Ok((contents, rewritten));
        };
        let mut query =
            connection.prepare("SELECT kind, id, json FROM documents ORDER BY kind, id, part")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            contents.0.entry(row.get(0)?).or_default().push((row.get(1)?, row.get(2)?));
        }
        for step in &STEPS[steps_done as usize..] {
            for document in step(&contents) {
                let all = contents.0.entry(document.kind.into()).or_default();
                all.retain(|(id, _)| *id != document.id);
                let place = all.partition_point(|(id, _)| *id < document.id);
                all.insert(place, (document.id, document.json.to_string()));
                rewritten.push(document);
            }
        }
        Ok((contents, rewritten))
    }

    /// Those of a kind that are JSON. A damaged one is left for [`Self::take`] to name.
    pub(super) fn readable(&self, kind: &str) -> impl Iterator<Item = (u32, serde_json::Value)> {
        let all = self.0.get(kind).into_iter().flatten();
        all.filter_map(|(id, json)| Some((*id, serde_json::from_str(json).ok()?)))
    }

    /// In order of id, then of part.
    pub fn take<T: DeserializeOwned>(&mut self, kind: &str) -> Result<Vec<(u32, T)>> {
        let parse = |(id, json): (u32, String)| {
            Ok((
                id,
                serde_json::from_str(&json).with_context(|| format!("{kind} {id} is damaged"))?,
            ))
        };
        self.0.remove(kind).unwrap_or_default().into_iter().map(parse).collect()
    }
}

/// Writes from a thread of its own. The file is made at the first write.
pub struct Database {
    writer: Writer<Change>,
    is_sealed: bool,
}

impl Database {
    pub fn new(path: PathBuf, on_fault: impl Fn(Option<String>) + Send + 'static) -> Self {
        let mut connection = None;
        let write = move |changes: &mut Vec<Change>| {
            drop_outdated(changes);
            write(&path, &mut connection, changes).context("cannot save tasks and drafts")
        };
        Self { writer: Writer::new(write, on_fault), is_sealed: false }
    }

    /// For a file that could not be read: nothing is written to it.
    pub fn seal(&mut self) {
        self.is_sealed = true;
    }

    pub fn put(&mut self, kind: &'static str, id: u32, document: &impl Serialize) {
        self.put_part(kind, id, 0, document);
    }

    pub fn put_part(
        &mut self,
        kind: &'static str,
        id: u32,
        part: usize,
        document: &impl Serialize,
    ) {
        match serde_json::to_string(document) {
            Ok(json) => self.send(Change::Put { kind, id, part: part as u32, json }),
            Err(error) => tracing::error!("{kind} {id} cannot be stored: {error}"),
        }
    }

    /// With all its parts.
    pub fn delete(&mut self, kind: &'static str, id: u32) {
        self.send(Change::Delete { kind, id });
    }

    fn send(&mut self, change: Change) {
        if !self.is_sealed {
            self.writer.send(change);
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
fn drop_outdated(changes: &mut Vec<Change>) {
    let mut rows = BTreeSet::new();
    changes.reverse();
    changes.retain(|change| match change {
        Change::Put { kind, id, part, .. } => rows.insert((*kind, *id, *part)),
        Change::Delete { .. } => true,
    });
    changes.reverse();
}

fn version(connection: &Connection) -> Result<u32> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version <= SCHEMA, "a newer superterm wrote it (schema {version})");
    Ok(version)
}

fn open(path: &Path) -> Result<Connection> {
    File::options().create(true).append(true).mode(0o600).open(path)?;
    let mut connection = Connection::open(path)?;
    // A commit must outlast a power cut; on macOS only `fullfsync` sees to that.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    if version(&connection)? < SCHEMA {
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
        let transaction = connection.transaction()?;
        transaction.execute_batch(TABLE)?;
        for Rewritten { kind, id, json } in Contents::migrated(&transaction)?.1 {
            transaction.execute(PUT, params![kind, id, 0, json.to_string()])?;
        }
        transaction.pragma_update(None, "user_version", SCHEMA)?;
        transaction.commit()?;
        sync_directory(path.parent().unwrap_or(path))?;
    }
    Ok(connection)
}

fn write(path: &Path, connection: &mut Option<Connection>, changes: &[Change]) -> Result<()> {
    let connection = match connection {
        Some(connection) => connection,
        None => connection.insert(open(path)?),
    };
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
        let entries = Contents::read(&path).unwrap().take::<String>("entry").unwrap();
        assert_eq!(entries, [(1, "a".into()), (2, "c'); --".into()), (2, "d".into())]);
    }

    #[test]
    fn a_newer_schema_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("store.db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", SCHEMA + 1).unwrap();
        assert!(Contents::read(&path).err().unwrap().to_string().contains("newer superterm"));
    }
}
