//! A terminal workbench for people who work with coding agents.
//!
//! `docs/architecture.md` maps the modules and says which may use which.

// `cli::print` keeps escape sequences off the terminal, so nothing may print around it.
#![warn(clippy::print_stdout, clippy::print_stderr)]

pub mod agent;
mod calendar;
pub mod cli;
mod client;
mod command;
pub mod config;
mod daemon;
pub mod dial;
mod doctor;
mod git;
mod handoff;
mod history;
mod place;
pub mod protocol;
mod pty;
pub mod run;
mod skill;
pub mod ssh;
mod store;
pub mod superagent;
pub mod term;
mod worktree;

// These run on a session's loop, where nothing may block. `clippy.toml` lists what does.
#[deny(clippy::disallowed_methods)]
mod clients;
#[deny(clippy::disallowed_methods)]
mod group;
#[deny(clippy::disallowed_methods)]
mod inbox;
#[deny(clippy::disallowed_methods)]
mod panes;
#[deny(clippy::disallowed_methods)]
mod server;
#[deny(clippy::disallowed_methods)]
mod session;
#[deny(clippy::disallowed_methods)]
mod task;
#[deny(clippy::disallowed_methods)]
mod ui;
#[deny(clippy::disallowed_methods)]
mod workbench;
