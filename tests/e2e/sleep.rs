//! Agents that sleep and wake, and agents that are cut off in mid-turn.

use rustix::process::Signal;
use serde_json::json;

use crate::agents::{answer_dialog, bench, conversation, needs_approval, other_model, turn_with};
use crate::support::*;

crate::for_each_agent!(
    a_launched_agent_sleeps_only_with_nothing_to_lose,
    a_typed_agent_sleeps_through_a_restart_and_an_upgrade,
    an_agent_that_is_cut_off_comes_back_interrupted,
);

pub fn pid_of(bench: &Workbench, pane: &str) -> u32 {
    bench.pane(pane)["pid"].as_u64().unwrap() as u32
}

/// Whether the pane's program was started with this `NAME=VALUE`.
pub fn has_variable(bench: &Workbench, pane: &str, variable: &str) -> bool {
    let pid = pid_of(bench, pane).to_string();
    let listed = bench.command("ps").args(["eww", "-p", &pid]).output().unwrap();
    String::from_utf8_lossy(&listed.stdout).contains(variable)
}

#[track_caller]
pub fn ask(bench: &Workbench, pane: &str, prompt: &str, reply: &str) -> Request {
    let text = format!("{prompt} @@say {reply}@@");
    let output = bench.output(&["pane", "ask", pane, &text, "--timeout", "60"], b"");
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).trim(),
        reply,
        "{}{}",
        String::from_utf8_lossy(&output.stderr),
        bench.run(&["pane", "read", pane])
    );
    turn_with(bench, prompt)
}

#[track_caller]
fn stays_awake(bench: &Workbench, pane: &str, why: &str) {
    let refusal = bench.fail(&["pane", "sleep", pane]);
    assert!(refusal.contains(why), "{refusal}{}", bench.run(&["pane", "read", pane]));
}

/// Tries until what kept it awake is over.
#[track_caller]
pub fn put_to_sleep(bench: &Workbench, pane: &str) {
    eventually(|| {
        let output = bench.output(&["pane", "sleep", pane], b"");
        let why = String::from_utf8_lossy(&output.stderr);
        let shown = || format!("{why}{}", bench.run(&["pane", "read", pane]));
        output.status.success().then_some(()).ok_or_else(shown)
    });
    assert_eq!(bench.pane(pane)["state"], "asleep");
}

/// Starts a job that outlives the turn, until the file `stop` exists.
fn start_job(bench: &Workbench, agent: &str) {
    let job = "touch job; until [ -e stop ]; do sleep 0.2; done";
    let call = match agent {
        "claude" | "kimi" => {
            let arguments = json!({"command": job, "run_in_background": true, "description": "x"});
            format!("@@call Bash {arguments}@@")
        }
        "codex" => format!("@@call exec_command {}@@", json!({"cmd": job, "yield_time_ms": 250})),
        // Pi has only the user's own commands.
        _ => return bench.enter("2", &format!("!{job}")),
    };
    bench.enter("2", &format!("{call} @@say started@@"));
    if agent != "codex" {
        answer_dialog(bench, "2", "Enter");
    }
    bench.expect("2", "state", "done");
}

fn a_launched_agent_sleeps_only_with_nothing_to_lose(agent: &str) {
    let mut bench = bench();
    let screen = bench.attach();
    let (option, model) = other_model(agent);
    bench.set("GIVEN", "once");
    bench.run(&["pane", "new", "--tab", "-d", "--agent", agent, "--", "--model", option]);
    bench.unset("GIVEN");
    ask(&bench, "2", "we work on apricots", "noted-first");
    let (id, pid) = (conversation(&bench, "2"), pid_of(&bench, "2"));

    bench.run(&["pane", "sleep", "2"]);
    assert!(!is_running(pid));
    assert_eq!(bench.run(&["pane", "wait", "2", "--state", "asleep"]), "asleep");
    let listed = bench.pane("2");
    assert_eq!((&listed["needs_you"], &listed["detail"]), (&true.into(), &"done".into()));
    screen.prefix("u");
    screen.see("☾ asleep");
    screen.see("noted-first");
    bench.expect("2", "needs_you", false);

    // All at once, long before it can read them.
    screen.send("and nov\x7fw\x1b[13;2u\x1b[200~pasted\x1b[201~ @@hold reply@@ too\r");
    let request = turn_with(&bench, "and now\npasted @@hold reply@@ too");
    assert!(request.mentions("apricots") && request.model() == model);
    assert_eq!(conversation(&bench, "2"), id);
    assert!(has_variable(&bench, "2", "GIVEN=once"));
    bench.expect("2", "state", "working");
    stays_awake(&bench, "2", "is working");
    bench.model().release("reply");
    bench.expect("2", "state", "done");

    bench.enter("2", &needs_approval(agent, "touch approved"));
    bench.expect("2", "state", "blocked");
    stays_awake(&bench, "2", "is blocked");
    answer_dialog(&bench, "2", "Enter");
    bench.expect("2", "state", "done");

    bench.run(&["pane", "send", "2", "--keys", "x"]);
    stays_awake(&bench, "2", "draft");
    if agent == "claude" {
        bench.run(&["pane", "send", "2", "--keys", "C-s"]);
        stays_awake(&bench, "2", "draft put aside");
        bench.run(&["pane", "send", "2", "--keys", "C-s"]);
        screen.lose("draft stashed");
    }
    bench.run(&["pane", "send", "2", "--keys", "Backspace"]);

    start_job(&bench, agent);
    until("the job", || bench.project().join("job").exists());
    stays_awake(&bench, "2", "background");
    bench.write("project/stop", "");
    put_to_sleep(&bench, "2");

    bench.enter("2", "once more @@say sent@@");
    assert_eq!(bench.run(&["pane", "wait", "2", "--state", "idle,done"]), "done");
    assert!(turn_with(&bench, "once more").mentions("apricots"));
}

fn a_typed_agent_sleeps_through_a_restart_and_an_upgrade(agent: &str) {
    let bench = bench();
    let (option, model) = other_model(agent);
    bench.run(&["session", "start"]);
    bench.enter("1", "echo before-$((6 * 7))");
    bench.see("1", "before-42");
    bench.enter("1", &format!("{agent} --model {option}"));
    bench.expect("1", "agent", agent);
    ask(&bench, "1", "we work on apricots", "noted-first");
    let id = conversation(&bench, "1");
    bench.configure("sleep_after_seconds = 1");
    bench.expect("1", "state", "asleep");
    bench.configure("");

    let is_as_it_was = || {
        let listed = bench.pane("1");
        let facts = ["state", "name", "needs_you", "pid", "conversation"].map(|it| &listed[it]);
        assert_eq!(json!(facts), json!(["asleep", agent, true, null, id]));
        bench.see("1", "noted-first");
    };
    bench.kill_server(Signal::TERM);
    bench.run(&["session", "start"]);
    is_as_it_was();
    let upgrade = bench.command(bench.install("new")).args(["session", "upgrade"]).output();
    assert!(upgrade.unwrap().status.success());
    is_as_it_was();

    bench.run(&["group", "new", "g", "1"]);
    bench.run(&["group", "ask", "g", "--rounds", "1", "which fruit?"]);
    let seat = bench.model().wait_for(|request| request.prompt().contains("which fruit?"));
    assert!(seat.mentions("apricots"));
    is_as_it_was();

    let request = std::thread::scope(|scope| {
        let asked = scope.spawn(|| ask(&bench, "1", "and now? @@hold woken@@", "woken"));
        turn_with(&bench, "and now?");
        bench.run(&["pane", "send", "1", "§"]);
        bench.see("1", "§");
        bench.run(&["pane", "send", "1", "--keys", "Backspace"]);
        bench.model().release("woken");
        asked.join().unwrap()
    });
    assert!(request.mentions("apricots") && request.model() == model);
    assert_eq!(conversation(&bench, "1"), id);
    bench.enter("1", if agent == "claude" { "/exit" } else { "/quit" });
    bench.expect("1", "agent", "shell");
    bench.see("1", "before-42");
}

fn an_agent_that_is_cut_off_comes_back_interrupted(agent: &str) {
    let bench = bench();
    bench.run(&["pane", "new", "--tab", "-d", "--agent", agent]);
    ask(&bench, "2", "we work on apricots", "noted");
    let begin_turn = |name: &str| {
        bench.enter("2", &format!("{name} @@hold {name}@@"));
        turn_with(&bench, name);
        bench.expect("2", "state", "working");
        until("the turn to be saved", || bench.has_stored("session.json", "in_turn"));
        pid_of(&bench, "2")
    };

    let pid = begin_turn("crash");
    bench.kill_server(Signal::KILL);
    until("the agent's end", || !is_running(pid));
    let screen = bench.attach();
    bench.expect("2", "state", "interrupted");
    assert_eq!(bench.pane("2")["needs_you"], true);
    screen.prefix("u");
    screen.see("◌ interrupted");
    bench.expect("2", "needs_you", false);
    screen.prefix("1");
    screen.see(PROMPT);

    // A shutdown may reach the agent first.
    signal(begin_turn("shutdown"), Signal::TERM);
    bench.expect("2", "state", "exited");
    bench.kill_server(Signal::TERM);
    bench.run(&["session", "start"]);
    bench.expect("2", "state", "interrupted");
    assert_eq!(bench.pane("2")["needs_you"], true);

    ["crash", "shutdown"].into_iter().for_each(|name| bench.model().release(name));
    bench.enter("2", "go on");
    bench.expect("2", "state", "done");
    assert!(!bench.has_stored("session.json", "interrupted"));
}

/// A stand-in for Codex that shows an empty composer, reads its keys, and cannot start once the
/// file `broken` exists.
const RESTING: &str = r#"#!/bin/sh
[ -e ~/broken ] && echo >>~/failures && exit 3
stty raw -echo
printf '\033[?2004h› \033[2mAsk\033[m\033[3G\033]7501;state=idle\033\\'
exec cat >~/keys
"#;

#[test]
fn an_agent_that_cannot_wake_sleeps_on_and_later_gets_all_that_was_typed() {
    for is_typed in [true, false] {
        let bench = Workbench::new();
        bench.script("codex", RESTING);
        let screen = bench.attach();
        let pane = if is_typed { "1" } else { "2" };
        if is_typed {
            bench.enter("1", "codex");
        } else {
            bench.run(&["pane", "new", "--tab", "--agent", "codex"]);
        }
        put_to_sleep(&bench, pane);
        bench.write("home/broken", "");
        screen.send("f");
        bench.see(pane, "The agent did not get this:\nf");
        screen.see("text is held");
        screen.send("ix it\r");
        until("the second try", || bench.read("home/failures").len() > 1);
        bench.see(pane, "The agent did not get this:\nfix it");
        bench.expect(pane, "state", "asleep");
        assert_eq!(bench.read("home/failures"), "\n\n");

        std::fs::remove_file(bench.project().join("../home/broken")).unwrap();
        screen.send("\r");
        until("the prompt", || bench.read("home/keys") == "\x1b[200~fix it\x1b[201~\r");
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn an_agent_whose_log_has_gone_sleeps_on_with_its_screen() {
    let bench = bench();
    bench.run(&["pane", "new", "--tab", "--agent", "claude"]);
    ask(&bench, "2", "we work on apricots", "noted-first");
    put_to_sleep(&bench, "2");
    std::fs::remove_dir_all(bench.project().join("../home/.claude/projects")).unwrap();
    bench.enter("2", "go on");
    bench.see("2", "log is gone");
    assert_eq!(bench.pane("2")["state"], "asleep");
    assert!(bench.run(&["pane", "read", "2", "--history"]).contains("noted-first"));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_agents_take_the_options_that_keep_a_narrowed_mode() {
    let bench = bench();
    let codex = "--sandbox workspace-write -c sandbox_workspace_write.network_access=false \
        -a on-request -c approvals_reviewer=user";
    for (agent, options) in [("claude", "--permission-mode default"), ("codex", codex)] {
        let mut args = vec!["pane", "new", "--tab", "--agent", agent, "--"];
        args.extend(options.split(' '));
        ask(&bench, &bench.run(&args), agent, "noted");
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_keeps_approvals_that_the_user_has_not_changed() {
    let bench = bench();
    let reviewed = "--sandbox workspace-write -a on-request -c approvals_reviewer=auto_review";
    for options in ["--approve-for-me", "-a never", reviewed] {
        let mut args = vec!["pane", "new", "--tab", "--agent", "codex", "--"];
        args.extend(options.split(' '));
        let pane = &bench.run(&args);
        ask(&bench, pane, &format!("first in {pane}"), "noted");
        put_to_sleep(&bench, pane);
        ask(&bench, pane, &format!("second in {pane}"), "woken");
        let pid = pid_of(&bench, pane).to_string();
        let listed = bench.command("ps").args(["ww", "-p", &pid]).output().unwrap();
        let line = String::from_utf8_lossy(&listed.stdout);
        assert!(line.contains(&format!("{options} --model")), "{line}");
    }
}

#[test]
fn an_agent_that_another_program_started_neither_sleeps_nor_is_forked() {
    let bench = Workbench::new();
    bench.script("codex", RESTING);
    bench.script("sandbox", "#!/bin/sh\nexec \"$@\"\n");
    bench.run(&["session", "start"]);
    bench.enter("1", "A=1 sandbox codex");
    bench.run(&["pane", "new", "--tab", "--", "sandbox", "codex"]);
    for pane in ["1", "2"] {
        bench.expect(pane, "agent", "codex");
        bench.expect(pane, "state", "idle");
        for command in ["sleep", "fork"] {
            let refusal = bench.fail(&["pane", command, pane]);
            assert!(refusal.contains("does not begin with `codex`"), "{refusal}");
        }
    }
}

#[test]
fn a_typed_agent_wakes_without_the_catalogs_options() {
    let bench = Workbench::new();
    bench.script("codex", &RESTING.replace("stty", "echo \" $* \" >>~/starts; stty"));
    bench.configure("[agents.codex]\ncommand = ['codex', '--yolo']");
    bench.run(&["session", "start"]);
    bench.enter("1", "codex --search");
    put_to_sleep(&bench, "1");
    bench.run(&["pane", "retry", "1"]);
    bench.expect("1", "state", "idle");
    let starts = bench.read("home/starts");
    assert!(starts.matches(" --search ").count() == 2 && !starts.contains("--yolo"), "{starts}");
}

#[test]
fn the_shell_of_an_agent_that_dies_in_a_turn_says_so_until_the_next_key() {
    let bench = Workbench::new();
    let works = r"echo $$ >~/pid; printf '\033]7501;state=working\033\\'; exec cat";
    bench.script("codex", &format!("#!/bin/sh\n{works}\n"));
    bench.run(&["session", "start"]);
    bench.enter("1", "codex");
    bench.expect("1", "agent", "codex");
    bench.expect("1", "state", "working");
    signal(bench.wait_for_file("home/pid").parse().unwrap(), Signal::KILL);
    bench.expect("1", "state", "interrupted");
    assert_eq!(bench.pane("1")["needs_you"], true);
    bench.enter("1", "");
    bench.expect("1", "state", "idle");
    assert_eq!(bench.pane("1")["needs_you"], false);
}

#[test]
fn a_pane_stays_awake_for_what_would_end_with_it() {
    let bench = Workbench::new();
    bench.script("codex", RESTING);
    bench.run(&["session", "start"]);
    stays_awake(&bench, "1", "it runs no agent");
    for (earlier, line, why) in [
        ("sleep 600 &", "codex", "its shell has another job (sleep)"),
        ("", "sh -c 'codex; true'", "started by another program"),
        ("", "codex resume --last", "not saved"),
    ] {
        let pane = bench.run(&["pane", "new", "--tab"]);
        bench.enter(&pane, earlier);
        bench.enter(&pane, line);
        bench.expect(&pane, "agent", "codex");
        bench.expect(&pane, "state", "idle");
        stays_awake(&bench, &pane, why);
    }
}

#[test]
fn the_setting_spares_the_pane_that_the_user_is_looking_at() {
    let bench = Workbench::new();
    bench.script("codex", RESTING);
    bench.configure("sleep_after_seconds = 1");
    let screen = bench.attach();
    bench.run(&["pane", "new", "--agent", "codex"]);
    bench.expect("2", "state", "idle");
    bench.run(&["pane", "new", "--agent", "codex", "-d"]);
    bench.expect("3", "state", "asleep");
    assert_eq!(bench.pane("2")["state"], "idle");
    screen.prefix(">");
    screen.enter("sleep");
    bench.expect("2", "state", "asleep");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn an_agent_with_a_scheduled_prompt_stays_awake() {
    let bench = bench();
    for agent in ["claude", "kimi"] {
        let options: &[_] = if agent == "kimi" { &["--auto"] } else { &[] };
        let pane =
            bench.run(&[&["pane", "new", "--tab", "--agent", agent, "--"], options].concat());
        let cron = json!({"cron": "0 0 1 6 *", "prompt": "look again"});
        ask(&bench, &pane, &format!("{agent} @@call CronCreate {cron}@@"), "scheduled");
        stays_awake(&bench, &pane, "scheduled job");
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn kimi_stays_awake_for_a_command_of_the_users() {
    let bench = bench();
    bench.run(&["pane", "new", "--tab", "--agent", "kimi"]);
    ask(&bench, "2", "hello", "noted");
    bench.run(&["pane", "send", "2", "--keys", "!"]);
    bench.enter("2", "touch job; until [ -e stop ]; do sleep 0.2; done");
    until("the job", || bench.project().join("job").exists());
    stays_awake(&bench, "2", "background");
    bench.write("project/stop", "");
    put_to_sleep(&bench, "2");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_stays_awake_while_a_sub_agent_works() {
    let bench = bench();
    let is_child = |request: &Request| request.prompt().ends_with("childwork");
    bench.model().answer_with(move |request| {
        is_child(request).then(|| Answer { hold: Some("child".into()), ..Answer::say("finished") })
    });
    bench.run(&["pane", "new", "--tab", "--agent", "codex"]);
    ask(&bench, "2", r#"go @@call spawn_agent {"message":"childwork"}@@"#, "spawned");
    bench.model().wait_for(is_child);
    stays_awake(&bench, "2", "sub-agent");
    bench.model().release("child");
    put_to_sleep(&bench, "2");
    assert!(ask(&bench, "2", "and now?", "woken").mentions("spawned"));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_fresh_agent_sleeps_and_keeps_the_plan_mode_that_the_user_then_chooses() {
    let bench = bench();
    for (agent, sign) in [("claude", "plan mode on"), ("kimi", "plan")] {
        let pane = &bench.run(&["pane", "new", "--tab", "--agent", agent]);
        put_to_sleep(&bench, pane);
        ask(&bench, pane, &format!("{agent} first"), "one");
        bench.enter(pane, "/plan");
        let is_planning = |pane: &str| {
            eventually(|| {
                let shown = bench.run(&["pane", "read", pane]);
                let footer: Vec<_> = shown.trim_end().lines().rev().take(2).collect();
                footer.concat().contains(sign).then_some(()).ok_or(shown)
            })
        };
        is_planning(pane);
        ask(&bench, pane, &format!("{agent} second"), "two");
        put_to_sleep(&bench, pane);
        let fork = bench.run(&["pane", "fork", pane]);
        bench.run(&["pane", "retry", pane]);
        bench.expect(pane, "state", "idle");
        is_planning(pane);
        is_planning(&fork);
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_keeps_a_mode_that_was_switched_to_after_its_last_prompt() {
    let bench = bench();
    let pane = &bench.run(&["pane", "new", "--tab", "--agent", "claude"]);
    ask(&bench, pane, "first", "one");
    for sign in ["manual mode on", "plan mode on"] {
        for _ in 0..4 {
            let shown = bench.run(&["pane", "read", pane]);
            if shown.contains(sign) {
                break;
            }
            let footer = |text: &str| text.trim_end().lines().last().map(str::to_owned);
            bench.run(&["pane", "write", pane, "\x1b[Z"]);
            until("the next mode", || {
                footer(&bench.run(&["pane", "read", pane])) != footer(&shown)
            });
        }
        bench.see(pane, sign);
        bench.see(&bench.run(&["pane", "fork", pane]), sign);
    }
    put_to_sleep(&bench, pane);
    bench.run(&["pane", "retry", pane]);
    bench.expect(pane, "state", "idle");
    assert!(has_variable(&bench, pane, "--permission-mode plan"));
}
