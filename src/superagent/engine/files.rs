//! When a Ticket's directory and conversation are in use, kept and freed.

use super::{Action, Engine};
use crate::superagent::model::*;

/// Even where files are kept for no time at all.
const RETRY: Millis = 3_600_000;

impl Engine {
    /// Notes since when each ended Ticket has been keeping its files.
    pub(super) fn note_ended(&mut self, now: Millis) {
        for id in self.tickets.ids(|it| !it.stage.is_open() && it.files == Files::InUse) {
            if let Some(ticket) = self.tickets.edit(id) {
                ticket.files = Files::KeptSince(now);
            }
        }
    }

    /// An ended Ticket has kept its files for long enough.
    pub fn expire(&mut self, id: u64) {
        let is_last = self.successor(id) == id;
        match self.tickets.edit(id).filter(|ticket| !ticket.stage.is_open()) {
            Some(ticket) if is_last => ticket.releasing = true,
            Some(ticket) => ticket.files = Files::Gone,
            None => {}
        }
    }

    pub(super) fn release_files(&mut self) {
        for ticket in self.tickets.ids(|it| it.releasing && !self.is_occupied(it.home)) {
            self.releasing.insert(ticket);
            self.actions.push(Action::Release { ticket });
        }
    }

    /// They are kept, and are tried again when their time is up.
    pub fn release_failed(&mut self, now: Millis, id: u64) {
        self.releasing.remove(&id);
        if let Some(ticket) = self.tickets.edit(id).filter(|ticket| ticket.releasing) {
            (ticket.releasing, ticket.files) = (false, Files::KeptSince(now + RETRY));
        }
    }

    /// `kept` says where the work is that exists nowhere else.
    pub fn released(&mut self, id: u64, kept: Option<String>) {
        self.releasing.remove(&id);
        if let Some((ticket, kept)) = self.tickets.edit(id).zip(kept) {
            ticket.note = format!("{kept}\n\n{}", ticket.note).trim_end().into();
        }
        let home = self.tickets.get(id).map(|ticket| ticket.home);
        for id in self.tickets.ids(|ticket| Some(ticket.home) == home) {
            if let Some(ticket) = self.tickets.edit(id) {
                (ticket.releasing, ticket.site, ticket.conversation) = (false, None, None);
                ticket.proposal = None;
                // One that was taken up again meanwhile gets new ones.
                if !ticket.stage.is_open() {
                    ticket.files = Files::Gone;
                }
            }
        }
    }

    /// Whether a Worker, a check, a push or a removal is busy in the directory of this Ticket.
    pub(super) fn is_occupied(&self, home: u64) -> bool {
        let mut busy = self.workers.keys().chain(&self.checking).chain(&self.releasing);
        busy.any(|id| self.tickets.get(*id).is_some_and(|ticket| ticket.home == home))
            || self.is_publishing(home)
    }
}
