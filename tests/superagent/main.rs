//! The Super-agent: its engine on virtual time, and the built binary with stand-in and real agents.

#[path = "../support/mod.rs"]
pub mod support;

mod agents;
mod checks;
mod engine;
mod github;
mod harness;
mod kills;
pub mod lark;
mod old;
mod panel;
mod plans;
mod proxy;
mod released;
mod secrets;
mod simulated;
pub mod simulation;
mod socks;
mod switch;
mod work;
