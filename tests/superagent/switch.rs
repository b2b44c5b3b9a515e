//! On, off, and everything between.

use std::thread;

use rustix::process::Signal;

use crate::harness::{Bench, worker_pid};
use crate::support::{is_running, signal, until};

#[test]
fn off_means_that_no_process_remains() {
    let bench = Bench::new("");
    assert_eq!(bench.run(&["super", "status"]), "off");
    assert_eq!(bench.run(&["super", "tickets", "--json"]), "[]");
    assert!(bench.fail(&["super", "send", "hi"]).contains("is off"));

    assert_eq!(bench.run(&["super", "on"]), "");
    let (status, pid) = (bench.status(), bench.pid());
    assert!(status["state"] == "on" && status["rss_bytes"].as_u64() > Some(1 << 20), "{status}");
    assert_eq!(bench.send(&["--wait", "HELLO"]), "hello to you");
    assert!(!bench.runs().is_empty(), "the Router waits for more");
    assert_eq!(bench.run(&["session", "list"]), "");

    bench.run(&["super", "off"]);
    assert!(!is_running(pid));
    assert_eq!(bench.runs(), [""; 0]);
    assert_eq!(bench.run(&["super", "status"]), "off");
}

#[test]
fn simultaneous_starts_give_one_process() {
    let bench = Bench::new("");
    thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(|| bench.run(&["super", "on"]))));
    let log = bench.read(bench.state_directory().join("server.log"));
    assert_eq!(log.matches("started").count(), 1, "{log}");
}

#[test]
fn active_tickets_need_a_second_word_and_carry_on_afterwards() {
    let bench = Bench::on("");
    let idle = bench.status()["revision"].as_str().unwrap().to_owned();
    bench.send(&["LONG ONCE"]);
    let worker = worker_pid(&bench.heard(1, "LONG"));
    assert!(bench.fail(&["super", "off"]).contains("1 active Ticket"));
    assert_eq!(bench.status()["active_tasks"], 1);
    assert!(
        bench.fail(&["super", "off", "--interrupt", "--revision", &idle]).contains("look again")
    );
    assert!(is_running(worker) && bench.status()["wanted"] == true);

    let seen = bench.status()["revision"].as_str().unwrap().to_owned();
    bench.run(&["super", "off", "--interrupt", "--revision", &seen]);
    assert!(!is_running(worker));
    bench.ticket(1, "queued");
    assert!(bench.fail(&["super", "on", "--revision", &seen]).contains("look again"));
    bench.run(&["super", "on"]);
    assert_eq!(bench.ticket(1, "done")["note"], "carried on");
}

#[test]
fn a_dead_or_silent_process_is_an_error() {
    let bench = Bench::on("");
    signal(bench.pid(), Signal::KILL);
    assert_eq!(bench.reach("error")["reason"], "its process died");
    bench.run(&["super", "on"]);
    let pid = bench.pid();
    signal(pid, Signal::STOP);
    assert_eq!(bench.reach("error")["reason"], "its process does not answer");
    bench.run(&["super", "off", "--interrupt"]);
    assert!(!is_running(pid));
    bench.reach("off");
}

#[test]
fn a_start_that_fails_says_why_and_loses_nothing() {
    let bench = Bench::new("slots = 0");
    assert!(bench.fail(&["super", "on"]).contains("super.slots"));
    assert!(bench.reach("error")["reason"].as_str().unwrap().contains("config.toml:"));
    bench.settings("", "");
    let store = bench.write(bench.state_directory().join("store.db"), "not a database, but mine");
    assert!(bench.fail(&["super", "on"]).contains("left as it is"));
    assert_eq!(bench.read(store), "not a database, but mine");
}

#[test]
fn it_ends_with_the_last_session_and_comes_back_with_the_next() {
    let bench = Bench::new("");
    for name in ["a", "b"] {
        bench.run(&["-s", name, "session", "start"]);
    }
    bench.run(&["super", "on"]);
    let pid = bench.pid();
    bench.run(&["session", "kill", "a"]);
    assert_eq!(bench.send(&["--wait", "HELLO"]), "hello to you");
    bench.run(&["session", "kill", "b"]);
    assert_eq!(bench.reach("off")["wanted"], true);
    until("it has gone", || !is_running(pid));

    bench.run(&["super", "set", "alone", "true"]);
    bench.run(&["session", "start"]);
    assert_eq!(bench.reach("on")["alone"], true);
    bench.run(&["session", "kill"]);
    assert_eq!(bench.send(&["--wait", "HELLO"]), "hello to you");
}

#[test]
fn a_removed_socket_is_made_again() {
    let bench = Bench::on("");
    std::fs::remove_dir_all(bench.root().join("run")).unwrap();
    assert_eq!(bench.send(&["--wait", "HELLO"]), "hello to you");
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_super_agent_wakes_neither_itself_nor_a_session() {
    let bench = Bench::new("");
    let screen = bench.attach();
    bench.run(&["super", "on"]);
    screen.see("● Sup on");
    let pids = [bench.server_pid(), bench.pid()];
    let switches = || {
        let status =
            pids.map(|pid| std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap());
        status.concat().lines().filter(|line| line.contains("ctxt")).collect::<String>()
    };
    until("three seconds pass without a wake-up", || {
        let before = switches();
        thread::sleep(std::time::Duration::from_secs(3));
        before == switches()
    });
}

#[test]
fn an_upgrade_restarts_it_on_the_new_binary_but_asks_before_interrupting() {
    let bench = Bench::on("");
    bench.run(&["session", "start"]);
    let (pid, new) = (bench.pid(), bench.install("new"));
    let upgrade = |options: &[&str]| {
        let output = bench.command(&new).args(["session", "upgrade"]).args(options).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    bench.send(&["LONG ONCE"]);
    bench.heard(1, "LONG");
    assert!(upgrade(&[]).contains("The Super-agent has 1 active Ticket"));
    assert_eq!(bench.pid(), pid);
    bench.attach().see("● Sup on");
    assert!(upgrade(&["--interrupt"]).contains("The Super-agent was restarted"));
    assert!(!is_running(pid));
    assert_eq!(bench.ticket(1, "done")["note"], "carried on");
    assert!(!upgrade(&[]).contains("Super-agent"));
}
