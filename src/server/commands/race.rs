//! The `handoff` commands that compare a race's work, and choose among it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Caller, DONE, Reply, after_future, group, landing, look, prospects, when};
use crate::command::{ExecutorChoice, HandoffCommand, RankRace};
use crate::daemon::OffLoop;
use crate::git::Diff;
use crate::handoff::Reviewed;
use crate::handoff::race::review::{self, Placing, Progress, Review, Reviewer};
use crate::protocol::handoff::HandoffId;
use crate::protocol::race::{RaceEntry, RaceId};
use crate::protocol::run::Permission;
use crate::protocol::{Outcome, Route};
use crate::run::ensure_headless;
use crate::server::handoffs::flow;
use crate::server::waiters::Awaited;
use crate::server::{Server, tasks};
use crate::session::Session;
use crate::task::{Purpose, Setup};
use crate::ui::races;
use crate::workbench::Subject;

/// Reads the diffs of these hand-offs, and goes on with `rest`. One with no work has an empty diff.
fn with_diffs(
    server: &Server,
    caller: &Caller,
    ids: &[HandoffId],
    rest: impl FnOnce(&mut Server, &Caller, Vec<Diff>) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let first = server.handoffs.get(*ids.first().context("there is no hand-off")?)?;
    let mut works = Vec::new();
    for id in ids {
        let handoff = server.handoffs.get(*id)?;
        works.push(Reviewed::reader(handoff).filter(|_| {
            handoff.branch().is_some() || handoff.site.as_ref().is_some_and(|it| it.base.is_some())
        }));
    }
    let read = move |_: &Path, session: &Session, _: &OffLoop| {
        let diffs = works.into_iter().map(|read| match read {
            Some(read) => Ok(read(session)?.changes.diff),
            None => Ok(Diff::default()),
        });
        diffs.collect()
    };
    look(server, caller, first.brief.directory.clone(), read, rest)
}

/// A hand-off that is in no race is listed alone.
pub fn compare(server: &mut Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    if caller.is_keys() {
        return caller.show_view(server, Subject::Race(server.handoffs.race_of(id)?)).and(DONE);
    }
    let handoff = server.handoffs.get(id)?;
    let rivals = handoff.race.into_iter().flat_map(|race| server.handoffs.members(race));
    let checkouts = prospects::checkouts_of(rivals.chain([handoff]));
    let caller = caller.clone();
    prospects::once_surveyed(server, checkouts, move |server| standings(server, &caller, id))
}

fn standings(server: &Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    let handoff = server.handoffs.get(id)?;
    let ranked = handoff.race.map_or(vec![handoff], |it| server.handoffs.ranked(it, &server.tasks));
    let ids: Vec<_> = ranked.iter().map(|handoff| handoff.id).collect();
    let standings: Vec<_> =
        ranked.iter().map(|handoff| server.handoffs.standing(handoff, &server.tasks)).collect();
    with_diffs(server, caller, &ids, |_, _, diffs| {
        let measure = |(standing, diff): (RaceEntry, Diff)| {
            let (added, removed) = diff.counts();
            RaceEntry { files: diff.files.len(), added, removed, ..standing }
        };
        Ok(Outcome::Standings(standings.into_iter().zip(diffs).map(measure).collect()).into())
    })
}

pub fn rank(server: &mut Server, caller: &Caller, wanted: RankRace) -> Result<Reply> {
    let RankRace { id, agent, group, .. } = wanted;
    let race = server.handoffs.race_of(id)?;
    let candidates = server.handoffs.candidates(race)?;
    if agent.is_none() && group.is_none() && caller.is_keys() {
        let picker = races::reviewers(&server.world(), server.handoffs.get(id)?);
        return caller.open(server, picker).and(DONE);
    }
    agent.iter().try_for_each(|route| ensure_headless(route, &server.session.catalog).map(drop))?;
    let ids: Vec<_> = candidates.iter().map(|candidate| candidate.handoff).collect();
    with_diffs(server, caller, &ids, move |server, caller, diffs| {
        // Another review may have begun while the diffs were read.
        server.handoffs.candidates(race)?;
        let shown: Vec<(Placing, Diff)> = candidates.iter().cloned().zip(diffs).collect();
        let prompt = review::prompt(&server.handoffs.get(id)?.brief, &shown);
        let (by, reviewer) = match group {
            Some(name) => ask_group(server, &name, prompt)?,
            None => ask_agent(server, id, agent, prompt)?,
        };
        server.handoffs.races.get_mut(race)?.review = Some(Review::new(by, reviewer, candidates));
        if caller.is_keys() {
            return DONE;
        }
        let caller = caller.clone();
        Ok(when(server, Awaited::Review(race), None, move |server| {
            match &server.handoffs.races.get(race)?.review {
                Some(Review { progress: Progress::Failed(why), .. }) => {
                    bail!("there is no ranking: {why}")
                }
                _ => compare(server, &caller, id),
            }
        }))
    })
}

fn ask_agent(
    server: &mut Server,
    id: HandoffId,
    route: Option<Route>,
    prompt: String,
) -> Result<(String, Reviewer)> {
    tasks::make_room(server)?;
    let handoff = server.handoffs.get(id)?;
    let by = route.as_ref().map_or("the default route".into(), Route::to_string);
    let usual = Setup::new(Purpose::Script, handoff.brief.directory.clone());
    let setup = Setup { route, permission: Permission::ReadOnly, ..usual };
    let environment = handoff.environment().cloned();
    let task = server.tasks.start(setup, environment, prompt, &server.session.catalog)?;
    server.tasks.entitle(task, &format!("Rank: {}", handoff.title()));
    Ok((by, Reviewer::Task(task)))
}

/// There is one round, so that no member follows another.
fn ask_group(server: &mut Server, name: &str, prompt: String) -> Result<(String, Reviewer)> {
    group::discussion(server, name)?.ask(prompt, 1, &[])?;
    let group = server.groups.find(name)?;
    Ok((format!("group {}", group.name), Reviewer::Group(group.id, group.questions.len() - 1)))
}

pub fn stop_at_first_pass(server: &mut Server, id: HandoffId, is_on: bool) -> Result<()> {
    let race = server.handoffs.race_of(id)?;
    let has_check = server.handoffs.members(race).any(|handoff| handoff.brief.check.is_some());
    ensure!(has_check || !is_on, "the race has no check, so none can pass");
    server.handoffs.races.get_mut(race)?.stops_at_first_pass = is_on;
    Ok(())
}

/// Stops all its hand-offs, whatever is being done with them, and its reviewer.
pub fn stop(server: &mut Server, race: RaceId) -> Result<()> {
    let members: Vec<_> = server.handoffs.members(race).map(|handoff| handoff.id).collect();
    let sites = server.handoffs.members(race).filter_map(|handoff| handoff.site.as_ref());
    let errands = sites.filter(|site| server.handoffs.prospects.stop_errand(&site.root)).count();
    let stopped = errands + stop_each(server, &members);
    match server.handoffs.races.get(race)?.review.as_ref().and_then(Review::reviewer) {
        Some(Reviewer::Task(task)) => server.tasks.stop(task),
        Some(Reviewer::Group(id, _)) => group::by_id(server, id)?.stop(),
        None => ensure!(stopped > 0, "nothing in the race is at work"),
    }
    Ok(())
}

/// Says how many were at work.
fn stop_each(server: &mut Server, ids: &[HandoffId]) -> usize {
    ids.iter().filter(|id| flow(server, **id).and_then(|mut flow| flow.stop()).is_ok()).count()
}

/// Sends one hand-off's diff to another's executor.
pub fn share(
    server: &mut Server,
    caller: &Caller,
    from: HandoffId,
    to: HandoffId,
    notes: Option<String>,
) -> Result<Reply> {
    let is_rival = server.handoffs.race_of(from)? == server.handoffs.race_of(to)? && from != to;
    ensure!(is_rival, "hand-off {to} is not another of the race that {from} is in");
    server.handoffs.get(to)?.ensure_open()?;
    with_diffs(server, caller, &[from], move |server, caller, diffs| {
        ensure!(!diffs[0].files.is_empty(), "hand-off {from} has changed nothing");
        let text = review::shared_notes(&diffs[0], notes.as_deref());
        let rework = HandoffCommand::Rework { id: to, text, executor: ExecutorChoice::default() };
        super::dispatch_for(server, caller.clone(), rework.into())
    })
}

/// Stops and discards the others of a hand-off's race.
pub fn keep(server: &mut Server, caller: &Caller, id: HandoffId, force: bool) -> Result<Reply> {
    let question = races::keep_question(&server.handoffs, id)?;
    let rivals = server.handoffs.open_rivals(id)?;
    if force {
        stop_each(server, &rivals);
        return discard_each(server, caller, rivals, Vec::new());
    }
    ensure!(
        caller.is_keys(),
        "nothing was discarded; add --force to discard {}",
        races::named(&server.handoffs, &rivals)
    );
    caller.open(server, question).and(DONE)
}

/// One after the other, each once it has stopped. One that fails does not hold up the rest.
fn discard_each(
    server: &mut Server,
    caller: &Caller,
    mut ids: Vec<HandoffId>,
    mut failures: Vec<String>,
) -> Result<Reply> {
    let Some(&id) = ids.last() else {
        ensure!(failures.is_empty(), failures.join("; "));
        return Ok(Reply::line("Discarded the others; their work stays on their branches"));
    };
    if server.handoffs.at_work().any(|at_work| at_work == id) {
        let caller = caller.clone();
        return Ok(when(server, Awaited::Handoff(id), None, move |server| {
            discard_each(server, &caller, ids, failures)
        }));
    }
    ids.pop();
    let discarded = ended(landing::discard_handoff(server, caller, id, true));
    after_future(server, caller, discarded, move |server, caller, discarded| {
        failures.extend(discarded.err().map(|error| format!("hand-off {id}: {error:#}")));
        discard_each(server, caller, ids, failures)
    })
}

/// Resolves when a command that is under way has ended.
async fn ended(mut reply: Result<Reply>) -> Result<()> {
    while let Reply::Later(later) = reply? {
        reply = later.await.context("the session has ended")?;
    }
    Ok(())
}
