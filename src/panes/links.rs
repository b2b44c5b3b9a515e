//! The programs of all panes, and which of them have something to do.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use tokio::sync::watch;

use super::link::Link;
use super::ready::Ready;
use super::source::Source;
use crate::daemon::Background;
use crate::protocol::PaneId;
use crate::pty::Pty;
use crate::ssh::pane::Order;
use crate::term::Host;
use crate::workbench::{Pane, Workbench};

#[derive(Default)]
pub struct Links {
    pub(super) all: BTreeMap<PaneId, Link>,
    pub(super) ready: Ready,
    /// Those that may have a deadline, so that a turn need not look at the others.
    timed: BTreeSet<PaneId>,
    /// When each pane whose program has finished by itself closes.
    pub(super) closing: BTreeMap<PaneId, Instant>,
    /// What serves each forwarded port, by its local number.
    pub(super) forwards: BTreeMap<u16, Background>,
    /// How many ended programs still have processes.
    ending: watch::Sender<usize>,
}

/// Counts a program's processes as still ending, until it is dropped.
pub struct Ending(watch::Sender<usize>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Links {
    pub(super) fn get(&self, id: PaneId) -> Option<&Link> {
        self.all.get(&id)
    }

    pub(super) fn get_mut(&mut self, id: PaneId) -> Option<&mut Link> {
        self.all.get_mut(&id)
    }

    /// A link together with its pane.
    pub(super) fn pair<'a>(
        &'a mut self,
        workbench: &'a mut Workbench,
        id: PaneId,
    ) -> Option<(&'a mut Link, &'a mut Pane)> {
        self.all.get_mut(&id).zip(workbench.panes.get_mut(&id))
    }

    pub fn has(&self, id: PaneId) -> bool {
        self.all.contains_key(&id)
    }

    pub fn ids(&self) -> Vec<PaneId> {
        self.all.keys().copied().collect()
    }

    pub fn ptys(&self) -> impl Iterator<Item = (PaneId, &Pty)> {
        self.all.iter().filter_map(|(id, link)| Some((*id, link.source.pty()?)))
    }

    /// What has to stay open through an upgrade.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let pipes = self.all.values().filter_map(|link| link.pipe.0.as_ref());
        let terminals = self.ptys().flat_map(|(_, pty)| pty.descriptors());
        terminals.chain(pipes.map(|pipe| pipe.fd().as_raw_fd())).collect()
    }

    /// Whether keys are still on their way to a host.
    pub fn has_remote_backlog(&self) -> bool {
        self.all.values().any(|link| link.source.is_remote() && link.source.backlog() > 0)
    }

    /// Does nothing for a local pane.
    pub(super) fn order_remote(&self, id: PaneId, order: Order) {
        if let Some(Source::Remote(attachment)) = self.get(id).map(|link| &link.source) {
            attachment.order(order);
        }
    }

    pub(super) fn send_colors(&self, id: PaneId, Host { palette, .. }: &Host) {
        self.order_remote(id, Order::Colors((palette.foreground, palette.background)));
    }

    /// Notes that a pane's deadline may have been brought forward.
    pub(super) fn mark_timed(&mut self, id: PaneId) {
        self.timed.insert(id);
    }

    /// Looks at every link again. A program that has just started has no waker until it is polled.
    pub(super) fn refresh(&mut self) {
        self.ready.mark(self.all.keys().copied());
        let timed = self.all.iter().filter(|(_, link)| link.deadline().is_some());
        self.timed.extend(timed.map(|(id, _)| *id));
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let links = self.timed.iter().filter_map(|id| self.get(*id)?.deadline());
        links.chain(self.closing.values().copied()).min()
    }

    pub(super) fn take_due(&mut self, now: Instant) -> Vec<PaneId> {
        let mut due = Vec::new();
        self.timed.retain(|id| {
            let deadline = self.all.get(id).and_then(Link::deadline);
            due.extend(deadline.is_some_and(|at| at <= now).then_some(*id));
            deadline.is_some()
        });
        due
    }

    /// The panes whose time to close has come, unless they have been started again.
    pub(super) fn take_closing(&mut self, now: Instant) -> Vec<PaneId> {
        let due = self.closing.extract_if(.., |_, at| *at <= now);
        due.map(|(id, _)| id).filter(|id| !self.all.contains_key(id)).collect()
    }

    pub(super) fn count_ending(&self) -> Ending {
        self.ending.send_modify(|count| *count += 1);
        Ending(self.ending.clone())
    }

    pub fn is_ending_processes(&self) -> bool {
        *self.ending.borrow() > 0
    }

    /// Resolves once the processes of all ended programs are gone.
    pub fn processes_ended(&self) -> impl Future<Output = ()> + use<> {
        let mut ending = self.ending.subscribe();
        async move { drop(ending.wait_for(|count| *count == 0).await) }
    }

    /// Resolves once each start is over or past its deadline. `deadline` is given the time when a
    /// start began, and gives None for one that is not waited for.
    pub fn starts_ended<F: Fn(Instant) -> Option<Instant>>(
        &self,
        deadline: F,
    ) -> impl Future<Output = ()> + use<F> {
        let starts = self.all.values().filter_map(|link| match &link.source {
            Source::Starting(start) => Some((deadline(start.since)?, start.watch())),
            _ => None,
        });
        let starts: Vec<_> = starts.collect();
        async {
            for (deadline, mut start) in starts {
                tokio::time::timeout_at(deadline.into(), start.changed()).await.ok();
            }
        }
    }
}
