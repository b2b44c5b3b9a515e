//! The rules for children: who is a parent, what a child inherits, and when it is an orphan.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{OTHER, Shelf};
use crate::agent::catalog::Catalog;
use crate::agent::environment;
use crate::agent::reach::Inquiry;
use crate::config::{Config, expand_home};
use crate::daemon::OffLoop;
use crate::place::Place;
use crate::protocol::run::{Outcome, Permission};
use crate::protocol::{Environment, Route, TaskId};
use crate::pty::env::Env;
use crate::session::{Candidate, Session};
use crate::task::{Child, Parent, Phase, Purpose, Setup, Task, TaskHost, Tasks};
use crate::workbench::{Pane, Workbench};

/// A child may delegate; its children may not.
const MAX_DEPTH: u8 = 2;
/// Working or queued, in one session.
const MAX_BUSY: usize = 64;
const MAX_LABEL: usize = 80;

/// What a child takes over from its parent.
pub struct Inheritance {
    parent: Parent,
    depth: u8,
    attended: bool,
    route: Option<Route>,
    permission: Permission,
    offline: bool,
    directory: PathBuf,
    /// For an agent in a pane, whose files have the last word on the four above.
    agent: Option<Inquiry>,
    /// None where it takes a new shell to find the child's.
    environment: Option<Candidate>,
    /// For an agent on a host, whose child works there too.
    on_host: Option<OnHost>,
}

struct OnHost {
    place: Place<TaskHost>,
    inquire: Box<Inquire>,
}

/// Reads from its host what the parent may do.
type Inquire = dyn FnOnce(&Session, &OffLoop) -> Result<Inquiry> + Send;

/// What a parent asks of a child.
pub struct Order {
    pub skill: Option<String>,
    pub label: String,
    pub brief: String,
}

/// A child that is ready to start.
pub struct Plan {
    setup: Setup,
    environment: Option<Environment>,
    prompt: String,
}

impl Inheritance {
    pub fn of_script(directory: &Path, environment: Option<Candidate>) -> Self {
        Self {
            parent: Parent::Script,
            depth: 1,
            attended: false,
            route: None,
            permission: Permission::Workspace,
            offline: false,
            directory: expand_home(directory, Path::new("/")),
            agent: None,
            environment,
            on_host: None,
        }
    }

    pub fn on_host(
        parent: Parent,
        pane: &Pane,
        inquire: impl FnOnce(&Session, &OffLoop) -> Result<Inquiry> + Send + 'static,
    ) -> Result<Self> {
        ensure!(pane.host().is_some(), "the parent has stopped");
        let place = Setup::beside(pane, Purpose::Skill).place;
        let on_host = Some(OnHost { place, inquire: Box::new(inquire) });
        Ok(Self { parent, attended: true, on_host, ..Self::of_script(Path::new("/"), None) })
    }

    pub fn of_agent(parent: Parent, agent: Inquiry, environment: Candidate) -> Self {
        let usual = Self::of_script(&agent.directory, Some(environment));
        Self { parent, attended: true, agent: Some(agent), ..usual }
    }

    pub fn of_task(task: &Task, catalog: &Catalog) -> Result<Self> {
        let setup = &task.setup;
        let directory = setup.place.local().context("a task on a host cannot delegate")?;
        let with_model =
            |route: Route| Route { model: route.model.or(task.model.clone()), ..route };
        Ok(Self {
            parent: Parent::Task(task.id),
            depth: 1 + setup.child.as_ref().map_or(0, |child| child.depth),
            attended: setup.is_attended(),
            route: setup.route.clone().map(with_model),
            permission: setup.permission,
            offline: !setup.has_network(catalog),
            directory: directory.into(),
            agent: None,
            environment: task.environment().map(|it| Candidate::anywhere(it.variables.clone())),
            on_host: None,
        })
    }

    /// Takes the choices of `skill run`. Only a script may ask for more than it would inherit.
    pub fn choose(&mut self, permission: Permission, route: Option<Route>) {
        self.permission = match self.parent {
            Parent::Script => permission,
            _ => permission.min(self.permission),
        };
        self.route = route.or(self.route.take());
    }

    /// The skills that the parent sees.
    pub fn shelf(&self, session: &Session, off_loop: &OffLoop) -> Result<Shelf> {
        // The user's own skills are files on this machine.
        if self.on_host.is_some() {
            return Ok(Shelf::built_in());
        }
        Ok(Shelf::find(&self.variables(session, off_loop)?.0, &self.directory))
    }

    /// Chooses the child's skill and route. The table and the skills are read anew, so that a
    /// change anywhere holds for the very next child.
    #[expect(clippy::disallowed_methods)]
    pub fn plan(mut self, order: Order, session: &Session, off_loop: &OffLoop) -> Result<Plan> {
        ensure!(!order.brief.trim().is_empty(), "the brief is empty");
        ensure!(
            self.depth <= MAX_DEPTH,
            "children nest at most {MAX_DEPTH} deep; do this work yourself"
        );
        let mut place_on_host = None;
        if let Some(OnHost { place, inquire }) = self.on_host.take() {
            self.agent = Some(inquire(session, off_loop)?);
            place_on_host = Some(place);
        }
        let is_local = place_on_host.is_none();
        if let Some(agent) = &self.agent {
            let reach = agent.reach(off_loop);
            self.route = self.route.or_else(|| Some(agent.route()));
            self.permission = self.permission.min(reach.permission);
            self.offline = !reach.has_network;
            self.directory = reach.directory;
        }
        let config = table(session, off_loop)?;
        let (variables, environment) = self.variables(session, off_loop)?;
        let shelf =
            if is_local { Shelf::find(&variables, &self.directory) } else { Shelf::built_in() };
        let path = environment::search_path(&variables);
        let (skill, pinned) = super::dispatch(&config, &shelf, order.skill.as_deref(), |route| {
            super::check_route(route, &session.catalog, |agent| {
                !is_local || agent.is_installed(path)
            })
        })?;
        let label = order
            .label
            .lines()
            .chain(order.brief.lines())
            .map(str::trim)
            .find(|line| !line.is_empty());
        let label = label.unwrap_or_default().chars().filter(|c| !c.is_control()).take(MAX_LABEL);
        let row = skill.map_or(OTHER, |skill| &skill.name);
        let child =
            Child::new(self.parent, row, &label.collect::<String>(), self.depth, self.attended);
        let setup = Setup {
            route: pinned.cloned().or(self.route),
            permission: self.permission,
            offline: self.offline,
            child: Some(child),
            place: place_on_host.unwrap_or_else(|| Place::here(self.directory.clone())),
            ..Setup::new(Purpose::Skill, self.directory)
        };
        Ok(Plan { setup, environment, prompt: super::prompt(skill, &order.brief) })
    }

    /// The variables under which skills and agents are looked for, and the child's environment.
    fn variables(
        &self,
        session: &Session,
        off_loop: &OffLoop,
    ) -> Result<(Env, Option<Environment>)> {
        let candidate = self.environment.clone();
        let environment = candidate.and_then(|it| it.confirm(&self.directory, session, off_loop));
        let mut env = environment.as_ref().map_or(&session.env.vars, |it| &it.variables).clone();
        for agent in session.catalog.iter().filter(|agent| agent.can_run_headless()) {
            environment::borrow_path(&mut env, &session.env.vars, agent);
        }
        env.extend(session.separate_variables(off_loop)?);
        Ok((env, environment))
    }
}

/// The settings as they are on disk now, for their skill model table.
pub fn table(session: &Session, _: &OffLoop) -> Result<Config> {
    Config::load(&session.paths.config).context("the skill model table cannot be read")
}

impl Plan {
    /// Makes the child and gives it its brief, unless its parent has stopped meanwhile.
    pub fn start(
        self,
        tasks: &mut Tasks,
        workbench: &Workbench,
        catalog: &Catalog,
    ) -> Result<TaskId> {
        ensure!(
            tasks.busy_children().count() < MAX_BUSY,
            "{MAX_BUSY} children are already working or queued; wait for some"
        );
        let is_listening = match self.setup.child.as_ref().map_or(Parent::Script, |it| it.parent) {
            Parent::Task(id) => tasks.get(id).is_ok_and(Task::is_in_turn),
            parent => is_present(parent, tasks, workbench),
        };
        ensure!(is_listening, "the parent has stopped");
        tasks.start(self.setup, self.environment, self.prompt, catalog)
    }
}

/// The parent that a process on the socket speaks for: the pane's agent that it runs under, if any.
pub fn parent_among(lineage: &[u32], workbench: &Workbench) -> Parent {
    let local = workbench.panes.values().filter(|pane| pane.host().is_none());
    let mut agents = local.filter_map(|pane| Some((pane.id, pane.tracker.pid()?)));
    let found = agents.find(|(_, pid)| lineage.contains(pid));
    found.map_or(Parent::Script, |(pane, pid)| Parent::Agent { pane, pid })
}

pub fn ensure_child(parent: Parent, id: TaskId, tasks: &Tasks) -> Result<()> {
    let child = tasks.get(id).ok().and_then(|task| task.setup.child.as_ref());
    ensure!(child.is_some_and(|child| child.parent == parent), "you have no child {id}");
    Ok(())
}

/// Stops the children whose parents have gone. Only a first turn is the parent's; a later one is
/// the user's follow-up.
pub fn stop_orphans(tasks: &mut Tasks, workbench: &Workbench) {
    let is_orphan = |(task, child): &(&Task, &Child)| {
        task.turns == 0
            && (task.phase == Phase::Queued || task.is_in_turn())
            && !is_present(child.parent, tasks, workbench)
    };
    let orphans: Vec<_> = tasks.busy_children().filter(is_orphan).map(|(it, _)| it.id).collect();
    orphans.into_iter().for_each(|id| tasks.stop(id));
}

fn is_present(parent: Parent, tasks: &Tasks, workbench: &Workbench) -> bool {
    match parent {
        Parent::Script => true,
        Parent::Agent { pane, pid } => {
            workbench.pane(pane).is_ok_and(|pane| pane.is_live() && pane.tracker.pid() == Some(pid))
        }
        // Only a terminal's task can come back for a report once it has answered.
        Parent::Task(id) => tasks.get(id).is_ok_and(|task| {
            task.phase != Phase::Idle
                || (task.setup.purpose == Purpose::Task
                    && matches!(task.outcome, Some(Outcome::Reply(_))))
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::PaneId;
    use crate::protocol::run::Event;
    use crate::task::Effect;

    fn catalog() -> Catalog {
        Catalog::new(&Default::default())
    }

    fn start_child(parent: Parent, tasks: &mut Tasks) -> Result<TaskId> {
        let child = Some(Child::new(parent, OTHER, "look", 1, false));
        let setup = Setup { child, ..Setup::new(Purpose::Skill, "/".into()) };
        let plan = Plan { setup, environment: None, prompt: "Look".into() };
        plan.start(tasks, &Workbench::default(), &catalog())
    }

    /// A parent and its child, both in a turn.
    fn family(purpose: Purpose) -> (Tasks, TaskId, TaskId) {
        let mut tasks = Tasks::default();
        let setup = Setup::new(purpose, "/".into());
        let parent = tasks.start(setup, None, "Go".into(), &catalog()).unwrap();
        tasks.hear(parent, Event::TurnStarted);
        let child = start_child(Parent::Task(parent), &mut tasks).unwrap();
        tasks.hear(child, Event::TurnStarted);
        (tasks, parent, child)
    }

    fn is_stopped_as_orphan(child: TaskId, tasks: &mut Tasks) -> bool {
        tasks.take_effects();
        stop_orphans(tasks, &Workbench::default());
        tasks.take_effects().contains(&Effect::EndRun(child))
    }

    fn answer(parent: TaskId, tasks: &mut Tasks) {
        tasks
            .hear(parent, Event::TurnEnded { outcome: Outcome::Reply("Done".into()), more: false });
    }

    #[test]
    fn a_child_is_an_orphan_once_its_parent_cannot_come_back_for_it() {
        let (mut tasks, parent, child) = family(Purpose::Script);
        assert!(!is_stopped_as_orphan(child, &mut tasks));
        answer(parent, &mut tasks);
        assert!(is_stopped_as_orphan(child, &mut tasks));
        assert!(!is_stopped_as_orphan(child, &mut tasks), "it is told only once");

        let (mut tasks, parent, child) = family(Purpose::Task);
        answer(parent, &mut tasks);
        assert!(!is_stopped_as_orphan(child, &mut tasks), "a terminal's task can be asked again");

        let (mut tasks, parent, child) = family(Purpose::Task);
        tasks.hear(parent, Event::Exited { failure: None });
        assert!(is_stopped_as_orphan(child, &mut tasks));
    }

    #[test]
    fn the_users_follow_up_to_a_child_needs_no_parent() {
        let (mut tasks, parent, child) = family(Purpose::Script);
        answer(child, &mut tasks);
        answer(parent, &mut tasks);
        tasks.say(child, "And then?".into(), &catalog()).unwrap();
        tasks.hear(child, Event::TurnStarted);
        assert!(!is_stopped_as_orphan(child, &mut tasks));
    }

    #[test]
    fn a_parent_that_has_gone_starts_no_child() {
        let (mut tasks, parent, _) = family(Purpose::Task);
        tasks.stop(parent);
        for parent in [Parent::Task(parent), Parent::Agent { pane: PaneId(1), pid: 7 }] {
            let refusal = start_child(parent, &mut tasks).unwrap_err();
            assert_eq!(refusal.to_string(), "the parent has stopped");
        }
    }

    #[test]
    fn a_child_inherits_no_more_than_its_parent_has() {
        let mut tasks = Tasks::default();
        let usual = Setup::new(Purpose::Skill, "/work".into());
        let child = Some(Child::new(Parent::Script, OTHER, "", 1, false));
        let id =
            tasks.create(Setup { permission: Permission::ReadOnly, offline: true, child, ..usual });
        let mut inherited = Inheritance::of_task(tasks.get(id).unwrap(), &catalog()).unwrap();
        inherited.choose(Permission::Full, None);
        assert_eq!(inherited.permission, Permission::ReadOnly);
        assert!(inherited.offline && !inherited.attended && inherited.depth == 2);
    }
}
