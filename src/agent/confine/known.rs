//! `assets/confinement.toml`: where other programs keep their keys, tools and caches.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::caches::Cache;
use super::keys::Keys;
use crate::pty::env::Env;

/// The folders in the home that a variable can move.
const XDG: [(&str, &str); 4] = [
    (".config", "XDG_CONFIG_HOME"),
    (".cache", "XDG_CACHE_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
];

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/confinement.toml")).expect("a built-in asset")
});

/// The asset says what each field means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub credentials: Vec<PathBuf>,
    pub settings: Vec<SettingsFile>,
    pub scripts: Vec<PathBuf>,
    pub toolchains: Vec<PathBuf>,
    pub caches: Vec<Cache>,
    pub temporary: Vec<String>,
    pub registries: Vec<String>,
    pub keys: Keys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFile {
    pub path: PathBuf,
    pub variable: Option<String>,
    #[serde(default)]
    pub includes: bool,
}

/// Resolves the asset's paths for one run.
pub struct Places<'a> {
    pub env: &'a Env,
    /// The run's own first.
    pub homes: Vec<PathBuf>,
}

impl<'a> Places<'a> {
    pub fn new(env: &'a Env, users_home: Option<&Path>) -> Self {
        let mut places = Self { env, homes: Vec::new() };
        places.homes.extend(places.named_by("HOME").into_iter().chain(users_home.map(Into::into)));
        // Accounts of services have `/`.
        places.homes.retain(|home| home.parent().is_some());
        places.homes.dedup();
        places
    }

    /// Every place that `listed` can mean, the one in use first.
    pub fn find(&self, listed: &Path) -> Vec<PathBuf> {
        let mut parts = listed.iter();
        let first = parts.next().unwrap_or_default().to_string_lossy();
        let rest = parts.as_path();
        let mut found = Vec::new();
        let mut add = |bases: &[PathBuf], rest: &Path| {
            // Collecting drops the final slash that joining an empty path leaves.
            found.extend(bases.iter().map(|base| base.join(rest).components().collect::<PathBuf>()))
        };
        if let Some(variable) = first.strip_prefix('$') {
            add(&self.named_by(variable), rest);
        } else if first == "~" {
            for (default, variable) in XDG {
                if let Ok(inner) = rest.strip_prefix(default) {
                    add(&self.named_by(variable), inner);
                }
            }
            add(&self.homes, rest);
        } else {
            let user = rustix::process::getuid().as_raw().to_string();
            add(&["/".into()], listed.to_string_lossy().replace("{uid}", &user).as_ref());
        }
        found
    }

    pub fn find_all(&self, listed: &[PathBuf]) -> Vec<PathBuf> {
        listed.iter().flat_map(|path| self.find(path)).collect()
    }

    /// The absolute paths in a variable, which may hold a list of them.
    pub fn named_by(&self, variable: &str) -> Vec<PathBuf> {
        let value = self.env.get(OsStr::new(variable));
        value.into_iter().flat_map(std::env::split_paths).filter(|it| it.is_absolute()).collect()
    }
}
