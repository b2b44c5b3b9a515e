//! The user's caches, which confined builds read and cannot change.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::known::{KNOWN, Places};
use super::rules::real;
use crate::store::{MAX_FOREIGN_FILE, read_text_within};

/// The one cache that many programs share, some of which only read it.
const SHARED: &str = "XDG_CACHE_HOME";
const CARGO_TARGET: &str = "CARGO_TARGET_DIR";

/// `assets/confinement.toml` says what each field means.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub path: PathBuf,
    variable: Option<String>,
    #[serde(default)]
    serves_read_only: bool,
}

impl Cache {
    /// The caches of work in `directory`, each where its program would look.
    pub fn all(places: &Places, directory: &Path) -> Vec<Self> {
        let locate = |cache: &Self| {
            let moved = cache.variable.iter().flat_map(|variable| places.named_by(variable));
            let path = moved.chain(places.find(&cache.path)).next()?;
            Some(Self { path: real(&path), ..cache.clone() })
        };
        let target = cargo_target(places, directory).map(|path| Self {
            path: real(&path),
            variable: Some(CARGO_TARGET.into()),
            serves_read_only: false,
        });
        KNOWN.caches.iter().filter_map(locate).chain(target).collect()
    }

    /// For a cache that has no private layer: its variable, and the folder in `fresh` that takes
    /// its place. None if it is used as it is.
    pub fn replacement(&self, fresh: &Path) -> Option<(&str, PathBuf)> {
        let variable = self.variable.as_deref()?;
        if self.serves_read_only && self.path.exists() {
            return None;
        }
        Some((variable, fresh.join(variable)))
    }

    /// Makes the replacement of the shared cache, with links to what the user's holds.
    pub fn prepare_replacement(&self, fresh: &Path) -> Result<()> {
        if self.variable.as_deref() == Some(SHARED) {
            let folder = fresh.join(SHARED);
            fs::create_dir(&folder)?;
            for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
                symlink(entry.path(), folder.join(entry.file_name()))?;
            }
        }
        Ok(())
    }
}

/// Where Cargo builds, if the user has moved that.
fn cargo_target(places: &Places, directory: &Path) -> Option<PathBuf> {
    let configured = |folder: PathBuf| {
        let text = read_text_within(&folder.join("config.toml"), MAX_FOREIGN_FILE).ok()?;
        let config: toml::Table = text.parse().ok()?;
        Some(folder.parent()?.join(config.get("build")?.get("target-dir")?.as_str()?))
    };
    let mut folders = (directory.ancestors().map(|above| above.join(".cargo")))
        .chain(places.named_by("CARGO_HOME"))
        .chain(places.find("~/.cargo".as_ref()));
    let named = [CARGO_TARGET, "CARGO_BUILD_TARGET_DIR"].map(|name| places.named_by(name));
    named.concat().into_iter().next().or_else(|| folders.find_map(configured))
}
