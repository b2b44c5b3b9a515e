//! Keeps the diffs of open review views current, without watching any file.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use crate::daemon::{Jobs, attempt};
use crate::git::{Outcomes, add_marks};
use crate::handoff::{Handoffs, Read, Review, Reviewed};
use crate::protocol::report::State;
use crate::session::Session;
use crate::task::Tasks;
use crate::workbench::{Reader, Subject, Workbench};
use crate::worktree::Changes;

pub struct Reviews {
    /// For the views that are open.
    pub shown: BTreeMap<Subject, Review>,
    readings: BTreeMap<Subject, Reading>,
    /// What was read in order to open a view, and serves as its first reading.
    read_ahead: BTreeMap<Subject, Changes>,
    jobs: Jobs<Self>,
}

/// The last time that a subject's diff was read.
#[derive(Default)]
struct Reading {
    /// As it was when the reading began.
    activity: Option<Activity>,
    is_under_way: bool,
    /// Dropping it ends the work on the marks of what is shown.
    wants_marks: Arc<()>,
}

/// When any of this changes, the files may have.
#[derive(PartialEq)]
struct Activity {
    is_watched: bool,
    state: Option<State>,
    stage: &'static str,
    finished_steps: usize,
}

type Shown = Result<Arc<Reviewed>, String>;

impl Reviews {
    pub fn new(jobs: Jobs<Self>) -> Self {
        Self {
            shown: BTreeMap::new(),
            readings: BTreeMap::new(),
            read_ahead: BTreeMap::new(),
            jobs,
        }
    }

    /// Spares a view that has just been opened its first reading.
    pub fn begin_with(&mut self, subject: Subject, changes: Changes) {
        self.readings.entry(subject.clone()).or_default().activity = None;
        self.read_ahead.insert(subject, changes);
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
        session: &Arc<Session>,
    ) {
        let open = with_members(workbench.views.values(), handoffs);
        let is_open = |subject: &Subject| open.contains(subject);
        for closed in self.shown.extract_if(.., |subject, _| !is_open(subject)) {
            drop_off_loop(&self.jobs, closed);
        }
        self.read_ahead.retain(|subject, _| is_open(subject));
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
            let read: Option<Read> = match self.read_ahead.remove(subject) {
                Some(changes) => Some(Box::new(|_| Ok(changes.into()))),
                None if is_wanted => reader_of(subject, handoffs),
                None => None,
            };
            let Some(read) = read else { continue };
            reading.is_under_way = true;
            let session = session.clone();
            let subject = subject.clone();
            let earlier = self.shown.get(&subject).and_then(|review| review.shown.clone());
            self.jobs.look(
                move |_| news(read(&session), earlier),
                |reviews, news| {
                    reviews.readings.entry(subject.clone()).or_default().is_under_way = false;
                    match news {
                        Some(shown) => reviews.show(subject, shown),
                        // Its view has closed and opened again meanwhile.
                        None if !reviews.shown.contains_key(&subject) => reviews.outdate(),
                        None => {}
                    }
                },
            );
        }
    }

    fn show(&mut self, subject: Subject, shown: Shown) {
        let wants_marks = Arc::new(());
        if let Ok(reviewed) = shown.clone() {
            let wanted = Arc::downgrade(&wants_marks);
            let jobs = self.jobs.clone();
            // Any job is followed by a frame.
            let redraw = move || jobs.send(|_| {});
            let mark = move || add_marks(reviewed.files(), || wanted.strong_count() > 0, redraw);
            self.jobs.look(|_| mark(), |_, ()| {});
        }
        self.readings.entry(subject.clone()).or_default().wants_marks = wants_marks;
        let review = self.shown.entry(subject).or_default();
        review.revision += 1;
        if let Some(earlier) = review.shown.replace(shown) {
            drop_off_loop(&self.jobs, earlier);
        }
    }

    /// What the subject's view shows of each file, if one is open.
    pub fn outcomes(&self, subject: &Subject) -> Option<Outcomes> {
        Some(self.shown.get(subject)?.reviewed()?.changes.diff.outcomes())
    }

    /// Makes what the subject's view shows the user's last look at it.
    pub fn record_look(&self, subject: &Subject, handoffs: &Handoffs, session: &Session) {
        let Some(shown) = self.outcomes(subject) else { return };
        let store = session.worktrees();
        let subject = subject.clone();
        let site = match subject {
            Subject::Handoff(id) => handoffs.get(id).ok().and_then(|it| it.site.clone()),
            _ => None,
        };
        let record = move || match (subject, site) {
            (Subject::Review(place, _), _) => match place.local() {
                Some(root) => Reviewed::record_look(root, Some(&shown), &store),
                None => Ok(()),
            },
            (_, Some(site)) => site.record_look(Some(&shown), &store),
            _ => Ok(()),
        };
        self.jobs.background(|_| try_to_record(record), |reviews, ()| reviews.outdate());
    }
}

/// If a look cannot be recorded, more is shown next time, which is no reason to hold notes back.
pub fn try_to_record(record: impl FnOnce() -> Result<()>) {
    if let Err(error) = attempt("recording a look", record) {
        tracing::warn!("cannot record the look: {error:#}");
    }
}

/// What has been read, unless that is what was shown `earlier`.
fn news(read: Result<Reviewed>, earlier: Option<Shown>) -> Option<Shown> {
    let read = read.map(Arc::new).map_err(|error| format!("{error:#}"));
    if earlier.as_ref() == Some(&read) {
        return None;
    }
    if let (Ok(read), Some(Ok(earlier))) = (&read, &earlier) {
        read.keep_marks_of(earlier);
    }
    Some(read)
}

/// A diff may have millions of lines to free.
fn drop_off_loop(jobs: &Jobs<Reviews>, diff: impl Send + 'static) {
    jobs.look(|_| drop(diff), |_, ()| {});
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
        Subject::Review(place, _) => {
            let Some((host, root)) = place.remote() else {
                let root = place.local()?.to_owned();
                return Some(Box::new(move |session| {
                    Reviewed::directory(&root, &session.worktrees())
                }));
            };
            let (host, root) = (host.clone(), root.to_owned());
            Some(Box::new(move |session| Reviewed::on_host(&host, &root, session)))
        }
        Subject::Handoff(id) => Reviewed::reader(handoffs.get(id).ok()?),
        _ => None,
    }
}
