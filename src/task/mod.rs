//! A session's tasks: the conversations that it keeps, whoever began them. [`Runs`] has their state
//! and their rules, and does no I/O. The [`Runner`] gives each a run while it has something to do.

mod children;
pub mod excerpt;
mod flow;
mod launch;
mod record;
mod runner;
mod terms;

use std::collections::BTreeMap;

use anyhow::Result;

pub use children::{Child, Parent, Spent};
pub use flow::Effect;
pub use launch::{Launch, Origin, directory_of};
pub use record::{Entry, Fork, Phase, Purpose, Record, RunHost, Setup, describe_step};
pub use runner::{News, Runner, Surroundings};
pub use terms::Terms;

use crate::protocol::{ErrorKind, PaneId, RunId};
use crate::store::{Contents, Database};

const RUN: &str = "run";
const ENTRY: &str = "entry";
const SPENT: &str = "spent";
/// Finished conversations that belong to no terminal, group or hand-off; older ones are deleted.
const MAX_PAST: usize = 200;

#[derive(Default)]
pub struct Runs {
    records: BTreeMap<RunId, Record>,
    /// First come, first served.
    queue: Vec<RunId>,
    deleted: Vec<RunId>,
    /// By children that have been deleted.
    spent: BTreeMap<String, Spent>,
    last: u32,
    effects: Vec<Effect>,
}

impl Runs {
    pub fn load(contents: &mut Contents) -> Result<Self> {
        let mut records: BTreeMap<RunId, Record> =
            contents.take(RUN)?.into_iter().map(|(id, record)| (RunId(id), record)).collect();
        for (id, entry) in contents.take(ENTRY)? {
            records.entry(RunId(id)).and_modify(|record| record.entries.push(entry));
        }
        records.values_mut().for_each(Record::interrupt);
        let spent = contents.take(SPENT)?.pop().map(|(_, spent)| spent).unwrap_or_default();
        Ok(Self {
            last: records.keys().last().map_or(0, |id| id.0),
            records,
            spent,
            ..Self::default()
        })
    }

    /// Writes what has changed since the last time.
    pub fn save(&mut self, database: &mut Database) {
        if !self.deleted.is_empty() {
            database.put(SPENT, 0, &self.spent);
        }
        for id in self.deleted.drain(..) {
            database.delete(RUN, id.0);
            database.delete(ENTRY, id.0);
        }
        for record in self.records.values_mut() {
            let Some(first) = record.unsaved.take() else { continue };
            for (index, entry) in record.entries.iter().enumerate().skip(first) {
                database.put_part(ENTRY, record.id.0, index, entry);
            }
            database.put(RUN, record.id.0, record);
        }
    }

    pub fn create(&mut self, setup: Setup) -> RunId {
        self.last += 1;
        let id = RunId(self.last);
        self.records.insert(id, Record::new(id, setup));
        id
    }

    pub fn delete(&mut self, id: RunId) {
        if let Some(record) = self.records.remove(&id)
            && let Some(child) = &record.setup.child
        {
            self.spent.entry(child.row.clone()).or_default().add(&record);
        }
        self.queue.retain(|queued| *queued != id);
        self.deleted.push(id);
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
        self.records.get(&id).ok_or_else(|| missing(id))
    }

    pub fn get_mut(&mut self, id: RunId) -> Result<&mut Record> {
        let record = self.records.get_mut(&id).ok_or_else(|| missing(id))?;
        record.changed_from(record.entries.len());
        Ok(record)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.records.values()
    }

    /// The terminal's own conversation.
    pub fn task_of(&self, pane: PaneId) -> Option<&Record> {
        self.iter().rfind(|record| {
            record.setup.purpose == Purpose::Task && record.setup.pane == Some(pane)
        })
    }

    /// Its conversations stay, but pane ids begin again in the project's next session.
    pub fn forget_panes(&mut self, is_open: impl Fn(PaneId) -> bool) {
        for record in self.records.values_mut() {
            if record.setup.pane.take_if(|pane| !is_open(*pane)).is_some() {
                record.changed_from(record.entries.len());
            }
        }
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
            .filter_map(|id| self.records.get(id))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::report::State;
    use crate::protocol::run::{Event, Outcome};

    fn asked(runs: &mut Runs, purpose: Purpose) -> RunId {
        let id = runs.create(Setup::new(purpose, "/".into()));
        runs.enqueue(id, "go".into()).unwrap();
        id
    }

    #[test]
    fn tasks_wait_their_turn_and_seats_do_not() {
        let mut runs = Runs::default();
        let ids = [Purpose::Task, Purpose::Handoff, Purpose::Script, Purpose::Seat]
            .map(|purpose| asked(&mut runs, purpose));
        assert_eq!(runs.admitted(2), [ids[0], ids[1], ids[3]]);
        runs.admitted(2).into_iter().for_each(|id| runs.get_mut(id).unwrap().begin());
        assert_eq!(runs.admitted(2), []);
        runs.get_mut(ids[0]).unwrap().abandon(Outcome::Stopped);
        runs.enqueue(ids[0], "again".into()).unwrap();
        assert_eq!(runs.admitted(2), [ids[2]]);
    }

    #[test]
    fn a_transcript_stored_as_it_arrives_comes_back_interrupted() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("store.db");
        let mut database = Database::new(path.clone(), |fault| panic!("{fault:?}"));
        let mut runs = Runs::default();
        let id = asked(&mut runs, Purpose::Task);
        let (step, input) = (String::from("t"), json!({"command": "ls"}));
        for event in [
            Event::TurnStarted,
            Event::ToolBegan { id: step.clone(), tool: "Bash".into(), input: input.clone() },
            Event::Text { delta: "one ".into() },
            Event::Text { delta: "two".into() },
            Event::ToolEnded { id: step.clone(), output: "out".into(), failed: false },
            Event::ToolBegan { id: "u".into(), tool: "Write".into(), input: input.clone() },
            Event::ApprovalWanted { id: 1, tool: "Write".into(), input: input.clone() },
        ] {
            runs.get_mut(id).unwrap().apply(event);
            runs.save(&mut database);
        }
        assert_eq!(runs.get(id).unwrap().state(), State::Blocked);
        database.finish();

        let loaded = Runs::load(&mut Contents::read(&path).unwrap()).unwrap();
        let record = loaded.get(id).unwrap();
        let tool = Entry::Tool {
            id: step,
            tool: "Bash".into(),
            input,
            output: Some("out".into()),
            failed: false,
        };
        assert_eq!(
            record.entries[..3],
            [Entry::User("go".into()), tool, Entry::Reply("one two".into())]
        );
        assert!(matches!(record.entries[3], Entry::Tool { failed: true, .. }));
        assert_eq!(record.entries[5], Entry::Note("Interrupted: the server stopped.".into()));
        assert_eq!((record.state(), loaded.admitted(2)), (State::Idle, vec![]));
    }
}
