//! The `[worktree]` table. `assets/worktree.toml` says what each field means.
//!
//! A worktree's record holds a [`Preparation`], so a change to these types is a change to its format.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::innermost_project;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorktreeSettings {
    dependencies: bool,
    copy: Vec<String>,
    setup: String,
    projects: BTreeMap<PathBuf, Project>,
    paths: PathRules,
    variables: BTreeMap<String, Variable>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    dependencies: Option<bool>,
    copy: Option<Vec<String>>,
    setup: Option<String>,
}

/// How a new worktree of one project is readied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Preparation {
    pub dependencies: bool,
    pub copy: Vec<String>,
    pub setup: Option<String>,
    pub paths: PathRules,
    pub variables: BTreeMap<String, Variable>,
}

/// What tools put into a checkout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PathRules(BTreeMap<String, PathRule>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathRule {
    pub kind: PathKind,
    #[serde(default)]
    names: Patterns,
    #[serde(default)]
    beside: Vec<PathBuf>,
    #[serde(default)]
    marks: Vec<Mark>,
    #[serde(default)]
    pub declared_in: Patterns,
    #[serde(default)]
    pub packages: Patterns,
    #[serde(default)]
    pub upkeep: Patterns,
    #[serde(default)]
    pub code: Patterns,
    #[serde(default)]
    pub relocate: Patterns,
    #[serde(default)]
    pub shell: Patterns,
    #[serde(default)]
    pub skip: Patterns,
}

/// Of several that fit a path, the first counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PathKind {
    Source,
    Dependencies,
    Build,
    Cache,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub value: String,
    pub if_shared: Option<Sharing>,
}

/// The ways in which a tool is told to use one place for all checkouts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Sharing {
    pub variables: Vec<String>,
    pub key: String,
    pub files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Patterns(Vec<Pattern>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Pattern(glob::Pattern);

/// A file that shows what its directory is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Mark {
    directory: Pattern,
    file: Pattern,
}

impl WorktreeSettings {
    /// By the innermost listed project that holds `directory`.
    pub fn preparation(&self, directory: &Path) -> Preparation {
        let project = innermost_project(&self.projects, directory).cloned().unwrap_or_default();
        let setup = project.setup.unwrap_or_else(|| self.setup.clone());
        Preparation {
            dependencies: project.dependencies.unwrap_or(self.dependencies),
            copy: project.copy.unwrap_or_else(|| self.copy.clone()),
            setup: Some(setup).filter(|setup| !setup.trim().is_empty()),
            paths: self.paths.clone(),
            variables: self.variables.clone(),
        }
    }
}

impl Default for Preparation {
    /// With no settings.
    fn default() -> Self {
        static BUILT_IN: LazyLock<Preparation> = LazyLock::new(|| {
            let mut tables: BTreeMap<String, WorktreeSettings> =
                toml::from_str(include_str!("../../assets/worktree.toml")).expect("valid defaults");
            tables.remove("worktree").expect("valid defaults").preparation(Path::new("/"))
        });
        BUILT_IN.clone()
    }
}

impl PathRules {
    /// The rule for a file or directory that git ignores. This reads the disk.
    pub fn for_ignored(&self, path: &Path) -> Option<&PathRule> {
        self.first(|rule| rule.names_it(path) || rule.marks_it(path))
    }

    /// The rule for a directory that git does not ignore, where a name alone proves nothing.
    pub fn for_marked(&self, directory: &Path) -> Option<&PathRule> {
        self.first(|rule| rule.marks_it(directory))
    }

    /// Whether a change to this file may change what has to be installed.
    pub fn declares_dependencies(&self, path: &Path) -> bool {
        self.first(|rule| rule.declares_in(path)).is_some()
    }

    fn first(&self, fits: impl Fn(&&PathRule) -> bool) -> Option<&PathRule> {
        let rule = self.0.values().filter(fits).min_by_key(|rule| rule.kind);
        rule.filter(|rule| rule.kind != PathKind::Source)
    }
}

impl PathRule {
    /// Whether `file` says what is installed.
    pub fn declares_in(&self, file: &Path) -> bool {
        file.file_name().is_some_and(|name| self.declared_in.matches(name))
    }

    fn names_it(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.names.matches(name))
            && (self.beside.is_empty()
                || self.beside.iter().any(|name| path.with_file_name(name).exists()))
    }

    fn marks_it(&self, directory: &Path) -> bool {
        let name = directory.file_name().unwrap_or_default();
        self.marks.iter().any(|mark| mark.directory.matches(name) && mark.is_in(directory))
    }
}

impl Mark {
    fn is_in(&self, directory: &Path) -> bool {
        let file = self.file.0.as_str();
        if glob::Pattern::escape(file) == file {
            return directory.join(file).exists();
        }
        let mut entries = fs::read_dir(directory).into_iter().flatten().flatten();
        entries.any(|entry| self.file.matches(&entry.file_name()))
    }
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, path: impl AsRef<OsStr>) -> bool {
        self.0.iter().any(|pattern| pattern.matches(path.as_ref()))
    }
}

impl Pattern {
    fn matches(&self, path: &OsStr) -> bool {
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        self.0.matches_with(&path.to_string_lossy(), options)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pattern = glob::Pattern::new(&text);
        pattern.map(Self).map_err(|error| format!("{text:?} is no pattern: {}", error.msg))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.to_string()
    }
}

impl TryFrom<String> for Mark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [directory, file] if !directory.is_empty() && !file.is_empty() => Ok(Self {
                directory: directory.to_owned().try_into()?,
                file: file.to_owned().try_into()?,
            }),
            _ => Err(format!("{text:?} is not of the form DIRECTORY/FILE")),
        }
    }
}

impl From<Mark> for String {
    fn from(mark: Mark) -> Self {
        format!("{}/{}", mark.directory.0, mark.file.0)
    }
}
