//! A session's tasks: the conversations that it keeps, whoever began them. [`Runs`] has their state
//! and their rules, and does no I/O. The [`Runner`] gives each a run while it has something to do.

mod children;
pub mod excerpt;
mod flow;
mod launch;
mod record;
mod runner;
mod stored;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use children::{Child, Parent, Spent};
pub use flow::Effect;
pub use launch::{Launch, Origin, directory_of};
pub use record::{Fork, Phase, Purpose, Record, RunHost, Setup};
pub use runner::{News, Runner, Surroundings};
pub use stored::Past;
pub use terms::Terms;

use crate::protocol::run::Event;
use crate::protocol::{ErrorKind, PaneId, RunId};
pub use crate::run::transcript::{Entry, describe_step};
use crate::store::{Contents, Database, Table};

const SPENT: &str = "spent";
/// Finished conversations that belong to no terminal, group or hand-off; older ones are deleted.
const MAX_PAST: usize = 200;
/// How long streamed text may wait to be written. A commit costs some pages however little it holds.
const TEXT_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Runs {
    records: Table<Record>,
    /// First come, first served.
    queue: Vec<RunId>,
    /// By children that have been deleted.
    spent: BTreeMap<String, Spent>,
    is_spent_unsaved: bool,
    /// The tasks whose replies have grown since the last save.
    streaming: BTreeSet<u32>,
    next_save: Option<Instant>,
    effects: Vec<Effect>,
}

impl Runs {
    /// Leaves the transcripts in the store, but for those that a restart has cut short, and those
    /// of seats, from which groups take their last words.
    pub fn load(contents: &mut Contents) -> Result<Self> {
        let mut records = Table::<Record>::load(contents)?;
        let is_busy = |record: &Record| record.phase != Phase::Idle;
        for record in records.filter_mut(|it| is_busy(it) || it.setup.purpose == Purpose::Seat) {
            record.restore(Ok(Past::read(contents, record.id, record.entries.len())?));
            if is_busy(record) {
                record.interrupt();
            }
        }
        // An agent that has outlived an upgrade may come back for its child's report.
        let children = records.iter().filter(|record| record.setup.child.is_some());
        for id in children.map(|record| record.id).collect::<Vec<_>>() {
            if let Some(record) = records.get_mut_unmarked(id.0) {
                record.restore_reply(stored::read_reply(contents, id)?.unwrap_or_default());
            }
        }
        let spent = contents.parts(SPENT, 0)?.pop().unwrap_or_default();
        Ok(Self { records, spent, ..Self::default() })
    }

    /// Reads all that the store holds of runs, to find damage.
    pub fn verify(contents: &mut Contents) -> Result<()> {
        let runs = Self::load(contents)?;
        let mut unread = runs.iter().filter(|record| record.is_unread());
        unread.try_for_each(|it| Past::read(contents, it.id, it.entries.len()).map(drop))
    }

    /// Writes what has changed since the last time.
    pub fn save(&mut self, database: &mut Database) {
        self.next_save = None;
        let mut changed = std::mem::take(&mut self.streaming);
        changed.extend(self.records.unsaved());
        database.together(|database| {
            if std::mem::take(&mut self.is_spent_unsaved) {
                database.put(SPENT, 0, &self.spent);
            }
            for id in changed {
                if let Some(record) = self.records.get_mut_unmarked(id) {
                    record.save_parts(database);
                }
            }
            self.records.save(database);
        });
    }

    /// Whether more than streamed text has changed since the last save.
    pub fn has_unsaved_state(&self) -> bool {
        self.records.unsaved().next().is_some()
    }

    /// When to save if nothing else has brought that about. None while no streamed text waits.
    pub fn next_save(&self) -> Option<Instant> {
        self.next_save
    }

    /// Takes a piece of a reply. That changes no state, and needs no save before [`Self::next_save`].
    fn add_text(&mut self, id: RunId, delta: String) {
        let record = match self.records.get(id.0) {
            Some(record) if record.entries.ends_in_reply() => self.records.get_mut_unmarked(id.0),
            _ => self.records.get_mut(id.0),
        };
        if let Some(record) = record {
            record.apply(Event::Text { delta });
            self.streaming.insert(id.0);
            self.next_save.get_or_insert_with(|| Instant::now() + TEXT_DELAY);
        }
    }

    /// Whether a run's transcript is in the store, and nobody has begun to read it.
    pub fn needs_reading(&self, id: RunId) -> bool {
        self.get(id).is_ok_and(|record| record.is_unread() && !record.is_being_read())
    }

    /// Work for another thread, whose result is for [`Self::restore`]. None if the run's transcript
    /// is in memory.
    pub fn read(
        &mut self,
        id: RunId,
        database: &Database,
    ) -> Option<impl FnOnce() -> Result<Past> + Send + use<>> {
        let record = self.records.get_mut_unmarked(id.0).filter(|record| record.is_unread())?;
        Some(record.begin_reading(database))
    }

    /// Puts what [`Self::read`] has found before what the run has said since.
    pub fn restore(&mut self, id: RunId, past: Result<Past>) {
        if let Some(record) = self.records.get_mut_unmarked(id.0) {
            record.restore(past);
        }
    }

    pub fn create(&mut self, setup: Setup) -> RunId {
        let id = RunId(self.records.next_id());
        self.records.add(Record::new(id, setup));
        id
    }

    pub fn delete(&mut self, id: RunId) {
        if let Some(record) = self.records.remove(id.0)
            && let Some(child) = &record.setup.child
        {
            self.spent.entry(child.row.clone()).or_default().add(&record);
            self.is_spent_unsaved = true;
        }
        self.queue.retain(|queued| *queued != id);
    }

    /// The oldest of the past conversations, beyond those that are kept.
    pub fn surplus(&self) -> Vec<RunId> {
        let is_past = |record: &&Record| {
            record.phase == Phase::Idle
                && record.setup.pane.is_none()
                && !record.setup.purpose.is_owned()
        };
        self.iter().rev().filter(is_past).skip(MAX_PAST).map(|record| record.id).collect()
    }

    pub fn get(&self, id: RunId) -> Result<&Record> {
        self.records.get(id.0).ok_or_else(|| missing(id))
    }

    pub fn get_mut(&mut self, id: RunId) -> Result<&mut Record> {
        self.records.get_mut(id.0).ok_or_else(|| missing(id))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.iter()
    }

    /// The terminal's own conversation.
    pub fn task_of(&self, pane: PaneId) -> Option<&Record> {
        self.iter().rfind(|record| {
            record.setup.purpose == Purpose::Task && record.setup.pane == Some(pane)
        })
    }

    /// Its conversations stay, but pane ids begin again in the project's next session.
    pub fn forget_panes(&mut self, is_open: impl Fn(PaneId) -> bool) {
        let has_closed = |record: &Record| record.setup.pane.is_some_and(|pane| !is_open(pane));
        self.records.filter_mut(has_closed).for_each(|record| record.setup.pane = None);
    }

    /// Adds a message for the agent. An idle run joins the queue.
    pub fn enqueue(&mut self, id: RunId, text: String) -> Result<()> {
        let record = self.get_mut(id)?;
        record.waiting.push_back(text);
        record.follows_pane = false;
        if record.phase == Phase::Idle {
            record.phase = Phase::Queued;
            record.readying.readiness = flow::Readiness::Unchecked;
            self.queue.retain(|queued| *queued != id);
            self.queue.push(id);
        }
        Ok(())
    }

    /// Children have a queue of their own.
    pub fn queued(&self) -> impl Iterator<Item = &Record> {
        self.queue
            .iter()
            .filter_map(|id| self.records.get(id.0))
            .filter(|record| record.phase == Phase::Queued && record.setup.child.is_none())
    }

    pub fn slots_in_use(&self) -> usize {
        self.iter()
            .filter(|record| record.phase == Phase::Working && record.setup.purpose.takes_slot())
            .count()
    }

    /// The queued runs that may start now, children apart.
    pub fn admitted(&self, slots: usize) -> Vec<RunId> {
        let mut free = slots.saturating_sub(self.slots_in_use());
        let has_room = |record: &&Record| {
            !record.setup.purpose.takes_slot()
                || free.checked_sub(1).map(|rest| free = rest).is_some()
        };
        self.queued().filter(has_room).map(|record| record.id).collect()
    }
}

fn missing(id: RunId) -> anyhow::Error {
    ErrorKind::Missing.error(format!("there is no task {id}"))
}
