//! The settings of the user and of the project that a run gets: those that say how to reach which
//! model. `--restricted` ignores every settings file, and a worktree may lack the project's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::Claude;
use super::managed::Managed;
use super::pane::GRAMMAR;
use crate::agent::cli::Adapter;
use crate::agent::headless::provider::{self, Choice, Project, ProjectSettings, Weight};
use crate::agent::headless::{OrEmpty, Site, files, homes};
use crate::agent::pane::Arguments;

pub const SHARED: &str = ".claude/settings.json";
pub const LOCAL: &str = ".claude/settings.local.json";

/// Commands that Claude Code runs by itself, to get or to refresh a key.
const HELPERS: [&str; 4] =
    ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];

/// The first that matches counts. A `*` stands for any text, and names in capitals are variables.
const WEIGHTS: [(Weight, &str); 3] = [
    (
        Weight::Preference,
        "model effortLevel alwaysThinkingEnabled language ANTHROPIC_MODEL ANTHROPIC_*_MODEL",
    ),
    (
        Weight::Provider,
        "apiKeyHelper ANTHROPIC_*BASE_URL ANTHROPIC_*API_KEY \
         ANTHROPIC_AUTH_TOKEN ANTHROPIC_UNIX_SOCKET ANTHROPIC_PROFILE CLAUDE_CODE_OAUTH_TOKEN \
         CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY \
         CLAUDE_CODE_USE_MANTLE CLAUDE_CODE_USE_ANTHROPIC_* CLAUDE_CODE_USE_GATEWAY*",
    ),
    (
        Weight::Detail,
        "forceLogin* modelOverrides awsAuthRefresh awsCredentialExport gcpAuthRefresh ANTHROPIC_* \
         AWS_* AZURE_* GOOGLE_* GCLOUD_PROJECT CLOUDSDK_* CLOUD_ML_REGION VERTEX_REGION_* \
         CLAUDE_CODE_SKIP_*_AUTH CLAUDE_CODE_CLIENT_* CLAUDE_CODE_CERT_STORE \
         CLAUDE_CODE_API_KEY_HELPER_TTL_MS \
         CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC \
         CLAUDE_CODE_SUBAGENT_MODEL NODE_EXTRA_CA_CERTS HTTP_PROXY HTTPS_PROXY NO_PROXY",
    ),
];

/// Each cloud's variables, which a project's own application may use too, and the switches that make
/// them Claude Code's.
const CLOUDS: [(&str, &str); 3] = [
    ("AWS_*", "CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_MANTLE CLAUDE_CODE_USE_ANTHROPIC_AWS"),
    ("AZURE_*", "CLAUDE_CODE_USE_FOUNDRY"),
    (
        "GOOGLE_* GCLOUD_PROJECT CLOUDSDK_*",
        "CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    ),
];

/// What a run's settings are made from.
pub struct Settings {
    /// The user's `settings.json`.
    user: Value,
    /// What the agent's command has as `--settings`, which ours takes the place of.
    given: Value,
    project: Choice,
}

impl Settings {
    pub fn read(site: &Site) -> Result<Self> {
        let user = parse(site, &site.real_home()?.join("settings.json"))?;
        let arguments = Arguments::parse(&GRAMMAR, &site.spec.agent.command[1..]);
        let mut files = Files::new(site)?;
        let given = match arguments.last("--settings") {
            Some(text) if text.trim_start().starts_with('{') => {
                serde_json::from_str(text).context("the agent's --settings")?
            }
            Some(path) if path.starts_with('/') => parse(site, path.as_ref())?,
            relative => {
                files.given = relative.map(Into::into);
                json!({})
            }
        };
        let inherited = site.spec.env.iter().filter_map(|(name, value)| {
            Some((name.to_str()?.to_owned(), Value::from(value.to_str()?)))
        });
        let own = inherited.chain(choice_of(&user)).chain(choice_of(&given)).collect();
        files.above = choice_of(&given);
        files.above.extend(Managed::of_run(site).variables);
        let project = provider::choose(site, &files, &own)?;
        Ok(Self { user, given, project })
    }

    /// For `--restricted`. Keys stay out of files and arguments by going through the environment.
    pub fn restricted(mut self, site: &mut Site) -> Result<Value> {
        hold_files(site, &mut self.project)?;
        let choice = choice_of(&self.user).into_iter().chain(self.project);
        let (chosen, kept): (Map<_, _>, _) =
            choice.chain(choice_of(&self.given)).partition(|(name, _)| is_variable(name));
        for (name, value) in variables(&self.user).chain(variables(&self.given)).chain(chosen) {
            if name != "TMPDIR" && !(site.spec.withholds)(&name, value.text()) {
                site.set(&name, value.text());
            }
        }
        let mut settings = Value::Object(kept);
        let denied = [&self.user, &self.given].map(|it| it["permissions"]["deny"].list()).concat();
        settings["permissions"] = json!({"deny": denied});
        Ok(settings)
    }

    /// For `full`, what must outrank the files that Claude Code then reads by itself. None if they
    /// are right as they are.
    pub fn overrides(self, site: &Site) -> Result<Option<Value>> {
        let here = Files::new(site)?.files(&Project::of_run(site));
        let mut layers = vec![self.user, self.given.clone()];
        layers.extend(here.iter().filter_map(|file| parse(site, file).ok()));
        let withheld = layers.iter().flat_map(variables);
        let withheld = withheld.filter(|(name, value)| (site.spec.withholds)(name, value.text()));
        let mut overrides = self.project;
        let given = choice_of(&self.given);
        overrides.retain(|name, _| !given.contains_key(name));
        // A variable can be emptied, but not removed.
        overrides.extend(withheld.map(|(name, _)| (name, "".into())));
        if overrides.is_empty() {
            return Ok(None);
        }
        let mut settings = self.given;
        if !settings["env"].is_object() {
            settings["env"] = json!({});
        }
        for (name, value) in overrides {
            let table = if is_variable(&name) { &mut settings["env"] } else { &mut settings };
            table[name] = value;
        }
        Ok(Some(settings))
    }
}

/// Where Claude Code looks for a project's settings.
struct Files {
    /// The user's own settings are no project's, also where the home directory is a repository.
    user_folders: Vec<PathBuf>,
    /// A relative `--settings` in the agent's command.
    given: Option<PathBuf>,
    /// The choice that outranks a project's.
    above: Choice,
}

impl Files {
    fn new(site: &Site) -> Result<Self> {
        Ok(Self { user_folders: user_folders(site)?, given: None, above: Choice::new() })
    }
}

impl ProjectSettings for Files {
    /// It reads the local file of the main checkout from every folder and worktree.
    fn files(&self, Project { directory, root, main }: &Project) -> Vec<PathBuf> {
        let shared = root.iter().chain([directory]).map(|level| level.join(SHARED));
        let local = [directory].into_iter().chain(root).chain(main).map(|level| level.join(LOCAL));
        let given = self.given.iter().map(|file| directory.join(file));
        let is_users = |file: &PathBuf| self.user_folders.iter().any(|it| file.starts_with(it));
        shared.chain(local).chain(given).filter(|file| !is_users(file)).collect()
    }

    fn choice_in(&self, text: &str) -> Option<Choice> {
        Some(choice_of(&serde_json::from_str(text).ok()?))
    }

    fn weight(&self, name: &str) -> Option<Weight> {
        weight(name)
    }

    fn applies(&self, name: &str, merged: &Choice) -> bool {
        let is_on =
            |switch| self.above.get(switch).or(merged.get(switch)).is_some_and(provider::is_on);
        let cloud = CLOUDS.iter().find(|(variables, _)| is_among(name, variables));
        cloud.is_none_or(|(_, switches)| switches.split_whitespace().any(is_on))
    }

    /// Trust in a folder reaches down to those below it, but not into a repository.
    fn is_trusted(&self, site: &Site, project: &Project) -> Result<bool> {
        let record = homes::path_in(&site.spec.env, Claude.profile().home_variable, "");
        let record = files::read_text(&record.context("HOME is not set")?.join(".claude.json"))?;
        let record: Value = serde_json::from_str(&record).unwrap_or_default();
        let top = project.root.as_deref().unwrap_or("/".as_ref());
        let levels = project.directory.ancestors().filter(|level| level.starts_with(top));
        let mut names = levels.chain(project.main.as_deref()).map(Path::to_string_lossy);
        Ok(names.any(|name| record["projects"][&*name]["hasTrustDialogAccepted"] == true))
    }
}

fn user_folders(site: &Site) -> Result<Vec<PathBuf>> {
    let home = site.spec.env.get(OsStr::new("HOME"));
    let usual = home.map(|home| Path::new(home).join(Claude.profile().default_home));
    let folders = usual.into_iter().chain([site.real_home()?]);
    Ok(folders.map(|folder| folder.canonicalize().unwrap_or(folder)).collect())
}

/// Keeps the project's helpers, which run unconfined, from using what a run has written. They start
/// in the user's checkout if they name a file there, and else in no project.
fn hold_files(site: &Site, choice: &mut Choice) -> Result<()> {
    let Some(Project { directory, .. }) = Project::of_user(site) else { return Ok(()) };
    let find = |word: &str| {
        let word = word.replace("$CLAUDE_PROJECT_DIR", ".").replace("$HOME", "~");
        Some(directory.join(homes::expand(&site.spec.env, word.as_ref())?))
            .filter(|it| it.is_file())
    };
    for (name, value) in choice {
        if HELPERS.contains(&name.as_str()) {
            let words = shlex::split(value.text()).unwrap_or_default();
            let used: Vec<_> = words.iter().filter_map(|word| find(word)).collect();
            used.iter().try_for_each(|file| provider::ensure_unwritten(site, file, name))?;
            let is_in_project = used.iter().any(|file| file.starts_with(&directory));
            let start = if is_in_project { directory.to_string_lossy() } else { "/".into() };
            let start = shlex::try_quote(&start)?;
            let helper = value.text();
            *value =
                format!(r#"cd {start} || exit; export CLAUDE_PROJECT_DIR="$PWD"; {helper}"#).into();
        } else if let Some(file) =
            find(value.text()).filter(|_| is_variable(name) && weight(name) == Some(Weight::Detail))
        {
            provider::ensure_unwritten(site, &file, name)?;
            *value = file.to_string_lossy().into();
        }
    }
    Ok(())
}

fn parse(site: &Site, path: &Path) -> Result<Value> {
    let text = site.read_text(path)?;
    let text = if text.trim().is_empty() { "{}" } else { &text };
    Ok(Value::Object(serde_json::from_str(text).with_context(|| path.display().to_string())?))
}

/// The variables in `settings`, each with its value as a string.
fn variables(settings: &Value) -> impl Iterator<Item = (String, Value)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let all = settings["env"].as_object().into_iter().flatten();
    all.map(move |(name, value)| (name.clone(), text(value).into()))
}

fn choice_of(settings: &Value) -> Choice {
    let keys = settings.as_object().cloned().into_iter().flatten();
    let keys = keys.filter(|(name, _)| !is_variable(name));
    let all = keys.chain(variables(settings).filter(|(name, _)| is_variable(name)));
    all.filter(|(name, _)| weight(name).is_some()).collect()
}

fn is_variable(name: &str) -> bool {
    name.contains('_') || !name.starts_with(char::is_lowercase)
}

fn weight(name: &str) -> Option<Weight> {
    WEIGHTS.iter().find(|(_, patterns)| is_among(name, patterns)).map(|(weight, _)| *weight)
}

fn is_among(name: &str, patterns: &str) -> bool {
    patterns.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clouds_variables_apply_only_when_that_cloud_is_on() {
        let names = ["AWS_REGION", "AZURE_TENANT_ID", "CLOUDSDK_CONFIG", "HTTPS_PROXY"];
        let applying = |above: Value, merged: Value| {
            let [above, merged] = [above, merged].map(|env| choice_of(&json!({"env": env})));
            let files = Files { user_folders: Vec::new(), given: None, above };
            Vec::from_iter(names.into_iter().filter(|name| files.applies(name, &merged)))
        };
        let bedrock = |value| json!({"CLAUDE_CODE_USE_BEDROCK": value});
        assert_eq!(applying(json!({}), bedrock("0")), ["HTTPS_PROXY"]);
        assert_eq!(applying(json!({}), bedrock("1")), ["AWS_REGION", "HTTPS_PROXY"]);
        assert_eq!(applying(bedrock("1"), bedrock("0")), ["AWS_REGION", "HTTPS_PROXY"]);
        let vertex = json!({"CLAUDE_CODE_USE_VERTEX": true});
        assert_eq!(applying(json!({}), vertex), ["CLOUDSDK_CONFIG", "HTTPS_PROXY"]);
    }
}
