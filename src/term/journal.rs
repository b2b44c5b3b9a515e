//! A terminal's text as records to store, each saying what has changed since the one before.
//!
//! A record holds cells and no sequences, so reading it back can neither ask nor set anything.
//! All of it is little-endian `u64`s but the lines:
//!
//! | Field | Meaning |
//! |---|---|
//! | first | The lines with lower numbers are gone |
//! | from | The lines and prompts from this number on are replaced by this record's |
//! | agent | One more than the line at which the pane's agent began, or 0 |
//! | prompts | A count, then the line and the offset of each |
//! | lines | Twice, for the history and then the main screen, as [`History::write_lines`] has them |

use std::hash::{DefaultHasher, Hash, Hasher};

use super::history::{History, Point};
use super::screen::Screen;

/// Of a longer history, only the end is stored. It bounds how long making a record can take.
const MAX_BYTES: usize = 16 << 20;
/// A journal starts afresh once it is larger than twice its text and this.
const SLACK: usize = 64 << 10;

pub struct Record {
    pub bytes: Vec<u8>,
    /// Whether it makes the records before it needless.
    pub is_whole: bool,
}

/// How much of a terminal its journal holds.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// The history's lines before this one have not changed.
    pub line: usize,
    pub generation: u64,
    size: usize,
    /// Of the last record, if that was small.
    digest: Option<u64>,
}

/// None if the text is as the last record left it.
pub fn record(screen: &mut Screen, prompts: &[Point], agent: Option<usize>) -> Option<Record> {
    let (shown, generation) = (screen.main_lines(), screen.generation());
    let history = &mut screen.history;
    let first = history.first_within(MAX_BYTES);
    let limit = 2 * (history.size_from(first) + shown.size_from(0)) + SLACK;
    let before = history.journal.filter(|before| {
        before.line >= first && before.size + history.size_from(before.line) < limit
    });
    let from = before.map_or(first, |before| before.line);

    let prompts = &prompts[prompts.partition_point(|prompt| prompt.line < from)..];
    let head = [first, from, agent.map_or(0, |line| line + 1), prompts.len()];
    let mut bytes =
        Vec::with_capacity(48 + 16 * prompts.len() + history.size_from(from) + shown.size_from(0));
    for number in head.into_iter().chain(prompts.iter().flat_map(|at| [at.line, at.offset])) {
        bytes.extend((number as u64).to_le_bytes());
    }
    history.write_lines(from, &mut bytes);
    shown.write_lines(0, &mut bytes);

    // A program on the alternate screen draws on and on, and changes nothing here.
    let digest = (bytes.len() < SLACK).then(|| {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        hasher.finish()
    });
    let is_new = digest.is_none() || before.is_none_or(|before| before.digest != digest);
    let size = before.map_or(0, |before| before.size) + if is_new { bytes.len() } else { 0 };
    history.journal = Some(Progress { line: history.end().line, generation, size, digest });
    is_new.then_some(Record { bytes, is_whole: before.is_none() })
}

/// The text that records add up to.
#[derive(Default)]
pub struct Recollection {
    pub(super) lines: History,
    pub(super) prompts: Vec<Point>,
    pub(super) agent: Option<usize>,
}

impl Recollection {
    /// Says whether the record was sound.
    pub fn add(&mut self, record: &[u8]) -> bool {
        self.read(record).is_some()
    }

    fn read(&mut self, mut record: &[u8]) -> Option<()> {
        let input = &mut record;
        let (first, from, agent) = (number(input)?, number(input)?, number(input)?);
        self.cut_at(from);
        for _ in 0..number(input)? {
            self.prompts.push(Point { line: number(input)?, offset: number(input)? });
        }
        self.lines.drop_before(first);
        self.lines.read_lines(input)?;
        self.lines.read_lines(input)?;
        self.agent = agent.checked_sub(1);
        input.is_empty().then_some(())
    }

    /// Leaves out what the pane's agent has shown, which it shows again when it resumes.
    pub fn forget_agent(&mut self) {
        if let Some(line) = self.agent {
            self.cut_at(line);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.len() == 0
    }

    fn cut_at(&mut self, line: usize) {
        self.lines.drop_from(line);
        self.prompts.truncate(self.prompts.partition_point(|prompt| prompt.line < line));
    }
}

pub(super) fn number(input: &mut &[u8]) -> Option<usize> {
    let (bytes, rest) = input.split_first_chunk()?;
    *input = rest;
    u64::from_le_bytes(*bytes).try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::term::testing::{feed, rich_output, seeded, sizes, terminal};
    use crate::term::{Modes, Size, Terminal};

    const SIZE: Size = Size { cols: 20, rows: 4 };

    /// Adds the terminal's next record to a file.
    fn save(terminal: &mut Terminal, file: &mut Vec<Vec<u8>>) {
        if let Some(Record { bytes, is_whole }) = terminal.record() {
            file.truncate(if is_whole { 0 } else { file.len() });
            file.push(bytes);
        }
        assert!(!terminal.has_unrecorded());
    }

    fn read(file: &[Vec<u8>]) -> Recollection {
        let mut text = Recollection::default();
        assert!(file.iter().all(|record| text.add(record)));
        text
    }

    fn restored(text: Recollection) -> Terminal {
        let mut terminal = Terminal::new(SIZE, 10_000);
        terminal.restore(text);
        terminal
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn records_add_up_to_the_text(
            limit in 0..12usize,
            steps in prop::collection::vec((rich_output(), prop::option::weighted(0.1, sizes()), 0..3), 0..80),
        ) {
            let (mut original, mut file) = (Terminal::new(SIZE, limit), Vec::new());
            for (output, size, wait) in steps {
                feed(&mut original, output);
                size.into_iter().for_each(|size| original.resize(size));
                if wait == 0 {
                    save(&mut original, &mut file);
                }
            }
            save(&mut original, &mut file);
            original.reset_modes();
            let copy = restored(read(&file));
            let (copied, text) = (copy.full_text(), original.full_text());
            prop_assert_eq!(copied.trim_end(), text.trim_end());
        }
    }

    #[test]
    fn version_1_is_read_and_written_with_its_styles_links_and_prompts() {
        let numbers = |numbers: &[u64]| numbers.iter().flat_map(|n| n.to_le_bytes()).collect();
        let stored: [Vec<u8>; 3] = [
            numbers(&[0, 0, 0, 1, 1, 0, 0, 2]),
            b"\x1b\0\0\0\x04\0\x01\x02\0\0\0\x02\0\0".into(),
            b"\x01\x02\0\x0d\x01\x01\x02\x03a\0\x02i\0u:\0\x03\xe4\xb8\xad\x02\0\0e\x04\xcc\x81$x"
                .into(),
        ];
        let mut original = Terminal::new(SIZE, 100);
        original.expect_marks(Some("key".into()));
        let line = "\x1b[1;31;48;2;1;2;3ma\x1b[m\x1b]8;id=i;u:\x07中\x1b]8;;\x07e\u{301}\r\n";
        feed(&mut original, format!("{line}\x1b]777;mark;key;1;prompt;;\x07$x"));
        assert_eq!(original.record().unwrap().bytes, stored.concat());

        let copy = restored(read(&[stored.concat()]));
        assert_eq!(copy.screen().row(0), original.screen().row(0));
        assert_eq!(copy.prompts(), [Point { line: 1, offset: 0 }]);
        assert_eq!(copy.screen().position(), (2, 0));
    }

    #[test]
    fn only_text_comes_back() {
        let output = "\x1b[6n\x1b]52;c;eA==\x07\x1b]9;hi\x07\x1b[>1u\x1b[?1003;2004ha\x1b[?1049hb";
        let mut copy = restored(read(&[terminal(20, 4, output).record().unwrap().bytes]));
        assert_eq!((copy.take_replies(), copy.take_events()), (vec![], vec![]));
        assert_eq!((copy.modes(), copy.full_text().trim_end()), (Modes::default(), "a"));
    }

    #[test]
    fn a_record_holds_only_what_is_new_and_the_file_stays_bounded() {
        let line = format!("{}\r\n", "x".repeat(19));
        let (mut original, mut file) = (terminal(20, 4, line.repeat(11_000)), Vec::new());
        save(&mut original, &mut file);
        let (whole, mut rewrites) = (file[0].len(), 0);
        for _ in 0..300 {
            feed(&mut original, line.repeat(100));
            save(&mut original, &mut file);
            assert!(file[1..].iter().all(|record| record.len() < 3000));
            assert!(file.concat().len() < 2 * whole + SLACK + 3000);
            rewrites += usize::from(file.len() == 1);
        }
        assert_eq!(rewrites, 2);

        feed(&mut original, "\x1b[?1049hmenu");
        save(&mut original, &mut file);
        feed(&mut original, "more");
        assert!(original.record().is_none());
        feed(&mut original, "\x1b[?1049l\x1b[H\x1b[2J\x1b[3J");
        save(&mut original, &mut file);
        assert!(file.len() == 1 && read(&file).is_empty());
    }

    #[test]
    fn an_alternate_screen_that_is_kept_is_saved_as_the_agents_own_output() {
        let mut original = terminal(20, 4, "old\r\n$ ai\r\n");
        original.mark_agent(true);
        feed(&mut original, "\x1b[?1049;1003h\x1b[Hsaid\x1b[4Hfooter\x1b[2H");
        let shown = original.screen_text();
        original.keep_screen();
        assert_eq!((original.screen_text(), original.modes()), (shown, Modes::default()));
        let mut text = original.recollect();
        text.forget_agent();
        assert_eq!(restored(text).full_text().trim_end(), "old\n$ ai");
        let whole = restored(original.recollect()).full_text();
        assert_eq!(whole.trim_end(), "old\n$ ai\nsaid\n\n\nfooter");
    }

    #[test]
    fn an_agents_own_output_can_be_left_out_however_it_took_the_screen() {
        for (taking, kept) in
            [("", "old\n$ ai"), ("\x1b[2J\x1b[H", "old\n$ ai"), ("\x1b[H\x1b[J", "")]
        {
            let mut original = terminal(20, 4, "old\r\n$ ai\r\n");
            original.mark_agent(true);
            feed(&mut original, format!("{taking}{}", "said\r\n".repeat(9)));
            let mut text = read(&[original.record().unwrap().bytes]);
            text.forget_agent();
            assert_eq!(restored(text).full_text().trim_end(), kept, "{taking:?}");
        }
    }
}
