//! Writes a terminal's state out as the sequences that would produce it.

use alacritty_terminal::index::Line;
use alacritty_terminal::vte::ansi::{CharsetIndex, StandardCharset};

use super::Emulator;
use super::control::CHARSETS;
use super::osc::color_command;
use crate::term::cell::{self, Cell, Style};
use crate::term::screen::{Grid, GridCursor, SEPARATOR, may_join, rows_of};
use crate::term::sgr::{self, Pen};

/// The private modes that move no cursor and can be set last.
const MODES: [u16; 13] = [1, 7, 25, 66, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 2004, 2031];

impl Emulator {
    pub fn snapshot(&self) -> Vec<u8> {
        let screen = &self.screen;
        let mut out = Script {
            bytes: Vec::new(),
            pen: Pen::PLAIN,
            cols: screen.cols(),
            end: None,
            last: None,
        };
        if screen.hidden().is_none() {
            out.push("\x1b[?47h");
            out.saved_cursor(&screen.blank_alternate());
            out.push("\x1b[H\x1b[?47l");
        }
        for line in screen.history.lines() {
            for row in line.wrap(screen.cols()) {
                out.row(&line.cells[row.clone()], line.continues || row.end < line.cells.len());
            }
        }
        let main = screen.hidden().unwrap_or(screen.grid());
        out.screen(main, &self.kitty[0]);
        if screen.hidden().is_some() {
            out.cursor(main, &main.cursor, 0);
            out.reset_cursor();
            out.push("\x1b[?47h\x1b[H");
            out.screen(screen.grid(), &self.kitty[1]);
        }

        out.push("\x1b[3g");
        for (col, _) in screen.tabs.iter().enumerate().filter(|(_, set)| **set) {
            out.push(&format!("\x1b[{}G\x1bH", col + 1));
        }
        let margins = screen.margins();
        out.push(&format!("\x1b[{};{}r", margins.start + 1, margins.end));
        if screen.origin {
            out.push("\x1b[?6h");
        }
        out.cursor(screen.grid(), &screen.grid().cursor, screen.addressable().start);
        out.push(match screen.charset {
            CharsetIndex::G0 => "",
            CharsetIndex::G1 => "\x0e",
            CharsetIndex::G2 => "\x1bn",
            CharsetIndex::G3 => "\x1bo",
        });

        // Resets come first, because resetting any mouse mode turns the mouse off.
        for (on, action) in [(false, 'l'), (true, 'h')] {
            for mode in MODES.into_iter().filter(|&mode| self.mode(mode) == Some(on)) {
                out.push(&format!("\x1b[?{mode}{action}"));
            }
        }
        for mode in [4, 20].into_iter().filter(|&mode| self.ansi_mode(mode) == Some(true)) {
            out.push(&format!("\x1b[{mode}h"));
        }
        out.push(&format!("\x1b[>4;{}m\x1b[{} q", self.input.modify_other_keys, self.cursor_style));
        for (&slot, color) in &self.colors {
            out.push(&format!("\x1b]{};{color}\x07", color_command(slot)));
        }
        out.push(&format!("\x1b]2;{}\x07", self.title));
        out.bytes
    }
}

struct Script {
    bytes: Vec<u8>,
    pen: Pen,
    cols: usize,
    /// The length of the row just written, and whether its line continues.
    end: Option<(usize, bool)>,
    /// The last character of the cells written.
    last: Option<char>,
}

impl Script {
    fn push(&mut self, text: &str) {
        self.bytes.extend(text.bytes());
    }

    fn cells(&mut self, cells: &[Cell]) {
        for cell in cells.iter().filter(|cell| !cell::is_spacer(cell)) {
            self.pen.set(Style::of(cell), cell.hyperlink(), &mut self.bytes);
            if may_join(self.last, cell.c) {
                sgr::write_char(SEPARATOR, &mut self.bytes);
            }
            sgr::write_text(cell, &mut self.bytes);
            self.last = cell::chars(cell).last();
        }
    }

    /// Writes a row from its first column. A tab is written as spaces, which give it its colour,
    /// and then again with a stop at its end.
    fn cells_with_tabs(&mut self, row: &[Cell]) {
        let mut end = 0;
        for run in row.chunk_by(cell::share_tab) {
            self.cells(run);
            end += run.len();
            if run[0].c == cell::TAB && end < self.cols {
                self.push(&format!("\x1b[3g\x1bH\x1b[{}D\t", run.len()));
            }
        }
    }

    /// Writes a row under the last one, letting the terminal wrap where the line wrapped.
    fn row(&mut self, cells: &[Cell], continues: bool) {
        match self.end.replace((cells.len(), continues)) {
            Some((length, true)) => {
                let gap = self.cols - length;
                let wraps_early = gap == 1 && cells.first().is_some_and(cell::is_wide);
                let padding = if wraps_early { 0 } else { gap + usize::from(cells.is_empty()) };
                self.push(&" ".repeat(padding));
                self.cells_with_tabs(cells);
                self.pen.reset(&mut self.bytes);
                // The new row was filled with the background of the character that wrapped.
                self.push("\x1b[K");
            }
            end => {
                self.push(if end.is_some() { "\r\n" } else { "" });
                self.cells_with_tabs(cells);
                self.pen.reset(&mut self.bytes);
            }
        }
    }

    /// Writes a screen's rows, its saved cursor and its kitty flags.
    fn screen(&mut self, grid: &Grid, kitty: &[u8]) {
        rows_of(grid).map(cell::content).for_each(|(cells, continues)| self.row(cells, continues));
        self.end = None;
        self.saved_cursor(grid);
        kitty.iter().for_each(|flags| self.push(&format!("\x1b[>{flags}u")));
    }

    fn saved_cursor(&mut self, grid: &Grid) {
        self.cursor(grid, &grid.saved_cursor, 0);
        self.push("\x1b7");
        self.reset_cursor();
    }

    /// `top` is the row that the terminal counts from.
    fn cursor(&mut self, grid: &Grid, cursor: &GridCursor, top: usize) {
        let (row, mut col) = (cursor.point.line.0 as usize, cursor.point.column.0);
        let cells = &grid[Line::from(row)][..];
        // Only writing the last character again leaves a wrap pending.
        let rewrite = cursor.input_needs_wrap && !cell::content(cells).1;
        col -= usize::from(rewrite && cell::is_spacer(&cells[col]));
        self.push(&format!("\x1b[{};{}H", row.saturating_sub(top) + 1, col + 1));
        if rewrite {
            self.cells(&cells[col..]);
        }
        self.pen.set(Style::of(&cursor.template), cursor.template.hyperlink(), &mut self.bytes);
        for (designator, index) in CHARSETS {
            if cursor.charsets[index] != StandardCharset::Ascii {
                self.bytes.extend([0x1b, designator, b'0']);
            }
        }
    }

    fn reset_cursor(&mut self) {
        self.pen.reset(&mut self.bytes);
        self.push("\x1b(B\x1b)B\x1b*B\x1b+B");
    }
}
