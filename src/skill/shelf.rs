//! The skills that can be used in a directory: ours, the user's and the project's.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use super::{OTHER, Skill};
use crate::agent::cli;
use crate::agent::headless::{Env, homes};
use crate::git;

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../assets/skills/", $name, "/SKILL.md")))),*]
    };
}

const BUILT_IN: [(&str, &str); 15] = built_in![
    "brainstorming",
    "diagnosing-superpowers",
    "dispatching-parallel-agents",
    "executing-plans",
    "finishing-a-development-branch",
    "receiving-code-review",
    "requesting-code-review",
    "subagent-driven-development",
    "systematic-debugging",
    "test-driven-development",
    "using-git-worktrees",
    "using-superpowers",
    "verification-before-completion",
    "writing-plans",
    "writing-skills",
];

const FILE: &str = "SKILL.md";
/// The folder that all agents share, in the home and in a project.
const SHARED: &str = ".agents";
/// A collection may be linked or cloned into a skills folder whole.
const MAX_DEPTH: usize = 3;
/// Below each skills folder.
const MAX_FOLDERS: usize = 5000;

#[derive(Debug, Clone, Default)]
pub struct Shelf {
    pub(super) skills: BTreeMap<String, Skill>,
    /// By the name of their folders: the file, and what is wrong with it.
    pub(super) broken: BTreeMap<String, String>,
}

impl Shelf {
    pub fn built_in() -> Self {
        let skills = BUILT_IN.iter().filter_map(|(name, text)| Skill::parse(text, name).ok());
        Self {
            skills: skills.map(|skill| (skill.name.clone(), skill)).collect(),
            ..Self::default()
        }
    }

    /// This blocks.
    pub fn find(env: &Env, directory: &Path) -> Self {
        let project = git::project(directory);
        // Each place has a `skills` folder, and a later one wins.
        let clis = || cli::ALL.iter().rev().copied();
        let own = || clis().filter_map(|cli| Some((cli, homes::of(cli, env)?)));
        let mut places: Vec<_> =
            own().flat_map(|(cli, home)| cli.plugin_folders(&home, project)).collect();
        places.extend(own().map(|(_, home)| home));
        places.extend(env.get(OsStr::new("HOME")).map(|home| Path::new(home).join(SHARED)));
        for base in [project].into_iter().chain(Some(directory).filter(|inner| *inner != project)) {
            places.extend(clis().map(|cli| base.join(cli.profile().project_folder)));
            places.push(base.join(SHARED));
        }
        let mut shelf = Self::built_in();
        for place in places {
            shelf.search(&place.join("skills"), MAX_DEPTH, &mut { MAX_FOLDERS });
        }
        shelf
    }

    fn search(&mut self, folder: &Path, depth: usize, budget: &mut usize) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut inner: Vec<_> =
            entries.map(|entry| entry.path()).filter(|path| path.is_dir()).take(*budget).collect();
        *budget -= inner.len();
        inner.sort();
        for folder in inner {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let file = folder.join(FILE);
            if name.starts_with('.') || name == "node_modules" {
                continue;
            } else if file.symlink_metadata().is_ok() {
                match Skill::read(&file, &name) {
                    Ok(skill) => _ = self.skills.insert(skill.name.clone(), skill),
                    Err(fault) => {
                        _ = self.broken.insert(name, format!("{}: {fault}", file.display()))
                    }
                }
            } else if depth > 1 {
                self.search(&folder, depth - 1, budget);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Skill> {
        self.skills.values()
    }

    /// The file and the fault of each that cannot be used.
    pub fn faults(&self) -> impl Iterator<Item = &str> {
        self.broken.values().map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Result<&Skill> {
        let name = name.trim().to_lowercase();
        // As Claude Code names the skills of that plugin.
        let name = name.strip_prefix("superpowers:").unwrap_or(&name);
        match (self.skills.get(name), self.broken.get(name)) {
            (Some(skill), _) => Ok(skill),
            (None, Some(fault)) => bail!("the skill {name} is broken: {fault}"),
            (None, None) => {
                bail!("there is no skill {name:?}; did you mean {}?", self.nearest(name))
            }
        }
    }

    /// The name of a row of the table.
    pub(super) fn nearest(&self, name: &str) -> &str {
        let likeness = |known: &&str| {
            strsim::normalized_damerau_levenshtein(known, name) + f64::from(known.contains(name))
        };
        let names = self.skills.keys().map(String::as_str).chain([OTHER]);
        names.max_by(|one, other| likeness(one).total_cmp(&likeness(other))).unwrap_or(OTHER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_skill_of_ours_is_whole() {
        let shelf = Shelf::built_in();
        for (name, _) in BUILT_IN {
            assert!(shelf.get(name).unwrap().description.starts_with("Use "), "{name}");
        }
    }

    #[test]
    fn a_wrong_name_suggests_the_nearest() {
        let shelf = Shelf::built_in();
        for (typed, meant) in [
            ("systematic-debuging", "systematic-debugging"),
            ("debugging", "systematic-debugging"),
            ("writing_plan", "writing-plans"),
            ("ohter", OTHER),
        ] {
            assert!(shelf.get(typed).unwrap_err().to_string().ends_with(&format!("mean {meant}?")));
        }
        assert_eq!(shelf.get("superpowers:Writing-Plans").unwrap().name, "writing-plans");
    }
}
