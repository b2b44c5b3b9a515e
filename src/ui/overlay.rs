//! What floats above the panes and takes the keyboard.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Clear, Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::form::{self, Form};
use super::picker::{Action, Picker};
use super::remote::{self, Login};
use super::{InboxList, Labels, Scene, bars, text};
use crate::command::{Command, PaneCommand};
use crate::protocol::PaneId;
use crate::term::inert;
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};

const MAX_WIDTH: usize = 110;
const MAX_HEIGHT: usize = 32;

pub type Submit = Box<dyn Fn(&str) -> Result<Command>>;

pub enum Overlay {
    Picker(Picker),
    Form(Form),
    Login(Box<Login>),
    Inbox(Box<InboxList>),
    Labels(Labels),
    Prompt {
        title: String,
        field: Box<Field>,
        submit: Submit,
        /// Why the text was refused.
        error: Option<String>,
    },
    Confirm {
        question: String,
        command: Command,
    },
    /// Any key closes it.
    Note {
        title: &'static str,
        text: String,
    },
    /// The ids of these panes, and the digits typed so far.
    Numbers {
        panes: Vec<PaneId>,
        typed: String,
    },
}

pub enum Step {
    Stay,
    Close,
    /// Close, and run this.
    Run(Command),
    /// Stay, and run this.
    Apply(Command),
    /// Run this, and keep what was typed if it fails.
    Submit(Command),
    Open(Overlay),
    /// Stay, and show this error.
    Refuse(String),
}

impl Overlay {
    pub fn prompt(
        title: String,
        text: &str,
        submit: impl Fn(&str) -> Result<Command> + 'static,
    ) -> Self {
        Self::Prompt {
            title,
            field: Box::new(Field::new(text)),
            submit: Box::new(submit),
            error: None,
        }
    }

    pub fn masked_prompt(
        title: String,
        submit: impl Fn(&str) -> Result<Command> + 'static,
    ) -> Self {
        Self::Prompt {
            title,
            field: Box::new(Field::masked()),
            submit: Box::new(submit),
            error: None,
        }
    }

    /// Shows an error in a form or a prompt, at the field that it is about.
    pub fn refuse(&mut self, refusal: &anyhow::Error) {
        match self {
            Self::Form(form) => form.refuse(refusal),
            Self::Prompt { error, .. } => *error = Some(format!("{refusal:#}")),
            _ => {}
        }
    }

    /// Whether it was opened for another pane than the one that it would now act on.
    pub fn is_outdated(&self, focus: PaneId) -> bool {
        matches!(self, Self::Picker(picker) if picker.pane.is_some_and(|pane| pane != focus))
    }

    /// What Enter would run now, for a preview.
    pub fn pending(&self) -> Option<&Command> {
        let Self::Picker(picker) = self else { return None };
        if let Action::Run(command) = picker.selected()? { Some(command) } else { None }
    }

    pub fn is_closed_by(event: &KeyEvent) -> bool {
        let key = event.chord();
        matches!(
            (key.code, key.mods),
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g' | '['), Mods::CTRL)
        )
    }

    pub fn key(&mut self, event: &KeyEvent) -> Step {
        // In the inbox, Esc may only leave a reply.
        if Self::is_closed_by(event) && !matches!(self, Self::Inbox(_)) {
            return Step::Close;
        }
        match (self, event.chord().code) {
            (Self::Picker(picker), _) => picker.key(event),
            (Self::Form(form), _) => form.key(event),
            (Self::Login(login), _) => login.key(event),
            (Self::Inbox(list), _) => list.key(event),
            (Self::Labels(labels), _) => labels.key(event),
            (Self::Prompt { field, submit, error, .. }, KeyCode::Enter) => {
                let command = submit(field.text());
                *error = command.as_ref().err().map(|error| format!("{error:#}"));
                command.map_or(Step::Stay, Step::Submit)
            }
            (Self::Prompt { field, error, .. }, _) => {
                let before = field.text().to_owned();
                field.key(event);
                error.take_if(|_| field.text() != before);
                Step::Stay
            }
            (Self::Confirm { command, .. }, KeyCode::Char('y' | 'Y')) => Step::Run(command.clone()),
            (Self::Numbers { panes, typed }, KeyCode::Char(digit @ '0'..='9')) => {
                typed.push(digit);
                match panes
                    .iter()
                    .filter(|id| id.to_string().starts_with(&*typed))
                    .collect::<Vec<_>>()[..]
                {
                    [] => Step::Close,
                    [id] if id.to_string() == *typed => focus(typed),
                    _ => Step::Stay,
                }
            }
            (Self::Numbers { typed, .. }, KeyCode::Enter) if !typed.is_empty() => focus(typed),
            (Self::Confirm { .. } | Self::Note { .. } | Self::Numbers { .. }, _) => Step::Close,
        }
    }

    pub fn paste(&mut self, text: &str) -> Step {
        match self {
            Self::Inbox(list) => return list.paste(text),
            Self::Picker(picker) => picker.edit(|search| search.insert(text)),
            Self::Prompt { field, error, .. } => {
                field.insert(text);
                *error = None;
            }
            Self::Form(form) => form.paste(text),
            Self::Login(login) => login.paste(text),
            Self::Confirm { .. } | Self::Note { .. } | Self::Numbers { .. } | Self::Labels(_) => {}
        }
        Step::Stay
    }

    pub fn mouse(&mut self, event: &MouseEvent, screen: Rect) -> Step {
        let frame = self.frame(screen);
        let (inner, at) = (frame.inner(Margin::new(1, 1)), Position::new(event.col, event.row));
        match (self, event.kind) {
            // A stray click must not cost what has been typed.
            (Self::Form(_) | Self::Login(_), _) => {}
            (Self::Inbox(list), _) => return list.mouse(event),
            (_, MouseKind::Press(_)) if !frame.contains(at) => return Step::Close,
            (Self::Picker(picker), MouseKind::Press(Button::Left)) if inner.contains(at) => {
                return picker.click(inner, at.y);
            }
            (Self::Picker(picker), MouseKind::WheelUp) => picker.step(-1, false),
            (Self::Picker(picker), MouseKind::WheelDown) => picker.step(1, false),
            _ => {}
        }
        Step::Stay
    }

    /// Its place, border included; the status bar stays free for errors.
    fn frame(&self, screen: Rect) -> Rect {
        let (width, height) = match self {
            Self::Picker(picker) => picker.wanted_size(),
            Self::Login(login) => (
                remote::WIDTH.into(),
                login.height(remote::WIDTH.min(screen.width.saturating_sub(6))),
            ),
            Self::Prompt { error: None, .. } => (50, 1),
            Self::Prompt { error: Some(error), .. } => {
                let room = form::WIDTH.min(screen.width.saturating_sub(2));
                let width = (error.width() + 4).max(50).min(room.into());
                (width, 1 + form::error_lines(error, Style::new(), width as u16).len())
            }
            Self::Form(form) => {
                (form::WIDTH.into(), form.height(form::WIDTH.min(screen.width.saturating_sub(2))))
            }
            Self::Confirm { question, .. } | Self::Note { text: question, .. } => {
                let room = usize::from(screen.width.saturating_sub(12)).clamp(1, 70);
                let width = question.width().clamp(26.min(room), room);
                (width + 2, text::wrap(question, Style::new(), width).len())
            }
            Self::Inbox(_) => return screen.inner(Margin::new(0, 1)),
            Self::Numbers { .. } | Self::Labels(_) => return Rect::default(),
        };
        let room = screen.inner(Margin::new(0, u16::from(screen.height > 6)));
        // A sliver of the panes on each side would be only noise.
        let width = (width + 2).min(MAX_WIDTH) as u16;
        let width = if width + 8 > room.width { room.width } else { width };
        let height = room.height.min((height + 2).min(MAX_HEIGHT) as u16);
        Rect::new(
            room.x + (room.width - width) / 2,
            room.y + (room.height - height) / 3,
            width,
            height,
        )
    }

    /// Gives the areas that it covered.
    pub fn draw(&self, scene: &Scene, buffer: &mut Buffer) -> Vec<Rect> {
        let look = scene.look;
        let (title, keys) = match self {
            Self::Picker(picker) => {
                let mut keys = vec![("↑↓", "move"), ("Enter", picker.verb)];
                keys.extend(picker.other_key());
                keys.push(("Esc", "close"));
                (picker.title, keys)
            }
            Self::Prompt { title, .. } => {
                (title.as_str(), vec![("Enter", "confirm"), ("Esc", "cancel")])
            }
            Self::Form(form) => (form.title.as_str(), form.hints()),
            Self::Login(login) => (login.title.as_str(), login.hints()),
            Self::Inbox(list) => ("Inbox", list.hints()),
            Self::Confirm { .. } => ("Confirm", vec![("y", "yes"), ("n", "no")]),
            Self::Note { title, .. } => (*title, vec![("Esc", "close")]),
            Self::Numbers { .. } => return draw_numbers(scene, buffer),
            Self::Labels(labels) => return labels.draw(scene, buffer),
        };
        let mut frame = self.frame(buffer.area);
        if matches!(self, Self::Inbox(_)) && scene.tab.is_compact {
            // It covers the whole tab, which then begins in the first row.
            frame = frame.union(scene.tab.area());
        }
        let inner = frame.inner(Margin::new(1, 1));
        Clear.render(frame, buffer);
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(look.accent)
            .render(frame, buffer);
        if inner.is_empty() {
            return vec![frame];
        }
        let (top, bottom) = (
            Rect { y: frame.y, height: 1, ..inner },
            Rect { y: inner.bottom(), height: 1, ..inner },
        );
        text::put(buffer, top, vec![Span::styled(format!(" {title} "), look.accent.bold())]);
        text::put(buffer, bottom, bars::border_hints(look, &keys, bottom.width));
        match self {
            Self::Picker(picker) => {
                text::put_right(
                    buffer,
                    top,
                    vec![Span::styled(format!(" {} ", picker.position()), look.muted)],
                );
                picker.draw(look, inner, buffer);
            }
            Self::Form(form) => form.draw(look, inner, buffer),
            Self::Login(login) => login.draw(look, inner, buffer),
            Self::Inbox(list) => list.draw(scene, inner, buffer),
            Self::Prompt { field, error, .. } => {
                let area = inner.inner(Margin::new(1, 0));
                field.draw(Rect { height: area.height.min(1), ..area }, buffer);
                let below = Rect { y: area.y + 1, height: area.height.saturating_sub(1), ..area };
                let lines =
                    error.iter().flat_map(|it| form::error_lines(it, look.danger, inner.width));
                Paragraph::new(Vec::from_iter(lines)).render(below, buffer);
            }
            Self::Confirm { question, .. } | Self::Note { text: question, .. } => {
                let area = inner.inner(Margin::new(1, 0));
                Paragraph::new(text::wrap(question, Style::new(), area.width.into()))
                    .render(area, buffer)
            }
            Self::Numbers { .. } | Self::Labels(_) => {}
        }
        vec![frame]
    }
}

pub fn paragraph(text: &str, style: Style, area: Rect, buffer: &mut Buffer) {
    Paragraph::new(inert::line(text)).style(style).wrap(Wrap { trim: true }).render(area, buffer);
}

fn focus(pane: &str) -> Step {
    Step::Run(PaneCommand::Focus { pane: Some(pane.to_owned()) }.into())
}

fn draw_numbers(scene: &Scene, buffer: &mut Buffer) -> Vec<Rect> {
    let badges = scene.tab.tiles().into_iter().map(|(id, tile)| {
        let label = format!("   {id}   ");
        let width = tile.width.min(label.len() as u16);
        let middle =
            Rect::new(tile.x + (tile.width - width) / 2, tile.y + tile.height / 2, width, 1);
        let badge = Rect { y: middle.y.saturating_sub(1), height: 3, ..middle }
            .intersection(tile)
            .intersection(buffer.area);
        Clear.render(badge, buffer);
        buffer.set_style(badge, scene.look.selected.bold());
        text::put(buffer, middle, vec![Span::raw(label)]);
        badge
    });
    badges.collect()
}
