//! Reading and editing an index of our own, which is how trees are made.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repo::{fields, path};
use super::{Oid, Repo};

/// What a tree holds under one name.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Entry {
    /// In octal.
    pub mode: String,
    pub id: String,
}

impl Entry {
    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// A name whose entry differs between two trees.
pub(super) struct Difference {
    pub name: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// A line of `git ls-files -v --stage`.
pub(super) struct Listed<'a> {
    tag: u8,
    facts: &'a [u8],
    name: &'a [u8],
}

impl<'a> Listed<'a> {
    pub fn all(listing: &'a [u8]) -> impl Iterator<Item = Self> {
        fields(listing).filter_map(|line| {
            let tab = line.iter().position(|byte| *byte == b'\t')?;
            Some(Self { tag: line[0], facts: line.get(2..tab)?, name: &line[tab + 1..] })
        })
    }

    pub fn name(&self) -> PathBuf {
        path(self.name)
    }

    pub fn entry(&self) -> Option<Entry> {
        let mut facts = str::from_utf8(self.facts).ok()?.split(' ');
        entry(facts.next()?, facts.next()?)
    }

    pub fn is_assumed_unchanged(&self) -> bool {
        self.tag.is_ascii_lowercase()
    }

    /// Whether git expects no file, as outside the patterns of a sparse checkout.
    pub fn is_skipped(&self) -> bool {
        self.tag.eq_ignore_ascii_case(&b's')
    }

    pub fn is_submodule(&self) -> bool {
        self.facts.starts_with(b"160000")
    }
}

impl Repo {
    /// A rename is a deletion and an addition.
    pub(super) fn differences(&self, from: &Oid, to: &Oid) -> Result<Vec<Difference>> {
        let options = ["diff-tree", "-r", "--no-renames", "--ignore-submodules=none", "-z"];
        let listing = self.run(&[&options[..], &[from.as_str(), to.as_str()]].concat())?;
        let mut fields = fields(&listing);
        let mut found = Vec::new();
        while let Some((facts, name)) = fields.next().zip(fields.next()) {
            let facts = String::from_utf8_lossy(&facts[1..]);
            if let [old_mode, new_mode, old_id, new_id, _] =
                facts.split(' ').collect::<Vec<_>>()[..]
            {
                found.push(Difference {
                    name: path(name),
                    old: entry(old_mode, old_id),
                    new: entry(new_mode, new_id),
                });
            }
        }
        Ok(found)
    }

    pub(super) fn set_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a Path, &'a Entry)>,
    ) -> Result<()> {
        let mut input = Vec::new();
        for (name, Entry { mode, id }) in entries {
            input.extend(format!("{mode} {id}\t").bytes());
            input.extend(name.as_os_str().as_bytes());
            input.push(0);
        }
        if !input.is_empty() {
            self.feed(&["update-index", "-z", "--index-info"], &input)?;
        }
        Ok(())
    }

    /// Gives each name its new entry, in one step.
    pub(super) fn change_entries(&self, changes: &[Difference]) -> Result<()> {
        let (kept, removed): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.new.is_some());
        let entry = |change: &Difference| {
            let absent = |old: &Entry| Entry { mode: "0".into(), id: "0".repeat(old.id.len()) };
            change.new.clone().or(change.old.as_ref().map(absent))
        };
        let ordered = removed.into_iter().chain(kept);
        let entries: Vec<_> =
            ordered.filter_map(|it| Some((it.name.as_path(), entry(it)?))).collect();
        self.set_entries(entries.iter().map(|(name, entry)| (*name, entry)))
    }

    /// `tree`, but with these files as `other` has them.
    pub fn with_files_of(&self, tree: &Oid, other: &Oid, names: &[PathBuf]) -> Result<Oid> {
        let scratch = tempfile::tempdir()?;
        let indexed = self.apart(scratch.path())?;
        indexed.run(&["read-tree", tree.as_str()])?;
        let mut changes = self.differences(tree, other)?;
        changes.retain(|change| names.contains(&change.name));
        indexed.change_entries(&changes)?;
        indexed.write_tree()
    }

    /// Stores the work tree's files of these names, and enters them.
    pub(super) fn add_files(&self, names: &[PathBuf]) -> Result<()> {
        self.update_index(&["--add", "--remove", "--replace"], names)
    }

    pub(super) fn remove_entries(&self, names: &[PathBuf]) -> Result<()> {
        self.update_index(&["--force-remove"], names)
    }

    pub(super) fn update_index(&self, options: &[&str], names: &[PathBuf]) -> Result<()> {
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

fn entry(mode: &str, id: &str) -> Option<Entry> {
    (mode != "000000").then(|| Entry { mode: mode.into(), id: id.into() })
}

/// For `-z --stdin`.
pub(super) fn listed(names: &[PathBuf]) -> Vec<u8> {
    names.iter().flat_map(|name| [name.as_os_str().as_bytes(), b"\0"]).flatten().copied().collect()
}
