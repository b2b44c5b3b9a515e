//! The status pane: a list of sections, each a plain function of the world.

mod health;
pub(super) mod section;
mod skills;
pub(super) mod superagent;
mod tasks;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use self::section::{Row, Section};
use super::{Heading, View, World};
use crate::protocol::report::State;
use crate::task::Phase;
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};
use crate::ui::scroll::{Scroll, Sheet};
use crate::ui::{Look, Step};

/// From the top.
const SECTIONS: &[fn(&World) -> Section] =
    &[health::section, tasks::section, superagent::section, skills::section];
const PAGE: isize = 10;

pub struct StatusView {
    sections: fn(&World) -> Vec<Section>,
    /// A row's id, because rows come and go above it.
    selected: Option<String>,
    scroll: Scroll,
    /// The id of the row on each line of the last frame.
    drawn: std::cell::RefCell<Vec<Option<String>>>,
}

impl Default for StatusView {
    fn default() -> Self {
        Self::of(|world| SECTIONS.iter().map(|section| section(world)).collect())
    }
}

impl StatusView {
    /// The same list, of other sections.
    pub(super) fn of(sections: fn(&World) -> Vec<Section>) -> Self {
        let mut scroll = Scroll::default();
        scroll.show(0);
        Self { sections, selected: None, scroll, drawn: Default::default() }
    }

    fn rows(&self, world: &World) -> Vec<Row> {
        (self.sections)(world).into_iter().flat_map(|section| section.rows).collect()
    }

    /// The first row stands in for one that has gone.
    fn position(&self, rows: &[Row]) -> usize {
        rows.iter().position(|row| Some(&row.id) == self.selected.as_ref()).unwrap_or(0)
    }

    pub(super) fn current(&self, world: &World) -> Option<Row> {
        let rows = self.rows(world);
        let position = self.position(&rows);
        rows.into_iter().nth(position)
    }

    fn step(&mut self, by: isize, world: &World) {
        let rows = self.rows(world);
        let to = self.position(&rows).saturating_add_signed(by);
        self.selected = rows.get(to).or(rows.last()).map(|row| row.id.clone());
        let drawn = self.drawn.borrow();
        let line = drawn.iter().position(|id| *id == self.selected).filter(|_| to > 0).unwrap_or(0);
        // The scroll bar's note covers the last line, and a row's detail lies below it.
        let last = drawn.iter().rposition(|id| *id == self.selected).unwrap_or(0);
        self.scroll.show(last + 1);
        self.scroll.show(line);
    }
}

impl View for StatusView {
    fn heading(&self, world: &World) -> Heading {
        let going = world.tasks.iter().filter(|task| task.phase == Phase::Working).count();
        let state = (going > 0).then(|| (State::Working, Some(format!("{going} running"))));
        Heading { title: String::new(), state }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let actions = self.current(world).into_iter().flat_map(|row| row.actions);
        let actions = actions.map(|action| (action.key, action.meaning));
        actions.chain([("↑↓", "move"), ("Esc", "close")]).collect()
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let area = area.inner(Margin::new(1, 0));
        let selected = self.current(world).filter(|_| focused).map(|row| row.id);
        let mut lines: Vec<(Option<String>, Line)> = Vec::new();
        for section in (self.sections)(world) {
            if !lines.is_empty() && !section.title.is_empty() {
                lines.push((None, Line::default()));
            }
            lines.extend(section.lines(selected.as_deref(), look, area.width.into()));
        }
        let (ids, lines): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
        let extent = |ids: &[Option<String>]| {
            let first = ids.iter().position(|id| id.is_some() && *id == self.selected)?;
            Some((first, ids[first..].iter().take_while(|id| **id == self.selected).count()))
        };
        // The selected row has gained detail, such as the result of what its key began.
        if let Some(((first, count), (_, before))) = extent(&ids).zip(extent(&self.drawn.borrow()))
            && count > before
        {
            self.scroll.reveal(first, first + count);
        }
        self.drawn.replace(ids);
        self.scroll.draw(&Sheet::of(&lines), look, area, buffer);
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        let key = event.chord();
        let name = match key.code {
            _ if key.mods.intersects(Mods::CTRL | Mods::ALT) => return Step::Stay,
            KeyCode::Enter => "Enter".to_owned(),
            KeyCode::Char(' ') => "Space".to_owned(),
            KeyCode::Char(letter) => letter.to_string(),
            _ => String::new(),
        };
        let mut actions = self.current(world).into_iter().flat_map(|row| row.actions);
        if let Some(action) = actions.find(|action| action.key == name) {
            return (action.step)(world);
        }
        match key.code {
            KeyCode::Esc | KeyCode::Char('q') => return Step::Close,
            KeyCode::Up | KeyCode::Char('k') => self.step(-1, world),
            KeyCode::Down | KeyCode::Char('j') => self.step(1, world),
            KeyCode::PageUp => self.step(-PAGE, world),
            KeyCode::PageDown => self.step(PAGE, world),
            KeyCode::Home | KeyCode::Char('g') => self.step(isize::MIN, world),
            KeyCode::End | KeyCode::Char('G') => self.step(isize::MAX, world),
            _ => {}
        }
        Step::Stay
    }

    /// A click selects a row, and a click on the selected one is its Enter.
    fn mouse(&mut self, event: &MouseEvent, world: &World) -> Step {
        let line =
            self.scroll.mouse(event).filter(|_| event.kind == MouseKind::Press(Button::Left));
        let Some(id) = line.and_then(|line| self.drawn.borrow().get(line).cloned()?) else {
            return Step::Stay;
        };
        let again = self.selected.replace(id.clone()) == Some(id);
        let mut actions = self.current(world).into_iter().flat_map(|row| row.actions);
        let enter = actions.find(|action| again && action.key == "Enter");
        enter.map_or(Step::Stay, |action| (action.step)(world))
    }
}
