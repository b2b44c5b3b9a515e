//! Several inputs that together make one command.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::{Look, Step, text};
use crate::command::Command;
use crate::term::{KeyCode, KeyEvent, Mods};

pub const WIDTH: u16 = 84;

enum Input {
    Text { field: Box<Field>, rows: u16 },
    Choice { options: Vec<String>, chosen: usize },
    Tick { caption: String, on: bool },
}

type Build = Box<dyn Fn(&Form) -> Result<Command>>;

/// Inputs are found again by their labels. It stays open if its command fails.
pub struct Form {
    pub title: String,
    /// What Enter does.
    pub verb: &'static str,
    note: String,
    inputs: Vec<(&'static str, Input)>,
    focus: usize,
    build: Build,
}

impl Form {
    pub fn new(
        title: impl Into<String>,
        verb: &'static str,
        build: impl Fn(&Self) -> Result<Command> + 'static,
    ) -> Self {
        Self {
            title: title.into(),
            verb,
            note: String::new(),
            inputs: Vec::new(),
            focus: 0,
            build: Box::new(build),
        }
    }

    /// Shown above the inputs.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    fn with(mut self, label: &'static str, input: Input) -> Self {
        self.inputs.push((label, input));
        self
    }

    pub fn line(self, label: &'static str, text: &str) -> Self {
        self.with(label, Input::Text { field: Box::new(Field::new(text)), rows: 1 })
    }

    pub fn lines(self, label: &'static str, text: &str, rows: u16) -> Self {
        let mut field = Box::new(Field::multiline(text));
        field.go_to_start();
        self.with(label, Input::Text { field, rows })
    }

    pub fn choice(self, label: &'static str, options: Vec<String>, chosen: usize) -> Self {
        self.with(label, Input::Choice { options, chosen })
    }

    pub fn ticks(
        self,
        label: &'static str,
        options: impl IntoIterator<Item = (String, bool)>,
    ) -> Self {
        options
            .into_iter()
            .fold(self, |form, (caption, on)| form.with(label, Input::Tick { caption, on }))
    }

    /// Puts `text` in a line in which nothing has been typed, selected so that typing replaces it.
    pub fn propose(&mut self, wanted: &str, text: &str) {
        if let Some((_, Input::Text { field, .. })) =
            self.inputs.iter_mut().find(|it| it.0 == wanted)
            && field.is_empty()
        {
            **field = Field::selected(text);
        }
    }

    fn labelled(&self, wanted: &str) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(move |(label, _)| *label == wanted).map(|(_, input)| input)
    }

    /// What was typed, trimmed, or the option that was chosen.
    pub fn text(&self, label: &str) -> String {
        match self.labelled(label).next() {
            Some(Input::Text { field, .. }) => field.whole_text().trim().to_owned(),
            Some(Input::Choice { options, chosen }) => {
                options.get(*chosen).cloned().unwrap_or_default()
            }
            _ => String::new(),
        }
    }

    /// The positions of the options that are chosen or ticked.
    pub fn picked(&self, label: &str) -> Vec<usize> {
        let picked = self.labelled(label).enumerate().filter_map(|(index, input)| match input {
            Input::Choice { chosen, .. } => Some(*chosen),
            Input::Tick { on: true, .. } => Some(index),
            _ => None,
        });
        picked.collect()
    }

    pub fn paste(&mut self, text: &str) {
        if let Some((_, Input::Text { field, .. })) = self.inputs.get_mut(self.focus) {
            field.insert(text);
        }
    }

    pub fn key(&mut self, event: &KeyEvent) -> Step {
        let (key, count) = (event.chord(), self.inputs.len());
        let Some((_, input)) = self.inputs.get_mut(self.focus) else { return Step::Close };
        let moves_on = match (input, key.code) {
            (_, KeyCode::Enter) if key.mods == Mods::empty() => {
                return (self.build)(self)
                    .map_or_else(|error| Step::Refuse(error.to_string()), Step::Submit);
            }
            (_, KeyCode::Tab) => true,
            (Input::Text { field, .. }, _) => !field.key(event),
            (
                Input::Choice { options, chosen },
                KeyCode::Left | KeyCode::Right | KeyCode::Char(' '),
            ) => {
                let step =
                    if key.code == KeyCode::Left { options.len().saturating_sub(1) } else { 1 };
                *chosen = (*chosen + step) % options.len().max(1);
                false
            }
            (Input::Tick { on, .. }, KeyCode::Char(' ' | 'x')) => {
                *on = !*on;
                false
            }
            (_, code) => matches!(code, KeyCode::Up | KeyCode::Down),
        };
        if moves_on {
            let back = key.code == KeyCode::Up || key.mods.contains(Mods::SHIFT);
            self.focus = (self.focus + if back { count - 1 } else { 1 }) % count;
        }
        Step::Stay
    }

    /// The keys of the focused input.
    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let own = match self.inputs.get(self.focus).map(|(_, input)| input) {
            Some(Input::Text { rows: 2.., .. }) => Some(("C-j", "new line")),
            Some(Input::Choice { .. }) => Some(("←→", "change")),
            Some(Input::Tick { .. }) => Some(("Space", "tick")),
            _ => None,
        };
        let next = (self.inputs.len() > 1).then_some(("Tab", "next"));
        [Some(("Enter", self.verb)), next, own, Some(("Esc", "cancel"))]
            .into_iter()
            .flatten()
            .collect()
    }

    fn rows(input: &Input) -> u16 {
        if let Input::Text { rows, .. } = input { *rows } else { 1 }
    }

    fn note_lines(&self, style: Style, width: u16) -> Vec<Line<'static>> {
        let mut lines = text::wrap(&self.note, style, usize::from(width.saturating_sub(2)));
        lines.extend((!lines.is_empty()).then(Line::default));
        lines
    }

    pub fn height(&self, width: u16) -> usize {
        self.note_lines(Style::new(), width).len() + usize::from(self.input_rows())
    }

    fn input_rows(&self) -> u16 {
        self.inputs.iter().map(|(_, input)| Self::rows(input)).sum()
    }

    pub fn draw(&self, look: &Look, area: Rect, buffer: &mut Buffer) {
        let note = self.note_lines(look.muted, area.width);
        let spare = area.height.saturating_sub(self.input_rows());
        let mut y = area.y + (note.len() as u16).min(spare.max(area.height / 2));
        Paragraph::new(note).render(
            Rect { x: area.x + 1, width: area.width - 1, height: y - area.y, ..area },
            buffer,
        );
        let labels =
            self.inputs.iter().map(|(label, _)| label.width() as u16 + 3).max().unwrap_or(0);
        let reaches_focus = |first: &usize| {
            y + self.inputs[*first..=self.focus]
                .iter()
                .map(|(_, input)| Self::rows(input))
                .sum::<u16>()
                <= area.bottom()
        };
        let first = (0..self.focus).find(reaches_focus).unwrap_or(self.focus);
        for (index, (label, input)) in self.inputs.iter().enumerate().skip(first) {
            let focused = index == self.focus;
            let row = Rect { y, height: Self::rows(input), ..area }.intersection(area);
            let value =
                Rect { x: row.x + labels + 1, width: row.width.saturating_sub(labels + 2), ..row };
            y += Self::rows(input);
            let is_repeat = index > first && self.inputs[index - 1].0 == *label;
            let style = if focused { look.accent.bold() } else { look.muted };
            for (number, line) in row.rows().enumerate() {
                let shown = if number > 0 || is_repeat { "" } else { label };
                let bar = Span::styled("│", if focused { look.accent } else { look.border });
                text::put(
                    buffer,
                    line,
                    vec![
                        Span::styled(
                            format!(" {} ", text::pad(shown, usize::from(labels - 3))),
                            style,
                        ),
                        bar,
                    ],
                );
            }
            let marked = if focused { look.selected } else { Style::new() };
            let room = usize::from(value.width);
            match input {
                Input::Text { field, .. } if focused => field.draw(value, buffer),
                Input::Text { field, .. } => field.draw_unfocused(value, buffer),
                Input::Choice { options, chosen } => {
                    let option = text::fit(
                        options.get(*chosen).map_or("", String::as_str),
                        room.saturating_sub(4),
                    );
                    text::put(buffer, value, vec![Span::styled(format!("‹ {option} ›"), marked)]);
                }
                Input::Tick { caption, on } => {
                    let caption = format!("[{}] {caption}", if *on { 'x' } else { ' ' });
                    text::put(buffer, value, vec![Span::styled(text::fit(&caption, room), marked)]);
                }
            }
        }
    }
}
