//! A pane's terminal, as the rest of the program sees it.

use std::collections::BTreeMap;
use std::mem;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::emulator::{Emulator, Frozen, Scanner};
use super::history::Point;
use super::journal::{self, Recollection, Record};
use super::screen::{Screen, rows_of};
use super::{Modes, Palette, Rgb, Size, cell};

/// What a program's queries about its surroundings are answered with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Host {
    pub palette: Palette,
    /// A cell's width and height, if the user's terminal told them.
    pub cell_pixels: Option<(u16, u16)>,
}

/// Something that a program asks of the world outside its screen.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Event {
    Bell,
    /// [`Terminal::title`] changed.
    Title,
    Clipboard(String),
    /// The program's working directory (OSC 7).
    Directory(PathBuf),
    /// A desktop notification (OSC 9 or 777).
    Notification(String),
    /// A program status (OSC 7501), such as `state=blocked:app=codex`.
    Status(String),
    Shell(ShellEvent),
}

/// What the pane's own shell says of itself. No other program can.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ShellEvent {
    Prompt,
    Started { is_exec: bool },
    Finished { command: String, output: String, status: i32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Cursor {
    pub col: u16,
    pub row: u16,
    /// The shape as DECSCUSR numbers it, 0 to 6. Zero is the user's own.
    pub style: u8,
    pub color: Option<Rgb>,
}

/// A terminal emulator: bytes go in, and a screen, replies and events come out.
pub struct Terminal {
    scanner: Scanner,
    emulator: Emulator,
}

impl Terminal {
    /// The size is kept between 2x1 and 1000x1000. The limit counts lines, however they wrap.
    pub fn new(size: Size, history_limit: usize) -> Self {
        Self { scanner: Scanner::default(), emulator: Emulator::new(size, history_limit) }
    }

    /// Interprets some of `bytes` and returns how many, which is zero only if there are none.
    ///
    /// It stops just after a synchronized frame, so that the caller can draw it, and after
    /// about 200 microseconds of work, so that no pane can hold up the others.
    pub fn feed(&mut self, bytes: &[u8], host: &Host) -> usize {
        let cursor = self.cursor();
        let consumed = self.scanner.feed(&mut self.emulator, host, bytes);
        if self.cursor() != cursor {
            self.emulator.screen.advance_generation();
        }
        consumed
    }

    /// The answers to the program's queries, to be written to it.
    pub fn take_replies(&mut self) -> Vec<u8> {
        mem::take(&mut self.emulator.replies)
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        mem::take(&mut self.emulator.events)
    }

    pub fn size(&self) -> Size {
        self.screen().size()
    }

    pub fn resize(&mut self, size: Size) {
        self.emulator.screen.resize(size);
    }

    pub fn set_history_limit(&mut self, lines: usize) {
        self.emulator.screen.history.set_limit(lines);
    }

    pub fn clear_history(&mut self) {
        self.emulator.screen.history.clear();
    }

    /// The title that the program set, without control characters.
    pub fn title(&self) -> &str {
        &self.emulator.title
    }

    /// Whether the program is in the middle of a synchronized frame (mode 2026).
    pub fn in_frame(&self) -> bool {
        self.emulator.in_frame
    }

    /// Gives up on a frame that the program does not finish.
    pub fn end_frame(&mut self) {
        self.emulator.in_frame = false;
    }

    /// A number above zero that grows whenever the cells or the cursor change.
    pub fn generation(&self) -> u64 {
        self.screen().generation()
    }

    pub fn modes(&self) -> Modes {
        self.emulator.modes()
    }

    /// Undoes what a program left behind, a half-written sequence included, for the next one.
    /// The text and the history stay.
    pub fn reset_modes(&mut self) {
        self.scanner = Scanner::default();
        self.emulator.reset_modes();
    }

    /// Like [`Terminal::reset_modes`], but what an alternate screen shows stays, as ordinary text.
    pub fn keep_screen(&mut self) {
        self.emulator.screen.adopt_alternate();
        self.reset_modes();
    }

    /// Believes the shell's marks that carry this secret, and no earlier one.
    pub fn expect_marks(&mut self, secret: Option<String>) {
        self.emulator.expect_marks(secret);
    }

    /// The cursor, unless it is hidden.
    pub fn cursor(&self) -> Option<Cursor> {
        self.emulator.cursor()
    }

    /// The cursor's column and row, hidden or not.
    pub fn position(&self) -> (usize, usize) {
        let (row, col) = self.screen().position();
        (col, row)
    }

    /// How many rows the history takes at the present width.
    pub fn history_rows(&self) -> usize {
        let history = &self.screen().history;
        (0..history.len()).map(|index| history.height(index, self.screen().cols())).sum()
    }

    /// The screen as text: one line for each row.
    pub fn screen_text(&self) -> String {
        let mut text = String::new();
        for row in rows_of(self.screen().grid()) {
            text.extend(cell::text(row));
            cell::trim_spaces(&mut text);
            text.push('\n');
        }
        text
    }

    /// Like [`Terminal::screen_text`], with spaces for faint text, which programs use for hints.
    pub fn bright_text(&self) -> String {
        let mut text = String::new();
        for row in rows_of(self.screen().grid()) {
            for cell in row.iter().filter(|cell| !cell::is_spacer(cell)) {
                text.push(if cell.flags.contains(cell::Flags::DIM) {
                    ' '
                } else {
                    cell::glyph(cell)
                });
            }
            cell::trim_spaces(&mut text);
            text.push('\n');
        }
        text
    }

    #[cfg(any(test, fuzzing))]
    pub fn full_text(&self) -> String {
        self.full_text_later()()
    }

    /// What gives the history and the screen of this moment as text, with wrapped rows joined.
    /// For a long history that takes seconds, so a server calls it on another thread.
    pub fn full_text_later(&self) -> impl FnOnce() -> String + Send + use<> {
        let (lines, _) = self.screen().transcript();
        move || {
            let mut text = String::new();
            for line in lines.lines() {
                text.extend(cell::text(&line.cells));
                if !line.continues {
                    cell::trim_spaces(&mut text);
                    text.push('\n');
                }
            }
            text
        }
    }

    /// The output that turns a new terminal of this size into a copy of this one.
    pub fn snapshot(&self) -> Vec<u8> {
        self.emulator.snapshot()
    }

    /// The command line that the shell has started and not finished.
    pub fn running_command(&self) -> Option<&str> {
        self.emulator.running_command()
    }

    /// Notes that an agent's output begins at the cursor, or that there is none.
    pub fn mark_agent(&mut self, begins: bool) {
        let line = begins.then(|| self.screen().cursor_point().line);
        if mem::replace(&mut self.emulator.marks.agent, line) != line {
            self.emulator.screen.advance_generation();
        }
    }

    /// Whether the text may have changed since the last [`Terminal::record`].
    pub fn has_unrecorded(&self) -> bool {
        self.screen().history.journal.is_none_or(|known| known.generation != self.generation())
    }

    /// The next record for a journal of the history and the main screen, if they have changed.
    pub fn record(&mut self) -> Option<Record> {
        self.has_unrecorded().then_some(())?;
        let Emulator { screen, marks, .. } = &mut self.emulator;
        journal::record(screen, marks.prompts.make_contiguous(), marks.agent)
    }

    /// Makes the next record a whole one.
    pub fn forget_records(&mut self) {
        self.emulator.screen.history.journal = None;
    }

    /// Gives a new terminal the text of an earlier one.
    pub fn restore(&mut self, text: Recollection) {
        self.emulator.screen.show(text.lines);
        (self.emulator.marks.prompts, self.emulator.marks.agent) =
            (text.prompts.into(), text.agent);
    }

    /// All of its text, as a journal would give it back.
    pub fn recollect(&mut self) -> Recollection {
        let mut text = Recollection::default();
        self.forget_records();
        if let Some(record) = self.record() {
            text.add(&record.bytes);
        }
        self.forget_records();
        text
    }

    pub fn freeze(&self) -> Frozen {
        Frozen::of(&self.emulator, &self.scanner)
    }

    pub fn thaw(frozen: Frozen) -> Self {
        let (emulator, scanner) = frozen.thaw();
        Self { scanner, emulator }
    }

    /// Where the shell's prompts are in the screen's transcript.
    pub(super) fn prompts(&self) -> Vec<Point> {
        let first = self.screen().history.first();
        let place = |at: &Point| Some(Point { line: at.line.checked_sub(first)?, ..*at });
        let prompts = self.emulator.marks.prompts.iter().filter_map(place);
        prompts.filter(|_| self.screen().hidden().is_none()).collect()
    }

    pub(super) fn screen(&self) -> &Screen {
        &self.emulator.screen
    }

    /// The colours that the program redefined, by [`cell::slot`].
    pub(super) fn colors(&self) -> &BTreeMap<usize, Rgb> {
        &self.emulator.colors
    }
}
