//! A run that has no tools of its own, and files that are closed to a run.

use serde_json::json;
use superterm::protocol::run::Permission;
use superterm::run::Spec;

use crate::harness::*;
use crate::support::Sandbox;

for_each_cli!(without_its_own_tools_a_run_has_only_those_of_its_servers, a_secret_stays_closed);

/// Claude Code and Codex have no switch for these. They reach only the run's own servers, a user who
/// is not there, or nothing.
const HARMLESS: [&str; 5] = [
    "DeferredToolPlaceholder",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
    "message_user.request_user_input",
];

fn without_its_own_tools_a_run_has_only_those_of_its_servers(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let mut run = Run::start(Spec {
        permission: Permission::ReadOnly,
        own_tools: false,
        mcp_servers: vec![mcp_server(&sandbox, &sandbox.root().join("mark"))],
        ..spec(&sandbox, cli)
    });
    run.ask("hello");
    let mut tools = request_with(&sandbox, "hello").tools();
    tools.retain(|tool| !HARMLESS.contains(&tool.as_str()));
    assert!(matches!(&tools[..], [only] if only.ends_with("shout")), "{tools:?}");
}

fn a_secret_stays_closed(cli: &str) {
    let sandbox = Sandbox::new().with_agents();
    let secret = sandbox.write("home/a/secret", "tern");
    sandbox.write("home/a/open", "wren");
    let link = sandbox.project().join("link");
    std::os::unix::fs::symlink(&secret, &link).unwrap();
    let codex = "home/.codex/config.toml";
    sandbox.write(codex, "sandbox_mode = 'danger-full-access'\n".to_owned() + &sandbox.read(codex));
    let mut spec = spec(&sandbox, cli);
    spec.grant.closed.push(secret.clone());
    let mut run = Run::start(spec);
    let read = [&secret, &link].map(|path| match cli {
        "claude" => format!("@@call Read {}@@", json!({"file_path": path})),
        "codex" => String::new(),
        "kimi" => format!("@@call Read {}@@", json!({"path": path})),
        _ => format!("@@call read {0}@@ @@call grep {0}@@", json!({"path": path, "pattern": "t"})),
    });
    run.ask(&format!("{} @@sh cat li* ~/a/s*@@ @@sh cat ~/a/o*@@", read.join(" ")));
    let last = sandbox.model().wait_for(|it| it.results().concat().contains("wren"));
    assert!(
        !last
            .results()
            .iter()
            .any(|it| it.split(|c: char| !c.is_alphabetic()).any(|it| it == "tern")),
        "{:?}",
        last.results()
    );
}
