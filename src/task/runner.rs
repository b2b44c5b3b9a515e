//! Gives each queued task a route and a run, and carries out the tasks' effects.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::flow::Readiness;
use super::launch::{Preflight, remote_of, remove_run};
use super::{Effect, Launch, Origin, Phase, Purpose, Task, TaskHost, Tasks};
use crate::agent::catalog::{Agent, Catalog};
use crate::agent::probe;
use crate::daemon::{Jobs, OffLoop};
use crate::protocol::run::{Cause, Failure, Outcome};
use crate::protocol::{Route, TaskId};
use crate::run::{Choice, Library, Pool, Tools, unlaunchable};
use crate::session::Session;
use crate::ssh::{self, Asker, Destination};

/// A CLI that waits this long for a follow-up exits, and resumes when one comes.
const IDLE_TIME: Duration = Duration::from_secs(60);
/// After this long, a task says that it waits for its directory.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the rest of the session knows about a task.
pub trait Surroundings {
    /// The agent in its terminal, if that is on the machine where it runs.
    fn agent_beside(&self, task: &Task) -> Option<&str>;

    fn origin(&self, task: &Task) -> Origin;

    /// Whether a hand-off's executor has its turn. Hand-offs keep their own order.
    fn is_due(&self, task: &Task) -> bool;

    /// Our MCP tools, for its run.
    fn tools(&self, task: &Task) -> Tools;
}

/// What the rest of the session has to hear of.
pub enum News {
    NeedsYou(TaskId),
    Finished(TaskId, Outcome),
    Removed(TaskId),
}

pub struct Runner {
    pub session: Arc<Session>,
    pub library: Library,
    pool: Pool<TaskId>,
    last_check: u64,
    jobs: Jobs<Self>,
    tasks: Jobs<Tasks>,
}

impl Runner {
    pub fn new(session: Arc<Session>, jobs: Jobs<Self>, tasks: Jobs<Tasks>) -> Self {
        let hearer = tasks.clone();
        let pool = Pool::new(move |id, event| hearer.send(move |tasks| tasks.hear(id, event)));
        Self { session, library: Library::default(), pool, last_check: 0, jobs, tasks }
    }

    pub fn has_run(&self, task: TaskId) -> bool {
        self.pool.has(task)
    }

    pub fn is_idle(&self) -> bool {
        self.pool.is_empty()
    }

    /// Does what follows from the tasks' changes, and begins the turns that can begin.
    pub fn advance(&mut self, tasks: &mut Tasks, around: &impl Surroundings) -> Vec<News> {
        let mut news = self.carry_out(tasks);
        // Whoever hears of a task's end may give it more to do, or delete it.
        if news.is_empty() {
            self.find_routes(tasks, around);
            self.admit(tasks, around);
            news = self.carry_out(tasks);
        }
        news
    }

    /// Ends every run. A task resumes its conversation at its next message.
    pub fn end_runs(&self, tasks: &mut Tasks) {
        let working = tasks.iter().filter(|task| task.is_in_turn()).map(|task| task.id);
        for id in working.collect::<Vec<_>>() {
            tasks.end_run(id);
        }
        self.pool.stop_all();
    }

    fn carry_out(&mut self, tasks: &mut Tasks) -> Vec<News> {
        let mut news = Vec::new();
        for effect in tasks.take_effects() {
            match effect {
                // A run that has ended says so by an event, which settles the message too.
                Effect::Tell(id, text) => _ = self.pool.say(id, text),
                Effect::Answer { task, approval, allow } => self.pool.answer(task, approval, allow),
                Effect::EndRun(id) => self.pool.stop(id),
                Effect::KeepRun(id) => self.pool.keep(id),
                Effect::RunExited(id) => {
                    self.pool.remove(id);
                    if tasks.get(id).is_err() {
                        self.remove_files(id);
                    }
                }
                Effect::RemoveFiles(id, host) => {
                    if let Some(host) = host {
                        tokio::spawn(remote_of(id, host, &self.session).forget());
                    }
                    if !self.pool.has(id) {
                        self.remove_files(id);
                    }
                    news.push(News::Removed(id));
                }
                Effect::NeedsYou(id) => news.push(News::NeedsYou(id)),
                Effect::Finished(id, outcome) => {
                    match tasks.get(id).map(|task| task.setup.purpose) {
                        Ok(Purpose::Script | Purpose::Skill) => self.pool.stop(id),
                        _ => self.pool.stop_when_idle(id, IDLE_TIME),
                    }
                    news.push(News::Finished(id, outcome));
                }
            }
        }
        news
    }

    fn remove_files(&self, task: TaskId) {
        let session = self.session.clone();
        self.jobs.look(move |off_loop| remove_run(task, &session, off_loop), |_, ()| {});
    }

    /// Gives the default route to tasks that have none, checking the agents if that takes it.
    fn find_routes(&mut self, tasks: &mut Tasks, around: &impl Surroundings) {
        let lacks_route = |task: &&Task| {
            let is_unused = task.follows_pane && task.setup.pane.is_some();
            task.setup.route.is_none() && (task.phase == Phase::Queued || is_unused)
        };
        for id in tasks.iter().filter(lacks_route).map(|task| task.id).collect::<Vec<_>>() {
            let Ok(task) = tasks.get(id) else { continue };
            let Session { config, catalog, .. } = &*self.session;
            let host = task.setup.place.host().cloned();
            // What is installed here says nothing of a host.
            let library = if host.is_some() { &Library::default() } else { &self.library };
            match (library.default_route(config, catalog, around.agent_beside(task)), host) {
                (Choice::Route(route), _) => tasks.update(id, |it| it.setup.route = Some(route)),
                (_, Some(host)) => self.ask_host(tasks, id, host),
                (Choice::Undecided, None) => self.check_agents(false),
                (Choice::None(advice), None) if task.phase == Phase::Queued => {
                    let failure = Failure::new(Cause::Missing, advice.problem, advice.remedy);
                    tasks.abandon(id, Outcome::Failed(failure));
                    // By the next message the user may have installed one.
                    self.library.reports.clear();
                }
                (Choice::None(_), None) => {}
            }
        }
    }

    /// Gives a task the first agent that its host has. A host that has none is asked again only
    /// when the task is opened or given a message.
    fn ask_host(&self, tasks: &mut Tasks, id: TaskId, host: TaskHost) {
        let Some(task) = tasks.table.get_mut_unmarked(id.0) else { return };
        let is_answered = task.readying.readiness == Readiness::Ready;
        if is_answered || std::mem::replace(&mut task.readying.is_asking_host, true) {
            return;
        }
        let session = self.session.clone();
        let jobs = self.tasks.clone();
        let ssh = session.ssh();
        tokio::spawn(async move {
            let programs = session.catalog.programs();
            let checked = ssh.check(&host.name, "/", &programs, &Asker::nobody()).await;
            let route = first_on_host(&host.name, checked, &session.catalog);
            jobs.send(move |tasks| {
                tasks.update(id, |task| {
                    task.readying.is_asking_host = false;
                    task.readying.readiness = Readiness::Ready;
                    match route {
                        _ if task.setup.route.is_some() => {}
                        Ok(route) => task.setup.route = Some(route),
                        Err(failure) if task.phase == Phase::Queued => {
                            task.abandon(Outcome::Failed(failure))
                        }
                        Err(_) => {}
                    }
                })
            });
        });
    }

    /// Checks the agents again, or asks the host again, for a task that has no route.
    pub fn look_for_route_again(&mut self, tasks: &mut Tasks, id: TaskId) {
        tasks.update(id, |task| task.readying.readiness = Readiness::Unchecked);
        self.check_agents(true);
    }

    fn admit(&mut self, tasks: &mut Tasks, around: &impl Surroundings) {
        let config = &self.session.config;
        let children = tasks.admitted_children(config.max_children.get());
        for id in [tasks.admitted(config.max_tasks.get()), children].concat() {
            let Some(task) = tasks.get(id).ok().filter(|task| task.setup.route.is_some()) else {
                continue;
            };
            if task.setup.purpose == Purpose::Handoff && !around.is_due(task) {
                continue;
            }
            match (task.setup.place.local(), task.readying.readiness) {
                (Some(directory), Readiness::Unchecked) => {
                    let preflight = Preflight::of(task, directory, around.origin(task));
                    let note = format!("Waiting for {} to answer.", directory.display());
                    let check = self.start_preflight(id, preflight, note);
                    tasks.update(id, |task| {
                        task.readying.readiness = check;
                        task.readying.is_stalled = false;
                    });
                }
                (Some(_), Readiness::Checking(_)) => {}
                _ if self.pool.is_leaving(id) => {}
                _ => {
                    if let Err(error) = self.begin_turn(tasks, id, around) {
                        tasks.abandon(id, Outcome::Failed(unlaunchable(&error)));
                    }
                }
            }
        }
    }

    /// `note` is what the task says if its directory does not answer soon.
    fn start_preflight(&mut self, id: TaskId, preflight: Preflight, note: String) -> Readiness {
        self.last_check += 1;
        let check = Readiness::Checking(self.last_check);
        let waiting = self.tasks.schedule(PATIENCE, move |tasks| {
            if tasks.awaits(id, check) {
                tasks.note(id, note);
                tasks.update(id, |task| task.readying.is_stalled = true);
            }
        });
        let session = self.session.clone();
        self.tasks.look(
            move |off_loop| preflight.run(&session, waiting, off_loop),
            move |tasks, findings| {
                if tasks.awaits(id, check) {
                    tasks.end_preflight(id, findings);
                }
            },
        );
        check
    }

    fn begin_turn(
        &mut self,
        tasks: &mut Tasks,
        id: TaskId,
        around: &impl Surroundings,
    ) -> Result<()> {
        let task = tasks.get_mut(id)?;
        if !self.pool.has(id) {
            let route = task.setup.route.as_ref().context("the task has no route")?;
            let agent = self.session.catalog.get(&route.agent)?;
            // A child works here, where a remote parent's directory and permission mean nothing.
            let may_delegate = task.setup.place.local().is_some()
                && !matches!(task.setup.purpose, Purpose::Seat | Purpose::Explanation);
            let tools = may_delegate.then(|| around.tools(task));
            let launch = Launch::of(task);
            let session = self.session.clone();
            self.pool.start(id, agent, move |off_loop| launch.spec(&session, off_loop), tools);
        }
        task.readying.has_run = true;
        task.begin();
        task.waiting.iter().try_for_each(|text| self.pool.say(id, text.clone()))
    }

    /// Checks the agents that have not been checked, or with `again`, all.
    pub fn check_agents(&mut self, again: bool) {
        let library = &mut self.library;
        let is_due = |agent: &&Agent| {
            (again || !library.reports.contains_key(&agent.name))
                && library.checking.insert(agent.name.clone())
        };
        let agents: Vec<Agent> = self.session.catalog.iter().filter(is_due).cloned().collect();
        if agents.is_empty() {
            return;
        }
        let session = self.session.clone();
        let find_config = move |off_loop: &OffLoop| {
            let env = session.agent_env(off_loop).unwrap_or_else(|error| {
                session.report(error);
                session.env.vars.clone()
            });
            (session.separate_config(off_loop).is_on(), env)
        };
        self.jobs.look(find_config, |runner, (separate, env)| {
            runner.library.separate = separate;
            for agent in agents {
                let env = env.clone();
                let jobs = runner.jobs.clone();
                tokio::spawn(async move {
                    let report = probe::inspect(&agent, &env).await;
                    jobs.send(move |runner| runner.take_report(agent.name, report, separate));
                });
            }
        });
    }

    /// Checks all agents again, after the project's own agent config was switched on or off.
    pub fn note_separate(&mut self, is_on: bool) {
        self.library.separate = is_on;
        self.library.reports.clear();
        self.check_agents(true);
    }

    /// `separate` says which agent config the check saw.
    fn take_report(&mut self, agent: String, report: probe::Report, separate: bool) {
        self.library.checking.remove(&agent);
        if separate == self.library.separate {
            self.library.reports.insert(agent, report);
        } else {
            self.check_agents(false);
        }
    }
}

fn first_on_host(
    host: &Destination,
    checked: Result<ssh::Checked, ssh::Failure>,
    catalog: &Catalog,
) -> Result<Route, Failure> {
    let checked = checked
        .map_err(|failure| Failure::new(Cause::Network, format!("{host}: {failure}"), ""))?;
    let usable = catalog.among(&checked.programs).find(|agent| agent.can_run_headless());
    usable.map(|agent| Route::of(&agent.name)).ok_or_else(|| {
        let remedy = "Install one there. Explaining a selection needs none.";
        Failure::new(Cause::Missing, format!("{host} has no agent CLI."), remedy)
    })
}
