//! config.toml, and the themes beside it.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::agents::check_wiring;
use super::handoff::HandoffSettings;
use super::keys::{KeyName, Keys};
use super::source::{self, Source};
use super::status::StatusSettings;
use super::theme::{self, Theme};
use super::worktree::WorktreeSettings;
use super::{AgentSettings, FILE, THEMES};
use crate::command::Mode;
use crate::protocol::{Pin, Route};
use crate::term::{Key, KeyEvent};

pub const DEFAULTS: &str = concat!(
    include_str!("../../assets/config.toml"),
    include_str!("../../assets/worktree.toml"),
    include_str!("../../assets/superagent/settings.toml"),
    include_str!("../../assets/keys.toml")
);
pub(super) const MAX_HISTORY: usize = 1_000_000;

/// `assets/config.toml` says what each field means.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub prefix: KeyName,
    pub second_prefix: Option<KeyName>,
    pub theme: String,
    pub mode: Mode,
    pub mouse: bool,
    pub sidebar: bool,
    pub compact: bool,
    pub copy_keys: crate::term::CopyKeys,
    pub history_lines: usize,
    pub save_scrollback: bool,
    pub escape_ms: u16,
    pub repeat_ms: u16,
    pub quiet_seconds: u32,
    pub sleep_after_seconds: u32,
    pub clipboard_command: Vec<String>,
    pub default_route: Option<Route>,
    pub max_tasks: NonZeroUsize,
    pub writable_paths: Vec<PathBuf>,
    pub readable_paths: Vec<PathBuf>,
    pub closed_paths: Vec<PathBuf>,
    pub allowed_variables: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub stall_seconds: NonZeroU32,
    pub max_children: NonZeroUsize,
    pub superpowers: bool,
    pub share_panes: bool,
    pub agents_drive_panes: bool,
    pub mcp_in_panes: bool,
    pub tmux: bool,
    pub tmux_pane_base_index: u16,
    pub notify: Notify,
    pub status: StatusSettings,
    pub skills: BTreeMap<String, Pin>,
    pub prices: BTreeMap<String, super::Price>,
    pub handoff: HandoffSettings,
    pub worktree: WorktreeSettings,
    pub ssh: Ssh,
    pub agents: BTreeMap<String, AgentSettings>,
    #[serde(rename = "super")]
    pub superagent: super::SuperSettings,
    pub keys: Keys,
    #[serde(skip)]
    pub themes: Vec<Theme>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    pub terminal: TerminalNotice,
    pub command: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TerminalNotice {
    Osc9,
    Osc777,
    Bell,
    Off,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ssh {
    config_file: PathBuf,
}

impl Ssh {
    /// A relative path starts at `directory`, which holds config.toml.
    pub fn config_file(&self, directory: &Path) -> Option<PathBuf> {
        let file = Some(&self.config_file).filter(|file| !file.as_os_str().is_empty())?;
        let home = std::env::home_dir().zip(file.strip_prefix("~").ok());
        Some(home.map_or_else(|| directory.join(file), |(home, rest)| home.join(rest)))
    }
}

impl Config {
    pub fn defaults() -> Result<Self> {
        Self::parse(&Source { path: Path::new(FILE), text: "" }, theme::built_in()?)
    }

    pub fn load(directory: &Path) -> Result<Self> {
        let mut themes = theme::built_in()?;
        theme::add_own(&mut themes, &directory.join(THEMES))?;
        let path = directory.join(FILE);
        Self::parse(&Source { path: &path, text: &source::read(&path)? }, themes)
    }

    /// The settings that config.toml would give if it had this text.
    pub(super) fn with_text(&self, text: &str) -> Result<Self> {
        Self::parse(&Source { path: Path::new(FILE), text }, self.themes.clone())
    }

    fn parse(source: &Source, themes: Vec<Theme>) -> Result<Self> {
        let mut config = Self { themes, ..source.over(DEFAULTS)? };
        config.find_theme(&config.theme).map_err(|error| source.error_in("theme", error))?;
        if config.history_lines > MAX_HISTORY {
            return Err(source.error_in("history_lines", format!("the most is {MAX_HISTORY}")));
        }
        for (name, agent) in &config.agents {
            if let Some(wiring) = &agent.wiring {
                let key = format!("agents.{name}.wiring");
                check_wiring(wiring).map_err(|error| source.error_in(&key, error))?;
            }
        }
        let Keys { prefix, direct, copy } = &config.keys;
        // The defaults are checked by a test, which keeps that work out of every start.
        let is_default = |run: &String| DEFAULTS.contains(&format!("run = \"{run}\""));
        let tables = [("prefix", prefix), ("direct", direct), ("copy", copy)];
        let has_own_keys = source.has("keys");
        for (table, bindings) in tables.into_iter().filter(|_| has_own_keys) {
            for (name, binding) in bindings.iter().filter(|(_, it)| !it.run.iter().all(is_default))
            {
                let key = format!("keys.{table}.{}", name.written);
                binding.commands().map_err(|error| source.error_in(&key, error))?;
            }
        }
        // Pressed twice, a prefix goes to the pane, unless the user has bound that to something.
        let prefixes: Vec<Key> = config.prefixes().map(|name| name.key).collect();
        config.keys.prefix.remove_if(|name| {
            prefixes.contains(&name.key) && !source.has(&format!("keys.prefix.{}", name.written))
        });
        Ok(config)
    }

    fn prefixes(&self) -> impl Iterator<Item = &KeyName> {
        [&self.prefix].into_iter().chain(&self.second_prefix)
    }

    pub fn is_prefix(&self, event: &KeyEvent) -> bool {
        self.prefixes().any(|name| name.matches(event))
    }

    pub fn find_theme(&self, name: &str) -> Result<&Theme> {
        self.themes.iter().find(|theme| theme.is_called(name)).ok_or_else(|| {
            let names: Vec<_> = self.themes.iter().map(|theme| theme.name.as_str()).collect();
            anyhow!("there is no theme `{name}`; there are {}", names.join(", "))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::term::Rgb;

    fn load(text: &str) -> Result<Config> {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(FILE), text).unwrap();
        Config::load(home.path())
    }

    fn bound(config: &Config, key: &str) -> Option<(String, Option<String>)> {
        let binding = config.keys.prefix.get(&key.parse::<Key>().unwrap().into())?;
        Some((binding.run.join(" + "), binding.help.clone()))
    }

    #[test]
    fn every_default_key_runs_a_command() {
        for (name, binding) in Config::defaults().unwrap().keys.prefix.iter() {
            assert!(binding.commands().is_ok(), "{}", name.written);
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = "prefix = \"C-a\"\n\nmode = \"dark\"\n[notify]\ncommand = '''\na\nb'''\n";
        let windows = format!("\u{feff}{}", clean.replace("dark", "Dark").replace('\n', "\r\n"));
        assert_eq!(load(&windows).unwrap(), load(clean).unwrap());
        assert_eq!(load(clean).unwrap().notify.command, "a\nb");
    }

    #[test]
    fn keys_are_added_replaced_and_unbound() {
        let text =
            "[keys.prefix]\n'|' = 'pane new'\nx = ''\n'Ctrl+o' = 'keys'\nz = { run = 'keys' }";
        let config = load(text).unwrap();
        assert_eq!(bound(&config, "|"), Some(("pane new".into(), None)));
        assert_eq!(bound(&config, "x"), None);
        assert_eq!(bound(&config, "C-o"), Some(("keys".into(), None)));
        assert_eq!(bound(&config, "z"), Some(("keys".into(), None)));
        assert!(bound(&config, "c").is_some());
    }

    #[test]
    fn a_prefix_is_bound_only_if_the_user_has_bound_it() {
        assert_eq!(bound(&load("second_prefix = 'C-o'").unwrap(), "C-o"), None);
        let config = load("prefix = 'C-o'\nkeys.prefix.C-o = ['tab last', 'keys']").unwrap();
        assert_eq!(bound(&config, "C-o"), Some(("tab last + keys".into(), None)));
    }

    #[test]
    fn a_mistake_names_file_line_and_key() {
        for (text, start, cause) in [
            ("\nmouse = 3", "config.toml:2: mouse: ", "boolean"),
            ("\n\nmuose = true", "config.toml:3: muose: ", "unknown field"),
            ("\ntheme = mint", "config.toml:2: theme: ", "quoted"),
            ("\ntheme = \"mnit\"", "config.toml:2: theme: ", "mnit"),
            ("\nprefix = \"C-\"", "config.toml:2: prefix: ", "C-"),
            ("\nhistory_lines = 2000000", "config.toml:2: history_lines: ", "1000000"),
            ("\u{feff}\r\n[notify]\r\nterminal = 1", "config.toml:3: notify.terminal: ", ""),
            ("[keys.prefix]\nx = 'pane clsoe'", "config.toml:2: keys.prefix.x: ", "clsoe"),
            ("[keys.copy]\nx = ['keys', 'pane copy nxet']", "config.toml:2: keys.copy.x: ", "nxet"),
            ("[keys.direct]\n\nHyperx = 'keys'", "config.toml:3: keys.direct.Hyperx: ", "Hyperx"),
            ("[keys.prefix]\nx = { rnu = '' }", "config.toml:2: keys.prefix.x.rnu: ", "unknown"),
            (
                "[worktree.paths.x]\nkind = 'cash'",
                "config.toml:2: worktree.paths.x.kind: ",
                "cache",
            ),
            (
                "[worktree.paths.go]\nmarks = ['a']",
                "config.toml:2: worktree.paths.go.marks: ",
                "FILE",
            ),
            ("[worktree.paths.go]\nnames = ['[']", "config.toml:2: worktree.paths.go.names: ", "["),
            ("[agents.x]\nwiring = 'clod'", "config.toml:2: agents.x.wiring: ", "codex, claude"),
            (
                "[prices.m]\ninput = -1\noutput = 1",
                "config.toml:2: prices.m.input: ",
                "zero or more",
            ),
            ("mouse = true\nmouse = false", "config.toml:2: mouse: ", "duplicate"),
        ] {
            let error = load(text).unwrap_err().to_string();
            assert!(error.starts_with(start) && error.contains(cause), "{text:?}: {error}");
        }
    }

    #[test]
    fn a_users_theme_needs_only_what_it_changes() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(THEMES)).unwrap();
        fs::write(home.path().join("themes/sea.toml"), "[dark]\naccent = '#010203'").unwrap();
        let config = Config::load(home.path()).unwrap();
        let sea = config.find_theme("Sea").unwrap();
        assert_eq!((sea.title.as_str(), sea.dark.accent), ("sea", Rgb(1, 2, 3)));
        assert_eq!(sea.light, config.find_theme("graphite").unwrap().light);

        fs::write(home.path().join("themes/sea.toml"), "[dark]\naccent = 'blue'").unwrap();
        let error = Config::load(home.path()).unwrap_err().to_string();
        assert!(error.starts_with("sea.toml:2: dark.accent: "), "{error}");
    }
}
