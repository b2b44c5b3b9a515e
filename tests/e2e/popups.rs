//! Terminals that float over a tab.

use crate::support::*;

#[test]
fn a_popup_takes_the_keys_and_leaves_the_tab_as_it_was() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.enter("printf '%070d\\n' 1 2 3 4 5 6");
    screen.see("00006");
    screen.prefix("O");
    screen.lose("00004");
    screen.enter("echo size $(stty size)");
    screen.see("size 15 62");
    let popup = bench.pane("2");
    assert!(popup["tab"] == 1 && popup["focused"] == true, "{popup}");
    screen.prefix("%");
    screen.see("a popup cannot be split");
    screen.enter("false; exit");
    screen.see("00004");
    assert_eq!(bench.panes().len(), 1);
}

#[test]
fn a_script_waits_for_its_popup_and_a_failure_stays_to_be_read() {
    let bench = Workbench::new();
    let screen = bench.attach_sized(200, 50);
    screen.enter("superterm popup --title Job -- sh -c 'echo $((6 * 7))up; read a; exit $a'; echo $? > ~/status");
    screen.see("42up");
    screen.enter("7");
    assert_eq!(bench.wait_for_file("home/status"), "7");
    screen.see("exited with status 7");
    screen.send("x");
    screen.lose("42up");
}

#[test]
fn a_popup_outlives_its_tab_and_still_gives_its_status() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("c");
    bench.expect("2", "focused", true);
    std::thread::scope(|scope| {
        let program = ["popup", "--", "sh", "-c", "echo $((6 * 7))up; read a; exit $a"];
        let bench = &bench;
        let waiting = scope.spawn(move || bench.output(&program, b""));
        screen.see("42up");
        bench.run(&["pane", "close", "2"]);
        bench.enter("3", "7");
        assert_eq!(waiting.join().unwrap().status.code(), Some(7));
    });
}
