//! A task's route, permission and place, and who may change them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::flow::Readiness;
use super::{Entry, Phase, Purpose, Setup, TaskHost, Tasks};
use crate::agent::catalog::Catalog;
use crate::agent::confine::Network;
use crate::agent::headless;
use crate::agent::reach::Reach;
use crate::place::Place;
use crate::protocol::run::Permission;
use crate::protocol::{Route, TaskId};
use crate::workbench::Pane;

/// The terms that the user changes. None leaves one as it is.
pub struct Terms {
    pub route: Option<Route>,
    pub permission: Option<Permission>,
    /// On the task's own machine.
    pub directory: Option<PathBuf>,
}

impl Setup {
    /// For a task that works where a pane does, and may do no more than the agent there.
    pub fn beside(pane: &Pane, purpose: Purpose) -> Self {
        let place =
            pane.place.map_host(|at| TaskHost { name: at.host.clone(), key: at.id().into() });
        let usual = Self::new(purpose, PathBuf::new());
        Self { pane: Some(pane.id), follows_agent: true, place, ..usual }
    }

    /// Whether its commands have the network.
    pub fn has_network(&self, catalog: &Catalog) -> bool {
        let agent = self.route.as_ref().and_then(|route| catalog.get(&route.agent).ok());
        let usual = agent.map(|agent| headless::usual_network(agent.wiring));
        self.permission == Permission::Full
            || (!self.offline && usual.is_none_or(|usual| usual == Network::Open))
    }
}

impl Tasks {
    /// The next message resumes the conversation under the new terms, or begins another.
    pub fn change(&mut self, id: TaskId, terms: Terms) -> Result<()> {
        let task = self.get_mut(id)?;
        let setup = &mut task.setup;
        ensure!(
            !setup.is_fixed(),
            "a {} keeps the route and permission that it was given",
            setup.purpose.name()
        );
        ensure!(task.phase != Phase::Working, "task {id} is working; stop it first");
        let old = setup.clone();
        setup.route = terms.route.or(setup.route.take());
        if let Some(directory) = terms.directory {
            setup.place.move_to(directory);
        }
        if let Some(permission) = terms.permission {
            setup.permission = permission;
            setup.follows_agent = false;
            setup.offline = false;
        }
        let agent = |setup: &Setup| setup.route.as_ref().map(|route| route.agent.clone());
        let has_moved = setup.place != old.place;
        let is_new_agent = agent(setup) != agent(&old);
        task.model.take_if(|_| setup.route != old.route);
        if (is_new_agent || has_moved) && task.conversation.take().is_some() {
            let note = "A new conversation begins here. The agent does not see what is above.";
            task.push(Entry::Note(note.into()));
        }
        task.confinement = None;
        task.readying.readiness = Readiness::Unchecked;
        task.follows_pane &= !has_moved;
        self.end_run_and_children(id);
        Ok(())
    }

    /// Keeps a task to which nothing has been said yet where its terminal is.
    pub fn follow_pane(&mut self, id: TaskId, place: Place<TaskHost>) {
        if self.get(id).is_ok_and(|task| task.follows_pane) {
            self.update(id, |task| task.setup.place = place);
        }
    }

    /// Moves such a task from `old`, which is gone, to `nearest`. It does not move once it has been
    /// given a message, since the user would not have seen where it is to write.
    pub fn leave_directory(&mut self, id: TaskId, old: &Path, nearest: PathBuf) {
        if nearest != old && self.get(id).is_ok_and(|task| task.setup.place.local() == Some(old)) {
            self.follow_pane(id, Place::here(nearest));
        }
    }

    /// Gives a task's terminal a new conversation on the same terms, and keeps the old one.
    pub fn succeed(&mut self, old: TaskId) -> Result<TaskId> {
        let setup = self.get(old)?.setup.clone();
        self.update(old, |task| task.setup.pane = None);
        // `full` is chosen anew for each conversation.
        Ok(self.create(Setup {
            permission: setup.permission.min(Permission::Workspace),
            follows_agent: setup.follows_agent || setup.permission != Permission::ReadOnly,
            ..setup
        }))
    }

    /// Shows what an idle task's next turn will get beside an agent with this `reach`. One that has
    /// not begun also widens again.
    pub fn preview_reach(&mut self, id: TaskId, reach: Option<&Reach>) {
        let Ok(task) = self.get_mut(id) else { return };
        if !task.setup.follows_agent || task.phase != Phase::Idle {
            return;
        }
        if task.follows_pane {
            task.setup.permission = Permission::Workspace;
            task.setup.offline = false;
        }
        if let Some(reach) = reach {
            self.narrow(id, reach);
        }
    }

    /// Takes from a task what the agent beside it lacks.
    pub(super) fn narrow(&mut self, id: TaskId, reach: &Reach) {
        let Ok(task) = self.get_mut(id) else { return };
        if !task.setup.narrow(reach) {
            return;
        }
        task.confinement = None;
        if task.conversation.is_some() {
            let note = "From here it may do less, because the agent in its terminal may.";
            task.push(Entry::Note(note.into()));
        }
        self.end_run_and_children(id);
    }
}
