//! The built binary, driven as a user would: on a PTY, and from its command line.

#[path = "../support/mod.rs"]
pub mod support;

mod cli;
mod closing;
mod looks;
mod panes;
mod records;
mod sessions;
