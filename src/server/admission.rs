//! Holds an agent in a pane to its own permission when it calls a command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Server;
use crate::agent::confine::Network;
use crate::agent::headless;
use crate::agent::pane::Standing;
use crate::agent::reach::Reach;
use crate::command::{
    Access, Command, ExecutorChoice, HandoffCommand, PaneCommand, SkillCommand, TaskCommand,
};
use crate::config::expand_home;
use crate::handoff::Executor;
use crate::protocol::PaneId;
use crate::protocol::run::Permission;
use crate::pty::env::Env;
use crate::pty::process;
use crate::task::Record;

const TO_A_PANE: &str = "hand work to the agent in a pane";

/// What it takes to tell the reach of an agent in a pane, away from the loop.
pub struct Inquiry {
    pub standing: Standing,
    env: Env,
    directory: PathBuf,
}

impl Inquiry {
    /// This reads the agent's settings and its log.
    pub fn reach(&self) -> Reach {
        self.standing.reach(&self.env, &self.directory)
    }
}

/// What a command would set to work for its caller.
enum Demand {
    /// A task or a child, which is given no more than the caller has.
    NewRun,
    Run(Reach),
    Pane(Inquiry),
    /// With what tells whether its project has a setup command, which runs unconfined.
    Handoff(PathBuf, Box<dyn FnOnce(&Path) -> bool + Send>),
    /// Something that no sandbox holds, with the deed.
    Unconfined(&'static str),
}

/// An agent's command, and all that it takes to decide on it.
pub struct Application {
    pane: PaneId,
    agent: Inquiry,
    demand: Demand,
    command: Command,
    may_drive_panes: bool,
}

impl Application {
    /// The command as the agent may have it, and the agent's reach. This blocks.
    pub fn decide(self) -> Result<(Command, Reach)> {
        let Self { pane, agent, demand, mut command, may_drive_panes } = self;
        let reach = agent.reach();
        let is_free = reach.permission == Permission::Full;
        let working_in = |permission, has_network, directory: &Path| {
            let directory = expand_home(directory, Path::new("/"));
            let real = directory.canonicalize();
            let directory =
                real.with_context(|| format!("there is no directory {}", directory.display()))?;
            anyhow::Ok(Reach { permission, has_network, directory })
        };
        let wanted = match (demand, &mut command) {
            (Demand::Unconfined(_) | Demand::Pane(_), _) if may_drive_panes => None,
            (Demand::Unconfined(deed), _) => {
                ensure!(is_free, Access::Unconfined(deed).refusal(pane));
                None
            }
            (Demand::Pane(other), _) => Some(other.reach()),
            (Demand::Run(run), _) => Some(run),
            (Demand::Handoff(directory, has_setup), _) => {
                let wanted = working_in(Permission::Workspace, true, &directory)?;
                let deed = "start a hand-off whose setup command runs unconfined";
                ensure!(
                    is_free || may_drive_panes || !has_setup(&wanted.directory),
                    Access::Unconfined(deed).refusal(pane)
                );
                Some(wanted)
            }
            (Demand::NewRun, Command::Task(TaskCommand::Run(task))) => {
                task.permission = task.permission.min(reach.permission);
                let wanted = working_in(task.permission, reach.has_network, &task.cwd)?;
                task.cwd.clone_from(&wanted.directory);
                Some(wanted)
            }
            (Demand::NewRun, Command::Skill(SkillCommand::Run(run))) => {
                run.permission = run.permission.min(reach.permission).min(Permission::Workspace);
                run.cwd.clone_from(&reach.directory);
                None
            }
            (Demand::NewRun, _) => bail!("that command starts no run"),
        };
        if let Some(wanted) = wanted {
            reach.ensure_covers(&wanted).with_context(|| {
                format!("the agent in pane {pane} cannot give work to what may do more than itself")
            })?;
        }
        Ok((command, reach))
    }
}

impl Server {
    /// The pane that a process runs in, by its ancestors or else by its own word.
    pub(super) fn pane_among(&self, lineage: &[u32], claimed: Option<PaneId>) -> Option<PaneId> {
        let is_above = |id: &&PaneId| {
            self.links[id].source.pty().is_some_and(|pty| lineage.contains(&pty.pid()))
        };
        let inside = self.links.keys().find(is_above).copied();
        inside.or(claimed.filter(|id| self.workbench.panes.contains_key(id)))
    }

    /// The pane whose agent a process belongs to.
    pub(super) fn agent_among(&self, lineage: &[u32], claimed: Option<PaneId>) -> Option<PaneId> {
        let pane = self.workbench.panes.get(&self.pane_among(lineage, claimed)?)?;
        // The shell beside an agent that is suspended, or has just left, is the user's.
        let is_beside = pane.pid().is_some_and(|shell| lineage.contains(&shell))
            && pane.tracker.pid().is_some_and(|agent| !lineage.contains(&agent));
        (pane.is_agent() && !is_beside).then_some(pane.id)
    }

    /// None unless an agent runs in the pane, on this machine.
    pub(super) fn inquire(&self, id: PaneId) -> Option<Inquiry> {
        let pane =
            self.workbench.panes.get(&id).filter(|it| it.is_agent() && it.host().is_none())?;
        let agent = self.catalog.get(pane.agent()).ok()?;
        let pid = pane.tracker.pid();
        Some(Inquiry {
            standing: Standing::of(agent, pane.agent_args(), &pane.tracker),
            env: self.agent_variables(id).unwrap_or(&self.env.vars).clone(),
            directory: pid.and_then(process::directory).unwrap_or(pane.directory.clone()),
        })
    }

    /// Whether a run's commands have the network.
    pub(super) fn has_network(&self, record: &Record) -> bool {
        let agent = record.setup.route.as_ref().and_then(|it| self.catalog.get(&it.agent).ok());
        let usual = agent.map(|agent| headless::usual_network(agent.wiring));
        record.setup.permission == Permission::Full
            || (!record.setup.offline && usual.is_none_or(|usual| usual == Network::Open))
    }

    /// For a command of the agent in `pane` that is neither open to all nor closed to agents.
    pub(super) fn apply_for(&self, pane: PaneId, command: Command) -> Result<Application> {
        Ok(Application {
            pane,
            agent: self.inquire(pane).with_context(|| format!("pane {pane} runs no agent here"))?,
            demand: self.demand_of(&command)?,
            command,
            may_drive_panes: self.config.agents_drive_panes,
        })
    }

    fn demand_of(&self, command: &Command) -> Result<Demand> {
        if let Access::Unconfined(deed) = command.access() {
            return Ok(Demand::Unconfined(deed));
        }
        Ok(match command {
            Command::Task(TaskCommand::Run(_)) | Command::Skill(SkillCommand::Run(_)) => {
                Demand::NewRun
            }
            Command::Task(TaskCommand::Send { task, .. }) => {
                let record = self.runs.get(*task)?;
                if record.setup.host.is_some() {
                    return Ok(Demand::Unconfined("give work to a task on another machine"));
                }
                let directory = &record.setup.directory;
                Demand::Run(Reach {
                    permission: record.setup.permission,
                    has_network: self.has_network(record),
                    directory: directory.canonicalize().unwrap_or(directory.clone()),
                })
            }
            // An agent may take such a line for a shell command, or for a change of its mode.
            Command::Pane(PaneCommand::Ask { text, .. })
                if text.trim_start().starts_with(['!', '/']) =>
            {
                Demand::Unconfined("give a pane's agent a command")
            }
            Command::Pane(PaneCommand::Ask { pane, .. }) => {
                let id = self.workbench.find_pane(pane)?;
                Demand::Pane(self.inquire(id).with_context(|| format!("pane {id} runs no agent"))?)
            }
            Command::Handoff(HandoffCommand::New(new)) => {
                let directory = new.cwd.clone().context("the hand-off has no directory")?;
                self.demand_of_handoff(directory, &new.executor)
            }
            Command::Handoff(HandoffCommand::Rework { id, executor, .. }) => {
                let handoff = self.handoffs.get(*id)?;
                match handoff.attempt.executor {
                    Executor::Pane(_) => Demand::Unconfined(TO_A_PANE),
                    Executor::Run(_) => {
                        self.demand_of_handoff(handoff.brief.directory.clone(), executor)
                    }
                }
            }
            _ => bail!("no agent may call that"),
        })
    }

    fn demand_of_handoff(&self, directory: PathBuf, executor: &ExecutorChoice) -> Demand {
        if executor.pane.is_some() {
            return Demand::Unconfined(TO_A_PANE);
        }
        let settings = self.config.worktree.clone();
        Demand::Handoff(directory, Box::new(move |it| settings.preparation(it).setup.is_some()))
    }
}
