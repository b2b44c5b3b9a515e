//! Saving panes' text, and bringing it back.
//!
//! A round begins a moment after the first change, and takes from each pane what is new. It goes
//! in small batches, each after the last is on disk, so a flood and a slow disk pile nothing up.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::time::{Duration, Instant};

use super::{Event, Panes};
use crate::daemon::{Jobs, contain};
use crate::protocol::PaneId;
use crate::ssh::pane::Order;
use crate::store::scrollback::{Change, Scrollbacks};
use crate::store::{SessionPaths, Writer};
use crate::term::{Recollection, Record};
use crate::workbench::{Pane, Workbench};

/// It leaves the disk 3 s of the 5 s that may be lost.
const DELAY: Duration = Duration::from_secs(2);
/// Where a batch ends, so that making it holds up no key.
const BATCH_BYTES: usize = 128 << 10;
const BATCH_PANES: usize = 4;
const DIVIDER: &str = "\x1b[2m── restored ──\x1b[m\r\n";

pub struct Scrollback {
    files: Scrollbacks,
    writer: Writer<Vec<Change>>,
    /// When the next round begins. None while nothing has changed.
    due: Option<Instant>,
    /// The panes that this round has yet to look at.
    round: Vec<PaneId>,
    /// How many batches the writer has.
    unwritten: usize,
    /// The panes that may have a file.
    stored: BTreeSet<PaneId>,
    failing: BTreeSet<PaneId>,
    /// For the command that has just removed or cleared something.
    erasure: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl Scrollback {
    pub(super) fn new(session: &SessionPaths, jobs: Jobs<Panes>) -> Self {
        let files = session.scrollback();
        let target = files.clone();
        let write = move |batches: &mut Vec<Vec<Change>>| {
            for batch in batches.drain(..) {
                let results: Vec<_> = batch
                    .into_iter()
                    .map(|change| (change.pane(), target.apply(&change)))
                    .collect();
                jobs.send(|panes| panes.scrollback_written(results));
            }
            Ok(())
        };
        Self {
            files,
            writer: Writer::new(write, drop),
            due: None,
            round: Vec::new(),
            unwritten: 0,
            stored: BTreeSet::new(),
            failing: BTreeSet::new(),
            erasure: None,
        }
    }

    /// Some pane's text may have changed.
    pub(super) fn touch(&mut self, now: Instant) {
        self.due.get_or_insert(now + DELAY);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.due.filter(|_| self.unwritten == 0)
    }

    /// Resolves once what was last removed or cleared is gone from the disk.
    pub fn erased(&mut self) -> impl Future<Output = ()> + use<> {
        let erasure = self.erasure.take();
        async {
            if let Some(erasure) = erasure {
                erasure.await;
            }
        }
    }

    /// Waits for the last write.
    pub fn finish(self) {
        self.writer.finish();
    }

    /// Follows panes that were closed, resized or cleared, and whether the setting `saves` at all.
    pub(super) fn follow(&mut self, workbench: &Workbench, saves: bool, now: Instant) {
        let before = self.stored.len();
        self.stored.retain(|id| saves && workbench.panes.contains_key(id));
        if self.stored.len() < before {
            self.failing.retain(|id| self.stored.contains(id));
            self.erase(Change::KeepOnly(self.stored.clone()));
        }
        let is_behind =
            |pane: &Pane| pane.terminal.has_unrecorded() || !self.stored.contains(&pane.id);
        if saves && workbench.panes.values().any(is_behind) {
            self.touch(now);
        }
    }

    /// Says whether it was time for one.
    pub(super) fn begin_round(&mut self, workbench: &Workbench, now: Instant) -> bool {
        let is_due = self.deadline().is_some_and(|due| due <= now);
        if is_due {
            self.due = None;
            self.round = workbench.panes.keys().copied().collect();
        }
        is_due
    }

    fn send(&mut self, batch: Vec<Change>) {
        self.unwritten += 1;
        self.writer.send(batch);
    }

    fn erase(&mut self, change: Change) {
        self.send(vec![change]);
        self.erasure = Some(Box::pin(self.writer.written()));
    }
}

impl Panes {
    /// Gives a pane that has not started the text that it had. An agent that `resumes` shows its
    /// conversation again, so its own part is left out.
    pub(super) fn recall_scrollback(&mut self, id: PaneId, resumes: bool) {
        if !self.session.config.save_scrollback {
            return;
        }
        let mut text = Recollection::default();
        if let Err(error) = self.scrollback.files.read(id, |record| text.add(record)) {
            self.session.report(error);
        }
        if resumes {
            text.forget_agent();
        }
        let (is_empty, Ok(pane)) = (text.is_empty(), self.workbench.pane_mut(id)) else { return };
        // A host's copy takes the place of ours, and its program never stopped; nor did a sleep.
        let goes_on = pane.host().is_some() || pane.is_asleep();
        match contain(format_args!("restoring pane {id}"), || pane.terminal.restore(text)) {
            Ok(()) if is_empty || goes_on => {}
            Ok(()) => self.feed_all(id, DIVIDER.as_bytes()),
            Err(fault) => self.fail(id, fault),
        }
    }

    /// At the start: removes what belongs to no pane.
    #[expect(clippy::disallowed_methods, reason = "the loop has not begun")]
    pub fn sweep_scrollback(&mut self) {
        if self.scrollback.files.directory().exists() {
            let panes = self.workbench.panes.keys().filter(|_| self.session.config.save_scrollback);
            self.scrollback.stored = panes.copied().collect();
            self.scrollback.erase(Change::KeepOnly(self.scrollback.stored.clone()));
        }
    }

    /// Forgets a pane's history and its records: here, on its host and on the disk.
    pub fn clear(&mut self, id: PaneId) -> anyhow::Result<()> {
        self.links.order_remote(id, Order::ClearHistory);
        let pane = self.workbench_mut().pane_mut(id)?;
        pane.terminal.clear_history();
        pane.shell.forget();
        self.save_scrollback_now(id);
        Ok(())
    }

    fn save_scrollback_now(&mut self, id: PaneId) {
        if let Some((change, _)) = self.next_change(id) {
            self.scrollback.erase(change);
        }
    }

    /// Hands the writer all that is left, for a server that is about to go.
    pub fn flush_scrollback(&mut self) {
        for id in self.workbench.panes.keys().copied().collect::<Vec<_>>() {
            self.save_scrollback_now(id);
        }
    }

    pub(super) fn save_next_batch(&mut self) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && batch.len() < BATCH_PANES
            && let Some(id) = self.scrollback.round.pop()
        {
            if let Some((change, size)) = self.next_change(id) {
                batch.push(change);
                bytes += size;
            }
        }
        if !batch.is_empty() {
            self.scrollback.send(batch);
        }
    }

    /// With its size.
    fn next_change(&mut self, id: PaneId) -> Option<(Change, usize)> {
        let pane =
            self.workbench.panes.get_mut(&id).filter(|_| self.session.config.save_scrollback)?;
        if !self.scrollback.stored.contains(&id) || self.scrollback.failing.contains(&id) {
            pane.terminal.forget_records();
        }
        if pane.conversation_to_resume().is_none() {
            pane.terminal.mark_agent(false);
        }
        let record = contain(format_args!("saving pane {id}"), || pane.terminal.record());
        let Record { bytes, is_whole } = record.map_err(|fault| self.fail(id, fault)).ok()??;
        self.scrollback.stored.insert(id);
        let size = bytes.len();
        Some((if is_whole { Change::Replace(id, bytes) } else { Change::Append(id, bytes) }, size))
    }

    fn scrollback_written(&mut self, results: Vec<(Option<PaneId>, std::io::Result<()>)>) {
        self.scrollback.unwritten -= 1;
        for (pane, result) in results {
            let pane = pane.filter(|id| self.scrollback.stored.contains(id));
            match (pane, result) {
                (Some(id), Ok(())) => _ = self.scrollback.failing.remove(&id),
                (Some(id), Err(error)) => {
                    self.scrollback.failing.insert(id);
                    self.scrollback.touch(Instant::now());
                    let fault = format!("cannot save scrollback: {error}");
                    self.events.push(Event::ScrollbackFault(Some(fault)));
                }
                (None, Err(error)) => self
                    .session
                    .report(anyhow::Error::new(error).context("cannot remove scrollback")),
                (None, Ok(())) => {}
            }
        }
        if self.scrollback.failing.is_empty() {
            self.events.push(Event::ScrollbackFault(None));
        }
        if self.scrollback.unwritten == 0 {
            self.save_next_batch();
        }
    }
}
