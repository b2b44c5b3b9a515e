//! Bringing a hand-off or a worktree up to the user's files, and checking a worktree.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::handoff::{checkout, give_environment};
use super::pieces::{self, OpenWorktree};
use super::{Caller, DONE, Reply, after_future, errand, look, when, worktree};
use crate::command::{SendMessage, SuperCommand};
use crate::daemon::{OffLoop, off_loop};
use crate::git::some_names;
use crate::handoff::{Errand, request_to_resolve};
use crate::protocol::PaneId;
use crate::protocol::handoff::{HandoffId, RunState};
use crate::protocol::report::State;
use crate::server::Server;
use crate::server::handoffs::flow;
use crate::server::waiters::Awaited;
use crate::session::{Session, await_answer};
use crate::superagent::control;
use crate::ui::landing as forms;
use crate::worktree::{Updated, Worktree};

const UP_TO_DATE: &str = "It has your present files already";

pub fn handoff(server: &mut Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    let own = caller
        .environment(server)
        .filter(|_| server.handoffs.get(id).is_ok_and(|it| it.environment().is_none()));
    let confirm = |directory: &Path, session: &Session, off_loop: &OffLoop| {
        await_answer(directory, off_loop);
        Ok(own.and_then(|it| it.confirm(directory, session, off_loop)))
    };
    look(server, caller, checkout(server, id)?, confirm, move |server, caller, environment| {
        give_environment(server, caller, id, environment)?;
        let root = server.handoffs.get(id)?.site()?.root.clone();
        ensure_no_agent_at_work(server, &root)?;
        let update = server.handoffs.get_mut(id)?.begin_update()?;
        errand::run(
            server,
            caller,
            vec![root],
            "Updating",
            update,
            move |server, caller, updated| {
                let Some(next) = server.handoffs.get_mut(id)?.end_update(updated)? else {
                    return Ok(Reply::line(UP_TO_DATE));
                };
                flow(server, id)?.advance(next);
                if caller.is_keys() {
                    return DONE;
                }
                Ok(when(server, Awaited::Handoff(id), caller.progress(), move |server| {
                    rested(server, id)
                }))
            },
        )
    })
}

fn rested(server: &Server, id: HandoffId) -> Result<Reply> {
    let handoff = server.handoffs.get(id)?;
    if let Some(markers) = handoff.conflict_markers() {
        bail!("hand-off {id} is not resolved. {markers}");
    }
    match handoff.attempt.run {
        RunState::Failed => bail!("hand-off {id} failed: {}", handoff.attempt.report),
        RunState::Succeeded => {
            Ok(Reply::line(format!("Updated; check: {}", handoff.attempt.check)))
        }
        _ => bail!("hand-off {id} is updated, but its run was stopped"),
    }
}

fn agents_in(server: &mut Server, root: &Path) -> Vec<PaneId> {
    let mut panes = worktree::panes_in(server, root);
    panes.retain(|id| server.workbench().panes[id].is_agent());
    panes
}

/// Its files must not change under it.
fn ensure_no_agent_at_work(server: &mut Server, root: &Path) -> Result<()> {
    for id in agents_in(server, root) {
        let is_busy =
            matches!(server.workbench().panes[&id].state(), State::Working | State::Blocked);
        ensure!(!is_busy, "the agent in pane {id} is at work there; wait for it");
    }
    Ok(())
}

pub fn worktree(server: &mut Server, caller: &Caller, name: String) -> Result<Reply> {
    pieces::find_one(server, caller, name, |server, caller, found| {
        let root = found.worktree.path.clone();
        errand::ensure_free(server, &root)?;
        ensure_no_agent_at_work(server, &root)?;
        if let Some(ticket) = found.ticket.as_ref().filter(|ticket| ticket.stage.is_active()) {
            bail!("the Worker of Ticket {} is at work there; wait for it", ticket.id);
        }
        let path = root.clone();
        let update = move |errand: &Errand| Worktree::at(&path)?.update(&errand.copy_progress());
        errand::run(server, caller, vec![root], "Updating", update, |server, caller, updated| {
            let updated = updated?;
            match (&updated.conflicts[..], updated.has_moved) {
                ([], false) => Ok(Reply::line(UP_TO_DATE)),
                ([], true) => conclude(server, caller, found),
                (conflicts, _) => {
                    let resolved = ask_to_resolve(server, caller, &found, conflicts);
                    let marked = describe_conflicts(&updated);
                    let resolved = resolved.map_err(|error| anyhow!("{marked}, but {error:#}"))?;
                    after_future(server, caller, resolved, move |server, caller, resolved| {
                        resolved.context(marked)?;
                        conclude(server, caller, found)
                    })
                }
            }
        })
    })
}

fn describe_conflicts(Updated { conflicts, unmerged, .. }: &Updated) -> String {
    let (kept, marked): (Vec<_>, Vec<_>) =
        conflicts.iter().cloned().partition(|name| unmerged.contains(&name.display().to_string()));
    let clause = |names: &[PathBuf], fate: &str| {
        (!names.is_empty()).then(|| format!("the conflicts in {} {fate}", some_names(names)))
    };
    let clauses =
        [clause(&marked, "are marked"), clause(&kept, "cannot be marked, so one side is kept")];
    clauses.into_iter().flatten().collect::<Vec<_>>().join(", and ")
}

/// Resolves when the Ticket's Worker, or the agent in the worktree, has had its turn.
fn ask_to_resolve(
    server: &mut Server,
    caller: &Caller,
    found: &OpenWorktree,
    conflicts: &[PathBuf],
) -> Result<Pin<Box<dyn Future<Output = Result<()>> + Send>>> {
    let text = request_to_resolve(conflicts);
    if let Some(&pane) = agents_in(server, &found.worktree.path).first() {
        let asked = server.panes.ask(pane, &text)?;
        caller.tell(server, format!("The agent in pane {pane} resolves the conflicts"));
        return Ok(Box::pin(async { asked.reply(std::future::pending::<()>()).await.map(drop) }));
    }
    let ticket = found
        .ticket
        .as_ref()
        .context("no agent works there; start one and update again, or resolve them yourself")?;
    caller.tell(server, format!("The Worker of Ticket {} resolves the conflicts", ticket.id));
    let cwd = Some(found.worktree.origin.clone());
    let message =
        SendMessage { ticket: Some(ticket.id), text, cwd, wait: true, ..SendMessage::default() };
    let switch = server.superagent.switch.clone();
    Ok(Box::pin(off_loop(move |_| control::run(&switch, SuperCommand::Send(message)).map(drop))))
}

/// Makes sure that no markers are left, and runs the worktree's check if it has one.
fn conclude(server: &mut Server, caller: &Caller, found: OpenWorktree) -> Result<Reply> {
    let root = found.worktree.path.clone();
    errand::ensure_free(server, &root)?;
    let work = move |errand: &Errand| {
        let marked = Worktree::at(&found.worktree.path)?.offer()?.files_with_markers()?;
        ensure!(marked.is_empty(), "there are still conflict markers in {}", some_names(&marked));
        match found.piece.check_command().filter(|_| errand.can_confine()) {
            Some(command) => {
                found.piece.check_worktree(errand, command).context("it is updated")?;
                Ok("Updated; check: passed")
            }
            None => Ok("Updated"),
        }
    };
    errand::run(server, caller, vec![root], "Updating", work, |_, _, said| said.map(Reply::line))
}

/// At the keyboard, the user sees the command before it runs.
pub fn check_worktree(
    server: &mut Server,
    caller: &Caller,
    name: String,
    command: Option<String>,
) -> Result<Reply> {
    pieces::find_one(
        server,
        caller,
        name,
        move |server, caller, OpenWorktree { worktree, piece, .. }| {
            let (given, last_checks) = (command.clone(), server.handoffs.last_checks().clone());
            let known = command.or(piece.check_command().map(Into::into));
            let propose = move |origin: &Path, _: &Session, _: &OffLoop| {
                Ok(known.or_else(|| last_checks.propose(origin)))
            };
            look(
                server,
                caller,
                worktree.origin.clone(),
                propose,
                move |server, caller, command| {
                    if given.is_none() && caller.is_keys() {
                        return caller.open(server, forms::check(&worktree, command)).and(DONE);
                    }
                    let command = command.filter(|it| !it.trim().is_empty());
                    let command = command
                        .context("no check is known for this project; give one with --command")?;
                    errand::ensure_free(server, &worktree.path)?;
                    let check = move |errand: &Errand| piece.check_worktree(errand, &command);
                    errand::run(
                        server,
                        caller,
                        vec![worktree.path],
                        "Checking",
                        check,
                        |_, _, checked| checked.map(|()| Reply::line("The check passed")),
                    )
                },
            )
        },
    )
}
