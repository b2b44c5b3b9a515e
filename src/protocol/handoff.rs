//! What scripts are told of hand-offs and worktrees.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::PaneId;
use super::race::RaceId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HandoffId(pub u32);

impl fmt::Display for HandoffId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for HandoffId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Preparing,
    Queued,
    Running,
    Succeeded,
    Failed,
    Stopped,
    /// By the end of the server.
    Interrupted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    /// There is no check command.
    None,
    Pending,
    /// This system cannot confine it.
    NeedsApproval,
    Running,
    Passed,
    Failed,
    /// It could not run, or could not be made to test the work.
    Broken,
}

/// Something that the user should know beside a check's state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    /// The check is broken, or will be.
    CannotRun,
    NoChange,
    CheckChanged,
    TestsDeleted,
    TestsSkipped,
    /// Its worktree has ignored files or a repository that the user's checkout lacks.
    LeftOut,
    /// Git could not give the work's changes.
    NotCompared,
    /// The executor or the check left something for git to execute.
    Undone,
}

impl WarningKind {
    pub fn words(self) -> &'static str {
        match self {
            Self::CannotRun => "check cannot run",
            Self::NoChange => "changed no file",
            Self::CheckChanged => "changed its check",
            Self::TestsDeleted => "deleted tests",
            Self::TestsSkipped => "skips tests",
            Self::LeftOut => "has ignored files",
            Self::NotCompared => "not compared",
            Self::Undone => "changed git's files",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acceptance {
    Pending,
    Accepted,
    Discarded,
}

macro_rules! display_as_stored {
    ($($state:ty),*) => {$(
        impl fmt::Display for $state {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

display_as_stored!(RunState, CheckState, Acceptance);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HandoffInfo {
    pub id: HandoffId,
    /// The same for all that race each other.
    pub race: Option<RaceId>,
    pub run: RunState,
    pub check: CheckState,
    pub acceptance: Acceptance,
    pub goal: String,
    pub criteria: String,
    pub group: Option<String>,
    pub executor: String,
    pub directory: Option<String>,
    /// None if the work happens in place.
    pub branch: Option<String>,
    pub report: String,
    pub check_command: Option<String>,
    pub check_output: String,
    /// Why the check failed or is broken.
    pub check_cause: Option<String>,
    pub warnings: Vec<Warning>,
    pub conflicts: Vec<String>,
    /// What became of an accept or an undo that the end of the server cut short.
    #[serde(default)]
    pub recovery: Option<String>,
    /// Oldest first, the current one included.
    pub attempts: Vec<AttemptInfo>,
}

impl HandoffInfo {
    /// The check's state with its warnings, for a list.
    pub fn check_in_brief(&self) -> String {
        let mut words: Vec<_> = self.warnings.iter().map(|warning| warning.kind.words()).collect();
        words.dedup();
        words
            .retain(|it| self.check != CheckState::Broken || *it != WarningKind::CannotRun.words());
        if words.is_empty() {
            return self.check.to_string();
        }
        format!("{} ({})", self.check, words.join(", "))
    }
}

impl fmt::Display for HandoffInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run, check, acceptance, executor, .. } = self;
        writeln!(formatter, "run: {run}\ncheck: {check}\nacceptance: {acceptance}")?;
        for warning in &self.warnings {
            writeln!(formatter, "warning: {}", warning.text)?;
        }
        writeln!(formatter, "executor: {executor}\nattempts: {}", self.attempts.len())?;
        for (name, value) in [("directory", &self.directory), ("branch", &self.branch)] {
            value.iter().try_for_each(|value| writeln!(formatter, "{name}: {value}"))?;
        }
        let parts = [
            ("Conflicts", &self.conflicts.join("\n")),
            ("Recovery", &self.recovery.clone().unwrap_or_default()),
            ("Goal", &self.goal),
            ("Criteria", &self.criteria),
            ("Report", &self.report),
            ("Output", &self.check_output),
        ];
        let mut parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
        parts.try_for_each(|(name, text)| writeln!(formatter, "\n{name}:\n{text}"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptInfo {
    pub executor: String,
    pub notes: Option<String>,
    pub run: RunState,
    pub check: CheckState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorktreeInfo {
    pub name: String,
    pub branch: String,
    pub path: String,
    /// The checkout that it was made from.
    pub origin: String,
    /// Of this session.
    pub panes: Vec<PaneId>,
    pub handoff: Option<HandoffId>,
}
