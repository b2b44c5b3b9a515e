//! Which paths are closed, readable and writable.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Closed,
    Read,
    Write,
}

/// Each rule covers a real path and all below it, and the most specific counts. A path that no rule
/// covers can be read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Rules(BTreeMap<PathBuf, Access>);

/// JSON has no place for a path that is not UTF-8.
type Stored = Vec<(OsString, Access)>;

impl From<Stored> for Rules {
    fn from(stored: Stored) -> Self {
        Self(stored.into_iter().map(|(path, access)| (path.into(), access)).collect())
    }
}

impl From<Rules> for Stored {
    fn from(rules: Rules) -> Self {
        rules.0.into_iter().map(|(path, access)| (path.into(), access)).collect()
    }
}

impl Rules {
    /// A directory comes before what it holds.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.0.iter().map(|(path, access)| (path.as_path(), *access))
    }

    /// `path` is taken as it is, with no link followed.
    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|above| self.0.get(above)).copied().unwrap_or(Access::Read)
    }

    /// The rules for what lies inside `directory`.
    pub fn inside<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a Path, Access)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let later = self.0.range::<Path, _>((Excluded(directory), Unbounded));
        let inside = later.take_while(move |(path, _)| path.starts_with(directory));
        inside.map(|(path, access)| (path.as_path(), *access))
    }

    /// Sets the rule for a path that is already real.
    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.0.insert(path.into(), access);
    }

    /// Closes what `path` leads to, or would once it exists.
    pub fn close(&mut self, path: &Path) {
        // A history is often a link to /dev/null.
        let is_device = path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        if !is_device {
            self.set(real(path), Access::Closed);
        }
    }

    /// Gives at least `access` to what `path` leads to, if that exists, and keeps the links on the
    /// way to it in sight.
    pub fn open(&mut self, path: &Path, access: Access) {
        let Ok(target) = path.canonicalize() else { return };
        if self.access(&target) < access {
            self.set(target, access);
        }
        for link in path.ancestors().filter(|above| above.is_symlink()) {
            let Some((parent, name)) = link.parent().zip(link.file_name()) else { continue };
            let link = real(parent).join(name);
            if self.access(&link) == Access::Closed {
                self.set(link, Access::Read);
            }
        }
    }

    /// Takes writing away from what `path` leads to, and opens nothing.
    pub fn protect(&mut self, path: &Path) {
        let Ok(target) = path.canonicalize() else { return };
        if self.access(&target) == Access::Write {
            self.set(target, Access::Read);
        }
    }

    /// Gives a rule to each writable folder on the way to something that is not writable. It is then
    /// a mount, which cannot be renamed with that inside. A hole with no file in it is dropped,
    /// since Landlock would keep a command from reading what it makes beside one.
    pub fn pin_holes(&mut self) {
        let is_hole = |(path, access): &(&Path, Access)| {
            *access != Access::Write
                && path.parent().is_some_and(|it| self.access(it) == Access::Write)
        };
        let holes: Vec<PathBuf> =
            self.iter().filter(is_hole).map(|(path, _)| path.into()).collect();
        for hole in holes {
            if !hole.exists() {
                self.0.remove(&hole);
                continue;
            }
            for above in hole.ancestors().skip(1) {
                if self.access(above) != Access::Write {
                    break;
                }
                self.set(above, Access::Write);
            }
        }
    }

    /// Forgets the rules that close something inside `directory`.
    pub fn reopen_inside(&mut self, directory: &Path) {
        self.0.retain(|path, access| *access != Access::Closed || !path.starts_with(directory));
    }
}

/// `path` with the links resolved in as much of it as exists.
pub fn real(path: &Path) -> PathBuf {
    let resolve = |base: &Path| {
        let mut real = base.canonicalize().ok()?;
        real.extend(path.strip_prefix(base).ok()?);
        Some(real)
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.into())
}
