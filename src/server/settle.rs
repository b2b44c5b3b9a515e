//! What follows from a change: each owner's news goes to those that it concerns, and then the
//! session is laid out, saved and drawn again.

use std::time::Instant;

use super::stores::Store;
use super::waiters::{self, Awaited};
use super::{Server, handoffs, inbox, races, sleep, superagent, tasks, views};
use crate::group::Room;
use crate::panes::{Event, Notice};
use crate::protocol::report::State;
use crate::protocol::{Departure, GroupId, PaneId};
use crate::skill::delegation;
use crate::workbench::{Saved, Subject};

impl Server {
    /// For the path of a key or of a pane's output, which mostly changes nothing but cells.
    pub(super) fn settle_if_changed(&mut self) {
        let has_events = self.route_pane_events();
        if self.panes.is_changed() || self.clients.is_changed() {
            self.settle();
        } else if has_events && inbox::publish(self) && self.session.config.sidebar {
            // An agent has another title.
            self.clients.redraw(None);
        }
    }

    pub(super) fn settle(&mut self) {
        self.route_pane_events();
        self.settle_layout();
        self.route_all_events();
        self.settle_layout();
        views::settle(self);
        inbox::settle(self);
        self.save_store(false);
        self.clients.redraw(None);
    }

    /// Resolves once all that has happened so far is on disk.
    pub(super) fn saved(&mut self) -> impl Future<Output = ()> + use<> {
        self.settle();
        let layout = self.stores.layout.written();
        let database = self.stores.database.written();
        let scrollback = self.panes.scrollback.erased();
        async { tokio::join!(layout, database, scrollback).0 }
    }

    /// Streamed text alone is saved only `with_text`, since it changes many times a second.
    pub(super) fn save_store(&mut self, with_text: bool) {
        let database = &mut self.stores.database;
        // First, so that a seat is not deleted before its last words are in its group.
        self.groups.save(database);
        if with_text || self.tasks.has_unsaved_state() {
            self.tasks.save(database);
        }
        self.handoffs.save(database);
    }

    fn settle_layout(&mut self) {
        let is_changed = self.panes.is_changed() || self.clients.is_changed();
        if !is_changed || self.workbench().tabs.is_empty() {
            return;
        }
        self.clients.settle(&mut self.panes, &self.session.config);
        let watched = self.clients.watched(self.workbench()).collect();
        self.panes.settle(watched, Instant::now());
        match serde_json::to_vec(&Saved::of(self.workbench())) {
            Ok(contents) => self.stores.layout.save(contents),
            Err(error) => self.clients.report(error),
        }
    }

    pub(super) fn route_all_events(&mut self) {
        while self.route_events() {}
    }

    /// Says whether there were any, since they may have led to more.
    fn route_events(&mut self) -> bool {
        let mut any = self.route_pane_events() | superagent::route_news(self);
        delegation::stop_orphans(&mut self.tasks, self.panes.workbench());
        self.handoffs.follow_executors(&self.tasks);
        any |= races::advance(self);
        any |= tasks::advance(self) | handoffs::carry_out(self);
        for id in self.groups.take_rested() {
            self.group_rested(id);
            any = true;
        }
        // An executor may have begun its turn just now.
        self.handoffs.follow_executors(&self.tasks);
        any
    }

    fn route_pane_events(&mut self) -> bool {
        let events = self.panes.take_events();
        let any = !events.is_empty();
        for event in events {
            match event {
                Event::NeedsYou(notice) => self.notify(&notice),
                Event::Notification(text) => self.clients.notify_terminals(&text, &self.session),
                Event::Bell => self.clients.ring(),
                Event::Copied(text) => self.clients.copy(text, None, &self.session.config),
                Event::Redraw(id) => {
                    if let Some(tab) = self.panes.workbench().tab_of(id) {
                        self.clients.redraw(Some(tab.id));
                    }
                }
                Event::TerminalReplaced => {
                    self.clients.iter_mut().for_each(|it| it.picture.draw_all())
                }
                Event::Closed(id) => self.pane_closed(id),
                Event::Rested(id) => sleep::after_rest(self, id),
                Event::ScrollbackFault(fault) => {
                    self.stores.note_write_fault(Store::Scrollback, fault)
                }
            }
        }
        any
    }

    fn pane_closed(&mut self, id: PaneId) {
        self.views.open.remove(&id);
        self.panes.workbench_mut().view_titles.remove(&id);
        self.forget_closed_panes();
        if self.workbench().tabs.is_empty() && !superagent::ask_before_ending(self, id) {
            self.over = Some(Departure::Ended);
        }
    }

    pub(super) fn forget_closed_panes(&mut self) {
        let workbench = self.panes.workbench();
        let catalog = &self.session.catalog;
        self.groups.remove_closed_members(Room { tasks: &mut self.tasks, workbench, catalog });
        self.tasks.forget_panes(|id| workbench.panes.contains_key(&id));
    }

    fn group_rested(&mut self, id: GroupId) {
        if let Some(group) = self.groups.get(id).ok().filter(|it| !it.is_halted() && !it.archived) {
            let name = format!("group {}", group.name);
            self.notify_of(&Subject::Group(id), name, group.state(), "has finished");
        }
        waiters::wake(self, Awaited::Group(id));
    }

    /// Says that a task, a group or the like needs the user, unless they are looking at it.
    pub(super) fn notify_of(&mut self, subject: &Subject, name: String, state: State, news: &str) {
        if !self.is_watched(subject) {
            let workbench = self.panes.workbench();
            let pane = workbench.view_of(subject);
            let notice = Notice { text: format!("{name} {news}"), name, state, pane };
            match subject {
                // Every session hears of the Super-agent by itself.
                Subject::Super => self.clients.notify(&notice, &self.session, workbench),
                _ => self.notify(&notice),
            }
        }
    }

    /// With no terminal here, another session shows it.
    fn notify(&mut self, notice: &Notice) {
        self.clients.notify(notice, &self.session, self.panes.workbench());
        if self.clients.active().is_none() {
            self.inbox.watchers.pass_on(&notice.text);
        }
    }

    pub(super) fn is_watched(&self, subject: &Subject) -> bool {
        let workbench = self.workbench();
        workbench.view_of(subject).is_some_and(|id| self.clients.is_watching(id, workbench))
    }
}
