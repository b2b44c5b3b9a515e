//! The lines that have left the screen, packed.
//!
//! Rows that wrapped are joined again as they arrive, so the history has no width: a resize
//! costs it nothing, and whoever reads a line wraps it.

use std::collections::VecDeque;
use std::ops::Range;

use super::cell::{self, Cell};
use super::excerpt::Excerpt;
use super::pack::{pack, unpack};

/// A longer line is kept in pieces, so that no single one is slow to unpack or cannot be dropped.
const MAX_LINE_CELLS: u16 = 16_000;
/// The bytes allowed for each line of the limit, on average.
const BYTES_PER_LINE: usize = 1024;
const MIN_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, Default)]
pub struct History {
    bytes: VecDeque<u8>,
    entries: VecDeque<Entry>,
    /// How many bytes were dropped from the front. It wraps around, as [`Entry::start`] does.
    dropped: u32,
    limit: usize,
    scratch: Vec<u8>,
    /// How many lines were dropped from the front.
    first: usize,
    /// Is handed the running command's lines before they are dropped.
    pub excerpt: Option<Excerpt>,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    start: u32,
    cells: u16,
    any_wide: bool,
    continues: bool,
}

/// A place in the text that no change of width moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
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

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.trim();
        self.bytes.shrink_to_fit();
        self.entries.shrink_to_fit();
    }

    pub fn clear(&mut self) {
        (0..self.len()).for_each(|index| self.let_go(index));
        *self = Self { first: self.first, excerpt: self.excerpt.take(), ..Self::new(self.limit) };
    }

    /// The number of the oldest line, counting those that were dropped.
    pub fn first(&self) -> usize {
        self.first
    }

    /// Where the next row will start, counted in the same way.
    pub fn end(&self) -> Point {
        let Some(last) = self.entries.back() else { return Point { line: self.first, offset: 0 } };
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
        if !self.entries.back().is_some_and(|last| last.continues && last.cells < MAX_LINE_CELLS) {
            let start = self.dropped.wrapping_add(self.bytes.len() as u32);
            reserve(&mut self.entries, 1);
            self.entries.push_back(Entry { start, cells: 0, any_wide: false, continues });
        }
        let line = self.entries.len() - 1;
        let entry = &mut self.entries[line];
        let offset = usize::from(entry.cells);
        // An empty row at the end of a wrapped line must still be a row when it is read back.
        let cells = if cells.is_empty() && offset > 0 { &[Cell::default()] } else { cells };
        self.scratch.clear();
        entry.any_wide |= pack(cells, &mut self.scratch);
        entry.cells += cells.len() as u16;
        entry.continues = continues;
        reserve(&mut self.bytes, self.scratch.len());
        self.bytes.extend(&self.scratch);
        Point { line, offset }
    }

    /// Drops the oldest lines that are over the limit.
    pub fn trim(&mut self) {
        let max_bytes = self.limit.saturating_mul(BYTES_PER_LINE).clamp(MIN_BYTES, MAX_BYTES);
        while self.entries.len() > self.limit || self.bytes.len() > max_bytes {
            self.let_go(0);
            let length = self.span(0).end;
            self.bytes.drain(..length);
            self.dropped = self.dropped.wrapping_add(length as u32);
            self.entries.pop_front();
        }
    }

    /// Ends the last line, because what followed it on the screen is gone.
    pub fn end_line(&mut self) {
        if let Some(last) = self.entries.back_mut() {
            last.continues = false;
        }
    }

    pub fn pop(&mut self) -> Option<Line> {
        let last = self.len().checked_sub(1)?;
        let line = self.line(last);
        self.bytes.truncate(self.span(last).start);
        self.entries.pop_back();
        Some(line)
    }

    pub fn line(&self, index: usize) -> Line {
        let cells = unpack(self.bytes.range(self.span(index)).copied());
        Line { cells, continues: self.entries[index].continues }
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

    fn span(&self, index: usize) -> Range<usize> {
        let start = |entry: &Entry| entry.start.wrapping_sub(self.dropped) as usize;
        start(&self.entries[index])..self.entries.get(index + 1).map_or(self.bytes.len(), start)
    }
}

/// Grows a ring by a quarter. A ring touches all its memory, so doubling would waste real pages.
fn reserve<T>(ring: &mut VecDeque<T>, more: usize) {
    if ring.capacity() - ring.len() < more {
        ring.reserve_exact(more + ring.len() / 4 + 64);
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
        let held = history.bytes.capacity() + history.entries.capacity() * size_of::<Entry>();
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
