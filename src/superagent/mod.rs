//! The Super-agent: one resident process for each user, in which a Router turns messages into
//! Tickets for isolated Workers. `docs/superagent.md` says what it promises.

pub mod control;
pub mod engine;
pub mod inbox;
pub mod language;
pub mod model;
mod renew;
pub mod search;
pub mod secrets;
pub mod service;
pub mod source;
pub mod store;
pub mod switch;
pub mod team;
pub mod wire;

use std::time::{Duration, SystemTime};

use crate::calendar::date_time_and_zone;

pub fn now() -> model::Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as model::Millis
}

/// A moment on this machine's clock, with the zone for readers who are elsewhere.
pub fn clock_time(at: model::Millis) -> String {
    date_time_and_zone(SystemTime::UNIX_EPOCH + Duration::from_millis(at))
}
