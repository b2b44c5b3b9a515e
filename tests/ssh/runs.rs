//! Headless runs on a host: a remote pane's AI task, and its seat in a group.

use serde_json::Value;

use crate::support::sshd::{Sshd, with_host};
use crate::support::{Sandbox, Screen, Workbench, eventually, is_running, until};

/// A remote shell in the project, with its task open as task 1.
fn with_task(sandbox: Sandbox, host: &str) -> (Workbench, Sshd, Screen) {
    let (bench, sshd) = with_host(sandbox);
    let screen = bench.attach();
    bench.run(&["pane", "new", "--host", host, "--cwd", bench.project().to_str().unwrap()]);
    screen.prefix("i");
    until("the task is open", || bench.json(&["task", "list"]).len() == 1);
    (bench, sshd, screen)
}

#[track_caller]
fn expect_task(bench: &Workbench, state: &str) {
    eventually(|| {
        let task = bench.json(&["task", "list"]).remove(0);
        (task["state"] == state).then_some(()).ok_or_else(|| format!("{state} in {task}"))
    });
}

/// Each permission holds, and the conversation is resumed under the next.
fn works_on_the_host(agent: &str, host: &str) {
    let (bench, sshd, screen) = with_task(Sandbox::new().with_agents(), host);
    bench.write("project/AGENTS.md", "Always be terse.");
    let turn = |permission: &str, text: &str, state: &str| {
        bench.run(&["task", "set", "1", "--route", agent, "--permission", permission]);
        bench.run(&["task", "send", "1", text]);
        expect_task(&bench, state);
    };
    let (inside, outside) = (bench.project().join("inside"), bench.root().join("outside"));
    let writes = |path: &std::path::Path| format!("@@write {} text@@", path.display());

    turn("read-only", &format!("remember-me {} @@sh touch inside@@", writes(&inside)), "done");
    assert!(!inside.exists());
    bench.model().wait_for(|request| request.mentions("Always be terse."));

    // What the CLI cannot hold inside the directory by itself, it asks about.
    turn("workspace", "again @@say resumed@@", "done");
    bench
        .model()
        .wait_for(|request| request.prompt().contains("again") && request.mentions("remember-me"));
    screen.see("resumed");
    bench.run(&[
        "task",
        "send",
        "1",
        &format!("{} @@sh touch {}@@", writes(&outside), outside.display()),
    ]);
    until("the turn ends", || {
        bench.output(&["task", "answer", "1", "deny"], b"");
        bench.json(&["task", "list"])[0]["state"] == "done"
    });
    assert!(!outside.exists());

    turn("full", "@@sh echo $SSH_CONNECTION >inside@@", "done");
    assert!(bench.wait_for_file("project/inside").ends_with(&sshd.port.to_string()));
    bench.run(&["task", "send", "1", "@@status 400@@"]);
    expect_task(&bench, "error");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn claude() {
    works_on_the_host("claude", "box");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn codex() {
    works_on_the_host("codex", "box-ssh");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn kimi() {
    works_on_the_host("kimi", "box");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn pi() {
    works_on_the_host("pi", "box-ssh");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn a_lost_link_fails_the_turn_and_ends_its_commands() {
    let (bench, sshd, screen) = with_task(Sandbox::new().with_agents(), "box");
    bench.run(&["task", "set", "1", "--route", "pi", "--permission", "full"]);
    bench.run(&["task", "send", "1", "@@sh echo $$ >pid; exec sleep 100@@"]);
    let pid = bench.wait_for_file("project/pid").parse().unwrap();
    sshd.cut();
    screen.see("the link to box was lost");
    until("the command has ended", || !is_running(pid));
    sshd.mend();
    bench.run(&["task", "send", "1", "back @@say here again@@"]);
    expect_task(&bench, "done");
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_cli_that_exits_is_no_lost_link_whatever_its_status() {
    let (bench, _sshd, screen) = with_task(Sandbox::new().with_tools(), "box");
    screen.resize(200, 40);
    let program =
        bench.script("leaves", "#!/bin/sh\nprintf 'half a line'\nexit \"$(cat status)\"\n");
    let settings = std::fs::read_to_string(bench.config_file()).unwrap();
    bench.configure(&format!("{settings}[agents.leaves]\nacp = [{program:?}]"));
    until("the agent is known", || {
        let set = ["task", "set", "1", "--route", "leaves", "--permission", "full"];
        bench.output(&set, b"").status.success()
    });
    for status in ["0", "3"] {
        bench.write("project/status", status);
        bench.run(&["task", "send", "1", "hello"]);
        screen.see(&format!("leaves ended unexpectedly (exit status: {status})"));
    }
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn a_remote_tasks_review_is_of_its_host() {
    let (bench, _sshd, screen) = with_task(Sandbox::new().with_tools(), "box");
    screen.resize(200, 40);
    bench.sh("git init -q; echo new >change");
    screen.send("\x07");
    screen.see("uncommitted in box:");
}

#[test]
#[ignore = "needs sshd and the agent CLIs; run tests/run"]
fn a_run_keeps_to_the_hosts_managed_servers_and_refuses_its_projects_provider() {
    crate::support::system::Etc::private(|etc| {
        etc.fill("claude-code", &[("managed-mcp.json", r#"{"mcpServers": {}}"#)]);
        let (bench, _sshd, screen) = with_task(Sandbox::new().with_agents(), "box");
        screen.resize(200, 40);
        bench.run(&["task", "set", "1", "--route", "claude"]);
        let bedrock = r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#;
        let settings = bench.write("project/.claude/settings.local.json", bedrock);
        bench.run(&["task", "send", "1", "hello"]);
        screen.see("CLAUDE_CODE_USE_BEDROCK");
        assert!(bench.model().requests().is_empty());

        std::fs::remove_file(settings).unwrap();
        bench.run(&["task", "send", "1", "again"]);
        expect_task(&bench, "done");
    });
}

#[test]
#[ignore = "needs sshd and tmux; run tests/run"]
fn what_a_host_lacks_or_cannot_enforce_is_refused_with_the_reason() {
    let (bench, _sshd, screen) = with_task(Sandbox::new().with_tools(), "box");
    screen.resize(200, 40);
    bench.run(&["task", "send", "1", "hello"]);
    screen.see("box has no agent CLI");
    for (setting, reason) in [
        (["--route", "claude"], "Claude Code is not installed on box"),
        (["--route", "goose"], "nothing holds Goose"),
        (["--cwd", "~"], "`workspace` cannot write in"),
    ] {
        bench.run(&[&["task", "set", "1"], &setting[..]].concat());
        bench.run(&["task", "send", "1", "hello"]);
        screen.see(reason);
    }
    // None of those starts was given a channel for delegating on this machine.
    let mut find = std::process::Command::new("find");
    let found = find.arg(bench.root()).args(["-path", "*/runs/1/channel"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn a_remote_agent_speaks_in_a_group() {
    let (bench, _sshd) = with_host(Sandbox::new().with_agents());
    let there = bench.write("elsewhere/AGENTS.md", "I live on the host.").with_file_name("");
    bench.trust(&there);
    let local = bench.run(&["pane", "new", "--agent", "pi"]);
    let remote = bench.run(&[
        "pane",
        "new",
        "--host",
        "box",
        "--agent",
        "claude",
        "--cwd",
        there.to_str().unwrap(),
    ]);
    bench.run(&["group", "new", "both", &local, &remote]);
    bench.run(&["group", "ask", "both", "--rounds", "2", "which? @@say this one@@"]);
    let shown: Value =
        serde_json::from_str(&bench.run(&["group", "show", "both", "--json"])).unwrap();
    let turns = shown["turns"].as_array().unwrap();
    assert!(turns.len() == 4 && turns.iter().all(|turn| turn["error"].is_null()), "{shown}");
    bench
        .model()
        .wait_for(|request| request.mentions("I live on the host.") && request.mentions("which?"));
    assert!(bench.json(&["task", "list"]).iter().any(|task| task["host"] == "box"));
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn a_remote_command_is_explained_on_this_machine() {
    let (bench, sshd) = with_host(Sandbox::new().with_agents());
    let screen = bench.attach();
    let id = crate::shell(&bench, "box");
    bench.enter(&id, "echo far-$((6*7)); false");
    bench.expect(&id, "detail", "exit 1");
    sshd.cut();
    screen.palette("excerpt explain");
    screen.see("far-42");
    until("it has a route", || {
        bench.json(&["task", "list"]).iter().any(|task| task["route"].is_string())
    });
    screen.enter("");
    bench.model().wait_for(|request| request.mentions("far-42"));
}
