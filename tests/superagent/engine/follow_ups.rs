//! Messages to a Worker that is at work.

use superterm::protocol::run::{Cause, Failure};

use super::*;

#[test]
fn a_follow_up_is_acknowledged_at_once_and_never_ends_a_step() {
    let mut engine = working(|_| {});
    begin_step(&mut engine, "make");
    say(&mut engine, "ana", "t", "how is it going?");
    let [Action::Tell { inputs, .. }, Action::Send(told)] = &engine.advance(0)[..] else {
        panic!("it is not both told and acknowledged")
    };
    assert_eq!((&inputs[..], told.kind), (&[Said::FollowUp(2)][..], ReplyKind::Acknowledgement));
    engine.hear(0, 1, &Event::Steered);
    assert!(report(&mut engine, Reported::Done).is_err(), "it has not seen the follow-up");
    assert_eq!(engine.advance(30 * 60_000), []);
    end_step(&mut engine);
    report(&mut engine, Reported::Answer).unwrap();
    assert!(report(&mut engine, Reported::Answer).is_err(), "one answer for each");
    assert_eq!(said(&engine, ReplyKind::Answer), ["report"]);
    assert_eq!(finish(&mut engine, 1, Reported::Done), Stage::Done);
}

#[test]
fn a_worker_may_rest_while_its_command_runs_and_is_warned_before_a_report_ends_it() {
    let mut engine = working(|_| {});
    say(&mut engine, "ana", "t", "how is it going?");
    engine.advance(0);
    engine.hear(0, 1, &Event::Steered);
    engine.hear(0, 1, &Event::Background { running: 1, has_moved: true });
    end_turn(&mut engine, 1);
    assert_eq!(for_workers(&mut engine, 0), []);
    assert_eq!(said(&engine, ReplyKind::Answer), ["words"]);
    assert!(report(&mut engine, Reported::Done).unwrap_err().to_string().contains("still runs"));
    assert_eq!(finish(&mut engine, 1, Reported::Done), Stage::Done);
}

#[test]
fn a_turn_that_fails_on_a_follow_up_lets_the_command_finish() {
    let mut engine = working(|_| {});
    say(&mut engine, "ana", "t", "how is it going?");
    engine.advance(0);
    engine.hear(0, 1, &Event::Steered);
    engine.hear(0, 1, &Event::Background { running: 1, has_moved: true });
    let outcome = Outcome::Failed(Failure::new(Cause::Model, "overloaded", ""));
    engine.hear(0, 1, &Event::TurnEnded { outcome, more: false });
    assert_eq!(for_workers(&mut engine, 0), []);
    // A server that the Worker has left running holds nothing up.
    engine.hear(0, 1, &Event::Background { running: 1, has_moved: false });
    assert_eq!(for_workers(&mut engine, 0), [Action::End { ticket: 1 }]);
    assert_eq!(exit(&mut engine, 0, 1), Stage::Queued);
}

#[test]
fn a_link_makes_its_new_ticket_only_between_two_steps() {
    let mut engine = working(|_| {});
    begin_step(&mut engine, "make");
    let resources = vec![Resource { name: "plan".into(), grant: Grant::Linked }];
    engine.receive(0, Message { resources, ..message("ana", "t", "see") }).unwrap();
    assert_eq!(for_workers(&mut engine, 0), []);
    end_step(&mut engine);
    assert_eq!(for_workers(&mut engine, 0), [Action::End { ticket: 1 }]);
    exit(&mut engine, 0, 1);
    assert_eq!(launch(&mut engine, 0), [2]);
    assert_eq!(engine.ticket(2).unwrap().mandate.resources.len(), 1);
}

#[test]
fn waiting_is_no_loop() {
    for (commands, running, is_loop) in [
        (&["tail log"][..], 0, true),
        (&["tail log"], 1, false),
        (&["sleep 30"], 0, false),
        (&["sleep 30", "tail log"], 0, false),
    ] {
        let mut engine = working(|_| {});
        engine.hear(0, 1, &Event::Background { running, has_moved: false });
        for command in commands.iter().cycle().take(20) {
            begin_step(&mut engine, command);
            end_step(&mut engine);
        }
        assert_eq!(!engine.advance(0).is_empty(), is_loop, "{commands:?}");
    }
}

#[test]
fn a_follow_up_in_the_last_turn_is_read_under_a_new_mandate() {
    let mut engine = working(|it| it.turns = 1.try_into().unwrap());
    say(&mut engine, "ana", "t", "more");
    finish(&mut engine, 1, Reported::Done);
    assert_eq!(launch(&mut engine, 0), [2]);
    assert_eq!(said(&engine, ReplyKind::Result), ["report"]);
}
