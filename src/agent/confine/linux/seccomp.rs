//! Filters for what Landlock leaves open where no namespace covers it.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use libc::{c_int, c_long, c_ulong, sock_filter};

/// `AUDIT_ARCH_*`, where the filter is known to fit.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xC000_00B7)
} else {
    None
};
const X32_CALLS: u32 = 0x4000_0000;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// What is to be closed besides Unix sockets.
pub struct Gaps {
    /// Emptying a file without opening it for writing.
    pub truncation: bool,
}

/// Closes what older versions of Landlock do not cover.
pub fn forbid(gaps: Gaps) -> io::Result<()> {
    let mut program = beginning()?;
    // This error has no other likely cause, so a refusal can be told by it.
    program.extend(fail_when(libc::SYS_socket, 0, -1, libc::AF_UNIX, libc::EAFNOSUPPORT));
    if gaps.truncation {
        let bits = libc::O_TRUNC | libc::O_ACCMODE;
        let opens = [
            (libc::SYS_openat, 2),
            #[cfg(target_arch = "x86_64")]
            (libc::SYS_open, 1),
        ];
        for (call, flags) in opens {
            for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
                program.extend(fail_when(call, flags, bits, libc::O_TRUNC | mode, libc::EACCES));
            }
        }
        program.extend(fail_call(libc::SYS_openat2, libc::ENOSYS));
        program.extend(fail_call(libc::SYS_truncate, libc::EACCES));
    }
    program.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0));
    install(program, 0).map(drop)
}

/// Gives a descriptor at which each call for an IPv4 socket waits to be answered. No other socket
/// that could leave this machine can be made.
pub fn hand_over_sockets() -> io::Result<OwnedFd> {
    let mut program = beginning()?;
    // Once ours is closed, the listener of a later filter could let the calls through.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int;
    program.extend(fail_when(libc::SYS_seccomp, 1, listener, listener, libc::EBUSY));
    // This connects without Landlock seeing the port.
    let fast = libc::MSG_FASTOPEN;
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        program.extend(fail_when(call, flags, fast, fast, libc::EOPNOTSUPP));
    }
    for (call, family, action) in [
        (libc::SYS_socket, libc::AF_INET, libc::SECCOMP_RET_USER_NOTIF),
        (libc::SYS_socket, libc::AF_NETLINK, libc::SECCOMP_RET_ALLOW),
        (libc::SYS_socket, libc::AF_UNIX, libc::SECCOMP_RET_ALLOW),
        (libc::SYS_socketpair, libc::AF_UNIX, libc::SECCOMP_RET_ALLOW),
    ] {
        program.extend(when(call, 0, -1, family, step(BPF_RET, action, 0, 0)));
    }
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        program.extend(fail_call(call, libc::EAFNOSUPPORT));
    }
    program.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0));
    // Programs do not expect a signal to interrupt `socket`.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    match install(program, flags)? {
        // SAFETY: with these flags the call gives a new descriptor, which nothing else owns.
        calls @ 1.. => Ok(unsafe { OwnedFd::from_raw_fd(calls) }),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Fails the ways around a filter: io_uring and other system call tables.
fn beginning() -> io::Result<Vec<sock_filter>> {
    let mut program = vec![
        load(ARCH),
        step(BPF_JMP | BPF_JEQ, ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?, 1, 0),
        fail(libc::EACCES),
        load(NUMBER),
        step(BPF_JMP | BPF_JGE, X32_CALLS, 0, 1),
        fail(libc::EACCES),
    ];
    program.extend(fail_call(libc::SYS_io_uring_setup, libc::ENOSYS));
    Ok(program)
}

fn install(mut program: Vec<sock_filter>, flags: c_ulong) -> io::Result<c_int> {
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: `filter` and the program that it points to outlive the call, which copies both.
    match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const filter) } {
        given @ 0.. => Ok(given as c_int),
        _ => Err(io::Error::last_os_error()),
    }
}

fn fail_call(call: c_long, error: c_int) -> [sock_filter; 3] {
    [load(NUMBER), step(BPF_JMP | BPF_JEQ, call as u32, 0, 1), fail(error)]
}

/// Fails `call` if the `bits` of one argument have `value`.
fn fail_when(
    call: c_long,
    argument: u32,
    bits: c_int,
    value: c_int,
    error: c_int,
) -> [sock_filter; 6] {
    when(call, argument, bits, value, fail(error))
}

fn when(
    call: c_long,
    argument: u32,
    bits: c_int,
    value: c_int,
    verdict: sock_filter,
) -> [sock_filter; 6] {
    [
        load(NUMBER),
        step(BPF_JMP | BPF_JEQ, call as u32, 0, 4),
        load(ARGUMENTS + 8 * argument),
        step(BPF_ALU | BPF_AND, bits as u32, 0, 0),
        step(BPF_JMP | BPF_JEQ, value as u32, 0, 1),
        verdict,
    ]
}

fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

fn fail(error: c_int) -> sock_filter {
    step(BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0, 0)
}

/// The last two numbers say how many steps to skip when a test holds, and when it does not.
fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}
