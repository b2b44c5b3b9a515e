//! Reading `store.db`. Only the documents that are asked for are read.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;

use super::migrations::{SCHEMA, STEPS};

/// What the file holds, as today's version would have written it.
#[derive(Default)]
pub struct Contents {
    /// None if nothing has been stored yet.
    pub(super) connection: Option<Connection>,
    /// By kind and id, the documents that an older file is read with in place of its own.
    pub(super) rewritten: BTreeMap<&'static str, BTreeMap<u32, String>>,
}

impl Contents {
    /// Writes nothing, so that a file that turns out unreadable is untouched, and a full disk no bar.
    /// The file is locked until this is dropped.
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
        // Little is read twice, and the server would keep the memory.
        connection.pragma_update(None, "cache_size", 16)?;
        // One transaction, so that all that is read is of one moment.
        connection.execute_batch("BEGIN")?;
        match version(&connection)? {
            0 => Ok(Self::default()),
            version => Self::migrated(connection, version),
        }
    }

    pub(super) fn migrated(connection: Connection, version: u32) -> Result<Self> {
        let mut contents = Self { connection: Some(connection), ..Self::default() };
        for step in &STEPS[version as usize - 1..] {
            for document in step(&contents)? {
                let of_kind = contents.rewritten.entry(document.kind).or_default();
                of_kind.insert(document.id, document.json.to_string());
            }
        }
        Ok(contents)
    }

    /// The documents of a kind, by id.
    pub fn take<T: DeserializeOwned>(&mut self, kind: &str) -> Result<BTreeMap<u32, T>> {
        let mut documents = BTreeMap::new();
        self.visit(kind, |id, json| {
            documents.insert(id, parse(kind, id, json)?);
            Ok(())
        })?;
        Ok(documents)
    }

    /// The parts of one document, in order.
    pub fn parts<T: DeserializeOwned>(&self, kind: &str, id: u32) -> Result<Vec<T>> {
        if let Some(json) = self.rewritten.get(kind).and_then(|of_kind| of_kind.get(&id)) {
            return Ok(vec![parse(kind, id, json)?]);
        }
        let Some(connection) = &self.connection else { return Ok(Vec::new()) };
        let mut query = connection
            .prepare("SELECT json FROM documents WHERE kind = ? AND id = ? ORDER BY part")?;
        let rows = query.query_map(params![kind, id], |row| row.get::<_, String>(0))?;
        rows.map(|json| parse(kind, id, &json?)).collect()
    }

    /// Gives `see` the id and the JSON of each document of a kind, one at a time.
    pub(super) fn visit(
        &self,
        kind: &str,
        mut see: impl FnMut(u32, &str) -> Result<()>,
    ) -> Result<()> {
        let Some(connection) = &self.connection else { return Ok(()) };
        let rewritten = self.rewritten.get(kind);
        let mut query =
            connection.prepare("SELECT id, json FROM documents WHERE kind = ? ORDER BY id")?;
        let mut rows = query.query([kind])?;
        while let Some(row) = rows.next()? {
            let id = row.get(0)?;
            if rewritten.is_none_or(|documents| !documents.contains_key(&id)) {
                see(id, row.get_ref(1)?.as_str()?)?;
            }
        }
        rewritten.into_iter().flatten().try_for_each(|(id, json)| see(*id, json))
    }
}

fn parse<T: DeserializeOwned>(kind: &str, id: u32, json: &str) -> Result<T> {
    serde_json::from_str(json).with_context(|| format!("{kind} {id} is damaged"))
}

/// 0 for a file in which nothing has been stored.
pub(super) fn version(connection: &Connection) -> Result<u32> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version <= SCHEMA, "a newer superterm wrote it (schema {version})");
    Ok(version)
}
