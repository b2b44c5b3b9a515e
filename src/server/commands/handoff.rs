//! The `handoff` commands that set work going or show it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::caller::{Directory, terminal_behind};
use super::{
    Caller, DONE, Reply, accept, group, hosted, landing, look, once_it_answers, open, prospects,
    publish, queue, race, update, when,
};
use crate::command::{Draft, ExecutorChoice, HandoffCommand, NewHandoff};
use crate::daemon::OffLoop;
use crate::group::report;
use crate::handoff::{Brief, Executor, Next};
use crate::panes::Launchable;
use crate::protocol::handoff::{Acceptance, HandoffId, RunState};
use crate::protocol::{About, Argument, Environment, MAX_TEXT, Outcome, PaneId, Route};
use crate::run::{Choice, ensure_headless};
use crate::server::Server;
use crate::server::handoffs::flow;
use crate::server::reviews::try_to_record;
use crate::server::waiters::Awaited;
use crate::session::{Session, checkout_of, real_directory};
use crate::task::Launch;
use crate::ui::{Overlay, handoffs};
use crate::workbench::Subject;

pub fn run(server: &mut Server, caller: &Caller, command: HandoffCommand) -> Result<Reply> {
    if let Some(reply) = hosted::run(server, caller, &command) {
        return reply;
    }
    match command {
        HandoffCommand::Answer { id, .. } => {
            bail!("hand-off {id} works on this machine; answer its task")
        }
        HandoffCommand::New(new) => start(server, caller, new),
        HandoffCommand::Form(draft) => open_form(server, caller, draft),
        HandoffCommand::Open { id: None } => prospects::pick_handoff(server, caller),
        HandoffCommand::Open { id: Some(id) } => {
            caller.show_view(server, Subject::Handoff(server.handoffs.get(id)?.id)).and(DONE)
        }
        HandoffCommand::List(_) => prospects::list_handoffs(server),
        HandoffCommand::Show { id, .. } => prospects::show_handoff(server, id),
        HandoffCommand::Diff { id, since_look } => diff(server, caller, id, since_look),
        HandoffCommand::Accept { ids, options } => accept::handoffs(server, caller, ids, options),
        HandoffCommand::Update { id } => update::handoff(server, caller, id),
        HandoffCommand::Publish { id, options } => publish::handoff(server, caller, id, options),
        HandoffCommand::Undo { id } => {
            once_it_answers(server, caller, checkout(server, id)?, move |server, caller| {
                landing::undo_handoff(server, caller, id)
            })
        }
        HandoffCommand::Discard { id, force } => {
            once_it_answers(server, caller, checkout(server, id)?, move |server, caller| {
                landing::discard_handoff(server, caller, id, force)
            })
        }
        HandoffCommand::Rework { id, text, executor } => rework(server, caller, id, text, executor),
        HandoffCommand::Check { id, command } => check(server, caller, id, command),
        HandoffCommand::Stop { id, race: false } => stop(server, id).and(DONE),
        HandoffCommand::Stop { id, race: true } => {
            race::stop(server, server.handoffs.race_of(id)?).and(DONE)
        }
        HandoffCommand::Delete { id, force } => delete(server, caller, id, force).and(DONE),
        HandoffCommand::Pane { id } => open_executor(server, caller, id),
        HandoffCommand::Wait { .. } if caller.is_keys() => bail!(super::ONLY_SCRIPTS),
        HandoffCommand::Wait { ids } => queue::wait(server, ids, None),
        HandoffCommand::Resume { ids } => queue::resume(server, caller, ids),
        HandoffCommand::Compare { id, .. } => race::compare(server, caller, id),
        HandoffCommand::Rank(wanted) => race::rank(server, caller, wanted),
        HandoffCommand::FirstPass { id, off } => {
            race::stop_at_first_pass(server, id, !off).and(DONE)
        }
        HandoffCommand::Share { from, to, notes } => race::share(server, caller, from, to, notes),
        HandoffCommand::Keep { id, force } => race::keep(server, caller, id, force),
        HandoffCommand::Routes(_) => {
            Ok(Outcome::RouteRecords(server.handoffs.route_records(&server.tasks)).into())
        }
    }
}

fn stop(server: &mut Server, id: HandoffId) -> Result<()> {
    let handoff = server.handoffs.get(id)?;
    let at_rest = handoff.site.as_ref().filter(|_| !handoff.attempt.is_busy());
    if at_rest.is_some_and(|site| server.handoffs.prospects.stop_errand(&site.root)) {
        return Ok(());
    }
    flow(server, id)?.stop()
}

/// The user's directory that a hand-off was started in.
pub fn checkout(server: &Server, id: HandoffId) -> Result<PathBuf> {
    Ok(server.handoffs.get(id)?.brief.directory.clone())
}

/// The goal and the criteria that a group's conclusion proposes.
fn conclusion_of(server: &Server, name: &str) -> Result<(String, String)> {
    report::goal_and_criteria(server.groups.find(name)?).with_context(|| group::no_conclusion(name))
}

/// Opens the form, filled in from a conclusion, a selection or nothing.
pub fn open_form(server: &mut Server, caller: &Caller, mut draft: Draft) -> Result<Reply> {
    if let Some(group) = &draft.group {
        let (goal, criteria) = conclusion_of(server, group)?;
        draft.goal.get_or_insert(goal);
        draft.criteria.get_or_insert(criteria);
    }
    let remote = server.workbench().panes.get(&caller.pane).and_then(|pane| pane.place.remote());
    if let Some((at, directory)) = remote.filter(|_| draft.cwd.is_none()) {
        let (host, directory) = (Some(at.host.to_string()), directory.to_owned());
        let project = handoffs::Project { host, directory, is_in_git: true, check: None };
        let mut agents: Vec<_> =
            server.session.catalog.iter().map(|agent| agent.name.clone()).collect();
        agents.sort_by_key(|agent| server.workbench().panes[&caller.pane].agent() != agent);
        let routes = executor_routes(server, caller.pane, &agents);
        let form = handoffs::form(&server.world(), draft, project, routes)?;
        return caller.open(server, form).and(DONE);
    }
    let directory = caller.directory(server, draft.cwd.as_deref());
    let path = directory.path();
    let last_checks = server.handoffs.last_checks().clone();
    let survey = move |_: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = directory.find(off_loop)?;
        let project = handoffs::Project {
            host: None,
            is_in_git: checkout_of(&directory, off_loop).is_some(),
            check: last_checks.propose(&directory),
            directory,
        };
        Ok((project, installed_agents(session, off_loop)))
    };
    look(server, caller, path, survey, |server, caller, (project, installed)| {
        let routes = executor_routes(server, caller.pane, &installed);
        caller.open(server, handoffs::form(&server.world(), draft, project, routes)?).and(DONE)
    })
}

pub fn installed_agents(session: &Session, off_loop: &OffLoop) -> Vec<String> {
    Launchable::default().find(session, off_loop).0
}

/// The routes to offer, the default first.
pub fn executor_routes(server: &Server, near: PaneId, installed: &[String]) -> Vec<Route> {
    let Session { config, catalog, .. } = &*server.session;
    let beside = server.workbench().panes.get(&near).map(|pane| pane.agent());
    let mut routes = match server.runner.library.default_route(config, catalog, beside) {
        Choice::Route(route) => vec![route],
        Choice::Undecided | Choice::None(_) => Vec::new(),
    };
    for route in installed.iter().map(|agent| Route::of(agent)) {
        if ensure_headless(&route, catalog).is_ok() && !routes.contains(&route) {
            routes.push(route);
        }
    }
    routes
}

fn chosen_executor(
    server: &mut Server,
    caller: &Caller,
    choice: ExecutorChoice,
) -> Result<Option<Executor>> {
    if let Some(pane) = choice.pane {
        let id = server.workbench().find_pane(&pane)?;
        server.panes.inspect(id);
        ensure!(server.workbench().pane(id)?.is_agent(), "pane {id} runs no agent");
        ensure!(caller.inside != Some(id), "the agent in pane {id} would wait for itself");
        return Ok(Some(Executor::Pane(id)));
    }
    let Some(route) = choice.agent else { return Ok(None) };
    let route = route.parse().map_err(anyhow::Error::msg)?;
    ensure_headless(&route, &server.session.catalog)?;
    Ok(Some(Executor::Run(route)))
}

fn start(server: &mut Server, caller: &Caller, new: NewHandoff) -> Result<Reply> {
    server.stores.ensure_readable()?;
    if !new.hosts.is_empty() && new.agents.is_empty() {
        return hosted::with_default_route(server, caller, new);
    }
    let mut entrants = hosted::entrants(server, &new).about(Argument::Host)?;
    let is_sent =
        entrants.iter().any(|it| it.1.as_ref().is_some_and(|hosting| hosting.project.is_none()));
    let is_on_host = new.is_in_hosts_project();
    let own_directory = new.cwd.clone().filter(|_| !is_on_host).or(new.near.clone());
    let (goal, criteria) = match (new.goal, new.criteria, &new.group) {
        (Some(goal), Some(criteria), _) => (goal, criteria),
        (goal, criteria, group) => {
            let proposed =
                conclusion_of(server, group.as_deref().context("give a goal and criteria")?)?;
            (goal.unwrap_or(proposed.0), criteria.unwrap_or(proposed.1))
        }
    };
    let catalog = &server.session.catalog;
    for (index, (route, _)) in entrants.iter().enumerate().filter(|(_, it)| it.1.is_none()) {
        let argument = if index == 0 { Argument::Executor } else { Argument::Rivals };
        ensure_headless(route, catalog).about(argument)?;
    }
    let is_race = entrants.len() > 1;
    ensure!(is_race || !new.first_pass, "--first-pass is for a race; give --agent more than once");
    let executor = chosen_executor(server, caller, ExecutorChoice { agent: None, pane: new.pane })
        .about(Argument::Executor)?;
    let executor = executor.or(new.agents.first().cloned().map(Executor::Run));
    let directory = match executor {
        Some(Executor::Pane(id)) => Directory::of_local_pane(server, id)?,
        _ => caller.directory(server, own_directory.as_deref()),
    };
    let path = directory.path();
    let own = caller.environment(server);
    let survey = move |_: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = directory.find(off_loop)?;
        ensure!(directory.to_str().is_some(), "{} is not UTF-8", directory.display());
        let is_in_git = checkout_of(&directory, off_loop).is_some();
        ensure!(
            !is_sent || is_in_git,
            "a project travels to a host by git, and {} is in no repository; --cwd names one on the host",
            directory.display()
        );
        ensure!(
            !is_race || is_in_git || is_on_host,
            "a race needs git for its worktrees, and {} is in no repository",
            directory.display()
        );
        let environment = own.and_then(|it| it.confirm(&directory, session, off_loop));
        Ok((directory, environment, installed_agents(session, off_loop)))
    };
    look(
        server,
        caller,
        path,
        survey,
        move |server, caller, (directory, environment, installed)| {
            let default = || executor_routes(server, caller.pane, &installed).into_iter().next();
            let executor =
                executor.or_else(|| default().map(Executor::Run)).context(handoffs::NO_AGENT)?;
            let in_place = matches!(executor, Executor::Pane(_));
            let brief =
                Brief { goal, criteria, check: new.check, group: new.group, directory, in_place };
            let (ids, subject) = if is_race {
                let race = server.handoffs.create_race(&brief, entrants)?;
                server.handoffs.races.get_mut(race)?.stops_at_first_pass = new.first_pass;
                (server.handoffs.members(race).map(|it| it.id).collect(), Subject::Race(race))
            } else {
                let id =
                    server.handoffs.create(brief, executor, entrants.pop().and_then(|it| it.1))?;
                (vec![id], Subject::Handoff(id))
            };
            for id in &ids {
                give_environment(server, caller, *id, environment.clone())?;
                flow(server, *id)?.advance(Next::Prepare);
            }
            let lines: String = ids.iter().map(|id| format!("{id}\n")).collect();
            match ids[..] {
                _ if caller.is_keys() => caller.show_view(server, subject).and(DONE),
                _ if new.no_wait => Ok(Outcome::Text(lines).into()),
                [id] => at_rest(server, caller, id, Outcome::Text(lines)),
                _ => queue::wait(server, ids, Some(lines)),
            }
        },
    )
}

pub fn give_environment(
    server: &mut Server,
    caller: &Caller,
    id: HandoffId,
    environment: Option<Environment>,
) -> Result<()> {
    hosted::note_caller(server, caller, id);
    let is_in_pane = caller.is_keys() || caller.inside.is_some();
    let source = terminal_behind(server, caller.pane).filter(|_| is_in_pane);
    if let Some(environment) = environment {
        server.handoffs.get_mut(id)?.set_environment(environment, source);
    }
    Ok(())
}

/// A script is given `outcome` when the hand-off has come to rest.
fn at_rest(server: &mut Server, caller: &Caller, id: HandoffId, outcome: Outcome) -> Result<Reply> {
    if caller.is_keys() {
        return DONE;
    }
    Ok(when(server, Awaited::Handoff(id), caller.progress(), move |server| {
        let attempt = &server.handoffs.get(id)?.attempt;
        match attempt.run {
            RunState::Succeeded => Ok(outcome.into()),
            RunState::Failed => bail!("hand-off {id} failed: {}", attempt.report),
            _ => bail!("hand-off {id} was stopped"),
        }
    }))
}

fn ensure_site(root: Option<&Path>, off_loop: &OffLoop) -> Result<()> {
    if let Some(root) = root.filter(|root| real_directory(root, root, off_loop).is_err()) {
        bail!("{} is gone; begin a new hand-off", root.display());
    }
    Ok(())
}

fn rework(
    server: &mut Server,
    caller: &Caller,
    id: HandoffId,
    text: String,
    choice: ExecutorChoice,
) -> Result<Reply> {
    let executor = match &choice.agent {
        // Its host knows which agents it has.
        Some(route) if server.handoffs.get(id)?.hosting.is_some() => {
            Some(Executor::Run(route.parse().map_err(anyhow::Error::msg)?))
        }
        _ => chosen_executor(server, caller, choice)?,
    };
    let handoff = server.handoffs.get(id)?;
    handoff.ensure_open()?;
    let root = handoff.site.as_ref().map(|site| site.root.clone());
    if let (Executor::Pane(pane), Some(root)) =
        (executor.as_ref().unwrap_or(&handoff.attempt.executor), &root)
    {
        let place = &server.workbench().pane(*pane).context("choose another executor")?.place;
        ensure!(place.is_within(root), "pane {pane} is not in {}", root.display());
    }
    let own = caller.environment(server).filter(|_| handoff.environment().is_none());
    let looked_at = handoff.site.clone().filter(|_| !text.trim().is_empty());
    let shown = server.views.reviews.outcomes(&Subject::Handoff(id)).filter(|_| caller.is_keys());
    let survey = move |directory: &Path, session: &Session, off_loop: &OffLoop| {
        ensure_site(root.as_deref(), off_loop)?;
        if let Some(site) = looked_at {
            try_to_record(|| site.record_look(shown.as_ref(), &session.worktrees()));
        }
        Ok(own.and_then(|it| it.confirm(directory, session, off_loop)))
    };
    look(
        server,
        caller,
        handoff.brief.directory.clone(),
        survey,
        move |server, caller, environment| {
            let next = server.handoffs.get_mut(id)?.rework(&text, executor)?;
            give_environment(server, caller, id, environment)?;
            flow(server, id)?.advance(next);
            at_rest(server, caller, id, Outcome::Done)
        },
    )
}

/// Runs the check again, in the caller's environment if the caller is where the hand-off began.
fn check(
    server: &mut Server,
    caller: &Caller,
    id: HandoffId,
    command: Option<String>,
) -> Result<Reply> {
    let own = caller.environment(server);
    let confirm = |directory: &Path, session: &Session, off_loop: &OffLoop| {
        Ok(own.and_then(|it| it.confirm(directory, session, off_loop)))
    };
    look(server, caller, checkout(server, id)?, confirm, move |server, caller, environment| {
        give_environment(server, caller, id, environment)?;
        if let Some(command) = command {
            server.handoffs.set_check(id, &command)?;
            // The check runs when the executor has finished, or has been able to start.
            let handoff = server.handoffs.get(id)?;
            if handoff.attempt.is_busy() {
                return at_rest(server, caller, id, Outcome::Done);
            } else if !handoff.prepared {
                return DONE;
            }
        }
        let next = server.handoffs.get_mut(id)?.check_again()?;
        flow(server, id)?.advance(next);
        at_rest(server, caller, id, Outcome::Done)
    })
}

fn diff(server: &Server, caller: &Caller, id: HandoffId, since_look: bool) -> Result<Reply> {
    let handoff = server.handoffs.get(id)?;
    let site = handoff.site()?.clone();
    let result = handoff.result.clone();
    let is_open = handoff.acceptance == Acceptance::Pending;
    let patch = move |_: &Path, session: &Session, _: &OffLoop| {
        if !since_look {
            return site.patch(result.as_ref(), is_open, &session.worktrees());
        }
        ensure!(is_open, "hand-off {id} is closed, so it has only its whole diff");
        let patch = site.patch_since_look(&session.worktrees())?;
        patch.with_context(|| format!("hand-off {id} has had no notes and is not marked as seen"))
    };
    look(server, caller, checkout(server, id)?, patch, |_, _, patch| {
        ensure!(patch.len() <= MAX_TEXT, "the patch is over {} MiB; use git", MAX_TEXT >> 20);
        Ok(Outcome::Patch(patch).into())
    })
}

fn delete(server: &mut Server, caller: &Caller, id: HandoffId, force: bool) -> Result<()> {
    let handoff = server.handoffs.get(id)?;
    handoff.ensure_closed()?;
    if !force && caller.is_keys() {
        let question = format!("Delete hand-off {id} and its conversations? No file changes.");
        let command = HandoffCommand::Delete { id, force: true }.into();
        return caller.open(server, Overlay::Confirm { question, command });
    }
    let tasks: BTreeSet<_> = handoff.attempts().filter_map(|attempt| attempt.task).collect();
    let race = handoff.race;
    if let Some(hosting) = handoff.hosting.as_ref().filter(|hosting| hosting.has_twin) {
        crate::server::hosted::delete_twin(server, id, hosting.address.clone());
    }
    server.handoffs.keep_tries(id, &server.tasks);
    server.handoffs.delete(id);
    if let Some(race) = race.filter(|race| server.handoffs.forget_race_if_empty(*race)) {
        server.close_view(&Subject::Race(race));
        crate::server::waiters::wake(server, Awaited::Review(race));
    }
    server.keep_draft(Subject::Handoff(id), String::new());
    for task in tasks {
        server.tasks.remove(task);
        server.close_view(&Subject::Task(task));
    }
    server.close_view(&Subject::Handoff(id));
    Ok(())
}

fn open_executor(server: &mut Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    let handoff = server.handoffs.get(id)?;
    if let Executor::Pane(pane) = handoff.attempt.executor {
        return server.reveal(server.workbench().pane(pane)?.id, caller.client).and(DONE);
    }
    ensure!(!handoff.is_busy(), "hand-off {id} is still at work; wait, or stop it");
    let root = handoff.site.as_ref().map(|site| site.root.clone());
    let task = handoff.attempt.task.context("its executor has not started")?;
    let mut launch = Launch::of(server.tasks.get(task)?);
    launch.home = Some(handoff.brief.directory.clone());
    launch.environment = handoff.environment().cloned().or(launch.environment);
    open::continue_in_pane(server, caller, move |session, off_loop| {
        ensure_site(root.as_deref(), off_loop)?;
        launch.spec(session, off_loop)
    })
}
