//! The coding agents: which there are, and how each CLI is started and understood.

pub mod catalog;
pub mod pane;
mod shell;
