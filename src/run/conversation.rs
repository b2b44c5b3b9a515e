//! The state of a run that is the same for every CLI: turns, the queue and approvals. No I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Instant;

use serde_json::Value;

use crate::agent::catalog::Agent;
use crate::agent::headless::{Background, Outbox, Protocol, Signal, Spec, failure};
use crate::protocol::run::{Cause, Confinement, Event, Failure, Outcome, Permission};

/// A CLI retries a bad login or a spent quota for minutes. The first retries can be a token's
/// refresh, or get past a limit that only sounded like a quota.
const FUTILE_RETRIES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    None,
    /// Its prompt is first in the queue, waiting for the handshake.
    Waiting,
    Running,
}

pub struct Conversation {
    agent: Agent,
    protocol: Box<dyn Protocol>,
    confinement: Confinement,
    /// The answer to every approval, where nobody is asked.
    verdict: Option<bool>,
    ready: bool,
    stopping: bool,
    turn: Turn,
    queue: VecDeque<String>,
    approvals: BTreeMap<u64, Value>,
    last_approval: u64,
    tools: BTreeSet<String>,
    background: Background,
    awaits_moved: bool,
    /// The steps that the protocol wants to be reminded of, by when.
    reminders: BTreeSet<(Instant, String)>,
    /// The failed requests since the model last made progress.
    retries: Vec<Failure>,
    /// What the protocol has said, for the driver to write and to hand to [`Self::settle`].
    pub outbox: Outbox,
    pub events: Vec<Event>,
    pub id: Option<String>,
    pub fatal: Option<Failure>,
    /// Set whenever the silence of the model starts anew.
    pub progressed: bool,
}

impl Conversation {
    pub fn open(spec: &Spec, mut protocol: Box<dyn Protocol>, confinement: Confinement) -> Self {
        let mut outbox = Outbox::default();
        protocol.open(&mut outbox);
        let verdict = match spec.permission {
            Permission::Full => Some(true),
            Permission::Workspace if spec.attended => None,
            Permission::Workspace | Permission::ReadOnly => Some(false),
        };
        Self {
            agent: spec.agent.clone(),
            protocol,
            confinement,
            verdict,
            ready: false,
            stopping: false,
            turn: Turn::None,
            queue: VecDeque::new(),
            approvals: BTreeMap::new(),
            last_approval: 0,
            tools: BTreeSet::new(),
            background: Background::default(),
            awaits_moved: spec.awaits_moved,
            reminders: BTreeSet::new(),
            retries: Vec::new(),
            outbox,
            events: Vec::new(),
            id: None,
            fatal: None,
            progressed: false,
        }
    }

    pub fn send(&mut self, text: String) {
        self.queue.push_back(text);
        self.advance();
        if self.queue.len() > usize::from(self.turn == Turn::Waiting) {
            self.events.push(Event::Queued);
        }
    }

    pub fn answer(&mut self, id: u64, allow: bool) {
        if let Some(request) = self.approvals.remove(&id) {
            self.protocol.answer(&request, allow, &mut self.outbox);
            self.progressed = true;
        }
    }

    pub fn stop(&mut self) {
        self.stopping = true;
        self.queue.clear();
        if self.is_running() {
            self.protocol.interrupt(&mut self.outbox);
        }
    }

    pub fn receive(&mut self, message: &Value) {
        if let Err(unreadable) = self.protocol.receive(message, &mut self.outbox) {
            self.outbox.signals.push(Signal::Fatal(unreadable.failure(&self.agent)));
        }
    }

    /// Acts on the signals in the outbox.
    pub fn settle(&mut self) {
        for signal in mem::take(&mut self.outbox.signals) {
            self.apply(signal);
        }
        self.advance();
    }

    /// Whether the CLI is in a turn.
    pub fn is_running(&self) -> bool {
        self.turn == Turn::Running
    }

    /// Whether a message has yet to reach the model.
    pub fn message_waits(&self) -> bool {
        !self.queue.is_empty() || self.protocol.has_unread()
    }

    pub fn has_background(&self) -> bool {
        self.background.running > 0
    }

    /// When [`Self::remind`] is due.
    pub fn next_reminder(&self) -> Option<Instant> {
        self.reminders.first().map(|(at, _)| *at)
    }

    pub fn remind(&mut self) {
        if let Some((_, step)) = self.reminders.pop_first() {
            self.protocol.remind(&step, &mut self.outbox);
        }
    }

    /// Whether it is the CLI or the model that we wait for, and no tool or person.
    pub fn can_stall(&self) -> bool {
        (!self.ready || self.turn != Turn::None)
            && self.tools.is_empty()
            && self.approvals.is_empty()
    }

    /// Why the model is silent, if the CLI has said.
    pub fn last_retry(&self) -> Option<&Failure> {
        self.retries.last()
    }

    /// Ends whatever is open, now that the CLI is gone.
    pub fn close(&mut self, failure: Option<Failure>) {
        self.stopping = true;
        if self.turn != Turn::None {
            self.end_turn(failure.clone().map_or(Outcome::Stopped, Outcome::Failed), false);
        }
        self.events.push(Event::Exited { failure });
    }

    fn apply(&mut self, signal: Signal) {
        match signal {
            Signal::Ready => (self.ready, self.progressed) = (true, true),
            Signal::Opened { conversation, model, has_history } => {
                self.id = Some(conversation.clone());
                self.events.push(Event::Started {
                    conversation,
                    model,
                    confinement: self.confinement,
                    has_history,
                });
            }
            // The stop came before the CLI had a turn to interrupt.
            Signal::Working if self.stopping => self.protocol.interrupt(&mut self.outbox),
            Signal::Working if self.turn == Turn::None => self.begin_turn(Turn::Running),
            Signal::Working => {}
            Signal::Progress => self.progress(),
            Signal::Report(event) => self.report(event),
            Signal::Ask { request, tool, input } => self.ask(request, tool, input),
            Signal::Retrying(failure) => {
                self.events.push(Event::Retrying { message: failure.message.clone() });
                let is_lasting = matches!(failure.cause, Cause::Login | Cause::Quota)
                    && self.retries.len() + 1 >= FUTILE_RETRIES;
                if is_lasting || failure::is_far(failure.resets_at) {
                    self.fatal = Some(failure.clone());
                }
                self.retries.push(failure);
            }
            Signal::Background(background) => {
                let (running, has_moved) = (background.running, background.has_moved);
                if (running, has_moved) != (self.background.running, self.background.has_moved) {
                    self.events.push(Event::Background { running, has_moved });
                }
                self.background = background;
            }
            Signal::Remind { step, after } => {
                _ = self.reminders.insert((Instant::now() + after, step))
            }
            Signal::Returned(text) if !self.stopping => {
                self.queue.push_front(text);
                self.events.push(Event::Queued);
            }
            Signal::Ended { outcome, continues } if self.turn != Turn::None => {
                self.end_turn(outcome, continues)
            }
            Signal::Returned(_) | Signal::Ended { .. } => {}
            Signal::Fatal(failure) => self.fatal = Some(failure),
        }
    }

    fn report(&mut self, event: Event) {
        match &event {
            // A failed request is reported with a usage of nothing.
            Event::Usage(usage) if usage.input_tokens == 0 && usage.output_tokens == 0 => return,
            Event::Text { delta } | Event::Reasoning { delta } if delta.is_empty() => return,
            Event::ToolBegan { id, .. } => _ = self.tools.insert(id.clone()),
            Event::ToolEnded { id, .. } if !self.tools.remove(id) => return,
            _ => {}
        }
        self.progress();
        self.events.push(event);
    }

    fn ask(&mut self, request: Value, tool: String, input: Value) {
        self.progress();
        match if self.stopping { Some(false) } else { self.verdict } {
            Some(allow) => {
                self.protocol.answer(&request, allow, &mut self.outbox);
                if !allow {
                    self.events.push(Event::ApprovalDenied { tool, input });
                }
            }
            None => {
                self.last_approval += 1;
                self.approvals.insert(self.last_approval, request);
                self.events.push(Event::ApprovalWanted { id: self.last_approval, tool, input });
            }
        }
    }

    /// Hands queued messages to the CLI, as far as it takes them.
    fn advance(&mut self) {
        if self.turn == Turn::None && self.queue.is_empty() && !self.stopping {
            self.queue.extend(self.background.news.take());
        }
        while let Some(text) = self.queue.pop_front() {
            if self.turn == Turn::None {
                self.begin_turn(Turn::Waiting);
            }
            if !self.ready {
                return self.queue.push_front(text);
            }
            if mem::replace(&mut self.turn, Turn::Running) == Turn::Waiting {
                self.protocol.prompt(text, &mut self.outbox);
            } else if let Err(text) = self.protocol.steer(text, &mut self.outbox) {
                return self.queue.push_front(text);
            } else {
                self.events.push(Event::Steered);
            }
        }
    }

    fn begin_turn(&mut self, turn: Turn) {
        self.turn = turn;
        self.progress();
        self.events.push(Event::TurnStarted);
    }

    fn end_turn(&mut self, outcome: Outcome, continues: bool) {
        let failed = !matches!(outcome, Outcome::Reply(_));
        let unfinished = mem::take(&mut self.tools).into_iter();
        self.events.extend(unfinished.map(|id| Event::ToolEnded {
            id,
            output: String::new(),
            failed,
        }));
        self.approvals.clear();
        self.turn = Turn::None;
        if failed {
            self.background.news = None;
        }
        let is_awaited = !failed && self.awaits_moved && self.background.has_moved;
        let has_more_to_say = !self.queue.is_empty() || self.background.news.is_some();
        let more = !self.stopping && (continues || has_more_to_say || is_awaited);
        self.events.push(Event::TurnEnded { outcome, more });
        if more && continues {
            self.begin_turn(Turn::Running);
        }
    }

    fn progress(&mut self) {
        self.progressed = true;
        self.retries.clear();
    }
}
