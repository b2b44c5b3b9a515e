//! The `[agents.NAME]` tables of `config.toml`.

use anyhow::{Result, ensure};
use serde::Deserialize;

/// One agent as the user declares it. A field left out keeps the built-in value.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub struct AgentSettings {
    pub title: Option<String>,
    pub command: Option<Vec<String>>,
    pub install: Option<String>,
    /// `shell`, `plain`, or the name of a CLI that has an adapter.
    pub wiring: Option<String>,
    pub acp: Option<Vec<String>>,
    pub featured: Option<bool>,
    /// False takes it out of the catalog, so that it is neither offered nor probed.
    pub enabled: Option<bool>,
}

/// Fails unless `wiring` is `plain` or that of a built-in agent.
pub(super) fn check_wiring(wiring: &str) -> Result<()> {
    let built_in = built_in_agents().into_iter().filter_map(|(_, settings)| settings.wiring);
    let known: Vec<_> = built_in.chain(["plain".into()]).collect();
    ensure!(
        known.iter().any(|name| name == wiring),
        "there is no wiring `{wiring}`; there are {}",
        known.join(", ")
    );
    Ok(())
}

/// The tables of `assets/agents.toml` with their names, in its order.
pub fn built_in_agents() -> Vec<(String, AgentSettings)> {
    #[derive(Deserialize)]
    struct File {
        agents: toml::Table,
    }
    let file: File = toml::from_str(include_str!("../../assets/agents.toml"))
        .expect("assets/agents.toml is TOML");
    let agents = file.agents.into_iter().map(|(name, table)| {
        (name, table.try_into().expect("assets/agents.toml holds agent settings"))
    });
    agents.collect()
}
