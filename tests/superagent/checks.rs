//! The project's check, on a Ticket's work.

use std::path::Path;

use crate::harness::Bench;
use crate::support::means::needs_confinement;
use crate::support::until;

fn with_check(general: &str, command: &str) -> Bench {
    needs_confinement();
    let bench = Bench::new("").in_git();
    bench.settings(general, &format!("[super.checks]\n{:?} = {command:?}", bench.project()));
    bench.run(&["super", "on"]);
    bench
}

#[test]
fn a_failure_goes_back_to_the_worker_and_the_verdict_is_in_the_report() {
    let bench = with_check("", "cat result.txt; grep -q mended result.txt");
    let reply = bench.send(&["--wait", "REPO work"]);
    assert!(
        reply.starts_with(
            "mended it\n\nThe check passed: cat result.txt; grep -q mended result.txt"
        ),
        "{reply}"
    );
    assert!(reply.ends_with("an accept leaves out: .heard, .pid."), "a warning goes along");
    let heard = bench.read(bench.heard(1, "The check failed (exit status 1)").join(".heard"));
    assert!(heard.contains("This is run when you end") && heard.contains("changed"), "{heard}");
    assert_eq!(bench.ticket(1, "review")["check"]["state"], "passed");
    assert_eq!(bench.replies().len(), 1, "the untested report never left");
    assert_eq!(bench.json(&["worktree", "list"])[0]["check"], "passed");
}

#[test]
fn work_that_fails_or_cannot_be_checked_says_so() {
    let bench = with_check("handoff.check_returns = 1", "echo two is not three; false");
    let error = bench.fail(&["super", "send", "--wait", "REPO work"]);
    assert!(error.contains("The check failed (exit status 1)"), "{error}");
    assert_eq!(bench.ticket(1, "review")["spent"]["turns"], 2);
    assert!(bench.run(&["super", "tickets"]).contains("(check failed)"));
    let screen = bench.attach();
    screen.prefix("U");
    screen.see("(check failed) mended it");
    screen.send("\r");
    screen.see("exit status 1");

    let bench = with_check("", "no-such-tool");
    let reply = bench.send(&["--wait", "REPO work"]);
    assert!(reply.contains("untested, because its check could not run"), "{reply}");
    assert_eq!(bench.ticket(1, "review")["spent"]["turns"], 1, "it is not the Worker's fault");
}

#[test]
fn the_check_is_the_one_that_a_handoff_would_propose() {
    needs_confinement();
    let bench = Bench::new("").in_git();
    bench.write("project/api/Makefile", "test:\n\ttest -e ../result.txt\n");
    bench.run(&["super", "on"]);
    let reply = bench.send(&["--wait", "--cwd", "api", "REPO work"]);
    assert!(
        reply.starts_with("wrote result.txt\n\nThe check passed: cd api && make test"),
        "{reply}"
    );

    bench.run(&["session", "start"]);
    let check = "test -s result.txt";
    bench.run(&["handoff", "new", "LONG", "--criteria", "c", "--check", check, "--no-wait"]);
    until("it is stored", || {
        ["store.db", "store.db-wal"].iter().any(|it| bench.has_stored(it, check))
    });
    let reply = bench.send(&["--wait", "REPO work"]);
    assert!(reply.contains("The check passed: test -s result.txt"), "{reply}");
}

#[test]
fn the_check_reads_no_more_than_the_worker_may() {
    let bench = with_check("handoff.check_returns = 0", "cat ~/diary > seen; true");
    bench.write("home/diary", "private");
    bench.send(&["--wait", "REPO work"]);
    let ticket = bench.ticket(1, "review");
    assert_eq!(bench.read(Path::new(ticket["directory"].as_str().unwrap()).join("seen")), "");
}

#[test]
fn a_check_that_a_restart_cuts_off_runs_again_and_the_worker_does_not() {
    let bench = with_check("", "echo run >> runs; until test -e go; do sleep 0.1; done");
    bench.send(&["--id", "one", "REPO work"]);
    let worktree = bench.heard(1, "REPO work");
    until("the check runs", || worktree.join("runs").exists());
    bench.run(&["super", "off", "--interrupt"]);
    assert!(bench.replies().is_empty());
    assert_ne!(bench.json(&["worktree", "list"])[0]["check"], "failed");
    bench.run(&["super", "on"]);
    until("it runs again", || bench.read(worktree.join("runs")) == "run\nrun\n");
    bench.write(worktree.join("go"), "");
    assert!(bench.send(&["--wait", "--id", "one", "again"]).contains("The check passed"));
    assert_eq!(bench.read(worktree.join(".heard")).lines().count(), 1);
}
