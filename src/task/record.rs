//! One conversation with a headless agent: how it is set up, and all that has been said.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Child;
use crate::agent::reach::Reach;
use crate::place::Place;
use crate::protocol::report::State;
use crate::protocol::run::{Confinement, Event, Failure, Outcome, Permission, Usage};
use crate::protocol::{PaneId, Route, RunId};
use crate::ssh::Destination;

/// Of a tool's output, the start and the end are kept, this much of each.
const TOOL_OUTPUT_HALF: usize = 32 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A terminal's AI task.
    Task,
    Explanation,
    /// `task run`.
    Script,
    Handoff,
    /// A member's voice in a discussion.
    Seat,
    /// Delegated by an agent, or by `skill run`.
    Skill,
}

impl Purpose {
    /// Whether it counts against `max_tasks`.
    pub fn takes_slot(self) -> bool {
        matches!(self, Self::Task | Self::Script | Self::Handoff)
    }

    /// Whether it belongs to a group or a hand-off, which shows it and deletes it.
    pub fn is_owned(self) -> bool {
        matches!(self, Self::Handoff | Self::Seat)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Explanation => "explain",
            Self::Script => "script",
            Self::Handoff => "hand-off",
            Self::Seat => "seat",
            Self::Skill => "skill",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub purpose: Purpose,
    /// The terminal that it serves, while that is open.
    pub pane: Option<PaneId>,
    /// None until the default route is known.
    pub route: Option<Route>,
    pub permission: Permission,
    /// Whether its commands lack the network because what it came from does.
    #[serde(default)]
    pub offline: bool,
    /// Whether it is held to what its terminal's agent may do, until the user chooses a permission.
    #[serde(default)]
    pub follows_agent: bool,
    #[serde(flatten)]
    pub place: Place<RunHost>,
    /// The conversation that it begins as a fork of.
    pub fork: Option<Fork>,
    pub child: Option<Child>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub conversation: String,
    /// None for a pane's conversation.
    pub run: Option<RunId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunHost {
    pub name: Destination,
    /// With the run's id, names its directory there.
    pub key: String,
}

impl Setup {
    /// A fresh `workspace` run on the default route.
    pub fn new(purpose: Purpose, directory: PathBuf) -> Self {
        Self {
            purpose,
            pane: None,
            route: None,
            permission: Permission::Workspace,
            offline: false,
            follows_agent: false,
            place: Place::here(directory),
            fork: None,
            child: None,
        }
    }

    /// Takes away what `reach` lacks. Says whether there was any.
    pub fn narrow(&mut self, reach: &Reach) -> bool {
        let is_wider = self.permission > reach.permission || !(self.offline || reach.has_network);
        self.permission = self.permission.min(reach.permission);
        self.offline |= !reach.has_network;
        is_wider
    }

    /// Whether the user can be asked for approvals.
    pub fn is_attended(&self) -> bool {
        self.child.as_ref().map_or(self.purpose != Purpose::Script, |child| child.attended)
    }

    /// Whether its route, permission and directory are somebody else's to choose.
    pub fn is_fixed(&self) -> bool {
        self.purpose.is_owned() || self.child.is_some()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    User(String),
    Reply(String),
    Tool {
        id: String,
        tool: String,
        input: Value,
        output: Option<String>,
        failed: bool,
    },
    /// `allowed` is None while it is open, or if the turn ended first.
    Approval {
        id: u64,
        tool: String,
        input: Value,
        allowed: Option<bool>,
    },
    Note(String),
    Failure(Failure),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Idle,
    /// For a slot, or for the default route.
    Queued,
    Working,
}

/// Stored without its entries, which are rows of their own.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: RunId,
    pub setup: Setup,
    /// It works wherever its terminal is, until something is said or a directory is chosen.
    pub follows_pane: bool,
    pub conversation: Option<String>,
    /// As the CLI reported it.
    pub model: Option<String>,
    pub confinement: Option<Confinement>,
    /// Whether its fork found a finished turn to start from.
    pub has_history: bool,
    pub usage: Usage,
    /// How many have ended.
    pub turns: u64,
    pub phase: Phase,
    /// Of the last turn; a reply's text is in the entries as well.
    pub outcome: Option<Outcome>,
    /// The last turn ended, and the user has not looked since.
    pub unseen: bool,
    /// Messages that the agent has not taken yet, oldest first.
    pub waiting: VecDeque<String>,
    worked: Duration,
    #[serde(skip)]
    pub(super) readying: super::flow::Readying,
    #[serde(skip)]
    pub entries: Vec<Entry>,
    /// Where the entries of the turn under way, or of the last one, begin.
    #[serde(skip)]
    turn_start: usize,
    #[serde(skip)]
    began: Option<Instant>,
    /// The first entry that differs from the store; Some also if only the rest does.
    #[serde(skip)]
    pub(super) unsaved: Option<usize>,
}

impl Record {
    pub(super) fn new(id: RunId, setup: Setup) -> Self {
        Self {
            id,
            setup,
            follows_pane: true,
            conversation: None,
            model: None,
            confinement: None,
            has_history: false,
            usage: Usage::default(),
            turns: 0,
            phase: Phase::Idle,
            outcome: None,
            unseen: false,
            waiting: VecDeque::new(),
            worked: Duration::ZERO,
            readying: Default::default(),
            entries: Vec::new(),
            turn_start: 0,
            began: None,
            unsaved: Some(0),
        }
    }

    pub fn state(&self) -> State {
        match (self.phase, &self.outcome) {
            (Phase::Working, _) if self.open_approval().is_some() => State::Blocked,
            (Phase::Working | Phase::Queued, _) => State::Working,
            (Phase::Idle, Some(Outcome::Reply(_))) => State::Done,
            (Phase::Idle, Some(Outcome::Failed(_))) => State::Error,
            (Phase::Idle, Some(Outcome::Stopped) | None) => State::Idle,
        }
    }

    pub fn needs_you(&self) -> bool {
        self.state() == State::Blocked || self.unseen
    }

    /// The entries since the turn began.
    pub fn turn(&self) -> &[Entry] {
        &self.entries[self.turn_start..]
    }

    pub fn open_approval(&self) -> Option<(u64, &str, &Value)> {
        self.turn().iter().filter(|_| self.phase == Phase::Working).find_map(|entry| match entry {
            Entry::Approval { id, tool, input, allowed: None } => Some((*id, tool.as_str(), input)),
            _ => None,
        })
    }

    /// The first thing that the user said, or what a child's parent calls it.
    pub fn title(&self) -> &str {
        if let Some(child) = &self.setup.child {
            return &child.title;
        }
        let first = self.said().next().or(self.waiting.front().map(String::as_str));
        first.and_then(|text| text.lines().find(|line| !line.trim().is_empty())).unwrap_or_default()
    }

    pub fn said(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.entries.iter().filter_map(|entry| {
            if let Entry::User(text) = entry { Some(text.as_str()) } else { None }
        })
    }

    /// The route, with the model that really answers where that is known.
    pub fn route_name(&self) -> Option<String> {
        let route = self.setup.route.as_ref()?;
        Some(
            Route { model: self.model.clone().or(route.model.clone()), ..route.clone() }
                .to_string(),
        )
    }

    /// Over all its turns.
    pub fn time(&self) -> Duration {
        self.worked + self.began.map_or(Duration::ZERO, |began| began.elapsed())
    }

    pub fn push(&mut self, entry: Entry) {
        self.changed_from(self.entries.len());
        self.entries.push(entry);
    }

    pub(super) fn changed_from(&mut self, index: usize) {
        self.unsaved = Some(self.unsaved.map_or(index, |earlier| earlier.min(index)));
    }

    /// The latest entry of this turn that `wanted` accepts.
    fn revise(&mut self, wanted: impl Fn(&Entry) -> bool) -> Option<&mut Entry> {
        let index = self.turn_start + self.turn().iter().rposition(wanted)?;
        self.changed_from(index);
        self.entries.get_mut(index)
    }

    pub fn answer(&mut self, approval: u64, allow: bool) {
        let wanted = |entry: &Entry| matches!(entry, Entry::Approval { id, .. } if *id == approval);
        if let Some(Entry::Approval { allowed, .. }) = self.revise(wanted) {
            *allowed = Some(allow);
        }
    }

    /// Its process is being started or told the waiting messages.
    pub fn begin(&mut self) {
        (self.phase, self.outcome, self.unseen) = (Phase::Working, None, false);
        (self.turn_start, self.began) = (self.entries.len(), Some(Instant::now()));
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Started { conversation, model, confinement, has_history } => {
                self.has_history |= has_history && self.conversation.is_none();
                (self.conversation, self.confinement) = (Some(conversation), Some(confinement));
                self.model = model.or(self.model.take());
            }
            Event::TurnStarted | Event::Steered => {
                if self.phase != Phase::Working {
                    self.begin();
                }
                if let Some(text) = self.waiting.pop_front() {
                    self.push(Entry::User(text));
                }
            }
            Event::Text { delta } => match self.turn().last() {
                Some(Entry::Reply(_)) => {
                    if let Some(Entry::Reply(text)) = self.revise(|_| true) {
                        text.push_str(&delta);
                    }
                }
                _ => self.push(Entry::Reply(delta)),
            },
            Event::ToolBegan { id, tool, input } => {
                self.push(Entry::Tool { id, tool, input, output: None, failed: false })
            }
            Event::ToolEnded { id: ended, output: text, failed: has_failed } => {
                let wanted =
                    |entry: &Entry| matches!(entry, Entry::Tool { id, .. } if *id == ended);
                if let Some(Entry::Tool { output, failed, .. }) = self.revise(wanted) {
                    (*output, *failed) = (Some(head_and_tail(text)), has_failed);
                }
            }
            Event::ApprovalWanted { id, tool, input } => {
                self.push(Entry::Approval { id, tool, input, allowed: None })
            }
            Event::ApprovalDenied { tool, input } => {
                self.push(Entry::Approval { id: 0, tool, input, allowed: Some(false) })
            }
            Event::Retrying { message } => {
                self.push(Entry::Note(format!("Trying again: {message}")))
            }
            Event::Notice { text } => {
                // Each of a run's processes says what holds it.
                let note = Entry::Note(text);
                let is_repeated =
                    self.entries.first() == Some(&note) || self.turn().contains(&note);
                if !is_repeated {
                    self.push(note);
                }
            }
            Event::Usage(usage) => self.usage += usage,
            Event::TurnEnded { outcome, more: true } => self.note_outcome(&outcome),
            Event::TurnEnded { outcome, more: false } => {
                self.note_outcome(&outcome);
                self.finish(outcome);
            }
            Event::Queued | Event::Exited { .. } => {}
        }
    }

    /// Ends a turn that the agent did not end itself.
    pub fn abandon(&mut self, outcome: Outcome) {
        for text in std::mem::take(&mut self.waiting) {
            self.push(Entry::User(text));
        }
        self.note_outcome(&outcome);
        self.finish(outcome);
    }

    fn note_outcome(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Reply(text) => {
                let since_asked =
                    self.turn().iter().rev().take_while(|entry| !matches!(entry, Entry::User(_)));
                let was_streamed = { since_asked }.any(|entry| matches!(entry, Entry::Reply(_)));
                if !was_streamed && !text.is_empty() {
                    self.push(Entry::Reply(text.clone()));
                }
            }
            Outcome::Stopped => self.push(Entry::Note("Stopped.".into())),
            Outcome::Failed(failure) => self.push(Entry::Failure(failure.clone())),
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        self.unseen = outcome != Outcome::Stopped
            && matches!(self.setup.purpose, Purpose::Task | Purpose::Explanation);
        (self.worked, self.began) = (self.time(), None);
        self.turns += 1;
        (self.phase, self.outcome) = (Phase::Idle, Some(outcome));
    }

    /// After a restart. Nothing runs again unasked, and what was waiting stays readable.
    pub(super) fn interrupt(&mut self) {
        if self.phase != Phase::Idle {
            let is_running = |entry: &Entry| matches!(entry, Entry::Tool { output: None, .. });
            while let Some(Entry::Tool { output, failed, .. }) = self.revise(is_running) {
                (*output, *failed) = (Some(String::new()), true);
            }
            for text in std::mem::take(&mut self.waiting) {
                self.push(Entry::User(text));
            }
            self.push(Entry::Note("Interrupted: the server stopped.".into()));
            self.finish(Outcome::Stopped);
        }
        self.turn_start = self.entries.len();
    }
}

fn head_and_tail(text: String) -> String {
    if text.len() <= 2 * TOOL_OUTPUT_HALF {
        return text;
    }
    let (head, tail) = (
        text.floor_char_boundary(TOOL_OUTPUT_HALF),
        text.ceil_char_boundary(text.len() - TOOL_OUTPUT_HALF),
    );
    format!("{}\n[{} bytes are not kept]\n{}", &text[..head], tail - head, &text[tail..])
}

/// A tool step in one line: the command, the path or the query, or else all of its input.
pub fn describe_step(tool: &str, input: &Value) -> String {
    let telling = ["command", "cmd", "file_path", "path", "pattern", "query", "url"]
        .iter()
        .find_map(|key| input[key].as_str());
    match telling.or(input.as_str()) {
        Some(text) => match shlex::split(text).as_deref() {
            Some([shell, flags, script])
                if shell.starts_with('/')
                    && shell.ends_with("sh")
                    && ["-c", "-lc"].contains(&flags.as_str()) =>
            {
                format!("{tool} {script}")
            }
            _ => format!("{tool} {text}"),
        },
        None if input.is_null() => tool.to_owned(),
        None => format!("{tool} {input}"),
    }
}
