//! What a snapshot leaves out although git does not ignore it, because it is nobody's work.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::index::{Entry, Listed};
use super::{Oid, Repo, Snapshot, Stamp};
use crate::config::PathRules;

#[derive(Debug, Clone, Default)]
pub struct Overlooked {
    /// A directory that these mark is left out, unless git tracks a file in it.
    pub rules: PathRules,
    /// Untracked files at or under these names are left out.
    pub names: BTreeSet<PathBuf>,
    /// These untracked files are left out for as long as they hold the same.
    pub made: BTreeMap<PathBuf, Made>,
    /// These are taken back, and whatever else has changed in their files stays.
    pub edits: Vec<Edit>,
}

/// A change to one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    name: PathBuf,
    before: Option<Entry>,
    after: Option<Entry>,
}

impl Edit {
    pub fn name(&self) -> &Path {
        &self.name
    }
}

/// A file as it once was, known without storing it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Made {
    /// The time of its last change, which spares reading it.
    changed: (i64, i64),
    contents: Stamp,
}

impl Made {
    pub fn of(file: &Path) -> io::Result<Self> {
        Ok(Self { changed: changed_at(file)?, contents: Stamp::of(file)? })
    }

    fn is_at(&self, file: &Path) -> bool {
        changed_at(file).is_ok_and(|it| it == self.changed)
            || Stamp::of(file).is_ok_and(|it| it == self.contents)
    }
}

fn changed_at(file: &Path) -> io::Result<(i64, i64)> {
    file.symlink_metadata().map(|facts| (facts.ctime(), facts.ctime_nsec()))
}

impl Repo {
    /// The files in the index, and whether each is a link.
    pub fn tracked(&self) -> Result<Vec<(PathBuf, bool)>> {
        Ok(self
            .entries()?
            .into_iter()
            .map(|(name, entry)| (name, entry.mode == "120000"))
            .collect())
    }

    fn entries(&self) -> Result<BTreeMap<PathBuf, Entry>> {
        let listing = self.run(&["ls-files", "-v", "--stage", "-z"])?;
        Ok(Listed::all(&listing).filter_map(|it| Some((it.name(), it.entry()?))).collect())
    }

    /// What has changed since the snapshot with this `base` and `tree`, less the files whose names
    /// are not UTF-8.
    pub fn edits(&self, base: &Oid, tree: &Oid, to: &Snapshot) -> Result<Vec<Edit>> {
        let mut edits = BTreeMap::new();
        for it in self.differences(tree, &to.tree)? {
            edits.insert(it.name.clone(), Edit { name: it.name, before: it.old, after: it.new });
        }
        // An unstored file enters the base when it first changes.
        for it in self.differences(base, &to.base)? {
            let deleted = Edit { name: it.name.clone(), before: None, after: None };
            edits.entry(it.name).or_insert(deleted).before = it.new;
        }
        Ok(edits.into_values().filter(|edit| edit.name.to_str().is_some()).collect())
    }

    pub(super) fn drop_overlooked(
        &self,
        untracked: &mut Vec<PathBuf>,
        Overlooked { rules, names, made, .. }: &Overlooked,
    ) -> Result<()> {
        untracked.retain(|name| !name.ancestors().any(|it| names.contains(it)));
        untracked
            .retain(|name| !made.get(name).is_some_and(|it| it.is_at(&self.work_tree.join(name))));
        let holders = untracked.iter().flat_map(|name| name.ancestors().skip(1));
        let holders: BTreeSet<&Path> = holders.filter(|it| !it.as_os_str().is_empty()).collect();
        let mut marked: BTreeSet<PathBuf> = BTreeSet::new();
        for holder in holders {
            let is_inside = marked.last().is_some_and(|last| holder.starts_with(last));
            if !is_inside && rules.for_marked(&self.work_tree.join(holder)).is_some() {
                marked.insert(holder.into());
            }
        }
        if !marked.is_empty() {
            let entries = self.entries()?;
            marked.retain(|directory| !has_files_below(&entries, directory));
            untracked.retain(|name| !name.ancestors().any(|it| marked.contains(it)));
        }
        Ok(())
    }

    /// Gives `tree`, which the index holds, without `edits`. The index must be a snapshot's own.
    pub(super) fn take_back(&self, edits: &[Edit], base: &Oid, tree: Oid) -> Result<Oid> {
        if edits.is_empty() {
            return Ok(tree);
        }
        let entries = self.entries()?;
        let differences = self.differences(base, &tree)?.into_iter();
        let in_base: BTreeMap<_, _> = differences.map(|it| (it.name, it.old)).collect();
        let (mut removed, mut restored) = (Vec::new(), Vec::new());
        for Edit { name, before, after } in edits {
            // The base may have moved since, and gained the same change.
            if in_base.get(name).is_none_or(|entry| entry == after) {
                continue;
            }
            let now = entries.get(name);
            let is_untouched = now == after.as_ref() && !has_files_below(&entries, name);
            match (before, after, now) {
                (None, ..) if is_untouched => removed.push(name.clone()),
                (Some(before), ..) if is_untouched => restored.push((name, before.clone())),
                (Some(before), Some(after), Some(now)) => {
                    let Some(id) = self.later_changes_alone(before, after, now)? else { continue };
                    let mode = if now.mode == after.mode { &before.mode } else { &now.mode };
                    restored.push((name, Entry { mode: mode.clone(), id }));
                }
                _ => {}
            }
        }
        self.remove_entries(&removed)?;
        self.set_entries(restored.iter().map(|(name, entry)| (name.as_path(), entry)))?;
        self.write_tree()
    }

    /// The id of `before` with what has changed from `after` to `now`. None if the two changes
    /// cannot be told apart.
    fn later_changes_alone(
        &self,
        before: &Entry,
        after: &Entry,
        now: &Entry,
    ) -> Result<Option<String>> {
        let scratch = tempfile::tempdir()?;
        let mut files = Vec::new();
        for (number, entry) in [before, after, now].into_iter().enumerate() {
            // `git gc` may have pruned what only an edit names.
            let read =
                entry.mode.starts_with("100").then(|| self.run(&["cat-file", "blob", &entry.id]));
            let Some(Ok(contents)) = read else { return Ok(None) };
            let file = scratch.path().join(number.to_string());
            fs::write(&file, contents)?;
            files.push(file);
        }
        let mut args = vec![OsStr::new("merge-file"), OsStr::new("-p")];
        args.extend(files.iter().map(|file| file.as_os_str()));
        let merged = self.attempt(&args, b"")?;
        if !merged.status.success() {
            return Ok(None);
        }
        let id = self.feed(&["hash-object", "-w", "--stdin", "--no-filters"], &merged.stdout)?;
        Ok(Some(String::from_utf8_lossy(&id).trim().to_owned()))
    }
}

fn has_files_below(entries: &BTreeMap<PathBuf, Entry>, directory: &Path) -> bool {
    let mut later = entries.range(directory.to_owned()..).map(|(name, _)| name);
    later.find(|name| *name != directory).is_some_and(|name| name.starts_with(directory))
}
