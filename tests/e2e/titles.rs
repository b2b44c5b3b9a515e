//! Lists name a run by what the user asked for.

use serde_json::Value;

use crate::skills::with_stand_ins;
use crate::support::*;
use crate::worktrees::in_git;

fn titles(bench: &Workbench) -> Vec<Value> {
    bench.json(&["task", "list"]).iter().map(|task| task["title"].clone()).collect()
}

#[test]
fn a_hand_off_is_named_by_its_goal_in_lists_and_on_its_tab() {
    let bench = in_git(with_stand_ins("default_route = 'one'"));
    bench.run(&["handoff", "new", "\nGreet the user\nwarmly", "--criteria", "It greets"]);
    let screen = bench.attach();
    screen.prefix("I");
    screen.see("hand-off  Greet the user");
    bench.run(&["handoff", "open", "1"]);
    until("its tab", || screen.rows()[0].contains("2 Greet the user"));

    bench.kill_server(rustix::process::Signal::TERM);
    bench.run(&["session", "start"]);
    assert_eq!(titles(&bench), ["Greet the user"]);
    assert_eq!(bench.json(&["tab", "list"])[1]["name"], "Greet the user");
}

#[test]
fn seats_are_named_by_the_latest_question_and_notes_by_the_first() {
    let bench = with_stand_ins("default_route = 'one'");
    bench.run(&["pane", "new"]);
    bench.run(&["group", "new", "g", "1", "2"]);
    for question in ["Tabs or spaces?", "How wide?"] {
        bench.run(&["group", "ask", "g", question]);
        assert_eq!(titles(&bench), [question, question]);
    }
    bench.run(&["review", "1", "--notes", "Rename it"]);
    assert_eq!(titles(&bench)[2], "Rename it");
}
