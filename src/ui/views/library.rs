//! The agent library: what is installed, logged in and in use. Without evidence, a fact is unknown.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::{Heading, View, World};
use crate::agent::catalog::Agent;
use crate::agent::probe::Login;
use crate::command::{AgentCommand, NewPane, PaneCommand, Switch};
use crate::protocol::report::State;
use crate::protocol::run::Outcome;
use crate::task::{Phase, Task};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};
use crate::ui::field::Field;
use crate::ui::scroll::{Scroll, Sheet};
use crate::ui::{Look, Step, text};

const LABEL_WIDTH: usize = 10;

pub struct LibraryView {
    all: bool,
    search: Field,
    selected: usize,
    list: Scroll,
}

impl Default for LibraryView {
    fn default() -> Self {
        let mut list = Scroll::default();
        list.show(0);
        Self { all: false, search: Field::new(""), selected: 0, list }
    }
}

impl LibraryView {
    fn shown<'a>(&self, world: &World<'a>) -> Vec<&'a Agent> {
        let wanted = self.search.text().trim().to_lowercase();
        let matches = |agent: &Agent| {
            [&agent.name, &agent.title]
                .into_iter()
                .chain(&agent.command)
                .any(|name| name.to_lowercase().contains(&wanted))
        };
        let is_installed = |agent: &Agent| {
            world.library.reports.get(&agent.name).is_some_and(|report| report.installed)
        };
        world
            .catalog
            .iter()
            .filter(|agent| {
                !agent.command.is_empty() && matches(agent) && (self.all || is_installed(agent))
            })
            .collect()
    }

    fn select(&mut self, index: usize, world: &World) {
        self.selected = index.min(self.shown(world).len().saturating_sub(1));
        self.list.show(self.selected);
    }
}

impl View for LibraryView {
    fn heading(&self, world: &World) -> Heading {
        let state =
            (!world.library.checking.is_empty()).then(|| (State::Working, Some("checking".into())));
        Heading {
            title: if world.library.separate {
                "this project's own config"
            } else {
                "your own logins"
            }
            .into(),
            state,
        }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let switch = if world.library.separate { "use your logins" } else { "separate config" };
        vec![
            ("Enter", "launch"),
            ("Tab", if self.all { "installed" } else { "all" }),
            ("C-r", "check"),
            ("C-s", switch),
            ("Esc", "close"),
        ]
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let area = area.inner(Margin::new(1, 0));
        let (top, width) = (Rect { height: 1, ..area }, usize::from(area.width));
        let tab =
            |name, on: bool| Span::styled(name, if on { look.selected.bold() } else { look.muted });
        let placeholder = if self.search.is_empty() { "  ›  search" } else { "  ›" };
        text::put(
            buffer,
            top,
            vec![
                tab(" Installed ", !self.all),
                tab(" All ", self.all),
                Span::styled(placeholder, look.muted),
            ],
        );
        let field = Rect { x: top.x + 20, ..top }.intersection(top);
        if focused {
            self.search.draw(field, buffer)
        } else {
            self.search.draw_unfocused(field, buffer)
        }

        let (agents, body) = (self.shown(world), Rect { y: area.y + 2, ..area }.intersection(area));
        let Some(chosen) = agents.get(self.selected).or(agents.last()) else {
            let advice = match () {
                () if !world.library.checking.is_empty() => "Checking…",
                () if self.all => "No agent matches.",
                () => "No installed agent is found. Tab shows them all, with how to install each.",
            };
            return Paragraph::new(text::wrap(advice, look.muted, width)).render(body, buffer);
        };
        let row = |agent: &&Agent| {
            let (version, login) = version_and_login(agent, world);
            let line = text::pad(
                &format!(" {} {} {login}", text::pad(&agent.title, 14), text::pad(&version, 13)),
                width,
            );
            Line::styled(line, if agent.name == chosen.name { look.selected } else { Style::new() })
        };
        let rows: Vec<Line> = agents.iter().map(row).collect();
        let list = Rect { height: (rows.len() as u16).min(body.height.div_ceil(2)), ..body };
        self.list.draw(&Sheet::of(&rows), look, list, buffer);
        let lines = details(chosen, world).into_iter().flat_map(|(label, fact)| {
            let fact = text::wrap(&fact, Style::new(), width.saturating_sub(LABEL_WIDTH + 1));
            text::hang(Span::styled(format!(" {label:LABEL_WIDTH$}"), look.muted), fact)
        });
        Paragraph::new(lines.collect::<Vec<_>>())
            .render(Rect { y: list.bottom() + 1, ..body }.intersection(body), buffer);
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        let key = event.chord();
        match (key.code, key.mods) {
            (KeyCode::Esc, _) => return Step::Close,
            (KeyCode::Char('r'), Mods::CTRL) => return Step::Run(AgentCommand::Check.into()),
            (KeyCode::Char('s'), Mods::CTRL) => {
                return Step::Run(
                    AgentCommand::Separate {
                        switch: if world.library.separate { Switch::Off } else { Switch::On },
                    }
                    .into(),
                );
            }
            (KeyCode::Enter, _) => {
                let Some(agent) = self.shown(world).get(self.selected).copied() else {
                    return Step::Stay;
                };
                if world.library.reports.get(&agent.name).is_some_and(|report| !report.installed) {
                    return Step::Refuse(agent.missing().to_string());
                }
                return Step::Run(
                    PaneCommand::New(NewPane {
                        agent: Some(agent.name.clone()),
                        ..NewPane::default()
                    })
                    .into(),
                );
            }
            (KeyCode::Up, _) => self.select(self.selected.saturating_sub(1), world),
            (KeyCode::Down, _) => self.select(self.selected + 1, world),
            (code, _) => {
                self.all ^= code == KeyCode::Tab;
                self.search.key(event);
                self.select(0, world);
            }
        }
        Step::Stay
    }

    fn mouse(&mut self, event: &MouseEvent, world: &World) -> Step {
        if let Some(row) =
            self.list.mouse(event).filter(|_| event.kind == MouseKind::Press(Button::Left))
        {
            self.select(row, world);
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.search.insert(text);
    }
}

fn version_and_login(agent: &Agent, world: &World) -> (String, &'static str) {
    match world.library.reports.get(&agent.name) {
        None => ("checking".into(), ""),
        Some(report) if !report.installed => ("not installed".into(), ""),
        Some(report) => {
            let login = match report.login {
                Login::Yes => "logged in",
                Login::No => "not logged in",
                Login::Unknown => "login unknown",
            };
            (report.version.clone().unwrap_or_else(|| "unknown".into()), login)
        }
    }
}

fn details(agent: &Agent, world: &World) -> Vec<(&'static str, String)> {
    let list = |items: Vec<String>, empty: &str| {
        if items.is_empty() { empty.to_owned() } else { items.join(", ") }
    };
    let report = world.library.reports.get(&agent.name);
    let tasks = || {
        world
            .tasks
            .iter()
            .filter(|task| task.setup.route.as_ref().is_some_and(|route| route.agent == agent.name))
    };
    let panes = world
        .workbench
        .panes
        .values()
        .filter(|pane| pane.agent() == agent.name)
        .map(|pane| format!("{} ({})", pane.id, pane.state()));
    let going = tasks()
        .filter(|task| task.phase != Phase::Idle)
        .map(|task| format!("{} {}", task.setup.purpose.name(), task.id));
    let outcome = |task: &Task| match task.outcome.as_ref()? {
        Outcome::Reply(_) => Some(format!("task {} was answered", task.id)),
        Outcome::Stopped => None,
        Outcome::Failed(failure) => Some(format!("task {} failed: {}", task.id, failure.message)),
    };
    let mut facts = vec![("Command", agent.command.join(" "))];
    if report.is_some_and(|report| !report.installed) {
        facts.extend(agent.install.clone().map(|how| ("Install", how)));
    }
    facts.extend([
        ("Panes", list(panes.collect(), "none")),
        (
            "Runs",
            if agent.can_run_headless() {
                list(going.collect(), "none")
            } else {
                "cannot run headless".into()
            },
        ),
        ("Last run", tasks().rev().find_map(outcome).unwrap_or_else(|| "unknown".into())),
        ("Models", list(report.map(|report| report.models.clone()).unwrap_or_default(), "unknown")),
    ]);
    facts
}
