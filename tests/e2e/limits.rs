//! Input past the limits of docs/limits.md, where no other test brings it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use superterm::dial::Connection;

use crate::probe::{Probe, probed};
use crate::support::*;

fn socket_of(bench: &Workbench) -> PathBuf {
    bench.run(&["session", "start"]);
    bench.enter("1", "echo $SUPERTERM_SOCKET > ../socket");
    bench.wait_for_file("socket").into()
}

/// Greets, writes `request` for as long as that is read, and gives the answer.
fn answer_to(socket: &Path, request: &[u8]) -> String {
    let mut stream = UnixStream::connect(socket).unwrap();
    writeln!(stream, r#"{{"protocol":{},"version":""}}"#, superterm::protocol::PROTOCOL).unwrap();
    stream.write_all(request).ok();
    BufReader::new(stream).lines().nth(1).unwrap().unwrap()
}

#[test]
fn a_message_that_is_too_long_too_deep_or_no_message_is_refused() {
    let bench = Workbench::new();
    let socket = socket_of(&bench);
    assert!(answer_to(&socket, &vec![b' '; 98 << 20]).contains("a message has at most"));
    let deep = format!("{{\"Attach\":{{\"other\":{}\n", "[".repeat(1 << 20));
    for request in [deep.as_bytes(), b"\xff\0\n", b"\"Resized\"\n"] {
        assert!(answer_to(&socket, request).starts_with(r#"{"Err":"#));
    }
    let text = bench.output(&["pane", "send", "1", "-"], &vec![b'x'; (16 << 20) + 1]);
    assert!(String::from_utf8_lossy(&text.stderr).contains("longer than 16 MiB"));
    assert_eq!(bench.panes().len(), 1);
}

#[test]
fn a_crowd_of_callers_is_refused_and_keeps_nobody_from_attaching() {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(0).min(4096)));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
    let bench = Workbench::new();
    let socket = socket_of(&bench);
    let wait = r#"{"Command":{"command":{"Pane":{"Wait":{"pane":"1","state":["blocked"]}}}}}"#;
    let wait = serde_json::from_str(wait).unwrap();
    let mut crowd = Vec::new();
    while crowd.len() < 520 {
        crowd.push(Connection::open(&socket).unwrap());
        crowd.last_mut().unwrap().send(&wait, None).unwrap();
    }
    assert!(bench.fail(&["pane", "list"]).contains("512 callers"));
    bench.attach().see(PROMPT);
    drop(crowd);
    until("room for a caller", || bench.output(&["pane", "list"], b"").status.success());
}

#[test]
fn the_sixty_fifth_terminal_is_refused() {
    let bench = Workbench::new();
    let _attached: Vec<_> = (0..64).map(|_| bench.attach_sized(20, 6)).collect();
    Screen::start(bench.command(BINARY), 80, 24).see("64 terminals are attached already");
}

#[test]
fn settings_without_end_are_refused() {
    let bench = Workbench::new();
    let file = bench.config_file();
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/zero", file).unwrap();
    let error = String::from_utf8(bench.output(&["config"], b"").stderr).unwrap();
    assert!(error.contains("config.toml: it is larger than 1 MiB"), "{error}");
}

#[test]
fn notify_commands_that_hang_do_not_pile_up() {
    let bench = Workbench::new();
    // Each ends with the sandbox.
    let script = "echo >> ~/told; while [ -e ~/told ]; do sleep 1; done";
    bench.configure(&format!("notify.command = '{script}'"));
    let probes: Vec<_> = (0..12).map(|_| Probe::open(&bench, &["--tab"])).collect();
    let told = || std::fs::read(bench.home().join("told")).unwrap_or_default().len();
    let call = || {
        for probe in &probes {
            probe.set("\x1b]7501;state=working\x07");
            probe.set("\x1b]7501;state=blocked\x07");
        }
    };
    until("as many as may run", || {
        call();
        told() >= 32
    });
    // Past the second that a pane waits between two notices.
    for _ in 0..3 {
        std::thread::sleep(std::time::Duration::from_millis(500));
        call();
    }
    assert_eq!(told(), 32);
}

#[test]
fn a_pipe_whose_command_does_not_read_is_closed_and_the_pane_goes_on() {
    let bench = Workbench::new();
    let (screen, probe) = probed(&bench);
    // It ends with the sandbox.
    let deaf = "echo > ~/deaf; while [ -e ~/deaf ]; do sleep 1; done";
    bench.run(&["pane", "pipe", "--pane", &probe.id, deaf]);
    // An OSC is the quickest output to parse.
    let mebibytes = |count: usize| format!("\x1b]{}\x18", "x".repeat(count << 20));
    probe.set(mebibytes(63) + "within");
    screen.see("within");
    assert!(!screen.output().contains("no longer piped"));
    probe.set(mebibytes(3));
    screen.see("no longer piped: its command was 64 MiB behind");
}

#[test]
fn a_notify_command_gets_only_the_start_of_a_long_message() {
    let bench = Workbench::new();
    bench.configure(
        r#"notify.command = 'echo "$SUPERTERM_MESSAGE" > ../notice'
        default_route = 'loud'
        agents.loud.acp = ['sh', '-c', 'printf %01000d 0 >&2; exit 3']"#,
    );
    let screen = bench.attach();
    screen.prefix("i");
    screen.see("loud · workspace");
    screen.prefix("c");
    screen.lose("loud · workspace");
    bench.output(&["task", "send", "1", "go"], b"");
    assert_eq!(bench.wait_for_file("notice").chars().count(), 200);
}
