//! Reaching, listing and ending sessions' servers, also those that do not answer.
//!
//! All of it blocks. A server must not do any of it to its own session: see [`holder`].

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::{claim, holder};
use crate::dial::{Connection, Gone, LAST_GREETING_TIME, PROBE_TIME, Silent};
use crate::protocol::{ErrorKind, Welcome};
use crate::store::{Paths, SessionPaths};

/// For a server that holds the lock to make its socket, or to finish leaving.
pub const PATIENCE: Duration = Duration::from_secs(10);
pub const PAUSE: Duration = Duration::from_millis(10);

/// A session that has a server.
pub enum Running {
    Answers(Welcome),
    Silent { name: String, pid: u32 },
}

impl Running {
    pub fn welcome(self) -> Option<Welcome> {
        match self {
            Self::Answers(welcome) => Some(welcome),
            Self::Silent { .. } => None,
        }
    }
}

/// A session whose server has gone without ending it.
pub struct Stopped {
    pub name: String,
    pub directory: Option<PathBuf>,
}

pub fn is_stopped(session: &SessionPaths) -> bool {
    holder(session).is_none() && session.is_saved()
}

pub fn stopped(paths: &Paths) -> Result<Vec<Stopped>> {
    let describe =
        |it: SessionPaths| Stopped { directory: paths.directory_of(&it), name: it.title() };
    Ok(paths.sessions()?.into_iter().filter(is_stopped).map(describe).collect())
}

/// Whether it is worth asking.
pub fn may_run(session: &SessionPaths) -> bool {
    session.socket.exists() || holder(session).is_some()
}

pub fn not_running(session: &SessionPaths) -> anyhow::Error {
    ErrorKind::Missing.error(format!("session {} is not running", session.name))
}

/// None if the session has no server. One that has lost its socket is asked for a new one.
pub fn connect(session: &SessionPaths) -> Result<Option<Connection>> {
    connect_within(session, PATIENCE)
}

pub(super) fn connect_within(
    session: &SessionPaths,
    patience: Duration,
) -> Result<Option<Connection>> {
    let deadline = Instant::now() + patience;
    loop {
        let error = match Connection::open(&session.socket) {
            Ok(connection) => return Ok(Some(connection)),
            Err(error) => error,
        };
        let Some(pid) = holder(session) else { return Ok(None) };
        let failure = anyhow!(
            "session {} has a server, process {}, but not at {}: {error}",
            session.name,
            pid.as_raw_pid(),
            session.socket.display()
        );
        // A sandbox has closed the socket, which says nothing of the server.
        if error.kind() == io::ErrorKind::PermissionDenied {
            return Err(failure);
        }
        if Instant::now() >= deadline {
            return Err(failure.context(Silent));
        }
        // Asks for a new socket. Any process that does not expect this signal ignores it.
        kill_process(pid, Signal::URG).ok();
        thread::sleep(PAUSE);
    }
}

/// Those of `sessions` that are running, in order. All are asked at once, so that none waits for
/// another.
pub fn survey(sessions: &[SessionPaths]) -> Vec<Running> {
    thread::scope(|scope| {
        let candidates = sessions.iter().filter(|session| may_run(session));
        let asked: Vec<_> = candidates.map(|session| scope.spawn(|| ask(session))).collect();
        asked.into_iter().filter_map(|asked| asked.join().ok()?).collect()
    })
}

/// None if it is not running.
pub fn ask(session: &SessionPaths) -> Option<Running> {
    let deadline = Instant::now() + PROBE_TIME;
    loop {
        match connect_within(session, PROBE_TIME).transpose()?.and_then(Connection::probe) {
            Ok(welcome) => return Some(Running::Answers(welcome)),
            // A server that is on its way out still accepts for a moment.
            Err(error) if error.is::<Gone>() && Instant::now() < deadline => thread::sleep(PAUSE),
            Err(_) => {
                let pid = holder(session)?.as_raw_pid().cast_unsigned();
                return Some(Running::Silent { name: session.title(), pid });
            }
        }
    }
}

/// Ends a session and waits for that. A server that does not answer is killed, and a stopped
/// session is dropped.
pub fn end(session: &SessionPaths) -> Result<()> {
    if is_stopped(session) && forget(session)? {
        return Ok(());
    }
    let server = holder(session);
    if let Some(server) = server {
        // One that was stopped by a signal can then end its panes in good order.
        kill_process(server, Signal::CONT).ok();
    }
    let stopped = connect_within(session, LAST_GREETING_TIME)
        .and_then(|connection| connection.ok_or_else(|| not_running(session))?.stop());
    match (stopped, server) {
        (Err(error), Some(server)) if error.is::<Silent>() => kill(session, server),
        (stopped, _) => stopped,
    }
}

/// Ends each of `sessions` that is running, even if one of them cannot be ended.
pub fn end_running(sessions: &[SessionPaths]) -> Result<()> {
    let running = sessions.iter().filter(|session| holder(session).is_some());
    running.map(end).collect::<Vec<_>>().into_iter().collect()
}

/// The system then hangs up on the panes, as when a terminal is closed.
fn kill(session: &SessionPaths, server: Pid) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while holder(session) == Some(server) {
        let pid = server.as_raw_pid();
        kill_process(server, Signal::KILL).ok();
        ensure!(Instant::now() < deadline, "the server, process {pid}, cannot be killed");
        thread::sleep(PAUSE);
    }
    forget(session).map(drop)
}

/// False if a server has started meanwhile, which then owns the files.
fn forget(session: &SessionPaths) -> Result<bool> {
    let Some(_lock) = claim(session)? else { return Ok(false) };
    session.forget();
    session.remove_runtime();
    Ok(true)
}
