//! Work that was taken on.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Check, Millis, Origin, Resource, Sender, Strength, Thread};
use crate::protocol::run::Permission;
use crate::superagent::language::Language;

/// What a Ticket may do. It is fixed when the Ticket is made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mandate {
    pub sender: Sender,
    pub strength: Strength,
    /// The rule that covers inferred work.
    pub rule: Option<String>,
    pub policy: u64,
    pub origin: Option<Origin>,
    /// A worktree of the origin, or else an empty folder.
    pub worktree: bool,
    pub permission: Permission,
    pub reply_to: Thread,
    pub budget: Effort,
    #[serde(default)]
    pub resources: Vec<Resource>,
}

impl Mandate {
    pub fn is_hosted(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.hosted.is_some())
    }

    /// Whether it may change anything at its source, beyond replying.
    pub fn may_write(&self) -> bool {
        self.strength == Strength::Explicit && self.permission != Permission::ReadOnly
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub millis: Millis,
    pub turns: u32,
    pub dollars: f64,
    /// Those whose cost the agent did not report. As a budget, 0 sets no limit.
    #[serde(default)]
    pub tokens: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub id: u64,
    /// The Ticket whose directory and conversation it has: itself, or one that it carries on.
    pub home: u64,
    pub title: String,
    pub skill: Option<String>,
    pub mandate: Mandate,
    pub stage: Stage,
    /// The result, the question, or why it is at this stage.
    pub note: String,
    pub subscriptions: Vec<Subscription>,
    pub inputs: Vec<Input>,
    /// A report that counts once its Worker has gone, and its changes have been checked.
    pub report: Option<Report>,
    pub site: Option<Site>,
    pub conversation: Option<String>,
    pub spent: Effort,
    /// By the Watchdog, since a person last spoke.
    pub resumes: u32,
    pub not_before: Millis,
    /// Its directory and its conversation are to be freed.
    pub releasing: bool,
    /// Also when it was taken up again after it had ended.
    pub created: Millis,
    /// The Thread of its pull request.
    #[serde(default)]
    pub proposal: Option<Thread>,
    /// How often a failed check has sent it back to work, since a person last spoke.
    #[serde(default)]
    pub rechecks: u32,
    /// The source's key of the message that asked for it.
    #[serde(default)]
    pub request: String,
    #[serde(default)]
    pub language: Language,
    /// What it has made at its source, which is its own to use.
    #[serde(default)]
    pub made: Vec<Resource>,
    #[serde(default)]
    pub check: Check,
    /// It has been made to wait for a spent plan, and has taken no step since.
    #[serde(default)]
    pub is_limited: bool,
    #[serde(default)]
    pub files: Files,
}

/// The state of a Ticket's directory and conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Files {
    #[default]
    InUse,
    /// The Ticket ended then, and can be taken up again where it left off.
    KeptSince(Millis),
    /// They are freed, or belong to a Ticket that carries this one on.
    Gone,
}

impl Ticket {
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.mandate.resources.iter().chain(&self.made)
    }

    pub fn owns(&self, thread: &Thread) -> bool {
        self.subscriptions.iter().any(|it| it.thread == *thread && !it.context_only)
    }

    pub fn follows(&self, thread: &Thread) -> bool {
        self.subscriptions.iter().any(|it| it.thread == *thread)
    }

    /// Which budget is used up, if any.
    pub fn exhausted(&self) -> Option<String> {
        let turns = self.mandate.budget.turns;
        let has_no_turn = self.spent.turns >= turns;
        let no_turn = || has_no_turn.then(|| format!("its budget of {turns} turns is spent"));
        self.overspent().or_else(no_turn)
    }

    /// The same, less the turns, whose last one may be finished.
    pub fn overspent(&self) -> Option<String> {
        let (spent, budget) = (self.spent, self.mandate.budget);
        if spent.millis >= budget.millis {
            Some(format!("its budget of {} minutes is spent", budget.millis / 60_000))
        } else if spent.dollars >= budget.dollars {
            Some(format!("its budget of ${:.2} is spent", budget.dollars))
        } else if (1..=spent.tokens).contains(&budget.tokens) {
            Some(format!("its budget of {} tokens is spent", budget.tokens))
        } else {
            None
        }
    }

    /// Whether it may change a repository's files.
    pub fn can_have_changes(&self) -> bool {
        self.mandate.worktree && self.mandate.permission != Permission::ReadOnly
    }

    /// Whether its Worker has called changes done that have yet to be checked.
    pub fn awaits_check(&self) -> bool {
        self.can_have_changes() && self.report.as_ref().is_some_and(|it| it.state == Reported::Done)
    }

    pub fn awaits_reset(&self) -> bool {
        self.is_limited && self.stage == Stage::Queued
    }

    /// Its check, at the stages in which the verdict is about its files.
    pub fn current_check(&self) -> Option<&Check> {
        matches!(self.stage, Stage::Review | Stage::Submitted | Stage::Done).then_some(&self.check)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Queued,
    Working,
    /// The Worker has asked something.
    Question,
    /// The Worker or the Watchdog has given up.
    Stuck,
    /// Its changes wait in its worktree.
    Review,
    /// Its changes are in a pull request, or on their way to one.
    Submitted,
    TakenOver,
    Done,
    Stopped,
}

impl Stage {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Done | Self::Stopped)
    }

    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Working)
    }

    pub fn needs_you(self) -> bool {
        matches!(self, Self::Question | Self::Stuck | Self::Review)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TakenOver => formatter.pad("taken over"),
            other => formatter.pad(&format!("{other:?}").to_lowercase()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub thread: Thread,
    /// Nothing said there is a follow-up.
    pub context_only: bool,
}

/// Where a Worker works, and on which route.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub directory: PathBuf,
    pub route: crate::protocol::Route,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub said: Said,
    pub progress: Progress,
}

/// The numbers are Triggers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Request(u64),
    FollowUp(u64),
    /// It goes along with other input, and never causes a turn.
    Context(u64),
    /// From the engine.
    Note(String),
}

impl Said {
    /// The Trigger, if it is one that the Worker must act on.
    pub fn directive(&self) -> Option<u64> {
        if let Self::Request(id) | Self::FollowUp(id) = self { Some(*id) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Waiting,
    /// If its turn is cut short, it is delivered again.
    Delivered,
    Read,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub state: Reported,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reported {
    Progress,
    /// The answer to a follow-up, while the work goes on.
    Answer,
    Done,
    Question,
    Failed,
    /// The person withdrew the request.
    Dropped,
}
