//! The check that the form starts with.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::command::tidy;
use super::formats::{self, Rules};
use super::known::{KNOWN, Proposal, has_word};
use crate::git;
use crate::store::{Contents, Database, Paths, read_within};

/// Of a file that is searched. Lock files are large.
const MAX_FILE: u64 = 16 << 20;
const MAX_REMEMBERED: usize = 100;
/// The kind of their document in a session's store.
const KIND: &str = "last_checks";

/// The last check that was given in each directory, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LastChecks(Vec<(PathBuf, String)>);

impl LastChecks {
    pub fn load(contents: &Contents) -> Result<Self> {
        Ok(contents.parts(KIND, 0)?.pop().unwrap_or_default())
    }

    pub fn save(&self, database: &mut Database) {
        database.put(KIND, 0, self);
    }

    /// Those of every session whose store can be read. This blocks.
    pub fn of_all_sessions(paths: &Paths) -> Self {
        let mut stores: Vec<_> =
            paths.sessions().into_iter().flatten().map(|it| it.store()).collect();
        stores.sort_by_cached_key(|store| store.metadata().and_then(|it| it.modified()).ok());
        let read = |store: &PathBuf| Self::load(&Contents::read_shared(store).ok()?).ok();
        Self(stores.iter().filter_map(read).flat_map(|checks| checks.0).collect())
    }

    /// [`Self::propose`], as it is written to start at the top of the checkout. This blocks.
    pub fn propose_from_top(&self, directory: &Path) -> Option<String> {
        Some(started_from(git::project(directory), directory, &self.propose(directory)?))
    }

    pub fn remember(&mut self, directory: &Path, command: &str) {
        self.0.retain(|(known, _)| known != directory);
        self.0.push((directory.into(), command.into()));
        self.0.drain(..self.0.len().saturating_sub(MAX_REMEMBERED));
    }

    /// The last check that was given in a checkout, as it is written to start at its top. This blocks.
    pub fn last_given(&self, checkout: &Path) -> Option<String> {
        let is_inside =
            |known: &Path| known.starts_with(checkout) && git::project(known) == checkout;
        let (place, command) = self.0.iter().rfind(|(known, _)| is_inside(known))?;
        Some(started_from(checkout, place, command))
    }

    /// The last check of the package that holds `directory`; else one that its files suggest; else
    /// the last of its project. This blocks.
    pub fn propose(&self, directory: &Path) -> Option<String> {
        let project = git::project(directory);
        let package = |directory: &Path| {
            let mut folders = directory.ancestors().take_while(|it| it.starts_with(project));
            folders.find_map(|folder| Some((folder.to_owned(), suggested(folder)?)))
        };
        let own = package(directory);
        let mut near = self.0.iter().rev().filter(|(known, _)| known.starts_with(project));
        let latest = near.clone().find(|(known, _)| git::project(known) == project);
        let is_alike = |known: &Path| git::project(known) == project && package(known) == own;
        let (place, command) = near.find(|it| is_alike(&it.0)).or(own.as_ref()).or(latest)?;
        Some(started_from(directory, place, command))
    }
}

fn suggested(folder: &Path) -> Option<String> {
    let fits = |proposal: &&Proposal| {
        if !proposal.files.iter().all(|file| folder.join(file).exists()) {
            return false;
        }
        let text = || {
            let read = read_within(&folder.join(&proposal.files[0]), MAX_FILE);
            formats::cleaned(&read.unwrap_or_default())
        };
        // `npm init` writes a test script that only fails.
        let is_real = |script: String| !script.contains("no test specified");
        proposal.rule.as_ref().is_none_or(|rule| Rules::parse(&text()).has(rule))
            && proposal.word.as_ref().is_none_or(|word| has_word(&text(), word))
            && (proposal.script.as_ref())
                .is_none_or(|name| formats::script(&text(), name).is_some_and(is_real))
    };
    KNOWN.proposals.iter().find(fits).map(|proposal| proposal.command.clone())
}

/// `command`, which runs in `place`, as it is written to start in `directory`.
fn started_from(directory: &Path, place: &Path, command: &str) -> String {
    if place == directory {
        return command.into();
    }
    let is_plain = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "./-_".contains(c));
    let moved = command.strip_prefix("cd ").and_then(|rest| rest.split_once(" && "));
    let (place, command) = match moved.filter(|(to, _)| is_plain(to) && !to.starts_with('/')) {
        Some((to, rest)) => (tidy(&place.join(to)), rest),
        None => (place.to_owned(), command),
    };
    let mut way = PathBuf::new();
    for above in directory.ancestors() {
        if let Ok(below) = place.strip_prefix(above) {
            way.extend(below);
            break;
        }
        way.push("..");
    }
    match shlex::try_quote(&way.to_string_lossy()) {
        Ok(quoted) if !way.as_os_str().is_empty() => format!("cd {quoted} && {command}"),
        _ => command.into(),
    }
}
