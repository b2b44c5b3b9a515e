//! A session's own part of the inbox, and the ids that bind an answer to its request.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;

use super::gather::{Fingerprint, Sources, Waiting};
use crate::protocol::inbox::{About, Item, Kind, Need, Summary};

pub struct Own {
    session: String,
    summary: Summary,
    /// The need that each item was made for. Another need is another item.
    needs: BTreeMap<About, Need>,
    news: Option<Item>,
    /// Of what the summary was made from.
    fingerprint: Option<Fingerprint>,
}

impl Own {
    pub(super) fn new(session: &str) -> Self {
        let summary = Summary::default();
        Self {
            session: session.into(),
            summary,
            needs: BTreeMap::new(),
            news: None,
            fingerprint: None,
        }
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// With the Super-agent's items, as this session knows them.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The Super-agent's latest reply, which each session shows until the user has seen it there.
    pub(super) fn news(&self) -> Option<&Item> {
        self.news.as_ref()
    }

    /// The item with this id and its need, if that very one is still open.
    pub fn open(&self, id: &str) -> Result<(About, Option<&Need>)> {
        let mut items = self.summary.items.iter().chain(&self.news);
        let about = items.find(|item| item.id == id).ok_or_else(|| Item::closed(id))?.about;
        Ok((about, self.needs.get(&about)))
    }

    /// Says whether the summary has changed. `now` is in milliseconds since 1970.
    pub fn update(&mut self, sources: Sources, now: u64) -> bool {
        let fingerprint = Some(sources.fingerprint());
        if fingerprint == self.fingerprint {
            return false;
        }
        self.fingerprint = fingerprint;
        let mut items = self.identify(sources.waiting(|_| true), now);
        let waiting = &sources.superagent.status.waiting;
        items.extend(waiting.iter().cloned());
        let since = self.news.as_ref().map_or(now, |item| item.since);
        // News of a Ticket that waits would be its second row.
        let news = sources.superagent.news.as_ref().filter(|_| waiting.is_empty());
        self.news = news
            .map(|text| Item::new(About::News, "Super-agent", &Need::new(Kind::Done, text), since));

        let summary =
            Summary { title: sources.title.into(), items, agents: sources.agents(|_| true) };
        let has_changed = summary != self.summary;
        self.summary = summary;
        has_changed
    }

    fn identify(&mut self, waiting: Vec<Waiting>, now: u64) -> Vec<Item> {
        let before: BTreeMap<_, _> = self.summary.items.iter().map(|it| (it.about, it)).collect();
        let old_needs = std::mem::take(&mut self.needs);
        let mut items = Vec::new();
        for Waiting { about, need, agent, host, pane, can_reply } in waiting {
            // A request that is left to its dialog, as after a key there, is still that request.
            let is_same =
                |old: &Need| *old == need || Need { request: None, ..old.clone() } == need;
            let same = before.get(&about).filter(|_| old_needs.get(&about).is_some_and(is_same));
            let token = || RandomState::new().hash_one(now) as u32;
            items.push(Item {
                id: same.map_or_else(
                    || format!("{}:{:08x}", self.session, token()),
                    |it| it.id.clone(),
                ),
                session: Some(self.session.clone()),
                pane,
                host,
                can_reply,
                ..Item::new(about, agent, &need, same.map_or(now, |item| item.since))
            });
            self.needs.insert(about, need);
        }
        items
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{ErrorKind, PaneId};

    fn show(own: &mut Own, text: &str, request: u64, now: u64) -> Item {
        let need = Need { request: Some(request), ..Need::new(Kind::Approval, text) };
        let about = About::Pane(PaneId(1));
        let agent = "agent".into();
        let waiting = Waiting { about, need, agent, host: None, pane: None, can_reply: false };
        own.summary.items = own.identify(vec![waiting], now);
        own.summary.items[0].clone()
    }

    #[test]
    fn an_item_keeps_its_id_and_age_only_while_it_is_the_same_request() {
        let mut own = Own::new("api");
        let first = show(&mut own, "git push", 1, 10);
        assert_eq!(show(&mut own, "git push", 1, 20), first);
        assert_eq!(own.open(&first.id).unwrap().1.unwrap().request, Some(1));

        let again = show(&mut own, "git push", 2, 30);
        assert_eq!((again.since, Item::session_in(&again.id)), (30, Some("api")));
        assert_eq!(ErrorKind::of(&own.open(&first.id).unwrap_err()), Some(ErrorKind::Missing));
    }

    #[test]
    fn a_request_that_is_left_to_its_dialog_keeps_its_row() {
        let mut own = Own::new("api");
        let first = show(&mut own, "git push", 1, 10);
        let need = Need::new(Kind::Approval, "git push");
        let Item { about, agent, .. } = first.clone();
        let waiting = Waiting { about, need, agent, host: None, pane: None, can_reply: false };
        assert_eq!(own.identify(vec![waiting], 20), [Item { can_answer: false, ..first }]);
    }

    #[test]
    fn a_request_that_is_too_long_to_show_cannot_be_answered() {
        let mut own = Own::new("api");
        assert!(show(&mut own, &"é".repeat(20_000), 1, 0).can_answer);
        assert!(!show(&mut own, &"é".repeat(20_001), 1, 0).can_answer);
    }
}
