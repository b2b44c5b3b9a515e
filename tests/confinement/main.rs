//! What confinement stops and lets through, under each set of mechanisms. These tests need Linux
//! with user namespaces and Landlock, and fail without them.
#![cfg(target_os = "linux")]

#[path = "../superagent/harness.rs"]
pub mod harness;
#[path = "../support/mod.rs"]
pub mod support;

mod commands;
mod probes;
mod subjects;
mod trial;
