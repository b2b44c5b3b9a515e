//! Markdown as styled lines of a given width. What is too wide wraps.

mod layout;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

pub use self::layout::Layout;
use super::{Look, text};

/// A table that is shown as a list repeats its headings in every row.
const MAX_HEADING: usize = 200;

type Spans = Vec<Span<'static>>;

struct Writer<'a> {
    look: &'a Look,
    width: usize,
    lines: Vec<Line<'static>>,
    /// The paragraph or cell being read.
    spans: Spans,
    /// For each open tag, with those around it applied.
    styles: Vec<Style>,
    /// For each open quote or list item: what its next line begins with, and the lines after.
    margins: Vec<(String, String)>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<Spans>>,
    wants_gap: bool,
}

pub fn render(source: &str, width: usize, look: &Look) -> Vec<Line<'static>> {
    let mut layout = Layout::default();
    layout.update(source, false, width, look);
    layout.into_lines()
}

fn parser(source: &str) -> Parser<'_> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(source, options)
}

impl<'a> Writer<'a> {
    /// It begins between two blocks, and with a blank line if it `wants_gap`.
    fn new(width: usize, look: &'a Look, wants_gap: bool) -> Self {
        Self {
            look,
            width,
            lines: Vec::new(),
            spans: Vec::new(),
            styles: Vec::new(),
            margins: Vec::new(),
            lists: Vec::new(),
            links: Vec::new(),
            table: Vec::new(),
            wants_gap,
        }
    }

    fn write(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.add(&text, Style::new())
            }
            Event::Code(text) => self.add(&text, self.look.info),
            // Agents break lines where they mean to, as in a chat.
            Event::SoftBreak | Event::HardBreak => self.add("\n", Style::new()),
            Event::TaskListMarker(done) => {
                self.add(if done { "[x] " } else { "[ ] " }, self.look.muted)
            }
            Event::Rule => {
                self.start(Tag::Paragraph);
                self.add(&"─".repeat(self.room().min(24)), self.look.border);
                self.end(TagEnd::Paragraph);
            }
            _ => {}
        }
    }

    fn is_between_blocks(&self) -> bool {
        self.styles.is_empty()
    }

    fn add(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), self.inherited().patch(style)));
    }

    fn inherited(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn start(&mut self, tag: Tag) {
        let plain = Style::new();
        let style = match tag {
            Tag::Emphasis => plain.italic(),
            Tag::Strong | Tag::TableHead => plain.bold(),
            Tag::Strikethrough => plain.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                plain.underlined()
            }
            block => {
                self.flush();
                self.start_block(&block)
            }
        };
        self.styles.push(self.inherited().patch(style));
    }

    fn start_block(&mut self, tag: &Tag) -> Style {
        match tag {
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => {
                return self.look.accent.bold();
            }
            Tag::Heading { .. } => return Style::new().bold(),
            Tag::CodeBlock(_) => {
                self.margins.push(("  ".into(), "  ".into()));
                return self.look.info;
            }
            Tag::BlockQuote(_) => self.margins.push(("│ ".into(), "│ ".into())),
            Tag::List(first) => self.lists.push(*first),
            Tag::Item => {
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, *next + 1));
                let marker = number.map_or("• ".into(), |number| format!("{number}. "));
                self.margins.push((marker.clone(), " ".repeat(marker.width())));
            }
            Tag::Table(_) => self.table = vec![Vec::new()],
            Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
        Style::new()
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis
            | TagEnd::Strong
            | TagEnd::Strikethrough
            | TagEnd::TableHead
            | TagEnd::TableRow => {}
            TagEnd::Link | TagEnd::Image => {
                let url = self
                    .links
                    .pop()
                    .filter(|url| self.spans.last().is_none_or(|span| span.content != *url));
                url.inspect(|url| self.add(&format!(" ({url})"), self.look.muted));
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.spans);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            block => {
                if block == TagEnd::Table {
                    self.lay_out_table();
                }
                // A reply of "42." is a list item that has only its marker.
                if block == TagEnd::Item
                    && self.spans.is_empty()
                    && self.margins.last().is_some_and(|(next, rest)| next != rest)
                {
                    self.add(" ", Style::new());
                }
                self.flush();
                match block {
                    TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Item => {
                        drop(self.margins.pop())
                    }
                    TagEnd::List(_) => _ = self.lists.pop(),
                    _ => {}
                }
                self.wants_gap |= block != TagEnd::Item && self.lists.is_empty();
            }
        }
    }

    /// In columns if they fit, else each row as a list of `heading: cell`.
    fn lay_out_table(&mut self) {
        let table = std::mem::take(&mut self.table);
        let columns = table.first().map_or(0, Vec::len);
        let widest = |column: usize| {
            table.iter().filter_map(|row| row.get(column)).map(|cell| text::width(cell)).max()
        };
        let widths: Vec<usize> = (0..columns).filter_map(widest).collect();
        let fits = widths.iter().map(|width| width + 2).sum::<usize>() <= self.room() + 2;
        let label = |heading: &Spans| {
            let whole: String = heading.iter().map(|span| &*span.content).collect();
            let style = heading.first().map(|span| span.style).unwrap_or_default();
            Span::styled(whole.chars().take(MAX_HEADING).collect::<String>(), style)
        };
        let labels: Spans = table.iter().take(1).flatten().map(label).collect();
        for row in table.iter().skip(usize::from(!fits && table.len() > 1)) {
            for ((cell, width), heading) in row.iter().zip(&widths).zip(&labels) {
                if !fits {
                    self.spans.extend([heading.clone(), Span::raw(": ")]);
                }
                self.spans.extend(cell.iter().cloned());
                self.spans.push(Span::raw(if fits {
                    " ".repeat(width + 2 - text::width(cell))
                } else {
                    "\n".into()
                }));
            }
            self.flush();
            self.wants_gap = !fits;
        }
    }

    /// Deep nesting may take at most half of the width.
    fn margin(&mut self) -> String {
        let half = self.width / 2;
        let parts = self.margins.iter_mut().take(half);
        let parts: String =
            parts.map(|(next, rest)| std::mem::replace(next, rest.clone())).collect();
        parts.chars().take(half).collect()
    }

    fn room(&self) -> usize {
        let half = self.width / 2;
        self.width
            - self.margins.iter().take(half).map(|(_, rest)| rest.width()).sum::<usize>().min(half)
    }

    fn flush(&mut self) {
        if self.spans.is_empty() {
            return;
        }
        if std::mem::take(&mut self.wants_gap) {
            self.lines.push(Line::default());
        }
        for mut line in text::wrap_spans(&std::mem::take(&mut self.spans), self.room()) {
            line.spans.insert(0, Span::styled(self.margin(), self.look.muted));
            self.lines.push(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::term::ColorDepth;

    pub(super) fn look() -> Look {
        let config = Config::defaults().unwrap();
        Look::new(&config.themes[0], config.mode, &Default::default(), ColorDepth::True)
    }

    fn plain(source: &str, width: usize) -> String {
        let lines = render(source, width, &look());
        assert!(lines.iter().all(|line| line.width() <= width.max(2)));
        lines.iter().map(|line| line.to_string().trim_end().to_owned() + "\n").collect()
    }

    #[test]
    fn blocks_keep_their_shape_when_wrapped() {
        let source = "# Plan\nUse **one** [lock](u).\n\n1. first of all things\n   - inner\n2. `b`\n\n> so\n\n```\nif x {\n\ty\n}\n```";
        let expected = "Plan\n\nUse one lock\n(u).\n\n1. first of all\n   things\n   • inner\n2. b\n\n│ so\n\n  if x {\n      y\n  }\n";
        assert_eq!(plain(source, 16), expected);
    }

    #[test]
    fn a_table_too_wide_becomes_a_list() {
        let table = "| Name | Use |\n|-|-|\n| a | quick work |\n| b | none |";
        assert_eq!(plain(table, 16), "Name  Use\na     quick work\nb     none\n");
        assert_eq!(plain(table, 15), "Name: a\nUse: quick work\n\nName: b\nUse: none\n");
    }

    #[test]
    fn nothing_is_cut_and_no_control_character_is_left() {
        let text = plain(&format!("{}{}\x1b[2J<b>", "> ".repeat(40), "中x".repeat(50)), 9);
        assert_eq!((text.matches('中').count(), text.matches('x').count()), (50, 50));
        assert!(!text.contains('\x1b') && text.replace(['\n', '│', ' '], "").ends_with("[2J<b>"));
    }

    /// Work that grew with the square of any of these would take hours.
    #[test]
    fn depth_and_repetition_cost_no_more_than_their_length() {
        let lines = "x\n".repeat(100_000);
        let quotes = plain(&format!("{}{}", ">".repeat(100_000), lines.replace('\n', " ")), 8);
        assert_eq!(quotes.matches('x').count(), 100_000);
        let emphasis = format!("{}x{}", "*a ".repeat(50_000), " b*".repeat(50_000));
        assert_eq!(plain(&emphasis, 80).matches('b').count(), 50_000);
        let table = format!("|{}|\n|-|\n{}", "h".repeat(200_000), "|x|\n".repeat(1000));
        assert_eq!(plain(&table, 80).matches('h').count(), 1000 * MAX_HEADING);
    }

    #[test]
    fn text_past_the_limit_is_counted() {
        let source = format!("a{}", "\n".repeat(layout::MAX_SOURCE + 6));
        assert_eq!(plain(&source, 40), "a\n\n… and 7 bytes more\n");
    }

    #[test]
    fn a_bare_number_is_not_lost_as_an_empty_list() {
        assert_eq!(plain("42.", 16), "42.\n");
        assert_eq!(plain("- a\n-\n- b", 16), "• a\n•\n• b\n");
    }
}
