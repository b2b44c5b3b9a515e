//! A check that has run on a checkout, apart from a hand-off's own attempts.

use anyhow::{Context, Result};

use super::Site;
use super::steps::Evidence;
use super::verdict::Verdict;
use crate::git::{Change, Oid};
use crate::protocol::handoff::CheckState;
use crate::run::Env;
use crate::run::script::Finished;
use crate::worktree::{Checked, Worktree, Worktrees};

/// How a check has ended.
pub struct Judged {
    pub verdict: Verdict,
    pub output: String,
    /// The files as it left them.
    pub tree: Option<Oid>,
}

impl Judged {
    /// `variables` are those that it ran with, and `goal` is what the work was for. This blocks.
    pub fn of(
        ended: Result<Finished>,
        site: &Site,
        command: &str,
        goal: &str,
        variables: &Env,
        store: &Worktrees,
    ) -> Result<Self> {
        let output = ended.as_ref().map(|it| it.output.clone()).unwrap_or_default();
        let (verdict, work) = Evidence::of(ended, site, command, goal, variables).judge(store);
        let tree = work.context("the work cannot be compared with its check")?.map(|it| it.tree);
        Ok(Self { verdict, output, tree })
    }

    /// Keeps the verdict with the worktree, which had the files `before` the check. This blocks.
    pub fn record(&self, worktree: &Worktree, command: &str, before: Oid) -> Result<Checked> {
        // A check may add files of its own. Any other change may be the agent's, and is untested.
        let tree = match self.tree.clone() {
            Some(after) if only_adds(worktree, &before, &after)? => after,
            _ => before,
        };
        let state = match self.verdict {
            Verdict::Passed => CheckState::Passed,
            Verdict::Failed(_) => CheckState::Failed,
            Verdict::Broken { .. } => CheckState::Broken,
        };
        let left_out = worktree.loss()?.deleted.iter().map(|it| it.display().to_string()).collect();
        let checked = Checked { command: command.into(), state, tree, left_out };
        worktree.amend(|record| record.checked = Some(checked.clone())).map(|()| checked)
    }
}

fn only_adds(worktree: &Worktree, before: &Oid, after: &Oid) -> Result<bool> {
    let changed = worktree.repo()?.changed_files(before, after)?;
    Ok(changed.iter().all(|file| file.change == Change::Added))
}
