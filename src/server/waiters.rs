//! Commands that wait for a task, a group or a hand-off to come to rest.

use super::Server;
use super::progress::Progress;
use crate::protocol::handoff::HandoffId;
use crate::protocol::race::RaceId;
use crate::protocol::{GroupId, TaskId};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Awaited {
    Task(TaskId),
    Group(GroupId),
    Handoff(HandoffId),
    /// The ranking of a race.
    Review(RaceId),
    /// The end of some work on worktrees.
    Upkeep,
}

type Then = Box<dyn FnOnce(&mut Server)>;

#[derive(Default)]
pub struct Waiters(Vec<(Awaited, Option<Progress>, Then)>);

impl Waiters {
    pub fn add(
        &mut self,
        awaited: Awaited,
        progress: Option<Progress>,
        then: impl FnOnce(&mut Server) + 'static,
    ) {
        self.0.push((awaited, progress, Box::new(then)));
    }

    /// The ways to tell the scripts that wait for this how far it has come.
    pub fn progress(&self, awaited: Awaited) -> impl Iterator<Item = &Progress> {
        self.0
            .iter()
            .filter(move |waiter| waiter.0 == awaited)
            .filter_map(|waiter| waiter.1.as_ref())
    }
}

/// Lets all who wait for this go on.
pub fn wake(server: &mut Server, awaited: Awaited) {
    let woken: Vec<_> = server.waiters.0.extract_if(.., |waiter| waiter.0 == awaited).collect();
    woken.into_iter().for_each(|(_, _, then)| then(server));
}
