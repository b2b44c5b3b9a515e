//! Links for the URLs that wrap. The user's terminal sees each row of a pane by itself, between
//! borders, and could find only their first pieces.

use std::ops::Range;
use std::rc::Rc;

use crate::term::cell::{self, Cell, Flags, Hyperlink};
use crate::term::screen::Screen;
use crate::term::spots::{self, LONGEST_URL};

/// The links that one row of the screen may have a part in.
pub struct RowLinks {
    pub row: usize,
    /// Where the row begins in its line.
    pub start: usize,
    pub of_line: Rc<[(Range<usize>, Hyperlink)]>,
}

pub fn links(screen: &Screen) -> Vec<RowLinks> {
    let wraps = |row: &usize| screen.row(*row)[screen.cols() - 1].flags.contains(Flags::WRAPLINE);
    let mut found = Vec::new();
    let mut first = 0;
    while first < screen.rows() {
        let last = (first..screen.rows()).find(|row| !wraps(row)).unwrap_or(screen.rows() - 1);
        let above = if first == 0 { start_in_history(screen) } else { Vec::new() };
        if first < last || !above.is_empty() {
            found.extend(links_of_line(screen, &above, first..last + 1));
        }
        first = last + 1;
    }
    found
}

/// The part of the top line that has left the screen, unless that is too long to read for a frame.
fn start_in_history(screen: &Screen) -> Vec<Cell> {
    let history = &screen.history;
    let is_there = screen.hidden().is_none() && (1..=LONGEST_URL).contains(&history.end().offset);
    if is_there { history.line(history.len() - 1).cells } else { Vec::new() }
}

fn links_of_line(screen: &Screen, above: &[Cell], rows: Range<usize>) -> Vec<RowLinks> {
    let mut line = Vec::from_iter(above);
    let mut starts = Vec::new();
    for row in rows.clone() {
        starts.push(line.len());
        line.extend(cell::content(screen.row(row)).0);
    }
    let mut links = spots::links(&line);
    links
        .retain(|(cells, _)| starts.iter().any(|start| cells.start < *start && *start < cells.end));
    if links.is_empty() {
        return Vec::new();
    }
    let links: Rc<[_]> = links.into();
    rows.zip(starts).map(|(row, start)| RowLinks { row, start, of_line: links.clone() }).collect()
}
