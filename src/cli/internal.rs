//! The hidden commands that superterm's own processes run.

use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;

use crate::agent::catalog::Catalog;
use crate::agent::pane;
use crate::command::Internal;
use crate::config::Config;
use crate::daemon::sessions;
use crate::dial::{Connection, Request};
use crate::protocol::report::Report;
use crate::protocol::{MAX_TEXT, Outcome};
use crate::store::Paths;
use crate::term::Size;
use crate::worktree::Worktrees;
use crate::{git, server};

pub fn run(command: Internal, paths: Paths) -> Result<()> {
    let report = |report| drop(send_report(&paths, report));
    match command {
        Internal::Server { name, size } => {
            server::run(paths, &name, size.first_chunk().map(|&[cols, rows]| Size { cols, rows }))
        }
        Internal::TryHandover => super::print::bytes(server::try_handover()?.as_bytes()),
        Internal::Resume { state, way_back, failure } => {
            server::resume(paths, state, way_back, failure)
        }
        Internal::Exec { agent, args } => {
            // A mistake in config.toml must not keep `claude` from starting.
            let config = Config::load(&paths.config).or_else(|_| Config::defaults())?;
            let catalog = Catalog::new(&config.agents);
            let agent = catalog.get(&agent)?;
            if std::env::var_os(pane::NEW_SHELL_VARIABLE).is_some() {
                let here = std::env::current_dir()?;
                let worktree = Worktrees::new(&paths.state).holding(&here).ok().flatten();
                let directory = worktree.as_ref().map_or(here.clone(), |it| it.in_origin(&here));
                let adapt = |env| worktree.map(|it| it.environment(&env)).unwrap_or(env);
                // SAFETY: nothing before this starts a thread.
                unsafe { pane::enter_new_shell(agent, &catalog, directory, adapt) };
            }
            match pane::exec(&catalog, agent, args, pane::Extras::of(&config), &report)? {}
        }
        Internal::Version => super::print::bytes(crate::handoff::hosted::version().as_bytes()),
        Internal::GrammarLicences => super::print::bytes(git::grammar_licences().as_bytes()),
        Internal::Hosted { session } => super::hosted::serve(&paths, &session),
        Internal::Twin { .. } => anyhow::bail!("only another machine's session calls that"),
        Internal::Prepare { worktree } => super::prepare::run(&worktree),
        Internal::Super { alone } => crate::superagent::service::run(paths, alone),
        Internal::SuperTools { role, channel } => super::superagent::serve_tools(role, channel),
        Internal::Tools { toolbox, tool } => super::tools::run(&toolbox, tool.as_deref()),
        Internal::Demo(part) => super::demo::run_part(part, &paths),
        Internal::Hook { agent } => {
            pane::hook(&agent, &hook_input()?, &report);
            Ok(())
        }
        Internal::Approve { agent } => {
            let ask = |report| match send_report(&paths, report)? {
                Outcome::Allowed(is_allowed) => Some(is_allowed),
                _ => None,
            };
            match pane::approve(&agent, &hook_input()?, &ask) {
                Some(decision) => super::print::bytes(decision.to_string().as_bytes()),
                None => Ok(()),
            }
        }
    }
}

fn hook_input() -> Result<Vec<u8>> {
    let mut input = Vec::new();
    io::stdin().take(MAX_TEXT as u64).read_to_end(&mut input)?;
    Ok(input)
}

/// The agent must run as usual even if its server cannot be reached.
fn send_report(paths: &Paths, report: Report) -> Option<Outcome> {
    let with_new_socket = || sessions::connect(&super::named_by_variables(paths).ok()??).ok()?;
    let (socket, pane) = std::env::var_os("SUPERTERM_SOCKET").zip(super::own_pane())?;
    let connection = Connection::open(Path::new(&socket)).ok().or_else(with_new_socket)?;
    connection.call(&Request::Report { report, pane }).ok()
}
