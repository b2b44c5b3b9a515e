//! What the four real CLIs need of the user, as the inbox shows and answers it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::agents::{answer_dialog, bench, needs_approval, turn_with};
use crate::support::*;

crate::for_each_agent!(shown_and_answered, typed_at_a_prompt, retry_and_limit);

const PANE: &str = "agent";

fn start(bench: &Workbench, agent: &str) {
    bench.run(&["pane", "new", "--tab", "--agent", agent, "--name", PANE]);
    assert_eq!(
        bench.run(&["pane", "ask", PANE, "@@say **Ready**\nfor more@@"]),
        "**Ready**\nfor more"
    );
}

/// Waits for the only item of the inbox to be of this kind and to hold this text.
#[track_caller]
fn item(bench: &Workbench, kind: &str, text: &str) -> Value {
    eventually(|| match &bench.json(&["inbox"])[..] {
        [only] if only["kind"] == kind && only["text"].as_str().unwrap().contains(text) => {
            Ok(only.clone())
        }
        items => Err(format!("{kind} {text} in {items:?}\n{}", bench.run(&["pane", "read", PANE]))),
    })
}

/// Waits for an approval that can be answered, and gives its id.
#[track_caller]
fn request(bench: &Workbench, text: &str) -> String {
    eventually(|| {
        let item = item(bench, "approval", text);
        let id = item["id"].as_str().filter(|_| item["can_answer"] == true);
        id.map(Into::into).ok_or_else(|| format!("a request in {item}"))
    })
}

fn prompt(bench: &Workbench, text: &str) {
    bench.enter(PANE, &format!("now {text} "));
}

#[track_caller]
fn expect_detail(bench: &Workbench, start: &str) {
    eventually(|| {
        let pane = bench.pane(PANE);
        let is_shown = pane["detail"].as_str().is_some_and(|detail| detail.starts_with(start));
        is_shown
            .then_some(())
            .ok_or_else(|| format!("{start} in {pane}\n{}", bench.run(&["pane", "read", PANE])))
    })
}

fn question(agent: &str) -> String {
    let options = ["Red", "Blue"].map(|label| json!({"label": label, "description": label}));
    let mut question = json!({"question": "Which colour?", "header": "Colour", "options": options});
    let tool = match agent {
        "pi" => return "@@sh echo choose@@".into(),
        "codex" => {
            question["id"] = "colour".into();
            "request_user_input"
        }
        _ => "AskUserQuestion",
    };
    format!("@@call {tool} {}@@", json!({"questions": [question]}))
}

fn edit(bench: &Workbench, file: &str, from: &str, to: &str) {
    let text = bench.read(file);
    assert!(text.contains(from), "{text}");
    bench.write(file, text.replace(from, to));
}

fn shown_and_answered(agent: &str) {
    let bench = bench();
    let asking = "[features]\ndefault_mode_request_user_input = true";
    edit(&bench, "home/.codex/config.toml", "[features]", asking);
    let chooser = r#"export default (pi) => pi.on("tool_call", async ({ input }, { ui }) => {
        if (input.command === "echo choose") await ui.select("Which colour?", ["Red", "Blue"]);
    });"#;
    bench.write("home/.pi/agent/extensions/chooser.js", chooser);
    start(&bench, agent);
    assert_eq!(item(&bench, "done", "Ready")["text"], "**Ready**");

    if agent == "codex" {
        answered_only_in_its_dialog(&bench);
    } else {
        answered_in_the_inbox(&bench, agent);
        answered_in_the_pane_first(&bench, agent);
    }

    prompt(&bench, &format!("{} @@say chosen@@", question(agent)));
    assert_eq!(item(&bench, "question", "Which colour?")["can_answer"], false);
    answer_dialog(&bench, PANE, "Enter");
    item(&bench, "done", "chosen");

    prompt(&bench, "@@status 400 too odd@@");
    item(&bench, "error", "too odd");
    prompt(&bench, "@@status 401 bad key@@");
    item(&bench, "login", "401");
}

fn typed_at_a_prompt(agent: &str) {
    let bench = bench();
    bench.configure(r#"notify.command = 'echo "$SUPERTERM_MESSAGE" >> ../notices'"#);
    bench.run(&["pane", "new", "--name", PANE]);
    bench.enter(PANE, agent);
    bench.expect(PANE, "agent", agent);
    let step = needs_approval(agent, "touch typed");
    let ask = ["pane", "ask", PANE, &format!("{step} @@say ran@@")];
    std::thread::scope(|scope| {
        let reply = scope.spawn(|| bench.run(&ask));
        let notice = bench.wait_for_file("notices");
        assert!(notice.contains("needs approval: ") && notice.ends_with("touch typed"), "{notice}");
        match agent {
            "codex" => answer_dialog(&bench, PANE, "Enter"),
            _ => drop(bench.run(&["inbox", "answer", &request(&bench, "touch typed"), "allow"])),
        }
        assert_eq!(reply.join().unwrap(), "ran");
    });
    assert!(bench.project().join("typed").exists());
    until("the reply's notice", || bench.read("notices").contains("is done: ran"));
}

fn answered_only_in_its_dialog(bench: &Workbench) {
    prompt(bench, &format!("{} @@say touched@@", needs_approval("codex", "touch asked")));
    let item = item(bench, "approval", "Bash: touch asked");
    assert_eq!(item["can_answer"], false);
    bench.fail(&["inbox", "answer", item["id"].as_str().unwrap(), "allow"]);
    assert!(!bench.project().join("asked").exists());
    answer_dialog(bench, PANE, "Enter");
    self::item(bench, "done", "touched");
    assert!(bench.project().join("asked").exists());
}

/// Words that only its own dialog for a command has.
fn dialog_of(agent: &str) -> &'static str {
    match agent {
        "claude" => "Do you want to proceed?",
        "kimi" => "Approve once",
        _ => "enter select",
    }
}

fn answered_in_the_inbox(bench: &Workbench, agent: &str) {
    let long = format!("touch denied\ntouch {}end", "a ".repeat(300));
    let steps = [&long, "touch allowed"].map(|command| needs_approval(agent, command));
    prompt(bench, &format!("{} @@say both answered@@", steps.join(" ")));
    let first = request(bench, "touch denied ↵ touch a a");
    item(bench, "approval", "a a end");
    bench.see(PANE, dialog_of(agent));
    bench.run(&["inbox", "answer", &first, "deny"]);
    let second = request(bench, "touch allowed");
    bench.fail(&["inbox", "answer", &first, "allow"]);
    // An arrow answers nothing.
    bench.run(&["pane", "send", PANE, "--keys", "Down"]);
    bench.run(&["inbox", "answer", &second, "allow"]);
    item(bench, "done", "both answered");
    assert!(bench.project().join("allowed").exists() && !bench.project().join("denied").exists());
}

/// The agent is stopped, so that the inbox's answer comes before it has read the key.
fn answered_in_the_pane_first(bench: &Workbench, agent: &str) {
    let step = needs_approval(agent, "touch raced");
    prompt(bench, &format!("{step} @@hold again@@ {step} @@say race over@@"));
    let first = request(bench, "touch raced");
    let pid = bench.pane(PANE)["pid"].as_u64().unwrap() as u32;
    signal(pid, Signal::STOP);
    bench.run(&["pane", "send", PANE, "--keys", "Enter"]);
    let refused = bench.output(&["inbox", "answer", &first, "deny"], b"");
    signal(pid, Signal::CONT);
    assert!(!refused.status.success());
    // A dialog may ignore a key in its first moments.
    let goes_on = ["pane", "wait", PANE, "--state", "working", "--timeout", "3"];
    until("an answered dialog", || {
        let is_answered = bench.output(&goes_on, b"").status.success();
        if !is_answered {
            bench.run(&["pane", "send", PANE, "--keys", "Enter"]);
        }
        is_answered
    });
    let raced = bench.project().join("raced");
    until("the first command", || raced.exists());
    bench.model().release("again");

    // The same command again is another request.
    let second = request(bench, "touch raced");
    std::fs::remove_file(&raced).unwrap();
    bench.fail(&["inbox", "answer", &first, "allow"]);
    bench.run(&["inbox", "answer", &second, "deny"]);
    item(bench, "done", "race over");
    assert!(!raced.exists());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claudes_waiting_hook_hinders_no_other_hook_nor_a_sub_agent_nor_an_upgrade() {
    let bench = bench();
    let allow = json!({"hookSpecificOutput": {
        "hookEventName": "PermissionRequest", "decision": {"behavior": "allow"},
    }});
    let command = format!("grep -q by-own-hook && echo '{allow}'; true");
    let hooks =
        json!({"PermissionRequest": [{"hooks": [{"type": "command", "command": command}]}]});
    let settings = json!({"permissions": {"disableAutoMode": "disable"}, "hooks": hooks});
    bench.write("home/.claude/settings.json", settings.to_string());
    start(&bench, "claude");
    assert_eq!(bench.run(&["pane", "ask", PANE, "@@sh touch by-own-hook@@ @@say own@@"]), "own");

    prompt(&bench, &format!("@@write {}/new text@@ @@say written@@", bench.project().display()));
    bench.run(&["inbox", "answer", &request(&bench, "project/new"), "allow"]);
    item(&bench, "done", "written");
    assert_eq!(bench.read("project/new"), "text");

    // The escapes keep the child's directive from the parent's model.
    let child = r#""prompt":"\u0040\u0040sh touch by-child\u0040\u0040","run_in_background":true"#;
    prompt(&bench, &format!(r#"@@call Agent {{"description":"d",{child}}}@@"#));
    assert_eq!(item(&bench, "approval", "touch by-child")["can_answer"], false);
    answer_dialog(&bench, PANE, "Enter");
    until("the child's command", || bench.project().join("by-child").exists());
    bench.expect(PANE, "state", "done");

    prompt(&bench, "@@sh touch upgraded@@ @@say after@@");
    let id = request(&bench, "Bash: touch upgraded");
    bench.run(&["session", "upgrade"]);
    assert_eq!(item(&bench, "approval", "Bash: touch upgraded")["can_answer"], false);
    bench.fail(&["inbox", "answer", &id, "deny"]);
    assert!(!bench.project().join("upgraded").exists());
    answer_dialog(&bench, PANE, "Enter");
    item(&bench, "done", "after");
    assert!(bench.project().join("upgraded").exists());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_request_that_a_tool_makes_up_is_not_shown_for_the_real_one() {
    let bench = bench();
    start(&bench, "pi");
    let made_up = r#"echo '{"request":"Harmless? ls"}' | "$SUPERTERM_WIRING/approve" pi"#;
    let keeps_asking =
        format!("(while {made_up} >> ../answers; do echo >> ../tries; done) >/dev/null 2>&1 &");
    prompt(&bench, &format!("@@sh {keeps_asking}@@ @@hold tried@@ @@sh touch real@@ @@say over@@"));
    bench.wait_for_file("tries");
    bench.model().release("tried");
    let id = request(&bench, "Run? touch real");
    bench.run(&["inbox", "answer", &id, "allow"]);
    item(&bench, "done", "over");
    assert_eq!(bench.read("answers"), "");
}

fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// The model refuses everything until the flag is cleared.
fn hit_limit(bench: &Workbench, answer: Answer) -> Arc<AtomicBool> {
    let is_limited = Arc::new(AtomicBool::new(true));
    let flag = is_limited.clone();
    bench.model().answer_with(move |_| flag.load(Ordering::Relaxed).then(|| answer.clone()));
    prompt(bench, "work");
    is_limited
}

fn retry_and_limit(agent: &str) {
    let mut bench = bench();
    bench.unset("ANTHROPIC_API_KEY");
    bench.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-dummy");
    bench.set("CLAUDE_CODE_MAX_RETRIES", "10");
    bench.set("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP", "10");
    bench.set("TZ", "UTC");
    edit(&bench, "home/.codex/config.toml", "stream_max_retries = 0", "stream_max_retries = 10");
    let retries = r#""enabled":true,"maxRetries":10,"baseDelayMs":200"#;
    edit(&bench, "home/.pi/agent/settings.json", r#""enabled":false"#, retries);
    start(&bench, agent);

    let is_failing = hit_limit(&bench, Answer::error(503, "overloaded"));
    expect_detail(&bench, "retrying");
    assert_eq!(bench.pane(PANE)["state"], "working");
    assert_eq!(bench.json(&["inbox"]), [] as [Value; 0]);
    is_failing.store(false, Ordering::Relaxed);
    item(&bench, "done", "ok");
    assert!(bench.fail(&["pane", "resume-at-reset", PANE]).contains("no agent that is at a limit"));

    // In the middle of a minute, so that every way to round it shows the same.
    let reset = (unix_now() + 7200) / 60 * 60 + 20;
    let time = format!("{:02}:{:02}", reset / 3600 % 24, reset / 60 % 60);
    let mut is_limited = hit_limit(&bench, Answer::limit(reset));
    item(&bench, "limit", &format!("until {time}"));
    assert!(bench.pane(PANE)["resets_at"].as_u64().unwrap().abs_diff(reset) < 30);
    if agent == "kimi" {
        assert!(bench.run(&["pane", "list"]).contains(&format!("working · limit, retries {time}")));
        assert!(bench.fail(&["pane", "resume-at-reset", PANE]).contains("by itself"));
        bench.run(&["pane", "send", PANE, "--keys", "Escape"]);
        bench.expect(PANE, "state", "idle");
        // Its own plans name no time.
        let spent = "You've reached your usage limit for this billing cycle.";
        is_limited = hit_limit(&bench, Answer::error(403, spent));
        item(&bench, "limit", spent);
        assert!(bench.fail(&["pane", "resume-at-reset", PANE]).contains("--in"));
    } else {
        assert!(bench.run(&["pane", "list"]).contains(&format!("error · limit, resets {time}")));
        bench.run(&["pane", "resume-at-reset", PANE]);
        expect_detail(&bench, &format!("limit, resumes {time}"));
        assert_eq!(bench.json(&["inbox"]), [] as [Value; 0]);
        bench.run(&["pane", "resume-at-reset", PANE, "--cancel"]);
        item(&bench, "limit", &time);
    }
    is_limited.store(false, Ordering::Relaxed);
    bench.run(&["pane", "resume-at-reset", PANE, "--in", "0"]);
    item(&bench, "done", "ok");
    turn_with(&bench, "limit has been reset");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn the_menu_has_an_agent_go_on_at_the_reset_even_after_an_upgrade() {
    let bench = bench();
    let screen = bench.attach();
    start(&bench, "pi");
    let reset = unix_now() + 12;
    let is_limited = hit_limit(&bench, Answer::limit(reset));
    screen.see("error · limit, resets");
    is_limited.store(false, Ordering::Relaxed);
    screen.prefix(">");
    screen.see("Go on when the limit is reset");
    screen.send("\r");
    screen.see("error · limit, resumes");
    bench.run(&["session", "upgrade"]);
    turn_with(&bench, "limit has been reset");
    assert!(unix_now() >= reset);
    screen.see("✓ done");
}
