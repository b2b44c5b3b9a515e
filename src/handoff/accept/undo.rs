//! Taking an accept back, wherever its work went. All of it blocks.

use anyhow::{Result, ensure};

use super::commit::move_head_back;
use crate::git::{Oid, Repo};
use crate::worktree::{Destination, Order, Receipt, Worktrees};

/// Fails while the user's last commit has work that they merged by hand.
pub fn ensure_possible(order: &Order) -> Result<()> {
    if order.destination != Some(Destination::ByHand) {
        return Ok(());
    }
    let origin = Repo::open(&order.git_dir, &order.checkout)?;
    let head = origin.head_or_nothing()?;
    let again = origin.combine(&order.base, &order.work, &head)?;
    ensure!(
        again.conflicts.is_empty() && again.tree != origin.tree_of(&head)?,
        "you merged {} yourself, so take that back with git first",
        order.subject
    );
    Ok(())
}

/// Gives a sentence on what was changed back.
pub fn take_back(receipt: &Receipt, store: &Worktrees) -> Result<String> {
    let order = &receipt.order;
    let destination = order.find_destination()?;
    let changed = store.undo(receipt)?.as_undo(&order.checkout)?;
    Ok(match destination {
        None => changed,
        Some(Destination::ByHand) => "No file was changed".into(),
        Some(Destination::Branch { name, .. }) => format!("Branch {name} stays"),
        Some(Destination::Commit(commit)) => match take_commit_back(order, &commit) {
            Ok(fate) => format!("{changed}; {fate}"),
            Err(error) => format!("{changed}; its commit stays: {error:#}"),
        },
    })
}

/// Only if it is the last on the current branch and has not been pushed. Gives a clause on what
/// became of it.
fn take_commit_back(order: &Order, commit: &Oid) -> Result<String> {
    let origin = Repo::open(&order.git_dir, &order.checkout)?;
    let short = format!("{:.7}", commit.as_str());
    let is_last =
        origin.resolve("HEAD")?.as_ref() == Some(commit) && origin.branch_for_commit().is_ok();
    if is_last
        && origin.text(&["for-each-ref", "--contains", commit.as_str(), "refs/remotes"])?.is_empty()
        && let Some(parent) = origin.resolve(&format!("{commit}^"))?
    {
        move_head_back(&origin, commit, Some(&parent))?;
        origin.stage_merged(commit, &parent)?;
        return Ok(format!("commit {short} is taken back"));
    }
    Ok(format!("commit {short} stays, so commit these changes to revert it"))
}
