//! Undoing and discarding, for hand-offs and worktrees, and what is left to do after an accept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Caller, DONE, Reply, after, after_future, look, once_it_answers, worktree};
use crate::command::{Command, HandoffCommand, WorktreeCommand};
use crate::daemon::OffLoop;
use crate::handoff::{Leftovers, Site, undo};
use crate::protocol::Outcome;
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::server::Server;
use crate::server::waiters::{self, Awaited};
use crate::session::Session;
use crate::store;
use crate::ui::Overlay;
use crate::worktree::{Receipt, Recovery, Worktree};

/// Whether a command would overtake work on worktrees that nobody waits for.
pub fn must_wait(server: &Server, command: &Command) -> bool {
    let upkeep = &server.handoffs.upkeep;
    match command {
        Command::Handoff(HandoffCommand::New(_) | HandoffCommand::Form(_))
        | Command::Worktree(WorktreeCommand::New) => false,
        Command::Handoff(HandoffCommand::Undo { .. } | HandoffCommand::Pane { .. })
        | Command::Worktree(_) => upkeep.is_recovering || upkeep.removals > 0,
        Command::Handoff(_) => upkeep.is_recovering,
        _ => false,
    }
}

/// What the disk says of a hand-off at the start.
struct Found {
    id: HandoffId,
    key: Option<String>,
    receipt: Option<Receipt>,
    is_half_removed: bool,
}

fn sites(server: &Server, is_wanted: impl Fn(Acceptance) -> bool) -> Vec<(HandoffId, Site)> {
    let wanted = server.handoffs.iter().filter(|handoff| is_wanted(handoff.acceptance));
    wanted.filter_map(|handoff| Some((handoff.id, handoff.site.clone()?))).collect()
}

/// Ends the accepts that a server's death cut short, and brings the hand-offs in step.
pub fn recover_accepts(server: &mut Server) {
    let store = server.session.worktrees();
    let sites = sites(server, |acceptance| acceptance != Acceptance::Discarded);
    let accepted = server.handoffs.iter().filter(|it| it.acceptance == Acceptance::Accepted);
    let accepted: BTreeSet<HandoffId> = accepted.map(|handoff| handoff.id).collect();
    let recover = move |_: &OffLoop| {
        let recoveries = store.recover();
        let find = |(id, site): (HandoffId, Site)| {
            let receipt = site.receipt(&store).ok().flatten().and_then(with_destination);
            // Only an accept removes a worktree unasked, and hundreds may be waiting for one.
            let is_half_removed = (receipt.is_some() || accepted.contains(&id))
                && site.worktree(&store).ok().flatten().is_some_and(|it| it.partial);
            Found { id, key: site.receipt_key(), receipt, is_half_removed }
        };
        (recoveries, sites.into_iter().map(find).collect::<Vec<_>>())
    };
    server.handoffs.upkeep.is_recovering = true;
    let trials = server.session.worktrees();
    server.jobs.look(move |_| trials.remove_dead_trials(), |_, ()| {});
    server.jobs.background(recover, |server, (recoveries, found)| {
        server.handoffs.upkeep.is_recovering = false;
        for found in found {
            catch_up(server, found, &recoveries).ok();
        }
        let describe = |recovery: &Result<Recovery>| match recovery {
            Ok(recovery) => recovery.to_string(),
            Err(error) => format!("{error:#}"),
        };
        if !recoveries.is_empty() {
            let all: Vec<_> = recoveries.iter().map(describe).collect();
            server.clients.report(anyhow::Error::msg(all.join(". ")));
            server.views.reviews.outdate();
        }
        waiters::wake(server, Awaited::Upkeep);
    });
}

/// None if only the checkout knows it, and that does not answer.
fn with_destination(mut receipt: Receipt) -> Option<Receipt> {
    let order = &mut receipt.order;
    if !receipt.undone && order.planned.is_some() && order.destination.is_none() {
        if !store::answers_soon(&order.checkout) {
            return None;
        }
        order.destination = order.find_destination().ok().flatten();
    }
    Some(receipt)
}

fn catch_up(server: &mut Server, found: Found, recoveries: &[Result<Recovery>]) -> Result<()> {
    let Found { id, key, receipt, is_half_removed } = found;
    let recovery = recoveries.iter().flatten().find(|it| Some(&it.key) == key.as_ref());
    let handoff = server.handoffs.get(id)?;
    let receipt = receipt.filter(|receipt| handoff.lags_behind(receipt));
    if receipt.is_some() || recovery.is_some() {
        server.handoffs.get_mut(id)?.catch_up(receipt.as_ref(), recovery);
    }
    let is_accepted = server.handoffs.get(id)?.acceptance == Acceptance::Accepted;
    if is_accepted && (receipt.is_some() || is_half_removed) {
        remove_if_spent(server, id)?;
    }
    Ok(())
}

/// An accepted hand-off's worktree goes if it holds nothing else and no pane is in it. One that
/// cannot be removed stays in the list of worktrees.
pub fn remove_if_spent(server: &mut Server, id: HandoffId) -> Result<()> {
    let site = server.handoffs.get(id)?.site()?.clone();
    let store = server.session.worktrees();
    let is_spent = |worktree: &Worktree| worktree.loss().is_ok_and(|loss| loss.is_empty());
    let end = |server: &mut Server| {
        server.handoffs.upkeep.removals -= 1;
        waiters::wake(server, Awaited::Upkeep);
    };
    server.handoffs.upkeep.removals += 1;
    server.jobs.background(
        move |_| site.worktree(&store).ok().flatten().filter(is_spent),
        move |server, spent| match spent {
            Some(spent) if worktree::panes_in(server, &spent.path).is_empty() => {
                let removal = worktree::remove(server, spent);
                let jobs = server.jobs.clone();
                tokio::spawn(async move {
                    removal.await.ok();
                    jobs.send(end);
                });
            }
            _ => end(server),
        },
    );
    Ok(())
}

pub fn undo_handoff(server: &mut Server, caller: &Caller, id: HandoffId) -> Result<Reply> {
    let Some(undo) = server.handoffs.get_mut(id)?.begin_undo()? else {
        server.views.reviews.outdate();
        let said = format!("Hand-off {id} is open again. It works in place, so no file changed");
        caller.tell(server, &said);
        return Ok(Reply::line(said));
    };
    caller.tell(server, format!("Undoing hand-off {id}…"));
    after(
        server,
        caller,
        |session, _| undo(session),
        move |server, _, taken_back| {
            server.views.reviews.outdate();
            server.handoffs.surveys.outdate();
            server.handoffs.get_mut(id)?.end_undo(taken_back).map(Reply::line)
        },
    )
}

pub fn discard_handoff(
    server: &mut Server,
    caller: &Caller,
    id: HandoffId,
    force: bool,
) -> Result<Reply> {
    let find = server.handoffs.get_mut(id)?.begin_discard(force)?;
    after(
        server,
        caller,
        |session, _| find(&session.worktrees()),
        move |server, caller, found| {
            let handoff = server.handoffs.get_mut(id)?;
            let leftovers = found.inspect_err(|_| handoff.end_discard(false))?;
            handoff.note_leftovers(&leftovers);
            let question = format!("Discard hand-off {id}?");
            let forced = HandoffCommand::Discard { id, force: true }.into();
            match leftovers {
                Leftovers { worktree: Some((found, _)), .. } if force => {
                    let removal = worktree::remove(server, found);
                    after_future(server, caller, removal, move |server, _, removed| {
                        server.handoffs.get_mut(id)?.end_discard(removed.is_ok());
                        removed.map(Reply::line)
                    })
                }
                Leftovers { worktree: Some((found, loss)), .. } => {
                    handoff.end_discard(false);
                    worktree::confirm_removal(server, caller, &question, &found, &loss, forced)
                }
                _ if !force && caller.is_keys() => {
                    handoff.end_discard(false);
                    let question =
                        format!("{question} It has no worktree, so no file is changed back.");
                    caller.open(server, Overlay::Confirm { question, command: forced }).and(DONE)
                }
                _ => {
                    handoff.end_discard(true);
                    Ok(Reply::line("Discarded; no file was changed back"))
                }
            }
        },
    )
}

pub fn undo_worktree(
    server: &Server,
    caller: &Caller,
    name: String,
    near: PathBuf,
) -> Result<Reply> {
    let find = move |near: &Path, session: &Session, _: &OffLoop| {
        session.worktrees().last_accept(&name, near)
    };
    look(server, caller, near, find, |server, caller, receipt| {
        let checkout = receipt.order.checkout.clone();
        once_it_answers(server, caller, checkout, |server, caller| {
            take_back(server, caller, receipt)
        })
    })
}

fn take_back(server: &Server, caller: &Caller, receipt: Receipt) -> Result<Reply> {
    let undo = move |session: &Session, _: &OffLoop| {
        let store = session.worktrees();
        let order = &receipt.order;
        undo::ensure_possible(order)?;
        let said = undo::take_back(&receipt, &store)?;
        let remake = || {
            let is_gone = store.source_of(order)?.is_none();
            let Some(source) = order.source.as_ref().filter(|_| is_gone) else {
                return Ok(String::new());
            };
            let preparation = session.config.worktree.preparation(&order.checkout);
            let mut worktree = store.create(&order.checkout, &source.name, &preparation)?;
            worktree.take_up(&receipt, &preparation)?;
            anyhow::Ok(format!("; the work is in worktree {} again", worktree.name))
        };
        let whereabouts = remake().unwrap_or_else(|error| {
            format!("; the work is only in commit {}, with no worktree: {error:#}", order.work)
        });
        anyhow::Ok(Outcome::Text(format!("{said}{whereabouts}\n")))
    };
    after(server, caller, undo, |server, _, said| {
        server.views.reviews.outdate();
        said.map(Reply::Now)
    })
}
