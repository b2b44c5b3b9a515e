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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub path: PathBuf,
    variable: Option<String>,
    serves_read_only: bool,
    link_depth: u8,
    always_named: bool,
    used_by: Option<String>,
}

impl Cache {
    /// The caches of work in `directory`, each where its program would look.
    pub fn all(places: &Places, directory: &Path) -> Vec<Self> {
        let inside = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
        let near: Vec<PathBuf> = directory.ancestors().map(Path::to_owned).chain(inside).collect();
        let locate = |known: &Self| {
            let moved = known.variable.iter().flat_map(|variable| places.named_by(variable));
            let path = moved.chain(places.find(&known.path)).next()?;
            let mut cache = Self { path: real(&path), ..known.clone() };
            let is_absent = |name: &String| !near.iter().any(|folder| folder.join(name).exists());
            if cache.used_by.as_ref().is_some_and(is_absent) {
                cache.link_depth = 0;
                // npm warns of a variable that is only pnpm's.
                cache.variable.take_if(|_| cache.always_named);
            }
            Some(cache)
        };
        let target = cargo_target(places, directory).map(|path| Self {
            path: real(&path),
            variable: Some(CARGO_TARGET.into()),
            ..Self::default()
        });
        KNOWN.caches.iter().filter_map(locate).chain(target).collect()
    }

    /// The variable that commands need for it, with its value. Without a private layer, that is
    /// mostly a folder in `fresh`.
    pub fn setting(&self, has_layer: bool, fresh: &Path) -> Option<(&str, PathBuf)> {
        let variable = self.variable.as_deref()?;
        if has_layer || (self.serves_read_only && self.path.exists()) {
            return self.always_named.then(|| (variable, self.path.clone()));
        }
        Some((variable, fresh.join(variable)))
    }

    /// Warms its folder in `fresh` with links to what the user's holds.
    pub fn link_into(&self, fresh: &Path, expects_layer: bool) -> Result<()> {
        // A layer can fail, so the few links of a shallow cache are made in any case.
        let is_wanted = self.link_depth == 1 || (self.link_depth > 1 && !expects_layer);
        match self.variable.as_ref().filter(|_| is_wanted) {
            Some(variable) => Ok(link_entries(&self.path, &fresh.join(variable), self.link_depth)?),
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
