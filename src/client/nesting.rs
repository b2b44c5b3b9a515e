//! Keeps a session from being shown inside itself, through any number of other sessions. Each
//! would shrink to fit the next, and draw the next one's frames without end.
//!
//! A client in a pane locks a file that says where its session is shown. The lock goes with the
//! client however that ends, and no server has to answer for it.

use std::fs::{self, File};
use std::io;

use anyhow::{Result, bail};
use rustix::fs::FlockOperation;

use crate::daemon;
use crate::pty::process;
use crate::store::{self, Paths, SessionPaths};

/// The record that this terminal shows a session, which holds until it is dropped.
pub struct Nesting {
    _lock: Option<File>,
}

impl Nesting {
    /// Fails if this terminal is inside `session`.
    pub fn begin(paths: &Paths, session: &SessionPaths) -> Result<Self> {
        let Some(host) = session_of_terminal(paths) else { return Ok(Self { _lock: None }) };
        // Before the check, so that two clients that close a ring at once cannot both pass. A full
        // disk is no reason to refuse.
        let lock = record(session, &host).ok();
        let place = format!("this is a pane of session {}", host.name);
        if host.name == session.name {
            bail!("{place}, which cannot show itself; `superterm -s NAME` opens another");
        }
        if is_shown_inside(paths, host, &session.name) {
            bail!(
                "{place}, which is shown inside session {}; that cannot show itself",
                session.name
            );
        }
        Ok(Self { _lock: lock })
    }
}

/// The session that has this terminal as a pane. Variables do not tell, because a terminal that was
/// opened from a pane inherits them.
fn session_of_terminal(paths: &Paths) -> Option<SessionPaths> {
    let leader = rustix::termios::tcgetsid(io::stdin()).ok()?;
    let server = process::find(leader.as_raw_pid().cast_unsigned())?.parent;
    paths.sessions().ok()?.into_iter().find(|session| {
        daemon::holder(session).is_some_and(|pid| pid.as_raw_pid().cast_unsigned() == server)
    })
}

fn record(session: &SessionPaths, host: &SessionPaths) -> io::Result<File> {
    store::create_private(&session.hosts())?;
    let path = session.hosts().join(&host.name);
    let file = File::options().read(true).append(true).create(true).open(path)?;
    rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockShared)?;
    Ok(file)
}

/// It never opens the records of `outer`, which would give up this process's lock among them.
fn is_shown_inside(paths: &Paths, inner: SessionPaths, outer: &str) -> bool {
    let mut seen = vec![inner.name.clone()];
    let mut unvisited = vec![inner];
    while let Some(session) = unvisited.pop() {
        for entry in fs::read_dir(session.hosts()).into_iter().flatten().flatten() {
            let host = entry.file_name().to_string_lossy().into_owned();
            if seen.contains(&host) || daemon::locker(&entry.path()).is_none() {
                continue;
            }
            if host == outer {
                return true;
            }
            unvisited.extend(paths.session(&host));
            seen.push(host);
        }
    }
    false
}
