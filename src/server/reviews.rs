//! Keeps the diffs of open review views current, without watching any file.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::daemon::Jobs;
use crate::handoff::{Handoffs, Review, Reviewed};
use crate::protocol::handoff::Acceptance;
use crate::protocol::report::State;
use crate::session::Session;
use crate::task::Tasks;
use crate::workbench::{Reader, Subject, Workbench};
use crate::worktree::Worktrees;

pub struct Reviews {
    /// For the views that are open.
    pub shown: BTreeMap<Subject, Review>,
    readings: BTreeMap<Subject, Reading>,
    jobs: Jobs<Self>,
}

/// The last time that a subject's diff was read.
#[derive(Default)]
struct Reading {
    /// As it was when the reading began.
    activity: Option<Activity>,
    is_under_way: bool,
}

/// When any of this changes, the files may have.
#[derive(PartialEq)]
struct Activity {
    is_watched: bool,
    state: Option<State>,
    stage: &'static str,
    finished_steps: usize,
}

type Read = Box<dyn FnOnce(&Worktrees) -> Result<Reviewed> + Send>;

impl Reviews {
    pub fn new(jobs: Jobs<Self>) -> Self {
        Self { shown: BTreeMap::new(), readings: BTreeMap::new(), jobs }
    }

    /// Has every diff read again.
    pub fn outdate(&mut self) {
        self.readings.values_mut().for_each(|reading| reading.activity = None);
    }

    pub fn refresh(
        &mut self,
        watched: &[Subject],
        workbench: &Workbench,
        tasks: &Tasks,
        handoffs: &Handoffs,
        session: &Session,
    ) {
        let open = with_members(workbench.views.values(), handoffs);
        let is_open = |subject: &Subject| open.contains(subject);
        self.shown.retain(|subject, _| is_open(subject));
        self.readings.retain(|subject, reading| reading.is_under_way || is_open(subject));
        for subject in &open {
            let is_watched = watched.contains(subject);
            let Some(activity) = Activity::of(subject, is_watched, workbench, tasks, handoffs)
            else {
                continue;
            };
            let reading = self.readings.entry(subject.clone()).or_default();
            if reading.is_under_way || reading.activity.as_ref() == Some(&activity) {
                continue;
            }
            reading.activity = Some(activity);
            let is_wanted = is_watched || !self.shown.contains_key(subject);
            let Some(read) = reader_of(subject, handoffs).filter(|_| is_wanted) else { continue };
            reading.is_under_way = true;
            let store = session.worktrees();
            let subject = subject.clone();
            self.jobs.look(
                move |_| read(&store),
                |reviews, seen| {
                    reviews.readings.entry(subject.clone()).or_default().is_under_way = false;
                    reviews.shown.entry(subject).or_default().update(seen);
                },
            );
        }
    }
}

/// The subjects, and the hand-offs of the races among them, which their views show too.
pub fn with_members<'a>(
    subjects: impl IntoIterator<Item = &'a Subject>,
    handoffs: &Handoffs,
) -> Vec<Subject> {
    let mut all = Vec::new();
    for subject in subjects {
        all.push(subject.clone());
        if let Subject::Race(race) = subject {
            all.extend(handoffs.members(*race).map(|handoff| Subject::Handoff(handoff.id)));
        }
    }
    all
}

impl Activity {
    /// None for a subject that has no diff.
    fn of(
        subject: &Subject,
        is_watched: bool,
        workbench: &Workbench,
        tasks: &Tasks,
        handoffs: &Handoffs,
    ) -> Option<Self> {
        let (reader, stage) = match subject {
            Subject::Review(_, reader) => (*reader, ""),
            Subject::Handoff(id) => {
                let handoff = handoffs.get(*id).ok()?;
                (handoff.attempt.task.map(Reader::Task), handoff.status().1)
            }
            _ => return None,
        };
        let (pane, task) = match reader {
            Some(Reader::Pane(id)) => (workbench.panes.get(&id), tasks.task_of(id)),
            Some(Reader::Task(id)) => (None, tasks.get(id).ok()),
            Some(Reader::Ticket(_)) | None => (None, None),
        };
        let finished_steps = task.map_or(0, |task| task.entries.finished_steps());
        Some(Self { is_watched, state: pane.map(|pane| pane.state()), stage, finished_steps })
    }
}

fn reader_of(subject: &Subject, handoffs: &Handoffs) -> Option<Read> {
    match subject.clone() {
        Subject::Review(root, _) => Some(Box::new(move |store| Reviewed::directory(&root, store))),
        Subject::Handoff(id) => {
            let handoff = handoffs.get(id).ok()?;
            let site = handoff.site.clone()?;
            let result = handoff.result.clone();
            let is_open = handoff.acceptance == Acceptance::Pending;
            Some(Box::new(move |store| {
                let changes = site.changes(result.as_ref(), is_open, store)?;
                Ok(Reviewed { changes, worktree: site.worktree(store)? })
            }))
        }
        _ => None,
    }
}
