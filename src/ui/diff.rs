//! A coloured diff by file, with a cursor. Only the rows on screen are laid out.

mod layout;
mod line;
mod style;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

pub use style::DiffLook;

use super::{Look, text};
use crate::git::{Change, Diff, FileDiff, LONGEST_LINE};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};
use layout::{Kind, Layout, Shape};
use line::GUTTER;

/// From this width on, the files are listed beside the diff rather than above it.
const WIDE: u16 = 120;
const SIDEBAR: u16 = 38;
/// From this width of the diff itself, old and new go side by side.
const ROOM_FOR_SIDES: u16 = 130;
/// From this width, they do so on request.
const LEAST_FOR_SIDES: u16 = 60;

#[derive(Clone, Copy, Default, PartialEq)]
enum Side {
    Old,
    #[default]
    New,
}

/// The part of a row that is on one side, or all of it.
struct Column {
    area: Rect,
    side: Side,
    lines: Vec<Line<'static>>,
}

#[derive(Default)]
pub struct DiffView {
    layout: RefCell<Option<Layout>>,
    /// None while the width decides.
    wants_sides: Option<bool>,
    cursor: Cell<usize>,
    /// Of a row that has two lines, the one that the cursor is on.
    side: Cell<Side>,
    top: Cell<usize>,
    /// Where each row, and each file of the sidebar, was drawn.
    drawn: RefCell<Vec<(Rect, usize, Side)>>,
    height: Cell<u16>,
}

impl DiffView {
    /// In the same diff, the cursor stays on its line.
    fn lay_out(&self, diff: &Diff, shape: Shape) {
        let earlier = self.shape();
        if earlier == Some(shape) {
            return;
        }
        let layout = Layout::new(diff, shape);
        if earlier.is_some_and(|earlier| earlier.revision == shape.revision) {
            let place = match self.current_line(diff) {
                Some((file, Some(line))) => layout.find(diff, file, line),
                Some((file, None)) if self.cursor.get() > 0 => {
                    layout.heading_of(file).map(|row| (row, Side::New))
                }
                _ => None,
            };
            let (row, side) = place.unwrap_or_default();
            self.top.set(row.saturating_sub(self.cursor.get().saturating_sub(self.top.get())));
            self.cursor.set(row);
            self.side.set(side);
        }
        self.layout.replace(Some(layout));
        self.go(self.cursor.get());
    }

    fn shape(&self) -> Option<Shape> {
        Some(self.layout.borrow().as_ref()?.shape)
    }

    pub fn is_side_by_side(&self) -> bool {
        self.shape().is_some_and(|shape| shape.is_side_by_side)
    }

    fn go(&self, row: usize) {
        let height = self.layout.borrow().as_ref().map_or(0, |layout| layout.height);
        self.cursor.set(row.min(height.saturating_sub(1)));
    }

    fn row(&self, row: usize) -> Option<(usize, Kind)> {
        self.layout.borrow().as_ref()?.row(row)
    }

    fn current(&self) -> Option<(usize, Kind)> {
        self.row(self.cursor.get())
    }

    /// The positions of the cursor's file, and of its line if it is on one.
    fn current_line(&self, diff: &Diff) -> Option<(usize, Option<usize>)> {
        let (file, kind) = self.current()?;
        let line = match kind {
            Kind::Line(position) => Some(position),
            Kind::Pair(position) => {
                let pair = diff.files.get(file)?.outline.pairs.get(position)?;
                pair[self.side.get() as usize].or(pair[0]).or(pair[1]).map(|line| line as usize)
            }
            Kind::Listed | Kind::Gap | Kind::Heading => None,
        };
        Some((file, line))
    }

    fn heading_of(&self, file: usize) -> Option<usize> {
        self.layout.borrow().as_ref()?.heading_of(file)
    }

    fn open(&self, file: usize) {
        if let Some(row) = self.heading_of(file) {
            self.go(row);
            self.top.set(row);
        }
    }

    fn scroll(&self, by: isize) {
        self.go(self.cursor.get().saturating_add_signed(by));
        self.top.set(self.top.get().saturating_add_signed(by));
    }

    /// False for a key that it has no use for.
    pub fn key(&mut self, event: &KeyEvent) -> bool {
        let (key, page) = (event.key(), self.height.get().saturating_sub(2).max(1) as isize);
        let Some((file, kind)) = self.current() else { return false };
        match (key.code, key.mods.contains(Mods::CTRL)) {
            (KeyCode::Down, _) | (KeyCode::Char('j'), false) => self.go(self.cursor.get() + 1),
            (KeyCode::Up, _) | (KeyCode::Char('k'), false) => {
                self.go(self.cursor.get().saturating_sub(1))
            }
            (KeyCode::PageDown | KeyCode::Char(' '), _) => self.scroll(page),
            (KeyCode::PageUp, _) => self.scroll(-page),
            (KeyCode::Char('d'), true) => self.scroll(page / 2),
            (KeyCode::Char('u'), true) => self.scroll(-page / 2),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.go(0),
            (KeyCode::End | KeyCode::Char('G'), _) => self.go(usize::MAX),
            (KeyCode::Enter, _) if kind == Kind::Listed => self.open(file),
            (KeyCode::Char('n'), false) => {
                self.open(file + usize::from(!matches!(kind, Kind::Listed | Kind::Gap)))
            }
            (KeyCode::Char('p'), false) if matches!(kind, Kind::Line(_) | Kind::Pair(_)) => {
                self.open(file)
            }
            (KeyCode::Char('p'), false) if file == 0 || kind == Kind::Listed => self.go(0),
            (KeyCode::Char('p'), false) => self.open(file - 1),
            (KeyCode::Char('|'), false) => self.wants_sides = Some(!self.is_side_by_side()),
            (KeyCode::Char('<'), false) => self.side.set(Side::Old),
            (KeyCode::Char('>'), false) => self.side.set(Side::New),
            _ => return false,
        }
        true
    }

    pub fn mouse(&mut self, event: &MouseEvent) {
        match event.kind {
            MouseKind::WheelDown => self.scroll(3),
            MouseKind::WheelUp => self.scroll(-3),
            MouseKind::Press(Button::Left) => {
                let at = (event.col, event.row).into();
                let hit = self.drawn.borrow().iter().copied().find(|(area, ..)| area.contains(at));
                let Some((_, row, side)) = hit else { return };
                self.go(row);
                self.side.set(side);
                if let Some((file, Kind::Listed | Kind::Heading)) = self.current() {
                    self.open(file);
                }
            }
            _ => {}
        }
    }

    /// Where the cursor is, as `path:line`, and the line itself.
    pub fn place(&self, diff: &Diff) -> Option<(String, Option<String>)> {
        let (file, position) = self.current_line(diff)?;
        let file = diff.files.get(file)?;
        let Some(position) = position.filter(|position| *position < file.lines.len()) else {
            return Some((file.path.display().to_string(), None));
        };
        let line = Some(&file.lines[position]).filter(|line| line.starts_with([' ', '+', '-']));
        let line = line.map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]);
        Some((
            format!("{}:{}", file.path.display(), line::number(file, position, Side::New)),
            line.map(|line| text::fit(line.trim_end(), 160)),
        ))
    }

    /// `revision` must change whenever `diff` does.
    pub fn draw(&self, diff: &Diff, revision: u64, look: &Look, whole: Rect, buffer: &mut Buffer) {
        let is_wide = whole.width >= WIDE;
        let margin = if is_wide { SIDEBAR + 1 } else { 0 };
        let area = Rect { x: whole.x + margin, width: whole.width - margin, ..whole };
        let is_side_by_side = match self.wants_sides {
            Some(is_wanted) => is_wanted && area.width >= LEAST_FOR_SIDES,
            None => area.width >= ROOM_FOR_SIDES,
        };
        let has_list = !is_wide && diff.files.len() > 1;
        self.lay_out(diff, Shape { revision, has_list, is_side_by_side });
        self.drawn.borrow_mut().clear();
        if is_wide {
            self.draw_sidebar(diff, look, Rect { width: SIDEBAR, ..whole }, buffer);
        }
        self.height.set(area.height);
        let Some((current, _)) = self.current() else { return };
        let cursor = self.cursor.get();

        // The first screen row may go to the heading of a file that began above.
        let mut room = usize::from(area.height).saturating_sub(1);
        let fits = |row: &usize| {
            let height = height_of(&self.columns(diff, *row, area, look));
            room.checked_sub(height).map(|rest| room = rest).is_some()
        };
        let above = (self.top.get().min(cursor)..=cursor).rev();
        let top = above.take_while(fits).last().unwrap_or(cursor);
        self.top.set(top);
        let mut rest = area;
        if let Some((file, Kind::Line(_) | Kind::Pair(_))) = self.row(top) {
            heading(&diff.files[file], area.width.into(), look).render(take(&mut rest, 1), buffer);
        }
        for row in top..top + usize::from(area.height) {
            let columns = self.columns(diff, row, area, look);
            let place = take(&mut rest, height_of(&columns));
            self.draw_row(row, &columns, look, place, buffer);
            if rest.is_empty() {
                break;
            }
        }
        let is_in_list = matches!(self.row(top), Some((_, Kind::Listed)));
        if let Some(first) = area.rows().next().filter(|_| !is_in_list && !is_wide) {
            text::put_right(
                buffer,
                first,
                vec![Span::styled(format!(" {}/{}", current + 1, diff.files.len()), look.muted)],
            );
        }
    }

    /// One, or two where a row has sides. None past the last row.
    fn columns(&self, diff: &Diff, row: usize, area: Rect, look: &Look) -> Vec<Column> {
        let Some((file, kind)) = self.row(row) else { return Vec::new() };
        let (file, width) = (&diff.files[file], usize::from(area.width));
        let lines = match kind {
            Kind::Listed => vec![listed(file, width, look)],
            Kind::Gap => vec![Line::default()],
            Kind::Heading => vec![heading(file, width, look)],
            Kind::Line(position) => line::rows(file, position, Side::New, width, look),
            Kind::Pair(position) => match file.outline.pairs[position] {
                [Some(line), _] if file.lines[line as usize].starts_with('@') => {
                    line::rows(file, line as usize, Side::New, width, look)
                }
                pair => return sides(file, pair, area, look).into(),
            },
        };
        vec![Column { area, side: Side::New, lines }]
    }

    fn draw_row(
        &self,
        row: usize,
        columns: &[Column],
        look: &Look,
        place: Rect,
        buffer: &mut Buffer,
    ) {
        let filled = || columns.iter().filter(|column| !column.lines.is_empty());
        let chosen = filled().find(|column| column.side == self.side.get()).or(filled().next());
        let chosen = chosen.filter(|_| row == self.cursor.get()).map(|column| column.side);
        // Code keeps its colours, so on a line only the number is marked.
        let marked_width = match self.row(row) {
            Some((_, Kind::Listed | Kind::Heading)) => place.width,
            _ => GUTTER as u16 - 1,
        };
        for Column { area, side, lines } in columns {
            let area = area.intersection(place);
            self.drawn.borrow_mut().push((area, row, *side));
            for (line, place) in lines.iter().zip(area.rows()) {
                line.render(place, buffer);
                if chosen == Some(*side) {
                    let marked = Rect { width: place.width.min(marked_width), ..place };
                    buffer.set_style(marked, look.selected);
                }
            }
        }
        if let [old, _] = columns {
            for place in (Rect { x: old.area.right(), width: 1, ..place }).rows() {
                text::put(buffer, place, vec![Span::styled("│", look.border)]);
            }
        }
    }

    fn draw_sidebar(&self, diff: &Diff, look: &Look, area: Rect, buffer: &mut Buffer) {
        let (current, height) = (self.current().map_or(0, |row| row.0), usize::from(area.height));
        let first = current.saturating_sub(height / 2).min(diff.files.len().saturating_sub(height));
        for (index, row) in (first..).zip(area.rows()) {
            text::put_right(buffer, row, vec![Span::styled("│", look.border)]);
            let Some(file) = diff.files.get(index) else { continue };
            let row = Rect { width: row.width - 1, ..row };
            listed(file, usize::from(row.width) - 1, look).render(row, buffer);
            let target = self.heading_of(index).map(|heading| (row, heading, Side::New));
            self.drawn.borrow_mut().extend(target);
            if index == current {
                buffer.set_style(row, look.selected);
            }
        }
    }
}

/// As `+12 -3`.
pub fn counts((added, removed): (usize, usize), look: &Look) -> Vec<Span<'static>> {
    let count =
        |sign, count, style| (count > 0).then(|| Span::styled(format!(" {sign}{count}"), style));
    [count('+', added, look.success), count('-', removed, look.danger)]
        .into_iter()
        .flatten()
        .collect()
}

/// A file in one line: the kind of change, the path and the counts.
pub fn listed(file: &FileDiff, width: usize, look: &Look) -> Line<'static> {
    let mark = match file.change {
        Change::Added => Span::styled("A ", look.success),
        Change::Deleted => Span::styled("D ", look.danger),
        Change::Modified => Span::styled("M ", look.warning),
        Change::RenamedFrom(_) => Span::styled("R ", look.info),
    };
    let counts = counts(file.counts(), look);
    let room = width.saturating_sub(2 + text::width(&counts));
    let path = Span::raw(text::fit(&text::short_path(&file.path, room), room));
    Line::from([vec![mark, path], counts].concat())
}

fn heading(file: &FileDiff, width: usize, look: &Look) -> Line<'static> {
    let [old, new] = file.modes.each_ref().map(String::as_str);
    let remarks = [
        match &file.change {
            Change::RenamedFrom(path) => Some(format!("was {}", path.display())),
            _ => None,
        },
        file.binary.then(|| "binary, or over 4 MiB".into()),
        file.changes_endings().then(|| "line endings change".into()),
        file.is_submodule().then(|| "submodule".into()),
        (new == "120000").then(|| "link".into()),
        (old != new && new == "100755").then(|| "executable".into()),
        (old == "100755" && new == "100644").then(|| "no longer executable".into()),
    ];
    let remarks: String =
        remarks.into_iter().flatten().map(|remark| format!(" · {remark}")).collect();
    let remarks = text::fit(&remarks, width / 2);
    let mut line =
        listed(file, width.saturating_sub(remarks.width() + 6), look).style(Style::new().bold());
    line.push_span(Span::styled(remarks, look.muted));
    line.push_span(Span::styled(
        format!(" {}", "─".repeat(width.saturating_sub(line.width() + 1))),
        look.border,
    ));
    line
}

/// The old line and the new, with a column between them for a rule.
fn sides(file: &FileDiff, pair: [Option<u32>; 2], area: Rect, look: &Look) -> [Column; 2] {
    let width = (area.width - 1) / 2;
    [(Side::Old, area.x), (Side::New, area.x + width + 1)].map(|(side, x)| {
        let rows = |line: u32| line::rows(file, line as usize, side, width.into(), look);
        let lines = pair[side as usize].map(rows).unwrap_or_default();
        Column { area: Rect { x, width, ..area }, side, lines }
    })
}

fn height_of(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.lines.len()).max().unwrap_or(0)
}

/// Takes up to this many rows off the top of `area`.
fn take(area: &mut Rect, rows: usize) -> Rect {
    let top = Rect { height: rows.min(area.height.into()) as u16, ..*area };
    *area = Rect { y: top.bottom(), height: area.height - top.height, ..*area };
    top
}
