//! Runs under an organisation's settings: each works as it promises, or fails with the cause.

use serde_json::{Value, json};
use superterm::agent::probe;
use superterm::protocol::run::{Cause, Event, Permission};
use superterm::run::Spec;

use crate::harness::*;
use crate::support::Sandbox;
use crate::support::means::needs_confinement;
use crate::support::system::Etc;

fn manage(etc: &Etc, settings: &Value) {
    etc.fill("claude-code", &[("managed-settings.json", &settings.to_string())]);
}

fn task(sandbox: &Sandbox) -> Spec {
    let mcp_servers = vec![mcp_server(sandbox, &sandbox.root().join("mark"))];
    Spec { mcp_servers, ..spec(sandbox, "claude") }
}

fn router(sandbox: &Sandbox) -> Spec {
    Spec { permission: Permission::ReadOnly, own_tools: false, ..task(sandbox) }
}

fn worker(sandbox: &Sandbox) -> Spec {
    Spec { needs_commands: true, ..task(sandbox) }
}

#[track_caller]
fn expect_refusal(sandbox: &Sandbox, spec: Spec, setting: &str) {
    let failure = Run::asked(spec, Some("refused")).failure();
    assert!(failure.cause == Cause::Policy && failure.message.contains(setting), "{failure:?}");
    assert!(sandbox.model().requests().iter().all(|request| !request.mentions("refused")));
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn where_our_tools_are_forbidden_a_task_goes_on_and_a_worker_does_not() {
    Etc::private(|etc| {
        let sandbox = Sandbox::new().with_agents();
        let theirs = mcp_server(&sandbox, &sandbox.project().join("started"));
        let servers =
            json!({"mcpServers": {"theirs": {"command": theirs.command, "args": theirs.args}}});
        for (file, text, setting) in [
            ("managed-mcp.json", servers.to_string(), "managed-mcp.json"),
            (
                "managed-settings.d/a.json",
                "\u{feff}{\r\n\"disableSideloadFlags\": true}".into(),
                "Sideload",
            ),
            ("managed-settings.json", r#"{"allowedMcpServers": []}"#.into(), "allowedMcpServers"),
        ] {
            etc.fill("claude-code", &[(file, &text)]);
            let mut run = Run::start(task(&sandbox));
            assert_eq!(run.ask(&format!("under {setting}")), "ok");
            let says_why =
                |it: &Event| matches!(it, Event::Notice { text } if text.contains(setting));
            assert!(run.events.iter().any(says_why), "{:#?}", run.events);
            let tools = request_with(&sandbox, setting).tools();
            assert!(tools.iter().all(|tool| !tool.contains("shout")), "{tools:?}");
            drop(run);
            expect_refusal(&sandbox, worker(&sandbox), setting);
            if file == "managed-mcp.json" {
                assert!(
                    !block_on(probe::inspect(&agent("claude"), &env(&sandbox))).models.is_empty()
                );
            }
        }
        assert!(!sandbox.project().join("started").exists());
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_run_that_would_not_be_what_it_claims_is_refused() {
    Etc::private(|etc| {
        needs_confinement();
        let sandbox = Sandbox::new().with_agents();
        let full = Spec { permission: Permission::Full, ..task(&sandbox) };
        let only = "allowManagedPermissionRulesOnly";
        for (settings, spec, setting) in [
            (json!({only: true}), task(&sandbox), only),
            (json!({only: true}), router(&sandbox), only),
            (json!({"permissions": {"disableBypassPermissionsMode": "disable"}}), full, "Bypass"),
            (json!({"env": {"CLAUDE_CODE_SHELL_PREFIX": "/bin/sh"}}), task(&sandbox), "PREFIX"),
            (
                json!({"permissions": {"additionalDirectories": ["~"]}}),
                task(&sandbox),
                "additional",
            ),
            (json!({"permissions": {"deny": ["mcp__*"]}}), router(&sandbox), "deny: mcp__*"),
            (json!({"permissions": {"ask": ["Bash"]}}), worker(&sandbox), "ask: Bash"),
            (json!({"requiredMaximumVersion": "2.0.0"}), task(&sandbox), "maximum version"),
        ] {
            manage(&etc, &settings);
            expect_refusal(&sandbox, spec, setting);
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn what_the_organisation_allows_works_and_what_it_asks_about_is_not_approved_by_us() {
    Etc::private(|etc| {
        needs_confinement();
        let sandbox = Sandbox::new().with_agents();
        let strict = json!({
            "allowManagedPermissionRulesOnly": true, "allowManagedHooksOnly": true,
            "allowedMcpServers": [{"serverName": "extra"}],
            "permissions": {"allow": ["mcp__extra"], "disableBypassPermissionsMode": "disable"},
        });
        manage(&etc, &strict);
        let mut run = Run::start(router(&sandbox));
        run.ask(r#"@@call shout {"text": "hi"}@@"#);
        assert!(run.tool_output().contains("HI!"), "{:#?}", run.events);
        drop(run);

        manage(&etc, &json!({"permissions": {"ask": ["Bash(touch *)"]}}));
        for permission in [Permission::Workspace, Permission::Full] {
            let mut run = Run::start(Spec { permission, ..worker(&sandbox) });
            run.ask("@@sh touch asked@@ @@sh echo $((6 * 7))@@");
            assert!(run.events.iter().any(|it| matches!(it, Event::ApprovalDenied { .. })));
            assert!(run.tool_output().contains("42") && !sandbox.project().join("asked").exists());
        }
        let mut run = Run::start(Spec { attended: true, ..task(&sandbox) });
        run.send("@@sh touch asked ../outside@@");
        let (id, _) = run.approval();
        run.handle().answer(id, true);
        run.reply();
        assert!(
            sandbox.project().join("asked").exists() && !sandbox.root().join("outside").exists()
        );
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_managed_hook_can_refuse_a_command_and_is_not_passed_over_if_confinement_breaks_it() {
    Etc::private(|etc| {
        needs_confinement();
        let sandbox = Sandbox::new().with_agents();
        let start = |command: &str| {
            let hooks = json!([{"hooks": [{"type": "command", "command": command}]}]);
            manage(&etc, &json!({"hooks": {"PreToolUse": hooks}}));
            Run::asked(spec(&sandbox, "claude"), Some("@@sh touch made@@"))
        };
        assert_eq!(start("exit 2").reply(), "ok");
        let failure = start("touch /etc/claude-code/audit").failure();
        assert!(
            failure.cause == Cause::Policy && failure.message.contains("PreToolUse"),
            "{failure:?}"
        );
        assert!(!sandbox.project().join("made").exists());
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_stays_in_its_own_home_if_the_system_keeps_the_login_in_the_keyring() {
    Etc::private(|etc| {
        for (file, users, stays) in [
            ("config.toml", "", true),
            ("config.toml", "cli_auth_credentials_store = 'file'\n", false),
            ("managed_config.toml", "cli_auth_credentials_store = 'file'\n", true),
            ("requirements.toml", "cli_auth_credentials_store = 'file'\n", true),
        ] {
            let sandbox = Sandbox::new().with_agents();
            let config = "home/.codex/config.toml";
            sandbox.write(config, users.to_owned() + &sandbox.read(config));
            etc.fill("codex", &[(file, "cli_auth_credentials_store = 'keyring'\r\n")]);
            Run::start(spec(&sandbox, "codex")).ask("hello");
            assert_eq!(sandbox.home().join(".codex/sessions").exists(), stays, "{file} {users}");
        }
    });
}
