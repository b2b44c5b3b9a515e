//! All that needs the user, in every session.
//!
//! A session works out its own items after each change, and sends them to whoever watches it. While
//! it has a terminal it watches the other sessions. Nothing is asked for twice, so nothing polls.

pub mod follow;
mod gather;
mod others;
mod own;
pub mod preview;
mod tour;
mod watchers;

use std::collections::BTreeMap;

pub use gather::Sources;
pub use others::{Other, Others};
pub use own::Own;
pub use tour::Tour;
pub use watchers::Watchers;

use self::preview::{Offered, Shown};
use crate::daemon::Jobs;
use crate::protocol::inbox::{Item, Summary};

pub struct Inbox {
    pub own: Own,
    pub others: Others,
    pub watchers: Watchers,
    /// The previews of this session's items that somebody looks at.
    pub offered: Offered,
    /// The previews that this session's terminals look at.
    pub shown: Shown,
    pub tour: Tour,
}

impl Inbox {
    pub fn new(session: &str, jobs: &Jobs<Self>) -> Self {
        Self {
            own: Own::new(session),
            others: Others::new(jobs.part(|inbox| &mut inbox.others)),
            watchers: Watchers::default(),
            offered: Offered::default(),
            shown: Shown::new(jobs.part(|inbox| &mut inbox.shown)),
            tour: Tour::default(),
        }
    }

    /// Every session that answers, by name.
    pub fn summaries(&self) -> BTreeMap<&str, &Summary> {
        self.others.summaries().chain([(self.own.session(), self.own.summary())]).collect()
    }

    pub fn titles(&self) -> Titles {
        let summaries = self.summaries().into_iter();
        Titles(summaries.map(|(name, summary)| (name.into(), summary.title.clone())).collect())
    }

    /// The items of all sessions and of the Super-agent, the most urgent first.
    pub fn items(&self) -> Vec<&Item> {
        let others = self.others.summaries().flat_map(|(_, summary)| &summary.items);
        // Each session tells of the Super-agent's too.
        let others = others.filter(|item| item.session.is_some());
        let own = self.own.summary().items.iter().chain(self.own.news());
        let mut items: Vec<_> = own.chain(others).collect();
        items.sort_by_cached_key(|item| item.rank());
        items
    }
}

/// What the sessions are called now, by their first names.
#[derive(Default)]
pub struct Titles(BTreeMap<String, String>);

impl Titles {
    pub fn of<'a>(&'a self, session: &'a str) -> &'a str {
        self.0.get(session).map_or(session, String::as_str)
    }
}
