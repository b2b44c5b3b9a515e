//! Draws a session's state with ratatui, and turns keys typed into forms into commands.
//! Panes' own cells are drawn by `term::Canvas`.

mod bars;
mod border;
mod field;
mod look;
pub mod menus;
mod overlay;
mod picker;
pub mod records;
mod text;

use std::time::Instant;

use ratatui::buffer::Buffer;

pub use bars::{Message, tab_at};
pub use border::quiet_label_changes;
pub use look::{Look, TerminalColors};
pub use overlay::{Overlay, Step};

use crate::config::Config;
use crate::workbench::{Tab, Workbench};

/// Everything that one client's screen is drawn from.
pub struct Scene<'a> {
    pub session: &'a str,
    pub workbench: &'a Workbench,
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
            }
        }
        bars::draw_tabs(self, buffer);
        bars::draw_status(self, buffer);
    }

    /// The keys that run a command line, as in `C-b ?`.
    fn keys_for(&self, line: &str) -> Option<String> {
        menus::keys_for(self.config, line)
    }
}
