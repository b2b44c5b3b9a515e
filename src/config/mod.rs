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

use std::collections::BTreeMap;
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

/// The entry of a table by project whose path is the innermost that holds `directory`. This blocks.
pub fn innermost_project<'a, T>(
    table: &'a BTreeMap<impl AsRef<Path>, T>,
    directory: &Path,
) -> Option<&'a T> {
    let real = |path: &Path| expand_home(path, Path::new(".")).canonicalize().ok();
    let listed = table.iter().filter_map(|(path, entry)| Some((real(path.as_ref())?, entry)));
    let holders = listed.filter(|(path, _)| directory.starts_with(path));
    holders.max_by_key(|(path, _)| path.as_os_str().len()).map(|(_, entry)| entry)
}
