//! What follows from a check's verdict.

use super::*;

fn ran(verdict: CheckVerdict) -> Option<Checked> {
    let (command, output) = (Some("make test".into()), "2 != 3".into());
    Some(Checked {
        undone: vec!["A hook in /home/me was undone.".into()],
        command,
        verdict: Some(verdict),
        output,
        warnings: vec!["Beware.".into()],
    })
}

#[test]
fn the_router_can_reword_a_report_but_not_its_verdict() {
    let broken = CheckVerdict::Broken { cause: "no /home/me/tool".into(), remedy: "Add it".into() };
    for (checked, kind, verdict) in [
        (ran(CheckVerdict::Passed), ReplyKind::Result, "The check passed: make test\nBeware."),
        (
            ran(CheckVerdict::Failed("why: no /home/me/file".into())),
            ReplyKind::Failure,
            "The check failed (why)",
        ),
        (ran(broken), ReplyKind::Result, "The work is untested, because its check could not run."),
        (Some(Checked::default()), ReplyKind::Result, "The work is untested, because the project"),
    ] {
        let mut engine = being_checked();
        assert_eq!(engine.replies().count(), 0);
        engine.checked(0, 1, checked, 0);
        engine.advance(0);
        engine.word_reply(1, Some("All is well.")).unwrap();
        let reply = sent(&mut engine, 0).remove(0);
        assert!(reply.text.starts_with(&format!("All is well.\n\n{verdict}")), "{}", reply.text);
        assert!(reply.kind == kind && reply.publishes && !reply.text.contains("/home"));
    }
}

#[test]
fn a_follow_up_waits_for_the_check_and_a_stop_ends_it() {
    let mut engine = being_checked();
    say(&mut engine, "ana", "issue", "and this");
    assert_eq!(for_workers(&mut engine, 0), []);
    engine.checked(0, 1, ran(CheckVerdict::Failed("why".into())), 1);
    let [Action::Launch { inputs, .. }] = &for_workers(&mut engine, 0)[..] else {
        panic!("no launch")
    };
    assert!(matches!(&inputs[..], [Said::FollowUp(2), Said::Note(it)] if it.contains("2 != 3")));

    let mut engine = being_checked();
    engine.stop(0, 1).unwrap();
    assert_eq!(for_workers(&mut engine, 0), [Action::End { ticket: 1 }]);
    engine.checked(0, 1, ran(CheckVerdict::Passed), 1);
    assert!(engine.replies().all(|reply| reply.kind == ReplyKind::Notice));
}

#[test]
fn a_pull_request_that_opens_at_a_retry_has_the_verdict_on_what_was_pushed() {
    let mut engine = being_checked();
    let command = Some("KEY=secret make".into());
    let checked = ran(CheckVerdict::Failed("why".into())).map(|it| Checked { command, ..it });
    engine.checked(0, 1, checked, 0);
    engine.advance(0);
    engine.router_finished(0, Ok(()));
    sent(&mut engine, 0);
    engine.delivered(0, 1, Ok(Receipt { opened: None, withheld: Some("refused".into()) }));
    engine.retry(0, 1).unwrap();
    launch(&mut engine, 0);
    finish(&mut engine, 1, Reported::Done);
    engine.advance(0);
    engine.checked(0, 1, None, 0);
    let verdict = engine.replies().next_back().unwrap().postscript.clone();
    assert_eq!(verdict.unwrap(), "The check failed (why)\nBeware.");
}
