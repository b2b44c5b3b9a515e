//! Ends a Worker that gets nowhere, resumes it a few times, and then asks the person.
//!
//! Silence is measured by the run, which knows when a command is running, and comes here as a
//! failure like a dead process.

use super::workers::Ending;
use super::{Engine, clip};
use crate::protocol::run::{Cause, Failure, Usage};
use crate::superagent::language::Notice;
use crate::superagent::model::*;

/// Before the second resume; it doubles for each later one. The first comes at once.
const BACKOFF: Millis = 15_000;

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
            Login | Missing | TooOld | Unconfined | Policy => {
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
                self.spend(now, id, None);
            }
        }
    }

    /// The machine has slept for this long, which counts against no budget and no time limit.
    pub fn slept(&mut self, time: Millis) {
        self.workers.values_mut().for_each(|worker| worker.counted += time);
        self.router.extend(time);
    }

    fn out_of_time_at(&self, id: u64) -> Option<Millis> {
        let (worker, ticket) = self.workers.get(&id).zip(self.tickets.get(id))?;
        let left = ticket.mandate.budget.millis.saturating_sub(ticket.spent.millis);
        worker.ending.is_none().then_some(worker.counted + left)
    }

    pub(super) fn watch_deadlines(&self) -> impl Iterator<Item = Millis> {
        self.workers.keys().filter_map(|id| self.out_of_time_at(*id))
    }

    /// Counts the time until now, and the usage: in dollars if it has a cost, and else in tokens.
    pub(super) fn spend(&mut self, now: Millis, id: u64, usage: Option<&Usage>) {
        let Some((ticket, worker)) = self.tickets.edit(id).zip(self.workers.get_mut(&id)) else {
            return;
        };
        let spent = &mut ticket.spent;
        spent.millis += now.saturating_sub(std::mem::replace(&mut worker.counted, now));
        if let Some(Usage { input_tokens, output_tokens, cost }) = usage {
            // A CLI that knows no price for its model reports a cost of nothing.
            match cost.filter(|cost| *cost > 0.0) {
                Some(cost) => spent.dollars += cost,
                None => {
                    let tokens = input_tokens.saturating_add(*output_tokens);
                    spent.tokens = spent.tokens.saturating_add(tokens);
                }
            }
        }
        if let Some(reason) = ticket.overspent() {
            self.end_worker(id, Ending::Fault(Fault::lasting(reason)));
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
