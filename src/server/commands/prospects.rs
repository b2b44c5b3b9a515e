//! The lists of hand-offs and worktrees, which say what accepting each would do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::caller::directory_of;
use super::{Caller, DONE, Reply, look, pieces, when, worktree};
use crate::daemon::OffLoop;
use crate::handoff::{Handoff, Wish};
use crate::protocol::Outcome;
use crate::protocol::handoff::{CheckState, HandoffId, WorktreeInfo};
use crate::server::Server;
use crate::server::waiters::Awaited;
use crate::session::Session;
use crate::ui::picker::Item;
use crate::ui::{Overlay, handoffs};
use crate::worktree::Worktree;

/// Goes on with `rest` once each of the checkouts has had a new survey, or does not answer.
fn once_surveyed(
    server: &mut Server,
    checkouts: BTreeSet<PathBuf>,
    rest: impl FnOnce(&mut Server) -> Result<Reply> + 'static,
) -> Result<Reply> {
    let wishes = checkouts.iter().map(|it| server.handoffs.surveys.want(it)).collect();
    once_over(server, wishes, Box::new(rest))
}

type Rest = Box<dyn FnOnce(&mut Server) -> Result<Reply>>;

fn once_over(server: &mut Server, wishes: Vec<Wish>, rest: Rest) -> Result<Reply> {
    if wishes.iter().all(|wish| server.handoffs.surveys.is_over(wish)) {
        return rest(server);
    }
    Ok(when(server, Awaited::Survey, None, |server| once_over(server, wishes, rest)))
}

fn checkouts_of<'a>(handoffs: impl IntoIterator<Item = &'a Handoff>) -> BTreeSet<PathBuf> {
    let at_rest = handoffs.into_iter().filter(|handoff| !handoff.is_busy());
    at_rest.filter_map(|handoff| Some(handoff.open_worktree()?.origin.clone())).collect()
}

pub fn list_handoffs(server: &mut Server) -> Result<Reply> {
    once_surveyed(server, checkouts_of(server.handoffs.iter()), |Server { handoffs, .. }| {
        Ok(Outcome::Handoffs(handoffs.iter().map(|it| handoffs.describe(it)).collect()).into())
    })
}

pub fn show_handoff(server: &mut Server, id: HandoffId) -> Result<Reply> {
    once_surveyed(
        server,
        checkouts_of([server.handoffs.get(id)?]),
        move |Server { handoffs, .. }| {
            Ok(Outcome::Handoff(handoffs.describe(handoffs.get(id)?).into()).into())
        },
    )
}

/// The list opens at once, and its rows are revised when more is known.
pub fn pick_handoff(server: &mut Server, caller: &Caller) -> Result<Reply> {
    caller.open(server, handoffs::list(&server.handoffs))?;
    let caller = caller.clone();
    once_surveyed(server, checkouts_of(server.handoffs.iter()), move |server| {
        let rows = server.handoffs.iter().map(|it| handoffs::row(it, &server.handoffs)).collect();
        revise(server, &caller, handoffs::LIST, rows)
    })
}

fn revise(server: &mut Server, caller: &Caller, title: &str, rows: Vec<Item>) -> Result<Reply> {
    let client = caller.client.and_then(|id| server.clients.respond(id));
    if let Some(Overlay::Picker(picker)) = client.and_then(|client| client.overlay.as_mut())
        && picker.title == title
    {
        rows.into_iter().for_each(|row| picker.revise(row));
    }
    DONE
}

/// Goes on with all worktrees, and the caller's project if it has any of them.
fn with_worktrees(
    server: &mut Server,
    caller: &Caller,
    rest: impl FnOnce(&mut Server, &Caller, Vec<Worktree>, BTreeSet<PathBuf>) -> Result<Reply>
    + Send
    + 'static,
) -> Result<Reply> {
    let near = directory_of(server, caller.pane);
    let read = move |_: &Path, session: &Session, _: &OffLoop| Ok(session.worktrees().all());
    look(server, caller, server.session.paths.state.clone(), read, move |server, caller, all| {
        let checkouts = pieces::checkouts_near(&near, &all);
        rest(server, caller, all, checkouts)
    })
}

fn describe(server: &mut Server, all: &[Worktree]) -> Vec<WorktreeInfo> {
    server.panes.inspect_all();
    let describe = |worktree: &Worktree| {
        let outlook = server.handoffs.prospects.outlook(&worktree.path);
        let passed = worktree.checked.as_ref().filter(|it| it.state == CheckState::Passed);
        let is_stale = |tree| outlook.map(|outlook| outlook.outdates(Some(tree)));
        WorktreeInfo {
            name: worktree.name.clone(),
            branch: worktree.branch.clone(),
            path: worktree.path.display().to_string(),
            origin: worktree.origin.display().to_string(),
            panes: server.workbench().panes_in(&worktree.path),
            handoff: worktree::handoff_in(server, worktree).map(|handoff| handoff.id),
            check: worktree.checked.as_ref().map_or(CheckState::None, |checked| checked.state),
            stale: passed.map_or(Some(false), |checked| is_stale(&checked.tree)),
            conflicts: outlook.map(|outlook| outlook.conflicting_names()).unwrap_or_default(),
            conflicts_with: server.handoffs.clashes(&worktree.path),
        }
    };
    all.iter().map(describe).collect()
}

pub fn list_worktrees(server: &mut Server, caller: &Caller) -> Result<Reply> {
    with_worktrees(server, caller, |server, _, all, checkouts| {
        once_surveyed(server, checkouts, move |server| {
            Ok(Outcome::Worktrees(describe(server, &all)).into())
        })
    })
}

pub fn pick_worktree(server: &mut Server, caller: &Caller, is_to_remove: bool) -> Result<Reply> {
    with_worktrees(server, caller, move |server, caller, all, checkouts| {
        let picker = handoffs::worktrees(&describe(server, &all), is_to_remove);
        caller.open(server, picker)?;
        let caller = caller.clone();
        once_surveyed(server, checkouts, move |server| {
            let mut infos = describe(server, &all);
            // A row is found by its name, which a worktree of another project may have too.
            infos.retain(|info| all.iter().filter(|other| other.name == info.name).count() == 1);
            let rows = infos.iter().map(|info| handoffs::worktree_row(info, false)).collect();
            revise(server, &caller, handoffs::WORKTREES, rows)
        })
    })
}
