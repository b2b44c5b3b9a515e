//! Sessions under a cleaner of /tmp, and where nothing in it may be run.

use std::fs;
use std::os::unix::net::UnixListener;

use crate::support::*;

/// Has a `claude` that calls its hook as the real one does, and says whether that could be run.
fn bench() -> Workbench {
    let bench = Workbench::new();
    let event = r#"{"hook_event_name":"SessionStart","session_id":"first"}"#;
    let hook = format!(r#"echo '{event}' | "$SUPERTERM_WIRING/hook" claude"#);
    let script = format!("#!/bin/sh\n{hook} && echo \"hooked with $1\"\nexec cat\n");
    bench.script("claude", &script);
    bench
}

#[track_caller]
fn expect_wired(bench: &Workbench, pane: &str) {
    bench.see(pane, PROMPT);
    bench.enter(pane, "echo recor''ded");
    until("a record", || bench.json(&["pane", "records", pane]).len() == 1);
    bench.enter(pane, "claude");
    bench.see(pane, "hooked with --settings");
    bench.expect(pane, "conversation", "first");
}

#[test]
fn old_and_new_panes_outlive_a_cleaner() {
    let mut bench = bench();
    let agent = bench.root().join("agent");
    let _listener = UnixListener::bind(&agent).unwrap();
    bench.set("SSH_AUTH_SOCK", agent);
    bench.run(&["session", "start"]);
    bench.see("1", PROMPT);

    fs::remove_dir_all(bench.root().join("run")).unwrap();
    assert_eq!(bench.json(&["session", "list"])[0]["answers"], true);
    expect_wired(&bench, "1");
    expect_wired(&bench, &bench.run(&["pane", "new", "--tab"]));
    let command = r#"test -S "$SSH_AUTH_SOCK"; echo agent-$?; cat"#;
    bench.see(&bench.run(&["pane", "new", "--", "sh", "-c", command]), "agent-0");
}

#[test]
fn a_hook_gets_the_socket_made_again() {
    let bench = bench();
    let screen = bench.attach();
    fs::remove_dir_all(bench.root().join("run")).unwrap();
    screen.enter("claude");
    screen.see("hooked with");
    assert!(bench.root().join("run/project.sock").exists());
    bench.expect("1", "conversation", "first");
}

#[cfg(target_os = "linux")]
#[test]
fn a_new_pane_gets_back_wiring_that_was_removed() {
    // A colon keeps the wiring out of the state directory.
    for (state, runtime) in
        [("state", "state/superterm/sessions/project/runtime"), ("a:b", "run/project.d")]
    {
        let mut bench = bench();
        let [state, runtime] = [state, runtime].map(|path| bench.root().join(path));
        bench.set("XDG_STATE_HOME", state);
        bench.run(&["session", "start"]);
        bench.see("1", PROMPT);
        // A server that has just started may make its link again while the folder is emptied.
        until("the wiring to be removed", || fs::remove_dir_all(&runtime).is_ok());
        expect_wired(&bench, &bench.run(&["pane", "new", "--tab"]));
    }
}

/// Attaches to a new session for which these directories are mounted `noexec`.
#[cfg(target_os = "linux")]
fn attach_with_noexec(bench: &Workbench, directories: &[&str]) -> Screen {
    let script = r#"
        for name; do mount --bind "../$name" "../$name"; mount -o remount,bind,noexec "../$name"; done
        exec superterm"#;
    let mut command = bench.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", script, "sh"]).args(directories);
    Screen::start(command, 200, 24)
}

#[cfg(target_os = "linux")]
#[test]
fn shims_and_hooks_work_if_one_place_is_noexec() {
    for directory in ["run", "home"] {
        let bench = bench();
        let screen = attach_with_noexec(&bench, &[directory]);
        screen.see(PROMPT);
        expect_wired(&bench, "1");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_session_says_so_if_both_places_are_noexec() {
    let bench = bench();
    let screen = attach_with_noexec(&bench, &["run", "home"]);
    screen.see("agents get no hooks");
    screen.see(PROMPT);
}
