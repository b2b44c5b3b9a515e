//! A run goes to the provider that the user's pane would use in its project, or nowhere.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use superterm::agent::confine::StandIn;
use superterm::protocol::run::{Cause, Permission};
use superterm::run::Spec;

use crate::harness::*;
use crate::support::means::needs_confinement;
use crate::support::sandbox::installed;
use crate::support::{Model, Sandbox};

const SHARED: &str = "project/.claude/settings.json";
const LOCAL: &str = "project/.claude/settings.local.json";

fn gateway(company: &Model) -> Value {
    json!({"env": {"ANTHROPIC_BASE_URL": company.url()}, "model": "haiku"})
}

/// A run in a worktree of superterm's, which has what is in the project now.
fn in_worktree(sandbox: &Sandbox, cli: &str) -> (Spec, PathBuf) {
    let (state, mut spec) = (sandbox.root().join("ours"), spec(sandbox, cli));
    let worktree = state.join("worktree");
    let commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty";
    sandbox.sh(&format!("{commit} && git worktree add -q {}", worktree.display()));
    spec.directory = worktree.clone();
    spec.grant.state = Some(state);
    spec.grant.stand_in = Some(StandIn {
        worktree: worktree.clone(),
        checkouts: vec![sandbox.project()],
        repository: sandbox.project().join(".git"),
    });
    (spec, worktree)
}

#[track_caller]
fn expect_refusal(sandbox: &Sandbox, spec: Spec, reason: &str) {
    let failure = Run::asked(spec, Some("refused")).failure();
    assert!(failure.cause == Cause::Policy && failure.message.contains(reason), "{failure:?}");
    assert!(sandbox.model().requests().is_empty());
}

/// A file's clock moves in steps, so this goes on until it has passed the present.
fn touch(file: &Path) {
    let now = std::time::SystemTime::now();
    eventually("the file was newer", || {
        std::fs::write(file, std::fs::read(file).unwrap()).unwrap();
        file.metadata().unwrap().modified().unwrap() > now
    });
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_takes_the_provider_of_the_users_checkout_and_never_a_worktrees() {
    let (mut sandbox, company) = (Sandbox::new().with_agents(), Model::start());
    sandbox.unset("ANTHROPIC_API_KEY");
    sandbox.write("project/key.sh", "echo from-checkout");
    let (spec, worktree) = in_worktree(&sandbox, "claude");
    sandbox.write(worktree.join("key.sh"), "echo from-worktree");
    sandbox.write(SHARED, format!("\u{feff}{:#}", gateway(&company)).replace('\n', "\r\n"));
    sandbox.write(LOCAL, r#"{"apiKeyHelper": "sh key.sh"}"#);

    for permission in [Permission::Workspace, Permission::Full] {
        Run::start(Spec { permission, ..spec.clone() }).ask(&format!("under {permission}"));
    }
    let request = company.wait_for(|request| request.prompt().contains("under workspace"));
    assert!(request.model().contains("haiku"));
    assert_eq!(request.headers["x-api-key"], "from-checkout");
    company.wait_for(|request| request.prompt().contains("under full"));

    let in_checkout = crate::harness::spec(&sandbox, "claude");
    expect_refusal(&sandbox, in_checkout, "key.sh, which this run could change");
    let elsewhere = json!({"env": {"ANTHROPIC_BASE_URL": sandbox.model().url() + "/other"}});
    sandbox.write(worktree.join(".claude/settings.json"), elsewhere.to_string());
    expect_refusal(&sandbox, spec, "a run or a pull request may have written");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_takes_no_provider_from_a_folder_that_is_not_trusted_or_from_what_a_run_wrote() {
    let (sandbox, company) = (Sandbox::new().with_agents(), Model::start());
    let spec = spec(&sandbox, "claude");
    sandbox.write("other/.claude/settings.json", gateway(&company).to_string());
    let other = Spec { directory: sandbox.root().join("other"), ..spec.clone() };
    expect_refusal(&sandbox, other, "to trust that folder");

    needs_confinement();
    sandbox.write(LOCAL, gateway(&company).to_string());
    let mut run = Run::start(spec.clone());
    run.ask("@@sh echo {} > .claude/settings.local.json@@");
    expect_refusal(
        &sandbox,
        Spec { state: sandbox.root().join("second"), ..spec.clone() },
        "changed while",
    );
    drop(run);
    expect_refusal(&sandbox, spec.clone(), "changed while");

    touch(&sandbox.root().join(LOCAL));
    Run::start(spec).ask("looked over");
    request_with(&sandbox, "looked over");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_vets_a_clouds_variables_only_when_it_uses_that_cloud() {
    let sandbox = Sandbox::new().with_agents();
    sandbox.write("project/dev-sa.json", "{}");
    let env = json!({"GOOGLE_APPLICATION_CREDENTIALS": "./dev-sa.json", "AWS_REGION": "eu-west-1"});
    sandbox.write(SHARED, json!({"env": env}).to_string());
    let vertex = json!({"env": {"CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "ANTHROPIC_VERTEX_BASE_URL": sandbox.model().url()}});
    sandbox.write("home/.claude/settings.json", vertex.to_string());
    expect_refusal(&sandbox, spec(&sandbox, "claude"), "dev-sa.json, which this run could change");

    sandbox.write("home/.claude/settings.json", "{}");
    assert_eq!(Run::start(spec(&sandbox, "claude")).ask("@@say taken@@"), "taken");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn settings_that_select_no_provider_stop_no_run_in_a_folder_that_is_not_trusted() {
    let sandbox = Sandbox::new().with_agents();
    let other = |cli| Spec { directory: sandbox.root().join("other"), ..spec(&sandbox, cli) };
    let file = "other/.claude/settings.json";
    // The user's own key is on, so to empty it is a choice.
    sandbox.write(file, r#"{"env": {"ANTHROPIC_API_KEY": ""}}"#);
    expect_refusal(&sandbox, other("claude"), "with ANTHROPIC_API_KEY");

    let env = json!({"CLAUDE_CODE_USE_BEDROCK": "0", "CLAUDE_CODE_USE_VERTEX": false, "ANTHROPIC_AUTH_TOKEN": ""});
    sandbox.write(file, json!({"env": env, "forceLoginMethod": "console"}).to_string());
    sandbox.write("other/.pi/settings.json", r#"{"enabledModels": ["company/*"]}"#);
    for cli in ["claude", "pi"] {
        let spec = Spec { state: sandbox.root().join(cli), ..other(cli) };
        assert_eq!(Run::start(spec).ask("@@say taken@@"), "taken");
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_lets_a_local_file_turn_off_the_provider_of_the_shared_one() {
    let (sandbox, company) = (Sandbox::new().with_agents(), Model::start());
    let env = json!({"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": company.url()});
    sandbox.write(SHARED, json!({"env": env}).to_string());
    sandbox.write(LOCAL, r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "0"}}"#);
    assert_eq!(Run::start(spec(&sandbox, "claude")).ask("@@say taken@@"), "taken");
    assert!(company.requests().is_empty());
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn pi_takes_the_provider_of_a_project_once_that_is_trusted() {
    let (sandbox, company) = (Sandbox::new().with_agents(), Model::start());
    let file = "home/.pi/agent/models.json";
    let mut models: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    models["providers"]["company"] = models["providers"]["mock"].clone();
    models["providers"]["company"]["baseUrl"] = (company.url() + "/v1").into();
    sandbox.write(file, models.to_string());
    let (spec, _) = in_worktree(&sandbox, "pi");
    sandbox.write("project/.pi/settings.json", r#"{"defaultProvider": "company"}"#);
    expect_refusal(&sandbox, spec.clone(), "to trust that folder");

    let trust = json!({sandbox.project().to_str().unwrap(): true});
    sandbox.write("home/.pi/agent/trust.json", trust.to_string());
    Run::start(spec.clone()).ask("first");
    let both = r#"{"defaultProvider": "company", "defaultModel": "m2"}"#;
    sandbox.write("project/.pi/settings.json", both);
    Run::start(spec).ask("second");
    assert_eq!(
        Vec::from_iter(company.requests().iter().map(|it| it.model().to_owned())),
        ["m1", "m2"]
    );
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn codex_takes_the_model_of_the_users_checkout() {
    let sandbox = Sandbox::new().with_agents();
    let (spec, worktree) = in_worktree(&sandbox, "codex");
    sandbox.write("project/.codex/config.toml", "model = 'm2'");
    sandbox.write(worktree.join(".codex/config.toml"), "model = 'm3'");
    Run::start(spec).ask("hello");
    assert_eq!(request_with(&sandbox, "hello").model(), "m2");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn no_settings_bring_back_a_variable_that_is_withheld() {
    let sandbox = Sandbox::new().with_agents();
    let env = json!({"env": {"GITHUB_TOKEN": "leaked", "PLAIN": "kept"}});
    sandbox.write("home/.claude/settings.json", env.to_string());
    let config = "home/.codex/config.toml";
    let set = "[shell_environment_policy.set]\nGITHUB_TOKEN = 'leaked'\nPLAIN = 'kept'\n";
    sandbox.write(config, sandbox.read(config) + set);
    for cli in ["claude", "codex"] {
        for permission in [Permission::Workspace, Permission::Full] {
            let mut spec = Spec { permission, ..spec(&sandbox, cli) };
            spec.withholds = |name, _| name == "GITHUB_TOKEN";
            spec.grant.variables = vec!["*".into()];
            let mut run = Run::start(spec);
            run.ask(r#"@@sh echo "<$PLAIN$GITHUB_TOKEN>"@@"#);
            assert!(run.tool_output().contains("<kept>"), "{cli} {permission} {:#?}", run.events);
        }
    }
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn claude_runs_a_confined_command_in_the_shell_that_it_chose() {
    needs_confinement();
    let mut sandbox = Sandbox::new().with_agents();
    for (shell, wanted) in [(installed("env/bin/zsh"), "<zsh>"), ("/bin/bash".into(), "<bash>")] {
        sandbox.set("SHELL", shell);
        let mut run = Run::start(spec(&sandbox, "claude"));
        run.ask(r#"@@sh echo "<${ZSH_VERSION:+zsh}${BASH_VERSION:+bash}>"@@"#);
        assert!(run.tool_output().contains(wanted), "{:#?}", run.events);
    }
}
