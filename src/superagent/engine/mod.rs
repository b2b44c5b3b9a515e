//! The only writer. It does no I/O and reads no clock: its caller tells it what happened and when,
//! asks [`Engine::advance`] what to do, stores [`Engine::take_changes`] in one transaction, and only
//! then does it.

mod activity;
mod admission;
mod checks;
mod files;
mod outbox;
mod proposals;
mod quota;
mod routing;
mod table;
mod tickets;
mod watchdog;
mod worker_tools;
mod workers;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use admission::{MAX_TEXT, check_size};
pub use checks::{CheckVerdict, Checked};
pub use outbox::{Receipt, Undelivered};
pub use routing::{Batch, Choice, Routing};
pub use table::{KEPT, Row};

use self::table::Table;
use super::model::{Limits, Millis, Policy, Reply, Said, Stage, Ticket, Trigger};
use crate::config::SuperSettings;

const RESTARTED: &str = "The Super-agent was restarted while you worked. Look at the state of your \
    directory before you repeat anything.";

pub struct Engine {
    settings: SuperSettings,
    memory: Memory,
    /// As the store has it.
    stored: Memory,
    triggers: Table<Trigger>,
    tickets: Table<Ticket>,
    replies: Table<Reply>,
    texts: Vec<(u64, String)>,
    /// By Ticket, from the launch until the process is gone.
    workers: BTreeMap<u64, workers::Worker>,
    /// The Tickets whose check is running.
    checking: BTreeSet<u64>,
    router: routing::Router,
    sending: BTreeSet<u64>,
    releasing: BTreeSet<u64>,
    actions: Vec<Action>,
    closing: bool,
}

/// What is stored once, beside the tables.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// Tells this store's replies from those of any other.
    pub identity: String,
    pub policy: Policy,
    pub policy_version: u64,
    pub paused: bool,
    pub router: RouterMemory,
    /// How far each source has read, under names of its choosing.
    pub cursors: BTreeMap<String, String>,
    #[serde(default)]
    pub limits: Limits,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RouterMemory {
    pub conversation: Option<String>,
    /// Stands for the route and the instructions that the conversation began with.
    pub charter: String,
    /// A turn has ended well since, so the conversation holds them.
    pub briefed: bool,
    /// The bytes that have gone into it.
    pub weight: usize,
}

/// What the engine starts from, and what it has changed since it was last asked.
#[derive(Debug, Default)]
pub struct Records {
    pub memory: Option<Memory>,
    pub triggers: Vec<Trigger>,
    /// The whole texts of new Triggers.
    pub texts: Vec<(u64, String)>,
    pub tickets: Vec<Ticket>,
    pub replies: Vec<Reply>,
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.memory.is_none()
            && self.triggers.is_empty()
            && self.tickets.is_empty()
            && self.replies.is_empty()
    }
}

/// Each follows from stored state, so one that a crash cuts off comes again at the next start.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Answered by [`Engine::router_finished`].
    Assess(Batch),
    /// End the Router's process.
    EndRouter,
    /// Answered by the run's events, or by [`Engine::launch_failed`].
    Launch {
        ticket: u64,
        inputs: Vec<Said>,
    },
    Tell {
        ticket: u64,
        inputs: Vec<Said>,
    },
    /// Run the project's check on the Ticket's work. Answered by [`Engine::checked`].
    Check {
        ticket: u64,
    },
    /// End the Worker's process, or the check.
    End {
        ticket: u64,
    },
    /// Answered by [`Engine::delivered`].
    Send(Reply),
    /// Free the Ticket's directory and conversation. Answered by [`Engine::released`].
    Release {
        ticket: u64,
    },
}

impl Engine {
    /// What was under way when the last process ended is taken up again.
    pub fn new(now: Millis, records: Records, settings: SuperSettings) -> Self {
        let memory = records.memory.unwrap_or_default();
        let mut engine = Self {
            settings: settings.clone(),
            stored: memory.clone(),
            memory,
            triggers: Table::new(records.triggers),
            tickets: Table::new(records.tickets),
            replies: Table::new(records.replies),
            texts: Vec::new(),
            workers: BTreeMap::new(),
            checking: BTreeSet::new(),
            router: routing::Router::default(),
            sending: BTreeSet::new(),
            releasing: BTreeSet::new(),
            actions: Vec::new(),
            closing: false,
        };
        for id in engine.tickets.ids(|ticket| ticket.stage == Stage::Working) {
            engine.conclude(now, id, workers::Ending::Interrupted(RESTARTED));
        }
        engine.configure(now, settings);
        engine
    }

    /// Only the user's settings come through here; no tool does.
    pub fn configure(&mut self, now: Millis, settings: SuperSettings) {
        let policy = Policy::of(&settings);
        self.settings = settings;
        self.reconsider_routes();
        if policy != self.memory.policy {
            self.memory.policy = policy;
            self.memory.policy_version += 1;
            self.revalidate(now);
        }
    }

    /// Takes old records back from the store, so that a command or a message can be about them.
    pub fn recall(&mut self, now: Millis, records: Records) {
        records.tickets.into_iter().for_each(|ticket| self.tickets.recall(ticket));
        records.triggers.into_iter().for_each(|trigger| self.triggers.recall(trigger));
        self.revalidate(now);
    }

    /// What to do now.
    pub fn advance(&mut self, now: Millis) -> Vec<Action> {
        self.watch(now);
        self.watch_router(now);
        if !self.closing {
            self.tell_workers();
            if !self.memory.paused {
                self.launch_workers(now);
                self.assess(now);
                self.send_replies(now);
                self.release_files();
            }
        }
        self.note_ended(now);
        std::mem::take(&mut self.actions)
    }

    /// When [`Self::advance`] has something to do though nothing happens. None while idle.
    pub fn deadline(&self, now: Millis) -> Option<Millis> {
        let queued = self.tickets.iter().filter(|ticket| ticket.stage == Stage::Queued);
        let times = queued.map(|ticket| ticket.not_before).chain(self.watch_deadlines());
        times
            .chain(self.router.deadlines())
            .chain(self.reply_deadlines())
            .filter(|at| *at > now)
            .min()
    }

    pub fn take_changes(&mut self) -> Records {
        let memory = (self.memory != self.stored).then(|| self.memory.clone());
        if let Some(memory) = &memory {
            self.stored = memory.clone();
        }
        let is_followed = |id| {
            let mut inputs = self.tickets.iter().flat_map(|ticket| &ticket.inputs);
            inputs.any(|input| input.said == Said::FollowUp(id))
        };
        Records {
            memory,
            triggers: self.triggers.take_changes(is_followed),
            texts: std::mem::take(&mut self.texts),
            tickets: self
                .tickets
                .take_changes(|id| self.workers.contains_key(&id) || self.checking.contains(&id)),
            replies: self.replies.take_changes(|_| false),
        }
    }

    /// Messages are still recorded, and Workers that run go on.
    pub fn pause(&mut self, paused: bool) {
        self.memory.paused = paused;
    }

    pub fn set_cursor(&mut self, name: String, cursor: String) {
        self.memory.cursors.insert(name, cursor);
    }

    /// A source that is set up again later has nothing to catch up on.
    pub fn forget_cursors(&mut self, source: &str) {
        self.memory.cursors.retain(|name, _| name.split(':').next() != Some(source));
    }

    /// Ends every run and starts nothing more. Open Tickets carry on at the next start.
    pub fn wind_down(&mut self) {
        self.closing = true;
        for id in self.workers.keys().chain(&self.checking).copied().collect::<Vec<_>>() {
            self.end_worker(id, workers::Ending::Interrupted(RESTARTED));
        }
        self.router = routing::Router::default();
        self.actions.push(Action::EndRouter);
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn triggers(&self) -> impl DoubleEndedIterator<Item = &Trigger> {
        self.triggers.iter()
    }

    pub fn tickets(&self) -> impl DoubleEndedIterator<Item = &Ticket> {
        self.tickets.iter()
    }

    pub fn replies(&self) -> impl DoubleEndedIterator<Item = &Reply> {
        self.replies.iter()
    }

    pub fn trigger(&self, id: u64) -> anyhow::Result<&Trigger> {
        self.triggers.get(id).ok_or_else(|| anyhow::anyhow!("there is no message {id}"))
    }

    pub fn ticket(&self, id: u64) -> anyhow::Result<&Ticket> {
        self.tickets.get(id).ok_or_else(|| anyhow::anyhow!("there is no Ticket {id}"))
    }

    /// With the time that its Worker has spent since that was last counted.
    pub fn up_to_date(&self, now: Millis, ticket: &Ticket) -> Ticket {
        let mut ticket = ticket.clone();
        ticket.spent.millis +=
            self.workers.get(&ticket.id).map_or(0, |it| now.saturating_sub(it.counted));
        ticket
    }

    /// Whether its Worker or its check is running.
    pub fn is_running(&self, ticket: u64) -> bool {
        self.workers.contains_key(&ticket) || self.checking.contains(&ticket)
    }
}

/// The start of `text`, at most `limit` bytes of it.
pub fn clip(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
