//! Connects the tasks with the rest of the session: what they come from, and who hears of their end.

use std::path::Path;

use anyhow::{Result, ensure};

use super::waiters::{self, Awaited};
use super::{Jobs, Server, tools};
use crate::group::Room;
use crate::handoff::{Handoffs, Workshop};
use crate::panes::Panes;
use crate::protocol::run::Outcome;
use crate::protocol::{PaneId, TaskId};
use crate::pty::env::Env;
use crate::run::{Tools, ensure_headless};
use crate::session::{Candidate, Session, nearest_directory};
use crate::task::{News, Origin, Purpose, Setup, Surroundings, Task, directory_of};
use crate::workbench::{Pane, Subject};

struct Around<'a> {
    session: &'a Session,
    panes: &'a Panes,
    handoffs: &'a Handoffs,
    jobs: &'a Jobs,
}

impl Around<'_> {
    /// The task's terminal, if that is on the machine where it runs.
    fn terminal(&self, task: &Task) -> Option<&Pane> {
        let pane = self.panes.workbench().panes.get(&task.setup.pane?)?;
        (pane.host() == task.setup.place.host().map(|host| &host.name)).then_some(pane)
    }
}

impl Surroundings for Around<'_> {
    fn agent_beside(&self, task: &Task) -> Option<&str> {
        self.terminal(task).map(Pane::agent)
    }

    fn origin(&self, task: &Task) -> Origin {
        let setup = &task.setup;
        if setup.purpose == Purpose::Handoff
            && let Some(handoff) = self.handoffs.of_task(task.id)
        {
            let environment =
                handoff.environment().map(|it| Candidate::anywhere(it.variables.clone()));
            return Origin {
                environment,
                home: Some(handoff.brief.directory.clone()),
                ..Origin::default()
            };
        }
        let Some(pane) = self.terminal(task) else { return Origin::default() };
        let agents = self.panes.agents();
        // Beside its own agent it starts as that did, because the command line may have added a key
        // or another config directory.
        let is_same_agent = setup.route.as_ref().is_some_and(|route| route.agent == pane.agent());
        let is_same_place = setup.fork.is_some() || setup.place.local() == pane.place.local();
        let own = agents.variables(pane.id).filter(|_| is_same_agent && is_same_place);
        let environment =
            own.cloned().map(Candidate::anywhere).or_else(|| agents.environment(pane.id));
        let forks_pane = setup.fork.as_ref().is_some_and(|fork| fork.task.is_none());
        let fork_variables = if forks_pane { agents.home_variable(pane.id) } else { Env::new() };
        Origin { agent: agents.inquire(pane.id), environment, fork_variables, home: None }
    }

    fn is_due(&self, task: &Task) -> bool {
        self.handoffs.queue.admits(task.id)
            || self.handoffs.iter().all(|it| it.attempt.task != Some(task.id) || !it.is_busy())
    }

    fn tools(&self, task: &Task) -> Tools {
        let jobs = self.jobs.clone();
        let caller = tools::Caller::Task(task.id);
        let channel = directory_of(task.id, self.session).join("channel");
        let answer = move |call| tools::call(jobs.clone(), caller.clone(), call);
        Tools::new("superterm", &["mcp", "--channel"], channel, answer)
    }
}

/// Moves the tasks on, and passes on their news. Says whether there was any.
pub fn advance(server: &mut Server) -> bool {
    let Server { session, panes, handoffs, jobs, .. } = server;
    let news = server.runner.advance(&mut server.tasks, &Around { session, panes, handoffs, jobs });
    let any = !news.is_empty();
    for news in news {
        match news {
            News::NeedsYou(id) => notify(server, id),
            News::Finished(id, outcome) => finished(server, id, outcome),
            News::Removed(id) => server.keep_draft(Subject::Task(id), String::new()),
        }
    }
    any
}

fn finished(server: &mut Server, id: TaskId, outcome: Outcome) {
    let Session { config, catalog, .. } = &*server.session;
    let tasks = &mut server.tasks;
    let workbench = server.panes.workbench();
    match tasks.get(id).map(|task| task.setup.purpose) {
        Ok(Purpose::Seat) => {
            server.groups.task_finished(id, outcome, Room { tasks, workbench, catalog })
        }
        Ok(Purpose::Handoff) => {
            server.handoffs.task_finished(id, outcome, Workshop { tasks, config, catalog })
        }
        _ => {}
    }
    waiters::wake(server, Awaited::Task(id));
}

fn notify(server: &mut Server, id: TaskId) {
    let Some(task) = server.tasks.get(id).ok().filter(|task| task.needs_you()) else { return };
    let news = match (task.open_approval(), &task.outcome) {
        (Some(_), _) => "needs approval".into(),
        (None, Some(Outcome::Failed(failure))) => format!("failed: {}", failure.message),
        (None, _) => "is done".to_owned(),
    };
    server.notify_of(&Subject::Task(id), format!("task {id}"), task.state(), &news);
}

/// Readies the session for a task that belongs to no group or hand-off: the store must be in
/// order, and the oldest of the past conversations go.
pub fn make_room(server: &mut Server) -> Result<()> {
    server.stores.ensure_readable()?;
    for id in server.tasks.surplus() {
        if server.workbench().view_of(&Subject::Task(id)).is_none() {
            server.tasks.remove(id);
        }
    }
    Ok(())
}

/// Makes a task, which does nothing until it is given a message.
pub fn create(server: &mut Server, setup: Setup) -> Result<TaskId> {
    make_room(server)?;
    if let Some(route) = &setup.route {
        ensure_headless(route, &server.session.catalog)?;
    }
    Ok(server.tasks.create(setup))
}

/// The terminal's own conversation, begun if it has none.
pub fn of_pane(server: &mut Server, pane: PaneId) -> Result<TaskId> {
    ensure!(
        server.workbench().panes.contains_key(&pane),
        "an AI task belongs to a terminal; focus one first"
    );
    server.panes.inspect(pane);
    let setup = Setup::beside(server.workbench().pane(pane)?, Purpose::Task);
    let id = match server.tasks.task_of(pane).map(|task| (task.id, task.setup.route.is_none())) {
        Some((id, lacks_route)) => {
            server.tasks.follow_pane(id, setup.place);
            if lacks_route {
                server.runner.look_for_route_again(&mut server.tasks, id);
            }
            id
        }
        None => create(server, setup)?,
    };
    preview_reach(server, id, pane);
    if let Some(directory) = server.tasks.get(id)?.setup.place.local().map(Path::to_owned) {
        server.jobs.look(
            |off_loop| (nearest_directory(&directory, off_loop), directory),
            move |server, (nearest, old)| server.tasks.leave_directory(id, &old, nearest),
        );
    }
    Ok(id)
}

/// Makes a task's view show what its next turn will get beside the pane's agent.
pub fn preview_reach(server: &Server, id: TaskId, pane: PaneId) {
    let agent = server.panes.agents().inquire(pane);
    server.jobs.look(
        |off_loop| agent.map(|agent| agent.reach(off_loop)),
        move |server, reach| server.tasks.preview_reach(id, reach.as_ref()),
    );
}
