//! What Kimi itself says about a compaction or a retry. Over ACP it comes as if it were a part of
//! the reply.

use crate::agent::catalog::Agent;
use crate::agent::headless::{Signal, failure};
use crate::protocol::run::{Cause, Failure};

const COMPLETED: &str = "Compaction completed.\n- Messages compacted: ";
const RETRYING: &str = "\n\nModel request failed; retrying (attempt ";
/// Each comes whole, where a model's text comes a few letters at a time.
const OTHERS: [&str; 4] = [
    "Compacting conversation context…",
    "Compacting conversation context with instruction: ",
    "Compaction is blocked by the current turn;",
    "Compaction cancelled.",
];

pub fn read(agent: &Agent, piece: &str) -> Option<Signal> {
    if piece.starts_with(COMPLETED) {
        return Some(Signal::compacted());
    }
    if let Some(retry) = piece.strip_prefix(RETRYING) {
        return Some(retried(agent, retry).map_or(Signal::Progress, Signal::Retrying));
    }
    OTHERS.iter().any(|start| piece.starts_with(start)).then_some(Signal::Progress)
}

/// From words such as `2) · in 7198s · rate_limit · 429 · Slow down`.
fn retried(agent: &Agent, words: &str) -> Option<Failure> {
    let (_attempt, rest) = words.trim_end().split_once(" · ")?;
    let (delay, error) = rest.split_once(" · ")?;
    let seconds = delay.strip_prefix("in ").and_then(|it| it.strip_suffix('s')?.parse().ok());
    // A short pause may be Kimi's own choice, and says nothing of a reset.
    let resets_at = seconds.map(failure::from_now).filter(|at| failure::is_far(Some(*at)));
    Some(failure::until(agent, failure::classify(agent, "", error, Cause::Model), resets_at))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;

    #[test]
    fn a_retry_is_no_part_of_the_reply_and_a_long_one_is_a_spent_plan() {
        let catalog = Catalog::new(&Default::default());
        for (rest, cause, has_reset) in [
            ("in 7198s · rate_limit · 429 · Slow down", Cause::Quota, true),
            ("in 2s · rate_limit · 429 · Slow down", Cause::RateLimit, false),
            ("immediately · status · 500 · Oops", Cause::Model, false),
        ] {
            let piece = format!("{RETRYING}2) · {rest}\n\n");
            let Some(Signal::Retrying(failure)) = read(catalog.get("kimi").unwrap(), &piece) else {
                panic!("{rest} is not taken for a retry")
            };
            assert_eq!((failure.cause, failure.resets_at.is_some()), (cause, has_reset), "{rest}");
        }
    }
}
