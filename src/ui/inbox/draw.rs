//! Draws the inbox: the list, and beside or below it the selected item with its preview.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::{InboxList, Mode, can_be_read, is_at_limit};
use crate::inbox::{Other, Titles};
use crate::protocol::inbox::{About, Item, Kind};
use crate::protocol::report::State;
use crate::superagent::now;
use crate::ui::{Look, Scene, text};

/// From this width on, the preview is beside the list.
const WIDE: u16 = 150;
const MAX_REPLY_ROWS: u16 = 5;

fn glyph(kind: Kind, look: &Look) -> (&'static str, Style) {
    look.state(match kind {
        _ if kind.blocks() => State::Blocked,
        _ if kind.is_finished() => State::Done,
        _ => State::Error,
    })
}

/// How many are blocked, stuck and finished.
pub fn tally(items: &[&Item], look: &Look) -> Vec<Span<'static>> {
    let counted = [(Kind::Approval, "blocked"), (Kind::Error, "stuck"), (Kind::Done, "finished")];
    let spans = counted.into_iter().filter_map(|(kind, word)| {
        let class = |kind: Kind| (kind.blocks(), kind.is_finished());
        let count = items.iter().filter(|item| class(item.kind) == class(kind)).count();
        let (glyph, style) = glyph(kind, look);
        let style = if kind.blocks() { style.bold() } else { style };
        (count > 0).then(|| Span::styled(format!(" {glyph} {count} {word} "), style))
    });
    spans.collect()
}

impl InboxList {
    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let item = self.selected();
        let holds = |test: fn(&Item) -> bool| item.is_some_and(test);
        let all = match self.mode {
            Mode::Replying => return vec![("Enter", "send"), ("C-j", "new line"), ("Esc", "back")],
            Mode::Typing if item.is_some() => {
                return vec![("Keys", "go to the pane"), ("Esc", "back")];
            }
            Mode::Typing | Mode::Ignoring => {
                return vec![("Keys", "go nowhere"), ("Esc", "back")];
            }
            Mode::Choosing => [
                (holds(|item| item.can_answer), "y", "allow"),
                (holds(|item| item.can_answer), "n", "deny"),
                (holds(|item| is_at_limit(item) && item.can_reply), "w", "wait for the reset"),
                (holds(is_at_limit), "c", "continue with another"),
                (holds(|item| item.can_reply), "r", "reply"),
                (holds(|item| matches!(item.about, About::Pane(_))), "t", "type there"),
                (holds(can_be_read), "m", "mark read"),
                (item.is_some(), "Enter", "go"),
                (!self.items.is_empty(), "↑↓", "move"),
                (item.is_some(), "PgDn", "scroll"),
                (true, "Esc", "close"),
            ],
        };
        all.into_iter().filter(|hint| hint.0).map(|(_, key, meaning)| (key, meaning)).collect()
    }

    /// How long until an age reads otherwise.
    pub fn ages_change_in(&self) -> Option<Duration> {
        let waits = self.items.iter().map(|item| {
            let (age, (unit, _)) = age_and_unit(item);
            Duration::from_millis(unit - age % unit)
        });
        waits.min()
    }

    pub fn draw(&self, scene: &Scene, area: Rect, buffer: &mut Buffer) {
        let look = scene.look;
        let faults = scene.world.inbox.others.iter().filter_map(|(name, other)| match other {
            Other::Fault(fault) => Some(format!(" ? session {name} {fault}")),
            Other::Known(_) => None,
        });
        let faults: Vec<_> = faults.collect();
        let rows = (self.items.len().max(1) + faults.len()).min(u16::MAX.into()) as u16;
        let (layout, border) = if area.width >= WIDE {
            (Layout::horizontal([Constraint::Percentage(50), Constraint::Fill(1)]), Borders::LEFT)
        } else {
            let height = rows.min((area.height * 2 / 5).max(1));
            (Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]), Borders::TOP)
        };
        let [list, beside] = area.layout(&layout);
        let fault_rows = (faults.len() as u16).min(list.height / 2);
        let [list, below] =
            list.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(fault_rows)]));
        for (fault, row) in faults.iter().zip(below.rows()) {
            text::put(
                buffer,
                row,
                vec![Span::styled(text::fit(fault, row.width.into()), look.warning)],
            );
        }
        self.draw_rows(&scene.world.inbox.titles(), look, list, buffer);

        let style = if self.mode == Mode::Typing { look.accent } else { look.border };
        let block = Block::new().borders(border).border_style(style);
        let detail = block.inner(beside).inner(Margin::new(1, 0));
        block.render(beside, buffer);
        self.draw_detail(scene, detail, buffer);
    }

    fn draw_rows(&self, titles: &Titles, look: &Look, area: Rect, buffer: &mut Buffer) {
        if self.items.is_empty() {
            return text::put(buffer, area, vec![Span::styled(" Nothing needs you.", look.muted)]);
        }
        let height = usize::from(area.height);
        // The rows after the selected one are those that the next keys will answer.
        let first =
            self.index.saturating_sub(height / 3).min(self.items.len().saturating_sub(height));
        let project = |item: &Item| {
            item.session.as_ref().map_or("Super-agent", |name| titles.of(name)).to_owned()
        };
        let widest = |cell: &dyn Fn(&Item) -> String, most: usize| {
            self.items.iter().map(|item| cell(item).width()).max().unwrap_or(0).min(most)
        };
        let width = usize::from(area.width);
        let kind_width = widest(&|item| item.kind.to_string(), usize::MAX);
        let project_width = widest(&project, width / 6);
        let agent_width = widest(&agent, width / 4);
        let mut drawn = self.drawn.borrow_mut();
        drawn.values_mut().for_each(|row| *row = Rect::ZERO);
        for (item, row) in self.items.iter().skip(first).zip(area.rows()) {
            let is_selected = Some(&item.id) == self.selected.as_ref();
            let (glyph, style) = glyph(item.kind, look);
            let mut spans = vec![
                Span::styled(if is_selected { "▸" } else { " " }, look.accent),
                Span::styled(format!("{glyph} {:kind_width$} ", item.kind), style),
                Span::styled(text::pad(&project(item), project_width) + " ", look.accent),
                Span::raw(text::pad(&agent(item), agent_width) + " "),
                Span::styled(format!("{:>3} ", age(item)), look.muted),
            ];
            let room = width.saturating_sub(text::width(&spans));
            let start = &item.text[..item.text.floor_char_boundary(4 * width)];
            let shown = text::fit(start, room);
            if shown == item.text {
                self.read.borrow_mut().insert(item.id.clone());
            }
            spans.push(Span::raw(shown));
            text::put(buffer, row, spans);
            if is_selected {
                buffer.set_style(row, look.selected);
            }
            drawn.insert(item.id.clone(), row);
        }
    }

    fn draw_detail(&self, scene: &Scene, mut area: Rect, buffer: &mut Buffer) {
        let look = scene.look;
        let reply = self.addressee.as_ref().and_then(|it| self.replies.get(it)).map(|it| &it.field);
        if self.mode == Mode::Replying {
            let rows =
                reply.map_or(1, |field| field.height(area.width.saturating_sub(2), MAX_REPLY_ROWS));
            let [rest, field] =
                area.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(rows)]));
            let [mark, field] =
                field.layout(&Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]));
            text::put(buffer, mark, vec![Span::styled("›", look.accent.bold())]);
            reply.into_iter().for_each(|reply| reply.draw(field, buffer));
            area = rest;
        }
        let width = usize::from(area.width).max(1);
        let Some(item) = self.selected() else {
            let advice = match (&self.selected, self.items.is_empty()) {
                (_, true) => "Agents that ask, fail or finish in any session show up here.",
                (Some(_), false) => "That one has been answered, or has changed. ↓ goes on.",
                (None, false) => "↓ selects a row.",
            };
            return Paragraph::new(text::wrap(advice, look.muted, width)).render(area, buffer);
        };
        let mut lines = text::wrap(&item.text, Style::new().bold(), width);
        let text_lines = lines.len();
        lines.push(Line::default());
        let preview = scene.world.inbox.shown.text(&item.id);
        let height = usize::from(area.height);
        if matches!(item.about, About::Pane(_)) {
            // An agent's dialog is at the end of its screen, and the request comes before all else.
            let screen = screen_lines(preview, width);
            let room = height.saturating_sub(lines.len());
            let hidden = if room > 0 { screen.len().saturating_sub(room) } else { 0 };
            self.scroll.set(self.scroll.get().max(-hidden.cast_signed()));
            lines.extend(
                screen.into_iter().skip(hidden.saturating_add_signed(self.scroll.get().min(0))),
            );
        } else {
            self.scroll.set(self.scroll.get().max(0));
            lines.extend(text::wrap(preview.trim(), Style::new(), width));
        }
        self.scroll.set(self.scroll.get().min(lines.len().saturating_sub(height).cast_signed()));
        let skipped = self.scroll.get().max(0).unsigned_abs();
        let more = lines.len().saturating_sub(skipped + height);
        if height > 0 && text_lines + usize::from(more > 0) <= skipped + height {
            self.read.borrow_mut().insert(item.id.clone());
        }
        let mut shown: Vec<_> = lines.into_iter().skip(skipped).take(height).collect();
        if let Some(last) = shown.last_mut().filter(|_| more > 0) {
            *last = Line::styled(format!("… {} more lines (PgDn)", more + 1), look.warning);
        }
        Paragraph::new(shown).render(area, buffer);
    }
}

/// A screen's rows at another width, with runs of blank rows made one. A rule or a frame that is too
/// long is shortened, and any other row is wrapped, so that no word is lost.
fn screen_lines(screen: &str, width: usize) -> Vec<Line<'static>> {
    let is_frame = |c: char| c == ' ' || ('\u{2500}'..='\u{259f}').contains(&c);
    let mut rows: Vec<&str> = screen.trim_end().lines().map(str::trim_end).collect();
    rows.dedup_by(|row, before| row.is_empty() && before.is_empty());
    let lines = rows.into_iter().flat_map(|row| {
        let row = if row.width() > width { row.trim_end_matches(is_frame) } else { row };
        let lines = text::wrap(row, Style::new(), width);
        if lines.is_empty() { vec![Line::default()] } else { lines }
    });
    lines.collect()
}

fn agent(item: &Item) -> String {
    item.host.as_ref().map_or(item.agent.clone(), |host| format!("{}@{host}", item.agent))
}

/// In milliseconds, with the largest unit that it has one of, or else minutes.
fn age_and_unit(item: &Item) -> (u64, (u64, char)) {
    const MINUTE: (u64, char) = (60_000, 'm');
    let age = now().saturating_sub(item.since);
    let larger = [(86_400_000, 'd'), (3_600_000, 'h')].into_iter().find(|(unit, _)| age >= *unit);
    (age, larger.unwrap_or(MINUTE))
}

/// Such as `5m`.
fn age(item: &Item) -> String {
    let (age, (unit, letter)) = age_and_unit(item);
    if age < unit { "now".into() } else { format!("{}{letter}", age / unit) }
}
