//! What the executor's changes mean for its check.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;

use super::command::{Line, file_name, tidy};
use super::definition::{Definition, Redefined, Side, paths};
use super::known::has_word;
use super::obstacle::{Kind, Obstacle};
use super::{formats, lost};
use crate::git::{Change, FileDiff, Oid, Omitted, Repo};
use crate::handoff::Site;
use crate::protocol::handoff::{Warning, WarningKind};
use crate::worktree::{Changes, Worktree, Worktrees};

/// How many files or parts a warning names.
const NAMED: usize = 3;

pub struct Work {
    pub tree: Oid,
    files: Vec<FileDiff>,
    /// It has no changes outside the diff either.
    is_empty: bool,
    redefined: Vec<Redefined>,
    /// What it made in its worktree that git ignores, so that no accept would bring it.
    left_out: Vec<String>,
    /// The files in which it has left conflict markers.
    marked: Vec<String>,
    /// The files that it changes, and whose conflicts an update could not mark.
    unmerged: Vec<String>,
    /// The user's checkout.
    repo: Repo,
}

impl Work {
    /// The site's changes as they are now; None outside git. This blocks.
    pub fn inspect(site: &Site, check: Option<&str>, store: &Worktrees) -> Result<Option<Self>> {
        let worktree = site.worktree(store)?;
        let base = worktree.as_ref().map(|worktree| &worktree.base).or(site.base.as_ref());
        let Some(base) = base else { return Ok(None) };
        let Changes { diff, tree, omitted, .. } = site.changes(None, true, store)?;
        let (files, repo) = (diff.files, site.users_repo(store)?);
        let read = |side, path: &Path| {
            let tree = if let Side::Before = side { base } else { &tree };
            let name = format!("{tree}:{}", path.to_str()?);
            Some(formats::cleaned(&repo.run(&["cat-file", "blob", &name]).ok()?))
        };
        let directory = site.directory.strip_prefix(&site.root).unwrap_or(Path::new(""));
        let redefined = check
            .filter(|_| !files.is_empty())
            .map(|check| Definition::new(&files, &site.origin, &read).changes(check, directory));
        let is_empty = files.is_empty() && omitted == Omitted::default();
        let loss = worktree.as_ref().map(Worktree::loss).transpose()?;
        let left_out = loss.iter().flat_map(|loss| &loss.deleted);
        let left_out = left_out.map(|name| name.display().to_string()).collect();
        let redefined = redefined.unwrap_or_default();
        let marked = repo.files_with_markers(base, &tree)?;
        let marked = marked.iter().map(|name| name.display().to_string()).collect();
        let mut unmerged = worktree.map(|it| it.unmerged_files).unwrap_or_default();
        unmerged
            .retain(|name| files.iter().flat_map(paths).any(|it| it.to_string_lossy() == **name));
        Ok(Some(Self { tree, files, is_empty, redefined, left_out, marked, unmerged, repo }))
    }

    /// The files that it added, changed or removed.
    pub(super) fn changed(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().flat_map(paths)
    }

    /// Whether git ignores `name` in the user's checkout.
    pub(super) fn ignores(&self, name: &Path) -> bool {
        let args = ["check-ignore", "--quiet", "--"].map(OsStr::new);
        self.repo.run(&[&args[..], &[name.as_os_str()]].concat()).is_ok()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        if self.is_empty {
            let text = "The work changed no file.".into();
            return vec![Warning { kind: WarningKind::NoChange, text }];
        }
        let parts = |is_new| {
            let parts = self.redefined.iter().filter(move |it| it.is_new == is_new);
            parts.map(|it| it.part.clone()).collect::<Vec<_>>()
        };
        let found = [
            (WarningKind::ConflictMarkers, "has conflict markers in", self.marked.clone()),
            (
                WarningKind::Unmerged,
                "may undo changes of yours that an update could not merge",
                self.unmerged.clone(),
            ),
            (WarningKind::CheckChanged, "changed the check itself", parts(false)),
            (WarningKind::CheckChanged, "wrote part of the check itself", parts(true)),
            (WarningKind::TestsDeleted, "deleted tests", lost::deleted(&self.files)),
            (WarningKind::TestsSkipped, "switched tests off in", lost::skipped(&self.files)),
            (WarningKind::LeftOut, "has files that an accept leaves out", self.left_out.clone()),
        ];
        let warn = |(kind, deed, items): (_, &str, Vec<String>)| {
            let named = items.iter().take(NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
            let rest = match items.len().saturating_sub(NAMED) {
                0 => String::new(),
                rest => format!(" and {rest} more"),
            };
            (!items.is_empty())
                .then(|| Warning { kind, text: format!("The work {deed}: {named}{rest}.") })
        };
        found.into_iter().filter_map(warn).collect()
    }

    /// Whether these changes are what keeps `command` from running.
    pub(super) fn caused(&self, obstacle: &Obstacle, command: &str) -> bool {
        let name = obstacle.name.as_str();
        let missing = tidy(name.as_ref());
        let missing = missing.strip_prefix("..").unwrap_or(&missing);
        let is_it = |path: &Path| {
            path.ends_with(missing) || missing.is_absolute() && missing.ends_with(path)
        };
        let is_part = |path: &Path| {
            let is_named =
                |part: &Path| part.file_stem().is_some_and(|stem| stem == file_name(name));
            path.ancestors().any(is_named)
        };
        let mut touched = self.changed();
        let mut removed = self.files.iter().filter_map(|file| match &file.change {
            Change::Deleted => Some(file.path.as_path()),
            Change::RenamedFrom(old) => Some(old.as_path()),
            Change::Added | Change::Modified => None,
        });
        let is_direct = match obstacle.kind {
            Kind::NoProgram | Kind::NotExecutable | Kind::NoFile => touched.any(is_it),
            Kind::NoModule | Kind::NoDirectory => removed.any(is_part),
            Kind::NoScript | Kind::NoTarget => {
                self.redefined.iter().any(|it| it.part.contains(&format!("`{name}`")))
            }
            Kind::Syntax => !self.redefined.is_empty(),
        };
        is_direct || !Line::parse(command).names(name) && self.calls(obstacle)
    }

    /// Whether the work added the line that calls the missing thing.
    fn calls(&self, obstacle: &Obstacle) -> bool {
        self.files.iter().any(|file| {
            let is_run = self.redefined.iter().any(|it| it.path == file.path)
                || obstacle.line.contains(&format!("{}:", file_name(&file.path.to_string_lossy())));
            let has = |sign| {
                let mut lines = file.lines.iter().filter_map(|line| line.strip_prefix(sign));
                lines.any(|line| {
                    (is_run || line.starts_with("#!")) && has_word(line, &obstacle.name)
                })
            };
            has('+') && !has('-')
        })
    }
}
