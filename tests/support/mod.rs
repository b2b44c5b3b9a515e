//! What the test binaries share. Each declares `#[path = "../support/mod.rs"] pub mod support;`.

pub mod github;
pub mod hostile;
pub mod means;
pub mod model;
pub mod router;
pub mod sandbox;
pub mod screen;
pub mod sshd;
pub mod streaming;
pub mod system;
pub mod workbench;

pub use model::{Answer, Model, Request};
pub use sandbox::Sandbox;
pub use screen::{PREFIX, Screen};
pub use workbench::{
    BINARY, PROMPT, Workbench, eventually, is_running, process_state, signal, until,
};
