use super::*;
use crate::protocol::{Route, RunId};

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

fn agent(name: &str) -> Executor {
    Executor::Run(Route::of(name))
}

fn begun(all: &mut Handoffs) -> &mut Handoff {
    let id = all.create(brief(), agent("pi")).unwrap();
    let handoff = all.get_mut(id).unwrap();
    assert_eq!(handoff.ready(), Next::Execute);
    handoff.attempt.task = Some(RunId(1));
    handoff
}

fn fail_check(handoff: &mut Handoff, returns: usize) -> Next {
    assert_eq!(handoff.run_ended(RunState::Succeeded, "All done".into(), true), Next::Check);
    handoff.attempt.output = "```\nexpected hello".into();
    handoff.check_ended(Some("exit status 2".into()), returns)
}

#[test]
fn a_failed_check_goes_back_a_set_number_of_times_after_each_rework() {
    let mut all = Handoffs::default();
    let handoff = begun(&mut all);
    for _ in 0..2 {
        assert_eq!(
            [(); 3].map(|()| fail_check(handoff, 2)),
            [Next::Execute, Next::Execute, Next::Rest]
        );
        assert_eq!((handoff.standing().1, handoff.unseen), ("check failed", true));
        assert_eq!(handoff.rework("Try again", None).unwrap(), Next::Execute);
    }
    assert_eq!((handoff.earlier.len(), handoff.attempt.task), (6, Some(RunId(1))));
}

#[test]
fn only_a_new_executor_is_told_everything() {
    let mut all = Handoffs::default();
    let handoff = begun(&mut all);
    fail_check(handoff, 0);
    handoff.rework("First note", None).unwrap();
    let prompt = handoff.prompt();
    assert!(
        prompt.contains("````\n```\nexpected hello\n````") && !prompt.contains("Add a greeting")
    );
    fail_check(handoff, 0);
    handoff.rework("Second note", Some(agent("codex"))).unwrap();
    assert_eq!(handoff.attempt.task, None);
    for part in
        ["Add a greeting", "says hello", "make test", "All done", "status 2", "First", "Second"]
    {
        assert!(handoff.prompt().contains(part), "{part}");
    }
}

#[test]
fn a_check_follows_only_a_finished_run_and_unconfined_only_on_request() {
    let mut all = Handoffs::default();
    let handoff = begun(&mut all);
    assert!(handoff.rework("Too early", None).is_err());
    assert_eq!(handoff.run_ended(RunState::Failed, "401".into(), true), Next::Rest);
    assert_eq!(handoff.attempt.check, CheckState::Pending);
    handoff.rework("Again", None).unwrap();
    assert!(handoff.prompt().contains("Add a greeting"));
    assert_eq!(handoff.run_ended(RunState::Succeeded, String::new(), false), Next::Rest);
    assert_eq!(handoff.attempt.check, CheckState::NeedsApproval);
}

#[test]
fn empty_and_oversized_text_is_refused() {
    let mut all = Handoffs::default();
    let mut refusal = |brief| all.create(brief, agent("pi")).unwrap_err().to_string();
    assert_eq!(
        refusal(Brief { criteria: " \n".into(), ..brief() }),
        "the criteria cannot be empty"
    );
    assert!(refusal(Brief { goal: "x".repeat(MAX_TEXT + 1), ..brief() }).contains("200 KiB"));
}

#[test]
fn notes_are_sent_again_until_a_turn_with_them_has_finished() {
    let mut all = Handoffs::default();
    let handoff = begun(&mut all);
    fail_check(handoff, 0);
    handoff.rework("First note", None).unwrap();
    handoff.halt(RunState::Stopped);
    handoff.rework("Go on", None).unwrap();
    assert!(handoff.prompt().contains("First note"));
    fail_check(handoff, 0);
    handoff.rework("Last note", None).unwrap();
    assert!(!handoff.prompt().contains("First note"));
}
