//! Accepting, undoing and discarding a hand-off. Its acceptance follows what has happened to the
//! user's files.
//!
//! Each `begin_` gives the part that blocks, and keeps all else off the hand-off until its `end_`.

use anyhow::{Context, Result, ensure};

use super::site::Remade;
use super::steps::worktree_name;
use super::{Accepted, Handoff, Site};
use crate::git::{Merge, Oid};
use crate::protocol::handoff::Acceptance;
use crate::session::Session;
use crate::worktree::{Loss, Order, Receipt, Recovery, Worktree, Worktrees};

/// An accept that has been taken back.
pub struct TakenBack {
    said: String,
    /// None if its worktree is still there.
    remade: Option<Result<Remade>>,
}

/// What a discard would remove.
#[derive(Default)]
pub struct Leftovers {
    result: Option<Oid>,
    pub worktree: Option<(Worktree, Loss)>,
}

impl Handoff {
    /// Refused if the work is no longer the `reviewed` tree.
    pub fn begin_accept(
        &mut self,
        reviewed: Option<String>,
    ) -> Result<impl FnOnce(&Worktrees) -> Result<Accepted> + use<>> {
        self.ensure_open()?;
        let site = self.site()?.clone();
        let subject = format!("hand-off {}", self.id);
        let message = self.commit_message();
        let result = self.result.clone();
        self.is_closing = true;
        Ok(move |store: &Worktrees| {
            site.accept(subject, &message, result, reviewed.as_deref(), store)
        })
    }

    /// Gives a sentence on what was merged. A conflict is an error, and leaves the hand-off open.
    pub fn end_accept(&mut self, accepted: Result<Accepted>) -> Result<String> {
        self.is_closing = false;
        let Accepted { landed, result, order } = accepted?;
        self.note_merge(&landed.merge, result);
        let Some(order) = order else { return landed.ensure_merged().map(|_| "Accepted".into()) };
        let said = landed.as_accept(&order.checkout)?;
        self.rebase_on(&order);
        Ok(said)
    }

    /// None for a hand-off that works in place, which is open again at once.
    pub fn begin_undo(
        &mut self,
    ) -> Result<Option<impl FnOnce(&Session) -> Result<TakenBack> + use<>>> {
        let id = self.id;
        ensure!(self.acceptance == Acceptance::Accepted, "hand-off {id} is not accepted");
        ensure!(!self.is_closing, "hand-off {id} is being undone already");
        let site = self.site()?.clone();
        if site.branch.is_none() {
            self.reopen();
            return Ok(None);
        }
        let brief = self.brief.clone();
        let message = self.commit_message();
        self.is_closing = true;
        Ok(Some(move |session: &Session| {
            let store = session.worktrees();
            let receipt = site.receipt(&store)?.filter(|receipt| !receipt.undone);
            let receipt = receipt.with_context(|| {
                format!(
                    "hand-off {id} was accepted too long ago to undo; `handoff diff` may show it"
                )
            })?;
            let said = store.undo(&receipt)?.as_undo(&receipt.order.checkout)?;
            let has_worktree = matches!(store.source_of(&receipt.order), Ok(Some(_)));
            let remade = (!has_worktree).then(|| {
                let settings = session.config.worktree.preparation(&brief.directory);
                Site::remake(&brief, &worktree_name(id), &settings, &receipt, &message, &store)
            });
            Ok(TakenBack { said, remade })
        }))
    }

    /// Gives a sentence on what was changed back.
    pub fn end_undo(&mut self, taken_back: Result<TakenBack>) -> Result<String> {
        self.is_closing = false;
        let TakenBack { said, remade } = taken_back?;
        self.reopen();
        let said = format!("{said}; hand-off {} is open again", self.id);
        match remade {
            Some(Ok(remade)) => self.move_to(remade),
            Some(Err(error)) => return Ok(format!("{said}, but without a worktree: {error:#}")),
            None => {}
        }
        Ok(said)
    }

    /// With `force`, the work is recorded first, so that it can still be shown.
    pub fn begin_discard(
        &mut self,
        force: bool,
    ) -> Result<impl FnOnce(&Worktrees) -> Result<Leftovers> + use<>> {
        self.ensure_open()?;
        let site = self.site.clone();
        let message = self.commit_message();
        self.is_closing = true;
        Ok(move |store: &Worktrees| {
            let Some(site) = site else { return Ok(Leftovers::default()) };
            // Work that cannot be recorded, such as a huge file, must still be discardable.
            let recorded = if force { site.record(&message, store) } else { Ok(None) };
            let result = recorded.inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
            let worktree = site.worktree(store)?.map(|it| it.loss().map(|loss| (it, loss)));
            Ok(Leftovers { result, worktree: worktree.transpose()? })
        })
    }

    pub fn note_leftovers(&mut self, leftovers: &Leftovers) {
        self.result = leftovers.result.clone().or(self.result.take());
    }

    /// Unless it `is_done`, the hand-off stays open.
    pub fn end_discard(&mut self, is_done: bool) {
        self.is_closing = false;
        if is_done {
            self.acceptance = Acceptance::Discarded;
            self.unseen = false;
        }
    }

    /// Whether it can be deleted.
    pub fn ensure_closed(&self) -> Result<()> {
        let id = self.id;
        ensure!(
            self.acceptance != Acceptance::Pending,
            "hand-off {id} is still open; accept or discard it first"
        );
        ensure!(!self.is_closing, "hand-off {id} is being undone");
        Ok(())
    }

    /// Follows what the disk says at the start, in case the server ended between a receipt and
    /// saving the acceptance.
    pub fn catch_up(&mut self, receipt: Option<&Receipt>, recovery: Option<&Recovery>) {
        match receipt {
            Some(receipt) if receipt.undone => self.reopen(),
            Some(receipt) => {
                self.note_merge(&Merge::Done(Vec::new()), Some(receipt.order.work.clone()));
                self.rebase_on(&receipt.order);
            }
            None => {}
        }
        if let Some(recovery) = recovery {
            self.recovery = Some(recovery.to_string());
            self.unseen = true;
        }
    }

    /// Whether the receipt tells of something that the acceptance does not.
    pub fn lags_behind(&self, receipt: &Receipt) -> bool {
        self.acceptance == if receipt.undone { Acceptance::Accepted } else { Acceptance::Pending }
    }

    /// `result` is the work that was to be merged.
    fn note_merge(&mut self, merge: &Merge, result: Option<Oid>) {
        self.result = result;
        self.unseen = false;
        self.recovery = None;
        self.conflicts.clear();
        match merge {
            Merge::Done(_) => self.acceptance = Acceptance::Accepted,
            Merge::Conflicts(files) => {
                self.conflicts.extend(files.iter().map(|it| it.display().to_string()))
            }
        }
    }

    /// Its diff is from then on what the order merged.
    fn rebase_on(&mut self, order: &Order) {
        if let Some(site) = &mut self.site {
            site.base = Some(order.base.clone());
        }
    }

    fn reopen(&mut self) {
        self.acceptance = Acceptance::Pending;
        self.recovery = None;
    }

    fn move_to(&mut self, Remade { site, result, is_ready }: Remade) {
        if self.site.as_ref().is_none_or(|old| old.root != site.root) {
            // A conversation belongs to its directory.
            self.attempt.task = None;
        }
        self.site = Some(site);
        self.result = Some(result);
        self.prepared = is_ready;
    }
}
