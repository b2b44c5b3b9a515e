//! Making a worktree that holds what the user sees now.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::prepare::Prepared;
use super::{FORMAT, Worktree, Worktrees, directory_name, load, record_of};
use crate::config::Preparation;
use crate::git::{self, Change, Oid, Repo, Unstored};

const MAX_NAME: usize = 60;

/// What a worktree begins with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    base: Oid,
    forked_at: Option<Oid>,
    /// The list of the user's files that `base` leaves out.
    unstored: Option<Oid>,
}

/// A start for several worktrees. The first to be made takes it from the user's files.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "Option<Start>", into = "Option<Start>")]
pub struct SharedStart(Arc<OnceLock<Start>>);

impl SharedStart {
    /// With the files of a commit.
    pub fn at(commit: Oid) -> Self {
        Some(Start { forked_at: Some(commit.clone()), base: commit, unstored: None }).into()
    }
}

impl From<Option<Start>> for SharedStart {
    fn from(start: Option<Start>) -> Self {
        Self(Arc::new(start.map(OnceLock::from).unwrap_or_default()))
    }
}

impl From<SharedStart> for Option<Start> {
    fn from(shared: SharedStart) -> Self {
        shared.0.get().cloned()
    }
}

/// Where a new worktree's files come from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Commit(&'a Oid),
    UsersFiles(&'a SharedStart),
}

impl Source<'_> {
    /// The caller holds the project's lock, so a shared start is taken only once.
    fn start(self, origin: &Repo, prepared: &Prepared) -> Result<Start> {
        let shared = match self {
            Self::Commit(commit) => {
                let base = commit.clone();
                return Ok(Start { forked_at: Some(base.clone()), base, unstored: None });
            }
            Self::UsersFiles(shared) => &shared.0,
        };
        if let Some(taken) = shared.get() {
            return Ok(taken.clone());
        }
        // Dependencies that git does not ignore are copied like any others.
        let now = origin.snapshot_start_without(&prepared.overlooked())?;
        now.omitted.ensure_none()?;
        let forked_at = origin.resolve("HEAD")?;
        let base = match &forked_at {
            Some(head) if origin.tree_of(head)? == now.tree => head.clone(),
            head => {
                origin.commit(&now.tree, head.as_slice(), "Uncommitted changes at the start")?
            }
        };
        let unstored = now.unstored.write(origin)?;
        Ok(shared.get_or_init(|| Start { base, forked_at, unstored }).clone())
    }
}

/// A name must do for a branch, and as [`directory_name`] for a directory.
pub fn check_name(name: &str) -> Result<()> {
    let is_fit = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            && !part.contains("..")
            && !part.ends_with('.')
            && !part.ends_with(".lock")
    };
    ensure!(
        name.len() <= MAX_NAME && name.split('/').all(is_fit),
        "{name:?} cannot name a worktree: use up to {MAX_NAME} bytes of letters and digits, with \
         `_`, `-`, `.` or `/` between"
    );
    Ok(())
}

impl Worktrees {
    /// The worktree of this name in the repository that holds `directory`, and whether it is new.
    /// A new one has yet to be prepared: see [`Worktree::plan`].
    pub fn open(
        &self,
        directory: &Path,
        name: &str,
        settings: &Preparation,
    ) -> Result<(Worktree, bool)> {
        self.make(directory, name, settings, true, Source::UsersFiles(&SharedStart::default()))
    }

    /// The same, but a new one holds `start` and nothing of what `directory` has.
    pub fn open_at(
        &self,
        directory: &Path,
        name: &str,
        start: &Oid,
        settings: &Preparation,
    ) -> Result<(Worktree, bool)> {
        self.make(directory, name, settings, true, Source::Commit(start))
    }

    /// Always a new one: a name that is taken gets a number.
    pub fn create(&self, directory: &Path, name: &str, settings: &Preparation) -> Result<Worktree> {
        self.create_from(&SharedStart::default(), directory, name, settings)
    }

    /// The same, with the files that all others from `start` begin with.
    pub fn create_from(
        &self,
        start: &SharedStart,
        directory: &Path,
        name: &str,
        settings: &Preparation,
    ) -> Result<Worktree> {
        Ok(self.make(directory, name, settings, false, Source::UsersFiles(start))?.0)
    }

    /// A new one with the files of a `snapshot` commit, on a branch at that commit's parent. Its
    /// changes are measured from `base`.
    pub fn receive(
        &self,
        directory: &Path,
        name: &str,
        snapshot: &Oid,
        base: Oid,
        settings: &Preparation,
    ) -> Result<Worktree> {
        let origin = self.repo(directory)?.context("a worktree needs git")?;
        let head =
            origin.resolve(&format!("{snapshot}^"))?.context("the snapshot has no parent")?;
        let (mut worktree, _) =
            self.make(directory, name, settings, false, Source::Commit(&head))?;
        let repo = worktree.repo()?;
        repo.run(&["read-tree", "--reset", "-u", snapshot.as_str()])?;
        repo.run(&["read-tree", "--reset", head.as_str()])?;
        worktree.forked_at = Oid::parse(&repo.text(&["merge-base", "HEAD", base.as_str()])?);
        worktree.base = base;
        worktree.protect_base(&origin)?;
        worktree.save().map(|()| worktree)
    }

    fn make(
        &self,
        from: &Path,
        name: &str,
        settings: &Preparation,
        reuse: bool,
        source: Source,
    ) -> Result<(Worktree, bool)> {
        check_name(name)?;
        let outside =
            || format!("a worktree needs git, and {} is in no repository", from.display());
        let origin = self.repo(from)?.with_context(outside)?;
        let common_dir = origin.common_dir()?;
        let project = self.project_directory(&common_dir)?;
        // Sessions share the directory, and git cannot add two worktrees at once.
        let lock = fs::File::create(project.join(".lock"))?;
        lock.lock()?;
        let folders = self.folders_of(&common_dir);
        let places =
            |name: &str| Vec::from_iter(folders.iter().map(|it| it.join(directory_name(name))));
        let record = places(name).iter().map(|path| record_of(path)).find(|it| it.exists());
        if let Some(record) = record.filter(|_| reuse) {
            let worktree = load(&record)?;
            worktree.repo()?;
            return Ok((worktree, false));
        }
        let name = first_free(name, |name| {
            Ok(places(name).iter().all(|path| !path.exists() && !record_of(path).exists()))
        })?;
        let branch = free_branch(&origin, &name)?;

        let prepared = Prepared::new(settings, matches!(source, Source::UsersFiles(_)));
        let Start { base, forked_at, unstored } = source.start(&origin, &prepared)?;
        let unstored = Unstored::read(&origin, unstored.as_ref())?;
        let mut worktree = Worktree {
            format: FORMAT,
            id: uuid::Uuid::new_v4().to_string(),
            path: project.join(directory_name(&name)),
            git_dir: common_dir.join("worktrees").join(directory_name(&name)),
            name,
            branch,
            origin: origin.work_tree.clone(),
            base,
            unstored: None,
            forked_at,
            origin_git_dir: origin.git_dir.clone(),
            common_dir,
            prepared,
            checked: None,
            branched: None,
            unmerged_files: Vec::new(),
            partial: true,
        };
        worktree.save()?;
        if let Err(error) = worktree.fill(&origin, unstored) {
            worktree.remove().ok();
            return Err(error);
        }
        Ok((worktree, true))
    }
}

/// Git cannot have both of the branches `fix` and `fix/more`.
fn free_branch(repo: &Repo, name: &str) -> Result<String> {
    let listing = repo.text(&["for-each-ref", "--format=%(refname)", "refs/heads/superterm"])?;
    let taken: Vec<&Path> =
        listing.lines().filter_map(|it| it.strip_prefix("refs/heads/")).map(Path::new).collect();
    let mut wanted = format!("superterm/{name}");
    if Path::new(&wanted).ancestors().skip(1).any(|above| taken.contains(&above)) {
        wanted = format!("superterm/{}", name.replace('/', "-"));
    }
    first_free(&wanted, |branch| Ok(!taken.iter().any(|other| other.starts_with(branch))))
}

fn first_free(name: &str, is_free: impl Fn(&str) -> Result<bool>) -> Result<String> {
    let (mut candidate, mut number) = (name.to_owned(), 1);
    while !is_free(&candidate)? {
        number += 1;
        candidate = format!("{name}-{number}");
    }
    Ok(candidate)
}

impl Worktree {
    /// The branch starts at the user's HEAD, and what they had not committed is not committed here
    /// either, so that pushing the branch does not publish it.
    fn fill(&mut self, origin: &Repo, mut unstored: Unstored) -> Result<()> {
        let start = self.forked_at.as_ref().unwrap_or(&self.base).as_str();
        let add = ["worktree", "add", "-q", "--no-checkout", "-b", &self.branch].map(OsStr::new);
        origin.run(&[&add[..], &[self.path.as_os_str(), start.as_ref()]].concat())?;
        self.git_dir = git::git_dir(&self.path).context("git made no worktree")?.canonicalize()?;
        let repo = Repo::open(&self.git_dir, &self.path)?;
        repo.run(&["read-tree", "--reset", "-u", self.base.as_str()])?;
        if start != self.base.as_str() {
            // A sparse checkout has left out what is outside its patterns, even if the user has it.
            let differing =
                repo.changed_files(self.forked_at.as_ref().unwrap_or(&self.base), &self.base)?;
            let present = differing.into_iter().filter(|file| file.change != Change::Deleted);
            repo.write_files(&present.map(|file| file.path).collect::<Vec<_>>())?;
            repo.run(&["read-tree", "--reset", start])?;
        }
        unstored.copy(&self.origin, &self.path)?;
        self.unstored = unstored.write(origin)?;
        self.protect_base(origin)?;
        self.partial = false;
        self.save()
    }
}
