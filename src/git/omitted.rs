//! Changes that a snapshot cannot hold. They are named, and keep work from being accepted.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::unstored::Version;
use super::{Baseline, Repo};

pub(super) const MAX_UNTRACKED_BYTES: u64 = 1 << 30;
pub(super) const MAX_UNTRACKED_FILES: usize = 100_000;
const NAMED: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Omitted {
    /// Untracked files beyond the limits, the largest first.
    pub excess: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    /// Uncommitted changes inside submodules.
    pub in_submodules: Vec<PathBuf>,
}

impl Omitted {
    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.excess.iter().chain(&self.unreadable).chain(&self.in_submodules)
    }

    /// Fails with the files, and with what can be done about them.
    pub fn ensure_none(&self) -> Result<()> {
        if !self.excess.is_empty() {
            bail!(
                "{}: beyond the limit of 1 GiB in 100,000 untracked files; delete what is not \
                 source, or have git ignore it",
                some_names(&self.excess)
            );
        }
        if !self.unreadable.is_empty() {
            bail!("cannot read {}", some_names(&self.unreadable));
        }
        if !self.in_submodules.is_empty() {
            bail!(
                "changes inside a submodule are not merged: {}; copy them to your checkout, or \
                 undo them",
                some_names(&self.in_submodules)
            );
        }
        Ok(())
    }
}

/// The first few, for a message.
pub fn some_names(names: &[PathBuf]) -> String {
    let first: Vec<_> = names.iter().take(NAMED).map(|name| name.to_string_lossy()).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// What must go for the rest to be within the limits: the largest files, then the deepest.
pub(super) fn excess(top: &Path, untracked: &[PathBuf]) -> Vec<PathBuf> {
    let size = |name: &PathBuf| Version::of(&top.join(name)).map_or(0, |it| it.size);
    let mut files: Vec<_> = untracked.iter().map(|name| (size(name), name)).collect();
    files.sort();
    let mut bytes: u64 = files.iter().map(|(size, _)| size).sum();
    let mut excess = Vec::new();
    while bytes > MAX_UNTRACKED_BYTES
        && let Some((size, name)) = files.pop()
    {
        bytes -= size;
        excess.push(name.clone());
    }
    files.sort_by_cached_key(|(_, name)| name.components().count());
    excess.extend(files.into_iter().skip(MAX_UNTRACKED_FILES).map(|(_, name)| name.clone()));
    excess
}

/// The uncommitted changes in a submodule's directory. If it is not checked out, that is every file.
pub(super) fn edits_in_submodule(top: &Path, submodule: &Path) -> Vec<PathBuf> {
    let directory = top.join(submodule);
    let edits = uncommitted(&directory).ok().flatten().unwrap_or_else(|| files_in(&directory));
    edits.into_iter().map(|name| submodule.join(name)).collect()
}

fn uncommitted(directory: &Path) -> Result<Option<Vec<PathBuf>>> {
    let found = Repo::discover(directory)?.filter(|repo| repo.work_tree == directory);
    let Some(repo) = found else { return Ok(None) };
    let scratch = tempfile::tempdir()?;
    let repo = repo.with_own_objects(scratch.path())?;
    let now = repo.snapshot_since(&Baseline::in_place(repo.head_or_nothing()?, None))?;
    let changed = repo.differences(&now.base, &now.tree)?.into_iter().map(|it| it.name);
    let deeper = now.submodules.iter().flat_map(|inner| edits_in_submodule(directory, inner));
    Ok(Some(changed.chain(deeper).chain(now.omitted.names().cloned()).collect()))
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        if name == Path::new(".git") {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_in(&entry.path()).into_iter().map(|inner| name.join(inner)));
        } else {
            files.push(name);
        }
    }
    files
}

/// Such as `1 file` or `2 files`.
pub fn count_files(count: usize) -> String {
    format!("{count} file{}", if count == 1 { "" } else { "s" })
}
