//! One client's screen: what it should show, what it does show, and the bytes between the two.

#[cfg(test)]
mod tests;
mod wrapped;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{self, Modifier};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::cell::{self, BACKGROUND, BLINK, Cell, Color, FOREGROUND, Flags, WRAPPING};
use super::copy::Highlight;
use super::{ColorDepth, CopyMode, Cursor, Palette, Rgb, Size, Terminal, inert, spots};
use writer::Writer;

const MODIFIERS: [(Modifier, Flags); 9] = [
    (Modifier::BOLD, Flags::BOLD),
    (Modifier::DIM, Flags::DIM),
    (Modifier::ITALIC, Flags::ITALIC),
    (Modifier::UNDERLINED, Flags::UNDERLINE),
    (Modifier::SLOW_BLINK, BLINK),
    (Modifier::RAPID_BLINK, BLINK),
    (Modifier::REVERSED, Flags::INVERSE),
    (Modifier::HIDDEN, Flags::HIDDEN),
    (Modifier::CROSSED_OUT, Flags::STRIKEOUT),
];

/// Cells are drawn here and stay until they are drawn over. A flush sends those that changed.
///
/// The user's terminal must have autowrap off, and nothing else may move its cursor.
pub struct Canvas {
    size: Size,
    back: Vec<Cell>,
    front: Vec<Cell>,
    dirty: Vec<bool>,
    writer: Writer,
}

/// A cell that equals none that can be drawn.
fn unknown() -> Cell {
    Cell { c: '\0', ..Cell::default() }
}

impl Canvas {
    pub fn new(size: Size, depth: ColorDepth) -> Self {
        let (cols, rows) = (usize::from(size.cols), usize::from(size.rows));
        Self {
            size,
            back: vec![Cell::default(); cols * rows],
            front: vec![unknown(); cols * rows],
            dirty: vec![true; rows],
            writer: Writer::new(depth),
        }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// With a palette, the default and ANSI colours are drawn as its colours, whatever those of
    /// the user's terminal are. Without one they are passed through.
    pub fn set_paint(&mut self, paint: Option<Palette>) {
        if self.writer.paint != paint {
            self.writer.paint = paint;
            self.front.fill(unknown());
            self.dirty.fill(true);
        }
    }

    /// Copies `area` of a buffer to the same place here.
    pub fn draw_buffer(&mut self, buffer: &Buffer, area: Rect) {
        let area = self.clip(area.intersection(buffer.area));
        for y in area.top()..area.bottom() {
            let mut cells = self.row_mut(area, y).iter_mut().zip(area.left()..);
            while let Some((cell, x)) = cells.next() {
                *cell = convert(&buffer[(x, y)]);
                if cell::is_wide(cell)
                    && let Some((right, _)) = cells.next()
                {
                    *right = cell::spacer_for(cell);
                }
            }
        }
    }

    /// Draws the rows that changed after generation `since`, or with zero all of `area`.
    pub fn draw_terminal(&mut self, terminal: &Terminal, area: Rect, since: u64) {
        let (screen, area) = (terminal.screen(), self.clip(area));
        for (row, y) in (area.top()..area.bottom()).enumerate() {
            // A resize, which changes every row, may also have uncovered those below them.
            if screen.changed_since(row.min(screen.rows() - 1), since)
                || self.may_have_wrapped_link(area, y, screen.cols())
            {
                let cells = if row < screen.rows() { screen.row(row) } else { &[] };
                copy_row(cells, self.row_mut(area, y), terminal.colors());
            }
        }
        for links in wrapped::links(screen) {
            if let Some(y) = (area.top()..area.bottom()).nth(links.row) {
                spots::add_links(self.row_mut(area, y), links.start, &links.of_line);
            }
        }
    }

    /// Such a link touches an edge of the row, and may be outdated by a change in another row.
    fn may_have_wrapped_link(&self, area: Rect, y: u16, cols: usize) -> bool {
        let start = usize::from(y) * usize::from(self.size.cols) + usize::from(area.x);
        let row = &self.back[start..start + usize::from(area.width)];
        // A wide character leaves the last column empty as it wraps.
        let mut edges = [0, cols - 2, cols - 1].into_iter().map(|col| &row[col.min(row.len() - 1)]);
        edges.any(|cell| cell.extra.is_some())
    }

    /// Draws what copy mode shows, with these styles over the selection and the matches.
    pub fn draw_copy(
        &mut self,
        copy: &CopyMode,
        terminal: &Terminal,
        area: Rect,
        selection: style::Style,
        found: style::Style,
    ) {
        let area = self.clip(area);
        let mut rows = copy.visible_rows(terminal).into_iter();
        for y in area.top()..area.bottom() {
            let (row, target) = (rows.next().unwrap_or_default(), self.row_mut(area, y));
            copy_row(&row.cells, target, terminal.colors());
            for (Range { start, end }, highlight) in row.highlights {
                let style = if highlight == Highlight::Selected { selection } else { found };
                for cell in target.iter_mut().take(end).skip(start) {
                    cell.flags.remove(Flags::INVERSE);
                    restyle(cell, style);
                }
            }
        }
    }

    /// Appends one synchronized frame to `out`, or nothing if nothing changed.
    pub fn flush(&mut self, cursor: Option<Cursor>, out: &mut Vec<u8>) {
        let cols = usize::from(self.size.cols);
        let span = |row: usize| row * cols..(row + 1) * cols;
        let mut changed = Vec::new();
        for (row, dirty) in self.dirty.iter_mut().enumerate().filter(|(_, dirty)| **dirty) {
            *dirty = false;
            blank_orphans(&mut self.back[span(row)]);
            if self.back[span(row)] != self.front[span(row)] {
                changed.push(row);
            }
        }
        let cursor = cursor.filter(|at| at.col < self.size.cols && at.row < self.size.rows);
        if changed.is_empty() && self.writer.shows(cursor) {
            return;
        }
        self.writer.begin(changed.len(), out);
        for row in changed {
            self.writer.row(row, &self.back[span(row)], &mut self.front[span(row)], out);
        }
        self.writer.end(cursor, out);
    }

    fn clip(&self, area: Rect) -> Rect {
        let area = area.intersection(Rect::new(0, 0, self.size.cols, self.size.rows));
        if area.is_empty() { Rect::ZERO } else { area }
    }

    fn row_mut(&mut self, area: Rect, y: u16) -> &mut [Cell] {
        self.dirty[usize::from(y)] = true;
        let start = usize::from(y) * usize::from(self.size.cols) + usize::from(area.x);
        &mut self.back[start..start + usize::from(area.width)]
    }
}

/// Cuts or pads `source` to fit, in the colours that its program defined.
fn copy_row(source: &[Cell], target: &mut [Cell], colors: &BTreeMap<usize, Rgb>) {
    let (copied, padding) = target.split_at_mut(source.len().min(target.len()));
    for (target, source) in copied.iter_mut().zip(source) {
        let flags = source.flags.difference(WRAPPING);
        *target = Cell { c: cell::glyph(source), flags, ..source.clone() };
    }
    padding.fill(Cell::default());
    if !colors.is_empty() {
        for color in target.iter_mut().flat_map(|cell| [&mut cell.fg, &mut cell.bg]) {
            if let Some(&defined) = cell::slot(*color).and_then(|slot| colors.get(&slot)) {
                *color = defined.into();
            }
        }
    }
}

/// Blanks what is left of the wide characters that an edge cuts through.
fn blank_orphans(row: &mut [Cell]) {
    let mut col = 0;
    while let Some(cell) = row.get(col) {
        if cell::is_wide(cell) && row.get(col + 1).is_some_and(cell::is_spacer) {
            col += 1;
        } else if cell::is_wide(cell) || cell::is_spacer(cell) {
            row[col] = cell.bg.into();
        }
        col += 1;
    }
}

fn convert(source: &ratatui::buffer::Cell) -> Cell {
    let mut cell = Cell::default();
    let symbol = source.symbol();
    let mut chars = symbol.chars().filter(|c| !inert::is_active(*c));
    if let Some(first) = chars.next().filter(|first| first.width() > Some(0)) {
        cell.c = first;
        chars.take(cell::MAX_MARKS).for_each(|mark| cell.push_zerowidth(mark));
        cell.flags.set(Flags::WIDE_CHAR, !symbol.is_ascii() && symbol.width() > 1);
    }
    restyle(&mut cell, source.style());
    cell
}

fn restyle(cell: &mut Cell, style: style::Style) {
    cell.fg = style.fg.map_or(cell.fg, |color| convert_color(color).unwrap_or(FOREGROUND));
    cell.bg = style.bg.map_or(cell.bg, |color| convert_color(color).unwrap_or(BACKGROUND));
    for (modifier, flag) in MODIFIERS {
        if style.add_modifier.contains(modifier) {
            cell.flags.insert(flag);
        } else if style.sub_modifier.contains(modifier) {
            cell.flags.remove(flag);
        }
    }
}

fn convert_color(color: style::Color) -> Option<Color> {
    use style::Color::*;
    Some(cell::ansi(match color {
        Reset => return None,
        Rgb(r, g, b) => return Some(super::Rgb(r, g, b).into()),
        Indexed(index) => return Some(Color::Indexed(index)),
        Black => 0,
        Red => 1,
        Green => 2,
        Yellow => 3,
        Blue => 4,
        Magenta => 5,
        Cyan => 6,
        Gray => 7,
        DarkGray => 8,
        LightRed => 9,
        LightGreen => 10,
        LightYellow => 11,
        LightBlue => 12,
        LightMagenta => 13,
        LightCyan => 14,
        White => 15,
    }))
}
