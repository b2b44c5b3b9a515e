//! Removing a worktree: what that would lose, and doing it so that it can be tried again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{PROTECTED, Worktree, directory_name, record_of};
use crate::git::{Oid, Repo};
use crate::pty::process;

const PASSING_TIME: Duration = Duration::from_secs(2);

/// What exists only in a worktree.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Loss {
    /// The subjects of commits that were not accepted and are on no other branch. They stay on its
    /// own.
    pub commits: Vec<String>,
    /// Changed and untracked files. They are committed to its branch.
    pub uncommitted: Vec<PathBuf>,
    /// Ignored files, changes to its dependencies, nested repositories and what a snapshot cannot
    /// hold, or everything if git cannot read the worktree. They are deleted.
    pub deleted: Vec<PathBuf>,
    /// Why git cannot read the worktree.
    pub fault: Option<String>,
}

impl Loss {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Each kind that there is, as a heading and its items.
    pub fn describe(&self, branch: &str) -> Vec<(String, Vec<String>)> {
        let names = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect();
        let cause = self.fault.as_deref().unwrap_or("git does not track them");
        let kinds: [(String, Vec<String>); 3] = [
            (format!("Deleted for good, because {cause}"), names(&self.deleted)),
            (format!("Uncommitted, and will be saved on {branch}"), names(&self.uncommitted)),
            (format!("Unmerged commits, which stay on {branch}"), self.commits.clone()),
        ];
        kinds.into_iter().filter(|(_, items)| !items.is_empty()).collect()
    }
}

impl Worktree {
    pub fn loss(&self) -> Result<Loss> {
        let mut loss = Loss::default();
        if let Some(shared) = self.shared()? {
            loss.commits = self.unmerged(&shared, &self.branch_ref())?;
        }
        if self.partial || !self.path.exists() {
            return Ok(loss);
        }
        if self.is_registered() {
            match self.loss_in_files(loss.clone()) {
                Ok(whole) => return Ok(whole),
                Err(error) => loss.fault = Some(format!("git cannot read them ({error:#})")),
            }
        }
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        loss.deleted = entries.map(|entry| entry.file_name().into()).collect();
        loss.deleted.retain(|name| name != Path::new(".git"));
        Ok(loss)
    }

    /// False if it has files that git cannot read, which a removal would delete.
    pub fn can_save_work(&self) -> Result<bool> {
        let has_files = !self.partial && self.path.exists();
        Ok(!has_files || self.is_registered() && self.loss()?.fault.is_none())
    }

    fn loss_in_files(&self, mut loss: Loss) -> Result<Loss> {
        let repo = self.repo()?;
        let now = repo.snapshot_since(&self.baseline())?;
        if repo.text(&["branch", "--show-current"])?.is_empty() {
            let detached = self.unmerged(&repo, "HEAD")?;
            loss.commits.retain(|subject| !detached.contains(subject));
            loss.commits.extend(detached);
        }
        loss.uncommitted = self.uncommitted(&repo, &now.tree)?;
        let mut ignored = [now.left_out()?, now.nested].concat();
        let altered = self.altered_dependencies(&repo, &now.tree, &ignored)?;
        ignored.retain(|name| !self.is_disposable(name));
        ignored.extend(altered);
        let only_here = now.unstored.names().filter(|name| !self.origin.join(name).exists());
        loss.deleted = now.omitted.names().chain(only_here).cloned().chain(ignored).collect();
        Ok(loss)
    }

    /// Less what the origin's files hold as well.
    fn uncommitted(&self, repo: &Repo, now: &Oid) -> Result<Vec<PathBuf>> {
        let head = repo.resolve("HEAD")?.unwrap_or(self.base.clone());
        let changed = repo.changed_files(&self.whole_on(repo, &head)?.unwrap_or(head), now)?;
        let mut names: Vec<_> = changed.into_iter().map(|file| file.path).collect();
        if let Ok(origin) = self.origin_checkout() {
            names = origin.files_unlike(now, names)?;
        }
        Ok(names)
    }

    /// Gives the branch if it was kept, which it is whenever it holds work that is nowhere else.
    pub fn remove(&mut self) -> Result<Option<String>> {
        ensure_unused(&self.path, &format!("worktree `{}`", self.name))?;
        if !self.partial {
            let loss = self.loss()?;
            let has_work = !(loss.uncommitted.is_empty() && loss.commits.is_empty());
            if has_work && loss.fault.is_none() && self.path.exists() && self.is_registered() {
                let message = "Uncommitted changes when the worktree was removed";
                self.commit_files(&loss.uncommitted, message)?;
                // All that is on the branch now counts, the starting snapshot included.
                self.base = self.forked_at.clone().unwrap_or(self.base.clone());
            }
            self.partial = true;
            self.save()?;
        }
        delete(&self.path)?;
        delete(&self.outside())?;
        self.last_look().forget()?;
        if self.is_registered() {
            delete(&self.git_dir)?;
        }
        let mut kept = None;
        if let Some(shared) = self.shared()? {
            let branch = self.branch_ref();
            if self.unmerged(&shared, &branch)?.is_empty() && !self.branch_is_in_use(&shared)? {
                shared.run(&["update-ref", "--no-deref", "-d", &branch])?;
            } else {
                kept = Some(self.branch.clone());
            }
            for kind in PROTECTED {
                shared.run(&["update-ref", "--no-deref", "-d", &self.own_ref(kind)])?;
            }
        }
        fs::remove_file(record_of(&self.path))?;
        Ok(kept)
    }

    /// For refs and objects alone. None if the repository is gone.
    pub fn shared(&self) -> Result<Option<Repo>> {
        let directory = &self.common_dir;
        directory.join("HEAD").exists().then(|| Repo::open(directory, directory)).transpose()
    }

    /// After `git worktree prune`, the git directory is gone or belongs to another worktree.
    pub(super) fn is_registered(&self) -> bool {
        let Ok(named) = fs::read_to_string(self.git_dir.join("gitdir")) else { return false };
        let named = self.git_dir.join(named.trim_end_matches('\n'));
        // It may be relative, and what it names may be gone.
        let project = named.ancestors().nth(2).and_then(|project| project.canonicalize().ok());
        named.ends_with(Path::new(&directory_name(&self.name)).join(".git"))
            && project.as_deref() == self.path.parent()
    }

    /// The subjects of the commits that only its branch has, the newest first.
    pub fn own_commits(&self) -> Result<Vec<String>> {
        self.unmerged(&self.repo()?, &self.branch_ref())
    }

    fn unmerged(&self, repo: &Repo, tip: &str) -> Result<Vec<String>> {
        let Some(tip) = repo.resolve(tip)? else { return Ok(Vec::new()) };
        let own = format!("--exclude={}", self.branch);
        let others = [self.base.as_str(), &own, "--branches", "--remotes", "--tags", "--"];
        let args = ["rev-list", "--ignore-missing", "--pretty=oneline", tip.as_str(), "--not"];
        let listing = repo.text(&[&args[..], &others].concat())?;
        Ok(listing.lines().map(|it| it.split_once(' ').map_or("", |it| it.1).into()).collect())
    }
}

/// Fails if a process works in `directory`, which the error calls `name`. One that is only passing,
/// such as the git that reads a review, gets a moment to end.
pub fn ensure_unused(directory: &Path, name: &str) -> Result<()> {
    let deadline = Instant::now() + PASSING_TIME;
    let is_inside = |process: &process::Process| {
        process::directory(process.pid).is_some_and(|it| it.starts_with(directory))
    };
    loop {
        let users = process::all().into_iter().filter(is_inside);
        let users: Vec<_> = users.map(|it| format!("{} (pid {})", it.name, it.pid)).collect();
        if users.is_empty() {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "{name} is in use by {}", users.join(", "));
        std::thread::sleep(PASSING_TIME / 40);
    }
}

fn delete(directory: &Path) -> Result<()> {
    crate::store::remove_tree(directory)
        .with_context(|| format!("cannot delete all of {}; try again", directory.display()))
}
