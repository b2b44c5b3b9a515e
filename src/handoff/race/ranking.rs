//! Which hand-off of a race is best.

use std::collections::BTreeSet;
use std::time::Duration;

use super::review::Placing;
use crate::handoff::{Attempt, Handoff, Handoffs};
use crate::protocol::handoff::{CheckState, RunState, WarningKind};
use crate::protocol::race::{RaceEntry, RaceId};
use crate::protocol::run::Usage;
use crate::task::Tasks;

/// What executors have spent.
#[derive(Default)]
pub struct Effort {
    pub time: Duration,
    pub usage: Usage,
}

/// From the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Passed,
    /// It is finished, and no check speaks for or against it.
    Untested,
    AtWork,
    Failed,
    /// Its run did not finish, or it changed nothing.
    NoResult,
}

impl Effort {
    pub fn of(handoff: &Handoff, tasks: &Tasks) -> Self {
        match &handoff.hosting {
            Some(hosting) => Self { time: hosting.state.time, usage: hosting.state.usage },
            None => Self::of_attempts(handoff.attempts(), tasks),
        }
    }

    /// Attempts that share a conversation count it once.
    pub fn of_attempts<'a>(attempts: impl Iterator<Item = &'a Attempt>, tasks: &Tasks) -> Self {
        let ids: BTreeSet<_> = attempts.filter_map(|attempt| attempt.task).collect();
        let mut effort = Self::default();
        for task in ids.into_iter().filter_map(|id| tasks.get(id).ok()) {
            effort.time += task.time();
            effort.usage += task.usage;
        }
        effort
    }
}

fn warns_of(attempt: &Attempt, kinds: &[WarningKind]) -> bool {
    attempt.warnings.iter().any(|warning| kinds.contains(&warning.kind))
}

fn weakens_check(attempt: &Attempt) -> bool {
    use WarningKind::{CheckChanged, TestsDeleted, TestsSkipped};
    warns_of(attempt, &[CheckChanged, TestsDeleted, TestsSkipped])
}

fn tier(attempt: &Attempt) -> Tier {
    match attempt.check {
        _ if attempt.is_busy() => Tier::AtWork,
        _ if warns_of(attempt, &[WarningKind::NoChange]) => Tier::NoResult,
        _ if warns_of(attempt, &[WarningKind::ConflictMarkers]) => Tier::Failed,
        // Work that was not compared with its check may have weakened it.
        CheckState::Passed if !warns_of(attempt, &[WarningKind::NotCompared]) => Tier::Passed,
        CheckState::Failed => Tier::Failed,
        _ if attempt.run == RunState::Succeeded => Tier::Untested,
        _ => Tier::NoResult,
    }
}

/// Whether it changed something, and passed a check that it left as it was.
pub(super) fn is_honest_pass(attempt: &Attempt) -> bool {
    tier(attempt) == Tier::Passed && !weakens_check(attempt)
}

/// Whether its present work is an honest pass.
pub fn has_passed(handoff: &Handoff) -> bool {
    is_honest_pass(&handoff.attempt)
}

/// Whether its work changed its check, or deleted or skipped tests. While it is at work again, what
/// was last seen of it counts.
pub fn is_suspect(handoff: &Handoff) -> bool {
    let was_inspected =
        |attempt: &&Attempt| attempt.run == RunState::Succeeded || weakens_check(attempt);
    handoff.attempts().rfind(was_inspected).is_some_and(weakens_check)
}

/// Whether reviewers are to rank it: it passed, or it finished and there is no check.
pub(super) fn is_reviewable(handoff: &Handoff) -> bool {
    let attempt = &handoff.attempt;
    let has_no_check = attempt.check == CheckState::None && tier(attempt) == Tier::Untested;
    has_passed(handoff) || has_no_check && !is_suspect(handoff)
}

impl Handoffs {
    /// Best first: honest work before suspect work, then by verdict, reviewers' place and time.
    /// Those at work keep their order, so that the rows stay still.
    pub fn ranked(&self, race: RaceId, tasks: &Tasks) -> Vec<&Handoff> {
        let mut members: Vec<_> = self.members(race).collect();
        members.sort_by_cached_key(|handoff| {
            let place = self.placing(handoff).map_or(usize::MAX, |(place, _)| place);
            let time = Effort::of(handoff, tasks).time;
            let time = Some(time).filter(|_| !handoff.attempt.is_busy());
            (is_suspect(handoff), tier(&handoff.attempt), place, time)
        });
        members
    }

    /// Where the reviewers put its present work, from 1.
    pub fn placing(&self, handoff: &Handoff) -> Option<(usize, &Placing)> {
        self.races.get(handoff.race?).ok()?.review.as_ref()?.placing(handoff)
    }

    /// Its size is left at nothing, since that has to be read from git.
    pub fn standing(&self, handoff: &Handoff, tasks: &Tasks) -> RaceEntry {
        let Effort { time, usage } = Effort::of(handoff, tasks);
        let placing = self.placing(handoff);
        RaceEntry {
            id: handoff.id,
            route: handoff.attempt.executor.to_string(),
            host: handoff.hosting.as_ref().map(|hosting| hosting.address.host.to_string()),
            run: handoff.attempt.run,
            check: handoff.attempt.check,
            stale: self.is_stale(handoff),
            acceptance: handoff.acceptance,
            suspect: is_suspect(handoff),
            warnings: handoff.warnings(),
            files: 0,
            added: 0,
            removed: 0,
            seconds: time.as_millis() as f64 / 1000.0,
            usage,
            place: placing.map(|(place, _)| place),
            label: placing.map(|(_, it)| it.label.clone()),
            reasons: placing.map(|(_, it)| it.reasons.clone()).unwrap_or_default(),
        }
    }
}
