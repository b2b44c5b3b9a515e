//! Writes the difference between two rows, knowing the state of the terminal that reads it.

use unicode_width::UnicodeWidthChar;

use crate::term::cell::{self, BACKGROUND, Cell, Color, FOREGROUND, Style};
use crate::term::sgr::{self, Pen};
use crate::term::{ColorDepth, Cursor, Palette, Rgb};

/// Up to this many cells are written out, where more would be skipped or erased by a sequence.
const SHORT_RUN: usize = 8;

pub struct Writer {
    pub paint: Option<Palette>,
    depth: ColorDepth,
    pen: Pen,
    /// The last style converted for this terminal, before and after.
    converted: Option<(Style, Style)>,
    /// The row and column of the terminal's cursor. Like the next two, `None` if unknown.
    position: Option<(usize, usize)>,
    visible: Option<bool>,
    shape: Option<u8>,
    color: Option<Rgb>,
}

impl Writer {
    pub fn new(depth: ColorDepth) -> Self {
        Self {
            paint: None,
            depth,
            pen: Pen::PLAIN,
            converted: None,
            position: None,
            visible: None,
            shape: None,
            color: None,
        }
    }

    /// Whether the terminal's cursor is like this already.
    pub fn shows(&self, cursor: Option<Cursor>) -> bool {
        self.visible == Some(cursor.is_some())
            && cursor.is_none_or(|cursor| {
                self.position == Some((cursor.row.into(), cursor.col.into()))
                    && (self.shape, self.color) == (Some(cursor.style), cursor.color)
            })
    }

    pub fn begin(&mut self, changed_rows: usize, out: &mut Vec<u8>) {
        out.extend(b"\x1b[?2026h");
        self.converted = None;
        if self.visible.is_none() {
            out.extend(b"\x1b[0m");
        }
        // A terminal without synchronized frames would show the cursor darting about.
        if changed_rows > 1 {
            self.show_cursor(false, out);
        }
    }

    pub fn end(&mut self, cursor: Option<Cursor>, out: &mut Vec<u8>) {
        self.pen.reset(out);
        if let Some(cursor) = cursor {
            self.move_to(cursor.row.into(), cursor.col.into(), out);
            if self.shape.replace(cursor.style) != Some(cursor.style) {
                csi(cursor.style.into(), " q", out);
            }
            match cursor.color {
                color if color == self.color => {}
                Some(color) => out.extend(format!("\x1b]12;{color}\x07").bytes()),
                None => out.extend(b"\x1b]112\x07"),
            }
            self.color = cursor.color;
        }
        self.show_cursor(cursor.is_some(), out);
        out.extend(b"\x1b[?2026l");
    }

    /// Turns the row that the terminal shows, `front`, into `back`.
    pub fn row(&mut self, row: usize, back: &[Cell], front: &mut [Cell], out: &mut Vec<u8>) {
        // Cells before this may have been overrun, and are written whatever `front` says.
        let mut overrun = 0;
        let mut col = 0;
        while col < back.len() {
            let stale = |col: usize| col < overrun || back[col] != front[col];
            if !stale(col) {
                col += 1;
                continue;
            }
            col -= usize::from(cell::is_spacer(&back[col]));
            self.approach(row, col, back, out);
            let first = &back[col];
            let is_like_first = |cell: &&Cell| cell::is_blank(cell) && cell.bg == first.bg;
            let blanks = back[col..].iter().take_while(is_like_first).count();
            let to_erase = (col..col + blanks).rposition(stale).map_or(0, |last| last + 1);
            let count = if to_erase > SHORT_RUN || blanks > 1 && col + blanks == back.len() {
                self.set_style(Style { bg: first.bg, ..Style::PLAIN }, out);
                if col + blanks == back.len() {
                    out.extend(b"\x1b[K");
                } else {
                    csi(to_erase, "X", out);
                }
                blanks
            } else {
                let width = 1 + usize::from(cell::is_wide(first));
                if let Some(most) = disputed_width(first) {
                    self.disputed_cell(first, width, out);
                    overrun = overrun.max(col + most);
                } else {
                    self.cell(first, out);
                    // With autowrap off the cursor sticks in the last column.
                    self.position = (col + width < back.len()).then_some((row, col + width));
                }
                width
            };
            front[col..col + count].clone_from_slice(&back[col..col + count]);
            col += count;
        }
    }

    /// Brings the cursor to `col`, across a short gap by writing its text again.
    fn approach(&mut self, row: usize, col: usize, cells: &[Cell], out: &mut Vec<u8>) {
        let is_simple =
            |cell: &Cell| cell.c.is_ascii() && cell.extra.is_none() && !cell::is_spacer(cell);
        if let Some((at_row, from)) = self.position
            && at_row == row
            && (from..=from + SHORT_RUN).contains(&col)
            && cells[from..col].iter().all(is_simple)
        {
            cells[from..col].iter().for_each(|cell| self.cell(cell, out));
            self.position = Some((row, col));
        }
        self.move_to(row, col, out);
    }

    fn move_to(&mut self, row: usize, col: usize, out: &mut Vec<u8>) {
        match self.position.replace((row, col)) {
            Some(from) if from == (row, col) => {}
            Some((from, _)) if from == row && col == 0 => out.push(b'\r'),
            Some((from, _)) if from == row => csi(col + 1, "G", out),
            _ => {
                csi(row + 1, ";", out);
                sgr::write_number(col + 1, out);
                out.push(b'H');
            }
        }
    }

    fn cell(&mut self, cell: &Cell, out: &mut Vec<u8>) {
        let style = self.convert(Style::of(cell));
        // A space between two words need not break their style.
        let pen = &self.pen;
        let fits =
            pen.style.bg == style.bg && pen.style.leaves_spaces_blank() && pen.link.is_none();
        if !(fits && cell::is_blank(cell)) {
            self.pen.set(style, cell.hyperlink(), out);
        }
        sgr::write_text(cell, out);
    }

    /// Writes a character that the terminal may make narrower or wider than we do.
    fn disputed_cell(&mut self, cell: &Cell, width: usize, out: &mut Vec<u8>) {
        if width > 1 {
            self.set_style(Style::of(cell), out);
            csi(width, "X", out);
        }
        self.cell(cell, out);
        self.position = None;
    }

    fn set_style(&mut self, style: Style, out: &mut Vec<u8>) {
        let style = self.convert(style);
        self.pen.set(style, None, out);
    }

    fn show_cursor(&mut self, visible: bool, out: &mut Vec<u8>) {
        if self.visible.replace(visible) != Some(visible) {
            out.extend(if visible { b"\x1b[?25h" } else { b"\x1b[?25l" });
        }
    }

    fn convert(&mut self, style: Style) -> Style {
        if let Some((before, after)) = self.converted
            && before == style
        {
            return after;
        }
        let underline = style.underline.filter(|_| self.depth != ColorDepth::Ansi16);
        let after = Style {
            fg: self.convert_color(style.fg),
            bg: self.convert_color(style.bg),
            underline: underline.map(|color| self.convert_color(color)),
            flags: style.flags,
        };
        self.converted = Some((style, after));
        after
    }

    fn convert_color(&self, color: Color) -> Color {
        let color = match (&self.paint, color, cell::slot(color)) {
            (Some(paint), FOREGROUND, _) => paint.foreground.into(),
            (Some(paint), BACKGROUND, _) => paint.background.into(),
            (Some(paint), _, Some(index @ ..16)) => paint.ansi[index].into(),
            _ => color,
        };
        match (self.depth, color) {
            (ColorDepth::True, _) | (_, Color::Named(_)) => color,
            (ColorDepth::Ansi16, Color::Indexed(index)) => {
                cell::ansi(Palette::XTERM.color(index).nearest_16())
            }
            (ColorDepth::Ansi16, Color::Spec(c)) => cell::ansi(Rgb(c.r, c.g, c.b).nearest_16()),
            (_, Color::Spec(c)) => Color::Indexed(Rgb(c.r, c.g, c.b).nearest_256()),
            (_, Color::Indexed(_)) => color,
        }
    }
}

fn csi(number: usize, end: &str, out: &mut Vec<u8>) {
    out.extend(b"\x1b[");
    sgr::write_number(number, out);
    out.extend(end.as_bytes());
}

/// The most columns that any terminal gives this cell, if terminals disagree about it.
fn disputed_width(cell: &Cell) -> Option<usize> {
    let marks = cell::marks(cell);
    let emoji = match cell.c {
        '\u{2300}'..='\u{2bff}' => cell::is_wide(cell),
        c => matches!(c, '\u{1f000}'..='\u{1faff}'),
    };
    let mark_widths = marks.iter().map(|mark| mark.width().unwrap_or(1).max(1));
    (emoji || !marks.is_empty()).then(|| 2 + mark_widths.sum::<usize>())
}
