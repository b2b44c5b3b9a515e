//! AI tasks, explanations and the agent library.

use rustix::process::Signal;

use crate::support::*;

const CTRL_C: &str = "\x03";
const CTRL_O: &str = "\x0f";

fn with_route(route: &str) -> Workbench {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.configure(&format!("default_route = '{route}'"));
    bench
}

#[track_caller]
fn expect_tasks(bench: &Workbench, expected: &[&str]) {
    eventually(|| {
        let tasks = bench.json(&["task", "list"]);
        let states: Vec<&str> =
            tasks
                .iter()
                .map(|task| {
                    if task["queued"] == true { "queued" } else { task["state"].as_str().unwrap() }
                })
                .collect();
        (states == expected).then_some(()).ok_or_else(|| format!("{expected:?} in {tasks:?}"))
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_task_fixes_a_failing_test_by_keys_and_survives_a_restart() {
    let bench = with_route("claude");
    bench.write("project/add.sh", "echo $(($1 - $2))\n");
    bench.write(
        "project/test.sh",
        "[ $(sh add.sh 2 3) = 5 ] && echo PASSED || { echo FAILED; exit 1; }\n",
    );
    bench.model().answer_with(|request| {
        let results = request.results();
        request.prompt().contains("fix the failing tests").then(|| match results.last() {
            Some(result) if result.contains("PASSED") => {
                Answer::say("## Fixed\nIt **subtracted**.")
            }
            Some(result) if result.contains("FAILED") => {
                Answer::shell(request, "sed -i.old 's/-/+/' add.sh")
            }
            _ => Answer::shell(request, "sh test.sh"),
        })
    });
    let screen = bench.attach_sized(160, 40);
    screen.prefix("i");
    screen.see("claude · workspace in");
    screen.enter("check this project\x1b[13;2uand fix the failing tests");
    screen.see("It subtracted.");
    screen.see("✗ ▸ Bash sh test.sh");
    screen.see("✓ done");
    assert!(bench.command("sh").arg("test.sh").output().unwrap().status.success());
    assert!(!screen.text().contains("PASSED"));
    screen.send("\t\r");
    screen.see("PASSED");

    screen.send("half a thought");
    screen.see("half a thought");
    bench.run(&["tab", "rename", "saved"]);
    let server = bench.server_pid();
    signal(server, Signal::KILL);
    until("the server to go", || !is_running(server));
    let screen = bench.attach_sized(160, 40);
    screen.see("It subtracted.");
    screen.see("half a thought");
    screen.enter(" @@say Still here.@@");
    screen.see("   Still here.");
    assert!(
        bench
            .model()
            .wait_for(|request| request.prompt().contains("half a thought"))
            .mentions("subtracted")
    );
    screen.send("\x1b[A");
    until("the last message, recalled", || screen.text().matches("half a thought").count() == 2);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn reasoning_is_one_line_until_it_is_opened_and_is_only_shown() {
    let bench = with_route("claude");
    bench.model().answer_with(|_| {
        let reasoning = Some(format!("**Sums** {0}\n\nA MEDLAR {0} perhaps.", hostile::HOSTILE));
        Some(Answer { reasoning, ..Answer::say("It is four.") })
    });
    assert_eq!(bench.run(&["task", "run", "two and two"]), "It is four.");
    let screen = bench.attach_sized(80, 24);
    screen.prefix("i");
    screen.see("claude · workspace");
    screen.enter("two and two");
    screen.see("It is four.");
    screen.see("∴ ▸ Reasoning: Sums");
    assert!(!screen.text().contains("MEDLAR"));
    println!("{}", screen.text());
    screen.send("\t\r");
    screen.see("A MEDLAR");
    screen.see(hostile::DISARMED);
    println!("{}", screen.text());
    screen.send("\r");
    screen.lose("MEDLAR");
    hostile::expect_inert(&screen.output());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn tasks_past_the_limit_wait_and_can_be_steered_and_stopped() {
    let bench = with_route("pi");
    let screen = bench.attach_sized(160, 40);
    for number in 1..=3 {
        screen.prefix("c");
        screen.prefix("i");
        screen
            .enter(&format!("job {number} @@hold job{number}@@ @@sh true@@ @@say end {number}@@"));
    }
    screen.see("queued #1");
    screen.see("tasks 2/2 +1 queued");
    bench.model().wait_for(|request| request.prompt().contains("job 1"));
    bench.model().wait_for(|request| request.prompt().contains("job 2"));
    assert!(!bench.model().requests().iter().any(|request| request.mentions("job 3")));

    screen.prefix("2");
    screen.enter("and use tabs");
    screen.see("› and use tabs");
    screen.prefix("3");
    screen.send(CTRL_C);
    screen.see("Stopped.");
    expect_tasks(&bench, &["working", "idle", "working"]);
    bench.model().release("job1");
    bench.model().wait_for(|request| request.mentions("job 1") && request.mentions("and use tabs"));
    screen.see("1 finished");
    screen.prefix("u");
    screen.see("job 1");
    screen.lose("finished");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn approvals_are_answered_in_the_view_and_denied_in_a_script() {
    let bench = with_route("pi");
    let outside = bench.root().join("outside");
    let message = format!("@@write {} hello@@", outside.display());
    let output = bench.output(&["task", "run", "-"], message.as_bytes());
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("denied, with nobody to ask")
            && output.stdout == b"ok\n"
    );

    let screen = bench.attach_sized(160, 40);
    screen.prefix("i");
    for (key, verdict) in [("\x0e", "Denied:"), ("\x19", "Allowed:")] {
        assert!(!outside.exists());
        screen.enter(&message);
        screen.see("needs approval");
        screen.send(key);
        screen.see(verdict);
        expect_tasks(&bench, &["done", "done"]);
    }
    assert_eq!(bench.read(&outside).trim(), "hello");

    screen.send(CTRL_O);
    screen.enter("read-only");
    screen.see(" · read-only");
    screen.send("\x12");
    screen.enter("pi:mock/m2");
    screen.enter("last @@write inside no@@");
    let request = bench
        .model()
        .wait_for(|request| request.prompt().contains("last") && !request.results().is_empty());
    assert!(
        request.model() == "m2"
            && request.mentions("hello")
            && !bench.project().join("inside").exists()
    );
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn task_run_prints_the_reply_or_the_cause() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    assert_eq!(bench.run(&["task", "run", "@@say by default@@"]), "by default");
    let large = format!("@@say large@@ {}", "word ".repeat(200_000));
    let output = bench.output(
        &["task", "run", "--agent", "pi", "--model", "mock/m2", "--permission", "read-only", "-"],
        large.as_bytes(),
    );
    assert_eq!(output.stdout, b"large\n");
    assert_eq!(bench.model().wait_for(|request| request.prompt().len() > 1_000_000).model(), "m2");
    assert!(
        bench
            .fail(&["task", "run", "--agent", "codex", "@@status 401@@"])
            .starts_with("superterm: login: ")
    );
    let too_large = bench.output(&["task", "run", "--agent", "pi", "-"], &vec![b'x'; 5 << 20]);
    assert!(String::from_utf8_lossy(&too_large.stderr).contains("the most is 4 MiB"));

    let mut script = bench
        .command(BINARY)
        .args(["task", "run", "--agent", "pi", "@@hold never@@"])
        .spawn()
        .unwrap();
    bench.model().wait_for(|request| request.prompt().contains("never"));
    script.kill().unwrap();
    script.wait().unwrap();
    expect_tasks(&bench, &["done", "done", "error", "idle"]);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_failed_command_is_previewed_explained_and_its_fix_is_not_run() {
    let bench = with_route("pi");
    bench
        .model()
        .answer_with(|_| Some(Answer::say("Make it:\n```sh\ntouch missing\nls missing\n```")));
    let screen = bench.attach_sized(160, 40);
    screen.enter("ls missing");
    screen.see("exit ");
    screen.prefix("e");
    screen.enter("fix");
    screen.see("Nothing is sent until you press Enter.");
    screen.see("› Suggest a fix");
    screen.see("   $ ls missing");
    screen.see("read-only");
    assert!(bench.model().requests().is_empty());
    screen.send("\r");
    screen.see("put on prompt");
    assert!(bench.model().requests()[0].prompt().contains("No such file"));
    screen.send("\x10\r");
    bench.see("1", "touch missing\nls missing");
    bench.expect("1", "focused", true);
    assert!(!bench.project().join("missing").exists());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_selection_goes_to_an_agent_pane_after_a_look() {
    let bench = with_route("pi");
    let screen = bench.attach_sized(160, 40);
    bench.run(&["pane", "new", "--agent", "pi", "--no-focus"]);
    bench.expect("pi", "state", "idle");
    screen.enter("echo picked-$((6 * 7)) left-$((2 * 4))");
    let (col, row) = screen.see("picked-42");
    screen.drag((col, row), (col + 8, row));
    screen.prefix("e");
    screen.enter("send");
    screen.see("‹ 2 pi ›");
    screen.send("\r");
    assert!(
        !bench
            .model()
            .wait_for(|request| request.prompt().contains("picked-42"))
            .mentions("left-8")
    );
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_library_and_agent_list_tell_what_is_known_without_calling_a_model() {
    let bench = with_route("pi");
    let agents = bench.json(&["agent", "list"]);
    let agent = |name: &str| agents.iter().find(|agent| agent["name"] == name).unwrap().clone();
    assert_eq!(
        (agent("pi")["version"].clone(), agent("pi")["login"].clone()),
        ("1.11.0".into(), "yes".into())
    );
    assert_eq!(
        (agent("amp")["installed"].clone(), agent("amp")["login"].clone()),
        (false.into(), "unknown".into())
    );

    let screen = bench.attach();
    screen.prefix("A");
    screen.see("Claude Code    2.1.358");
    screen.send("PI");
    screen.see("mock/m2");
    screen.see("Last run  unknown");
    assert!(!screen.text().contains("Copilot"));
    screen.send("\t");
    screen.see("Copilot");
    assert!(bench.model().requests().is_empty());
}

#[test]
fn a_message_waits_for_a_stalled_cli_to_go_and_then_gets_a_new_one() {
    let bench = Workbench::new();
    // Silent until interrupted, and slow to exit after that.
    bench.script(
        "claude",
        r#"#!/bin/sh
echo '{"type":"system","subtype":"init","session_id":"s"}'
while read -r line; do case $line in
    *get_settings*) echo '{"type":"control_response","response":{"request_id":"get_settings","response":{"sources":[]}}}' ;;
    *interrupt*) echo '{"type":"result","terminal_reason":"aborted"}'; exec sleep 60 ;;
    *again*) echo '{"type":"result","subtype":"success","is_error":false,"result":"ok"}' ;;
esac; done"#,
    );
    bench.configure("default_route = 'claude'\nstall_seconds = 8");
    bench.run(&["session", "start"]);
    bench.run(&["task", "open"]);
    bench.run(&["task", "send", "1", "first"]);
    expect_tasks(&bench, &["error"]);
    bench.run(&["task", "send", "1", "again"]);
    expect_tasks(&bench, &["done"]);
}

#[test]
fn a_project_can_have_its_own_agent_config_outside_its_tree() {
    let bench = Workbench::new();
    let home_in_new_pane = || {
        let id = bench.run(&["pane", "new", "--", "sh", "-c", "echo \"[$CODEX_HOME]\"; cat"]);
        bench.see(&id, "]").trim().to_owned()
    };
    bench.run(&["agent", "separate", "on"]);
    assert!(home_in_new_pane().starts_with(&format!("[{}/", bench.home().display())));
    bench.run(&["agent", "separate", "off"]);
    assert_eq!(home_in_new_pane(), "[]");
    assert_eq!(std::fs::read_dir(bench.project()).unwrap().count(), 0);
}

#[test]
fn with_no_agent_the_view_says_how_to_get_one_and_each_terminal_keeps_its_draft() {
    let bench = Workbench::new();
    let screen = bench.attach_sized(160, 40);
    screen.prefix("i");
    screen.see("No agent is installed.");
    screen.see("npm install -g @openai/codex");
    screen.send("\x1b[200~first\rdraft\x1b[201~");
    bench.write("project/chosen/file", "");
    bench.run(&["task", "set", "1", "--cwd", "chosen"]);
    screen.prefix("i");
    screen.lose("first");
    screen.prefix("c");
    screen.prefix("i");
    screen.see("What should the agent do?");
    screen.prefix("1");
    screen.prefix("i");
    assert_eq!(screen.see("first").1 + 1, screen.see("draft").1);
    screen.see("project/chosen");
    assert!(bench.fail(&["task", "run", "hello"]).contains("missing: No agent is installed"));
    assert!(bench.fail(&["task", "run", "--agent", "kimi", "hello"]).contains("Kimi"));
    assert!(
        bench.fail(&["task", "run", "--agent", "shell", "hello"]).contains("cannot run headless")
    );
}

#[test]
fn the_views_take_odd_text_at_any_size() {
    let bench = Workbench::new();
    let screen = bench.attach();
    bench.run(&["group", "new", "g", "1"]);
    let odd = "中\u{200d}👩‍👩‍👧\te\u{301}\u{202e}ﷺ ⚠️\rlast";
    for open in [&["task", "open"][..], &["group", "open", "g"], &["agent", "library"]] {
        bench.run(open);
        screen.prefix("z");
        screen.send(format!("\x1b[200~{odd}\x1b[201~\r\x1b[200~{odd}\x1b[201~"));
        screen.see("last");
        for (cols, rows) in [(1, 1), (4, 3), (6, 6), (7, 7), (9, 5), (24, 8), (200, 50), (80, 24)] {
            screen.resize(cols, rows);
            screen.send("\x1b[A\x1b[B\x1b[5~");
            bench.panes();
        }
        screen.send("\x15intact");
        screen.see("intact");
        bench.run(&["pane", "focus", "1"]);
    }
}

#[test]
fn a_store_that_cannot_be_read_is_left_alone_and_the_terminals_work() {
    let bench = Workbench::new();
    let state =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    let junk = "not a database ".repeat(99);
    let store =
        bench.write(bench.home().join(state).join("superterm/sessions/project/store.db"), &junk);
    bench.attach();
    assert!(bench.fail(&["task", "open"]).contains("store.db"));
    bench.run(&["session", "kill"]);
    assert_eq!(bench.read(store), junk);
}
