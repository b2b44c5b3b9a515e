//! A command's output as plain text: its start and its end, with a line that counts the rest.

use serde::{Deserialize, Serialize};

use super::cell;
use super::history::{Line, Point};

/// The most bytes kept of one command's output.
const MAX_OUTPUT: usize = 64 << 10;
/// The share of that which goes to the start. The end is where failures are reported.
const MAX_HEAD: usize = 16 << 10;

/// Collects the output that leaves the history while its command still runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Excerpt {
    /// Where the text that has not been taken begins.
    pub next: Point,
    lines: Vec<String>,
    bytes: usize,
}

/// A line's cells from `start` up to `end`, with its line break if that is among them.
pub fn line_text(line: &Line, start: usize, end: Option<usize>) -> String {
    let stop = end.unwrap_or(usize::MAX).min(line.cells.len());
    let mut text = cell::text_with_tabs(&line.cells[start.min(stop)..stop]);
    if !line.continues || end.is_some() {
        cell::trim_spaces(&mut text);
        text.push('\n');
    }
    text
}

impl Excerpt {
    pub fn new(start: Point) -> Self {
        Self { next: start, lines: Vec::new(), bytes: 0 }
    }

    #[inline]
    pub fn wants(&self, number: usize) -> bool {
        number == self.next.line && self.bytes < MAX_OUTPUT
    }

    /// Takes the line that it wants. `open` says that more of that same line is to come.
    pub fn take(&mut self, line: &Line, end: Option<usize>, open: bool) {
        let text = line_text(line, self.next.offset, end);
        self.bytes += text.len();
        self.lines.push(text);
        self.next = Point { line: self.next.line + usize::from(!open), offset: 0 };
    }

    /// The text up to `end`, where an offset of `usize::MAX` takes in the whole line.
    pub fn finish(mut self, end: Point, line: impl Fn(usize) -> Option<Line>) -> String {
        let limit = |number| (number == end.line).then_some(end.offset);
        while self.next.line <= end.line
            && self.wants(self.next.line)
            && let Some(next) = line(self.next.line)
        {
            self.take(&next, limit(self.next.line), false);
        }
        let mut unread = self.next.line..(end.line + 1).max(self.next.line);
        let (mut tail, mut room) = (Vec::new(), MAX_OUTPUT - MAX_HEAD);
        let mut fits =
            |text: &String| room.checked_sub(text.len()).map(|left| room = left).is_some();
        while !unread.is_empty()
            && let Some(last) = line(unread.end - 1)
            && let Some(text) = Some(line_text(&last, 0, limit(unread.end - 1))).filter(&mut fits)
        {
            tail.push(text);
            unread.end -= 1;
        }
        while unread.is_empty()
            && let Some(text) = self.lines.pop_if(|text| fits(text))
        {
            self.bytes -= text.len();
            tail.push(text);
        }
        let mut cut = unread.len();
        while self.bytes > MAX_HEAD + room
            && let Some(text) = self.lines.pop()
        {
            self.bytes -= text.len();
            cut += 1;
        }
        let mut text = self.lines.concat();
        if cut > 0 {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{gap}[{cut} line{} cut]\n", if cut == 1 { "" } else { "s" });
        }
        text.extend(tail.into_iter().rev());
        text.truncate(text.trim_end().len());
        text.shrink_to_fit();
        text
    }
}
