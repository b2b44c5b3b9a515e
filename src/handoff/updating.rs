//! Bringing a hand-off up to the user's present files.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Attempt, Errand, Handoff, Next, Reason};
use crate::git::Oid;
use crate::protocol::handoff::{CheckState, RunState, WarningKind};
use crate::worktree::Updated;

/// A hand-off's worktree after an update.
pub struct BroughtUp {
    updated: Updated,
    result: Oid,
    can_confine: bool,
}

impl Handoff {
    /// The warning that its work has them.
    pub fn conflict_markers(&self) -> Option<&str> {
        let mut warnings = self.attempt.warnings.iter();
        warnings.find(|it| it.kind == WarningKind::ConflictMarkers).map(|it| it.text.as_str())
    }

    /// The conflicts of the updates since its executor last finished a turn.
    fn unresolved(&self) -> impl Iterator<Item = &PathBuf> {
        let unfinished = self.attempts().rev().take_while(|it| it.run != RunState::Succeeded);
        unfinished.flat_map(|attempt| match &attempt.reason {
            Reason::Update(conflicts) => conflicts.as_slice(),
            _ => &[],
        })
    }

    /// Gives the part that blocks, and keeps all else off the hand-off until [`Self::end_update`].
    pub fn begin_update(&mut self) -> Result<impl FnOnce(&Errand) -> Result<BroughtUp> + use<>> {
        self.ensure_open()?;
        let (id, site) = (self.id, self.site()?.clone());
        ensure!(
            site.branch.is_some(),
            "hand-off {id} works in your own files, so it is up to date"
        );
        ensure!(self.prepared, "hand-off {id} has no work yet");
        let message = self.commit_message();
        // A host decides for itself.
        let is_hosted = self.hosting.is_some();
        self.is_closing = true;
        Ok(move |errand: &Errand| {
            let worktree = site.worktree(&errand.session.worktrees())?;
            let branch = site.branch.as_deref().unwrap_or_default();
            let gone = || format!("its worktree is gone; merge branch {branch} yourself");
            let mut worktree = worktree.with_context(gone)?;
            // The branch keeps the work as it was, whatever becomes of the conflicts.
            worktree.commit(&message)?;
            let updated = worktree.update(&errand.copy_progress())?;
            let result = worktree.commit(&message)?;
            Ok(BroughtUp { updated, result, can_confine: is_hosted || errand.can_confine() })
        })
    }

    /// Gives what follows: the executor's turn if there are conflicts, else the check. None if the
    /// hand-off was up to date.
    pub fn end_update(&mut self, brought_up: Result<BroughtUp>) -> Result<Option<Next>> {
        self.is_closing = false;
        let BroughtUp { updated, result, can_confine } = brought_up?;
        let Updated { base, tree, has_moved, mut conflicts, unmerged } = updated;
        for name in self.unresolved() {
            if unmerged.contains(&name.display().to_string()) && !conflicts.contains(name) {
                conflicts.push(name.clone());
            }
        }
        // After a crash, the worktree may have been updated without the hand-off hearing of it.
        let old_base = self.site.as_mut().and_then(|site| site.base.replace(base.clone()));
        self.result = Some(result);
        self.conflicts.clear();
        let is_checked = self.attempt.checked.as_ref().is_none_or(|checked| *checked == tree);
        if !has_moved && old_base == Some(base) && conflicts.is_empty() && is_checked {
            return Ok(None);
        }
        let Attempt { executor, run, report, warnings, .. } = self.attempt.clone();
        let has_conflicts = !conflicts.is_empty();
        let next = self.again(Reason::Update(conflicts), executor);
        if has_conflicts {
            return Ok(Some(next));
        }
        self.attempt.run = run;
        self.attempt.report = report;
        self.attempt.warnings = warnings;
        Ok(Some(match (&self.brief.check, can_confine) {
            (Some(_), true) => self.begin_check(),
            (Some(_), false) => {
                self.attempt.check = CheckState::NeedsApproval;
                self.rest()
            }
            (None, _) => self.rest(),
        }))
    }
}

/// What an agent is told of the conflicts that an update has left in its files.
pub fn request_to_resolve(conflicts: &[PathBuf]) -> String {
    let names: Vec<_> = conflicts.iter().map(|name| name.to_string_lossy()).collect();
    format!(
        "## Resolve the conflicts\n\nThe user's files have changed, and were merged into your work. \
         Both had changed these:\n\n{}\n\nEdit each so that it does what both sides meant, and remove \
         every conflict marker. Between `<<<<<<<` and `|||||||` is your work, then comes what both \
         started from, and between `=======` and `>>>>>>>` is the user's. A file without markers was \
         deleted or renamed on one side, or is not text: decide what becomes of it, and say so. Use no \
         git command for this.",
        crate::task::excerpt::fenced(&names.join("\n"))
    )
}
