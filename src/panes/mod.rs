//! A session's panes at work: their programs, their bytes and their saved text.
//!
//! [`Panes`] owns the [`Workbench`]. What the rest of the session has to hear of leaves as an
//! [`Event`]; a key and a pane's output are direct calls.

mod agents;
mod answer;
mod ask;
mod attention;
mod ending;
pub mod handover;
mod inspect;
mod link;
mod links;
pub mod moving;
mod output;
mod pipe;
mod popup;
mod ports;
mod programs;
mod ready;
mod relay;
mod remote;
mod reset;
mod scrollback;
mod sleep;
mod source;
mod start;
mod waits;
mod wake;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

pub use agents::{Agents, Launchable};
pub use answer::take_request;
pub use links::Links;
pub use popup::open_popup;
pub use ports::{forward, stop_forward};
pub use relay::ToolMessage;
pub use remote::Opener;
pub use reset::{cancel_resuming, resume_at_reset};
pub use scrollback::Scrollback;
pub use sleep::put_to_sleep;
pub use start::Opening;

use self::ask::Asks;
use self::waits::Waits;
use crate::daemon::{Jobs, contain};
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::session::Session;
use crate::term::{Host, Size};
use crate::workbench::Workbench;

/// What the rest of the session has to hear of.
pub enum Event {
    NeedsYou(Notice),
    /// A program's own OSC 9 or 777.
    Notification(String),
    Bell,
    /// A program has written to the clipboard.
    Copied(String),
    /// Something in the pane's border has changed, or what it asks of the user's terminal.
    Redraw(PaneId),
    /// A pane has a new terminal, which counts its generations afresh.
    TerminalReplaced,
    Closed(PaneId),
    /// An agent has rested for as long as the setting lets it stay awake.
    Rested(PaneId),
    Tool(ToolMessage),
    /// Why scrollback cannot be saved, or None once it can.
    ScrollbackFault(Option<String>),
}

/// Something that needs the user, who is not looking at it.
pub struct Notice {
    pub text: String,
    pub name: String,
    pub state: State,
    pub pane: Option<PaneId>,
}

/// The terminal last typed in. It is remembered while nobody is attached.
pub struct Outer {
    pub size: Size,
    pub host: Host,
    /// Until then, questions about colours wait for the terminal that started the session.
    pub colors_due: Option<Instant>,
}

pub struct Panes {
    session: Arc<Session>,
    jobs: Jobs<Self>,
    workbench: Workbench,
    pub links: Links,
    pub outer: Outer,
    /// The panes that have the focus in a terminal that has the focus.
    watched: BTreeSet<PaneId>,
    pub scrollback: Scrollback,
    pub asks: Asks,
    pub waits: Waits,
    events: Vec<Event>,
    /// Something other than a terminal's cells has changed.
    is_changed: bool,
}

impl Panes {
    pub fn new(session: Arc<Session>, size: Size, jobs: Jobs<Self>) -> Result<Self> {
        let palette = session.config.find_theme(&session.config.theme)?.dark.palette();
        Ok(Self {
            scrollback: Scrollback::new(&session.files, jobs.clone()),
            outer: Outer { size, host: Host { palette, cell_pixels: None }, colors_due: None },
            workbench: Workbench::default(),
            links: Links::default(),
            watched: BTreeSet::new(),
            asks: Asks::default(),
            waits: Waits::default(),
            events: Vec::new(),
            is_changed: true,
            session,
            jobs,
        })
    }

    pub fn workbench(&self) -> &Workbench {
        &self.workbench
    }

    pub fn agents(&self) -> Agents<'_> {
        Agents(self)
    }

    pub fn workbench_mut(&mut self) -> &mut Workbench {
        self.is_changed = true;
        &mut self.workbench
    }

    /// Whether [`Self::settle`] is due.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn set_session(&mut self, session: Arc<Session>) {
        let old = std::mem::replace(&mut self.session, session);
        let config = &self.session.config;
        // A file caught in the middle of a save reads as the defaults, which must cost no history.
        if config.history_lines > old.config.history_lines {
            for pane in self.workbench.panes.values_mut() {
                pane.terminal.set_history_limit(config.history_lines);
            }
        }
        self.is_changed = true;
        if config.agents != old.config.agents {
            self.rewire();
        }
    }

    /// Brings the files that wire shells and agents up to date, under the running panes.
    pub fn rewire(&self) {
        let session = self.session.clone();
        self.jobs.background(move |off_loop| drop(session.wiring(off_loop)), |_, ()| ());
    }

    pub fn is_watched(&self, id: PaneId) -> bool {
        self.watched.contains(&id)
    }

    /// Takes on the size and the colours of the terminal last typed in.
    pub fn follow_terminal(&mut self, size: Size, host: Host) {
        let background = host.palette.background;
        let is_recoloured = background != self.outer.host.palette.background;
        self.outer.size = size;
        self.outer.host = host;
        for id in self.links.ids().into_iter().filter(|_| is_recoloured) {
            self.send_to_program(id, |modes| modes.encode_scheme(background.is_dark()));
            self.links.send_colors(id, &host);
        }
    }

    /// Does what follows from a change: sizes, the focus, what has been seen, and saving.
    pub fn settle(&mut self, watched: BTreeSet<PaneId>, now: Instant) {
        self.fit();
        self.workbench.note_current_tab();
        self.links.refresh();
        self.watched = watched;
        for id in self.workbench.panes.keys().copied().collect::<Vec<_>>() {
            let is_watched = self.is_watched(id);
            let Ok(pane) = self.workbench.pane_mut(id) else { continue };
            pane.copying.take_if(|copying| copying.until.is_some_and(|until| until <= now));
            if is_watched && !pane.is_disconnected() {
                pane.seen = Some(pane.state());
            }
            if pane.seen == Some(pane.state()) {
                pane.unseen = None;
            }
            if let Some(link) = self.links.get_mut(id).filter(|link| link.focused != is_watched) {
                link.focused = is_watched;
                link.resting_since = Some(now);
                self.send_to_program(id, |modes| modes.encode_focus(is_watched));
            }
            sleep::plan(self, id, now);
        }
        self.scrollback.follow(&self.workbench, self.session.config.save_scrollback, now);
        self.is_changed = false;
    }

    /// Gives each pane that is on a tab's screen the size of its tile.
    pub fn fit(&mut self) {
        let mut failed = Vec::new();
        for tab in &mut self.workbench.tabs {
            tab.is_compact = self.session.config.compact;
            // Panes behind a zoomed one keep the size that they will come back to.
            let behind = tab.layout.tiles(tab.area()).into_iter();
            let behind = behind
                .filter(|(id, _)| tab.zoomed && *id != tab.focus() && tab.layout.fits(tab.area()));
            let tiled = behind.chain(tab.tiles()).map(|(id, tile)| (id, tab.interior(tile)));
            let floating = tab.popup.iter().map(|popup| (popup.pane, popup.inside(tab.area())));
            for (id, area) in tiled.chain(floating) {
                let size = Size { cols: area.width.max(2), rows: area.height.max(1) };
                let pane = self.workbench.panes.get_mut(&id);
                let Some(pane) = pane.filter(|pane| pane.terminal.size() != size) else { continue };
                let resized =
                    contain(format_args!("resizing pane {id}"), || pane.terminal.resize(size));
                failed.extend(resized.err().map(|panic| (id, panic)));
                if let Some(link) = self.links.get(id) {
                    link.source.resize(size, self.outer.host.cell_pixels);
                }
            }
        }
        failed.into_iter().for_each(|(id, panic)| self.fail(id, panic));
    }

    /// When [`Self::run_timers`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let own = [self.links.deadline(), self.asks.deadline(), self.waits.deadline()];
        own.into_iter().chain([self.outer.colors_due, self.scrollback.deadline()]).flatten().min()
    }

    /// Called in every turn of the loop.
    pub fn run_timers(&mut self, now: Instant) {
        self.outer.colors_due.take_if(|at| *at <= now);
        for id in self.links.take_due(now) {
            self.run_pane_timers(id, now);
        }
        if self.waits.deadline().is_some_and(|at| at <= now) {
            self.answer_waits();
        }
        for id in self.links.take_closing(now) {
            self.close(id);
        }
        if self.scrollback.begin_round(&self.workbench, now) {
            self.save_next_batch();
        }
        self.advance_asks(now);
    }

    fn answer_waits(&mut self) {
        self.waits.answer(&self.workbench, &self.links);
    }
}
