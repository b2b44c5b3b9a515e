//! Past conversations, usage, and continuing with another agent.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::agents::{bench, turn_with};
use crate::support::model::Api;
use crate::support::*;
use crate::worktrees::{in_git, only_worktree};

crate::for_each_agent!(is_listed_resumed_and_counted_once, takes_over_a_long_conversation);

/// Opens an agent that runs `echo` without asking, and gives its pane.
fn open_unasking(bench: &Workbench, agent: &str) -> String {
    let options: &[&str] = match agent {
        "claude" => &["--allowedTools=Bash"],
        "kimi" => &["--auto"],
        _ => &[],
    };
    bench.run(&[&["pane", "new", "--tab", "--agent", agent, "--"], options].concat())
}

fn ask(bench: &Workbench, pane: &str, prompt: &str) {
    bench.run(&["pane", "ask", pane, prompt, "--timeout", "120"]);
}

fn ids(bench: &Workbench, search: &[&str]) -> Vec<String> {
    let all = bench.json(&[&["conversation", "list"], search].concat());
    all.iter().map(|it| it["id"].as_str().unwrap().into()).collect()
}

/// Waits until `usage` has just what the model has reported for its turns, which are `count`.
#[track_caller]
fn expect_answers(bench: &Workbench, agent: &str, count: u64) {
    let is_turn = |request: &&Request| {
        let prompt = request.prompt();
        // No CLI logs what it spends on a title.
        prompt.contains("topic:")
            && !prompt.starts_with("Generate a concise")
            && !request.tools().is_empty()
    };
    assert_eq!(bench.model().requests().iter().filter(is_turn).count() as u64, count);
    eventually(|| {
        let rows = bench.json(&["usage"]);
        let sum = |field: &str| rows.iter().map(|row| row[field].as_u64().unwrap()).sum::<u64>();
        let is_right = (sum("input_tokens"), sum("output_tokens")) == (100 * count, 20 * count)
            && rows
                .iter()
                .all(|it| it["agent"] == agent && it["project"] == json!(bench.project()));
        is_right.then_some(()).ok_or_else(|| format!("{count} answers in {rows:#?}"))
    });
}

/// Opens the CLI's own fork of a conversation, and gives the pane.
fn fork(bench: &Workbench, agent: &str, id: &str) -> String {
    let copy;
    let options = match agent {
        "claude" => vec!["--resume", id, "--fork-session"],
        "codex" => vec!["fork", id],
        "pi" => vec!["--fork", id],
        _ => {
            assert!(
                bench.command(agent).args(["fork", id, "-y"]).output().unwrap().status.success()
            );
            copy = ids(bench, &[]).into_iter().find(|other| other != id).unwrap();
            vec!["--session", &copy]
        }
    };
    bench.run(&[&["pane", "new", "--tab", "--agent", agent, "--"], &options[..]].concat())
}

fn is_listed_resumed_and_counted_once(agent: &str) {
    let bench = bench();
    let first = open_unasking(&bench, agent);
    bench.model().answer_with(|request| match request.results().len() {
        _ if request.prompt().trim() != "topic: apricot" || request.tools().is_empty() => None,
        0 => Some(Answer::shell(request, "echo noise")),
        _ => Some(Answer::say("Plant a Bilberry.")),
    });
    ask(&bench, &first, "topic: apricot");
    expect_answers(&bench, agent, 2);
    let id = bench.pane(&first)["conversation"].as_str().unwrap().to_owned();
    assert_eq!(bench.run(&["conversation", "resume", &id]), first);
    let elsewhere = bench.fail(&["-s", "other", "conversation", "resume", &id]);
    assert!(elsewhere.contains("of session project has that conversation open"), "{elsewhere}");

    // A seat is a fork too. It counts, and is not listed.
    bench.run(&["group", "new", "g", &first]);
    bench.run(&["group", "ask", "g", "--rounds", "1", "topic: seat"]);
    expect_answers(&bench, agent, 3);
    let [listed] = &bench.json(&["conversation", "list"])[..] else { panic!("not just one") };
    assert_eq!([&listed["id"], &listed["agent"]], [&json!(id), &json!(agent)]);
    assert!(!listed["title"].as_str().unwrap().is_empty());
    assert_eq!(ids(&bench, &["bilberry APRICOT"]), [id.as_str()]);
    assert!(ids(&bench, &["noise"]).is_empty());

    let forked = fork(&bench, agent, &id);
    ask(&bench, &forked, "topic: clementine");
    assert!(turn_with(&bench, "clementine").mentions("Bilberry"));
    expect_answers(&bench, agent, 4);
    let fork_id = bench.pane(&forked)["conversation"].as_str().unwrap().to_owned();
    assert_eq!(ids(&bench, &["clementine bilberry"]), [fork_id]);

    // The next server removes the seat and its logs.
    bench.run(&["session", "kill"]);
    expect_answers(&bench, agent, 4);
    let resumed = bench.run(&["conversation", "resume", &id]);
    ask(&bench, &resumed, "topic: damson");
    let request = turn_with(&bench, "damson");
    assert!(request.mentions("Bilberry") && !request.mentions("clementine"));
    assert_eq!(bench.pane(&resumed)["conversation"], id);
    until("the seat's removal", || fs::read_dir(bench.stored("runs")).unwrap().count() == 0);
    expect_answers(&bench, agent, 5);
    assert_eq!(ids(&bench, &[])[0], id);
}

/// Pi has no sub-agents.
mod a_sub_agent_counts_and_is_not_listed {
    crate::for_each_agent!(@ a_sub_agent_counts_and_is_not_listed: claude codex kimi);
}

fn a_sub_agent_counts_and_is_not_listed(agent: &str) {
    let bench = bench();
    let job = "the child's job";
    let call = match agent {
        "codex" => format!("spawn_agent {}", json!({"message": job})),
        _ => format!("Agent {}", json!({"description": "help", "prompt": job})),
    };
    let pane = open_unasking(&bench, agent);
    bench.run(&["pane", "ask", &pane, &format!("delegate @@call {call}@@")]);
    let is_turn = |request: &&Request| {
        let prompt = request.prompt();
        !request.tools().is_empty()
            && !prompt.starts_with("Generate a concise")
            && !prompt.starts_with("[SUGGESTION MODE")
    };
    bench.model().wait_for(|request| request.mentions(job) && !request.mentions("@@call"));
    // A sub-agent in the background may give its parent one more turn.
    eventually(|| {
        let turns = bench.model().requests().iter().filter(is_turn).count() as u64;
        let rows = bench.json(&["usage"]);
        let input: u64 = rows.iter().map(|row| row["input_tokens"].as_u64().unwrap()).sum();
        (turns >= 3 && input == 100 * turns).then_some(()).ok_or(format!("{turns} in {rows:?}"))
    });
    assert_eq!(json!(ids(&bench, &[])), json!([bench.pane(&pane)["conversation"]]));
}

/// Each CLI takes over from another, so that each also gives its conversation once.
fn takes_over_a_long_conversation(agent: &str) {
    let (source, route) = match agent {
        "claude" => ("pi", "claude:m2"),
        "codex" => ("claude", "codex:m2"),
        "kimi" => ("codex", "kimi:mock/m2"),
        _ => ("kimi", "pi:mock/m2"),
    };
    let bench = Workbench::within(Sandbox::new().with_agents());
    let filler = "a line of filler\n".repeat(2600);
    bench.model().answer_with(move |request| {
        let prompt = request.prompt();
        let file = prompt.split_once("the whole of it is in ").map(|(_, rest)| rest);
        let file = file.and_then(|rest| rest.split(';').next());
        Some(match (file, request.results().len(), request.api) {
            _ if request.tools().is_empty() || prompt.starts_with("Generate a") => return None,
            (None, 0, _) => Answer::shell(request, "echo $((6 * 7))found"),
            (None, ..) => {
                Answer::say(format!("{}midway\n{filler}The end.", &filler[..filler.len() / 4]))
            }
            (Some(file), 0, Api::Messages) => {
                Answer::call(request, "Read", json!({"file_path": file, "limit": 1000}))
            }
            (Some(file), 0, Api::Responses) => {
                Answer::shell(request, &format!("grep midway {file}"))
            }
            (Some(file), 0, Api::Chat) => {
                let tool = if request.tools().contains(&"read".into()) { "read" } else { "Read" };
                Answer::call(request, tool, json!({"path": file}))
            }
            _ => Answer::say("Taken over."),
        })
    });
    let first = open_unasking(&bench, source);
    ask(&bench, &first, "topic: apricot");
    until("the reply in the log", || ids(&bench, &["midway"]).len() == 1);

    let second = bench.run(&["pane", "continue", &first, "--agent", route]);
    let request = bench.model().wait_for(|request| {
        request.prompt().contains("Take over") && !request.results().is_empty()
    });
    let prompt = request.prompt();
    for wanted in ["<user>\ntopic: apricot\n</user>", "6 * 7", "42found", "The end."] {
        assert!(prompt.contains(wanted), "{wanted} in {}", &prompt[..2000]);
    }
    assert_eq!(prompt.matches("<agent>").count(), 1);
    assert!(!prompt.contains("midway"));
    assert!(request.results()[0].contains("midway"), "{:?}", request.results());
    assert_eq!(request.model(), "m2");
    bench.expect(&second, "state", "done");

    let [first, second] = [first, second].map(|pane| bench.pane(&pane));
    assert_eq!([&first["tab"], &first["cwd"]], [&second["tab"], &second["cwd"]]);
    assert_eq!([&first["agent"], &second["agent"]], [source, agent]);
    assert!(first["pid"].is_u64() && !second["command"].to_string().contains("apricot"));
    assert_eq!(fs::read_dir(bench.project()).unwrap().count(), 0);
}

/// Writes one of Pi's logs under `home`: a prompt, and an answer of 1,000 tokens in and 200 out.
fn write_log(bench: &Workbench, home: &str, id: &str, directory: &Path, at: &str, said: [&str; 2]) {
    let usage = json!({"input": 400, "cacheRead": 600, "output": 200, "cost": {"total": 0}});
    let answer = json!({
        "role": "assistant", "content": [{"type": "text", "text": said[1]}],
        "provider": "mock", "model": id, "usage": usage,
    });
    let entries = [
        json!({"type": "session", "version": 3, "id": id, "cwd": directory}),
        json!({"id": "a", "parentId": null, "message": {"role": "user", "content": said[0]}}),
        json!({"id": id, "parentId": "a", "timestamp": at, "message": answer}),
    ];
    let folder = directory.to_str().unwrap().replace('/', "-");
    let lines = entries.map(|entry| format!("{entry}\n")).concat();
    bench.write(format!("{home}/sessions/-{folder}--/0_{id}.jsonl"), lines + "{\"half");
}

const HOME: &str = "home/.pi/agent";
const NEW_YEAR: &str = "2026-01-01T02:00:00Z";
/// Says what it was started with, and stays.
const STAND_IN: &str = "#!/bin/sh\nshift $(($# - 2))\necho \"$* $PI_CODING_AGENT_DIR\"\nexec cat\n";

#[test]
fn the_list_follows_the_project_and_the_home_that_an_agent_would_have() {
    let mut bench = in_git(Workbench::new());
    bench.script("pi", STAND_IN);
    bench.run(&["pane", "new", "--worktree", "w"]);
    let worktree = only_worktree(&bench);
    write_log(&bench, HOME, "apart", &worktree, NEW_YEAR, ["In a worktree", "ok"]);
    write_log(&bench, HOME, "other", &bench.root().join("project-2"), NEW_YEAR, ["No", "ok"]);
    write_log(&bench, "moved", "moved", &bench.project(), NEW_YEAR, ["Moved", "ok"]);
    assert_eq!(ids(&bench, &[]), ["apart"]);

    bench.run(&["pane", "close", "2"]);
    bench.run(&["worktree", "remove", "w", "--force"]);
    assert_eq!(ids(&bench, &[]), ["apart"]);
    assert_eq!(bench.json(&["usage"])[0]["project"], json!(bench.project()));
    assert!(bench.fail(&["conversation", "resume", "apart"]).contains("there is no directory"));
    assert!(bench.fail(&["conversation", "resume", "moved"]).contains("no conversation"));

    let moved = bench.root().join("moved");
    bench.set("PI_CODING_AGENT_DIR", &moved);
    assert_eq!(ids(&bench, &[]), ["moved"]);
    let pane = bench.run(&["conversation", "resume", "moved"]);
    bench.see(&pane, &format!("--session-id moved {}", moved.display()));

    bench.run(&["agent", "separate", "on"]);
    assert!(ids(&bench, &[]).is_empty());
    assert_eq!(bench.json(&["usage"]).len(), 3);
}

#[test]
fn usage_has_local_days_and_no_cost_but_what_is_known() {
    let mut bench = Workbench::new();
    assert!(bench.json(&["usage"]).is_empty());
    write_log(&bench, HOME, "free", &bench.project(), NEW_YEAR, ["a", "b"]);
    write_log(&bench, HOME, "paid", &bench.project(), NEW_YEAR, ["a", "b"]);
    bench.configure("[prices]\n'mock/paid' = { input = 1000, output = 3000, cache_read = 0 }");
    bench.set("TZ", "EST5");
    let row = |model: &str, cost: Value| {
        json!({
            "day": "2025-12-31", "agent": "pi", "model": model, "project": bench.project(),
            "input_tokens": 1000, "cached_input_tokens": 600, "output_tokens": 200,
            "cost": cost, "known_cost": cost,
        })
    };
    assert_eq!(
        bench.json(&["usage"]),
        [row("mock/free", Value::Null), row("mock/paid", json!(1.0))]
    );
    assert!(bench.run(&["usage"]).ends_with("$1.00 + unknown"));
    assert!(bench.json(&["usage", "--days", "1"]).is_empty());
    assert!(bench.json(&["session", "list"]).is_empty());
}

#[test]
fn history_usage_and_continuing_work_by_keys() {
    let bench = Workbench::new();
    bench.script("pi", STAND_IN);
    bench.script("codex", "#!/bin/sh\necho the successor\nexec cat\n");
    let now =
        time::OffsetDateTime::now_utc().format(&time::format_description::well_known::Rfc3339);
    let (project, now) = (bench.project(), now.unwrap());
    write_log(
        &bench,
        HOME,
        "one",
        &project,
        &now,
        ["Fix the \x1b[2Jlogin", "It was the quux key."],
    );
    write_log(&bench, HOME, "two", &project, &now, ["Add a test", "Done."]);
    let screen = bench.attach();

    screen.prefix("M");
    screen.see("2.0k in");
    screen.see("cost unknown");
    screen.send("\x03");
    screen.lose("Usage");

    screen.prefix("H");
    screen.see("Add a test");
    screen.enter("quux");
    screen.see("It was the quux key.");
    screen.lose("Add a test");
    screen.send("\r");
    screen.see("--session-id one");

    screen.prefix("H");
    screen.see("pane 2");
    screen.enter("login");
    screen.lose("Conversations");
    assert_eq!(bench.panes().len(), 2);

    screen.prefix(">");
    screen.enter("another agent");
    screen.see("Continue with");
    screen.see("its default model");
    screen.enter("codex");
    screen.see("the successor");

    assert!(bench.fail(&["pane", "continue", "1", "--agent", "codex"]).contains("no conversation"));
    for (route, cause) in [("kimi", "not installed"), ("aider", "only between")] {
        assert!(bench.fail(&["pane", "continue", "2", "--agent", route]).contains(cause));
    }
    assert_eq!(bench.panes().len(), 3);
}
