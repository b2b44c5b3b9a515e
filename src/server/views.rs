//! The views that are open, and the unsent text that belongs to each subject.

use std::collections::BTreeMap;

use anyhow::Result;

use super::reviews::{Reviews, with_members};
use super::{Server, commands};
use crate::clients::ClientId;
use crate::daemon::Jobs;
use crate::doctor::Health;
use crate::protocol::PaneId;
use crate::ui::views::{self, View};
use crate::workbench::{Drafts, Placement, Subject, VIEW_ROOM};

pub struct Views {
    /// The user's place in each of the workbench's views.
    pub open: BTreeMap<PaneId, Box<dyn View>>,
    pub drafts: Drafts,
    pub reviews: Reviews,
    /// What the self-check has found, for the status view.
    pub health: Health,
}

impl Views {
    pub fn new(jobs: Jobs<Reviews>) -> Self {
        Self {
            open: BTreeMap::new(),
            drafts: Drafts::default(),
            reviews: Reviews::new(jobs),
            health: Health::default(),
        }
    }
}

impl Server {
    /// Focuses a pane and shows its tab; a hidden pane comes back first.
    pub(super) fn reveal(&mut self, id: PaneId, client: Option<ClientId>) -> Result<()> {
        let size = self.panes.outer.size;
        let tab = self.panes.workbench_mut().reveal(id, size)?;
        if let Some(client) = client.and_then(|id| self.clients.touch(id)) {
            client.show_tab(tab);
        }
        Ok(())
    }

    /// Goes to the subject's view, which is opened near a pane if there is none.
    pub(super) fn show_view(
        &mut self,
        subject: Subject,
        near: PaneId,
        client: Option<ClientId>,
    ) -> Result<()> {
        if let Some(id) = self.workbench().view_of(&subject) {
            return self.reveal(id, client);
        }
        let size = self.panes.outer.size;
        let workbench = self.panes.workbench_mut();
        let placement = if subject.wants_tab(size.cols) {
            Placement::NewTab(size)
        } else {
            workbench.roomy_placement(near, VIEW_ROOM, size)
        };
        let id = workbench.next_pane_id()?;
        workbench.put(id, placement)?;
        workbench.views.insert(id, subject);
        self.start_view(id);
        self.reveal(id, client)
    }

    /// Makes the view afresh, from its subject and its draft.
    pub(super) fn start_view(&mut self, id: PaneId) {
        let Some(subject) = self.panes.workbench().views.get(&id) else { return };
        self.views.open.insert(id, views::open(subject, self.views.drafts.get(subject)));
        match subject {
            Subject::Library => self.runner.check_agents(true),
            Subject::Handoff(handoff) => {
                let title = self.handoffs.get(*handoff).map(|it| (id, it.title().to_owned()));
                self.panes.workbench_mut().view_titles.extend(title);
                self.runner.check_agents(false)
            }
            Subject::Race(_) => self.runner.check_agents(false),
            Subject::Status => commands::check_self(self),
            _ => {}
        }
    }

    pub(super) fn start_all_views(&mut self) {
        for id in self.workbench().views.keys().copied().collect::<Vec<_>>() {
            self.start_view(id);
        }
    }

    pub(super) fn close_view(&mut self, subject: &Subject) {
        if let Some(id) = self.workbench().view_of(subject) {
            self.panes.close(id);
        }
    }

    /// Adds text to what is being written to the subject.
    pub(super) fn prefill(&mut self, subject: &Subject, text: &str) {
        let draft = format!("{}\n\n{text}", self.views.drafts.get(subject));
        self.keep_draft(subject.clone(), draft.trim_start().to_owned());
        if let Some(id) = self.workbench().view_of(subject) {
            self.start_view(id);
        }
    }

    pub(super) fn keep_draft(&mut self, subject: Subject, draft: String) {
        self.views.drafts.set(subject, draft, &mut self.stores.database);
    }
}

/// Follows what the user is looking at: it no longer needs them, and what it shows is read.
pub fn settle(server: &mut Server) {
    let workbench = server.panes.workbench();
    let shown = |id| workbench.views.get(&id).cloned();
    let watched: Vec<Subject> = server.clients.watched(workbench).filter_map(shown).collect();
    let watched = with_members(&watched, &server.handoffs);
    let waiting = if watched.is_empty() { Vec::new() } else { server.world().waiting() };
    for subject in watched.iter().filter(|subject| waiting.contains(subject)) {
        match *subject {
            Subject::Super => server.superagent.overview.news = None,
            Subject::Task(id) => server.tasks.mark_seen(id),
            Subject::Group(id) => {
                server.groups.get_mut(id).into_iter().for_each(|it| it.mark_seen())
            }
            Subject::Handoff(id) => {
                server.handoffs.get_mut(id).into_iter().for_each(|it| it.mark_seen())
            }
            Subject::Library | Subject::Status | Subject::Review(..) | Subject::Race(_) => {}
        }
    }
    for id in server.world().unread_tasks() {
        if let Some(read) = server.tasks.read(id, &server.stores.database) {
            server.jobs.background(|_| read(), move |server, past| server.tasks.restore(id, past));
        }
    }
    server.superagent.want_board(workbench.view_of(&Subject::Super).is_some());
    server.views.reviews.refresh(
        &watched,
        workbench,
        &server.tasks,
        &server.handoffs,
        &server.session,
    );
}
