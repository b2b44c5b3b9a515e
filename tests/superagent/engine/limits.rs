//! Spent plans, and time in which nothing could be done.

use superterm::protocol::run::{Cause, Failure};

use super::*;

const HOUR: Millis = 3_600_000;

#[test]
fn a_spent_plan_takes_no_resume_and_no_turn_and_its_tickets_go_on_at_the_reset() {
    let mut engine = working(|it| (it.resumes, it.slots) = (0, 1.try_into().unwrap()));
    accept(&mut engine, "u");
    let failure = Failure { resets_at: Some(5 * 3600), ..Failure::new(Cause::Quota, "spent", "") };
    engine.hear(0, 1, &Event::TurnEnded { outcome: Outcome::Failed(failure), more: false });
    assert_eq!(exit(&mut engine, 0, 1), Stage::Queued);
    let limit = engine.memory().limits.choose(0, Route::of("any"), None).unwrap_err();
    for ticket in [1, 2] {
        assert!(
            matches!(for_workers(&mut engine, 0).last(), Some(Action::Launch { ticket: id, .. }) if *id == ticket)
        );
        engine.launch_postponed(0, ticket, &limit);
    }
    assert_eq!(said(&engine, ReplyKind::Acknowledgement).len(), 2);
    assert!(engine.tickets().all(|it| it.awaits_reset() && it.spent == Effort::default()));
    assert_eq!((launch(&mut engine, HOUR), engine.deadline(HOUR)), (vec![], Some(limit.until)));
    assert_eq!(launch(&mut engine, limit.until), [1]);
}

#[test]
fn a_retry_tries_a_spent_plan_at_once() {
    let mut engine = engine(|_| {});
    accept(&mut engine, "t");
    engine.advance(0);
    engine.limit_route(0, Route::of("any"), &Failure::new(Cause::Quota, "no credit", ""));
    let limit = engine.memory().limits.choose(0, Route::of("any"), None).unwrap_err();
    engine.launch_postponed(0, 1, &limit);
    engine.retry(0, 1).unwrap();
    assert_eq!((launch(&mut engine, 0), engine.memory().limits.in_force(0).count()), (vec![1], 0));
}

#[test]
fn messages_outlast_a_router_whose_plan_is_spent_and_each_sender_is_told_once() {
    let mut engine = engine(|_| {});
    say(&mut engine, "ana", "a", "@one");
    for hours in 0..5 {
        assert!(engine.advance(hours * HOUR).iter().any(|it| matches!(it, Action::Assess(_))));
        engine.router_postponed((hours + 1) * HOUR);
        engine.advance(hours * HOUR);
    }
    say(&mut engine, "ana", "b", "@two");
    engine.advance(4 * HOUR);
    assert_eq!(engine.router_waits_until(4 * HOUR), Some(5 * HOUR));
    assert_eq!(said(&engine, ReplyKind::Acknowledgement).len(), 2);
    assert_eq!(
        engine.advance(5 * HOUR),
        [Action::Assess(Batch { triggers: vec![1, 2], drafts: vec![] })]
    );
}

#[test]
fn sleep_spends_neither_a_budget_nor_the_routers_time() {
    let mut engine = working(|_| {});
    say(&mut engine, "ana", "u", "@another");
    engine.advance(0);
    engine.slept(8 * HOUR);
    assert_eq!(engine.advance(8 * HOUR + 1000), []);
    assert_eq!(engine.up_to_date(8 * HOUR + 1000, engine.ticket(1).unwrap()).spent.millis, 1000);
}
