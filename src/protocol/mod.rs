//! The types that cross a process boundary.

mod environment;
mod error;
pub mod forms;
pub mod handoff;
pub mod inbox;
mod message;
pub mod race;
pub mod record;
pub mod report;
mod route;
pub mod run;
pub mod screen;
pub mod search;
mod skill;
pub mod title;
pub mod upgrade;

pub use environment::Environment;
pub use error::{About, Argument, CommandError, ErrorKind};
pub use message::*;
pub use route::{GroupId, Route, TaskId};
pub use skill::{Pin, ToolCall};
