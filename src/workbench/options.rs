//! tmux's options: those that programs have set, and what the others amount to here.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Tab, TabId, Workbench};
use crate::config::Config;
use crate::protocol::PaneId;
use crate::term::CopyKeys;

const MAX_OPTIONS: usize = 10_000;
const MAX_BYTES: usize = 64 << 10;

/// The options that are the same in every session.
const FIXED: [(&str, &str); 17] = [
    ("aggressive-resize", "on"),
    ("allow-passthrough", "off"),
    ("allow-rename", "off"),
    ("base-index", "1"),
    ("default-terminal", "xterm-256color"),
    ("detach-on-destroy", "on"),
    ("extended-keys", "on"),
    ("extended-keys-format", "csi-u"),
    ("focus-events", "on"),
    ("main-pane-height", "62%"),
    ("main-pane-width", "62%"),
    ("pane-border-status", "top"),
    ("remain-on-exit", "failed"),
    ("renumber-windows", "on"),
    ("set-clipboard", "on"),
    ("status", "on"),
    ("status-position", "bottom"),
];

/// What an option is set on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Holder {
    Global,
    Session,
    Tab(TabId),
    Pane(PaneId),
}

/// The options that programs have set. They last as long as the server.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Options(Vec<(Holder, BTreeMap<String, String>)>);

impl Options {
    pub fn of(&self, holder: Holder) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(move |(own, _)| *own == holder).flat_map(|(_, options)| options)
    }

    pub fn get(&self, holder: Holder, name: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| *own == holder)?.1.get(name).map(String::as_str)
    }

    /// With no value, removes it.
    pub fn set(&mut self, holder: Holder, name: &str, value: Option<String>) -> Result<()> {
        let count: usize = self.0.iter().map(|(_, options)| options.len()).sum();
        let index = self.0.iter().position(|(own, _)| *own == holder).unwrap_or_else(|| {
            self.0.push((holder, BTreeMap::new()));
            self.0.len() - 1
        });
        let options = &mut self.0[index].1;
        let Some(value) = value else {
            options.remove(name);
            return Ok(());
        };
        ensure!(name.len() + value.len() <= MAX_BYTES, "an option holds at most {MAX_BYTES} bytes");
        ensure!(count < MAX_OPTIONS || options.contains_key(name), "too many options are set");
        options.insert(name.into(), value);
        Ok(())
    }

    pub(super) fn forget_closed(&mut self, tabs: &[Tab]) {
        let is_open = |id| tabs.iter().any(|tab| tab.id == id);
        self.0.retain(|(holder, _)| !matches!(*holder, Holder::Tab(id) if !is_open(id)));
    }

    pub(super) fn forget(&mut self, holder: Holder) {
        self.0.retain(|(own, _)| *own != holder);
    }

    /// An option's line, as `show-options` prints it.
    pub fn line(name: &str, value: &str, is_value_only: bool) -> String {
        if is_value_only {
            return format!("{value}\n");
        }
        let quote = match value {
            _ if value.contains([' ', '#', '\'', ';', '$', '{', '}', '%']) => "\"",
            _ if value.is_empty() || value.contains('"') => "'",
            _ => "",
        };
        let escaped = value.char_indices().map(|(index, letter)| match letter {
            '\n' => "\\n".into(),
            '\t' => "\\t".into(),
            '\\' => "\\\\".into(),
            '"' | '$' if quote == "\"" => format!("\\{letter}"),
            '~' if index == 0 => "\\~".into(),
            _ if letter.is_ascii_control() => format!("\\{:03o}", u32::from(letter)),
            _ => letter.to_string(),
        });
        format!("{name} {quote}{}{quote}\n", escaped.collect::<String>())
    }

    /// What tmux's options are here, unless one has been set.
    pub fn standard(config: &Config) -> BTreeMap<&'static str, String> {
        let mut options = BTreeMap::from(FIXED.map(|(name, value)| (name, value.to_owned())));
        let keys = if config.copy_keys == CopyKeys::Emacs { "emacs" } else { "vi" };
        options.extend([
            ("automatic-rename", "on".into()),
            ("default-command", String::new()),
            ("default-shell", std::env::var("SHELL").unwrap_or("/bin/sh".into())),
            ("escape-time", config.escape_ms.to_string()),
            ("history-limit", config.history_lines.to_string()),
            ("mode-keys", keys.into()),
            ("mouse", if config.mouse { "on" } else { "off" }.into()),
            ("pane-base-index", config.tmux_pane_base_index.to_string()),
            ("prefix", config.prefix.key.to_string()),
            ("repeat-time", config.repeat_ms.to_string()),
            ("synchronize-panes", "off".into()),
        ]);
        options
    }
}

impl Workbench {
    /// An option as it has been set for a pane, or else for what holds the pane.
    pub fn option(&self, pane: PaneId, name: &str) -> Option<&str> {
        let tab = self.tab_of(pane).map(|tab| Holder::Tab(tab.id));
        let holders = [Some(Holder::Pane(pane)), tab, Some(Holder::Session), Some(Holder::Global)];
        holders.into_iter().flatten().find_map(|holder| self.options.get(holder, name))
    }
}
