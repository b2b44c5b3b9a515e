//! The provider and the model that a project chooses for Pi. A confined Pi reads no settings of a
//! project's, and any Pi distrusts a new worktree, so they go on its command line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::agent::headless::provider::{self, Choice, Project, ProjectSettings, Weight};
use crate::agent::headless::{OrEmpty, Site};

pub const FILE: &str = ".pi/settings.json";

const PROVIDER: &str = "defaultProvider";
const MODEL: &str = "defaultModel";
const SCOPE: &str = "enabledModels";

/// Adds the project's choice to the command of a new conversation, unless that has a model.
pub fn add_model(site: &mut Site) -> Result<()> {
    if site.command[1..].iter().any(|word| word.to_string_lossy().starts_with("--model")) {
        return Ok(());
    }
    let own = site.read_text(&site.real_home()?.join("settings.json"))?;
    let own = Files.choice_in(&own).unwrap_or_default();
    let chosen = provider::choose(site, &Files, &own)?;
    let text = |choice: &Choice, name| Some(choice.get(name)?.as_str()?.to_owned());
    match (text(&chosen, PROVIDER), text(&chosen, MODEL), chosen.get(SCOPE)) {
        (provider, Some(model), _) => {
            if let Some(provider) = provider.or(text(&own, PROVIDER)) {
                site.option("--provider", provider);
            }
            site.option("--model", model);
        }
        (Some(provider), None, _) if chosen.get(PROVIDER) != own.get(PROVIDER) => {
            site.option("--models", format!("{provider}/**"));
        }
        (_, None, Some(scope)) if !scope.list().is_empty() => {
            let patterns: Vec<_> = scope.list().iter().map(OrEmpty::text).collect();
            site.option("--models", patterns.join(","));
        }
        _ => {}
    }
    Ok(())
}

struct Files;

impl ProjectSettings for Files {
    fn files(&self, project: &Project) -> Vec<PathBuf> {
        project.root.iter().chain([&project.directory]).map(|level| level.join(FILE)).collect()
    }

    fn choice_in(&self, text: &str) -> Option<Choice> {
        let mut settings: Choice = serde_json::from_str(text).ok()?;
        settings.retain(|name, _| self.weight(name).is_some());
        Some(settings)
    }

    fn weight(&self, name: &str) -> Option<Weight> {
        match name {
            PROVIDER => Some(Weight::Provider),
            SCOPE => Some(Weight::Detail),
            MODEL => Some(Weight::Preference),
            _ => None,
        }
    }

    /// The nearest saved decision counts, and without one the user's default.
    fn is_trusted(&self, site: &Site, project: &Project) -> Result<bool> {
        let read = |name: &str| -> Result<Value> {
            Ok(serde_json::from_str(&site.read_text(&site.real_home()?.join(name))?)
                .unwrap_or_default())
        };
        let saved = read("trust.json")?;
        let mut levels = project.directory.ancestors().map(Path::to_string_lossy);
        let decision = levels.find_map(|level| saved[&*level].as_bool());
        Ok(decision.unwrap_or(read("settings.json")?["defaultProjectTrust"] == "always"))
    }
}
