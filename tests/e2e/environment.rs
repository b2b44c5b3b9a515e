//! The variables that panes start with.

use std::collections::BTreeMap;
use std::os::unix::net::UnixListener;

use crate::support::*;

fn of_new_pane(bench: &Workbench) -> BTreeMap<String, String> {
    let script = "env > ../draft; mv ../draft ../env-$SUPERTERM_PANE";
    let id = bench.run(&["pane", "new", "--", "sh", "-c", script]);
    let text = bench.wait_for_file(&format!("env-{id}"));
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

fn detach(mut screen: Screen) {
    screen.prefix("d");
    screen.wait_exit();
}

#[test]
fn panes_inherit_everything_but_the_markers_of_what_launched_us() {
    let markers =
        ["TMUX", "TMUX_PANE", "ZELLIJ", "STY", "KITTY_WINDOW_ID", "VTE_VERSION", "CLAUDECODE"];
    let own = ["EDITOR", "ANTHROPIC_API_KEY", "CODEX_HOME", "TMUX_TMPDIR"];
    let mut bench = Workbench::new();
    markers.iter().chain(&own).for_each(|name| bench.set(name, "a b=ü"));
    let _screen = bench.attach();
    let env = of_new_pane(&bench);
    markers.iter().for_each(|name| assert_eq!(env.get(*name), None, "{name}"));
    own.iter().for_each(|name| assert_eq!(env[*name], "a b=ü", "{name}"));
}

#[test]
fn panes_get_a_common_term_whatever_the_outer_one_is() {
    let mut bench = Workbench::new();
    bench.set("TERM", "no-such-term");
    bench.set("TERM_PROGRAM", "Apple_Terminal");
    bench.unset("COLORTERM");
    let _screen = bench.attach();
    let env = of_new_pane(&bench);
    assert_eq!(
        ["TERM", "COLORTERM", "TERM_PROGRAM"].map(|name| &env[name]),
        ["xterm-256color", "truecolor", "superterm"]
    );
}

#[test]
fn an_old_pane_reaches_the_ssh_agent_of_the_latest_login() {
    let mut bench = Workbench::new();
    for login in ["first", "second"] {
        let socket = bench.root().join(login);
        let _agent = UnixListener::bind(&socket).unwrap();
        bench.set("SSH_AUTH_SOCK", &socket);
        let screen = bench.attach();
        screen.enter(&format!("[ \"$SSH_AUTH_SOCK\" -ef ../{login} ] && echo {login}-$?"));
        screen.see(&format!("{login}-0"));
        detach(screen);
        std::fs::remove_file(socket).unwrap();
    }
}

#[test]
fn each_attach_refreshes_the_display_for_new_panes() {
    let mut bench = Workbench::new();
    bench.set("DISPLAY", ":old");
    bench.set("WAYLAND_DISPLAY", "old");
    detach(bench.attach());
    bench.set("DISPLAY", ":new");
    bench.unset("WAYLAND_DISPLAY");
    let _screen = bench.attach();
    let env = of_new_pane(&bench);
    assert_eq!((&*env["DISPLAY"], env.get("WAYLAND_DISPLAY")), (":new", None));
}
