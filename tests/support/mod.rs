//! What the test binaries share. Each declares `#[path = "../support/mod.rs"] pub mod support;`.

pub mod model;
pub mod sandbox;

pub use model::{Answer, Model, Request};
pub use sandbox::Sandbox;
