//! A closed network where there is no namespace for one.
//!
//! A seccomp filter hands each `socket` call of a command to the keeper, which makes the socket in
//! its place and binds it to the loopback device. The kernel routes nothing of such a socket to
//! another device, and only `CAP_NET_RAW` undoes the binding. So no address has to be read from the
//! command's memory, where another of its threads could change it.
//!
//! Two kinds of socket can leave their device all the same. One of IPv6 does when it is given a
//! link-local address, so there are none. A datagram can name a device of its own, so a UDP socket
//! cannot send. It is still made, since programs ask it about interfaces and routes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use anyhow::{Context, Result, ensure};
use libc::c_int;
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};

use super::super::Policy;
use super::super::keeper::Shared;
use super::super::ports::listening_ports;
use super::{landlock, seccomp};

/// The index of the loopback device, in every network namespace.
const LOOPBACK: c_int = 1;
/// A name server on loopback would carry a question anywhere.
const NAME_SERVER: u16 = 53;

/// Makes the sockets of the run's commands, on threads that last as long as the process. Of the
/// ports that are in use now, commands reach only the `open` ones.
pub fn serve_sockets(policy: &Policy, open: &[u16]) -> Result<()> {
    let mut closed: BTreeSet<u16> = listening_ports();
    closed.insert(NAME_SERVER);
    closed.retain(|port| !open.contains(port));
    let ports = policy.means.closes_ports().then(|| landlock::all_ports_but(&closed));
    let ports = ports.transpose()?;
    let listener = at_meeting_place(policy, UnixListener::bind)?;
    thread::spawn(move || {
        for command in listener.incoming().flatten() {
            if send(&command, ports.as_ref().map(AsFd::as_fd)).is_ok() {
                thread::spawn(move || receive(command)?.map_or(Ok(()), answer_calls));
            }
        }
    });
    Ok(())
}

/// A command's connection to its keeper. It is made before anything else confines the command.
pub struct Keeper(UnixStream);

impl Keeper {
    pub fn meet(policy: &Policy) -> Result<Self> {
        Ok(Self(at_meeting_place(policy, UnixStream::connect).context("its run has ended")?))
    }

    /// Closes the network of this process, which must have given up its capabilities.
    pub fn close_network(self, policy: &Policy, shared: &Shared) -> Result<()> {
        let calls = seccomp::hand_over_sockets().context("seccomp cannot hand calls over")?;
        send(&self.0, Some(calls.as_fd()))?;
        // Otherwise a call would wait for ever if the keeper had gone.
        drop(calls);
        if let Some(ports) = receive(self.0)? {
            landlock::enforce(ports)?;
        }
        verify(policy, shared)
    }
}

/// Fails unless the kernel does what all this relies on.
fn verify(policy: &Policy, shared: &Shared) -> Result<()> {
    let port = shared.proxy_port.context("its run has no proxy")?;
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).context("loopback is closed")?;
    ensure!(bind_to_device(&stream, 0) == Err(Errno::PERM), "a socket can leave loopback");
    let datagrams = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    ensure!(datagrams.send_to(&[0], datagrams.local_addr()?).is_err(), "a datagram can be sent");
    // No rule opens port 0.
    let refusal = TcpStream::connect((Ipv4Addr::LOCALHOST, 0)).err().map(|error| error.kind());
    let is_denied = refusal == Some(io::ErrorKind::PermissionDenied);
    ensure!(is_denied || !policy.means.closes_ports(), "a closed port can be reached");
    Ok(())
}

/// The private directory's own path may be too long for a socket's address.
fn at_meeting_place<T>(policy: &Policy, act: fn(String) -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(&policy.private)?;
    act(format!("/proc/self/fd/{}/keeper", directory.as_raw_fd()))
}

/// Lasts until the command and all that it started have ended.
fn answer_calls(calls: OwnedFd) -> io::Result<()> {
    loop {
        let mut watched = [PollFd::new(&calls, PollFlags::IN)];
        retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
        if watched[0].revents().contains(PollFlags::HUP) {
            return Ok(());
        }
        // SAFETY: it is plain data, and the kernel wants it zeroed.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills one `seccomp_notif`.
        match unsafe { control(&calls, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
            Ok(()) => answer(&calls, &call),
            // A signal has taken the call back.
            Err(Errno::NOENT | Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn answer(calls: &OwnedFd, call: &libc::seccomp_notif) {
    let (kind, protocol) = (call.data.args[1] as c_int, call.data.args[2] as c_int);
    let given = socket(kind, protocol).and_then(|socket| {
        let mut gift = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: socket.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (kind & libc::SOCK_CLOEXEC) as u32,
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        unsafe { control(calls, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) }
    });
    if let Err(error) = given {
        let error = -error.raw_os_error();
        let mut refusal = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags: 0 };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        unsafe { control(calls, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut refusal) }.ok();
    }
}

/// What a command gets for an IPv4 socket.
fn socket(kind: c_int, protocol: c_int) -> Result<OwnedFd, Errno> {
    let mut flags = SocketFlags::CLOEXEC;
    flags.set(SocketFlags::NONBLOCK, kind & libc::SOCK_NONBLOCK != 0);
    let kind = match (kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => SocketType::STREAM,
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => SocketType::DGRAM,
        _ => return Err(Errno::PROTONOSUPPORT),
    };
    let socket = rustix::net::socket_with(AddressFamily::INET, kind, flags, None)?;
    bind_to_device(&socket, LOOPBACK)?;
    if kind == SocketType::DGRAM {
        // It takes effect, though it complains that the socket is not connected.
        rustix::net::shutdown(&socket, Shutdown::Write).ok();
    }
    Ok(socket)
}

/// Device 0 stands for any.
fn bind_to_device(socket: impl AsFd, device: c_int) -> Result<(), Errno> {
    let (socket, size) = (socket.as_fd().as_raw_fd(), size_of::<c_int>() as libc::socklen_t);
    let device = (&raw const device).cast();
    // SAFETY: the option reads one integer, which outlives the call.
    outcome(unsafe {
        libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, device, size)
    })
}

/// # Safety
///
/// `T` must be what `request` takes.
unsafe fn control<T>(calls: &OwnedFd, request: libc::Ioctl, data: &mut T) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the type, and `data` outlives the call.
    outcome(unsafe { libc::ioctl(calls.as_raw_fd(), request, std::ptr::from_mut(data)) })
}

fn outcome(returned: c_int) -> Result<(), Errno> {
    match returned {
        0.. => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
    }
}

/// One byte, with a descriptor if there is one.
fn send(stream: &UnixStream, descriptor: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    rustix::net::sendmsg(stream, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive(stream: UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut rights, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
    let data = &mut [IoSliceMut::new(&mut byte)];
    rustix::net::recvmsg(stream, data, &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    Ok(rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    }))
}
