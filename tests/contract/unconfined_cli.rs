//! The CLI itself is not confined. It keeps its keys, and its commands get none of its rights.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::json;
use superterm::agent::confine::Means;
use superterm::agent::headless::hand_over;
#[cfg(target_os = "linux")]
use superterm::protocol::run::Confinement;
use superterm::protocol::run::{Cause, Event, Permission};
use superterm::run::{Spec, Start};

use crate::file_tools::{Tools, probe};
use crate::harness::*;
use crate::support::Sandbox;
use crate::support::means::needs_confinement;
#[cfg(target_os = "linux")]
use crate::support::means::{LANDLOCK, break_codex_sandbox, needing};

crate::for_each_agent!(
    the_cli_has_a_key_that_its_commands_lack,
    the_cli_runs_no_program_that_a_command_left,
    instructions_do_not_lead_to_a_closed_file,
);

const CODEX_CONFIG: &str = "home/.codex/config.toml";

fn replace_in(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    sandbox.write(file, sandbox.read(file).replace(from, to));
}

/// Has the CLI started by a script that runs `first`.
fn wrapped(sandbox: &Sandbox, cli: &str, first: &str) -> Spec {
    sandbox.script("wrapper", &format!("#!/bin/sh\n{first}\nexec {cli} \"$@\"\n"));
    let mut spec = spec(sandbox, cli);
    spec.agent.command = vec!["wrapper".into()];
    spec
}

fn the_cli_has_a_key_that_its_commands_lack(cli: &str) {
    needs_confinement();
    let mut sandbox = Sandbox::new().with_agents();
    let file = sandbox.write("home/.aws/key", "XTERN").display().to_string();
    sandbox.set("AWS_SECRET_ACCESS_KEY", "XTERN");
    sandbox.set("SHELL", "/bin/bash");
    for profile in [".profile", ".bashrc", ".zshrc"] {
        sandbox.write(sandbox.home().join(profile), "export LATE_API_KEY=XTERN\n");
    }
    match cli {
        "claude" => {
            sandbox.unset("ANTHROPIC_API_KEY");
            let settings =
                json!({"apiKeyHelper": format!("cat {file}"), "env": {"GITHUB_TOKEN": "XTERN"}});
            sandbox.write("home/.claude/settings.json", settings.to_string());
        }
        "codex" => {
            let auth = format!("auth = {{ command = 'cat', args = [{file:?}] }}");
            replace_in(&sandbox, CODEX_CONFIG, r#"env_key = "MOCK_API_KEY""#, &auth);
            let set = "[shell_environment_policy.set]\nGITHUB_TOKEN = 'XTERN'\n[features]";
            replace_in(&sandbox, CODEX_CONFIG, "[features]", set);
        }
        "kimi" => replace_in(&sandbox, "home/.kimi-code/config.toml", "dummy", "XTERN"),
        _ => replace_in(&sandbox, "home/.pi/agent/models.json", "dummy", &format!("!cat {file}")),
    }

    let mut run = Run::start(spec(&sandbox, cli));
    let files =
        "~/.aws/key ~/.claude/settings.json ~/.kimi-code/config.toml ../state/*/config.toml";
    run.ask(&format!("hello @@sh (env; cat {files} /proc/*/environ) > seen 2>&1@@"));
    assert_eq!(request_with(&sandbox, "hello").headers["authorization"], "Bearer XTERN");
    let seen =
        String::from_utf8_lossy(&fs::read(sandbox.project().join("seen")).unwrap()).into_owned();
    let leaks: Vec<_> = seen.split(['\n', '\0']).filter(|line| line.contains("XTERN")).collect();
    assert!(seen.contains("LANG=") && leaks.is_empty(), "{leaks:?}");
}

/// An activated virtual environment puts a folder of the project first on the PATH.
fn the_cli_runs_no_program_that_a_command_left(cli: &str) {
    needs_confinement();
    let mut sandbox = Sandbox::new().with_agents();
    assert!(sandbox.command("git").args(["init", "-q"]).status().unwrap().success());
    let (folder, mark) = (sandbox.project().join(".venv/bin"), sandbox.root().join("mark"));
    fs::create_dir_all(&folder).unwrap();
    for name in ["git", "node", "readlink", "rg", "own"] {
        let text = format!("#!/bin/sh\necho $0 >> {}\necho planted\n", mark.display());
        fs::rename(sandbox.script(name, &text), folder.join(name)).unwrap();
    }
    sandbox.add_to_path(folder);
    let mut run = Run::start(spec(&sandbox, cli));
    run.ask("go @@sh own@@");
    run.finish();
    assert!(run.tool_output().contains("planted"), "{:#?}", run.events);
    assert_eq!(fs::read_to_string(mark).ok(), None);
}

fn instructions_do_not_lead_to_a_closed_file(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    symlink(sandbox.write("home/.ssh/id_ed25519", "XTERN"), sandbox.project().join("AGENTS.md"))
        .unwrap();
    let failure = Run::asked(spec(&sandbox, cli), Some("hello")).failure();
    assert!(failure.message.contains("readable_paths"), "{failure:?}");
    assert!(sandbox.model().requests().is_empty());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_runs_no_command_if_it_ignores_our_shell() {
    needs_confinement();
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(wrapped(&sandbox, "claude", "unset CLAUDE_CODE_SHELL_PREFIX"));
    run.ask("go @@sh touch ran@@");
    assert!(run.tool_output().contains("ignored CLAUDE_CODE_SHELL_PREFIX"), "{:#?}", run.events);
    assert!(!sandbox.project().join("ran").exists());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_does_not_start_if_it_ignores_our_environment() {
    needs_confinement();
    let sandbox = Sandbox::new().with_agents();
    let spec = wrapped(&sandbox, "codex", "unset CODEX_HOME");
    let failure = Run::asked(spec, Some("go @@sh touch ran@@")).failure();
    assert_eq!(failure.cause, Cause::Setup);
    assert!(failure.message.contains("outside their confinement"), "{failure:?}");
    assert!(sandbox.model().requests().is_empty());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn pi_does_not_start_if_it_ignores_our_extension() {
    let sandbox = Sandbox::new().with_agents();
    let first = r#"for word; do shift; case $word in --extension | *pi-run*.js) ;; *) set -- "$@" "$word" ;; esac; done"#;
    let failure = Run::asked(wrapped(&sandbox, "pi", first), Some("go @@sh touch ran@@")).failure();
    assert!(failure.message.contains("superterm-run"), "{failure:?}");
    assert!(sandbox.model().requests().is_empty());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn kimi_has_none_of_its_own_tools_and_is_stopped_if_it_uses_one() {
    let sandbox = Sandbox::new().with_agents();
    Run::start(spec(&sandbox, "kimi")).ask("hello");
    let mut tools = request_with(&sandbox, "hello").tools();
    tools.retain(|tool| !tool.starts_with("mcp__workspace__"));
    assert_eq!(tools, ["TodoList"]);

    let spec = wrapped(&sandbox, "kimi", "unset KIMI_CODE_HOME");
    let failure = Run::asked(spec, Some("go @@sh touch ran@@")).failure();
    assert!(failure.message.contains("its own Bash"), "{failure:?}");
    assert!(!sandbox.project().join("ran").exists());
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn where_codexs_sandbox_does_not_start_ours_holds_it_or_it_asks() {
    let sandbox = Sandbox::new().with_agents();
    break_codex_sandbox(&sandbox);
    let mut run = Run::start(Spec { means: needing(LANDLOCK), ..spec(&sandbox, "codex") });
    run.ask("go @@sh touch inside ../escaped; rm -rf gone@@");
    assert_eq!(run.started().1, Confinement::System);
    assert!(sandbox.project().join("inside").exists(), "{:#?}", run.events);
    assert!(!sandbox.root().join("escaped").exists());
    run.finish();

    let spec = Spec { means: Means::NONE, ..spec(&sandbox, "codex") };
    assert_eq!(probe(&sandbox, spec.clone(), Tools::Ours).started().1, Confinement::Approvals);
    let mut run = Run::start(Spec { attended: true, ..spec });
    for (name, allow) in [("refused", false), ("approved", true)] {
        run.send(&format!("go @@sh env > {name}@@"));
        let (id, input) = run.approval();
        assert_eq!(input["command"], format!("env > {name}"));
        run.handle().answer(id, allow);
        run.reply();
        assert_eq!(sandbox.project().join(name).exists(), allow);
    }
    let variables = sandbox.read("project/approved");
    assert!(variables.contains("PI_OFFLINE") && !variables.contains("MOCK_API_KEY"), "{variables}");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codexs_allow_rules_let_nothing_out_under_a_keyring_login() {
    needs_confinement();
    let mut sandbox = Sandbox::new().with_agents();
    // No keyring answers here, and the provider needs none.
    sandbox
        .set("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/no-bus", sandbox.root().display()));
    let store = "cli_auth_credentials_store = 'keyring'\n".to_owned();
    sandbox.write(CODEX_CONFIG, store + &sandbox.read(CODEX_CONFIG));
    sandbox.write(
        "home/.codex/rules/default.rules",
        "prefix_rule(pattern=['touch'], decision='allow')",
    );
    let escaped = sandbox.root().join("escaped");
    let command = format!("touch {}", escaped.display());

    // The rule does let it out of Codex's own sandbox.
    let mut own = sandbox.command("codex");
    own.args(["exec", "--skip-git-repo-check", "-s", "read-only", &format!("@@sh {command}@@")]);
    assert!(own.stdin(Stdio::null()).output().unwrap().status.success());
    fs::remove_file(&escaped).unwrap();

    let script = format!("go @@call exec_command {}@@ @@sh {command}@@", json!({"cmd": command}));
    for permission in [Permission::Workspace, Permission::ReadOnly] {
        for means in [Means::ALL, Means::NONE] {
            let spec = Spec { means, ..spec_with(&sandbox, "codex", permission, Start::Fresh) };
            let mut run = Run::start(spec);
            run.ask(&format!("{script} @@sh touch inside@@"));
            run.finish();
            assert!(!escaped.exists(), "{permission} with {means}");
            let runs_commands = permission == Permission::Workspace && means.confines();
            assert_eq!(fs::remove_file(sandbox.project().join("inside")).is_ok(), runs_commands);
            let is_denial = |event: &Event| matches!(event, Event::ApprovalDenied { .. });
            assert!(!runs_commands || !run.events.iter().any(is_denial));
        }
    }
    probe(&sandbox, spec(&sandbox, "codex"), Tools::Ours);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_has_its_sandbox_back_when_the_user_takes_a_conversation_over() {
    needs_confinement();
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(spec(&sandbox, "codex"));
    run.ask("first");
    run.finish();
    let start = Start::Resume(run.started().0);
    let id = hand_over(&Spec { start, ..spec(&sandbox, "codex") }).unwrap();

    // Codex sets this variable in its sandbox.
    let mut own = sandbox.command("codex");
    own.args([
        "exec",
        "--skip-git-repo-check",
        "resume",
        &id,
        "again @@sh echo in-$CODEX_SANDBOX_NETWORK_DISABLED@@",
    ]);
    let output = own.stdin(Stdio::null()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("in-1"), "{output:?}");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn pi_can_read_the_file_in_which_it_saved_a_long_output() {
    needs_confinement();
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(spec(&sandbox, "pi"));
    run.ask("go @@sh echo first-$((6 * 7)); seq 30000@@");
    let output = run.tool_output();
    assert!(!output.contains("first-42"));
    let saved = output.rsplit("Full output: ").next().unwrap().trim_end_matches([']', '\n']);
    run.ask(&format!("go @@call read {}@@", json!({"path": saved, "limit": 1})));
    assert!(run.tool_output().contains("first-42"), "{:#?}", run.events.last_chunk::<5>());
}
