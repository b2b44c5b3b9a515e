//! Text being typed: one line, or several.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, Input, Key as AreaKey, TextArea, WrapMode};

use super::text;
use crate::term::inert;
use crate::term::{Key, KeyCode, KeyEvent, Mods};

/// More than anybody types on one line; a mistaken paste stops here.
const MAX_LINE: usize = 4096;
/// The text area wraps all of its text at every key, which would hold up every pane. Of a longer
/// paste it gets this much, from both ends, and a label that stands for the rest.
const MAX_UNFOLDED: usize = 32 << 10;

pub struct Field {
    area: TextArea<'static>,
    multiline: bool,
    /// Each such label, and what it stands for.
    folds: Vec<(String, String)>,
}

impl Field {
    pub fn new(text: &str) -> Self {
        Self::of(text, false)
    }

    /// All of `text` is selected, so that typing replaces it.
    pub fn selected(text: &str) -> Self {
        let mut field = Self::new(text);
        field.area.set_selection_style(Style::new().reversed());
        field.area.select_all();
        field
    }

    /// It shows a dot for each character.
    pub fn masked() -> Self {
        let mut field = Self::new("");
        field.area.set_mask_char('•');
        field
    }

    /// Shift+Enter, Alt+Enter and C-j break the line.
    pub fn multiline(text: &str) -> Self {
        Self::of(text, true)
    }

    fn of(text: &str, multiline: bool) -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        area.set_wrap_mode(if multiline { WrapMode::WordOrGlyph } else { WrapMode::None });
        let mut field = Self { area, multiline, folds: Vec::new() };
        field.insert(text);
        field
    }

    /// The first line.
    pub fn text(&self) -> &str {
        self.area.lines().first().map_or("", String::as_str)
    }

    pub fn whole_text(&self) -> String {
        let shown = self.area.lines().join("\n");
        self.folds.iter().rfold(shown, |text, (label, folded)| text.replace(label, folded))
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn go_to_start(&mut self) {
        self.area.move_cursor(CursorMove::Jump(0, 0));
        self.area.move_cursor(CursorMove::End);
    }

    pub fn insert(&mut self, text: &str) {
        if self.multiline {
            // Terminals paste line ends as CR.
            let text = text.replace("\r\n", "\n").replace('\r', "\n");
            let mut text = text
                .replace(|c: char| inert::is_active(c) && !matches!(c, '\n' | '\t'), "\u{fffd}");
            if text.len() > 2 * MAX_UNFOLDED {
                self.fold(&mut text);
            }
            self.area.insert_str(text);
        } else {
            let (text, room) =
                (text.trim_end_matches(['\r', '\n']), MAX_LINE.saturating_sub(self.text().len()));
            self.area
                .insert_str(text[..text.floor_char_boundary(room)].replace(inert::is_active, " "));
        }
    }

    fn fold(&mut self, text: &mut String) {
        let end = MAX_UNFOLDED / 2;
        let middle = text.floor_char_boundary(end)..text.floor_char_boundary(text.len() - end);
        let label = format!("⟦fold {}: {} KiB more⟧", self.folds.len() + 1, middle.len() >> 10);
        let folded = text[middle.clone()].to_owned();
        text.replace_range(middle, &label);
        self.folds.push((label, folded));
    }

    /// Readline's editing keys. False for an Up or Down that has no line to go to.
    pub fn key(&mut self, event: &KeyEvent) -> bool {
        if let Some(text) = event.text() {
            self.insert(&text);
            return true;
        }
        let Key { code, mods } = event.chord();
        let (ctrl, alt) = (mods.contains(Mods::CTRL), mods.contains(Mods::ALT));
        let key = match code {
            KeyCode::Enter | KeyCode::Char('j' | 'm') if ctrl || code == KeyCode::Enter => {
                self.insert("\n");
                return true;
            }
            KeyCode::Up | KeyCode::Down => {
                let row = self.area.screen_cursor().row;
                self.area.move_cursor(if code == KeyCode::Up {
                    CursorMove::Up
                } else {
                    CursorMove::Down
                });
                return self.area.screen_cursor().row != row;
            }
            // The text area has readline's C-u on C-j, and undo on C-u.
            KeyCode::Char('u') if ctrl => AreaKey::Char('j'),
            KeyCode::Char('z') if ctrl => AreaKey::Char('u'),
            KeyCode::Char(c) if ctrl || alt => AreaKey::Char(c),
            KeyCode::Backspace => AreaKey::Backspace,
            KeyCode::Delete => AreaKey::Delete,
            KeyCode::Left => AreaKey::Left,
            KeyCode::Right => AreaKey::Right,
            KeyCode::Home => AreaKey::Home,
            KeyCode::End => AreaKey::End,
            _ => return true,
        };
        self.area.input(Input { key, ctrl, alt, shift: false });
        true
    }

    /// The rows that it needs at this width, up to `most`.
    pub fn height(&self, width: u16, most: u16) -> u16 {
        let (width, most) = (usize::from(width.max(2)) - 1, usize::from(most.max(1)));
        let rows = self.area.lines().iter().take(most).map(|line| {
            text::wrap(&line[..line.floor_char_boundary(4 * width * most)], Style::new(), width)
                .len()
                .max(1)
        });
        rows.sum::<usize>().min(most) as u16
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        if !area.is_empty() {
            self.area.render(area, buffer);
        }
    }

    /// Without its cursor.
    pub fn draw_unfocused(&self, area: Rect, buffer: &mut Buffer) {
        self.draw(area, buffer);
        buffer.set_style(area, Style::new().not_reversed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paste_is_folded_and_comes_back_whole() {
        let paste: String = (0..100_000).map(|line| format!("línea {line}\n")).collect();
        let mut field = Field::multiline("see: ");
        [&paste, "and", &paste].into_iter().for_each(|text| field.insert(text));
        assert!(field.area.lines().concat().len() < 3 * MAX_UNFOLDED);
        assert!(field.whole_text() == format!("see: {paste}and{paste}"));
    }
}
