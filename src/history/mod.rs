//! What the CLIs' own logs tell: past conversations, what was said in them, and what they used.
//! Everything here blocks.

pub mod conversations;
mod projects;
mod search;
mod tally;
pub mod transcript;
pub mod usage;

pub use projects::Projects;
pub use tally::{keep_usage_of_run, keep_usage_on_host};
