//! Going from one item to the next by a key, in the inbox's order.

use crate::protocol::PaneId;
use crate::protocol::inbox::{Item, Rank};

#[derive(Default)]
pub struct Tour {
    /// Where the user was last taken.
    last: Option<Stop>,
}

struct Stop {
    pane: PaneId,
    /// That of its item, which may have left the inbox since the user has seen it.
    rank: Option<Rank>,
    /// In milliseconds since 1970.
    at: u64,
    /// Whether it is a view that was opened for this stop.
    was_opened: bool,
}

impl Tour {
    pub fn arrive(&mut self, pane: PaneId, rank: Option<Rank>, at: u64, was_opened: bool) {
        self.last = Some(Stop { pane, rank, at, was_opened });
    }

    /// Gives the view that was opened for the last stop, to be closed if the user is still in it.
    pub fn leave(&mut self, focus: PaneId) -> Option<PaneId> {
        self.last.take().filter(|stop| stop.was_opened && stop.pane == focus).map(|stop| stop.pane)
    }

    /// The item to go to from `focus` in `session`. After the last comes the first.
    pub fn next<'a>(&self, items: &[&'a Item], session: &str, focus: PaneId) -> Option<&'a Item> {
        let is_here = |item: &&Item| {
            item.pane == Some(focus) && item.session.as_deref().is_none_or(|name| name == session)
        };
        let stop = self.last.as_ref().filter(|stop| stop.pane == focus);
        let here = items.iter().copied().find(is_here).map(Item::rank);
        let here = stop.and_then(|stop| stop.rank.clone()).or(here);
        let is_ahead = |item: &&Item| {
            Some(item.rank()) > here || stop.is_some_and(|stop| item.since > stop.at)
        };
        let mut elsewhere = items.iter().copied().filter(|item| !is_here(item));
        elsewhere.clone().find(is_ahead).or_else(|| elsewhere.next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::inbox::{About, Kind, Need};

    fn item(pane: u32, kind: Kind, since: u64) -> Item {
        let pane = PaneId(pane);
        let usual = Item::new(About::Pane(pane), "agent", &Need::new(kind, ""), since);
        Item { session: Some("api".into()), pane: Some(pane), ..usual }
    }

    #[test]
    fn a_tour_goes_on_from_an_item_that_has_left_unless_a_newer_one_is_more_urgent() {
        let [blocked, seen, done] =
            [item(1, Kind::Approval, 1), item(2, Kind::Done, 2), item(3, Kind::Done, 3)];
        let mut tour = Tour::default();
        assert_eq!(tour.next(&[&blocked, &seen, &done], "api", PaneId(9)), Some(&blocked));
        assert_eq!(tour.next(&[&blocked, &seen, &done], "api", PaneId(1)), Some(&seen));

        tour.arrive(PaneId(2), Some(seen.rank()), 10, false);
        assert_eq!(tour.next(&[&blocked, &done], "api", PaneId(2)), Some(&done));
        let newer = item(4, Kind::Question, 11);
        assert_eq!(tour.next(&[&blocked, &newer, &done], "api", PaneId(2)), Some(&newer));
        assert_eq!(tour.next(&[&blocked], "api", PaneId(2)), Some(&blocked));
    }

    #[test]
    fn a_pane_of_the_same_number_in_another_session_is_elsewhere() {
        let blocked = item(1, Kind::Approval, 1);
        assert_eq!(Tour::default().next(&[&blocked], "api", PaneId(1)), None);
        assert_eq!(Tour::default().next(&[&blocked], "web", PaneId(1)), Some(&blocked));
    }
}
