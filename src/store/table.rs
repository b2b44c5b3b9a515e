//! Numbered rows that are kept in memory, and written to the store when they have changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Contents, Database};

/// What a [`Table`] holds.
pub trait Row: Serialize + DeserializeOwned {
    /// The kind of its documents.
    const KIND: &str;
    /// The kind of the document with the highest id so far.
    const LAST_ID: &str;
    /// The other kinds of document that have a row's id, and are deleted with it.
    const PARTS: &[&str] = &[];
}

/// No id is given twice, even after a restart.
pub struct Table<T> {
    rows: BTreeMap<u32, T>,
    /// The rows that have been changed or deleted since the last save.
    unsaved: BTreeSet<u32>,
    last_id: u32,
    revision: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), unsaved: BTreeSet::new(), last_id: 0, revision: 0 }
    }
}

impl<T: Row> Table<T> {
    pub fn load(contents: &mut Contents) -> Result<Self> {
        let rows: BTreeMap<u32, T> = contents.take(T::KIND)?;
        let noted = contents.parts::<u32>(T::LAST_ID, 0)?;
        let last_id = rows.keys().copied().chain(noted).max().unwrap_or(0);
        Ok(Self { rows, last_id, unsaved: BTreeSet::new(), revision: 0 })
    }

    /// Writes what has changed since the last time.
    pub fn save(&mut self, database: &mut Database) {
        for id in std::mem::take(&mut self.unsaved) {
            if let Some(row) = self.rows.get(&id) {
                database.put(T::KIND, id, row);
            } else {
                database.put(T::LAST_ID, 0, &self.last_id);
                [T::KIND].iter().chain(T::PARTS).for_each(|kind| database.delete(kind, id));
            }
        }
    }

    /// The id that [`Self::add`] gives the next row.
    pub fn next_id(&self) -> u32 {
        self.last_id + 1
    }

    pub fn add(&mut self, row: T) {
        self.insert(self.next_id(), row);
    }

    /// For a row whose id another table has given.
    pub fn insert(&mut self, id: u32, row: T) {
        self.revision += 1;
        self.last_id = self.last_id.max(id);
        self.rows.insert(id, row);
        self.unsaved.insert(id);
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        self.revision += 1;
        self.rows.remove(&id).inspect(|_| _ = self.unsaved.insert(id))
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.rows.get(&id)
    }

    /// The row is written at the next save.
    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.revision += 1;
        self.rows.get_mut(&id).inspect(|_| _ = self.unsaved.insert(id))
    }

    /// For a change that leaves the row's own document as it is.
    pub fn get_mut_unmarked(&mut self, id: u32) -> Option<&mut T> {
        self.revision += 1;
        self.rows.get_mut(&id)
    }

    /// Like [`Self::get_mut`], for all the rows that are `wanted`.
    pub fn filter_mut(&mut self, wanted: impl Fn(&T) -> bool) -> impl Iterator<Item = &mut T> {
        self.revision += 1;
        let found = self.rows.iter_mut().filter(move |(_, row)| wanted(row));
        found.inspect(|(id, _)| _ = self.unsaved.insert(**id)).map(|(_, row)| row)
    }

    /// It stays the same for as long as no row can have changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The ids of the rows that the next save writes or deletes.
    pub fn unsaved(&self) -> impl Iterator<Item = u32> {
        self.unsaved.iter().copied()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.rows.values()
    }
}
