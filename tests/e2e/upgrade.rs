//! `session upgrade`, and installing another binary under a live session.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::skills::{expect_runs, with_stand_ins};
use crate::support::*;

crate::for_each_agent!(an_agent_is_still_known_and_can_be_asked);

const DONE: &str = "now runs superterm";

fn spawn(bench: &Workbench, binary: &Path, args: &[&str]) -> Child {
    let mut command = bench.command(binary);
    command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn finish(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn upgrade(bench: &Workbench, binary: &Path) {
    let server = bench.server_pid();
    assert!(finish(spawn(bench, binary, &["session", "upgrade"])).contains(DONE));
    assert_eq!(bench.server_pid(), server);
    assert_runs(bench, binary);
}

#[track_caller]
fn assert_runs(bench: &Workbench, binary: impl AsRef<Path>) {
    if cfg!(target_os = "linux") {
        let running = fs::read_link(format!("/proc/{}/exe", bench.server_pid())).unwrap();
        assert_eq!(running, binary.as_ref().canonicalize().unwrap());
    }
}

/// Gives the last that the server says to an order for any binary.
fn order(bench: &Workbench, binary: &Path) -> Value {
    let mut stream = UnixStream::connect(bench.root().join("run/project.sock")).unwrap();
    let order = json!({"binary": binary, "interrupt": false});
    writeln!(stream, "{}\n{order}", json!({"protocol": 0, "version": "9.9.9"})).unwrap();
    serde_json::from_str(&BufReader::new(stream).lines().nth(1).unwrap().unwrap()).unwrap()
}

fn command_pane(bench: &Workbench, name: &str, script: &str) {
    bench.run(&["pane", "new", "--tab", "--name", name, "--", "sh", "-c", script]);
}

#[test]
fn no_byte_is_lost_or_doubled_in_either_direction() {
    let bench = Workbench::new();
    bench.configure("history_lines = 1000000");
    let new = bench.install("new");
    let count = r#"i=0; until [ -e stop ]; do printf '\033[1;3%dmé%d\033[m\n' $((i % 8)) $((i += 1));
        [ $((i % 300)) = 0 ] && sleep .05; done; echo $i > ../total; echo end; exec cat"#;
    command_pane(
        &bench,
        "deaf",
        "stty raw -echo; echo ready; until [ -e stop ]; do sleep .1; done; head -c 200000 > ../heard; echo end; exec cat",
    );
    bench.see("deaf", "ready");
    let typed: String = (0..25_000).map(|number| format!("{number:07} ")).collect();
    assert!(bench.output(&["pane", "send", "deaf", "-"], typed.as_bytes()).status.success());
    command_pane(
        &bench,
        "half",
        r"printf 'a\033]2;one'; read _; printf ' title\007\033[4'; read _; printf 'Cb'; exec cat",
    );
    bench.see("half", "a");
    command_pane(&bench, "count", count);
    bench.see("count", "é300\n");
    let pids = || bench.panes().iter().map(|pane| pane["pid"].clone()).collect::<Vec<_>>();
    let before = pids();

    for binary in [&new, Path::new(BINARY), &new] {
        upgrade(&bench, binary);
    }

    bench.write("project/stop", "");
    let total: usize = bench.wait_for_file("total").parse().unwrap();
    let text = bench.see("count", "end");
    let expected = (1..=total).map(|number| format!("é{number}")).chain(["end".into()]);
    assert!(text.trim_end().lines().eq(expected), "of {total} lines");
    bench.see("deaf", "end");
    assert!(bench.read("heard") == typed);
    bench.run(&["pane", "send", "half", "--keys", "Enter Enter"]);
    assert!(!bench.see("half", "b").contains("title"));
    assert_eq!(pids(), before);
}

#[test]
fn panes_carry_on_as_they_were_and_exits_still_arrive() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    bench.see("1", PROMPT);
    bench.enter("1", "echo first");
    bench.see("1", &format!("\nfirst\n{PROMPT}"));
    bench.enter("1", "echo before; read _; echo after");
    bench.see("1", "\nbefore");
    command_pane(&bench, "exited", "echo boom; exit 3");
    command_pane(&bench, "later", "read _; exit 7");
    command_pane(&bench, "asking", r"printf '\033]7501;state=blocked:kind=question\033\\'; cat");
    command_pane(&bench, "modes", r"printf '\033[?1049h\033[>1u\033[?2004hready\n'; exec cat -v");
    bench.run(&["pane", "hide", "asking"]);
    bench.expect("exited", "state", "exited");
    bench.expect("asking", "state", "blocked");
    bench.see("modes", "ready");
    bench.expect("1", "state", "working");
    let looks = || {
        let read =
            |pane: &Value| bench.run(&["pane", "read", &pane["id"].to_string(), "--history"]);
        let panes = bench.panes();
        (panes.iter().map(read).collect::<Vec<_>>(), panes, bench.json(&["tab", "list"]))
    };
    let before = looks();
    let wait = ["pane", "wait", "later", "--state", "exited", "--timeout", "600"];
    let waiting = spawn(&bench, Path::new(BINARY), &wait);

    upgrade(&bench, &bench.install("new"));

    assert_eq!(looks(), before);
    bench.enter("later", "");
    assert_eq!(finish(waiting), "exited\n");
    bench.expect("later", "detail", "status 7");
    bench.run(&["pane", "send", "modes", "--keys", "S-Enter"]);
    bench.see("modes", "^[[13;2u");
    bench.enter("1", "");
    bench.expect("1", "state", "idle");
    let records = bench.json(&["pane", "records", "1"]);
    let outputs: Vec<_> = records.iter().map(|record| &record["output"]).collect();
    assert_eq!(outputs, ["first", "before\n\nafter"]);

    let open =
        "for fd in $(seq 3 99); do [ -e /dev/fd/$fd ] && echo leaked $fd; done; echo end; cat";
    command_pane(&bench, "fresh", open);
    assert_eq!(bench.see("fresh", "end").trim(), "end");
    let shell = bench.pane("1")["pid"].as_u64().unwrap() as u32;
    bench.run(&["pane", "close", "1"]);
    assert_eq!(process_state(shell), None);
}

#[test]
fn offers_stay_apart_from_running_commands_and_a_finished_pane_still_closes() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    bench.enter("1", "echo ran >> ../runs; cat");
    until("a saved command", || bench.has_stored("session.json", "../runs"));
    bench.kill_server(Signal::KILL);
    bench.run(&["pane", "new", "--tab"]);
    bench.enter("2", "cat -v");
    until("a saved command", || bench.has_stored("session.json", "cat -v"));
    command_pane(&bench, "finishes", "until [ -e go ]; do sleep .02; done");
    let trial = bench.project().join("go");
    let new = format!("#!/bin/sh\ntouch '{}'; sleep .3; exec '{BINARY}' \"$@\"", trial.display());

    assert!(order(&bench, &bench.script("new", &new))["done"].is_string());

    assert!(bench.fail(&["pane", "retry", "2"]).contains("still running"));
    assert!(bench.has_stored("session.json", "cat -v"));
    bench.run(&["pane", "retry", "1"]);
    until("a second run", || bench.read("runs") == "ran\nran\n");
    until("a closed pane", || bench.panes().len() == 2);
}

#[test]
fn a_pipe_goes_on_with_what_its_command_has_yet_to_read() {
    let bench = Workbench::new();
    command_pane(&bench, "count", "stty -echo; echo up; read _; seq 30000; read _; seq 3; cat");
    bench.see("count", "up");
    let slow = "until [ -e go ]; do sleep .1; done; cat > ../log; echo > ../ended";
    bench.run(&["pipe-pane", "-t", "count", slow]);
    bench.enter("count", "");
    bench.see("count", "30000\n");

    upgrade(&bench, Path::new(BINARY));

    bench.enter("count", "");
    bench.see("count", "30000\n1\n2\n3\n");
    bench.run(&["pipe-pane", "-t", "count"]);
    bench.write("project/go", "");
    bench.wait_for_file("ended");
    let numbers = (1..=30000).chain(1..=3).map(|number| format!("{number}\r\n"));
    assert!(bench.read("log") == numbers.collect::<String>());
}

#[test]
fn clients_keep_their_tabs_when_it_is_run_in_a_pane_or_from_the_palette() {
    let bench = Workbench::new();
    let installed = bench.install("bin");
    let (one, mut other) = (bench.attach_sized(100, 30), bench.attach());
    other.prefix("c");
    other.see("2 shell");
    other.enter(r"printf '\033]52;c;a2VwdA==\a'");
    other.see("4 characters");
    one.enter("superterm session upgrade; echo status-$?");
    one.see("status-0");
    assert_runs(&bench, &installed);
    other.enter("echo second-$SUPERTERM_PANE");
    other.see("second-2");
    other.send("echo was-");
    other.prefix("]");
    other.see("was-kept");

    one.palette("session upgrade");
    one.see("already runs");
    bench.install("bin");
    one.palette("session upgrade");
    other.see(DONE);
    assert_runs(&bench, &installed);
    one.enter("echo first-$SUPERTERM_PANE");
    one.see("first-1");
    assert_eq!([&bench.pane("1")["cols"], &bench.pane("2")["cols"]], [98, 78]);
    assert_eq!(other.output().matches("\x1b[?1049h").count(), 1);
    other.prefix("d");
    assert!(other.wait_exit().success());
    until("a restored terminal", || other.is_restored());
}

#[test]
fn a_client_becomes_the_new_binary_if_the_protocol_has_changed() {
    let bench = Workbench::new();
    let listener = UnixListener::bind(bench.root().join("run/project.sock")).unwrap();
    let next = bench.script("next", "#!/bin/sh\necho \"next with $*\"");
    fs::create_dir(bench.root().join("run/project.d")).unwrap();
    fs::rename(next, bench.root().join("run/project.d/superterm")).unwrap();
    let mut screen = Screen::start(bench.command(BINARY), 80, 24);
    for protocol in [superterm::protocol::PROTOCOL, 999] {
        let (stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines();
        lines.next();
        writeln!(&stream, "{}", json!({"protocol": protocol})).unwrap();
        if lines.next().is_some() {
            writeln!(&stream, "{}", json!({"Ok": {"Left": "Upgraded"}})).unwrap();
        }
    }
    drop(listener);
    assert!(screen.wait_exit().success());
    screen.see("next with -s project");
    until("a restored terminal", || screen.is_restored());
}

#[test]
fn it_waits_for_runs_until_it_is_cancelled_or_told_to_interrupt() {
    let bench = with_stand_ins("default_route = 'one'");
    let new = bench.install("new");
    let hold = || spawn(&bench, Path::new(BINARY), &["task", "run", "HOLD"]);
    let begin = |work: &str| {
        let (mut child, mut line) = (spawn(&bench, &new, &["session", "upgrade"]), String::new());
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.starts_with(&format!("superterm: waiting for {work} (")), "{line}");
        child
    };
    let mut held = hold();
    expect_runs(&bench, "working");

    let mut cancelled = begin("task 1");
    // A suite that runs in the background has SIGINT ignored.
    signal(cancelled.id(), Signal::TERM);
    cancelled.wait().unwrap();
    bench.run(&["task", "stop", "1"]);
    held.wait().unwrap();
    assert!(bench.fail(&["session", "upgrade", "--cancel"]).contains("no upgrade is waiting"));
    assert_runs(&bench, BINARY);

    let mut held = hold();
    until("a second run", || bench.json(&["task", "list"]).get(1).is_some());
    let waiting = begin("task 2");
    assert_runs(&bench, BINARY);
    bench.run(&["task", "stop", "2"]);
    assert!(finish(waiting).contains(DONE));
    held.wait().unwrap();
    assert_runs(&bench, &new);

    let held = hold();
    until("a third run", || bench.json(&["task", "list"]).get(2).is_some());
    assert!(bench.run(&["session", "upgrade", "--interrupt"]).contains(DONE));
    let error = String::from_utf8(held.wait_with_output().unwrap().stderr).unwrap();
    assert!(error.contains("stopped"), "{error}");
    assert!(bench.run(&["task", "run", "again"]).starts_with("one: "));
    assert_eq!(bench.json(&["task", "list"]).len(), 4);
}

#[test]
fn the_keyboard_is_asked_about_runs_and_keeps_its_draft() {
    let bench = with_stand_ins("default_route = 'one'");
    let screen = bench.attach_sized(160, 40);
    screen.prefix("i");
    screen.see("one · ");
    screen.enter("HOLD");
    expect_runs(&bench, "working");
    screen.send("half a thought");
    let new = bench.install("bin");
    screen.palette("session upgrade");
    screen.see("for task 1");
    screen.send("\r");
    screen.see("The upgrade waits for task 1");
    screen.palette("session upgrade");
    screen.see("Interrupt");
    screen.enter("Interrupt");
    screen.see(DONE);
    assert_runs(&bench, new);
    screen.see("half a thought");
}

#[test]
fn a_binary_that_cannot_take_over_leaves_the_session_as_it_was() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.enter("kept=42");
    let older = format!("#!/bin/sh\nsed '1s/\"format\":/&9/' | '{BINARY}' \"$@\"");
    // It passes the trial, and then finds no interpreter.
    let interpreter = bench.root().join("interpreter");
    std::os::unix::fs::symlink("/bin/sh", &interpreter).unwrap();
    let vanishing = format!("#!{0}\nrm '{0}'; exec '{BINARY}' \"$@\"", interpreter.display());
    // It passes the trial, and then misses the first line of the state.
    let forgetful =
        format!("#!/bin/bash\n[ \"$2\" = resume ] && read -r -u \"$3\"\nexec '{BINARY}' \"$@\"");
    let cases: [(PathBuf, &str); 6] = [
        (bench.root().join("missing"), "No such file"),
        (bench.write("text", "text"), "Permission denied"),
        (bench.script("silent", "#!/bin/sh"), "not a superterm"),
        (bench.script("older", &older), "older than the session's"),
        (bench.script("vanishing", &vanishing), "cannot run"),
        (bench.script("forgetful", &forgetful), "failed to start"),
    ];
    for (number, (binary, reason)) in cases.iter().enumerate() {
        let answer = order(&bench, binary);
        assert!(answer["refused"].as_str().is_some_and(|why| why.contains(reason)), "{answer}");
        assert_runs(&bench, BINARY);
        screen.enter(&format!("echo {number}-$kept"));
        screen.see(&format!("{number}-42"));
    }
}

#[test]
fn the_first_release_is_told_how_to_stop_without_loss() {
    let bench = Workbench::new();
    let listener = UnixListener::bind(bench.root().join("run/project.sock")).unwrap();
    let asking = spawn(&bench, Path::new(BINARY), &["session", "upgrade"]);
    let (stream, _) = listener.accept().unwrap();
    BufReader::new(&stream).lines().next();
    writeln!(&stream, "{}", json!({"name": "project", "pid": 77, "protocol": 1})).unwrap();
    drop(listener);
    let error = String::from_utf8(asking.wait_with_output().unwrap().stderr).unwrap();
    assert!(error.contains("`kill 77`") && !error.contains("session kill"), "{error}");
}

#[test]
fn hooks_of_another_protocol_are_heard_and_its_commands_are_not() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    let answer = |request: Value| {
        let mut stream = UnixStream::connect(bench.root().join("run/project.sock")).unwrap();
        writeln!(stream, "{}\n{request}", json!({"protocol": 999, "version": "9"})).unwrap();
        BufReader::new(stream).lines().nth(1).unwrap().unwrap()
    };
    let report = json!({"Report": {"pane": 1, "report": {"opened": {"pid": 1, "id": "a"}}}});
    assert_eq!(answer(report), r#"{"Ok":"Done"}"#);
    assert!(answer(json!({"Command": {"command": "Keys"}})).contains("protocol 999 was refused"));
}

#[test]
fn wrappers_and_runs_outlive_the_file_that_the_session_started_from() {
    let bench = with_stand_ins("default_route = 'one'");
    let work = |name: &str| {
        assert!(bench.run(&["task", "run", name]).contains(name));
        let pane = bench.run(&["pane", "new", "--tab", "--agent", "two"]);
        bench.enter(&pane, r#"{"id":1,"method":"session/new"}"#);
        bench.see(&pane, "sessionId");
    };
    let replace = |binary: &Path| {
        fs::rename(bench.script("other", "#!/bin/sh\nexit 9"), binary).unwrap();
        until("a copy", || !bench.stored("runtime/superterm").is_symlink());
    };
    let old = bench.install("old");
    finish(spawn(&bench, &old, &["session", "start"]));
    replace(&old);
    work("before");
    let new = bench.install("new");
    upgrade(&bench, &new);
    replace(&new);
    fs::remove_file(new).unwrap();
    work("after");
}

#[test]
#[ignore = "needs vim; run tests/run"]
fn an_editor_goes_on_and_leaves_the_screen_that_it_found() {
    let bench = Workbench::within(Sandbox::new().with_tools());
    let screen = bench.attach();
    screen.enter("echo found-$?; vim -u NONE -N note");
    screen.see("\"note\"");
    screen.send("ione");
    screen.see("INSERT");
    screen.see("one");
    upgrade(&bench, &bench.install("new"));
    screen.send(" two");
    screen.see("one two");
    assert!(!screen.text().contains("found-0"));
    // An interrupt makes vim drop the keys that came with it.
    screen.send("\x03");
    screen.lose("INSERT");
    screen.enter(":wq");
    screen.see("found-0");
    assert_eq!(bench.read("project/note"), "one two\n");
}

fn an_agent_is_still_known_and_can_be_asked(agent: &str) {
    let bench = crate::agents::bench();
    let old = bench.install("old");
    let open = ["pane", "new", "--tab", "--agent", agent, "--name", "agent"];
    finish(spawn(&bench, &old, &open));
    let ask = |text: &str| bench.run(&["pane", "ask", "agent", &format!("@@say {text}@@")]);
    assert_eq!(ask("at first"), "at first");
    fs::remove_file(old).unwrap();
    until("a copy", || !bench.stored("runtime/superterm").is_symlink());
    assert_eq!(ask("before"), "before");
    bench.enter("agent", "@@hold turn@@ @@say across@@ ");
    bench.expect("agent", "state", "working");
    let before = bench.pane("agent");

    upgrade(&bench, Path::new(BINARY));

    assert_eq!(bench.pane("agent"), before);
    bench.model().release("turn");
    bench.expect("agent", "state", "done");
    assert_eq!(ask("after"), "after");
    assert_eq!(bench.pane("agent")["conversation"], before["conversation"]);
}

#[test]
fn the_state_that_the_first_format_hands_over_is_read() {
    let state = include_bytes!("fixtures/upgrade-1.jsonl");
    let output = Workbench::new().output(&["internal", "try-handover"], state);
    assert_eq!(output.stdout, b"fixture", "{}", String::from_utf8_lossy(&output.stderr));
}
