//! Reaching a session's server, starting it if need be, and lending it the terminal.

mod attach;
mod examine;
mod nesting;
mod terminal;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

pub use attach::{attach, visit};
pub use examine::examine_terminal;
pub use nesting::Nesting;

use crate::daemon;
use crate::daemon::sessions::{PATIENCE, PAUSE, connect};
use crate::dial::{Connection, Gone, Silent};
use crate::store::{Paths, SessionPaths};
use crate::term::Size;

/// How a session's server is started, if it has none.
#[derive(Default)]
pub struct Start {
    /// That of a terminal about to attach, so that the first shell needs no resize.
    pub size: Option<Size>,
    /// In place of this process's: the first of these that is still there.
    pub directories: Vec<PathBuf>,
}

/// Gives a connection on which `send` has made its request.
pub fn connect_or_start(
    session: &SessionPaths,
    start: Start,
    send: impl Fn(&mut Connection) -> Result<()>,
) -> Result<Connection> {
    let deadline = Instant::now() + PATIENCE;
    while let Some(mut connection) = connect(session)? {
        match send(&mut connection) {
            // A server that was just killed still accepts for a moment, but never greets.
            Err(error) if error.is::<Gone>() && Instant::now() < deadline => thread::sleep(PAUSE),
            // A child that a killed server was starting can keep its socket open.
            Err(error) if error.is::<Silent>() && daemon::holder(session).is_none() => break,
            sent => return sent.map(|()| connection),
        }
    }
    start_server(session, start)?;
    let mut connection = connect(session)?
        .with_context(|| format!("the server stopped at once; see {}", session.log().display()))?;
    send(&mut connection).map(|()| connection)
}

/// Replaces this process with the binary that the session's server runs now.
pub fn become_upgraded(paths: &Paths, name: &str, args: &[String]) -> Result<Infallible> {
    // Looked up now, because the server may have chosen the directory since this process began.
    let binary = paths.session(name)?.runtime.join(daemon::LINK);
    let error = Command::new(&binary).arg0("superterm").args(["-s", name]).args(args).exec();
    Err(error).with_context(|| {
        format!("the session was upgraded, but {} cannot be run", binary.display())
    })
}

/// Returns once the server listens, or has found that another got there first.
fn start_server(session: &SessionPaths, Start { size, directories }: Start) -> Result<()> {
    let mut command = Command::new(daemon::installed_path()?);
    command.args(["internal", "server", &session.name]);
    command.args(size.iter().flat_map(|size| [size.cols.to_string(), size.rows.to_string()]));
    if let Some(directory) = directories.iter().find(|directory| directory.is_dir()) {
        command.current_dir(directory).env("PWD", directory);
    }
    daemon::spawn(command)
}
