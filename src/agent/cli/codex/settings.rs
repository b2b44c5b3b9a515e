//! What a run must know of Codex's config beyond the user's own file: where the system keeps the
//! login, and the project's model. Codex lets no project choose a provider.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::agent::headless::Site;
use crate::agent::headless::provider::{self, Choice, Project, ProjectSettings, Weight};

/// Of the files of the system, these two outrank the user's, and the last does not.
pub const REQUIREMENTS: &str = "/etc/codex/requirements.toml";
pub const MANAGED: &str = "/etc/codex/managed_config.toml";
pub const SYSTEM: &str = "/etc/codex/config.toml";

const PREFERENCES: [&str; 3] = ["model", "model_reasoning_effort", "service_tier"];

/// Whether the login of `home` is in the keyring, which files it under that path. No other home can
/// use it then.
pub fn keeps_login_in_keyring(
    home: &Path,
    read: impl Fn(&Path) -> Option<toml::Table>,
    exists: impl Fn(&Path) -> bool,
) -> bool {
    let layers = [REQUIREMENTS.into(), MANAGED.into(), home.join("config.toml"), SYSTEM.into()];
    let store = layers.iter().find_map(|file| read(file)?.remove("cli_auth_credentials_store"));
    match store.as_ref().and_then(toml::Value::as_str) {
        Some("keyring") => true,
        Some("auto") => !exists(&home.join("auth.json")),
        _ => false,
    }
}

/// The project's choice of a model, unless the agent's command makes one.
pub fn project_model(site: &Site) -> Result<Choice> {
    let names_model = |word: &String| word == "-m" || word.contains("model");
    if site.spec.agent.command[1..].iter().any(names_model) {
        return Ok(Choice::new());
    }
    provider::choose(site, &Files, &Choice::new())
}

struct Files;

impl ProjectSettings for Files {
    fn files(&self, project: &Project) -> Vec<PathBuf> {
        let mut files: Vec<_> = project.levels().map(|it| it.join(".codex/config.toml")).collect();
        files.reverse();
        files
    }

    fn choice_in(&self, text: &str) -> Option<Choice> {
        let settings = text.parse::<toml::Table>().ok()?.into_iter();
        let kept = settings.filter(|(name, _)| self.weight(name).is_some());
        Some(kept.map(|(name, value)| (name, json!(value))).collect())
    }

    fn weight(&self, name: &str) -> Option<Weight> {
        PREFERENCES.contains(&name).then_some(Weight::Preference)
    }

    fn is_trusted(&self, site: &Site, project: &Project) -> Result<bool> {
        let config = json!(site.read_toml(&site.real_home()?.join("config.toml"))?);
        let mut folders =
            [&project.directory].into_iter().chain(&project.root).chain(&project.main);
        let level = folders
            .find_map(|it| config["projects"][&*it.to_string_lossy()]["trust_level"].as_str());
        Ok(level == Some("trusted"))
    }
}
