//! The text that copy mode moves in, wrapped to the pane's width.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::effort::Effort;
use crate::term::cell::{self, Cell};
use crate::term::history::{History, Point};

/// A clone shares the lines.
#[derive(Debug, Clone)]
pub struct Text {
    lines: Arc<History>,
    pub effort: Effort,
    cols: usize,
    /// The first row of each line, then the number of rows.
    first_rows: Arc<Vec<usize>>,
    /// The line last unpacked, since most calls are about the same line as the one before.
    recent: RefCell<Option<(usize, Arc<Wrapped>)>>,
}

#[derive(Debug)]
pub struct Wrapped {
    pub cells: Vec<Cell>,
    pub rows: Vec<Range<usize>>,
    pub continues: bool,
    /// The number of cells before the spaces at the end.
    pub length: usize,
}

impl Wrapped {
    /// The offset of the character that covers `offset`.
    pub fn character_at(&self, offset: usize) -> usize {
        offset - usize::from(self.cells.get(offset).is_some_and(cell::is_spacer))
    }

    /// The offset just after the character at `offset`.
    pub fn after(&self, offset: usize) -> usize {
        offset + 1 + usize::from(self.cells.get(offset).is_some_and(cell::is_wide))
    }

    /// The offset of the last character.
    pub fn last(&self) -> usize {
        self.character_at(self.length.saturating_sub(1))
    }

    /// Those of these cells that it has, from the start of a character.
    pub fn part(&self, cells: Range<usize>) -> &[Cell] {
        let end = cells.end.min(self.cells.len());
        &self.cells[self.character_at(cells.start).min(end)..end]
    }

    pub fn text(&self, cells: Range<usize>) -> impl Iterator<Item = char> {
        cell::text(self.part(cells))
    }
}

impl Text {
    pub fn new(lines: History, cols: usize) -> Self {
        let mut text = Self {
            lines: Arc::new(lines),
            effort: Effort::Unlimited,
            cols,
            first_rows: Arc::default(),
            recent: RefCell::default(),
        };
        text.wrap(cols);
        text
    }

    pub fn wrap(&mut self, cols: usize) {
        self.cols = cols;
        self.recent.take();
        let mut first_rows = vec![0];
        for line in 0..self.lines.len() {
            first_rows.push(first_rows[line] + self.lines.height(line, cols));
        }
        self.first_rows = Arc::new(first_rows);
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    pub fn row_count(&self) -> usize {
        self.first_rows[self.lines.len()]
    }

    pub fn line(&self, index: usize) -> Arc<Wrapped> {
        let mut recent = self.recent.borrow_mut();
        recent.take_if(|(held, _)| *held != index);
        let (_, line) = recent.get_or_insert_with(|| {
            let line = self.lines.line(index);
            self.effort.spend(line.cells.len());
            let is_text = |cell: &Cell| cell::glyph(cell) != ' ' || cell::is_spacer(cell);
            let length = line.cells.iter().rposition(is_text).map_or(0, |last| last + 1);
            let (rows, continues) = (line.wrap(self.cols), line.continues);
            (index, Arc::new(Wrapped { cells: line.cells, rows, continues, length }))
        });
        Arc::clone(line)
    }

    /// The numbers of lines or rows, for as long as the effort lasts.
    pub fn within_effort(
        &self,
        numbers: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = usize> {
        numbers.take_while(|_| !self.effort.is_spent())
    }

    /// The line that a row belongs to, and the row's cells in it.
    pub fn row(&self, row: usize) -> (usize, Range<usize>) {
        let row = row.min(self.row_count() - 1);
        let line = self.first_rows.partition_point(|&first| first <= row) - 1;
        (line, self.line(line).rows[row - self.first_rows[line]].clone())
    }

    /// The point at a row and column, which may be in the blank space after a line.
    pub fn point_at(&self, row: usize, col: usize) -> Point {
        let (index, cells) = self.row(row);
        let line = self.line(index);
        let width = if cells.end < line.cells.len() { cells.len() } else { self.cols };
        Point { line: index, offset: line.character_at(cells.start + col.min(width - 1)) }
    }

    /// The row and column of a point.
    pub fn locate(&self, point: Point) -> (usize, usize) {
        let line = self.line(point.line);
        let row = line.rows.partition_point(|cells| cells.start <= point.offset) - 1;
        let col = (point.offset - line.rows[row].start).min(self.cols - 1);
        (self.first_rows[point.line] + row, col)
    }

    /// The character at a point. Past the end of a line there are spaces.
    pub fn char_at(&self, point: Point) -> char {
        self.line(point.line).cells.get(point.offset).map_or(' ', cell::glyph)
    }

    pub fn width_at(&self, point: Point) -> usize {
        self.line(point.line).after(point.offset) - point.offset
    }

    /// The next character. The space after a line's text counts as one.
    pub fn next(&self, point: Point) -> Option<Point> {
        let line = self.line(point.line);
        if point.offset < line.length {
            return Some(Point { offset: line.after(point.offset), ..point });
        }
        let goes_on = point.line + 1 < self.line_count() && !self.effort.is_spent();
        goes_on.then_some(Point { line: point.line + 1, offset: 0 })
    }

    pub fn previous(&self, point: Point) -> Option<Point> {
        if point.offset > 0 {
            let line = self.line(point.line);
            let offset = line.character_at((point.offset - 1).min(line.length));
            return Some(Point { offset, ..point });
        }
        let line = point.line.checked_sub(1).filter(|_| !self.effort.is_spent())?;
        Some(Point { line, offset: self.line(line).length })
    }
}
