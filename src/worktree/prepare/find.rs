//! Finding what the user's checkout has, a worktree lacks, and a build needs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{FileTime, changed_at, copy};
use crate::config::{PathKind, PathRule};
use crate::git::Repo;
use crate::worktree::Worktree;

/// At the top of a checkout: the ignored files to copy, written as in `.gitignore`.
const INCLUDE: &str = ".worktreeinclude";
/// A larger file that the setup command links to is not copied.
const MAX_LINKED: u64 = 16 << 20;

/// A file, link or directory to copy.
#[derive(Debug)]
pub struct Item {
    /// From the top of either checkout.
    pub name: PathBuf,
    /// What to copy in place of a link that has this name.
    pub target: Option<PathBuf>,
    /// The rule that covers it, and the name that fits the rule: its own, or one above it.
    pub rule: Option<(PathRule, PathBuf)>,
}

pub struct Found {
    /// None of them is inside another.
    pub items: Vec<Item>,
    pub tool_settings: Vec<PathBuf>,
}

impl Worktree {
    pub(super) fn find(&self) -> Result<Found> {
        let origin = Repo::open(&self.origin_git_dir, &self.origin)?;
        let tracked = origin.tracked()?;
        let mut candidates: Vec<PathBuf> =
            tracked.iter().filter(|(_, is_link)| *is_link).map(|(name, _)| name.clone()).collect();
        for name in origin.paths(&["ls-files", "--others", "--directory", "-z"])? {
            self.add_lacking(name.components().collect(), &mut candidates);
        }

        let (links, plain): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|name| self.origin.join(name).is_symlink());
        let mut items = BTreeMap::new();
        for name in plain {
            if let Some(rule) = self.rule_of(&name).filter(|(rule, _)| self.takes(rule, &name)) {
                items.insert(name.clone(), Item { name, target: None, rule: Some(rule) });
            }
        }
        for name in links {
            if let Some(item) = self.item_for_link(&name, &items) {
                items.insert(name, item);
            }
        }
        for name in self.asked_for(&origin)? {
            if !self.has(&name) && !name.ancestors().any(|above| items.contains_key(above)) {
                items.insert(name.clone(), Item { rule: self.rule_of(&name), name, target: None });
            }
        }

        let sharing = self.prepared.settings.variables.values().flat_map(|it| &it.if_shared);
        let files: Vec<&PathBuf> = sharing.flat_map(|sharing| &sharing.files).collect();
        let is_settings = |name: &PathBuf| files.iter().any(|file| name.ends_with(file));
        let tool_settings = tracked.into_iter().map(|(name, _)| name).filter(is_settings).collect();
        Ok(Found { items: items.into_values().collect(), tool_settings })
    }

    /// What takes the place of the links to the user's dependencies and small files that were made
    /// since `began`. A confined command sees the worktree where they lead.
    pub(super) fn links_to_origin(&self, began: FileTime) -> Result<Vec<Item>> {
        let item = |name: PathBuf| {
            let link = self.path.join(&name);
            link.symlink_metadata().ok().filter(|it| it.is_symlink() && changed_at(it) >= began)?;
            let target = link.canonicalize().ok().filter(|it| !it.starts_with(&self.path))?;
            let inner = target.strip_prefix(&self.origin).ok()?;
            let rule = self.rule_of(inner).filter(|(rule, top)| {
                top == inner && rule.kind == PathKind::Dependencies && self.takes(rule, inner)
            });
            let is_small = target.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_LINKED);
            let rule = rule.map(|(rule, _)| (rule, name.clone()));
            (is_small || rule.is_some()).then_some(Item { name, target: Some(target), rule })
        };
        let untracked = self.repo()?.paths(&["ls-files", "--others", "--directory", "-z"])?;
        Ok(untracked.into_iter().filter_map(item).collect())
    }

    /// Adds what is at or below `name`, which git does not track, and is a link or is not here.
    fn add_lacking(&self, name: PathBuf, found: &mut Vec<PathBuf>) {
        let there = self.origin.join(&name);
        if there.is_symlink() || !self.has(&name) {
            return found.push(name);
        }
        for entry in fs::read_dir(there).into_iter().flatten().flatten() {
            self.add_lacking(name.join(entry.file_name()), found);
        }
    }

    fn has(&self, name: &Path) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    fn rule_of(&self, name: &Path) -> Option<(PathRule, PathBuf)> {
        self.rule_in(&self.origin, name)
    }

    /// The rule for an ignored `name` in `checkout`, and the name that fits it. That may be a
    /// directory above, because one tracked file among dependencies makes git list the others singly.
    pub(super) fn rule_in(&self, checkout: &Path, name: &Path) -> Option<(PathRule, PathBuf)> {
        let rule_at = |name: &Path| self.prepared.settings.paths.for_ignored(&checkout.join(name));
        let above = name.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty());
        let outermost = above
            .filter_map(|above| Some((rule_at(above)?, above)))
            .filter(|(rule, _)| rule.kind == PathKind::Dependencies)
            .last();
        let (rule, top) = outermost.or_else(|| Some((rule_at(name)?, name)))?;
        Some((rule.clone(), top.into()))
    }

    fn takes(&self, rule: &PathRule, name: &Path) -> bool {
        // What a repository of the whole home ignores belongs to no project.
        let is_home = std::env::home_dir().is_some_and(|home| home.starts_with(&self.origin));
        self.prepared.settings.dependencies
            && !is_home
            && match rule.kind {
                PathKind::Dependencies => true,
                PathKind::Build => copy::is_free(&self.origin.join(name), &self.outside()),
                PathKind::Cache | PathKind::Source => false,
            }
    }

    /// Through a link that stayed as it is, work could change the user's own files.
    fn item_for_link(&self, name: &Path, items: &BTreeMap<PathBuf, Item>) -> Option<Item> {
        let link = self.origin.join(name);
        let as_link = Item { name: name.into(), target: None, rule: None };
        let rule = self.rule_of(name).filter(|(rule, _)| rule.kind == PathKind::Dependencies);
        let is_own = self.path.join(name).canonicalize().is_ok_and(|it| it.starts_with(&self.path));
        if let Some(rule) = rule.filter(|_| self.prepared.settings.dependencies && !is_own)
            && let Ok(target) = link.canonicalize()
        {
            let will_be_here = |inner: &Path| {
                self.has(inner) || inner.ancestors().any(|above| items.contains_key(above))
            };
            if target.strip_prefix(&self.origin).is_ok_and(will_be_here) {
                return Some(as_link);
            }
            let is_whole = rule.1 == name && !self.origin.starts_with(&target);
            return Some(Item { target: is_whole.then_some(target), rule: Some(rule), ..as_link });
        }
        let written = fs::read_link(self.path.join(name)).ok()?;
        let leads_back = written.is_absolute() && self.relocation().path(&written) != written;
        leads_back.then_some(as_link)
    }

    /// The untracked files that `copy` and `.worktreeinclude` name.
    fn asked_for(&self, origin: &Repo) -> Result<Vec<PathBuf>> {
        let patterns = &self.prepared.settings.copy;
        let mut lists: Vec<Vec<&str>> = Vec::new();
        if !patterns.is_empty() {
            lists.push(patterns.iter().flat_map(|pattern| ["--exclude", pattern]).collect());
        }
        if self.origin.join(INCLUDE).is_file() {
            lists.push(vec!["--exclude-from", INCLUDE]);
        }
        let mut names = Vec::new();
        for list in lists {
            let args = [&["ls-files", "--others", "--ignored", "-z"], &list[..]].concat();
            names.extend(
                origin.paths(&args)?.iter().map(|name| name.components().collect::<PathBuf>()),
            );
        }
        Ok(names)
    }
}
