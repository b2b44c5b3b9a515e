//! What comes back after a crash or a shutdown, and what does not.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::agents::{self, turn_with};
use crate::skills::with_stand_ins;
use crate::support::*;

crate::for_each_agent!(two_in_one_directory_outlast_a_shutdown);

#[track_caller]
fn wait_until_saved(bench: &Workbench, pane: &str, text: &str) {
    until(&format!("{text:?} on disk"), || bench.has_stored(&format!("scrollback/{pane}"), text));
}

fn restart(bench: &Workbench, how: Signal) {
    bench.kill_server(how);
    bench.run(&["session", "start"]);
}

fn pid(bench: &Workbench, pane: &str) -> u32 {
    bench.pane(pane)["pid"].as_u64().unwrap() as u32
}

#[test]
fn what_the_first_release_saved_opens_whole() {
    let bench = with_stand_ins("");
    let here = |text: &str| text.replace("@ROOT@", bench.root().to_str().unwrap());
    bench.write("project/sub/file", "");
    bench.write(bench.stored("session.json"), here(include_str!("fixtures/session-1.json")));
    let store = rusqlite::Connection::open(bench.stored("store.db")).unwrap();
    store.execute_batch(&here(include_str!("fixtures/store-1.sql"))).unwrap();
    drop(store);

    bench.attach_sized(160, 48).see("half a thought");
    let fields = |all: &[Value], names: &[&str]| -> Value {
        all.iter()
            .map(|one| names.iter().map(|name| one[name].clone()).collect::<Value>())
            .collect()
    };
    let show = |what, id| -> Value {
        serde_json::from_str(&bench.run(&[what, "show", id, "--json"])).unwrap()
    };
    assert_eq!(
        fields(&bench.json(&["tab", "list"]), &["name", "panes"]),
        json!([["api", [1, 2, 4]]])
    );
    assert_eq!(
        fields(&bench.panes(), &["name", "tab"]),
        json!([["left", 1], ["right", 1], ["away", null]])
    );
    assert_eq!(bench.pane("left")["cols"], 71);
    bench.expect("right", "cwd", here("@ROOT@/project/sub"));
    assert_eq!(
        fields(&bench.json(&["task", "list"]), &["id", "state"]),
        json!([[1, "done"], [4, "done"], [5, "idle"]])
    );
    let group = show("group", "plan");
    assert_eq!(
        fields(group["turns"].as_array().unwrap(), &["pane", "text"]),
        json!([[1, "one: noted"], [2, "one: noted"]])
    );
    assert_eq!(group["conclusion"]["text"], "one: noted");
    assert_eq!(
        fields(&[show("handoff", "1")], &["run", "check", "report"]),
        json!([["succeeded", "passed", "one: noted"]])
    );
    assert_eq!(bench.run(&["pane", "new"]), "5");
}

#[test]
fn scrollback_comes_back_through_two_crashes_with_its_styles_and_nothing_else() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.enter(r"seq 500; printf '\e]52;c;eA==\a\e]9;ding\a\e[31m%s\e[m\n' r''ed");
    wait_until_saved(&bench, "1", "red");
    for name in ["", "scrollback", "scrollback/1", "session.json", "server.log"] {
        let mode = fs::metadata(bench.stored(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }

    restart(&bench, Signal::KILL);
    bench.enter("1", "echo sec''ond");
    wait_until_saved(&bench, "1", "second");
    bench.kill_server(Signal::KILL);

    let screen = bench.attach();
    let text = bench.see("1", &format!("second\n{PROMPT}"));
    let numbers: String = (1..=500).map(|n| format!("{n}\n")).collect();
    assert_eq!(text.matches(&format!("\n{numbers}red\n")).count(), 1, "{text}");
    until("the new prompt below the old text", || {
        let rows = screen.rows();
        rows[20].contains("── restored ──") && rows[21].contains(PROMPT)
    });
    let drawn = String::from_utf8_lossy(&screen.seen().bytes).into_owned();
    assert!(drawn.contains("31mred") && !drawn.contains("]52;") && !drawn.contains("]9;"));
}

#[test]
fn an_endless_flood_is_saved_as_it_goes_in_bounded_space() {
    let bench = Workbench::new();
    bench.configure("history_lines = 1000");
    let script = "while :; do seq -f \"$(cat word) %g\" 300; sleep 0.01; done";
    bench.write("project/word", "early");
    bench.run(&["pane", "new", "--", "sh", "-c", script]);
    for word in ["early", "middle", "late"] {
        bench.write("project/word", word);
        wait_until_saved(&bench, "2", word);
        assert!(fs::metadata(bench.stored("scrollback/2")).unwrap().len() < 128 << 10);
    }
    restart(&bench, Signal::KILL);
    bench.see("2", "late 1");
}

#[test]
fn a_stopped_server_saves_the_last_line() {
    let bench = Workbench::new();
    bench.run(&["session", "start"]);
    bench.enter("1", "echo la''st");
    bench.see("1", "last");
    restart(&bench, Signal::TERM);
    bench.see("1", "last");
}

#[test]
fn clearing_closing_the_setting_and_the_end_each_remove_it() {
    let bench = Workbench::new();
    for pane in ["1", "2", "3", "4"] {
        bench.run(&["pane", "new", "--tab"]);
        bench.enter(pane, "echo sec''ret; seq 100");
    }
    ["1", "2", "3", "4"].iter().for_each(|pane| wait_until_saved(&bench, pane, "secret"));

    bench.run(&["pane", "clear", "1"]);
    assert!(!bench.has_stored("scrollback/1", "secret"));
    bench.enter("2", r"printf '\e[H\e[2J\e[3J'");
    until("a cleared file", || !bench.has_stored("scrollback/2", "secret"));
    bench.run(&["pane", "close", "3"]);
    assert!(!bench.stored("scrollback/3").exists());

    let files = || fs::read_dir(bench.stored("scrollback")).unwrap().count();
    bench.configure("save_scrollback = false");
    until("no files", || files() == 0);
    bench.configure("");
    wait_until_saved(&bench, "4", "secret");

    bench.kill_server(Signal::TERM);
    bench.configure("save_scrollback = false");
    bench.run(&["session", "start"]);
    assert!(!bench.see("4", PROMPT).contains("secret"));
    bench.kill_server(Signal::TERM);
    assert_eq!(files(), 0);

    bench.configure("");
    bench.run(&["session", "start"]);
    wait_until_saved(&bench, "4", PROMPT);
    bench.run(&["session", "kill"]);
    assert!(!bench.stored("scrollback").exists());
}

#[test]
fn a_shells_command_is_offered_again_and_not_run() {
    for shell in
        ["/bin/bash", "/bin/sh"].into_iter().take(1 + usize::from(cfg!(target_os = "linux")))
    {
        let mut bench = Workbench::new();
        bench.set("SHELL", shell);
        bench.write("home/.profile", bench.read("home/.profile") + &format!("PS1='{PROMPT} '\n"));
        bench.script("serve", "#!/bin/sh\necho \"$1\" >> ../runs; cat\n");
        bench.run(&["session", "start"]);
        bench.see("1", PROMPT);
        bench.enter("1", "serve 'a b'");
        bench.wait_for_file("runs");
        until("a saved command", || bench.has_stored("session.json", "serve 'a b'"));
        restart(&bench, Signal::KILL);
        restart(&bench, Signal::KILL);

        let screen = bench.attach();
        bench.see("1", &format!("serve 'a b': not run again\nPress Up to get it back.\n{PROMPT}"));
        screen.send("\x1b[A");
        until("the command at the prompt", || {
            bench.run(&["pane", "read", "1"]).trim_end().ends_with("serve 'a b'")
        });
        assert_eq!(bench.read("runs"), "a b\n");
        screen.send("\r");
        until("a second run", || bench.read("runs") == "a b\na b\n");

        until("a saved command", || bench.has_stored("session.json", "serve"));
        restart(&bench, Signal::KILL);
        bench.run(&["pane", "retry", "1"]);
        until("a third run", || bench.read("runs").lines().count() == 3);
        bench.run(&["pane", "send", "1", "--keys", "C-d"]);
        until("a forgotten command", || !bench.has_stored("session.json", "serve"));
    }
}

#[test]
fn a_shutdown_removes_no_pane_however_its_programs_answer() {
    let bench = Workbench::new();
    bench.write("project/sub/file", "");
    bench.run(&["session", "start"]);
    bench.enter("1", "cd sub; trap 'exit 0' HUP; echo se''t");
    bench.see("1", &format!("set\n{PROMPT}"));
    bench.run(&["pane", "new", "--tab"]);
    bench.enter("2", "sh -c 'echo $$ > ~/job; exec sleep 600'");
    let job = bench.wait_for_file("home/job").parse().unwrap();
    until("a saved command", || bench.has_stored("session.json", "sleep 600"));
    let polite = "trap 'kill $PPID; exit 0' TERM; echo up; while sleep 0.1; do :; done";
    bench.run(&["pane", "new", "--tab", "--", "sh", "-c", polite]);
    bench.see("3", "up");

    signal(pid(&bench, "1"), Signal::HUP);
    signal(job, Signal::TERM);
    bench.see("1", "was ended from outside");
    bench.expect("2", "state", "idle");
    let server = bench.server_pid();
    signal(pid(&bench, "3"), Signal::TERM);
    until("the server to go", || !is_running(server));

    bench.run(&["session", "start"]);
    bench.expect("1", "state", "idle");
    bench.expect("1", "cwd", bench.project().join("sub").to_str().unwrap());
    bench.see("2", "sleep 600': not run again");
    bench.see("3", "Press r to retry");
}

#[test]
#[ignore = "needs zsh and fish; run tests/run"]
fn each_shell_closes_when_told_to_and_stays_when_hung_up() {
    for shell in ["bash", "zsh", "fish"] {
        let mut bench = Workbench::within(Sandbox::new().with_tools());
        bench.set("SHELL", shell);
        bench.write("home/.zshrc", "");
        for pane in ["2", "3", "4"] {
            bench.run(&["pane", "new", "--tab"]);
            bench.enter(pane, "true");
            until("a record", || !bench.json(&["pane", "records", pane]).is_empty());
            bench.run(&["pane", "wait", pane, "--state", "idle"]);
        }
        signal(pid(&bench, "2"), Signal::HUP);
        bench.expect("2", "state", "exited");
        bench.enter("3", "exit");
        bench.run(&["pane", "send", "4", "--keys", "C-d"]);
        until("two closed panes", || bench.panes().len() == 2);
        restart(&bench, Signal::TERM);
        assert_eq!(bench.panes().len(), 2, "{shell}");
        bench.expect("2", "state", "idle");
    }
}

#[test]
fn an_agent_that_dies_before_the_rest_of_its_job_is_still_resumed() {
    let bench = Workbench::new();
    let works = r"printf '\033]7501;state=working\007'; echo $$ >> ../agents; exec sleep 600";
    bench.script("pi", &format!("#!/bin/sh\n{works}"));
    bench.run(&["session", "start"]);
    bench.enter("1", "sh -c 'pi; until [ -e go ]; do sleep .1; done'");
    let agent = bench.wait_for_file("agents").parse().unwrap();
    bench.expect("1", "agent", "pi");
    bench.expect("1", "state", "working");

    signal(agent, Signal::TERM);
    bench.expect("1", "agent", "shell");
    bench.write("project/go", "");
    bench.expect("1", "at_prompt", true);
    restart(&bench, Signal::TERM);
    until("the agent again", || bench.read("agents").lines().count() == 2);
}

/// One is launched, and the other typed with a config directory of its own.
fn two_in_one_directory_outlast_a_shutdown(agent: &str) {
    let bench = agents::bench();
    let (variable, home) = match agent {
        "claude" => ("CLAUDE_CONFIG_DIR", ".claude"),
        "codex" => ("CODEX_HOME", ".codex"),
        "kimi" => ("KIMI_CODE_HOME", ".kimi-code"),
        _ => ("PI_CODING_AGENT_DIR", ".pi/agent"),
    };
    let copy = format!("cp -R ~/{home} ~/work; cp ~/.claude.json ~/work");
    bench.run(&["session", "start"]);
    bench.enter("1", &format!("{copy}; echo be''fore"));
    bench.see("1", "before");
    bench.enter("1", &format!("sh -c 'echo $$ > ~/pid; {variable}=~/work exec {agent}'"));
    bench.expect("1", "agent", agent);
    bench.run(&["pane", "new", "--tab", "--agent", agent]);
    let topics = [("1", "damson"), ("2", "quince")];
    for (pane, topic) in topics {
        bench.run(&["pane", "ask", pane, &format!("we grow {topic} @@say noted@@")]);
    }
    let shown = topics.map(|(pane, topic)| bench.see(pane, topic).matches(topic).count());

    // What a resume needs must also pass through an upgrade, before the agents' end and after it.
    bench.run(&["session", "upgrade"]);
    signal(bench.wait_for_file("home/pid").parse().unwrap(), Signal::TERM);
    signal(pid(&bench, "2"), Signal::TERM);
    bench.expect("1", "agent", "shell");
    bench.expect("2", "state", "exited");
    assert!(
        bench.has_stored("session.json", "/work"),
        "{}",
        bench.read(bench.stored("session.json"))
    );
    bench.run(&["session", "upgrade"]);
    restart(&bench, Signal::TERM);

    for (index, (pane, topic)) in topics.into_iter().enumerate() {
        let question = format!("and in pane {pane}?");
        bench.run(&["pane", "ask", pane, &format!("{question} @@say resumed@@")]);
        let request = turn_with(&bench, &question);
        assert!(request.mentions(topic) && !request.mentions(topics[1 - index].1));
        let text = bench.see(pane, topic);
        assert_eq!(text.matches(topic).count(), shown[index], "{text}");
    }
    assert!(bench.has_stored("scrollback/1", "before"));
}
