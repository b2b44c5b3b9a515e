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
