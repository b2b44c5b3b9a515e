//! The agent CLIs without their terminal interface: how each is started, and what it says.
//!
//! An adapter has two halves. Its `launch` prepares files and a command line on this machine. Its
//! [`Protocol`] is a state machine over JSON lines that does no I/O.

mod acp;
mod claude;
mod codex;
pub mod failure;
mod files;
mod hold;
pub mod homes;
mod kimi;
mod pi;
mod remote;
mod rpc;
mod site;
mod spec;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

use crate::agent::confine::{Confiner, NO_MEANS};
use crate::config::WiringKind;
use crate::protocol::run::{Cause, Confinement, Event, Failure, Outcome};
pub use kimi::Journal;
pub use remote::Remote;
use remote::Survey;
use site::Site;
pub use spec::{Env, McpServer, Spec, Start, usual_network};
pub use tools::Toolbox;

/// One CLI's side of a conversation. Every method answers through the [`Outbox`].
pub trait Protocol: Send {
    /// Begins the handshake, which ends in [`Signal::Ready`].
    fn open(&mut self, out: &mut Outbox);
    /// Takes one line from the CLI. What it does not know, it skips.
    fn receive(&mut self, message: &Value, out: &mut Outbox);
    /// Starts a turn. Called only once ready, and between turns.
    fn prompt(&mut self, text: String, out: &mut Outbox);
    /// Adds to the turn under way, or gives the text back if that cannot be done now.
    fn steer(&mut self, text: String, out: &mut Outbox) -> Result<(), String>;
    /// Answers the `request` of a [`Signal::Ask`].
    fn answer(&mut self, request: &Value, allow: bool, out: &mut Outbox);
    fn interrupt(&mut self, out: &mut Outbox);
}

#[derive(Debug, Default)]
pub struct Outbox {
    /// For the CLI, one per line.
    pub messages: Vec<Value>,
    pub signals: Vec<Signal>,
}

impl Outbox {
    fn send(&mut self, message: Value) {
        self.messages.push(message);
    }

    fn signal(&mut self, signal: Signal) {
        self.signals.push(signal);
    }

    fn report(&mut self, event: Event) {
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
    /// The model is producing something that is not reported, such as its thinking.
    Progress,
    /// Text, a tool step or usage.
    Report(Event),
    Ask {
        request: Value,
        tool: String,
        input: Value,
    },
    Retrying(Failure),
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

/// A CLI ready to be started.
pub struct Launch {
    pub command: Vec<OsString>,
    pub directory: PathBuf,
    pub env: Env,
    pub protocol: Box<dyn Protocol>,
    pub confinement: Confinement,
    /// Where the real outcome of a turn is, for a CLI whose protocol does not tell.
    pub journal: Option<Journal>,
    pub litter: Litter,
    survey: Option<Survey>,
}

/// What a run leaves on disk that nobody wants. It is removed on drop.
pub struct Litter {
    /// With the run's `TMPDIR`. None for a run on a host.
    pub confiner: Option<Confiner>,
    /// Directories that the CLI may make, removed only if they are empty.
    mount_points: Vec<PathBuf>,
}

impl Launch {
    /// What is enforced, in a sentence.
    pub fn describe(&self) -> String {
        let policy = self.litter.confiner.as_ref().and_then(Confiner::policy);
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

impl Drop for Litter {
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
    let launch = match spec.agent.wiring {
        WiringKind::Claude => claude::launch,
        WiringKind::Codex => codex::launch,
        WiringKind::Kimi => kimi::launch,
        WiringKind::Pi => pi::launch,
        WiringKind::Shell | WiringKind::Plain => acp::launch,
    };
    site.and_then(launch).map_err(|error| {
        let setup = |error| failure::new(&spec.agent, Cause::Setup, format!("{error:#}"));
        error.downcast().unwrap_or_else(setup)
    })
}

/// Puts the conversation that `spec` resumes where the user's own CLI finds it, and gives its id
/// there. This blocks.
pub fn hand_over(spec: &Spec) -> anyhow::Result<String> {
    let Start::Resume(id) = &spec.start else { anyhow::bail!("there is no conversation yet") };
    let site = Site::new(spec)?;
    match spec.agent.wiring {
        WiringKind::Claude => Ok(id.clone()),
        WiringKind::Codex => codex::hand_over(&site, id).map(|()| id.clone()),
        WiringKind::Kimi => kimi::hand_over(&site, id),
        WiringKind::Pi => pi::hand_over(&site, id).map(|()| id.clone()),
        WiringKind::Shell | WiringKind::Plain => {
            anyhow::bail!("{} cannot go on with a conversation in a pane", spec.agent.title)
        }
    }
}

/// The longest message, in MiB. Codex refuses more.
pub fn prompt_limit(wiring: WiringKind) -> usize {
    if wiring == WiringKind::Codex { 1 } else { 4 }
}

/// The oldest version that the adapter is known to work with.
pub fn oldest_version(wiring: WiringKind) -> Option<&'static str> {
    match wiring {
        WiringKind::Claude => Some("2.1.358"),
        WiringKind::Codex => Some("0.177.4"),
        WiringKind::Kimi => Some("2.1.0"),
        WiringKind::Pi => Some("1.11.0"),
        WiringKind::Shell | WiringKind::Plain => None,
    }
}

/// Reads the CLIs' JSON leniently: a field that is missing or of another type is empty.
pub(super) trait Lenient {
    fn text(&self) -> &str;
    fn list(&self) -> &[Value];
    fn count(&self) -> u64;
    /// A string, or the text in a list of content blocks.
    fn prose(&self) -> String;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn prose(&self) -> String {
        let blocks = self.list().iter().map(|block| block["text"].text());
        blocks.chain([self.text()]).collect()
    }
}

/// Three of the CLIs take a leading slash for a command of their own; a space keeps it text.
fn literal(text: String) -> String {
    if text.starts_with('/') { format!(" {text}") } else { text }
}

/// The sum of the token counts that `usage` holds under `keys`.
fn tokens(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter().fold(0, |sum, key| sum.saturating_add(usage[key].count()))
}
