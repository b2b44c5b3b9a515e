//! The user's settings, keys and themes.

mod agents;
pub mod edit;
mod handoff;
pub mod import;
mod keys;
mod prices;
mod settings;
mod source;
mod sources;
mod status;
mod superagent;
mod theme;
mod watch;
mod worktree;

use std::path::{Path, PathBuf};

pub use agents::{AgentSettings, built_in_agents};
pub use keys::{Binding, Bindings, ProgramName};
pub use prices::Price;
pub use settings::{Config, DEFAULTS, TerminalNotice};
pub use sources::{GithubSettings, LarkSettings};
pub use status::styled_parts;
pub use superagent::{Initiative, SuperSettings};
pub use theme::{Colors, Theme};
pub use watch::watch;
pub use worktree::{PathKind, PathRule, PathRules, Preparation, Sharing};

pub const FILE: &str = "config.toml";
const THEMES: &str = "themes";

/// A path as the user wrote it: from the home directory after `~`, and otherwise from `base`.
pub fn expand_home(path: &Path, base: &Path) -> PathBuf {
    let home = std::env::home_dir().zip(path.strip_prefix("~").ok());
    home.map_or_else(|| base.join(path), |(home, rest)| home.join(rest))
}
