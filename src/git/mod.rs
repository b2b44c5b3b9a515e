//! Git. What is in this file reads a file or two; everything on [`Repo`] starts git and blocks.

mod carry;
mod combine;
mod diff;
mod draft;
pub mod guard;
mod index;
mod merge;
mod omitted;
mod overlook;
mod private;
mod remote;
mod repo;
mod snapshot;
mod staged;
mod stamp;
#[cfg(test)]
pub mod testing;
pub mod transfer;
mod unstored;
mod user;

use std::path::{Path, PathBuf};

pub use carry::Outcomes;
pub use combine::Combined;
pub use diff::{
    Change, Diff, FileDiff, LONGEST_LINE, LineMarks, Token, add_marks, code, grammar_licences,
};
pub use draft::{Draft, Traits};
pub use merge::{Merge, Resolution, Work};
pub use omitted::{Omitted, count_files, some_names};
pub use overlook::{Edit, Made, Overlooked};
pub use remote::{
    Mirror, OWN_BRANCHES, Passing, Remote, check_version, is_mirror, repack, shut_out_drivers,
};
pub use repo::{Oid, Repo, names};
pub use snapshot::{Baseline, Snapshot, Start, is_file_at};
pub use stamp::Stamp;
pub use unstored::{Unstored, hold_the_same};
pub use user::{Declined, User};

use crate::store::read_text_within;

/// For `.git` and `HEAD`, which hold one path.
const MAX_POINTER: u64 = 8 << 10;

/// The work tree that holds `directory`.
pub fn root(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|ancestor| {
        let dot_git = ancestor.join(".git");
        // Sandboxes leave empty `.git` directories behind.
        dot_git.is_file() || dot_git.join("HEAD").is_file()
    })
}

/// The work tree that holds `directory`, else itself.
pub fn project(directory: &Path) -> &Path {
    root(directory).unwrap_or(directory)
}

/// The git directory that a work tree's `.git` is, or names.
pub fn git_dir(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    if !dot_git.is_file() {
        return Some(dot_git);
    }
    Some(root.join(read_text_within(&dot_git, MAX_POINTER).ok()?.strip_prefix("gitdir:")?.trim()))
}

/// What a commit in `directory` writes outside it. Nothing unless the git directory owns up to this
/// checkout, because a run could have written the `.git` file that names it.
pub fn written_by_commit(directory: &Path) -> Vec<PathBuf> {
    let find = || {
        let top = root(directory)?;
        let own = git_dir(top)?.canonicalize().ok().filter(|own| !own.starts_with(directory))?;
        let named = |file: &str| {
            let text = read_text_within(&own.join(file), MAX_POINTER).ok()?;
            own.join(text.trim()).canonicalize().ok()
        };
        if named("gitdir") == Some(top.join(".git")) {
            return Some(commit_places(&own, &named("commondir")?));
        }
        let mut above = top.ancestors().skip(1).filter_map(|it| git_dir(it)?.canonicalize().ok());
        let is_submodule = above.any(|outer| own.starts_with(outer.join("modules")));
        (own == top.join(".git") || is_submodule).then(|| vec![own])
    };
    find().unwrap_or_default()
}

/// What a commit in a linked worktree writes.
pub fn commit_places(git_dir: &Path, common_dir: &Path) -> Vec<PathBuf> {
    let shared = ["objects", "refs", "logs", "reftable"].map(|name| common_dir.join(name));
    shared.into_iter().chain([git_dir.to_owned()]).collect()
}

/// The branch that is checked out, or the start of the commit's id.
pub fn branch(directory: &Path) -> Option<String> {
    let head = read_text_within(&git_dir(root(directory)?)?.join("HEAD"), MAX_POINTER).ok()?;
    match head.trim().strip_prefix("ref: refs/heads/") {
        // A reftable repository keeps this placeholder in HEAD.
        Some(".invalid") => None,
        Some(branch) => Some(branch.to_owned()),
        None => head.get(..7).map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn finds_the_branch_of_checkouts_and_worktrees() {
        let temp = tempfile::tempdir().unwrap();
        let (main, linked) = (temp.path().join("main"), temp.path().join("linked"));
        for directory in [main.join(".git/worktrees/w"), main.join("src/.git"), linked.clone()] {
            fs::create_dir_all(directory).unwrap();
        }
        fs::write(main.join(".git/HEAD"), "ref: refs/heads/fix/login\n").unwrap();
        fs::write(main.join(".git/worktrees/w/HEAD"), "0123456789abcdef\n").unwrap();
        fs::write(linked.join(".git"), "gitdir: ../main/.git/worktrees/w\n").unwrap();

        assert_eq!(root(&main.join("src")), Some(main.as_path()));
        assert_eq!(branch(&main.join("src")).as_deref(), Some("fix/login"));
        assert_eq!(branch(&linked).as_deref(), Some("0123456"));

        fs::write(main.join(".git/HEAD"), format!("ref: refs/heads/{}", "x".repeat(9000))).unwrap();
        assert_eq!(branch(&main), None);
        let head = main.join(".git/worktrees/w/HEAD");
        fs::remove_file(&head).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(&head).status().unwrap().success());
        assert_eq!(branch(&linked), None);
    }
}
