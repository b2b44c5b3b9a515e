//! A line of text being typed.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, Input, Key as AreaKey, TextArea};

use crate::term::{Key, KeyCode, KeyEvent, Mods};

/// More than anybody types; a mistaken paste stops here.
const MAX_LENGTH: usize = 4096;

pub struct Field(TextArea<'static>);

impl Field {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::new(vec![text.to_owned()]);
        area.set_cursor_line_style(Style::new());
        area.move_cursor(CursorMove::End);
        Self(area)
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    pub fn insert(&mut self, text: &str) {
        let room = MAX_LENGTH.saturating_sub(self.text().len());
        let text = text.trim_end_matches(['\r', '\n']);
        self.0.insert_str(text[..text.floor_char_boundary(room)].replace(char::is_control, " "));
    }

    /// Readline's editing keys.
    pub fn key(&mut self, event: &KeyEvent) {
        if let Some(text) = event.text() {
            return self.insert(&text);
        }
        let Key { code, mods } = event.base_key().unwrap_or(event.key());
        let (ctrl, alt) = (mods.contains(Mods::CTRL), mods.contains(Mods::ALT));
        let key = match code {
            // The text area has readline's C-u on C-j.
            KeyCode::Char('u') if ctrl => AreaKey::Char('j'),
            KeyCode::Char('m') if ctrl => return,
            KeyCode::Char(c) if ctrl || alt => AreaKey::Char(c),
            KeyCode::Backspace => AreaKey::Backspace,
            KeyCode::Delete => AreaKey::Delete,
            KeyCode::Left => AreaKey::Left,
            KeyCode::Right => AreaKey::Right,
            KeyCode::Home => AreaKey::Home,
            KeyCode::End => AreaKey::End,
            _ => return,
        };
        self.0.input(Input { key, ctrl, alt, shift: false });
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        if !area.is_empty() {
            self.0.render(area, buffer);
        }
    }
}
