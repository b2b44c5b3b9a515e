//! A checkout as the user sees it now, written as a tree through a copy of the index.
//!
//! `git add` is not used: it starts `git status` inside nested repositories, under their settings.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::fs::Access;
use tempfile::TempDir;

use super::index::Listed;
use super::omitted::{edits_in_submodule, excess};
use super::repo::{fields, path};
use super::unstored::Version;
use super::{Oid, Omitted, Overlooked, Repo, Unstored, hold_the_same};

/// How much of the user's untracked files a starting snapshot stores.
const STORED_AT_START: u64 = 1 << 20;
/// How much of the new and changed files a snapshot in place stores.
const STORED_IN_PLACE: u64 = 32 << 20;
/// A larger file's lines are not shown, so it is stored only where it has to be merged.
const LARGEST_SHOWN: u64 = 4 << 20;

/// What a checkout's changes are measured from.
#[derive(Debug, Clone)]
pub struct Baseline {
    /// A tree or a commit.
    pub stored: Oid,
    /// The list of [`Unstored`] files that go with it.
    pub unstored: Option<Oid>,
    /// The checkout that the files were copied from. None in place, where nothing is to be merged.
    pub origin: Option<PathBuf>,
    pub overlooked: Overlooked,
}

impl Baseline {
    pub fn in_place(stored: Oid, unstored: Option<Oid>) -> Self {
        Self { stored, unstored, origin: None, overlooked: Overlooked::default() }
    }
}

/// What work begins with.
pub struct Start {
    /// Tracked and untracked files, but for ignored and unstored ones.
    pub tree: Oid,
    pub unstored: Unstored,
    /// Names the untracked files that are too many to copy.
    pub omitted: Omitted,
}

pub struct Snapshot {
    /// What `tree` is to be compared with: the baseline, and those of its unstored files that changed.
    pub base: Oid,
    /// Tracked and untracked files; no ignored ones.
    pub tree: Oid,
    /// The baseline's unstored files that have not changed. They are in neither tree.
    pub unstored: Unstored,
    pub omitted: Omitted,
    /// Repositories inside this one, submodules included. Their files are not in the tree.
    pub nested: Vec<PathBuf>,
    pub(super) submodules: Vec<PathBuf>,
    /// The checkout with the index that matches `tree`.
    indexed: Repo,
    _scratch: TempDir,
}

impl Snapshot {
    /// The ignored files and directories that are not in the tree.
    pub fn left_out(&self) -> Result<Vec<PathBuf>> {
        let ignored = ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory"];
        self.indexed.paths(&[&ignored[..], &["--no-empty-directory", "-z"]].concat())
    }
}

/// How the files differ from the index. Nothing is stored yet.
struct Scan {
    /// The checkout with a copy of its index, from which deleted files are gone.
    indexed: Repo,
    changed: Vec<PathBuf>,
    untracked: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
    /// Untracked repositories.
    nested: Vec<PathBuf>,
    /// Those that hold anything.
    submodules: Vec<PathBuf>,
    scratch: TempDir,
}

impl Repo {
    pub fn snapshot_start(&self) -> Result<Start> {
        self.snapshot_start_without(&Overlooked::default())
    }

    pub fn snapshot_start_without(&self, overlooked: &Overlooked) -> Result<Start> {
        self.snapshot_start_again(overlooked, &[], &Unstored::default())
    }

    /// A start that can be compared with an earlier one: the files in the trees `stored` are stored
    /// again, and those that were `left_out` are left out again.
    pub fn snapshot_start_again(
        &self,
        overlooked: &Overlooked,
        stored: &[&Oid],
        left_out: &Unstored,
    ) -> Result<Start> {
        let Scan { indexed, changed, untracked, scratch: _scratch, .. } = self.scan(overlooked)?;
        let omitted = Omitted { excess: excess(&self.work_tree, &untracked), ..Omitted::default() };
        let mut unstored = Unstored::beyond(STORED_AT_START, &self.work_tree, &untracked);
        unstored.0.extend(self.larger_than(LARGEST_SHOWN, &changed).0);
        for tree in stored {
            if !unstored.0.is_empty() {
                let names = self.paths(&["ls-tree", "-r", "--name-only", "-z", tree.as_str()])?;
                names.iter().for_each(|name| _ = unstored.0.remove(name));
            }
        }
        let mut files = [changed, untracked].concat();
        let again = files.iter().filter(|name| left_out.0.contains_key(*name));
        let version =
            |name: &PathBuf| Some((name.clone(), Version::of(&self.work_tree.join(name))?));
        unstored.0.extend(again.filter_map(version));
        files.retain(|name| !unstored.0.contains_key(name));
        indexed.add_files(&files)?;
        Ok(Start { tree: indexed.write_tree()?, unstored, omitted })
    }

    pub fn snapshot_since(&self, baseline: &Baseline) -> Result<Snapshot> {
        let Scan { indexed, changed, mut untracked, unreadable, mut nested, submodules, scratch } =
            self.scan(&baseline.overlooked)?;
        let origin = baseline.origin.as_deref();
        let mut unstored = Unstored::read(self, baseline.unstored.as_ref())?;
        let is_touched = |name: &PathBuf, version: &mut Version| {
            let file = self.work_tree.join(name);
            let now = Version::of(&file);
            now != Some(*version)
                && !(now.is_some() && origin.is_some_and(|it| hold_the_same(&file, &it.join(name))))
        };
        let mut touched = Unstored(unstored.0.extract_if(.., is_touched).collect());
        untracked.retain(|name| !unstored.0.contains_key(name));

        let mut omitted = Omitted { unreadable, ..Omitted::default() };
        if let Some(origin) = origin {
            omitted.excess = excess(&self.work_tree, &untracked);
            let edits = submodules.iter().flat_map(|it| edits_in_submodule(&self.work_tree, it));
            omitted.in_submodules = edits
                .filter(|name| !hold_the_same(&self.work_tree.join(name), &origin.join(name)))
                .collect();
        }
        let as_before: BTreeSet<&PathBuf> = unstored.names().chain(omitted.names()).collect();
        touched.0.retain(|name, _| !as_before.contains(name));
        let mut files = [changed, untracked].concat();
        files.retain(|name| !as_before.contains(name));
        indexed.store(files, baseline)?;

        let base = self.with_originals(baseline, touched, scratch.path())?;
        let tree = indexed.reconcile(&base, &as_before, baseline)?;
        let tree = indexed.take_back(&baseline.overlooked.edits, &base, tree)?;
        nested.extend(submodules.iter().cloned());
        Ok(Snapshot {
            base,
            tree,
            unstored,
            omitted,
            nested,
            submodules,
            indexed,
            _scratch: scratch,
        })
    }

    /// Those of `names` whose files here are not what `tree` holds, as git reads them.
    pub fn files_unlike(&self, tree: &Oid, mut names: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if names.is_empty() {
            return Ok(names);
        }
        let scratch = tempfile::tempdir()?;
        let repo = self.with_own_objects(scratch.path())?.with_index(scratch.path().join("index"));
        let top = self.work_tree.canonicalize()?;
        let (present, absent): (Vec<_>, Vec<_>) =
            names.iter().cloned().partition(|name| is_file_at(&top.join(name)));
        repo.run(&["read-tree", tree.as_str()])?;
        repo.remove_entries(&absent)?;
        repo.update_index(&["--add", "--replace", "--info-only"], &present)?;
        let args = ["diff-index", "--cached", "--name-only", "-z", tree.as_str(), "--"];
        let unlike: BTreeSet<_> = repo.paths(&args)?.into_iter().collect();
        names.retain(|name| unlike.contains(name));
        Ok(names)
    }

    fn store(&self, mut files: Vec<PathBuf>, baseline: &Baseline) -> Result<()> {
        if baseline.origin.is_none() {
            let mut bulky = self.larger_than(LARGEST_SHOWN, &files);
            files.retain(|name| !bulky.0.contains_key(name));
            bulky.0.extend(Unstored::beyond(STORED_IN_PLACE, &self.work_tree, &files).0);
            files.retain(|name| !bulky.0.contains_key(name));
            self.add_stand_ins(&bulky)?;
        }
        self.add_files(&files)
    }

    /// The baseline with these unstored files as they were. Where the origin no longer has that
    /// version there is a stand-in, which conflicts with any other.
    fn with_originals(&self, baseline: &Baseline, mut files: Unstored, at: &Path) -> Result<Oid> {
        if files.0.is_empty() {
            return Ok(baseline.stored.clone());
        }
        let mut base = self.with_index(at.join("base"));
        base.run(&["read-tree", baseline.stored.as_str()])?;
        if let Some(origin) = baseline.origin.as_ref().filter(|origin| origin.is_dir()) {
            let is_intact = |name: &PathBuf, version: &mut Version| {
                Version::of(&origin.join(name)) == Some(*version)
            };
            let intact: Vec<_> = files.0.extract_if(.., is_intact).map(|(name, _)| name).collect();
            base.work_tree = origin.clone();
            base.add_files(&intact)?;
        }
        base.add_stand_ins(&files)?;
        base.write_tree()
    }

    /// Gives the tree, without the differences from `base` that only the index makes: in the files
    /// that count `as_before`, and in those that git has since been told to ignore.
    fn reconcile(
        &self,
        base: &Oid,
        as_before: &BTreeSet<&PathBuf>,
        baseline: &Baseline,
    ) -> Result<Oid> {
        let tree = self.write_tree()?;
        let top = self.work_tree.canonicalize()?;
        let (mut restored, mut removed, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
        for difference in self.differences(base, &tree)? {
            match (as_before.contains(&difference.name), difference.old, difference.new) {
                (true, Some(old), _) => restored.push((difference.name, old)),
                (true, None, _) => removed.push(difference.name),
                (false, _, None) if is_file_at(&top.join(&difference.name)) => {
                    hidden.push(difference.name)
                }
                _ => {}
            }
        }
        if restored.is_empty() && removed.is_empty() && hidden.is_empty() {
            return Ok(tree);
        }
        self.set_entries(restored.iter().map(|(name, entry)| (name.as_path(), entry)))?;
        self.remove_entries(&removed)?;
        self.store(hidden, baseline)?;
        self.write_tree()
    }

    fn larger_than(&self, size: u64, names: &[PathBuf]) -> Unstored {
        let version = |name: &PathBuf| Version::of(&self.work_tree.join(name));
        let versions = names.iter().filter_map(|name| Some((name.clone(), version(name)?)));
        Unstored(versions.filter(|(_, version)| version.size > size).collect())
    }

    fn scan(&self, overlooked: &Overlooked) -> Result<Scan> {
        self.ensure_checkout()?;
        let scratch = tempfile::tempdir()?;
        let indexed = self.with_index(self.copy_index(scratch.path())?);
        let submodules = indexed.unhide()?;

        let (mut deleted, mut changed) = indexed.deleted_and_changed()?;
        // Git lists a file whose time alone has changed, and a bulky one would not be read later.
        if !Unstored::beyond(LARGEST_SHOWN, &self.work_tree, &changed).0.is_empty() {
            indexed.run(&[
                "update-index",
                "-q",
                "--unmerged",
                "--ignore-submodules",
                "--refresh",
            ])?;
            (deleted, changed) = indexed.deleted_and_changed()?;
        }
        indexed.remove_entries(&deleted)?;

        let mut untracked = indexed.paths(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        // `git init --separate-git-dir` can put it there, under any name.
        if let Ok(inside) = self.git_dir.strip_prefix(&self.work_tree) {
            untracked.retain(|name| !name.starts_with(inside));
        }
        indexed.drop_overlooked(&mut untracked, overlooked)?;
        let is_repository = |name: &mut PathBuf| name.as_os_str().as_bytes().ends_with(b"/");
        let nested = untracked.extract_if(.., is_repository).collect();
        let is_unreadable = |name: &mut PathBuf| {
            let file = self.work_tree.join(name);
            Version::of(&file).is_some() && rustix::fs::access(&file, Access::READ_OK).is_err()
        };
        let mut unreadable: Vec<_> = changed.extract_if(.., is_unreadable).collect();
        unreadable.extend(untracked.extract_if(.., is_unreadable));
        Ok(Scan { indexed, changed, untracked, unreadable, nested, submodules, scratch })
    }

    fn deleted_and_changed(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let listing =
            self.run(&["diff-files", "--name-status", "-z", "--ignore-submodules=dirty"])?;
        let (mut deleted, mut changed) = (Vec::new(), Vec::new());
        let mut fields = fields(&listing);
        while let Some((status, name)) = fields.next().zip(fields.next()) {
            if status == b"D" { &mut deleted } else { &mut changed }.push(path(name));
        }
        Ok((deleted, changed))
    }

    /// The folder that holds a bare repository and its checkouts has no files of its own.
    fn ensure_checkout(&self) -> Result<()> {
        if !self.is_bare || self.git_dir.join("commondir").exists() {
            return Ok(());
        }
        let listing = self.text(&["worktree", "list", "--porcelain"])?;
        let all = listing.lines().filter_map(|line| line.strip_prefix("worktree "));
        // The first is the repository itself.
        let checkouts: Vec<_> = all.skip(1).collect();
        let here = self.work_tree.display();
        if checkouts.is_empty() {
            bail!("{here} holds a bare repository; make a checkout with `git worktree add`");
        }
        bail!("{here} holds a bare repository; start from a checkout: {}", checkouts.join(", "))
    }

    pub(super) fn copy_index(&self, scratch: &Path) -> Result<PathBuf> {
        let index = scratch.join("index");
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
        Ok(index)
    }

    /// Clears the marks that make git overlook a file's changes. Gives the submodules in use.
    fn unhide(&self) -> Result<Vec<PathBuf>> {
        let (mut assumed, mut skipped, mut submodules) = (Vec::new(), Vec::new(), Vec::new());
        for listed in Listed::all(&self.run(&["ls-files", "-v", "--stage", "-z"])?) {
            let file = || self.work_tree.join(listed.name());
            if listed.is_assumed_unchanged() {
                assumed.push(listed.name());
            }
            if listed.is_skipped() && file().symlink_metadata().is_ok() {
                skipped.push(listed.name());
            }
            if listed.is_submodule() && fs::read_dir(file()).is_ok_and(|mut it| it.next().is_some())
            {
                submodules.push(listed.name());
            }
        }
        self.update_index(&["--no-assume-unchanged"], &assumed)?;
        self.update_index(&["--no-skip-worktree"], &skipped)?;
        Ok(submodules)
    }
}

/// A file or a link, spelled just so and with no link above it.
pub fn is_file_at(path: &Path) -> bool {
    let is_real = |path: &Path| path.canonicalize().is_ok_and(|real| real == path);
    if !path.is_symlink() {
        return path.is_file() && is_real(path);
    }
    let lists_it = |directory: &Path| {
        let mut entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries.any(|entry| entry.path() == path)
    };
    path.parent().is_some_and(|directory| is_real(directory) && lists_it(directory))
}
