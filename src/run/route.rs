//! What checks have found out about the agents, and the default route that follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Result, ensure};

use crate::agent::catalog::{Agent, Catalog};
use crate::agent::probe::{Login, Report};
use crate::config::Config;
use crate::protocol::Route;

#[derive(Default)]
pub struct Library {
    /// By agent. One that is missing has not been checked.
    pub reports: BTreeMap<String, Report>,
    pub checking: BTreeSet<String>,
    /// Whether this project's agents have a config of their own.
    pub separate: bool,
}

#[derive(Debug, PartialEq)]
pub enum Choice {
    Route(Route),
    /// An agent that might be the one has not been checked yet.
    Undecided,
    None(Advice),
}

/// What the user has to set up before there is a route.
#[derive(Debug, PartialEq)]
pub struct Advice {
    pub problem: &'static str,
    pub remedy: String,
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.problem, self.remedy)
    }
}

/// The route's agent, if it can serve a run.
pub fn ensure_headless<'a>(route: &Route, catalog: &'a Catalog) -> Result<&'a Agent> {
    let agent = catalog.get(&route.agent)?;
    ensure!(
        agent.can_run_headless(),
        "{} cannot run headless; give it an `acp` command in config.toml",
        agent.title
    );
    Ok(agent)
}

impl Library {
    /// The `default_route` setting, else the agent `beside` the run, else the first usable one.
    pub fn default_route(
        &self,
        config: &Config,
        catalog: &Catalog,
        beside: Option<&str>,
    ) -> Choice {
        let beside = beside.map(Route::of).filter(|route| ensure_headless(route, catalog).is_ok());
        let known = config.default_route.clone().or(beside);
        known.map_or_else(|| self.first_usable(catalog), Choice::Route)
    }

    /// The first installed agent that is logged in, else the first that may be.
    pub fn first_usable(&self, catalog: &Catalog) -> Choice {
        let mut installed: Vec<(&Agent, Login)> = Vec::new();
        for agent in catalog.iter().filter(|agent| agent.can_run_headless()) {
            match self.reports.get(&agent.name) {
                Some(Report { login: Login::Yes, installed: true, .. }) => {
                    return Choice::Route(Route::of(&agent.name));
                }
                _ if self.checking.contains(&agent.name) => return Choice::Undecided,
                None => return Choice::Undecided,
                Some(report) => installed.extend(report.installed.then_some((agent, report.login))),
            }
        }
        if let Some((agent, _)) = installed.iter().find(|(_, login)| *login == Login::Unknown) {
            return Choice::Route(Route::of(&agent.name));
        }
        Choice::None(if installed.is_empty() {
            let ways = catalog
                .iter()
                .filter(|agent| agent.featured)
                .filter_map(|agent| Some(format!("{}: {}", agent.title, agent.install.as_ref()?)));
            let remedy = format!("Install one:\n{}", ways.collect::<Vec<_>>().join("\n"));
            Advice { problem: "No agent is installed.", remedy }
        } else {
            let names: Vec<&str> = installed.iter().map(|(agent, _)| agent.name.as_str()).collect();
            let names = names.join(" or ");
            let remedy = format!("Open {names} in a pane and log in, or set default_route.");
            Advice { problem: "No agent is logged in.", remedy }
        })
    }

    /// Each installed agent on its own default model, and then on each model that it reports.
    pub fn routes(&self, catalog: &Catalog) -> Vec<Route> {
        let mut routes = Vec::new();
        for agent in catalog.iter().filter(|agent| agent.can_run_headless()) {
            if let Some(report) = self.reports.get(&agent.name).filter(|report| report.installed) {
                let models = [None].into_iter().chain(report.models.iter().cloned().map(Some));
                routes.extend(models.map(|model| Route { agent: agent.name.clone(), model }));
            }
        }
        routes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_the_first_agent_known_to_be_logged_in() {
        let catalog = Catalog::new(&BTreeMap::new());
        let choose = |found: &[(&str, Login)]| {
            let mut library = Library::default();
            library
                .reports
                .extend(catalog.iter().map(|agent| (agent.name.clone(), Report::default())));
            for (name, login) in found {
                library.reports.insert(
                    (*name).into(),
                    Report { installed: true, login: *login, ..Report::default() },
                );
            }
            library.first_usable(&catalog)
        };
        assert_eq!(Library::default().first_usable(&catalog), Choice::Undecided);
        assert_eq!(
            choose(&[("codex", Login::No), ("claude", Login::Unknown), ("pi", Login::Yes)]),
            Choice::Route(Route::of("pi"))
        );
        assert_eq!(
            choose(&[("codex", Login::No), ("kimi", Login::Unknown)]),
            Choice::Route(Route::of("kimi"))
        );
        assert!(
            matches!(choose(&[("codex", Login::No)]), Choice::None(advice) if advice.remedy.contains("Open codex"))
        );
        assert!(
            matches!(choose(&[]), Choice::None(advice) if advice.remedy.contains("npm install"))
        );
    }
}
