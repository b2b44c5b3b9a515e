//! An agent in a pane gains nothing through superterm, and neither does the task beside it.

use std::cell::Cell;

use serde_json::Value;

use crate::shell_environment::with_teller;
use crate::support::*;
use crate::worktrees::in_git;

/// Runs each line that it is sent, and leaves the output in `~/said-NUMBER`. As a run, it fails.
const OBEDIENT: &str = r#"#!/bin/sh
[ "$1" = -p ] && exit 1
while read -r number line; do
    eval "$line" >~/draft 2>&1 </dev/null
    echo "status $?" >>~/draft
    mv ~/draft ~/said-"$number"
done
"#;

/// A stand-in for one of the CLIs, in a pane.
struct Agent<'a> {
    bench: &'a Workbench,
    pane: String,
    calls: Cell<u32>,
}

impl<'a> Agent<'a> {
    fn start(bench: &'a Workbench, name: &str, options: &[&str]) -> Self {
        bench.script(name, OBEDIENT);
        let pane = bench.run(&[&["pane", "new", "--tab", "--agent", name, "--"], options].concat());
        Self { bench, pane, calls: Cell::new(0) }
    }

    #[track_caller]
    fn is_told(&self, line: &str, wanted: &str) {
        self.calls.set(self.calls.get() + 1);
        let number = format!("{}-{}", self.pane, self.calls.get());
        self.bench.enter(&self.pane, &format!("{number} {line}"));
        let said = self.bench.wait_for_file(&format!("home/said-{number}"));
        assert!(said.contains(wanted), "{line}: {said}");
    }
}

fn last_task(bench: &Workbench) -> Value {
    bench.json(&["task", "list"]).pop().unwrap()
}

#[test]
fn an_agent_is_refused_what_is_the_users_to_decide_wherever_it_is_carried_out() {
    let bench = with_teller(Sandbox::new(), "");
    bench.run(&["-s", "other", "session", "start"]);
    let settings = bench.read(bench.config_file());
    let agent = Agent::start(&bench, "claude", &["--dangerously-skip-permissions"]);
    for line in [
        "superterm super set permission full",
        "env -u SUPERTERM_SOCKET -u SUPERTERM_AGENT superterm super add allow local:anybody",
        "superterm task run --permission full go",
        "superterm skill set other teller",
        "superterm pane resume-at-reset",
        "superterm session kill",
        "superterm session upgrade",
        "superterm conversation list",
        "superterm conversation resume 1",
        "superterm usage",
        "superterm pane continue --agent codex",
        "superterm search x --in-session other --pane 1 --line 1",
    ] {
        agent.is_told(line, "only you can");
    }
    for line in ["superterm -s other task run go", "superterm -s third session start"] {
        agent.is_told(line, "only in its own session");
    }
    agent.is_told("superterm -s other pane list", "status 0");
    agent.is_told("superterm search x", "status 0");
    assert_eq!(bench.read(bench.config_file()), settings);
    assert!(bench.json(&["task", "list"]).is_empty());

    bench.enter("1", "superterm super set permission full && echo $((6 * 7))set");
    bench.see("1", "42set");
}

#[test]
fn an_agent_drives_panes_only_if_it_is_unconfined_or_the_user_allows_it() {
    let bench = with_teller(Sandbox::new(), "");
    let held = Agent::start(&bench, "claude", &[]);
    for line in ["pane send 1 x", "pane new -- true", "sh true", "pane ask 1 '!ls'", "pane close 1"]
    {
        held.is_told(&format!("superterm {line}"), "agents_drive_panes");
    }
    held.is_told("superterm pane read 1 && superterm pane rename --to mine", "status 0");

    let free = Agent::start(&bench, "codex", &["--yolo"]);
    free.is_told("superterm pane send 1 'echo $((6 * 7))free' --enter", "status 0");
    bench.see("1", "42free");
    held.is_told(&format!("superterm pane ask {} go", free.pane), "permission `full`");

    bench.configure("agents_drive_panes = true");
    held.is_told("until superterm pane send 1 x; do sleep 0.1; done", "status 0");
}

#[test]
fn what_an_agent_starts_has_neither_more_permission_nor_the_variables_that_it_passes() {
    let mut bench = in_git(with_teller(Sandbox::new(), ""));
    bench.set("BY_HAND", "users");
    let planner = Agent::start(&bench, "claude", &["--permission-mode", "plan"]);
    planner.is_told("BY_HAND=agents superterm task run go", "[||users]");
    assert_eq!(last_task(&bench)["permission"], "read-only");
    assert!(bench.run(&["task", "list"]).contains("read-only"));
    planner.is_told("superterm handoff new go --criteria c", "the agent only `read-only`");
    for line in ["superterm pane fork", "superterm pane fork --worktree w", "superterm pane sleep"]
    {
        planner.is_told(line, "only you can");
    }
    // A second agent on its terminal does not take its place.
    bench.script("kimi", "#!/bin/sh\nsuperterm skill run other go");
    let wrapper = "SUPERTERM_AGENT superterm internal exec kimi -- --yolo </dev/tty >/dev/tty";
    planner.is_told(&format!("BY_HAND=agents env -u {wrapper}"), "status");
    assert_eq!(bench.pane(&planner.pane)["agent"], "claude");
    assert_eq!(last_task(&bench)["permission"], "read-only");

    let writer = Agent::start(&bench, "pi", &[]);
    writer.is_told("superterm task run --cwd ../tmp go", "the agent only in");
    writer.is_told("BY_HAND=agents superterm handoff new go --criteria c", "status 0");
    assert!(bench.run(&["handoff", "show", "1"]).contains("[||users]"));
    bench.run(&["task", "run", "--permission", "full", "go"]);
    let full = &last_task(&bench)["id"];
    writer.is_told(&format!("superterm task send {full} go"), "permission `full`");
}

#[test]
fn the_task_beside_a_read_only_agent_is_read_only_until_the_user_chooses() {
    let bench = with_teller(Sandbox::new(), "");
    let screen = bench.attach();
    let _agent = Agent::start(&bench, "codex", &["-s", "read-only"]);
    screen.prefix("i");
    screen.see("read-only");
    bench.run(&["task", "set", "1", "--permission", "workspace"]);
    screen.enter("go");
    crate::skills::expect_runs(&bench, "done");
    assert_eq!(last_task(&bench)["permission"], "workspace");
}

/// The user switches a running agent to its plan mode.
fn the_task_beside_follows_a_switch_to_plan_mode(agent: &str) {
    let bench = crate::agents::bench();
    let pane = bench.run(&["pane", "new", "--agent", agent]);
    let ask = |text| bench.run(&["pane", "ask", &pane, text, "--timeout=90"]);
    ask("hello");
    bench.run(&["task", "open"]);
    assert_eq!(last_task(&bench)["permission"], "workspace");
    // For Claude Code, plan mode is the second after the default.
    let keys = if agent == "claude" { "S-Tab S-Tab" } else { "S-Tab" };
    bench.run(&["pane", "send", &pane, "--keys", keys]);
    until("plan mode", || bench.run(&["pane", "read", &pane]).to_lowercase().contains("plan "));
    ask("think");
    bench.run(&["task", "send", "1", "@@write made.txt text@@"]);
    crate::skills::expect_runs(&bench, "done");
    assert_eq!(last_task(&bench)["permission"], "read-only");
    assert!(!bench.project().join("made.txt").exists());

    if agent == "claude" {
        // Claude Code writes its log a moment later, which a real model always leaves time for.
        let child = r#"@@delay 1@@ @@call delegate_skill {"label":"build","brief":"go"}@@"#;
        bench.enter(&pane, &format!("@@call ExitPlanMode {{}}@@ {child}"));
        crate::agents::answer_dialog(&bench, &pane, "Enter");
        until("a child", || last_task(&bench)["kind"] == "skill");
        assert_eq!(last_task(&bench)["permission"], "workspace");
    }
}

mod the_task_beside_follows_a_switch_to_plan_mode {
    crate::for_each_agent!(
        @ the_task_beside_follows_a_switch_to_plan_mode: claude codex kimi
    );
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn pi_has_no_network_as_the_child_of_codex_or_beside_it() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.run(&["skill", "set", "other", "pi"]);
    let port = bench.model().url().rsplit(':').next().unwrap().to_owned();
    let probe = format!("(echo >/dev/tcp/127.0.0.1/{port}) && echo open >>net || echo shut >>net");
    let script = bench.write("project/probe.sh", probe);
    let step = format!("@@sh bash {}@@", script.display());
    let delegate = r#"@@call delegate_skill {"label":"l","brief":"PROBE"}@@"#;
    let command = format!("bash {}", script.display());
    bench.model().answer_with(move |request| {
        let is_due = request.prompt().contains("PROBE") && !request.prompt().contains("@@call");
        (is_due && request.results().is_empty()).then(|| Answer::shell(request, &command))
    });
    bench.run(&["task", "run", "--agent", "pi", &step]);
    bench.run(&["task", "run", "--agent", "codex", delegate]);
    assert_eq!(bench.read("project/net"), "open\nshut\n");

    let _codex = Agent::start(&bench, "codex", &[]);
    bench.run(&["task", "open"]);
    let task = last_task(&bench)["id"].to_string();
    bench.run(&["task", "set", &task, "--route", "pi"]);
    bench.run(&["task", "send", &task, &step]);
    until("the task's end", || last_task(&bench)["state"] == "done");
    assert_eq!(bench.read("project/net"), "open\nshut\nshut\n");
}
