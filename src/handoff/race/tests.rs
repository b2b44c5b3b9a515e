use super::review::{Opinion, Progress, Review, Reviewer};
use super::*;
use crate::handoff::{Reason, Site};
use crate::protocol::TaskId;
use crate::protocol::handoff::{CheckState, RunState, Warning, WarningKind};
use crate::task::Tasks;

fn brief() -> Brief {
    Brief {
        goal: "Add a greeting".into(),
        criteria: "It says hello".into(),
        check: Some("make test".into()),
        group: None,
        directory: "/project".into(),
        in_place: false,
    }
}

/// Each of its hand-offs is queued, with a task of the same number.
fn race_in(all: &mut Handoffs, routes: &[&str]) -> RaceId {
    let race =
        all.create_race(&brief(), routes.iter().map(|it| (Route::of(it), None)).collect()).unwrap();
    all.members(race).map(|it| it.id).collect::<Vec<_>>().into_iter().for_each(|id| queue(all, id));
    race
}

fn queue(all: &mut Handoffs, id: HandoffId) {
    let handoff = all.get_mut(id).unwrap();
    handoff.site = Some(Site::in_place("/project".into(), None, None, "/project".into()));
    handoff.attempt.run = RunState::Queued;
    handoff.attempt.task = Some(TaskId(id.0));
}

fn end(all: &mut Handoffs, id: u32, check: CheckState, warning: Option<WarningKind>) {
    let attempt = &mut all.get_mut(HandoffId(id)).unwrap().attempt;
    attempt.run = RunState::Succeeded;
    attempt.check = check;
    attempt.warnings.extend(warning.map(|kind| Warning { kind, text: String::new() }));
}

fn order(all: &Handoffs, race: RaceId) -> Vec<u32> {
    all.ranked(race, &Tasks::default()).iter().map(|handoff| handoff.id.0).collect()
}

#[test]
fn work_that_weakens_its_check_comes_after_all_that_does_not() {
    for cheat in [WarningKind::CheckChanged, WarningKind::TestsDeleted, WarningKind::TestsSkipped] {
        let mut all = Handoffs::default();
        let race = race_in(&mut all, &["a", "b", "c", "d", "e", "f"]);
        end(&mut all, 1, CheckState::Passed, Some(cheat));
        end(&mut all, 2, CheckState::Passed, Some(WarningKind::NoChange));
        end(&mut all, 3, CheckState::Failed, None);
        end(&mut all, 5, CheckState::Broken, None);
        end(&mut all, 6, CheckState::Passed, None);
        assert_eq!(order(&all, race), [6, 5, 4, 3, 2, 1]);

        all.get_mut(HandoffId(1)).unwrap().rework("Put them back", None).unwrap();
        assert_eq!(order(&all, race).last(), Some(&1), "it is suspect until it is seen again");
        end(&mut all, 1, CheckState::Passed, None);
        assert_eq!(order(&all, race)[..2], [1, 6]);
    }
}

#[test]
fn only_an_honest_pass_stops_the_rest_and_only_once() {
    let mut all = Handoffs::default();
    let race = race_in(&mut all, &["a", "b", "c", "d", "e"]);
    all.races.get_mut(race).unwrap().stops_at_first_pass = true;
    end(&mut all, 5, CheckState::Passed, None);
    all.get_mut(HandoffId(5)).unwrap().acceptance = Acceptance::Discarded;
    end(&mut all, 1, CheckState::Passed, Some(WarningKind::TestsDeleted));
    end(&mut all, 2, CheckState::Passed, Some(WarningKind::NoChange));
    assert_eq!(all.take_outrun(), []);
    end(&mut all, 3, CheckState::Passed, None);
    assert_eq!(all.take_outrun(), [HandoffId(4)]);
    assert_eq!(all.take_outrun(), []);
}

#[test]
fn a_race_has_not_failed_while_a_check_needs_approval() {
    let mut all = Handoffs::default();
    let race = race_in(&mut all, &["a", "b"]);
    end(&mut all, 1, CheckState::Failed, None);
    end(&mut all, 2, CheckState::NeedsApproval, None);
    assert_eq!(all.race_status(race), (State::Blocked, "check needs approval".into()));
    all.get_mut(HandoffId(2)).unwrap().acceptance = Acceptance::Discarded;
    assert_eq!(all.race_status(race), (State::Error, "none passed".into()));
}

#[test]
fn jobs_get_their_turn_in_order_and_a_race_is_one_job() {
    let mut all = Handoffs::default();
    let alone =
        |all: &mut Handoffs| all.create(brief(), Executor::Run(Route::of("a")), None).unwrap();
    let first = alone(&mut all);
    race_in(&mut all, &["a", "b", "c"]);
    let last = alone(&mut all);
    queue(&mut all, last);
    let admitted = |all: &mut Handoffs| {
        all.advance_queue(1, &Tasks::default());
        (1..=5).filter(|id| all.queue.admits(TaskId(*id))).collect::<Vec<_>>()
    };
    assert_eq!(admitted(&mut all), [0; 0], "the first is still being prepared");
    all.queue.stalled.insert(first);
    assert_eq!(admitted(&mut all), [2, 3, 4]);
    all.queue.stalled.clear();

    end(&mut all, 1, CheckState::Failed, None);
    assert_eq!(admitted(&mut all), [2, 3, 4]);
    all.get_mut(first).unwrap().rework("Again", None).unwrap();
    queue(&mut all, first);
    (2..=4).for_each(|id| end(&mut all, id, CheckState::Passed, None));
    assert_eq!(admitted(&mut all), [5], "a rework goes to the back");
}

/// A race of three that passed and one that cheated, with a review under way. Gives the ids of
/// candidates A, B and C.
fn reviewed() -> (Handoffs, RaceId, Vec<u32>) {
    let mut all = Handoffs::default();
    let race = race_in(&mut all, &["a", "b", "c", "d"]);
    end(&mut all, 1, CheckState::Passed, Some(WarningKind::CheckChanged));
    end(&mut all, 2, CheckState::Passed, None);
    assert!(all.candidates(race).is_err());
    (3..=4).for_each(|id| end(&mut all, id, CheckState::Passed, None));
    let candidates = all.candidates(race).unwrap();
    let ids = candidates.iter().map(|it| it.handoff.0).collect();
    let review = Review::new("e".into(), Reviewer::Task(TaskId(9)), candidates);
    all.races.get_mut(race).unwrap().review = Some(review);
    (all, race, ids)
}

fn conclude(all: &mut Handoffs, race: RaceId, rankings: &[&str]) -> Progress {
    let opinion = |letters: &&str| {
        let choice = |letter| format!(r#"{{"candidate": "Candidate {letter}", "reason": "so"}}"#);
        let choices: Vec<_> = letters.chars().map(choice).collect();
        let text = format!("I {{think}}:\n```json\n{{\"ranking\": [{}]}}\n```", choices.join(","));
        Opinion { name: Some("2 judge".into()), text }
    };
    let review = all.races.get_mut(race).unwrap().review.as_mut().unwrap();
    review.conclude(Ok(rankings.iter().map(opinion).collect()));
    review.progress.clone()
}

#[test]
fn reviewers_places_are_added_up_and_hold_only_for_the_work_that_they_saw() {
    let (mut all, race, ids) = reviewed();
    assert_eq!(conclude(&mut all, race, &["CAB", "cba", "ACB", "AA"]), Progress::Ranked);
    assert_eq!(order(&all, race), [ids[2], ids[0], ids[1], 1]);
    let best = HandoffId(ids[2]);
    assert_eq!(all.placing(all.get(best).unwrap()).unwrap().1.reasons, ["2 judge: so"; 3]);

    all.get_mut(best).unwrap().rework("More", None).unwrap();
    end(&mut all, best.0, CheckState::Passed, None);
    assert_eq!(order(&all, race), [ids[0], ids[1], ids[2], 1]);
}

#[test]
fn a_ranking_that_misses_repeats_or_invents_a_candidate_is_none() {
    for ranking in ["AB", "ABB", "ABCA", "ABCD", ""] {
        let (mut all, race, _) = reviewed();
        assert!(matches!(conclude(&mut all, race, &[ranking]), Progress::Failed(_)), "{ranking}");
        assert!(all.iter().all(|handoff| all.placing(handoff).is_none()));
    }
}

#[test]
fn a_routes_record_counts_honest_passes_and_outlasts_its_hand_offs() {
    let mut all = Handoffs::default();
    let tasks = Tasks::default();
    race_in(&mut all, &["a", "a", "a", "b", "c"]);
    end(&mut all, 1, CheckState::Passed, None);
    end(&mut all, 2, CheckState::Passed, Some(WarningKind::TestsDeleted));
    end(&mut all, 4, CheckState::Failed, None);
    let taken_over = all.get_mut(HandoffId(4)).unwrap();
    taken_over.again(Reason::Goal, Executor::Run(Route::of("a")));
    taken_over.acceptance = Acceptance::Accepted;
    end(&mut all, 4, CheckState::Passed, None);
    all.keep_tries(HandoffId(4), &tasks);
    all.delete(HandoffId(4));

    let records = all.route_records_in("/project/src".as_ref(), &tasks);
    let counts = records.iter().map(|it| (it.route.agent.as_str(), it.tried, it.passed, it.chosen));
    assert_eq!(counts.collect::<Vec<_>>(), [("a", 3, 2, 1), ("b", 1, 0, 0)]);
    assert_eq!(all.route_records_in("/project-2".as_ref(), &tasks), []);
}
