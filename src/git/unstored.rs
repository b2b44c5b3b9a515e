//! Uncommitted files that a snapshot knows only by size and time, so that a data set which lies in
//! the project does not end up in its repository.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::index::Entry;
use super::repo::{fields, path};
use super::{Oid, Repo};

/// How a stand-in begins. It is what a tree holds for a file whose contents are not stored.
pub(super) const STAND_IN: &str = "superterm has not stored this file";
/// The least that an object takes on disk.
const BLOCK: u64 = 4 << 10;

/// What tells one version of a file from another, without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Version {
    pub size: u64,
    /// In nanoseconds since 1970.
    modified: i128,
    executable: bool,
}

impl Version {
    /// None unless it is a regular file.
    pub fn of(file: &Path) -> Option<Self> {
        let found = file.symlink_metadata().ok().filter(|it| it.is_file())?;
        Some(Self {
            size: found.len(),
            modified: i128::from(found.mtime()) * 1_000_000_000 + i128::from(found.mtime_nsec()),
            executable: found.mode() & 0o100 != 0,
        })
    }
}

/// Files that were there when a snapshot was taken, and that its tree leaves out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Unstored(pub(super) BTreeMap<PathBuf, Version>);

impl Unstored {
    /// Those of `names` that do not fit into `budget` bytes. The newest get in first, because they
    /// are what is being worked on.
    pub(super) fn beyond(mut budget: u64, top: &Path, names: &[PathBuf]) -> Self {
        let versions = names.iter().filter_map(|name| Some((name, Version::of(&top.join(name))?)));
        let mut versions: Vec<_> = versions.collect();
        versions.sort_by_key(|(_, version)| Reverse(version.modified));
        let mut left = BTreeMap::new();
        for (name, version) in versions {
            match budget.checked_sub(version.size.max(BLOCK)) {
                Some(rest) => budget = rest,
                None => _ = left.insert(name.clone(), version),
            }
        }
        Self(left)
    }

    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub fn forget(&mut self, other: &Self) {
        self.0.retain(|name, _| !other.0.contains_key(name));
    }

    /// Keeps the files that `copies` has too, with their versions there.
    pub fn take_versions(&mut self, copies: &Self) {
        let copied = self.names().filter_map(|name| Some((name.clone(), *copies.0.get(name)?)));
        self.0 = copied.collect();
    }

    /// Copies the files with their times, so that a copy counts as the same version.
    pub fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        let mut copied = BTreeMap::new();
        for name in self.names() {
            let (original, copy) = (from.join(name), to.join(name));
            copy_with_time(&original, &copy)
                .with_context(|| format!("cannot copy {}", original.display()))?;
            copied.extend(Version::of(&copy).map(|version| (name.clone(), version)));
        }
        self.0 = copied;
        Ok(())
    }

    /// Stores the list, unless it is empty.
    pub fn write(&self, repo: &Repo) -> Result<Option<Oid>> {
        let mut list = Vec::new();
        for (name, Version { size, modified, executable }) in &self.0 {
            list.extend(format!("{size} {modified} {executable}\0").bytes());
            list.extend(name.as_os_str().as_bytes());
            list.push(0);
        }
        (!list.is_empty()).then(|| repo.write_blob(&list)).transpose()
    }

    pub fn read(repo: &Repo, list: Option<&Oid>) -> Result<Self> {
        let Some(list) = list else { return Ok(Self::default()) };
        let parse = |facts: &[u8]| {
            let mut facts = str::from_utf8(facts).ok()?.split(' ');
            Some(Version {
                size: facts.next()?.parse().ok()?,
                modified: facts.next()?.parse().ok()?,
                executable: facts.next()?.parse().ok()?,
            })
        };
        let bytes = repo.run(&["cat-file", "blob", list.as_str()])?;
        let mut fields = fields(&bytes);
        let mut files = BTreeMap::new();
        while let Some((facts, name)) = fields.next().zip(fields.next()) {
            files.insert(path(name), parse(facts).context("a list of files is damaged")?);
        }
        Ok(Self(files))
    }
}

impl Repo {
    /// `tree` with these files too, as the work tree has them now.
    pub fn with_unstored(&self, tree: &Oid, files: &Unstored) -> Result<Oid> {
        let scratch = tempfile::tempdir()?;
        let indexed = self.with_index(scratch.path().join("index"));
        indexed.run(&["read-tree", tree.as_str()])?;
        indexed.add_files(&files.names().cloned().collect::<Vec<_>>())?;
        indexed.write_tree()
    }

    /// Enters a stand-in for each file. It differs whenever the version does, and reads as binary.
    pub(super) fn add_stand_ins(&self, files: &Unstored) -> Result<()> {
        if files.0.is_empty() {
            return Ok(());
        }
        let scratch = tempfile::tempdir()?;
        let mut drafts = Vec::new();
        for (number, Version { size, modified, .. }) in files.0.values().enumerate() {
            let draft = scratch.path().join(number.to_string());
            fs::write(&draft, format!("{STAND_IN}\0{size} {modified}"))?;
            drafts.extend(draft.as_os_str().as_bytes());
            drafts.push(b'\n');
        }
        let ids = self.feed(&["hash-object", "-w", "--no-filters", "--stdin-paths"], &drafts)?;
        let entry = |(version, id): (&Version, &str)| Entry {
            mode: if version.executable { "100755" } else { "100644" }.into(),
            id: id.into(),
        };
        let entries: Vec<_> =
            files.0.values().zip(str::from_utf8(&ids)?.lines()).map(entry).collect();
        self.set_entries(files.names().map(PathBuf::as_path).zip(&entries))
    }
}

/// A file that has gone meanwhile is no error.
fn copy_with_time(original: &Path, copy: &Path) -> io::Result<()> {
    let Some(found) = original.symlink_metadata().ok().filter(|it| it.is_file()) else {
        return Ok(());
    };
    fs::create_dir_all(copy.parent().unwrap_or(copy))?;
    // What is there is its committed version, which may be a link.
    fs::remove_file(copy).ok();
    fs::copy(original, copy)?;
    File::open(copy)?.set_modified(found.modified()?)
}

/// Whether two paths hold the same file or link, or both hold nothing.
pub fn hold_the_same(one: &Path, other: &Path) -> bool {
    match (Version::of(one), Version::of(other)) {
        (Some(this), Some(that)) => {
            (this.size, this.executable) == (that.size, that.executable)
                && have_same_bytes(one, other).unwrap_or(false)
        }
        (None, None) => fs::read_link(one).ok() == fs::read_link(other).ok(),
        _ => false,
    }
}

fn have_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::new(File::open(one)?);
    let mut other = BufReader::new(File::open(other)?);
    loop {
        let (these, those) = (one.fill_buf()?, other.fill_buf()?);
        let length = these.len().min(those.len());
        if length == 0 || these[..length] != those[..length] {
            return Ok(these.is_empty() && those.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
