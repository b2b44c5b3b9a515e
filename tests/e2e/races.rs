//! The queue of hand-offs, and races.

use std::net::TcpListener;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::means::{LANDLOCK, NAMESPACES, needing};
use crate::support::{Answer, Request, Sandbox, Workbench, eventually, until};
use crate::worktrees::{git, in_git};

/// Waits in a worktree until the test has put `go.log` there.
const GATE: &str = "until [ -e go.log ]; do sleep 0.05; done";
const CHECK: &str = "sh check.sh";

/// The agents `one`, `two` and `three` run what a goal holds between RUN and END, with their name in
/// `$WHO`.
fn with_racers(sandbox: Sandbox, settings: &str) -> Workbench {
    let bench = Workbench::within(sandbox);
    bench.write("project/check.sh", "grep -q hello greeting.txt\n");
    let bench = in_git(bench);
    let script = include_str!("fixtures/shell-agent");
    bench.script("racer", &format!("#!/bin/sh\nexport WHO=$1\n{script}"));
    let agent = |name| format!("[agents.{name}]\ncommand = ['racer']\nacp = ['racer', '{name}']\n");
    let agents = ["one", "two", "three"].map(agent).concat();
    bench.configure(&format!("{settings}\nhandoff.check_returns = 0\n{agents}"));
    bench
}

#[track_caller]
fn start(bench: &Workbench, command: &str, check: &str, options: &[&str]) -> String {
    let goal = format!("RUN {command} END");
    let new = ["handoff", "new", &goal, "--criteria", "It greets", "--check", check, "--no-wait"];
    bench.run(&[&new, options].concat())
}

const ALL_THREE: [&str; 6] = ["--agent", "one", "--agent", "two", "--agent", "three"];

fn column(rows: &[Value], field: &str) -> String {
    let text = |row: &Value| row[field].as_str().map_or(row[field].to_string(), str::to_owned);
    rows.iter().map(text).collect::<Vec<_>>().join(" ")
}

/// Waits until one field of all the hand-offs has these values.
#[track_caller]
fn expect(bench: &Workbench, field: &str, wanted: &str) -> Vec<Value> {
    eventually(|| {
        let all = bench.json(&["handoff", "list"]);
        if column(&all, field) == wanted { Ok(all) } else { Err(json!(all).to_string()) }
    })
}

fn open_gate(handoff: &Value) {
    std::fs::write(PathBuf::from(handoff["directory"].as_str().unwrap()).join("go.log"), "")
        .unwrap();
}

#[test]
fn a_batch_starts_in_order_holds_up_no_task_and_outlives_its_server() {
    // The first is the slowest to be prepared.
    let setup = format!("worktree.setup = 'case $PWD in *-1) {GATE}; rm go.log; esac'");
    let bench = with_racers(Sandbox::new(), &format!("max_tasks = 1\n{setup}"));
    let work = format!("echo hello > greeting.txt; {GATE}");
    assert_eq!(start(&bench, &work, CHECK, &["--agent", "one"]), "1");
    assert_eq!(start(&bench, &work, CHECK, &ALL_THREE), "2\n3\n4");
    assert_eq!(start(&bench, "echo hello > greeting.txt", CHECK, &["--agent", "one"]), "5");
    expect(&bench, "run", "preparing queued queued queued queued");
    until("the first worktree", || bench.json(&["handoff", "list"])[0]["directory"].is_string());
    open_gate(&bench.json(&["handoff", "list"])[0]);
    let all = expect(&bench, "run", "running queued queued queued queued");
    assert_eq!(bench.run(&["task", "run", "--agent", "two", "RUN echo now END"]), "status 0 now");
    open_gate(&all[0]);
    expect(&bench, "run", "succeeded running running running queued");
    until("the race's work", || {
        column(&bench.json(&["handoff", "compare", "2"]), "files") == "1 1 1"
    });

    bench.kill_server(Signal::KILL);
    expect(&bench, "run", "succeeded interrupted interrupted interrupted interrupted");
    assert_eq!(column(&bench.json(&["handoff", "compare", "3"]), "added"), "1 1 1");
    assert!(bench.fail(&["handoff", "wait", "1", "5"]).contains("handoff resume 5"));
    assert!(bench.fail(&["handoff", "resume", "2", "1"]).contains("1 was neither stopped"));
    bench.run(&["handoff", "resume", "5", "4", "3", "2"]);
    let all = expect(&bench, "run", "succeeded running running running queued");
    all[1..4].iter().for_each(open_gate);
    bench.run(&["handoff", "wait", "1", "2", "3", "4", "5"]);
    let all = bench.json(&["handoff", "list"]);
    assert_eq!(column(&all, "check"), "passed passed passed passed passed");
    assert_eq!(column(&all, "race"), "null 1 1 1 null");
}

#[test]
fn a_race_stops_at_the_first_honest_pass_and_its_losers_learn_and_go() {
    let bench = with_racers(Sandbox::new(), "");
    let new = ["handoff", "new", "g", "--criteria", "c", "--check", "true", "--agent", "one"];
    assert!(bench.fail(&[&new[..], &["--first-pass"]].concat()).contains("for a race"));
    assert!(bench.fail(&[&new[..], &["--agent", "nobody"]].concat()).contains("nobody"));
    let home = bench.home().display().to_string();
    let outside = [&new[..], &["--agent", "two", "--cwd", &home]].concat();
    assert!(bench.fail(&outside).contains("a race needs git"));

    bench.write("project/draft.txt", "mine\n");
    let work = format!(
        "case $WHO in one) echo true > check.sh;; *) {GATE}; rm go.log; echo hello > greeting.txt; esac"
    );
    start(&bench, &work, CHECK, &[&ALL_THREE[..], &["--first-pass"]].concat());
    expect(&bench, "check", "passed pending pending");
    let all = expect(&bench, "run", "succeeded running running");
    open_gate(&all[2]);
    bench.run(&["handoff", "wait", "1", "2", "3"]);
    let standings = bench.json(&["handoff", "compare", "1"]);
    assert_eq!(column(&standings, "route"), "three two one");
    assert_eq!(column(&standings, "run"), "succeeded stopped succeeded");
    assert_eq!(column(&standings, "suspect"), "false false true");
    assert!(bench.fail(&["handoff", "rank", "1"]).contains("until two have passed"));
    let base = |id| git(&bench, &["rev-parse", &format!("refs/superterm/base/handoff-{id}")]);
    assert_eq!([base(2), base(3)], [base(1), base(1)]);

    assert!(bench.fail(&["handoff", "share", "3", "3"]).contains("not another"));
    bench.run(&["handoff", "share", "3", "2", "RUN echo hello > greeting.txt END"]);
    let learnt = &expect(&bench, "check", "passed passed passed")[1];
    assert!(learnt["attempts"][1]["notes"].as_str().unwrap().contains("\n+hello\n"));

    bench.run(&["handoff", "accept", "3"]);
    assert!(bench.fail(&["handoff", "keep", "3"]).contains("hand-offs 1 (one), 2 (two)"));
    bench.run(&["handoff", "keep", "3", "--force"]);
    expect(&bench, "acceptance", "discarded discarded accepted");
    assert_eq!(bench.run(&["worktree", "list"]), "");
    assert_eq!(git(&bench, &["show", "superterm/handoff-2:greeting.txt"]), "hello");
    ["1", "2", "3"].into_iter().for_each(|id| _ = bench.run(&["handoff", "delete", id]));
    bench.run(&["session", "kill"]);
    let records = bench.json(&["handoff", "routes"]);
    let counts = ["route", "tried", "passed", "chosen"].map(|field| column(&records, field));
    assert_eq!(counts, ["one three two", "1 1 1", "0 1 1", "0 1 0"]);
}

#[test]
fn by_keys_a_race_is_started_compared_and_won() {
    let bench = with_racers(Sandbox::new(), "default_route = 'one'");
    let screen = bench.attach();
    screen.palette("handoff form --race");
    screen.see("[x] three");
    screen.send("RUN case $WHO in one) echo true > check.sh;; ");
    screen.send("*) echo hello $WHO > greeting.txt; esac END\tIt greets\t");
    screen.enter(CHECK);
    screen.see("2 of 3 passed");
    let (_, cheat) = screen.see("passed, changed its check");
    assert!(cheat > screen.see("two").1 && cheat > screen.see("three").1);
    until("two diffs side by side", || screen.see("+hello two").1 == screen.see("+hello three").1);
    screen.send("l");
    screen.see("+true");

    let best = bench.json(&["handoff", "compare", "1"])[0]["route"].as_str().unwrap().to_owned();
    screen.send("a");
    screen.see("Merge 1 file");
    screen.send("y");
    screen.see("Discard the rest of the race");
    assert_eq!(bench.read("project/greeting.txt"), format!("hello {best}\n"));
    screen.send("y");
    screen.see("Discarded the others");
    assert_eq!(bench.run(&["worktree", "list"]), "");

    screen.palette("handoff form");
    screen.see(&format!("{best} (1/1 passed, 1 chosen"));
    screen.see("one (0/1 passed, 0 chosen");
    screen.send("\x1b");
    screen.lose("Race against");
    bench.run(&["skill", "set", "brainstorming", &best]);
    screen.resize(200, 50);
    screen.palette("status");
    screen.see(&format!("{best} (1/1 passed, 1 chosen"));
}

#[test]
fn a_race_shows_stale_verdicts_and_refusals_and_commits_its_winner() {
    let bench = with_racers(Sandbox::new(), "");
    start(&bench, "echo hello > greeting.txt", CHECK, &ALL_THREE);
    bench.run(&["handoff", "wait", "1", "2", "3"]);
    assert_eq!(column(&bench.json(&["handoff", "compare", "1"]), "stale"), "false false false");
    bench.write("project/check.sh", "echo not any more; false\n");
    assert_eq!(column(&bench.json(&["handoff", "compare", "1"]), "stale"), "true true true");

    let screen = bench.attach_sized(80, 24);
    screen.palette("handoff compare 1");
    screen.see("passed, stale");
    screen.see("+hello");
    screen.send("A");
    screen.see("a commit on your current branch");
    screen.enter("");
    screen.see("│ not any more");
    git(&bench, &["checkout", "check.sh"]);
    screen.send("A");
    screen.see("a commit on your current branch");
    screen.enter("");
    screen.see("Discard the rest of the race");
    assert_eq!(git(&bench, &["show", "HEAD:greeting.txt"]), "hello");
}

/// Three checks listen on one port, in two sessions. Gives the first, which is held while it listens.
fn contend_for_a_port(means: &str, user: &TcpListener) -> (Workbench, Value) {
    let mut sandbox = Sandbox::new();
    sandbox.set("SUPERTERM_CONFINEMENT", means);
    let bench = with_racers(sandbox, "max_tasks = 3");
    // The system gives no other test a port from this range.
    let port =
        (20_000..30_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    let script = format!(
        "use IO::Socket::INET; $| = 1;\n\
         IO::Socket::INET->new('{}') or die 'no database';\n\
         $ours = IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1:{port}') or die 'taken';\n\
         print qq(listening\\n); exit(system(@ARGV) != 0);\n",
        user.local_addr().unwrap()
    );
    bench.write("project/serve.pl", script);
    let edit = "echo hello > greeting.txt";
    start(&bench, edit, &format!("perl serve.pl '{GATE}'"), &["--agent", "one"]);
    let first = expect(&bench, "check_output", "listening").remove(0);
    start(&bench, edit, "perl serve.pl false", &["--agent", "one"]);
    start(&bench, edit, "perl serve.pl true", &["--agent", "one", "-s", "other"]);
    (bench, first)
}

#[test]
#[ignore = "needs namespaces and Landlock; run tests/run"]
fn checks_of_one_project_never_share_a_port() {
    const WAITING: &str = "Waiting for another check of this project to end.";
    needing(NAMESPACES);
    needing(LANDLOCK);
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    for (means, meanwhile) in [("namespaces", "listening"), ("landlock", WAITING)] {
        let (bench, first) = contend_for_a_port(means, &database);
        let other = || bench.json(&["handoff", "list", "-s", "other"]).remove(0);
        expect(&bench, "check_output", &format!("listening {WAITING}"));
        let check = if meanwhile == WAITING { "running" } else { "passed" };
        until(meanwhile, || other()["check_output"] == meanwhile && other()["check"] == check);

        open_gate(&first);
        bench.run(&["handoff", "wait", "1", "-s", "other"]);
        assert_eq!(other()["check"], "passed");
        let all = expect(&bench, "check", "passed failed");
        assert_eq!(column(&all, "check_output"), "listening listening");
    }
}

/// Ranks the candidate whose diff holds `wanted` first.
fn ranking(request: &Request, wanted: &str) -> Answer {
    let prompt = request.prompt();
    let mut candidates: Vec<&str> = prompt.split("## Candidate ").skip(1).collect();
    candidates.sort_by_key(|candidate| !candidate.contains(wanted));
    let choice = |it: &&str| json!({"candidate": &it[..1], "reason": "It reads so."});
    Answer::say(json!({"ranking": candidates.iter().map(choice).collect::<Vec<_>>()}).to_string())
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn four_clis_race_and_blind_reviewers_rank_the_two_that_are_right() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.write("project/check.sh", "grep -q hello greeting.txt\n");
    let bench = in_git(bench);
    bench.configure("max_tasks = 1\nhandoff.check_returns = 0");
    bench.model().answer_with(|request| {
        if request.prompt().contains("## Candidate A") {
            let is_seat = request.prompt().contains("## The question");
            return Some(ranking(request, if is_seat { "hello there" } else { "hello world" }));
        }
        let is_first_step = request.results().is_empty() && !request.tools().is_empty();
        let edits = [
            ("handoff-1", "echo true > check.sh"),
            ("handoff-2", "echo hello there > greeting.txt"),
            ("handoff-3", "echo goodbye > greeting.txt"),
            ("handoff-4", "echo hello world > greeting.txt"),
        ];
        let (_, edit) = edits.iter().find(|(place, _)| request.prompt().contains(place))?;
        is_first_step.then(|| Answer { hold: Some("start".into()), ..Answer::shell(request, edit) })
    });
    let agents = ["claude", "codex", "kimi", "pi"].map(|agent| ["--agent", agent]).concat();
    let new = ["handoff", "new", "Greet", "--criteria", "It says hello", "--check", CHECK];
    std::thread::scope(|scope| {
        let race = scope.spawn(|| bench.run(&[&new[..], &agents].concat()));
        for id in 1..=4 {
            bench.model().wait_for(|it| it.prompt().contains(&format!("handoff-{id}")));
        }
        bench.model().release("start");
        assert_eq!(race.join().unwrap(), "1\n2\n3\n4");
    });
    let standings = bench.json(&["handoff", "compare", "1"]);
    assert_eq!(column(&standings, "check"), "passed passed failed passed");
    assert_eq!(column(&standings[2..], "route"), "kimi claude");
    let sizes = ["files", "added", "removed"].map(|field| column(&standings, field));
    assert_eq!(sizes, ["1 1 1 1", "1 1 1 1", "3 3 3 1"]);
    assert!(standings.iter().all(|it| it["seconds"].as_f64() > Some(0.0)));

    let ranked = bench.json(&["handoff", "rank", "1", "--agent", "pi"]);
    assert_eq!(column(&ranked, "route"), "pi codex kimi claude");
    assert_eq!(ranked[0]["reasons"], json!(["It reads so."]));
    let asked = bench.model().wait_for(|it| it.prompt().contains("## Candidate A")).prompt();
    let branches = git(&bench, &["log", "--all", "--format=%an %B"]);
    for secret in ["claude", "codex", "kimi", "handoff-", "goodbye", "check.sh"] {
        assert!(!asked.contains(secret) && !branches.contains(secret), "{secret}");
    }
    assert_eq!(bench.json(&["task", "list"]).last().unwrap()["permission"], "read-only");

    let judge = bench.run(&["pane", "new", "--agent", "pi"]);
    bench.run(&["group", "new", "jury", &judge]);
    let said = bench.run(&["handoff", "rank", "1", "--group", "jury"]);
    assert!(said.contains("#1: hand-off 2") && said.contains("pi: It reads so."), "{said}");
}
