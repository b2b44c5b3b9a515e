//! The user's settings.

mod agents;

pub use agents::{AgentSettings, WiringKind};
