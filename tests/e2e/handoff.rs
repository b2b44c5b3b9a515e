//! Hand-offs, with the real CLIs as executors.

use std::time::Instant;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Workbench, eventually, is_running, signal, until};
use crate::worktrees::{git, in_git, only_worktree};

fn with_agents() -> Workbench {
    Workbench::within(Sandbox::new().with_agents())
}

#[track_caller]
fn hand_off(bench: &Workbench, goal: &str, options: &[&str]) -> String {
    bench.run(&[&["handoff", "new", goal, "--criteria", "It greets"], options].concat())
}

#[track_caller]
fn show(bench: &Workbench, id: &str) -> Value {
    serde_json::from_str(&bench.run(&["handoff", "show", id, "--json"])).unwrap()
}

/// Waits for the run, the check and the acceptance.
#[track_caller]
fn expect(bench: &Workbench, id: &str, facts: [&str; 3]) -> Value {
    eventually(|| {
        let shown = show(bench, id);
        let now = json!([shown["run"], shown["check"], shown["acceptance"]]);
        if now == json!(facts) { Ok(shown) } else { Err(shown.to_string()) }
    })
}

#[test]
fn bad_input_is_refused_and_a_missing_agent_is_named() {
    let bench = in_git(Workbench::new());
    let new = |options: &[&str]| bench.fail(&[&["handoff", "new"], options].concat());
    assert!(new(&["goal", "--agent", "pi"]).contains("--criteria"));
    assert!(new(&[" ", "--criteria", "c", "--agent", "pi"]).contains("goal cannot be empty"));
    assert!(new(&["goal", "--criteria", "c", "--agent", "nobody"]).contains("nobody"));
    assert!(new(&["goal", "--criteria", "c", "--pane", "1"]).contains("runs no agent"));
    assert!(new(&["--group", "auth", "--agent", "pi"]).contains("auth"));
    assert!(bench.fail(&["handoff", "accept", "1"]).contains("no hand-off 1"));

    assert!(new(&["goal", "--criteria", "c", "--agent", "pi"]).contains("hand-off 1 failed"));
    expect(&bench, "1", ["failed", "none", "pending"]);
    assert!(bench.fail(&["worktree", "accept", "handoff-1"]).contains("use the hand-off"));
    bench.run(&["handoff", "discard", "1"]);
    expect(&bench, "1", ["failed", "none", "discarded"]);
    assert_eq!(git(&bench, &["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[test]
fn a_closed_hand_off_is_deleted_for_good_and_its_id_is_not_used_again() {
    let bench = in_git(Workbench::new());
    let new = || bench.fail(&["handoff", "new", "goal", "--criteria", "c", "--agent", "pi"]);
    new();
    assert!(bench.fail(&["handoff", "delete", "1"]).contains("still open"));
    bench.run(&["handoff", "discard", "1"]);
    let screen = bench.attach();
    screen.palette("handoff open 1");
    screen.see("x delete");
    screen.send("x");
    screen.see("Delete hand-off 1");
    screen.send("y");
    screen.lose("hand-off");
    bench.run(&["session", "kill"]);
    assert!(
        bench.json(&["handoff", "list"]).is_empty() && bench.json(&["task", "list"]).is_empty()
    );
    assert!(new().contains("hand-off 2 failed"));
}

#[test]
fn a_setup_command_that_fails_or_is_stopped_starts_no_agent() {
    let bench = in_git(Workbench::new());
    bench.configure("[worktree]\nsetup = 'test -e tried || { touch tried; echo no-net; exit 3; }; echo $$ > ~/pid; sleep 99'");
    let refusal = bench.fail(&["handoff", "new", "goal", "--criteria", "c", "--agent", "pi"]);
    assert!(refusal.contains("setup command failed: exit status 3"), "{refusal}");
    assert_eq!(show(&bench, "1")["check_output"], "no-net");
    std::thread::scope(|scope| {
        let rework = scope.spawn(|| bench.fail(&["handoff", "rework", "1", "again"]));
        let pid = bench.wait_for_file("home/pid").parse().unwrap();
        assert!(bench.fail(&["worktree", "remove", "handoff-1", "--force"]).contains("stop it"));
        bench.run(&["handoff", "stop", "1"]);
        assert!(rework.join().unwrap().contains("was stopped") && !is_running(pid));
    });
    assert_eq!(bench.run(&["task", "list"]), "");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn by_keys_a_failed_check_goes_back_and_another_executor_reworks_it() {
    let bench = in_git(with_agents());
    bench.configure("default_route = 'pi'\n[handoff]\ncheck_returns = 1");
    bench.write("project/draft.txt", "mine\n");
    let index = std::fs::read(bench.project().join(".git/index")).unwrap();
    let screen = bench.attach();
    screen.prefix("h");
    screen.enter("New hand");
    screen.see("Criteria");
    screen.send("Greet @@sh cat draft.txt > hello.txt@@ @@say First try@@\tIt says hello\t");
    screen.enter("grep hello hello.txt || { echo no-greeting; exit 4; }");
    screen.see("Check ✗ failed");
    assert_eq!(
        expect(&bench, "1", ["succeeded", "failed", "pending"])["attempts"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let returned = bench.model().wait_for(|request| request.prompt().contains("exit status 4"));
    assert!(returned.prompt().contains("no-greeting") && returned.mentions("First try"));
    assert!(!bench.project().join("hello.txt").exists());

    screen.send("2");
    screen.see("+mine");
    screen.enter("Gc@@sh echo hello > hello.txt@@ @@say Mended@@");
    screen.send("a");
    screen.see("Your notes are not sent");
    screen.send("n");
    screen.lose("Your notes are not sent");
    screen.send("r");
    screen.see("Notes to pi");
    let offered = || screen.rows().into_iter().find(|row| row.contains("Notes to "));
    until("codex to be offered", || {
        let (before, began) = (offered(), Instant::now());
        screen.send("\t");
        // Tab changes nothing until another agent has been found.
        until("the next executor", || offered() != before || began.elapsed().as_secs() >= 5);
        screen.text().contains("Notes to codex")
    });
    screen.send("\r");
    screen.see("Check ✓ passed");
    screen.see("Mended");
    let reworked = bench.model().wait_for(|request| request.prompt().contains("hello.txt:1"));
    assert!(reworked.prompt().contains("It says hello"));
    assert_eq!(show(&bench, "1")["executor"], "codex");

    screen.send("2");
    screen.see("+hello");
    screen.send("a");
    screen.see("Merge 1 file");
    screen.send("y");
    screen.see("Merged 1 file");
    expect(&bench, "1", ["succeeded", "passed", "accepted"]);
    assert_eq!(bench.read("project/hello.txt"), "hello\n");
    assert_eq!(std::fs::read(bench.project().join(".git/index")).unwrap(), index);
    assert_eq!(bench.run(&["worktree", "list"]), "");
    assert_eq!(git(&bench, &["log", "--all", "--format=%s"]), "Start");
    assert!(bench.run(&["handoff", "diff", "1"]).ends_with("+hello"));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_check_is_confined_a_conflict_changes_nothing_and_discarding_keeps_the_branch() {
    crate::support::means::needs_confinement();
    let bench = in_git(with_agents());
    // The checkout's path leads to the worktree.
    let check = format!("echo x > out.log && touch {}/escaped", bench.project().display());
    let id = hand_off(
        &bench,
        "@@sh echo theirs | tee greeting.txt other.txt@@",
        &["--agent", "claude", "--check", &check],
    );
    expect(&bench, &id, ["succeeded", "passed", "pending"]);
    assert!(!bench.project().join("escaped").exists());
    bench.run(&["task", "send", "1", "@@say Checked twice@@"]);
    until("the follow-up's report", || show(&bench, &id)["report"] == "Checked twice");
    until("its check", || show(&bench, &id)["check"] != "running");
    bench.write("project/greeting.txt", "ours\n");
    assert!(bench.fail(&["handoff", "accept", &id]).contains("conflicts in greeting.txt"));
    assert_eq!(git(&bench, &["status", "--porcelain"]), " M greeting.txt");
    assert_eq!(bench.read("project/greeting.txt"), "ours\n");

    let path = only_worktree(&bench);
    let refusal = bench.fail(&["handoff", "discard", &id]);
    assert!(
        refusal.contains("out.log") && refusal.contains("Unmerged") && path.exists(),
        "{refusal}"
    );
    bench.run(&["handoff", "discard", &id, "--force"]);
    assert!(!path.exists());
    assert_eq!(git(&bench, &["show", "superterm/handoff-1:other.txt"]), "theirs");
    assert!(bench.fail(&["handoff", "accept", &id]).contains("is discarded"));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn outside_git_and_with_a_live_pane_the_work_happens_in_place() {
    let bench = with_agents();
    let new = [
        "handoff",
        "new",
        "@@write a.txt hi@@",
        "--criteria",
        "c",
        "--agent",
        "pi",
        "--check",
        "test -e a.txt",
    ];
    assert!(String::from_utf8(bench.output(&new, b"").stderr).unwrap().contains("in place"));
    assert!(bench.fail(&["handoff", "diff", "1"]).contains("outside git"));
    bench.run(&["handoff", "accept", "1"]);
    expect(&bench, "1", ["succeeded", "passed", "accepted"]);

    let bench = in_git(bench);
    bench.write("project/draft.txt", "mine\n");
    let pane = bench.run(&["pane", "new", "--agent", "pi"]);
    bench.model().answer_with(|request| {
        let is_due = request.prompt().contains("The check failed") && request.results().is_empty();
        is_due.then(|| Answer::shell(request, "echo live > b.txt; superterm handoff accept 2"))
    });
    let id = hand_off(&bench, "Make b", &["--pane", &pane, "--check", "test -e b.txt"]);
    assert_eq!(expect(&bench, &id, ["succeeded", "passed", "pending"])["branch"], Value::Null);
    bench.model().wait_for(|request| request.mentions("only you can accept"));
    let diff = bench.run(&["handoff", "diff", &id]);
    assert!(diff.contains("+live") && !diff.contains("mine"), "{diff}");
    bench.run(&["handoff", "discard", &id]);
    assert_eq!(bench.read("project/b.txt"), "live\n");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn each_executors_conversation_goes_on_in_a_pane() {
    let bench = in_git(with_agents());
    for agent in ["claude", "codex", "kimi", "pi"] {
        let id = hand_off(&bench, &format!("@@say word-of-{agent}@@"), &["--agent", agent]);
        let directory = show(&bench, &id)["directory"].as_str().unwrap().to_owned();
        bench.trust(directory.as_ref());
        let pane = bench.run(&["handoff", "pane", &id]);
        bench.see(&pane, &format!("word-of-{agent}"));
        assert_eq!(bench.pane(&pane)["cwd"], directory);
        assert_eq!(bench.run(&["handoff", "pane", &id]), pane);
        let question = format!("Go on, {agent}");
        bench.run(&["pane", "ask", &pane, &question, "--timeout", "60"]);
        let asked =
            bench.model().wait_for(|it| it.prompt().contains(&question) && !it.tools().is_empty());
        assert!(asked.mentions(&format!("word-of-{agent}")));
        if agent == "kimi" {
            // Its run approved everything, which only confinement made safe.
            bench.enter(&pane, "@@sh touch unasked@@");
            bench.expect(&pane, "state", "blocked");
        }
        bench.run(&["pane", "close", &pane]);
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn after_a_crash_in_mid_run_the_work_is_whole_and_nothing_reruns() {
    let bench = in_git(with_agents());
    bench.run(&["session", "start"]);
    std::thread::scope(|scope| {
        let goal = "@@write half.txt done@@ @@hold never@@";
        let new = ["handoff", "new", goal, "--criteria", "c", "--agent", "pi", "--check", "true"];
        let bench = &bench;
        scope.spawn(move || bench.fail(&new));
        bench.model().wait_for(|request| !request.results().is_empty());
        expect(bench, "1", ["running", "pending", "pending"]);
        let server = bench.server_pid();
        signal(server, Signal::KILL);
        until("the server's end", || !is_running(server));
    });
    let asked = bench.model().requests().len();
    expect(&bench, "1", ["interrupted", "pending", "pending"]);
    assert!(bench.run(&["handoff", "diff", "1"]).contains("+done"));
    assert_eq!(bench.model().requests().len(), asked);
    bench.model().release("never");
    bench.run(&["handoff", "rework", "1", "Go on"]);
    bench.run(&["handoff", "accept", "1"]);
    expect(&bench, "1", ["succeeded", "passed", "accepted"]);
    assert_eq!(bench.read("project/half.txt"), "done");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn an_approval_is_answered_in_the_view_and_git_needs_no_name() {
    let bench = in_git(with_agents());
    bench.write("home/.gitconfig", "");
    bench.configure("default_route = 'pi'");
    let screen = bench.attach();
    screen.prefix("h");
    screen.enter("New hand");
    screen.see("Criteria");
    let outside = bench.root().join("outside");
    screen.enter(&format!("@@write {} hi@@ @@write inside hi@@\tIt greets\t", outside.display()));
    screen.see("C-y allow");
    screen.send("1");
    screen.see("see what asks");
    screen.send("\x19");
    screen.see("C-y allow");
    assert!(!outside.exists());
    screen.send("\x19");
    expect(&bench, "1", ["succeeded", "none", "pending"]);
    assert!(outside.exists());
    assert_eq!(git(&bench, &["log", "-1", "--format=%an", "superterm/handoff-1"]), "superterm");
}
