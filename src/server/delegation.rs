//! Child runs: from a parent's order to its report.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::Server;
use super::admission::Inquiry;
use super::jobs::Jobs;
use crate::agent::catalog::Catalog;
use crate::agent::environment::{self, Holder};
use crate::command::RunSkill;
use crate::config::Config;
use crate::protocol::run::{Outcome, Permission};
use crate::protocol::{self, Environment, Route, RunId};
use crate::pty::env::Env;
use crate::pty::process;
use crate::skill::{self, OTHER, Shelf};
use crate::task::{Child, Parent, Phase, Purpose, Record, Setup};

/// A child may delegate; its children may not.
const MAX_DEPTH: u8 = 2;
/// Working or queued, in one session.
const MAX_BUSY: usize = 64;
const MAX_LABEL: usize = 80;
pub const ENDED: &str = "the session has ended";

/// Who asks. `directory` and `environment` are a script's, and count for nobody else.
#[derive(Clone)]
pub struct Origin {
    pub parent: Parent,
    pub directory: PathBuf,
    pub environment: Option<Environment>,
}

/// What a child takes over from its parent, and all else that is needed away from the loop.
pub struct Inheritance {
    child: Child,
    route: Option<Route>,
    permission: Permission,
    offline: bool,
    directory: PathBuf,
    /// For an agent in a pane, whose files have the last word on the four above.
    inquiry: Option<Inquiry>,
    /// The variables under which skills, agents and settings are looked for.
    env: Env,
    /// None where it takes a new shell to find the child's.
    environment: Option<Environment>,
    catalog: Catalog,
    settings: PathBuf,
}

impl Inheritance {
    pub async fn of(jobs: &Jobs, origin: Origin) -> Result<Self> {
        jobs.ask(|server| server.inheritance(origin)).await.context(ENDED)?
    }

    /// Both are read anew each time, so that a change anywhere holds for the very next dispatch.
    pub fn table(&self) -> Result<(Config, Shelf)> {
        let config =
            Config::load(&self.settings).context("the skill model table cannot be read")?;
        Ok((config, self.shelf()))
    }

    pub fn shelf(&self) -> Shelf {
        Shelf::find(&self.env, &self.directory)
    }

    /// The child's setup and its prompt. This blocks.
    fn plan(mut self, skill: Option<&str>, label: &str, brief: &str) -> Result<(Setup, String)> {
        ensure!(!brief.trim().is_empty(), "the brief is empty");
        ensure!(
            self.child.depth <= MAX_DEPTH,
            "children nest at most {MAX_DEPTH} deep; do this work yourself"
        );
        if let Some(inquiry) = &self.inquiry {
            let reach = inquiry.reach();
            self.route = self.route.or_else(|| Some(inquiry.standing.route()));
            self.permission = self.permission.min(reach.permission);
            self.offline = !reach.has_network;
            self.directory = reach.directory;
        }
        let (config, shelf) = self.table()?;
        let path = self.env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let (skill, pinned) = skill::dispatch(&config, &shelf, skill, |route| {
            skill::check_route(route, &self.catalog, |agent| agent.is_installed(&path))
        })?;
        let label = label.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim();
        let label: String = label.chars().filter(|c| !c.is_control()).take(MAX_LABEL).collect();
        let row = skill.map_or(OTHER, |skill| &skill.name).to_owned();
        let setup = Setup {
            route: pinned.cloned().or(self.route),
            permission: self.permission,
            offline: self.offline,
            child: Some(Child { title: format!("[{row}] {label}"), row, ..self.child }),
            ..Setup::new(Purpose::Skill, self.directory)
        };
        Ok((setup, skill::prompt(skill, brief)))
    }

    pub async fn delegate(
        self,
        jobs: &Jobs,
        skill: Option<String>,
        label: String,
        brief: String,
    ) -> Result<Awaited> {
        let environment = self.environment.clone();
        let (setup, prompt) =
            spawn_blocking(move || self.plan(skill.as_deref(), &label, &brief)).await??;
        jobs.ask(|server| server.start_child(setup, environment, prompt)).await.context(ENDED)?
    }
}

/// A child that somebody is waiting for. If they give up, as when the user interrupts the parent,
/// the child stops.
pub struct Awaited {
    id: RunId,
    jobs: Jobs,
    /// None once the parent has been told how things stand.
    outcome: Option<oneshot::Receiver<Outcome>>,
}

impl Awaited {
    /// The reply, or None if `patience` runs out; with the child's name, for the parent to read.
    pub async fn report(mut self, patience: Duration) -> Result<(String, Option<String>)> {
        let outcome = tokio::time::timeout(patience, self.outcome.as_mut().context(ENDED)?).await;
        let id = self.id;
        let name = self.jobs.ask(move |server| {
            let record = server.runs.get(id)?;
            let route = record.route_name().unwrap_or_else(|| "the default route".into());
            anyhow::Ok(format!("Child {id}, {}, on {route}", record.title()))
        });
        let name = name.await.context(ENDED)??;
        self.outcome = None;
        match outcome.ok().transpose().context(ENDED)? {
            None => Ok((name, None)),
            Some(Outcome::Reply(text)) => Ok((name, Some(text))),
            Some(Outcome::Stopped) => bail!("{name}, was stopped"),
            Some(Outcome::Failed(failure)) => bail!("{name}, failed. {}: {failure}", failure.cause),
        }
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        let id = self.id;
        if self.outcome.is_some() {
            self.jobs.send(move |server| server.stop_run(id));
        }
    }
}

/// `skill run`.
pub async fn run_skill(jobs: Jobs, origin: Origin, run: RunSkill) -> Result<protocol::Outcome> {
    let parent = origin.parent;
    let mut inheritance = Inheritance::of(&jobs, origin).await?;
    inheritance.permission = match parent {
        Parent::Script => run.permission,
        _ => run.permission.min(inheritance.permission),
    };
    inheritance.route = run.parent.or(inheritance.route);
    let child = inheritance.delegate(&jobs, Some(run.skill), run.text.clone(), run.text).await?;
    let (_, reply) = child.report(Duration::MAX).await?;
    Ok(protocol::Outcome::Reply { text: reply.context(ENDED)?, notes: Vec::new() })
}

impl Server {
    /// A process on the socket speaks for the pane's agent that it runs under, if any.
    pub(super) fn parent_among(&self, lineage: &[u32]) -> Parent {
        let local = self.workbench.panes.values().filter(|pane| pane.remote.is_none());
        let mut agents = local.filter_map(|pane| Some((pane.id, pane.tracker.pid()?)));
        agents
            .find(|(_, pid)| lineage.contains(pid))
            .map_or(Parent::Script, |(pane, pid)| Parent::Agent { pane, pid })
    }

    fn inheritance(&self, origin: Origin) -> Result<Inheritance> {
        let Origin { parent, directory, environment } = origin;
        let attended = parent != Parent::Script;
        let mut inheritance = Inheritance {
            child: Child { parent, row: String::new(), title: String::new(), depth: 1, attended },
            route: None,
            permission: Permission::Workspace,
            directory: crate::config::expand_home(&directory, Path::new("/")),
            offline: false,
            inquiry: None,
            env: self.agent_env()?,
            environment,
            catalog: self.catalog.clone(),
            settings: self.paths.config.clone(),
        };
        match parent {
            Parent::Script => {}
            Parent::Run(id) => {
                let record = self.runs.get(id)?;
                let setup = &record.setup;
                inheritance.child.depth += setup.child.as_ref().map_or(0, |child| child.depth);
                inheritance.child.attended = setup.is_attended();
                inheritance.route = setup.route.clone().map(|route| Route {
                    model: route.model.or(record.model.clone()),
                    agent: route.agent,
                });
                inheritance.permission = setup.permission;
                inheritance.offline = !self.has_network(record);
                inheritance.directory = setup.directory.clone();
                let variables = self.variables_of(self.holder_of(record).0);
                inheritance.environment =
                    Some(self.adopt_environment(&variables, &setup.directory));
            }
            Parent::Agent { pane, pid } => {
                let pane = self.workbench.pane(pane)?;
                inheritance.inquiry =
                    Some(self.inquire(pane.id).context("the parent has stopped")?);
                inheritance.directory = process::directory(pid).unwrap_or(pane.directory.clone());
                inheritance.environment =
                    Some(self.delegated_environment(pane.id, &pane.directory));
            }
        }
        if let Some(environment) = &inheritance.environment {
            let mut env = environment.variables.clone();
            for agent in self.catalog.iter().filter(|agent| agent.can_run_headless()) {
                environment::borrow_path(&mut env, &self.env.vars, agent);
            }
            env.extend(self.separate_variables()?);
            inheritance.env = env;
        }
        Ok(inheritance)
    }

    fn start_child(
        &mut self,
        setup: Setup,
        environment: Option<Environment>,
        prompt: String,
    ) -> Result<Awaited> {
        let parent = setup.child.as_ref().map_or(Parent::Script, |child| child.parent);
        ensure!(
            self.runs.busy_children().count() < MAX_BUSY,
            "{MAX_BUSY} children are already working or queued; wait for some"
        );
        let is_listening = match parent {
            Parent::Run(id) => self.is_in_turn(id),
            _ => self.is_present(parent),
        };
        ensure!(is_listening, "the parent has stopped");
        let environment =
            environment.map(|given| Environment { directory: setup.directory.clone(), ..given });
        let id = self.create_run(setup)?;
        self.environments.give(Holder::Run(id), environment);
        self.say(id, prompt).inspect_err(|_| self.delete_run(id))?;
        self.await_child(parent, id)
    }

    pub(super) fn await_child(&mut self, parent: Parent, id: RunId) -> Result<Awaited> {
        self.check_child(parent, id)?;
        let (report, outcome) = oneshot::channel();
        self.when_finished(id, |_, outcome| drop(report.send(outcome)));
        Ok(Awaited { id, jobs: self.jobs.clone(), outcome: Some(outcome) })
    }

    pub(super) fn check_child(&self, parent: Parent, id: RunId) -> Result<()> {
        let child = self.runs.get(id).ok().and_then(|record| record.setup.child.as_ref());
        ensure!(child.is_some_and(|child| child.parent == parent), "you have no child {id}");
        Ok(())
    }

    fn is_present(&self, parent: Parent) -> bool {
        match parent {
            Parent::Script => true,
            Parent::Agent { pane, pid } => self
                .workbench
                .pane(pane)
                .is_ok_and(|pane| pane.pid().is_some() && pane.tracker.pid() == Some(pid)),
            // Only a terminal's task can come back for a report once it has answered.
            Parent::Run(id) => self.runs.get(id).is_ok_and(|record| {
                record.phase != Phase::Idle
                    || (record.setup.purpose == Purpose::Task
                        && matches!(record.outcome, Some(Outcome::Reply(_))))
            }),
        }
    }

    pub(super) fn stop_children(&mut self, id: RunId) {
        let children: Vec<_> =
            self.runs.children_of(Parent::Run(id)).map(|record| record.id).collect();
        children.into_iter().for_each(|child| self.stop_run(child));
    }

    /// Stops the children whose parents have gone. Only a first turn is the parent's; a later one is
    /// the user's follow-up.
    pub(super) fn stop_orphans(&mut self) {
        let is_orphan = |(record, child): &(&Record, &Child)| {
            record.outcome.is_none()
                && record.turn().len() == record.entries.len()
                && !self.is_present(child.parent)
        };
        let orphans: Vec<_> =
            self.runs.busy_children().filter(is_orphan).map(|(record, _)| record.id).collect();
        orphans.into_iter().for_each(|id| self.stop_run(id));
    }
}
