//! The layout of a text that may still be growing. Blocks that have ended are laid out once.

use pulldown_cmark::Event;
use ratatui::text::{Line, Span};

use super::{Writer, parser};
use crate::ui::{Look, text};

/// Keys wait while a text is laid out.
pub(super) const MAX_SOURCE: usize = 1 << 20;
/// How many bytes one update of a growing text may lay out, on average.
const ALLOWANCE: usize = 8 << 10;

/// A place between two blocks, where nothing that follows can change the lines before it.
#[derive(Clone, Copy, Default)]
struct Boundary {
    offset: usize,
    line: usize,
    wants_gap: bool,
}

/// The lines of one text, kept from frame to frame.
#[derive(Default)]
pub struct Layout {
    for_screen: Option<(usize, Look)>,
    /// The text so far, up to the limit.
    source: String,
    /// How many bytes of the text are past the limit. The last lines then say so.
    excess: usize,
    lines: Vec<Line<'static>>,
    /// How many of the lines show `source`.
    source_lines: usize,
    settled: Boundary,
    /// A link's definition can change any block, so a text that has one never settles.
    has_definitions: bool,
    /// Whether the last words were added without reading their Markdown.
    is_rough: bool,
    /// What updates have left unused of their allowance.
    saved_up: usize,
}

impl Layout {
    pub fn lines(&self) -> &[Line<'static>] {
        &self.lines
    }

    pub(super) fn into_lines(self) -> Vec<Line<'static>> {
        self.lines
    }

    /// Lays out what has changed. While the text `is_growing` and its last block is longer than the
    /// allowance, that block is laid out only now and then, and new words are added to it as they are.
    pub fn update(&mut self, text: &str, is_growing: bool, width: usize, look: &Look) {
        let (source, excess) = text.split_at(text.floor_char_boundary(MAX_SOURCE));
        let is_same_screen =
            self.for_screen.as_ref().is_some_and(|known| known.0 == width && known.1 == *look);
        if !is_same_screen || !source.starts_with(&self.source) {
            *self = Self { for_screen: Some((width, look.clone())), ..Self::default() };
        }
        let known = self.source.len();
        if known == source.len() && !self.is_rough && self.excess == excess.len() {
            return;
        }
        self.source.push_str(&source[known..]);
        self.lines.truncate(self.source_lines);
        if known < source.len() || self.is_rough {
            self.saved_up += ALLOWANCE;
            let is_affordable = source.len() - self.settled.offset <= self.saved_up;
            if is_affordable || known == 0 || !is_growing || !excess.is_empty() {
                self.lay_out_rest(width, look);
            } else {
                self.add_roughly(known, width);
            }
        }
        self.source_lines = self.lines.len();
        self.excess = excess.len();
        if self.excess > 0 {
            let mut writer = Writer::new(width, look, !self.lines.is_empty());
            writer.add(&format!("… and {} bytes more", self.excess), look.muted);
            writer.flush();
            self.lines.extend(writer.lines);
        }
    }

    /// Lays out all that follows the settled blocks, and settles those that have ended since.
    fn lay_out_rest(&mut self, width: usize, look: &Look) {
        let mut events = parser(&self.source[self.settled.offset..]);
        self.has_definitions |= events.reference_definitions().iter().next().is_some();
        if self.has_definitions && self.settled.offset > 0 {
            self.settled = Boundary::default();
            events = parser(&self.source);
        }
        let start = self.settled;
        let mut writer = Writer::new(width, look, start.wants_gap);
        for (event, range) in events.into_offset_iter() {
            if writer.is_between_blocks()
                && !self.has_definitions
                && matches!(event, Event::Start(_) | Event::Rule)
                && let Some(offset) = firm_start(&self.source, start.offset + range.start)
            {
                let line = start.line + writer.lines.len();
                self.settled = Boundary { offset, line, wants_gap: writer.wants_gap };
            }
            writer.write(event);
        }
        writer.flush();
        self.lines.truncate(start.line);
        self.lines.extend(writer.lines);
        self.is_rough = false;
        self.saved_up = 0;
    }

    /// Goes on from the last line, with its indentation and in its style.
    fn add_roughly(&mut self, known: usize, width: usize) {
        // White space at the end shows only once something follows it.
        let shown = self.source[..known].trim_end().len();
        let words = self.source[shown..].trim_end();
        self.is_rough = true;
        if words.is_empty() {
            return;
        }
        let is_unsettled = self.lines.len() > self.settled.line;
        let mut spans = self.lines.pop_if(|_| is_unsettled).unwrap_or_default().spans;
        let margin = if spans.is_empty() { Span::default() } else { spans.remove(0) };
        let style = spans.last().map(|span| span.style).unwrap_or_default();
        spans.push(Span::styled(words.to_owned(), style));
        let lines = text::wrap_spans(&spans, width.saturating_sub(margin.width()));
        self.lines.extend(text::hang(margin, lines));
    }
}

/// Where the line of a block that begins at `offset` starts, if no more text can join that block to
/// the one before it: a blank line is between them, and the block's first line is whole.
fn firm_start(source: &str, offset: usize) -> Option<usize> {
    let before = source[..offset].trim_end_matches([' ', '\t']);
    let follows_blank_line = before.ends_with("\n\n") || before.ends_with("\n\r\n");
    (follows_blank_line && source[offset..].contains('\n')).then_some(before.len())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    use super::super::render;
    use super::super::tests::look;
    use super::*;

    #[rustfmt::skip]
    const PARTS: &[&str] = &[
        "\n", "\n", "\n\n", "\n\n", "\n\n", "\n\n", "\r\n", "\r", " ", "  ", "    ", "\t", "word", "some more words ",
        "中文", "é", "# ", "#", "- ", "* ", "1. ", "2", ".", "7) ", "> ", "```", "```sh\n", "~~~", "`", "**", "_",
        "~~", "---", "===", "| a | b |\n", "|-|-|\n", "|", "[x] ", "[a]", "[a]: /u", "[b](u)", "\"", "<div>",
        "<!--", "-->", "<pre>", "</pre>", "\\", "&amp;",
    ];

    #[test]
    fn a_text_laid_out_as_it_grows_is_always_as_if_laid_out_whole() {
        let look = look();
        let config = Config { cases: 1500, failure_persistence: None, ..Config::default() };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let texts = (vec(select(PARTS), 0..40), 1..6usize, 4..40usize);
        let checked = runner.run(&texts, |(parts, piece, width)| {
            let (text, mut layout) = (parts.concat(), Layout::default());
            let ends = text.char_indices().map(|(at, _)| at).step_by(piece).chain([text.len()]);
            for so_far in ends.map(|end| &text[..end]) {
                layout.update(so_far, true, width, &look);
                proptest::prop_assert_eq!(layout.lines(), render(so_far, width, &look));
            }
            Ok(())
        });
        checked.unwrap();
    }

    /// Streams a text in pieces. Gives how many bytes were laid out as Markdown on the way.
    fn stream(text: &str) -> usize {
        let (look, mut layout, mut work) = (look(), Layout::default(), 0);
        for end in (500..text.len()).step_by(500) {
            let unsettled = end - layout.settled.offset;
            layout.update(&text[..end], true, 40, &look);
            work += if layout.is_rough { 0 } else { unsettled };
            let last_letter = text[..end].trim_end().chars().last().unwrap();
            let last_line = layout.lines().last().unwrap();
            assert!(last_line.to_string().trim_end().ends_with(last_letter), "{last_line}");
            assert!(last_line.width() <= 40);
        }
        layout.update(text, false, 40, &look);
        assert_eq!(layout.lines(), render(text, 40, &look));
        work
    }

    #[test]
    fn blocks_that_have_ended_are_not_laid_out_again() {
        let text = "A paragraph of some words.\n\n".repeat(3000);
        assert!(stream(&text) < 2 * text.len());
    }

    #[test]
    fn a_block_without_end_shows_its_last_words_and_keeps_to_the_allowance() {
        for start in ["", "```\n", "[a]: /u\n\n"] {
            for line in ["one two three ", "one two three\n"] {
                let text = start.to_owned() + &line.repeat(4000);
                assert!(stream(&text) <= text.len() / 500 * ALLOWANCE, "{start:?} {line:?}");
            }
        }
    }

    #[test]
    fn another_text_or_width_is_laid_out_afresh_and_the_excess_is_counted_as_it_grows() {
        let (look, mut layout) = (look(), Layout::default());
        let long = format!("a{}", "\n".repeat(MAX_SOURCE));
        let longer = format!("{long}more");
        for (text, width) in [
            ("one\n\ntwo three\n", 20),
            ("one\n\ntwo three\n", 5),
            ("six\n\ntwo three\n", 5),
            (&long, 30),
            (&longer, 30),
        ] {
            layout.update(text, true, width, &look);
            assert_eq!(layout.lines(), render(text, width, &look));
        }
    }
}
