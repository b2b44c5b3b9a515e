//! The real CLIs as Router and Worker, against the scripted model.

use std::path::Path;

use crate::harness::{Bench, UNTESTED};
use crate::support::router::{report, route};
use crate::support::{Sandbox, Workbench, until};

fn a_request_becomes_a_change_and_a_question_leaves_its_build_running(cli: &str) {
    let bench = Bench::within(Workbench::within(Sandbox::new().with_agents())).in_git();
    bench.model().answer_with(route);
    bench.configure(&format!("[super]\nrouter = '{cli}'\nworker = '{cli}'\nidle_seconds = 0"));
    bench.run(&["super", "on"]);

    let request = format!("@@sh echo made > made.txt@@ {}", report("made it"));
    assert_eq!(bench.send(&["--wait", &request]), format!("Router: made it{UNTESTED}"));
    let ticket = bench.ticket(1, "review");
    let worktree = Path::new(ticket["directory"].as_str().unwrap());
    assert_eq!(bench.read(worktree.join("made.txt")), "made\n");
    assert!(!bench.project().join("made.txt").exists());
    assert_eq!((bench.replies().len(), bench.json(&["super", "tickets"]).len()), (1, 1));
    let wording = bench
        .model()
        .wait_for(|it| it.prompt().contains(r#""report":1"#) && !it.tools().is_empty());
    assert!(
        wording.mentions("You are the Router") && !wording.prompt().contains("You are the Router")
    );

    let build = "echo begun >> log; until rm go; do sleep 0.2; done 2>/dev/null; echo built >> log";
    bench.send(&["--ticket", "1", &format!("@@sh {build}@@")]);
    until("the command runs", || worktree.join("log").exists());
    let answer = r#"@@call report {"state": "answer", "text": "still building"}@@"#;
    let question = format!("how is it going? {answer} @@hold build@@");
    assert_eq!(bench.send(&["--wait", "--ticket", "1", &question]), "Router: still building");
    let heard = bench.model().wait_for(|request| request.mentions("how is it going?"));
    assert!(heard.mentions("made.txt"), "it is the same conversation");
    assert_eq!(bench.replies()[1]["kind"], "acknowledgement");
    bench.write(worktree.join("go"), "");
    until("the build has ended", || bench.read(worktree.join("log")) == "begun\nbuilt\n");
    bench.model().release("build");
    // A report that crosses this message, or the command's end, is refused once for each.
    bench.send(&[
        "--ticket",
        "1",
        &format!("{} @@say all is built@@", report("changed").repeat(3)),
    ]);
    bench.ticket(1, "review");

    bench.trust(worktree);
    bench.run(&["session", "start"]);
    let pane = bench.run(&["super", "take-over", "1"]);
    bench.see(&pane, "all is built");
    bench.ticket(1, "taken_over");
}

/// A Worker's whole job is often one turn, and this one never ends by itself.
fn a_budget_holds_within_a_turn(cli: &str) {
    let bench = Bench::within(Workbench::within(Sandbox::new().with_agents()));
    bench.model().answer_with(route);
    bench.configure(&format!("[super]\nrouter = 'pi'\nworker = '{cli}'"));
    bench.run(&["super", "on"]);
    let spend = "@@tokens 60000@@ @@sh echo one@@ @@sh echo two@@";
    let ask = r#"@@call report {"state": "question", "text": "more?"}@@"#;
    bench.send(&["--wait", &format!("{spend} {ask}")]);
    bench.run(&["super", "stop", "1"]);
    bench.run(&["super", "off"]);
    bench.run(&["super", "set", "dollars", "0.03"]);
    bench.run(&["super", "set", "tokens", "30000"]);
    bench.run(&["super", "on"]);

    // The same conversation goes on under a new Mandate, with all of the new budget and no more.
    bench.send(&["--ticket", "1", &format!("@@sh echo three@@ {}", report("cheap"))]);
    bench.ticket(2, "done");
    bench.send(&["--ticket", "2", &format!("{spend} @@hold never@@")]);
    let note = bench.ticket(2, "stuck")["note"].to_string();
    assert!(note.contains("its budget of"), "{note}");
}

crate::for_each_agent!(
    a_request_becomes_a_change_and_a_question_leaves_its_build_running,
    a_budget_holds_within_a_turn
);
