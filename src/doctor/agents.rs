//! What follows from the agents' own reports, for them and for the routes that name them.

use std::collections::BTreeMap;

use super::{Check, Status};
use crate::agent::catalog::{Agent, Catalog};
use crate::agent::cli::Cli;
use crate::agent::probe::{Login, Report};
use crate::config::Config;
use crate::protocol::{Pin, Route};
use crate::skill::{self, Shelf};

type Reports = BTreeMap<String, Report>;

pub fn of_agents(catalog: &Catalog, reports: &Reports) -> Vec<Check> {
    let check =
        |agent: &Agent| Some(of_agent(agent, agent.wiring.cli()?, reports.get(&agent.name)?));
    catalog.iter().filter_map(check).collect()
}

fn of_agent(agent: &Agent, cli: Cli, report: &Report) -> Check {
    let check = |status, detail: String, remedy: &str| {
        Check::new(&format!("agent {}", agent.name), status, detail, remedy)
    };
    let install = agent.install.as_deref().unwrap_or("its installer");
    let try_it =
        format!("Run `{}` to see why, or install it again: {install}", agent.command.join(" "));
    let (oldest, tested) = (cli.profile().oldest_version, cli.profile().tested_version);
    let is_newer = report.version.as_ref().is_some_and(|it| numbers(it) > numbers(tested));
    let newer = if is_newer { format!(", newer than the tested {tested}") } else { String::new() };
    let has_answered = cli.has_answered(report);
    match &report.version {
        _ if !report.installed => check(Status::Note, "not installed".into(), install),
        None if has_answered => {
            check(Status::Note, "it answers, but its version is unknown".into(), "")
        }
        None => check(Status::Fault, "it does not tell its version".into(), &try_it),
        Some(version) if numbers(version) < numbers(oldest) => check(
            Status::Fault,
            format!("{version} is older than {oldest}"),
            &format!("Update it: {install}"),
        ),
        Some(version) if !has_answered => {
            check(Status::Fault, format!("{version} does not answer the handshake{newer}"), &try_it)
        }
        Some(version) if report.login == Login::No => check(
            Status::Note,
            format!("{version}, not logged in{newer}"),
            "Open it in a pane and log in.",
        ),
        Some(version) if is_newer => check(
            Status::Note,
            format!("{version}, answers{newer}"),
            &format!("If its runs fail or its state is unknown, update superterm or use {tested}."),
        ),
        Some(version) => {
            check(Status::Ok, format!("{version}, answers, {} models", report.models.len()), "")
        }
    }
}

fn numbers(version: &str) -> Vec<u32> {
    version.split(['.', '-']).map_while(|part| part.parse().ok()).collect()
}

/// The skills, every pinned route and the default one.
pub fn of_table(
    config: &Config,
    shelf: &Shelf,
    catalog: &Catalog,
    reports: &Reports,
) -> Vec<Check> {
    let mut checks =
        vec![Check::new("skills", Status::Ok, format!("{} found", shelf.iter().count()), "")];
    checks.extend(
        shelf
            .faults()
            .map(|fault| Check::new("skills", Status::Note, fault, "Mend or remove the file.")),
    );
    if let Some(route) = &config.default_route {
        checks.push(of_route(
            "default_route",
            route,
            "Change it in config.toml.",
            catalog,
            reports,
        ));
    }
    for (row, pin) in config.skills.iter().filter(|(_, pin)| **pin != Pin::Default) {
        let name = format!("route {row}");
        if let Err(error) = skill::check_spelling(shelf, row) {
            checks.push(Check::of(&name, Err(error), "Correct it under [skills] in config.toml."));
        } else if let Pin::Route(route) = pin {
            let remedy =
                format!("Choose another in the status pane, or with `superterm skill set {row}`.");
            checks.push(of_route(&name, route, &remedy, catalog, reports));
        }
    }
    checks
}

fn of_route(
    name: &str,
    route: &Route,
    remedy: &str,
    catalog: &Catalog,
    reports: &Reports,
) -> Check {
    let report = reports.get(&route.agent);
    let is_installed = |_: &Agent| report.is_none_or(|report| report.installed);
    let check =
        |status, detail: &str, remedy| Check::new(name, status, format!("{route}{detail}"), remedy);
    let is_unlisted = |report: &Report| {
        !report.models.is_empty()
            && route.model.as_ref().is_some_and(|model| !report.models.contains(model))
    };
    match (skill::check_route(route, catalog, is_installed), report) {
        (Err(error), _) => check(Status::Fault, &format!(": {error}"), remedy),
        (_, Some(report)) if report.login == Login::No => {
            check(Status::Fault, ": the agent is not logged in", "Open it in a pane and log in.")
        }
        (_, Some(report)) if is_unlisted(report) => {
            let cli = catalog.get(&route.agent).ok().and_then(|agent| agent.wiring.cli());
            let may_work = cli.is_none_or(|cli| cli.profile().takes_unlisted_models);
            check(
                if may_work { Status::Note } else { Status::Fault },
                ": the agent does not list that model",
                remedy,
            )
        }
        _ => check(Status::Ok, "", ""),
    }
}
