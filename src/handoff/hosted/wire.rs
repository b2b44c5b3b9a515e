//! What a session and the superterm on a host say to each other, beyond ordinary commands.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::handoff::verdict::Probed;
use crate::handoff::{Attempt, Brief, Destination};
use crate::protocol::handoff::{Acceptance, CheckState, Clash, HandoffId};
use crate::protocol::race::RaceId;
use crate::protocol::run::Usage;

/// Each says what it is answered with.
#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Nothing. The session there learns that it works for another, and may end when it is idle.
    Greet,
    /// The route that a hand-off there has by default.
    DefaultRoute,
    /// Nothing. A loan that has come before is not taken again.
    Lend(Box<Loan>),
    /// A [`Report`] with the attempts from this one on, or nothing if there is no such twin.
    Report { id: HandoffId, from: usize },
    /// The twin's `Changes`.
    Changes { id: HandoffId },
    /// Nothing. The step that the executor asks about is allowed or denied.
    Answer { id: HandoffId, approval: u64, allow: bool },
    /// The directory for a pane in this worktree, which is made and prepared if need be.
    OpenWorktree { directory: PathBuf, name: String },
    /// The `Changes` of the worktree at this path and its [`HostWorktree`], or nothing if it is none.
    ReviewWorktree { path: PathBuf },
}

/// What a review shows of a pane's worktree on a host.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct HostWorktree {
    pub branch: String,
    /// The checkout there that an accept changes.
    pub origin: String,
    /// The command of its last check, and how that ended.
    pub checked: Option<(String, CheckState)>,
}

/// A hand-off for the host to take as far as it goes without the user. Its last attempt says
/// whether the executor or the check comes first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Loan {
    pub id: HandoffId,
    pub terms: LoanTerms,
    /// Its directory is the host's, or with a parcel, the way down from the project's top.
    pub brief: Brief,
    pub earlier: Vec<Attempt>,
    pub attempt: Attempt,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoanTerms {
    /// Rises with each loan of one hand-off.
    pub number: u64,
    pub race: Option<RaceId>,
    /// How often in a row a failed check goes back to the executor.
    pub returns: usize,
    /// The user has asked for the check, so it runs even where nothing confines it.
    pub is_check_approved: bool,
    /// None if the project is the host's own.
    pub parcel: Option<Parcel>,
}

/// Files of a project from another machine, in a repository of ours on the host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Parcel {
    pub repository: PathBuf,
    /// What the work is measured from.
    pub base: Oid,
    /// A commit after `base`, with the work so far.
    pub files: Oid,
}

/// How a twin stands. The host wrote all of it, so it is only ever shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub terms: LoanTerms,
    pub is_busy: bool,
    /// How many attempts come before these.
    pub from: usize,
    pub attempts: Vec<Attempt>,
    /// The command that its verdicts are of.
    pub check: Option<String>,
    pub prepared: bool,
    pub probed: Option<Probed>,
    pub acceptance: Acceptance,
    pub destination: Option<Destination>,
    /// With a parcel, the commit with its files once it is at rest.
    pub result: Option<Oid>,
    pub state: HostState,
}

/// What is known of a twin beyond its attempts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HostState {
    /// It is accepted or discarded there.
    #[serde(default)]
    pub is_closed: bool,
    pub directory: Option<String>,
    pub branch: Option<String>,
    #[serde(default)]
    pub published: Option<String>,
    pub stale: Option<bool>,
    pub conflicts: Vec<String>,
    pub conflicts_with: Vec<Clash>,
    /// What its executors have spent.
    pub time: Duration,
    pub usage: Usage,
    /// The executor's latest steps, a line each.
    pub steps: Vec<String>,
    /// The step that waits for an approval, with that one's number.
    pub asks: Option<(u64, String)>,
}
