//! Making work into a commit of the user's, which holds that work and nothing else.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Conflicts, Piece, Target};
use crate::git::{Oid, Repo, Unstored, User, some_names};
use crate::handoff::Errand;
use crate::worktree::{Branched, Offer};

/// A commit that is yet to be made.
pub struct NewCommit {
    /// None for a repository's first.
    parent: Option<Oid>,
    pub tree: Oid,
    /// For a worktree's record, if it is on a branch apart.
    branched: Option<Branched>,
}

impl NewCommit {
    /// None if `target` is the files alone. A branch that exists must be one that this work was put
    /// on before, or that `has_branched` for an earlier piece.
    pub fn plan(offer: &Offer, target: &Target, has_branched: bool) -> Result<Option<Self>> {
        let origin = &offer.origin;
        let head = origin.resolve("HEAD")?;
        let name = match target {
            Target::Files => return Ok(None),
            Target::Commit => {
                origin.branch_for_commit()?;
                return Ok(Some(Self {
                    tree: apply(offer, head.as_ref())?,
                    parent: head,
                    branched: None,
                }));
            }
            Target::Branch(name) => name,
        };
        ensure_usable(origin, name)?;
        let tip = origin.resolve(&format!("refs/heads/{name}"))?;
        let earlier = offer.worktree.as_ref().and_then(|it| it.branched.clone());
        if let Some((tip, earlier)) = tip.as_ref().zip(earlier.filter(|it| it.name == *name)) {
            let now = apply(offer, earlier.start.as_ref())?;
            let next = origin.combine(&earlier.tree, &now, tip)?;
            ensure!(
                next.conflicts.is_empty(),
                "branch {name} has other changes in {}; give another name",
                some_names(&next.conflicts)
            );
            let branched = Some(Branched { tree: now, ..earlier });
            return Ok(Some(Self { parent: Some(tip.clone()), tree: next.tree, branched }));
        }
        ensure!(
            tip.is_none() || tip == head || has_branched,
            "there is a branch {name} already; give another name"
        );
        let parent = tip.or(head);
        let tree = apply(offer, parent.as_ref())?;
        let branched =
            Some(Branched { name: name.clone(), start: parent.clone(), tree: tree.clone() });
        Ok(Some(Self { parent, tree, branched }))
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
        origin: &Repo,
        message: &str,
    ) -> Result<(Oid, String)> {
        (errand.show)("Committing");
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
        if !by_hooks.is_empty() {
            origin.stage_merged(&self.tree, &id)?;
            said += &format!("; your hooks changed {}", some_names(&by_hooks));
        }
        Ok((id, said))
    }

    /// In a trial of its own, where hooks see just this commit and nothing that a check has left.
    pub fn make_on_branch(
        &self,
        errand: &Errand,
        piece: &Piece,
        offer: &Offer,
        name: &str,
        message: &str,
    ) -> Result<Oid> {
        let origin = &offer.origin;
        let reference = format!("refs/heads/{name}");
        let tip = origin.resolve(&reference)?;
        if self.is_empty(origin)? {
            let has_it = offer
                .worktree
                .as_ref()
                .and_then(|it| it.branched.as_ref())
                .is_some_and(|it| it.name == name);
            let nothing = || {
                format!(
                    "{} changes no committed file, so there is nothing to commit",
                    piece.subject
                )
            };
            return tip.filter(|_| has_it).with_context(nothing);
        }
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
                repo.run(&["update-ref", &reference, parent.as_str(), ""])?;
            }
            repo.run(&["symbolic-ref", "HEAD", &reference])?;
            repo.run(&["read-tree", "--reset", self.tree.as_str()])?;
            let env = trial.worktree.environment(&user.env);
            User { directory: trial.path().into(), env, ..user }.commit(message, None, Some(&hooks))
        });
        let Some(id) = origin.resolve(&reference)?.filter(|id| Some(id) != self.parent.as_ref())
        else {
            if let Some(parent) = self.parent.as_ref().filter(|_| tip.is_none()) {
                origin.run(&["update-ref", "-d", &reference, parent.as_str()]).ok();
            }
            let refusal = committed.err().unwrap_or(anyhow::anyhow!("git made no commit"));
            return Err(refusal.context("nothing was changed"));
        };
        if let Some(worktree) = &offer.worktree {
            worktree.amend(|record| record.branched = self.branched.clone())?;
        }
        Ok(id)
    }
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
    bail!("nothing was changed, because the work conflicts with the branch in {names}")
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

/// Takes an accept's commit off the current branch, if it is the last there and has not been pushed.
/// Gives a clause on what became of it.
pub fn take_back(origin: &Repo, commit: &Oid) -> Result<String> {
    let short = format!("{:.7}", commit.as_str());
    let is_last =
        origin.resolve("HEAD")?.as_ref() == Some(commit) && origin.branch_for_commit().is_ok();
    let is_pushed = || {
        Ok::<_, anyhow::Error>(
            !origin
                .text(&["for-each-ref", "--contains", commit.as_str(), "refs/remotes"])?
                .is_empty(),
        )
    };
    if is_last
        && !is_pushed()?
        && let Some(parent) = origin.resolve(&format!("{commit}^"))?
    {
        let reason = "superterm: undo an accept";
        origin.run(&["update-ref", "-m", reason, "HEAD", parent.as_str(), commit.as_str()])?;
        origin.stage_merged(commit, &parent)?;
        return Ok(format!("commit {short} is taken back"));
    }
    Ok(format!("commit {short} stays, so commit these changes to revert it"))
}
