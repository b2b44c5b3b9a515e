//! Accepting work, for hand-offs, panes' worktrees and Tickets alike. What is to land is checked
//! first, unless just those files have passed. All of it blocks.

mod checker;
mod commit;
mod piece;

use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use commit::take_back;
pub use piece::Piece;

use self::checker::{Checker, Demand};
use self::commit::NewCommit;
use super::Errand;
use crate::git::{Merge, Oid, count_files, some_names};
use crate::session::Session;
use crate::worktree::{Landed, Offer, Order, Worktrees};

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
}

/// Where accepted work went, if not into the user's files alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Commit(Oid),
    Branch {
        name: String,
        commit: Oid,
    },
    /// The user has merged it.
    ByHand,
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
    /// The branch of the terms has been made for an earlier piece.
    has_branched: bool,
}

impl<'a> Accepting<'a> {
    pub fn new(errand: &'a Errand<'a>, terms: &'a Terms) -> Self {
        let store = errand.session.worktrees();
        Self { errand, terms, store, checker: Checker::new(errand), has_branched: false }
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
            return by_hand(piece, &order, &self.store);
        }
        let accepted = self.check(piece, &offer).and_then(|(commit, note)| {
            self.errand.ensure_going()?;
            let accepted = self.land(piece, &offer, &order, commit, closes)?;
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
    fn check(&mut self, piece: &Piece, offer: &Offer) -> Result<(Option<NewCommit>, String)> {
        let mut demand = Demand::of(piece, offer, self.terms);
        for _ in 0..=ROUNDS {
            let commit = NewCommit::plan(offer, &self.terms.target, self.has_branched)?;
            let Some(demand) = &mut demand else { return Ok((commit, String::new())) };
            let reaches_files = !matches!(self.terms.target, Target::Branch(_));
            let tree = commit.as_ref().map(|commit| &commit.tree);
            if !self.checker.check(demand, reaches_files, tree)? {
                return Ok((commit, demand.note().into()));
            }
        }
        bail!(
            "nothing was changed, because your files keep changing while the result is checked; --force skips the check"
        )
    }

    fn land(
        &mut self,
        piece: &Piece,
        offer: &Offer,
        order: &Order,
        commit: Option<NewCommit>,
        closes: bool,
    ) -> Result<Accepted> {
        let accepted = |destination, said| Accepted {
            result: Some(order.work.clone()),
            base: Some(order.base.clone()),
            destination,
            said,
            fault: None,
        };
        let message = self.terms.message.as_ref().unwrap_or(&piece.message);
        match (&self.terms.target, commit) {
            (Target::Branch(name), Some(commit)) => {
                let id = commit.make_on_branch(self.errand, piece, offer, name, message)?;
                self.has_branched = true;
                // A pane's worktree goes on, and its changes are still not in the user's files.
                if closes && piece.handoff.is_some() {
                    self.store.count_as_accepted(order)?;
                }
                let said = format!(
                    "Committed {:.7} to branch {name}; your files are as they were",
                    id.as_str()
                );
                Ok(accepted(Some(Destination::Branch { name: name.clone(), commit: id }), said))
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
                commit.ensure_stageable(&offer.origin)?;
                let landed = self.merge(order)?;
                let merged = landed.as_accept(&order.checkout)?;
                match commit.make_on_head(self.errand, piece, &offer.origin, message) {
                    Ok((id, said)) => {
                        Ok(accepted(Some(Destination::Commit(id)), format!("{merged}, and {said}")))
                    }
                    Err(refusal) => match self.undo(order) {
                        Ok(()) => Err(refusal.context("nothing was changed")),
                        Err(error) => {
                            let fault = format!(
                                "the work is in your files but not committed, and cannot be taken out again ({error:#})"
                            );
                            Ok(Accepted {
                                fault: Some(refusal.context(fault)),
                                ..accepted(None, merged)
                            })
                        }
                    },
                }
            }
            // The last accept is still the one to undo.
            (_, None) if piece.handoff.is_none() && offer.is_empty()? => Ok(accepted(
                None,
                format!("Merged {} into {}", count_files(0), order.checkout.display()),
            )),
            (_, None) => Ok(accepted(None, self.merge(order)?.as_accept(&order.checkout)?)),
        }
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
    by_hand(piece, &piece.order(&offer)?, &session.worktrees())
}

fn by_hand(piece: &Piece, order: &Order, store: &Worktrees) -> Result<Accepted> {
    store.count_as_accepted(order)?;
    Ok(Accepted {
        result: Some(order.work.clone()),
        base: None,
        destination: Some(Destination::ByHand),
        said: format!("You have merged {} already, so no file was changed", piece.subject),
        fault: None,
    })
}
