//! Work that waits for a spent plan to come back.

use super::workers::Ending;
use super::{Engine, clip};
use crate::protocol::Route;
use crate::protocol::run::{Event, Failure};
use crate::superagent::clock_time;
use crate::superagent::language::{Language, Notice};
use crate::superagent::model::*;

pub(super) const LIMITED: &str = "A usage limit of your model interrupted you. Look at the state \
    of your directory, and go on.";

impl Engine {
    /// No run starts on the route until its plan's reset.
    pub fn limit_route(&mut self, now: Millis, route: Route, failure: &Failure) {
        let message = clip(&failure.message, 300).into();
        self.memory.limits.note(now, route, failure.resets_at, message);
    }

    /// The Ticket's Worker was not started, because every route that it may take is spent.
    pub fn launch_postponed(&mut self, now: Millis, id: u64, limit: &Limit) {
        self.end_worker(id, Ending::Postponed);
        self.hear(now, id, &Event::Exited { failure: None });
        let Some(ticket) = self.tickets.edit(id).filter(|it| it.stage == Stage::Queued) else {
            return;
        };
        (ticket.not_before, ticket.note) = (limit.until, format!("waiting: {limit}"));
        if !std::mem::replace(&mut ticket.is_limited, true) {
            let text = words_for_wait(ticket.language, limit.until);
            self.announce(now, id, ReplyKind::Acknowledgement, &text, false);
        }
    }

    /// Has all that waits for a plan choose its route again.
    pub(super) fn reconsider_routes(&mut self) {
        for id in self.tickets.ids(Ticket::awaits_reset) {
            if let Some(ticket) = self.tickets.edit(id) {
                ticket.not_before = 0;
            }
        }
        self.router.forgive();
    }

    /// Tells whoever has asked for something that the Router cannot read it before `until`.
    pub(super) fn acknowledge_requests(&mut self, now: Millis, until: Millis) {
        let is_untold =
            |it: &Trigger| it.candidate == Some(Strength::Explicit) && !it.is_acknowledged;
        for id in self.triggers.ids(is_untold) {
            let Some(trigger) = self.triggers.edit(id) else { continue };
            trigger.is_acknowledged = true;
            let text = words_for_wait(Language::of(&trigger.message.text), until);
            self.answer(now, id, None, ReplyKind::Acknowledgement, &text);
        }
    }
}

pub(super) fn words_for_wait(language: Language, until: Millis) -> String {
    language.say(Notice::Limited, "", &clock_time(until))
}
