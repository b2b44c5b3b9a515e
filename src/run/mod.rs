//! Runs: headless conversations with an agent CLI. `docs/runs.md` says what they promise.

pub mod channel;
mod conversation;
mod driver;
mod launcher;
#[deny(clippy::disallowed_methods)]
mod pool;
mod ports;
mod process;
mod relay;
mod route;
pub mod script;
mod surroundings;
pub mod transcript;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::mpsc;

pub use launcher::{Launcher, Tools, without_session};
pub use pool::{Pool, unlaunchable};
pub use route::{Advice, Choice, Library, ensure_headless};

use crate::agent::catalog::Agent;
use crate::agent::headless;
pub use crate::agent::headless::{Env, McpServer, Remote, Spec, Start};
use crate::protocol::run::Event;

/// Starts one run, apart from any [`Pool`], on the current tokio runtime, and never blocks it.
/// Whatever goes wrong comes as an event; the last one is always [`Event::Exited`].
pub fn start(spec: Spec, on_event: impl FnMut(Event) + Send + 'static) -> Handle {
    let (commands, receiver) = mpsc::unbounded_channel();
    let handle = Handle::new(commands, &spec.agent);
    tokio::spawn(drive(spec, receiver, on_event));
    handle
}

/// Carries a run to its end, with its pieces of text joined.
async fn drive(
    spec: Spec,
    commands: mpsc::UnboundedReceiver<Command>,
    on_event: impl FnMut(Event) + Send + 'static,
) {
    let (events, relayed) = mpsc::unbounded_channel();
    tokio::spawn(relay::relay(relayed, on_event));
    driver::drive(spec, commands, move |event| drop(events.send(event))).await
}

/// Dropping it stops the run.
#[derive(Debug)]
pub struct Handle {
    commands: mpsc::UnboundedSender<Command>,
    /// In MiB.
    prompt_limit: usize,
}

#[derive(Debug)]
enum Command {
    Send(String),
    Answer { id: u64, allow: bool },
    Stop,
}

impl Handle {
    fn new(commands: mpsc::UnboundedSender<Command>, agent: &Agent) -> Self {
        Self { commands, prompt_limit: headless::prompt_limit(agent.wiring) }
    }

    /// Starts a turn, steers the one under way, or queues the text where the CLI cannot steer.
    /// It ends no step: a long command moves to the background, so that the text gets in.
    pub fn send(&self, text: impl Into<String>) -> Result<()> {
        let text = text.into();
        ensure!(!text.trim().is_empty(), "the message is empty");
        let (size, limit) = (text.len(), self.prompt_limit);
        ensure!(size <= limit << 20, "the message has {size} bytes; this agent takes {limit} MiB");
        self.commands.send(Command::Send(text)).map_err(|_| anyhow!("the run has ended"))
    }

    /// Whether it takes no more messages. [`Event::Exited`] has come, or is about to.
    pub fn is_ending(&self) -> bool {
        self.commands.is_closed()
    }

    /// Answers an [`Event::ApprovalWanted`]. One that is no longer open is ignored.
    pub fn answer(&self, id: u64, allow: bool) {
        let _ = self.commands.send(Command::Answer { id, allow });
    }

    /// Interrupts the turn, drops what is queued and ends every process of the run. The
    /// conversation can be resumed once [`Event::Exited`] has come.
    pub fn stop(&self) {
        let _ = self.commands.send(Command::Stop);
    }
}
