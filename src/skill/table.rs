//! Which route a skill runs on.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{Shelf, Skill};
use crate::agent::catalog::{Agent, Catalog};
use crate::config::{self, Config};
use crate::protocol::{Pin, Route};

/// The row for every child that has no pin of its own.
pub const OTHER: &str = "other";

pub fn pin<'a>(config: &'a Config, row: &str) -> &'a Pin {
    let written = config.skills.iter().find(|(name, _)| name.eq_ignore_ascii_case(row));
    written.map_or(&Pin::Default, |(_, pin)| pin)
}

/// The skill's pin, else that of the [`OTHER`] row. None means the parent's route.
pub fn resolve<'a>(config: &'a Config, skill: Option<&str>) -> Option<&'a Route> {
    let mut pins = skill.into_iter().chain([OTHER]).map(|row| pin(config, row));
    match pins.find(|pin| **pin != Pin::Default)? {
        Pin::Route(route) => Some(route),
        Pin::Default | Pin::Parent => None,
    }
}

/// The skill that `name` means, if any, and its route unless that is the parent's. A pin that
/// cannot be followed is an error, never a reason to take another route.
pub fn dispatch<'a>(
    config: &'a Config,
    shelf: &'a Shelf,
    name: Option<&str>,
    check: impl Fn(&Route) -> Result<()>,
) -> Result<(Option<&'a Skill>, Option<&'a Route>)> {
    let name =
        name.map(str::trim).filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case(OTHER));
    let skill = name.map(|name| shelf.get(name)).transpose()?;
    let name = skill.map(|skill| skill.name.as_str());
    for row in name.into_iter().chain([OTHER]).take_while(|row| *pin(config, row) == Pin::Default) {
        let pinned =
            config.skills.iter().filter(|(_, pin)| **pin != Pin::Default).map(|(key, _)| key);
        let mut meant = pinned.filter(|key| shelf.nearest(&key.to_lowercase()) == row);
        meant
            .try_for_each(|key| check_spelling(shelf, key))
            .context("config.toml has a mistake under [skills]")?;
    }
    let route = resolve(config, name);
    if let Some(route) = route {
        check(route)
            .with_context(|| format!("{} is set to run on {route}", name.unwrap_or("a child")))?;
    }
    Ok((skill, route))
}

pub fn check_route(
    route: &Route,
    catalog: &Catalog,
    is_installed: impl Fn(&Agent) -> bool,
) -> Result<()> {
    let agent = catalog.get(&route.agent)?;
    ensure!(agent.can_run_headless(), "{} cannot run headless", agent.title);
    if is_installed(agent) { Ok(()) } else { Err(agent.missing()) }
}

/// A row may name a skill of another project, so only a near miss is taken for a mistake.
pub fn check_spelling(shelf: &Shelf, row: &str) -> Result<()> {
    let row = row.to_lowercase();
    let nearest = shelf.nearest(&row);
    let distance = strsim::damerau_levenshtein(&row.replace(['_', ' '], "-"), nearest);
    if row != nearest && distance <= 2.min(nearest.len() / 4) && !shelf.broken.contains_key(&row) {
        bail!("there is no skill {row:?}; did you mean {nearest}?");
    }
    Ok(())
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub pin: Pin,
    /// What it resolves to: a route, or the parent's.
    pub route: Pin,
    /// The user's file that it comes from, if it does.
    pub source: String,
    pub fault: Option<String>,
}

/// The [`OTHER`] row, then every skill, broken file and pin by name.
pub fn rows(config: &Config, shelf: &Shelf, check: impl Fn(&Route) -> Result<()>) -> Vec<Row> {
    let pinned = config
        .skills
        .iter()
        .filter(|(_, pin)| **pin != Pin::Default)
        .map(|(name, _)| name.to_lowercase());
    let mut names: BTreeSet<String> =
        shelf.skills.keys().chain(shelf.broken.keys()).cloned().chain(pinned).collect();
    names.remove(OTHER);
    let row = |name: String| {
        let route = resolve(config, Some(&name));
        let usable = check_spelling(shelf, &name).and_then(|()| route.map_or(Ok(()), &check));
        let source = match shelf.skills.get(&name) {
            Some(skill) => skill.path.iter().map(|path| path.display().to_string()).collect(),
            None if name == OTHER => String::new(),
            None => "not found here".into(),
        };
        Row {
            pin: pin(config, &name).clone(),
            route: route.cloned().map_or(Pin::Parent, Pin::Route),
            fault: shelf.broken.get(&name).cloned().or(usable.err().map(|error| error.to_string())),
            source,
            name,
        }
    };
    [OTHER.to_owned()].into_iter().chain(names).map(row).collect()
}

/// Writes one row into the config.toml in `directory`. This blocks.
pub fn set_pin(directory: &Path, shelf: &Shelf, name: &str, pin: &Pin) -> Result<()> {
    let (config, name) = (Config::load(directory)?, name.trim().to_lowercase());
    let is_written = config.skills.keys().any(|key| key.to_lowercase() == name);
    let row = match shelf.get(&name) {
        Ok(skill) => &skill.name,
        Err(_) if name == OTHER || (is_written && *pin == Pin::Default) => &name,
        Err(error) => return Err(error),
    };
    if let Pin::Route(route) = pin {
        // One that is not installed yet may be pinned.
        check_route(route, &Catalog::new(&config.agents), |_| true)?;
    }
    config::edit::set_in(directory, Some("skills"), [(row.as_str(), pin.to_string().into())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_comes_before_the_other_row_and_that_before_the_parent() {
        let resolved = |own: &str, other: &str, skill| {
            let mut config = Config::defaults().unwrap();
            let rows = [("Debugging", own), (OTHER, other)].into_iter();
            let rows = rows.filter(|(_, pin)| !pin.is_empty());
            config.skills = rows.map(|(row, pin)| (row.into(), pin.parse().unwrap())).collect();
            resolve(&config, skill).map_or("the parent's".into(), Route::to_string)
        };
        for (own, other, wanted) in [
            ("claude:opus", "pi:small", "claude:opus"),
            ("claude:opus", "parent", "claude:opus"),
            ("claude", "", "claude"),
            ("default", "pi:small", "pi:small"),
            ("", "pi:small", "pi:small"),
            ("Parent", "pi:small", "the parent's"),
            ("", "parent", "the parent's"),
            ("default", "default", "the parent's"),
            ("", "", "the parent's"),
        ] {
            assert_eq!(resolved(own, other, Some("debugging")), wanted, "{own:?} {other:?}");
        }
        assert_eq!(resolved("claude:opus", "pi:small", None), "pi:small");
        assert_eq!(resolved("claude:opus", "", None), "the parent's");
    }
}
