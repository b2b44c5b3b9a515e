//! The grid of cells, its cursor and its history.
//!
//! Alacritty's `Term` edits the grid. It is given no history and no second screen, because it
//! keeps both as full cells and lets nobody read the hidden one. This wrapper packs rows as they
//! leave, records which rows changed, and keeps wide characters whole.

mod edit;
mod lines;
mod print;
mod reflow;

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::{self, Dimensions};
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::{Config, Term};
use alacritty_terminal::vte::ansi::{CharsetIndex, Handler};

use super::Size;
use super::cell::{self, Cell};
use super::history::{History, Point};
pub use print::{SEPARATOR, may_join};

pub type Grid = grid::Grid<Cell>;
/// A cursor, with the style and character sets that it writes in.
pub type GridCursor = grid::Cursor<Cell>;

const MAX_SIDE: u16 = 1000;
const TAB_WIDTH: usize = 8;

pub struct Screen {
    term: Term<VoidListener>,
    /// The main screen, while the alternate one is up.
    hidden: Option<Grid>,
    /// The cursor that was saved on the alternate screen, while the main one is up.
    saved_on_alternate: GridCursor,
    pub history: History,
    margins: Range<usize>,
    pub tabs: Vec<bool>,
    pub charset: CharsetIndex,
    pub autowrap: bool,
    pub insert: bool,
    pub origin: bool,
    /// The last character printed, which REP repeats and an emoji may continue.
    pub last: Option<char>,
    states: VecDeque<RowState>,
    generation: u64,
    /// The generation in which every row last changed at once.
    all_changed: u64,
    /// Roughly the nanoseconds spent since this was last cleared.
    pub work: usize,
}

#[derive(Clone, Copy)]
struct RowState {
    changed: u64,
    /// The cells from here on are blank, so packing or erasing a short row need not look at them.
    reach: usize,
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.rows.into()
    }

    fn screen_lines(&self) -> usize {
        self.rows.into()
    }

    fn columns(&self) -> usize {
        self.cols.into()
    }
}

fn clamp(size: Size) -> Size {
    Size { cols: size.cols.clamp(2, MAX_SIDE), rows: size.rows.clamp(1, MAX_SIDE) }
}

fn new_term(size: Size) -> Term<VoidListener> {
    let config = Config { scrolling_history: 0, ..Config::default() };
    let mut term = Term::new(config, &size, VoidListener);
    // Its own alternate screen is never shown, so free it.
    term.swap_alt();
    *term.grid_mut() = Grid::new(1, 1, 0);
    term.swap_alt();
    term
}

/// Every row of a grid, from the top.
pub fn rows_of(grid: &Grid) -> impl DoubleEndedIterator<Item = &[Cell]> + ExactSizeIterator {
    (0..grid.screen_lines()).map(|row| &grid[Line::from(row)][..])
}

/// How many rows there are down to the last that holds anything.
fn used_rows(grid: &Grid) -> usize {
    rows_of(grid).rposition(|row| !cell::content(row).0.is_empty()).map_or(0, |last| last + 1)
}

impl Screen {
    pub fn new(size: Size, history: History) -> Self {
        let size = clamp(size);
        let mut screen = Self {
            term: new_term(size),
            hidden: None,
            saved_on_alternate: GridCursor::default(),
            history,
            margins: 0..size.rows.into(),
            tabs: Vec::new(),
            charset: CharsetIndex::G0,
            autowrap: true,
            insert: false,
            origin: false,
            last: None,
            states: VecDeque::new(),
            generation: 0,
            all_changed: 0,
            work: 0,
        };
        screen.extend_tabs();
        screen.touch_all();
        screen
    }

    pub fn cols(&self) -> usize {
        self.term.columns()
    }

    pub fn rows(&self) -> usize {
        self.term.screen_lines()
    }

    pub fn size(&self) -> Size {
        Size { cols: self.cols() as u16, rows: self.rows() as u16 }
    }

    pub fn grid(&self) -> &Grid {
        self.term.grid()
    }

    /// The main screen, if the alternate one covers it.
    pub fn hidden(&self) -> Option<&Grid> {
        self.hidden.as_ref()
    }

    pub fn row(&self, row: usize) -> &[Cell] {
        &self.grid()[Line::from(row)][..]
    }

    /// The cursor's row and column.
    pub fn position(&self) -> (usize, usize) {
        let point = self.grid().cursor.point;
        (point.line.0 as usize, point.column.0)
    }

    pub fn cursor_mut(&mut self) -> &mut GridCursor {
        &mut self.term.grid_mut().cursor
    }

    pub fn margins(&self) -> Range<usize> {
        self.margins.clone()
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn changed_since(&self, row: usize, generation: u64) -> bool {
        self.all_changed.max(self.states[row].changed) > generation
    }

    /// The history with the visible rows after it, and where each of those rows starts.
    pub fn transcript(&self) -> (History, Vec<Point>) {
        let mut lines = self.history.clone();
        if self.hidden.is_some() {
            lines.end_line();
        }
        let rows = rows_of(self.grid()).map(cell::content);
        let starts = rows.map(|(cells, continues)| lines.push(cells, continues)).collect();
        lines.end_line();
        (lines, starts)
    }

    /// Records a visible change that is in no row, such as the cursor's.
    pub fn advance_generation(&mut self) {
        self.generation += 1;
    }

    pub fn touch_all(&mut self) {
        self.states.resize(self.rows(), RowState { changed: 0, reach: 0 });
        self.touch(0..self.rows());
    }

    fn touch(&mut self, rows: Range<usize>) {
        self.generation += 1;
        self.work += 2 * rows.len();
        let touched = RowState { changed: self.generation, reach: self.cols() };
        self.states.range_mut(rows).for_each(|state| *state = touched);
    }

    /// Cells that are about to be written.
    #[inline]
    fn cells_mut(&mut self, row: usize, cols: Range<usize>) -> &mut [Cell] {
        self.generation += 1;
        let state = &mut self.states[row];
        *state = RowState { changed: self.generation, reach: state.reach.max(cols.end) };
        &mut self.term.grid_mut()[Line::from(row)][Column(cols.start)..Column(cols.end)]
    }

    /// Erases the wide character, if any, that a cut just left of `col` would halve. A tab that
    /// it would go through becomes spaces.
    #[inline]
    fn cut_at(&mut self, row: usize, col: usize) {
        let Some(cell) = self.row(row).get(col) else { return };
        if cell::is_spacer(cell) {
            for half in self.cells_mut(row, col.saturating_sub(1)..col + 1) {
                *half = half.bg.into();
            }
        } else if cell.c == cell::TAB_REST {
            self.expand_tab(row, col);
        }
    }

    /// Makes spaces of the tab that covers `col`.
    #[cold]
    fn expand_tab(&mut self, row: usize, col: usize) {
        let cells = self.row(row);
        let is_joined = |pair: &&[Cell]| cell::share_tab(&pair[0], &pair[1]);
        let before = cells[..=col].windows(2).rev().take_while(is_joined).count();
        let after = cells[col..].windows(2).take_while(is_joined).count();
        self.cells_mut(row, col - before..col + after + 1).iter_mut().for_each(|cell| cell.c = ' ');
    }

    fn extend_tabs(&mut self) {
        let new = self.tabs.len()..self.cols();
        self.tabs.extend(new.map(|col| col % TAB_WIDTH == 0));
    }

    /// The alternate screen as entering it would find it: blank, with the cursor last saved there.
    pub fn blank_alternate(&self) -> Grid {
        let mut alternate = Grid::new(self.rows(), self.cols(), 0);
        alternate.saved_cursor = self.saved_on_alternate.clone();
        alternate
    }

    /// Covers the main screen with a blank one. The cursor stays where it is.
    pub fn enter_alternate(&mut self) {
        if self.hidden.is_none() {
            let mut alternate = self.blank_alternate();
            alternate.cursor = self.grid().cursor.clone();
            self.hidden = Some(mem::replace(self.term.grid_mut(), alternate));
            self.work += 4 * self.rows() * self.cols();
            self.touch_all();
        }
    }

    /// Uncovers the main screen, with the cursor that it had.
    pub fn leave_alternate(&mut self) {
        if let Some(main) = self.hidden.take() {
            self.saved_on_alternate = mem::replace(self.term.grid_mut(), main).saved_cursor;
            self.touch_all();
        }
    }

    /// Makes the alternate screen the main one, whose text goes into the history.
    pub fn adopt_alternate(&mut self) {
        if let Some(main) = self.hidden.take() {
            let alternate = mem::replace(self.term.grid_mut(), main);
            self.touch_all();
            self.erase_display(2);
            self.history.end_line();
            *self.term.grid_mut() = alternate;
            self.touch_all();
        }
    }

    pub fn save_cursor(&mut self) {
        self.term.save_cursor_position();
    }

    pub fn restore_cursor(&mut self) {
        self.term.restore_cursor_position();
        let (rows, (row, _)) = (self.addressable(), self.position());
        self.cursor_mut().point.line = Line::from(row.clamp(rows.start, rows.end - 1));
    }

    /// Resets how text is written, and leaves the text and the cursor's position alone.
    pub fn soft_reset(&mut self) {
        let GridCursor { point, input_needs_wrap, .. } = self.grid().cursor;
        (self.autowrap, self.insert, self.origin) = (true, false, false);
        self.charset = CharsetIndex::G0;
        self.set_margins(0..self.rows());
        *self.cursor_mut() = GridCursor { point, input_needs_wrap, ..GridCursor::default() };
        self.term.grid_mut().saved_cursor = GridCursor::default();
        self.saved_on_alternate = GridCursor::default();
    }

    /// Resets everything but the history, which takes in what was on the main screen.
    pub fn hard_reset(&mut self) {
        self.leave_alternate();
        self.soft_reset();
        self.erase_display(2);
        self.term.goto(0, 0);
        self.tabs.clear();
        self.extend_tabs();
        self.last = None;
    }
}
