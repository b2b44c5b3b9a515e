//! When the open work of each checkout is tried against the user's files. A checkout has one survey
//! at a time, and all who ask meanwhile share the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::worktree::KnownClashes;

#[derive(Default)]
pub struct Surveys {
    by_checkout: BTreeMap<PathBuf, Counts>,
    /// The checkout of each diff that the user is looking at, with that diff's revision.
    watched: Vec<(PathBuf, PathBuf, u64)>,
    clashes: BTreeMap<PathBuf, KnownClashes>,
}

#[derive(Default)]
struct Counts {
    wanted: u64,
    begun: u64,
    ended: u64,
    /// The checkout has not answered the survey that is under way.
    is_silent: bool,
}

/// A survey that begins after it was asked for.
pub struct Wish {
    checkout: PathBuf,
    number: u64,
}

impl Surveys {
    pub fn want(&mut self, checkout: &Path) -> Wish {
        let counts = self.by_checkout.entry(checkout.into()).or_default();
        counts.wanted = counts.begun + 1;
        Wish { checkout: checkout.into(), number: counts.wanted }
    }

    /// Whether there is no more to wait for.
    pub fn is_over(&self, wish: &Wish) -> bool {
        let counts = self.by_checkout.get(&wish.checkout);
        counts.is_none_or(|counts| counts.ended >= wish.number || counts.is_silent)
    }

    /// Wants one for each diff that is new or has changed. Each is a checkout, a worktree of it
    /// and a revision.
    pub fn watch(&mut self, now: Vec<(PathBuf, PathBuf, u64)>) {
        let before = std::mem::take(&mut self.watched);
        for (checkout, ..) in now.iter().filter(|it| !before.contains(it)) {
            self.want(checkout);
        }
        self.watched = now;
    }

    /// Has the watched ones made again.
    pub fn outdate(&mut self) {
        self.watched.clear();
    }

    /// The checkouts whose surveys are to begin now.
    pub fn begin(&mut self) -> Vec<PathBuf> {
        let is_due = |counts: &Counts| counts.wanted > counts.begun && counts.begun == counts.ended;
        let due = self.by_checkout.iter_mut().filter(|(_, counts)| is_due(counts));
        let begun = due.map(|(checkout, counts)| {
            counts.begun += 1;
            checkout.clone()
        });
        begun.collect()
    }

    pub fn known_clashes(&mut self, checkout: &Path) -> KnownClashes {
        self.clashes.entry(checkout.into()).or_default().clone()
    }

    pub fn set_silent(&mut self, checkout: &Path, is_silent: bool) {
        self.by_checkout.entry(checkout.into()).or_default().is_silent = is_silent;
    }

    pub fn end(&mut self, checkout: &Path) {
        self.by_checkout.entry(checkout.into()).or_default().ended += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_ask_during_a_survey_share_the_next() {
        let (mut surveys, checkout) = (Surveys::default(), Path::new("/project"));
        let first = surveys.want(checkout);
        assert_eq!(surveys.begin(), [checkout]);
        let later = [surveys.want(checkout), surveys.want(checkout)];
        assert!(surveys.begin().is_empty());

        surveys.end(checkout);
        assert!(surveys.is_over(&first) && !surveys.is_over(&later[0]));
        assert_eq!(surveys.begin(), [checkout]);
        surveys.end(checkout);
        assert!(later.iter().all(|wish| surveys.is_over(wish)));
        assert!(surveys.begin().is_empty());
    }
}
