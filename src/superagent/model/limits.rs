//! The routes whose plans are spent, and until when.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Millis;
use crate::protocol::Route;
use crate::superagent::clock_time;

/// The provider's clock may be a little behind ours.
const MARGIN: Millis = 2_000;
/// Before trying a plan whose reset should have come already.
const OVERDUE_WAIT: Millis = 60_000;
/// Before trying a plan that has named no reset, such as credit that has run out.
const UNKNOWN_WAIT: Millis = 30 * 60_000;

/// By route, since a plan may limit one model and not another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits(BTreeMap<String, Limit>);

/// One spent plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub route: Route,
    /// When to try it again.
    pub until: Millis,
    /// In the CLI's words.
    pub message: String,
}

impl Limits {
    /// `resets_at` is in seconds since 1970.
    pub fn note(&mut self, now: Millis, route: Route, resets_at: Option<u64>, message: String) {
        let until = match resets_at.map(|seconds| seconds.saturating_mul(1000)) {
            Some(at) if at > now => at.saturating_add(MARGIN),
            Some(_) => now + OVERDUE_WAIT,
            None => now + UNKNOWN_WAIT,
        };
        self.0.retain(|_, limit| limit.until > now);
        self.0.insert(route.to_string(), Limit { route, until, message });
    }

    pub fn in_force(&self, now: Millis) -> impl Iterator<Item = &Limit> {
        self.0.values().filter(move |limit| limit.until > now)
    }

    /// `first` unless it is spent, else `second` unless that is, else the limit that ends sooner.
    pub fn choose(&self, now: Millis, first: Route, second: Option<Route>) -> Result<Route, Limit> {
        let limit_of = |route: &Route| self.in_force(now).find(|limit| limit.route == *route);
        let Some(limit) = limit_of(&first) else { return Ok(first) };
        let Some(second) = second else { return Err(limit.clone()) };
        match limit_of(&second) {
            Some(other) => Err(std::cmp::min_by_key(limit, other, |it| it.until).clone()),
            None => Ok(second),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (route, until) = (&self.route, clock_time(self.until));
        write!(formatter, "the plan of {route} is spent, and is tried again at {until}")
    }
}

impl std::error::Error for Limit {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_route_gives_way_until_its_reset_and_two_wait_for_the_sooner() {
        let (mut limits, [one, other]) = (Limits::default(), ["one", "other"].map(Route::of));
        let choose = |limits: &Limits, now, second: Option<&Route>| {
            limits.choose(now, one.clone(), second.cloned()).map_err(|limit| limit.until)
        };
        limits.note(0, one.clone(), Some(100), String::new());
        assert_eq!(choose(&limits, 0, None), Err(100_000 + MARGIN));
        assert_eq!(choose(&limits, 0, Some(&other)), Ok(other.clone()));
        limits.note(0, other.clone(), Some(50), String::new());
        assert_eq!(choose(&limits, 0, Some(&other)), Err(50_000 + MARGIN));
        assert_eq!(choose(&limits, 100_000 + MARGIN, Some(&other)), Ok(one.clone()));
    }

    #[test]
    fn a_reset_that_is_past_or_unknown_still_means_a_wait() {
        for (resets_at, wait) in [(Some(1), OVERDUE_WAIT), (None, UNKNOWN_WAIT)] {
            let mut limits = Limits::default();
            limits.note(5_000, Route::of("one"), resets_at, String::new());
            assert_eq!(limits.in_force(5_000).next().unwrap().until, 5_000 + wait);
        }
    }
}
