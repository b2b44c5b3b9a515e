//! GitHub's rate limits. REST and GraphQL each have an hourly budget, and the secondary limits are
//! on both together.

use anyhow::{Result, ensure};
use reqwest::header::HeaderMap;

use crate::superagent::model::Millis;

/// After a secondary limit that names no time. It doubles while the refusals go on.
const FIRST_PAUSE: Millis = 60_000;
const LONGEST_PAUSE: Millis = 3_600_000;

#[derive(Debug, Clone, Copy)]
pub enum Budget {
    Rest,
    Graphql,
}

#[derive(Default)]
pub struct Limits {
    /// By [`Budget`].
    paused_until: [Millis; 2],
    /// Refusals for a rate limit, in a row.
    strikes: u32,
}

/// What tells of a limit in an answer.
pub struct Answer<'a> {
    pub status: u16,
    pub headers: &'a HeaderMap,
    pub message: &'a str,
    /// By GitHub's clock, in seconds.
    pub at: u64,
}

impl Limits {
    /// How much longer calls are held back.
    pub fn pause(&self, budget: Budget, now: Millis) -> Millis {
        self.paused_until[budget as usize].saturating_sub(now)
    }

    pub fn check(&self, budget: Budget, now: Millis) -> Result<()> {
        let minutes = self.pause(budget, now).div_ceil(60_000);
        ensure!(minutes == 0, "GitHub's rate limit is reached; calls go on within {minutes} min");
        Ok(())
    }

    pub fn note(&mut self, budget: Budget, answer: &Answer, now: Millis) {
        let Answer { status, headers, message, at } = *answer;
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let millis = |seconds: u64| seconds.max(1).saturating_mul(1000);
        let is_refused = matches!(status, 403 | 429);
        let reset = number("x-ratelimit-reset");
        let spent = reset.filter(|_| number("x-ratelimit-remaining") == Some(0));
        let is_secondary = status == 429
            || (is_refused && message.contains("rate limit"))
            || (status == 422 && message.contains("submitted too quickly"));
        let both = &[Budget::Rest, Budget::Graphql][..];
        let (pause, held) = match (number("retry-after").filter(|_| is_refused), spent) {
            (Some(seconds), _) => (millis(seconds), both),
            (None, Some(reset)) => (millis(reset.saturating_sub(at)), &[budget][..]),
            (None, None) if is_secondary => (FIRST_PAUSE << self.strikes.min(6), both),
            (None, None) => (0, &[][..]),
        };
        for budget in held {
            let until = &mut self.paused_until[*budget as usize];
            *until = (now + pause.min(LONGEST_PAUSE)).max(*until);
        }
        self.strikes = if pause > 0 && status >= 400 { self.strikes + 1 } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_limit_gives_its_own_pause_to_its_own_budgets() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090")];
        let left = [("x-ratelimit-remaining", "7"), ("x-ratelimit-reset", "1090")];
        let secondary = "You have exceeded a secondary rate limit";
        for (status, sent, message, strikes, wanted) in [
            (403, &spent[..], "API rate limit exceeded", 0, [90_000, 0]),
            (200, &spent, "", 0, [90_000, 0]),
            (403, &[spent[0], spent[1], ("retry-after", "5")], "", 0, [5_000; 2]),
            (403, &left, secondary, 0, [60_000; 2]),
            (429, &left, "", 2, [240_000; 2]),
            (422, &left, "Validation Failed: was submitted too quickly", 0, [60_000; 2]),
            (403, &left, "Resource not accessible", 0, [0; 2]),
            (200, &left, "", 0, [0; 2]),
        ] {
            let pairs = sent.iter().map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
            let answer = Answer { status, headers: &pairs.collect(), message, at: 1000 };
            let mut limits = Limits { strikes, ..Limits::default() };
            limits.note(Budget::Rest, &answer, 7);
            let pauses = [Budget::Rest, Budget::Graphql].map(|budget| limits.pause(budget, 7));
            assert_eq!(pauses, wanted, "{sent:?}");
        }
    }
}
