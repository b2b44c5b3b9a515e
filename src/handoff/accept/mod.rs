//! Accepting work, for hand-offs, panes' worktrees and Tickets alike. What is to land is checked
//! first, unless just those files have passed. All of it blocks.

mod checker;
mod commit;
mod piece;
pub mod undo;

use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use piece::Piece;

use self::checker::{Checker, Demand};
use self::commit::NewCommit;
use super::Errand;
use crate::git::{Merge, Oid, count_files, some_names};
use crate::session::Session;
use crate::worktree::{Destination, Landed, Offer, Order, Worktrees};

/// How often the result is checked because the user's files have changed meanwhile.
const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(50);

/// Where work is to go.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Files,
    /// The files, and a commit on the current branch.
    Commit,
    /// A commit on this branch alone.
    Branch(String),
}

/// What the user has asked for.
#[derive(Debug, Clone)]
pub struct Terms {
    pub target: Target,
    /// In place of the proposed one.
    pub message: Option<String>,
    /// Nothing is checked.
    pub force: bool,
    /// The tree that was on screen, so that no other is accepted unseen.
    pub reviewed: Option<String>,
    /// Of several pieces, none lands unless its check passes.
    pub is_batch: bool,
    /// Tells the caller how to go on without the check.
    pub how_to_force: &'static str,
}

pub struct Accepted {
    /// The files as they were recorded for it.
    pub result: Option<Oid>,
    /// What they were compared with. None if that is as before.
    pub base: Option<Oid>,
    pub destination: Option<Destination>,
    /// A sentence on what was done.
    pub said: String,
    /// Why less was done than was asked for.
    pub fault: Option<anyhow::Error>,
}

impl Accepted {
    fn of(Order { work, base, destination, .. }: Order, said: String) -> Self {
        Self { result: Some(work), base: Some(base), destination, said, fault: None }
    }
}

/// The files in which work conflicts with the user's.
#[derive(Debug)]
pub struct Conflicts(pub Vec<PathBuf>);

impl fmt::Display for Conflicts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(|name| name.to_string_lossy()).collect();
        write!(formatter, "nothing was changed, because of conflicts in {}", names.join(", "))
    }
}

impl std::error::Error for Conflicts {}

/// Accepts pieces of work one after another, each on top of those before.
pub struct Accepting<'a> {
    errand: &'a Errand<'a>,
    terms: &'a Terms,
    store: Worktrees,
    checker: Checker<'a>,
}

impl<'a> Accepting<'a> {
    pub fn new(errand: &'a Errand<'a>, terms: &'a Terms) -> Self {
        let store = errand.session.worktrees();
        Self { errand, terms, store, checker: Checker::new(errand) }
    }

    pub fn accept(&mut self, piece: &Piece) -> Result<Accepted> {
        self.take(piece, true)
    }

    /// Commits to the branch of the terms, and leaves the work open.
    pub(super) fn copy(&mut self, piece: &Piece) -> Result<Accepted> {
        self.take(piece, false)
    }

    fn take(&mut self, piece: &Piece, closes: bool) -> Result<Accepted> {
        self.errand.ensure_going()?;
        let _reservation = self.reserve(piece)?;
        let Some(offer) = piece.offer(self.errand.session)? else { return self.in_place(piece) };
        offer.ensure_acceptable(self.terms.reviewed.as_deref())?;
        let order = piece.order(&offer)?;
        if offer.is_merged {
            ensure!(closes, "you have merged {} yourself, so push it yourself", piece.subject);
            return by_hand(piece, order, &self.store);
        }
        for doubt in &piece.doubts {
            (self.errand.remark)(&format!("{}: {doubt}", piece.subject));
        }
        let accepted = self.check(piece, &offer, closes).and_then(|(commit, note)| {
            self.errand.ensure_going()?;
            let accepted = self.land(piece, &offer, order, commit, closes)?;
            Ok(Accepted { said: accepted.said + &note, ..accepted })
        });
        accepted.inspect_err(|_| self.checker.forget_dependencies())
    }

    /// Waits for the other accepts into the same checkout, so that this one is checked on top.
    fn reserve(&self, piece: &Piece) -> Result<File> {
        loop {
            if let Some(reservation) = self.store.try_reserving(&piece.site.origin)? {
                return Ok(reservation);
            }
            (self.errand.show)("Waiting for another accept");
            self.errand.ensure_going()?;
            std::thread::sleep(POLL);
        }
    }

    fn in_place(&self, piece: &Piece) -> Result<Accepted> {
        ensure!(
            self.terms.target == Target::Files,
            "{} works in place, where its changes cannot be told from yours; commit them yourself",
            piece.subject
        );
        let result = piece.files_in_place(&self.store)?;
        Ok(Accepted { result, base: None, destination: None, said: "Accepted".into(), fault: None })
    }

    /// Gives the commit that is to be made, and what to add to the answer.
    fn check(
        &mut self,
        piece: &Piece,
        offer: &Offer,
        closes: bool,
    ) -> Result<(Option<NewCommit>, String)> {
        let mut demand = Demand::of(piece, offer, self.terms, !closes);
        // Other work is never published along with this.
        let store = &self.store;
        let is_for_accepts = |name: &str, tip: &Oid| {
            closes && store.has_made_branch(&offer.origin.work_tree, name, tip)
        };
        for _ in 0..=ROUNDS {
            let commit = NewCommit::plan(offer, &self.terms.target, is_for_accepts)?;
            let Some(demand) = &mut demand else { return Ok((commit, String::new())) };
            let reaches_files = !matches!(self.terms.target, Target::Branch(_));
            let tree = commit.as_ref().map(|commit| &commit.tree);
            if !self.checker.check(demand, reaches_files, tree)? {
                return Ok((commit, demand.note().into()));
            }
        }
        bail!(
            "nothing was changed, because your files keep changing while the result is checked; {}",
            self.terms.how_to_force
        )
    }

    fn land(
        &mut self,
        piece: &Piece,
        offer: &Offer,
        order: Order,
        commit: Option<NewCommit>,
        closes: bool,
    ) -> Result<Accepted> {
        let message = self.terms.message.as_ref().unwrap_or(&piece.message);
        match (&self.terms.target, commit) {
            (Target::Branch(name), Some(commit)) => {
                let id = commit.make_on_branch(self.errand, piece, offer, name, message)?;
                let said = format!(
                    "Committed {:.7} to branch {name}; your files are as they were",
                    id.as_str()
                );
                let destination = Some(Destination::Branch { name: name.clone(), commit: id });
                let order = Order { destination, ..order };
                // A pane's worktree goes on, and its changes are still not in the user's files.
                if closes && piece.handoff.is_some() {
                    self.merge(&order)?;
                }
                Ok(Accepted::of(order, said))
            }
            (_, Some(commit)) if commit.is_empty(&offer.origin)? => {
                let users = offer.users_files()?;
                ensure!(
                    offer.is_taken(&users, &offer.onto(&users.tree)?)?,
                    "{} changes no committed file, so there is nothing to commit",
                    piece.subject
                );
                by_hand(piece, order, &self.store)
            }
            (_, Some(commit)) => {
                let order = Order { planned: Some(commit.planned(message)), ..order };
                self.merge_and_commit(piece, offer, order, &commit, message)
            }
            // The last accept is still the one to undo.
            (_, None) if piece.handoff.is_none() && offer.is_empty()? => {
                let said = format!("Merged {} into {}", count_files(0), order.checkout.display());
                Ok(Accepted::of(order, said))
            }
            (_, None) => {
                let said = self.merge(&order)?.as_accept(&order.checkout)?;
                Ok(Accepted::of(order, said))
            }
        }
    }

    fn merge_and_commit(
        &self,
        piece: &Piece,
        offer: &Offer,
        order: Order,
        commit: &NewCommit,
        message: &str,
    ) -> Result<Accepted> {
        commit.ensure_stageable(&offer.origin)?;
        let merged = self.merge(&order)?.as_accept(&order.checkout)?;
        let refusal = match commit.make_on_head(self.errand, piece, offer, message) {
            Ok((id, said)) => {
                // Without the note, the commit is found from its plan.
                if let Err(error) = self.store.note_commit(&order, &id) {
                    tracing::warn!("{}: {error:#}", order.subject);
                }
                let order = Order { destination: Some(Destination::Commit(id)), ..order };
                return Ok(Accepted::of(order, format!("{merged}, and {said}")));
            }
            Err(refusal) => refusal,
        };
        let Err(error) = self.undo(&order) else {
            return Err(refusal.context("nothing was changed"));
        };
        let fault = format!(
            "the work is in your files but not committed, and cannot be taken out again ({error:#})"
        );
        Ok(Accepted { fault: Some(refusal.context(fault)), ..Accepted::of(order, merged) })
    }

    fn merge(&self, order: &Order) -> Result<Landed> {
        match self.store.land(order)? {
            Landed { merge: Merge::Conflicts(files), .. } => Err(Conflicts(files).into()),
            landed => Ok(landed),
        }
    }

    fn undo(&self, order: &Order) -> Result<()> {
        let Some(receipt) = self.store.receipt(&order.key)? else { bail!("its receipt is gone") };
        match self.store.undo(&receipt)?.merge {
            Merge::Done(_) => Ok(()),
            Merge::Conflicts(files) => bail!("{} changed meanwhile", some_names(&files)),
        }
    }
}

/// Counts a piece as accepted if the user has merged it by hand. It changes no file of theirs.
pub fn recognise(piece: &Piece, session: &Session) -> Result<Accepted> {
    let not_merged = || anyhow::anyhow!("{} is not merged", piece.subject);
    let offer = piece.offer(session)?.ok_or_else(not_merged)?;
    let users = offer.users_files()?;
    ensure!(offer.is_taken(&users, &offer.onto(&users.tree)?)?, not_merged());
    by_hand(piece, piece.order(&offer)?, &session.worktrees())
}

fn by_hand(piece: &Piece, order: Order, store: &Worktrees) -> Result<Accepted> {
    // The order's own base has all that the user merged, which would leave no work to show or undo.
    let base = order.source.as_ref().map_or(&order.base, |source| &source.before.commit).clone();
    let order = Order { base, destination: Some(Destination::ByHand), ..order };
    store.land(&order)?.ensure_merged()?;
    let said = format!("You have merged {} already, so no file was changed", piece.subject);
    Ok(Accepted::of(order, said))
}
