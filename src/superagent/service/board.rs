//! What the process tells sessions about itself.

use std::collections::BTreeSet;

use super::Service;
use crate::protocol::inbox::{About, Item};
use crate::pty::process;
use crate::superagent::engine::{Engine, clip};
use crate::superagent::model::{Delivery, ReplyKind};
use crate::superagent::source::local;
use crate::superagent::wire::{Board, Pulse, Step};
use crate::superagent::{clock_time, inbox, now};

/// What has been announced, so that each thing is announced once.
#[derive(Default)]
pub struct News {
    /// Raised with `latest`.
    pub count: u64,
    pub latest: String,
    sent: BTreeSet<u64>,
    waiting: BTreeSet<About>,
    active: Vec<u64>,
    revision: u64,
    items: Vec<Item>,
}

impl News {
    /// What was so before the start is no news.
    pub fn after(engine: &Engine) -> Self {
        let mut news = Self::default();
        news.note(engine);
        Self { count: 0, ..news }
    }

    pub fn note(&mut self, engine: &Engine) {
        let active: Vec<u64> =
            engine.tickets().filter(|it| it.stage.is_active()).map(|it| it.id).collect();
        self.revision += u64::from(active != self.active);
        self.active = active;
        self.items = inbox::items(engine, &self.items, now());

        // A local Ticket's news comes as its reply.
        let tickets = engine.tickets().filter(|it| it.stage.needs_you());
        let tickets = tickets.filter(|it| it.mandate.reply_to.source() != local::NAME);
        let tickets =
            tickets.map(|it| (About::Ticket(it.id), format!("{}: {}", it.stage, it.title)));
        let held = engine.triggers().filter(|it| it.needs_you());
        let held =
            held.map(|it| (About::Message(it.id), format!("message {} waits for you", it.id)));
        let dropped = engine.replies().filter(|it| it.needs_you);
        let dropped =
            dropped.map(|it| (About::Reply(it.id), format!("a reply did not reach {}", it.thread)));
        let waiting: Vec<_> = tickets.chain(held).chain(dropped).collect();
        let sent = engine.replies().filter(|it| it.delivery == Delivery::Sent);
        // The user needs no notification that their own message has arrived.
        let sent = sent.filter(|it| it.kind != ReplyKind::Acknowledgement);
        let sent: Vec<_> = sent.filter(|it| it.thread.source() == local::NAME).collect();

        let replied = sent.iter().rfind(|it| !self.sent.contains(&it.id)).map(|it| &it.text);
        let stalled = waiting.iter().rfind(|(id, _)| !self.waiting.contains(id)).map(|it| &it.1);
        if let Some(text) = replied.or(stalled) {
            self.latest = clip(text.lines().next().unwrap_or_default(), 200).into();
            self.count += 1;
        }
        self.sent = sent.iter().map(|reply| reply.id).collect();
        self.waiting = waiting.into_iter().map(|(id, _)| id).collect();
    }
}

impl Service {
    pub(super) fn pulse(&self) -> Pulse {
        let engine = &self.engine;
        Pulse {
            stopping: self.leave_by.is_some(),
            rss_bytes: process::resident(std::process::id()).unwrap_or_default(),
            active_tickets: self.news.active.len(),
            needs_you: self.news.items.len(),
            waiting: self.news.items.clone(),
            paused: engine.memory().paused,
            alone: self.is_alone(),
            revision: self.news.revision,
        }
    }

    pub(super) fn board(&self) -> Board {
        let engine = &self.engine;
        let parts = self.faults.iter().map(|(part, fault)| (part.to_string(), fault.clone()));
        let retry = engine.router_waits_until(now());
        let retry = retry.map(|at| format!("\nIt is asked again at {}.", clock_time(at)));
        let router = engine
            .router_error()
            .map(|error| ("Router".into(), format!("{error}{}", retry.unwrap_or_default())));
        let limits = engine.memory().limits.in_force(now()).map(|limit| {
            let until = clock_time(limit.until);
            let text = format!("Spent, and tried again at {until}: {}", limit.message);
            (format!("Plan of {}", limit.route), text)
        });
        let outbox = engine.replies().find_map(|reply| {
            Some(("Outbox".into(), format!("{}: {}", reply.thread, reply.trouble()?)))
        });
        Board {
            triggers: engine.triggers().cloned().collect(),
            tickets: engine.tickets().map(|ticket| engine.up_to_date(now(), ticket)).collect(),
            replies: engine.replies().cloned().collect(),
            steps: self.steps.iter().map(|(id, transcript)| (*id, Step::all(transcript))).collect(),
            faults: parts.chain(router).chain(limits).chain(outbox).collect(),
            skills: self.router.skills.clone(),
            policy_version: engine.memory().policy_version,
            router: self.describe_router(),
            router_waits_until: engine.router_waits_until(now()),
        }
    }
}
