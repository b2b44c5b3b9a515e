//! What scripts are told of races, and of how each route has done.

use serde::{Deserialize, Serialize};

use super::Route;
use super::handoff::{Acceptance, CheckState, HandoffId, RunState, Warning};
use super::run::Usage;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RaceId(pub u32);

/// One hand-off, as it compares with the others of its race.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RaceEntry {
    pub id: HandoffId,
    pub route: String,
    /// If not this machine.
    pub host: Option<String>,
    pub run: RunState,
    pub check: CheckState,
    /// Whether the check has passed on other files than an accept would give, if that is known.
    pub stale: Option<bool>,
    pub acceptance: Acceptance,
    /// It changed its check, or deleted or skipped tests.
    pub suspect: bool,
    pub warnings: Vec<Warning>,
    pub files: usize,
    pub added: usize,
    pub removed: usize,
    /// How long its executor has worked.
    pub seconds: f64,
    pub usage: Usage,
    /// Where the reviewers put it, from 1.
    pub place: Option<usize>,
    /// The letter that they knew it by.
    pub label: Option<String>,
    pub reasons: Vec<String>,
}

/// How a route has done in the hand-offs of one project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RouteRecord {
    pub project: String,
    pub route: Route,
    pub tried: usize,
    pub passed: usize,
    pub chosen: usize,
    /// Of the tries that it finished.
    pub median_seconds: Option<f64>,
}
