//! The `[agents.NAME]` tables of `config.toml`.

use serde::Deserialize;

/// One agent as the user declares it. A field left out keeps the built-in value.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub struct AgentSettings {
    pub title: Option<String>,
    pub command: Option<Vec<String>>,
    pub install: Option<String>,
    pub wiring: Option<WiringKind>,
    pub acp: Option<Vec<String>>,
    pub featured: Option<bool>,
}

/// Which CLI an agent's command behaves as, and so how we learn its state and resume it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum WiringKind {
    Shell,
    Claude,
    Codex,
    Kimi,
    Pi,
    /// Run as it is. Its state is known only if it sends OSC 7501.
    Plain,
}
