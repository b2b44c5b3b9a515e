//! The task that moves a connection's bytes. libssh2 never blocks here, and a call that it could
//! not finish is repeated with the same arguments, as it requires.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use ssh2::{BlockDirections, ErrorCode, Session};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Sleep, sleep};

use crate::ssh::channel::{Errors, Helper};
use crate::ssh::link::{Refusal, Target};

/// What a host may send ahead. It bounds the decrypting done in one go, and how much of a flood
/// is still to come after Ctrl+C.
const WINDOW: u32 = 256 << 10;
const PACKET: usize = 32 << 10;
/// How long a connection without channels waits for the next.
const LINGER: Duration = Duration::from_secs(60);
/// A call for one channel can take in the answer that another waits for, and nothing tells of that.
const RECHECK: Duration = Duration::from_millis(10);
const AGAIN: ErrorCode = ErrorCode::Session(-37);
const CHANNEL_REFUSED: ErrorCode = ErrorCode::Session(-21);

/// Shuts down when dropped, so that libssh2 does not wait for a farewell.
pub struct Socket(AsyncFd<OwnedFd>);

impl Socket {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        // SAFETY: the descriptor is owned, and is never replaced while it is registered.
        Ok(Self(unsafe { AsyncFd::register(fd) }?))
    }

    /// Asks to be woken by the next change, and fails once the peer has gone.
    fn watch(&self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Poll::Ready(guard) = self.0.poll_read_ready(cx) {
            let mut guard = guard?;
            if guard.ready().is_read_closed() {
                return Err(ErrorKind::ConnectionReset.into());
            }
            guard.clear_ready();
        }
        while let Poll::Ready(guard) = self.0.poll_write_ready(cx) {
            let mut guard = guard?;
            if guard.ready().is_write_closed() {
                return Err(ErrorKind::ConnectionReset.into());
            }
            guard.clear_ready();
        }
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        rustix::net::shutdown(self.0.get_ref(), rustix::net::Shutdown::Both).ok();
    }
}

pub struct Request {
    pub target: Target,
    pub command: String,
    pub ends: Ends,
    pub opened: oneshot::Sender<Result<(), Refusal>>,
}

/// The pump's side of what a channel's user holds.
pub struct Ends {
    pub pipe: DuplexStream,
    pub errors: Errors,
    pub released: oneshot::Receiver<()>,
}

pub struct Pump {
    socket: Socket,
    streams: Vec<Stream>,
    opening: Option<Request>,
    /// Those that are open, each with the command that the host has yet to accept.
    starting: Vec<(Stream, String)>,
    recheck: Option<Pin<Box<Sleep>>>,
    session: Session,
    idle: Option<Pin<Box<Sleep>>>,
    buffer: Vec<u8>,
    _proxy: Option<Helper>,
}

struct Stream {
    channel: ssh2::Channel,
    ends: Ends,
    inbound: Vec<u8>,
    outbound: Vec<u8>,
    input_ended: bool,
    output_ended: bool,
    released: bool,
}

impl Pump {
    pub(in crate::ssh) fn new(session: Session, socket: Socket, proxy: Option<Helper>) -> Self {
        session.set_blocking(false);
        Self {
            socket,
            streams: Vec::new(),
            opening: None,
            starting: Vec::new(),
            recheck: None,
            session,
            idle: None,
            buffer: vec![0; PACKET],
            _proxy: proxy,
        }
    }

    /// Its end closes every channel, which is how their users learn of it.
    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        poll_fn(|cx| match self.step(&mut requests, cx) {
            Ok(true) => Poll::Pending,
            Ok(false) | Err(_) => Poll::Ready(()),
        })
        .await
    }

    /// One bounded pass. Says whether the connection is still wanted.
    fn step(
        &mut self,
        requests: &mut mpsc::UnboundedReceiver<Request>,
        cx: &mut Context<'_>,
    ) -> io::Result<bool> {
        self.socket.watch(cx)?;
        let (mut again, mut can_send) = (false, true);
        for stream in &mut self.streams {
            again |= stream.send(cx, &mut self.buffer);
            can_send &= !waits_to_send(&self.session);
            stream.receive(cx, &mut self.buffer)?;
            can_send &= !waits_to_send(&self.session);
        }
        self.streams.retain_mut(|stream| !stream.close());
        if self.opening.is_none()
            && let Poll::Ready(request) = requests.poll_recv(cx)
        {
            let Some(request) = request else { return Ok(false) };
            self.opening = Some(request);
        }
        again |= self.open()?;
        again |= self.start()?;
        // A call for one channel takes in the packets of all, and the socket then stays quiet.
        if again || (can_send && self.streams.iter().any(Stream::has_work)) {
            cx.waker().wake_by_ref();
        }
        let is_waiting = self.opening.is_some() || !self.starting.is_empty();
        self.recheck = is_waiting.then(|| Box::pin(sleep(RECHECK)));
        if self.recheck.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            cx.waker().wake_by_ref();
        }
        if is_waiting || self.streams.iter().any(|stream| !stream.released) {
            self.idle = None;
            return Ok(true);
        }
        Ok(self.idle.get_or_insert_with(|| Box::pin(sleep(LINGER))).as_mut().poll(cx).is_pending())
    }

    /// Says whether it got further.
    fn open(&mut self) -> io::Result<bool> {
        let Some(request) = self.opening.take() else { return Ok(false) };
        let opened = match request.target {
            Target::Shell => self.session.channel_open("session", WINDOW, PACKET as u32, None),
            Target::Port(port) => self.session.channel_direct_tcpip("localhost", port, None),
        };
        match opened {
            Ok(channel) => {
                request.opened.send(Ok(())).ok();
                let stream = Stream::new(channel, request.ends);
                match request.target {
                    Target::Shell => self.starting.push((stream, request.command)),
                    Target::Port(_) => self.streams.push(stream),
                }
            }
            Err(error) if error.code() == AGAIN => {
                self.opening = Some(request);
                return Ok(false);
            }
            Err(error) if error.code() == CHANNEL_REFUSED => {
                request.opened.send(Err(Refusal::Full)).ok();
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// Says whether the host has accepted a command.
    fn start(&mut self) -> io::Result<bool> {
        let running = self.streams.len();
        for (mut stream, command) in std::mem::take(&mut self.starting) {
            match unless_blocked(stream.channel.exec(&command).map_err(Into::into))? {
                Some(()) => self.streams.push(stream),
                None => self.starting.push((stream, command)),
            }
        }
        Ok(self.streams.len() > running)
    }
}

fn waits_to_send(session: &Session) -> bool {
    matches!(session.block_directions(), BlockDirections::Outbound | BlockDirections::Both)
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

impl Stream {
    fn new(channel: ssh2::Channel, ends: Ends) -> Self {
        Self {
            channel,
            ends,
            inbound: Vec::new(),
            outbound: Vec::new(),
            input_ended: false,
            output_ended: false,
            released: false,
        }
    }

    /// Says whether there may be more to do.
    fn send(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> bool {
        self.released = self.released || Pin::new(&mut self.ends.released).poll(cx).is_ready();
        if self.outbound.is_empty() && !self.input_ended && !self.released {
            let mut taken = ReadBuf::new(buffer);
            if Pin::new(&mut self.ends.pipe).poll_read(cx, &mut taken).is_pending() {
                return false;
            }
            self.outbound.extend(taken.filled());
            // Once the host has closed the channel, sending fails, and that harms no other.
            self.input_ended = self.outbound.is_empty()
                && !self.channel.send_eof().is_err_and(|error| error.code() == AGAIN);
        }
        if self.outbound.is_empty() {
            return false;
        }
        let written = unless_blocked(self.channel.write(&self.outbound));
        let count = written.unwrap_or(Some(self.outbound.len())).unwrap_or(0);
        self.outbound.drain(..count);
        count > 0
    }

    fn receive(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> io::Result<()> {
        if self.inbound.is_empty() && !self.output_ended {
            let count = unless_blocked(self.channel.read(buffer))?.unwrap_or(0);
            self.inbound.extend(&buffer[..count]);
            if self.channel.read_window().available > 0
                && let Some(count @ 1..) = unless_blocked(self.channel.stderr().read(buffer))?
            {
                self.ends.errors.push(&buffer[..count]);
            }
            if count == 0 && self.channel.eof() {
                self.output_ended = Pin::new(&mut self.ends.pipe).poll_shutdown(cx).is_ready();
            }
        }
        while !self.inbound.is_empty() {
            match Pin::new(&mut self.ends.pipe).poll_write(cx, &self.inbound) {
                Poll::Ready(Ok(count)) => drop(self.inbound.drain(..count)),
                Poll::Ready(Err(_)) => self.inbound.clear(),
                Poll::Pending => break,
            }
        }
        Ok(())
    }

    fn has_work(&self) -> bool {
        let readable = self.channel.read_window().available > 0 || self.channel.eof();
        (self.inbound.is_empty() && !self.output_ended && readable)
            || (!self.outbound.is_empty() && self.channel.write_window().remaining > 0)
    }

    /// Says whether the channel is over. A packet that is half sent has to be finished first.
    fn close(&mut self) -> bool {
        self.released
            && (self.outbound.is_empty() || self.channel.write_window().remaining == 0)
            && !self.channel.close().is_err_and(|error| error.code() == AGAIN)
    }
}
