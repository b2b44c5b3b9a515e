//! The coding agents: which there are, and how each CLI is started and understood.

pub mod catalog;
pub mod cli;
pub mod confine;
pub mod environment;
pub mod headless;
pub mod log;
pub mod pane;
pub mod probe;
pub mod project;
pub mod reach;
pub mod shell;
