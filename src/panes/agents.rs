//! What can be told about the shell or the agent in a pane: who is calling, and with what variables.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Panes;
use super::relay::Reception;
use crate::agent::catalog::Agent;
use crate::agent::cli::{self, Cli};
use crate::agent::environment::search_path;
use crate::agent::headless::homes;
use crate::agent::pane::{AgentInPane, Original, Tracker};
use crate::agent::reach::Inquiry;
use crate::daemon::OffLoop;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::pty::env::Env;
use crate::pty::process;
use crate::session::{Candidate, Session};
use crate::ssh::{Asker, Peer};
use crate::workbench::{Conversation, Launch, Pane, SHELL};

const WRAPPED: &str = "its agent may have been started by another program";

/// The pane's, with the mode that its screen shows at this moment.
fn tracker_now(pane: &Pane, cli: Option<Cli>) -> Tracker {
    let mut tracker = pane.tracker.clone();
    cli.into_iter().for_each(|cli| tracker.see_mode(cli, &pane.terminal));
    tracker
}

/// The questions that can be put to the panes without changing them.
#[derive(Clone, Copy)]
pub struct Agents<'a>(pub(super) &'a Panes);

impl<'a> Agents<'a> {
    /// The pane that a process runs in, by its ancestors or else by its own word.
    pub fn pane_among(self, lineage: &[u32], claimed: Option<PaneId>) -> Option<PaneId> {
        let inside = self.0.links.ptys().find(|(_, pty)| lineage.contains(&pty.pid()));
        inside.map(|(id, _)| id).or(claimed.filter(|id| self.0.workbench.panes.contains_key(id)))
    }

    /// The pane whose agent a process belongs to.
    pub fn agent_among(self, lineage: &[u32], claimed: Option<PaneId>) -> Option<PaneId> {
        let pane = self.0.workbench.panes.get(&self.pane_among(lineage, claimed)?)?;
        // The shell beside an agent that is suspended, or has just left, is the user's.
        let is_beside = pane.pid().is_some_and(|shell| lineage.contains(&shell))
            && pane.tracker.pid().is_some_and(|agent| !lineage.contains(&agent));
        (pane.is_agent() && !is_beside).then_some(pane.id)
    }

    /// None unless an agent runs in the pane, on this machine.
    pub fn inquire(self, id: PaneId) -> Option<Inquiry> {
        let Panes { session, workbench, .. } = self.0;
        let pane = workbench.panes.get(&id).filter(|pane| pane.is_agent())?;
        let shown = pane.place.local()?;
        let agent = session.catalog.get(pane.agent()).ok()?;
        Some(Inquiry {
            agent: AgentInPane::of(
                agent,
                pane.agent_args(),
                &tracker_now(pane, agent.wiring.cli()),
            ),
            env: self.variables(id).unwrap_or(&session.env.vars).clone(),
            directory: pane.tracker.pid().and_then(process::directory).unwrap_or(shown.into()),
        })
    }

    /// The variables that the user started the pane's present agent with.
    pub fn variables(self, id: PaneId) -> Option<&'a Env> {
        let pane = self.0.workbench.panes.get(&id)?;
        if pane.is_asleep() {
            return Some(&pane.environment.as_ref()?.variables);
        }
        pane.tracker.pid()?;
        Some(&self.0.links.get(id)?.agent_env.as_ref()?.1)
    }

    /// The variable that moves the directory in which the pane's conversation is, if one does.
    pub fn home_variable(self, id: PaneId) -> Env {
        let moved = || {
            let known = self.0.workbench.panes.get(&id)?.conversation()?;
            let name = homes::variable(self.0.session.catalog.get(&known.agent).ok()?.wiring)?;
            Some((name.into(), known.home?.into()))
        };
        moved().into_iter().collect()
    }

    /// Fails, with the reason, unless another process could take up the pane's conversation.
    pub fn ensure_resumable(self, pane: &Pane) -> Result<Cli> {
        ensure!(pane.is_agent(), "it runs no agent");
        self.0.session.catalog.get(pane.agent())?.wiring.cli().with_context(|| {
            let runs = if pane.agent() == SHELL { "another program" } else { pane.agent() };
            format!("it runs {runs}, and this works only for {}", cli::names().join(", "))
        })
    }

    /// Fails if another program may have started the pane's agent. That may be its sandbox, which a
    /// new process would be outside of.
    pub fn ensure_unwrapped(self, pane: &Pane) -> Result<()> {
        let agent = pane.agent();
        let stands_in = self.0.links.get(pane.id).is_some_and(|link| link.stands_in);
        if pane.is_asleep() || stands_in || pane.launch.is_agent(agent) {
            return Ok(());
        }
        let relay = self.0.links.get(pane.id).and_then(|link| link.relay.as_ref());
        ensure!(relay.is_none_or(|relay| !relay.is_wrapped), WRAPPED);
        let is_named_first = match &pane.launch {
            // A shell's marks do not come back after a lost link.
            _ if relay.is_some() && pane.terminal.running_command().is_none() => true,
            launch if launch.is_shell() => {
                let line = pane.terminal.running_command();
                let line = line.context("its shell has not said how its agent was started")?;
                program_of(line).is_some_and(|program| program == agent)
            }
            Launch::Command(argv) => argv.first().is_some_and(|program| program == agent),
            Launch::Agent { .. } => false,
        };
        ensure!(is_named_first, "{WRAPPED}: its command does not begin with `{agent}`");
        let process =
            pane.tracker.pid().filter(|_| relay.is_none()).and_then(process::find).zip(pane.pid());
        ensure!(
            process.is_none_or(|(it, leader)| it.pid == leader || it.parent == leader),
            WRAPPED
        );
        Ok(())
    }

    /// What finds the pane's conversation and its agent's variables, on a thread.
    pub fn original(
        self,
        id: PaneId,
    ) -> Result<impl FnOnce(&Session, &OffLoop) -> Result<Original> + Send + use<>> {
        let pane = self.0.workbench.pane(id)?;
        let cli = self.ensure_resumable(pane)?;
        if let Some(host) = pane.host().filter(|_| pane.state() != State::Exited) {
            let relay = self.0.links.get(id).and_then(|link| link.relay.as_ref());
            let is_heard = relay.is_some_and(|relay| relay.reception == Reception::Current);
            ensure!(is_heard && !pane.is_disconnected(), "its agent on {host} is out of reach");
        }
        self.ensure_unwrapped(pane)?;
        let mut agent = self.0.session.catalog.get(pane.agent())?.clone();
        // One that was typed never had the catalog's command.
        if !pane.launch.is_agent(&agent.name) {
            agent.command = vec![agent.name.clone()];
        }
        let conversation = pane.conversation().context("its agent has no conversation")?;
        let directory =
            pane.place.local().map_or_else(|| (*pane.place.text()).into(), PathBuf::from);
        let host = pane.host().cloned();
        let earlier = || Some(&pane.environment.as_ref()?.variables);
        let variables = self.variables(id).or_else(earlier).cloned();
        let home_variable = self.home_variable(id);
        let tracker = tracker_now(pane, Some(cli));
        Ok(move |session: &Session, off_loop: &OffLoop| {
            let Conversation { id, args, home: moved_home, .. } = conversation;
            let original =
                Original { args, tracker, ..Original::unread(agent, cli, id, directory) };
            if let Some(host) = host {
                let peer = Peer { client: session.ssh(), host, asker: Asker::nobody() };
                return original.fetched_from(peer, moved_home);
            }
            let new_shell = || session.ask_new_shell(&original.directory, off_loop).0.variables;
            let mut env = variables.unwrap_or_else(new_shell);
            env.extend(home_variable);
            let home = homes::of(cli, &env).context("HOME is not set")?;
            let mut next_env = env.clone();
            next_env.extend(session.separate_variables(off_loop)?);
            ensure!(
                homes::of(cli, &next_env).as_ref() == Some(&home),
                "its conversation is not in the project's own agent config, which new agents have"
            );
            Ok(Original { env, home, ..original })
        })
    }

    /// The environment that the user sees in a pane.
    pub fn environment(self, id: PaneId) -> Option<Candidate> {
        let pane = self.0.workbench.panes.get(&id)?;
        let shown = pane.place.local()?.to_owned();
        if pane.is_asleep() {
            return Some(Candidate::only_in(self.variables(id)?.clone(), vec![shown]));
        }
        let link = self.0.links.get(id)?;
        let pid = link.source.pty()?.pid();
        Some(match &link.feed {
            Some(feed) => {
                Candidate::of_shell(feed.statement()?.variables, process::directory(pid)?, shown)
            }
            None if pane.tracker.pid() == Some(pid) => {
                Candidate::only_in(self.variables(id)?.clone(), vec![shown])
            }
            None => {
                let given = pane.environment.clone()?;
                Candidate::only_in(given.variables, vec![given.directory, shown])
            }
        })
    }

    /// The environment of what a pane's agent starts. It is never the variables that the agent
    /// passes, nor those of a shell in a directory that it names: with either, it could have its
    /// own program run unconfined.
    pub fn delegated_environment(self, id: PaneId) -> Candidate {
        let stated = || Some(self.0.links.get(id)?.feed.as_ref()?.statement()?.variables);
        let variables = self.variables(id).cloned().or_else(stated);
        Candidate::anywhere(variables.unwrap_or_else(|| self.0.session.env.vars.clone()))
    }

    /// What it takes to tell which agents can be launched from a terminal.
    pub fn launchable(self, id: Option<PaneId>) -> Launchable {
        let Panes { session, workbench, links, .. } = self.0;
        let is_defined = |agent: &&Agent| {
            let mut feeds = links.all.values().filter_map(|link| link.feed.as_ref());
            feeds.any(|feed| agent.command.first().is_some_and(|program| feed.defines(program)))
        };
        let directory = id.and_then(|id| workbench.panes.get(&id)?.place.local());
        Launchable {
            own: id.and_then(|id| self.environment(id)).zip(directory.map(Into::into)),
            defined: session.catalog.iter().filter(is_defined).map(|it| it.name.clone()).collect(),
        }
    }
}

/// The first word of a typed line that assigns no variable.
fn program_of(line: &str) -> Option<String> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    shlex::Shlex::new(line)
        .find(|word| !word.split_once('=').is_some_and(|(name, _)| is_name(name)))
}

/// Where to look for the agents that can be launched.
#[derive(Default)]
pub struct Launchable {
    /// A terminal's environment and its directory.
    own: Option<(Candidate, PathBuf)>,
    /// The agents that one of the shells has as an alias or a function.
    defined: BTreeSet<String>,
}

impl Launchable {
    /// The names of the agents, the shell among them, and the variables of the terminal.
    #[expect(clippy::disallowed_methods)]
    pub fn find(self, session: &Session, off_loop: &OffLoop) -> (Vec<String>, Env) {
        let own = self.own.and_then(|(it, directory)| it.confirm(&directory, session, off_loop));
        let own = own.map_or_else(|| session.env.vars.clone(), |own| own.variables);
        let is_launchable = |agent: &&Agent| {
            self.defined.contains(&agent.name)
                || [&own, &session.env.vars].iter().any(|env| agent.is_installed(search_path(env)))
        };
        (session.catalog.iter().filter(is_launchable).map(|it| it.name.clone()).collect(), own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lines_program_comes_after_its_variables() {
        for (line, wanted) in [
            (" agent --model=x 'go", "agent"),
            ("A=1 B_2='x y' agent", "agent"),
            ("A=1 sandbox agent", "sandbox"),
            ("./a=b agent", "./a=b"),
        ] {
            assert_eq!(program_of(line).unwrap(), wanted);
        }
    }
}
