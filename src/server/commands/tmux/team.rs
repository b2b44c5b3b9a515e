//! An agent's teammates. The lead splits off a pane that runs `cat`, starts the teammate in its
//! place, and closes it at the end. It needs no leave to drive panes for that, since a teammate is
//! the same agent, and may do no more.

use anyhow::{Context, Result};

use super::{Line, opening};
use crate::agent::cli;
use crate::agent::pane::{
    AgentInPane, Lead, PRIVATE_ARGUMENTS_VARIABLE, TYPED_VARIABLE, Teammate, Tracker,
};
use crate::agent::reach::Inquiry;
use crate::command::NewPane;
use crate::command::tmux::Invocation;
use crate::daemon::OffLoop;
use crate::panes::Opening;
use crate::protocol::PaneId;
use crate::server::Server;
use crate::server::commands::{DONE, look, open};
use crate::session::{Session, real_directory};
use crate::workbench::Launch;

pub const NO_LEAD: &str =
    "only an agent that superterm knows can start a teammate, in a pane that it has split off";
/// In place of `cat`, which an agent might have put on its PATH.
const PLACEHOLDER: [&str; 3] = ["/bin/sh", "-c", "read -r line"];

/// Whether these words start a teammate. They then hold a key, and must not be run or kept.
pub fn is_named_in(words: &[String]) -> bool {
    let script = words.join(" ");
    cli::ALL.iter().any(|cli| cli.starts_teammate(&script))
}

/// Whether the caller is the agent that has opened the pane.
pub fn leads(server: &Server, line: &Line, pane: PaneId) -> bool {
    server.workbench().pane(pane).is_ok_and(|pane| pane.lead.is_some() && pane.lead == line.agent())
}

/// Plans the pane of a teammate that is to come. False if this is any other split.
pub fn reserve_place(line: &mut Line, target: PaneId, it: &Invocation, placing: &NewPane) -> bool {
    let Some(lead) = line.agent().filter(|_| it.words == ["cat"] && !it.has('c') && !it.has('e'))
    else {
        return false;
    };
    let new =
        NewPane { command: PLACEHOLDER.map(Into::into).into(), no_focus: true, ..placing.clone() };
    line.wait(move |server, line| {
        let caller = line.caller.aimed_at(target, server);
        open::new_pane(server, &caller, new)
    });
    line.then(move |server, line| {
        server.panes.workbench_mut().pane_mut(opening::opened(line)?)?.lead = Some(lead);
        Ok(())
    });
    true
}

pub fn start(server: &mut Server, line: &mut Line, pane: PaneId, script: String) -> Result<()> {
    let id = line.agent().filter(|_| leads(server, line, pane)).context(NO_LEAD)?;
    let agents = server.panes.agents();
    let lead = server.workbench().pane(id)?;
    let cli = agents.ensure_resumable(lead).context(NO_LEAD)?;
    agents.ensure_unwrapped(lead).context("its teammate would be outside its sandbox")?;
    let inquiry = agents.inquire(id).context(NO_LEAD)?;
    let agent = server.session.catalog.get(lead.agent())?.clone();
    let name = agent.name.clone();
    let args = lead.agent_args().to_vec();
    let is_typed =
        !lead.launch.is_agent(&name) || lead.given.iter().any(|(it, _)| it == TYPED_VARIABLE);
    let environment = Some(agents.delegated_environment(id));
    let path = inquiry.directory.clone();

    let admit = move |_: &std::path::Path, _: &Session, off_loop: &OffLoop| {
        let Inquiry { env, directory, .. } = &inquiry;
        let teammate = cli.teammate(&script, &Lead { args: &args, env, directory });
        let mut teammate = teammate.context("the teammate's command cannot be read")?;
        teammate.directory = real_directory(&teammate.directory, directory, off_loop)?;
        let wanted = AgentInPane::of(&agent, &teammate.args, &Tracker::default());
        let covered =
            inquiry.reach(off_loop).ensure_covers(&wanted.reach(env, &teammate.directory));
        covered.context("a teammate may do no more than its lead")?;
        Ok(teammate)
    };
    line.wait(move |server, line| {
        look(server, &line.caller, path, admit, move |server, _, teammate| {
            let Teammate { name: title, directory, args, private_args, mut variables } = teammate;
            let private = shlex::try_join(private_args.iter().map(String::as_str))?;
            variables.push((PRIVATE_ARGUMENTS_VARIABLE.into(), private));
            variables.extend(is_typed.then(|| (TYPED_VARIABLE.into(), "1".into())));
            let opening = Opening { may_move: false, environment, typed: None };
            server.panes.replace(
                pane,
                Launch::Agent { name, args },
                variables,
                directory,
                opening,
            )?;
            super::panes::name_after(server, pane, &title);
            DONE
        })
    });
    Ok(())
}
