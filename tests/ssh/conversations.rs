//! What an agent on a host has beyond its state, where the host shares no file with this machine.

use std::process::Output;
use std::thread;

use serde_json::Value;

use crate::support::model::Request;
use crate::support::sshd::{Sshd, with_far_host};
use crate::support::{Sandbox, Workbench, eventually, until};

crate::for_each_agent!(is_asked_forked_seated_and_resumed);

pub fn far_host() -> (Workbench, Sshd, Sandbox) {
    with_far_host(Sandbox::new().with_agents())
}

fn open(bench: &Workbench, account: &Sandbox, agent: &str, options: &[&str]) -> String {
    let project = account.project().display().to_string();
    let new = ["pane", "new", "--tab", "--host", "box", "--cwd", &project, "--agent", agent, "--"];
    bench.run(&[&new, options].concat())
}

fn try_asking(bench: &Workbench, pane: &str, text: &str) -> Output {
    bench.output(&["pane", "ask", pane, text, "--timeout", "60"], b"")
}

/// The last request of the turn that `prompt` began, among those with the agent's tools.
fn turn_with(bench: &Workbench, prompt: &str) -> Request {
    let is_its = |request: &Request| {
        let text = request.prompt();
        text.contains(prompt)
            && !text.starts_with("Generate a concise")
            && request.tools().len() > 2
    };
    bench.model().wait_for(is_its);
    bench.model().requests().into_iter().rfind(is_its).unwrap()
}

#[track_caller]
pub fn ask(bench: &Workbench, pane: &str, prompt: &str, reply: &str) -> Request {
    let Output { stdout, stderr, .. } =
        try_asking(bench, pane, &format!("{prompt} @@say {reply}@@"));
    let why = String::from_utf8_lossy(&stderr);
    let shown = || bench.run(&["pane", "read", pane]);
    assert_eq!(String::from_utf8_lossy(&stdout).trim(), reply, "{why}{}", shown());
    turn_with(bench, prompt)
}

/// Tries a command until the agent's log and its screen have caught up with its reply.
#[track_caller]
pub fn once_at_rest(bench: &Workbench, args: &[&str]) -> String {
    eventually(|| {
        let Output { status, stdout, stderr } = bench.output(args, b"");
        let why = String::from_utf8_lossy(&stderr).into_owned();
        let passing = ["no finished turn", "empty prompt", "is working", "out of reach"];
        assert!(status.success() || passing.iter().any(|it| why.contains(it)), "{why}");
        status.success().then(|| String::from_utf8_lossy(&stdout).trim().to_owned()).ok_or(why)
    })
}

fn is_asked_forked_seated_and_resumed(agent: &str) {
    let (bench, sshd, account) = far_host();
    let id = &open(&bench, &account, agent, &[]);
    let listed = ask(&bench, id, "we work on apricots @@call list_skills {}@@", "it's \\n\n\n`né`");
    assert!(listed.results()[0].contains("systematic-debugging"), "{:?}", listed.results());
    let conversation = bench.pane(id)["conversation"].clone();
    assert!(conversation.is_string());

    let fork = &once_at_rest(&bench, &["pane", "fork", id]);
    assert!(ask(&bench, fork, "now cherries", "forked").mentions("apricots"));
    assert_eq!(bench.pane(fork)["host"], "box");
    assert_ne!(bench.pane(fork)["conversation"], conversation);
    bench.run(&["pane", "close", fork]);

    bench.run(&["group", "new", "alone", id]);
    let answer = bench.run(&["group", "ask", "alone", "--rounds", "1", "which? @@say seated@@"]);
    assert!(answer.contains("seated"), "{answer}");
    assert!(bench.model().wait_for(|request| request.mentions("which?")).mentions("apricots"));

    let project = format!("box:{}", account.project().display());
    until("its usage", || {
        bench.json(&["usage"]).iter().any(|row| row["agent"] == agent && row["project"] == *project)
    });

    sshd.cut();
    bench.expect(id, "state", "disconnected");
    sshd.end_programs();
    sshd.mend();
    bench.expect(id, "state", "idle");
    let resumed = ask(&bench, id, "last damsons", "resumed");
    assert!(resumed.mentions("apricots") && !resumed.mentions("cherries"));
    assert_eq!(bench.pane(id)["conversation"], conversation);
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn a_reply_that_is_given_while_the_link_is_down_arrives() {
    let (bench, sshd, account) = far_host();
    let id = &open(&bench, &account, "codex", &[]);
    thread::scope(|scope| {
        let asked = scope.spawn(|| ask(&bench, id, "wait @@hold turn@@", "late"));
        turn_with(&bench, "wait @@hold");
        sshd.cut();
        bench.expect(id, "state", "disconnected");
        bench.model().release("turn");
        let events = format!("{}/*/agent-*/[0-9]*", sshd.path("superterm-host-1000").display());
        until("the reply on the host", || {
            let mut texts =
                glob::glob(&events).unwrap().flatten().flat_map(std::fs::read_to_string);
            texts.any(|text| text.contains("last_assistant_message"))
        });
        sshd.mend();
        asked.join().unwrap();
    });
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn the_inbox_shows_and_answers_what_a_typed_agent_asks() {
    let (bench, _sshd, account) = far_host();
    let id = &crate::shell(&bench, "box-ssh");
    bench
        .enter(id, &format!("cd {}; claude --permission-mode manual", account.project().display()));
    bench.expect(id, "agent", "claude");
    bench.expect(id, "state", "idle");
    thread::scope(|scope| {
        let asked = scope.spawn(|| ask(&bench, id, "do @@sh uname | tee allowed@@", "did"));
        eventually(|| {
            let items = bench.json(&["inbox"]);
            let is_it = |item: &&Value| item["text"] == "Bash: uname | tee allowed";
            let item = items.iter().find(is_it).ok_or(format!("a request in {items:?}"))?;
            let answered =
                bench.output(&["inbox", "answer", item["id"].as_str().unwrap(), "allow"], b"");
            answered.status.success().then_some(()).ok_or(format!("{answered:?}"))
        });
        asked.join().unwrap();
    });
    assert_eq!(account.read("project/allowed"), "Linux\n");
}

#[test]
#[ignore = "needs sshd, tmux and the agent CLIs; run tests/run"]
fn its_tools_reach_only_its_own_host() {
    let (bench, _sshd, account) = far_host();
    bench.configure(&format!("share_panes = true\n{}", bench.read(bench.config_file())));
    bench.write("home/.agents/skills/private/SKILL.md", "---\ndescription: mine\n---\nsecret\n");
    let neighbour = crate::shell(&bench, "box");
    let id = &open(&bench, &account, "pi", &[]);
    let calls = [
        r#"read_pane {"pane":"1"}"#.to_owned(),
        format!(r#"read_pane {{"pane":"{neighbour}"}}"#),
        "list_panes {}".into(),
        "list_skills {}".into(),
        r#"delegate_skill {"label":"help","brief":"a job for a child"}"#.into(),
    ];
    let prompt: String = calls.iter().map(|call| format!(" @@call {call}@@")).collect();
    ask(&bench, id, "warm up", "ready");
    let request = ask(&bench, id, &format!("try{prompt}"), "tried");
    let results: Vec<_> = request.results().iter().map(|it| it.replace('\\', "")).collect();
    assert!(results[0].contains("there is no pane 1 on your host"), "{results:?}");
    assert!(results[1].contains(crate::support::PROMPT), "{results:?}");
    assert!(
        results[2].contains(r#""id":"2""#) && !results[2].contains(r#""id":"1""#),
        "{results:?}"
    );
    assert!(results[3].contains("brainstorming") && !results[3].contains("private"), "{results:?}");
    assert!(results[4].contains("reports:"), "{results:?}");
    let tasks = bench.json(&["task", "list"]);
    assert!(tasks.len() == 1 && tasks[0]["host"] == "box", "{tasks:?}");
}
