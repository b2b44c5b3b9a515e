//! The status bar, the status pane and the panel, by keys.

use rustix::process::Signal;

use crate::harness::{Bench, worker_pid};
use crate::support::hostile::*;
use crate::support::{BINARY, PROMPT, Screen, is_running, signal, until};

#[test]
fn every_session_shows_the_switch_and_a_death() {
    let bench = Bench::new("");
    let (one, mut command) = (bench.attach(), bench.command(BINARY));
    command.args(["-s", "other"]);
    let other = Screen::start(command, 80, 24);
    other.see("● Sup");
    one.prefix("U");
    one.see("○ off");
    one.send("\r");
    other.see("● Sup on");

    signal(bench.pid(), Signal::KILL);
    other.see("● Sup error");
    other.prefix("S");
    other.see("global: one for all your sessions");
    other.see("its process died");
    one.see("r retry");
    one.send("r");
    other.see("● Sup on");
    bench.run(&["super", "off"]);
    one.see("○ off");
    other.lose("● Sup on");
}

#[test]
fn work_is_asked_for_followed_answered_and_accepted() {
    let bench = Bench::new("").in_git();
    let screen = bench.attach();
    bench.run(&["super", "on"]);
    screen.see("● Sup on");
    screen.prefix("U");
    screen.see("Health");
    screen.enter("iREPO ASK");
    screen.see("Needs you");
    screen.see("which one?");
    screen.send("\r");
    screen.see("1 of 20 turns");
    screen.enter("aLONG");
    screen.see("long command");
    screen.enter("aFINISH");
    bench.let_through(1, 1);
    screen.see("finished as told");
    screen.see("v review");

    screen.send("v");
    screen.see("Nothing has changed.");
    screen.enter("rwrite the file");
    let worktree = bench.heard(1, "write the file");
    until("the file is there", || worktree.join("result.txt").exists());
    bench.ticket(1, "review");
    screen.send("R");
    screen.see("result.txt");
    screen.send("a");
    screen.see("Merge 1 file");
    screen.send("y");
    bench.ticket(1, "done");
    assert_eq!(bench.read("project/result.txt"), "changed\n");
}

#[test]
fn a_workers_reasoning_is_folded_among_its_steps() {
    let bench = Bench::on("");
    let screen = bench.attach();
    screen.prefix("U");
    screen.see("Health");
    screen.enter("iASK");
    screen.see("which one?");
    screen.send("\r");
    screen.see("1 of 20 turns");
    screen.enter("aPONDER");
    screen.see("∴ ▸ Reasoning: Weighing it");
    assert!(!screen.text().contains("MEDLAR"));
    screen.send("\r");
    screen.see("A MEDLAR");
}

#[test]
fn interrupting_tasks_is_asked_for_by_the_switch_and_by_the_last_pane() {
    let bench = Bench::new("");
    let mut screen = bench.attach();
    bench.run(&["super", "on"]);
    bench.send(&["LONG"]);
    let worker = worker_pid(&bench.heard(1, "LONG"));
    screen.see("◐ 1");
    screen.see(PROMPT);
    screen.enter("exit");
    screen.see("This is the last session");
    screen.send("n");
    screen.lose("This is the last session");
    screen.send("\r");
    screen.see("Interrupt the work and close?");
    assert!(is_running(worker));
    screen.send("y");
    screen.see("○ off");
    assert!(!is_running(worker));
    screen.send("q");
    assert!(screen.wait_exit().success());
}

#[test]
fn settings_have_help_and_are_checked_and_saved() {
    let bench = Bench::new("");
    let screen = bench.attach();
    screen.prefix("U");
    screen.see("Health");
    screen.send("5?");
    screen.see("Stay on when the last session ends.");
    screen.send("\r");
    screen.see("Enter confirm");
    screen.enter("\x15maybe");
    screen.see("expected a boolean");
    screen.enter("\x15true");
    until("it is saved", || bench.read(bench.config_file()).contains("alone = true"));
}

#[test]
fn escape_sequences_in_a_message_are_only_shown() {
    let bench = Bench::on("");
    let screen = bench.attach_sized(160, 40);
    bench.send(&[&format!("{HOSTILE} CHAT")]);
    screen.prefix("U");
    screen.see("Health");
    screen.send("2");
    screen.see(DISARMED);
    expect_inert(&screen.output());
    expect_inert_command(&bench, &["super", "messages"]);
    expect_inert_command(&bench, &["super", "messages", "--json"]);
}

#[test]
fn a_tickets_question_is_in_the_inbox_once_and_is_answered_there() {
    let bench = Bench::new("");
    let screen = bench.attach_sized(160, 40);
    bench.run(&["-s", "other", "session", "start"]);
    bench.run(&["super", "on"]);
    bench.send(&["ASK"]);
    screen.see("▲ 1 blocked");
    let items = bench.json(&["inbox"]);
    assert_eq!(
        (items.len(), &items[0]["about"], &items[0]["kind"]),
        (1, &"ticket-1".into(), &"question".into())
    );

    screen.prefix("b");
    screen.see("which one?");
    screen.enter("rthe second one");
    bench.heard(1, "the second one");
    let stale = items[0]["id"].as_str().unwrap();
    assert!(bench.fail(&["inbox", "reply", stale, "the third"]).contains("no longer open"));
}

#[test]
fn a_click_on_the_switch_opens_the_panel_in_both_looks() {
    for look in ["", "compact = true"] {
        let bench = Bench::new("");
        bench.settings(look, "");
        let screen = bench.attach();
        bench.run(&["super", "on"]);
        let (col, row) = screen.see("● Sup on");
        screen.click(col + 2, row);
        screen.see("Health");
    }
}
