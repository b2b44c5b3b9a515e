//! What a tmux user does without thinking.

use serde_json::json;

use crate::support::*;

/// The panes of each tab.
fn tabs(bench: &Workbench) -> serde_json::Value {
    bench.json(&["tab", "list"]).iter().map(|tab| tab["panes"].clone()).collect()
}

#[test]
fn tmuxs_commands_work_in_a_shell() {
    let bench = Workbench::new();
    let tmux = |line: &str| bench.run(&line.split(' ').collect::<Vec<_>>());
    tmux("new -d -s project");
    assert!(tmux("ls").contains("project"));
    assert_eq!([tmux("neww -PF#D"), tmux("neww -P -n logs")], ["%2", "project:3.0"]);
    tmux("swap-window -t -1");
    assert_eq!(tabs(&bench), json!([[1], [3], [2]]));
    tmux("join-pane -h -s :3");
    tmux("join-pane -h -s %1");
    assert_eq!(tabs(&bench), json!([[3, 2, 1]]));
    assert!(bench.fail(&["join-pane", "-s", "%1"]).contains("must be different"));
    tmux("select-layout -E");
    let widths = bench.panes().into_iter().map(|pane| pane["cols"].as_u64().unwrap());
    assert!(widths.into_iter().all(|width| (51..=52).contains(&width)));
    tmux("rotate-window -D");
    assert_eq!(tabs(&bench), json!([[1, 3, 2]]));

    bench.run(&["send-keys", "-t", "3", "echo $((6 * 7)) + - é", "Enter"]);
    bench.see("3", "42 + - é\n");
    assert!(tmux("capture-pane -p -t logs.1").contains("42 + - é"));
    assert!(bench.fail(&["split-window", "-I"]).contains("-I is not supported"));
    assert!(bench.fail(&["kill-pane", "-t", ":2"]).contains("can't find window: 2"));
    assert_eq!(bench.panes().len(), 3);
}

#[test]
fn a_script_sets_up_another_session() {
    let bench = Workbench::new();
    assert!(bench.fail(&["has-session", "-t", "work"]).contains("can't find session"));
    bench.run(&["new-session", "-d", "-s", "work"]);
    bench.run(&["has-session", "-t", "=work"]);
    bench.run(&["-s", "work", "send-keys", "-t", "%1", "echo c++ > ~/typed", "C-m"]);
    assert_eq!(bench.wait_for_file("home/typed").trim(), "c++");
    bench.run(&["kill-session", "-t", "work"]);
}

#[test]
fn an_agent_cannot_tap_other_panes_or_the_copies() {
    let bench = Workbench::new();
    let calls = r#"#!/bin/sh
        read go
        for line in 'pipe-pane -t 1 cat' 'setw synchronize-panes' choose-buffer 'buffer clear'; do
            superterm $line 2>&1 | grep -c 'only you can'
        done | tr -d '\n'
        echo ' refused'; read end"#;
    bench.script("helper", calls);
    bench.configure("[agents.helper]\ncommand = ['helper']");
    let _screen = bench.attach();
    let id = bench.run(&["pane", "new", "--agent", "helper"]);
    bench.run(&["send-keys", "-t", &id, "Enter"]);
    bench.see(&id, "1111 refused");
    bench.enter("1", "superterm pipe-pane true && echo $((6 * 7))piped");
    bench.see("1", "42piped");
}

#[test]
fn other_terminals_can_be_detached() {
    let bench = Workbench::new();
    let (mut first, mut second) = (bench.attach(), bench.attach());
    second.enter("superterm attach -d");
    second.see("cannot show itself");
    second.prefix("D");
    second.see("Other terminals detached: 1");
    assert!(first.wait_exit().success());
    until("a restored terminal", || first.is_restored());

    let mut attach = bench.command("superterm");
    attach.args(["attach", "-d", "-t", "project"]);
    let third = Screen::start(attach, 80, 24);
    third.see(PROMPT);
    assert!(second.wait_exit().success());
}

#[test]
fn a_pane_is_piped_until_it_is_toggled_and_a_failure_is_told() {
    let bench = Workbench::new();
    let screen = bench.attach();
    let toggle = ["pipe-pane", "-o", "cat > ~/log; echo > ~/ended"];
    bench.run(&toggle);
    bench.enter("1", "seq 20000");
    bench.see("1", "\n20000\n");
    bench.run(&toggle);
    bench.enter("1", "echo $((6 * 7))later");
    bench.see("1", "42later");
    bench.wait_for_file("home/ended");
    let log = std::fs::read_to_string(bench.root().join("home/log")).unwrap();
    let numbers: String = (1..=20000).map(|number| format!("{number}\r\n")).collect();
    assert!(log.contains(&numbers) && !log.contains("later"));

    bench.run(&["pane", "pipe", "exit 3"]);
    screen.see("`exit 3` failed");
}

#[test]
fn a_running_program_is_restarted_in_its_pane() {
    let bench = Workbench::new();
    let id = bench.run(&["pane", "new", "--", "sh", "-c", "echo pid $$; exec sleep 99"]);
    let pid = || bench.pane(&id)["pid"].as_u64().unwrap() as u32;
    let old = pid();
    bench.see(&id, &format!("pid {old}"));
    assert!(bench.fail(&["respawn-pane", "-t", &id]).contains("still running"));
    bench.run(&["respawn-pane", "-k", "-t", &id]);
    assert_ne!(pid(), old);
    assert!(!bench.see(&id, &format!("pid {}", pid())).contains("Press r"));
    until("the old program has ended", || !is_running(old));
}

#[test]
fn earlier_copies_are_pasted_by_the_user_alone() {
    let bench = Workbench::new();
    let screen = bench.attach();
    bench.run(&["set-buffer", "echo $((6 * 7))"]);
    assert!(bench.output(&["load-buffer", "-"], b"newer").status.success());
    screen.prefix("=");
    screen.see("newer");
    screen.enter("echo");
    screen.send("\r");
    bench.see("1", "\n42\n");
    screen.enter("superterm buffer paste 2");
    bench.see("1", "may not read what you copied");

    screen.prefix("i");
    screen.prefix("]");
    screen.see("› newer");
    bench.run(&["buffer", "clear"]);
    screen.prefix("=");
    screen.see("Nothing is copied yet");
}

#[test]
fn what_does_not_fit_on_screen_is_one_key_away() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("t");
    screen.see("C-b t is not bound");
    screen.palette(&format!("pane close {}", "x".repeat(54)));
    screen.see("C-b ~ more");
    screen.prefix("~");
    screen.see("x\"");
    screen.see("C-b t is not bound");

    screen.prefix("i");
    screen.see("Esc close");
    screen.see(" 1 project ");
    screen.prefix("?");
    screen.see("In this view: new line");
}

#[test]
fn a_forms_note_is_shown_whole() {
    let bench = Workbench::new();
    let said = "no way through, ".repeat(10) + "alas";
    bench.script("ssh", &format!("#!/bin/sh\necho 'ssh: {said}' >&2; exit 255"));
    let screen = bench.attach();
    screen.prefix("a");
    screen.enter("ssh");
    screen.see("names no host");
    screen.enter("127.0.0.1:1");
    screen.see("check connection");
    screen.enter("");
    screen.see("alas");
}

#[test]
fn the_program_gives_its_man_page_and_defaults() {
    let bench = Workbench::new();
    assert!(bench.run(&["manual"]).starts_with(".TH SUPERTERM 1"));
    bench.configure(&bench.run(&["config", "--defaults"]));
    bench.run(&["config"]);
}
