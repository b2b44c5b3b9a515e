//! What an organisation's files forbid before Claude Code has started: options that would make it
//! exit at once, and our hooks. [`super::vetting`] has the rest, which Claude Code itself tells.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::agent::headless::{Site, files};
use crate::store::{MAX_FOREIGN_FILE, read_within};

const FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];
/// In Claude Code's own directory, its copy of what the organisation's server has sent.
const SERVED: &str = "remote-settings.json";
/// From a device profile on macOS.
const PROFILE: &str = "/Library/Managed Preferences/com.anthropic.claudecode.plist";

#[derive(Default)]
pub struct Managed {
    /// The names in `managed-mcp.json`. Where that exists, no other server may be added.
    pub servers: Option<Vec<String>>,
    /// Whether `--mcp-config` and `--plugin-dir` are forbidden.
    pub forbids_sideloading: bool,
    pub forbids_hooks: bool,
    /// What its files have in `env`.
    pub variables: Map<String, Value>,
}

impl Managed {
    /// On this machine, where `home` is Claude Code's own directory. This blocks.
    pub fn here(home: Option<&Path>) -> Self {
        let read = |path: &Path| {
            let bytes = path.exists().then(|| read_within(path, MAX_FOREIGN_FILE))?;
            Some(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
        };
        Self::read(home, read, |folder| files::entries(folder).collect())
    }

    /// On the machine of a run.
    pub fn of_run(site: &Site) -> Self {
        let home = site.real_home().ok();
        let Some(survey) = &site.survey else { return Self::here(home.as_deref()) };
        let list = |folder: &Path| {
            survey.files.keys().filter(|file| file.parent() == Some(folder)).cloned().collect()
        };
        Self::read(home.as_deref(), |path| survey.files.get(path).cloned(), list)
    }

    fn read(
        home: Option<&Path>,
        read: impl Fn(&Path) -> Option<String>,
        list: impl Fn(&Path) -> Vec<PathBuf>,
    ) -> Self {
        let json = |path: &Path| -> Option<Value> {
            let text = read(path)?;
            Some(serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default())
        };
        let folders = FOLDERS.map(Path::new);
        let servers = folders.iter().find_map(|folder| json(&folder.join("managed-mcp.json")));
        let names = |file: Value| {
            file["mcpServers"].as_object().into_iter().flatten().map(|it| it.0.clone()).collect()
        };

        let mut paths = Vec::new();
        for folder in folders {
            let mut parts = list(&folder.join("managed-settings.d"));
            parts.retain(|part| part.extension() == Some("json".as_ref()));
            parts.sort();
            paths.push(folder.join("managed-settings.json"));
            paths.extend(parts);
        }
        paths.extend(home.map(|home| home.join(SERVED)));
        let layers: Vec<_> = paths.iter().filter_map(|path| json(path)).collect();
        // A profile is mostly binary, and names a switch only to turn it on.
        let profile = read(PROFILE.as_ref()).unwrap_or_default();
        let is_on = |name: &str| {
            let last = layers.iter().rev().find_map(|layer| layer[name].as_bool());
            last == Some(true) || profile.contains(name)
        };
        let variables = layers.iter().filter_map(|layer| layer["env"].as_object().cloned());
        Self {
            variables: variables.flatten().collect(),
            servers: servers.map(names),
            forbids_sideloading: is_on("disableSideloadFlags"),
            forbids_hooks: is_on("allowManagedHooksOnly") || is_on("disableAllHooks"),
        }
    }

    /// What forbids `--mcp-config`, if anything does.
    pub fn ban_on_servers(&self) -> Option<&'static str> {
        let file = self.servers.as_ref().map(|_| "managed-mcp.json");
        file.or(self.forbids_sideloading.then_some("disableSideloadFlags"))
    }

    /// Keeps all but our own MCP servers from starting: adds to `settings`, or gives the option for
    /// it. Any user may turn the organisation's servers off, but only by name.
    pub fn shut_out_servers(&self, settings: &mut Value) -> Option<&'static str> {
        let Some(names) = &self.servers else { return Some("--strict-mcp-config") };
        settings["deniedMcpServers"] =
            names.iter().map(|name| json!({"serverName": name})).collect();
        None
    }
}
