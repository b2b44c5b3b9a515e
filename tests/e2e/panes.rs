//! Arranging panes and tabs, by keys and by mouse.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn expect_tabs(bench: &Workbench, expected: Value) {
    eventually(|| {
        let tabs: Value =
            bench.json(&["tab", "list"]).iter().map(|tab| tab["panes"].clone()).collect();
        (tabs == expected).then_some(()).ok_or_else(|| format!("{expected}, not {tabs}"))
    });
}

/// 1 on the left; 2 above 3 on the right, with the focus on 3.
fn three_panes() -> (Workbench, Screen) {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("%");
    screen.prefix("\"");
    screen.see("3 shell");
    (bench, screen)
}

#[test]
fn focus_moves_as_in_tmux() {
    let (bench, screen) = three_panes();
    assert_eq!(
        [screen.see("1 shell"), screen.see("2 shell"), screen.see("3 shell")],
        [(2, 1), (42, 1), (42, 12)]
    );
    for (key, pane) in
        [("\x1b[A", "2"), ("\x1b[D", "1"), (";", "2"), ("o", "3"), ("o", "1"), ("q2", "2")]
    {
        screen.prefix(key);
        bench.expect(pane, "focused", true);
    }
    screen.enter("echo in-$SUPERTERM_PANE");
    bench.see("2", "in-2");
}

#[test]
fn resize_keys_repeat_without_the_prefix() {
    let (bench, screen) = three_panes();
    screen.prefix("\x1b[1;5D\x1b[1;5D\x1b[1;3D");
    bench.expect("1", "cols", 31);
    screen.prefix("\x1b[1;5A");
    bench.expect("3", "rows", 10);
    screen.enter("stty size");
    screen.see("10 45");
}

#[test]
fn zoom_swap_and_rotate() {
    let (bench, screen) = three_panes();
    screen.prefix("z");
    screen.see("zoomed");
    assert_eq!([&bench.pane("3")["cols"], &bench.pane("1")["cols"]], [78, 38]);
    screen.prefix("z");
    screen.see("1 shell");
    for (key, order) in [("{", [1, 3, 2]), ("{", [3, 1, 2]), ("}", [1, 3, 2])] {
        screen.prefix(key);
        expect_tabs(&bench, json!([order]));
        bench.expect("3", "focused", true);
    }
    screen.prefix("\x0f");
    expect_tabs(&bench, json!([[3, 2, 1]]));
}

#[test]
fn tabs_are_made_named_moved_and_closed() {
    let (bench, screen) = three_panes();
    screen.prefix("!");
    screen.prefix("c");
    expect_tabs(&bench, json!([[1, 2], [3], [4]]));
    screen.prefix(",notes\r");
    screen.see("3 notes");
    for (key, pane) in [("n", "2"), ("p", "4"), ("2", "3"), ("l", "4")] {
        screen.prefix(key);
        bench.expect(pane, "focused", true);
    }
    screen.prefix(".1\r");
    expect_tabs(&bench, json!([[4], [1, 2], [3]]));
    screen.prefix("m3\r");
    expect_tabs(&bench, json!([[1, 2], [3, 4]]));
    screen.enter("sleep 99");
    bench.expect("4", "state", "working");
    screen.prefix("&");
    screen.see("Close tab 2 and end sleep?");
    screen.send("y");
    expect_tabs(&bench, json!([[1, 2]]));
    screen.prefix("7");
    screen.see("there is no tab 7");
}

#[test]
fn a_dialog_keeps_to_its_tab_while_others_change() {
    let bench = Workbench::new();
    let screen = bench.attach();
    for _ in 2..=6 {
        bench.run(&["pane", "new", "--tab", "--", "cat"]);
    }
    screen.prefix(",");
    screen.see("Name tab 6");
    bench.run(&["pane", "close", "6"]);
    screen.enter("stray");
    screen.see("the tab has closed");

    screen.prefix("m");
    screen.see("Move to tab");
    bench.run(&["pane", "close", "1"]);
    screen.enter("3");
    expect_tabs(&bench, json!([[2], [3, 5], [4]]));

    screen.prefix("&");
    screen.see("Close tab 2");
    bench.run(&["pane", "move", "3", "--to", "1"]);
    screen.send("y");
    expect_tabs(&bench, json!([[2, 3], [4]]));
}

#[test]
fn a_panes_menu_closes_with_its_pane() {
    let (bench, screen) = three_panes();
    screen.prefix(">");
    screen.see("Split right");
    bench.run(&["pane", "close", "3"]);
    screen.lose("Split right");
}

#[test]
fn typing_goes_to_all_synced_panes() {
    let (bench, screen) = three_panes();
    screen.prefix("y");
    screen.enter("echo all-$SUPERTERM_PANE");
    for id in ["1", "2", "3"] {
        bench.see(id, &format!("all-{id}"));
    }
    screen.see("synced");
    bench.run(&["pane", "sync", "2"]);
    screen.enter("echo some-$SUPERTERM_PANE");
    bench.see("1", "some-1");
    screen.prefix("y");
    screen.enter("echo one-$SUPERTERM_PANE");
    bench.see("3", "one-3");
    assert!(
        !bench.see("2", "all-2").contains("some-") && !bench.see("1", "all-1").contains("one-")
    );
}

#[test]
fn a_hidden_pane_runs_on_and_comes_back() {
    let (bench, screen) = three_panes();
    screen.prefix("Nlogs\r");
    screen.see("3 shell · logs");
    screen.prefix("-");
    screen.see("1 hidden");
    bench.enter("logs", "echo while-$((1 + 1))");
    bench.see("logs", "while-2");
    screen.prefix("wlogs\r");
    screen.see("while-2");

    bench.run(&["pane", "hide", "1"]);
    bench.run(&["pane", "hide", "2"]);
    assert!(bench.fail(&["pane", "hide", "3"]).contains("only pane"));
    screen.enter("exit");
    expect_tabs(&bench, json!([[1]]));
}

#[test]
fn presets_fill_the_tab() {
    let bench = Workbench::new();
    let screen = bench.attach_sized(120, 38);
    let sizes =
        || bench.panes().iter().map(|pane| json!([pane["cols"], pane["rows"]])).collect::<Value>();
    screen.prefix("Ptwo\r");
    screen.see("2 shell");
    assert_eq!(sizes(), json!([[58, 34], [58, 34]]));
    bench.run(&["layout", "main-stack"]);
    assert_eq!(sizes(), json!([[72, 34], [44, 16], [44, 16]]));
    bench.run(&["layout", "six"]);
    assert_eq!(sizes(), json!(vec![[38, 16]; 6]));
    screen.prefix(" ");
    bench.expect("6", "cols", 18);
    bench.run(&["layout", "twelve"]);
    assert_eq!(sizes(), json!(vec![[28, 10]; 12]));
    bench.see("12", PROMPT);
}

#[test]
fn a_hundred_panes_work() {
    let bench = Workbench::new();
    let screen = bench.attach();
    for _ in 1..100 {
        bench.run(&["pane", "new", "--", "cat"]);
    }
    for id in (2..=100).map(|id| id.to_string()) {
        bench.enter(&id, &format!("line {id}"));
        bench.see(&id, &format!("line {id}\nline {id}"));
    }
    screen.see("line 100");
    assert_eq!(bench.panes().len(), 100);
}

#[test]
fn a_low_limit_on_open_files_binds_programs_and_not_the_session() {
    let bench = Workbench::new();
    let start = bench.command("sh").args(["-c", "ulimit -Sn 40; superterm session start"]).output();
    assert!(start.unwrap().status.success());
    for _ in 0..20 {
        bench.run(&["pane", "new", "--", "cat"]);
    }
    let id = bench.run(&["pane", "new", "--", "sh", "-c", "echo limit $(ulimit -Sn); cat"]);
    bench.see(&id, "limit 40");
}

#[test]
fn a_new_pane_starts_in_the_focused_panes_directory() {
    let bench = Workbench::new();
    bench.write("project/sub dir/file", "");
    let screen = bench.attach();
    screen.enter("cd 'sub dir'; echo moved-$?");
    screen.see("moved-0");
    screen.prefix("c");
    screen.see("2 shell");
    screen.enter("ls; rm -r \"$PWD\"; echo gone-$?");
    screen.see("gone-0");
    screen.see("file");
    screen.prefix("%");
    screen.see("3 shell");
    bench.expect("3", "cwd", bench.project().to_str().unwrap());
}

#[test]
fn tiny_terminals_and_splits_lose_nothing() {
    let (bench, screen) = three_panes();
    for _ in 0..3 {
        screen.prefix("\"");
    }
    screen.see("too small to split");
    let panes = bench.panes().len();
    for (cols, rows) in [(3, 2), (1, 1), (12, 5), (2, 40), (30, 3)] {
        screen.resize(cols, rows);
        for keys in ["?", ":pane zom", "w", "q", ",", "a", "T"] {
            screen.prefix(keys);
            assert_eq!(bench.panes().len(), panes);
            screen.send("\x03");
        }
    }
    screen.resize(80, 24);
    bench.expect("1", "cols", 38);
}

#[test]
fn the_mouse_focuses_drags_borders_and_picks_tabs() {
    let (bench, screen) = three_panes();
    screen.click(10, 10);
    bench.expect("1", "focused", true);
    screen.drag((39, 5), (49, 5));
    bench.expect("1", "cols", 48);
    screen.drag((60, 12), (60, 8));
    bench.expect("2", "rows", 5);
    screen.prefix("c");
    screen.see("4 shell");
    screen.click(2, 0);
    bench.expect("3", "focused", true);
    screen.prefix("w");
    let (col, row) = screen.see("tab 2");
    screen.click(col, row);
    bench.expect("4", "focused", true);
}
