//! The order in which hand-offs get to their executors.
//!
//! A job keeps its place from preparing to its last verdict, so neither a quick setup nor a failed
//! check changes the order.

use std::collections::BTreeSet;

use super::{Executor, Handoff, Handoffs};
use crate::protocol::TaskId;
use crate::protocol::handoff::HandoffId;
use crate::protocol::race::RaceId;
use crate::task::Tasks;

/// What takes one place in the queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Alone(HandoffId),
    Race(RaceId),
}

#[derive(Default)]
pub struct Queue {
    /// Those at work and those that wait, oldest first.
    jobs: Vec<Job>,
    /// The executors of the jobs whose turn it is.
    admitted: BTreeSet<TaskId>,
    /// The hand-offs that wait for a directory that does not answer.
    pub stalled: BTreeSet<HandoffId>,
}

impl Job {
    pub fn of(handoff: &Handoff) -> Self {
        handoff.race.map_or(Self::Alone(handoff.id), Self::Race)
    }
}

impl Queue {
    /// Whether it is the turn of the hand-off that has this executor.
    pub fn admits(&self, task: TaskId) -> bool {
        self.admitted.contains(&task)
    }
}

impl Handoffs {
    /// Gives the oldest jobs their turn. One that is stalled keeps no other waiting.
    pub fn advance_queue(&mut self, slots: usize, tasks: &Tasks) {
        let takes_place = |handoff: &&Handoff| {
            handoff.attempt.is_busy() && matches!(handoff.attempt.executor, Executor::Run(_))
        };
        let busy: Vec<&Handoff> = self.all.iter().filter(takes_place).collect();
        let Queue { jobs, admitted, stalled } = &mut self.queue;
        jobs.retain(|job| busy.iter().any(|handoff| Job::of(handoff) == *job));
        for job in busy.iter().map(|handoff| Job::of(handoff)) {
            if !jobs.contains(&job) {
                jobs.push(job);
            }
        }
        let is_stalled = |handoff: &&Handoff| {
            let task = handoff.attempt.task.and_then(|id| tasks.get(id).ok());
            stalled.contains(&handoff.id) || task.is_some_and(|task| task.is_stalled())
        };
        admitted.clear();
        let mut free = slots;
        for job in jobs.iter() {
            if free == 0 {
                break;
            }
            let members = || busy.iter().filter(|handoff| Job::of(handoff) == *job);
            admitted.extend(members().filter_map(|handoff| handoff.attempt.task));
            free -= usize::from(!members().all(is_stalled));
        }
    }
}
