//! The part of the text that is in sight, the cursor in it, and the selection.

use std::ops::Range;
use std::sync::Arc;

use super::pattern::Pattern;
use super::text::Text;
use crate::term::cell::{self, Cell};
use crate::term::history::Point;
use crate::term::spots::{self, VisibleText};
use crate::term::{Size, Terminal};

#[derive(Debug, Clone)]
pub struct View {
    pub text: Text,
    pub height: usize,
    /// The first row in sight.
    pub top: usize,
    pub cursor: Point,
    /// The column that moving up and down aims for.
    goal: usize,
    pub selection: Option<Selection>,
    pub prompts: Arc<[Point]>,
}

/// Everything from the anchor to the cursor, both included.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    pub anchor: Point,
    pub unit: Unit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Characters,
    Words,
    /// Whole lines. One picked with the mouse has no `newline`, so pasting it runs nothing.
    Lines {
        newline: bool,
    },
    Block,
}

enum Extent {
    /// The first character and the last.
    Span(Point, Point),
    Block {
        rows: Range<usize>,
        cols: Range<usize>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Highlight {
    Found,
    Selected,
}

/// A row to draw, with the columns to highlight. Later highlights go over earlier ones.
#[derive(Default)]
pub struct Row {
    pub cells: Vec<Cell>,
    pub highlights: Vec<(Range<usize>, Highlight)>,
}

impl View {
    pub fn new(terminal: &Terminal) -> Self {
        let screen = terminal.screen();
        let (lines, starts) = screen.transcript();
        let (row, col) = screen.position();
        let text = Text::new(lines, screen.cols());
        let cursor = text.point_at(text.locate(starts[row]).0, col);
        let mut view = Self {
            text,
            height: screen.rows(),
            top: 0,
            cursor,
            goal: col,
            selection: None,
            prompts: terminal.prompts().into(),
        };
        view.top = view.last_top();
        view.reveal_cursor();
        view
    }

    /// Follows a resize of the pane, keeping the same text at the top.
    pub fn fit(&mut self, size: Size) {
        let (cols, height) = (usize::from(size.cols), usize::from(size.rows));
        if (cols, height) == (self.text.cols(), self.height) {
            return;
        }
        let top = (self.top < self.last_top()).then(|| self.text.point_at(self.top, 0));
        self.text.wrap(cols);
        self.height = height;
        self.top = top.map_or(usize::MAX, |top| self.text.locate(top).0).min(self.last_top());
        self.move_to(self.cursor);
    }

    /// The first row in sight when the view is at the bottom.
    pub fn last_top(&self) -> usize {
        self.text.row_count().saturating_sub(self.height)
    }

    pub fn cursor_row(&self) -> usize {
        self.text.locate(self.cursor).0
    }

    pub fn move_to(&mut self, point: Point) {
        self.cursor = point;
        self.goal = self.text.locate(point).1;
        self.reveal_cursor();
    }

    /// Like [`Self::move_to`], but a point out of sight comes to the middle, among its context.
    pub fn leap_to(&mut self, point: Point) {
        let (row, _) = self.text.locate(point);
        if !(self.top..self.top + self.height).contains(&row) {
            self.top = row.saturating_sub(self.height / 2).min(self.last_top());
        }
        self.move_to(point);
    }

    pub fn move_to_row(&mut self, row: usize) {
        self.cursor = self.text.point_at(row, self.goal);
        if !self.selects_block() {
            self.cursor.offset = self.cursor.offset.min(self.end_of_row(row));
        }
        self.reveal_cursor();
    }

    /// Moves the view. The cursor moves only to stay in sight.
    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.last_top());
        let row = self.cursor_row();
        let in_sight = row.clamp(self.top, self.top + self.height - 1);
        if in_sight != row {
            self.move_to_row(in_sight);
        }
    }

    /// Moves the view and the cursor together.
    pub fn page(&mut self, rows: isize) {
        let row = self.cursor_row().saturating_add_signed(rows);
        self.scroll(rows);
        self.move_to_row(row);
    }

    pub fn selects_block(&self) -> bool {
        self.selection.is_some_and(|selection| selection.unit == Unit::Block)
    }

    pub fn selected_text(&self) -> Option<String> {
        let mut text = String::new();
        let end_line = |text: &mut String| {
            cell::trim_spaces(text);
            text.push('\n');
        };
        match self.extent()? {
            Extent::Span(first, last) => {
                for index in self.text.within_effort(first.line..=last.line) {
                    let line = self.text.line(index);
                    let start = if index == first.line { first.offset } else { 0 };
                    let end = if index == last.line { last.offset + 1 } else { usize::MAX };
                    text += &cell::text_with_tabs(line.part(start..end));
                    if index == last.line && end < line.length {
                        text.push('\n');
                    } else if index == last.line || !line.continues {
                        end_line(&mut text);
                    }
                }
            }
            Extent::Block { rows, cols } => {
                for (index, cells) in self.text.within_effort(rows).map(|row| self.text.row(row)) {
                    let end = cells.end.min(cells.start + cols.end);
                    text.extend(self.text.line(index).text(end.min(cells.start + cols.start)..end));
                    end_line(&mut text);
                }
            }
        }
        if self.selection?.unit != (Unit::Lines { newline: true }) {
            text.pop();
        }
        Some(text).filter(|text| !text.is_empty())
    }

    pub fn visible_rows(&self, pattern: &Pattern) -> Vec<Row> {
        let extent = self.extent();
        let rows = self.top..self.text.row_count().min(self.top + self.height);
        let mut found = (usize::MAX, Vec::new());
        let mut links = Vec::new();
        rows.map(|row| {
            let (index, cells) = self.text.row(row);
            let line = self.text.line(index);
            if found.0 != index {
                let matches =
                    if pattern.text.is_empty() { Vec::new() } else { pattern.matches(&line) };
                found = (index, matches);
                links = if line.rows.len() > 1 {
                    spots::links(&Vec::from_iter(&line.cells))
                } else {
                    Vec::new()
                };
            }
            let columns = |span: &Range<usize>| {
                span.start.saturating_sub(cells.start)..span.end.saturating_sub(cells.start)
            };
            let mut highlights: Vec<_> =
                found.1.iter().map(|span| (columns(span), Highlight::Found)).collect();
            let selected = match &extent {
                Some(Extent::Span(first, last)) if (first.line..=last.line).contains(&index) => {
                    let start = if index == first.line { first.offset } else { 0 };
                    let end = if index == last.line { line.after(last.offset) } else { usize::MAX };
                    columns(&(start..end))
                }
                Some(Extent::Block { rows, cols }) if rows.contains(&row) => cols.clone(),
                _ => 0..0,
            };
            highlights.push((selected, Highlight::Selected));
            let mut shown = line.cells[cells.clone()].to_vec();
            spots::add_links(&mut shown, cells.start, &links);
            Row { cells: shown, highlights }
        })
        .collect()
    }

    pub fn visible_text(&self) -> VisibleText {
        let mut visible = VisibleText::default();
        let end = self.text.row_count().min(self.top + self.height);
        while self.top + visible.rows.len() < end {
            let row = self.top + visible.rows.len();
            let (index, first) = self.text.row(row);
            let line = self.text.line(index);
            let rows = &line.rows[line.rows.partition_point(|cells| cells.start < first.start)..];
            visible.add_line(&line.cells, &rows[..rows.len().min(end - row)]);
        }
        visible
    }

    fn extent(&self) -> Option<Extent> {
        let Selection { anchor, unit } = self.selection?;
        let (first, last) = (anchor.min(self.cursor), anchor.max(self.cursor));
        Some(match unit {
            Unit::Characters => Extent::Span(first, last),
            Unit::Words => {
                Extent::Span(self.text.token_edge(first, false), self.text.token_edge(last, true))
            }
            Unit::Lines { .. } => {
                let end = self.text.line(last.line).cells.len() + self.text.cols();
                Extent::Span(Point { offset: 0, ..first }, Point { offset: end, ..last })
            }
            Unit::Block => {
                let ((top, a), (bottom, b)) = (self.text.locate(first), self.text.locate(last));
                let right = (a + self.text.width_at(first)).max(b + self.text.width_at(last));
                Extent::Block { rows: top..bottom + 1, cols: a.min(b)..right }
            }
        })
    }

    /// The furthest offset that the cursor takes on its way through a row.
    fn end_of_row(&self, row: usize) -> usize {
        let (line, cells) = self.text.row(row);
        self.text.line(line).last().max(cells.start)
    }

    fn reveal_cursor(&mut self) {
        let row = self.cursor_row();
        self.top = self.top.clamp((row + 1).saturating_sub(self.height), row);
    }
}
