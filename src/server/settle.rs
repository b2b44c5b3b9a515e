//! What follows from a change: sizes, focus, colours, what has been seen, and the saved file.

use std::time::Instant;

use super::Server;
use super::faults::contain;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::term::{Host, Size};
use crate::workbench::{Saved, interior};

impl Server {
    pub(super) fn settle(&mut self) {
        if !self.changed || self.workbench.tabs.is_empty() {
            return;
        }
        self.follow_clients();
        self.fit_panes();
        // A program that has just started has no waker until it is first polled.
        self.ready.mark(self.links.keys().copied());
        let timed = self.links.iter().filter(|(_, link)| link.deadline().is_some());
        self.timed.extend(timed.map(|(id, _)| *id));
        let now = Instant::now();
        for id in self.workbench.panes.keys().copied().collect::<Vec<_>>() {
            let watched = self.is_watched(id);
            let Ok(pane) = self.workbench.pane_mut(id) else { continue };
            pane.copying.take_if(|copying| copying.until.is_some_and(|until| until <= now));
            if watched && !pane.is_disconnected() {
                pane.seen = Some(pane.state());
            }
            if self
                .links
                .get_mut(&id)
                .is_some_and(|link| std::mem::replace(&mut link.focused, watched) != watched)
            {
                self.send_to_program(id, |modes| modes.encode_focus(watched));
            }
        }
        self.stop_orphans();
        self.forget_environments();
        self.mark_views_seen();
        self.settle_superagent();
        self.follow_executors();
        self.refresh_reviews();
        self.settle_scrollback(now);
        self.save_store();
        match serde_json::to_vec(&Saved::of(&self.workbench, self.current_tab)) {
            Ok(contents) => self.saver.save(contents),
            Err(error) => self.report(error),
        }
        self.clients.iter_mut().for_each(|client| client.picture.invalidate());
        self.changed = false;
    }

    pub(super) fn save_store(&mut self) {
        // First, so that a seat is not deleted before its last words are in its group.
        self.groups.save(&mut self.database);
        self.runs.save(&mut self.database);
        self.handoffs.save(&mut self.database);
    }

    /// Whether the pane has the focus in a terminal that has the focus.
    pub(super) fn is_watched(&self, id: PaneId) -> bool {
        let mut tabs = self
            .clients
            .iter()
            .filter(|client| client.in_front)
            .filter_map(|client| self.workbench.tab(client.tab));
        tabs.any(|tab| tab.focus() == id)
    }

    /// A tab takes the size of the client last typed in among those that show it. One that nobody
    /// shows keeps its size, because a resize makes agents redraw and drop their history.
    fn follow_clients(&mut self) {
        let workbench = &mut self.workbench;
        let last_tab = workbench.tabs[workbench.tabs.len() - 1].id;
        for client in &mut self.clients {
            if workbench.tab(client.tab).is_none() {
                let previous =
                    client.previous_tab.take().filter(|tab| workbench.tab(*tab).is_some());
                client.tab = previous.unwrap_or(last_tab);
            }
            if let Ok(tab) = workbench.tab_mut(client.tab) {
                tab.size = client.size;
                client.overlay.take_if(|overlay| overlay.is_outdated(tab.focus()));
            }
        }
        let Some(client) = self.clients.last() else {
            self.current_tab = workbench.tab(self.current_tab).map_or(last_tab, |tab| tab.id);
            return;
        };
        (self.current_tab, self.size) = (client.tab, client.size);
        let host =
            Host { palette: client.look(&self.config).palette, cell_pixels: client.cell_pixels };
        let recoloured = host.palette.background != self.host.palette.background;
        self.host = host;
        if recoloured {
            let dark = self.host.palette.background.is_dark();
            for id in self.links.keys().copied().collect::<Vec<_>>() {
                self.send_to_program(id, |modes| modes.encode_scheme(dark));
                self.send_colors(id);
            }
        }
    }

    /// Gives each pane that is on a tab's screen the size of its tile.
    pub(super) fn fit_panes(&mut self) {
        let mut failed = Vec::new();
        for tab in &self.workbench.tabs {
            // Panes behind a zoomed one keep the size that they will come back to.
            let behind = tab.layout.tiles(tab.area()).into_iter();
            let behind = behind
                .filter(|(id, _)| tab.zoomed && *id != tab.focus() && tab.layout.fits(tab.area()));
            for (id, tile) in behind.chain(tab.tiles()) {
                let area = interior(tile);
                let size = Size { cols: area.width.max(2), rows: area.height.max(1) };
                if let Some(pane) =
                    self.workbench.panes.get_mut(&id).filter(|pane| pane.terminal.size() != size)
                {
                    let resized =
                        contain(format_args!("resizing pane {id}"), || pane.terminal.resize(size));
                    failed.extend(resized.err().map(|panic| (id, panic)));
                    self.links
                        .get(&id)
                        .inspect(|link| link.source.resize(size, self.host.cell_pixels));
                }
            }
        }
        failed.into_iter().for_each(|(id, panic)| self.fail_pane(id, panic));
    }

    /// Called for every step, so that neither a wait nor a notice misses a state that passes quickly.
    pub(super) fn state_may_have_changed(&mut self, id: PaneId) {
        self.changed = true;
        let Some((link, pane)) = self.links.get_mut(&id).zip(self.workbench.panes.get_mut(&id))
        else {
            return;
        };
        // What a pane comes back with is news only if it differs from before.
        if !pane.is_disconnected() && link.noted_state.replace(pane.state()) != Some(pane.state()) {
            (pane.seen, link.typed_at) = (None, None);
            if pane.is_agent() && pane.state() == State::Working {
                link.farewell.answered();
            }
            self.answer_waits();
            self.notify(id);
        }
    }
}
