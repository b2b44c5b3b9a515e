//! An attached client. The server reads and draws the terminal; this only minds signals.

use std::future::poll_fn;
use std::io::Write;
use std::os::fd::AsFd;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::terminal::{self, Terminal};
use super::{Nesting, Start};
use crate::daemon;
use crate::dial::{self, Connection, Request};
use crate::protocol::{self, Attach, Departure, Outcome, PROTOCOL};
use crate::store::{Paths, SessionPaths};
use crate::term::inert;

const FATAL: [i32; 7] = [
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];
/// For the server to stop drawing, when a signal says to leave.
const LEAVE_TIME: Duration = Duration::from_secs(1);

struct Signals {
    resized: Signal,
    suspend: Signal,
    fatal: Vec<Signal>,
}

/// Returns when the user detaches or the session ends.
pub fn attach(paths: &Paths, session: SessionPaths) -> Result<()> {
    let farewell = visit(paths, session)?;
    writeln!(std::io::stdout(), "[{}]", inert::line(&farewell)).ok();
    Ok(())
}

/// The same, but gives the line that says how it ended, and does not print it.
pub fn visit(paths: &Paths, session: SessionPaths) -> Result<String> {
    daemon::block_on(follow_sessions(paths, session))
}

async fn follow_sessions(paths: &Paths, mut session: SessionPaths) -> Result<String> {
    let terminal = Terminal::find()?;
    let listen = |number| signal(SignalKind::from_raw(number));
    let fatal = FATAL.into_iter().map(listen).collect::<Result<_, _>>()?;
    let mut signals =
        Signals { resized: listen(libc::SIGWINCH)?, suspend: listen(libc::SIGTSTP)?, fatal };
    let mut request = terminal.describe();
    loop {
        let entered = Nesting::begin(paths, &session)
            .and_then(|nesting| Ok((nesting, enter(paths, &session, &terminal, &request)?)));
        let (nesting, connection) = match (entered, &request.previous_session) {
            (Ok(entered), _) => entered,
            (Err(error), None) => return Err(error),
            (Err(error), Some(previous)) => {
                session = paths.session(previous)?;
                let turned_back = Some(format!("{error:#}"));
                request = Attach { turned_back, ..terminal.describe() };
                continue;
            }
        };
        request.turned_back = None;
        request.then = None;
        let departure = stay(connection, &mut signals).await?;
        let name = session.title();
        drop(nesting);
        match departure {
            Departure::Detached => return Ok(format!("detached from session {name}")),
            Departure::Ended => return Ok(format!("session {name} ended")),
            Departure::Stopped => {
                return Ok(format!(
                    "session {name} was stopped; `superterm -s {name}` brings it back"
                ));
            }
            Departure::Upgraded => {
                let socket = session.socket.clone();
                let upgraded = tokio::task::spawn_blocking(move || dial::await_upgrade(&socket));
                let welcome = tokio::select! {
                    welcome = upgraded => welcome??,
                    () = any(&mut signals.fatal) => return Ok(format!("detached from session {name}")),
                };
                if welcome.protocol != PROTOCOL {
                    terminal::give_back();
                    match super::become_upgraded(paths, &name, &[])? {}
                }
            }
            Departure::Suspended => {
                terminal::give_back();
                rustix::process::kill_process(
                    rustix::process::getpid(),
                    rustix::process::Signal::STOP,
                )?;
            }
            Departure::Switch { session: next, then } => {
                let previous = std::mem::replace(&mut session, paths.session(&next)?).name;
                request = Attach { previous_session: Some(previous), then, ..request };
            }
        }
    }
}

fn enter(
    paths: &Paths,
    session: &SessionPaths,
    terminal: &Terminal,
    request: &Attach,
) -> Result<Connection> {
    let mut start = Start { size: terminal.size(), directories: Vec::new() };
    // After a switch, this process's directory may be in any project.
    if let Some(previous) = &request.previous_session
        && !session.is_saved()
    {
        start.directories.extend(paths.project_named(&session.name));
        start.directories.extend(paths.directory_of(&paths.session(previous)?));
    }
    super::connect_or_start(session, start, |connection| {
        let device = terminal.for_server()?;
        terminal.take()?;
        connection.send(&Request::Attach(request.clone()), Some(device.as_fd()))
    })
}

async fn stay(connection: Connection, signals: &mut Signals) -> Result<Departure> {
    let mut stream = connection.stream().try_clone()?;
    let mut say =
        move |request| protocol::encode(&request).map(|line| stream.write_all(&line).ok());
    let mut outcome = tokio::task::spawn_blocking(|| connection.outcome());
    let leaving = loop {
        tokio::select! {
            outcome = &mut outcome => match outcome?? {
                Outcome::Left(departure) => return Ok(departure),
                other => bail!("the server answered {other:?}"),
            },
            _ = signals.resized.recv() => say(Request::Resized)?,
            _ = signals.suspend.recv() => break Departure::Suspended,
            () = any(&mut signals.fatal) => break Departure::Detached,
        };
    };
    say(Request::Leave(leaving.clone()))?;
    tokio::time::timeout(LEAVE_TIME, outcome).await.ok();
    Ok(leaving)
}

async fn any(signals: &mut [Signal]) {
    poll_fn(|cx| {
        let has_come = signals.iter_mut().any(|signal| signal.poll_recv(cx).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}
