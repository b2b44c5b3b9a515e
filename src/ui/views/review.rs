//! The changes in a checkout, with notes for whoever works there.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::changes::{self, Changes};
use super::host_worktree::OnHost;
use super::{Heading, View, World, offered};
use crate::command::{AcceptOptions, SendMessage, SuperCommand};
use crate::command::{Command, NewPane, PaneCommand, ReviewTarget, WorktreeCommand};
use crate::handoff::Review;
use crate::place::Place;
use crate::protocol::handoff::CheckState;
use crate::protocol::report::State;
use crate::ssh::Destination;
use crate::term::{KeyCode, KeyEvent, Mods, MouseEvent};
use crate::ui::{Look, Overlay, Step, landing, text};
use crate::workbench::{Reader, Subject};
use crate::worktree::Worktree;

pub struct ReviewView {
    root: Place<Destination>,
    reader: Option<Reader>,
    changes: Changes,
}

impl ReviewView {
    pub fn new(root: Place<Destination>, reader: Option<Reader>, draft: &str) -> Self {
        Self { root, reader, changes: Changes::new(draft) }
    }

    fn review<'a>(&self, world: &World<'a>) -> Option<&'a Review> {
        world.reviews.get(&Subject::Review(self.root.clone(), self.reader))
    }

    fn worktree<'a>(&self, world: &World<'a>) -> Option<&'a Worktree> {
        self.review(world)?.reviewed()?.worktree.as_ref()
    }

    fn on_host<'a>(&'a self, world: &World<'a>) -> Option<OnHost<'a>> {
        OnHost::of(&self.root, self.review(world)?.reviewed()?)
    }

    fn short_place(&self) -> String {
        let directory = self.root.text();
        match self.root.host() {
            Some(host) => text::remote_path(host, &directory, 50),
            None => text::short_path(Path::new(&*directory), 50),
        }
    }

    fn reader_name(&self, world: &World) -> Option<String> {
        Some(match self.reader? {
            Reader::Task(id) => format!("task {id}"),
            Reader::Ticket(id) => format!("the Worker of Ticket {id}"),
            Reader::Pane(id) => match world.workbench.panes.get(&id)? {
                pane if pane.is_agent() => format!("{} in pane {id}", pane.label()),
                _ => format!("the AI task of pane {id}"),
            },
        })
    }

    fn target(&self, notes: Option<String>) -> Command {
        let (pane, task) = match self.reader {
            Some(Reader::Pane(id)) => (Some(id.to_string()), None),
            Some(Reader::Task(id)) => (None, Some(id)),
            Some(Reader::Ticket(id)) => {
                let text =
                    format!("I reviewed your changes. My notes:\n\n{}", notes.unwrap_or_default());
                return SuperCommand::Send(SendMessage {
                    ticket: Some(id),
                    text,
                    ..SendMessage::default()
                })
                .into();
            }
            None => (None, None),
        };
        Command::Review(ReviewTarget { pane, task, notes, seen: false })
    }

    fn accept(&self, world: &World) -> Option<Step> {
        let (worktree, changes) = (self.worktree(world)?, &self.review(world)?.reviewed()?.changes);
        let (files, origin) = (
            crate::git::count_files(changes.diff.files.len()),
            text::short_path(&worktree.origin, 40),
        );
        let deed = format!("Merge {files} into {origin}? Nothing is staged or committed.");
        let question = landing::after_doubts(&worktree.doubts(), &deed);
        Some(Step::Open(Overlay::Confirm { question, command: self.accept_command(false, world)? }))
    }

    /// It takes only the work that is on screen. With `edit`, a form comes first.
    fn accept_command(&self, edit: bool, world: &World) -> Option<Command> {
        let reviewed = Some(self.review(world)?.reviewed()?.changes.tree.to_string());
        let options = AcceptOptions { edit, reviewed, ..AcceptOptions::default() };
        let worktrees = vec![self.worktree(world)?.path.display().to_string()];
        Some(WorktreeCommand::Accept { worktrees, options }.into())
    }

    /// What a key does with one of our worktrees, apart from a plain accept.
    fn worktree_command(&self, event: &KeyEvent, world: &World) -> Option<Command> {
        let worktree = self.worktree(world)?.path.display().to_string();
        let key = event.chord();
        let command = match event.text().as_deref() {
            _ if (key.code, key.mods) == (KeyCode::Char('c'), Mods::CTRL) => {
                WorktreeCommand::Stop { worktree }
            }
            Some("A") => return self.accept_command(true, world),
            Some("U") => WorktreeCommand::Update { worktree },
            Some("P") => WorktreeCommand::Publish { worktree, options: Default::default() },
            Some("t") => WorktreeCommand::Check { worktree, command: None },
            _ => return None,
        };
        Some(command.into())
    }

    /// Its check, what it conflicts with, and why the last errand failed.
    fn prospect(&self, world: &World, look: &Look, area: Rect) -> Vec<Line<'static>> {
        let Some(root) = self.root.local() else { return Vec::new() };
        let (width, prospect) = (usize::from(area.width), world.handoffs.prospects.get(root));
        let mut lines = Vec::new();
        if let Some(checked) = self.worktree(world).and_then(|worktree| worktree.checked.as_ref()) {
            let outlook = prospect.and_then(|prospect| prospect.outlook.as_ref());
            let (state, words) = match checked.state {
                CheckState::Passed
                    if outlook.is_some_and(|it| it.outdates(Some(&checked.tree))) =>
                {
                    (State::Blocked, "stale: passed on older files".into())
                }
                CheckState::Passed => (State::Done, "passed".into()),
                other => (State::Error, other.to_string()),
            };
            let (glyph, style) = look.state(state);
            lines.push(Line::styled(
                text::fit(&format!("{glyph} Check {words}: {}", checked.command), width),
                style,
            ));
        }
        lines.extend(landing::prospect(root, world.handoffs, width, look));
        if let Some(refusal) = prospect.and_then(|prospect| prospect.refusal.as_ref()) {
            lines.extend(landing::refusal(refusal, usize::from(area.height / 2), width, look));
        }
        lines
    }
}

impl View for ReviewView {
    fn heading(&self, _: &World) -> Heading {
        Heading {
            title: Path::new(&*self.root.text())
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            state: None,
        }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        self.changes.hints().unwrap_or_else(|| {
            let is_on_host = self.on_host(world).is_some();
            let is_ours = self.worktree(world).is_some() || is_on_host;
            let has_reader = self.reader_name(world).is_some();
            let reviewed = self.review(world).and_then(Review::reviewed);
            let has_files = reviewed.is_some_and(|it| !it.changes.diff.files.is_empty());
            let prospects = &world.handoffs.prospects;
            let outlook = self.root.local().and_then(|root| prospects.outlook(root));
            let mut hints = offered([
                (has_reader && has_files, "c", "note"),
                (has_reader, "r", "send notes"),
                (self.root.local().is_some_and(|root| prospects.is_on_errand(root)), "C-c", "stop"),
                (is_ours, "a", "accept"),
                (is_ours && has_files, "A", "commit"),
                (is_on_host || outlook.is_some_and(|it| it.is_behind), "U", "update"),
                (is_ours && has_files, "t", "check"),
                (is_ours && !has_files, "u", "undo"),
                (is_ours, "x", "remove"),
                (has_files, "n p", "file"),
                (is_ours && has_files, "P", "publish"),
                (true, "o", "shell"),
                (true, "R", "refresh"),
                (true, "Esc", "close"),
            ]);
            let last = hints.len() - 1;
            hints.splice(last..last, self.changes.diff_hints(self.review(world)));
            // No look is kept of changes on a host.
            hints.retain(|(key, _)| *key != "m" || self.root.host().is_none());
            hints
        })
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let (review, reader) = (self.review(world), self.reader_name(world).unwrap_or_default());
        let area =
            self.changes.draw_notes(&reader, look, focused, area, buffer).inner(Margin::new(1, 0));
        let on_host = self.on_host(world).map(|it| &it.worktree.branch);
        let since = match self.worktree(world).map(|it| &it.branch).or(on_host) {
            Some(branch) => format!(" on {branch}, not yet accepted"),
            None => format!(" uncommitted in {}", self.short_place()),
        };
        let mut top = changes::totals(review, look);
        top.extend(
            (!top.is_empty())
                .then(|| Span::styled(text::fit(&since, area.width.into()), look.muted)),
        );
        text::put(buffer, Rect { height: 1, ..area }.intersection(area), top);
        let below = |rows: u16| Rect { y: area.y + rows, ..area }.intersection(area);
        let prospect = self.prospect(world, look, area);
        let head = 2 + prospect.len().min(area.height.into()) as u16;
        Paragraph::new(prospect).render(below(1), buffer);
        self.changes.draw_diff(review, look, below(head), buffer);
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        if self.changes.is_writing() {
            return self
                .changes
                .write(event)
                .map_or(Step::Stay, |notes| Step::Submit(self.target(Some(notes))));
        }
        if let Some(command) = self.worktree_command(event, world) {
            return Step::Run(command);
        }
        if let Some(step) = self.on_host(world).and_then(|on_host| on_host.key(event)) {
            return step;
        }
        let has_reader = self.reader_name(world).is_some();
        match event.text().as_deref() {
            _ if event.key().code == KeyCode::Esc => return Step::Close,
            Some("q") => return Step::Close,
            Some("r" | "c") if !has_reader => {
                return Step::Refuse("no agent works here to read notes".into());
            }
            Some("r") => self.changes.compose(),
            Some("R") => return Step::Run(Command::Review(ReviewTarget::default())),
            Some("a") => return self.accept(world).unwrap_or(Step::Stay),
            Some("o") => {
                return Step::Run(
                    PaneCommand::New(NewPane {
                        cwd: Some(self.root.text().into_owned().into()),
                        host: self.root.host().map(ToString::to_string),
                        ..NewPane::default()
                    })
                    .into(),
                );
            }
            Some("u") if self.worktree(world).is_some() => {
                let question = "Undo the last accept? What you have changed since stays.".into();
                let worktree = self.root.text().into_owned();
                let command = WorktreeCommand::Undo { worktree }.into();
                return Step::Open(Overlay::Confirm { question, command });
            }
            Some("x") if self.worktree(world).is_some() => {
                let worktree = Some(self.root.text().into_owned());
                return Step::Run(WorktreeCommand::Remove { worktree, force: false }.into());
            }
            _ => return self.changes.browse(event, self.review(world), true),
        }
        Step::Stay
    }

    fn mouse(&mut self, event: &MouseEvent, world: &World) -> Step {
        self.changes.mouse(event, self.review(world));
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.changes.paste(text);
    }

    fn accepted(&mut self) {
        self.changes.sent();
    }

    fn draft(&self) -> String {
        self.changes.notes()
    }
}
