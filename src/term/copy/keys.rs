//! The keys of copy mode, which are those of tmux's `copy-mode-vi` and `copy-mode` together.

use std::{iter, mem};

use serde::Deserialize;

use super::motion::Jump;
use super::pattern::Pattern;
use super::text::Text;
use super::view::{Selection, Unit, View};
use super::{Activity, CopyMode, CopyOutcome, Search};
use crate::term::history::Point;
use crate::term::{Key, KeyCode, Mods};

/// The keys and what they do, for help and the manual.
pub const COPY_KEYS: &[(&str, &str)] = &[
    ("h j k l, arrows", "Move the cursor"),
    ("w b e", "Next word, previous word, end of word"),
    ("W B E", "The same, with only spaces between words"),
    ("0 ^ $", "Start, first character, end of the line"),
    ("g G", "Top, bottom of the history"),
    ("H M L", "Top, middle, bottom of the pane"),
    ("{ }", "Previous, next paragraph"),
    ("%", "The matching bracket"),
    ("[ ]", "Previous, next prompt"),
    ("f F t T", "Jump to a character in the line, or just short of it"),
    ("; ,", "Repeat the jump, or reverse it"),
    ("1-9", "Repeat the next key that many times"),
    ("C-u C-d", "Half a page up, down"),
    ("C-b C-f, PageUp PageDown", "A page up, down"),
    ("C-y C-e, K J", "Scroll a row up, down"),
    ("z", "Scroll the cursor's row to the middle"),
    ("v, Space", "Start a selection"),
    ("V", "Select whole lines"),
    ("C-v", "Select a rectangle"),
    ("o", "Go to the other end of the selection"),
    ("y, Enter", "Copy the selection and leave"),
    ("D", "Copy to the end of the line and leave"),
    ("/ ?", "Search down, up for text or a regular expression"),
    ("n N", "Next, previous match"),
    ("* #", "Search down, up for the word under the cursor"),
    ("Escape", "Clear the selection, or else leave"),
    ("q, C-c", "Leave"),
    ("C-p C-n M-b M-f", "Emacs: up, down, previous word, end of word"),
    ("C-a M-m M-< M->", "Emacs: start, first character, top, bottom"),
    ("M-{ M-} M-v", "Emacs: previous, next paragraph; a page up"),
    ("C-Space R C-g", "Emacs: select, rectangle, clear the selection"),
    ("M-w C-w C-k", "Emacs: copy the selection, or the line's rest"),
    ("C-s C-r", "Emacs: search down, up"),
];

const MAX_COUNT: usize = 99_999;

/// Whose meaning `C-b`, `C-e`, `C-f`, `C-v` and Space have. The other keys of both always work.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CopyKeys {
    Vi,
    Emacs,
}

/// The letter of vi's that does what this key does in Emacs.
fn from_emacs(key: Key, keys: CopyKeys) -> Option<(char, bool)> {
    let KeyCode::Char(c) = key.code else { return None };
    let (wins, alone) = (keys == CopyKeys::Emacs, key.mods.is_empty());
    let (ctrl, alt) = (key.mods == Mods::CTRL, key.mods == Mods::ALT);
    let plain = match c {
        'v' if ctrl && wins => return Some(('f', true)),
        ' ' if alone && wins => return Some(('f', true)),
        'v' if alt => return Some(('b', true)),
        'R' if alone => return Some(('v', true)),
        'b' if ctrl && wins => 'h',
        'f' if ctrl && wins => 'l',
        'e' if ctrl && wins => '$',
        'a' if ctrl => '0',
        'p' if ctrl => 'k',
        'n' if ctrl => 'j',
        'k' if ctrl => 'D',
        's' if ctrl => '/',
        'r' if ctrl => '?',
        ' ' if ctrl => 'v',
        'w' if ctrl || alt => 'y',
        'f' if alt => 'e',
        'm' if alt => '^',
        '<' if alt => 'g',
        '>' if alt => 'G',
        'b' | '{' | '}' if alt => c,
        _ => return None,
    };
    Some((plain, false))
}

/// The letter for a key that has one, and whether it is with Ctrl.
fn letter(key: Key) -> Option<(char, bool)> {
    let ctrl = key.mods == Mods::CTRL;
    Some(match key.code {
        KeyCode::Char(c) if ctrl || key.mods.is_empty() => (c, ctrl),
        KeyCode::Up if ctrl => ('y', true),
        KeyCode::Down if ctrl => ('e', true),
        KeyCode::Left | KeyCode::Backspace => ('h', false),
        KeyCode::Down => ('j', false),
        KeyCode::Up => ('k', false),
        KeyCode::Right => ('l', false),
        KeyCode::Home => ('0', false),
        KeyCode::End => ('$', false),
        KeyCode::PageUp => ('b', true),
        KeyCode::PageDown => ('f', true),
        KeyCode::Enter => ('y', false),
        _ => return None,
    })
}

impl CopyMode {
    pub(super) fn command(&mut self, key: Key) -> CopyOutcome {
        let view = self.view.get_mut();
        let typed = self.count.take();
        let count = typed.unwrap_or(1);
        if key.code == KeyCode::Esc && typed.is_none() && view.selection.take().is_none() {
            return CopyOutcome::Exit;
        }
        let Some(letter) = from_emacs(key, self.keys).or_else(|| letter(key)) else {
            return CopyOutcome::Stay;
        };
        match letter {
            ('q', false) | ('c', true) => return CopyOutcome::Exit,
            ('y', false) | ('j', true) => {
                self.activity = Activity::Copying;
                return view.selected_text().map_or(CopyOutcome::Exit, CopyOutcome::Copy);
            }
            ('D', false) => {
                view.selection = Some(Selection { anchor: view.cursor, unit: Unit::Characters });
                view.motion_key('$', 1);
                return view.selected_text().map_or(CopyOutcome::Exit, CopyOutcome::Copy);
            }
            ('g', true) => view.selection = None,
            (c @ ('*' | '#'), false) => {
                if let Some((start, query)) = view.text.word_at(view.cursor) {
                    view.move_to(start);
                    self.search = Search { pattern: Pattern::plain(query), forward: c == '*' };
                    self.find(c == '*', count);
                }
            }
            ('K', false) => view.scroll(-(count as isize)),
            ('J', false) => view.scroll(count as isize),
            ('z', false) => {
                let row = view.text.locate(view.cursor).0 - view.top;
                view.scroll(row as isize - (view.height as isize - 1) / 2);
            }
            (digit @ '0'..='9', false) if digit != '0' || typed.is_some() => {
                let digit = usize::from(digit as u8 - b'0');
                self.count = Some((typed.unwrap_or(0) * 10 + digit).min(MAX_COUNT));
            }
            (c @ ('f' | 'F' | 't' | 'T'), false) => {
                let (forward, short) = (c.is_lowercase(), matches!(c, 't' | 'T'));
                self.pending_jump = Some(Jump { target: ' ', forward, short });
                self.count = typed;
            }
            (c @ (';' | ','), false) => {
                if let Some(jump) = self.last_jump {
                    self.jump(Jump { forward: jump.forward == (c == ';'), ..jump }, count, true);
                }
            }
            (c @ ('/' | '?'), false) => {
                self.draft = Some(Search { pattern: Pattern::default(), forward: c == '/' });
            }
            (c @ ('n' | 'N'), false) => self.find(self.search.forward == (c == 'n'), count),
            ('v' | ' ', false) => {
                // tmux users press `C-v` before starting a rectangle as often as after.
                let unit = if view.selects_block() { Unit::Block } else { Unit::Characters };
                view.selection = Some(Selection { anchor: view.cursor, unit });
            }
            ('V', false) => view.select(Unit::Lines { newline: true }),
            ('v', true) if view.selects_block() => view.select(Unit::Characters),
            ('v', true) => view.select(Unit::Block),
            ('o', false) => {
                if let Some(selection) = &mut view.selection {
                    let anchor = mem::replace(&mut selection.anchor, view.cursor);
                    view.move_to(anchor);
                }
            }
            (c @ ('[' | ']'), false) => view.go_to_prompt(c == ']', count),
            (c, true) => view.scroll_key(c, count as isize),
            (c, false) => view.motion_key(c, count),
        }
        CopyOutcome::Stay
    }
}

impl View {
    /// Changes the kind of the selection, or starts one.
    fn select(&mut self, unit: Unit) {
        let anchor = self.selection.map_or(self.cursor, |selection| selection.anchor);
        self.selection = Some(Selection { anchor, unit });
    }

    fn go_to_prompt(&mut self, forward: bool, count: usize) {
        let (text, line) = (&self.text, self.cursor.line);
        let is_readable = |at: &&Point| at.line < text.line_count() && !text.effort.is_spent();
        // Many prompts begin with an empty line.
        let prompts = self.prompts.iter().filter(is_readable).map(|&at| {
            let is_gap = text.line(at.line).length <= at.offset && at.line + 1 < text.line_count();
            if is_gap { Point { line: at.line + 1, offset: 0 } } else { at }
        });
        let found = if forward {
            prompts.filter(|at| at.line > line).take(count).last()
        } else {
            prompts.rev().filter(|at| at.line < line).take(count).last()
        };
        if let Some(prompt) = found {
            self.leap_to(prompt);
        }
    }

    fn scroll_key(&mut self, key: char, count: isize) {
        let height = self.height as isize;
        // A page keeps two rows of the last one in sight.
        let (half, page) = ((height / 2).max(1), (height - 2).max(1));
        match key {
            'y' => self.scroll(-count),
            'e' => self.scroll(count),
            'u' => self.page(-half * count),
            'd' => self.page(half * count),
            'b' => self.page(-page * count),
            'f' => self.page(page * count),
            _ => {}
        }
    }

    fn motion_key(&mut self, key: char, count: usize) {
        let (text, cursor) = (&self.text, self.cursor);
        let (row, col) = text.locate(cursor);
        let repeat = |step: &dyn Fn(&Text, Point) -> Option<Point>| {
            let steps =
                iter::successors(Some(cursor), |&from| step(text, from).filter(|&to| to != from));
            steps.take(count + 1).last().unwrap_or(cursor)
        };
        let big = key.is_uppercase();
        let target = match key {
            'j' => return self.move_to_row(row + count),
            'k' => return self.move_to_row(row.saturating_sub(count)),
            // A rectangle may reach past the end of a short line.
            'h' if self.selects_block() => text.point_at(row, col.saturating_sub(count)),
            'l' if self.selects_block() => {
                text.point_at(row, col + count.max(text.width_at(cursor)))
            }
            'h' => repeat(&Text::previous),
            'l' => repeat(&Text::next),
            'w' | 'W' => repeat(&|text, from| text.next_word(from, big)),
            'e' | 'E' => repeat(&|text, from| text.word_edge(from, big, true)),
            'b' | 'B' => repeat(&|text, from| text.word_edge(from, big, false)),
            '{' | '}' => repeat(&|text, from| Some(text.paragraph_edge(from, key == '}'))),
            '0' => Point { offset: 0, ..cursor },
            '%' => text.matching_bracket(cursor).unwrap_or(cursor),
            '^' => text.first_non_blank(cursor.line),
            '$' => Point { offset: text.line(cursor.line).last(), ..cursor },
            'g' => Point::default(),
            'G' => Point { line: text.line_count() - 1, offset: 0 },
            'H' => text.point_at(self.top, 0),
            'M' => text.point_at(self.top + (self.height - 1) / 2, 0),
            'L' => text.point_at(self.top + self.height - 1, 0),
            _ => return,
        };
        self.move_to(target);
    }
}
