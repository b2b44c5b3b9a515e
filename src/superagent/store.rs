//! The Super-agent's SQLite file. Each row is a JSON document, beside the columns that it is looked
//! up by.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::engine::{KEPT, Memory, Records, Row};
use super::model::{Millis, Reply, Said, Thread, Ticket, Trigger};
use super::secrets::redact_strings;

/// SQLite's `user_version`. It covers the documents' forms as well as the tables'. The documents
/// of earlier schemas lack only fields that have defaults.
const SCHEMA: u32 = 3;
const TABLES: &str = "
    CREATE TABLE memory (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE policies (version INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE triggers (id INTEGER PRIMARY KEY, live INTEGER NOT NULL, source TEXT NOT NULL,
        key TEXT NOT NULL, thread TEXT NOT NULL, json TEXT NOT NULL, UNIQUE (source, key));
    CREATE TABLE tickets (id INTEGER PRIMARY KEY, live INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE TABLE replies (id INTEGER PRIMARY KEY, live INTEGER NOT NULL, thread TEXT NOT NULL,
        json TEXT NOT NULL);
    CREATE INDEX triggers_by_thread ON triggers (thread, id);
    CREATE INDEX replies_by_thread ON replies (thread, id);
    CREATE INDEX live_triggers ON triggers (id) WHERE live;
    CREATE INDEX live_tickets ON tickets (id) WHERE live;
    CREATE INDEX live_replies ON replies (id) WHERE live;";
/// What schema 3 adds. A query finds one of these only if it has the very same expression.
const TICKET_INDEXES: &str = "
    CREATE INDEX tickets_by_home ON tickets (json ->> '$.home');
    CREATE INDEX tickets_by_age ON tickets (json ->> '$.files.kept_since');";

pub struct Store(Connection);

impl Store {
    /// For the one writer. The file is made if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            File::options().create(true).append(true).mode(0o600).open(path)?;
            let mut store = Self(Connection::open(path)?);
            // A message is acknowledged once it is stored, so a commit must outlast a power cut.
            store.0.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -256",
            )?;
            match store.schema()? {
                0 => store.create()?,
                SCHEMA => {}
                _ => store.migrate()?,
            }
            Ok(store)
        };
        open().with_context(|| format!("cannot open {}; it is left as it is", path.display()))
    }

    /// For a reader beside the writer: all that it reads is of one moment. None if nothing has been
    /// stored yet.
    pub fn existing(path: &Path) -> Result<Option<Self>> {
        let store = path.exists().then(|| Connection::open(path)).transpose()?.map(Self);
        store.as_ref().map(|store| store.0.execute_batch("BEGIN")).transpose()?;
        let schema = store.as_ref().map(Self::schema).transpose();
        let schema = schema.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(store.filter(|_| schema > Some(0)))
    }

    /// 0 while it has no tables.
    fn schema(&self) -> Result<u32> {
        let version: u32 = self.0.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version <= SCHEMA, "a newer superterm wrote it (schema {version})");
        Ok(version)
    }

    fn create(&mut self) -> Result<()> {
        self.0.execute_batch("PRAGMA journal_mode = WAL")?;
        let identity = uuid::Uuid::new_v4().simple().to_string()[..16].to_owned();
        let memory = serde_json::to_string(&Memory { identity, ..Memory::default() })?;
        let transaction = self.0.transaction()?;
        transaction.execute_batch(TABLES)?;
        transaction.execute_batch(TICKET_INDEXES)?;
        transaction.execute("INSERT INTO memory VALUES (1, ?)", [memory])?;
        transaction.pragma_update(None, "user_version", SCHEMA)?;
        Ok(transaction.commit()?)
    }

    /// From schema 1 or 2. They do not say when a Ticket ended, so its files are kept from now.
    fn migrate(&mut self) -> Result<()> {
        let transaction = self.0.transaction()?;
        transaction.execute(
            "UPDATE tickets SET json = json_set(json, '$.files', json_object('kept_since', ?))
             WHERE NOT live",
            [number(super::now())],
        )?;
        transaction.execute_batch(TICKET_INDEXES)?;
        transaction.pragma_update(None, "user_version", SCHEMA)?;
        Ok(transaction.commit()?)
    }

    /// What is unsettled, and the latest of the rest.
    pub fn load(&self) -> Result<Records> {
        let recent = |table: &str| {
            format!(
                "SELECT json FROM {table} WHERE id IN (SELECT id FROM {table} WHERE live UNION \
                 SELECT * FROM (SELECT id FROM {table} ORDER BY id DESC LIMIT {KEPT})) ORDER BY id"
            )
        };
        let tickets: Vec<Ticket> = self.documents(&recent("tickets"), [])?;
        let mut triggers: Vec<Trigger> = self.documents(&recent("triggers"), [])?;
        triggers.extend(self.follow_ups(&tickets)?);
        Ok(Records {
            memory: self.documents("SELECT json FROM memory", [])?.pop(),
            triggers,
            texts: Vec::new(),
            tickets,
            replies: self.documents(&recent("replies"), [])?,
        })
    }

    /// However old a follow-up is, it must be withdrawn if its sender is removed.
    fn follow_ups(&self, tickets: &[Ticket]) -> Result<Vec<Trigger>> {
        let inputs = tickets.iter().flat_map(|ticket| &ticket.inputs);
        self.triggers_among(inputs.filter_map(|input| match input.said {
            Said::FollowUp(id) => Some(id),
            _ => None,
        }))
    }

    /// A Ticket with all that share its directory, and their follow-ups.
    pub fn with_same_home(&self, id: u64) -> Result<Records> {
        let query = "SELECT json FROM tickets WHERE json ->> '$.home' =
            (SELECT json ->> '$.home' FROM tickets WHERE id = ?)";
        let tickets = self.documents(query, [number(id)])?;
        Ok(Records { triggers: self.follow_ups(&tickets)?, tickets, ..Records::default() })
    }

    /// The earliest time since which an ended Ticket has kept its files.
    pub fn oldest_kept(&self) -> Result<Option<Millis>> {
        let query = "SELECT json ->> '$.files.kept_since' AS since FROM tickets
            WHERE since >= 0 AND NOT live ORDER BY since LIMIT 1";
        let since = self.0.query_row(query, [], |row| row.get::<_, i64>(0)).optional()?;
        Ok(since.map(i64::cast_unsigned))
    }

    /// Some of the ended Tickets that have kept their files since this time, or longer.
    pub fn kept_since(&self, time: Millis, count: u32) -> Result<Vec<u64>> {
        let mut query = self.0.prepare(
            "SELECT id FROM tickets WHERE json ->> '$.files.kept_since' <= ? AND NOT live LIMIT ?",
        )?;
        let ids = query.query_map(params![number(time), count], |row| row.get::<_, i64>(0))?;
        ids.map(|id| Ok(id?.cast_unsigned())).collect()
    }

    /// All of it, or none.
    pub fn commit(&mut self, changes: &Records) -> Result<()> {
        let transaction = self.0.transaction()?;
        if let Some(memory) = &changes.memory {
            transaction.execute("REPLACE INTO memory VALUES (1, ?)", [json(memory)?])?;
            let policy = params![number(memory.policy_version), json(&memory.policy)?];
            transaction.execute("INSERT OR IGNORE INTO policies VALUES (?, ?)", policy)?;
        }
        for (id, text) in &changes.texts {
            transaction.execute("INSERT INTO texts VALUES (?, ?)", params![number(*id), text])?;
        }
        for it in &changes.triggers {
            let (key, thread) = (&it.message.key, &it.message.thread);
            transaction.execute(
                "INSERT INTO triggers VALUES (?, ?, ?, ?, ?, ?)
                 ON CONFLICT (id) DO UPDATE SET live = excluded.live, json = excluded.json",
                params![number(it.id), it.is_live(), thread.source(), key, thread.0, json(it)?],
            )?;
        }
        for it in &changes.tickets {
            let row = params![number(it.id), it.is_live(), json(it)?];
            transaction.execute("REPLACE INTO tickets VALUES (?, ?, ?)", row)?;
        }
        for it in &changes.replies {
            let row = params![number(it.id), it.is_live(), it.thread.0, json(it)?];
            transaction.execute("REPLACE INTO replies VALUES (?, ?, ?, ?)", row)?;
        }
        Ok(transaction.commit()?)
    }

    /// The Trigger that a source's message has already become.
    pub fn find(&self, source: &str, key: &str) -> Result<Option<u64>> {
        let query = "SELECT id FROM triggers WHERE source = ? AND key = ?";
        let id = self.0.query_row(query, [source, key], |row| row.get::<_, i64>(0)).optional()?;
        Ok(id.map(i64::cast_unsigned))
    }

    /// With its whole text.
    pub fn trigger(&self, id: u64) -> Result<Trigger> {
        let found = self.documents("SELECT json FROM triggers WHERE id = ?", [number(id)])?.pop();
        let mut trigger: Trigger = found.with_context(|| format!("there is no message {id}"))?;
        let query = "SELECT text FROM texts WHERE id = ?";
        trigger.message.text = self.0.query_row(query, [number(id)], |row| row.get(0))?;
        Ok(trigger)
    }

    /// The last messages of a Thread before a given one, newest first.
    pub fn history(&self, thread: &Thread, before: u64, count: u32) -> Result<Vec<Trigger>> {
        let query =
            "SELECT json FROM triggers WHERE thread = ? AND id < ? ORDER BY id DESC LIMIT ?";
        self.documents(query, params![thread.0, number(before), count])
    }

    /// The last replies to a Thread, newest first.
    pub fn replies_to(&self, thread: &Thread, count: u32) -> Result<Vec<Reply>> {
        let query = "SELECT json FROM replies WHERE thread = ? ORDER BY id DESC LIMIT ?";
        self.documents(query, params![thread.0, count])
    }

    /// With only the starts of their texts. An id that there is not is left out.
    pub fn triggers_among(&self, ids: impl IntoIterator<Item = u64>) -> Result<Vec<Trigger>> {
        let ids = serde_json::to_string(&Vec::from_iter(ids))?;
        let query = "SELECT json FROM triggers WHERE id IN (SELECT value FROM json_each(?))";
        self.documents(query, [ids])
    }

    pub fn ticket(&self, id: u64) -> Result<Ticket> {
        let found = self.documents("SELECT json FROM tickets WHERE id = ?", [number(id)])?.pop();
        found.with_context(|| format!("there is no Ticket {id}"))
    }

    /// The open ones, and those whose files are being freed.
    pub fn live_tickets(&self) -> Result<Vec<Ticket>> {
        self.documents("SELECT json FROM tickets WHERE live ORDER BY id", [])
    }

    /// The newest messages for whose sender, Thread and whole text `wanted` has something to give.
    pub fn scan_messages<T>(
        &self,
        count: usize,
        wanted: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<(u64, T)>> {
        let query = "SELECT id, concat_ws(char(10), text, json ->> '$.message.sender.id',
            json ->> '$.message.sender.name', thread) FROM triggers JOIN texts USING (id)
            ORDER BY id DESC";
        self.scan(query, count, wanted)
    }

    /// The same for Tickets, by their title, note, number, sender and Threads.
    pub fn scan_tickets<T>(
        &self,
        count: usize,
        wanted: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<(u64, T)>> {
        let query = "SELECT id, concat_ws(char(10), json ->> '$.title', json ->> '$.note',
            'Ticket ' || id, json ->> '$.mandate.sender.id', json ->> '$.mandate.reply_to',
            json ->> '$.proposal') FROM tickets ORDER BY id DESC";
        self.scan(query, count, wanted)
    }

    fn scan<T>(
        &self,
        query: &str,
        count: usize,
        wanted: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<(u64, T)>> {
        let mut statement = self.0.prepare(query)?;
        let (mut rows, mut found) = (statement.query([])?, Vec::new());
        while found.len() < count
            && let Some(row) = rows.next()?
        {
            let id = row.get::<_, i64>(0)?.cast_unsigned();
            found.extend(wanted(row.get_ref(1)?.as_str()?).map(|it| (id, it)));
        }
        Ok(found)
    }

    /// The last thing that a Ticket has said.
    pub fn last_reply(&self, ticket: &Ticket) -> Result<Option<Reply>> {
        let query = "SELECT json FROM replies WHERE thread IN (?, ?) AND json ->> '$.ticket' = ?
            ORDER BY id DESC LIMIT 1";
        let proposal = ticket.proposal.as_ref().map(|thread| &thread.0);
        let values = params![ticket.mandate.reply_to.0, proposal, number(ticket.id)];
        Ok(self.documents(query, values)?.pop())
    }

    pub fn triggers(&self) -> Result<Vec<Trigger>> {
        self.documents("SELECT json FROM triggers ORDER BY id", [])
    }

    pub fn tickets(&self) -> Result<Vec<Ticket>> {
        self.documents("SELECT json FROM tickets ORDER BY id", [])
    }

    pub fn replies(&self) -> Result<Vec<Reply>> {
        self.documents("SELECT json FROM replies ORDER BY id", [])
    }

    fn documents<T: DeserializeOwned>(&self, query: &str, values: impl Params) -> Result<Vec<T>> {
        let mut statement = self.0.prepare(query)?;
        let rows = statement.query_map(values, |row| row.get::<_, String>(0))?;
        rows.map(|json| serde_json::from_str(&json?).context("a stored record is damaged"))
            .collect()
    }
}

/// A model may repeat a secret in any field.
fn json(document: &impl Serialize) -> Result<String> {
    let mut document = serde_json::to_value(document)?;
    redact_strings(&mut document);
    Ok(document.to_string())
}

/// SQLite's integers are signed.
fn number(id: u64) -> i64 {
    id.try_into().unwrap_or(i64::MAX)
}
