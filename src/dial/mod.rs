//! The calling side of a session's socket. It blocks, so a server uses it from another thread.

mod request;

use std::fmt;
use std::io::{self, BufRead, BufReader, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::de::DeserializeOwned;

pub use request::Request;

use crate::protocol::upgrade::{FIRST_UPGRADABLE, Order, UPGRADE};
use crate::protocol::{Hello, Outcome, PROTOCOL, Response, VERSION, Welcome, encode};

/// A server greets within a turn of its loop, unless it has been stopped by a signal.
const GREETING_TIME: Duration = Duration::from_secs(10);
/// For the next binary to read a large session.
const UPGRADE_TIME: Duration = Duration::from_secs(120);
pub const PROBE_TIME: Duration = Duration::from_secs(2);
/// For a server to greet a caller that wants to end it.
pub const LAST_GREETING_TIME: Duration = Duration::from_secs(5);
/// For it to end its panes and exit.
const EXIT_TIME: Duration = Duration::from_secs(30);

/// The server hung up without an answer.
#[derive(Debug)]
pub struct Gone;

impl fmt::Display for Gone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(
            "the session's server has gone; `superterm` starts it again, with its tabs and panes",
        )
    }
}

/// The server is there, and has not answered in time.
#[derive(Debug)]
pub struct Silent;

impl fmt::Display for Silent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .write_str("the session's server does not answer; `superterm session kill` ends it")
    }
}

pub struct Connection(BufReader<UnixStream>);

impl Connection {
    pub fn open(socket: &Path) -> io::Result<Self> {
        connect(socket).map(|stream| Self(BufReader::new(stream)))
    }

    pub fn stream(&self) -> &UnixStream {
        self.0.get_ref()
    }

    fn greet(
        &mut self,
        protocol: u32,
        stop: bool,
        terminal: Option<BorrowedFd>,
        patience: Duration,
    ) -> Result<Welcome> {
        let hello = encode(&Hello { protocol, version: VERSION.into(), stop })?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if terminal.is_some() {
            extra.push(SendAncillaryMessage::ScmRights(terminal.as_slice()));
        }
        rustix::net::sendmsg(
            self.stream(),
            &[IoSlice::new(&hello)],
            &mut extra,
            SendFlags::empty(),
        )
        .context(Gone)?;
        self.stream().set_read_timeout(Some(patience))?;
        let welcome = self.receive()?;
        self.stream().set_read_timeout(None).ok();
        Ok(welcome)
    }

    /// Sends a request; `outcome` waits for its answer.
    pub fn send(&mut self, request: &Request, terminal: Option<BorrowedFd>) -> Result<()> {
        let welcome = self.greet(PROTOCOL, false, terminal, GREETING_TIME)?;
        let is_heard = welcome.protocol >= FIRST_UPGRADABLE && request.outlives_upgrades();
        ensure!(welcome.protocol == PROTOCOL || is_heard, mismatch(&welcome));
        Ok(self.stream().write_all(&encode(request)?)?)
    }

    /// Asks for an upgrade; `receive` gives its progress.
    pub fn order(&mut self, order: &Order) -> Result<()> {
        let welcome = self.greet(UPGRADE, false, None, GREETING_TIME)?;
        ensure!(welcome.protocol >= FIRST_UPGRADABLE, mismatch(&welcome));
        Ok(self.stream().write_all(&encode(order)?)?)
    }

    pub fn outcome(self) -> Result<Outcome> {
        self.outcome_showing(drop)
    }

    /// `show` is given each line of progress that comes first.
    pub fn outcome_showing(mut self, show: impl Fn(String)) -> Result<Outcome> {
        loop {
            match self.receive::<Response>()?? {
                Outcome::Progress(line) => show(line),
                outcome => return Ok(outcome),
            }
        }
    }

    pub fn call(mut self, request: &Request) -> Result<Outcome> {
        self.send(request, None)?;
        self.outcome()
    }

    /// The same for a caller that gives up on a server which hangs.
    pub fn call_within(mut self, request: &Request, patience: Duration) -> Result<Outcome> {
        let welcome = self.greet(PROTOCOL, false, None, PROBE_TIME)?;
        ensure!(welcome.protocol == PROTOCOL, mismatch(&welcome));
        self.stream().write_all(&encode(request)?)?;
        self.stream().set_read_timeout(Some(patience)).ok();
        self.outcome()
    }

    /// Ends the session, of whatever version, and waits until its server has gone.
    pub fn stop(mut self) -> Result<()> {
        self.greet(PROTOCOL, true, None, LAST_GREETING_TIME)?;
        self.stream().set_read_timeout(Some(EXIT_TIME)).ok();
        match io::copy(&mut self.0, &mut io::sink()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => bail!(Silent),
            _ => Ok(()),
        }
    }

    /// What the session says of itself.
    pub fn probe(mut self) -> Result<Welcome> {
        self.greet(PROTOCOL, false, None, PROBE_TIME)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        match self.0.read_until(b'\n', &mut line) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => bail!(Silent),
            Err(error) if error.kind() != io::ErrorKind::ConnectionReset => Err(error.into()),
            _ if line.ends_with(b"\n") => Ok(serde_json::from_slice(&line)?),
            _ => bail!(Gone),
        }
    }
}

/// Linux would wait without end once the queue of a server that accepts nobody is full.
#[cfg(target_os = "linux")]
fn connect(socket: &Path) -> io::Result<UnixStream> {
    use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};

    let unconnected =
        socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let stream = UnixStream::from(unconnected);
    stream.set_write_timeout(Some(PROBE_TIME))?;
    rustix::net::connect(&stream, &SocketAddrUnix::new(socket)?)?;
    stream.set_write_timeout(None)?;
    Ok(stream)
}

#[cfg(not(target_os = "linux"))]
fn connect(socket: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(socket)
}

/// What the session at `socket` says of itself, once an upgrade that is under way has ended.
pub fn await_upgrade(socket: &Path) -> Result<Welcome> {
    Connection::open(socket).context(Gone)?.greet(PROTOCOL, false, None, UPGRADE_TIME)
}

fn mismatch(welcome: &Welcome) -> String {
    let Welcome { name, protocol, version, .. } = welcome;
    format!(
        "session {name} runs superterm {version} (protocol {protocol}), and this is superterm {VERSION} \
         (protocol {PROTOCOL}). Its panes are still running. {}",
        way_out(welcome)
    )
}

/// What to do about a session of another protocol.
pub fn way_out(Welcome { name, pid, protocol, version, .. }: &Welcome) -> String {
    match *protocol {
        ..FIRST_UPGRADABLE => format!(
            "That version cannot be upgraded while it runs. When its programs may end, stop it with \
             `kill {pid}`; `superterm -s {name}` then brings back its tabs, panes, agents and tasks"
        ),
        theirs if theirs < PROTOCOL => {
            format!("`superterm -s {name} session upgrade` moves them to this version")
        }
        _ => format!(
            "Use superterm {version} to reach them, or end them with `superterm session kill {name}`"
        ),
    }
}
