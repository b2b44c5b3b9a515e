//! A project's layout in a file, and the approval that it needs.

use serde_json::json;

use crate::support::*;

const FILE: &str = "project/superterm-layout.toml";
const LAYOUT: &str = "version = 1\n[[tabs]]\n[[tabs.panes]]\nrun = 'echo ran >> ~/ran'\n";

fn digest_in(refusal: &str) -> &str {
    refusal.split("--approve ").nth(1).unwrap().trim_end().trim_end_matches('`')
}

#[test]
fn a_saved_layout_comes_back_in_a_new_session() {
    let bench = Workbench::new();
    bench.write("project/web/index", "");
    bench.run(&["pane", "new", "--split", "right", "--cwd", "web", "--name", "web"]);
    bench.run(&["pane", "resize", "left", "32"]);
    bench.run(&["pane", "new", "--split", "down", "--name", "log", "--", "sleep", "99"]);
    bench.run(&["tab", "rename", "dev"]);
    bench.enter("web", "sleep 98");
    bench.expect("web", "state", "working");
    let shape = |name: &str| {
        let pane = bench.pane(name);
        json!([pane["cols"], pane["rows"], pane["cwd"], pane["command"], pane["focused"]])
    };
    let before = ["web", "log"].map(shape);
    assert!(bench.run(&["layout", "save"]).ends_with(FILE));
    assert!(bench.read(FILE).contains("directory = \"web\""));
    assert!(bench.fail(&["layout", "save"]).contains("--force"));
    bench.run(&["session", "kill"]);

    let refusal = bench.fail(&["layout", "open"]);
    assert!(refusal.contains("in web: shell, then sleep 98\n  in web: sleep 99"), "{refusal}");
    assert_eq!(bench.panes().len(), 1);
    bench.run(&["layout", "open", "--approve", digest_in(&refusal)]);
    assert_eq!(["web", "log"].map(shape), before);
    assert_eq!(bench.json(&["tab", "list"])[1]["name"], "dev");
    bench.expect("web", "state", "working");
    assert!(bench.fail(&["layout", "open"]).contains("already named"));
    assert_eq!(bench.panes().len(), 4);
}

#[test]
fn an_approval_is_for_that_text_at_that_path() {
    let bench = Workbench::new();
    bench.write(FILE, LAYOUT);
    let screen = bench.attach();
    screen.palette("layout open");
    screen.see("then echo ran >> ~/ran");
    screen.see("superterm-layout.toml would open:");
    screen.send("\r");
    screen.see("choose the last row");
    bench.write(FILE, LAYOUT.replace("echo ran", "echo changed"));
    screen.send("\x1b[A\r");
    screen.see("✗ /");
    assert_eq!(bench.panes().len(), 1);

    screen.enter("superterm layout open");
    screen.see("then echo changed");
    screen.send("\x1b[A\r");
    assert_eq!(bench.wait_for_file("home/ran"), "changed");
    bench.run(&["layout", "open"]);
    assert_eq!(bench.panes().len(), 3);
    bench.write("project/other/layout.toml", bench.read(FILE));
    assert!(bench.fail(&["layout", "open", "other/layout.toml"]).contains("--approve"));
}

#[test]
fn no_program_in_a_pane_approves() {
    let bench = Workbench::new();
    bench.write(FILE, LAYOUT);
    bench.script("helper", "#!/bin/sh\nread line\neval \"$line\"\nread end");
    bench.configure("agents_drive_panes = true\n[agents.helper]\ncommand = ['helper']");
    let refusal = bench.fail(&["layout", "open"]);
    let approve = format!("superterm layout open --approve {}", digest_in(&refusal));
    let agent = bench.run(&["pane", "new", "--tab", "--agent", "helper"]);
    for pane in ["1", &agent] {
        bench.enter(pane, &approve);
        bench.see(pane, "or answer for you");
    }
    assert!(bench.fail(&["layout", "open"]).contains("--approve"));
    assert_eq!(bench.panes().len(), 2);
}
