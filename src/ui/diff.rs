//! A coloured diff by file, with a cursor. Only the rows on screen are laid out.

use std::cell::{Cell, RefCell};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::{Look, text};
use crate::git::{Change, Diff, FileDiff};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};

/// From this width on, the files are listed beside the diff rather than above it.
const WIDE: u16 = 120;
const SIDEBAR: u16 = 38;
const GUTTER: usize = 6;
/// In bytes. The rest of a longer line is counted, not shown.
const LONGEST_LINE: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The file's entry in the list at the top.
    Listed,
    Gap,
    Heading,
    /// Its position among the file's lines, and its number in the new file or, if removed, the old.
    Line(usize, usize),
}

#[derive(Default)]
pub struct DiffView {
    /// Each with its file's position.
    rows: RefCell<Vec<(usize, Kind)>>,
    /// The revision and the layout that `rows` are for.
    laid_for: Cell<Option<(u64, bool)>>,
    cursor: Cell<usize>,
    top: Cell<usize>,
    /// Where each row, and each file of the sidebar, was drawn.
    drawn: RefCell<Vec<(Rect, usize)>>,
    height: Cell<u16>,
}

impl DiffView {
    fn lay_out(&self, diff: &Diff, listed: bool) {
        let mut rows = Vec::new();
        rows.extend((0..diff.files.len()).filter(|_| listed).map(|file| (file, Kind::Listed)));
        for (index, file) in diff.files.iter().enumerate() {
            rows.extend((!rows.is_empty()).then_some((index, Kind::Gap)));
            rows.push((index, Kind::Heading));
            let (mut old, mut new) = (0, 0);
            for (position, line) in file.lines.iter().enumerate() {
                if line.starts_with('@') {
                    let start = |word: &str| word.get(1..)?.split(',').next()?.parse().ok();
                    let mut starts = line.split(' ').skip(1).map(|word| start(word).unwrap_or(0));
                    (old, new) = (starts.next().unwrap_or(0), starts.next().unwrap_or(0));
                }
                rows.push((
                    index,
                    Kind::Line(position, if line.starts_with('-') { old } else { new }),
                ));
                old += usize::from(line.starts_with([' ', '-']));
                new += usize::from(line.starts_with([' ', '+']));
            }
        }
        self.rows.replace(rows);
        self.go(self.cursor.get());
    }

    fn go(&self, row: usize) {
        self.cursor.set(row.min(self.rows.borrow().len().saturating_sub(1)));
    }

    fn current(&self) -> Option<(usize, Kind)> {
        self.rows.borrow().get(self.cursor.get()).copied()
    }

    fn heading_of(&self, file: usize) -> Option<usize> {
        self.rows.borrow().iter().position(|row| *row == (file, Kind::Heading))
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
            (KeyCode::Char('p'), false) if matches!(kind, Kind::Line(..)) => self.open(file),
            (KeyCode::Char('p'), false) if file == 0 || kind == Kind::Listed => self.go(0),
            (KeyCode::Char('p'), false) => self.open(file - 1),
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
                let hit =
                    self.drawn.borrow().iter().find(|(area, _)| area.contains(at)).map(|it| it.1);
                hit.into_iter().for_each(|row| self.go(row));
                if let Some((file, Kind::Listed | Kind::Heading)) =
                    self.current().filter(|_| hit.is_some())
                {
                    self.open(file);
                }
            }
            _ => {}
        }
    }

    /// Where the cursor is, as `path:line`, and the line itself.
    pub fn place(&self, diff: &Diff) -> Option<(String, Option<String>)> {
        let (file, kind) = self.current()?;
        let file = diff.files.get(file)?;
        let Kind::Line(position, number) = kind else {
            return Some((file.path.display().to_string(), None));
        };
        let line = file.lines.get(position).filter(|line| line.starts_with([' ', '+', '-']));
        Some((
            format!("{}:{number}", file.path.display()),
            line.map(|line| text::fit(line.trim_end(), 160)),
        ))
    }

    pub fn draw(
        &self,
        diff: &Diff,
        revision: u64,
        look: &Look,
        mut area: Rect,
        buffer: &mut Buffer,
    ) {
        let is_wide = area.width >= WIDE;
        if self.laid_for.replace(Some((revision, is_wide))) != Some((revision, is_wide)) {
            self.lay_out(diff, !is_wide && diff.files.len() > 1);
        }
        self.drawn.borrow_mut().clear();
        if is_wide {
            self.draw_sidebar(diff, look, Rect { width: SIDEBAR, ..area }, buffer);
            area = Rect { x: area.x + SIDEBAR + 1, width: area.width - SIDEBAR - 1, ..area };
        }
        self.height.set(area.height);
        let (rows, cursor) = (self.rows.borrow(), self.cursor.get());
        let Some(&(current, _)) = rows.get(cursor) else { return };
        let lines =
            |row: usize| render(&diff.files[rows[row].0], rows[row].1, area.width.into(), look);

        // The first screen row may go to the heading of a file that began above.
        let mut room = usize::from(area.height).saturating_sub(1);
        let fits =
            |row: &usize| room.checked_sub(lines(*row).len()).map(|rest| room = rest).is_some();
        let highest = (0..=cursor).rev().take_while(fits).last().unwrap_or(cursor);
        let top = self.top.get().clamp(highest, cursor);
        self.top.set(top);
        let mut screen = area.rows();
        if let (file, Kind::Line(..)) = rows[top]
            && let Some(first) = screen.next()
        {
            heading(&diff.files[file], area.width.into(), look).render(first, buffer);
        }
        for row in top..rows.len().min(top + usize::from(area.height)) {
            for (line, place) in lines(row).iter().zip(&mut screen) {
                line.render(place, buffer);
                self.drawn.borrow_mut().push((place, row));
                if row == cursor {
                    buffer.set_style(
                        Rect { width: place.width.min(GUTTER as u16 - 1), ..place },
                        look.selected,
                    );
                }
            }
        }
        if let Some(first) = area.rows().next().filter(|_| rows[top].1 != Kind::Listed && !is_wide)
        {
            text::put_right(
                buffer,
                first,
                vec![Span::styled(format!(" {}/{}", current + 1, diff.files.len()), look.muted)],
            );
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
            self.drawn.borrow_mut().extend(self.heading_of(index).map(|heading| (row, heading)));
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

fn render(file: &FileDiff, kind: Kind, width: usize, look: &Look) -> Vec<Line<'static>> {
    let (line, number) = match kind {
        Kind::Listed => return vec![listed(file, width, look)],
        Kind::Gap => return vec![Line::default()],
        Kind::Heading => return vec![heading(file, width, look)],
        Kind::Line(position, number) => (file.lines[position].trim_end_matches('\r'), number),
    };
    let (style, number) = match line.as_bytes().first() {
        Some(b'+') => (look.success, number.to_string()),
        Some(b'-') => (look.danger, number.to_string()),
        Some(b' ') => (Style::new(), number.to_string()),
        _ => (look.info, String::new()),
    };
    // The sign has a column of its own, so that a wrapped line cannot seem to have one.
    let (sign, line) = if number.is_empty() { ("", line) } else { line.split_at(1) };
    let (shown, rest) = line.split_at(line.floor_char_boundary(LONGEST_LINE));
    let rest =
        if rest.is_empty() { String::new() } else { format!(" … and {} bytes more", rest.len()) };
    let spans = [Span::styled(shown, style), Span::styled(rest, look.muted)];
    let gutter = Span::styled(format!("{number:>0$} ", GUTTER - 1), look.muted);
    let mut lines = text::wrap_spans(&spans, width.saturating_sub(GUTTER + 1).max(2));
    lines.resize(lines.len().max(1), Line::default());
    text::hang(gutter, text::hang(Span::styled(sign.to_owned(), style), lines))
}
