//! The real CLIs as Router and Worker, against the scripted model.

use std::path::Path;
use std::time::Instant;

use crate::harness::Bench;
use crate::support::router::{report, route};
use crate::support::{Sandbox, Workbench, until};

fn a_request_becomes_a_change_and_a_follow_up_cuts_through(cli: &str) {
    let bench = Bench::within(Workbench::within(Sandbox::new().with_agents())).in_git();
    bench.model().answer_with(route);
    bench.configure(&format!("[super]\nrouter = '{cli}'\nworker = '{cli}'\nidle_seconds = 0"));
    bench.run(&["super", "on"]);

    let request = format!("@@sh echo made > made.txt@@ {}", report("made it"));
    assert_eq!(bench.send(&["--wait", &request]), "Router: made it");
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

    bench.send(&["--ticket", "1", "@@sh touch begun; sleep 600@@"]);
    until("the command runs", || worktree.join("begun").exists());
    let sent = Instant::now();
    bench.send(&["--ticket", "1", &format!("change of plan {}", report("changed"))]);
    let heard = bench.model().wait_for(|request| request.mentions("change of plan"));
    println!("{cli} had the follow-up after {:.1?}", sent.elapsed());
    assert!(heard.mentions("made.txt"), "it is the same conversation");
    until("the second reply has left", || bench.replies().len() == 2);

    bench.trust(worktree);
    bench.run(&["session", "start"]);
    let pane = bench.run(&["super", "take-over", "1"]);
    bench.see(&pane, "change of plan");
    bench.ticket(1, "taken_over");
}

macro_rules! for_each_cli {
    ($($cli:ident)*) => {$(
        #[test]
        #[ignore = "needs the agent CLIs; run tests/run"]
        fn $cli() {
            a_request_becomes_a_change_and_a_follow_up_cuts_through(stringify!($cli));
        }
    )*};
}

for_each_cli!(claude codex kimi pi);
