//! Moving the cursor, scrolling and erasing.

use std::ops::Range;

use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::vte::ansi::{Handler, LineClearMode};

use super::{RowState, Screen, used_rows};
use crate::term::cell::{self, BACKGROUND, Cell, TAB, TAB_REST};

impl Screen {
    /// The rows that the cursor can be sent to.
    pub fn addressable(&self) -> Range<usize> {
        if self.origin { self.margins() } else { 0..self.rows() }
    }

    pub fn go_to(&mut self, row: usize, col: usize) {
        let rows = self.addressable();
        self.term.goto((rows.start + row).min(rows.end - 1) as i32, col);
    }

    pub fn go_to_col(&mut self, col: usize) {
        let col = col.min(self.cols() - 1);
        let cursor = self.cursor_mut();
        cursor.point.column = Column(col);
        cursor.input_needs_wrap = false;
    }

    pub fn move_up(&mut self, count: usize) {
        let (row, col) = self.position();
        let top = if row >= self.margins.start { self.margins.start } else { 0 };
        self.term.goto(row.saturating_sub(count).max(top) as i32, col);
    }

    pub fn move_down(&mut self, count: usize) {
        let (row, col) = self.position();
        let end = if row < self.margins.end { self.margins.end } else { self.rows() };
        self.term.goto((row + count).min(end - 1) as i32, col);
    }

    /// HT. If the cells that it passes are blank, they remember it for whoever copies them.
    pub fn tab(&mut self) {
        let (row, start) = self.position();
        self.tab_forward(1);
        let (_, end) = self.position();
        if start < end && self.row(row)[start..end].iter().all(cell::is_blank) {
            self.cut_at(row, start);
            self.cut_at(row, end);
            let cells = self.cells_mut(row, start..end);
            cells.iter_mut().for_each(|cell| cell.c = TAB_REST);
            cells[0].c = TAB;
        }
    }

    pub fn tab_forward(&mut self, count: usize) {
        let (_, col) = self.position();
        let stop = (col + 1..self.cols()).filter(|&col| self.tabs[col]).nth(count - 1);
        let stop = stop.unwrap_or(self.cols() - 1);
        self.work += stop - col;
        // In the last column a tab does nothing, not even cancel a pending wrap.
        self.cursor_mut().point.column = Column(stop);
    }

    pub fn tab_backward(&mut self, count: usize) {
        let (_, col) = self.position();
        let stop = (0..col).rev().filter(|&col| self.tabs[col]).nth(count - 1);
        self.work += col;
        self.go_to_col(stop.unwrap_or(0));
    }

    /// Sets the scrolling region and homes the cursor. Less than two rows is no region.
    pub fn set_margins(&mut self, rows: Range<usize>) {
        let rows = rows.start..rows.end.min(self.rows());
        if rows.len() >= 2 {
            self.term.set_scrolling_region(rows.start + 1, Some(rows.end));
            self.margins = rows;
            self.go_to(0, 0);
        }
    }

    pub fn line_feed(&mut self) {
        let (row, _) = self.position();
        if row + 1 == self.margins.end {
            self.scroll_up(1);
        } else if row + 1 < self.rows() {
            self.cursor_mut().point.line += 1;
        }
        self.cursor_mut().input_needs_wrap = false;
    }

    pub fn reverse_line_feed(&mut self) {
        if self.position().0 == self.margins.start {
            self.scroll_down(1);
        } else {
            self.move_up(1);
        }
    }

    pub fn scroll_up(&mut self, count: usize) {
        let count = count.min(self.margins.len());
        if self.margins.start == 0 {
            self.remember(count);
        }
        self.term.scroll_up(count);
        let erased = self.grid().cursor.template.bg == BACKGROUND;
        if self.margins.len() < self.rows() || !erased || self.hidden.is_some() {
            return self.rewrote(self.margins(), count);
        }
        self.generation += 1;
        self.all_changed = self.generation;
        for _ in 0..count {
            self.states.pop_front();
            self.states.push_back(RowState { changed: 0, reach: 0 });
        }
    }

    pub fn scroll_down(&mut self, count: usize) {
        self.term.scroll_down(count);
        self.displaced(self.margins(), count);
    }

    pub fn insert_lines(&mut self, count: usize) {
        let (row, _) = self.position();
        if self.margins.contains(&row) {
            self.term.insert_blank_lines(count);
            self.displaced(row..self.margins.end, count);
            self.go_to_col(0);
        }
    }

    pub fn delete_lines(&mut self, count: usize) {
        let (row, _) = self.position();
        if self.margins.contains(&row) {
            self.term.delete_lines(count.min(self.margins.end - row));
            self.displaced(row..self.margins.end, count);
            self.go_to_col(0);
        }
    }

    pub fn insert_blanks(&mut self, count: usize) {
        let (row, col, count) = self.begin_edit(count);
        self.cut_at(row, self.cols() - count);
        self.cut_at(row, col);
        self.term.insert_blank(count);
    }

    pub fn delete_chars(&mut self, count: usize) {
        let (row, col, count) = self.begin_edit(count);
        self.cut_at(row, col);
        self.cut_at(row, col + count);
        self.term.delete_chars(count);
    }

    pub fn erase_chars(&mut self, count: usize) {
        let (row, col, count) = self.begin_edit(count);
        self.cut_at(row, col);
        self.cut_at(row, col + count);
        self.term.erase_chars(count);
    }

    /// EL: 0 erases to the right, 1 to the left, 2 the whole row.
    pub fn erase_line(&mut self, part: u16) {
        let (row, col) = self.position();
        let (mode, cut) = match part {
            // The cursor is past the last character, so there is nothing to its right.
            0 if self.grid().cursor.input_needs_wrap => return,
            0 => (LineClearMode::Right, col),
            1 => (LineClearMode::Left, col + 1),
            2 => (LineClearMode::All, 0),
            _ => return,
        };
        self.cut_at(row, cut);
        if part != 1 && self.grid().cursor.template.bg == BACKGROUND {
            return self.erase_written(row, cut);
        }
        self.term.clear_line(mode);
        self.rewrote(row..row + 1, 1);
    }

    /// Erases a row from `col` on, and spares the cells that are blank already.
    fn erase_written(&mut self, row: usize, col: usize) {
        let reach = self.states[row].reach;
        if col < reach {
            self.cells_mut(row, col..reach).fill_with(Cell::default);
            self.states[row].reach = col;
            self.work += 2 * (reach - col);
        }
    }

    /// ED: 0 erases below, 1 above, 2 the whole screen, 3 the history.
    pub fn erase_display(&mut self, part: u16) {
        let (row, col) = self.position();
        let rows = match part {
            0 if col == 0 => row..self.rows(),
            0 | 1 => {
                self.erase_line(part);
                if part == 0 { row + 1..self.rows() } else { 0..row }
            }
            2 => {
                if self.hidden.is_none() {
                    self.remember(used_rows(self.grid()));
                }
                0..self.rows()
            }
            3 => return self.history.clear(),
            _ => return,
        };
        if !rows.is_empty() {
            self.term.grid_mut().reset_region(Line::from(rows.start)..Line::from(rows.end));
            self.displaced(rows.clone(), rows.len());
        }
    }

    /// DECALN: fills the screen with `E`.
    pub fn fill_with_pattern(&mut self) {
        self.term.decaln();
        self.displaced(0..self.rows(), self.rows());
        self.set_margins(0..self.rows());
    }

    /// The cursor's row and column, and `count` cut down to the cells from there on.
    fn begin_edit(&mut self, count: usize) -> (usize, usize, usize) {
        let (row, col) = self.position();
        self.rewrote(row..row + 1, 1);
        self.cursor_mut().input_needs_wrap = false;
        (row, col, count.min(self.cols() - col))
    }

    /// Packs the top rows of the main screen, which are about to leave it.
    fn remember(&mut self, count: usize) {
        if self.hidden.is_some() {
            return;
        }
        for row in 0..count {
            let reach = self.states[row].reach;
            let (cells, continues) = cell::content(&self.term.grid()[Line::from(row)][..][..reach]);
            self.history.push(cells, continues);
            self.work += 50 + 4 * reach;
        }
        self.history.trim();
    }

    /// Records that `rows` changed, and charges for erasing `erased` of them.
    fn rewrote(&mut self, rows: Range<usize>, erased: usize) {
        self.work += 2 * erased.min(rows.len()) * self.cols();
        self.touch(rows);
    }

    /// Like [`Self::rewrote`], where the rows no longer follow on from the history.
    fn displaced(&mut self, rows: Range<usize>, erased: usize) {
        if rows.start == 0 && self.hidden.is_none() {
            self.history.end_line();
        }
        self.rewrote(rows, erased);
    }
}
