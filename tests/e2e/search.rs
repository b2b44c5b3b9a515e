//! Finding text in the panes of all sessions.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::projects::server_of;
use crate::support::*;

/// Opens a pane in a tab of its own, and waits until it has printed all that `script` does.
fn print(bench: &Workbench, session: &str, script: &str) {
    let script = format!("{script}; echo finished; exec cat");
    let new = ["-s", session, "pane", "new", "--tab", "--no-focus", "--", "sh", "-c", &script];
    let pane = bench.run(&new);
    until("its output", || bench.run(&["-s", session, "pane", "read", &pane]).contains("finished"));
}

fn with_needles() -> Workbench {
    let bench = Workbench::new();
    print(&bench, "project", "echo a Needle at home");
    print(&bench, "far", "echo old needle; seq 3000; echo new needle; seq 200");
    bench
}

fn found(bench: &Workbench, args: &[&str]) -> Value {
    let brief = |it: &Value| json!([it["session"], it["pane"], it["line"]]);
    bench.json(args).iter().map(brief).collect()
}

#[test]
fn a_script_gets_the_lines_of_every_session() {
    let bench = with_needles();
    let home = json!(["project", 2, "a Needle at home"]);
    let all = json!([["far", 2, "new needle"], ["far", 2, "old needle"], home]);
    assert_eq!(found(&bench, &["search", "needle"]), all);
    assert_eq!(found(&bench, &["search", "Needle"]), json!([home]));
    assert_eq!(found(&bench, &["-s", "project", "search", "needle"]), json!([home]));
    assert_eq!(found(&bench, &["search", "n.edle"]), json!([]));
    assert!(bench.run(&["search", "old needle"]).ends_with("far      2     old needle"));

    let many = bench.output(&["search", "1", "--json"], b"");
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&many.stdout).unwrap().len(), 100);
    assert!(String::from_utf8_lossy(&many.stderr).contains("there are more lines"));
    for (args, cause) in [
        (&["search"][..], "give a text"),
        (&["search", "a\nb"], "within one line"),
        (&["search", &"x".repeat(1001)], "at most 1000"),
        (&["-s", "none", "search", "x"], "not running"),
    ] {
        assert!(bench.fail(args).contains(cause), "{cause}");
    }
}

#[test]
fn a_key_goes_to_the_line_in_copy_mode_in_any_session() {
    let bench = with_needles();
    let screen = bench.attach();
    screen.prefix("fneedle");
    assert!(screen.see("a Needle at home").1 < screen.see("old needle").1);
    screen.send("\x1b[A\r");
    until("the other session", || screen.rows()[0].trim_end().ends_with(" far"));
    screen.see("old needle");
    // The search goes on from there, and the cursor is on the match.
    screen.send("N");
    screen.see("new needle");
    screen.send("D");
    screen.see_bytes("\x1b]52;c;bmVlZGxl");

    screen.prefix("fat home\r");
    until("the first session", || screen.rows()[0].trim_end().ends_with(" project"));
    until("the cursor on the match", || {
        let (row, column) = screen.seen().parser.screen().cursor_position();
        (column, row) == screen.see("at home")
    });
}

#[test]
fn a_hung_session_is_named_and_the_others_are_searched() {
    let bench = with_needles();
    bench.run(&["-s", "asleep", "session", "start"]);
    signal(server_of(&bench, "asleep"), Signal::STOP);
    let output = bench.output(&["search", "needle", "--json"], b"");
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&output.stdout).unwrap().len(), 3);
    assert!(String::from_utf8_lossy(&output.stderr).contains("session asleep was not searched"));

    let screen = bench.attach();
    screen.prefix("fneedle");
    screen.see("old needle");
    screen.see("could not search asleep");
}
