//! What the Super-agent records. `docs/superagent.md` explains the words.

mod check;
mod limits;
mod message;
mod outbox;
mod ticket;

pub use check::*;
pub use limits::*;
pub use message::*;
pub use outbox::*;
pub use ticket::*;

/// Milliseconds: a length of time, or a time since the Unix epoch.
pub type Millis = u64;
