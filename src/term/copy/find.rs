//! Finding text in all of a terminal on another thread, and entering copy mode where it was found.

use std::sync::Weak;

use super::effort::Effort;
use super::pattern::Pattern;
use super::text::Text;
use super::{CopyMode, CopyOutcome, Search};
use crate::term::history::{History, Point};
use crate::term::{Key, KeyCode, Mods, Terminal};

/// Of a longer line, this many cells around the match are given.
const MAX_CELLS: usize = 1000;

/// A terminal's history and screen as they were at one moment.
pub struct Searchable(History);

#[derive(Debug, PartialEq)]
pub struct FoundLine {
    /// It stays the same as more text comes, and as the pane is resized.
    pub number: usize,
    pub text: String,
    /// How many characters of `text` come before the match.
    pub column: usize,
}

impl Searchable {
    pub fn of(terminal: &Terminal) -> Self {
        Self(terminal.screen().transcript().0)
    }

    /// The last `most` lines that hold `query` as plain text, the newest first. This blocks,
    /// but stops early once nothing keeps `wanted` alive.
    pub fn find(self, query: &str, most: usize, wanted: Weak<()>) -> Vec<FoundLine> {
        let lines = self.0;
        let first = lines.first();
        // The Kelvin sign and a dotted capital I become these in lower case.
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"ki".contains(byte);
        let letters: Vec<u8> = query.bytes().filter(is_plain).collect();
        let candidates = (0..lines.len()).rev().filter(|index| lines.may_hold(*index, &letters));
        let candidates: Vec<usize> = candidates.collect();
        let mut text = Text::new(lines, usize::MAX);
        text.effort = Effort::WhileWanted(wanted);
        let pattern = Pattern::plain(query.into());
        let found = text.within_effort(candidates.into_iter()).filter_map(|index| {
            let line = text.line(index);
            let at = pattern.matches(&line).first()?.start;
            let start = at.saturating_sub(MAX_CELLS / 2).min(line.length.saturating_sub(MAX_CELLS));
            Some(FoundLine {
                number: first + index,
                text: line.text(start..line.length.min(start + MAX_CELLS)).collect(),
                column: line.text(start..at).count(),
            })
        });
        found.take(most).collect()
    }
}

impl CopyMode {
    /// Goes to `query` in the line with this number, as if it had been searched for. If the line no
    /// longer has it, this searches up from there.
    pub fn go_to_found(&mut self, query: &str, number: usize, terminal: &Terminal) -> CopyOutcome {
        let pattern = Pattern::plain(query.into());
        self.search = Search { pattern: pattern.clone(), forward: false };
        let view = self.fitted(terminal);
        let index = number.saturating_sub(terminal.screen().history.first());
        let line = index.min(view.text.line_count() - 1);
        let offset = pattern.matches(&view.text.line(line)).first().map(|cells| cells.start);
        view.leap_to(Point { line, offset: offset.unwrap_or(0) });
        match offset {
            Some(_) => CopyOutcome::Stay,
            None => self.key(&Key::new(KeyCode::Char('n'), Mods::empty()).into(), terminal),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::term::Size;
    use crate::term::testing::{feed, terminal};

    fn find(pane: &Terminal, query: &str, most: usize) -> Vec<FoundLine> {
        let wanted = Arc::new(());
        Searchable::of(pane).find(query, most, Arc::downgrade(&wanted))
    }

    fn texts(pane: &Terminal, query: &str, most: usize) -> Vec<String> {
        find(pane, query, most).into_iter().map(|line| line.text).collect()
    }

    /// The text from the cursor to the end of its line, after going to a line.
    fn arrive(pane: &Terminal, query: &str, number: usize) -> String {
        let mut mode = CopyMode::new(pane);
        assert!(matches!(mode.go_to_found(query, number, pane), CopyOutcome::Stay));
        match mode.key(&"D".parse::<Key>().unwrap().into(), pane) {
            CopyOutcome::Copy(text) => text,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn lines_come_whole_and_newest_first_across_colours_and_wraps() {
        let pane = terminal(8, 2, "an \x1b[31mEr\x1b[mror one\r\nno\r\n中文 an error two  \r\n$ ");
        assert_eq!(texts(&pane, "error", 9), ["中文 an error two", "an Error one"]);
        assert_eq!(texts(&pane, "error", 1), ["中文 an error two"]);
        assert_eq!(texts(&pane, "Error", 9), ["an Error one"]);
        assert_eq!(find(&pane, "文 an", 9)[0].column, 1);
        assert_eq!(texts(&terminal(8, 2, "5 \u{212a}"), "5 k", 9).len(), 1);
    }

    #[test]
    fn a_long_line_is_cut_around_its_match() {
        let pane = terminal(80, 2, format!("{0}needle{0}", "x".repeat(3000)));
        let found = find(&pane, "needle", 1).remove(0);
        assert_eq!(found.text.len(), MAX_CELLS);
        assert!(found.text[found.column..].starts_with("needle"));
    }

    #[test]
    fn a_search_that_nobody_wants_stops() {
        assert_eq!(Searchable::of(&terminal(8, 2, "a")).find("a", 1, Weak::new()), []);
    }

    #[test]
    fn a_line_is_reached_after_more_output_and_a_resize() {
        let mut pane = Terminal::new(Size { cols: 20, rows: 2 }, 6);
        feed(&mut pane, "1\r\n2\r\n3\r\n4\r\n> hit one\r\n> hit two\r\n");
        let number = find(&pane, "hit", 9)[1].number;
        feed(&mut pane, "5\r\n6\r\n7\r\n> hit three\r\n");
        pane.resize(Size { cols: 7, rows: 2 });
        assert_eq!(arrive(&pane, "hit", number), "hit one");
        // A line that no longer has the text leads to the nearest above it that does.
        assert_eq!(arrive(&pane, "hit", number + 3), "hit two");
    }
}
