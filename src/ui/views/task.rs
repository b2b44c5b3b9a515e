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
use crate::protocol::{Route, TaskId};
use crate::run::Choice;
use crate::task::{Phase, Purpose, Task, excerpt};
use crate::term::{KeyCode, KeyEvent, Mods, MouseEvent};
use crate::ui::composer::Composer;
use crate::ui::menus::item;
use crate::ui::picker::{Cell, Item, Picker};
use crate::ui::transcript::TranscriptView;
use crate::ui::{Look, Overlay, Step, text};

const INVITATION: &str =
    "Say what you want done, such as “check this project and fix the failing tests”.";

pub struct TaskView {
    id: TaskId,
    transcript: TranscriptView,
    composer: Composer,
    /// Whether the last reply suggests commands, and the turn and length of the reply looked at.
    suggests: std::cell::Cell<(bool, (u64, usize))>,
}

impl TaskView {
    pub fn new(id: TaskId, draft: &str) -> Self {
        Self {
            id,
            transcript: TranscriptView::default(),
            composer: Composer::new(draft),
            suggests: Default::default(),
        }
    }

    /// Reads each reply once, and not for every frame.
    fn has_suggestions(&self, task: &Task) -> bool {
        let (Some(Outcome::Reply(reply)), Some(_)) = (&task.outcome, task.setup.pane) else {
            return false;
        };
        let version = (task.turns, reply.len());
        if self.suggests.get().1 != version {
            self.suggests.set((!excerpt::suggested_commands(reply).is_empty(), version));
        }
        self.suggests.get().0
    }

    fn control(&mut self, letter: char, task: &Task, world: &World) -> Option<Step> {
        let id = self.id;
        let answer = |verdict| {
            Some(Step::Run(
                TaskCommand::Answer { task: id, verdict, approval: Some(task.open_approval()?.0) }
                    .into(),
            ))
        };
        Some(match letter {
            'y' => return answer(Verdict::Allow),
            'n' => return answer(Verdict::Deny),
            'c' if task.phase != Phase::Idle => Step::Run(TaskCommand::Stop { task: id }.into()),
            'r' => Step::Open(routes(task, world)),
            'o' => Step::Open(options(task)),
            'g' => Step::Run(review(id)),
            'p' => Step::Open(Overlay::Picker(Picker::new(
                "Put on the prompt",
                "put",
                Some(suggestions(task)).filter(|items| !items.is_empty())?,
            ))),
            _ => return None,
        })
    }
}

impl View for TaskView {
    fn heading(&self, world: &World) -> Heading {
        let Ok(task) = world.tasks.get(self.id) else { return Heading::default() };
        let mut alike = world.tasks.queued().filter(|it| it.setup.purpose == task.setup.purpose);
        let ahead = alike.position(|queued| queued.id == self.id);
        let detail = match (ahead, task.open_approval()) {
            (Some(_), _) if task.setup.route.is_none() => Some("finding an agent".into()),
            (Some(ahead), _) => Some(format!("queued #{}", ahead + 1)),
            _ if task.phase == Phase::Queued => Some("queued".into()),
            (_, Some(_)) => Some("needs approval".into()),
            _ => (!task.entries.is_empty()).then(|| text::spending(task.time(), &task.usage)),
        };
        let title = match (task.setup.purpose, task.setup.pane) {
            (Purpose::Task, Some(pane)) => format!("for pane {pane}"),
            (Purpose::Explanation, Some(pane)) => format!("explains pane {pane}"),
            _ => task.title().to_owned(),
        };
        Heading { title, state: Some((task.state(), detail)) }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let Ok(task) = world.tasks.get(self.id) else { return Vec::new() };
        if self.transcript.has_selection() {
            return vec![("Enter", "fold"), ("↑↓", "move"), ("Esc", "back")];
        }
        let (asking, busy) = (task.open_approval().is_some(), task.phase != Phase::Idle);
        offered([
            (asking, "C-y", "allow"),
            (asking, "C-n", "deny"),
            (self.has_suggestions(task), "C-p", "put on prompt"),
            (busy, "C-c", "stop"),
            (!busy, "Enter", "send"),
            (true, "C-o", "more"),
            (!busy && !task.entries.is_empty(), "C-g", "review"),
            (!task.entries.is_empty(), "Tab", "steps"),
            (true, "C-r", "route"),
            (true, "C-j", "new line"),
            (!task.entries.is_empty(), "PgUp", "scroll"),
            (true, "Esc", "close"),
        ])
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let Ok(task) = world.tasks.get(self.id) else { return };
        let placeholder = match (task.phase, task.entries.is_empty()) {
            (Phase::Idle, true) => "What should the agent do?",
            (Phase::Idle, false) => "Follow up",
            _ => "Add a requirement",
        };
        let area = self
            .composer
            .draw(placeholder, focused && !self.transcript.has_selection(), look, area, buffer)
            .inner(Margin::new(1, 0));
        let facts = text::wrap_spans(&facts(task, look, area.width.into()), area.width.into());
        let top = (facts.len() as u16 + 1).min(area.height);
        Paragraph::new(facts).render(area, buffer);
        let body = Rect { y: area.y + top, height: area.height - top, ..area };
        if !task.entries.is_empty() || !task.waiting.is_empty() {
            return self.transcript.draw(task, look, body, buffer);
        }
        let lines = match world.library.first_usable(world.catalog) {
            Choice::None(advice) if task.setup.route.is_none() => {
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
        let Ok(task) = world.tasks.get(self.id) else { return Step::Close };
        let key = event.chord();
        if let (KeyCode::Char(letter), Mods::CTRL) = (key.code, key.mods)
            && let Some(step) = self.control(letter, task, world)
        {
            return step;
        }
        if self.transcript.key(event, task) {
            return Step::Stay;
        }
        if key.code == KeyCode::Esc {
            return Step::Close;
        }
        let sent = self.composer.key(event, &task.said().collect::<Vec<_>>());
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
fn facts(task: &Task, look: &Look, width: usize) -> Vec<Span<'static>> {
    let held_by = match task.confinement {
        Some(Confinement::System | Confinement::Whole) => " (confined)",
        Some(Confinement::Sandbox) => " (sandbox)",
        Some(Confinement::Approvals) => " (commands need approval)",
        Some(Confinement::ToolList | Confinement::None) | None => "",
    };
    let permission = task.setup.permission;
    let style = if permission == Permission::Full { look.warning.bold() } else { look.muted };
    vec![
        Span::styled(task.route_name().unwrap_or_else(|| "no route yet".into()), look.accent),
        Span::styled(format!(" · {permission}{held_by}"), style),
        Span::styled(
            format!(" in\u{a0}{}", place(&task.setup, width.saturating_sub(3))),
            look.muted,
        ),
    ]
}

fn set(
    task: TaskId,
    route: Option<Route>,
    permission: Option<Permission>,
    cwd: Option<&str>,
) -> Command {
    TaskCommand::Set { task, route, permission, cwd: cwd.map(Into::into) }.into()
}

fn review(task: TaskId) -> Command {
    Command::Review(ReviewTarget { task: Some(task), ..ReviewTarget::default() })
}

fn routes(task: &Task, world: &World) -> Overlay {
    let id = task.id;
    crate::ui::menus::routes(
        world,
        task.setup.place.local(),
        task.setup.route.as_ref(),
        move |route| set(id, Some(route), None, None),
    )
}

fn options(task: &Task) -> Overlay {
    let Task { id, ref setup, .. } = *task;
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
                set(id, None, Some(*permission), None),
            ));
        }
        items.push(item(row("Directory", &place(setup, 40)), set(id, None, None, None)));
    }
    if let Some(pane) = setup.pane.filter(|_| setup.purpose == Purpose::Task) {
        items.push(item(
            row("New conversation", "This one stays in the list of tasks"),
            TaskCommand::New(pane.into()),
        ));
    }
    items.push(item(row("Review the changes", ""), review(id)));
    items.push(item(row("Copy the last reply", ""), TaskCommand::Copy { task: id }));
    items.push(item(row("Other tasks", ""), TaskCommand::Pick));
    Overlay::Picker(Picker::new("Task", "run", items))
}

/// The commands in the last reply, for the terminal that it is about.
fn suggestions(task: &Task) -> Vec<Item> {
    let (Some(Outcome::Reply(reply)), Some(pane)) = (&task.outcome, task.setup.pane) else {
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
