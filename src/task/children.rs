//! Tasks that an agent has delegated: whose they are, when they may start, and what they have used.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Phase, Task, Tasks};
use crate::protocol::run::Usage;
use crate::protocol::{PaneId, TaskId};

/// Who asks, as the connection or the channel shows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parent {
    #[serde(rename = "run")]
    Task(TaskId),
    /// The agent with this process id, in a pane.
    Agent { pane: PaneId, pid: u32 },
    /// Any other program of the user's.
    Script,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub parent: Parent,
    /// Its row in the skill model table.
    pub row: String,
    /// The row in brackets, and then the label.
    pub title: String,
    /// 1 unless its parent is a child too.
    pub depth: u8,
    /// Whether the user can be asked for approvals.
    pub attended: bool,
}

impl Child {
    pub fn new(parent: Parent, row: &str, label: &str, depth: u8, attended: bool) -> Self {
        Self { parent, row: row.into(), title: format!("[{row}] {label}"), depth, attended }
    }

    /// What its parent calls it.
    pub fn label(&self) -> &str {
        self.title.get(self.row.len() + "[] ".len()..).unwrap_or_default()
    }
}

/// What the children of one row have used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    #[serde(rename = "runs")]
    pub tasks: u32,
    pub time: Duration,
    pub usage: Usage,
}

impl Spent {
    pub(super) fn add(&mut self, task: &Task) {
        self.tasks += 1;
        self.time += task.time();
        self.usage += task.usage;
    }
}

impl Tasks {
    /// Those that are working or queued.
    pub fn busy_children(&self) -> impl Iterator<Item = (&Task, &Child)> {
        let busy = self.iter().filter(|task| task.phase != Phase::Idle);
        busy.filter_map(|task| Some((task, task.setup.child.as_ref()?)))
    }

    pub fn children_of(&self, parent: Parent) -> impl Iterator<Item = &Task> {
        self.busy_children().filter(move |(_, child)| child.parent == parent).map(|(task, _)| task)
    }

    /// The queued children that may start now. One with children of its own lends them its slot,
    /// so whoever holds a slot waits for nobody.
    pub fn admitted_children(&self, slots: usize) -> Vec<TaskId> {
        let (mut queued, working): (Vec<_>, Vec<_>) =
            self.busy_children().partition(|(task, _)| task.phase == Phase::Queued);
        let holders = working
            .iter()
            .filter(|(task, _)| self.children_of(Parent::Task(task.id)).next().is_none());
        queued.retain(|(task, _)| !task.is_stalled());
        queued.sort_by_key(|(_, child)| Reverse(child.depth));
        queued.iter().take(slots.saturating_sub(holders.count())).map(|(task, _)| task.id).collect()
    }

    /// In this session, deleted tasks included.
    pub fn spent_on(&self, row: &str) -> Spent {
        let mut spent = self.spent.get(row).copied().unwrap_or_default();
        let is_of_row =
            |task: &&Task| task.setup.child.as_ref().is_some_and(|child| child.row == row);
        self.iter().filter(is_of_row).for_each(|task| spent.add(task));
        spent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::run::Outcome;
    use crate::task::{Purpose, Setup};

    fn delegate(tasks: &mut Tasks, parent: Parent, depth: u8) -> TaskId {
        let child =
            Child { parent, row: "other".into(), title: String::new(), depth, attended: false };
        let id =
            tasks.create(Setup { child: Some(child), ..Setup::new(Purpose::Skill, "/".into()) });
        tasks.enqueue(id, "go".into()).unwrap();
        id
    }

    #[test]
    fn a_child_that_waits_lends_its_slot_to_its_own_children() {
        let mut tasks = Tasks::default();
        let [first, second] = [(); 2].map(|()| delegate(&mut tasks, Parent::Script, 1));
        assert_eq!((tasks.admitted(9), tasks.admitted_children(1)), (vec![], vec![first]));
        tasks.get_mut(first).unwrap().begin();
        assert_eq!(tasks.admitted_children(1), []);

        let inner = delegate(&mut tasks, Parent::Task(first), 2);
        assert_eq!(tasks.admitted_children(1), [inner]);
        tasks.get_mut(inner).unwrap().begin();
        for id in [inner, first] {
            assert_eq!(tasks.admitted_children(1), []);
            tasks.get_mut(id).unwrap().abandon(Outcome::Stopped);
        }
        assert_eq!(tasks.admitted_children(1), [second]);
    }

    #[test]
    fn what_a_deleted_child_used_still_counts() {
        let mut tasks = Tasks::default();
        let ids = [(); 2].map(|()| delegate(&mut tasks, Parent::Script, 1));
        ids.iter().for_each(|id| tasks.get_mut(*id).unwrap().usage.input_tokens = 7);
        tasks.delete(ids[0]);
        let spent = tasks.spent_on("other");
        assert_eq!((spent.tasks, spent.usage.input_tokens, tasks.spent_on("x").tasks), (2, 14, 0));
    }
}
