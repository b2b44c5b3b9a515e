//! What a hand-off's check says of the work, and when it says nothing.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::skills::with_stand_ins;
use crate::support::{Workbench, until};
use crate::worktrees::in_git;

/// Its agent `one` runs `edit` whenever it starts.
fn with_editor(edit: &str) -> Workbench {
    let bench = in_git(with_stand_ins("default_route = 'one'"));
    bench
        .script("stand-in", &format!("#!/bin/sh\n{edit}\n{}", include_str!("fixtures/echo-agent")));
    bench
}

#[track_caller]
fn show(bench: &Workbench, id: &str) -> Value {
    serde_json::from_str(&bench.run(&["handoff", "show", id, "--json"])).unwrap()
}

/// Gives the script's standard error.
#[track_caller]
fn hand_off(bench: &Workbench, check: &str) -> String {
    let output =
        bench.output(&["handoff", "new", "Greet", "--criteria", "c", "--check", check], b"");
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[test]
fn a_check_that_cannot_run_is_broken_and_a_script_changes_it() {
    let bench = with_editor("echo hello > hello.txt");
    let said = hand_off(&bench, "absent -q");
    assert!(said.contains("is broken: `absent` was not found. Install it"), "{said}");
    assert!(said.contains("superterm handoff check 1 --command CMD"), "{said}");
    let shown = show(&bench, "1");
    assert_eq!(
        (&shown["check"], shown["attempts"].as_array().unwrap().len()),
        (&json!("broken"), 1)
    );

    assert!(bench.fail(&["handoff", "check", "1", "--command", " "]).contains("cannot be empty"));
    bench.run(&["handoff", "check", "1", "--command", "grep hello hello.txt"]);
    let shown = show(&bench, "1");
    assert_eq!([&shown["check"], &shown["warnings"]], [&json!("passed"), &json!([])]);
    bench.run(&["handoff", "accept", "1"]);
    assert!(bench.fail(&["handoff", "check", "1", "--command", "true"]).contains("is accepted"));
}

#[test]
fn a_script_hears_of_a_missing_check_while_the_executor_is_still_at_work() {
    let bench = with_editor("true");
    let mut script = bench.command("superterm");
    script.args(["handoff", "new", "HOLD", "--criteria", "c", "--check", "./absent.sh"]);
    let mut script = script.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(script.stderr.take().unwrap()).lines();
    let first = said.next().unwrap().unwrap();
    assert!(first.contains("cannot run yet: `./absent.sh` was not found"), "{first}");
    until("the executor", || show(&bench, "1")["run"] == "running");
    assert_eq!(show(&bench, "1")["warnings"][0]["kind"], "cannot_run");
    bench.run(&["handoff", "stop", "1"]);
    assert!(!script.wait().unwrap().success());
}

#[test]
fn by_keys_the_form_proposes_a_check_and_a_weakened_one_is_named_everywhere() {
    let bench = with_editor("echo true > check.sh; rm -f tests/test_a.py");
    bench.write("project/Cargo.toml", "");
    bench.write("project/check.sh", "false\n");
    bench.write("project/tests/test_a.py", "def test_a(): pass\n");
    let screen = bench.attach();
    screen.palette("handoff form");
    screen.see("cargo test");
    screen.enter("Greet\tIt greets\tabsent");
    screen.see("Check ✗ broken");
    assert_eq!(show(&bench, "1")["check_command"], "absent");
    screen.send("e");
    screen.see("The check of hand-off 1");
    screen.enter("sh check.sh");
    screen.see("Check ✓ passed");
    screen.see("changed the check itself: check.sh");
    screen.see("deleted tests: tests/test_a.py");
    screen.see("2 files");
    screen.send("a");
    screen.see("Merge 2 files");
    assert_eq!(screen.text().matches("The work changed").count(), 2, "{}", screen.text());
    screen.send("n");
    screen.lose("Merge 2 files");
    screen.prefix("h");
    screen.see("changed its check, deleted tests");
    screen.enter("New hand");
    screen.see("│ sh check.sh");

    assert!(bench.run(&["handoff", "list"]).contains("passed (changed its check, deleted tests)"));
    assert!(bench.run(&["handoff", "show", "1"]).contains("warning: The work changed the check"));
    assert_eq!(show(&bench, "1")["warnings"][1]["kind"], "tests_deleted");
}

#[test]
fn work_that_changed_no_file_is_not_ready_even_if_its_check_leaves_one() {
    let bench = with_editor("true");
    assert!(hand_off(&bench, "touch left-by-check").contains("The work changed no file"));
    let screen = bench.attach();
    screen.prefix("h");
    screen.see("changed no file");
    assert!(!screen.text().contains("ready for review"));
}

#[test]
fn a_store_of_the_second_release_is_migrated() {
    let bench = with_stand_ins("default_route = 'one'");
    bench.write("project/sub/file", "");
    bench.write(bench.stored("store.db"), "");
    let store = || rusqlite::Connection::open(bench.stored("store.db")).unwrap();
    let dump = include_str!("fixtures/store-0.2.0.sql");
    store().execute_batch(&dump.replace("@ROOT@", bench.root().to_str().unwrap())).unwrap();

    // First as it is read, then as the first change has rewritten it.
    for change in [["handoff", "delete", "1"], ["handoff", "accept", "3"]] {
        let shown = show(&bench, "2");
        assert_eq!(
            json!([shown["check"], shown["check_cause"], shown["check_output"]]),
            json!(["failed", "exit status 3", "no greeting"])
        );
        let screen = bench.attach();
        screen.palette("handoff form");
        screen.see("echo no greeting; exit 3");
        bench.run(&change);
        bench.run(&["session", "kill"]);
        assert_eq!(store().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(3));
    }
}
