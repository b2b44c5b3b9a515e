//! An error in a form shows at its field, which has the focus, and nothing typed is lost.

use crate::landing::{hand_off, project};
use crate::support::{Sandbox, Screen, Workbench, eventually, until};
use crate::worktrees::{git, in_git};

/// Waits for the error, which must be right under a row that has `above`.
#[track_caller]
fn see_under(screen: &Screen, above: &str, error: &str) {
    let error = format!("✗ {error}");
    let is_there = |rows: &[String]| rows[0].contains(above) && rows[1].contains(&error);
    eventually(|| screen.rows().windows(2).any(is_there).then_some(()).ok_or(screen.text()));
}

const BACKSPACE: &str = "\x7f";

#[test]
fn the_hand_off_form_goes_to_each_field_that_is_refused() {
    let bench = project(Sandbox::new());
    let screen = bench.attach_sized(80, 24);
    screen.palette("handoff form");
    screen.see("Criteria");
    screen.enter("\t\ttrue");
    screen.see("✗ the goal cannot be empty");
    screen.enter("Greet");
    screen.see("Goal          │ Greet");
    screen.see("✗ the criteria cannot be empty");
    screen.send("It greets");
    screen.lose("✗");
    screen.see("Criteria      │ It greets");

    // Backwards, past the goal and the hosts.
    screen.enter("\x1b[Z\x1b[Z\x1b[Znobody\t");
    see_under(&screen, "More routes   │ nobody", "unknown agent");
    screen.see("Goal          │ Greet");
    screen.enter(&(BACKSPACE.repeat(6) + "\t-bad\t"));
    see_under(&screen, "On SSH host   │ -bad", "");
    screen.enter(&BACKSPACE.repeat(4));
    until("a hand-off", || bench.json(&["handoff", "list"]).len() == 1);
    let made = bench.json(&["handoff", "list"]).remove(0);
    assert_eq!([&made["goal"], &made["criteria"]], ["Greet", "It greets"]);
}

#[test]
fn a_branch_that_is_refused_after_the_form_has_closed_brings_the_form_back() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Greet", "echo hello > hello.txt");
    let screen = bench.attach();
    screen.palette("handoff accept 1 --edit");
    screen.see("Land as");
    screen.enter("\x1b[C\t all\t..\t");
    see_under(&screen, "Branch  │", "\"");
    screen.see("cannot name a branch");
    screen.see("Greet all");
    screen.enter(&(BACKSPACE.repeat(2) + "-mended"));
    let subject = || git(&bench, &["log", "--format=%s", "--branches=*-mended", "--not", "main"]);
    until("the commit", || subject() == "Greet all");
}

#[test]
fn the_group_form_tells_its_name_from_its_members() {
    let bench = Workbench::new();
    let screen = bench.attach();
    bench.run(&["group", "new", "auth", "1"]);
    screen.palette("group new");
    screen.see("Members");
    screen.enter("auth\t \t");
    see_under(&screen, "Members │ [ ]", "a group needs at least one pane");
    screen.enter(" ");
    see_under(&screen, "Name    │ auth", "there is a group named");
    screen.enter("2");
    until("the group", || bench.run(&["group", "list"]).contains("auth2"));
}

#[test]
fn the_worktree_form_goes_back_to_a_name_that_will_not_do() {
    let bench = in_git(Workbench::new());
    let screen = bench.attach();
    screen.palette("worktree new");
    screen.see("Launch in a worktree");
    screen.enter("fix.\t");
    see_under(&screen, "Name  │ fix.", "\"fix.\" cannot name a worktree");
    screen.enter("it");
    until("the worktree", || bench.run(&["worktree", "list"]).contains("fix.it"));
}

#[test]
fn a_prompt_keeps_its_text_over_an_error_that_comes_at_once_or_later() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.palette("pane rename");
    screen.see("Name pane 1");
    screen.enter("77");
    see_under(&screen, "77", "");
    screen.enter("th");
    bench.expect("1", "name", "77th");

    bench.run(&["group", "new", "auth", "1"]);
    bench.write("home/auth.md", "mine");
    screen.palette("group export auth");
    screen.see("Export to");
    screen.enter("");
    see_under(&screen, "~/auth.md", "cannot create");
    screen.enter("2");
    screen.see("Exported to");
    assert!(bench.home().join("auth.md2").exists());
}

#[test]
fn a_late_error_does_not_take_the_keys_from_a_user_who_has_gone_on() {
    let bench = project(Sandbox::new());
    hand_off(&bench, "Greet", "echo hello > hello.txt");
    let screen = bench.attach();
    screen.palette("handoff accept 1 --edit");
    screen.see("Land as");
    screen.send("\x1b[C\t\t..\recho went");
    screen.see("cannot name a branch");
    screen.enter("-on-$?");
    screen.see("went-on-0");
}
