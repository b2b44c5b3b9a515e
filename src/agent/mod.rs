//! The coding agents: which there are, and how each CLI is started and understood.

pub mod catalog;
pub mod confine;
pub mod headless;
pub mod pane;
pub mod probe;
pub mod project;
pub mod shell;
