//! Hand-offs: a goal given to an executor, checked by superterm and accepted by the user. This is
//! their state and what follows from it; `flow` takes them through their stages.

mod accept;
mod acceptance;
mod attempt;
mod checking;
mod errand;
#[deny(clippy::disallowed_methods)]
mod flow;
pub mod hosted;
mod judged;
mod prompt;
mod prospect;
mod publish;
#[deny(clippy::disallowed_methods)]
mod queue;
#[deny(clippy::disallowed_methods)]
pub mod race;
mod review;
mod site;
mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod updating;
pub mod verdict;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use accept::{Accepted, Accepting, Conflicts, Piece, Target, Terms, recognise, undo};
pub use acceptance::Leftovers;
pub use attempt::{Attempt, Executor, Reason};
pub use errand::Errand;
pub use flow::{Effect, Event, Flow, StopSignal, Workshop};
use hosted::{Contact, Hosting, LoanTerms, Report};
pub use judged::Judged;
pub use prompt::{check_briefing, request_to_mend};
pub use prospect::{Prospects, StopSwitch};
pub use publish::{Outgoing, Publication};
pub use queue::Job;
pub use review::{Read, Review, Reviewed};
pub use site::Site;
pub use steps::{ScriptPlan, Step, is_worktree_name};
pub use survey::Wish;
pub use updating::request_to_resolve;
use verdict::{LastChecks, Probed};

use crate::git::Oid;
use crate::protocol::handoff::{
    Acceptance, AttemptInfo, CheckState, HandoffId, HandoffInfo, RunState, WarningKind,
};
use crate::protocol::race::RaceId;
use crate::protocol::report::State;
use crate::protocol::{About, Argument, Environment, ErrorKind, PaneId, title};
use crate::store::{Contents, Database, Row, Table};
pub use crate::worktree::Destination;
use crate::worktree::SharedStart;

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
    /// If it works on a host.
    #[serde(default)]
    pub hosting: Option<Hosting>,
    /// If it is the twin of another machine's hand-off.
    #[serde(default)]
    loan: Option<LoanTerms>,
    /// Its worktree has been given the files of that loan.
    #[serde(default)]
    pub holds_parcel: bool,
    /// None until it has been made, and for good if it is in a host's own project.
    pub site: Option<Site>,
    /// Whether the setup command has succeeded, or there is none.
    pub prepared: bool,
    /// Whether its check could run before the executor started. None if that is not known.
    pub probed: Option<Probed>,
    /// Oldest first.
    pub earlier: Vec<Attempt>,
    pub attempt: Attempt,
    pub acceptance: Acceptance,
    /// Where it went once accepted, if not into the user's files alone.
    #[serde(default)]
    pub destination: Option<Destination>,
    /// What its last publish said: the branch, the remote and any pull request.
    #[serde(default)]
    published: Option<String>,
    /// The files as last recorded, for when the worktree is gone.
    pub result: Option<Oid>,
    /// The files that kept the last accept from happening.
    pub conflicts: Vec<String>,
    /// What became of an accept or an undo that the end of the server cut short.
    #[serde(default)]
    pub recovery: Option<String>,
    /// It came to rest, and the user has not looked since.
    pub unseen: bool,
    /// It is being accepted, updated, published, undone or discarded.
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
    fn new(id: HandoffId, brief: Brief, executor: Executor) -> Self {
        Self {
            id,
            attempt: Attempt::new(executor, Reason::Goal, &brief),
            brief,
            race: None,
            start: SharedStart::default(),
            hosting: None,
            loan: None,
            holds_parcel: false,
            site: None,
            prepared: false,
            probed: None,
            earlier: Vec::new(),
            acceptance: Acceptance::Pending,
            destination: None,
            published: None,
            result: None,
            conflicts: Vec::new(),
            recovery: None,
            unseen: false,
            is_closing: false,
            at_work: None,
            environment: None,
            source: None,
        }
    }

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

    /// Where its files are, on its host if the project is there.
    pub fn directory(&self) -> Option<String> {
        match self.on_hosts_project() {
            Some(hosting) => hosting.state.directory.clone(),
            None => Some(self.site.as_ref()?.directory.display().to_string()),
        }
    }

    /// None if the work happens in place.
    pub fn branch(&self) -> Option<&str> {
        match self.on_hosts_project() {
            Some(hosting) => hosting.state.branch.as_deref(),
            None => self.site.as_ref()?.branch.as_deref(),
        }
    }

    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.earlier.iter().chain([&self.attempt])
    }

    /// The executor's last reply that ended a turn, and so reports on the whole work.
    pub fn last_report(&self) -> &str {
        self.attempts().rfind(|it| it.run == RunState::Succeeded).map_or("", |it| &it.report)
    }

    /// Its site, if that is a worktree whose work is yet to be accepted or discarded.
    pub fn open_worktree(&self) -> Option<&Site> {
        let is_open = self.acceptance == Acceptance::Pending;
        self.site.as_ref().filter(|site| is_open && site.branch.is_some())
    }

    pub fn is_busy(&self) -> bool {
        self.attempt.is_busy() || self.is_closing || self.is_away()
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
        let away = self.hosting.as_ref().filter(|hosting| hosting.is_away);
        match (self.acceptance, self.attempt.run, self.attempt.check) {
            _ if away.is_some_and(|it| it.contact.needs_login) => (State::Blocked, "needs login"),
            _ if away.is_some_and(|it| it.contact.is_lost) => {
                (State::Working, "waiting for its host")
            }
            _ if away.is_some_and(|it| it.state.asks.is_some()) => {
                (State::Blocked, "needs approval")
            }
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
        let is_pane = matches!(executor, Some(Executor::Pane(_)));
        ensure!(
            !is_pane || self.hosting.is_none(),
            "hand-off {} works on a host, where no pane can take it over",
            self.id
        );
        let reason = Reason::Notes(checked("the notes", notes)?);
        Ok(self.again(reason, executor.unwrap_or_else(|| self.attempt.executor.clone())))
    }

    /// Whether its run or its check was cut short.
    pub fn ensure_resumable(&self) -> Result<()> {
        self.ensure_open()?;
        let is_cut_short = match self.attempt.run {
            RunState::Succeeded => self.attempt.check == CheckState::Pending,
            RunState::Failed => self.hosting.is_some(),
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
        // A twin is prepared for each loan, also one that is only for its check.
        if self.attempt.check == CheckState::Running {
            return Next::Check;
        }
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
        let contact = self.hosting.as_ref().map(|hosting| &hosting.contact);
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
            host: self.hosting.as_ref().map(|hosting| hosting.address.host.to_string()),
            link_lost: contact.filter(|it| it.is_lost).and_then(|it| it.notice.clone()),
            asks: self.hosting.as_ref().and_then(|it| Some(it.state.asks.as_ref()?.1.clone())),
            directory: self.directory(),
            branch: self.branch().map(Into::into),
            report: attempt.report,
            check_command: brief.check,
            check_output: attempt.output,
            check_cause: attempt.check_cause,
            warnings: self.warnings(),
            stale: None,
            conflicts: self.conflicts.clone(),
            conflicts_with: Vec::new(),
            commit: match &self.destination {
                Some(Destination::Commit(commit) | Destination::Branch { commit, .. }) => {
                    Some(commit.to_string())
                }
                Some(Destination::ByHand) | None => None,
            },
            published: self.last_publish().map(Into::into),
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
    /// Those of panes' worktrees and Tickets too.
    pub prospects: Prospects,
    pub surveys: survey::Surveys,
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
    /// Ends a session that works for another machine's, once that has long been silent.
    pub idle: Option<crate::daemon::Timer>,
}

fn missing(id: HandoffId) -> anyhow::Error {
    ErrorKind::Missing.error(format!("there is no hand-off {id}"))
}

impl Handoffs {
    /// What was under way is marked interrupted, and nothing starts again unasked.
    pub fn load(contents: &mut Contents) -> Result<Self> {
        let mut all = Table::<Handoff>::load(contents)?;
        all.filter_mut(|handoff| handoff.is_busy() && !handoff.is_away())
            .for_each(|handoff| handoff.halt(RunState::Interrupted));
        let last_checks = LastChecks::load(contents)?;
        let races = race::Races::load(contents, &mut all)?;
        Ok(Self { all, races, last_checks, ..Self::default() })
    }

    pub fn save(&mut self, database: &mut Database) {
        self.races.save(database, &self.all);
        self.all.save(database);
        if std::mem::take(&mut self.are_checks_unsaved) {
            self.last_checks.save(database);
        }
    }

    /// It stays the same for as long as no hand-off can have changed.
    pub fn revision(&self) -> u64 {
        self.all.revision()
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
        if let Some(Handoff { brief, .. }) =
            self.all.get(id.0).filter(|it| it.on_hosts_project().is_none())
            && let Some(check) = &brief.check
        {
            self.last_checks.remember(&brief.directory, check);
            self.are_checks_unsaved = true;
        }
    }

    /// Its first step is [`Next::Prepare`].
    pub fn create(
        &mut self,
        brief: Brief,
        executor: Executor,
        hosting: Option<Hosting>,
    ) -> Result<HandoffId> {
        let check = brief.check.as_deref().filter(|check| !check.trim().is_empty());
        let brief = Brief {
            goal: checked("the goal", &brief.goal).about(Argument::Goal)?,
            criteria: checked("the criteria", &brief.criteria).about(Argument::Criteria)?,
            check: check
                .map(|check| checked("the check", check))
                .transpose()
                .about(Argument::Check)?,
            ..brief
        };
        let id = HandoffId(self.all.next_id());
        let handoff = Handoff { hosting, ..Handoff::new(id, brief, executor) };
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

    /// That of a hand-off with a host. None of it is stored.
    pub fn contact(&mut self, id: HandoffId) -> Option<&mut Contact> {
        Some(&mut self.all.get_mut_unmarked(id.0)?.hosting.as_mut()?.contact)
    }

    /// The hand-off, if `report` changes nothing of it that has to be stored.
    pub fn unchanged_by(&mut self, id: HandoffId, report: &Report) -> Option<&mut Handoff> {
        self.all.get_mut_unmarked(id.0).filter(|handoff| !handoff.is_behind(report))
    }

    pub fn get_mut(&mut self, id: HandoffId) -> Result<&mut Handoff> {
        self.all.get_mut(id.0).ok_or_else(|| missing(id))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Handoff> {
        self.all.iter()
    }
}
