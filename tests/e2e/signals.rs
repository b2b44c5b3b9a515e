//! Agents whose signals have changed or are turned off: a pane then says less, and nothing wrong.

use crate::support::*;

/// Reports a line that it reads as its state, and gives one that is JSON to its hook.
const CHANGED: &str = r#"#!/bin/sh
echo listening
while read -r line; do
    case $line in
    {*) echo "$line" | "$SUPERTERM_WIRING/hook" "${0##*/}" ;;
    *) printf '\033]7501;state=%s\033\\' "$line" ;;
    esac
done
"#;

/// Has the real Kimi write `round.` for whatever matches `$RENAMED` in its log.
const RENAMING: &str = r#"const fs = require("node:fs");
const { open } = fs.promises;
fs.promises.open = async (file, ...rest) => {
  const handle = await open(file, ...rest);
  const write = handle.writeFile.bind(handle);
  const rename = (data) => Buffer.from(data).toString().replace(RegExp(process.env.RENAMED, "g"), "round.");
  if (String(file).endsWith("wire.jsonl")) handle.writeFile = (data, ...more) => write(rename(data), ...more);
  return handle;
};
require("node:module").syncBuiltinESMExports();
"#;

fn open(bench: &Workbench, agent: &str) -> String {
    bench.run(&["pane", "new", "--agent", agent, "--tab", "--no-focus"])
}

fn submit(bench: &Workbench, pane: &str, text: &str) {
    bench.expect(pane, "state", "idle");
    bench.run(&["pane", "send", pane, text]);
    bench.see(pane, "hello");
    // An Enter just after fast typing can be taken for a line break.
    until("a request", || {
        bench.run(&["pane", "send", pane, "--keys", "Enter"]);
        bench.model().requests().iter().any(|request| request.prompt().contains(text))
    });
}

#[test]
fn a_state_that_the_agents_own_hooks_contradict_becomes_unknown() {
    let bench = Workbench::new();
    let prompt = r#"{"transcript_path":"/log","prompt":"hi"}"#;
    let reply = r#"{"transcript_path":"/log","last_assistant_message":"ok"}"#;
    let mut panes = Vec::new();
    for agent in ["claude", "codex", "kimi", "pi"] {
        bench.script(agent, CHANGED);
        for (state, news) in [("idle", prompt), ("working", reply), ("idle", "running")] {
            let pane = open(&bench, agent);
            bench.see(&pane, "listening");
            bench.enter(&pane, state);
            bench.expect(&pane, "state", state);
            bench.enter(&pane, news);
            panes.push(pane);
        }
    }
    for pane in panes {
        bench.expect(&pane, "state", "unknown");
        bench.enter(&pane, "blocked");
        bench.expect(&pane, "state", "blocked");
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_kimi_whose_log_has_changed_is_unknown() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    let script = bench.write("renaming.cjs", RENAMING);
    let start = |name: &str, pattern: &str| {
        let line = format!(
            r#"RENAMED='{pattern}' exec node -r {} "$(command -v kimi)""#,
            script.display()
        );
        bench.script(name, &format!("#!/bin/sh\n{line}\n"));
        format!("[agents.{name}]\nwiring = 'kimi'\n")
    };
    bench.configure(&(start("silent", r"turn\.") + &start("endless", r"turn\.(?=ended)")));
    let [silent, endless] = ["silent", "endless"].map(|agent| open(&bench, agent));
    submit(&bench, &silent, "hello @@hold first@@");
    submit(&bench, &endless, "hello @@hold second@@");
    bench.expect(&silent, "state", "unknown");
    bench.expect(&endless, "state", "working");
    bench.model().release("second");
    bench.expect(&endless, "state", "unknown");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn kimi_works_while_a_subagent_does_its_init() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.model().answer_with(|_| Some(Answer { hold: Some("init".into()), ..Answer::say("ok") }));
    let pane = open(&bench, "kimi");
    bench.expect(&pane, "state", "idle");
    bench.run(&["pane", "send", &pane, "/init"]);
    bench.see(&pane, "/init");
    until("a request", || {
        bench.run(&["pane", "send", &pane, "--keys", "Enter"]);
        !bench.model().requests().is_empty()
    });
    bench.expect(&pane, "state", "working");
    bench.model().release("init");
    bench.expect(&pane, "state", "done");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_has_its_state_and_comes_back_where_our_hooks_and_tools_are_forbidden() {
    system::Etc::private(|etc| {
        let policy = r#"{"allowManagedHooksOnly": true, "disableSideloadFlags": true}"#;
        etc.fill("claude-code", &[("managed-settings.json", policy)]);
        let bench = Workbench::within(Sandbox::new().with_agents());
        let pane = open(&bench, "claude");
        submit(&bench, &pane, "hello @@hold reply@@ @@say Noted@@");
        bench.expect(&pane, "state", "working");
        bench.model().release("reply");
        bench.expect(&pane, "state", "done");
        let id = crate::agents::conversation(&bench, &pane);
        until("a saved reply", || {
            !bench.sh("grep -rl end_turn ~/.claude/projects || :").is_empty()
        });
        assert!(bench.fail(&["pane", "sleep", &pane]).contains("hooks are off"));

        let program = bench.pane(&pane)["pid"].as_u64().unwrap() as u32;
        bench.run(&["pane", "focus", &pane]);
        bench.kill_server(rustix::process::Signal::KILL);
        until("the old agent's end", || !is_running(program));
        let screen = Screen::start(bench.command(BINARY), 80, 24);
        screen.see("Noted");
        assert_eq!(crate::agents::conversation(&bench, &pane), id);
    });
}
