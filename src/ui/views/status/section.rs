//! What a section of the status pane is made of, and how it is laid out.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::command::Command;
use crate::ui::picker::Cell;
use crate::ui::views::World;
use crate::ui::{Look, Step, text};

const GAP: usize = 2;
/// A column is not cut below this while a later one can be left out instead.
const NARROWEST: usize = 18;

#[derive(Default)]
pub struct Section {
    /// Without one, its rows follow those above with no gap.
    pub title: &'static str,
    /// Beside the title.
    pub note: String,
    pub rows: Vec<Row>,
}

pub struct Row {
    /// Unique in the pane, and the same from frame to frame.
    pub id: String,
    /// They line up within the section. The last go first where there is no room.
    pub cells: Vec<Cell>,
    /// Wrapped below the row.
    pub detail: String,
    pub actions: Vec<Action>,
}

pub struct Action {
    /// `Enter`, `Space` or a character.
    pub key: &'static str,
    pub meaning: &'static str,
    pub step: Box<dyn Fn(&World) -> Step>,
}

impl Row {
    pub fn new(id: impl Into<String>, cells: impl Into<Vec<Cell>>) -> Self {
        Self { id: id.into(), cells: cells.into(), detail: String::new(), actions: Vec::new() }
    }

    pub fn on(
        mut self,
        key: &'static str,
        meaning: &'static str,
        step: impl Fn(&World) -> Step + 'static,
    ) -> Self {
        self.actions.push(Action { key, meaning, step: Box::new(step) });
        self
    }

    pub fn runs(
        self,
        key: &'static str,
        meaning: &'static str,
        command: impl Into<Command>,
    ) -> Self {
        let command = command.into();
        self.on(key, meaning, move |_| Step::Run(command.clone()))
    }
}

impl Section {
    /// Each with the id of the row that it belongs to.
    pub fn lines(
        &self,
        selected: Option<&str>,
        look: &Look,
        width: usize,
    ) -> Vec<(Option<String>, Line<'static>)> {
        let mut lines = Vec::new();
        if !self.title.is_empty() {
            let note = text::fit(&self.note, width.saturating_sub(self.title.len() + GAP));
            let title = Span::styled(format!("{}  ", self.title), look.accent.bold());
            lines.push((None, Line::from(vec![title, Span::styled(note, look.muted)])));
        }
        let widths = self.widths(look, width);
        for row in &self.rows {
            let is_selected = selected == Some(&row.id);
            let cells = row.cells.iter().zip(&widths).filter(|(_, width)| **width > 0);
            let cells = cells.map(|(cell, width)| {
                let span = cell.span(look);
                Span::styled(format!(" {} ", text::pad(&span.content, *width)), span.style)
            });
            let style = if is_selected { look.selected } else { Style::new() };
            let detail = text::wrap(&row.detail, look.muted, width.saturating_sub(3).max(1));
            let own = [Line::from_iter(cells).style(style)].into_iter();
            let own = own.chain(text::hang(Span::raw("   "), detail));
            lines.extend(own.map(|line| (Some(row.id.clone()), line)));
        }
        lines
    }

    fn widths(&self, look: &Look, room: usize) -> Vec<usize> {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.cells.len()), 0);
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = cell.span(look).width().clamp(*width, room.max(*width));
            }
        }
        let needed = |widths: &[usize], most: usize| -> usize {
            widths.iter().filter(|width| **width > 0).map(|width| most.min(*width) + GAP).sum()
        };
        while widths.len() > 2 && needed(&widths, NARROWEST) > room {
            widths.pop();
        }
        let most = (1..room).rfind(|most| needed(&widths, *most) <= room).unwrap_or(1);
        widths.into_iter().map(|width| width.min(most)).collect()
    }
}
