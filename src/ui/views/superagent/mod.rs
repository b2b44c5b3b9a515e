//! The Super-agent's panel: pages of rows, one Ticket in full, and the local source's composer.

mod pages;
mod search;
mod settings;
mod ticket;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Paragraph, Widget};

use self::pages::PAGES;
use super::status::StatusView;
use super::status::section::Row;
use super::{Heading, View, World};
use crate::command::{SendMessage, SuperCommand};
use crate::protocol::report::State;
use crate::superagent::model::Ticket;
use crate::superagent::wire::{self, Power};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};
use crate::ui::composer::Composer;
use crate::ui::scroll::Scroll;
use crate::ui::{Look, Step, text};

pub struct SuperView {
    page: usize,
    rows: StatusView,
    /// The Ticket that is shown in full, in place of the page.
    opened: Option<(u64, Scroll)>,
    composer: Composer,
    /// While the composer has the keys: the Ticket that it writes to, if any.
    writing: Option<Option<u64>>,
    shows_help: bool,
    shows_reasoning: bool,
    /// Where the pages' names were drawn.
    tabs: std::cell::Cell<Rect>,
}

impl SuperView {
    pub fn new(draft: &str) -> Self {
        Self {
            page: 0,
            rows: StatusView::of(PAGES[0].sections),
            opened: None,
            composer: Composer::new(draft),
            writing: None,
            shows_help: false,
            shows_reasoning: false,
            tabs: Default::default(),
        }
    }

    fn turn_to(&mut self, page: usize) {
        self.page = page % PAGES.len();
        (self.rows, self.opened) = (StatusView::of(PAGES[self.page].sections), None);
    }

    /// The one that is open, or else that of the selected row.
    fn ticket<'a>(&self, world: &World<'a>) -> Option<&'a Ticket> {
        let selected = || pages::ticket_of(&self.rows.current(world)?);
        let id = self.opened.as_ref().map(|(id, _)| *id).or_else(selected)?;
        search::boards(world.superagent).flat_map(|board| &board.tickets).find(|it| it.id == id)
    }

    fn current(&self, world: &World) -> Option<Row> {
        match self.opened {
            Some(_) => self.ticket(world).map(pages::ticket_row),
            None => self.rows.current(world),
        }
    }

    fn help(&self, world: &World) -> String {
        let of_row = self.current(world).and_then(|row| settings::help(&row));
        of_row.unwrap_or_else(|| PAGES[self.page].help.into())
    }

    fn write(&mut self, ticket: Option<u64>, event: &KeyEvent) -> Step {
        if event.key().code == KeyCode::Esc {
            self.writing = None;
            return Step::Stay;
        }
        let send =
            |text| SuperCommand::Send(SendMessage { text, ticket, ..SendMessage::default() });
        self.composer.key(event, &[]).map_or(Step::Stay, |text| Step::Submit(send(text).into()))
    }

    fn tab_labels(&self, width: u16) -> Vec<String> {
        let label = |index: usize, full: bool| match full || index == self.page {
            true => format!(" {} {} ", index + 1, PAGES[index].name),
            false => format!(" {} ", index + 1),
        };
        let all = |full| (0..PAGES.len()).map(|index| label(index, full)).collect::<Vec<_>>();
        all(all(true).concat().len() <= usize::from(width))
    }

    /// Gives what is left above.
    fn draw_help(&self, world: &World, look: &Look, area: Rect, buffer: &mut Buffer) -> Rect {
        let inner = area.inner(Margin::new(1, 0));
        let mut lines = text::wrap(&self.help(world), Style::new(), inner.width.into());
        lines.insert(0, Span::styled("─".repeat(inner.width.into()), look.border).into());
        let height = (lines.len() as u16).min(area.height / 2);
        Paragraph::new(lines).render(Rect { y: area.bottom() - height, height, ..inner }, buffer);
        Rect { height: area.height - height, ..area }
    }
}

impl View for SuperView {
    fn heading(&self, world: &World) -> Heading {
        let status = &world.superagent.status;
        let state = match status.state {
            Power::Error => Some((State::Error, None)),
            _ if status.needs_you > 0 => {
                Some((State::Blocked, Some(format!("{} for you", status.needs_you))))
            }
            _ if status.active_tickets > 0 => {
                Some((State::Working, Some(wire::active(status.active_tickets))))
            }
            _ => None,
        };
        Heading { title: "global".into(), state }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        if self.writing.is_some() {
            return vec![("Enter", "send"), ("C-j", "new line"), ("Esc", "keep for later")];
        }
        let (mut hints, ticket) = (Vec::new(), self.ticket(world));
        let on_enter = if self.opened.is_some() { "reasoning" } else { "open" };
        hints.extend(ticket.map(|_| ("Enter", on_enter)));
        hints.extend(ticket.map(|_| ("a", "answer")));
        let actions = self.current(world).into_iter().flat_map(|row| row.actions);
        hints.extend(actions.map(|action| (action.key, action.meaning)));
        hints.extend([("?", "help"), ("i", "write"), ("/", "search"), ("Tab", "page")]);
        hints.push(("Esc", if self.opened.is_some() { "back" } else { "close" }));
        hints
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, mut area: Rect, buffer: &mut Buffer) {
        let prompt = match self.writing {
            Some(Some(ticket)) => format!("To Ticket {ticket}"),
            Some(None) => "What should be done?".into(),
            None => "i writes to the Super-agent".into(),
        };
        area = self.composer.draw(&prompt, focused && self.writing.is_some(), look, area, buffer);
        if self.shows_help {
            area = self.draw_help(world, look, area, buffer);
        }
        let top = Rect { height: 1, ..area }.intersection(area).inner(Margin::new(1, 0));
        let style = |index| if index == self.page { look.selected.bold() } else { look.muted };
        let labels = self.tab_labels(top.width).into_iter().enumerate();
        text::put(
            buffer,
            top,
            labels.map(|(index, name)| Span::styled(name, style(index))).collect(),
        );
        self.tabs.set(top);
        let body = Rect { y: area.y + 2, ..area }.intersection(area);
        match self.opened.as_ref().zip(self.ticket(world)) {
            _ if body.is_empty() => {}
            Some(((_, scroll), ticket)) => {
                ticket::draw(ticket, world, scroll, self.shows_reasoning, look, body, buffer)
            }
            None => self.rows.draw(world, look, focused && self.writing.is_none(), body, buffer),
        }
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        if let Some(ticket) = self.writing {
            return self.write(ticket, event);
        }
        let (key, ticket) = (event.chord(), self.ticket(world).map(|ticket| ticket.id));
        self.opened.take_if(|_| ticket.is_none());
        let back = self.page + PAGES.len() - 1;
        match (key.code, &mut self.opened) {
            _ if key.mods.intersects(Mods::CTRL | Mods::ALT) => {}
            (KeyCode::Esc, _) if self.shows_help => self.shows_help = false,
            (KeyCode::Char('?'), _) => self.shows_help ^= true,
            (KeyCode::Char('i'), _) => self.writing = Some(None),
            (KeyCode::Char('/'), _) => {
                self.turn_to(PAGES.len() - 1);
                return search::ask(world);
            }
            (KeyCode::Char('a'), _) if ticket.is_some() => self.writing = Some(ticket),
            (KeyCode::Char(digit @ '1'..='6'), _) => self.turn_to(digit as usize - '1' as usize),
            (KeyCode::Tab, _) if key.mods.contains(Mods::SHIFT) => self.turn_to(back),
            (KeyCode::Left, _) => self.turn_to(back),
            (KeyCode::Tab | KeyCode::Right, _) => self.turn_to(self.page + 1),
            (KeyCode::Enter, None) if ticket.is_some() => {
                self.opened = ticket.map(|id| (id, Scroll::default()));
            }
            (KeyCode::Enter, Some(_)) => self.shows_reasoning ^= true,
            (_, None) => return self.rows.key(event, world),
            (KeyCode::Esc | KeyCode::Char('q'), Some(_)) => self.opened = None,
            (KeyCode::Up | KeyCode::Char('k'), Some((_, scroll))) => scroll.by(-1),
            (KeyCode::Down | KeyCode::Char('j'), Some((_, scroll))) => scroll.by(1),
            (_, Some((_, scroll))) => {
                scroll.key(event);
                let mut actions = self.current(world).into_iter().flat_map(|row| row.actions);
                let action = actions.find(|action| Some(action.key) == event.text().as_deref());
                return action.map_or(Step::Stay, |action| (action.step)(world));
            }
        }
        Step::Stay
    }

    fn mouse(&mut self, event: &MouseEvent, world: &World) -> Step {
        let tabs = self.tabs.get();
        if event.kind == MouseKind::Press(Button::Left)
            && tabs.contains((event.col, event.row).into())
        {
            let mut end = usize::from(tabs.x);
            let clicked = self.tab_labels(tabs.width).iter().position(|label| {
                end += label.len();
                usize::from(event.col) < end
            });
            clicked.into_iter().for_each(|page| self.turn_to(page));
            return Step::Stay;
        }
        let Some((_, scroll)) = &mut self.opened else { return self.rows.mouse(event, world) };
        scroll.mouse(event);
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.writing.get_or_insert(None);
        self.composer.paste(text);
    }

    fn accepted(&mut self) {
        (self.composer, self.writing) = (Composer::new(""), None);
    }

    fn draft(&self) -> String {
        self.composer.text()
    }
}
