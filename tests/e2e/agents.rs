//! The four real CLIs in panes, by keys. A launch is dear, so each test checks several things.

use rustix::process::Signal;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

crate::for_each_agent!(launched, typed_at_a_prompt, beside_the_users_settings);

const SHIFT_ENTER: &str = "\x1b[13;2u";
const ESC: &str = "\x1b";

/// A workbench where Claude Code asks before a command, and so does Pi before a `touch`.
pub fn bench() -> Workbench {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.write("home/.claude/settings.json", r#"{"permissions": {"disableAutoMode": "disable"}}"#);
    let gate = r#"export default (pi) => pi.on("tool_call", async ({ input }, { ui }) => ({
        block: input.command.startsWith("touch") && !(await ui.confirm("Run?", input.command)),
    }));"#;
    bench.write("home/.pi/agent/extensions/gate.js", gate);
    bench
}

/// A step for the model that the agent asks the user about.
pub fn needs_approval(agent: &str, command: &str) -> String {
    let escalated =
        json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "x"});
    match agent {
        "codex" => format!("@@call exec_command {escalated}@@"),
        _ => format!("@@sh {command}@@"),
    }
}

/// Presses a key in a dialog until that is answered: some ignore keys in their first moments.
pub fn answer_dialog(bench: &Workbench, pane: &str, key: &str) {
    bench.expect(pane, "state", "blocked");
    until("an answered dialog", || {
        bench.run(&["pane", "send", pane, "--keys", key]);
        let others = "working,idle,done";
        bench
            .output(&["pane", "wait", pane, "--state", others, "--timeout", "3"], b"")
            .status
            .success()
    });
}

/// A paste, because an Enter just after fast typing is a line break to Codex and Kimi.
fn submit(screen: &Screen, text: &str) {
    screen.send(format!("\x1b[200~{text} \x1b[201~\r"));
}

/// Waits for the state in the border, the tab and the status bar.
#[track_caller]
fn see_state(screen: &Screen, glyph: &str, state: &str) {
    eventually(|| {
        let rows = screen.rows();
        let shown = rows[0].contains(glyph)
            && rows[1].contains(&format!("{glyph} {state}"))
            && rows[rows.len() - 1].contains(&format!("{glyph} 1 {state}"));
        shown.then_some(()).ok_or_else(|| format!("{state} on\n{}", rows.join("\n")))
    });
}

pub fn conversation(bench: &Workbench, pane: &str) -> String {
    eventually(|| bench.pane(pane)["conversation"].as_str().map(Into::into).ok_or("an id".into()))
}

/// Kills the server. After a new start, the model must still be sent `earlier`.
fn crash_and_resume(bench: &Workbench, pane: &str, earlier: &str) -> (Screen, Request) {
    let (id, server) = (conversation(bench, pane), bench.server_pid());
    let program = bench.pane(pane)["pid"].as_u64().unwrap() as u32;
    // Changes are saved before a command is answered.
    bench.run(&["pane", "focus", pane]);
    signal(server, Signal::KILL);
    until("the old processes' end", || !is_running(server) && !is_running(program));
    let screen = Screen::start(bench.command(BINARY), 80, 24);
    screen.see("C-b ?");
    assert_eq!(bench.run(&["pane", "ask", pane, "and now? @@say resumed@@"]), "resumed");
    let request = turn_with(bench, "and now?");
    assert!(request.mentions(earlier));
    assert_eq!(conversation(bench, pane), id);
    (screen, request)
}

/// The request of a turn, and not one for its title, which offers no shell.
pub fn turn_with(bench: &Workbench, text: &str) -> Request {
    let is_shell = |tool: &String| ["Bash", "bash", "exec_command"].contains(&tool.as_str());
    let model = bench.model();
    model.wait_for(|request| {
        let prompt = request.prompt();
        prompt.contains(text)
            && !prompt.starts_with("Generate a concise")
            && request.tools().iter().any(is_shell)
    })
}

fn launched(agent: &str) {
    let bench = bench();
    let screen = bench.attach();
    screen.prefix("a");
    screen.see("Launch");
    screen.enter(agent);
    screen.see(&format!("2 {agent}"));
    screen.prefix("z");
    see_state(&screen, "○", "idle");

    screen.send("first line");
    screen.see("first line");
    screen.send(SHIFT_ENTER);
    submit(&screen, "second line @@hold reply@@ @@say **All** green@@");
    see_state(&screen, "◐", "working");
    turn_with(&bench, "first line\nsecond line");
    bench.model().release("reply");
    see_state(&screen, "✓", "done");
    screen.see("All green");

    submit(&screen, &needs_approval(agent, "touch approved"));
    see_state(&screen, "▲", "blocked");
    screen.see("needs approval");
    assert!(!bench.project().join("approved").exists());
    answer_dialog(&bench, "2", "Enter");
    see_state(&screen, "✓", "done");
    assert!(bench.project().join("approved").exists());

    submit(&screen, "slowly @@hold never@@");
    turn_with(&bench, "slowly");
    see_state(&screen, "◐", "working");
    screen.send(ESC);
    see_state(&screen, "○", "idle");

    // Kimi would join the interrupted prompt to the next.
    bench.model().release("never");
    let (screen, _) = crash_and_resume(&bench, "2", "second line");

    let tool = "touch begun; while sleep 0.1; do date > beat; done # in-PROJECT";
    let mark = bench.project().display().to_string();
    submit(&screen, &needs_approval(agent, &tool.replace("PROJECT", &mark)));
    answer_dialog(&bench, "2", "Enter");
    bench.wait_for_file("project/beat");
    let is_tool_running = || {
        bench
            .command("pgrep")
            .args(["-f", &format!("in-{mark}")])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(is_tool_running());
    screen.prefix("x");
    screen.see(&format!("Close pane 2 and end {agent}?"));
    screen.send("y");
    until("the tool's end", || !is_tool_running());
}

/// A model that is not the default, as `--model` takes it and as a request names it.
pub fn other_model(agent: &str) -> (&'static str, &'static str) {
    match agent {
        "claude" => ("claude-haiku-4-5", "claude-haiku-4-5"),
        "codex" => ("m2", "m2"),
        _ => ("mock/m2", "m2"),
    }
}

fn typed_at_a_prompt(agent: &str) {
    let (option, model) = other_model(agent);
    let bench = bench();
    let screen = bench.attach();
    let start = |screen: &Screen| {
        screen.enter(&format!("{agent} --model {option}"));
        screen.see(&format!("1 {agent}"));
        see_state(screen, "○", "idle");
        screen.send("ready?");
        screen.see("ready?");
    };
    let quit = |screen: &Screen| {
        submit(screen, if agent == "claude" { "/exit" } else { "/quit" });
        bench.expect("1", "agent", "shell");
        bench.expect("1", "state", "idle");
        assert!(bench.pane("1")["conversation"].is_null());
        screen.enter("clear; echo $((6 * 7))-in-a-shell");
        screen.see("42-in-a-shell");
    };

    start(&screen);
    submit(&screen, " @@hold reply@@ @@say **Quite** ready@@");
    see_state(&screen, "◐", "working");
    assert_eq!(turn_with(&bench, "ready?").model(), model);
    bench.model().release("reply");
    see_state(&screen, "✓", "done");
    screen.see("Quite ready");

    let (screen, request) = crash_and_resume(&bench, "1", "ready?");
    assert_eq!(request.model(), model);
    quit(&screen);

    start(&screen);
    submit(&screen, " @@status 500@@");
    see_state(&screen, "✗", "error");
    quit(&screen);
}

/// Gives the agent a hook that writes `hooked` after a turn. Returns the file that holds it.
fn add_own_hook(bench: &Workbench, agent: &str) -> &'static str {
    let run = format!("echo ran > {}/hooked", bench.root().display());
    let (file, text) = match agent {
        "claude" => {
            let stop = json!([{"hooks": [{"type": "command", "command": run}]}]);
            ("home/.claude/settings.json", json!({"hooks": {"Stop": stop}}).to_string())
        }
        "codex" => {
            let file = "home/.codex/config.toml";
            let hook =
                format!(r#"{{"async":false,"command":"{run}","timeout":600,"type":"command"}}"#);
            let hash = Sha256::digest(format!(r#"{{"event_name":"stop","hooks":[{hook}]}}"#));
            let own = format!(
                "[hooks]\nStop = [{{hooks = [{{type = 'command', command = '{run}'}}]}}]\n\
                 [hooks.state.'{}:stop:0:0']\ntrusted_hash = 'sha256:{hash:x}'\n",
                bench.root().join(file).display()
            );
            (file, bench.read(file) + &own)
        }
        "kimi" => {
            let file = "home/.kimi-code/config.toml";
            (file, bench.read(file) + &format!("[[hooks]]\nevent = 'Stop'\ncommand = '{run}'\n"))
        }
        _ => {
            let handler = format!("() => pi.exec('sh', ['-c', '{run}'])");
            let text = format!("export default (pi) => pi.on('agent_end', {handler});");
            ("home/.pi/agent/extensions/own.js", text)
        }
    };
    bench.write(file, text);
    file
}

fn beside_the_users_settings(agent: &str) {
    let bench = bench();
    let file = add_own_hook(&bench, agent);
    let before = bench.read(file);
    let screen = bench.attach();
    bench.run(&["pane", "new", "--tab", "--agent", agent]);
    assert_eq!(bench.run(&["pane", "ask", "2", "@@say hello@@"]), "hello");
    bench.wait_for_file("hooked");
    // Codex keeps counters of its own in that file.
    let after = bench.read(file);
    assert!(before.lines().all(|line| after.contains(line)), "{after}");
    assert!(agent == "codex" || after == before, "{after}");
    let ours = ["-rliE", "superterm|session-flags", "--include=*.toml", "--include=settings*.json"];
    let homes = [".claude", ".codex", ".kimi-code", ".pi"].map(|name| bench.home().join(name));
    let found = bench.command("grep").args(ours).args(homes).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    assert_eq!(std::fs::read_dir(bench.project()).unwrap().count(), 0);

    let (file, saved) = match agent {
        "claude" => {
            submit(&screen, "/effort low");
            (file, "low")
        }
        "codex" => {
            submit(&screen, "/model");
            screen.see("enter select");
            screen.send("\r");
            screen.see("Reasoning");
            screen.send("\r");
            (file, "model = \"gpt-")
        }
        "kimi" => {
            submit(&screen, "/theme light");
            ("home/.kimi-code/tui.toml", "theme = \"light\"")
        }
        _ => {
            screen.send("\x14");
            ("home/.pi/agent/settings.json", "hideThinkingBlock")
        }
    };
    assert!(!after.contains(&format!("\"{saved}")));
    eventually(|| {
        let text = std::fs::read_to_string(bench.root().join(file)).unwrap_or_default();
        let is_saved = text.contains(saved);
        is_saved.then_some(()).ok_or_else(|| format!("{saved} in\n{text}\n{}", screen.text()))
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_is_done_while_a_background_shell_lives_on() {
    let bench = bench();
    bench.run(&["pane", "new", "--agent", "claude", "--name", "agent"]);
    let prompt =
        r#"@@call Bash {"command":"sleep 600","run_in_background":true}@@ @@say serving@@"#;
    assert_eq!(bench.run(&["pane", "ask", "agent", prompt, "--timeout", "90"]), "serving");
    bench.expect("agent", "state", "done");
    bench.expect("agent", "detail", "1 shell still running");
    assert_eq!(bench.run(&["pane", "ask", "agent", "@@say more@@", "--timeout", "60"]), "more");
}
