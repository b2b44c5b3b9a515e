//! The compact look, the user's segments, and what the tab bar says of agents.

use crate::support::*;

fn size(bench: &Workbench, pane: &str) -> [u64; 2] {
    ["cols", "rows"].map(|field| bench.pane(pane)[field].as_u64().unwrap())
}

#[test]
fn a_lone_pane_has_all_but_one_row_and_the_bar_speaks_for_it() {
    let bench = Workbench::new();
    bench.configure("compact = true");
    let screen = bench.attach();
    assert_eq!(screen.see(PROMPT), (0, 0));
    assert_eq!(size(&bench, "1"), [80, 23]);
    assert_eq!(screen.see("○ idle").1, 23);

    screen.prefix("%");
    screen.see("2 shell");
    assert_eq!([size(&bench, "1"), size(&bench, "2")], [[39, 22], [40, 22]]);
    screen.drag((39, 5), (49, 5));
    bench.expect("1", "cols", 49);
    screen.prefix("z");
    assert_eq!(screen.see("zoomed").1, 23);
    assert_eq!(size(&bench, "1"), [80, 23]);

    bench.run(&["pane", "new", "--tab", "--", "false"]);
    assert_eq!(screen.see("r retry").1, 23);
    screen.click(1, 23);
    bench.expect("1", "focused", true);
    bench.configure("");
    bench.expect("1", "rows", 20);
}

#[test]
fn three_agents_get_80_columns_and_a_tabs_mark_names_its_pane() {
    let bench = Workbench::new();
    bench.script(
        "helper",
        "#!/bin/sh\nread state\nprintf '\\033]7501;state=%s\\a' $state\nread end",
    );
    bench.configure("[agents.helper]\ncommand = ['helper']");
    let screen = bench.attach_sized(200, 50);
    for name in ["one", "two", "three"] {
        bench.run(&["pane", "new", "--agent", "helper", "--name", name]);
    }
    assert_eq!(["1", "one", "two", "three"].map(|pane| size(&bench, pane)), [[98, 22]; 4]);
    bench.enter("one", "error");
    assert_eq!(screen.see("1 three · one ✗").1, 0);
    bench.run(&["pane", "focus", "one"]);
    screen.see("1 one ✗");
}

#[test]
fn segments_follow_the_focus_and_their_scripts_in_both_looks() {
    let bench = Workbench::new();
    let status = r##"[status]
        segments = ["#[bold]<#(echo #{b:pane_current_path})>", "pane #D", "#(cat ~/weather)"]
        interval_seconds = 1"##;
    bench.configure(status);
    bench.write("home/weather", "earlier\nrain\n");
    bench.write("project/$(echo a)/file", "");
    let screen = bench.attach_sized(100, 24);
    assert_eq!(screen.see("<project>  pane %1  rain").1, 23);
    bench.write("home/weather", "sun");
    bench.run(&["pane", "new", "--tab", "--cwd", "$(echo a)"]);
    screen.see("<$(echo a)>  pane %2  sun");
    bench.configure(&format!("compact = true\n{status}"));
    bench.expect("2", "rows", 23);
    bench.write("home/weather", "snow");
    assert_eq!(screen.see("pane %2  snow").1, 23);
}

#[test]
fn a_segments_script_gets_the_stand_in_for_tmux() {
    let bench = Workbench::new();
    bench.configure("tmux = true\nstatus.segments = ['#(command -v tmux)']");
    bench.attach_sized(300, 24).see("superterm-tmux/tmux");
}

#[test]
fn a_segments_script_ends_when_its_terminal_leaves() {
    let bench = Workbench::new();
    bench.configure("status.segments = ['#(sleep 999 & echo $! > ~/pid; wait)']");
    let screen = bench.attach();
    let pid = bench.wait_for_file("home/pid").parse().unwrap();
    screen.prefix("d");
    until("the script's child has ended", || !is_running(pid));
}
