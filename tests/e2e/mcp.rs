//! `superterm mcp`: by itself, in runs and in agent panes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};
use superterm::agent::confine::{Confiner, Grant, Means};
use superterm::protocol::run::Permission;

use crate::skills::{expect_runs, with_stand_ins};
use crate::support::model::Api;
use crate::support::*;

const PERSONA: &str = "Take a piece of work through six stages";

struct Client {
    server: Child,
    output: BufReader<ChildStdout>,
    last: u32,
}

impl Client {
    fn start(bench: &Workbench, args: &[&str]) -> Self {
        let mut command = bench.command(BINARY);
        // A supervisor ends its command once nobody reads its standard error.
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut client =
            Self { output: BufReader::new(server.stdout.take().unwrap()), server, last: 0 };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        client.request("initialize", hello);
        client.result();
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) {
        self.last += 1;
        self.send(json!({"id": self.last, "method": method, "params": params}));
    }

    fn result(&mut self) -> Value {
        let mut lines = (&mut self.output)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        lines.find(|message| message["id"] == self.last).unwrap()["result"].take()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let result = self.result();
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    fn leave_working(&mut self) -> Result<String, String> {
        self.call("delegate_skill", json!({"label": "long", "brief": "HOLD", "wait_seconds": 0}))
    }

    /// As the MCP server of that run.
    fn of_run(bench: &Workbench, run: u32) -> Self {
        Self::start(bench, &["mcp", "--channel", &channel(bench, run)])
    }
}

fn channel(bench: &Workbench, run: u32) -> String {
    let state =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    format!("{}/{state}/superterm/sessions/project/runs/{run}/channel", bench.home().display())
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

#[test]
fn a_parent_gets_the_report_or_an_id_and_a_cancelled_call_stops_the_child() {
    let bench = with_stand_ins("default_route = 'one'\n[skills]\nwriting-plans = 'two:big'");
    let mut client = Client::start(&bench, &["mcp"]);
    assert!(bench.json(&["session", "list"]).is_empty());
    let report = client.call(
        "delegate_skill",
        json!({"skill": "writing-plans", "label": "plan it", "brief": "go"}),
    );
    assert!(
        report
            .unwrap()
            .starts_with("Child 1, [writing-plans] plan it, on two:big, reports:\n\ntwo: ")
    );
    assert!(
        client
            .call("list_skills", json!({}))
            .unwrap()
            .contains("writing-plans (on two:big): Use when")
    );
    assert!(
        client.call("read_skill", json!({"skill": "brainstorming"})).unwrap().contains("## Ideate")
    );
    let chosen =
        client.call("delegate_skill", json!({"label": "x", "brief": "go", "model": "big"}));
    assert!(chosen.unwrap_err().contains("unknown field `model`"));

    assert!(
        client
            .leave_working()
            .unwrap()
            .starts_with("Child 2, [other] long, on one, has not finished")
    );
    client.call("stop_child", json!({"id": 2})).unwrap();
    assert!(client.call("wait_for_child", json!({"id": 2})).unwrap_err().ends_with("was stopped"));

    client.request(
        "tools/call",
        json!({"name": "delegate_skill", "arguments": {"label": "x", "brief": "HOLD"}}),
    );
    expect_runs(&bench, "done idle working");
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": client.last}}));
    expect_runs(&bench, "done idle idle");
}

#[test]
fn a_channel_speaks_for_its_run_alone_and_depth_is_bounded() {
    let bench = with_stand_ins("max_children = 1");
    bench.write("project/inner/file", "");
    let mut script = bench.command(BINARY);
    script.args([
        "task",
        "run",
        "--agent=two",
        "--model=big",
        "--permission=full",
        "--cwd=inner",
        "HOLD",
    ]);
    let mut script = script.stderr(Stdio::null()).spawn().unwrap();
    expect_runs(&bench, "working");
    let mut root = Client::of_run(&bench, 1);
    root.leave_working().unwrap();
    root.leave_working().unwrap();
    expect_runs(&bench, "working working queued");
    let mut child = Client::of_run(&bench, 2);
    child.leave_working().unwrap();
    let runs = expect_runs(&bench, "working working queued working");
    for field in ["route", "permission", "cwd"] {
        assert_eq!(runs[3][field], runs[0][field]);
    }
    assert_eq!(runs[3]["parent"], 2);
    assert!(Client::of_run(&bench, 4).leave_working().unwrap_err().contains("at most 2 deep"));
    for (tool, id) in [("stop_child", 1), ("stop_child", 3), ("wait_for_child", 2)] {
        assert_eq!(child.call(tool, json!({"id": id})), Err(format!("you have no child {id}")));
    }
    assert!(
        bench.fail(&["task", "set", "3", "--cwd", "/"]).contains("keeps the route and permission")
    );

    bench.run(&["task", "stop", "1"]);
    expect_runs(&bench, "idle idle idle idle");
    assert!(!script.wait().unwrap().success());
}

#[test]
fn a_confined_run_reaches_its_own_channel_and_no_other() {
    means::needs_confinement();
    let bench = with_stand_ins("[agents.writer]\nacp = ['writer']");
    let tries = [1, 2]
        .map(|run| format!("(echo >'{}/calls') && echo {run} >>reached\n", channel(&bench, run)));
    bench.script("writer", &format!("#!/bin/sh\n{}exec stand-in writer\n", tries.concat()));
    let mut script = bench.command(BINARY);
    script.args(["task", "run", "--agent=one", "--permission=full", "HOLD"]);
    let mut script = script.stderr(Stdio::null()).spawn().unwrap();
    expect_runs(&bench, "working");
    bench.run(&["task", "run", "--agent=writer", "go"]);
    assert_eq!(bench.read("project/reached"), "2\n");

    // As under the oldest Landlock, which leaves a run no Unix socket at all.
    let own = channel(&bench, 1);
    let writable = vec![format!("{own}/calls").into()];
    let grant = Grant { writable, readable: vec![own.clone().into()], ..Grant::default() };
    let means = means::needing(Means { landlock: Some(3), ..Means::NONE });
    let env = bench.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let project = bench.project();
    let confiner =
        Confiner::new(&project, Permission::Workspace, &grant, &env, means, BINARY.as_ref());
    let confiner = confiner.unwrap();
    let words = [confiner.supervision(), confiner.prefix().unwrap()].concat();
    let words: Vec<_> = words[1..].iter().map(|word| word.to_str().unwrap()).collect();
    let mut client =
        Client::start(&bench, &[&words[..], &[BINARY, "mcp", "--channel", &own]].concat());
    assert!(client.call("list_skills", json!({})).unwrap().contains("brainstorming"));
    script.kill().and_then(|()| script.wait()).unwrap();
}

#[test]
fn panes_and_groups_are_closed_until_the_user_opens_them() {
    let bench = with_stand_ins("default_route = 'one'");
    bench.run(&["session", "start"]);
    bench.enter("1", "superterm skill share on; echo sum=$((20 + 22))");
    assert!(bench.see("1", "sum=42").contains("a program in a pane may not"));
    bench.run(&["group", "new", "panel", "1"]);
    let mut client = Client::start(&bench, &["mcp"]);
    let calls = [
        ("list_panes", json!({}), r#""groups":["panel"]"#),
        ("read_pane", json!({"pane": "1", "history": true}), "sum=42"),
        ("ask_group", json!({"group": "panel", "question": "which way?"}), "one: "),
    ];
    for (tool, arguments, _) in &calls {
        assert!(client.call(tool, arguments.clone()).unwrap_err().contains("has not allowed"));
    }
    bench.run(&["skill", "share", "on"]);
    until("the choice to be saved", || {
        bench.read(bench.config_file()).contains("share_panes = true")
    });
    for (tool, arguments, wanted) in calls {
        eventually(|| {
            client
                .call(tool, arguments.clone())
                .and_then(|text| if text.contains(wanted) { Ok(()) } else { Err(text) })
        });
    }
}

/// A model that delegates on hearing "delegate SKILL", and then repeats the report. The child
/// tries to write a file.
fn delegating() -> Workbench {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.model().answer_with(|request| {
        let (prompt, results) = (request.prompt(), request.results());
        let skill = prompt.split_once("please delegate ")?.1.split_whitespace().next()?;
        request.tools().iter().find(|tool| tool.ends_with("delegate_skill"))?;
        Some(match results.last() {
            Some(result) if result.contains("CHILD-SAYS") => Answer::say(format!("heard-{skill}")),
            Some(result) => Answer::say(result),
            None => {
                let brief = format!("brief-{skill} @@write {skill}.txt x@@ @@say CHILD-SAYS@@");
                Answer::call(
                    request,
                    "delegate_skill",
                    json!({"skill": skill, "label": "job", "brief": brief}),
                )
            }
        })
    });
    bench
}

/// The agent that sent the child's request, and its model.
fn child_of(bench: &Workbench, skill: &str) -> (&'static str, String) {
    let request = bench.model().wait_for(|request| {
        request.prompt().contains(&format!("brief-{skill}")) && !request.tools().is_empty()
    });
    assert!(request.prompt().contains(&format!("This is the skill {skill}.")));
    let agent = match request.api {
        Api::Messages => "claude",
        Api::Responses => "codex",
        Api::Chat if request.tools().contains(&"read".into()) => "pi",
        Api::Chat => "kimi",
    };
    (agent, request.model().into())
}

fn route(agent: &str) -> String {
    format!("{agent}:{}m2", if matches!(agent, "kimi" | "pi") { "mock/" } else { "" })
}

fn from_a_task(parent: &str, pinned: &str) {
    let bench = delegating();
    bench.run(&["skill", "set", "writing-plans", &route(pinned)]);
    let args = [
        "task",
        "run",
        "--agent",
        parent,
        "--permission=read-only",
        "please delegate writing-plans",
    ];
    assert_eq!(bench.run(&args), "heard-writing-plans");
    assert_eq!(child_of(&bench, "writing-plans"), (pinned, "m2".into()));
    assert!(!bench.project().join("writing-plans.txt").exists());
}

fn from_a_pane(parent: &str, pinned: &str) {
    let bench = delegating();
    bench.run(&["skill", "set", "writing-plans", &route(pinned)]);
    let own = route(parent);
    let model = own.split_once(':').unwrap().1;
    let pane =
        bench.run(&["pane", "new", "--agent", parent, "--", "--superpowers", "--model", model]);
    bench.expect(&pane, "state", "idle");
    let ask = |skill: &str| {
        bench.run(&["pane", "ask", &pane, &format!("please delegate {skill}"), "--timeout=90"])
    };
    assert_eq!(ask("writing-plans"), "heard-writing-plans");
    assert_eq!(child_of(&bench, "writing-plans"), (pinned, "m2".into()));
    assert!(bench.model().requests().iter().any(|request| request.mentions(PERSONA)));
    let log = bench.run(&["task", "list"]);
    assert!(log.contains(&route(pinned)) && log.contains("[writing-plans] job"), "{log}");

    assert_eq!(ask("brainstorming"), "heard-brainstorming");
    assert_eq!(child_of(&bench, "brainstorming"), (parent, "m2".into()));
    assert!(bench.project().join("brainstorming.txt").exists());
}

macro_rules! each_delegates {
    ($($parent:ident to $pinned:ident),*) => {$(
        mod $parent {
            #[test]
            #[ignore = "needs the agent CLIs; run tests/run"]
            fn delegates_from_a_read_only_task() {
                super::from_a_task(stringify!($parent), stringify!($pinned));
            }

            #[test]
            #[ignore = "needs the agent CLIs; run tests/run"]
            fn delegates_from_a_pane_with_the_preset() {
                super::from_a_pane(stringify!($parent), stringify!($pinned));
            }
        }
    )*};
}

each_delegates!(claude to pi, codex to claude, kimi to codex, pi to kimi);

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_read_only_panes_child_is_read_only_and_ends_with_it() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.model().answer_with(|request| {
        request
            .prompt()
            .contains("Your brief")
            .then(|| Answer { hold: Some("ever".into()), ..Answer::say("") })
    });
    let call = r#"@@call delegate_skill {"label":"look","brief":"go","wait_seconds":0}@@"#;
    bench.write("project/own.json", r#"{"mcpServers":{}}"#);
    bench.run(&["session", "start"]);
    bench.enter(
        "1",
        &format!("claude --tools Read --allowedTools Read --mcp-config own.json -- '{call}'"),
    );
    assert_eq!(expect_runs(&bench, "working")[0]["permission"], "read-only");
    assert!(!bench.model().requests().iter().any(|request| request.mentions(PERSONA)));
    bench.run(&["pane", "new"]);
    bench.run(&["pane", "close", "1"]);
    expect_runs(&bench, "idle");
}

#[test]
fn the_end_of_input_is_no_error() {
    assert_eq!(Workbench::new().run(&["mcp"]), "");
}
