//! One conversation with a headless agent: how it is set up, and all that has been said.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Child;
use super::stored::{Stored, outcome_without_reply};
use crate::agent::reach::Reach;
use crate::place::Place;
use crate::protocol::report::State;
use crate::protocol::run::{Confinement, Event, Outcome, Permission, Usage};
use crate::protocol::{PaneId, Route, TaskId, title};
use crate::run::transcript::{Entry, Transcript};
use crate::ssh::Destination;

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
    /// Whether it counts against `max_tasks`, which each of these has to itself.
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
    pub place: Place<TaskHost>,
    /// The conversation that it begins as a fork of.
    pub fork: Option<Fork>,
    pub child: Option<Child>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub conversation: String,
    /// None for a pane's conversation.
    #[serde(rename = "run")]
    pub task: Option<TaskId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskHost {
    pub name: Destination,
    /// With the task's id, names its directory there.
    pub key: String,
}

impl Setup {
    /// A fresh `workspace` task on the default route.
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Idle,
    /// For a slot, or for the default route.
    Queued,
    Working,
}

/// One conversation. Its entries and the text of its last reply are stored apart from it, and after
/// a restart they are read only when they are wanted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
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
    /// Of the last turn. After a restart, a reply's text is empty until the transcript is read,
    /// except in a child.
    #[serde(serialize_with = "outcome_without_reply")]
    pub outcome: Option<Outcome>,
    /// The last turn ended, and the user has not looked since.
    pub unseen: bool,
    /// Messages that the agent has not taken yet, oldest first.
    pub waiting: VecDeque<String>,
    /// What the git guard has reported in this turn.
    #[serde(skip)]
    pub undone: Vec<String>,
    worked: Duration,
    #[serde(skip)]
    pub(super) readying: super::flow::Readying,
    pub entries: Transcript,
    #[serde(skip)]
    began: Option<Instant>,
    #[serde(skip)]
    pub(super) stored: Stored,
}

impl Task {
    pub(super) fn new(id: TaskId, setup: Setup) -> Self {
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
            undone: Vec::new(),
            worked: Duration::ZERO,
            readying: Default::default(),
            entries: Transcript::default(),
            began: None,
            stored: Stored::default(),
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
        self.entries.turn()
    }

    pub fn open_approval(&self) -> Option<(u64, &str, &Value)> {
        self.entries.unanswered().filter(|_| self.phase == Phase::Working)
    }

    /// The user's goal or question, or what a child's parent calls it.
    pub fn title(&self) -> &str {
        if let Some(child) = &self.setup.child {
            return &child.title;
        }
        let waiting = || self.waiting.front().map(|text| title::of(text));
        self.entries.title().or_else(waiting).unwrap_or_default()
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
        self.entries.push(entry);
    }

    pub fn answer(&mut self, approval: u64, allow: bool) {
        self.entries.answer(approval, allow);
    }

    /// Its process is being started or told the waiting messages.
    pub fn begin(&mut self) {
        self.phase = Phase::Working;
        self.outcome = None;
        self.unseen = false;
        self.undone.clear();
        self.began = Some(Instant::now());
        self.entries.begin_turn();
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Started { conversation, model, confinement, has_history } => {
                self.has_history |= has_history && self.conversation.is_none();
                self.conversation = Some(conversation);
                self.confinement = Some(confinement);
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
            Event::Undone { ref text } => {
                self.undone.push(text.clone());
                self.entries.apply(event);
            }
            Event::Usage(usage) => self.usage += usage,
            Event::TurnEnded { outcome, more: false } => {
                self.entries.note_outcome(&outcome);
                self.finish(outcome);
            }
            event => self.entries.apply(event),
        }
    }

    /// Ends a turn that the agent did not end itself.
    pub fn abandon(&mut self, outcome: Outcome) {
        for text in std::mem::take(&mut self.waiting) {
            self.push(Entry::User(text));
        }
        self.entries.note_outcome(&outcome);
        self.finish(outcome);
    }

    fn finish(&mut self, outcome: Outcome) {
        self.unseen = outcome != Outcome::Stopped
            && matches!(self.setup.purpose, Purpose::Task | Purpose::Explanation);
        self.worked = self.time();
        self.began = None;
        self.turns += 1;
        self.phase = Phase::Idle;
        self.outcome = Some(outcome);
        self.stored.outcome_changed();
    }

    /// Ends the turn that a restart cut short. Nothing runs again unasked, and what was waiting
    /// stays readable.
    pub(super) fn interrupt(&mut self) {
        self.entries.fail_running_steps();
        for text in std::mem::take(&mut self.waiting) {
            self.push(Entry::User(text));
        }
        self.push(Entry::Note("Interrupted: the server stopped.".into()));
        self.finish(Outcome::Stopped);
        self.entries.begin_turn();
    }
}
