//! Resizing. The main screen goes into the history and comes back out at the new width.

use std::collections::VecDeque;
use std::ops::Range;

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line};

use super::{Grid, GridCursor, Screen, clamp, new_term, rows_of, used_rows};
use crate::term::Size;
use crate::term::cell::{self, Cell, Flags, WRAPPING};
use crate::term::history::{History, Point};

/// A row at the new width.
struct Row {
    start: Point,
    cells: Vec<Cell>,
    continues: bool,
}

impl Screen {
    pub fn resize(&mut self, size: Size) {
        let size = clamp(size);
        if size == self.size() {
            return;
        }
        let visible = match &mut self.hidden {
            Some(main) => {
                *main = reflow(main, &mut self.history, size);
                crop(self.term.grid(), size)
            }
            None => reflow(self.term.grid(), &mut self.history, size),
        };
        let saved = &self.saved_on_alternate;
        let col = saved.point.column.0.min(size.columns() - 1);
        self.saved_on_alternate = moved(saved, row_of(saved), col, size);
        // `Term::resize` would set a thousand spare rows aside.
        self.term = new_term(size);
        *self.term.grid_mut() = visible;
        self.margins = 0..self.rows();
        self.extend_tabs();
        self.touch_all();
    }

    /// Takes `lines` for its whole text, with the last of them in view and the cursor below.
    pub fn show(&mut self, mut lines: History) {
        let (blank, size) = (Grid::new(1, self.cols(), 0), self.size());
        lines.end_line();
        *self.term.grid_mut() = reflow(&blank, &mut lines, size);
        lines.set_limit(self.history.limit());
        self.history = lines;
        self.touch_all();
    }
}

fn reflow(old: &Grid, history: &mut History, size: Size) -> Grid {
    let (height, cols) = (size.screen_lines(), size.columns());
    let used = used_rows(old).max(row_of(&old.cursor) + 1);
    let mut starts = Vec::with_capacity(used);
    for (index, row) in rows_of(old).take(used).enumerate() {
        let (mut cells, continues) = cell::content(row);
        if index == row_of(&old.cursor) && !continues {
            // Blanks before the cursor are text, such as the space after a prompt.
            cells = &row[..cells.len().max(offset_of(&old.cursor))];
        }
        starts.push(history.push(cells, continues && index + 1 < used));
    }

    // A full screen stays full. One with room to spare, as after `clear`, takes no history back.
    let first_line = if used == old.screen_lines() { 0 } else { starts[0].line };
    let mut rows = VecDeque::new();
    while rows.len() < height
        && history.len() > first_line
        && let Some(line) = history.pop()
    {
        for Range { start, end } in line.wrap(cols).into_iter().rev() {
            rows.push_front(Row {
                start: Point { line: history.len(), offset: start },
                cells: line.cells[start..end].to_vec(),
                continues: line.continues || end < line.cells.len(),
            });
        }
    }
    for row in rows.drain(..rows.len().saturating_sub(height)) {
        history.push(&row.cells, row.continues);
    }

    let mut grid = Grid::new(height, cols, 0);
    for (index, row) in rows.iter().enumerate() {
        let cells = &mut grid[Line::from(index)];
        cells[..Column(row.cells.len())].clone_from_slice(&row.cells);
        if row.continues {
            let flags = if row.cells.len() < cols { WRAPPING } else { Flags::WRAPLINE };
            cells[Column(cols - 1)].flags.insert(flags);
        }
    }
    let follow = |cursor: &GridCursor| {
        let Some(start) = starts.get(row_of(cursor)) else {
            return moved(cursor, rows.len() + row_of(cursor) - used, offset_of(cursor), size);
        };
        let point = Point { offset: start.offset + offset_of(cursor), ..*start };
        match rows.iter().rposition(|row| row.start <= point) {
            Some(row) => moved(cursor, row, point.offset - rows[row].start.offset, size),
            None => moved(cursor, 0, 0, size),
        }
    };
    grid.cursor = follow(&old.cursor);
    grid.saved_cursor = follow(&old.saved_cursor);
    grid
}

/// The alternate screen is only cut or padded, since its program will draw it again.
fn crop(old: &Grid, size: Size) -> Grid {
    let (height, cols) = (size.screen_lines(), size.columns());
    let mut grid = Grid::new(height, cols, 0);
    let skipped = (row_of(&old.cursor) + 1).saturating_sub(height);
    for (index, row) in rows_of(old).skip(skipped).take(height).enumerate() {
        let halved = row.get(cols).is_some_and(cell::is_spacer);
        let kept = row.iter().take(cols - usize::from(halved));
        for (new, old) in grid[Line::from(index)][..].iter_mut().zip(kept) {
            *new = Cell { flags: old.flags.difference(WRAPPING), ..old.clone() };
        }
    }
    let follow = |cursor: &GridCursor| {
        let col = cursor.point.column.0.min(cols - 1);
        moved(cursor, row_of(cursor).saturating_sub(skipped), col, size)
    };
    grid.cursor = follow(&old.cursor);
    grid.saved_cursor = follow(&old.saved_cursor);
    grid
}

fn row_of(cursor: &GridCursor) -> usize {
    cursor.point.line.0 as usize
}

/// How many cells of its row lie before the cursor.
fn offset_of(cursor: &GridCursor) -> usize {
    cursor.point.column.0 + usize::from(cursor.input_needs_wrap)
}

fn moved(cursor: &GridCursor, row: usize, offset: usize, size: Size) -> GridCursor {
    let mut cursor = cursor.clone();
    cursor.point.line = Line::from(row.min(size.screen_lines() - 1));
    cursor.point.column = Column(offset.min(size.columns() - 1));
    cursor.input_needs_wrap = offset == size.columns();
    cursor
}
