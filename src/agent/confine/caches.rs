//! The user's caches, which confined builds read and cannot change.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::known::{KNOWN, Places};
use super::rules::real;
use crate::store::{MAX_FOREIGN_FILE, read_text_within};

const CARGO_TARGET: &str = "CARGO_TARGET_DIR";

/// `assets/confinement.toml` says what each field means.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    pub path: PathBuf,
    variable: Option<String>,
    #[serde(default)]
    serves_read_only: bool,
    #[serde(default)]
    link_depth: u8,
    link_for: Option<String>,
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
            link_depth: 0,
            link_for: None,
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

    /// Whether projects of every kind use it.
    pub fn is_shared(&self) -> bool {
        self.link_for.is_none()
    }

    /// Warms the replacement for work in `directory` with links to what the user's cache holds.
    pub fn link_into(&self, fresh: &Path, directory: &Path) -> Result<()> {
        let inside = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
        let mut near = directory.ancestors().map(Path::to_owned).chain(inside);
        let is_used =
            self.link_for.as_ref().is_none_or(|name| near.any(|it| it.join(name).exists()));
        match self.replacement(fresh).filter(|_| self.link_depth > 0 && is_used) {
            Some((_, folder)) => Ok(link_entries(&self.path, &folder, self.link_depth)?),
            None => Ok(()),
        }
    }
}

/// Repeats the folders of `from` in `to`, with links in their place at `depth`. Files above that
/// are the cache's own bookkeeping.
fn link_entries(from: &Path, to: &Path, depth: u8) -> std::io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let copy = to.join(entry.file_name());
        if depth == 1 {
            symlink(entry.path(), copy)?;
        } else if entry.file_type()?.is_dir() {
            link_entries(&entry.path(), &copy, depth - 1)?;
        }
    }
    Ok(())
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
