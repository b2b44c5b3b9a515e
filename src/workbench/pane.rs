//! One terminal pane: what it runs, what it shows, and what state that adds up to.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Wake;
use super::records::ShellLog;
use crate::agent::pane::Tracker;
use crate::place::Place;
use crate::protocol::inbox::Need;
use crate::protocol::report::State;
use crate::protocol::{Environment, PaneId};
use crate::session::{Candidate, TypedPath};
use crate::ssh::Destination;
use crate::ssh::pane::RemotePane;
use crate::term::{CopyMode, Terminal};

pub const SHELL: &str = "shell";
const KNOWN_SHELLS: [&str; 10] =
    ["bash", "zsh", "fish", "sh", "dash", "ksh", "tcsh", "nu", "elvish", "xonsh"];

/// What a pane was opened to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Launch {
    /// From the catalog; the user's shell is one.
    Agent {
        name: String,
        args: Vec<String>,
    },
    Command(Vec<String>),
}

/// An agent's conversation, and how the agent was started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub agent: String,
    pub args: Vec<String>,
    /// Empty if the agent has not named one; it then starts afresh, without its first prompt.
    pub id: String,
    /// The agent's own directory, which holds the conversation, if a variable had moved that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// Whether a turn was under way, which then counts as interrupted when it is resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_turn: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// It is being started, and takes input already.
    Starting,
    /// The same, once that has taken long.
    Waiting,
    Running {
        pid: u32,
        /// The name of the job that a shell has in the foreground.
        job: Option<String>,
    },
    /// Its agent was ended while at rest, and is resumed by the next input.
    Asleep,
    /// How it ended, in a few words.
    Exited(String),
    /// It is on a host that is out of reach; says what is being done about that.
    Disconnected(String),
}

pub struct Copying {
    pub mode: CopyMode,
    /// Entered by the mouse, so scrolling back down leaves it.
    pub by_mouse: bool,
    /// A clicked word stays marked for a moment.
    pub until: Option<Instant>,
}

/// What a pane learns of its host each time that it connects.
#[derive(Default)]
pub struct OnHost {
    /// Where its program takes connections.
    pub ports: Vec<u16>,
    /// `ssh` would have run the host's `RemoteCommand`, which may lead to another account.
    pub skips_remote_command: bool,
}

pub struct Pane {
    pub id: PaneId,
    pub name: Option<String>,
    pub launch: Launch,
    pub place: Place<RemotePane>,
    pub on_host: OnHost,
    /// It counts only while the pane is in the directory that it leads to.
    pub typed_path: Option<TypedPath>,
    /// What its program starts with, unless that is a shell.
    pub environment: Option<Environment>,
    /// The variables of whoever opened it, until its program has started with them.
    pub inheritance: Option<Candidate>,
    /// Variables that were named for its program. They may hold keys, so they are not saved.
    pub given: Vec<(String, String)>,
    /// The pane of the agent that has opened it for a teammate.
    pub lead: Option<PaneId>,
    /// What it was opened for, and where, while it runs a worktree's setup command first.
    pub after_setup: Option<(Launch, PathBuf)>,
    pub branch: Option<String>,
    pub program: Program,
    pub terminal: Terminal,
    pub copying: Option<Copying>,
    /// What the user last copied here, until they type on.
    pub copied: Option<String>,
    pub tracker: Tracker,
    /// As in [`Conversation`], for the agent that last started here.
    pub agent_home: Option<String>,
    pub shell: ShellLog,
    /// To pick up at the next start; kept until the agent names a conversation or ends.
    pub resume: Option<Conversation>,
    /// That of an agent which left this shell unasked, until the next key.
    pub cut_short: Option<Conversation>,
    /// What its shell runs in the foreground, as it would be typed.
    pub command: Option<String>,
    /// A command that was cut short, until the next key.
    pub offer: Option<String>,
    /// Takes what is typed into the tab's other synced panes.
    pub synced: bool,
    /// The state that the user last looked at, until the state changes.
    pub seen: Option<State>,
    /// Its agent's last turn was cut off, and no other has begun.
    pub is_interrupted: bool,
    /// Its agent has just given a turn up unasked, as some do when they are told to end.
    pub has_given_up: bool,
    /// What an earlier process of its agent needs of the user, until they have looked.
    pub unseen: Option<Need>,
    pub wake: Option<Wake>,
    pub last_output: Instant,
}

impl Launch {
    /// From the JSON that a host keeps with a program. What cannot be read passes for a shell.
    pub fn recall(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or(Self::Agent { name: SHELL.into(), args: Vec::new() })
    }

    /// Whether it waits at a prompt, and runs other programs as jobs.
    pub fn is_shell(&self) -> bool {
        match self {
            Self::Agent { name, .. } => name == SHELL,
            Self::Command(argv) => {
                let is_option = |arg: &String| {
                    arg.starts_with("--") || (arg.starts_with('-') && !arg.contains('c'))
                };
                KNOWN_SHELLS.contains(&self.program()) && argv.iter().skip(1).all(is_option)
            }
        }
    }

    pub fn is_agent(&self, agent: &str) -> bool {
        matches!(self, Self::Agent { name, .. } if name == agent)
    }

    fn program(&self) -> &str {
        match self {
            Self::Agent { name, .. } => name,
            Self::Command(argv) => {
                argv.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
            }
        }
    }

    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Agent { name, args } => [std::slice::from_ref(name), args].concat(),
            Self::Command(argv) => argv.clone(),
        }
    }

    /// As it would be typed.
    pub fn line(&self) -> String {
        let words = self.words();
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
    }
}

impl Pane {
    pub fn new(id: PaneId, launch: Launch, place: Place<RemotePane>, terminal: Terminal) -> Self {
        Self {
            id,
            name: None,
            launch,
            place,
            on_host: OnHost::default(),
            typed_path: None,
            environment: None,
            inheritance: None,
            given: Vec::new(),
            lead: None,
            after_setup: None,
            branch: None,
            program: Program::Exited("not started".into()),
            terminal,
            copying: None,
            copied: None,
            tracker: Tracker::default(),
            agent_home: None,
            shell: ShellLog::default(),
            resume: None,
            cut_short: None,
            command: None,
            offer: None,
            synced: false,
            seen: None,
            is_interrupted: false,
            has_given_up: false,
            unseen: None,
            wake: None,
            last_output: Instant::now(),
        }
    }

    pub fn host(&self) -> Option<&Destination> {
        Some(&self.place.host()?.host)
    }

    pub fn is_disconnected(&self) -> bool {
        matches!(self.program, Program::Disconnected(_))
    }

    pub fn is_asleep(&self) -> bool {
        self.program == Program::Asleep
    }

    /// Whether its program runs or is being started.
    pub fn is_live(&self) -> bool {
        !matches!(self.program, Program::Exited(_) | Program::Disconnected(_) | Program::Asleep)
    }

    /// The id of its program, on its host if it has one.
    pub fn pid(&self) -> Option<u32> {
        if let Program::Running { pid, .. } = self.program { Some(pid) } else { None }
    }

    pub fn job(&self) -> Option<&str> {
        if let Program::Running { job, .. } = &self.program { job.as_deref() } else { None }
    }

    /// The agent that runs here now, whether launched or typed at a prompt.
    pub fn agent(&self) -> &str {
        self.tracker.agent().unwrap_or(self.agent_to_start())
    }

    /// The agent that has said that it runs here, or that is asleep or waking.
    pub fn known_agent(&self) -> Option<&str> {
        let is_due = self.is_asleep() || self.wake.is_some();
        self.tracker.agent().or(is_due.then(|| self.agent_to_start()))
    }

    /// The arguments of [`Self::agent`], also before it has said that it has started.
    pub fn agent_args(&self) -> &[String] {
        match (&self.resume, &self.launch) {
            _ if self.tracker.agent().is_some() => self.tracker.args(),
            (Some(resume), _) => &resume.args,
            (None, Launch::Agent { args, .. }) => args,
            (None, Launch::Command(_)) => &[],
        }
    }

    /// The agent that the pane's next start runs.
    pub fn agent_to_start(&self) -> &str {
        let resuming = self.resume.as_ref().map(|resume| resume.agent.as_str());
        resuming.unwrap_or(match &self.launch {
            Launch::Agent { name, .. } => name,
            Launch::Command(_) => SHELL,
        })
    }

    /// Whether its state comes from a program's own signals.
    pub fn is_agent(&self) -> bool {
        self.agent() != SHELL || self.tracker.state().is_some()
    }

    /// What runs here, in a word.
    pub fn kind(&self) -> &str {
        self.known_agent().unwrap_or(self.launch.program())
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(self.kind())
    }

    pub fn state(&self) -> State {
        let state = match (&self.program, self.tracker.state()) {
            (Program::Asleep, _) => State::Asleep,
            (Program::Exited(_), _) => State::Exited,
            (Program::Disconnected(_), _) => State::Disconnected,
            (Program::Waiting, _) => State::Unknown,
            _ if self.tracker.details.is_pending() => State::Working,
            (_, Some(state)) => state,
            _ if self.is_agent() => State::Unknown,
            _ if self.shell_is_busy() => State::Working,
            _ if self.launch.is_shell() && self.job().is_none() => State::Idle,
            _ => State::Working,
        };
        if state == State::Idle && self.is_interrupted { State::Interrupted } else { state }
    }

    pub fn detail(&self) -> Option<&str> {
        match &self.program {
            Program::Exited(how) | Program::Disconnected(how) => Some(how),
            Program::Asleep => self.outcome_while_asleep(),
            Program::Waiting => Some("waiting to start"),
            _ if self.wake.is_some() && self.state() == State::Unknown => Some("waking"),
            Program::Starting => None,
            Program::Running { .. } if self.tracker.details.is_pending() => None,
            Program::Running { .. } if self.is_agent() => self.tracker.detail(),
            Program::Running { .. } => self.shell.failure(),
        }
    }

    /// What closing it would end, if that is more than a waiting shell.
    pub fn running(&self) -> Option<&str> {
        if self.is_asleep() {
            return self.known_agent();
        }
        self.pid()?;
        if self.launch.is_shell() { self.tracker.agent().or(self.job()) } else { Some(self.kind()) }
    }

    pub fn conversation(&self) -> Option<Conversation> {
        let Some(agent) = self.tracker.agent() else { return self.resume.clone() };
        let resumed = self.resume.as_ref().map(|resume| resume.id.as_str());
        let id = self.tracker.conversation().or(resumed).unwrap_or_default();
        let (args, home) = (self.tracker.args().into(), self.agent_home.clone());
        // On a host it works on without us.
        let in_turn = (self.tracker.is_in_turn() || self.has_given_up) && self.host().is_none();
        Some(Conversation { agent: agent.into(), args, id: id.into(), home, in_turn })
    }

    /// What the next start of the server would resume.
    pub fn conversation_to_resume(&self) -> Option<Conversation> {
        self.conversation().or_else(|| self.cut_short.clone())
    }

    /// For a program that has ended: a retry goes on with the conversation that it had.
    pub fn keep_conversation(&mut self) {
        let conversation = self.conversation().filter(|known| !known.id.is_empty());
        self.resume = conversation.filter(|_| !self.launch.is_shell());
    }

    /// Its directory as the user typed it, if that was through a link.
    pub fn typed_directory(&self) -> Option<&Path> {
        let TypedPath { typed, real } = self.typed_path.as_ref()?;
        (typed != real && self.place.local() == Some(real)).then_some(typed)
    }

    /// Its directory, by the name that the user knows.
    pub fn shown_directory(&self) -> Cow<'_, str> {
        self.typed_directory().map_or_else(|| self.place.text(), Path::to_string_lossy)
    }

    pub fn directory_name(&self) -> String {
        let directory = self.shown_directory();
        Path::new(&*directory).file_name().map_or("/".into(), |name| name.display().to_string())
    }
}
