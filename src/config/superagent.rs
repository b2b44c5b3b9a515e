//! The `[super]` table. `assets/superagent/settings.toml` says what each field means.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use toml_edit::{DocumentMut, Item, Value};

use super::{GithubSettings, LarkSettings};
use crate::command::SourceKind;
use crate::protocol::Route;
use crate::protocol::run::Permission;

const DEFAULTS: &str = include_str!("../../assets/superagent/settings.toml");

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SuperSettings {
    pub alone: bool,
    pub directory: PathBuf,
    pub proxy: String,
    #[serde(deserialize_with = "route")]
    pub router: Option<Route>,
    #[serde(deserialize_with = "route")]
    pub worker: Option<Route>,
    #[serde(deserialize_with = "route")]
    pub fallback: Option<Route>,
    #[serde(deserialize_with = "choice")]
    pub permission: Permission,
    pub slots: NonZeroU32,
    pub minutes: NonZeroU32,
    pub turns: NonZeroU32,
    #[serde(deserialize_with = "amount")]
    pub dollars: f64,
    pub tokens: NonZeroU64,
    pub keep_days: u32,
    pub resumes: u32,
    pub idle_seconds: u32,
    #[serde(deserialize_with = "choice")]
    pub mode: Initiative,
    #[serde(deserialize_with = "people")]
    pub allow: Vec<String>,
    pub watch: Vec<String>,
    pub ignore: Vec<String>,
    pub stop_words: Vec<String>,
    pub github: GithubSettings,
    pub lark: LarkSettings,
    pub rules: BTreeMap<String, String>,
    pub checks: BTreeMap<String, String>,
}

/// What becomes of work that nobody asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Initiative {
    Off,
    #[default]
    Observe,
    Auto,
}

impl fmt::Display for Initiative {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl SuperSettings {
    pub fn uses(&self, source: SourceKind) -> bool {
        match source {
            SourceKind::Github => !self.github.repositories.is_empty(),
            SourceKind::Lark => !self.lark.app_id.is_empty(),
        }
    }

    /// Each setting but the rules and the checks, with the comment above it in the defaults. A source's has a key
    /// such as `github.address`.
    pub fn help() -> Vec<(String, String)> {
        let (mut found, mut comment, mut table) = (Vec::new(), Vec::new(), String::new());
        for line in DEFAULTS.lines().take_while(|line| *line != "[super.rules]") {
            if let Some(words) = line.strip_prefix("# ") {
                comment.push(words);
            } else if let Some(name) = line.strip_prefix("[super.") {
                table = name.replace(']', ".");
            } else if let Some((key, _)) = line.split_once(" = ") {
                found.push((format!("{table}{key}"), std::mem::take(&mut comment).join(" ")));
            }
        }
        found
    }

    /// None unless the setting is a list.
    pub fn items(&self, key: &str) -> Option<Vec<String>> {
        serde_json::from_value(self.json(key)).ok()
    }

    fn json(&self, key: &str) -> serde_json::Value {
        let all = serde_json::to_value(self).unwrap_or_default();
        key.split('.').fold(&all, |table, name| &table[name]).clone()
    }

    /// As a person would type it: no quotes, and commas between the items of a list.
    pub fn text(&self, key: &str) -> String {
        fn plain(value: &serde_json::Value) -> String {
            match value {
                serde_json::Value::Null => String::new(),
                serde_json::Value::String(text) => text.clone(),
                serde_json::Value::Array(items) => {
                    items.iter().map(plain).collect::<Vec<_>>().join(", ")
                }
                other => other.to_string(),
            }
        }
        plain(&self.json(key))
    }

    /// The reverse of [`Self::text`], by the type of the setting's default. It is checked.
    pub fn value(key: &str, text: &str) -> Result<Value> {
        let (mut defaults, text) = (DEFAULTS.parse()?, text.trim());
        let value: Value = match place(&mut defaults, key)?.as_value() {
            Some(Value::Array(_)) => {
                text.split([',', '，']).map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            Some(Value::String(_)) => text.into(),
            _ => text.to_lowercase().parse().unwrap_or_else(|_| text.into()),
        };
        Self::checked(key, value)
    }

    pub fn checked(key: &str, value: Value) -> Result<Value> {
        let mut defaults = DEFAULTS.parse()?;
        *place(&mut defaults, key)? = Item::Value(value.clone());
        let checked = toml::from_str::<BTreeMap<String, Self>>(&defaults.to_string());
        checked.map(|_| value).map_err(|error| anyhow!("{key}: {}", error.message()))
    }
}

fn place<'a>(defaults: &'a mut DocumentMut, key: &str) -> Result<&'a mut Item> {
    let is_known = SuperSettings::help().iter().any(|(known, _)| known == key);
    ensure!(is_known, "the Super-agent has no setting `{key}`");
    Ok(key.split('.').fold(&mut defaults["super"], |table, name| &mut table[name]))
}

fn route<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Route>, D::Error> {
    let text = String::deserialize(input)?;
    (!text.trim().is_empty()).then(|| text.parse().map_err(Error::custom)).transpose()
}

fn choice<'de, D: Deserializer<'de>, T: clap::ValueEnum + fmt::Display>(
    input: D,
) -> Result<T, D::Error> {
    T::from_str(String::deserialize(input)?.trim(), true).map_err(|_| {
        let names: Vec<_> = T::value_variants().iter().map(T::to_string).collect();
        Error::custom(format!("choose one of {}", names.join(", ")))
    })
}

fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let amount = Some(f64::deserialize(input)?).filter(|it| it.is_finite() && *it > 0.0);
    amount.ok_or_else(|| Error::custom("it must be more than 0"))
}

fn people<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let people = Vec::<String>::deserialize(input)?;
    match people.iter().find(|person| !person.contains(':')) {
        Some(person) => Err(Error::custom(format!("write {person:?} as SOURCE:NAME"))),
        None => Ok(people),
    }
}
