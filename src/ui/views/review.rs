//! The changes in a checkout, with notes for whoever works there.

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Span;

use super::changes::{self, Changes};
use super::{Heading, View, World, offered};
use crate::command::{Command, NewPane, PaneCommand, ReviewTarget, WorktreeCommand};
use crate::command::{SendMessage, SuperCommand};
use crate::handoff::Review;
use crate::term::{KeyCode, KeyEvent, MouseEvent};
use crate::ui::{Look, Overlay, Step, text};
use crate::workbench::{Reader, Subject};
use crate::worktree::Worktree;

pub struct ReviewView {
    root: PathBuf,
    reader: Option<Reader>,
    changes: Changes,
}

impl ReviewView {
    pub fn new(root: PathBuf, reader: Option<Reader>, draft: &str) -> Self {
        Self { root, reader, changes: Changes::new(draft) }
    }

    fn review<'a>(&self, world: &World<'a>) -> Option<&'a Review> {
        world.reviews.get(&Subject::Review(self.root.clone(), self.reader))
    }

    fn worktree<'a>(&self, world: &World<'a>) -> Option<&'a Worktree> {
        self.review(world)?.reviewed()?.worktree.as_ref()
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
        let (worktree, reviewed) =
            (worktree.path.display().to_string(), Some(changes.tree.to_string()));
        let question = format!("Merge {files} into {origin}? Nothing is staged or committed.");
        Some(Step::Open(Overlay::Confirm {
            question,
            command: WorktreeCommand::Accept { worktree, reviewed }.into(),
        }))
    }
}

impl View for ReviewView {
    fn heading(&self, _: &World) -> Heading {
        Heading {
            title: self.root.file_name().unwrap_or_default().to_string_lossy().into(),
            state: None,
        }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        self.changes.hints().unwrap_or_else(|| {
            let (is_ours, has_reader) =
                (self.worktree(world).is_some(), self.reader_name(world).is_some());
            let reviewed = self.review(world).and_then(Review::reviewed);
            let has_files = reviewed.is_some_and(|it| !it.changes.diff.files.is_empty());
            let mut hints = offered([
                (has_reader && has_files, "c", "note"),
                (has_reader, "r", "send notes"),
                (is_ours, "a", "accept"),
                (is_ours && !has_files, "u", "undo accept"),
                (is_ours, "x", "remove"),
                (has_files, "n p", "file"),
                (true, "o", "shell"),
                (true, "R", "refresh"),
                (true, "Esc", "close"),
            ]);
            let last = hints.len() - 1;
            hints.splice(last..last, self.changes.diff_hints(self.review(world)));
            hints
        })
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let (review, reader) = (self.review(world), self.reader_name(world).unwrap_or_default());
        let area =
            self.changes.draw_notes(&reader, look, focused, area, buffer).inner(Margin::new(1, 0));
        let since = match self.worktree(world) {
            Some(worktree) => format!(" on {}, not yet accepted", worktree.branch),
            None => format!(" uncommitted in {}", text::short_path(&self.root, 50)),
        };
        let mut top = changes::totals(review, look);
        top.extend(
            (!top.is_empty())
                .then(|| Span::styled(text::fit(&since, area.width.into()), look.muted)),
        );
        text::put(buffer, Rect { height: 1, ..area }.intersection(area), top);
        self.changes.draw_diff(
            review,
            look,
            Rect { y: area.y + 2, ..area }.intersection(area),
            buffer,
        );
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        if self.changes.is_writing() {
            return self
                .changes
                .write(event)
                .map_or(Step::Stay, |notes| Step::Submit(self.target(Some(notes))));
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
                        cwd: Some(self.root.clone()),
                        ..NewPane::default()
                    })
                    .into(),
                );
            }
            Some("u") if self.worktree(world).is_some() => {
                let question = "Undo the last accept? What you have changed since stays.".into();
                let worktree = self.root.display().to_string();
                let command = WorktreeCommand::Undo { worktree }.into();
                return Step::Open(Overlay::Confirm { question, command });
            }
            Some("x") if self.worktree(world).is_some() => {
                let worktree = Some(self.root.display().to_string());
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
