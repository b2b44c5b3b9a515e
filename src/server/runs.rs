//! Every run of the session starts, is heard and ends here.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Server;
use crate::agent::confine::{Grant, Network};
use crate::agent::headless;
use crate::protocol::run::{Cause, Event, Failure, Outcome};
use crate::protocol::{Route, RunId};
use crate::run::{self, Handle, Spec, Start};
use crate::task::{Choice, Phase, Purpose, Record, Setup};
use crate::workbench::Subject;

/// A CLI that waits this long for a follow-up exits, and resumes when one comes.
const IDLE_TIME: Duration = Duration::from_secs(60);

pub type Finisher = Box<dyn FnOnce(&mut Server, Outcome)>;

/// A run's CLI.
pub struct Process {
    handle: Handle,
    stopping: bool,
    _channel: Option<run::channel::Channel>,
    idle_timer: Option<tokio::task::AbortHandle>,
}

impl Server {
    /// Nothing starts until `say`.
    pub(super) fn create_run(&mut self, setup: Setup) -> Result<RunId> {
        self.check_store()?;
        ensure!(
            setup.host.is_some() || setup.directory.is_dir(),
            "there is no directory {}",
            setup.directory.display()
        );
        if let Some(route) = &setup.route {
            self.check_route(route)?;
        }
        let is_shown = |server: &Self, id| server.workbench.view_of(&Subject::Task(id)).is_some();
        for id in self.runs.surplus() {
            if !is_shown(self, id) {
                self.delete_run(id);
            }
        }
        self.changed = true;
        let id = self.runs.create(setup);
        self.find_routes();
        Ok(id)
    }

    pub(super) fn check_route(&self, route: &Route) -> Result<()> {
        let agent = self.catalog.get(&route.agent)?;
        ensure!(
            agent.can_run_headless(),
            "{} cannot run headless; give it an `acp` command in config.toml",
            agent.title
        );
        Ok(())
    }

    /// Starts a turn as soon as there is a slot, or adds to the one under way.
    pub(super) fn say(&mut self, id: RunId, text: String) -> Result<()> {
        let record = self.runs.get(id)?;
        let agent =
            record.setup.route.as_ref().map(|route| self.catalog.get(&route.agent)).transpose()?;
        let limit = agent.map_or(1, |agent| headless::prompt_limit(agent.wiring));
        ensure!(!text.trim().is_empty(), "the message is empty");
        ensure!(
            text.len() <= limit << 20,
            "the message has {} bytes; the most is {limit} MiB",
            text.len()
        );
        if let Some(process) = self.processes.get(&id).filter(|_| record.phase == Phase::Working) {
            ensure!(!process.stopping, "task {id} is stopping; try again in a moment");
            process.handle.send(text.clone())?;
        }
        self.runs.enqueue(id, text)?;
        self.find_routes();
        self.admit_runs();
        Ok(())
    }

    /// Calls `finish` once, when the run next has nothing left to do; at once if that is now.
    pub(super) fn when_finished(
        &mut self,
        id: RunId,
        finish: impl FnOnce(&mut Self, Outcome) + 'static,
    ) {
        self.finishers.push((id, Box::new(finish)));
        self.call_finishers(id);
    }

    fn call_finishers(&mut self, id: RunId) {
        let outcome = match self.runs.get(id) {
            Ok(record) if record.phase != Phase::Idle => return,
            record => {
                record.ok().and_then(|record| record.outcome.clone()).unwrap_or(Outcome::Stopped)
            }
        };
        for (_, finish) in self.finishers.extract_if(.., |(run, _)| *run == id).collect::<Vec<_>>()
        {
            finish(self, outcome.clone());
        }
    }

    /// With its children. Keeps what has arrived. An idle run's CLI exits.
    pub(super) fn stop_run(&mut self, id: RunId) {
        self.stop_children(id);
        self.retire_process(id);
        if self.runs.get(id).is_ok_and(|record| record.phase == Phase::Queued) {
            self.abandon_run(id, Outcome::Stopped);
        }
    }

    /// Whether its CLI is at work, and has not been told to stop.
    pub(super) fn is_in_turn(&self, id: RunId) -> bool {
        self.processes.get(&id).is_some_and(|process| !process.stopping)
            && self.runs.get(id).is_ok_and(|record| record.phase == Phase::Working)
    }

    pub(super) fn retire_process(&mut self, id: RunId) {
        if let Some(process) = self.processes.get_mut(&id) {
            process.stopping = true;
            process.handle.stop();
        }
    }

    pub(super) fn answer_run(&mut self, id: RunId, allow: bool, shown: Option<u64>) -> Result<()> {
        let record = self.runs.get_mut(id)?;
        let approval = record
            .open_approval()
            .map(|(approval, ..)| approval)
            .filter(|open| shown.is_none_or(|shown| shown == *open));
        let approval =
            approval.with_context(|| format!("task {id} is not waiting for that approval"))?;
        record.answer(approval, allow);
        self.processes.get(&id).inspect(|process| process.handle.answer(approval, allow));
        Ok(())
    }

    /// With its transcript and its files.
    pub(super) fn delete_run(&mut self, id: RunId) {
        self.stop_run(id);
        if let Some(remote) = self.runs.get(id).ok().and_then(|record| self.remote_of(record)) {
            tokio::spawn(remote.forget());
        }
        self.runs.delete(id);
        self.keep_draft(Subject::Task(id), String::new());
        self.call_finishers(id);
        if !self.processes.contains_key(&id) {
            self.remove_run_files(id);
        }
        self.changed = true;
    }

    fn remove_run_files(&self, id: RunId) {
        let directory = self.run_directory(id);
        tokio::task::spawn_blocking(|| fs::remove_dir_all(directory));
    }

    /// Where the run's CLI keeps the conversation.
    pub(super) fn run_directory(&self, id: RunId) -> PathBuf {
        self.session.state.join("runs").join(id.to_string())
    }

    /// The `default_route` setting, else the agent of the pane, if it has one that can serve.
    pub(super) fn known_route(&self, pane: Option<crate::protocol::PaneId>) -> Option<Route> {
        let own =
            pane.and_then(|id| self.workbench.panes.get(&id)).map(|pane| Route::of(pane.agent()));
        self.config.default_route.clone().or(own.filter(|route| self.check_route(route).is_ok()))
    }

    /// Gives the default route to runs that have none, checking the agents if that takes it.
    pub(super) fn find_routes(&mut self) {
        let is_wanted =
            |record: &&Record| record.phase == Phase::Queued || record.entries.is_empty();
        let lacking =
            self.runs.iter().filter(|record| record.setup.route.is_none()).filter(is_wanted);
        for (id, pane, phase) in
            lacking.map(|record| (record.id, record.setup.pane, record.phase)).collect::<Vec<_>>()
        {
            // A remote pane's agent need not be on this machine, where its explanations run.
            let is_remote = self.runs.get(id).is_ok_and(|record| record.setup.host.is_some());
            let pane = pane.filter(|pane| {
                self.workbench.pane(*pane).is_ok_and(|pane| pane.remote.is_some() == is_remote)
            });
            if self.known_route(pane).is_none() && self.find_remote_route(id) {
                continue;
            }
            match self
                .known_route(pane)
                .map_or_else(|| self.library.first_usable(&self.catalog), Choice::Route)
            {
                Choice::Route(route) => {
                    _ = self.runs.get_mut(id).map(|record| record.setup.route = Some(route))
                }
                Choice::Undecided => self.check_agents(false),
                Choice::None(advice) if phase == Phase::Queued => {
                    let (message, remedy) = advice
                        .split_once(". ")
                        .map_or((advice.clone(), String::new()), |(what, how)| {
                            (format!("{what}."), how.into())
                        });
                    self.abandon_run(
                        id,
                        Outcome::Failed(Failure { cause: Cause::Missing, message, remedy }),
                    );
                    // By the next message the user may have installed one.
                    self.library.reports.clear();
                }
                Choice::None(_) => {}
            }
        }
    }

    pub(super) fn admit_runs(&mut self) {
        self.changed = true;
        let children = self.runs.admitted_children(self.config.max_children.get());
        for id in [self.runs.admitted(self.config.max_tasks.get()), children].concat() {
            let is_ready =
                |record: &Record| record.phase == Phase::Queued && record.setup.route.is_some();
            // A conversation can be resumed only once its last process has gone.
            if self.runs.get(id).is_ok_and(is_ready)
                && self.clear_for_turn(id)
                && self
                    .processes
                    .get(&id)
                    .is_none_or(|process| !process.stopping && !process.handle.is_ending())
                && let Err(error) = self.begin_turn(id)
            {
                let remedy = "Choose another route or directory.".into();
                self.abandon_run(
                    id,
                    Outcome::Failed(Failure {
                        cause: Cause::Setup,
                        message: format!("{error:#}"),
                        remedy,
                    }),
                );
            }
        }
    }

    fn begin_turn(&mut self, id: RunId) -> Result<()> {
        if !self.processes.contains_key(&id) {
            let jobs = self.jobs.clone();
            let mut spec = self.spec(self.runs.get(id)?)?;
            let _channel = self.offer_tools(id, &mut spec)?;
            let handle = run::start(spec, move |event| {
                jobs.send(move |server| server.take_run_event(id, event))
            });
            self.processes
                .insert(id, Process { handle, stopping: false, _channel, idle_timer: None });
        }
        let (record, Some(process)) = (self.runs.get_mut(id)?, self.processes.get_mut(&id)) else {
            bail!("the run has ended")
        };
        process.idle_timer.take().inspect(|timer| timer.abort());
        record.begin();
        record.waiting.iter().try_for_each(|text| process.handle.send(text.clone()))
    }

    pub(super) fn spec(&self, record: &Record) -> Result<Spec> {
        let setup = &record.setup;
        let route = setup.route.as_ref().context("the run has no route")?;
        let start = match (&record.conversation, &setup.fork) {
            (Some(conversation), _) => Start::Resume(conversation.clone()),
            (None, Some(fork)) => Start::Fork {
                conversation: fork.conversation.clone(),
                state: fork.run.map(|run| self.run_directory(run)),
            },
            (None, None) => Start::Fresh,
        };
        let mut agent = self.catalog.get(&route.agent)?.clone();
        let mut env = self.run_env(record, &agent)?;
        self.distrust_project(record, &mut agent, &env)?;
        env.retain(|name, _| name != "SUPERTERM_SESSION" && name != "SUPERTERM_SOCKET");
        let grant = Grant {
            network: if setup.offline {
                Network::Closed
            } else {
                headless::usual_network(agent.wiring)
            },
            commits: setup.purpose != Purpose::Handoff,
            ..Grant::of(&self.config, &self.paths, &setup.directory)
        };
        Ok(Spec {
            model: route.model.clone(),
            permission: setup.permission,
            start,
            grant,
            remote: self.remote_of(record),
            attended: setup.is_attended(),
            stall_timeout: Duration::from_secs(self.config.stall_seconds.get().into()),
            ..Spec::new(
                agent,
                setup.directory.clone(),
                env,
                self.run_directory(record.id),
                self.binary.path(),
            )
        })
    }

    pub(super) fn abandon_run(&mut self, id: RunId, outcome: Outcome) {
        if let Ok(record) = self.runs.get_mut(id) {
            record.abandon(outcome);
        }
        self.changed = true;
        self.call_finishers(id);
    }

    fn take_run_event(&mut self, id: RunId, event: Event) {
        self.changed = true;
        let stopping = self.processes.get(&id).is_some_and(|process| process.stopping);
        if let Event::Exited { .. } = event {
            self.processes.remove(&id);
        }
        let Ok(record) = self.runs.get_mut(id) else {
            if let Event::Exited { .. } = event {
                self.remove_run_files(id);
            }
            return;
        };
        let (needed_you, was_working) = (record.needs_you(), record.phase == Phase::Working);
        match event {
            Event::Exited { failure } if was_working => {
                record.abandon(failure.map_or(Outcome::Stopped, Outcome::Failed))
            }
            // A stop is over when its processes are gone.
            Event::TurnEnded { outcome: Outcome::Stopped, .. } if stopping => {}
            // A message that crossed the end of the turn starts the next.
            Event::TurnEnded { outcome, more } => {
                let more =
                    more || (matches!(outcome, Outcome::Reply(_)) && !record.waiting.is_empty());
                if more {
                    record.apply(Event::TurnEnded { outcome, more })
                } else {
                    record.abandon(outcome)
                }
            }
            event => record.apply(event),
        }
        let (finished, is_script) = (
            was_working && record.phase == Phase::Idle,
            matches!(record.setup.purpose, Purpose::Script | Purpose::Skill),
        );
        if record.needs_you() && !needed_you {
            self.notify_of_run(id);
        }
        if finished {
            self.let_idle(id, if is_script { Duration::ZERO } else { IDLE_TIME });
            self.call_finishers(id);
        }
        self.admit_runs();
    }

    fn let_idle(&mut self, id: RunId, time: Duration) {
        let Some(process) = self.processes.get_mut(&id) else { return };
        let jobs = self.jobs.clone();
        let timer = tokio::spawn(async move {
            tokio::time::sleep(time).await;
            jobs.send(move |server| {
                if server.runs.get(id).is_ok_and(|record| record.phase == Phase::Idle) {
                    server.retire_process(id);
                }
            });
        });
        process.idle_timer = Some(timer.abort_handle());
    }

    fn notify_of_run(&mut self, id: RunId) {
        let Ok(record) = self.runs.get(id) else { return };
        let news = match (record.open_approval(), &record.outcome) {
            (Some(_), _) => "needs approval".into(),
            (None, Some(Outcome::Failed(failure))) => format!("failed: {}", failure.message),
            (None, _) => "is done".to_owned(),
        };
        self.notify_of(&Subject::Task(id), &format!("task {id}"), record.state(), &news);
    }
}
