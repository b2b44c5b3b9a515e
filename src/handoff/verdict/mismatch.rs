//! Where a worktree is unlike the user's checkout in a way that decides the check, so that its
//! result says nothing about the work. Everything here blocks.

use std::fs;
use std::path::{Path, PathBuf};

use super::known::has_word;
use super::{Verdict, Work};
use crate::agent::confine::{Hindrance, paths_in};
use crate::handoff::Site;

/// The record that pip leaves of a package that it installed from a folder.
const ORIGINS: &str = "lib/python*/site-packages/*.dist-info/direct_url.json";

pub struct Mismatch<'a> {
    pub site: &'a Site,
    pub work: &'a Work,
    /// The Python environments that the check's variables name.
    pub environments: &'a [PathBuf],
}

impl Mismatch<'_> {
    /// `verdict`, or `Broken` in its place.
    pub fn revise(&self, verdict: Verdict, output: &str) -> Verdict {
        let hindrance = match verdict {
            Verdict::Passed => self.stale_install(),
            Verdict::Failed(_) if self.site.branch.is_some() => {
                self.lacking_path(output).or_else(|| self.empty_submodule(output))
            }
            Verdict::Failed(_) | Verdict::Broken { .. } => None,
        };
        hindrance.map_or(verdict, Verdict::from)
    }

    /// A Python environment that holds its own copy of a file which the work changed.
    fn stale_install(&self) -> Option<Hindrance> {
        let Site { root, origin, directory, .. } = self.site;
        let levels = directory.ancestors().take_while(|level| level.starts_with(root));
        let beside = levels.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        // One inside the checkout has its copy in the worktree, which the check may have renewed.
        let elsewhere = self.environments.iter().filter(|it| !it.starts_with(origin)).cloned();
        let records = beside.chain(elsewhere).flat_map(|environment| {
            let start = glob::Pattern::escape(&environment.to_string_lossy());
            glob::glob(&format!("{start}/{ORIGINS}")).into_iter().flatten().flatten()
        });
        let mut copies = records.filter(|record| self.is_copy_of_project(record));
        copies.find_map(|record| {
            let listing = fs::read_to_string(record.with_file_name("RECORD")).ok()?;
            let packages = record.parent()?.parent()?;
            let is_stale = |name: &&str| {
                let mut changed = self.work.changed().filter(|path| path.ends_with(name));
                changed.any(|path| fs::read(root.join(path)).ok() != fs::read(packages.join(name)).ok())
            };
            let name = listing.lines().filter_map(|line| line.split(',').next()).find(is_stale)?;
            Some(Hindrance::new(
                format!("Python has an installed copy of `{name}` from before the work"),
                "Install the project with `pip install -e .`, or begin the check with `pip install . &&`",
            ))
        })
    }

    fn is_copy_of_project(&self, record: &Path) -> bool {
        let folder = || {
            let record: serde_json::Value = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
            let url: reqwest::Url = record["url"].as_str()?.parse().ok()?;
            url.to_file_path().ok().filter(|_| record["dir_info"]["editable"] != true)
        };
        folder()
            .is_some_and(|it| it.starts_with(&self.site.root) || it.starts_with(&self.site.origin))
    }

    /// A file that the output names, and that only the user's checkout has, or has beside it.
    fn lacking_path(&self, output: &str) -> Option<Hindrance> {
        let Site { root, origin, .. } = self.site;
        let mut absent = output.lines().flat_map(paths_in).filter(|path| !path.exists());
        absent.find_map(|path| match path.strip_prefix(root) {
            Ok(inner) => {
                // A workspace's package is reached through a link.
                let real = origin.join(inner).canonicalize().ok()?;
                let name = real.strip_prefix(origin).ok().filter(|name| self.is_ignored(name))?;
                Some(Hindrance::new(
                    format!("the worktree lacks `{}`, which git ignores", name.display()),
                    "Build it in the check or in `worktree.setup`, or list it in .worktreeinclude",
                ))
            }
            Err(_) => {
                let beside = origin.parent()?.join(path.strip_prefix(root.parent()?).ok()?);
                let cause =
                    format!("it needs {}, which lies outside the project", beside.display());
                beside.exists().then(|| Hindrance::new(cause, super::obstacle::OUTSIDE_REMEDY))
            }
        })
    }

    /// Whether the worktree never had it. What the work itself has removed is the work's fault.
    fn is_ignored(&self, name: &Path) -> bool {
        let top = name.ancestors().filter(|above| !self.site.root.join(above).exists()).last();
        top.is_some_and(|top| {
            self.work.ignores(top) && !top.iter().any(|part| part == "node_modules")
        })
    }

    /// A submodule that the output names, and that only the user has filled.
    fn empty_submodule(&self, output: &str) -> Option<Hindrance> {
        let Site { root, origin, .. } = self.site;
        let listing = fs::read_to_string(root.join(".gitmodules")).ok()?;
        let settings = listing.lines().filter_map(|line| line.split_once('='));
        let mut names = settings.filter(|(key, _)| key.trim() == "path").map(|(_, it)| it.trim());
        let is_filled = |top: &Path, name| {
            fs::read_dir(top.join(name)).is_ok_and(|mut entries| entries.next().is_some())
        };
        let name = names.find(|name| {
            let is_named = has_word(output, name.rsplit('/').next().unwrap_or(name));
            is_named && is_filled(origin, *name) && !is_filled(root, *name)
        })?;
        Some(Hindrance::new(
            format!("the submodule `{name}` is empty in the worktree"),
            "Set `worktree.setup` to `git submodule update --init`, or run that there",
        ))
    }
}
