//! A checkout as the user sees it now, written as a tree through a copy of the index.
//!
//! `git add` is not used: it starts `git status` inside nested repositories, under their settings.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::repo::{fields, path};
use super::{Oid, Repo};

/// Untracked files are stored in the repository, and a forgotten data set should not be.
const MAX_UNTRACKED_BYTES: u64 = 1 << 30;
const MAX_UNTRACKED_FILES: usize = 100_000;

pub struct Snapshot {
    /// Tracked and untracked files; no ignored ones.
    pub tree: Oid,
    /// Repositories inside this one, submodules included. Their files are not in the tree.
    pub nested: Vec<PathBuf>,
    /// The checkout with the index that matches `tree`.
    pub(super) indexed: Repo,
    _scratch: TempDir,
}

impl Snapshot {
    /// The ignored files and directories that are not in the tree.
    pub fn left_out(&self) -> Result<Vec<PathBuf>> {
        let ignored = ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory"];
        self.indexed.paths(&[&ignored[..], &["--no-empty-directory", "-z"]].concat())
    }
}

impl Repo {
    /// For comparing with `base`. A file of `base` that git has since been told to ignore is still
    /// in it, because to leave it out would be to say that it was deleted.
    pub fn snapshot_since(&self, base: &Oid) -> Result<Snapshot> {
        let mut now = self.snapshot()?;
        let args = ["diff-tree", "-r", "--name-only", "--diff-filter=D", "-z"];
        let mut hidden = self.paths(&[&args[..], &[base.as_str(), now.tree.as_str()]].concat())?;
        let top = self.work_tree.canonicalize()?;
        hidden.retain(|name| is_file_at(&top.join(name)));
        if !hidden.is_empty() {
            now.indexed.update_index(&["--add", "--remove", "--replace"], &hidden)?;
            now.tree = now.indexed.write_tree()?;
        }
        Ok(now)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        match File::open(self.git_dir.join("index")) {
            Ok(mut original) => {
                let mut copy = File::create(&index)?;
                io::copy(&mut original, &mut copy)?;
                // Git rereads the files that are as new as the index, so its time is part of it.
                copy.set_modified(original.metadata()?.modified()?)?;
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let indexed = self.with_index(index);
        let mut nested = indexed.unhide()?;
        indexed.add_changed()?;
        nested.extend(indexed.add_untracked()?);
        Ok(Snapshot { tree: indexed.write_tree()?, nested, indexed, _scratch: scratch })
    }

    /// Clears the marks that make git overlook a file's changes. Gives the submodules in use.
    fn unhide(&self) -> Result<Vec<PathBuf>> {
        let (mut assumed, mut skipped, mut submodules) = (Vec::new(), Vec::new(), Vec::new());
        for entry in fields(&self.run(&["ls-files", "-v", "--stage", "-z"])?) {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
            let name = || path(&entry[tab + 1..]);
            if entry[0].is_ascii_lowercase() {
                assumed.push(name());
            }
            if entry[0].eq_ignore_ascii_case(&b's')
                && self.work_tree.join(name()).symlink_metadata().is_ok()
            {
                skipped.push(name());
            }
            if entry[1..].starts_with(b" 160000")
                && fs::read_dir(self.work_tree.join(name())).is_ok_and(|mut it| it.next().is_some())
            {
                submodules.push(name());
            }
        }
        self.update_index(&["--no-assume-unchanged"], &assumed)?;
        self.update_index(&["--no-skip-worktree"], &skipped)?;
        Ok(submodules)
    }

    fn add_changed(&self) -> Result<()> {
        let listing =
            self.run(&["diff-files", "--name-status", "-z", "--ignore-submodules=dirty"])?;
        let (mut deleted, mut changed) = (Vec::new(), Vec::new());
        let mut fields = fields(&listing);
        while let Some((status, name)) = fields.next().zip(fields.next()) {
            if status == b"D" { &mut deleted } else { &mut changed }.push(path(name));
        }
        self.update_index(&["--force-remove"], &deleted)?;
        self.update_index(&["--add", "--remove", "--replace"], &changed)
    }

    /// Gives the nested repositories, which git lists with a final slash.
    fn add_untracked(&self) -> Result<Vec<PathBuf>> {
        let untracked = self.paths(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        let (nested, files): (Vec<_>, Vec<_>) =
            untracked.into_iter().partition(|name| name.as_os_str().as_bytes().ends_with(b"/"));
        let size =
            |name: &&PathBuf| self.work_tree.join(name).symlink_metadata().map_or(0, |it| it.len());
        let bytes: u64 = files.iter().map(|name| size(&name)).sum();
        ensure!(
            files.len() <= MAX_UNTRACKED_FILES && bytes <= MAX_UNTRACKED_BYTES,
            "{} untracked files hold {} MiB, and the most is 100,000 files or 1 GiB; have git \
             ignore what is not source, such as {}",
            files.len(),
            bytes >> 20,
            files.iter().max_by_key(size).map(|name| name.to_string_lossy()).unwrap_or_default()
        );
        self.update_index(&["--add", "--remove", "--replace"], &files)?;
        Ok(nested)
    }

    fn update_index(&self, options: &[&str], names: &[PathBuf]) -> Result<()> {
        if !names.is_empty() {
            let args = [&["update-index"], options, &["-z", "--stdin"]].concat();
            self.feed(&args, &listed(names))?;
        }
        Ok(())
    }

    /// Writes out those of these files in the index that a sparse checkout has left out.
    pub fn write_files(&self, names: &[PathBuf]) -> Result<()> {
        let is_missing = |name: &&PathBuf| self.work_tree.join(name).symlink_metadata().is_err();
        let missing: Vec<_> = names.iter().filter(is_missing).cloned().collect();
        self.update_index(&["--no-skip-worktree"], &missing)?;
        self.feed(&["checkout-index", "-u", "-z", "--stdin"], &listed(&missing)).map(drop)
    }
}

/// For `-z --stdin`.
fn listed(names: &[PathBuf]) -> Vec<u8> {
    names.iter().flat_map(|name| [name.as_os_str().as_bytes(), b"\0"]).flatten().copied().collect()
}

/// A file or a link, spelled just so and with no link above it.
fn is_file_at(path: &Path) -> bool {
    let is_real = |path: &Path| path.canonicalize().is_ok_and(|real| real == path);
    if path.is_symlink() {
        path.parent().is_some_and(is_real)
    } else {
        path.is_file() && is_real(path)
    }
}
