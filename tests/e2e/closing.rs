//! How programs end, and how panes end programs.

use crate::support::*;

/// A script that writes its id to the file that it is given, and waits.
const STAY: &str = "#!/bin/sh\necho $$ > \"$1\"\nexec sleep 300\n";

#[track_caller]
fn expect_panes(bench: &Workbench, count: usize) {
    until(&format!("{count} panes"), || bench.panes().len() == count);
}

fn pid_in(bench: &Workbench, file: &str) -> u32 {
    bench.wait_for_file(&format!("project/{file}")).parse().unwrap()
}

#[test]
fn a_shell_that_exits_and_a_program_that_succeeds_close_their_panes() {
    let bench = Workbench::new();
    bench.run(&["pane", "new", "--", "true"]);
    bench.enter(&bench.run(&["pane", "new"]), "exit 3");
    expect_panes(&bench, 1);
}

#[test]
fn a_failure_stays_with_its_command_output_and_status_and_can_be_retried() {
    let bench = Workbench::new();
    let screen = bench.attach();
    bench.run(&[
        "pane",
        "new",
        "--tab",
        "--",
        "sh",
        "-c",
        "test -e ok && exec cat; echo bo''om; exit 7",
    ]);
    for text in ["boom", "sh -c", "exited with status 7", "■ exited · status 7", "r retry"] {
        screen.see(text);
    }
    bench.expect("2", "state", "exited");
    assert!(bench.fail(&["pane", "send", "2", "x"]).contains("pane 2 has exited"));
    bench.write("project/ok", "");
    screen.send("r");
    bench.expect("2", "state", "working");

    signal(bench.pane("2")["pid"].as_u64().unwrap() as u32, rustix::process::Signal::KILL);
    screen.see("SIGKILL");
    screen.send("x");
    expect_panes(&bench, 1);
}

#[test]
fn a_program_that_cannot_start_says_why() {
    let bench = Workbench::new();
    bench.script("broken", "#!/no/such/interpreter\n");
    for (args, cause) in [
        (&["--", "no-such-program"][..], "cannot run no-such-program"),
        (&["--", "broken"], "cannot run broken"),
        (&["--agent", "codex"], "npm install"),
    ] {
        let id = bench.run(&[&["pane", "new", "--tab"], args].concat());
        bench.see(&id, cause);
        bench.expect(&id, "state", "exited");
    }
}

#[test]
fn closing_by_key_asks_only_if_something_is_running() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("%");
    screen.prefix("%");
    bench.see("3", PROMPT);
    screen.prefix("x");
    expect_panes(&bench, 2);
    screen.enter("sleep 99");
    bench.expect("2", "state", "working");
    screen.prefix("x");
    screen.see("Close pane 2 and end sleep?");
    screen.send("n");
    screen.lose("Close pane");
    expect_panes(&bench, 2);
    screen.prefix("xy");
    expect_panes(&bench, 1);
}

#[test]
fn closing_ends_stubborn_jobs_and_spares_what_was_detached() {
    let bench = Workbench::new();
    bench.script("stay", STAY);
    bench.script("stubborn", "#!/bin/sh\ntrap '' HUP TERM INT\nstay child &\nexec stay job\n");
    let id = bench.run(&["pane", "new"]);
    let shell = bench.pane(&id)["pid"].as_u64().unwrap() as u32;
    bench.enter(&id, "nohup stay nohup & stay background & perl -MPOSIX -e 'fork or setsid, exec qw(stay setsid)'; stubborn");
    let [nohup, setsid, background, job, child] =
        ["nohup", "setsid", "background", "job", "child"].map(|file| pid_in(&bench, file));

    bench.run(&["pane", "close", &id]);

    assert_eq!(process_state(shell), None, "the shell is gone, and no zombie");
    assert!(!is_running(job) && !is_running(child));
    until("the background job to go", || !is_running(background));
    for detached in [nohup, setsid] {
        assert!(is_running(detached));
        signal(detached, rustix::process::Signal::KILL);
    }
}

#[test]
fn closing_hangs_up_on_the_background_jobs_of_a_shell_that_is_stuck() {
    let bench = Workbench::new();
    bench.script("stay", STAY);
    let id = bench.run(&["pane", "new"]);
    // As on a disk that hangs, the shell never gets as far as its jobs.
    let stuck = "trap 'while :; do sleep 1; done' HUP";
    bench.enter(&id, &format!("{stuck}; nohup stay nohup & stay background & wait"));
    let [nohup, background] = ["nohup", "background"].map(|file| pid_in(&bench, file));

    bench.run(&["pane", "close", &id]);

    until("the background job to go", || !is_running(background));
    assert!(is_running(nohup));
    signal(nohup, rustix::process::Signal::KILL);
}

#[test]
fn closing_ends_what_a_job_starts_after_the_hang_up() {
    let bench = Workbench::new();
    let next = "trap '' HUP TERM; sleep 300 & echo $! > next; wait";
    bench.script(
        "job",
        &format!("#!/bin/sh\ntrap : HUP\nsh -c 'echo $$ > first; exec sleep 300'\n{next}\n"),
    );
    let id = bench.run(&["pane", "new", "--", "job"]);
    pid_in(&bench, "first");
    bench.run(&["pane", "close", &id]);
    // On a slow machine the job is ended before it gets that far.
    let next = std::fs::read_to_string(bench.project().join("next")).unwrap_or_default();
    assert!(!next.trim().parse().is_ok_and(is_running));
}

#[test]
fn closing_an_agent_ends_tools_that_have_sessions_of_their_own() {
    let bench = Workbench::new();
    let tool = r#"perl -MPOSIX -e 'setsid; $SIG{HUP} = "IGNORE"; exec "sh", "-c", q(echo $$ > tool; exec sleep 300)'"#;
    bench.script("helper", &format!("#!/bin/sh\n{tool} </dev/null >/dev/null 2>&1 &\nwait\n"));
    bench.configure("[agents.helper]");
    let id = bench.run(&["pane", "new", "--agent", "helper"]);
    let tool = pid_in(&bench, "tool");
    bench.expect(&id, "state", "unknown");
    bench.run(&["pane", "close", &id]);
    assert!(!is_running(tool));
}

#[test]
fn killing_the_session_ends_every_pane_and_the_server() {
    let bench = Workbench::new();
    bench.run(&["pane", "new", "--", "sh", "-c", "trap '' HUP; echo $$ > job; exec sleep 300"]);
    let (job, server) = (pid_in(&bench, "job"), bench.server_pid());
    bench.run(&["session", "kill"]);
    assert!(!is_running(job));
    until("the server to go", || !is_running(server));
    assert_eq!(bench.run(&["session", "list", "--json"]), "[]");
}
