//! Errors that several CLIs make look like success.

use std::net::TcpListener;
use std::time::Duration;

use superterm::agent::headless::failure::from_now;
use superterm::protocol::run::{Cause, Event};
use superterm::run::{Spec, Start};

use crate::harness::*;
use crate::support::{Answer, Sandbox};

crate::for_each_agent!(
    an_error_from_the_provider_fails_with_its_cause,
    a_spent_plan_is_a_quota_with_its_reset_time,
    a_provider_that_is_down_is_a_network_failure,
    a_silent_model_is_a_stall,
    an_unknown_conversation_is_not_resumed,
);

fn an_error_from_the_provider_fails_with_its_cause(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(spec(&sandbox, cli));
    // Kimi joins a prompt to those that failed before it, so their scripts would mix.
    let fail_with = |status, message: &'static str| {
        sandbox.model().answer_with(move |request| match request.results().is_empty() {
            true if status == 503 => Some(Answer::shell(request, "true")),
            _ => Some(Answer::error(status, message)),
        });
    };
    for (status, message, cause) in [
        (503, "after a tool step", Cause::Model),
        (500, "oops", Cause::Model),
        (429, "slow down", Cause::RateLimit),
        (402, "pay up", Cause::Quota),
        (401, "who are you", Cause::Login),
    ] {
        fail_with(status, message);
        run.send("go");
        let failure = run.failure();
        assert_eq!(failure.cause, cause, "{failure:?}");
        assert!(!failure.message.is_empty() && !failure.remedy.is_empty());
    }
    sandbox.model().answer_with(|_| None);
    assert_eq!(run.ask("go @@say recovered@@"), "recovered");
}

/// Claude Code has a subscription's token. With `retries`, each CLI tries again as it would for a user.
fn subscribed(retries: bool) -> Sandbox {
    let mut sandbox = Sandbox::new().with_agents();
    sandbox.unset("ANTHROPIC_API_KEY");
    sandbox.set("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-dummy");
    if retries {
        sandbox.unset("CLAUDE_CODE_MAX_RETRIES");
        sandbox.unset("KIMI_LOOP_MAX_ATTEMPTS_PER_STEP");
        for (file, off, on) in [
            ("home/.codex/config.toml", "retries = 0", "retries = 4"),
            ("home/.pi/agent/settings.json", "false", "true"),
        ] {
            sandbox.write(file, sandbox.read(file).replace(off, on));
        }
    }
    sandbox
}

fn a_spent_plan_is_a_quota_with_its_reset_time(cli: &str) {
    let (sandbox, resets_at) = (subscribed(true), from_now(7200));
    // In these words of Anthropic's, only the wait tells it from a rate limit.
    let text = "This request would exceed your account's rate limit.".into();
    let refusal = Answer { text, ..Answer::limit(resets_at) };
    sandbox.model().answer_with(move |_| Some(refusal.clone()));
    let failure = Run::asked(spec(&sandbox, cli), Some("go")).failure();
    assert_eq!(failure.cause, Cause::Quota, "{failure:?}");
    // A wait is counted from when the CLI read it.
    let is_right = |at| (resets_at..resets_at + 60).contains(&at);
    assert!(failure.resets_at.is_some_and(is_right), "{failure:?}");
    assert!(failure.remedy.contains("resets at"), "{failure:?}");
    let requests = sandbox.model().requests();
    assert_eq!(requests.iter().filter(|request| !request.tools().is_empty()).count(), 1);
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_passing_limit_on_a_claude_subscription_is_a_rate_limit() {
    let sandbox = subscribed(false);
    let failure = Run::asked(spec(&sandbox, "claude"), Some("go @@status 429@@")).failure();
    assert_eq!((failure.cause, failure.resets_at), (Cause::RateLimit, None), "{failure:?}");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn pi_gives_the_reset_time_of_a_claude_subscription() {
    let (sandbox, resets_at) = (subscribed(true), from_now(7200));
    let models = "home/.pi/agent/models.json";
    let provider = sandbox.read(models).replace("openai-completions", "anthropic-messages");
    sandbox.write(models, provider.replace("/v1", ""));
    let refusal = Answer { text: "Error".into(), ..Answer::limit(resets_at) };
    sandbox.model().answer_with(move |_| Some(refusal.clone()));
    let failure = Run::asked(spec(&sandbox, "pi"), Some("go")).failure();
    assert_eq!((failure.cause, failure.resets_at), (Cause::Quota, Some(resets_at)), "{failure:?}");
}

fn a_provider_that_is_down_is_a_network_failure(cli: &str) {
    let mut sandbox = Sandbox::new().with_agents();
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let (up, down) = (sandbox.model().url(), format!("http://{}", hangs_up.local_addr().unwrap()));
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    sandbox.set("ANTHROPIC_BASE_URL", &down);
    for file in
        ["home/.codex/config.toml", "home/.kimi-code/config.toml", "home/.pi/agent/models.json"]
    {
        sandbox.write(file, sandbox.read(file).replace(&up, &down));
    }
    let spec = Spec { stall_timeout: Duration::from_secs(30), ..spec(&sandbox, cli) };
    let failure = Run::asked(spec, Some("hello")).failure();
    assert_eq!(failure.cause, Cause::Network, "{failure:?}");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn a_bad_login_is_not_retried_for_minutes() {
    let mut sandbox = Sandbox::new().with_agents();
    sandbox.unset("CLAUDE_CODE_MAX_RETRIES");
    let mut run = Run::asked(spec(&sandbox, "claude"), Some("go @@status 401@@"));
    assert_eq!(run.failure().cause, Cause::Login);
    assert_eq!(
        run.events.iter().filter(|event| matches!(event, Event::Retrying { .. })).count(),
        3
    );
}

fn a_silent_model_is_a_stall(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let spec = Spec { stall_timeout: Duration::from_secs(4), ..spec(&sandbox, cli) };
    assert_eq!(Run::asked(spec, Some("go @@hold forever@@")).failure().cause, Cause::Stall);
}

fn an_unknown_conversation_is_not_resumed(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let start = Start::Resume("01a2cbc0-a24e-7182-9a0c-a26962827c85".into());
    let failure = Run::asked(Spec { start, ..spec(&sandbox, cli) }, Some("hello")).failure();
    assert_eq!(failure.cause, Cause::Setup, "{failure:?}");
    assert!(sandbox.model().requests().is_empty());
}
