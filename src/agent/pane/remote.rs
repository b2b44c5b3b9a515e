//! Agents and shells in a pane on another machine, where superterm itself is not installed.

use super::{Arguments, CALL_SECONDS, HOOK, RESUME_VARIABLE, WITH_PERSONA, WITHOUT_PERSONA};
use crate::agent::catalog::{Agent, Catalog, SHIMS, WiringKind};
use crate::agent::cli::{self, Cli};
use crate::agent::shell;
use crate::ssh::script;

const AGENT: &str = include_str!("../../../assets/remote/agent.sh");
const SHELL: &str = include_str!("../../../assets/remote/shell.sh");
const EVENT: &str = include_str!("../../../assets/remote/event.sh");
const TOOLS: &str = include_str!("../../../assets/remote/tools.sh");

/// The script that runs `agent`. A shell is the host's own, whatever is set for this machine.
pub fn program(agent: &Agent, args: &[String]) -> String {
    if agent.wiring == WiringKind::Shell {
        return SHELL.into();
    }
    let is_ours = |word: &&String| [WITH_PERSONA, WITHOUT_PERSONA].contains(&word.as_str());
    let words = agent.command.iter().chain(args).filter(|word| !is_ours(word));
    format!("{} {}\n", wrapper(agent), script::join(words))
}

/// The script that goes on with conversation `id`, which was begun with `args`. `home` is the CLI's
/// directory there, if a variable had moved that.
pub fn resumption(agent: &Agent, args: &[String], id: &str, home: Option<&str>) -> String {
    let Some(cli) = agent.wiring.cli() else { return program(agent, args) };
    let mut variables = vec![format!("{RESUME_VARIABLE}={id}")];
    variables.extend(home.map(|home| format!("{}={home}", cli.profile().home_variable)));
    let options = Arguments::parse(&cli.pane_profile().grammar, args).lasting();
    format!("export {}\n{}", script::join(variables), program(agent, &options))
}

fn wrapper(agent: &Agent) -> String {
    let wiring = agent.wiring.cli().map_or("plain", |cli| cli.profile().name);
    format!(
        "exec /bin/sh \"$SUPERTERM_WIRING/agent\" {}",
        script::join([agent.name.as_str(), wiring])
    )
}

/// What the scripts on a host know of a CLI, as variables and the function `list_files`.
pub(super) fn profile(cli: Cli) -> String {
    let variables = script::variables(&[
        ("home_variable", cli.profile().home_variable),
        ("home_default", cli.profile().default_home),
        ("batch", cli.pane_profile().grammar.batch),
        ("call_seconds", &CALL_SECONDS.to_string()),
    ]);
    format!("{variables}list_files() (\n{}\n)\n", cli.pane_profile().remote.list_files)
}

/// The wiring directory of a pane that runs `program`. `secret` signs its shell's marks.
pub fn files(
    catalog: &Catalog,
    program: String,
    secret: &str,
    offers_tools: bool,
) -> Vec<(String, String)> {
    let mut files: Vec<_> = shell::files().map(|(name, text)| (name.to_owned(), text)).into();
    for &cli in cli::ALL {
        let name = cli.profile().name;
        let wiring = &cli.pane_profile().remote;
        files.push((format!("{name}.sh"), (wiring.script)()));
        files.push((format!("{name}-profile.sh"), profile(cli)));
        files.extend(wiring.files.iter().map(|(name, text)| (name.to_string(), text.to_string())));
        if let Ok(agent) = catalog.get(name) {
            let shim = format!("#!/bin/sh\n{} {name} \"$@\"\n", wrapper(agent));
            files.push((format!("{SHIMS}/{name}/{name}"), shim));
        }
    }
    for kind in [HOOK, "approve"] {
        files.push((
            kind.into(),
            format!("#!/bin/sh\nexec \"${{0%/*}}/event\" {kind} 2>/dev/null\n"),
        ));
    }
    files.extend(offers_tools.then(|| ("tools".into(), TOOLS.into())));
    files.push(("event".into(), EVENT.into()));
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
