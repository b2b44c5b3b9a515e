use super::*;
use crate::handoff::{Executor, Handoffs};
use crate::protocol::Route;
use crate::protocol::handoff::CheckState;

/// A hand-off in its host's own project, which has been lent once.
fn lent(all: &mut Handoffs) -> &mut Handoff {
    let brief = Brief {
        goal: "Greet".into(),
        criteria: "It greets".into(),
        check: Some("make test".into()),
        group: None,
        directory: "/here".into(),
        in_place: false,
    };
    let address = Address::shared("box".parse().unwrap());
    let mut hosting = Hosting::new(address, Some("/there".into()));
    hosting.begin_loan();
    let id = all.create(brief, Executor::Run(Route::of("pi")), Some(hosting)).unwrap();
    all.get_mut(id).unwrap()
}

fn hosting(handoff: &mut Handoff) -> &mut Hosting {
    handoff.hosting.as_mut().unwrap()
}

/// Of its present loan, with an attempt for each of the `checks`.
fn report(handoff: &Handoff, checks: &[CheckState]) -> Report {
    let attempt = |check: &CheckState| Attempt {
        run: RunState::Succeeded,
        check: *check,
        ..handoff.attempt.clone()
    };
    Report {
        terms: handoff.lender(0).unwrap().loan.terms,
        is_busy: false,
        from: 0,
        attempts: checks.iter().map(attempt).collect(),
        check: handoff.brief.check.clone(),
        prepared: true,
        probed: None,
        acceptance: Acceptance::Pending,
        destination: None,
        result: None,
        state: HostState::default(),
    }
}

#[test]
fn a_host_cannot_give_git_an_option_in_place_of_an_id() {
    let mut sent = serde_json::to_value(report(lent(&mut Handoffs::default()), &[])).unwrap();
    for (result, is_taken) in [("a".repeat(40), true), ("--output=/home/me/.profile".into(), false)]
    {
        sent["result"] = result.into();
        assert_eq!(serde_json::from_value::<Report>(sent.clone()).is_ok(), is_taken);
    }
}

#[test]
fn attempts_that_are_reported_again_after_a_lost_link_count_once() {
    use CheckState::{Failed, Passed, Running};
    let mut all = Handoffs::default();
    let handoff = lent(&mut all);
    for checks in [&[Failed, Running][..], &[Failed, Failed, Passed]] {
        handoff.take_report(report(handoff, checks));
        assert_eq!(handoff.attempts().map(|it| it.check).collect::<Vec<_>>(), checks);
    }
}

#[test]
fn a_verdict_is_not_shown_for_a_command_that_never_reached_the_host() {
    let mut all = Handoffs::default();
    let handoff = lent(&mut all);
    let passed = report(handoff, &[CheckState::Passed]);
    hosting(handoff).begin_loan();
    hosting(handoff).come_back();
    handoff.brief.check = Some("make lint".into());
    handoff.attempt.check = CheckState::Broken;
    let shown = |it: &Handoff| (it.brief.check.clone().unwrap(), it.attempt.check);

    handoff.take_answer(Some(passed.clone()));
    assert_eq!(shown(handoff), ("make lint".into(), CheckState::Broken));
    handoff.take_report(passed);
    assert_eq!(shown(handoff), ("make test".into(), CheckState::Passed));
}

#[test]
fn one_that_is_discarded_here_stays_so_until_its_twin_has_heard() {
    let mut all = Handoffs::default();
    let handoff = lent(&mut all);
    hosting(handoff).come_back();
    handoff.end_discard(true);
    handoff.take_answer(Some(report(handoff, &[CheckState::Passed])));
    assert!(handoff.acceptance == Acceptance::Discarded && handoff.has_spent_twin());
}
