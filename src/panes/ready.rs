//! Which panes have something to do, so that a turn polls only those.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use crate::protocol::PaneId;

#[derive(Clone, Default)]
pub struct Ready(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    panes: BTreeSet<PaneId>,
    sleeper: Option<Waker>,
}

struct PaneWaker(Ready, PaneId);

impl Ready {
    /// For the loop itself, which is awake.
    pub fn mark(&self, panes: impl IntoIterator<Item = PaneId>) {
        self.queue().panes.extend(panes);
    }

    /// Empties the queue; the next pane to be woken wakes `sleeper`.
    pub fn take(&self, sleeper: &Waker) -> BTreeSet<PaneId> {
        let mut queue = self.queue();
        queue.sleeper = Some(sleeper.clone());
        std::mem::take(&mut queue.panes)
    }

    pub fn waker(&self, pane: PaneId) -> Waker {
        Arc::new(PaneWaker(self.clone(), pane)).into()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for PaneWaker {
    fn wake(self: Arc<Self>) {
        let mut queue = self.0.queue();
        queue.panes.insert(self.1);
        if let Some(sleeper) = queue.sleeper.take() {
            sleeper.wake();
        }
    }
}
