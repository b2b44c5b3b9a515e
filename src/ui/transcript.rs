//! A run's conversation, with tool steps that fold open.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use serde_json::Value;

use super::scroll::Scroll;
use super::{Look, markdown, text};
use crate::task::{Entry, Purpose, Record, describe_step};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};

/// All that can change in an entry or in how it is shown, so that it is laid out only then.
#[derive(PartialEq)]
struct Version {
    size: usize,
    open: bool,
    is_asking: bool,
    selected: bool,
}

#[derive(Default)]
struct Laid {
    for_screen: Option<(u16, Look)>,
    entries: Vec<(Version, Vec<Line<'static>>)>,
}

#[derive(Default)]
pub struct Transcript {
    scroll: Scroll,
    /// Entries, by position.
    open: BTreeSet<usize>,
    selected: Option<usize>,
    laid: RefCell<Laid>,
}

fn folds(record: &Record, index: usize) -> bool {
    match record.entries[index] {
        Entry::Tool { .. } | Entry::Approval { .. } => true,
        // superterm wrote these, and they would fill the screen.
        Entry::User(_) => record.setup.purpose == Purpose::Handoff,
        _ => false,
    }
}

impl Transcript {
    pub fn has_selection(&self) -> bool {
        self.selected.is_some()
    }

    pub fn follow(&mut self) {
        self.selected = None;
        self.scroll.follow();
    }

    /// Tab picks a step, Enter folds it, and the page keys scroll. False for any other key.
    pub fn key(&mut self, event: &KeyEvent, record: &Record) -> bool {
        let key = event.key();
        match (key.code, self.selected) {
            (KeyCode::Tab, _) => self.select(record, !key.mods.contains(Mods::SHIFT)),
            (KeyCode::Up | KeyCode::Down, Some(_)) => self.select(record, key.code == KeyCode::Up),
            (KeyCode::Enter | KeyCode::Char(' '), Some(index)) => self.toggle(index),
            (KeyCode::Esc, Some(_)) => self.follow(),
            _ if self.scroll.key(event) => {}
            _ => {
                self.selected = None;
                return false;
            }
        }
        true
    }

    pub fn select(&mut self, record: &Record, older: bool) {
        let mut steps = (0..record.entries.len()).filter(|index| folds(record, *index));
        let from = self.selected.unwrap_or(usize::MAX);
        self.selected = if older {
            steps.rfind(|index| *index < from).or(self.selected)
        } else {
            steps.find(|index| *index > from)
        };
        match self.selected {
            Some(index) => self.scroll.show(
                self.laid.get_mut().entries.iter().take(index).map(|(_, lines)| lines.len()).sum(),
            ),
            None => self.scroll.follow(),
        }
    }

    fn toggle(&mut self, index: usize) {
        if !self.open.remove(&index) {
            self.open.insert(index);
        }
    }

    pub fn mouse(&mut self, event: &MouseEvent) {
        let Some(line) =
            self.scroll.mouse(event).filter(|_| event.kind == MouseKind::Press(Button::Left))
        else {
            return;
        };
        let mut end = 0;
        let clicked = self.laid.get_mut().entries.iter().position(|(_, lines)| {
            end += lines.len();
            line < end
        });
        if let Some(index) = clicked {
            self.toggle(index);
            self.scroll.show(line);
        }
    }

    pub fn draw(&self, record: &Record, look: &Look, area: Rect, buffer: &mut Buffer) {
        let mut laid = self.laid.borrow_mut();
        if laid
            .for_screen
            .as_ref()
            .is_none_or(|(width, known)| *width != area.width || known != look)
        {
            *laid = Laid { for_screen: Some((area.width, look.clone())), entries: Vec::new() };
        }
        let width = usize::from(area.width).saturating_sub(2).max(2);
        let asking = record.open_approval().map(|(id, ..)| id);
        let turn_start = record.entries.len() - record.turn().len();
        for (index, entry) in record.entries.iter().enumerate() {
            let (size, is_asking) = match entry {
                Entry::Reply(text) => (text.len(), false),
                Entry::Tool { output, .. } => (usize::from(output.is_some()), false),
                Entry::Approval { id, allowed, .. } => {
                    (usize::from(allowed.is_some()), index >= turn_start && asking == Some(*id))
                }
                _ => (0, false),
            };
            // What the user is asked to allow is never folded away.
            let version = Version {
                size,
                open: is_asking || self.open.contains(&index),
                is_asking,
                selected: self.selected == Some(index),
            };
            if laid.entries.get(index).is_none_or(|(known, _)| *known != version) {
                let mut lines = lay_out(entry, folds(record, index), &version, width, look);
                if index > 0 && !(folds(record, index) && folds(record, index - 1)) {
                    lines.insert(0, Line::default());
                }
                let replaced = index..laid.entries.len().min(index + 1);
                laid.entries.splice(replaced, [(version, lines)]);
            }
        }
        let waiting = record.waiting.iter().map(|message| {
            Line::styled(
                text::fit(
                    &format!("› (waiting) {}", &message[..message.floor_char_boundary(1000)]),
                    width,
                ),
                look.muted,
            )
        });
        let waiting: Vec<Line> = waiting.collect();
        let lines: Vec<&Line> =
            laid.entries.iter().flat_map(|(_, lines)| lines).chain(&waiting).collect();
        self.scroll.draw(&lines, look, area, buffer);
    }
}

fn lay_out(
    entry: &Entry,
    folds: bool,
    version: &Version,
    width: usize,
    look: &Look,
) -> Vec<Line<'static>> {
    let marked = |mark: &'static str, style: Style, text: &str| {
        text::hang(Span::styled(mark, style), text::wrap(text, style, width))
    };
    let (glyph, style, title, input, output) = match entry {
        Entry::User(message) if folds => {
            let first = message.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
            ("›", look.accent, first.to_owned(), &Value::Null, Some(message.as_str()))
        }
        Entry::User(message) => return marked("› ", look.accent, message),
        Entry::Reply(reply) => {
            return text::hang(Span::raw("  "), markdown::render(reply, width, look));
        }
        Entry::Note(note) => return marked("  ", look.muted, note),
        Entry::Failure(failure) => {
            return [
                marked("✗ ", look.danger, &failure.message),
                marked("  ", Style::new(), &failure.remedy),
            ]
            .concat();
        }
        Entry::Tool { tool, input, output, failed, .. } => {
            let (glyph, style) = match (output, failed) {
                (None, _) => ("◐", look.info),
                (_, true) => ("✗", look.danger),
                (_, false) => ("✓", look.success),
            };
            (glyph, style, describe_step(tool, input), input, output.as_deref())
        }
        Entry::Approval { tool, input, allowed, .. } => {
            let verdict = match allowed {
                Some(true) => "Allowed:",
                Some(false) => "Denied:",
                None if version.is_asking => "Allow?",
                None => "Not answered:",
            };
            ("▲", look.warning, format!("{verdict} {}", describe_step(tool, input)), input, None)
        }
    };
    let title = text::fit(&format!("{} {title}", if version.open { "▾" } else { "▸" }), width);
    let title = Span::styled(title, if version.selected { look.selected } else { look.muted });
    let mut lines = vec![Line::from(vec![Span::styled(format!("{glyph} "), style), title])];
    if version.open {
        let inner = width.saturating_sub(2);
        let detail = [
            text::wrap(&spell_out(input), look.info, inner),
            text::wrap(output.unwrap_or_default(), Style::new(), inner),
        ];
        lines.extend(text::hang(Span::raw("    "), detail.concat()));
    }
    lines
}

/// A tool's input, one field to a line and strings as they are.
fn spell_out(input: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match input {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| format!("{name}: {}\n", plain(value)))
            .collect(),
        Value::Null => String::new(),
        other => plain(other),
    }
}
