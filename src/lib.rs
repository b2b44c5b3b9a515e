//! A terminal workbench for people who work with coding agents.
//!
//! `docs/architecture.md` maps the modules and says which may use which.
pub mod agent;
pub mod config;
pub mod protocol;
pub mod term;
