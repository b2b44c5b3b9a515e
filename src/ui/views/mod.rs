//! Panes that superterm draws itself. A view holds only what is the user's place in it (scroll,
//! selection, a draft); it reads the [`World`] and answers keys with commands.

mod changes;
mod group;
mod guarded;
mod handoff;
mod host_worktree;
mod library;
mod race;
mod review;
mod status;
mod superagent;
mod task;

use std::collections::BTreeMap;
use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Look, Step};
use crate::agent::catalog::Catalog;
use crate::config::Config;
use crate::group::Groups;
use crate::handoff::{Handoffs, Review};
use crate::protocol::TaskId;
use crate::protocol::report::State;
use crate::run::Library;
use crate::superagent::wire::Overview;
use crate::task::Tasks;
use crate::term::{KeyEvent, MouseEvent};
use crate::workbench::{Subject, Workbench};

/// The state that views show.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub workbench: &'a Workbench,
    /// Where the session was started.
    pub directory: &'a Path,
    pub config: &'a Config,
    pub catalog: &'a Catalog,
    pub tasks: &'a Tasks,
    pub library: &'a Library,
    pub superagent: &'a Overview,
    pub inbox: &'a crate::inbox::Inbox,
    pub health: &'a crate::doctor::Health,
    pub groups: &'a Groups,
    pub handoffs: &'a Handoffs,
    /// For the views that are open.
    pub reviews: &'a BTreeMap<Subject, Review>,
}

impl World<'_> {
    /// What needs the user apart from terminals, whether or not a view shows it.
    pub fn waiting(&self) -> Vec<Subject> {
        self.tasks
            .iter()
            .filter(|task| task.needs_you())
            .map(|task| Subject::Task(task.id))
            .chain(self.superagent.news.as_ref().map(|_| Subject::Super))
            .chain(
                self.groups
                    .iter()
                    .filter(|group| group.unseen)
                    .map(|group| Subject::Group(group.id)),
            )
            .chain(self.handoffs.iter().filter(|it| it.unseen).map(|it| Subject::Handoff(it.id)))
            .collect()
    }

    /// The tasks that open views show, and whose transcripts nobody has begun to read.
    pub fn unread_tasks(&self) -> Vec<TaskId> {
        let shown = self.workbench.views.values().filter_map(|subject| match subject {
            Subject::Task(id) => Some(*id),
            Subject::Handoff(id) => self.handoffs.get(*id).ok()?.attempt.task,
            _ => None,
        });
        shown.filter(|id| self.tasks.needs_reading(*id)).collect()
    }
}

/// For a view's border, its tab and the list of panes.
#[derive(Default)]
pub struct Heading {
    pub title: String,
    /// With a few words that say more than the state's name.
    pub state: Option<(State, Option<String>)>,
}

pub trait View {
    fn heading(&self, world: &World) -> Heading;

    /// Keys and what they do now, the most useful first and the way out last.
    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)>;

    /// `area` is never empty.
    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer);

    /// `Step::Close` closes the view.
    fn key(&mut self, event: &KeyEvent, world: &World) -> Step;

    /// In screen coordinates, like the area that it was drawn in.
    fn mouse(&mut self, _event: &MouseEvent, _world: &World) -> Step {
        Step::Stay
    }

    fn paste(&mut self, _text: &str) {}

    /// The command of its `Step::Submit` succeeded.
    fn accepted(&mut self) {}

    /// Unsent text, which is stored and given to the subject's next view.
    fn draft(&self) -> String {
        String::new()
    }
}

/// The hints whose conditions hold.
fn offered<const N: usize>(
    hints: [(bool, &'static str, &'static str); N],
) -> Vec<(&'static str, &'static str)> {
    hints.into_iter().filter_map(|(holds, key, meaning)| holds.then_some((key, meaning))).collect()
}

pub fn open(subject: &Subject, draft: &str) -> Box<dyn View> {
    Box::new(guarded::Guarded::open(subject, draft))
}

fn unguarded(subject: &Subject, draft: &str) -> Box<dyn View> {
    match subject {
        Subject::Task(id) => Box::new(task::TaskView::new(*id, draft)),
        Subject::Status => Box::new(status::StatusView::default()),
        Subject::Group(id) => Box::new(group::GroupView::new(*id, draft)),
        Subject::Handoff(id) => Box::new(handoff::HandoffView::new(*id, draft)),
        Subject::Race(id) => Box::new(race::RaceView::new(*id)),
        Subject::Review(root, reader) => {
            Box::new(review::ReviewView::new(root.clone(), *reader, draft))
        }
        Subject::Super => Box::new(superagent::SuperView::new(draft)),
        Subject::Library => Box::new(library::LibraryView::default()),
    }
}
