//! What the review of a pane's worktree on a host adds to that of any checkout there.

use crate::command::{AcceptOptions, Command, WorktreeCommand};
use crate::git::count_files;
use crate::handoff::Reviewed;
use crate::handoff::hosted::HostWorktree;
use crate::place::Place;
use crate::protocol::handoff::CheckState;
use crate::ssh::Destination;
use crate::term::{KeyCode, KeyEvent, Mods};
use crate::ui::{Overlay, Step, text};
use crate::worktree::Changes;

pub struct OnHost<'a> {
    host: &'a Destination,
    /// For commands, as `HOST:PATH`.
    name: String,
    pub worktree: &'a HostWorktree,
    changes: &'a Changes,
}

impl<'a> OnHost<'a> {
    /// None unless `reviewed` is of such a worktree.
    pub fn of(root: &'a Place<Destination>, reviewed: &'a Reviewed) -> Option<Self> {
        let (host, path) = root.remote()?;
        let name = format!("{host}:{}", path.display());
        Some(Self { host, name, worktree: reviewed.on_host.as_ref()?, changes: &reviewed.changes })
    }

    pub fn key(&self, event: &KeyEvent) -> Option<Step> {
        let (worktree, key) = (self.name.clone(), event.chord());
        let command = match event.text().as_deref() {
            _ if (key.code, key.mods) == (KeyCode::Char('c'), Mods::CTRL) => {
                WorktreeCommand::Stop { worktree }
            }
            Some(key @ ("a" | "A")) => return Some(self.accept(key == "A")),
            Some("t") => return Some(self.check()),
            Some("u") => {
                let question = "Undo the last accept? What you have changed since stays.".into();
                let command = WorktreeCommand::Undo { worktree }.into();
                return Some(Step::Open(Overlay::Confirm { question, command }));
            }
            Some("U") => WorktreeCommand::Update { worktree },
            Some("P") => WorktreeCommand::Publish { worktree, options: Default::default() },
            Some("x") => WorktreeCommand::Remove { worktree: Some(worktree), force: false },
            _ => return None,
        };
        Some(Step::Run(command.into()))
    }

    /// It takes only the work that is on screen.
    fn accept(&self, commit: bool) -> Step {
        let files = count_files(self.changes.diff.files.len());
        let origin = text::remote_path(self.host, &self.worktree.origin, 40);
        let doubt = match self.worktree.checked {
            Some((_, CheckState::Failed)) => "Its last check failed.\n",
            Some((_, CheckState::Broken)) => "Its check is broken, so the work is untested.\n",
            _ => "",
        };
        let question = match commit {
            true => format!("{doubt}Commit {files} on the current branch of {origin}?"),
            false => format!("{doubt}Merge {files} into {origin}? Nothing is staged or committed."),
        };
        let reviewed = Some(self.changes.tree.to_string());
        let options = AcceptOptions { commit, reviewed, ..AcceptOptions::default() };
        let command = WorktreeCommand::Accept { worktrees: vec![self.name.clone()], options };
        Step::Open(Overlay::Confirm { question, command: command.into() })
    }

    fn check(&self) -> Step {
        let last = self.worktree.checked.as_ref().map_or("", |(command, _)| command);
        let name = self.name.clone();
        Step::Open(Overlay::prompt(format!("Check it on {}", self.host), last, move |typed| {
            let (worktree, command) = (name.clone(), Some(typed.into()));
            Ok(Command::from(WorktreeCommand::Check { worktree, command }))
        }))
    }
}
