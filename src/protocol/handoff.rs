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
    /// It cannot be accepted until they are gone.
    ConflictMarkers,
    /// An update kept one side of a conflict that it could not mark.
    Unmerged,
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
            Self::ConflictMarkers => "has conflict markers",
            Self::Unmerged => "may undo your changes",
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
    /// Where the executor and the check run, if not on this machine.
    pub host: Option<String>,
    /// Why its host is not heard. The other fields are then as they were last known.
    pub link_lost: Option<String>,
    /// The step that its executor on a host wants approved.
    pub asks: Option<String>,
    pub directory: Option<String>,
    /// None if the work happens in place.
    pub branch: Option<String>,
    pub report: String,
    pub check_command: Option<String>,
    pub check_output: String,
    /// Why the check failed or is broken.
    pub check_cause: Option<String>,
    pub warnings: Vec<Warning>,
    /// Whether the check has passed on other files than an accept would give. None if the user's
    /// checkout does not answer.
    pub stale: Option<bool>,
    /// The files in which it conflicts with the user's.
    pub conflicts: Vec<String>,
    pub conflicts_with: Vec<Clash>,
    /// The user's commit that it has become.
    pub commit: Option<String>,
    /// What its last publish said: the branch, the remote and any pull request.
    #[serde(default)]
    pub published: Option<String>,
    /// What became of an accept or an undo that the end of the server cut short.
    #[serde(default)]
    pub recovery: Option<String>,
    /// Oldest first, the current one included.
    pub attempts: Vec<AttemptInfo>,
}

/// Other open work that a piece of work conflicts with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    /// If it is a hand-off of this session.
    pub handoff: Option<HandoffId>,
    pub worktree: String,
    pub files: Vec<String>,
}

impl fmt::Display for Clash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.handoff {
            Some(id) => write!(formatter, "#{id}"),
            None => self.worktree.fmt(formatter),
        }
    }
}

const NAMED_CLASHES: usize = 3;

/// What a piece of work conflicts with, as `your files, #2, fix-login`.
pub fn conflicts_in_brief(files: &[String], others: &[Clash]) -> String {
    let own = (!files.is_empty()).then(|| "your files".to_owned());
    let named = others.iter().take(NAMED_CLASHES).map(Clash::to_string);
    let named = own.into_iter().chain(named).collect::<Vec<_>>().join(", ");
    match others.len().saturating_sub(NAMED_CLASHES) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}

impl HandoffInfo {
    /// The run's state, for a list.
    pub fn run_in_brief(&self) -> String {
        match self.link_lost {
            Some(_) => "waiting for its host".into(),
            None => self.run.to_string(),
        }
    }

    /// The check's state with its warnings, for a list.
    pub fn check_in_brief(&self) -> String {
        let mut words: Vec<_> = self.warnings.iter().map(|warning| warning.kind.words()).collect();
        words.dedup();
        words.splice(..0, (self.stale == Some(true)).then_some("stale"));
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
        if self.stale == Some(true) {
            writeln!(formatter, "stale: the files have changed since the check")?;
        }
        for clash in &self.conflicts_with {
            writeln!(formatter, "conflicts with: {clash} in {}", clash.files.join(", "))?;
        }
        for warning in &self.warnings {
            writeln!(formatter, "warning: {}", warning.text)?;
        }
        writeln!(formatter, "executor: {executor}\nattempts: {}", self.attempts.len())?;
        for (name, value) in [
            ("host", &self.host),
            ("link lost", &self.link_lost),
            ("asks", &self.asks),
            ("directory", &self.directory),
            ("branch", &self.branch),
            ("commit", &self.commit),
            ("last publish", &self.published),
        ] {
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
    /// The state of its last `worktree check`.
    pub check: CheckState,
    /// Whether the user's files, or its own since that check, have changed. Like the rest, this is
    /// known only for the caller's project.
    pub stale: Option<bool>,
    pub conflicts: Vec<String>,
    pub conflicts_with: Vec<Clash>,
}
