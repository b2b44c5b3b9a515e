//! The terminals that are attached to a session: their keys, their frames and what they are told.

mod client;
mod clipboard;
mod draw;
mod forms;
mod held;
mod image;
mod keys;
mod mouse;
mod notify;
mod pace;
mod segments;
mod welcome;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::sync::oneshot;

pub use client::{Client, ClientId};
pub use clipboard::Clipboard;
pub use draw::Stage;
pub use forms::FormTicket;
pub use held::Submitted;
pub use image::Image;
pub use keys::Intent;

use self::notify::Notifiers;
use crate::config::Config;
use crate::daemon::{Jobs, Panic};
use crate::panes::Panes;
use crate::protocol::{Attach, Departure, PaneId};
use crate::session::Session;
use crate::term::Host;
use crate::ui::Overlay;
use crate::workbench::{TabId, Workbench};

const MAX_CLIENTS: usize = 64;

pub struct Clients {
    /// The one last typed in is last.
    all: Vec<Client>,
    last_id: u64,
    /// For the next client, if none was attached when it came up.
    pub unseen_error: Option<String>,
    pub clipboard: Clipboard,
    notifiers: Notifiers,
    jobs: Jobs<Self>,
    /// A client has come, gone or done something that the session has to follow.
    is_changed: bool,
}

impl Clients {
    pub fn new(jobs: Jobs<Self>) -> Self {
        Self {
            all: Vec::new(),
            last_id: 0,
            unseen_error: None,
            clipboard: Clipboard::default(),
            notifiers: Notifiers::default(),
            jobs,
            is_changed: true,
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Client> {
        self.all.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Client> {
        self.all.iter_mut()
    }

    pub fn ids(&self) -> Vec<ClientId> {
        self.iter().map(|client| client.id).collect()
    }

    pub fn get(&self, id: ClientId) -> Option<&Client> {
        self.iter().find(|client| client.id == id)
    }

    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.all.iter_mut().find(|client| client.id == id)
    }

    /// The one last typed in.
    pub fn active(&self) -> Option<&Client> {
        self.all.last()
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Takes a terminal, which begins by showing `tab`.
    pub fn attach(
        &mut self,
        attach: Attach,
        pid: u32,
        terminal: OwnedFd,
        departure: oneshot::Sender<Departure>,
        tab: TabId,
    ) -> Result<&mut Client> {
        ensure!(self.all.len() < MAX_CLIENTS, "{MAX_CLIENTS} terminals are attached already");
        let turned_back = attach.turned_back.clone();
        self.last_id += 1;
        let id = ClientId(self.last_id);
        let mut client = Client::new(id, attach, pid, terminal, departure, tab, self.jobs.clone())?;
        if let Some(error) = turned_back.or_else(|| self.unseen_error.take()) {
            client.complain(error);
        }
        self.is_changed = true;
        Ok(self.all.push_mut(client))
    }

    /// Greets the session's first terminal.
    pub fn welcome(&self, id: ClientId, session: &Arc<Session>) {
        if id == ClientId(1) && !session.config.tmux {
            welcome::mention_import(id, session, &self.jobs);
        }
    }

    pub fn remove(&mut self, id: ClientId) -> Option<Client> {
        self.is_changed = true;
        self.all.extract_if(.., |client| client.id == id).next()
    }

    /// In their order.
    pub fn remove_all(&mut self) -> Vec<Client> {
        self.is_changed = true;
        std::mem::take(&mut self.all)
    }

    /// Moves the client that has just attached to this position.
    pub fn rank_newest(&mut self, rank: usize) {
        let rank = rank.min(self.all.len().saturating_sub(1));
        self.all[rank..].rotate_right(1);
    }

    /// Makes this the client last typed in, which sets the size.
    pub fn activate(&mut self, id: ClientId) {
        let Some(index) = self.all.iter().position(|client| client.id == id) else { return };
        let client = &mut self.all[index];
        let was_away = !std::mem::replace(&mut client.in_front, true);
        if client.message.take().is_some() || was_away || index + 1 != self.all.len() {
            self.all[index..].rotate_left(1);
            self.is_changed = true;
        }
    }

    /// Gives a client in order to change it. What follows shows at once, whatever the frame cap.
    pub fn respond(&mut self, id: ClientId) -> Option<&mut Client> {
        let client = self.touch(id)?;
        client.picture.hurry();
        Some(client)
    }

    /// Gives a client in order to change it.
    pub fn touch(&mut self, id: ClientId) -> Option<&mut Client> {
        self.is_changed = true;
        self.get_mut(id)
    }

    /// Tells of an error that belongs to no command.
    pub fn report(&mut self, error: impl Into<anyhow::Error>) {
        let text = format!("{:#}", error.into());
        tracing::warn!("{text}");
        self.iter_mut().for_each(|client| client.complain(&text));
        self.unseen_error = Some(text).filter(|_| self.all.is_empty());
    }

    /// Whether the pane has the focus in a terminal that has the focus.
    pub fn is_watching(&self, pane: PaneId, workbench: &Workbench) -> bool {
        self.watched(workbench).any(|watched| watched == pane)
    }

    pub fn watched(&self, workbench: &Workbench) -> impl Iterator<Item = PaneId> {
        // The inbox covers the whole tab.
        let sees_tab = |it: &&Client| it.in_front && !matches!(it.overlay, Some(Overlay::Inbox(_)));
        self.iter().filter(sees_tab).filter_map(|client| client.focus(workbench))
    }

    /// Brings the tabs and the clients in step. A tab takes the size of the client last typed in
    /// among those that show it. One that nobody shows keeps its size, because a resize makes
    /// agents redraw and drop their history.
    pub fn settle(&mut self, panes: &mut Panes, config: &Config) {
        self.is_changed = false;
        let workbench = panes.workbench_mut();
        let Some(last_tab) = workbench.tabs.last().map(|tab| tab.id) else { return };
        for client in &mut self.all {
            if workbench.tab(client.tab).is_none() {
                let previous =
                    client.previous_tab.take().filter(|tab| workbench.tab(*tab).is_some());
                client.tab = previous.unwrap_or(last_tab);
            }
            if let Ok(tab) = workbench.tab_mut(client.tab) {
                tab.size = client.room(config);
                client.overlay.take_if(|overlay| overlay.is_outdated(tab.in_front()));
                client.give_up_waiting_unless_at(tab.in_front());
            }
        }
        let shown = self.active().map_or(workbench.current_tab, |client| client.tab);
        let shown = workbench.tab(shown).or_else(|| workbench.tab(workbench.previous_tab?));
        workbench.current_tab = shown.map_or(last_tab, |tab| tab.id);
        if let Some(client) = self.active() {
            let palette = client.look(config).palette;
            panes.follow_terminal(
                client.room(config),
                Host { palette, cell_pixels: client.cell_pixels },
            );
        }
    }

    /// Has the bars, the borders and the views drawn again: on one tab, or on all.
    pub fn redraw(&mut self, tab: Option<TabId>) {
        let showing = self.iter_mut().filter(|client| tab.is_none_or(|tab| client.tab == tab));
        showing.for_each(|client| client.picture.invalidate());
    }

    /// Sends the frames that are due. Gives the panes that panicked as they were drawn.
    pub fn draw(&mut self, stage: &Stage, now: Instant) -> Vec<(PaneId, Panic)> {
        self.iter_mut().flat_map(|client| client.draw(stage, now)).collect()
    }

    pub fn deadline(&self, workbench: &Workbench, now: Instant) -> Option<Instant> {
        let each = |client: &Client| [client.deadline(), client.frame_deadline(workbench, now)];
        self.iter().flat_map(each).flatten().min()
    }
}
