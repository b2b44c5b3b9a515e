//! An agent's failed request to its model: what it means for the user, and how it is worded.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::status::{one_line, shorten};
use crate::calendar::coming_time;
use crate::protocol::inbox::Kind;
use crate::protocol::report::Setback;
use crate::protocol::run::Cause;

/// An agent that has to wait longer than this for its next try is at a limit.
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// A [`Setback`] with its wordings, which depend on when it came.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Worded {
    /// What the user is needed for once the turn has failed.
    pub kind: Kind,
    /// Whether the user is needed although the agent will try again.
    pub is_long_wait: bool,
    pub until: Option<SystemTime>,
    pub text: String,
    /// For the border, while the agent still works and once it has failed.
    pub working: String,
    pub failed: String,
}

impl Worded {
    pub fn new(Setback { cause, message, until, waits }: Setback, now: SystemTime) -> Self {
        let kind = match cause {
            Cause::Quota | Cause::RateLimit => Kind::Limit,
            Cause::Login => Kind::Login,
            _ => Kind::Error,
        };
        let message = one_line(&message).unwrap_or_else(|| cause.to_string());
        let is_long_wait =
            waits && kind == Kind::Limit && until.is_some_and(|at| at > now + LONGEST_RETRY);
        let time = until.filter(|_| kind == Kind::Limit).map(|at| coming_time(at, now));
        let working = match &time {
            Some(time) if is_long_wait => format!("limit, retries {time}"),
            _ => shorten(&format!("retrying: {message}")),
        };
        let failed = match &time {
            Some(time) => format!("limit, resets {time}"),
            None if kind == Kind::Limit => shorten(&format!("limit: {message}")),
            None => shorten(&message),
        };
        let text = time.map_or(message.clone(), |time| format!("until {time}: {message}"));
        Self { kind, is_long_wait, until, text, working, failed }
    }
}

/// The moment that a CLI gives in seconds since 1970.
pub fn unix_time(seconds: Option<u64>) -> Option<SystemTime> {
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(u32::try_from(seconds?).ok()?.into()))
}
