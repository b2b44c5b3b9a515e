//! Where messages come from and replies go.

mod github;
pub mod http;
pub mod lark;
pub mod local;
pub mod setup;

use std::pin::Pin;

use anyhow::{Context, Result, bail};
use serde_json::Value;

pub use setup::{Choice, Finding, Setup};

use super::engine::{Engine, Receipt, Undelivered};
use super::model::{Message, Millis, Reply, Resource, Sender, Thread, Ticket};
use super::now;
use super::service::{Jobs, Service};
use crate::command::List;
use crate::git::Oid;

pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Its futures run beside the engine, so they must not block.
pub trait Source: Send + Sync {
    /// What the names of its Threads and senders begin with.
    fn name(&self) -> &'static str;

    /// Hands in what arrives, less the source's own replies, until it is dropped.
    fn listen(&self, inbox: Inbox) -> Pending<()>;

    /// Before each run of a Ticket's Worker. `is_first` if the run needs a directory or begins a
    /// conversation.
    fn prepare(&self, _: Ticket, _is_first: bool) -> Pending<Result<Groundwork>> {
        Box::pin(async { Ok(Groundwork::default()) })
    }

    /// With `attempts` above 1 the reply may have arrived already, and its `key` must then keep it
    /// from arriving twice.
    fn deliver(
        &self,
        reply: Reply,
        ticket: Option<Ticket>,
    ) -> Pending<Result<Receipt, Undelivered>>;

    /// Checks each thing that it needs, and changes nothing. The Super-agent may be off.
    fn test(&self) -> Pending<Vec<Finding>> {
        Box::pin(async { Vec::new() })
    }

    /// What a list setting can hold. The Super-agent may be off.
    fn choices(&self, _: List) -> Pending<Result<Vec<Choice>>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Carries out a call of the source's own tool, within the Ticket's Mandate. The string is the
    /// identity of the store that numbered the Ticket.
    fn work(&self, _: String, _: Ticket, _: Value) -> Pending<Result<Worked>> {
        Box::pin(async { bail!("that tool is not yours") })
    }
}

/// What came of a Worker's call.
#[derive(Debug)]
pub enum Worked {
    Answer(String),
    /// The Ticket keeps what was made, and then the Worker gets the answer.
    Made(Resource, String),
    /// Words for the Ticket's own Thread, which go through the Outbox.
    Post(String),
}

/// What a source gives a Worker to start from.
#[derive(Debug, Default)]
pub struct Groundwork {
    /// For a new worktree, in place of what the origin has checked out.
    pub start: Option<Oid>,
    /// A Worker has had a hand in `start`, so the setup command, which is not confined, is left out.
    pub is_workers_code: bool,
    /// It goes before the request.
    pub briefing: String,
}

/// A source's way to the engine. What a call changes is on disk when it returns.
#[derive(Clone)]
pub struct Inbox {
    pub(super) source: &'static str,
    pub(super) jobs: Jobs,
}

const ENDED: &str = "the Super-agent is stopping";

impl Inbox {
    /// Gives the Trigger, which for a repeat is the earlier one.
    pub async fn submit(&self, message: Message) -> Result<u64> {
        self.jobs.ask(|service| service.receive(message)).await.context(ENDED)?
    }

    /// The sender has taken back the message with this key.
    pub async fn withdraw(&self, key: String) -> Result<()> {
        let source = self.source;
        let withdraw = move |service: &mut Service| service.engine.withdraw(now(), source, &key);
        self.jobs.ask(withdraw).await.context(ENDED)
    }

    /// Whether a message with this key has been handed in.
    pub async fn knows(&self, key: String) -> bool {
        let source = self.source;
        let found = self.jobs.ask(move |service| service.store.find(source, &key)).await;
        matches!(found, Some(Ok(Some(_))))
    }

    pub async fn admits(&self, sender: Sender) -> Result<bool> {
        let admits = move |service: &mut Service| service.engine.memory().policy.admits(&sender);
        self.jobs.ask(admits).await.context(ENDED)
    }

    /// Gives a Ticket its pull request, which the source has found before a delivery could name it.
    pub async fn adopt(&self, ticket: u64, thread: Thread) {
        self.jobs.ask(move |service| service.engine.propose(ticket, thread)).await;
    }

    pub async fn is_awaiting_review(&self, ticket: u64) -> bool {
        self.jobs.ask(move |service| service.engine.is_awaiting_review(ticket)).await == Some(true)
    }

    pub async fn cursor(&self, name: &str) -> Option<String> {
        let name = format!("{}:{name}", self.source);
        self.jobs.ask(move |service| service.engine.memory().cursors.get(&name).cloned()).await?
    }

    /// Moved after the messages that it passes, so a crash between the two only repeats them.
    pub async fn set_cursor(&self, name: &str, cursor: String) -> Result<()> {
        let name = format!("{}:{name}", self.source);
        self.jobs.ask(|service| service.engine.set_cursor(name, cursor)).await.context(ENDED)
    }

    /// Whether something written at this time is from before the switch was last turned on. A crash
    /// does not turn it off.
    pub async fn was_off(&self, at: Millis) -> bool {
        self.jobs.ask(move |service| at < service.on_since).await.unwrap_or(true)
    }

    /// Whether the next words on the Thread are meant for us even with no mention.
    pub async fn is_in_conversation(&self, thread: Thread) -> bool {
        self.jobs.ask(move |service| service.engine.is_in_conversation(&thread)).await == Some(true)
    }

    /// Those of every source.
    pub async fn open_tickets(&self) -> Vec<Ticket> {
        let open = |service: &mut Service| {
            service.engine.tickets().filter(|it| it.stage.is_open()).cloned().collect()
        };
        self.jobs.ask(open).await.unwrap_or_default()
    }

    /// The Threads and times of the latest replies of every source.
    pub async fn answered_since(&self, at: Millis) -> Vec<(Thread, Millis)> {
        let threads = move |service: &mut Service| {
            service
                .engine
                .replies()
                .filter(|it| it.at >= at)
                .map(|it| (it.thread.clone(), it.at))
                .collect()
        };
        self.jobs.ask(threads).await.unwrap_or_default()
    }

    /// Ends a Ticket whose subject is over at the source, as when its pull request is merged.
    pub async fn close(&self, ticket: u64, is_merged: bool) -> Result<()> {
        let close = if is_merged { Engine::close_as_merged } else { Engine::close };
        self.jobs.ask(move |service| close(&mut service.engine, ticket)).await.context(ENDED)?
    }

    /// Shows in the panel until it is replaced or, with None, withdrawn.
    pub fn set_fault(&self, fault: Option<String>) {
        let source = self.source;
        self.jobs.send(move |service| service.set_fault(source, fault));
    }
}
