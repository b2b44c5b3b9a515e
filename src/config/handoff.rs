//! The `[handoff]` and `[worktree]` tables.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HandoffSettings {
    pub check_returns: u8,
    pub check_seconds: NonZeroU32,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorktreeSettings {
    setup: String,
    copy: Vec<String>,
    projects: BTreeMap<PathBuf, Project>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    setup: Option<String>,
    copy: Option<Vec<String>>,
}

/// How a new worktree is readied.
pub struct Preparation {
    pub setup: Option<String>,
    pub copy: Vec<String>,
}

impl WorktreeSettings {
    /// By the innermost listed project that holds `directory`.
    pub fn preparation(&self, directory: &Path) -> Preparation {
        let real = |path: &Path| {
            let home = std::env::home_dir().zip(path.strip_prefix("~").ok());
            home.map_or_else(|| path.into(), |(home, rest)| home.join(rest)).canonicalize().ok()
        };
        let listed =
            self.projects.iter().filter_map(|(path, project)| Some((real(path)?, project)));
        let holders = listed.filter(|(path, _)| directory.starts_with(path));
        let project = holders.max_by_key(|(path, _)| path.as_os_str().len()).map(|(_, it)| it);
        let setup = project.and_then(|project| project.setup.as_ref()).unwrap_or(&self.setup);
        Preparation {
            setup: Some(setup.clone()).filter(|setup| !setup.trim().is_empty()),
            copy: project.and_then(|project| project.copy.as_ref()).unwrap_or(&self.copy).clone(),
        }
    }
}
