//! Several inputs that together make one command.

use std::ops::Range;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::{Look, Step, scroll, text};
use crate::command::Command;
use crate::protocol::Argument;
use crate::term::{KeyCode, KeyEvent, Mods};

pub const WIDTH: u16 = 84;
const MAX_ERROR_ROWS: usize = 5;

enum Input {
    Text { field: Box<Field>, rows: u16 },
    Choice { options: Vec<String>, chosen: usize },
    Tick { caption: String, on: bool },
}

type Build = Box<dyn Fn(&Form) -> Result<Command>>;
type Condition = fn(&Form) -> bool;

/// Inputs are found again by their labels. If its command fails it stays open, and shows the error
/// under the input that this is about.
pub struct Form {
    pub title: String,
    /// What Enter does.
    pub verb: &'static str,
    note: String,
    inputs: Vec<(&'static str, Input)>,
    /// Each with the position of the input that gives it.
    arguments: Vec<(Argument, usize)>,
    /// The inputs that only some answers call for, by their positions.
    conditions: Vec<(usize, Condition)>,
    focus: usize,
    /// With the input that it is about, if it is about one.
    error: Option<(Option<usize>, String)>,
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
            arguments: Vec::new(),
            conditions: Vec::new(),
            focus: 0,
            error: None,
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

    /// Says that the inputs with the last label give `argument`.
    pub fn gives(mut self, argument: Argument) -> Self {
        let label = self.inputs.last().map(|last| last.0);
        let first = self.inputs.iter().position(|input| Some(input.0) == label);
        self.arguments.extend(first.map(|first| (argument, first)));
        self
    }

    /// Has the last input shown only while `condition` holds. It keeps its text meanwhile.
    pub fn only_if(mut self, condition: Condition) -> Self {
        self.conditions.push((self.inputs.len() - 1, condition));
        self
    }

    fn is_shown(&self, index: usize) -> bool {
        self.conditions.iter().all(|(at, holds)| *at != index || holds(self))
    }

    /// Shows an error, and moves the focus to the input that it is about.
    pub fn refuse(&mut self, error: &anyhow::Error) {
        let argument = Argument::of(error);
        let at = self.arguments.iter().find(|it| Some(it.0) == argument).map(|it| it.1);
        let at = at.filter(|at| self.is_shown(*at));
        self.focus = at.unwrap_or(self.focus);
        self.error = Some((at, format!("{error:#}")));
    }

    /// An error stays until what it is about is changed. One that is about no input stays until any is.
    fn forget_error_if_changed(&mut self, before: (String, Vec<usize>)) {
        let label = self.inputs[self.focus].0;
        let about = self.error.as_ref().and_then(|(at, _)| *at);
        let is_outdated = |at: usize| self.inputs[at].0 == label || !self.is_shown(at);
        if self.value() != before && about.is_none_or(is_outdated) {
            self.error = None;
        }
    }

    /// That of the focused input.
    fn value(&self) -> (String, Vec<usize>) {
        let label = self.inputs.get(self.focus).map_or("", |input| input.0);
        if self.error.is_some() { (self.text(label), self.picked(label)) } else { <_>::default() }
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
        let before = self.value();
        if let Some((_, Input::Text { field, .. })) = self.inputs.get_mut(self.focus) {
            field.insert(text);
            self.forget_error_if_changed(before);
        }
    }

    pub fn key(&mut self, event: &KeyEvent) -> Step {
        let (key, count) = (event.chord(), self.inputs.len());
        let before = self.value();
        let Some((_, input)) = self.inputs.get_mut(self.focus) else { return Step::Close };
        let moves_on = match (input, key.code) {
            (_, KeyCode::Enter) if key.mods == Mods::empty() => {
                self.error = None;
                let built = (self.build)(self).inspect_err(|error| self.refuse(error));
                return built.map_or(Step::Stay, Step::Submit);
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
        self.forget_error_if_changed(before);
        if moves_on {
            let back = key.code == KeyCode::Up || key.mods.contains(Mods::SHIFT);
            let step = if back { count - 1 } else { 1 };
            let mut others = (1..count).map(|steps| (self.focus + steps * step) % count);
            self.focus = others.find(|index| self.is_shown(*index)).unwrap_or(self.focus);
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
        let rows = self.rows_of(0..self.inputs.len(), width);
        self.note_lines(Style::new(), width).len() + usize::from(rows)
    }

    /// The error, if it goes under this input. One that is about none goes under the focused one,
    /// which is always in sight.
    fn error_lines(&self, index: usize, style: Style, width: u16) -> Vec<Line<'static>> {
        let error = self.error.as_ref().filter(|(at, _)| at.unwrap_or(self.focus) == index);
        error.map(|(_, error)| error_lines(error, style, width)).unwrap_or_default()
    }

    /// How many rows these inputs take, with any error.
    fn rows_of(&self, inputs: Range<usize>, width: u16) -> u16 {
        let errors = |index| self.error_lines(index, Style::new(), width).len() as u16;
        let shown = inputs.filter(|index| self.is_shown(*index));
        shown.map(|index| Self::rows(&self.inputs[index].1) + errors(index)).sum()
    }

    pub fn draw(&self, look: &Look, area: Rect, buffer: &mut Buffer) {
        let note = self.note_lines(look.muted, area.width);
        let spare = area.height.saturating_sub(self.rows_of(0..self.inputs.len(), area.width));
        // By the time of an error the note has been read, so it gives way.
        let least = if self.error.is_some() { 0 } else { area.height / 2 };
        let mut y = area.y + (note.len() as u16).min(spare.max(least));
        Paragraph::new(note).render(
            Rect { x: area.x + 1, width: area.width - 1, height: y - area.y, ..area },
            buffer,
        );
        let labels =
            self.inputs.iter().map(|(label, _)| label.width() as u16 + 3).max().unwrap_or(0);
        let reaches_focus =
            |first: &usize| y + self.rows_of(*first..self.focus + 1, area.width) <= area.bottom();
        let first = (0..self.focus).find(reaches_focus).unwrap_or(self.focus);
        let mut out_of_sight = 0;
        let inputs = self.inputs.iter().enumerate().skip(first);
        for (index, (label, input)) in inputs.filter(|(index, _)| self.is_shown(*index)) {
            out_of_sight += usize::from(y >= area.bottom());
            let focused = index == self.focus;
            let row = Rect { y, height: Self::rows(input), ..area }.intersection(area);
            let value =
                Rect { x: row.x + labels + 1, width: row.width.saturating_sub(labels + 2), ..row };
            let error = self.error_lines(index, look.danger, area.width);
            y += Self::rows(input);
            let below = Rect { x: area.x + 1, y, height: error.len() as u16, ..area };
            y += below.height;
            Paragraph::new(error).render(below.intersection(area), buffer);
            let is_repeat = index > first && self.inputs[index - 1].0 == *label;
            let style = match (focused, &self.error) {
                (_, Some((Some(at), _))) if *at == index => look.danger.bold(),
                (true, _) => look.accent.bold(),
                (false, _) => look.muted,
            };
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
        scroll::draw_more(out_of_sight, look, area, buffer);
    }
}

/// An error as it stands under an input, in a form or a prompt of this width.
pub(super) fn error_lines(error: &str, style: Style, width: u16) -> Vec<Line<'static>> {
    let lines = text::wrap(error, style, usize::from(width.saturating_sub(4)));
    let mut lines = text::hang(Span::styled("✗ ", style), lines);
    if lines.len() > MAX_ERROR_ROWS {
        lines.truncate(MAX_ERROR_ROWS - 1);
        lines.push(Line::styled("  …", style));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Mode;
    use crate::config::Config;
    use crate::term::{ColorDepth, Key};
    use crate::ui::TerminalColors;

    fn form() -> Form {
        let build = |_: &Form| Err(Argument::Branch.error("it is taken"));
        (Form::new("", "go", build).lines("Message", "kept", 3).gives(Argument::Message))
            .ticks("Work", ["a", "b"].map(|it| (it.into(), false)))
            .gives(Argument::Work)
            .line("Branch", "main")
            .gives(Argument::Branch)
    }

    fn press(form: &mut Form, code: KeyCode) {
        assert!(matches!(form.key(&Key::new(code, Mods::empty()).into()), Step::Stay));
    }

    fn rows(form: &Form, width: u16, height: u16) -> Vec<String> {
        let theme = &Config::defaults().unwrap().themes[0];
        let look = Look::new(theme, Mode::Dark, &TerminalColors::default(), ColorDepth::True);
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        form.draw(&look, buffer.area, &mut buffer);
        let text = |row: Rect| row.positions().map(|at| buffer[at].symbol()).collect::<String>();
        buffer.area.rows().map(|row| text(row).trim().to_owned()).collect()
    }

    #[test]
    fn an_error_stands_under_its_input_until_that_is_changed() {
        let mut form = form();
        press(&mut form, KeyCode::Enter);
        assert_eq!((form.focus, form.height(40)), (3, 7));
        assert_eq!(rows(&form, 40, 7)[5..], ["Branch  │ main", "✗ it is taken"]);
        assert_eq!(rows(&form, 40, 2), ["Branch  │ main", "✗ it is taken"]);

        for code in [KeyCode::Left, KeyCode::Up, KeyCode::Char(' '), KeyCode::Tab] {
            press(&mut form, code);
            assert!(form.error.is_some(), "{code:?}");
        }
        press(&mut form, KeyCode::Char('x'));
        assert_eq!(form.height(40), 6);
        assert_eq!([form.text("Message"), form.text("Branch")], ["kept", "maixn"]);
    }

    #[test]
    fn an_input_that_is_not_called_for_takes_no_row_no_focus_and_no_error() {
        let mut form = form().only_if(|form| form.picked("Work") == [0]);
        press(&mut form, KeyCode::Enter);
        assert_eq!(form.error, Some((None, "it is taken".into())));
        (0..4).for_each(|_| press(&mut form, KeyCode::Tab));
        assert_eq!(form.focus, 1);
        press(&mut form, KeyCode::Char(' '));
        assert_eq!(rows(&form, 40, 6)[5], "Branch  │ main");
        assert!(rows(&form, 40, 4)[3].ends_with("↓ 2 more"));

        press(&mut form, KeyCode::Enter);
        [KeyCode::Up, KeyCode::Char(' ')].into_iter().for_each(|code| press(&mut form, code));
        assert_eq!((form.height(40), &form.error), (5, &None));
    }

    #[test]
    fn an_error_about_ticks_goes_to_the_first_and_any_of_them_clears_it() {
        let mut form = form();
        form.refuse(&Argument::Work.error("tick one").context("nothing"));
        assert_eq!(rows(&form, 40, 7)[3..5], ["Work    │ [ ] a", "✗ nothing: tick one"]);
        press(&mut form, KeyCode::Down);
        press(&mut form, KeyCode::Char(' '));
        assert_eq!(form.error, None);
    }

    #[test]
    fn an_error_about_no_input_leaves_the_focus_and_a_long_one_is_cut() {
        for error in [anyhow::anyhow!("word ".repeat(99)), Argument::Host.error("word ".repeat(99))]
        {
            let mut form = form();
            press(&mut form, KeyCode::Tab);
            form.refuse(&error);
            assert_eq!((form.focus, form.height(40)), (1, 6 + MAX_ERROR_ROWS));
            assert_eq!(rows(&form, 40, 11)[8], "…");
            for (width, height) in (1..14).flat_map(|width| (1..9).map(move |it| (width, it))) {
                assert_eq!(rows(&form, width, height).len(), usize::from(height));
            }
        }
    }
}
