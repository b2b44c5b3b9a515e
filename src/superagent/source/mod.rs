//! Where messages come from and replies go.

pub mod local;

use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::engine::{Receipt, Undelivered};
use super::model::{Message, Reply, Thread, Ticket};
use super::service::Jobs;
use crate::store::Paths;

pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Its futures run beside the engine, so they must not block.
pub trait Source: Send + Sync {
    /// What the names of its Threads and senders begin with.
    fn name(&self) -> &'static str;

    /// Hands in what arrives, less the source's own replies, until it is dropped.
    fn listen(&self, inbox: Inbox) -> Pending<()>;

    /// With `attempts` above 1 the reply may have arrived already, and its `key` must then keep it
    /// from arriving twice.
    fn deliver(
        &self,
        reply: Reply,
        ticket: Option<Ticket>,
    ) -> Pending<Result<Receipt, Undelivered>>;
}

pub(super) fn all(paths: &Paths) -> Vec<Arc<dyn Source>> {
    vec![Arc::new(local::Local::new(paths))]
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

    pub async fn cursor(&self, name: &str) -> Option<String> {
        let name = format!("{}:{name}", self.source);
        self.jobs.ask(move |service| service.engine.memory().cursors.get(&name).cloned()).await?
    }

    /// Moved after the messages that it passes, so a crash between the two only repeats them.
    pub async fn set_cursor(&self, name: &str, cursor: String) -> Result<()> {
        let name = format!("{}:{name}", self.source);
        self.jobs.ask(|service| service.engine.set_cursor(name, cursor)).await.context(ENDED)
    }

    /// Ends the Tickets that own the Thread.
    pub async fn close(&self, thread: Thread) -> Result<()> {
        self.jobs.ask(move |service| service.engine.close_thread(&thread)).await.context(ENDED)?
    }

    /// Shows in the panel until it is replaced or, with None, withdrawn.
    pub fn set_fault(&self, fault: Option<String>) {
        let source = self.source;
        self.jobs.send(move |service| service.set_fault(source, fault));
    }
}
