//! The sessions and scripts that watch this session.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::sync::mpsc;

use crate::protocol::inbox::{Summary, Update};

const MAX_WATCHERS: usize = 256;
/// A watcher that is this far behind is let go. It starts afresh when it wakes.
const MAX_BEHIND: usize = 256;

#[derive(Default)]
pub struct Watchers(Vec<Watcher>);

struct Watcher {
    updates: mpsc::Sender<Arc<Update>>,
    /// Whether it can show a notification.
    has_terminal: bool,
}

impl Watchers {
    /// Gives the updates for a new watcher, of which `present` is the first.
    pub fn add(
        &mut self,
        present: &Summary,
        has_terminal: bool,
    ) -> Result<mpsc::Receiver<Arc<Update>>> {
        self.0.retain(|watcher| !watcher.updates.is_closed());
        ensure!(self.0.len() < MAX_WATCHERS, "{MAX_WATCHERS} watch this session already");
        let (updates, receiver) = mpsc::channel(MAX_BEHIND);
        updates.try_send(Arc::new(Update::Summary(present.clone())))?;
        self.0.push(Watcher { updates, has_terminal });
        Ok(receiver)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn publish(&mut self, summary: &Summary) {
        if !self.is_empty() {
            let update = Arc::new(Update::Summary(summary.clone()));
            self.0.retain(|watcher| watcher.updates.try_send(update.clone()).is_ok());
        }
    }

    /// Has one other session show a notification, so that the user gets it once.
    pub fn pass_on(&mut self, notice: &str) {
        let update = Arc::new(Update::Notice(notice.into()));
        let mut able = self.0.iter().rev().filter(|watcher| watcher.has_terminal);
        able.find(|watcher| watcher.updates.try_send(update.clone()).is_ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_goes_to_one_session_that_is_still_there() {
        let mut watchers = Watchers::default();
        let [first, second, gone, script] = [true, true, true, false]
            .map(|has_terminal| watchers.add(&Summary::default(), has_terminal).unwrap());
        drop(gone);
        watchers.pass_on("done");
        assert_eq!([first, second, script].map(|updates| updates.len()), [1, 2, 1]);
    }

    #[test]
    fn a_watcher_that_does_not_read_is_let_go() {
        let mut watchers = Watchers::default();
        let _hung = watchers.add(&Summary::default(), true).unwrap();
        (0..MAX_BEHIND).for_each(|_| watchers.publish(&Summary::default()));
        assert!(watchers.is_empty());
    }
}
