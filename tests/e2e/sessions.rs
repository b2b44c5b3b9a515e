//! Servers, clients, and what outlives them.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn socket(bench: &Workbench) -> PathBuf {
    bench.root().join("run/project.sock")
}

#[test]
fn detaching_leaves_panes_running_and_attaching_shows_them() {
    let bench = Workbench::new();
    let mut screen = bench.attach();
    screen.enter("kept=$((6 * 7))");
    screen.prefix("d");
    assert!(screen.wait_exit().success());
    screen.see("[detached from session project]");
    until("a restored terminal", || screen.is_restored());

    let screen = bench.attach();
    screen.enter("echo is-$kept");
    screen.see("is-42");
}

/// As in real use: a session leader's death would hang the terminal up. Gives the client's id too.
fn attach_under_a_shell(bench: &Workbench) -> (Screen, u32) {
    let mut command = bench.command("sh");
    command.args(["-c", "sh -c 'echo $$ > ../client; exec superterm'; exec sleep 99"]);
    let screen = Screen::start(command, 80, 24);
    screen.see(PROMPT);
    (screen, bench.wait_for_file("client").parse().unwrap())
}

#[test]
fn any_signal_to_the_client_restores_the_terminal_and_spares_the_panes() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    let shell = bench.pane("1")["pid"].clone();
    for how in [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT, Signal::ABORT, Signal::KILL] {
        let (screen, client) = attach_under_a_shell(&bench);
        assert!(!screen.is_restored());
        signal(client, how);
        until(&format!("a restored terminal after {how:?}"), || screen.is_restored());
        assert_eq!(bench.pane("1")["pid"], shell);
    }
}

#[test]
fn a_terminal_that_is_busy_when_its_client_is_killed_is_restored_too() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    let (screen, client) = attach_under_a_shell(&bench);
    screen.set_flowing(false);
    signal(client, Signal::KILL);
    until("no client", || bench.json(&["session", "list"])[0]["clients"] == 0);
    screen.set_flowing(true);
    until("a restored terminal", || screen.is_restored());
}

#[test]
fn suspending_gives_the_terminal_back_until_continued() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("\x1a");
    until("a stopped client", || process_state(screen.pid()) == Some('T') && screen.is_restored());
    signal(screen.pid(), Signal::CONT);
    screen.see(PROMPT);
}

#[test]
fn a_server_that_dies_restores_the_terminal_and_says_so() {
    let bench = Workbench::new();
    let mut screen = bench.attach();
    bench.kill_server(Signal::KILL);
    assert!(!screen.wait_exit().success());
    screen.see("server has gone");
    until("a restored terminal", || screen.is_restored());
}

#[test]
fn each_client_has_its_own_tab() {
    let bench = Workbench::new();
    let (one, other) = (bench.attach(), bench.attach_sized(100, 30));
    other.prefix("c");
    other.see("2 shell");
    one.enter("echo first-$SUPERTERM_PANE");
    other.enter("echo second-$SUPERTERM_PANE");
    one.see("first-1");
    other.see("second-2");
    assert_eq!([&bench.pane("1")["cols"], &bench.pane("2")["cols"]], [78, 98]);
}

#[test]
fn the_client_last_typed_in_sets_the_size() {
    let bench = Workbench::new();
    let wide = bench.attach_sized(130, 40);
    let narrow = bench.attach_sized(40, 20);
    bench.expect("1", "cols", 38);
    wide.enter("stty size");
    wide.see("36 128");
    narrow.send("x");
    bench.expect("1", "cols", 38);
    narrow.prefix("d");
    bench.expect("1", "cols", 128);
    wide.resize(90, 30);
    bench.expect("1", "rows", 26);
}

#[test]
fn the_session_list_shows_who_needs_you_and_switches_in_place() {
    let bench = Workbench::new();
    bench.run(&[
        "-s",
        "other",
        "pane",
        "new",
        "--",
        "sh",
        "-c",
        r"printf '\033]7501;state=blocked\033\\asking'; cat",
    ]);
    bench.run(&["-s", "other", "pane", "wait", "2", "--state", "blocked", "--timeout", "60"]);
    let screen = bench.attach();
    screen.prefix("s");
    screen.see("2 panes  ▲ 1 needs you");
    screen.enter("oth");
    screen.see("asking");
    screen.prefix("L");
    screen.lose("asking");
    screen.see(" project ");

    bench.run(&["-s", "other", "pane", "new", "--tab"]);
    screen.prefix("u");
    screen.see("asking");
}

#[test]
fn a_switch_that_fails_comes_back_and_says_why() {
    let bench = Workbench::new();
    let screen = bench.attach_sized(240, 24);
    let other = bench.stored("session.json").parent().unwrap().with_file_name("other");
    bench.write(other.join("session.json"), r#"{"version":999}"#);
    screen.palette("session switch other");
    screen.see("saved by a newer superterm");
    screen.enter("echo still here $?");
    bench.see("1", "still here 0");
}

#[test]
fn many_starts_at_once_give_one_server() {
    let bench = Workbench::new();
    let mut ids: Vec<String> = thread::scope(|scope| {
        let starts: Vec<_> =
            (0..8).map(|_| scope.spawn(|| bench.run(&["pane", "new", "--tab"]))).collect();
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    ids.sort();
    assert_eq!(ids, ["2", "3", "4", "5", "6", "7", "8", "9"]);
    assert_eq!(bench.json(&["session", "list"]).len(), 1);
}

#[test]
fn a_stale_or_removed_socket_heals() {
    let bench = Workbench::new();
    drop(UnixListener::bind(socket(&bench)).unwrap());
    assert_eq!(bench.json(&["session", "list"]).len(), 0);
    bench.run(&["session", "start"]);
    let (server, shell) = (bench.server_pid(), bench.pane("1")["pid"].clone());

    fs::remove_dir_all(bench.root().join("run")).unwrap();
    assert_eq!(bench.pane("1")["pid"], shell);
    assert_eq!(bench.server_pid(), server);
}

#[test]
fn only_the_same_user_can_connect() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    let mode = |path: PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode(bench.root().join("run")), mode(socket(&bench)), mode(bench.stored("session.json"))],
        [0o700, 0o600, 0o600]
    );

    // Where the test can become another user, the server refuses even with the files opened up.
    let set_modes = |mode| {
        for path in [bench.root().to_owned(), bench.root().join("run"), socket(&bench)] {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    set_modes(0o777);
    #[cfg(target_os = "linux")]
    thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: the bare system call changes only this thread's user, and the thread ends here.
            if unsafe { libc::syscall(libc::SYS_setresuid, 65534, 65534, 65534) } == 0 {
                assert_eq!(greet(UnixStream::connect(socket(&bench)).unwrap(), 1), None);
            }
        });
    });
    set_modes(0o700);
    assert!(greet(UnixStream::connect(socket(&bench)).unwrap(), 1).is_some());
}

fn greet(mut stream: UnixStream, protocol: u32) -> Option<Value> {
    writeln!(stream, "{}", json!({"protocol": protocol, "version": "9.9.9"})).ok()?;
    serde_json::from_str(&BufReader::new(stream).lines().next()?.ok()?).ok()
}

#[test]
fn a_server_of_another_version_is_named_listed_and_stopped() {
    let bench = Workbench::new();
    let listener = UnixListener::bind(socket(&bench)).unwrap();
    let server = thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let hello: Value =
                serde_json::from_str(&BufReader::new(&stream).lines().next().unwrap().unwrap())
                    .unwrap();
            writeln!(
                stream,
                "{}",
                json!({"name": "project", "pid": 1, "protocol": 999, "version": "9.9.9", "new": 1})
            )
            .unwrap();
            if hello["stop"] == true {
                return;
            }
        }
    });
    let error = bench.fail(&["pane", "list"]);
    for part in
        ["9.9.9 (protocol 999)", env!("CARGO_PKG_VERSION"), "superterm session kill project"]
    {
        assert!(error.contains(part), "{error}");
    }
    let mut screen = Screen::start(bench.command(BINARY), 200, 24);
    assert!(!screen.wait_exit().success());
    screen.see("9.9.9 (protocol 999)");
    until("a restored terminal", || screen.is_restored());
    assert_eq!(bench.json(&["session", "list"])[0]["version"], "9.9.9");
    bench.run(&["session", "kill"]);
    server.join().unwrap();
}

#[test]
fn a_client_of_another_version_or_none_harms_nothing() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    let welcome = greet(UnixStream::connect(socket(&bench)).unwrap(), 999).unwrap();
    assert_eq!(welcome["version"], env!("CARGO_PKG_VERSION"));
    UnixStream::connect(socket(&bench)).unwrap().write_all(&[0xff; 9000]).ok();
    let _silent = UnixStream::connect(socket(&bench)).unwrap();
    bench.expect("1", "state", "idle");
}

#[test]
fn closing_the_last_pane_ends_the_session_and_forgets_it() {
    let bench = Workbench::new();
    let mut screen = bench.attach();
    let server = bench.server_pid();
    bench.run(&["pane", "rename", "1", "--to", "old"]);
    screen.enter("false; exit");
    assert!(screen.wait_exit().success());
    until("the server to go", || !is_running(server) && screen.is_restored());
    bench.run(&["session", "start"]);
    assert_eq!(bench.pane("1")["name"], "shell");
    bench.run(&["pane", "close", "1"]);
    assert!(bench.fail(&["pane", "list"]).contains("session project is not running"));
}

#[test]
fn a_session_comes_back_after_its_server_dies() {
    for how in [Signal::KILL, Signal::TERM] {
        let bench = Workbench::new();
        bench.write("project/a b/file", "");
        bench.run(&[
            "pane",
            "new",
            "--split",
            "down",
            "--name",
            "build",
            "--",
            "sh",
            "-c",
            "echo ran >> ../runs; cat",
        ]);
        bench.run(&["pane", "resize", "up", "5"]);
        bench.run(&["pane", "new", "--name", "away"]);
        bench.run(&["pane", "hide", "away"]);
        bench.run(&["pane", "new", "--tab"]);
        bench.enter("4", "cd 'a b'");
        bench.expect("4", "cwd", bench.project().join("a b").to_str().unwrap());
        bench.run(&["tab", "rename", "docs"]);
        bench.run(&["pane", "close", &bench.run(&["pane", "new"])]);
        bench.wait_for_file("runs");
        let shape = || {
            let panes = bench.panes().into_iter().map(|pane| {
                let rows = Some(&pane["rows"]).filter(|_| !pane["tab"].is_null());
                json!([
                    pane["id"],
                    pane["name"],
                    pane["cwd"],
                    pane["tab"],
                    pane["command"],
                    pane["focused"],
                    rows
                ])
            });
            (panes.collect::<Vec<_>>(), bench.json(&["tab", "list"]))
        };
        let before = shape();

        bench.kill_server(how);
        bench.run(&["session", "start"]);

        assert_eq!(shape(), before);
        bench.see("away", PROMPT);
        bench.see("build", "Press r to retry");
        assert_eq!(bench.read("runs"), "ran\n");
        assert_eq!(bench.run(&["pane", "new"]), "6");
    }
}

#[test]
fn a_damaged_saved_session_is_kept_and_a_newer_one_refused() {
    let bench = Workbench::new();
    let file = bench.write(bench.stored("session.json"), r#"{"version": 99}"#);
    assert!(bench.fail(&["session", "start"]).contains("newer superterm"));
    assert_eq!(bench.read(&file), r#"{"version": 99}"#);

    bench.write(&file, "{\"vers");
    bench.attach().see("the saved session is damaged");
    let mut beside = fs::read_dir(file.parent().unwrap()).unwrap().flatten();
    assert!(beside.any(|entry| fs::read(entry.path()).is_ok_and(|bytes| bytes == b"{\"vers")));
}

#[test]
fn a_session_belongs_to_the_git_root_and_cannot_show_itself() {
    let bench = Workbench::new();
    bench.write("project/.git/HEAD", "ref: refs/heads/trunk\n");
    let deep = bench.write("project/src/deep/file", "");
    let mut command = bench.command(BINARY);
    command.current_dir(deep.parent().unwrap());
    let screen = Screen::start(command, 120, 24);
    screen.see("project · trunk");
    screen.enter("superterm");
    screen.see("cannot show itself");
    bench.expect("1", "cwd", deep.parent().unwrap().to_str().unwrap());
}

/// Shows session `inner` in the first pane of `outer`.
fn nest(bench: &Workbench, inner: &str, outer: &str) {
    bench.run(&["-s", outer, "pane", "send", "1", &format!("superterm -s {inner}"), "--enter"]);
}

#[track_caller]
fn expect_clients(bench: &Workbench, expected: [u64; 3]) {
    eventually(|| {
        let sessions = bench.json(&["session", "list"]);
        let clients = sessions.iter().map(|session| session["clients"].as_u64());
        clients.eq(expected.map(Some)).then_some(()).ok_or(format!("{expected:?} in {sessions:?}"))
    });
}

#[track_caller]
fn see_in_session(bench: &Workbench, session: &str, text: &str) {
    eventually(|| {
        let all = bench.run(&["-s", session, "pane", "read", "1", "--history"]);
        all.contains(text).then_some(()).ok_or(format!("{text:?} in\n{all}"))
    });
}

fn with_three_sessions() -> Workbench {
    let bench = Workbench::new();
    for name in ["a", "b", "c"] {
        bench.run(&["-s", name, "session", "start"]);
    }
    bench
}

#[test]
fn a_ring_of_sessions_is_refused_until_it_is_open() {
    let bench = with_three_sessions();
    nest(&bench, "b", "a");
    nest(&bench, "c", "b");
    expect_clients(&bench, [0, 1, 1]);
    for outer in ["a", "b"] {
        let attach = format!("env -u SUPERTERM_SESSION superterm session attach -d {outer}");
        bench.run(&["-s", "c", "pane", "send", "1", &attach, "--enter"]);
        let refusal = format!("shown inside session {outer}; that cannot show itself");
        see_in_session(&bench, "c", &refusal);
        expect_clients(&bench, [0, 1, 1]);
    }

    bench.run(&["-s", "b", "session", "detach"]);
    see_in_session(&bench, "a", "detached from session b");
    nest(&bench, "a", "c");
    expect_clients(&bench, [1, 0, 1]);
}

#[test]
fn a_switch_that_would_close_a_ring_comes_back_and_says_why() {
    let bench = with_three_sessions();
    nest(&bench, "b", "a");
    nest(&bench, "c", "b");
    for (target, why) in [("a", "shown inside session a"), ("b", "b, which cannot show itself")] {
        expect_clients(&bench, [0, 1, 1]);
        bench.run(&["-s", "c", "session", "switch", target]);
        see_in_session(&bench, "b", why);
    }
    expect_clients(&bench, [0, 1, 1]);
}

#[test]
fn stopped_servers_are_listed_as_such_and_can_be_ended() {
    let bench = with_three_sessions();
    let before = bench.json(&["session", "list"]);
    let [a, b] = [0, 1].map(|index| before[index]["pid"].as_u64().unwrap() as u32);
    let shell = bench.json(&["-s", "a", "pane", "list"])[0]["pid"].as_u64().unwrap() as u32;
    signal(a, Signal::STOP);
    signal(b, Signal::STOP);
    // One of them cannot even make its socket again.
    fs::remove_file(bench.root().join("run/b.sock")).unwrap();

    let silent = |name, pid| json!({"name": name, "pid": pid, "answers": false});
    assert_eq!(before[2]["answers"], true);
    assert_eq!(
        bench.json(&["session", "list"]),
        [silent("a", a), silent("b", b), before[2].clone()]
    );
    let text = bench.run(&["session", "list"]);
    let marked: Vec<_> = text.lines().map(|line| line.contains("does not answer")).collect();
    assert_eq!(marked, [false, true, true, false], "{text}");

    bench.run(&["session", "kill", "a"]);
    bench.run(&["session", "kill", "b"]);
    until("their processes to go", || ![a, b, shell].into_iter().any(is_running));
    assert_eq!(bench.json(&["session", "list"]), before[2..]);
}

#[test]
fn a_server_that_never_answers_is_killed_and_its_session_forgotten() {
    let bench = Workbench::new();
    bench.run(&["pane", "new", "--name", "old"]);
    bench.kill_server(Signal::TERM);
    // In its place comes a process that has the lock, and a socket whose queue is full.
    let listener = UnixListener::bind(socket(&bench)).unwrap();
    rustix::net::listen(&listener, 0).unwrap();
    let _queued = UnixStream::connect(socket(&bench)).unwrap();
    let lock = fs::File::options().append(true).open(bench.stored("lock")).unwrap();
    let mut command = bench.command("sleep");
    command.arg("99");
    // SAFETY: the closure makes only system calls.
    unsafe {
        command.pre_exec(move || {
            // If the exec closed it, the lock would go.
            rustix::io::fcntl_setfd(&lock, rustix::io::FdFlags::empty())?;
            Ok(rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::LockExclusive)?)
        });
    }
    let mut server = command.spawn().unwrap();
    assert_eq!(bench.server_pid(), server.id());

    bench.run(&["session", "kill"]);
    assert_eq!(server.wait().unwrap().signal(), Some(libc::SIGKILL));
    bench.run(&["session", "start"]);
    assert_eq!(bench.panes().len(), 1);
}
