//! Refuses an agent in a pane the commands that its own session never sees: those that this process
//! carries out itself, and those for another session.

use std::env;

use anyhow::{Result, bail};

use crate::command::Access;
use crate::daemon;
use crate::dial::Request;
use crate::protocol::{Outcome, PaneId};
use crate::pty::process;
use crate::store::{Paths, SessionPaths};

/// For every command, wherever it is carried out.
pub fn check(paths: &Paths, access: Access) -> Result<()> {
    match access {
        Access::Anyone | Access::Bounded | Access::Unconfined(_) => Ok(()),
        Access::Person(_) | Access::User => refuse(enclosing_session(paths), access),
    }
}

/// For a command that goes to `session`. An agent starts no session, which would have its variables.
pub fn check_elsewhere(paths: &Paths, session: &SessionPaths, access: Access) -> Result<()> {
    if super::is_inside(session) || (access == Access::Anyone && daemon::holder(session).is_some())
    {
        return Ok(());
    }
    refuse(enclosing_session(paths).filter(|own| own.name != session.name), access)
}

/// The pane of the agent that this process belongs to, if that is in another session than this one.
pub fn agent_outside(paths: &Paths, session: &SessionPaths) -> Option<PaneId> {
    agent_pane(&enclosing_session(paths).filter(|own| own.name != session.name)?)
}

/// For a command that reaches no session, which would refuse any program in a pane what is the user's.
pub fn check_outside_panes(paths: &Paths, access: Access) -> Result<()> {
    if access == Access::User && enclosing_session(paths).is_some() {
        bail!(Access::NOT_FROM_PANES);
    }
    Ok(())
}

fn refuse(own: Option<SessionPaths>, access: Access) -> Result<()> {
    match own.and_then(|own| agent_pane(&own)) {
        // The setting that the refusal would name holds only in the agent's own session.
        Some(pane) if matches!(access, Access::Unconfined(_)) => {
            bail!(Access::Bounded.refusal(pane))
        }
        Some(pane) => bail!(access.refusal(pane)),
        None => Ok(()),
    }
}

/// The session that the variables name, or else the one whose server is above this process.
fn enclosing_session(paths: &Paths) -> Option<SessionPaths> {
    super::named_by_variables(paths).ok().flatten().or_else(|| {
        let lineage = process::lineage(std::process::id());
        paths.sessions().ok()?.into_iter().find(|session| {
            daemon::holder(session)
                .is_some_and(|pid| lineage.contains(&pid.as_raw_pid().cast_unsigned()))
        })
    })
}

fn agent_pane(session: &SessionPaths) -> Option<PaneId> {
    let request = Request::Identify { pane: super::own_pane() };
    let answer =
        daemon::sessions::connect(session).ok().flatten().and_then(|it| it.call(&request).ok());
    match answer {
        Some(Outcome::Agent(pane)) => pane,
        // A sandbox may close the socket, and a server of another version cannot be asked.
        _ => super::own_pane().filter(|_| env::var_os("SUPERTERM_AGENT").is_some()),
    }
}
