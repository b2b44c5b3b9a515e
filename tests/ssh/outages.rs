//! What becomes of hand-offs on a host while it restarts or cannot be reached.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{BINARY, eventually, signal, until};
use crate::work::{CHECK, GREET, Machines};

/// The first time, it writes a draft and waits for as long as that is there. The second, it greets.
fn slow_work() -> String {
    let wait = "echo kept >draft; touch wait.log; while [ -e wait.log ]; do sleep 0.05; done";
    format!("if [ -e draft ]; then {GREET}; else {wait}; fi")
}

/// Gives the hand-off's id, and the file that its executor waits on.
fn at_work(machines: &Machines, options: &[&str]) -> (String, PathBuf) {
    let id = machines.new_handoff(&slow_work(), CHECK, &[&["--no-wait"], options].concat());
    let gate = eventually(|| {
        let mut all = machines.worktrees_on_host().into_iter().map(|it| it.join("wait.log"));
        all.find(|gate| gate.exists()).ok_or_else(|| machines.show(&id).to_string())
    });
    (id, gate)
}

fn cut(machines: &Machines) {
    machines.sshd.cut();
    until("the loss", || machines.bench.run(&["handoff", "list"]).contains("waiting for its host"));
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn after_the_host_restarts_it_is_interrupted_with_its_files_and_can_be_resumed() {
    let machines = Machines::plain();
    let Machines { bench, sshd, host } = &machines;
    let (id, gate) = &at_work(&machines, &[]);
    cut(&machines);
    let listed = host.command(BINARY).args(["session", "list", "--json"]).output().unwrap();
    let sessions: Value = serde_json::from_slice(&listed.stdout).unwrap();
    signal(sessions[0]["pid"].as_u64().unwrap() as u32, Signal::KILL);
    fs::remove_file(gate).unwrap();
    sshd.mend();

    machines.expect(id, "run", "interrupted");
    assert!(bench.fail(&["handoff", "wait", id]).contains("handoff resume"));
    assert!(bench.run(&["handoff", "diff", id]).contains("+kept"));
    bench.run(&["handoff", "resume", id]);
    bench.run(&["handoff", "wait", id]);
    bench.run(&["handoff", "accept", id]);
    assert_eq!(bench.sh("cat draft greeting"), "kept\nhello");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_stop_reaches_the_host_when_it_is_back_though_this_server_has_died() {
    let machines = Machines::plain();
    let Machines { bench, sshd, .. } = &machines;
    let (id, _) = &at_work(&machines, &[]);
    cut(&machines);
    assert_eq!(bench.run(&["handoff", "stop", id]), "It stops once box answers");
    bench.kill_server(Signal::KILL);
    sshd.mend();
    bench.run(&["pane", "new"]);
    machines.expect(id, "run", "stopped");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn one_that_is_given_up_without_its_host_is_cleared_away_there_later() {
    let machines = Machines::plain();
    let Machines { bench, sshd, .. } = &machines;
    let project = ["--cwd", &machines.hosts_project()];
    let (sent, _) = &at_work(&machines, &[]);
    let rested = &machines.new_handoff(GREET, CHECK, &project);
    let own = &machines.new_handoff(&slow_work(), CHECK, &[&project[..], &["--no-wait"]].concat());
    machines.expect(own, "run", "running");
    sshd.cut();
    for id in [sent, own] {
        until("the loss", || machines.show(id)["link_lost"].is_string());
        assert!(bench.fail(&["handoff", "discard", id]).contains("--force"));
    }
    for id in [sent, own, rested] {
        bench.run(&["handoff", "discard", id, "--force"]);
    }
    sshd.mend();
    machines.expect_no_worktree_on_host();
    assert_eq!(
        [sent, own, rested].map(|id| machines.show(id)["acceptance"].clone()),
        ["discarded"; 3]
    );
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn commands_that_never_reach_the_host_do_not_hide_a_later_accept() {
    let machines = Machines::plain();
    let Machines { bench, sshd, host } = &machines;
    let id = &machines.new_handoff(GREET, CHECK, &["--cwd", &machines.hosts_project()]);
    sshd.cut();
    assert!(bench.fail(&["handoff", "accept", id]).contains("unreachable"));
    assert!(machines.show(id)["link_lost"].is_null());
    assert!(bench.fail(&["handoff", "rework", id, "More"]).contains("unreachable"));
    sshd.mend();
    bench.run(&["handoff", "accept", id]);
    assert_eq!(bench.json(&["handoff", "list"])[0]["acceptance"], "accepted");
    assert_eq!(host.read("project/greeting"), "hello\n");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_login_that_fails_is_in_the_inbox_until_a_resume() {
    let machines = Machines::plain();
    let Machines { bench, sshd, .. } = &machines;
    let (id, gate) = &at_work(&machines, &[]);
    cut(&machines);
    let keys = sshd.read("authorized_keys");
    sshd.write("authorized_keys", "");
    sshd.mend();
    until("the item", || bench.json(&["inbox"]).iter().any(|item| item["kind"] == "login"));
    sshd.write("authorized_keys", &keys);
    fs::remove_file(gate).unwrap();
    bench.run(&["handoff", "resume", id]);
    machines.expect(id, "run", "succeeded");
    assert!(bench.json(&["inbox"]).iter().all(|item| item["kind"] != "login"));
}
