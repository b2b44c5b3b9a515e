//! One turn of an executor, and the check that followed it.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Brief;
use crate::git::Oid;
use crate::protocol::handoff::{CheckState, RunState, Warning};
use crate::protocol::{PaneId, Route, TaskId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Executor {
    Run(Route),
    Pane(PaneId),
}

impl fmt::Display for Executor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(route) => route.fmt(formatter),
            Self::Pane(id) => write!(formatter, "pane {id}"),
        }
    }
}

/// Why the executor was set to work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Goal,
    /// The last check failed.
    Check,
    Notes(String),
    /// The user wrote to its run.
    Message,
    /// The user's newer files were merged in, with conflicts in these. With none, only the check runs.
    Update(Vec<PathBuf>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub executor: Executor,
    pub reason: Reason,
    /// The conversation of a headless executor.
    pub task: Option<TaskId>,
    pub run: RunState,
    /// The executor's last reply, or why there is none.
    pub report: String,
    pub check: CheckState,
    /// Why it failed or is broken, such as `exit status 1`.
    pub check_cause: Option<String>,
    /// What the user can do about a broken check.
    pub check_remedy: Option<String>,
    /// About the work's changes.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// Of the check; before the run, of the setup command.
    pub output: String,
    /// The files as the check left them.
    pub checked: Option<Oid>,
}

impl Attempt {
    pub(super) fn new(executor: Executor, reason: Reason, brief: &Brief) -> Self {
        Self {
            executor,
            reason,
            task: None,
            run: RunState::Preparing,
            report: String::new(),
            check: if brief.check.is_some() { CheckState::Pending } else { CheckState::None },
            check_cause: None,
            check_remedy: None,
            warnings: Vec::new(),
            output: String::new(),
            checked: None,
        }
    }

    pub(super) fn why_broken(&self) -> Option<String> {
        let (cause, remedy) = self.check_cause.as_ref().zip(self.check_remedy.as_ref())?;
        Some(format!("The check is broken: {cause}. {remedy}."))
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.run, RunState::Preparing | RunState::Queued | RunState::Running)
            || self.check == CheckState::Running
    }
}
