//! Agents and shells in a pane on another machine, where superterm itself is not installed.

use crate::agent::catalog::{Agent, Catalog, SHIMS, WiringKind};
use crate::agent::{cli, shell};
use crate::ssh::script;

const AGENT: &str = include_str!("../../../assets/remote/agent.sh");
const SHELL: &str = include_str!("../../../assets/remote/shell.sh");

/// The script that runs `agent`. A shell is the host's own, whatever is set for this machine.
pub fn program(agent: &Agent, args: &[String]) -> String {
    match agent.wiring {
        WiringKind::Shell => SHELL.into(),
        _ => format!("{} {}\n", wrapper(agent), script::join(agent.command.iter().chain(args))),
    }
}

fn wrapper(agent: &Agent) -> String {
    let wiring = agent.wiring.cli().map_or("plain", |cli| cli.profile().name);
    format!(
        "exec /bin/sh \"$SUPERTERM_WIRING/agent\" {}",
        script::join([agent.name.as_str(), wiring])
    )
}

/// The wiring directory of a pane that runs `program`. `secret` signs its shell's marks.
pub fn files(catalog: &Catalog, program: String, secret: &str) -> Vec<(String, String)> {
    let mut files: Vec<_> = shell::files().map(|(name, text)| (name.to_owned(), text)).into();
    for cli in cli::ALL {
        let name = cli.profile().name;
        let wiring = &cli.pane_profile().remote;
        files.push((format!("{name}.sh"), wiring.script.into()));
        files.extend(wiring.files.iter().map(|(name, text)| (name.to_string(), text.to_string())));
        if let Ok(agent) = catalog.get(name) {
            let shim = format!("#!/bin/sh\n{} {name} \"$@\"\n", wrapper(agent));
            files.push((format!("{SHIMS}/{name}/{name}"), shim));
        }
    }
    files.push(("agent".into(), AGENT.into()));
    files.push(("program".into(), program));
    files.push(("secret".into(), format!("{secret}\n")));
    files
}

/// The state of `agent` as an OSC 7501 report, if it keeps that in a `file`. `outcome` is that of its
/// last turn.
pub fn status(catalog: &Catalog, agent: &str, file: &str, outcome: &str) -> Option<String> {
    catalog.get(agent).ok()?.wiring.cli()?.remote_status(file, outcome)
}
