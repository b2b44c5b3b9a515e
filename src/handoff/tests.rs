use super::verdict::Verdict;
use super::*;
use crate::protocol::{Route, TaskId};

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
    let id = all.create(brief(), agent("pi"), None).unwrap();
    let handoff = all.get_mut(id).unwrap();
    assert_eq!(handoff.ready(), Next::Probe);
    assert_eq!(handoff.probe_ended("make test", Some(Probed::Ready)), Next::Execute);
    handoff.attempt.task = Some(TaskId(1));
    handoff
}

fn fail_check(handoff: &mut Handoff, returns: usize) -> Next {
    assert_eq!(handoff.run_ended(RunState::Succeeded, "All done".into(), true), Next::Check);
    handoff.attempt.output = "```\nexpected hello".into();
    handoff.check_ended(Verdict::Failed("exit status 2".into()), returns)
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
        assert_eq!((handoff.status().1, handoff.unseen), ("check failed", true));
        assert_eq!(handoff.rework("Try again", None).unwrap(), Next::Execute);
    }
    assert_eq!((handoff.earlier.len(), handoff.attempt.task), (6, Some(TaskId(1))));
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
    let mut refusal = |brief| all.create(brief, agent("pi"), None).unwrap_err().to_string();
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

#[test]
fn a_broken_check_does_not_go_back_and_its_command_can_change_until_it_runs() {
    let mut all = Handoffs::default();
    let id = begun(&mut all).id;
    all.set_check(id, "make check").unwrap();
    assert_eq!(
        all.get_mut(id).unwrap().run_ended(RunState::Succeeded, "Done".into(), true),
        Next::Check
    );
    assert!(all.set_check(id, "true").unwrap_err().to_string().contains("is being checked"));

    let handoff = all.get_mut(id).unwrap();
    let broken =
        Verdict::Broken { cause: "`make` was not found".into(), remedy: "Install it".into() };
    assert_eq!(handoff.check_ended(broken, 2), Next::Rest);
    assert_eq!((handoff.status().1, handoff.earlier.len()), ("check broken", 0));
    assert_eq!(
        handoff.remarks(),
        [
            "The check is broken: `make` was not found. Install it. To change it: superterm handoff check 1 --command CMD"
        ]
    );
    handoff.rework("Add a farewell", None).unwrap();
    assert!(handoff.prompt().contains("could not run\n\n```\nmake check"));
    assert!(all.set_check(id, " ").unwrap_err().to_string().contains("cannot be empty"));
    assert_eq!(all.last_checks().propose("/project".as_ref()).as_deref(), Some("make check"));
}
