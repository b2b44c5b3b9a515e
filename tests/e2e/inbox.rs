//! The inbox, the sidebar and `events`, across sessions.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::Signal;
use serde_json::Value;

use crate::skills::with_stand_ins;
use crate::state::STAND_IN;
use crate::support::*;

fn bench() -> Workbench {
    let bench = Workbench::new();
    bench.script("stub", STAND_IN);
    bench.configure("[agents.stub]");
    bench
}

/// Opens a stand-in agent that nobody looks at, and has it report `status`. Gives its pane.
fn agent(bench: &Workbench, session: &str, name: &str, status: &str) -> String {
    let new = ["pane", "new", "--agent", "stub", "--name", name, "--tab", "--no-focus"];
    let pane = bench.run(&[&["-s", session], &new[..]].concat());
    report(bench, session, &pane, status);
    pane
}

fn report(bench: &Workbench, session: &str, pane: &str, status: &str) {
    bench.run(&["-s", session, "pane", "send", pane, status, "--enter"]);
    let state = status.split(':').next().unwrap();
    bench.run(&["-s", session, "pane", "wait", pane, "--state", state, "--timeout", "60"]);
}

fn server_of(bench: &Workbench, session: &str) -> u32 {
    let sessions = bench.json(&["session", "list"]);
    sessions.iter().find(|it| it["name"] == session).unwrap()["pid"].as_u64().unwrap() as u32
}

/// Each item as its kind, session and agent.
fn listed(bench: &Workbench) -> Vec<String> {
    let row = |item: &Value| {
        ["kind", "session", "agent"].map(|key| item[key].as_str().unwrap()).join(" ")
    };
    bench.json(&["inbox"]).iter().map(row).collect()
}

#[test]
fn it_lists_every_session_by_urgency_and_an_item_is_marked_as_read() {
    let bench = bench();
    assert_eq!(bench.run(&["inbox", "--json"]), "[]");
    agent(&bench, "api", "writer", "done");
    agent(&bench, "web", "builder", &format!("error:msg={}", STANDARD.encode("no space left")));
    agent(&bench, "web", "pusher", "blocked:kind=permission");
    agent(&bench, "api", "busy", "working");
    assert_eq!(listed(&bench), ["approval web pusher", "error web builder", "done api writer"]);

    let items = bench.json(&["inbox"]);
    let id = |index: usize| items[index]["id"].as_str().unwrap();
    assert_eq!((&items[1]["text"], &items[1]["pane"]), (&"no space left".into(), &2.into()));
    assert!(bench.fail(&["inbox", "read", id(0)]).contains("waits for an answer"));
    assert!(bench.fail(&["inbox", "answer", id(0), "allow"]).contains("cannot be allowed"));
    bench.run(&["inbox", "read", id(1)]);
    assert_eq!(listed(&bench), ["approval web pusher", "done api writer"]);
    assert_eq!(bench.output(&["inbox", "read", id(1)], b"").status.code(), Some(3));
}

#[test]
fn the_bar_and_one_notification_tell_of_a_session_that_starts_later() {
    let bench = bench();
    let screen = bench.attach();
    let mut second = bench.command(BINARY);
    second.args(["-s", "second"]);
    let second = Screen::start(second, 80, 24);
    second.see(PROMPT);
    let pane = agent(&bench, "far", "pusher", "done");
    [&screen, &second].iter().for_each(|it| _ = it.see("✓ 1 finished"));

    let notices = || {
        [&screen, &second]
            .map(|it| it.output().matches("]9;superterm far: pusher (pane 2) failed").count())
    };
    report(&bench, "far", &pane, "error");
    until("a notification", || notices() != [0, 0]);
    report(&bench, "far", &pane, "blocked");
    [&screen, &second].iter().for_each(|it| _ = it.see("▲ 1 blocked"));
    assert_eq!(notices().iter().sum::<usize>(), 1);

    bench.run(&["session", "kill", "far"]);
    screen.lose("blocked");
}

#[test]
fn a_dialog_is_answered_in_its_live_preview_and_no_key_outlasts_it() {
    for session in ["project", "far"] {
        let bench = bench();
        let screen = bench.attach();
        let pane = agent(&bench, session, "asker", "blocked:kind=question");
        screen.see("1 blocked");
        screen.prefix("b");
        screen.see("listening");
        screen.enter("t:héllo");
        screen.see("said:héllo");
        screen.enter("working");
        screen.see("Nothing needs you");
        screen.enter(":stray");
        screen.send("\x1b");
        screen.see("Esc close");

        report(&bench, session, &pane, "done");
        assert!(!bench.run(&["-s", session, "pane", "read", &pane]).contains("stray"));
    }
}

#[test]
fn an_agent_that_finishes_behind_the_inbox_is_not_taken_for_seen() {
    let bench = bench();
    let screen = bench.attach();
    let pane = agent(&bench, "project", "writer", "working");
    bench.run(&["pane", "focus", &pane]);
    screen.prefix("b");
    screen.see("Nothing needs you");
    report(&bench, "project", &pane, "done");
    screen.see("✓ done project writer");
}

#[test]
fn enter_goes_to_a_pane_of_another_session() {
    let bench = bench();
    let screen = bench.attach();
    agent(&bench, "far", "writer", "done");
    screen.see("1 finished");
    screen.prefix("b\r");
    screen.see("stub · writer");
    screen.lose("finished");
}

#[test]
fn a_hung_session_is_named_and_delays_no_other() {
    let bench = bench();
    agent(&bench, "hung", "lost", "blocked");
    agent(&bench, "well", "writer", "done");
    let hung = server_of(&bench, "hung");
    signal(hung, Signal::STOP);
    let screen = bench.attach_sized(120, 24);
    screen.prefix("b");
    screen.see("writer");
    screen.see("session hung does not answer");
    let output = bench.output(&["inbox"], b"");
    assert!(String::from_utf8_lossy(&output.stdout).contains("writer"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("session hung is left out"));

    signal(hung, Signal::CONT);
    screen.see("lost");
    signal(hung, Signal::STOP);
    screen.prefix("b");
    screen.see("session hung does not answer");
    signal(hung, Signal::CONT);
}

#[test]
fn a_session_is_followed_through_its_upgrade() {
    let bench = bench();
    let screen = bench.attach();
    let pane = agent(&bench, "far", "writer", "done");
    screen.see("1 finished");
    let mut upgrade = bench.command(bench.install("new"));
    assert!(upgrade.args(["-s", "far", "session", "upgrade"]).output().unwrap().status.success());
    report(&bench, "far", &pane, "blocked");
    screen.see("1 blocked");
}

#[test]
fn going_from_one_hand_off_to_the_next_leaves_no_tabs_behind() {
    let bench = with_stand_ins("default_route = 'one'");
    for goal in ["first goal", "second goal", "third goal"] {
        bench.run(&["handoff", "new", goal, "--criteria", "none"]);
    }
    let screen = bench.attach_sized(120, 30);
    screen.see("✓ 3 finished");
    for (goal, left) in
        [("first goal", "2 finished"), ("second goal", "1 finished"), ("third goal", "keys")]
    {
        screen.prefix("u");
        screen.see(goal);
        screen.see(left);
        assert_eq!(bench.json(&["tab", "list"]).len(), 2);
    }
}

#[test]
fn a_reply_reaches_a_task_in_another_session() {
    let bench = with_stand_ins("default_route = 'one'");
    let screen = bench.attach_sized(200, 50);
    for command in [&["session", "start"][..], &["task", "open"], &["task", "send", "1", "begin"]] {
        bench.run(&[&["-s", "far"], command].concat());
    }
    bench.run(&["-s", "far", "session", "rename", "renamed"]);
    screen.see("1 finished");
    screen.prefix("b");
    screen.see("renamed task 1 one");
    screen.enter("rand go on");
    until("the second reply", || {
        bench
            .json(&["inbox"])
            .first()
            .is_some_and(|it| it["text"].as_str().unwrap().contains("and go on"))
    });
}

#[test]
fn no_program_in_a_pane_answers_and_no_agent_reads() {
    let bench = bench();
    for (index, session) in ["project", "far"].into_iter().enumerate() {
        agent(&bench, session, "pusher", "blocked");
        let id = bench.json(&["inbox"])[index]["id"].as_str().unwrap().to_owned();
        bench.enter("1", &format!("'{BINARY}' inbox answer {id} allow 2>said-{session}"));
        let said = bench.wait_for_file(&format!("project/said-{session}"));
        assert!(said.contains("may not read what you copied, or answer for you"), "{said}");
    }

    bench.script(
        "codex",
        &format!("#!/bin/sh\n'{BINARY}' inbox; '{BINARY}' events; echo over; cat"),
    );
    let pane = bench.run(&["pane", "new", "--tab", "--agent", "codex"]);
    assert_eq!(bench.see(&pane, "over").matches("only you can read the inbox").count(), 2);
}

#[test]
fn the_sidebar_shows_every_session_and_a_click_goes_there() {
    let bench = bench();
    let screen = bench.attach_sized(120, 30);
    agent(&bench, "far", "writer", "working");
    screen.prefix("B");
    let (column, row) = screen.see("◐ writer working");
    screen.see("no agents");
    bench.expect("1", "cols", 94);
    until("the setting is saved", || bench.read(bench.config_file()).contains("sidebar = true"));
    screen.click(column, row);
    screen.see("stub · writer");
    screen.see("◐ writer working");
}

#[test]
fn events_tell_the_present_and_then_each_change_also_of_a_new_session() {
    let bench = bench();
    let early = agent(&bench, "api", "early", "done");
    let mut events = bench.command(BINARY).arg("events").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(events.stdout.take().unwrap()).lines();
    let mut expect = |wanted: &[(&str, &str)]| {
        let mut events =
            lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        assert!(events.any(|event| wanted.iter().all(|(key, value)| event[key] == *value)));
    };
    expect(&[("event", "needs_you"), ("agent", "early"), ("kind", "done")]);
    report(&bench, "api", &early, "working");
    expect(&[("event", "state"), ("name", "early"), ("state", "working")]);
    expect(&[("event", "cleared"), ("agent", "early")]);
    agent(&bench, "web", "late", "blocked:kind=permission");
    expect(&[("event", "needs_you"), ("session", "web"), ("kind", "approval")]);
    bench.run(&["session", "kill", "web"]);
    expect(&[("event", "session"), ("session", "web"), ("state", "ended")]);
    events.kill().unwrap();
    events.wait().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn sessions_that_watch_each_other_never_wake() {
    let bench = bench();
    agent(&bench, "far", "pusher", "blocked");
    let screen = bench.attach();
    screen.see("1 blocked");
    let servers = ["project", "far"].map(|session| server_of(&bench, session));
    let switches = || {
        let threads =
            servers.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap());
        let status =
            threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("status")).ok());
        status.collect::<String>().lines().filter(|line| line.contains("ctxt")).collect::<String>()
    };
    until("three seconds pass without a wake-up", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_secs(3));
        switches() == before
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn five_approvals_in_three_sessions_take_eight_keys() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.configure("default_route = 'pi'");
    let screen = bench.attach();
    let tasks = [("project", "1"), ("api", "1"), ("api", "2"), ("web", "1"), ("web", "2")];
    let file = |number: usize| bench.root().join(format!("outside-{number}"));
    for (number, (session, task)) in tasks.into_iter().enumerate() {
        let run = |command: &[&str]| bench.run(&[&["-s", session], command].concat());
        run(&["pane", "new", "--tab"]);
        run(&["task", "open"]);
        run(&["task", "send", task, &format!("@@write {} hello@@", file(number).display())]);
        screen.see(&format!("▲ {} blocked", number + 1));
    }
    let first = bench.json(&["inbox"]).remove(0);
    assert!(first["text"].as_str().unwrap().ends_with("outside-0"), "{first}");

    screen.resize(120, 24);
    screen.prefix("b");
    screen.see("▸▲ approval");
    screen.send("yynyy\x1b");
    screen.lose("blocked");
    until("the turns to end", || {
        bench.model().requests().iter().filter(|it| !it.results().is_empty()).count() == 5
    });
    assert_eq!(
        [0, 1, 2, 3, 4].map(|number| file(number).exists()),
        [true, true, false, true, true]
    );
    assert!(
        bench
            .fail(&["inbox", "answer", first["id"].as_str().unwrap(), "deny"])
            .contains("no longer open")
    );
}
