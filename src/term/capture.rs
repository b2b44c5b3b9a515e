//! Some rows of a terminal and its history, as text.

use std::ops::RangeInclusive;

use super::Terminal;
use super::cell::{self, Cell, Style};
use super::sgr::{self, Pen};

pub struct Capture {
    /// The screen's first row is 0, and the history's last is -1. They are brought into range.
    pub rows: RangeInclusive<i64>,
    /// Whether wrapped rows are joined.
    pub joins: bool,
    /// Whether colours and styles are kept, as escape sequences.
    pub is_styled: bool,
}

impl Capture {
    /// What gives the text of this moment. A server calls it on another thread.
    pub fn of(self, terminal: &Terminal) -> impl FnOnce() -> String + Send + use<> {
        let screen = terminal.screen();
        let columns = screen.cols();
        let history = (*self.rows.start().min(self.rows.end()) < 0).then(|| screen.history.clone());
        let shown = super::screen::rows_of(screen.grid()).map(cell::content);
        let shown: Vec<_> = shown.map(|(cells, continues)| (cells.to_vec(), continues)).collect();
        move || {
            let mut rows = Vec::new();
            for line in history.iter().flat_map(|history| history.lines()) {
                for row in line.wrap(columns) {
                    let continues = line.continues || row.end < line.cells.len();
                    rows.push(self.row(&line.cells[row], continues));
                }
            }
            let above = rows.len() as i64;
            rows.extend(shown.iter().map(|(cells, continues)| self.row(cells, *continues)));
            let index =
                |row: &i64| row.saturating_add(above).clamp(0, rows.len() as i64 - 1) as usize;
            let (start, end) = (index(self.rows.start()), index(self.rows.end()));
            let text = rows[start.min(end)..=start.max(end)].concat();
            if text.ends_with('\n') { text } else { text + "\n" }
        }
    }

    fn row(&self, cells: &[Cell], continues: bool) -> String {
        let mut bytes = Vec::new();
        let mut pen = Pen::PLAIN;
        for cell in cells.iter().filter(|cell| !cell::is_spacer(cell)) {
            if self.is_styled {
                pen.set(Style::of(cell), None, &mut bytes);
            }
            sgr::write_text(cell, &mut bytes);
        }
        pen.reset(&mut bytes);
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if !(self.joins && continues) {
            cell::trim_spaces(&mut text);
            text.push('\n');
        }
        text
    }
}
