//! Finding what has been changed in a worktree's dependencies, which no accept brings.
//!
//! Only times are read, but for the few packages that have changed since the worktree was prepared.
//! A package manager makes a package's directory anew, so a change in an old one is an edit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use walkdir::WalkDir;

use super::{FileTime, changed_at};
use crate::config::{PathKind, PathRule};
use crate::git::{Oid, Repo, hold_the_same};
use crate::store::{MAX_FOREIGN_FILE, read_text_within, read_within};
use crate::worktree::Worktree;

/// What differs in one directory of dependencies. Names are from the top of the checkout.
#[derive(Default, PartialEq)]
struct Alterations {
    /// Files of packages that are otherwise as they were prepared.
    edited: Vec<PathBuf>,
    /// Packages that are new, or were installed again.
    installed: BTreeSet<PathBuf>,
    /// Packages of one file, such as a script. An edit and an install look alike there.
    replaced: Vec<PathBuf>,
    /// New code in old packages.
    added: Vec<PathBuf>,
    /// By package, the files of the user's that it no longer has.
    lost: BTreeMap<PathBuf, Vec<PathBuf>>,
}

impl Worktree {
    /// The files that were edited or added in its dependencies, and the packages that have lost files
    /// or were installed without being declared. `tree` is its snapshot, and `ignored` what that
    /// leaves out.
    pub(in crate::worktree) fn altered_dependencies(
        &self,
        repo: &Repo,
        tree: &Oid,
        ignored: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let mut altered = Vec::new();
        let mut seen = BTreeSet::new();
        for name in self.prepared.whole.iter().chain(ignored) {
            let Some((rule, top)) = self.rule_in(&self.path, name) else { continue };
            if rule.kind != PathKind::Dependencies || !seen.insert(top.clone()) {
                continue;
            }
            // One that the agent has made by itself differs from nothing.
            let was_given = self.prepared.whole.contains(&top) || self.is_as_old(&top);
            if !was_given || rule.packages.is_empty() {
                continue;
            }
            let found = self.alterations(&rule, &top);
            if found == Alterations::default() {
                continue;
            }
            let Alterations { mut edited, installed, replaced, added, lost } = found;
            let listing = ["ls-tree", "-r", "--name-only", "-z", tree.as_str()];
            let tracked = BTreeSet::from_iter(repo.paths(&listing)?);
            let declarations = self.declarations(&rule, &top, &tracked);
            if !declares_any(&declarations, &installed) {
                edited.extend(installed.into_iter().chain(replaced));
                let is_as_prepared = |file: &PathBuf| {
                    file.metadata().is_ok_and(|facts| self.prepared.covers(changed_at(&facts)))
                };
                // Packages that share a directory come and go within it, as the project declares.
                if declarations.iter().all(is_as_prepared) {
                    let diff =
                        ["diff-tree", "-r", "--name-only", "-z", self.base.as_str(), tree.as_str()];
                    let work = BTreeSet::from_iter(repo.paths(&diff)?);
                    let lost = lost.into_iter().filter(|(package, files)| {
                        files.iter().any(|file| !work.contains(file))
                            && self.is_users_version(package, &rule, &top)
                    });
                    edited.extend(added.into_iter().chain(lost.map(|(package, _)| package)));
                }
            }
            altered.extend(edited.into_iter().filter(|name| !tracked.contains(name)));
        }
        altered.sort();
        Ok(altered)
    }

    fn alterations(&self, rule: &PathRule, top: &Path) -> Alterations {
        let (own, users) = (self.path.join(top), self.origin.join(top));
        let mut found = Alterations::default();
        for entry in WalkDir::new(&own).follow_root_links(false).into_iter().flatten() {
            let has_changed = |facts: &Metadata| !self.prepared.covers(changed_at(facts));
            let Some(facts) = entry.metadata().ok().filter(has_changed) else { continue };
            let Ok(inner) = entry.path().strip_prefix(&own) else { continue };
            let Some(package) = package_of(inner, rule) else { continue };
            let (name, original) = (top.join(inner), users.join(inner));
            let is_old_package = self.is_as_old(&top.join(package));
            if facts.is_dir() {
                let lost =
                    if is_old_package { self.lost_from(&name, rule, top) } else { Vec::new() };
                if !lost.is_empty() {
                    found.lost.entry(top.join(package)).or_default().extend(lost);
                }
                continue;
            }
            // A package store that links to it once more changes nothing in it.
            let is_unwritten = self.prepared.covers((facts.mtime(), facts.mtime_nsec()));
            if found.installed.contains(&top.join(package))
                || is_old_package && is_unwritten && self.is_as_old(&name)
                || hold_the_same(entry.path(), &original)
                || rule.relocate.matches(inner) && self.is_relocated(entry.path(), &original)
            {
                continue;
            }
            let was_there = original.symlink_metadata().is_ok() || self.is_as_old(&name);
            if package == inner && was_there {
                found.replaced.push(name);
            } else if package == inner || !is_old_package {
                found.installed.insert(top.join(package));
            } else if was_there {
                found.edited.push(name);
            } else if rule.code.matches(inner) {
                // Any other new file is taken for something that the package keeps there.
                found.added.push(name);
            }
        }
        found
    }

    /// The files that `folder` lacks of its package, and that the user has had there all along.
    fn lost_from(&self, folder: &Path, rule: &PathRule, top: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.origin.join(folder)).into_iter().flatten().flatten();
        let is_of_its_package = |file: &PathBuf| {
            let package = |name| package_of(Path::strip_prefix(name, top).ok()?, rule);
            package(file) == package(folder)
        };
        entries
            .map(|entry| folder.join(entry.file_name()))
            .filter(|name| self.path.join(name).symlink_metadata().is_err())
            .flat_map(|name| self.old_files(&self.origin, &name))
            .filter(is_of_its_package)
            .collect()
    }

    /// A setup command may have installed another version, which has other files.
    fn is_users_version(&self, package: &Path, rule: &PathRule, top: &Path) -> bool {
        let is_comparable = |file: &PathBuf| {
            let inner = file.strip_prefix(top).unwrap_or(file);
            package_of(inner, rule).is_some() && !rule.relocate.matches(inner)
        };
        let mut files = self.old_files(&self.path, package).filter(is_comparable).peekable();
        files.peek().is_some()
            && files.all(|file| hold_the_same(&self.path.join(&file), &self.origin.join(&file)))
    }

    /// The files at or below `name` in `checkout` that have not changed since it was prepared.
    fn old_files<'a>(
        &'a self,
        checkout: &'a Path,
        name: &Path,
    ) -> impl Iterator<Item = PathBuf> + use<'a> {
        let is_old = |facts: Metadata| !facts.is_dir() && self.prepared.covers(changed_at(&facts));
        let walk = WalkDir::new(checkout.join(name)).follow_root_links(false).into_iter().flatten();
        walk.filter(move |entry| entry.metadata().is_ok_and(is_old))
            .filter_map(move |entry| Some(entry.path().strip_prefix(checkout).ok()?.to_owned()))
    }

    /// Whether `name` was made while the worktree was prepared, or before.
    fn is_as_old(&self, name: &Path) -> bool {
        let facts = self.path.join(name).symlink_metadata();
        facts.is_ok_and(|facts| self.prepared.covers(made_at(&facts)))
    }

    fn is_relocated(&self, file: &Path, original: &Path) -> bool {
        let read = |path| read_within(path, MAX_FOREIGN_FILE).ok();
        read(file).zip(read(original)).is_some_and(|(own, it)| own == self.relocation().file(&it))
    }

    /// The files that say what is installed in `top`.
    fn declarations(
        &self,
        rule: &PathRule,
        top: &Path,
        tracked: &BTreeSet<PathBuf>,
    ) -> Vec<PathBuf> {
        let beside = fs::read_dir(self.path.join(top).with_file_name("")).into_iter().flatten();
        let files = tracked.iter().cloned().chain(beside.flatten().map(|entry| entry.path()));
        files.filter(|file| rule.declares_in(file)).map(|file| self.path.join(file)).collect()
    }
}

/// Whether the project names one of `packages`. The others are then taken for what that one needs.
fn declares_any(declarations: &[PathBuf], packages: &BTreeSet<PathBuf>) -> bool {
    let wanted: BTreeSet<_> = packages.iter().map(|it| package_name(it)).collect();
    let mut texts = declarations.iter().flat_map(|file| read_text_within(file, MAX_FOREIGN_FILE));
    let is_between = |c: char| !c.is_alphanumeric() && c != '_';
    !wanted.is_empty()
        && texts.any(|text| plain(&text).split(is_between).any(|word| wanted.contains(word)))
}

/// The innermost package that holds `inner`, unless tools rewrite that by themselves.
fn package_of<'a>(inner: &'a Path, rule: &PathRule) -> Option<&'a Path> {
    let mut above = inner.ancestors().filter(|it| !it.as_os_str().is_empty());
    let is_upkeep = above.clone().any(|it| rule.upkeep.matches(it));
    above.find(|it| !is_upkeep && rule.packages.matches(it))
}

/// A Python package is declared by the name of its `NAME-VERSION.dist-info`.
fn package_name(package: &Path) -> String {
    let name = package.file_name().unwrap_or_default().to_string_lossy();
    let versioned = name.strip_suffix(".dist-info").and_then(|it| it.split_once('-'));
    plain(versioned.map_or(&name, |(name, _)| name))
}

/// Python takes these spellings of a name for the same.
fn plain(text: &str) -> String {
    text.to_lowercase().replace(['-', '.'], "_")
}

/// Where the file system does not say, its last change has to do.
fn made_at(facts: &Metadata) -> FileTime {
    match facts.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()) {
        Some(time) => (time.as_secs().cast_signed(), time.subsec_nanos().into()),
        None => changed_at(facts),
    }
}
