//! The user's settings, keys and themes.

mod agents;
pub mod edit;
mod handoff;
mod keys;
mod settings;
mod source;
mod theme;
mod watch;

pub use agents::{AgentSettings, WiringKind};
pub use keys::{Binding, Bindings};
pub use settings::{Config, TerminalNotice};
pub use theme::{Colors, Theme};
pub use watch::watch;

pub const FILE: &str = "config.toml";
const THEMES: &str = "themes";
