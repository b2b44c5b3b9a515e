//! The CLIs that superterm understands. Each is a folder here, and no other code knows one from
//! another.

mod claude;
mod codex;
mod kimi;
mod pi;

use std::fmt;
use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;

use super::catalog::Agent;
use super::headless::{Env, RunAdapter};
use super::log::LogAdapter;
use super::pane::{PaneAdapter, ResumeAdapter};
use super::probe::{Account, Login, Report};

/// Every adapter. Of two skills with one name, that of the earlier CLI wins.
pub static ALL: &[Cli] = &[&claude::Claude, &codex::Codex, &kimi::Kimi, &pi::Pi];

/// A CLI, as its adapter.
pub type Cli = &'static dyn Adapter;

/// All that superterm knows of one CLI. A method has a body here only if most CLIs have no use for
/// it.
pub trait Adapter: RunAdapter + PaneAdapter + ResumeAdapter + LogAdapter + Sync {
    fn profile(&self) -> &'static Profile;

    /// Asks the CLI for its login and models. This calls no model and starts no conversation.
    fn account<'a>(&self, agent: &'a Agent, env: &'a Env) -> BoxFuture<'a, Account>;

    /// Whether `report` shows that the CLI answered the handshake of [`Self::account`].
    fn has_answered(&self, report: &Report) -> bool {
        report.login != Login::Unknown
    }

    /// What to add to `env` for a probe.
    fn probe_variables(&self, _env: &Env) -> Env {
        Env::new()
    }

    /// The plugins that the user has installed for `project`, each of which may have a `skills`
    /// folder. `home` is the CLI's own directory.
    fn plugin_folders(&self, _home: &Path, _project: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// The facts about a CLI that hold in a run and in a pane.
pub struct Profile {
    /// Its program, its table in `assets/agents.toml`, and its value of `wiring`.
    pub name: &'static str,
    /// The oldest version that the adapter is known to work with.
    pub oldest_version: &'static str,
    /// The version that the tests use, which `tests/tools/npm.txt` pins.
    pub tested_version: &'static str,
    /// The variable that moves the directory of its settings, login and conversations.
    pub home_variable: &'static str,
    /// Where that directory is by default, from the user's home.
    pub default_home: &'static str,
    /// The folder of its settings and skills in a project.
    pub project_folder: &'static str,
    /// Whether it takes a model that [`Adapter::account`] does not list.
    pub takes_unlisted_models: bool,
}

pub fn named(name: &str) -> Option<Cli> {
    ALL.iter().copied().find(|cli| cli.profile().name == name)
}

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|cli| cli.profile().name).collect()
}

/// Whether a `file` of a project holds settings that can make one of the CLIs run a command.
pub fn holds_settings(file: &Path) -> bool {
    let folders = ALL.iter().map(|cli| &cli.profile().project_folder);
    let mut names = folders.chain(ALL.iter().flat_map(|cli| cli.resume_profile().project_files));
    // A disk may not tell capitals from small letters.
    names.any(|name| file.iter().any(|part| part.eq_ignore_ascii_case(name)))
}

/// An agent's title without what is shown anyway: a spinner, its name, state and project.
pub fn topic(title: &str, directory: &Path) -> String {
    let is_stock =
        |part: &str| ALL.iter().any(|cli| cli.pane_profile().stock_titles.contains(&part));
    let is_place = |part: &str| {
        let (last, cut) = (part.rsplit('/').next(), part.strip_suffix("..."));
        let mut names = directory.iter().filter_map(|name| name.to_str());
        names.any(|name| last == Some(name) || cut.is_some_and(|start| name.starts_with(start)))
    };
    let parts = title.split(" | ").flat_map(|part| part.split(" - "));
    let parts =
        parts.map(|part| part.trim_start_matches(|c: char| !c.is_alphanumeric()).trim_end());
    let news = parts.filter(|part| !(part.is_empty() || is_stock(part) || is_place(part)));
    news.collect::<Vec<_>>().join(" - ")
}

impl fmt::Debug for dyn Adapter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.profile().name)
    }
}

impl PartialEq for dyn Adapter {
    fn eq(&self, other: &Self) -> bool {
        self.profile().name == other.profile().name
    }
}

impl Eq for dyn Adapter {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::catalog::Catalog;

    #[test]
    fn the_tested_version_is_the_pinned_one() {
        let catalog = Catalog::new(&Default::default());
        let pins: Vec<_> = include_str!("../../../tests/tools/npm.txt").lines().collect();
        for Profile { name, tested_version, .. } in ALL.iter().map(|cli| cli.profile()) {
            let install = catalog.get(name).unwrap().install.as_deref().unwrap();
            let pin = format!("{}@{tested_version}", install.rsplit(' ').next().unwrap());
            assert!(pins.contains(&pin.as_str()), "{pin} is not among {pins:?}");
        }
    }
}
