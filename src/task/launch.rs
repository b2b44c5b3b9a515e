//! From a queued task to the [`Spec`] of its run. The looking that this takes is done off the loop.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::flow::Readiness;
use super::{Fork, Phase, Purpose, Setup, Task, TaskHost, Tasks};
use crate::agent::catalog::Agent;
use crate::agent::confine::Network;
use crate::agent::environment;
use crate::agent::pane::Original;
use crate::agent::pane::carry::Home;
use crate::agent::reach::{Inquiry, Reach};
use crate::daemon::{OffLoop, Timer};
use crate::protocol::run::{Outcome, Permission};
use crate::protocol::{Environment, TaskId};
use crate::pty::env::Env;
use crate::run::{Remote, Spec, Start, unlaunchable};
use crate::session::{Candidate, Session, project_of, real_directory};
use crate::ssh::{Asker, Peer};

/// What a task comes from: the terminal beside it, or its hand-off.
#[derive(Default)]
pub struct Origin {
    /// Of the agent in its terminal.
    pub agent: Option<Inquiry>,
    pub environment: Option<Candidate>,
    /// What says where the conversation that it forks is. A new shell may lack that.
    pub fork_variables: Env,
    /// The directory whose environment it has, if not its own. A shell in a worktree could run
    /// hooks that an agent wrote there.
    pub home: Option<PathBuf>,
}

/// What has to be found out about a queued task on this machine before its turn begins.
pub(super) struct Preflight {
    directory: PathBuf,
    follows_agent: bool,
    known: Option<Environment>,
    origin: Origin,
}

pub(super) struct Findings {
    environment: Environment,
    shell_fault: Option<anyhow::Error>,
    is_beside_agent: bool,
    reach: Option<Reach>,
}

impl Preflight {
    pub fn of(task: &Task, directory: &Path, origin: Origin) -> Self {
        Self {
            directory: directory.into(),
            follows_agent: task.setup.follows_agent,
            known: task.environment().cloned(),
            origin,
        }
    }

    /// `waiting` is dropped as soon as the directory has answered.
    pub fn run(self, session: &Session, waiting: Timer, off_loop: &OffLoop) -> Result<Findings> {
        real_directory(&self.directory, Path::new("/"), off_loop)?;
        drop(waiting);
        let Origin { agent, environment, fork_variables, home } = self.origin;
        let home = home.as_deref().unwrap_or(&self.directory);
        let fresh = environment.and_then(|it| it.confirm(home, session, off_loop));
        let (mut environment, shell_fault) =
            match fresh.or(self.known.filter(|known| known.directory == home)) {
                Some(environment) => (environment, None),
                None => session.ask_new_shell(home, off_loop),
            };
        environment.variables.extend(fork_variables);
        Ok(Findings {
            environment,
            shell_fault,
            is_beside_agent: agent.is_some(),
            reach: agent.filter(|_| self.follows_agent).map(|agent| agent.reach(off_loop)),
        })
    }
}

impl Tasks {
    /// Whether the task still waits for that check.
    pub(super) fn awaits(&self, id: TaskId, check: Readiness) -> bool {
        self.get(id).is_ok_and(|it| it.phase == Phase::Queued && it.readying.readiness == check)
    }

    pub(super) fn end_preflight(&mut self, id: TaskId, findings: Result<Findings>) {
        let findings = match findings {
            Ok(findings) => findings,
            Err(error) => return self.abandon(id, Outcome::Failed(unlaunchable(&error))),
        };
        self.set_environment(id, findings.environment);
        if let Some(fault) = findings.shell_fault {
            self.note(id, format!("In this run, {fault:#}."));
        }
        if let Some(reach) = findings.reach {
            self.narrow(id, &reach);
        }
        self.update(id, |task| {
            task.readying.is_beside_agent = findings.is_beside_agent;
            task.readying.readiness = Readiness::Ready;
        });
    }
}

/// All of a task that its run is made from.
pub struct Launch {
    id: TaskId,
    setup: Setup,
    conversation: Option<String>,
    pub environment: Option<Environment>,
    /// The user's directory that it serves, if that is not its own.
    pub home: Option<PathBuf>,
    is_beside_agent: bool,
}

impl Launch {
    pub fn of(task: &Task) -> Self {
        Self {
            id: task.id,
            setup: task.setup.clone(),
            conversation: task.conversation.clone(),
            environment: task.environment().cloned(),
            home: task.environment().map(|known| known.directory.clone()),
            is_beside_agent: task.readying.is_beside_agent,
        }
    }

    pub fn spec(self, session: &Session, off_loop: &OffLoop) -> Result<Spec> {
        let setup = &self.setup;
        let route = setup.route.as_ref().context("the task has no route")?;
        let mut agent = session.catalog.get(&route.agent)?.clone();
        let env = self.variables(&agent, session, off_loop)?;
        let (directory, remote) = match setup.place.remote() {
            Some((host, directory)) => (directory, Some(remote_of(self.id, host.clone(), session))),
            None => (setup.place.local().context("the task has no directory")?, None),
        };
        if remote.is_none() && setup.permission != Permission::Full {
            let home = self.home.as_deref().unwrap_or(directory);
            let project = project_of(home, off_loop);
            // No confined agent writes in a directory that holds our state, such as the home.
            if !session.paths.state.starts_with(project) {
                environment::avoid_project(&mut agent, environment::search_path(&env), project)?;
            }
        }
        let start = match (self.conversation, &setup.fork) {
            (Some(conversation), _) => Start::Resume(conversation),
            (None, Some(Fork { conversation, task: None, home })) if let Some(remote) = &remote => {
                fork_on_host(&agent, remote, home.as_deref(), conversation, directory, off_loop)?
            }
            (None, Some(fork)) => Start::Fork {
                conversation: fork.conversation.clone(),
                state: fork.task.map(|task| directory_of(task, session)),
            },
            (None, None) => Start::Fresh,
        };
        let state = directory_of(self.id, session);
        let mut usual = session.launcher().spec(agent, directory.into(), env, state);
        usual.grant.commits = setup.purpose != Purpose::Handoff;
        if setup.offline {
            usual.grant.network = Network::Closed;
        }
        Ok(Spec {
            model: route.model.clone(),
            permission: setup.permission,
            attended: setup.is_attended(),
            awaits_moved: true,
            start,
            remote,
            ..usual
        })
    }

    fn variables(&self, agent: &Agent, session: &Session, off_loop: &OffLoop) -> Result<Env> {
        let mut env = session.variables(self.environment.as_ref(), off_loop);
        environment::borrow_path(&mut env, &session.env.vars, agent);
        // A pane's conversation is where it began, whatever has been switched since.
        let forks_pane = self.setup.fork.as_ref().is_some_and(|fork| fork.task.is_none());
        if !(forks_pane && self.is_beside_agent) {
            env.extend(session.separate_variables(off_loop)?);
        }
        Ok(env)
    }
}

/// A run on a host resumes a copy of its pane's conversation, which is in the CLI's `home` there.
fn fork_on_host(
    agent: &Agent,
    Remote { client, host, key }: &Remote,
    home: Option<&str>,
    conversation: &str,
    directory: &Path,
    _: &OffLoop,
) -> Result<Start> {
    let Some(cli) = agent.wiring.cli() else { return Ok(Start::Fresh) };
    let peer = Peer { client: client.clone(), host: host.clone(), asker: Asker::nobody() };
    let original = Original::unread(agent.clone(), cli, conversation.into(), directory.into());
    let original = original.fetched_from(peer.clone(), home.map(Into::into))?;
    if !original.has_finished_turn()? {
        return Ok(Start::Fresh);
    }
    original.carry(Home::OfRun(&peer, key), directory).map(Start::Resume)
}

/// Where the CLI of a task keeps its conversation.
pub fn directory_of(task: TaskId, session: &Session) -> PathBuf {
    session.files.state.join("runs").join(task.to_string())
}

/// Removes that directory. What the task has used still counts.
#[expect(clippy::disallowed_methods)]
pub(super) fn remove_run(task: TaskId, session: &Session, _: &OffLoop) {
    let directory = directory_of(task, session);
    if let Err(error) = crate::history::keep_usage_of_run(&session.paths.state, &directory) {
        session.report(error);
    }
    std::fs::remove_dir_all(directory).ok();
}

pub(super) fn remote_of(
    task: TaskId,
    TaskHost { name, key }: TaskHost,
    session: &Session,
) -> Remote {
    Remote { client: session.ssh(), host: name, key: format!("{key}-{task}") }
}
