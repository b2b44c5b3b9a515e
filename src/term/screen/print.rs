//! Writing characters into cells.

use alacritty_terminal::index::Column;
use alacritty_terminal::vte::ansi::StandardCharset;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Screen;
use crate::term::cell::{self, Cell, Flags, MAX_MARKS};
use crate::term::inert;

const MAX_REPEAT: usize = 4096;
const JOINER: char = '\u{200d}';
const EMOJI_SELECTOR: char = '\u{fe0f}';
/// It is dropped, and only keeps the next character out of the cell before.
pub const SEPARATOR: char = '\u{2069}';

#[inline]
fn is_skin_tone(c: char) -> bool {
    matches!(c, '\u{1f3fb}'..='\u{1f3ff}')
}

/// Whether `c`, printed after `last`, may become part of an emoji before the cursor.
#[inline]
pub fn may_join(last: Option<char>, c: char) -> bool {
    let flag_letter = matches!(c, '\u{1f1e6}'..='\u{1f1ff}');
    // Indic letters also follow a joiner, and keep cells of their own.
    let joined_symbol = last == Some(JOINER) && c >= '\u{2190}';
    (is_skin_tone(c) || flag_letter || joined_symbol) && last != Some(SEPARATOR)
}

/// Whether `c` is one of the common kana, Han characters and Hangul syllables, which all take two cells.
#[inline]
fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{4e00}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{3041}'..='\u{3096}' | '\u{30a1}'..='\u{30ff}')
}

/// Makes `cell` the character `c` in the style of `pen`.
#[inline(always)]
fn write(cell: &mut Cell, c: char, pen: &Cell) {
    (cell.c, cell.fg, cell.bg, cell.flags) = (c, pen.fg, pen.bg, pen.flags);
    if cell.extra.is_some() || pen.extra.is_some() {
        cell.extra = pen.extra.clone();
    }
}

impl Screen {
    /// Prints a run of printable ASCII, a row at a time.
    pub fn print_ascii(&mut self, mut text: &[u8]) {
        if self.insert || self.grid().cursor.charsets[self.charset] != StandardCharset::Ascii {
            return text.iter().for_each(|&byte| self.print(byte.into()));
        }
        self.last = text.last().map(|&byte| byte.into());
        self.work += 20 + 2 * text.len();
        let pen = self.grid().cursor.template.clone();
        while !text.is_empty() {
            if self.grid().cursor.input_needs_wrap && self.autowrap {
                self.wrap();
            }
            let (run, rest) = text.split_at(text.len().min(self.cols() - self.position().1));
            for (cell, &byte) in self.claim(run.len()).iter_mut().zip(run) {
                write(cell, byte.into(), &pen);
            }
            text = rest;
        }
    }

    /// Prints text with no ASCII in it. Ideographs that fit in the row are printed together.
    pub fn print_text(&mut self, mut text: &str) {
        let mut wide = self.grid().cursor.template.clone();
        wide.flags.insert(Flags::WIDE_CHAR);
        let spacer = cell::spacer_for(&wide);
        while let Some(first) = text.chars().next() {
            let is_usual = is_ideograph(first)
                && !may_join(self.last, first)
                && !self.insert
                && !self.grid().cursor.input_needs_wrap;
            let room = if is_usual { (self.cols() - self.position().1) / 2 } else { 0 };
            let count = text.chars().take(room).take_while(|&c| is_ideograph(c)).count();
            if count == 0 {
                self.print(first);
                text = &text[first.len_utf8()..];
                continue;
            }
            let mut rest = text.chars();
            let mut last = first;
            for ([left, right], c) in
                self.claim(2 * count).as_chunks_mut().0.iter_mut().zip(&mut rest)
            {
                write(left, c, &wide);
                write(right, ' ', &spacer);
                last = c;
            }
            (self.last, text) = (Some(last), rest.as_str());
            self.work += 20 + 5 * count;
        }
    }

    pub fn print(&mut self, c: char) {
        let c = self.grid().cursor.charsets[self.charset].map(c);
        let Some(width) = c.width() else { return };
        self.work += 25;
        let last = self.last.replace(c);
        if width == 0 {
            self.combine(c, |cluster| c == EMOJI_SELECTOR && cluster.width() == 2);
            return;
        }
        if may_join(last, c) && self.continues_emoji(c) {
            return self.combine(c, |_| true);
        }
        let cell = Cell { c, ..self.grid().cursor.template.clone() };
        self.place(cell, width.min(2), self.insert);
    }

    /// REP: prints the last character again.
    pub fn repeat(&mut self, count: usize) {
        if let Some(c) = self.last {
            (0..count.min(MAX_REPEAT)).for_each(|_| self.print(c));
        }
    }

    fn place(&mut self, mut cell: Cell, width: usize, insert: bool) {
        let fits = self.position().1 + width <= self.cols();
        if self.autowrap && self.grid().cursor.input_needs_wrap {
            self.wrap();
        } else if self.autowrap && !fits {
            self.claim(1)[0] = Cell { flags: Flags::LEADING_WIDE_CHAR_SPACER, ..Cell::default() };
            self.wrap();
        } else if !fits {
            return;
        }
        if insert {
            self.insert_blanks(width);
        }
        let cells = self.claim(width);
        if width == 2 {
            cell.flags.insert(Flags::WIDE_CHAR);
            cells[1] = cell::spacer_for(&cell);
        }
        cells[0] = cell;
    }

    /// Moves the cursor over cells of its row, and returns them to be written.
    #[inline]
    fn claim(&mut self, count: usize) -> &mut [Cell] {
        let (row, col) = self.position();
        let (end, cols) = (col + count, self.cols());
        self.cut_at(row, col);
        self.cut_at(row, end);
        let cursor = self.cursor_mut();
        cursor.point.column = Column(end.min(cols - 1));
        cursor.input_needs_wrap = end == cols;
        self.cells_mut(row, col..end)
    }

    fn wrap(&mut self) {
        let (row, cols) = (self.position().0, self.cols());
        self.cells_mut(row, cols - 1..cols)[0].flags.insert(Flags::WRAPLINE);
        self.line_feed();
        self.go_to_col(0);
    }

    /// The row and column of the character before the cursor.
    fn previous(&self) -> Option<(usize, usize)> {
        let (row, col) = self.position();
        let col = if self.grid().cursor.input_needs_wrap { col } else { col.checked_sub(1)? };
        Some((row, col.saturating_sub(cell::is_spacer(&self.row(row)[col]).into())))
    }

    fn continues_emoji(&self, c: char) -> bool {
        let skin_tone = is_skin_tone(c);
        self.previous().is_some_and(|(row, col)| {
            let cluster: String = cell::chars(&self.row(row)[col]).chain([c]).collect();
            // A skin tone forms a grapheme with anything, but an emoji only with a person.
            cluster.graphemes(true).nth(1).is_none() && (!skin_tone || cluster.width() <= 2)
                || skin_tone && cluster.contains(JOINER)
        })
    }

    /// Adds `c` to the character before the cursor, which takes a second cell if `widens`.
    fn combine(&mut self, c: char, widens: impl Fn(&str) -> bool) {
        let Some((row, col)) = self.previous() else { return };
        if matches!(self.row(row)[col].c, cell::TAB | cell::TAB_REST) {
            self.expand_tab(row, col);
        }
        let mut cell = self.row(row)[col].clone();
        // An override would reach past the pane, to the end of the row on the user's terminal.
        if cell::marks(&cell).len() >= MAX_MARKS || inert::reorders(c) {
            return;
        }
        self.work += 200;
        cell.push_zerowidth(c);
        cell.flags.remove(Flags::LEADING_WIDE_CHAR_SPACER);
        if !cell::is_wide(&cell) && widens(&cell::chars(&cell).collect::<String>()) {
            cell.flags.remove(Flags::WRAPLINE);
            self.go_to_col(col);
            self.place(cell, 2, false);
        } else {
            self.cells_mut(row, col..col + 1)[0] = cell;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ideograph_takes_two_cells() {
        let narrow = (char::MIN..=char::MAX).find(|&c| is_ideograph(c) && c.width() != Some(2));
        assert_eq!(narrow, None);
    }
}
