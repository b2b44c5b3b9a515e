//! Other machines: reaching them, and the tmux that keeps a pane's program alive there.
//!
//! [`Client::exec`] runs a script on a host and gives its bytes, through libssh2 (`native`) where
//! that can do all that the user's settings ask, and through the system's `ssh` otherwise. All the
//! rest is built on that. `docs/ssh.md` says what the user can rely on.

mod channel;
mod check;
mod client;
mod destination;
mod failure;
mod forward;
mod host;
mod hosts;
mod known;
mod lines;
mod link;
mod native;
pub mod pane;
mod peer;
mod question;
pub mod script;
mod settings;
mod system;
mod tmux;

pub use channel::{Channel, Input, Output, Transport};
pub use check::{Checked, Left};
pub use client::{Client, Options};
pub use destination::Destination;
pub use failure::{Cause, Failure};
pub use forward::Forward;
pub use hosts::configured_hosts;
pub use peer::{Exchange, Peer};
pub use question::{Asker, Question, Reply, askpass};
