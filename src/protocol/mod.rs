//! The types that cross a process boundary.

pub mod dial;
mod message;
pub mod record;
pub mod report;
pub mod run;
pub mod screen;

pub use message::*;
