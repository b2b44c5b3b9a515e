//! Records in memory, and which of them the store has yet to be given.

use std::collections::{BTreeMap, BTreeSet};

use crate::superagent::model::{Reply, Ticket, Trigger};

/// How many settled records of each kind stay in memory. The store keeps them all.
pub const KEPT: usize = 100;

pub trait Row: Clone {
    fn id(&self) -> u64;
    /// Whether anything can still come of it by itself.
    fn is_live(&self) -> bool;
}

impl Row for Trigger {
    fn id(&self) -> u64 {
        self.id
    }

    fn is_live(&self) -> bool {
        self.candidate.is_some() || self.needs_you()
    }
}

impl Row for Ticket {
    fn id(&self) -> u64 {
        self.id
    }

    fn is_live(&self) -> bool {
        self.stage.is_open() || self.releasing
    }
}

impl Row for Reply {
    fn id(&self) -> u64 {
        self.id
    }

    fn is_live(&self) -> bool {
        self.is_pending() || self.needs_you
    }
}

pub struct Table<T> {
    rows: BTreeMap<u64, T>,
    changed: BTreeSet<u64>,
}

impl<T: Row> Table<T> {
    pub fn new(rows: Vec<T>) -> Self {
        Self { rows: rows.into_iter().map(|row| (row.id(), row)).collect(), changed: [].into() }
    }

    /// The newest row is never forgotten, so no id comes twice.
    pub fn next_id(&self) -> u64 {
        self.rows.last_key_value().map_or(1, |(id, _)| id + 1)
    }

    pub fn insert(&mut self, row: T) {
        self.changed.insert(row.id());
        self.rows.insert(row.id(), row);
    }

    /// Takes a stored row back into memory, unless it is there.
    pub fn recall(&mut self, row: T) {
        self.rows.entry(row.id()).or_insert(row);
    }

    pub fn get(&self, id: u64) -> Option<&T> {
        self.rows.get(&id)
    }

    pub fn edit(&mut self, id: u64) -> Option<&mut T> {
        self.rows.get_mut(&id).inspect(|_| _ = self.changed.insert(id))
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.rows.values()
    }

    pub fn ids(&self, wanted: impl Fn(&T) -> bool) -> Vec<u64> {
        self.iter().filter(|row| wanted(row)).map(Row::id).collect()
    }

    /// Also forgets old settled rows, but for those that `is_used` still needs.
    pub fn take_changes(&mut self, is_used: impl Fn(u64) -> bool) -> Vec<T> {
        let changed = std::mem::take(&mut self.changed);
        let changes: Vec<T> = changed.iter().filter_map(|id| self.get(*id).cloned()).collect();
        if !changes.is_empty() {
            let settled = self.ids(|row| !row.is_live() && !is_used(row.id()));
            settled.iter().rev().skip(KEPT).for_each(|id| drop(self.rows.remove(id)));
        }
        changes
    }
}
