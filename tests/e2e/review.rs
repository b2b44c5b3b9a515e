//! The review view on a pane's directory, and where its notes go.

use crate::support::{Sandbox, Workbench};
use crate::worktrees::in_git;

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
