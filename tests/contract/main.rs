//! What a run promises, checked against each of the four real agent CLIs.

#[path = "../support/mod.rs"]
pub mod support;

mod background;
mod confinement;
mod conversation;
mod failures;
mod file_tools;
mod forks;
mod harness;
mod logins;
mod long_work;
#[cfg(target_os = "linux")]
mod managed;
mod narrowing;
mod permissions;
mod providers;
mod scaffolding;
mod stand_ins;
mod unconfined_cli;
