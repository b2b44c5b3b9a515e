//! Checkouts of our own, each on its own branch, kept outside the project. Everything here blocks.
//!
//! What is known of a worktree is recorded beside it, where a run cannot write; its `.git` file is
//! believed once, before anything has run there, and put back whenever it is found changed.

mod accept;
mod branch;
mod create;
mod isolate;
mod landing;
mod last_look;
mod offer;
mod on_host;
mod outlook;
mod prepare;
mod publish;
mod remove;
#[cfg(test)]
mod tests;
mod trial;
mod update;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use uuid::Uuid;

pub use accept::{Branched, Checked};
pub use create::{SharedStart, check_name};
pub use landing::{Destination, Landed, Order, PlannedCommit, Receipt, Recovery};
pub use last_look::LastLook;
pub use offer::Offer;
pub use outlook::{KnownClashes, Outlook, Rival, outlooks};
pub use prepare::SetupFailed;
pub use remove::{Loss, ensure_unused};
pub use trial::Trial;
pub use update::Updated;

use crate::git::{self, Baseline, Diff, Oid, Omitted, Repo, Snapshot};
use crate::store;

const FORMAT: u32 = 2;
/// No worktree's name begins with a dot.
const RECORDS: &str = ".records";
/// The kinds of refs that a worktree has beside its branch.
const PROTECTED: [&str; 3] = ["base", "unstored", branch::WHOLE];

/// All the user's worktrees, as `PROJECT/NAME` under one directory.
#[derive(Debug, Clone)]
pub struct Worktrees {
    root: PathBuf,
    /// Where 0.2.0 made them on macOS. They stay there, since builds and agents' conversations
    /// know them by their paths.
    former_root: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    format: u32,
    /// Tells it from a later worktree of the same name.
    pub id: String,
    pub name: String,
    pub path: PathBuf,
    pub branch: String,
    /// The checkout that it was made from, and that accepting merges into.
    pub origin: PathBuf,
    /// What its changes are measured from: the starting snapshot, or what was last accepted.
    pub base: Oid,
    /// The list of the user's uncommitted files that it was given, and that `base` leaves out.
    #[serde(default)]
    unstored: Option<Oid>,
    /// The origin's HEAD at the start.
    forked_at: Option<Oid>,
    git_dir: PathBuf,
    origin_git_dir: PathBuf,
    common_dir: PathBuf,
    /// A record of format 1 has none, and is of a worktree that is ready.
    #[serde(default)]
    prepared: prepare::Prepared,
    /// Its last check. A hand-off keeps its own.
    #[serde(default)]
    pub checked: Option<Checked>,
    /// Where its changes were last committed, apart from the user's files.
    #[serde(default)]
    pub branched: Option<Branched>,
    /// The files whose conflicts an update could not mark, so that it kept one side.
    #[serde(default)]
    pub unmerged_files: Vec<String>,
    /// It is half made or half removed, so what its directory lacks is nobody's change.
    pub partial: bool,
}

/// What has changed in a checkout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub diff: Diff,
    /// The part that the user has yet to see, in a review of work that they have looked at before.
    pub since_look: Option<Diff>,
    /// The files that `diff` starts from.
    pub base: Oid,
    /// The files that `diff` leads to.
    pub tree: Oid,
    /// Repositories inside it, which the diff does not enter.
    pub nested: Vec<PathBuf>,
    pub omitted: Omitted,
}

impl Changes {
    pub fn since(repo: &Repo, baseline: &Baseline) -> Result<Self> {
        let Snapshot { base, tree, nested, omitted, .. } = repo.snapshot_since(baseline)?;
        Ok(Self { diff: repo.diff(&base, &tree)?, since_look: None, base, tree, nested, omitted })
    }

    pub fn with_look(self, repo: &Repo, look: &LastLook) -> Self {
        Self { since_look: look.diff(repo, &self), ..self }
    }

    /// Since the last commit. Nothing is stored in the repository, so `tree` cannot be read later.
    pub fn uncommitted(repo: &Repo, look: &LastLook) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let repo = repo.with_own_objects(scratch.path())?;
        let changes = Self::since(&repo, &Baseline::in_place(repo.head_or_nothing()?, None))?;
        Ok(changes.with_look(&repo, look))
    }
}

impl Worktrees {
    pub fn new(state: &Path) -> Self {
        Self::at(&state.join("worktrees"))
    }

    fn at(usual: &Path) -> Self {
        let root = store::for_builds(usual);
        Self { former_root: (root != usual).then(|| usual.into()), root }
    }

    fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.root].into_iter().chain(&self.former_root)
    }

    /// The checkout that holds `directory`; None outside git.
    pub fn repo(&self, directory: &Path) -> Result<Option<Repo>> {
        match self.holding(directory)? {
            Some(worktree) => worktree.repo().map(Some),
            None => Repo::discover(directory),
        }
    }

    pub fn holding(&self, directory: &Path) -> Result<Option<Worktree>> {
        let mut roots = self.roots().flat_map(|root| root.canonicalize());
        let path = roots
            .find_map(|root| directory.ancestors().find(|it| it.ancestors().nth(2) == Some(&root)));
        path.map(record_of).filter(|record| record.exists()).map(|it| load(&it)).transpose()
    }

    /// Those of every project, by path. One whose record cannot be read is left out.
    pub fn all(&self) -> Vec<Worktree> {
        self.recorded().into_iter().filter(|worktree| !self.is_trial(worktree)).collect()
    }

    fn recorded(&self) -> Vec<Worktree> {
        let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
        let projects = self.roots().flat_map(|root| entries(root));
        let records = projects.flat_map(|project| entries(&project.path().join(RECORDS)));
        let mut all: Vec<Worktree> = records.filter_map(|it| load(&it.path()).ok()).collect();
        all.sort_by(|one, other| one.path.cmp(&other.path));
        // One root may be a link to the other.
        all.dedup();
        all
    }

    /// By its path, or by its name: in the repository that holds `near`, else in the only one
    /// that has such a name.
    pub fn find(&self, wanted: &str, near: &Path) -> Result<Worktree> {
        let mut found = self.all();
        found.retain(|worktree| worktree.name == wanted || worktree.path == Path::new(wanted));
        if found.len() > 1 {
            let here = self.repo(near)?.map(|repo| repo.common_dir()).transpose()?;
            found.retain(|worktree| Some(&worktree.common_dir) == here.as_ref());
            ensure!(
                !found.is_empty(),
                "several projects have a worktree `{wanted}`; give its path"
            );
        }
        found.pop().with_context(|| format!("there is no worktree `{wanted}`"))
    }

    /// Those of the folders for a repository's worktrees that exist, by their real paths.
    pub fn folders_of(&self, common_dir: &Path) -> Vec<PathBuf> {
        let name = Self::folder_name(common_dir);
        self.roots().flat_map(|root| root.join(&name).canonicalize()).collect()
    }

    fn folder_name(common_dir: &Path) -> String {
        let digest = Sha256::digest(common_dir.as_os_str().as_encoded_bytes());
        let project = common_dir.parent().filter(|_| common_dir.ends_with(".git"));
        let name = project.unwrap_or(common_dir).file_name().unwrap_or_default().to_string_lossy();
        // Many build scripts break on a space in their path.
        let name: String =
            name.chars().filter(|c| c.is_alphanumeric() || *c == '-').take(40).collect();
        format!("{name}-{}", &format!("{digest:x}")[..8])
    }

    fn project_directory(&self, common_dir: &Path) -> Result<PathBuf> {
        let directory = self.root.join(Self::folder_name(common_dir));
        store::create_private(&directory.join(RECORDS))
            .with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(directory.canonicalize()?)
    }
}

impl Worktree {
    pub fn repo(&self) -> Result<Repo> {
        ensure!(!self.partial, "worktree `{}` is incomplete; remove it", self.name);
        ensure!(
            self.path.is_dir(),
            "the folder of worktree `{}` has been deleted; what was committed there is on the branch {}",
            self.name,
            self.branch
        );
        if git::is_mirror(&self.origin) {
            git::shut_out_drivers(&self.common_dir)?;
        }
        let repo = Repo::open(&self.git_dir, &self.path)?;
        self.restore_link()
            .with_context(|| format!("cannot restore {}/.git", self.path.display()))?;
        Ok(repo)
    }

    /// The user's own git, and an agent opened here later, follow the `.git` file unconfined. A
    /// repository that has taken its place is kept beside the records.
    fn restore_link(&self) -> io::Result<()> {
        let link = self.path.join(".git");
        let named = || git::git_dir(&self.path)?.canonicalize().ok();
        let found = link.symlink_metadata();
        let is_intact = found.as_ref().is_ok_and(|it| it.is_file())
            && named().is_some_and(|named| named == self.git_dir);
        if is_intact || !self.is_registered() {
            return Ok(());
        }
        if found.is_ok_and(|it| it.is_dir()) {
            let aside = record_of(&self.path).with_extension(format!("{}.git", Uuid::new_v4()));
            fs::rename(&link, aside)?;
        }
        let mut fresh = NamedTempFile::new_in(self.path.with_file_name(RECORDS))?;
        fresh.write_all(
            &[b"gitdir: ", self.git_dir.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        )?;
        Ok(fresh.persist(link).map(drop)?)
    }

    pub fn changes(&self) -> Result<Changes> {
        Changes::since(&self.repo()?, &self.baseline())
    }

    pub fn last_look(&self) -> LastLook {
        self.store().last_look(&self.id)
    }

    /// Every snapshot of it is taken against this.
    pub fn baseline(&self) -> Baseline {
        Baseline {
            stored: self.base.clone(),
            unstored: self.unstored.clone(),
            origin: Some(self.origin.clone()),
            overlooked: self.prepared.overlooked(),
        }
    }

    /// The place here that matches `directory` in the origin.
    pub fn counterpart(&self, directory: &Path) -> PathBuf {
        let inner = directory.strip_prefix(&self.origin).ok().map(|inner| self.path.join(inner));
        let inner = inner.and_then(|inner| inner.canonicalize().ok());
        inner.filter(|inner| inner.starts_with(&self.path)).unwrap_or_else(|| self.path.clone())
    }

    fn store(&self) -> Worktrees {
        Worktrees::at(self.path.ancestors().nth(2).unwrap_or(&self.path))
    }

    fn origin_checkout(&self) -> Result<Repo> {
        let origin = Repo::open(&self.origin_git_dir, &self.origin)?;
        ensure!(
            !git::is_mirror(&self.origin),
            "these changes have no checkout to go to; they are accepted by merging their pull request"
        );
        Ok(origin)
    }

    fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    fn own_ref(&self, kind: &str) -> String {
        format!("refs/superterm/{kind}/{}", directory_name(&self.name))
    }

    /// Keeps the baseline from `git gc`.
    fn protect_base(&self, repo: &Repo) -> Result<()> {
        for (kind, id) in PROTECTED.into_iter().zip([Some(&self.base), self.unstored.as_ref()]) {
            if let Some(id) = id {
                repo.run(&["update-ref", "--no-deref", &self.own_ref(kind), id.as_str()])?;
            }
        }
        Ok(())
    }

    fn branch_is_in_use(&self, repo: &Repo) -> Result<bool> {
        Ok(!repo
            .text(&["for-each-ref", "--format=%(worktreepath)", &self.branch_ref()])?
            .is_empty())
    }

    fn save(&self) -> Result<()> {
        let record = record_of(&self.path);
        store::replace_file(&record, &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot write {}", record.display()))
    }
}

/// No name has a `+`, so no two get the same directory.
fn directory_name(name: &str) -> String {
    name.replace('/', "+")
}

fn record_of(worktree: &Path) -> PathBuf {
    let record = worktree.with_file_name(RECORDS).join(worktree.file_name().unwrap_or_default());
    record.with_added_extension("json")
}

fn load(record: &Path) -> Result<Worktree> {
    let read = || -> Result<Worktree> {
        let worktree: Worktree = serde_json::from_slice(&fs::read(record)?)?;
        ensure!((1..=FORMAT).contains(&worktree.format), "it is from another version of superterm");
        Ok(Worktree { format: FORMAT, ..worktree })
    };
    read().with_context(|| format!("cannot read {}", record.display()))
}
