//! The read-only task that speaks for a member.

use std::collections::BTreeSet;

use crate::agent::catalog::Catalog;
use crate::protocol::run::Permission;
use crate::protocol::{Route, TaskId};
use crate::run::ensure_headless;
use crate::task::{self, Purpose, Setup, Tasks};
use crate::workbench::Pane;

#[derive(Debug)]
pub struct Seat {
    pub task: TaskId,
    pub(super) fork: Fork,
    /// The answers that it has written or been shown, by question and turn.
    pub knows: BTreeSet<(usize, usize)>,
    /// The revision of the conclusion that it was last shown.
    pub knows_conclusion: u32,
}

impl Seat {
    pub(super) fn new(task: TaskId, fork: Fork) -> Self {
        Self { task, fork, knows: BTreeSet::new(), knows_conclusion: 0 }
    }
}

/// How a pane is forked at one moment. It differs once the pane has moved on.
#[derive(Debug, PartialEq)]
pub struct Fork {
    pub setup: Setup,
    /// How many turns the conversation has had.
    pub turns: u64,
}

impl Fork {
    /// From the pane's agent, or for a shell, from its own task.
    pub fn of(pane: &Pane, tasks: &Tasks, catalog: &Catalog) -> Self {
        let beside = Setup::beside(pane, Purpose::Seat);
        let mut setup = Setup { permission: Permission::ReadOnly, ..beside };
        let mut turns = 0;
        // An agent that has crashed, or is still resuming, has its conversation all the same.
        let known = pane.conversation();
        let route = Route::of(known.as_ref().map_or(pane.agent(), |known| &known.agent));
        if ensure_headless(&route, catalog).is_ok() {
            turns = pane.tracker.turns();
            // A fork keeps the model that the conversation has come to; a fresh seat has only the flag.
            let model = model_option(pane.tracker.args())
                .filter(|_| !pane.tracker.has_answered() && pane.resume.is_none());
            setup.route = Some(Route { model, ..route });
            setup.fork = known.filter(|known| !known.id.is_empty()).map(|known| task::Fork {
                home: known.home.filter(|_| pane.host().is_some()),
                conversation: known.id,
                task: None,
            });
        } else if let Some(task) = tasks.task_of(pane.id) {
            setup.route.clone_from(&task.setup.route);
            if let Some(conversation) = task.conversation.clone() {
                setup.fork = Some(task::Fork { conversation, task: Some(task.id), home: None });
                setup.place.clone_from(&task.setup.place);
                turns = task.turns;
            }
        }
        Self { setup, turns }
    }
}

/// The value of `--model` or `-m`, which all four CLIs take.
fn model_option(args: &[String]) -> Option<String> {
    let options = args.split(|arg| arg == "--").next()?;
    let apart = options
        .windows(2)
        .rfind(|pair| pair[0] == "--model" || pair[0] == "-m")
        .map(|pair| pair[1].as_str());
    apart.or_else(|| options.iter().find_map(|arg| arg.strip_prefix("--model="))).map(str::to_owned)
}
