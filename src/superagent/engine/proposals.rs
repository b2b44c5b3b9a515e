//! Tickets in a hosted repository, whose changes leave through the Outbox as a pull request.

use super::{Engine, Receipt};
use crate::superagent::model::*;

/// How often failed checks send a Worker back before a person is asked.
const MAX_RECHECKS: u32 = 3;

impl Engine {
    /// Where a Ticket's words go, and the key of the message that they answer. On a pull request
    /// that is where the Worker was last spoken to.
    pub(super) fn audience(&self, ticket: &Ticket) -> (Thread, Option<String>) {
        let given = ticket.inputs.iter().filter(|input| input.progress != Progress::Waiting);
        let last = given.filter_map(|input| input.said.directive()).next_back();
        let last = last.and_then(|id| self.triggers.get(id)).map(|trigger| &trigger.message);
        let thread = ticket.proposal.as_ref().filter(|it| last.is_some_and(|m| m.thread == **it));
        (thread.unwrap_or(&ticket.mandate.reply_to).clone(), last.map(|it| it.key.clone()))
    }

    /// Until that is over, no Worker may touch the files and nothing may remove them.
    pub(super) fn is_publishing(&self, home: u64) -> bool {
        let pending = self.replies.iter().filter(|reply| reply.publishes && reply.is_pending());
        pending.filter_map(|reply| self.tickets.get(reply.ticket?)).any(|it| it.home == home)
    }

    /// Not once the Ticket has ended, or the user is at work in its directory.
    pub(super) fn may_publish(&self, reply: &Reply) -> bool {
        let ticket = reply.ticket.and_then(|id| self.tickets.get(self.successor(id)));
        ticket.is_some_and(|it| it.stage.is_open() && it.stage != Stage::TakenOver)
    }

    pub(super) fn published(&mut self, id: u64, receipt: Receipt) {
        let id = self.successor(id);
        if let Some(thread) = receipt.opened {
            self.propose(id, thread);
        }
        let Some(ticket) = self.tickets.edit(id).filter(|it| it.stage == Stage::Submitted) else {
            return;
        };
        if let Some(reason) = receipt.withheld {
            (ticket.stage, ticket.note) = (Stage::Stuck, format!("not published: {reason}"));
        } else if ticket.proposal.is_none() {
            (ticket.stage, ticket.releasing) = (Stage::Done, true);
        }
    }

    /// Makes the Thread the Ticket's pull request, unless it has one.
    pub fn propose(&mut self, id: u64, thread: Thread) {
        let id = self.successor(id);
        if self.tickets.get(id).is_none_or(|it| it.site.is_none() || it.proposal.is_some()) {
            return;
        }
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.subscriptions.retain(|it| it.thread != thread);
            ticket.subscriptions.push(Subscription { thread: thread.clone(), context_only: false });
            ticket.proposal = Some(thread);
        }
    }

    /// Its pull request has all its work, and its Worker is idle.
    pub fn is_awaiting_review(&self, id: u64) -> bool {
        let ticket = self.tickets.get(id);
        ticket.is_some_and(|it| it.stage == Stage::Submitted && !self.is_publishing(it.home))
    }

    /// A failed check has come for a Ticket that had finished.
    pub(super) fn recheck(&mut self, now: Millis, id: u64) {
        let has_finished = |it: &&mut Ticket| matches!(it.stage, Stage::Review | Stage::Submitted);
        let Some(ticket) = self.tickets.edit(id).filter(has_finished) else { return };
        if ticket.rechecks < MAX_RECHECKS {
            (ticket.stage, ticket.rechecks) = (Stage::Queued, ticket.rechecks + 1);
        } else {
            self.give_up(now, id, &format!("its checks still fail after {MAX_RECHECKS} tries"));
        }
    }
}
