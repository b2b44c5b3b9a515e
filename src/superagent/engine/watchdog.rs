//! Ends a Worker that gets nowhere, resumes it a few times, and then asks the person.
//!
//! Silence is measured by the run, which knows when a command is running, and comes here as a
//! failure like a dead process.

use super::workers::Ending;
use super::{Engine, clip};
use crate::protocol::run::{Cause, Failure};
use crate::superagent::language::Notice;
use crate::superagent::model::*;

/// The same tool call this many times in a row is a loop.
const MAX_REPEATS: u32 = 5;
/// Before the second resume; it doubles for each later one. The first comes at once.
const BACKOFF: Millis = 15_000;
const INTERRUPTED: &str = "Your step was interrupted so that this message would reach you. Any \
    command that was running has been ended; run it again if it is still needed.";

#[derive(Debug, Clone)]
pub(super) struct Fault {
    reason: String,
    /// Another try would end the same way.
    lasting: bool,
    /// It happened before the conversation was open, which may be the cause.
    at_start: bool,
}

impl Fault {
    pub fn passing(reason: String) -> Self {
        Self { reason, lasting: false, at_start: false }
    }

    pub fn lasting(reason: String) -> Self {
        Self { lasting: true, ..Self::passing(reason) }
    }

    pub fn of(failure: &Failure, opened: bool) -> Self {
        use Cause::*;
        let message = clip(&failure.message, 1000);
        match failure.cause {
            Login | Quota | Missing | TooOld | Unconfined | Policy => {
                Self::lasting(format!("{message} {}", failure.remedy))
            }
            Setup | Crash if !opened => Self { at_start: true, ..Self::passing(message.into()) },
            _ => Self::passing(message.into()),
        }
    }
}

impl Engine {
    pub(super) fn watch(&mut self, now: Millis) {
        for id in self.workers.keys().copied().collect::<Vec<_>>() {
            if self.out_of_time_at(id).is_some_and(|at| at <= now) {
                self.spend(now, id, 0.0);
            }
            if self.workers.get(&id).and_then(|it| it.steer_by).is_some_and(|at| at <= now) {
                self.end_worker(id, Ending::Interrupted(INTERRUPTED));
            }
        }
    }

    fn out_of_time_at(&self, id: u64) -> Option<Millis> {
        let (worker, ticket) = self.workers.get(&id).zip(self.tickets.get(id))?;
        let left = ticket.mandate.budget.millis.saturating_sub(ticket.spent.millis);
        worker.ending.is_none().then_some(worker.counted + left)
    }

    pub(super) fn watch_deadlines(&self) -> impl Iterator<Item = Millis> {
        self.workers.iter().flat_map(|(id, it)| [self.out_of_time_at(*id), it.steer_by]).flatten()
    }

    pub(super) fn spend(&mut self, now: Millis, id: u64, dollars: f64) {
        let Some((ticket, worker)) = self.tickets.edit(id).zip(self.workers.get_mut(&id)) else {
            return;
        };
        ticket.spent.millis += now.saturating_sub(std::mem::replace(&mut worker.counted, now));
        ticket.spent.dollars += dollars;
        // The last turn of the budget may be finished.
        let (spent, budget) = (ticket.spent, ticket.mandate.budget);
        let is_over = spent.millis >= budget.millis || spent.dollars >= budget.dollars;
        if let Some(reason) = ticket.exhausted().filter(|_| is_over) {
            self.end_worker(id, Ending::Fault(Fault::lasting(reason)));
        }
    }

    pub(super) fn count_call(&mut self, id: u64, call: String) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let count = if worker.last_call.0 == call { worker.last_call.1 + 1 } else { 1 };
        let reason = format!("it made the same call {count} times in a row: {}", clip(&call, 200));
        worker.last_call = (call, count);
        if count >= MAX_REPEATS {
            self.end_worker(id, Ending::Fault(Fault::passing(reason)));
        }
    }

    pub(super) fn recover(&mut self, now: Millis, id: u64, fault: Fault) {
        let Some(ticket) = self.tickets.edit(id) else { return };
        if fault.at_start {
            ticket.conversation = None;
        }
        if fault.lasting || ticket.resumes >= self.settings.resumes {
            return self.give_up(now, id, &fault.reason);
        }
        let doublings = ticket.resumes.checked_sub(1);
        ticket.not_before = now + doublings.map_or(0, |count| BACKOFF << count.min(5));
        ticket.resumes += 1;
        ticket.note = format!("resuming: {}", fault.reason);
        let note = format!(
            "The Watchdog ended your last run: {}. Look at the state of your directory, and find \
             another way if that one leads nowhere.",
            fault.reason
        );
        self.add_input(id, Said::Note(note));
    }

    pub(super) fn give_up(&mut self, now: Millis, id: u64, reason: &str) {
        let Some(ticket) = self.tickets.edit(id) else { return };
        (ticket.stage, ticket.note) = (Stage::Stuck, reason.into());
        let text = ticket.language.say(Notice::Stuck, &ticket.title, reason);
        self.announce(now, id, ReplyKind::Failure, &text, true);
    }
}
