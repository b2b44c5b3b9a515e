//! What a run or a check gets from the checkout that it works in.

use std::path::Path;

use anyhow::Result;

use super::Env;
use crate::agent::confine::{Grant, Policy};
use crate::git;
use crate::git::guard::Guard;
use crate::worktree::{Worktree, Worktrees};

/// Adjusts `grant` and `env` for work in `directory`, and gives the worktree of ours that holds
/// it. This blocks.
pub fn fit(directory: &Path, grant: &mut Grant, env: &mut Env) -> Result<Option<Worktree>> {
    let Ok(directory) = directory.canonicalize() else { return Ok(None) };
    let worktree = match grant.state.as_deref().map(Worktrees::new) {
        Some(worktrees) => worktrees.isolate(&directory, grant, env)?,
        None => None,
    };
    if grant.commits && worktree.is_none() {
        grant.writable.extend(git::written_by_commit(&directory));
    }
    Ok(worktree)
}

/// Leaves the user's own changes alone where `policy` keeps the run from making any.
pub fn spare_what_is_protected(guard: Option<&mut Guard>, policy: Option<&Policy>) {
    let protects = policy.is_some_and(|policy| policy.means.namespaces || policy.means.seatbelt);
    if let Some(guard) = guard.filter(|_| protects) {
        guard.spare_protected_folders();
    }
}

/// Guards git's files against what may write `directory` under `grant`, and has confinement
/// protect them where it can. None if there is no such directory. This blocks.
pub fn guard(directory: &Path, grant: &mut Grant, env: &Env) -> Result<Option<Guard>> {
    if !directory.is_dir() {
        return Ok(None);
    }
    let guard = Guard::take(directory, &grant.writable, &grant.state_directory(env)?)?;
    grant.protected.extend(guard.paths());
    Ok(Some(guard))
}
