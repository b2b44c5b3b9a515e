//! Committing to a worktree's own branch. Somebody may merge or push that, so it gets the work
//! without the user's uncommitted files. A commit beside it has the files as they are.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Worktree;
use crate::git::{Change, Combined, Oid, Repo};

/// The kind of ref that names the commit beside the branch.
pub(super) const WHOLE: &str = "whole";

impl Worktree {
    /// Commits the work to the worktree's branch, and gives a commit of the files as they are.
    pub fn commit(&self, message: &str) -> Result<Oid> {
        let repo = self.repo()?;
        self.commit_tree(&repo, &repo.snapshot_since(&self.baseline())?.tree, message)
    }

    pub(super) fn commit_tree(&self, repo: &Repo, tree: &Oid, message: &str) -> Result<Oid> {
        let work = self.work_alone(repo, tree)?;
        let tip = self.advance(repo, &work, message)?;
        let reference = self.own_ref(WHOLE);
        if work == *tree {
            repo.run(&["update-ref", "--no-deref", "-d", &reference])?;
            return Ok(tip);
        }
        if let Some(whole) = self.whole_on(repo, &tip)?
            && repo.tree_of(&whole)? == *tree
        {
            return Ok(whole);
        }
        let parents = [tip, self.base.clone()];
        let whole = repo.commit(tree, &parents, "The work with the uncommitted changes")?;
        repo.run(&["update-ref", "--no-deref", &reference, whole.as_str()])?;
        Ok(whole)
    }

    /// Commits these files, and no others. Those that the work has changed lose the user's lines.
    pub(super) fn commit_files(&self, names: &[PathBuf], message: &str) -> Result<()> {
        let repo = self.repo()?;
        let now = repo.snapshot_since(&self.baseline())?.tree;
        let head = repo.resolve("HEAD")?.unwrap_or(self.base.clone());
        let mut names = names.to_vec();
        for file in repo.changed_files(&head, &now)? {
            if let (true, Change::RenamedFrom(old)) = (names.contains(&file.path), file.change) {
                names.push(old);
            }
        }
        let changed = repo.changed_files(&self.base, &now)?.into_iter().map(|file| file.path);
        let worked: Vec<_> = changed.filter(|name| names.contains(name)).collect();
        let tree = repo.with_files_of(&head, &now, &names)?;
        let tree = repo.with_files_of(&tree, &self.work_alone(&repo, &now)?, &worked)?;
        self.advance(&repo, &tree, message).map(drop)
    }

    /// The commit beside the branch, if it was made with `tip`.
    pub(super) fn whole_on(&self, repo: &Repo, tip: &Oid) -> Result<Option<Oid>> {
        let Some(whole) = repo.resolve(&self.own_ref(WHOLE))? else { return Ok(None) };
        let parent = repo.resolve(&format!("{whole}^"))?;
        Ok((parent.as_ref() == Some(tip)).then_some(whole))
    }

    /// `tree` less what the user had not committed. A file in which the two cannot be told apart
    /// stays whole.
    fn work_alone(&self, repo: &Repo, tree: &Oid) -> Result<Oid> {
        let Some(tip) = repo.resolve(&self.branch_ref())?.or(repo.resolve("HEAD")?) else {
            return Ok(tree.clone());
        };
        let Some(committed) = repo.merge_base(&self.base, &tip)? else { return Ok(tree.clone()) };
        let Combined { tree: work, conflicts } = repo.combine(&self.base, tree, &committed)?;
        if conflicts.is_empty() { Ok(work) } else { repo.with_files_of(&work, tree, &conflicts) }
    }

    /// Makes `tree` the branch's files, and gives its tip.
    fn advance(&self, repo: &Repo, tree: &Oid, message: &str) -> Result<Oid> {
        let (tip, head) = (repo.resolve(&self.branch_ref())?, repo.resolve("HEAD")?);
        let mut parents: Vec<Oid> = tip.iter().chain(&head).cloned().collect();
        parents.dedup();
        let commit = match &parents[..] {
            [only] if repo.tree_of(only)? == *tree => only.clone(),
            _ => repo.commit(tree, &parents, message)?,
        };
        if tip.as_ref() == Some(&commit) {
            return Ok(commit);
        }
        let is_checked_out = repo.text(&["branch", "--show-current"])? == self.branch;
        ensure!(
            is_checked_out || !self.branch_is_in_use(repo)?,
            "{} is checked out elsewhere, so nothing can be committed to it",
            self.branch
        );
        let old = tip.as_ref().map_or("", Oid::as_str);
        repo.run(&["update-ref", "--no-deref", &self.branch_ref(), commit.as_str(), old])?;
        // No snapshot needs this, so the lock file of a git that was killed must not stop it.
        if is_checked_out && let Err(error) = repo.run(&["read-tree", "--reset", commit.as_str()]) {
            tracing::warn!("worktree {}: {error:#}", self.name);
        }
        Ok(commit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Merge;
    use crate::git::testing::{Project, git, read, write};
    use crate::worktree::Loss;
    use crate::worktree::tests::{TEN, accept, create, names};

    /// The user has an untracked `secret`, and uncommitted lines in `a` and `b`. The work changes another
    /// line of `a`, and the same line of `b`.
    fn work_on_uncommitted_files() -> (Project, Worktree) {
        let project = Project::new(&[("a", TEN), ("b", "1\n")]);
        write(&project.root, "secret", "key\n");
        write(&project.root, "a", TEN.replace("9\n", "mine\n"));
        write(&project.root, "b", "mine\n");
        let worktree = create(&project);
        write(&worktree.path, "a", read(&worktree.path, "a").replace("2\n", "work\n"));
        write(&worktree.path, "b", "mine, mended\n");
        (project, worktree)
    }

    #[test]
    fn the_branch_gets_the_work_without_the_users_uncommitted_files() {
        let (project, mut worktree) = work_on_uncommitted_files();
        let root = &project.root;
        let show = |name: &str| git(root, &["show", name]) + "\n";
        let whole = worktree.commit("Work").unwrap();
        assert_eq!(worktree.commit("Work").unwrap(), whole);
        assert_eq!(show(&format!("{whole}:secret")), "key\n");
        assert_eq!(show("superterm/work:a"), TEN.replace("2\n", "work\n"));
        assert_eq!(show("superterm/work:b"), "mine, mended\n");

        write(root, "secret", "another key\n");
        worktree.update(&|_| Ok(())).unwrap();
        worktree.commit("Work").unwrap();
        write(&worktree.path, "c", "later\n");
        worktree.remove().unwrap();
        let history = git(root, &["log", "--format=", "--name-only", "main..superterm/work"]);
        assert_eq!(history, "c\na\nb");
        assert_eq!(git(root, &["for-each-ref", "refs/superterm"]), "");
    }

    #[test]
    fn a_removal_saves_the_work_without_them_too() {
        let (project, mut worktree) = work_on_uncommitted_files();
        worktree.remove().unwrap();
        let root = &project.root;
        assert_eq!(git(root, &["show", "superterm/work:a"]) + "\n", TEN.replace("2\n", "work\n"));
        assert_eq!(git(root, &["log", "--format=", "--name-only", "main..superterm/work"]), "a\nb");
    }

    #[test]
    fn such_work_leaves_nothing_behind_once_it_is_accepted_or_merged_by_hand() {
        let (project, mut worktree) = work_on_uncommitted_files();
        write(&project.root, "secret", "another key\n");
        assert_eq!(accept(&mut worktree), Merge::Done(names(["a", "b"])));
        assert_eq!(worktree.loss().unwrap(), Loss::default());
        assert_eq!(worktree.remove().unwrap(), None);

        let (project, worktree) = work_on_uncommitted_files();
        worktree.commit("Work").unwrap();
        git(&project.root, &["stash", "-q"]);
        git(&project.root, &["merge", "-q", "superterm/work"]);
        assert!(worktree.offer().unwrap().is_merged);
        assert_eq!(git(&project.root, &["status", "--porcelain"]), "?? secret");
    }
}
