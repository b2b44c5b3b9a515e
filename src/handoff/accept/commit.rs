//! Making work into a commit of the user's, which holds that work and nothing else.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Conflicts, Piece, Target};
use crate::git::{Oid, Repo, Unstored, User, some_names};
use crate::handoff::Errand;
use crate::protocol::{About, Argument};
use crate::worktree::{Branched, Offer, PlannedCommit};

/// A commit that is yet to be made.
pub struct NewCommit {
    /// None for a repository's first.
    parent: Option<Oid>,
    pub tree: Oid,
    /// A second parent: the user's newer commit, which an update has brought into the work.
    merged: Option<Oid>,
    /// For a worktree's record, if it is on a branch apart.
    branched: Option<Branched>,
    /// Its parent has this work, as it is or as it once was.
    follows_own: bool,
}

impl NewCommit {
    /// None if `target` is the files alone. A branch that exists must be at HEAD, be one that this
    /// work was put on before, or by its name and tip be one that `is_for_accepts`.
    pub fn plan(
        offer: &Offer,
        target: &Target,
        is_for_accepts: impl Fn(&str, &Oid) -> bool,
    ) -> Result<Option<Self>> {
        let commit = match target {
            Target::Files => return Ok(None),
            Target::Commit => {
                offer.origin.branch_for_commit().about(Argument::Target)?;
                Self::on(offer.origin.resolve("HEAD")?, offer)?
            }
            Target::Branch(name) => Self::on_branch(name, offer, is_for_accepts)?,
        };
        let private = offer.users_files_in(&commit.tree)?;
        ensure!(
            private.is_empty(),
            "nothing was changed, because the work has copied or stopped ignoring what you have not \
             committed in {}; rework it, or accept it into your files",
            some_names(&private)
        );
        Ok(Some(commit))
    }

    fn on(parent: Option<Oid>, offer: &Offer) -> Result<Self> {
        let tree = apply(offer, parent.as_ref())?;
        Ok(Self { parent, tree, merged: None, branched: None, follows_own: false })
    }

    fn on_branch(
        name: &str,
        offer: &Offer,
        is_for_accepts: impl Fn(&str, &Oid) -> bool,
    ) -> Result<Self> {
        let origin = &offer.origin;
        ensure_usable(origin, name).about(Argument::Branch)?;
        let head = origin.resolve("HEAD")?;
        let beginning_at = |start: Option<Oid>| {
            let commit = Self::on(start.clone(), offer)?;
            let branched = Branched { name: name.into(), start, tree: commit.tree.clone() };
            anyhow::Ok(Self { branched: Some(branched), ..commit })
        };
        let Some(tip) = origin.resolve(&format!("refs/heads/{name}"))? else {
            return beginning_at(head);
        };
        if let Some(earlier) = offer.branched(name) {
            let newer = offer.newer_start(name)?;
            let now = beginning_at(newer.clone().or(earlier.start.clone()))?;
            let next = origin.combine(&earlier.tree, &now.tree, &tip)?;
            ensure!(
                next.conflicts.is_empty(),
                Argument::Branch.error(format!(
                    "branch {name} has other changes in {}; give another name",
                    some_names(&next.conflicts)
                ))
            );
            let merged = match newer {
                Some(newer) if !origin.is_ancestor(&newer, &tip)? => Some(newer),
                _ => None,
            };
            return Ok(Self {
                parent: Some(tip),
                tree: next.tree,
                merged,
                follows_own: true,
                ..now
            });
        }
        // A server that died may have made this very commit without hearing of it.
        if origin.resolve(&format!("{tip}^"))? == head
            && let Ok(commit) = beginning_at(head.clone())
            && commit.tree == origin.tree_of(&tip)?
        {
            return Ok(Self { parent: Some(tip), follows_own: true, ..commit });
        }
        ensure!(
            head.as_ref() == Some(&tip) || is_for_accepts(name, &tip),
            Argument::Branch.error(format!("there is a branch {name} already; give another name"))
        );
        beginning_at(Some(tip))
    }

    pub fn planned(&self, message: &str) -> PlannedCommit {
        let title = message.trim().lines().next().unwrap_or_default().trim().into();
        PlannedCommit { parent: self.parent.clone(), tree: self.tree.clone(), title }
    }

    fn parents_tree(&self, origin: &Repo) -> Result<Oid> {
        self.parent.as_ref().map_or_else(|| origin.empty_tree(), |parent| origin.tree_of(parent))
    }

    pub fn is_empty(&self, origin: &Repo) -> Result<bool> {
        Ok(self.parents_tree(origin)? == self.tree)
    }

    pub fn ensure_stageable(&self, origin: &Repo) -> Result<()> {
        let staged = origin.staged_tree().context("your index has unmerged files")?;
        let conflicts = origin.combine(&self.parents_tree(origin)?, &self.tree, &staged)?.conflicts;
        ensure!(
            conflicts.is_empty(),
            "nothing was changed, because the work conflicts with what you have staged in {}",
            some_names(&conflicts)
        );
        Ok(())
    }

    /// The work is in the user's files already. It is staged first, so that a crash leaves it staged
    /// and never an index that would take it back. Gives the commit, and a clause about it.
    pub fn make_on_head(
        &self,
        errand: &Errand,
        piece: &Piece,
        offer: &Offer,
        message: &str,
    ) -> Result<(Oid, String)> {
        (errand.show)("Committing");
        let origin = &offer.origin;
        let uncommitted = offer.uncommitted(&offer.users_files()?, &self.tree)?;
        let branch = origin.branch_for_commit()?;
        let before = self.parents_tree(origin)?;
        let scratch = tempfile::tempdir()?;
        let index = origin.index_of(&self.tree, scratch.path())?;
        let conflicts = origin.stage_merged(&before, &self.tree)?;
        ensure!(conflicts.is_empty(), "you have staged {} meanwhile", some_names(&conflicts));
        let committed = errand.as_user(&piece.site, |user| {
            ensure!(
                origin.resolve("HEAD")? == self.parent,
                "you have committed meanwhile; accept again"
            );
            user.commit(message, Some(&index), None)
        });
        // A post-commit hook that is cut short fails the command, and the commit stands.
        let head = origin.resolve("HEAD")?.filter(|head| Some(head) != self.parent.as_ref());
        let is_ours =
            |head: &Oid| committed.is_ok() || origin.tree_of(head).is_ok_and(|it| it == self.tree);
        let Some(id) = head.filter(is_ours) else {
            origin.stage_merged(&self.tree, &before)?;
            return Err(committed.err().unwrap_or(anyhow::anyhow!("git made no commit")));
        };
        let mut said = format!("committed {:.7} to {branch}", id.as_str());
        let by_hooks: Vec<_> =
            origin.changed_files(&self.tree, &id)?.into_iter().map(|it| it.path).collect();
        let swept = swept_into(origin, &id, &by_hooks, &uncommitted)?;
        if !swept.is_empty() {
            move_head_back(origin, &id, self.parent.as_ref())?;
            origin.stage_merged(&self.tree, &before)?;
            bail!(
                "a hook of yours adds your uncommitted changes in {} to the commit; commit or stash \
                 those first, or commit to a new branch",
                some_names(&swept)
            );
        }
        if !by_hooks.is_empty() {
            origin.stage_merged(&self.tree, &id)?;
            said += &format!("; your hooks changed {}", some_names(&by_hooks));
        }
        Ok((id, said))
    }

    /// Gives the branch's new tip.
    pub fn make_on_branch(
        &self,
        errand: &Errand,
        piece: &Piece,
        offer: &Offer,
        name: &str,
        message: &str,
    ) -> Result<Oid> {
        let origin = &offer.origin;
        let id = if self.merged.is_some() || !self.is_empty(origin)? {
            self.commit_in_trial(errand, piece, origin, &format!("refs/heads/{name}"), message)?
        } else {
            let subject = &piece.subject;
            let nothing =
                format!("{subject} changes no committed file, so there is nothing to commit");
            self.parent.clone().filter(|_| self.follows_own).context(nothing)?
        };
        if let Some(worktree) = &offer.worktree {
            worktree.amend(|record| record.branched = self.branched.clone())?;
        }
        Ok(id)
    }

    /// In a trial of its own, hooks see just this commit and nothing that a check has left.
    fn commit_in_trial(
        &self,
        errand: &Errand,
        piece: &Piece,
        origin: &Repo,
        reference: &str,
        message: &str,
    ) -> Result<Oid> {
        let tip = origin.resolve(reference)?;
        (errand.show)("Committing");
        let (session, site) = (errand.session, &piece.site);
        let settings = session.config.worktree.preparation(&site.directory_in_origin());
        let files = origin.tree_of(&origin.head_or_nothing()?)?;
        let mut trial =
            session.worktrees().trial(origin, &files, &Unstored::default(), &settings)?;
        let committed = errand.as_user(site, |user| {
            let hooks = user.hooks()?;
            if has_hooks(&hooks) {
                errand.prepare(&mut trial.worktree, &errand.environment(site))?;
            }
            trial.hold(&self.tree)?;
            let repo = trial.worktree.repo()?;
            if let Some(parent) = self.parent.as_ref().filter(|_| tip.is_none()) {
                repo.run(&["update-ref", reference, parent.as_str(), ""])?;
            }
            repo.run(&["symbolic-ref", "HEAD", reference])?;
            repo.run(&["read-tree", "--reset", self.tree.as_str()])?;
            if let Some(merged) = &self.merged {
                std::fs::write(repo.git_dir.join("MERGE_HEAD"), format!("{merged}\n"))?;
            }
            let env = trial.worktree.environment(&user.env);
            User { directory: trial.path().into(), env, ..user }.commit(message, None, Some(&hooks))
        });
        let Some(id) = origin.resolve(reference)?.filter(|id| Some(id) != self.parent.as_ref())
        else {
            if let Some(parent) = self.parent.as_ref().filter(|_| tip.is_none()) {
                origin.run(&["update-ref", "-d", reference, parent.as_str()]).ok();
            }
            let refusal = committed.err().unwrap_or(anyhow::anyhow!("git made no commit"));
            return Err(refusal.context("nothing was changed"));
        };
        Ok(id)
    }
}

/// The files whose `uncommitted` changes are in the commit, because a hook ran `git add`. One that
/// only formats what is staged leaves the user's file unlike the commit's.
fn swept_into(
    origin: &Repo,
    commit: &Oid,
    by_hooks: &[PathBuf],
    uncommitted: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let mut names: Vec<_> =
        by_hooks.iter().filter(|it| uncommitted.contains(it)).cloned().collect();
    let unlike = origin.files_unlike(commit, names.clone())?;
    names.retain(|name| !unlike.contains(name));
    Ok(names)
}

/// Takes `commit`, which must be the last, off the current branch. The index stays as it is.
pub fn move_head_back(origin: &Repo, commit: &Oid, parent: Option<&Oid>) -> Result<()> {
    let change = parent.map_or(["-d", "HEAD"], |parent| ["HEAD", parent.as_str()]);
    let update = ["update-ref", "-m", "superterm: take a commit back"];
    origin.run(&[&update[..], &change, &[commit.as_str()]].concat()).map(drop)
}

/// The files of `parent` with the work's changes.
fn apply(offer: &Offer, parent: Option<&Oid>) -> Result<Oid> {
    let files = parent.map_or_else(|| offer.origin.empty_tree(), |parent| Ok(parent.clone()))?;
    let applied = offer.onto(&files)?;
    if applied.conflicts.is_empty() {
        return Ok(applied.tree);
    }
    let with_files = offer.onto(&offer.users_files()?.tree)?.conflicts;
    ensure!(with_files.is_empty(), Conflicts(with_files));
    let names = some_names(&applied.conflicts);
    if parent == offer.origin.resolve("HEAD")?.as_ref() {
        bail!(
            "nothing was changed, because the work depends on your uncommitted changes in {names}; \
             commit those first, or accept it into your files"
        );
    }
    bail!(
        "nothing was changed, because the work conflicts with the branch in {names}; give \
         another name, or check that branch out and update the work"
    )
}

/// Fails unless `name` can be a branch, and no checkout is on it.
fn ensure_usable(origin: &Repo, name: &str) -> Result<()> {
    let reference = format!("refs/heads/{name}");
    let is_valid = !name.starts_with('-')
        && name != "HEAD"
        && origin.run(&["check-ref-format", &reference]).is_ok();
    ensure!(is_valid, "{name:?} cannot name a branch");
    let listing =
        origin.text(&["for-each-ref", "--format=%(refname) %(worktreepath)", &reference])?;
    let checkout = listing.lines().find_map(|line| line.strip_prefix(&format!("{reference} ")));
    ensure!(
        checkout.is_none_or(str::is_empty) && origin.current_branch()?.as_deref() != Some(name),
        "branch {name} is checked out; use --commit there, or give another name"
    );
    Ok(())
}

fn has_hooks(directory: &Path) -> bool {
    let mut entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_none_or(|it| it != "sample"))
}
