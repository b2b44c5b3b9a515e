//! Keeps the diffs of open review views current, without watching any file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::Server;
use crate::handoff::Reviewed;
use crate::protocol::handoff::Acceptance;
use crate::protocol::report::State;
use crate::task::Entry;
use crate::workbench::{Reader, Subject};

pub type Looks = BTreeMap<Subject, Look>;

#[derive(Default)]
pub struct Look {
    /// When the last one began.
    cue: Option<Cue>,
    under_way: bool,
}

/// When any of this changes, the files may have.
#[derive(PartialEq)]
struct Cue {
    watched: bool,
    state: Option<State>,
    stage: &'static str,
    finished_steps: usize,
}

type Work = Box<dyn FnOnce() -> Result<Reviewed> + Send>;

impl Server {
    pub(super) fn look_again(&mut self) {
        self.looks.values_mut().for_each(|look| look.cue = None);
        self.changed = true;
    }

    pub(super) fn close_reviews_of(&mut self, directory: &Path) {
        let shows =
            |subject: &Subject| matches!(subject, Subject::Review(root, _) if root == directory);
        let views = self.workbench.views.iter().filter(|(_, subject)| shows(subject));
        views.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.close_pane(id));
    }

    pub(super) fn refresh_reviews(&mut self) {
        let open: Vec<Subject> = self.workbench.views.values().cloned().collect();
        self.reviews.retain(|subject, _| open.contains(subject));
        self.looks.retain(|subject, look| look.under_way || open.contains(subject));
        for subject in open {
            let Some(cue) = self.cue(&subject) else { continue };
            let look = self.looks.entry(subject.clone()).or_default();
            if look.under_way || look.cue.as_ref() == Some(&cue) {
                continue;
            }
            let is_wanted = cue.watched || !self.reviews.contains_key(&subject);
            look.cue = Some(cue);
            let Some(work) = self.look_at(&subject).filter(|_| is_wanted) else { continue };
            self.looks.entry(subject.clone()).or_default().under_way = true;
            self.jobs.background(work, move |server, seen| {
                server.looks.entry(subject.clone()).or_default().under_way = false;
                server.reviews.entry(subject).or_default().update(seen);
                server.changed = true;
            });
        }
    }

    fn cue(&self, subject: &Subject) -> Option<Cue> {
        let (reader, stage) = match subject {
            Subject::Review(_, reader) => (*reader, ""),
            Subject::Handoff(id) => {
                let handoff = self.handoffs.get(*id).ok()?;
                (handoff.attempt.task.map(Reader::Task), handoff.standing().1)
            }
            _ => return None,
        };
        let (pane, record) = match reader {
            Some(Reader::Pane(id)) => (self.workbench.panes.get(&id), self.runs.task_of(id)),
            Some(Reader::Task(id)) => (None, self.runs.get(id).ok()),
            Some(Reader::Ticket(_)) | None => (None, None),
        };
        let entries = record.iter().flat_map(|record| &record.entries);
        Some(Cue {
            watched: self.is_subject_watched(subject),
            state: pane.map(|pane| pane.state()),
            stage,
            finished_steps: entries
                .filter(|it| matches!(it, Entry::Tool { output: Some(_), .. }))
                .count(),
        })
    }

    fn look_at(&self, subject: &Subject) -> Option<Work> {
        let store = self.worktrees();
        match subject.clone() {
            Subject::Review(root, _) => Some(Box::new(move || Reviewed::directory(&root, &store))),
            Subject::Handoff(id) => {
                let handoff = self.handoffs.get(id).ok()?;
                let (site, result) = (handoff.site.clone()?, handoff.result.clone());
                let open = handoff.acceptance == Acceptance::Pending;
                Some(Box::new(move || {
                    let changes = site.changes(result.as_ref(), open, &store)?;
                    Ok(Reviewed { changes, worktree: site.worktree(&store)? })
                }))
            }
            _ => None,
        }
    }
}
