//! Answers the calls of a session on another machine, whose hand-offs have their twins here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::handoff::{executor_routes, installed_agents};
use super::open::Ready;
use super::{Caller, Reply, after, look, prospects};
use crate::daemon::OffLoop;
use crate::handoff::hosted::{Call, Loan, twin};
use crate::handoff::{Executor, Next, Reason, Reviewed};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::{Departure, Outcome};
use crate::run::ensure_headless;
use crate::server::handoffs::flow;
use crate::server::reviews::try_to_record;
use crate::server::{Server, upgrade};
use crate::session::{Session, checkout_of, real_directory};
use crate::ui::handoffs::NO_AGENT;
use crate::worktree;

/// With no work, terminal or call for this long, the session ends. The next call starts it again.
const IDLE_TIME: Duration = Duration::from_secs(600);

fn answer(value: impl Serialize) -> Result<Reply> {
    Ok(Outcome::Text(serde_json::to_string(&value)?).into())
}

/// Sets the clock of a session that works for another machine.
fn end_when_idle(server: &mut Server) {
    let end = |server: &mut Server| {
        let is_used =
            !upgrade::work_under_way(server).is_empty() || server.clients.active().is_some();
        if is_used { end_when_idle(server) } else { server.over = Some(Departure::Ended) }
    };
    server.handoffs.upkeep.idle = Some(server.jobs.schedule(IDLE_TIME, end));
}

pub fn run(server: &mut Server, caller: &Caller, call: &str) -> Result<Reply> {
    server.stores.ensure_readable()?;
    end_when_idle(server);
    match serde_json::from_str(call)? {
        Call::Greet => answer(()),
        Call::DefaultRoute => {
            let find = |_: &Path, session: &Session, off_loop: &OffLoop| {
                Ok(installed_agents(session, off_loop))
            };
            look(
                server,
                caller,
                server.session.directory.clone(),
                find,
                |server, caller, installed| {
                    answer(
                        executor_routes(server, caller.pane, &installed)
                            .first()
                            .context(NO_AGENT)?,
                    )
                },
            )
        }
        Call::Lend(loan) => borrow(server, caller, *loan),
        Call::Report { id, from } => report(server, caller, id, from),
        Call::Changes { id } => {
            let twin = server.handoffs.get(id)?;
            let read = Reviewed::reader(twin).context("there is no work yet")?;
            let read = |_: &Path, session: &Session, _: &OffLoop| Ok(read(session)?.changes);
            look(server, caller, twin.brief.directory.clone(), read, |_, _, changes| {
                answer(changes)
            })
        }
        Call::Answer { id, approval, allow } => {
            let task = server.handoffs.get(id)?.attempt.task.context("nothing asks")?;
            server.tasks.answer(task, allow, Some(approval))?;
            answer(())
        }
        Call::ReviewWorktree { path } => {
            let read = |path: &Path, session: &Session, _: &OffLoop| {
                twin::review_worktree(path, &session.worktrees())
            };
            look(server, caller, path, read, |_, _, found| answer(found))
        }
        Call::OpenWorktree { directory, name } => {
            worktree::check_name(&name)?;
            let progress = caller.progress();
            let open = move |session: &Session, off_loop: &OffLoop| {
                let from = project(&directory, session, off_loop)?;
                Ready::prepare(&name, &from, None, progress, session, off_loop)?.finish(off_loop)
            };
            after(server, caller, open, |_, _, directory| answer(directory?))
        }
    }
}

/// The directory that the user has typed for this machine.
fn project(typed: &Path, session: &Session, off_loop: &OffLoop) -> Result<PathBuf> {
    let home = session.ssh_options().home();
    let path = typed.strip_prefix("~").map_or(typed.into(), |inner| home.join(inner));
    real_directory(&path, &home, off_loop)
}

fn borrow(server: &mut Server, caller: &Caller, mut loan: Loan) -> Result<Reply> {
    if let Executor::Run(route) = &loan.attempt.executor {
        ensure_headless(route, &server.session.catalog)?;
    }
    // Its removal was cut short, and then the accept was undone.
    let is_spent =
        server.handoffs.get(loan.id).is_ok_and(|it| it.acceptance == Acceptance::Discarded);
    if is_spent && loan.terms.parcel.is_some() {
        server.handoffs.delete(loan.id);
    }
    let twin = server.handoffs.get(loan.id).ok();
    let is_new = twin.is_none();
    let has_notes = matches!(loan.attempt.reason, Reason::Notes(_)) && loan.terms.parcel.is_none();
    let looked_at = twin.and_then(|twin| twin.site.clone()).filter(|_| has_notes);
    let find = move |session: &Session, off_loop: &OffLoop| {
        let typed = &loan.brief.directory;
        if is_new {
            loan.brief.directory = match &loan.terms.parcel {
                Some(parcel) => twin::checkout_for(parcel, typed)?,
                None => project(typed, session, off_loop)?,
            };
            let has_git = checkout_of(&loan.brief.directory, off_loop).is_some();
            ensure!(has_git || loan.terms.race.is_none(), "a race needs git for its worktrees");
        }
        if let Some(site) = looked_at {
            try_to_record(|| site.record_look(None, &session.worktrees()));
        }
        Ok(loan)
    };
    after(server, caller, find, |server, _, loan| {
        let loan = loan?;
        let id = loan.id;
        if twin::borrow(&mut server.handoffs, loan)? {
            flow(server, id)?.advance(Next::Prepare);
        }
        answer(())
    })
}

/// For a twin at rest, it has the files of a parcel, or else what an accept here would run into.
fn report(server: &mut Server, caller: &Caller, id: HandoffId, from: usize) -> Result<Reply> {
    let report = twin::report(&server.handoffs, id, from, &server.tasks);
    let Some(mut report) = report.clone().filter(|report| !report.is_busy) else {
        return answer(report);
    };
    let twin = server.handoffs.get(id)?;
    if report.terms.parcel.is_none() {
        return prospects::once_surveyed(server, prospects::checkouts_of([twin]), move |server| {
            answer(twin::report(&server.handoffs, id, from, &server.tasks))
        });
    }
    // After a restart, its last commit may be behind its files.
    let (site, message) = (twin.site.clone().filter(|_| twin.holds_parcel), twin.commit_message());
    let record = move |session: &Session, _: &OffLoop| {
        report.result =
            site.map(|site| site.record(&message, &session.worktrees())).transpose()?.flatten();
        anyhow::Ok(report)
    };
    after(server, caller, record, |_, _, report| answer(report?))
}
