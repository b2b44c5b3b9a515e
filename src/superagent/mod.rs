//! The Super-agent: one resident process for each user, in which a Router turns messages into
//! Tickets for isolated Workers. `docs/superagent.md` says what it promises.

pub mod control;
pub mod engine;
pub mod inbox;
pub mod language;
pub mod model;
mod renew;
pub mod secrets;
pub mod service;
pub mod source;
pub mod store;
pub mod switch;
pub mod team;
pub mod wire;

use std::time::SystemTime;

pub fn now() -> model::Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as model::Millis
}
