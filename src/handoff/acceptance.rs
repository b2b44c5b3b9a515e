//! Accepting, undoing and discarding a hand-off. Its acceptance follows what has happened to the
//! user's files.
//!
//! Each `begin_` gives the part that blocks, and keeps all else off the hand-off until its `end_`.

use anyhow::{Context, Result, ensure};

use super::site::Remade;
use super::steps::worktree_name;
use super::{Accepted, Conflicts, Handoff, Piece, Site, undo};
use crate::git::Oid;
use crate::protocol::handoff::Acceptance;
use crate::session::Session;
use crate::worktree::{Loss, Receipt, Recovery, Worktree, Worktrees};

const UNCOMMITTED: &str = "The work is in your files, but the server ended before its commit was \
    made. Commit it yourself, or undo it and accept it again";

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
    pub fn begin_accept(&mut self) -> Result<Piece> {
        self.ensure_open()?;
        let piece = self.piece()?;
        self.is_closing = true;
        Ok(piece)
    }

    /// Gives a sentence on what was done. A refusal leaves the hand-off open.
    pub fn end_accept(&mut self, accepted: Result<Accepted>) -> Result<String> {
        self.is_closing = false;
        self.conflicts.clear();
        let Accepted { result, base, destination, said, fault } =
            accepted.inspect_err(|error| {
                let files = error.downcast_ref().into_iter().flat_map(|Conflicts(files)| files);
                self.conflicts.extend(files.map(|file| file.display().to_string()));
            })?;
        self.note_accept(result, base);
        self.destination = destination;
        fault.map_or(Ok(said), Err)
    }

    /// Open work stays open, so that it can be reworked and published again.
    pub fn begin_publish(&mut self) -> Result<Piece> {
        let piece = self.publishable()?;
        self.is_closing = true;
        Ok(piece)
    }

    pub fn publishable(&self) -> Result<Piece> {
        let id = self.id;
        if self.acceptance != Acceptance::Accepted {
            self.ensure_open()?;
        } else {
            ensure!(!self.is_closing, "hand-off {id} is being undone or published");
            ensure!(
                self.destination.is_some(),
                "hand-off {id} was accepted into your files; commit and push them, or undo it first"
            );
        }
        self.piece()
    }

    pub fn end_publish(&mut self, said: &Result<String>) {
        self.is_closing = false;
        if let Ok(said) = said {
            self.published = Some(said.clone());
        }
    }

    /// What its last publish said, here or on its host.
    pub fn last_publish(&self) -> Option<&str> {
        let on_host = || self.hosting.as_ref()?.state.published.as_deref();
        self.published.as_deref().or_else(on_host)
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
            undo::ensure_possible(&receipt.order)?;
            let settings = session.config.worktree.preparation(&brief.directory);
            let take_up = |worktree: &mut Worktree| worktree.take_up(&receipt, &settings);
            let remake =
                || Site::remake(&brief, &worktree_name(id), &settings, &take_up, &message, &store);
            let is_gone = !matches!(store.source_of(&receipt.order), Ok(Some(_)));
            // Work that is not in the user's files may conflict with them, and then stays accepted.
            let early = (is_gone && !receipt.order.changes_files()).then(remake).transpose()?;
            let said = undo::take_back(&receipt, &store)?;
            Ok(TakenBack { said, remade: early.map(Ok).or_else(|| is_gone.then(remake)) })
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
            Some(Receipt { order, .. }) => {
                self.note_accept(Some(order.work.clone()), Some(order.base.clone()));
                self.destination = order.destination.clone();
            }
            None => {}
        }
        let lacks_commit = receipt.is_some_and(|it| !it.undone && it.order.planned.is_some())
            && self.destination.is_none();
        let news = recovery.map(Recovery::to_string).into_iter();
        let news: Vec<_> = news.chain(lacks_commit.then(|| UNCOMMITTED.into())).collect();
        if !news.is_empty() {
            self.recovery = Some(news.join(". "));
            self.unseen = true;
        }
    }

    /// Whether the receipt tells of something that the acceptance does not.
    pub fn lags_behind(&self, receipt: &Receipt) -> bool {
        match (self.acceptance, receipt.undone) {
            (Acceptance::Accepted, false) => {
                self.destination.is_none() && receipt.order.destination.is_some()
            }
            (Acceptance::Accepted, true) | (Acceptance::Pending, false) => true,
            _ => false,
        }
    }

    /// Its diff is from then on that from `base` to `result`.
    fn note_accept(&mut self, result: Option<Oid>, base: Option<Oid>) {
        self.acceptance = Acceptance::Accepted;
        self.result = result;
        self.unseen = false;
        self.recovery = None;
        self.conflicts.clear();
        if let Some((site, base)) = self.site.as_mut().zip(base) {
            site.base = Some(base);
        }
    }

    fn reopen(&mut self) {
        self.acceptance = Acceptance::Pending;
        self.destination = None;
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
