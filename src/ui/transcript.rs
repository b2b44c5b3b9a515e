//! A run's conversation, with tool steps and reasoning that fold open.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use serde_json::Value;

use super::scroll::{Scroll, Sheet};
use super::{Look, markdown, text};
use crate::task::{Entry, Phase, Purpose, Task, describe_reasoning, describe_step};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};

/// All that can change in an entry or in how it is shown, so that it is laid out only then.
#[derive(PartialEq)]
struct Version {
    size: usize,
    is_growing: bool,
    open: bool,
    is_asking: bool,
    selected: bool,
}

/// How far a reply stands in from the marks of the other entries.
const REPLY_INDENT: usize = 2;

/// An entry as it was last drawn.
#[derive(Default)]
struct LaidEntry {
    version: Option<Version>,
    /// Its rows on the sheet, with the blank line before it.
    rows: Range<usize>,
    /// Of any entry but a reply.
    lines: Vec<Line<'static>>,
    reply: Option<Box<markdown::Layout>>,
}

#[derive(Default)]
struct Laid {
    for_screen: Option<(u16, Look)>,
    /// The index of the first of `entries`. Those before it were still in the store.
    first: usize,
    entries: Vec<LaidEntry>,
}

#[derive(Default)]
pub struct TranscriptView {
    scroll: Scroll,
    /// Entries, by index.
    open: BTreeSet<usize>,
    selected: Option<usize>,
    laid: RefCell<Laid>,
}

/// The entries that are in memory, with their indices.
fn indexed(task: &Task) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
    (task.entries.missing()..task.entries.len()).zip(task.entries.iter())
}

fn folds(task: &Task, entry: &Entry) -> bool {
    match entry {
        Entry::Tool { .. } | Entry::Approval { .. } | Entry::Reasoning(_) => true,
        // superterm wrote these, and they would fill the screen.
        Entry::User(_) => task.setup.purpose == Purpose::Handoff,
        _ => false,
    }
}

impl TranscriptView {
    pub fn has_selection(&self) -> bool {
        self.selected.is_some()
    }

    pub fn follow(&mut self) {
        self.selected = None;
        self.scroll.follow();
    }

    /// Tab picks a step, Enter folds it, and the page keys scroll. False for any other key.
    pub fn key(&mut self, event: &KeyEvent, task: &Task) -> bool {
        let key = event.key();
        match (key.code, self.selected) {
            (KeyCode::Tab, _) => self.select(task, !key.mods.contains(Mods::SHIFT)),
            (KeyCode::Up | KeyCode::Down, Some(_)) => self.select(task, key.code == KeyCode::Up),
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

    pub fn select(&mut self, task: &Task, older: bool) {
        let mut steps =
            indexed(task).filter(|(_, entry)| folds(task, entry)).map(|(index, _)| index);
        let from = self.selected.unwrap_or(usize::MAX);
        self.selected = if older {
            steps.rfind(|index| *index < from).or(self.selected)
        } else {
            steps.find(|index| *index > from)
        };
        let Some(index) = self.selected else { return self.scroll.follow() };
        let Laid { first, entries, .. } = self.laid.get_mut();
        let before = entries.iter().take(index.saturating_sub(*first)).next_back();
        self.scroll.show(before.map_or(0, |entry| entry.rows.end));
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
        let laid = self.laid.get_mut();
        let clicked = laid.entries.iter().position(|entry| entry.rows.contains(&line));
        if let Some(index) = clicked.map(|position| laid.first + position) {
            self.toggle(index);
            self.scroll.show(line);
        }
    }

    pub fn draw(&self, task: &Task, look: &Look, area: Rect, buffer: &mut Buffer) {
        let mut laid = self.laid.borrow_mut();
        let first = task.entries.missing();
        let is_same_screen =
            laid.for_screen.as_ref().is_some_and(|known| known.0 == area.width && known.1 == *look);
        if !is_same_screen || laid.first != first {
            let for_screen = Some((area.width, look.clone()));
            *laid = Laid { for_screen, first, entries: Vec::new() };
        }
        laid.entries.resize_with(task.entries.len() - first, LaidEntry::default);

        let width = usize::from(area.width).saturating_sub(2).max(2);
        let notice = if task.is_unread() { "  Reading the conversation…" } else { "" };
        let notice = text::wrap(notice, look.muted, area.width.into());
        let waiting = waiting(task, width, look);
        let mut sheet = Sheet::of(&notice);
        let mut follows_step = false;
        for ((index, entry), laid) in indexed(task).zip(&mut laid.entries) {
            let folds = folds(task, entry);
            let version = self.version(task, index, entry);
            if laid.version.as_ref() != Some(&version) {
                laid.lines = lay_out(entry, folds, &version, width, look);
                if let Entry::Reply(text) = entry {
                    laid.reply.get_or_insert_default().update(
                        text,
                        version.is_growing,
                        width,
                        look,
                    );
                }
                laid.version = Some(version);
            }
            let top = sheet.height();
            if index > first && !(folds && follows_step) {
                sheet.add_blank_line();
            }
            match &laid.reply {
                Some(reply) => sheet.add(REPLY_INDENT, reply.lines()),
                None => sheet.add(0, &laid.lines),
            }
            laid.rows = top..sheet.height();
            follows_step = folds;
        }
        sheet.add(0, &waiting);
        self.scroll.draw(&sheet, look, area, buffer);
    }

    fn version(&self, task: &Task, index: usize, entry: &Entry) -> Version {
        let count = task.entries.len();
        let (size, is_asking) = match entry {
            Entry::Reply(text) | Entry::Reasoning(text) => (text.len(), false),
            Entry::Tool { output, .. } => (usize::from(output.is_some()), false),
            Entry::Approval { id, allowed, .. } => (
                usize::from(allowed.is_some()),
                index >= count - task.turn().len()
                    && task.open_approval().is_some_and(|(open, ..)| open == *id),
            ),
            _ => (0, false),
        };
        Version {
            size,
            is_growing: task.phase == Phase::Working && index + 1 == count,
            // What the user is asked to allow is never folded away.
            open: is_asking || self.open.contains(&index),
            is_asking,
            selected: self.selected == Some(index),
        }
    }
}

/// A line for each message that the agent has not taken yet.
fn waiting(task: &Task, width: usize, look: &Look) -> Vec<Line<'static>> {
    let line = |message: &String| {
        let start = &message[..message.floor_char_boundary(1000)];
        Line::styled(text::fit(&format!("› (waiting) {start}"), width), look.muted)
    };
    task.waiting.iter().map(line).collect()
}

/// Any entry but a reply, which has a layout of its own.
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
        Entry::Reply(_) => return Vec::new(),
        Entry::Reasoning(thought) => {
            let style = if version.selected { look.selected } else { look.muted };
            return reasoning(thought, version.open, style, width + 2, look);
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

/// One line in the style of `title`, and below it all of the text if it is open.
pub fn reasoning(
    thought: &str,
    is_open: bool,
    title: Style,
    width: usize,
    look: &Look,
) -> Vec<Line<'static>> {
    let line = match is_open {
        true => "▾ Reasoning".into(),
        false => format!("▸ {}", describe_reasoning(thought)),
    };
    let line = Span::styled(text::fit(&line, width.saturating_sub(2)), title);
    let mut lines = vec![Line::from(vec![Span::styled("∴ ", look.muted), line])];
    if is_open {
        let body = text::wrap(thought.trim(), look.muted, width.saturating_sub(4));
        lines.extend(text::hang(Span::raw("    "), body));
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;
    use crate::protocol::run::{Event, Outcome};
    use crate::task::{Setup, Tasks};
    use crate::term::ColorDepth;

    #[test]
    fn a_view_that_saw_each_event_shows_the_same_as_one_opened_now() {
        let config = Config::defaults().unwrap();
        let look = Look::new(&config.themes[0], config.mode, &Default::default(), ColorDepth::True);
        let drawn = |view: &TranscriptView, task: &Task| {
            let mut buffer = Buffer::empty(Rect::new(0, 0, 20, 8));
            view.draw(task, &look, buffer.area, &mut buffer);
            buffer
        };
        let pieces = |text: &str| -> Vec<Event> {
            text.chars().map(|letter| Event::Text { delta: letter.into() }).collect()
        };
        let events = [
            vec![Event::TurnStarted],
            "Hm, so".chars().map(|letter| Event::Reasoning { delta: letter.into() }).collect(),
            pieces("# Plan\n\n1. one\n\n2. two"),
            vec![Event::ToolBegan { id: "a".into(), tool: "Bash".into(), input: json!("ls") }],
            pieces("It is **done**, and this wraps.\n\n```\nok\n```"),
            vec![Event::ToolEnded { id: "a".into(), output: String::new(), failed: false }],
            vec![Event::TurnEnded { outcome: Outcome::Reply(String::new()), more: false }],
        ];
        let (mut tasks, view) = (Tasks::default(), TranscriptView::default());
        let id = tasks.create(Setup::new(Purpose::Task, "/".into()));
        tasks.enqueue(id, "go".into()).unwrap();
        let task = tasks.get_mut(id).unwrap();
        for event in events.concat() {
            task.apply(event);
            assert_eq!(drawn(&view, task), drawn(&TranscriptView::default(), task));
        }
        let buffer = drawn(&view, task);
        let row = |cells: &[ratatui::buffer::Cell]| -> String {
            cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().into()
        };
        assert_eq!(
            buffer.content.chunks(20).map(row).collect::<Vec<_>>(),
            ["  2. two", "", "✓ ▸ Bash ls", "", "  It is done, and", "  this wraps.", "", "    ok"]
        );
    }
}
