//! What a run or a check gets from the checkout that it works in.

use std::path::Path;

use anyhow::Result;

use super::Env;
use crate::agent::confine::Grant;
use crate::worktree::{Worktree, Worktrees};

/// Adjusts `grant` and `env` for work in `directory`, and gives the worktree of ours that holds
/// it. This blocks.
pub fn fit(directory: &Path, grant: &mut Grant, env: &mut Env) -> Result<Option<Worktree>> {
    let Ok(directory) = directory.canonicalize() else { return Ok(None) };
    let dot_git = directory.join(".git");
    match dot_git.is_dir() {
        true => grant.protected.extend(["hooks", "config"].map(|name| dot_git.join(name))),
        false => grant.protected.push(dot_git),
    }
    match grant.state.as_deref().map(Worktrees::new) {
        Some(worktrees) => worktrees.isolate(&directory, grant, env),
        None => Ok(None),
    }
}
