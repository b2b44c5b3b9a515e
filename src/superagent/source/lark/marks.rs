//! How far each chat and topic has been read, and when its history is worth a call.
//!
//! Each history costs a call of the monthly quota, and a laptop connects anew after every sleep. So
//! after a gap a history waits as long as its place had been silent, and one call covers many gaps.
//! That wait is cut short where Lark will no longer send what was missed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::message::Place;
use crate::superagent::model::Millis;

/// What is read again after a gap, for events that were on their way and for a clock that is off.
const OVERLAP: Millis = 60_000;
const MAX_DIRECT_CHATS: usize = 200;
const HOUR: Millis = 3_600_000;
const LONGEST_WAIT: Millis = 24 * HOUR;
const LONGEST_WAIT_OF_TICKET: Millis = HOUR;
/// About how long Lark goes on sending an event that nobody has taken.
const REDELIVERY: Millis = 6 * HOUR;
/// A direct chat that was heard from within this time waits no longer than [`REDELIVERY`].
const RECENT: Millis = 21 * 24 * HOUR;

/// Stored for each chosen group, each direct chat that has been heard from, and each topic that is
/// of [`Interest`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    /// Everything from before this time has been dealt with.
    pub read_to: Millis,
    /// For a direct chat, when it was last heard from.
    direct: Option<Millis>,
    /// For a topic, the id that it is listed by, which takes a call to learn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}

/// Why a message may be expected in a place.
#[derive(Clone, Copy, Default)]
pub struct Interest {
    /// When we last replied there, or began a Ticket.
    pub active: Millis,
    pub has_ticket: bool,
}

pub type Interests = BTreeMap<Place, Interest>;

pub struct Marks {
    marks: BTreeMap<Place, Mark>,
    /// Their history has not been read since the connection began.
    behind: BTreeSet<Place>,
    /// The topics that have not been read since a single gap outlasted [`REDELIVERY`]. They are too
    /// many to be read that often after short gaps too.
    overdue: BTreeSet<Place>,
}

fn whole(chat: &str) -> Place {
    Place { chat: chat.into(), root: None }
}

impl Marks {
    pub fn load(stored: Option<&str>, groups: &[String], now: Millis) -> Self {
        let stored = stored.and_then(|json| serde_json::from_str(json).ok());
        let stored: BTreeMap<String, Mark> = stored.unwrap_or_default();
        let places = stored.into_iter().filter_map(|(key, it)| Some((Place::from_key(&key)?, it)));
        let mut marks: BTreeMap<Place, Mark> = places.collect();
        marks.retain(|place, mark| {
            place.root.is_some() || mark.direct.is_some() || groups.contains(&place.chat)
        });
        for group in groups {
            marks.entry(whole(group)).or_insert(Mark { read_to: now, ..Mark::default() });
        }
        Self { marks, behind: BTreeSet::new(), overdue: BTreeSet::new() }
    }

    pub fn stored(&self) -> serde_json::Result<String> {
        let by_key = self.marks.iter().map(|(place, mark)| (place.key(), mark));
        serde_json::to_string(&by_key.collect::<BTreeMap<_, _>>())
    }

    /// A topic that is new here has been heard for as long as its chat.
    pub fn begin_gap(&mut self, interests: &Interests, now: Millis) {
        let last_heard = self.marks.values().map(|mark| mark.read_to).max().unwrap_or(now);
        let mut before = std::mem::take(&mut self.marks);
        self.marks = before.extract_if(.., |place, _| place.root.is_none()).collect();
        for place in interests.keys().filter(|place| place.root.is_some()) {
            let Some(chat) = self.marks.get(&whole(&place.chat)) else { continue };
            let first = Mark { read_to: chat.read_to, ..Mark::default() };
            self.marks.insert(place.clone(), before.remove(place).unwrap_or(first));
        }
        self.behind = self.marks.keys().cloned().collect();
        if now.saturating_sub(last_heard) > REDELIVERY {
            self.overdue = self.behind.iter().filter(|it| it.root.is_some()).cloned().collect();
        }
    }

    /// Each chat comes before its topics. A group is always due, since requests come there.
    pub fn due(&self, interests: &Interests, now: Millis) -> Vec<(Place, Mark)> {
        let is_due = |(place, mark): &(&Place, &Mark)| {
            let Interest { active, has_ticket } = interests.get(place).copied().unwrap_or_default();
            let longest = match (&place.root, mark.direct) {
                (None, None) => 0,
                _ if self.overdue.contains(place) => 0,
                _ if has_ticket => LONGEST_WAIT_OF_TICKET,
                (_, Some(heard)) if mark.read_to.saturating_sub(heard) < RECENT => REDELIVERY,
                _ => LONGEST_WAIT,
            };
            let silence = mark.read_to.saturating_sub(active.max(mark.direct.unwrap_or(0)));
            self.behind.contains(place) && now.saturating_sub(mark.read_to) >= silence.min(longest)
        };
        self.marks
            .iter()
            .filter(is_due)
            .map(|(place, mark)| (place.clone(), mark.clone()))
            .collect()
    }

    pub fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    pub fn is_direct(&self, chat: &str) -> bool {
        self.marks.get(&whole(chat)).is_some_and(|mark| mark.direct.is_some())
    }

    /// Whether it is read by itself, and so not with its chat.
    pub fn has_topic(&self, chat: &str, root: &str) -> bool {
        self.marks.contains_key(&Place { chat: chat.into(), root: Some(root.into()) })
    }

    pub fn caught_up(&mut self, place: &Place, began: Millis, topic: Option<String>) {
        self.behind.remove(place);
        self.overdue.remove(place);
        if let Some(mark) = self.marks.get_mut(place) {
            (mark.read_to, mark.topic) = (mark.read_to.max(began.saturating_sub(OVERLAP)), topic);
        }
    }

    /// The connection has proved to be alive at that time, so nothing much older is still to come.
    pub fn keep_up(&mut self, alive: Millis) {
        for (_, mark) in self.marks.iter_mut().filter(|(place, _)| !self.behind.contains(place)) {
            mark.read_to = mark.read_to.max(alive.saturating_sub(OVERLAP));
        }
    }

    /// Past the limit, the direct chat that has been silent the longest is forgotten.
    pub fn hear_directly(&mut self, chat: &str, at: Millis) {
        let mark = self.marks.entry(whole(chat)).or_insert(Mark { read_to: at, ..Mark::default() });
        mark.direct = mark.direct.max(Some(at));
        let direct = || self.marks.iter().filter_map(|(place, mark)| Some((mark.direct?, place)));
        if let Some((_, place)) = direct().min().filter(|_| direct().count() > MAX_DIRECT_CHATS) {
            let chat = place.chat.clone();
            self.marks.retain(|place, _| place.chat != chat);
            self.behind.retain(|place| place.chat != chat);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Millis = 24 * HOUR;
    const START: Millis = 1000 * DAY;

    fn topic(root: &str, active: Millis, has_ticket: bool) -> (Place, Interest) {
        (Place { chat: "oc_team".into(), root: Some(root.into()) }, Interest { active, has_ticket })
    }

    /// Reads what is due, and gives its keys.
    fn read(marks: &mut Marks, interests: &Interests, now: Millis) -> Vec<String> {
        let due = marks.due(interests, now);
        due.iter().for_each(|(place, _)| marks.caught_up(place, now, None));
        due.iter().map(|(place, _)| place.key()).collect()
    }

    #[test]
    fn a_history_waits_as_long_as_it_had_been_silent_and_then_covers_every_gap() {
        let stored = format!(
            r#"{{"oc_team": {{"read_to": {START}, "direct": null}},
                "oc_left": {{"read_to": {START}, "direct": null}},
                "oc_quiet": {{"read_to": {START}, "direct": 5}}}}"#
        );
        let groups = ["oc_team".into()];
        let mut marks = Marks::load(Some(&stored), &groups, START);
        let interests = Interests::from([
            topic("om_fresh", START, false),
            topic("om_older", START - 3 * HOUR, false),
            topic("om_open", START - 9 * DAY, true),
        ]);
        marks.begin_gap(&interests, START);
        assert_eq!(read(&mut marks, &interests, START + 1), ["oc_team", "oc_team/om_fresh"]);
        assert_eq!(read(&mut marks, &interests, START + HOUR), ["oc_team/om_open"]);
        marks.keep_up(START + 2 * HOUR);
        assert_eq!(read(&mut marks, &interests, START + 3 * HOUR), ["oc_team/om_older"]);

        let mut marks = Marks::load(Some(&marks.stored().unwrap()), &groups, START + DAY);
        marks.begin_gap(&Interests::new(), START + DAY);
        let due = marks.due(&Interests::new(), START + DAY);
        let due: Vec<_> = due.iter().map(|(place, mark)| (place.key(), mark.read_to)).collect();
        assert_eq!(
            due,
            [("oc_quiet".into(), START), ("oc_team".into(), START + 2 * HOUR - OVERLAP)]
        );
    }

    #[test]
    fn what_was_heard_from_lately_is_read_at_once_after_a_nights_sleep() {
        let interests = Interests::from([topic("om_old", START - 3 * DAY, false)]);
        let after_gaps = |hours: &[Millis]| {
            let mut marks = Marks::load(None, &["oc_team".into()], START);
            marks.hear_directly("oc_lately", START - 2 * DAY);
            marks.hear_directly("oc_long_ago", START - 60 * DAY);
            marks.keep_up(START);
            let reads = hours.iter().map(|hour| {
                marks.begin_gap(&interests, START + hour * HOUR);
                read(&mut marks, &interests, START + hour * HOUR)
            });
            reads.collect::<Vec<_>>().pop().unwrap()
        };
        assert_eq!(after_gaps(&[5]), ["oc_team"]);
        assert_eq!(after_gaps(&[8]), ["oc_lately", "oc_team", "oc_team/om_old"]);
        assert_eq!(after_gaps(&[8, 9]), ["oc_team"]);
        assert_eq!(after_gaps(&[4, 8]), ["oc_lately", "oc_team"]);
    }

    #[test]
    fn a_month_of_hourly_sleeps_takes_under_half_of_a_free_plans_calls() {
        let mut marks = Marks::load(None, &["oc_team".into()], START);
        (0..20).for_each(|n| marks.hear_directly(&format!("oc_{n}"), START));
        let (mut interests, mut calls) = (Interests::new(), 0);
        for hour in 0..30 * 24 {
            let now = START + hour * HOUR;
            interests.retain(|_, interest| now - interest.active < 7 * DAY);
            if hour % 4 == 0 {
                interests.extend([topic(&format!("om_{hour}"), now, false)]);
                // To learn its id.
                calls += 1;
            }
            marks.begin_gap(&interests, now);
            calls += read(&mut marks, &interests, now).len();
        }
        assert!(calls < 5000, "{calls}");
    }
}
