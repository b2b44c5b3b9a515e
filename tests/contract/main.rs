//! What a run promises, checked against each of the four real agent CLIs.

#[path = "../support/mod.rs"]
pub mod support;

mod scaffolding;
