//! A conversation with a headless agent: a terminal's AI task, an explanation, or any other run.

use clap::ValueEnum;
use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Paragraph, Widget};

use super::{Heading, View, World, offered};
use crate::command::{Command, ReviewTarget, TaskCommand, Verdict};
use crate::protocol::run::{Confinement, Outcome, Permission};
use crate::protocol::{Route, RunId};
use crate::run::Choice;
use crate::task::{Phase, Purpose, Record, excerpt};
use crate::term::{KeyCode, KeyEvent, Mods, MouseEvent};
use crate::ui::composer::Composer;
use crate::ui::menus::item;
use crate::ui::picker::{Cell, Item, Picker};
use crate::ui::transcript::TranscriptView;
use crate::ui::{Look, Overlay, Step, text};

const INVITATION: &str =
    "Say what you want done, such as “check this project and fix the failing tests”.";

pub struct TaskView {
    id: RunId,
    transcript: TranscriptView,
    composer: Composer,
    /// Whether the last reply suggests commands, and the turn and length of the reply looked at.
    suggests: std::cell::Cell<(bool, (u64, usize))>,
}

impl TaskView {
    pub fn new(id: RunId, draft: &str) -> Self {
        Self {
            id,
            transcript: TranscriptView::default(),
            composer: Composer::new(draft),
            suggests: Default::default(),
        }
    }

    /// Reads each reply once, and not for every frame.
    fn has_suggestions(&self, record: &Record) -> bool {
        let (Some(Outcome::Reply(reply)), Some(_)) = (&record.outcome, record.setup.pane) else {
            return false;
        };
        let version = (record.turns, reply.len());
        if self.suggests.get().1 != version {
            self.suggests.set((!excerpt::suggested_commands(reply).is_empty(), version));
        }
        self.suggests.get().0
    }

    fn control(&mut self, letter: char, record: &Record, world: &World) -> Option<Step> {
        let task = self.id;
        let answer = |verdict| {
            Some(Step::Run(
                TaskCommand::Answer { task, verdict, approval: Some(record.open_approval()?.0) }
                    .into(),
            ))
        };
        Some(match letter {
            'y' => return answer(Verdict::Allow),
            'n' => return answer(Verdict::Deny),
            'c' if record.phase != Phase::Idle => Step::Run(TaskCommand::Stop { task }.into()),
            'r' => Step::Open(routes(record, world)),
            'o' => Step::Open(options(record)),
            'g' => Step::Run(review(task)),
            'p' => Step::Open(Overlay::Picker(Picker::new(
                "Put on the prompt",
                "put",
                Some(suggestions(record)).filter(|items| !items.is_empty())?,
            ))),
            _ => return None,
        })
    }
}

impl View for TaskView {
    fn heading(&self, world: &World) -> Heading {
        let Ok(record) = world.runs.get(self.id) else { return Heading::default() };
        let ahead = world.runs.queued().position(|queued| queued.id == self.id);
        let detail = match (ahead, record.open_approval()) {
            (Some(_), _) if record.setup.route.is_none() => Some("finding an agent".into()),
            (Some(ahead), _) => Some(format!("queued #{}", ahead + 1)),
            _ if record.phase == Phase::Queued => Some("queued".into()),
            (_, Some(_)) => Some("needs approval".into()),
            _ => (!record.entries.is_empty()).then(|| text::spending(record.time(), &record.usage)),
        };
        let title = match (record.setup.purpose, record.setup.pane) {
            (Purpose::Task, Some(pane)) => format!("for pane {pane}"),
            (Purpose::Explanation, Some(pane)) => format!("explains pane {pane}"),
            _ => record.title().to_owned(),
        };
        Heading { title, state: Some((record.state(), detail)) }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let Ok(record) = world.runs.get(self.id) else { return Vec::new() };
        if self.transcript.has_selection() {
            return vec![("Enter", "fold"), ("↑↓", "move"), ("Esc", "back")];
        }
        let (asking, busy) = (record.open_approval().is_some(), record.phase != Phase::Idle);
        offered([
            (asking, "C-y", "allow"),
            (asking, "C-n", "deny"),
            (self.has_suggestions(record), "C-p", "put on prompt"),
            (busy, "C-c", "stop"),
            (!busy, "Enter", "send"),
            (true, "C-o", "more"),
            (!busy && !record.entries.is_empty(), "C-g", "review"),
            (!record.entries.is_empty(), "Tab", "steps"),
            (true, "C-r", "route"),
            (true, "C-j", "new line"),
            (!record.entries.is_empty(), "PgUp", "scroll"),
            (true, "Esc", "close"),
        ])
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let Ok(record) = world.runs.get(self.id) else { return };
        let placeholder = match (record.phase, record.entries.is_empty()) {
            (Phase::Idle, true) => "What should the agent do?",
            (Phase::Idle, false) => "Follow up",
            _ => "Add a requirement",
        };
        let area = self
            .composer
            .draw(placeholder, focused && !self.transcript.has_selection(), look, area, buffer)
            .inner(Margin::new(1, 0));
        let facts = text::wrap_spans(&facts(record, look, area.width.into()), area.width.into());
        let top = (facts.len() as u16 + 1).min(area.height);
        Paragraph::new(facts).render(area, buffer);
        let body = Rect { y: area.y + top, height: area.height - top, ..area };
        if !record.entries.is_empty() || !record.waiting.is_empty() {
            return self.transcript.draw(record, look, body, buffer);
        }
        let lines = match world.library.first_usable(world.catalog) {
            Choice::None(advice) if record.setup.route.is_none() => {
                text::wrap(&advice.to_string(), Style::new(), body.width.into())
            }
            _ if self.composer.is_empty() => text::wrap(INVITATION, look.muted, body.width.into()),
            _ => {
                text::wrap("Nothing is sent until you press Enter.", look.muted, body.width.into())
            }
        };
        Paragraph::new(lines).render(body, buffer);
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        let Ok(record) = world.runs.get(self.id) else { return Step::Close };
        let key = event.chord();
        if let (KeyCode::Char(letter), Mods::CTRL) = (key.code, key.mods)
            && let Some(step) = self.control(letter, record, world)
        {
            return step;
        }
        if self.transcript.key(event, record) {
            return Step::Stay;
        }
        if key.code == KeyCode::Esc {
            return Step::Close;
        }
        let sent = self.composer.key(event, &record.said().collect::<Vec<_>>());
        sent.map_or(Step::Stay, |text| {
            Step::Submit(TaskCommand::Send { task: self.id, text }.into())
        })
    }

    fn mouse(&mut self, event: &MouseEvent, _: &World) -> Step {
        self.transcript.mouse(event);
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.composer.paste(text);
    }

    fn accepted(&mut self) {
        self.composer.sent();
        self.transcript.follow();
    }

    fn draft(&self) -> String {
        self.composer.draft()
    }
}

fn place(setup: &crate::task::Setup, width: usize) -> String {
    let directory = setup.place.text();
    match setup.place.host() {
        Some(host) => text::remote_path(&host.name, &directory, width),
        None => text::short_path(Path::new(&*directory), width),
    }
}

/// Route, permission and directory.
fn facts(record: &Record, look: &Look, width: usize) -> Vec<Span<'static>> {
    let held_by = match record.confinement {
        Some(Confinement::System | Confinement::Whole) => " (confined)",
        Some(Confinement::Sandbox) => " (sandbox)",
        Some(Confinement::Approvals) => " (commands need approval)",
        Some(Confinement::ToolList | Confinement::None) | None => "",
    };
    let permission = record.setup.permission;
    let style = if permission == Permission::Full { look.warning.bold() } else { look.muted };
    vec![
        Span::styled(record.route_name().unwrap_or_else(|| "no route yet".into()), look.accent),
        Span::styled(format!(" · {permission}{held_by}"), style),
        Span::styled(
            format!(" in\u{a0}{}", place(&record.setup, width.saturating_sub(3))),
            look.muted,
        ),
    ]
}

fn set(
    task: RunId,
    route: Option<Route>,
    permission: Option<Permission>,
    cwd: Option<&str>,
) -> Command {
    TaskCommand::Set { task, route, permission, cwd: cwd.map(Into::into) }.into()
}

fn review(task: RunId) -> Command {
    Command::Review(ReviewTarget { task: Some(task), ..ReviewTarget::default() })
}

fn routes(record: &Record, world: &World) -> Overlay {
    let task = record.id;
    crate::ui::menus::routes(world, record.setup.route.as_ref(), move |route| {
        set(task, Some(route), None, None)
    })
}

fn options(record: &Record) -> Overlay {
    let (task, setup) = (record.id, &record.setup);
    let row = |name: &str, detail: &str| [Cell::Plain(name.into()), Cell::Muted(detail.into())];
    let mut items = Vec::new();
    if !setup.is_fixed() {
        for permission in
            Permission::value_variants().iter().filter(|other| **other != setup.permission)
        {
            let meaning = permission
                .to_possible_value()
                .and_then(|value| value.get_help().map(ToString::to_string));
            items.push(item(
                row(&format!("Permission: {permission}"), &meaning.unwrap_or_default()),
                set(task, None, Some(*permission), None),
            ));
        }
        items.push(item(row("Directory", &place(setup, 40)), set(task, None, None, None)));
    }
    if let Some(pane) = setup.pane.filter(|_| setup.purpose == Purpose::Task) {
        items.push(item(
            row("New conversation", "This one stays in the list of tasks"),
            TaskCommand::New(pane.into()),
        ));
    }
    items.push(item(row("Review the changes", ""), review(task)));
    items.push(item(row("Copy the last reply", ""), TaskCommand::Copy { task }));
    items.push(item(row("Other tasks", ""), TaskCommand::Pick));
    Overlay::Picker(Picker::new("Task", "run", items))
}

/// The commands in the last reply, for the terminal that it is about.
fn suggestions(record: &Record) -> Vec<Item> {
    let (Some(Outcome::Reply(reply)), Some(pane)) = (&record.outcome, record.setup.pane) else {
        return Vec::new();
    };
    let suggest = |command: String| {
        item(
            [Cell::Plain(command.clone())],
            TaskCommand::Suggest { pane: pane.to_string(), command },
        )
    };
    excerpt::suggested_commands(reply).into_iter().map(suggest).collect()
}
