//! The status pane, by keys.

use std::process::Stdio;

use crate::skills::{expect_runs, with_stand_ins};
use crate::support::*;

/// Goes down from the top until the row that has `text` is the selected one.
fn select(screen: &Screen, text: &str) {
    let is_selected = |text| {
        let (column, row) = screen.see(text);
        screen.seen().parser.screen().cell(row, column).unwrap().bgcolor() != vt100::Color::Default
    };
    screen.send("g");
    until("the first row", || is_selected("Self-check"));
    while !is_selected(text) {
        let before = screen.seen().parser.screen().contents_formatted();
        screen.send("j");
        until("the selection to move", || {
            screen.seen().parser.screen().contents_formatted() != before
        });
    }
}

#[track_caller]
fn see_row(screen: &Screen, parts: &[&str]) {
    eventually(|| {
        let is_there = screen.rows().iter().any(|row| parts.iter().all(|part| row.contains(part)));
        is_there.then_some(()).ok_or_else(|| format!("{parts:?} in\n{}", screen.text()))
    });
}

#[test]
fn a_change_by_keys_holds_for_the_next_dispatch_in_every_session() {
    let bench = with_stand_ins("default_route = 'one' # mine");
    let screen = bench.attach_sized(100, 40);
    let elsewhere = || bench.run(&["-s", "elsewhere", "skill", "run", "brainstorming", "go"]);
    assert!(elsewhere().starts_with("one: "));
    screen.prefix("S");
    screen.see("✓ all is well");
    select(&screen, "Other child agents");
    screen.send("\r");
    screen.see("Follow default");
    screen.enter("two");
    screen.lose("Follow default");
    see_row(&screen, &["brainstorming", "two", "default"]);
    assert!(elsewhere().starts_with("two: "));

    screen.send("j\r");
    screen.see("Follow default");
    screen.enter("three:typed");
    see_row(&screen, &["brainstorming", "three:typed", "pinned"]);
    assert!(bench.run(&["skill", "run", "brainstorming", "go"]).starts_with("three: "));
    see_row(&screen, &["brainstorming", "1×"]);
    screen.send("\r");
    screen.see("Follow default");
    screen.enter("reuse");
    see_row(&screen, &["brainstorming", "main session model", "reuse"]);
    assert!(elsewhere().starts_with("one: "));
    assert!(bench.read(bench.config_file()).contains("# mine"));

    bench.run(&["skill", "set", "brainstorming", "pi"]);
    see_row(&screen, &["brainstorming", "✗ pi"]);
    screen.see("✗ route brainstorming");
    screen.send("d");
    screen.see("✓ all is well");
}

#[test]
fn a_run_can_be_opened_and_stopped() {
    let bench = with_stand_ins("default_route = 'one'");
    let screen = bench.attach();
    screen.prefix("S");
    screen.see("✓ all is well");
    let mut script = bench.command(BINARY);
    let mut script =
        script.args(["skill", "run", "other", "HOLD on"]).stderr(Stdio::null()).spawn().unwrap();
    see_row(&screen, &["1 other", "◐ working", "one"]);
    screen.see("HOLD on");
    // The row above the table. A clock is ticking, so the selection is not followed on screen.
    screen.send("g");
    let first = screen.see("Self-check").1;
    let above = screen.rows()[first.into()..]
        .iter()
        .take_while(|row| !row.contains("Runs"))
        .filter(|row| row.contains(char::is_alphabetic))
        .count();
    screen.send("j".repeat(above) + "\r");
    screen.see("one · workspace");
    screen.send("\x1b[27u");
    screen.lose("one · workspace");
    screen.send("x");
    expect_runs(&bench, "idle");
    assert!(!script.wait().unwrap().success());
    screen.see("none going or queued");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the agent CLIs; run tests/run"]
fn with_a_quiet_agent_and_the_status_pane_the_server_never_wakes() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    let screen = bench.attach_sized(200, 50);
    screen.prefix("a");
    screen.see("Superpowers");
    screen.enter("superpowers Pi");
    until("the agent's pane", || bench.panes().len() == 2);
    bench.expect("2", "state", "idle");
    bench.expect("2", "command", serde_json::json!(["pi", "--superpowers"]));
    screen.prefix("S");
    screen.see("Self-check");
    screen.lose("checking");
    let threads = format!("/proc/{}/task", bench.server_pid());
    let switches = || -> Vec<String> {
        let read =
            |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("status"));
        let status: String =
            std::fs::read_dir(&threads).unwrap().flatten().flat_map(read).collect();
        status.lines().filter(|line| line.contains("ctxt_switches")).map(Into::into).collect()
    };
    until("three seconds without a context switch", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_secs(3));
        !before.is_empty() && switches() == before
    });
}
