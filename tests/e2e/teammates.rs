//! Claude Code's teammates, in panes of their own.

use serde_json::json;

use crate::agents::bench;
use crate::support::*;

#[test]
#[ignore = "needs the pinned agents"]
fn teammates_open_as_panes_and_their_keys_are_kept_nowhere() {
    let mut bench = bench();
    bench.set("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1");
    let screen = bench.attach_sized(200, 50);
    screen.enter("claude");
    bench.expect("1", "agent", "claude");
    bench.expect("1", "state", "idle");
    // For the second, the lead also arranges the tab.
    let calls = ["scout", "cook"].map(|name| {
        let teammate = json!({"description": "d", "prompt": "count the quinces", "name": name});
        format!("@@call Agent {teammate}@@")
    });
    bench.enter("1", &format!("form a team {}", calls.join(" ")));
    for name in ["scout", "cook"] {
        until("a teammate", || {
            bench.panes().iter().any(|pane| pane["name"] == name && pane["agent"] == "claude")
        });
    }
    bench.model().wait_for(|it| it.mentions("count the quinces") && !it.mentions("form a team"));
    bench.expect("scout", "state", "done");
    bench.expect("cook", "state", "done");
    until("its place in the inbox", || bench.json(&["inbox"]).iter().any(|item| item["pane"] == 2));
    screen.see("2 claude · scout");
    assert!(bench.fail(&["pane", "sleep", "scout"]).contains("in a team"));

    let arguments = bench.sh(&format!("ps -ww -o args= -p {}", bench.pane("scout")["pid"]));
    let key = arguments.split_once("--lead-verify-key=").unwrap().1.split(' ').next().unwrap();
    until("the saved teammate", || bench.has_stored("session.json", "scout"));
    bench.run(&["layout", "save", "team.toml"]);
    let root = bench.root();
    assert_eq!(bench.sh(&format!("grep -rlF -D skip -- '{key}' {root:?} || true")), "");
    assert!(!bench.run(&["pane", "list", "--json"]).contains(key));
    assert!(!bench.run(&["tmux", "lsp", "-F", "#{pane_start_command}"]).contains(key));
}
