//! Holds an agent in a pane to its own permission when it calls a command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Server;
use crate::agent::reach::{Inquiry, Reach};
use crate::command::{
    Access, Command, ExecutorChoice, HandoffCommand, PaneCommand, SkillCommand, TaskCommand,
};
use crate::daemon::OffLoop;
use crate::handoff::Executor;
use crate::protocol::PaneId;
use crate::protocol::run::Permission;
use crate::session::{Session, real_directory};

const TO_A_PANE: &str = "hand work to the agent in a pane";

/// What a command would set to work for its caller.
enum Demand {
    /// A task or a child, which is given no more than the caller has.
    NewRun,
    Run(Reach),
    Pane(Inquiry),
    /// An agent that has no process to tell whether its plan has ended.
    Sleeper(Inquiry),
    /// From this directory.
    Handoff(PathBuf),
    /// Something that no sandbox holds, with the deed.
    Unconfined(&'static str),
}

/// An agent's command, and all that it takes to decide on it.
pub struct Application {
    pane: PaneId,
    agent: Inquiry,
    demand: Demand,
    command: Command,
}

impl Application {
    /// For a command of the agent in `pane` that is neither open to all nor closed to agents.
    pub fn new(server: &Server, pane: PaneId, command: Command) -> Result<Self> {
        let agent = server.panes.agents().inquire(pane);
        let agent = agent.with_context(|| format!("pane {pane} runs no agent here"))?;
        Ok(Self { pane, agent, demand: demand_of(server, &command)?, command })
    }

    /// The command as the agent may have it, and the agent's reach.
    pub fn decide(self, session: &Session, off_loop: &OffLoop) -> Result<(Command, Reach)> {
        let Self { pane, agent, demand, mut command } = self;
        let may_drive_panes = session.config.agents_drive_panes;
        let has_setup =
            |directory: &Path| session.config.worktree.preparation(directory).setup.is_some();
        let reach = agent.reach(off_loop);
        let is_free = reach.permission == Permission::Full;
        let working_in = |permission, has_network, directory: &Path| {
            let directory = real_directory(directory, Path::new("/"), off_loop)?;
            anyhow::Ok(Reach { permission, has_network, directory })
        };
        let wanted = match (demand, &mut command) {
            (Demand::Unconfined(_) | Demand::Pane(_) | Demand::Sleeper(_), _)
                if may_drive_panes =>
            {
                None
            }
            (Demand::Unconfined(deed), _) => {
                ensure!(is_free, Access::Unconfined(deed).refusal(pane));
                None
            }
            (Demand::Pane(other), _) => Some(other.reach(off_loop)),
            (Demand::Sleeper(other), _) => {
                let reach = other.reach(off_loop);
                Some(Reach { permission: reach.permission.max(Permission::Workspace), ..reach })
            }
            (Demand::Run(run), _) => {
                Some(working_in(run.permission, run.has_network, &run.directory).unwrap_or(run))
            }
            (Demand::Handoff(directory), _) => {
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

fn demand_of(server: &Server, command: &Command) -> Result<Demand> {
    if let Access::Unconfined(deed) = command.access() {
        return Ok(Demand::Unconfined(deed));
    }
    Ok(match command {
        Command::Task(TaskCommand::Run(_)) | Command::Skill(SkillCommand::Run(_)) => Demand::NewRun,
        Command::Task(TaskCommand::Send { task, .. }) => {
            let setup = &server.tasks.get(*task)?.setup;
            match setup.place.local() {
                Some(directory) => Demand::Run(Reach {
                    permission: setup.permission,
                    has_network: setup.has_network(&server.session.catalog),
                    directory: directory.into(),
                }),
                None => Demand::Unconfined("give work to a task on another machine"),
            }
        }
        // An agent may take such a line for a shell command, or for a change of its mode.
        Command::Pane(PaneCommand::Ask { text, .. })
            if text.trim_start().starts_with(['!', '/']) =>
        {
            Demand::Unconfined("give a pane's agent a command")
        }
        Command::Pane(PaneCommand::Ask { pane, .. }) => {
            let id = server.workbench().find_pane(pane)?;
            let agent = server.panes.agents().inquire(id);
            let agent = agent.with_context(|| format!("pane {id} runs no agent"))?;
            let pane = server.workbench().pane(id)?;
            if pane.is_asleep() || pane.wake.is_some() {
                Demand::Sleeper(agent)
            } else {
                Demand::Pane(agent)
            }
        }
        Command::Handoff(HandoffCommand::New(new)) if new.pane.is_some() => {
            Demand::Unconfined(TO_A_PANE)
        }
        Command::Handoff(HandoffCommand::New(new)) => {
            Demand::Handoff(new.cwd.clone().context("the hand-off has no directory")?)
        }
        Command::Handoff(HandoffCommand::Rework { id, executor, .. }) => {
            let handoff = server.handoffs.get(*id)?;
            match handoff.attempt.executor {
                Executor::Pane(_) => Demand::Unconfined(TO_A_PANE),
                Executor::Run(_) => demand_of_handoff(handoff.brief.directory.clone(), executor),
            }
        }
        _ => bail!("no agent may call that"),
    })
}

fn demand_of_handoff(directory: PathBuf, executor: &ExecutorChoice) -> Demand {
    if executor.pane.is_some() { Demand::Unconfined(TO_A_PANE) } else { Demand::Handoff(directory) }
}
