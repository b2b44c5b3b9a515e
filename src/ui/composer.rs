//! Where a message to an agent is written: several lines, with history.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::field::Field;
use super::{Look, text};
use crate::term::{KeyCode, KeyEvent, Mods};

pub struct Composer {
    field: Field,
    /// How far back in the history the text is from, and the draft that it stands in for.
    recalled: Option<(usize, String)>,
}

impl Composer {
    pub fn new(draft: &str) -> Self {
        let mut field = Field::multiline(draft);
        field.go_to_start();
        Self { field, recalled: None }
    }

    pub fn text(&self) -> String {
        self.field.whole_text()
    }

    pub fn is_empty(&self) -> bool {
        self.field.is_empty()
    }

    pub fn paste(&mut self, text: &str) {
        self.field.insert(text);
    }

    /// Gives the message on Enter, and keeps it until it has been accepted. `history` is oldest first.
    pub fn key(&mut self, event: &KeyEvent, history: &[&str]) -> Option<String> {
        let key = event.chord();
        if (key.code, key.mods) == (KeyCode::Enter, Mods::empty()) {
            return Some(self.text()).filter(|text| !text.trim().is_empty());
        }
        if !self.field.key(event) {
            self.recall(key.code == KeyCode::Up, history);
        }
        None
    }

    fn recall(&mut self, older: bool, history: &[&str]) {
        let (back, draft) = self.recalled.take().unwrap_or_else(|| (0, self.text()));
        let to = if older {
            (back + 1).min(history.len())
        } else {
            back.saturating_sub(1).min(history.len())
        };
        if to != back {
            self.field =
                Field::multiline(if to == 0 { &draft } else { history[history.len() - to] });
        }
        self.recalled = (to > 0).then_some((to, draft));
    }

    /// Draws at the bottom of `area`, under a rule, and gives what is left above.
    pub fn draw(
        &self,
        placeholder: &str,
        focused: bool,
        look: &Look,
        area: Rect,
        buffer: &mut Buffer,
    ) -> Rect {
        let width = area.width.saturating_sub(3);
        let height = self.field.height(width, (area.height * 2 / 3).saturating_sub(1));
        let Some(above) = area.height.checked_sub(height + 1) else { return area };
        let rule = Rect { y: area.y + above, height: 1, ..area };
        let first = Rect { y: rule.y + 1, ..rule };
        text::put(buffer, rule, vec![Span::styled("─".repeat(area.width.into()), look.border)]);
        let placeholder = if self.is_empty() {
            text::fit(placeholder, usize::from(width).saturating_sub(1))
        } else {
            String::new()
        };
        text::put(
            buffer,
            first,
            vec![Span::styled(" ›  ", look.accent), Span::styled(placeholder, look.muted)],
        );
        let inner = Rect { x: area.x + 3, width, height, ..first };
        if focused {
            self.field.draw(inner, buffer)
        } else {
            self.field.draw_unfocused(inner, buffer)
        }
        Rect { height: above, ..area }
    }
}
