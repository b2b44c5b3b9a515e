//! Hand-offs: a goal given to an executor, checked by superterm and accepted by the user. This is
//! their state and what follows from it; `flow` takes them through their stages.

mod acceptance;
mod attempt;
mod checking;
#[deny(clippy::disallowed_methods)]
mod flow;
mod prompt;
#[deny(clippy::disallowed_methods)]
mod queue;
#[deny(clippy::disallowed_methods)]
pub mod race;
mod review;
mod site;
mod steps;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use acceptance::Leftovers;
pub use attempt::{Attempt, Executor, Reason};
pub use flow::{Effect, Event, Flow, StopSignal, Workshop};
pub use queue::Job;
pub use review::{Review, Reviewed};
pub use site::{Accepted, Site};
pub use steps::{ScriptPlan, Step};
use verdict::{LastChecks, Probed};

use crate::git::Oid;
use crate::protocol::handoff::{
    Acceptance, AttemptInfo, CheckState, HandoffId, HandoffInfo, RunState, WarningKind,
};
use crate::protocol::race::RaceId;
use crate::protocol::report::State;
use crate::protocol::{Environment, ErrorKind, PaneId, title};
use crate::store::{Contents, Database, Row, Table};
use crate::worktree::SharedStart;

const LAST_CHECKS: &str = "last_checks";
/// Of a goal, criteria or notes. With a report and a check's output, a prompt stays under 1 MiB.
const MAX_TEXT: usize = 200 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub goal: String,
    pub criteria: String,
    pub check: Option<String>,
    /// The discussion that it came from.
    pub group: Option<String>,
    /// Where the user was.
    pub directory: PathBuf,
    /// Even in git, there is no worktree.
    pub in_place: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Handoff {
    pub id: HandoffId,
    pub brief: Brief,
    #[serde(default)]
    pub race: Option<RaceId>,
    /// What its worktree is to begin with. Its race stores it.
    #[serde(skip)]
    start: SharedStart,
    /// None until it has been made.
    pub site: Option<Site>,
    /// Whether the setup command has succeeded, or there is none.
    pub prepared: bool,
    /// Whether its check could run before the executor started. None if that is not known.
    pub probed: Option<Probed>,
    /// Oldest first.
    pub earlier: Vec<Attempt>,
    pub attempt: Attempt,
    pub acceptance: Acceptance,
    /// The files as last recorded, for when the worktree is gone.
    pub result: Option<Oid>,
    /// The files that kept the last accept from happening.
    pub conflicts: Vec<String>,
    /// What became of an accept or an undo that the end of the server cut short.
    #[serde(default)]
    pub recovery: Option<String>,
    /// It came to rest, and the user has not looked since.
    pub unseen: bool,
    /// It is being accepted, undone or discarded.
    #[serde(skip)]
    is_closing: bool,
    #[serde(skip)]
    at_work: Option<flow::AtWork>,
    /// That of its executor, its setup command and its check. A restart forgets it.
    #[serde(skip)]
    environment: Option<Environment>,
    /// The terminal that gave it the environment.
    #[serde(skip)]
    source: Option<PaneId>,
}

/// The stage that is to begin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Prepare,
    /// Look for what the check needs.
    Probe,
    Execute,
    Check,
    Rest,
}

impl Handoff {
    /// Its goal in a line.
    pub fn title(&self) -> &str {
        title::of(&self.brief.goal)
    }

    pub fn commit_message(&self) -> String {
        let title: String = self.title().chars().take(72).collect();
        let (number, executor) = (self.earlier.len() + 1, &self.attempt.executor);
        // A race's reviewers can read its branches, and must not learn the authors there.
        let author = if self.race.is_some() { String::new() } else { format!(", by {executor}") };
        format!("{title}\n\nHand-off {}, attempt {number}{author}.", self.id)
    }

    pub fn site(&self) -> Result<&Site> {
        self.site.as_ref().with_context(|| format!("hand-off {} has no work yet", self.id))
    }

    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.earlier.iter().chain([&self.attempt])
    }

    pub fn is_busy(&self) -> bool {
        self.attempt.is_busy() || self.is_closing
    }

    pub fn environment(&self) -> Option<&Environment> {
        self.environment.as_ref()
    }

    pub fn source(&self) -> Option<PaneId> {
        self.source
    }

    /// Gives it the environment of a terminal, or with no `source`, of a script.
    pub fn set_environment(&mut self, environment: Environment, source: Option<PaneId>) {
        self.environment = Some(environment);
        self.source = source.or(self.source);
    }

    /// Notes that the user has looked at it.
    pub fn mark_seen(&mut self) {
        self.unseen = false;
    }

    /// Whether it can be accepted, reworked, checked or discarded now.
    pub fn ensure_open(&self) -> Result<()> {
        let id = self.id;
        ensure!(self.acceptance == Acceptance::Pending, "hand-off {id} is {}", self.acceptance);
        ensure!(!self.is_busy(), "hand-off {id} is still at work; wait, or stop it");
        Ok(())
    }

    /// One state, and a few words, for its run, its check and its acceptance together.
    pub fn status(&self) -> (State, &'static str) {
        match (self.acceptance, self.attempt.run, self.attempt.check) {
            (Acceptance::Accepted, ..) => (State::Done, "accepted"),
            (Acceptance::Discarded, ..) => (State::Idle, "discarded"),
            (_, RunState::Preparing, _) => (State::Working, "preparing"),
            (_, RunState::Queued, _) => (State::Working, "queued"),
            (_, RunState::Running, _) => (State::Working, "working"),
            (.., CheckState::Running) => (State::Working, "checking"),
            _ if !self.conflicts.is_empty() => (State::Error, "conflicts"),
            (.., CheckState::NeedsApproval) => (State::Blocked, "check needs approval"),
            (.., CheckState::Failed) => (State::Error, "check failed"),
            (.., CheckState::Broken) => (State::Error, "check broken"),
            (_, RunState::Failed, _) => (State::Error, "run failed"),
            (_, RunState::Stopped, _) => (State::Idle, "stopped"),
            (_, RunState::Interrupted, _) => (State::Error, "interrupted"),
            (_, RunState::Succeeded, _) => match self.attempt.warnings.first() {
                Some(warning) => (State::Blocked, warning.kind.words()),
                None => (State::Done, "ready for review"),
            },
        }
    }

    /// Begins another attempt. The same executor goes on with its conversation.
    pub fn rework(&mut self, notes: &str, executor: Option<Executor>) -> Result<Next> {
        self.ensure_open()?;
        let reason = Reason::Notes(checked("the notes", notes)?);
        Ok(self.again(reason, executor.unwrap_or_else(|| self.attempt.executor.clone())))
    }

    /// Whether its run or its check was cut short.
    pub fn ensure_resumable(&self) -> Result<()> {
        self.ensure_open()?;
        let is_cut_short = match self.attempt.run {
            RunState::Succeeded => self.attempt.check == CheckState::Pending,
            run => matches!(run, RunState::Stopped | RunState::Interrupted),
        };
        ensure!(is_cut_short, "hand-off {} was neither stopped nor interrupted", self.id);
        Ok(())
    }

    /// Goes on with whichever was cut short.
    pub fn resume(&mut self) -> Result<Next> {
        self.ensure_resumable()?;
        match self.attempt.run {
            RunState::Succeeded => self.check_again(),
            _ if self.earlier.is_empty() => {
                Ok(self.again(Reason::Goal, self.attempt.executor.clone()))
            }
            _ => self.rework("You were cut short. Go on with the work.", None),
        }
    }

    /// The user wrote to the executor's run directly, so there is new work to check.
    fn followed_up(&mut self) {
        self.again(Reason::Message, self.attempt.executor.clone());
    }

    fn again(&mut self, reason: Reason, executor: Executor) -> Next {
        let mut attempt = Attempt::new(executor, reason, &self.brief);
        attempt.task = self.attempt.task.filter(|_| attempt.executor == self.attempt.executor);
        if attempt.reason == Reason::Check {
            // The user has had no occasion to see these.
            let undone = self.attempt.warnings.iter().filter(|it| it.kind == WarningKind::Undone);
            attempt.warnings.extend(undone.cloned());
        }
        self.earlier.push(std::mem::replace(&mut self.attempt, attempt));
        self.conflicts.clear();
        self.recovery = None;
        self.unseen = false;
        if self.prepared { self.ready() } else { Next::Prepare }
    }

    /// Its site is made and set up.
    pub fn ready(&mut self) -> Next {
        let was_prepared = std::mem::replace(&mut self.prepared, true);
        self.attempt.output.clear();
        if !was_prepared && self.brief.check.is_some() {
            return Next::Probe;
        }
        self.attempt.run = RunState::Queued;
        Next::Execute
    }

    /// `report` is the executor's last reply, or why there is none.
    pub fn run_ended(&mut self, run: RunState, report: String, can_confine: bool) -> Next {
        (self.attempt.run, self.attempt.report) = (run, report);
        if run != RunState::Succeeded || self.brief.check.is_none() {
            return self.rest();
        }
        if can_confine {
            return self.begin_check();
        }
        // The check runs code that the executor wrote.
        self.attempt.check = CheckState::NeedsApproval;
        self.rest()
    }

    /// Ends whichever step is under way. `how` is `Stopped` or `Interrupted`.
    pub fn halt(&mut self, how: RunState) {
        if self.attempt.check == CheckState::Running {
            self.attempt.check = CheckState::Pending;
        } else if self.attempt.is_busy() {
            self.attempt.run = how;
        } else {
            return;
        }
        self.unseen = how == RunState::Interrupted;
    }

    pub fn info(&self) -> HandoffInfo {
        let (brief, attempt) = (self.brief.clone(), self.attempt.clone());
        let describe = |attempt: &Attempt| AttemptInfo {
            executor: attempt.executor.to_string(),
            notes: if let Reason::Notes(notes) = &attempt.reason {
                Some(notes.clone())
            } else {
                None
            },
            run: attempt.run,
            check: attempt.check,
        };
        HandoffInfo {
            id: self.id,
            race: self.race,
            run: attempt.run,
            check: attempt.check,
            acceptance: self.acceptance,
            goal: brief.goal,
            criteria: brief.criteria,
            group: brief.group,
            executor: attempt.executor.to_string(),
            directory: self.site.as_ref().map(|site| site.directory.display().to_string()),
            branch: self.site.as_ref().and_then(|site| site.branch.clone()),
            report: attempt.report,
            check_command: brief.check,
            check_output: attempt.output,
            check_cause: attempt.check_cause,
            warnings: self.warnings(),
            conflicts: self.conflicts.clone(),
            recovery: self.recovery.clone(),
            attempts: self.attempts().map(describe).collect(),
        }
    }

    fn rest(&mut self) -> Next {
        self.unseen = self.attempt.run != RunState::Stopped;
        Next::Rest
    }
}

fn checked(what: &str, text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "{what} cannot be empty");
    ensure!(text.len() <= MAX_TEXT, "{what} cannot be longer than {} KiB", MAX_TEXT >> 10);
    Ok(text.trim().to_owned())
}

impl Row for Handoff {
    const KIND: &str = "handoff";
    const LAST_ID: &str = "last_handoff";
}

#[derive(Default)]
pub struct Handoffs {
    all: Table<Handoff>,
    last_checks: LastChecks,
    are_checks_unsaved: bool,
    effects: Vec<(HandoffId, Effect)>,
    pub upkeep: Upkeep,
    pub queue: queue::Queue,
    pub races: race::Races,
}

/// Work on worktrees that nobody waits for, and that some commands must not overtake.
#[derive(Default)]
pub struct Upkeep {
    /// Interrupted accepts are being finished or rolled back.
    pub is_recovering: bool,
    /// How many accepted hand-offs' worktrees are being removed.
    pub removals: usize,
}

fn missing(id: HandoffId) -> anyhow::Error {
    ErrorKind::Missing.error(format!("there is no hand-off {id}"))
}

impl Handoffs {
    /// What was under way is marked interrupted, and nothing starts again unasked.
    pub fn load(contents: &mut Contents) -> Result<Self> {
        let mut all = Table::<Handoff>::load(contents)?;
        all.filter_mut(Handoff::is_busy).for_each(|handoff| handoff.halt(RunState::Interrupted));
        let last_checks = contents.parts(LAST_CHECKS, 0)?.pop().unwrap_or_default();
        let races = race::Races::load(contents, &mut all)?;
        Ok(Self { all, races, last_checks, ..Self::default() })
    }

    pub fn save(&mut self, database: &mut Database) {
        self.races.save(database, &self.all);
        self.all.save(database);
        if std::mem::take(&mut self.are_checks_unsaved) {
            database.put(LAST_CHECKS, 0, &self.last_checks);
        }
    }

    pub fn last_checks(&self) -> &LastChecks {
        &self.last_checks
    }

    pub fn set_check(&mut self, id: HandoffId, command: &str) -> Result<()> {
        self.get_mut(id)?.set_check(command)?;
        self.remember_check(id);
        Ok(())
    }

    fn remember_check(&mut self, id: HandoffId) {
        if let Some(Handoff { brief, .. }) = self.all.get(id.0)
            && let Some(check) = &brief.check
        {
            self.last_checks.remember(&brief.directory, check);
            self.are_checks_unsaved = true;
        }
    }

    /// Its first step is [`Next::Prepare`].
    pub fn create(&mut self, brief: Brief, executor: Executor) -> Result<HandoffId> {
        let check = brief.check.as_deref().filter(|check| !check.trim().is_empty());
        let brief = Brief {
            goal: checked("the goal", &brief.goal)?,
            criteria: checked("the criteria", &brief.criteria)?,
            check: check.map(|check| checked("the check", check)).transpose()?,
            ..brief
        };
        let id = HandoffId(self.all.next_id());
        let handoff = Handoff {
            id,
            attempt: Attempt::new(executor, Reason::Goal, &brief),
            brief,
            race: None,
            start: SharedStart::default(),
            site: None,
            prepared: false,
            probed: None,
            earlier: Vec::new(),
            acceptance: Acceptance::Pending,
            result: None,
            conflicts: Vec::new(),
            recovery: None,
            unseen: false,
            is_closing: false,
            at_work: None,
            environment: None,
            source: None,
        };
        self.all.add(handoff);
        self.remember_check(id);
        Ok(id)
    }

    pub fn delete(&mut self, id: HandoffId) {
        self.all.remove(id.0);
    }

    pub fn get(&self, id: HandoffId) -> Result<&Handoff> {
        self.all.get(id.0).ok_or_else(|| missing(id))
    }

    pub fn get_mut(&mut self, id: HandoffId) -> Result<&mut Handoff> {
        self.all.get_mut(id.0).ok_or_else(|| missing(id))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Handoff> {
        self.all.iter()
    }
}
