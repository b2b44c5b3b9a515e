//! Finding the worktrees that a command names, with all that makes each a piece of work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::caller::directory_of;
use super::{Caller, Reply, look};
use crate::daemon::OffLoop;
use crate::handoff::{Piece, is_worktree_name};
use crate::server::Server;
use crate::session::{Session, await_answer, nearest_directory};
use crate::superagent::model::Ticket;
use crate::superagent::store::Store;
use crate::worktree::Worktree;

/// A pane's or a Ticket's.
pub struct OpenWorktree {
    pub worktree: Worktree,
    pub piece: Piece,
    pub ticket: Option<Ticket>,
}

/// Goes on with the worktrees of these names or paths; without any, with all of the caller's project.
pub fn find(
    server: &mut Server,
    caller: &Caller,
    names: Vec<String>,
    rest: impl FnOnce(&mut Server, &Caller, Vec<OpenWorktree>) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let directory = directory_of(server, caller.pane);
    let last_checks = server.handoffs.last_checks().clone();
    let tickets = server.superagent.switch.store();
    let read = move |near: &Path, session: &Session, off_loop: &OffLoop| {
        let (near, store) = (nearest_directory(near, off_loop), session.worktrees());
        let mut found: Vec<Worktree> = Vec::new();
        for name in &names {
            let worktree = store.find(name, &near)?;
            await_answer(&worktree.origin, off_loop);
            if !found.contains(&worktree) {
                found.push(worktree);
            }
        }
        if names.is_empty() {
            found = store.all();
            let checkouts = checkouts_near(&near, &found);
            found.retain(|it| {
                checkouts.contains(&it.origin) && !it.partial && !is_worktree_name(&it.name)
            });
        }
        let describe = |worktree: Worktree| {
            let ticket = ticket_in(&tickets, &worktree.path)?;
            let brief = ticket.as_ref().map(|it| (it.title.as_str(), it.note.as_str()));
            let piece = Piece::of_worktree(&worktree, &last_checks, brief)?;
            Ok(OpenWorktree { worktree, piece, ticket })
        };
        found.into_iter().map(describe).collect::<Result<Vec<_>>>()
    };
    look(server, caller, directory, read, |server, caller, found| {
        // Its view would go on showing one diff, and its verdict would be about another.
        let owner = found.iter().find_map(|it| server.handoffs.working_in(&it.worktree.path));
        if let Some(handoff) = owner {
            bail!("that is the work of hand-off {}; use the hand-off instead", handoff.id);
        }
        rest(server, caller, found)
    })
}

pub fn find_one(
    server: &mut Server,
    caller: &Caller,
    name: String,
    rest: impl FnOnce(&mut Server, &Caller, OpenWorktree) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    find(server, caller, vec![name], |server, caller, mut found| {
        rest(server, caller, found.remove(0))
    })
}

/// The checkouts that hold `directory`, or that a worktree which holds it was made from.
pub fn checkouts_near(directory: &Path, all: &[Worktree]) -> BTreeSet<PathBuf> {
    let is_near =
        |it: &&Worktree| directory.starts_with(&it.origin) || directory.starts_with(&it.path);
    all.iter().filter(is_near).map(|worktree| worktree.origin.clone()).collect()
}

/// The open Ticket that works in a worktree. The store answers also while the Super-agent is off.
pub fn ticket_in(store: &Path, root: &Path) -> Result<Option<Ticket>> {
    let tickets = Store::existing(store)?.map(|store| store.live_tickets()).transpose()?;
    let works_there = |ticket: &Ticket| {
        ticket.stage.is_open()
            && ticket.site.as_ref().is_some_and(|it| it.directory.starts_with(root))
    };
    Ok(tickets.into_iter().flatten().filter(works_there).max_by_key(|ticket| ticket.id))
}
