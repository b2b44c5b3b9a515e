//! A run that has no tools of its own.

use superterm::protocol::run::Permission;
use superterm::run::Spec;

use crate::harness::*;
use crate::support::Sandbox;

crate::for_each_agent!(without_its_own_tools_a_run_has_only_those_of_its_servers);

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
