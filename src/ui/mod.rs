//! Draws a session's state with ratatui, and turns keys typed into forms into commands.
//! Panes' own cells are drawn by `term::Canvas`.

mod bars;
mod border;
mod compact;
mod composer;
mod diff;
mod field;
mod form;
pub mod group_menus;
pub mod handoffs;
pub mod help;
pub mod history;
mod inbox;
mod labels;
pub mod landing;
mod look;
mod lookup;
mod markdown;
mod matching;
pub mod menus;
mod overlay;
pub mod picker;
pub mod popup;
pub mod projects;
pub mod races;
pub mod records;
pub mod remote;
mod scroll;
pub mod search;
mod segments;
pub mod sidebar;
pub mod sources;
mod text;
mod transcript;
pub mod views;

use std::collections::BTreeMap;
use std::time::Instant;

use ratatui::buffer::Buffer;

pub use bars::{Message, is_on_switch, tab_at};
pub use border::quiet_label_changes;
pub use form::Form;
pub use inbox::InboxList;
pub use labels::Labels;
pub use look::{Look, TerminalColors};
pub use lookup::{Found, Lookup, Query};
pub use overlay::{Overlay, Step};
pub use text::wrap_spans;

use self::views::{View, World};
use crate::config::Config;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::workbench::{Tab, Workbench};

/// Everything that one client's screen is drawn from.
pub struct Scene<'a> {
    pub session: &'a str,
    /// The user's own, for the status bar.
    pub segments: &'a [String],
    pub workbench: &'a Workbench,
    pub world: World<'a>,
    pub views: &'a BTreeMap<PaneId, Box<dyn View>>,
    pub tab: &'a Tab,
    pub config: &'a Config,
    pub look: &'a Look,
    pub after_prefix: bool,
    pub message: Option<&'a Message>,
    pub now: Instant,
}

impl Scene<'_> {
    /// The bars and the borders.
    pub fn draw(&self, buffer: &mut Buffer) {
        for (id, tile) in self.tab.tiles() {
            if let Some(pane) = self.workbench.panes.get(&id) {
                border::draw(self, pane, tile, buffer);
            } else if let Some(view) = self.views.get(&id) {
                border::draw_view(self, id, view.as_ref(), tile, buffer);
            }
        }
        sidebar::draw(self, buffer);
        if !self.tab.is_compact {
            bars::draw_tabs(self, buffer);
        }
        bars::draw_status(self, buffer);
    }

    /// Whether a view on screen shows a running clock.
    pub fn is_ticking(&self) -> bool {
        let mut views = self.tab.tiles().into_iter().filter_map(|(id, _)| self.views.get(&id));
        views.any(|view| matches!(view.heading(&self.world).state, Some((State::Working, _))))
    }

    /// The keys that run a command line, as in `C-b ?`.
    fn keys_for(&self, line: &str) -> Option<String> {
        menus::keys_for(self.config, line)
    }
}
