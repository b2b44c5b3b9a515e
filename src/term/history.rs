//! The lines that have left the screen, packed.
//!
//! Rows that wrapped are joined again as they arrive, so the history has no width: a resize
//! costs it nothing, and whoever reads a line wraps it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use super::cell::{self, Cell};
use super::excerpt::Excerpt;
use super::journal::{self, Progress};
use super::pack::{pack, unpack};

/// A longer line is kept in pieces, so that no single one is slow to unpack or cannot be dropped.
const MAX_LINE_CELLS: u16 = 16_000;
/// The bytes allowed for each line of the limit, on average.
const BYTES_PER_LINE: usize = 1024;
const MIN_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 1 << 30;
/// The bytes that describe a stored line.
const HEAD: usize = 7;

/// A copy, as for a search, shares the lines with it.
#[derive(Debug, Clone, Default)]
pub struct History {
    bytes: Blocks<u8, 16_384>,
    entries: Blocks<Entry, 1024>,
    /// How many bytes were dropped from the front. It wraps around, as [`Entry::start`] does.
    dropped: u32,
    limit: usize,
    scratch: Vec<u8>,
    /// How many lines were dropped from the front.
    first: usize,
    /// Is handed the running command's lines before they are dropped.
    pub excerpt: Option<Excerpt>,
    /// None until it has a journal, and again once it is cleared.
    pub journal: Option<Progress>,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    start: u32,
    cells: u16,
    any_wide: bool,
    continues: bool,
}

/// A place in the text that no change of width moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
pub struct Point {
    pub line: usize,
    /// Cells from the start of the line.
    pub offset: usize,
}

impl Point {
    /// Where the next row starts, if one of this many cells starts here.
    pub fn after(self, cells: usize, continues: bool) -> Self {
        match self.offset + cells {
            offset if continues && offset < usize::from(MAX_LINE_CELLS) => Self { offset, ..self },
            _ => Self { line: self.line + 1, offset: 0 },
        }
    }
}

#[derive(Debug, Clone)]
pub struct Line {
    pub cells: Vec<Cell>,
    /// Whether the text goes on, in the next line or on the screen, with no line break.
    pub continues: bool,
}

impl Line {
    /// The cells of each row at this width. There is always at least one row.
    pub fn wrap(&self, cols: usize) -> Vec<Range<usize>> {
        let mut rows = Vec::new();
        let mut start = 0;
        while self.cells.len() - start > cols {
            let end = start + cols - usize::from(cell::is_spacer(&self.cells[start + cols]));
            rows.push(start..end);
            start = end;
        }
        rows.push(start..self.cells.len());
        rows
    }
}

impl History {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.trim();
    }

    pub fn clear(&mut self) {
        (0..self.len()).for_each(|index| self.let_go(index));
        *self = Self { first: self.first, excerpt: self.excerpt.take(), ..Self::new(self.limit) };
    }

    /// The number of the oldest line, counting those that were dropped.
    pub fn first(&self) -> usize {
        self.first
    }

    /// Counts this many more lines as dropped.
    pub fn renumber(&mut self, by: usize) {
        self.first += by;
    }

    /// Where the next row will start, counted in the same way.
    pub fn end(&self) -> Point {
        let Some(last) = self.entries.last() else { return Point { line: self.first, offset: 0 } };
        Point { line: self.first + self.len() - 1, offset: 0 }
            .after(last.cells.into(), last.continues)
    }

    /// Accounts for the oldest line, which is about to be dropped.
    #[inline]
    fn let_go(&mut self, index: usize) {
        // A line that goes on on the screen keeps its number.
        let open = index + 1 == self.len() && self.end().offset > 0;
        if self.excerpt.as_ref().is_some_and(|excerpt| excerpt.wants(self.first)) {
            let line = self.line(index);
            self.excerpt.iter_mut().for_each(|excerpt| excerpt.take(&line, None, open));
        }
        self.first += usize::from(!open);
    }

    /// Adds a row without enforcing the limit, and returns where it starts.
    pub fn push(&mut self, cells: &[Cell], continues: bool) -> Point {
        self.open_line();
        let line = self.entries.len() - 1;
        let entry = self.entries.last_mut().expect("a line is open");
        let offset = usize::from(entry.cells);
        // An empty row at the end of a wrapped line must still be a row when it is read back.
        let cells = if cells.is_empty() && offset > 0 { &[Cell::default()] } else { cells };
        self.scratch.clear();
        entry.any_wide |= pack(cells, &mut self.scratch);
        entry.cells += cells.len() as u16;
        entry.continues = continues;
        self.bytes.extend(&self.scratch);
        Point { line, offset }
    }

    /// The line that the next row belongs to.
    #[inline]
    fn open_line(&mut self) -> &mut Entry {
        if !self.entries.last().is_some_and(|last| last.continues && last.cells < MAX_LINE_CELLS) {
            let start = self.dropped.wrapping_add(self.bytes.len() as u32);
            self.entries.extend(&[Entry { start, cells: 0, any_wide: false, continues: false }]);
        }
        self.entries.last_mut().expect("a line is open")
    }

    /// Drops the oldest lines that are over the limit.
    pub fn trim(&mut self) {
        let max_bytes = self.limit.saturating_mul(BYTES_PER_LINE).clamp(MIN_BYTES, MAX_BYTES);
        while self.entries.len() > self.limit || self.bytes.len() > max_bytes {
            self.drop_oldest();
        }
    }

    #[inline]
    fn drop_oldest(&mut self) {
        self.let_go(0);
        let length = self.span(0).end;
        self.bytes.drop_first(length);
        self.dropped = self.dropped.wrapping_add(length as u32);
        self.entries.drop_first(1);
    }

    /// Ends the last line, because what followed it on the screen is gone.
    pub fn end_line(&mut self) {
        if let Some(last) = self.entries.last_mut() {
            last.continues = false;
        }
    }

    pub fn pop(&mut self) -> Option<Line> {
        let last = self.len().checked_sub(1)?;
        let line = self.line(last);
        self.drop_from(self.first + last);
        Some(line)
    }

    /// Removes the line with this number, and all after it.
    pub fn drop_from(&mut self, number: usize) {
        let index = number.saturating_sub(self.first);
        self.bytes.truncate(self.start(index));
        self.entries.truncate(index);
        self.journal.iter_mut().for_each(|journal| journal.line = journal.line.min(number));
    }

    pub fn line(&self, index: usize) -> Line {
        let mut bytes = Vec::with_capacity(self.span(index).len());
        self.write_packed(self.span(index), &mut bytes);
        let cells = unpack(bytes.into_iter());
        Line { cells, continues: self.entries[index].continues }
    }

    /// Whether a line's packed bytes have these ASCII characters in this order, in any case. That
    /// is quick to tell, and true of every line whose text has them.
    pub fn may_hold(&self, index: usize, characters: &[u8]) -> bool {
        let mut bytes = self.bytes.slices(self.span(index)).flatten();
        characters.iter().all(|wanted| bytes.any(|byte| byte.eq_ignore_ascii_case(wanted)))
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> {
        (0..self.len()).map(|index| self.line(index))
    }

    /// How many rows a line takes at this width.
    pub fn height(&self, index: usize, cols: usize) -> usize {
        let entry = self.entries[index];
        match usize::from(entry.cells) {
            cells if cells <= cols => 1,
            _ if entry.any_wide => self.line(index).wrap(cols).len(),
            cells => cells.div_ceil(cols),
        }
    }

    fn write_packed(&self, span: Range<usize>, out: &mut Vec<u8>) {
        self.bytes.slices(span).for_each(|bytes| out.extend_from_slice(bytes));
    }

    fn span(&self, index: usize) -> Range<usize> {
        self.start(index)..self.start(index + 1)
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        let start = |entry: &Entry| entry.start.wrapping_sub(self.dropped) as usize;
        self.entries.get(index).map_or(self.bytes.len(), start)
    }
}

/// Lines in their stored form. They go by number here, not by index.
impl History {
    /// The oldest line from which on the text takes at most this many bytes.
    pub fn first_within(&self, bytes: usize) -> usize {
        let excess = self.bytes.len().saturating_sub(bytes);
        self.first + (0..self.len()).take_while(|index| self.start(*index) < excess).count()
    }

    /// How many bytes the lines from this one on take when written.
    pub fn size_from(&self, number: usize) -> usize {
        let index = number - self.first;
        self.bytes.len() - self.start(index) + HEAD * (self.len() - index)
    }

    /// Writes a `u64` count; for each line its bytes as a `u32`, its cells as a `u16`, and a byte
    /// with 1 if any is wide and 2 if it continues; and then the packed cells of them all.
    pub fn write_lines(&self, from: usize, out: &mut Vec<u8>) {
        let from = from - self.first;
        out.extend(((self.len() - from) as u64).to_le_bytes());
        for (entry, index) in self.entries.slices(from..self.len()).flatten().zip(from..) {
            let [a, b, c, d] = (self.span(index).len() as u32).to_le_bytes();
            let ([e, f], wide) = (entry.cells.to_le_bytes(), u8::from(entry.any_wide));
            out.extend_from_slice(&[a, b, c, d, e, f, wide | u8::from(entry.continues) << 1]);
        }
        self.write_packed(self.start(from)..self.bytes.len(), out);
    }

    /// Adds what [`Self::write_lines`] wrote, without enforcing the limit.
    pub fn read_lines(&mut self, input: &mut &[u8]) -> Option<()> {
        let count = journal::number(input)?;
        let heads = input.split_off(..count.checked_mul(HEAD)?)?;
        for &[a, b, c, d, e, f, flags] in heads.as_chunks::<HEAD>().0 {
            let bytes = input.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)?;
            let entry = self.open_line();
            entry.cells = entry.cells.checked_add(u16::from_le_bytes([e, f]))?;
            entry.any_wide |= flags & 1 != 0;
            entry.continues = flags & 2 != 0;
            self.bytes.extend(bytes);
        }
        Some(())
    }

    /// Removes the lines before the one with this number.
    pub fn drop_before(&mut self, number: usize) {
        while self.first < number && self.len() > 0 {
            self.drop_oldest();
        }
        self.first = self.first.max(number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(c: char, cols: usize) -> Vec<Cell> {
        vec![Cell { c, ..Cell::default() }; cols]
    }

    #[test]
    fn plain_text_takes_little_more_than_its_bytes() {
        let mut history = History::new(10_000);
        for _ in 0..12_000 {
            history.push(&row('x', 80), false);
            history.trim();
        }
        assert_eq!(history.len(), 10_000);
        let held = history.bytes.len() + history.entries.len() * size_of::<Entry>();
        assert!(held < 1_150_000, "{held} bytes");
    }

    #[test]
    fn a_line_without_end_is_bounded() {
        let mut history = History::new(1000);
        for _ in 0..1000 {
            history.push(&row('€', 1000), true);
            history.trim();
        }
        assert!((MIN_BYTES / 2..=MIN_BYTES).contains(&history.bytes.len()));
    }

    #[test]
    fn offsets_may_wrap_around() {
        let mut history = History { dropped: u32::MAX - 10, ..History::new(2) };
        for c in 'a'..='d' {
            history.push(&row(c, 4), false);
            history.trim();
        }
        let text: Vec<String> = history.lines().map(|l| cell::text(&l.cells).collect()).collect();
        assert_eq!(text, ["cccc", "dddd"]);
    }
}
