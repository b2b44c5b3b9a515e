//! A session's tasks: the conversations that it keeps, whoever began them. [`Tasks`] has their state
//! and their rules, and does no I/O. The [`Runner`] gives each a run while it has something to do.

mod children;
pub mod excerpt;
mod flow;
mod launch;
mod runner;
mod state;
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
pub use runner::{News, Runner, Surroundings};
pub use state::{Fork, Phase, Purpose, Setup, Task, TaskHost};
pub use stored::Past;
pub use terms::Terms;

use crate::protocol::run::Event;
use crate::protocol::{ErrorKind, PaneId, TaskId};
pub use crate::run::transcript::{Entry, describe_reasoning, describe_step};
use crate::store::{Contents, Database, Table};

const SPENT: &str = "spent";
/// Finished conversations that belong to no terminal, group or hand-off; older ones are deleted.
const MAX_PAST: usize = 200;
/// How long streamed text may wait to be written. A commit costs some pages however little it holds.
const TEXT_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Tasks {
    table: Table<Task>,
    /// First come, first served.
    queue: Vec<TaskId>,
    /// By children that have been deleted.
    spent: BTreeMap<String, Spent>,
    is_spent_unsaved: bool,
    /// The tasks whose replies have grown since the last save.
    streaming: BTreeSet<u32>,
    next_save: Option<Instant>,
    effects: Vec<Effect>,
}

impl Tasks {
    /// Leaves the transcripts in the store, but for those that a restart has cut short, and those
    /// of seats, from which groups take their last words.
    pub fn load(contents: &mut Contents) -> Result<Self> {
        let mut table = Table::<Task>::load(contents)?;
        let is_busy = |task: &Task| task.phase != Phase::Idle;
        for task in table.filter_mut(|it| is_busy(it) || it.setup.purpose == Purpose::Seat) {
            task.restore(Ok(Past::read(contents, task.id, task.entries.len())?));
            if is_busy(task) {
                task.interrupt();
            }
        }
        // An agent that has outlived an upgrade may come back for its child's report.
        let children = table.iter().filter(|task| task.setup.child.is_some());
        for id in children.map(|task| task.id).collect::<Vec<_>>() {
            if let Some(task) = table.get_mut_unmarked(id.0) {
                task.restore_reply(stored::read_reply(contents, id)?.unwrap_or_default());
            }
        }
        let spent = contents.parts(SPENT, 0)?.pop().unwrap_or_default();
        Ok(Self { table, spent, ..Self::default() })
    }

    /// Reads all that the store holds of tasks, to find damage.
    pub fn verify(contents: &mut Contents) -> Result<()> {
        let tasks = Self::load(contents)?;
        let mut unread = tasks.iter().filter(|task| task.is_unread());
        unread.try_for_each(|it| Past::read(contents, it.id, it.entries.len()).map(drop))
    }

    /// Writes what has changed since the last time.
    pub fn save(&mut self, database: &mut Database) {
        self.next_save = None;
        let mut changed = std::mem::take(&mut self.streaming);
        changed.extend(self.table.unsaved());
        database.together(|database| {
            if std::mem::take(&mut self.is_spent_unsaved) {
                database.put(SPENT, 0, &self.spent);
            }
            for id in changed {
                if let Some(task) = self.table.get_mut_unmarked(id) {
                    task.save_parts(database);
                }
            }
            self.table.save(database);
        });
    }

    /// Whether more than streamed text has changed since the last save.
    pub fn has_unsaved_state(&self) -> bool {
        self.table.unsaved().next().is_some()
    }

    /// When to save if nothing else has brought that about. None while no streamed text waits.
    pub fn next_save(&self) -> Option<Instant> {
        self.next_save
    }

    /// Takes a piece of a reply or of reasoning. That changes no state, and needs no save before
    /// [`Self::next_save`].
    fn add_piece(&mut self, id: TaskId, piece: Event) {
        let task = match self.table.get(id.0) {
            Some(task) if task.entries.goes_on_with(&piece) => self.table.get_mut_unmarked(id.0),
            _ => self.table.get_mut(id.0),
        };
        if let Some(task) = task {
            task.apply(piece);
            self.streaming.insert(id.0);
            self.next_save.get_or_insert_with(|| Instant::now() + TEXT_DELAY);
        }
    }

    /// Whether a task's transcript is in the store, and nobody has begun to read it.
    pub fn needs_reading(&self, id: TaskId) -> bool {
        self.get(id).is_ok_and(|task| task.is_unread() && !task.is_being_read())
    }

    /// Work for another thread, whose result is for [`Self::restore`]. None if the task's transcript
    /// is in memory.
    pub fn read(
        &mut self,
        id: TaskId,
        database: &Database,
    ) -> Option<impl FnOnce() -> Result<Past> + Send + use<>> {
        let task = self.table.get_mut_unmarked(id.0).filter(|task| task.is_unread())?;
        Some(task.begin_reading(database))
    }

    /// Puts what [`Self::read`] has found before what the task has said since.
    pub fn restore(&mut self, id: TaskId, past: Result<Past>) {
        if let Some(task) = self.table.get_mut_unmarked(id.0) {
            task.restore(past);
        }
    }

    pub fn create(&mut self, setup: Setup) -> TaskId {
        let id = TaskId(self.table.next_id());
        self.table.add(Task::new(id, setup));
        id
    }

    pub fn delete(&mut self, id: TaskId) {
        if let Some(task) = self.table.remove(id.0)
            && let Some(child) = &task.setup.child
        {
            self.spent.entry(child.row.clone()).or_default().add(&task);
            self.is_spent_unsaved = true;
        }
        self.queue.retain(|queued| *queued != id);
    }

    /// The oldest of the past conversations, beyond those that are kept.
    pub fn surplus(&self) -> Vec<TaskId> {
        let is_past = |task: &&Task| {
            task.phase == Phase::Idle && task.setup.pane.is_none() && !task.setup.purpose.is_owned()
        };
        self.iter().rev().filter(is_past).skip(MAX_PAST).map(|task| task.id).collect()
    }

    pub fn get(&self, id: TaskId) -> Result<&Task> {
        self.table.get(id.0).ok_or_else(|| missing(id))
    }

    pub fn get_mut(&mut self, id: TaskId) -> Result<&mut Task> {
        self.table.get_mut(id.0).ok_or_else(|| missing(id))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.table.iter()
    }

    /// The terminal's own conversation.
    pub fn task_of(&self, pane: PaneId) -> Option<&Task> {
        self.iter()
            .rfind(|task| task.setup.purpose == Purpose::Task && task.setup.pane == Some(pane))
    }

    /// Its conversations stay, but pane ids begin again in the project's next session.
    pub fn forget_panes(&mut self, is_open: impl Fn(PaneId) -> bool) {
        let has_closed = |task: &Task| task.setup.pane.is_some_and(|pane| !is_open(pane));
        self.table.filter_mut(has_closed).for_each(|task| task.setup.pane = None);
    }

    /// Adds a message for the agent. An idle task joins the queue.
    pub fn enqueue(&mut self, id: TaskId, text: String) -> Result<()> {
        let task = self.get_mut(id)?;
        task.waiting.push_back(text);
        task.follows_pane = false;
        if task.phase == Phase::Idle {
            task.phase = Phase::Queued;
            task.readying.readiness = flow::Readiness::Unchecked;
            self.queue.retain(|queued| *queued != id);
            self.queue.push(id);
        }
        Ok(())
    }

    /// Children have a queue of their own.
    pub fn queued(&self) -> impl Iterator<Item = &Task> {
        self.queue
            .iter()
            .filter_map(|id| self.table.get(id.0))
            .filter(|task| task.phase == Phase::Queued && task.setup.child.is_none())
    }

    pub fn slots_in_use(&self) -> usize {
        self.iter()
            .filter(|task| task.phase == Phase::Working && task.setup.purpose.takes_slot())
            .count()
    }

    /// How many could work at once, of the purposes that are busy now. A race may take more.
    pub fn slots_open(&self, each: usize) -> usize {
        let is_busy =
            |purpose| self.iter().any(|it| it.setup.purpose == purpose && it.phase != Phase::Idle);
        let busy = [Purpose::Task, Purpose::Script, Purpose::Handoff].map(is_busy);
        (busy.into_iter().filter(|is_busy| *is_busy).count() * each).max(self.slots_in_use())
    }

    /// The queued tasks that may start now, children apart. Terminals' tasks and scripts' each have
    /// `slots`, so that nobody at the keys waits behind a batch. Hand-offs count their own.
    pub fn admitted(&self, slots: usize) -> Vec<TaskId> {
        let free = |purpose| {
            let is_working = |it: &&Task| it.phase == Phase::Working && it.setup.purpose == purpose;
            slots.saturating_sub(self.iter().filter(is_working).count())
        };
        let mut for_terminals = free(Purpose::Task);
        let mut for_scripts = free(Purpose::Script);
        let has_room = |task: &&Task| {
            let free = match task.setup.purpose {
                Purpose::Task => &mut for_terminals,
                Purpose::Script => &mut for_scripts,
                _ => return true,
            };
            free.checked_sub(1).map(|rest| *free = rest).is_some()
        };
        self.queued()
            .filter(|task| !task.is_stalled())
            .filter(has_room)
            .map(|task| task.id)
            .collect()
    }
}

fn missing(id: TaskId) -> anyhow::Error {
    ErrorKind::Missing.error(format!("there is no task {id}"))
}
