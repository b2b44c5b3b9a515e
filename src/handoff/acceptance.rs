//! A hand-off's acceptance, which follows what has happened to the user's files.

use anyhow::{Result, ensure};

use super::Handoff;
use super::site::Remade;
use crate::git::{Merge, Oid};
use crate::protocol::handoff::Acceptance;
use crate::worktree::{Order, Receipt};

impl Handoff {
    /// Such as `hand-off 3`.
    pub fn subject(&self) -> String {
        format!("hand-off {}", self.id)
    }

    pub fn ensure_accepted(&self) -> Result<()> {
        let id = self.id;
        ensure!(self.acceptance == Acceptance::Accepted, "hand-off {id} is not accepted");
        ensure!(!self.closing, "hand-off {id} is being undone already");
        Ok(())
    }

    /// `result` is the work that was to be merged.
    pub fn accept_ended(&mut self, merge: &Merge, result: Option<Oid>) {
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
    pub fn merged_by(&mut self, order: &Order) {
        if let Some(site) = &mut self.site {
            site.base = Some(order.base.clone());
        }
    }

    pub fn reopen(&mut self) {
        self.acceptance = Acceptance::Pending;
        self.recovery = None;
    }

    pub fn move_to(&mut self, Remade { site, result, is_ready }: Remade) {
        if self.site.as_ref().is_none_or(|old| old.root != site.root) {
            // A conversation belongs to its directory.
            self.attempt.task = None;
        }
        self.site = Some(site);
        self.result = Some(result);
        self.prepared = is_ready;
    }

    /// Whether the server ended between the receipt and saving the acceptance.
    pub fn lags_behind(&self, receipt: &Receipt) -> bool {
        self.acceptance == if receipt.undone { Acceptance::Accepted } else { Acceptance::Pending }
    }

    pub fn catch_up_with(&mut self, receipt: &Receipt) {
        if receipt.undone {
            return self.reopen();
        }
        self.accept_ended(&Merge::Done(Vec::new()), Some(receipt.order.work.clone()));
        self.merged_by(&receipt.order);
    }
}
