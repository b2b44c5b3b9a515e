//! Finding the files that make git start programs, without walking the project.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::entry::{ASIDE, Entry};
use super::index::Gitlinks;
use super::nested;
use super::settings::{self, KNOWN, Parser};
use crate::git::{self, MAX_POINTER};
use crate::store::read_text_within;

/// The files of a git directory that say how a rebase or a cherry-pick goes on.
const UNDER_WAY: [(&str, Role); 4] = [
    ("rebase-merge/git-rebase-todo", Role::Todo),
    ("rebase-merge/strategy", Role::Strategy),
    ("sequencer/todo", Role::Todo),
    ("sequencer/opts", Role::Strategy),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    DotGit,
    /// Only so that a new one can be told from an old one.
    GitDir,
    CommonDir,
    Config,
    /// A folder of nothing but hooks.
    Hooks,
    Hook,
    Todo,
    Strategy,
}

impl Role {
    pub fn words(self) -> &'static str {
        match self {
            Self::DotGit | Self::GitDir | Self::CommonDir => "the way to the repository",
            Self::Config => "the settings",
            Self::Hooks => "the folder of hooks",
            Self::Hook => "a hook",
            Self::Todo => "an `exec` line",
            Self::Strategy => "a merge strategy",
        }
    }
}

/// What a run can write, and where the user's own settings lead git. A change anywhere else is the
/// user's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    /// Real paths. The run's directory is the first.
    writable: Vec<OsString>,
    hooks: Vec<OsString>,
    settings: Vec<OsString>,
    /// None if not all were known before the run, so that the user's could pass for new ones.
    nested: Option<BTreeSet<OsString>>,
}

impl Scope {
    pub fn new(directory: &Path, writable: &[PathBuf]) -> Result<Self> {
        let others = writable.iter().filter_map(|path| path.canonicalize().ok());
        let real = directory.canonicalize()?;
        let nested = Some(nested::find(&real)).filter(|it| it.is_whole).map(|it| it.folders);
        let writable = [real].into_iter().chain(others).map(Into::into).collect();
        let leads = settings::in_effect(directory);
        let owned = |paths: Vec<PathBuf>| paths.into_iter().map(Into::into).collect();
        Ok(Self { writable, hooks: owned(leads.hooks), settings: owned(leads.includes), nested })
    }

    /// Takes in the repositories that have been made deep in the run's directory since it began.
    pub fn find_new_repositories(&mut self) {
        if let Some((nested, directory)) = self.nested.as_mut().zip(self.writable.first()) {
            nested.append(&mut nested::find(directory.as_ref()).folders);
        }
    }

    /// Takes in those that a later run's scope has found there.
    pub fn adopt_repositories(&mut self, later: &Self) {
        if let Some((nested, directory)) = self.nested.as_mut().zip(self.writable.first()) {
            nested.extend(later.nested().filter(|it| it.starts_with(directory)).map(Into::into));
        }
    }

    /// Whether it is one of the deep repositories, or the git directory of one.
    pub fn is_nested(&self, repository: &Path) -> bool {
        self.nested().any(|folder| repository == folder || repository == folder.join(".git"))
    }

    pub fn nested(&self) -> impl Iterator<Item = &Path> {
        self.nested.iter().flatten().map(Path::new)
    }

    /// The places that the run can write, its directory first.
    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        self.writable.iter().map(Path::new)
    }

    pub fn top_of(&self, path: &Path) -> Option<&Path> {
        self.tops().filter(|top| path.starts_with(top)).min()
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.top_of(path).is_some()
    }

    /// Whether the run can write `folder` or something in it.
    fn reaches(&self, folder: &Path) -> bool {
        self.holds(folder) || self.tops().any(|top| top.starts_with(folder))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.tops().any(|top| other.reaches(top))
    }
}

/// Visits each file in the scope before reading it, so that it follows nothing that is undone.
pub struct Survey<'a, F> {
    scope: &'a Scope,
    parser: &'a Parser,
    gitlinks: &'a mut Gitlinks,
    visit: F,
    /// With the folders of hooks that each names.
    git_dirs: BTreeMap<PathBuf, Vec<PathBuf>>,
    checkouts: BTreeSet<PathBuf>,
    visited: BTreeSet<PathBuf>,
}

impl<'a, F: FnMut(&Path, Role)> Survey<'a, F> {
    pub fn new(scope: &'a Scope, parser: &'a Parser, gitlinks: &'a mut Gitlinks, visit: F) -> Self {
        let (git_dirs, checkouts, visited) = Default::default();
        Self { scope, parser, gitlinks, visit, git_dirs, checkouts, visited }
    }

    pub fn run(mut self) {
        let scope = self.scope;
        for top in scope.tops() {
            self.checkout(top);
        }
        let Some(directory) = scope.tops().next() else { return };
        if let Some(root) = directory.parent().and_then(git::root) {
            self.checkout(root);
        }
        for child in self.children(directory).iter().filter(|child| !child.ends_with(".git")) {
            self.checkout(child);
        }
        scope.nested().for_each(|folder| self.checkout(folder));
        for file in &scope.settings {
            self.config(file.as_ref(), &mut Vec::new());
        }
    }

    /// `top` may be any path.
    fn checkout(&mut self, top: &Path) {
        let is_bare = is_git_dir(top);
        if !is_bare && top.join(".git").symlink_metadata().is_err() {
            return;
        }
        let Ok(top) = top.canonicalize() else { return };
        if !self.scope.reaches(&top) || !self.checkouts.insert(top.clone()) {
            return;
        }
        let mut hooks = if is_bare { self.git_dir(&top) } else { Vec::new() };
        self.visit_in_scope(&top.join(".git"), Role::DotGit);
        let git_dir = git::git_dir(&top).and_then(|named| named.canonicalize().ok());
        hooks.extend(git_dir.iter().flat_map(|git_dir| self.git_dir(git_dir)));
        hooks.extend(self.scope.hooks.iter().map(PathBuf::from));
        for folder in hooks {
            // Git starts hooks in the git directory if it takes the repository for a bare one.
            for start in [&top].into_iter().chain(&git_dir) {
                self.named_hooks(&start.join(&folder));
            }
        }
        for nested in git_dir.map(|git_dir| self.gitlinks.of(&git_dir)).unwrap_or_default() {
            self.checkout(&top.join(nested));
        }
    }

    /// Gives the folders of hooks that its settings name.
    fn git_dir(&mut self, folder: &Path) -> Vec<PathBuf> {
        if let Some(hooks) = self.git_dirs.get(folder) {
            return hooks.clone();
        }
        self.git_dirs.insert(folder.into(), Vec::new());
        self.visit_in_scope(folder, Role::GitDir);
        self.file(&folder.join("commondir"), Role::CommonDir);
        let mut hooks = Vec::new();
        for name in ["config", "config.worktree"] {
            self.config(&folder.join(name), &mut hooks);
        }
        self.git_dirs.insert(folder.into(), hooks.clone());
        if let Some(common) = named_in(folder, "commondir") {
            hooks.extend(self.git_dir(&common));
            self.git_dirs.insert(folder.into(), hooks.clone());
        }
        if !self.scope.reaches(folder) {
            return hooks;
        }
        self.all_hooks(&folder.join("hooks"), Role::Hooks);
        for (name, role) in UNDER_WAY {
            self.file(&folder.join(name), role);
        }
        self.modules(&folder.join("modules"));
        for worktree in self.children(&folder.join("worktrees")) {
            let Ok(worktree) = worktree.canonicalize() else { continue };
            if self.scope.holds(&worktree) {
                self.git_dir(&worktree);
                if let Some(top) = named_in(&worktree, "gitdir").as_deref().and_then(Path::parent) {
                    self.checkout(top);
                }
            }
        }
        hooks
    }

    /// A submodule's name can have slashes.
    fn modules(&mut self, folder: &Path) {
        let Ok(folder) = folder.canonicalize() else { return };
        if folder.join("HEAD").is_file() {
            self.git_dir(&folder);
        } else if self.scope.holds(&folder) && self.checkouts.insert(folder.clone()) {
            for child in self.children(&folder) {
                self.modules(&child);
            }
        }
    }

    fn config(&mut self, path: &Path, hooks: &mut Vec<PathBuf>) {
        let mut due = vec![path.to_owned()];
        let mut read = BTreeSet::new();
        while let Some(path) = due.pop() {
            self.file(&path, Role::Config);
            let real = path.canonicalize().ok().filter(|real| read.insert(real.clone()));
            if let Some(Entry::File { bytes, .. }) = real.and_then(|real| Entry::at(&real)) {
                let leads = self.parser.leads(&bytes);
                hooks.extend(leads.hooks);
                due.extend(leads.includes.iter().map(|name| path.with_file_name("").join(name)));
            }
        }
    }

    /// A folder that `core.hooksPath` names. It may hold other files of the project too.
    fn named_hooks(&mut self, folder: &Path) {
        let mut folder = folder;
        // Husky's hooks in `_` start those of the same names in the folder above.
        if folder.ends_with("_") {
            self.all_hooks(folder, Role::Hooks);
            folder = folder.parent().unwrap_or(folder);
        }
        if folder.is_symlink() {
            self.visit_in_scope(folder, Role::Hook);
        }
        for hook in self.children(folder) {
            let name = hook.file_name().unwrap_or_default().to_string_lossy();
            let is_hook = |known: &String| {
                let rest = name.strip_prefix(known.as_str());
                rest.is_some_and(|rest| rest.is_empty() || known.contains('-'))
            };
            if KNOWN.hooks.iter().any(is_hook) {
                self.all_hooks(&hook, Role::Hook);
            }
        }
    }

    /// A hook, or a folder with all that is in it: hooks start their neighbours.
    fn all_hooks(&mut self, path: &Path, role: Role) {
        let is_new = self.file(path, role);
        for child in if is_new { self.children(path) } else { Vec::new() } {
            let name = child.file_name().unwrap_or_default().to_string_lossy();
            let is_inert =
                role == Role::Hooks && (name.ends_with(".sample") || name.starts_with(ASIDE));
            if !is_inert {
                self.all_hooks(&child, Role::Hook);
            }
        }
    }

    /// Visits it, and what it leads to if it is a link. Says whether that was seen for the first time.
    fn file(&mut self, path: &Path, role: Role) -> bool {
        let is_new = self.visit_in_scope(path, role);
        match path.is_symlink() {
            true => path.canonicalize().is_ok_and(|target| self.visit_in_scope(&target, role)),
            false => is_new,
        }
    }

    fn visit_in_scope(&mut self, path: &Path, role: Role) -> bool {
        let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let Some(real) = real().filter(|real| self.scope.holds(real)) else { return false };
        let is_new = self.visited.insert(real.clone());
        if is_new {
            (self.visit)(&real, role);
        }
        is_new
    }

    /// None of a folder that the run cannot reach.
    fn children(&self, folder: &Path) -> Vec<PathBuf> {
        let Some(folder) =
            folder.canonicalize().ok().filter(|it| self.scope.reaches(it) && it.is_dir())
        else {
            return Vec::new();
        };
        let listing = fs::read_dir(&folder).or_else(|error| {
            // Git can start a hook in a folder that cannot be listed.
            let mode = folder.metadata()?.permissions().mode();
            if mode & 0o500 != 0o100 || !self.scope.holds(&folder) {
                return Err(error);
            }
            fs::set_permissions(&folder, fs::Permissions::from_mode(mode | 0o400))?;
            fs::read_dir(&folder)
        });
        listing.into_iter().flatten().flatten().map(|child| child.path()).collect()
    }
}

/// Git takes such a folder for a repository wherever it finds it.
pub fn is_git_dir(folder: &Path) -> bool {
    folder.join("HEAD").symlink_metadata().is_ok()
        && ["objects", "commondir"].iter().any(|name| folder.join(name).exists())
}

/// The real path that a file of a git directory holds.
fn named_in(git_dir: &Path, file: &str) -> Option<PathBuf> {
    let text = read_text_within(&git_dir.join(file), MAX_POINTER).ok()?;
    git_dir.join(text.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}
