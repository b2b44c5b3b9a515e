//! Races: ordinary hand-offs that share a goal and a start, and are compared with each other.

mod ranking;
mod record;
pub mod review;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use ranking::{Effort, has_passed, is_suspect};
pub use record::Tries;
use review::Review;

use super::hosted::Hosting;
use super::{Brief, Executor, Handoff, Handoffs};
use crate::protocol::handoff::{Acceptance, CheckState, HandoffId};
use crate::protocol::race::RaceId;
use crate::protocol::report::State;
use crate::protocol::{Argument, Route};
use crate::store::{Contents, Database, Row, Table};
use crate::worktree::SharedStart;

/// All of them run at once, whatever `max_tasks` says.
pub const MAX_EXECUTORS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Race {
    pub id: RaceId,
    start: SharedStart,
    /// The others are to be stopped as soon as one has passed.
    pub stops_at_first_pass: bool,
    /// The last one that the user asked for.
    pub review: Option<Review>,
    /// The accepted hand-off that the user has been asked to keep alone.
    asked_about: Option<HandoffId>,
}

impl Row for Race {
    const KIND: &str = "race";
    const LAST_ID: &str = "last_race";
}

#[derive(Default)]
pub struct Races {
    all: Table<Race>,
    /// Those of the hand-offs that have been deleted.
    past: Tries,
}

impl Races {
    /// Gives each of the `handoffs` its race's start again.
    pub(super) fn load(contents: &mut Contents, handoffs: &mut Table<Handoff>) -> Result<Self> {
        let all = Table::<Race>::load(contents)?;
        let entries: Vec<_> = handoffs.iter().filter_map(|it| Some((it.id, it.race?))).collect();
        for (id, race) in entries {
            if let Some((handoff, race)) = handoffs.get_mut_unmarked(id.0).zip(all.get(race.0)) {
                handoff.start = race.start.clone();
            }
        }
        Ok(Self { all, past: Tries::load(contents)? })
    }

    /// It comes before the hand-offs are saved, since one of them may have taken its race's start.
    pub(super) fn save(&mut self, database: &mut Database, handoffs: &Table<Handoff>) {
        for race in handoffs.unsaved().filter_map(|id| handoffs.get(id)?.race) {
            self.all.get_mut(race.0);
        }
        self.all.save(database);
        self.past.save(database);
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Race> {
        self.all.iter()
    }

    pub fn get(&self, id: RaceId) -> Result<&Race> {
        self.all.get(id.0).context("there is no such race")
    }

    pub fn get_mut(&mut self, id: RaceId) -> Result<&mut Race> {
        self.all.get_mut(id.0).context("there is no such race")
    }
}

impl Handoffs {
    /// One hand-off for each route. The first step of each is [`super::Next::Prepare`].
    pub fn create_race(
        &mut self,
        brief: &Brief,
        routes: Vec<(Route, Option<Hosting>)>,
    ) -> Result<RaceId> {
        ensure!(
            routes.len() <= MAX_EXECUTORS,
            Argument::Rivals.error(format!("a race has at most {MAX_EXECUTORS} executors"))
        );
        let id = RaceId(self.races.all.next_id());
        let start = SharedStart::default();
        for (route, hosting) in routes {
            let member = self.create(brief.clone(), Executor::Run(route), hosting)?;
            let member = self.get_mut(member)?;
            member.race = Some(id);
            member.start = start.clone();
        }
        let race = Race { id, start, stops_at_first_pass: false, review: None, asked_about: None };
        self.races.all.add(race);
        Ok(id)
    }

    /// The race that a hand-off is in.
    pub fn race_of(&self, id: HandoffId) -> Result<RaceId> {
        self.get(id)?.race.with_context(|| format!("hand-off {id} is in no race"))
    }

    /// In the order of their ids.
    pub fn members(&self, race: RaceId) -> impl Iterator<Item = &Handoff> {
        self.iter().filter(move |handoff| handoff.race == Some(race))
    }

    /// The others of its race that are neither accepted nor discarded.
    pub fn open_rivals(&self, id: HandoffId) -> Result<Vec<HandoffId>> {
        let is_open_rival = |it: &&Handoff| it.id != id && it.acceptance == Acceptance::Pending;
        Ok(self.members(self.race_of(id)?).filter(is_open_rival).map(|it| it.id).collect())
    }

    /// One state for a race, and a few words such as `2 of 4 passed`.
    pub fn race_status(&self, race: RaceId) -> (State, String) {
        let count = |holds: fn(&Handoff) -> bool| self.members(race).filter(|it| holds(it)).count();
        let all = count(|_| true);
        let passed = count(has_passed);
        let awaits_approval = |it: &Handoff| {
            it.acceptance == Acceptance::Pending && it.attempt.check == CheckState::NeedsApproval
        };
        let is_reviewed = |race: &Race| race.review.as_ref().is_some_and(Review::is_under_way);
        match (self.winner(race), count(|it| it.attempt.is_busy())) {
            (_, busy @ 1..) => {
                (State::Working, format!("{busy} of {all} at work, {passed} passed"))
            }
            _ if self.races.get(race).is_ok_and(is_reviewed) => (State::Working, "ranking".into()),
            (Some(winner), _) => (State::Done, format!("accepted {}", winner.attempt.executor)),
            _ if count(|it| it.acceptance == Acceptance::Pending) == 0 => {
                (State::Idle, "discarded".into())
            }
            _ if count(|it| it.brief.check.is_some()) == 0 => (State::Done, "ended".into()),
            _ if passed == 0 && count(awaits_approval) > 0 => {
                (State::Blocked, "check needs approval".into())
            }
            _ if passed == 0 => (State::Error, "none passed".into()),
            _ => (State::Done, format!("{passed} of {all} passed")),
        }
    }

    pub fn winner(&self, race: RaceId) -> Option<&Handoff> {
        self.members(race).find(|handoff| handoff.acceptance == Acceptance::Accepted)
    }

    /// The hand-offs to stop because another has passed. That happens once, so that the user can
    /// set them going again.
    pub fn take_outrun(&mut self) -> Vec<HandoffId> {
        let counts = |it: &Handoff| it.acceptance != Acceptance::Discarded && has_passed(it);
        let is_decided =
            |race: &&Race| race.stops_at_first_pass && self.members(race.id).any(counts);
        let decided: Vec<RaceId> = self.races.iter().filter(is_decided).map(|it| it.id).collect();
        for race in self.races.all.filter_mut(|race| decided.contains(&race.id)) {
            race.stops_at_first_pass = false;
        }
        let members = decided.iter().flat_map(|race| self.members(*race));
        members.filter(|it| it.attempt.is_busy()).map(|it| it.id).collect()
    }

    /// The hand-offs of races that have been accepted since the last call.
    pub fn take_winners(&mut self) -> Vec<HandoffId> {
        let changed = self.races.iter().filter_map(|race| {
            let winner = self.winner(race.id).map(|winner| winner.id);
            (winner != race.asked_about).then_some((race.id, winner))
        });
        let changed: Vec<_> = changed.collect();
        for (id, winner) in &changed {
            self.races.get_mut(*id).into_iter().for_each(|race| race.asked_about = *winner);
        }
        changed.into_iter().filter_map(|(_, winner)| winner).collect()
    }

    /// Forgets a race that has no hand-off left, and says whether it did.
    pub fn forget_race_if_empty(&mut self, race: RaceId) -> bool {
        self.members(race).next().is_none() && self.races.all.remove(race.0).is_some()
    }
}
