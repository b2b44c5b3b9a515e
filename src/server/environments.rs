//! Which environment a pane, a run or a hand-off starts with.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Server;
use crate::agent::catalog::Agent;
use crate::agent::environment::{self, Holder, NewShell};
use crate::git;
use crate::handoff::Next;
use crate::protocol::handoff::HandoffId;
use crate::protocol::run::Permission;
use crate::protocol::{Environment, PaneId};
use crate::pty::env::Env;
use crate::pty::process;
use crate::task::{Purpose, Record};
use crate::workbench::{Reader, Subject};

impl Server {
    /// `variables` as those of `directory`, less what only describes the process that had them.
    pub(super) fn adopt_environment(&self, variables: &Env, directory: &Path) -> Environment {
        let variables = environment::adopt(variables, &self.env.vars);
        Environment { directory: directory.into(), variables }
    }

    /// What the user sees in a pane, or in the terminal that a view belongs to, if that is in
    /// `directory`.
    pub(super) fn pane_environment(&self, id: PaneId, directory: &Path) -> Option<Environment> {
        let id = self.terminal_behind(id)?;
        let (pane, link) = self.workbench.panes.get(&id).zip(self.links.get(&id))?;
        let pid = link.source.pty()?.pid();
        let (variables, own_directory) = match &link.feed {
            Some(feed) => {
                let variables = feed.statement()?.variables;
                let stated = Path::new(variables.get(OsStr::new("PWD"))?).canonicalize().ok()?;
                // After `cd api && make`, the shell has moved and its hooks have yet to run.
                let present = process::directory(pid).filter(|present| *present == stated)?;
                (variables, present)
            }
            None if pane.tracker.pid() == Some(pid) => {
                (self.agent_variables(id)?.clone(), pane.directory.clone())
            }
            None => {
                let given = self.environments.get(Holder::Pane(id))?;
                (given.variables.clone(), given.directory.clone())
            }
        };
        (directory == own_directory || directory == pane.directory)
            .then(|| self.adopt_environment(&variables, directory))
    }

    /// Those that the user started the pane's present agent with.
    pub(super) fn agent_variables(&self, id: PaneId) -> Option<&Env> {
        self.workbench.panes.get(&id)?.tracker.pid()?;
        Some(&self.links.get(&id)?.agent_env.as_ref()?.1)
    }

    /// For what a pane's agent starts. Never the variables that it passes, nor those of a shell in
    /// a directory that it names: with either, it could have its own program run unconfined.
    pub(super) fn delegated_environment(&self, id: PaneId, directory: &Path) -> Environment {
        let stated = || self.links.get(&id)?.feed.as_ref()?.statement();
        let variables = self.agent_variables(id).cloned().or_else(|| Some(stated()?.variables));
        self.adopt_environment(variables.as_ref().unwrap_or(&self.env.vars), directory)
    }

    pub(super) fn terminal_behind(&self, id: PaneId) -> Option<PaneId> {
        match self.workbench.views.get(&id) {
            None => Some(id),
            Some(Subject::Task(task) | Subject::Review(_, Some(Reader::Task(task)))) => {
                self.runs.get(*task).ok()?.setup.pane
            }
            Some(Subject::Review(_, Some(Reader::Pane(pane)))) => Some(*pane),
            Some(Subject::Handoff(handoff)) => self.environments.source_of(*handoff),
            Some(Subject::Group(group)) => {
                Some(self.groups.get(*group).ok()?.present().next()?.1.pane)
            }
            Some(_) => None,
        }
    }

    /// For one of our worktrees it starts in the user's checkout, where their hooks are trusted.
    pub(super) fn new_shell(&self, directory: &Path) -> NewShell {
        let worktree = self.worktrees().holding(directory).ok().flatten();
        let directory = &worktree.map_or(directory.to_owned(), |it| it.in_origin(directory));
        NewShell::new(&self.catalog, self.env.vars.clone(), super::programs::existing(directory))
    }

    /// The holder's variables, or the session's if it has none.
    pub(super) fn variables_of(&self, holder: Holder) -> Env {
        match self.environments.get(holder) {
            Some(known) => environment::adopt(&known.variables, &self.env.vars),
            None => self.env.vars.clone(),
        }
    }

    /// Whose environment a run has, and of which directory. An executor has its hand-off's, since
    /// a shell in the worktree could run hooks that the agent wrote.
    pub(super) fn holder_of(&self, record: &Record) -> (Holder, PathBuf) {
        let handoff = self.handoffs.iter().find(|handoff| {
            record.setup.purpose == Purpose::Handoff
                && handoff.attempts().any(|attempt| attempt.task == Some(record.id))
        });
        match handoff {
            Some(handoff) => (Holder::Handoff(handoff.id), handoff.brief.directory.clone()),
            None => (Holder::Run(record.id), record.setup.directory.clone()),
        }
    }

    /// What a terminal's run finds there now. Beside its own agent it starts as that did, because
    /// the command line may have added a key or another config directory.
    pub(super) fn environment_beside(&self, record: &Record) -> Option<Environment> {
        let setup = &record.setup;
        let pane = self.workbench.panes.get(&setup.pane?)?;
        let is_same_agent = setup.route.as_ref().is_some_and(|route| route.agent == pane.agent());
        let is_same_place = setup.fork.is_some() || setup.directory == pane.directory;
        match self.agent_variables(pane.id).filter(|_| is_same_agent && is_same_place) {
            Some(variables) => Some(self.adopt_environment(variables, &setup.directory)),
            None => self.pane_environment(pane.id, &setup.directory),
        }
    }

    pub(super) fn run_env(&self, record: &Record, agent: &Agent) -> Result<Env> {
        let mut env = self.variables_of(self.holder_of(record).0);
        environment::borrow_path(&mut env, &self.env.vars, agent);
        // A pane's conversation is where it began, whatever has been switched since.
        let forks_pane = record.setup.fork.as_ref().is_some_and(|fork| fork.run.is_none());
        if !forks_pane || record.setup.pane.and_then(|id| self.agent_variables(id)).is_none() {
            env.extend(self.separate_variables()?);
        }
        Ok(env)
    }

    /// Keeps a confined run from starting a CLI that lies in its project.
    pub(super) fn distrust_project(
        &self,
        record: &Record,
        agent: &mut Agent,
        env: &Env,
    ) -> Result<()> {
        let directory = self.holder_of(record).1;
        let project = git::project(&directory);
        // No confined agent writes in a directory that holds our state, such as the home.
        if record.setup.permission == Permission::Full
            || record.setup.host.is_some()
            || self.paths.state.starts_with(project)
        {
            return Ok(());
        }
        environment::avoid_project(agent, environment::search_path(env), project)
    }

    pub(super) fn separate_variables(&self) -> Result<Env> {
        self.separate_config().variables().context("cannot prepare the project's agent config")
    }

    /// Whether a hand-off has yet to get its environment, as after a restart.
    pub(super) fn lacks_environment(&self, id: HandoffId) -> bool {
        self.handoffs.get(id).is_ok() && self.environments.get(Holder::Handoff(id)).is_none()
    }

    /// Asks a new shell where the hand-off was started, and then goes on with `next`.
    pub(super) fn find_environment(&mut self, id: HandoffId, next: Next) {
        let Ok(handoff) = self.handoffs.get(id) else { return };
        let directory = handoff.brief.directory.clone();
        let shell = self.new_shell(&directory);
        self.jobs.background(
            || shell.environment(),
            move |server, (found, fault)| {
                if let Some(fault) = fault {
                    server.report(fault.context(format!("hand-off {id}")));
                }
                let environment = server.adopt_environment(&found.variables, &directory);
                server.environments.give(Holder::Handoff(id), Some(environment));
                server.advance_handoff(id, next);
            },
        );
    }

    /// The agents that can be launched from a pane: those on the PATH there or on the session's,
    /// and those that one of the shells has as an alias or a function.
    pub(super) fn launchable_agents(&self, id: PaneId) -> Vec<String> {
        let pane = self.terminal_behind(id).and_then(|id| self.workbench.panes.get(&id));
        let own = pane.and_then(|pane| self.pane_environment(pane.id, &pane.directory));
        let is_launchable = |agent: &&Agent| {
            let mut envs = own.iter().map(|own| &own.variables).chain([&self.env.vars]);
            let mut feeds = self.links.values().filter_map(|link| link.feed.as_ref());
            envs.any(|env| agent.is_installed(environment::search_path(env)))
                || feeds.any(|feed| agent.command.first().is_some_and(|it| feed.defines(it)))
        };
        self.catalog.iter().filter(is_launchable).map(|agent| agent.name.clone()).collect()
    }

    pub(super) fn forget_environments(&mut self) {
        self.environments.retain(|holder| match holder {
            Holder::Pane(id) => self.workbench.panes.contains_key(&id),
            Holder::Run(id) => self.runs.get(id).is_ok(),
            Holder::Handoff(id) => self.handoffs.get(id).is_ok(),
        });
    }
}
