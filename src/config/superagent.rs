//! The `[super]` table. `assets/superagent/settings.toml` says what each field means.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use toml_edit::{DocumentMut, Item, Value};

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
    #[serde(deserialize_with = "choice")]
    pub permission: Permission,
    pub slots: NonZeroU32,
    pub minutes: NonZeroU32,
    pub turns: NonZeroU32,
    #[serde(deserialize_with = "amount")]
    pub dollars: f64,
    pub resumes: u32,
    pub idle_seconds: u32,
    #[serde(deserialize_with = "choice")]
    pub mode: Initiative,
    #[serde(deserialize_with = "people")]
    pub allow: Vec<String>,
    pub watch: Vec<String>,
    pub ignore: Vec<String>,
    pub stop_words: Vec<String>,
    pub rules: BTreeMap<String, String>,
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
    /// Each setting but the rules, with the comment above it in the defaults.
    pub fn help() -> Vec<(&'static str, String)> {
        let (mut found, mut comment) = (Vec::new(), Vec::new());
        for line in DEFAULTS.lines().take_while(|line| *line != "[super.rules]") {
            if let Some(words) = line.strip_prefix("# ") {
                comment.push(words);
            } else if let Some((key, _)) = line.split_once(" = ") {
                found.push((key, std::mem::take(&mut comment).join(" ")));
            }
        }
        found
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
        plain(&serde_json::to_value(self).unwrap_or_default()[key])
    }

    /// The reverse of [`Self::text`], by the type of the setting's default. It is checked.
    pub fn value(key: &str, text: &str) -> Result<Value> {
        let (mut defaults, text) = (DEFAULTS.parse::<DocumentMut>()?, text.trim());
        let value: Value = match defaults["super"].get(key).and_then(|item| item.as_value()) {
            Some(Value::Array(_)) => {
                text.split([',', '，']).map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            Some(Value::String(_)) => text.into(),
            Some(_) => text.to_lowercase().parse().unwrap_or_else(|_| text.into()),
            None => bail!("the Super-agent has no setting `{key}`"),
        };
        defaults["super"][key] = Item::Value(value.clone());
        let checked = toml::from_str::<BTreeMap<String, Self>>(&defaults.to_string());
        checked.map(|_| value).map_err(|error| anyhow!("{key}: {}", error.message()))
    }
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
