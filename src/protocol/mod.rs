//! The types that cross a process boundary.

pub mod dial;
mod environment;
pub mod forms;
pub mod handoff;
mod message;
pub mod record;
pub mod report;
mod route;
pub mod run;
pub mod screen;
mod skill;
pub mod upgrade;

pub use environment::Environment;
pub use message::*;
pub use route::{GroupId, Route, RunId};
pub use skill::{Pin, ToolCall};
