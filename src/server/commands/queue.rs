//! Waiting for several hand-offs, and setting them going again.

use std::path::Path;

use anyhow::{Result, ensure};

use super::handoff::give_environment;
use super::{Caller, DONE, Reply, look, when};
use crate::daemon::OffLoop;
use crate::handoff::{Handoff, Job};
use crate::protocol::Outcome;
use crate::protocol::handoff::{HandoffId, RunState};
use crate::server::Server;
use crate::server::handoffs::flow;
use crate::server::waiters::Awaited;
use crate::session::Session;

/// Once none of them is at work, gives `text` and their warnings. It fails if a run did not
/// succeed, unless another of the same race did.
pub fn wait(server: &mut Server, ids: Vec<HandoffId>, text: Option<String>) -> Result<Reply> {
    let handoffs = ids.iter().map(|id| server.handoffs.get(*id)).collect::<Result<Vec<_>>>()?;
    let awaited = server.handoffs.at_work().find(|id| ids.contains(id));
    if let Some(id) = awaited {
        return Ok(when(server, Awaited::Handoff(id), None, |server| wait(server, ids, text)));
    }
    let has_result = |job: Job| {
        handoffs.iter().any(|it| Job::of(it) == job && it.attempt.run == RunState::Succeeded)
    };
    let lost = handoffs.iter().filter(|handoff| !has_result(Job::of(handoff)));
    let failures: Vec<_> = lost.filter_map(|handoff| failure(handoff)).collect();
    ensure!(failures.is_empty(), failures.join("\n"));

    let mut notes = Vec::new();
    for handoff in handoffs {
        notes.extend(failure(handoff));
        notes.extend(handoff.remarks().iter().map(|it| format!("hand-off {}: {it}", handoff.id)));
    }
    Ok(text.map_or(Outcome::Done, |text| Outcome::Reply { text, notes }).into())
}

fn failure(Handoff { id, attempt, .. }: &Handoff) -> Option<String> {
    match attempt.run {
        RunState::Succeeded => None,
        RunState::Failed => Some(format!("hand-off {id} failed: {}", attempt.report)),
        RunState::Interrupted => {
            Some(format!("hand-off {id} was interrupted; `handoff resume {id}` goes on with it"))
        }
        _ => Some(format!("hand-off {id} was stopped")),
    }
}

/// Puts them back in the queue. None is, unless all can be.
pub fn resume(server: &mut Server, caller: &Caller, mut ids: Vec<HandoffId>) -> Result<Reply> {
    ids.sort();
    ids.dedup();
    let Some(first) = ids.first() else { return DONE };
    let directory = server.handoffs.get(*first)?.brief.directory.clone();
    let own = caller.environment(server);
    let confirm = |directory: &Path, session: &Session, off_loop: &OffLoop| {
        Ok(own.and_then(|it| it.confirm(directory, session, off_loop)))
    };
    look(server, caller, directory.clone(), confirm, move |server, caller, environment| {
        ids.iter().try_for_each(|id| server.handoffs.get(*id)?.ensure_resumable())?;
        for id in ids {
            let handoff = server.handoffs.get_mut(id)?;
            let next = handoff.resume()?;
            if handoff.environment().is_none() && handoff.brief.directory == directory {
                give_environment(server, caller, id, environment.clone())?;
            }
            flow(server, id)?.advance(next);
        }
        DONE
    })
}
