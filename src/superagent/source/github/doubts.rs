//! GitHub's replicas lag, so an answer that something is missing is believed only when it repeats.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// In rounds of polling, or attempts at a reply.
const TIMES: u32 = 4;
/// What was deleted while in doubt is never asked about again, and would stay for ever.
const MAX_KEPT: usize = 10_000;

/// How often each thing has been missing.
#[derive(Default)]
pub struct Doubts(Mutex<BTreeMap<String, u32>>);

impl Doubts {
    /// Counts one more time, and says whether that is enough to believe it.
    pub fn is_final(&self, what: &str) -> bool {
        let mut counts = self.counts();
        if counts.len() > MAX_KEPT {
            counts.clear();
        }
        let count = counts.entry(what.into()).or_default();
        *count = TIMES.min(*count + 1);
        *count == TIMES
    }

    pub fn forget(&self, what: &str) {
        self.counts().remove(what);
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<String, u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
