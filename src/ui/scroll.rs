//! A window on lines that may go on growing.

use std::cell::Cell;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{Look, text};
use crate::term::{KeyCode, KeyEvent, MouseEvent, MouseKind};

const WHEEL_LINES: isize = 3;

/// Lines that are kept elsewhere, put in their places. Making one takes no longer for more lines.
#[derive(Default)]
pub struct Sheet<'a> {
    blocks: Vec<Block<'a>>,
    height: usize,
}

struct Block<'a> {
    rows: Range<usize>,
    left: usize,
    /// Repeated if there are more rows.
    lines: &'a [Line<'a>],
}

impl<'a> Sheet<'a> {
    pub fn of(lines: &'a [Line<'a>]) -> Self {
        let mut sheet = Self::default();
        sheet.add(0, lines);
        sheet
    }

    pub fn height(&self) -> usize {
        self.height
    }

    /// Adds lines at the bottom, `left` cells in.
    pub fn add(&mut self, left: usize, lines: &'a [Line<'a>]) {
        self.fill(self.height..self.height + lines.len(), left, lines);
    }

    pub fn add_blank_line(&mut self) {
        self.height += 1;
    }

    /// Lays another sheet over this one.
    pub fn put(&mut self, top: usize, left: usize, other: Self) {
        self.height = self.height.max(top + other.height);
        for block in other.blocks {
            self.fill(top + block.rows.start..top + block.rows.end, left + block.left, block.lines);
        }
    }

    /// Fills the rows with the lines, repeating them if need be.
    pub fn fill(&mut self, rows: Range<usize>, left: usize, lines: &'a [Line<'a>]) {
        self.height = self.height.max(rows.end);
        self.blocks.push(Block { rows, left, lines });
    }

    /// Draws as many rows as fit, from `first` on.
    fn draw(&self, first: usize, area: Rect, buffer: &mut Buffer) {
        let end = first + usize::from(area.height);
        for Block { rows, left, lines } in &self.blocks {
            let left = usize::from(area.width).min(*left) as u16;
            for row in rows.start.max(first)..rows.end.min(end) {
                let y = area.y + (row - first) as u16;
                let place = Rect::new(area.x + left, y, area.width - left, 1);
                (&lines[(row - rows.start) % lines.len()]).render(place, buffer);
            }
        }
    }
}

/// By default it follows the end.
#[derive(Default)]
pub struct Scroll {
    /// None while it follows the end.
    top: Cell<Option<usize>>,
    /// How many lines there were, and where they were drawn, in the last frame.
    drawn: Cell<(usize, Rect)>,
}

impl Scroll {
    pub fn follow(&mut self) {
        self.top.set(None);
    }

    fn page(&self) -> usize {
        self.drawn.get().1.height.into()
    }

    fn end(&self) -> usize {
        self.drawn.get().0.saturating_sub(self.page())
    }

    fn first(&self) -> usize {
        self.top.get().map_or(self.end(), |top| top.min(self.end()))
    }

    pub fn by(&mut self, lines: isize) {
        let top = self.first().saturating_add_signed(lines);
        self.top.set((top < self.end()).then_some(top));
    }

    /// Brings a line into view, and stops following.
    pub fn show(&mut self, line: usize) {
        let first = self.first();
        self.top.set(Some(if (first..first + self.page()).contains(&line) {
            first
        } else {
            line.saturating_sub(self.page() / 3)
        }));
    }

    /// Moves down just far enough to show these lines, or as many as fit from the first on.
    pub fn reveal(&self, first: usize, last: usize) {
        let needed = (last + 1).saturating_sub(self.page()).min(first);
        self.top.set(Some(self.first().max(needed)));
    }

    /// Takes PageUp and PageDown.
    pub fn key(&mut self, event: &KeyEvent) -> bool {
        let page = self.page().saturating_sub(1).max(1) as isize;
        match event.key().code {
            KeyCode::PageUp => self.by(-page),
            KeyCode::PageDown => self.by(page),
            _ => return false,
        }
        true
    }

    /// Takes the wheel; gives the line under the pointer.
    pub fn mouse(&mut self, event: &MouseEvent) -> Option<usize> {
        match event.kind {
            MouseKind::WheelUp => self.by(-WHEEL_LINES),
            MouseKind::WheelDown => self.by(WHEEL_LINES),
            _ => {}
        }
        let area = self.drawn.get().1;
        area.contains((event.col, event.row).into())
            .then(|| self.first() + usize::from(event.row - area.y))
    }

    pub fn draw(&self, sheet: &Sheet, look: &Look, area: Rect, buffer: &mut Buffer) {
        self.drawn.set((sheet.height, area));
        sheet.draw(self.first(), area, buffer);
        draw_more(self.end() - self.first(), look, area, buffer);
    }
}

/// Says in the corner of `area` how many rows lie below it, if any do.
pub fn draw_more(below: usize, look: &Look, area: Rect, buffer: &mut Buffer) {
    if let Some(last) = area.rows().next_back().filter(|_| below > 0) {
        let more = Span::styled(format!(" ↓ {below} more "), look.selected);
        text::put_right(buffer, last, vec![more]);
    }
}
