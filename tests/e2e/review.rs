//! The review view on a pane's directory, and where its notes go.

use crate::support::{Sandbox, Screen, Workbench, until};
use crate::worktrees::{in_git, only_worktree};

/// The foreground and the background of the first cell of `text`.
fn colors_of(screen: &Screen, text: &str) -> [vt100::Color; 2] {
    let (col, row) = screen.see(text);
    let seen = screen.seen();
    let cell = seen.parser.screen().cell(row, col).unwrap();
    [cell.fgcolor(), cell.bgcolor()]
}

#[test]
fn code_has_colour_and_marks_and_a_look_hides_what_was_seen() {
    let bench = in_git(Workbench::new());
    bench.write("project/greeting.txt", "one\ntwo and more\nthree\n");
    bench.write("project/list.json", "[\"text\", 4711]\n");
    let screen = bench.attach_sized(200, 50);
    screen.prefix("v");
    until("the syntax has colour", || colors_of(&screen, "text") != colors_of(&screen, "4711"));
    until("the sides are level", || screen.see("2 -two").1 == screen.see("2 +two").1);

    screen.send("s");
    screen.see("there is no earlier look");
    screen.send("m");
    screen.see("Since your last look: 0 files");
    bench.write("project/greeting.txt", "one\ntwo and less\nthree\n");
    screen.send("Rs");
    screen.see("Only what changed since your last look: 1 file +1 -1");
    screen.see("2 -two and more");
    screen.lose("4711");
    until("a word is marked", || colors_of(&screen, "less") != colors_of(&screen, "and less"));
    screen.resize(80, 24);
    screen.send("s");
    screen.see("4711");
}

#[test]
fn after_a_rework_a_hand_off_shows_only_what_is_new() {
    let bench = in_git(Workbench::new());
    // No agent is installed, so the test does its work.
    bench.fail(&["handoff", "new", "goal", "--criteria", "c", "--agent", "pi"]);
    let worktree = only_worktree(&bench);
    std::fs::write(worktree.join("first.txt"), "early\n").unwrap();
    let since_look = ["handoff", "diff", "1", "--since-look"];
    assert!(bench.fail(&since_look).contains("has had no notes"));
    bench.fail(&["handoff", "rework", "1", "Add another"]);
    std::fs::write(worktree.join("second.txt"), "late\n").unwrap();

    bench.run(&["session", "kill"]);
    let patch = bench.run(&since_look);
    assert!(patch.contains("+late") && !patch.contains("early"), "{patch}");
    let screen = bench.attach();
    screen.palette("handoff open 1");
    screen.see("Changes");
    screen.send("2");
    screen.see("+early");
    screen.send("s");
    screen.lose("+early");
    screen.see("+late");
}

#[test]
fn a_hand_offs_keys_fit_its_diff_and_it_says_why_there_is_none() {
    let bench = in_git(Workbench::new());
    bench.fail(&["handoff", "new", "goal", "--criteria", "c", "--agent", "pi"]);
    let worktree = only_worktree(&bench);
    std::fs::write(worktree.join("greeting.txt"), "changed\n").unwrap();
    let screen = bench.attach_sized(200, 50);
    screen.palette("handoff open 1");
    screen.see("greeting.txt");
    screen.send("2");
    screen.see("| one column");

    std::fs::rename(worktree, bench.root().join("elsewhere")).unwrap();
    screen.send("R1");
    screen.see("has been deleted");
}

#[test]
fn it_shows_uncommitted_changes_as_text_and_keeps_unsent_notes() {
    let bench = in_git(Workbench::new());
    bench.write("project/greeting.txt", "one\n2\x1b]0;title\x07\nthree\n");
    bench.write("project/new.txt", (1..200).map(|n| format!("line {n}\n")).collect::<String>());
    let screen = bench.attach();
    screen.prefix("v");
    screen.see("2 files +200 -1");
    screen.see("2 -two");
    screen.see("]0;title");
    screen.send("G");
    screen.see("199 +line 199");
    screen.see("A new.txt");
    screen.enter("cToo long");
    screen.see("1 unsent note");
    bench.write("project/later.txt", "x\n");
    screen.send("R");
    screen.see("3 files");
    for (cols, rows) in [(200, 50), (12, 5), (80, 24)] {
        screen.resize(cols, rows);
        screen.see(if cols == 200 { "│ A " } else { "review" });
    }
    screen.send("q");
    screen.lose("unsent note");
    screen.prefix("v");
    screen.send("r");
    screen.see("- new.txt:199: Too long");
}

#[test]
fn outside_git_it_says_why_there_is_no_diff() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("v");
    screen.see("is not in git");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn notes_go_to_the_ai_task_or_the_live_agent() {
    let bench = in_git(Workbench::within(Sandbox::new().with_agents()));
    bench.configure("default_route = 'pi'");
    let screen = bench.attach_sized(160, 40);
    screen.prefix("i");
    screen.enter("@@write made.txt by-task@@ @@say finished@@");
    screen.see("C-g review");
    screen.send("\x07");
    screen.see("+by-task");
    screen.enter("GcRename it");
    screen.enter("r");
    let request = bench.model().wait_for(|request| request.prompt().contains("Rename it"));
    assert!(request.prompt().contains("- made.txt:") && request.mentions("finished"));

    let pane = bench.run(&["pane", "new", "--tab", "--agent", "pi"]);
    bench.expect(&pane, "state", "idle");
    screen.prefix("v");
    screen.see("+by-task");
    screen.send("r");
    screen.see(&format!("Notes to pi in pane {pane}"));
    screen.enter("Look again");
    bench.see(&pane, "Look again");
}
