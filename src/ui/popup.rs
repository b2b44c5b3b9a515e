//! A popup's frame.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::{Block, Clear, Widget};

use super::Scene;
use super::text::{self, fit};
use crate::term::inert;
use crate::workbench::Popup;

/// Gives what it covers.
pub fn draw(scene: &Scene, popup: &Popup, buffer: &mut Buffer) -> Rect {
    let tile = popup.tile(scene.tab.area()).intersection(buffer.area);
    Clear.render(tile, buffer);
    if popup.is_borderless || tile.width < 4 || tile.height < 2 {
        return tile;
    }
    let look = scene.look;
    Block::bordered().border_type(look.focus_border).border_style(look.accent).render(tile, buffer);
    let top = Rect::new(tile.x + 1, tile.y, tile.width - 2, 1);
    let program = scene.workbench.panes.get(&popup.pane).map_or("", |pane| pane.label());
    let title = inert::line(popup.title.as_deref().unwrap_or(program).trim());
    let title = format!(" {} ", fit(&title, usize::from(top.width) - 2));
    text::put(buffer, top, vec![Span::styled(title, look.accent.bold())]);
    if let Some(keys) = scene.keys_for("pane close") {
        let hints = super::bars::hints(look, &[(&keys, "close")]);
        text::put(buffer, Rect { y: tile.bottom() - 1, ..top }, hints);
    }
    tile
}
