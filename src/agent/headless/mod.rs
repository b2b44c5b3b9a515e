//! The agent CLIs without their terminal interface: what the adapters build a run from.
//!
//! A run has two halves. [`RunAdapter::launch`] prepares files and a command line on this machine.
//! The [`Protocol`] that it gives is a state machine over JSON lines that does no I/O.

pub(super) mod acp;
mod adapter;
pub mod failure;
pub(super) mod files;
pub(super) mod hold;
pub mod homes;
pub(super) mod message;
pub(super) mod provider;
mod remote;
pub(super) mod rpc;
mod site;
mod spec;
pub(super) mod tools;
mod waiting;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::agent::catalog::WiringKind;
use crate::agent::confine::{Confiner, NO_MEANS};
use crate::protocol::run::{Cause, Confinement, Event, Failure, Outcome};
pub use adapter::{Journal, RunAdapter, RunProfile, SurveyRequest};
pub use message::Unreadable;
pub(super) use message::{OrEmpty, tokens};
pub use remote::Remote;
use remote::Survey;
pub(super) use site::Site;
pub(super) use spec::MCP_CALL_LIMIT;
pub use spec::{Env, McpServer, Spec, Start, usual_network};
pub use tools::{Board, Toolbox};
pub use waiting::is_waiting;

/// The longest message, in MiB, for a CLI that has no lower limit of its own.
pub(super) const USUAL_PROMPT_LIMIT: usize = 4;

/// A command that has run for this long moves to the background when a message waits behind it.
pub(super) const LONG_COMMAND: Duration = Duration::from_secs(5);

/// The longest that a CLI may poll a command without reporting a step or reading a message.
pub const LONGEST_POLL: Duration = Duration::from_secs(30);

/// One CLI's side of a conversation. Every method answers through the [`Outbox`].
pub trait Protocol: Send {
    /// Begins the handshake, which ends in [`Signal::Ready`].
    fn open(&mut self, out: &mut Outbox);
    /// Takes one line from the CLI. It skips kinds of message and fields that it does not know, and
    /// fails if a field that decides an outcome is missing.
    fn receive(&mut self, message: &Value, out: &mut Outbox) -> Result<(), Unreadable>;
    /// Starts a turn. Called only once ready, and between turns.
    fn prompt(&mut self, text: String, out: &mut Outbox);
    /// Adds to the turn under way, or gives the text back if that cannot be done now.
    fn steer(&mut self, text: String, out: &mut Outbox) -> Result<(), String>;
    /// Answers the `request` of a [`Signal::Ask`].
    fn answer(&mut self, request: &Value, allow: bool, out: &mut Outbox);
    fn interrupt(&mut self, out: &mut Outbox);
    /// Whether a steer has yet to reach the model, for a CLI that can have our shell tool.
    fn has_unread(&self) -> bool {
        false
    }
    /// The time of a [`Signal::Remind`] has come.
    fn remind(&mut self, _step: &str, _out: &mut Outbox) {}
}

#[derive(Debug, Default)]
pub struct Outbox {
    /// For the CLI, one per line.
    pub messages: Vec<Value>,
    pub signals: Vec<Signal>,
}

impl Outbox {
    pub(super) fn send(&mut self, message: Value) {
        self.messages.push(message);
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        self.signals.push(signal);
    }

    pub(super) fn report(&mut self, event: Event) {
        self.signal(Signal::Report(event));
    }
}

/// What a protocol has learnt from its CLI.
#[derive(Debug, PartialEq)]
pub enum Signal {
    /// Prompts can be sent.
    Ready,
    Opened {
        conversation: String,
        model: Option<String>,
        has_history: bool,
    },
    /// A turn is under way. The CLI can start one by itself.
    Working,
    /// The model is producing something that is not reported, such as a tool's arguments.
    Progress,
    /// Text, a tool step or usage.
    Report(Event),
    Ask {
        request: Value,
        tool: String,
        input: Value,
    },
    Retrying(Failure),
    Background(Background),
    /// Asks for a call of [`Protocol::remind`].
    Remind {
        step: String,
        after: Duration,
    },
    /// The text of a `steer` came too late for its turn.
    Returned(String),
    /// `continues` if the CLI holds a message for which it starts the next turn by itself.
    Ended {
        outcome: Outcome,
        continues: bool,
    },
    /// The conversation cannot go on.
    Fatal(Failure),
}

impl Signal {
    /// The CLI has replaced the earlier part of the conversation with a summary.
    pub(super) fn compacted() -> Self {
        Self::Report(Event::Notice { text: "The agent has compacted its context.".into() })
    }

    /// A block of reasoning begins, which must not run into the one before it.
    pub(super) fn new_thought() -> Self {
        Self::Report(Event::Reasoning { delta: "\n\n".into() })
    }
}

/// The commands of a run that are in the background.
#[derive(Debug, Default, PartialEq)]
pub struct Background {
    pub running: usize,
    /// Whether one of them was moved there for a message, and not left there by the model.
    pub has_moved: bool,
    /// What to tell the model between turns about those that have ended, if the CLI does not.
    pub news: Option<String>,
}

impl Background {
    /// For a shell tool of ours, whose `wait_tool` gives the results that are still `unseen`.
    pub(super) fn of_moved(running: usize, unseen: usize, wait_tool: &str) -> Self {
        let news = (unseen > 0).then(|| {
            format!(
                "A command in the background has ended. Get its result with {wait_tool}, and go on."
            )
        });
        Self { running, has_moved: running > 0, news }
    }
}

/// A CLI ready to be started.
pub struct Launch {
    pub command: Vec<OsString>,
    pub directory: PathBuf,
    pub env: Env,
    pub protocol: Box<dyn Protocol>,
    pub confinement: Confinement,
    /// Where the real outcome of a turn is, for a CLI whose protocol does not tell.
    pub journal: Option<Box<dyn Journal>>,
    /// For a CLI that has our shell tool.
    pub board: Option<Board>,
    pub is_on_mac: bool,
    pub leftovers: Leftovers,
    survey: Option<Survey>,
}

/// What a run leaves on disk that nobody wants. It is removed on drop.
pub struct Leftovers {
    /// With the run's `TMPDIR`. None for a run on a host.
    pub confiner: Option<Confiner>,
    /// Directories that the CLI may make, removed only if they are empty.
    pub(super) mount_points: Vec<PathBuf>,
}

impl Launch {
    /// What is enforced, in a sentence.
    pub fn describe(&self) -> String {
        let policy = self.leftovers.confiner.as_ref().and_then(Confiner::policy);
        match (self.confinement, policy) {
            (Confinement::None, _) => "Not confined: it can do all that you can.".into(),
            (Confinement::System, Some(policy)) => policy.describe(),
            (Confinement::Whole, _) => {
                "Confined as a whole: it writes only where it may and reads \
                no login but its own, but has your variables and the network."
                    .into()
            }
            (Confinement::ToolList, Some(_)) => {
                "Confined: it changes no file, runs no command, and reads no credentials.".into()
            }
            (Confinement::ToolList, None) => {
                "Confined: it changes no file and runs no command.".into()
            }
            (Confinement::Sandbox, Some(_)) => "Held by the agent's own sandbox: it writes only \
                where it may, reads no credentials, and has no network."
                .into(),
            (Confinement::Sandbox, None) => {
                "Held by the agent's own sandbox: it writes only where it may.".into()
            }
            (Confinement::Approvals | Confinement::System, _) => {
                "Not confined here: each command needs your approval, and then has your rights."
                    .into()
            }
        }
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        for path in &self.mount_points {
            let _ = std::fs::remove_dir(path);
        }
    }
}

/// Checks `spec` and writes what its CLI needs into the state directory. This blocks.
pub fn prepare(spec: &Spec) -> Result<Launch, Failure> {
    let launch = adapt(spec, Site::new(spec))?;
    if spec.needs_commands && launch.confinement == Confinement::Approvals {
        let message = format!("It could run no command, because {NO_MEANS}.");
        return Err(failure::new(&spec.agent, Cause::Unconfined, message));
    }
    Ok(launch)
}

/// For a run on a host, from the `facts` of [`Remote::script`]. Also gives that script's next line.
pub fn prepare_remote(spec: &Spec, facts: &[Vec<String>]) -> Result<(Launch, String), Failure> {
    let (survey, there) = Survey::read(spec, facts)
        .map_err(|error| failure::new(&spec.agent, Cause::Setup, error.to_string()))?;
    let mut launch = adapt(&there, Site::remote(&there, survey))?;
    let plan = launch.survey.take().unwrap_or_default().plan(&mut launch, &there.env);
    Ok((launch, plan))
}

fn adapt(spec: &Spec, site: anyhow::Result<Site>) -> Result<Launch, Failure> {
    let launch = site.and_then(|site| match spec.agent.wiring.cli() {
        Some(cli) => cli.launch(site),
        None => acp::launch(site),
    });
    launch.map_err(|error| {
        let setup = |error| failure::new(&spec.agent, Cause::Setup, format!("{error:#}"));
        error.downcast().unwrap_or_else(setup)
    })
}

/// Puts the conversation that `spec` resumes where the user's own CLI finds it, and gives its id
/// there. This blocks.
pub fn hand_over(spec: &Spec) -> anyhow::Result<String> {
    let Start::Resume(id) = &spec.start else { anyhow::bail!("there is no conversation yet") };
    let site = Site::new(spec)?;
    match spec.agent.wiring.cli() {
        Some(cli) => cli.hand_over(&site, id),
        None => anyhow::bail!("{} cannot go on with a conversation in a pane", spec.agent.title),
    }
}

/// The longest message, in MiB.
pub fn prompt_limit(wiring: WiringKind) -> usize {
    wiring.cli().map_or(USUAL_PROMPT_LIMIT, |cli| cli.run_profile().prompt_limit)
}

/// The oldest version that the adapter is known to work with.
pub fn oldest_version(wiring: WiringKind) -> Option<&'static str> {
    Some(wiring.cli()?.profile().oldest_version)
}

/// Most CLIs take a leading slash for a command of their own; a space keeps it text.
pub(super) fn literal(text: String) -> String {
    if text.starts_with('/') { format!(" {text}") } else { text }
}
