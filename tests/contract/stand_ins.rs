//! Faults that no real CLI shows on demand, and an ACP agent that only the config declares.

use std::time::Duration;

use superterm::agent::catalog::Catalog;
use superterm::agent::confine::{Grant, Means};
use superterm::agent::probe::{self, Login, Report};
use superterm::protocol::run::{Cause, Event, Failure, Permission};
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::support::Sandbox;

fn declared(sandbox: &Sandbox) -> Spec {
    let config = format!("mine.acp = [{:?}]", fixture("acp-agent"));
    let agent = Catalog::new(&toml::from_str(&config).unwrap()).get("mine").unwrap().clone();
    Spec { agent, ..spec(sandbox, "pi") }
}

fn failure(spec: Spec, prompt: &str) -> Failure {
    let mut run = Run::asked(spec, Some(prompt));
    let failure = run.failure();
    assert_eq!(run.finish().as_ref(), Some(&failure));
    failure
}

#[test]
fn a_declared_acp_agent_works_with_no_code() {
    let sandbox = Sandbox::new();
    let mut run = Run::start(declared(&sandbox));
    assert_eq!(run.ask("hi"), "hello");
    run.finish();
    let mut again =
        Run::start(Spec { start: Start::Resume(run.started().0), ..declared(&sandbox) });
    assert_eq!(again.ask("hi"), "hello");

    let failure = failure(Spec { start: fork_of("one/1"), ..declared(&sandbox) }, "hi");
    assert_eq!(failure.message, "mine cannot fork a conversation");
}

#[test]
fn a_declared_agent_is_confined_whole_or_refused() {
    crate::support::means::needs_confinement();
    let sandbox = Sandbox::new();
    let read_only = Spec { permission: Permission::ReadOnly, ..declared(&sandbox) };
    assert_eq!(
        failure(Spec { means: Means::NONE, ..read_only.clone() }, "WRITE").cause,
        Cause::Setup
    );
    let files = ["project/inside", "outside", "home/.local/share/acp-agent/session"];
    let written = || files.map(|file| sandbox.root().join(file).exists());
    Run::start(read_only).ask("WRITE");
    assert_eq!(written(), [false, false, true]);
    Run::start(declared(&sandbox)).ask("WRITE");
    assert_eq!(written(), [true, false, true]);
}

#[test]
fn unknown_events_are_skipped_and_unknown_requests_refused() {
    let sandbox = Sandbox::new();
    assert_eq!(Run::start(declared(&sandbox)).ask("NOISE"), "calm");
}

#[test]
fn messages_sent_before_the_handshake_keep_their_order() {
    let sandbox = Sandbox::new();
    let mut run = Run::asked(declared(&sandbox), Some("NOISE"));
    run.send("hi");
    let replies = [(); 2].map(|()| {
        run.until(|event| match event {
            Event::Text { delta } => Some(delta.clone()),
            _ => None,
        })
    });
    assert_eq!(replies, ["calm", "hello"]);
}

#[test]
fn a_turn_that_writes_without_end_fails() {
    let sandbox = Sandbox::new();
    let failure = failure(declared(&sandbox), "ENDLESS");
    assert_eq!(failure.message, "mine wrote over 32 MiB in one turn");
}

#[test]
fn a_turn_with_nothing_in_it_is_no_success() {
    let sandbox = Sandbox::new();
    assert_eq!(Run::asked(declared(&sandbox), Some("EMPTY")).failure().cause, Cause::Model);
}

#[test]
fn a_renamed_field_fails_the_run_and_is_named() {
    let sandbox = Sandbox::new();
    assert_eq!(
        failure(declared(&sandbox), "RENAMED").message,
        "mine sent the end of a turn in a form that superterm cannot read: missing field `stopReason`"
    );
}

#[test]
fn a_crash_gives_the_status_and_the_last_words() {
    let sandbox = Sandbox::new();
    let mut run = Run::asked(declared(&sandbox), Some("CRASH"));
    let failure = run.failure();
    assert_eq!(failure.cause, Cause::Crash);
    assert!(
        failure.message.contains("status: 3") && failure.message.contains("out of memory"),
        "{failure:?}"
    );
    assert!(run.events.iter().any(|event| matches!(event, Event::ToolEnded { failed: true, .. })));
}

#[test]
fn silence_is_a_stall_unless_a_tool_runs() {
    let sandbox = Sandbox::new();
    let mut run = Run::start(Spec { stall_timeout: Duration::from_secs(3), ..declared(&sandbox) });
    assert_eq!(run.ask("SLOW"), "slept");
    run.send("SILENT");
    assert_eq!(run.failure().cause, Cause::Stall);
    assert_eq!(run.finish().unwrap().cause, Cause::Stall);
}

#[test]
fn a_missing_cli_is_named_with_its_install_command() {
    let sandbox = Sandbox::new();
    for cli in ["claude", "codex", "kimi", "pi"] {
        let failure = failure(spec(&sandbox, cli), "hi");
        assert_eq!(failure.cause, Cause::Missing);
        assert!(
            failure.message.contains(cli) && failure.remedy.contains("npm install"),
            "{failure:?}"
        );
        assert_eq!(block_on(probe::inspect(&agent(cli), &env(&sandbox))), Report::default());
    }
}

#[test]
fn a_cli_that_is_too_old_is_named_with_both_versions() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", "#!/bin/sh\n[ $1 = --version ] && exec echo '1.0.9 (Claude Code)'\necho unknown option >&2\nexit 1\n");
    let failure = failure(spec(&sandbox, "claude"), "hi");
    assert_eq!(failure.cause, Cause::TooOld);
    assert!(
        failure.message.contains("1.0.9") && failure.message.contains("2.1.358"),
        "{failure:?}"
    );
}

#[test]
fn another_cli_is_asked_only_for_its_version() {
    let sandbox = Sandbox::new();
    sandbox.script("aider", "#!/bin/sh\necho \"$@\" >> ~/calls\necho aider v0.86.1\n");
    let report = block_on(probe::inspect(&agent("aider"), &env(&sandbox)));
    assert_eq!((report.version.as_deref(), report.login), (Some("0.86.1"), Login::Unknown));
    assert_eq!(sandbox.read("home/calls"), "--version\n");
    assert!(failure(spec(&sandbox, "aider"), "hi").message.contains("agents.aider.acp"));
}

#[test]
fn a_run_that_cannot_start_as_asked_says_why() {
    let sandbox = Sandbox::new();
    let base = || declared(&sandbox);
    for (spec, reason) in [
        (Spec { directory: sandbox.root().join("gone"), ..base() }, "gone is not a directory"),
        (Spec { directory: sandbox.home(), ..base() }, ".claude"),
        (
            Spec {
                grant: Grant { writable: vec![sandbox.root().join("run")], ..Grant::default() },
                ..base()
            },
            "lift its own limits",
        ),
        (Spec { state: sandbox.project().join("state"), ..base() }, "lift its own limits"),
        (
            Spec { start: Start::Resume("--help".into()), ..spec(&sandbox, "claude") },
            "not a conversation id",
        ),
        (Spec { start: fork_of("../../x"), ..spec(&sandbox, "kimi") }, "not a conversation id"),
    ] {
        let failure = failure(spec, "hi");
        assert!(failure.cause == Cause::Setup && failure.message.contains(reason), "{failure:?}");
    }
}
