//! Agents and shells in a pane on another machine, where superterm itself is not installed.

use super::recipe;
use super::wiring::SHIMMED;
use crate::agent::catalog::{Agent, Catalog, SHIMS};
use crate::agent::shell;
use crate::config::WiringKind;
use crate::ssh::script;

const AGENT: &str = include_str!("../../../assets/remote/agent.sh");
const SHELL: &str = include_str!("../../../assets/remote/shell.sh");
const CLAUDE_HOOKS: &str = include_str!("../../../assets/remote/claude.json");

/// The script that runs `agent`. A shell is the host's own, whatever is set for this machine.
pub fn program(agent: &Agent, args: &[String]) -> String {
    match agent.wiring {
        WiringKind::Shell => SHELL.into(),
        _ => format!("{} {}\n", wrapper(agent), script::join(agent.command.iter().chain(args))),
    }
}

fn wrapper(agent: &Agent) -> String {
    let wiring = format!("{:?}", agent.wiring).to_lowercase();
    format!("exec /bin/sh \"$SUPERTERM_WIRING/agent\" {}", script::join([&agent.name, &wiring]))
}

/// The wiring directory of a pane that runs `program`. `secret` signs its shell's marks.
pub fn files(catalog: &Catalog, program: String, secret: &str) -> Vec<(String, String)> {
    let scripts = recipe::FILES.iter().filter(|(name, _)| name.ends_with(".cjs"));
    let own = [("agent", AGENT), (recipe::CLAUDE_HOOKS, CLAUDE_HOOKS)];
    let fixed = shell::FILES.iter().chain(scripts).chain(&own);
    let shims = SHIMMED.iter().filter_map(|name| {
        let text = format!("#!/bin/sh\n{} {name} \"$@\"\n", wrapper(catalog.get(name).ok()?));
        Some((format!("{SHIMS}/{name}/{name}"), text))
    });
    (fixed.map(|(name, text)| (name.to_string(), text.to_string())))
        .chain(shims)
        .chain([("program".into(), program), ("secret".into(), format!("{secret}\n"))])
        .collect()
}

/// Claude Code's state as an OSC 7501 report. It sends none itself unless its question about that
/// is answered before the next one, and tmux answers the next one first. So the state is read from
/// its `sessions/PID.json`, and its hooks tell the `outcome` of the last turn.
pub fn claude_status(file: &str, outcome: &str) -> Option<String> {
    // tmux adds escapes to the text, so it is no longer JSON.
    let field = |name: &str| file.split_once(&format!("\"{name}\":"))?.1.split('"').nth(1);
    let state = match (field("status")?, field("waitingFor")) {
        ("busy", _) => "working",
        ("waiting", Some("input needed")) => "blocked:kind=question",
        ("waiting", Some("dialog open")) => "idle",
        ("waiting", _) => "blocked:kind=permission",
        _ if ["done", "error"].contains(&outcome) => outcome,
        _ => "idle",
    };
    Some(format!("state={state}"))
}
