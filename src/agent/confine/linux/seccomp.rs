//! A filter for what older versions of Landlock leave open where no namespace covers it.

use std::io;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use libc::{c_int, c_long, sock_filter};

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

/// Also fails the ways around the filter: io_uring and other system call tables.
pub fn forbid(gaps: Gaps) -> io::Result<()> {
    let mut program = vec![
        load(ARCH),
        step(BPF_JMP | BPF_JEQ, ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?, 1, 0),
        fail(libc::EACCES),
        load(NUMBER),
        step(BPF_JMP | BPF_JGE, X32_CALLS, 0, 1),
        fail(libc::EACCES),
    ];
    program.extend(fail_call(libc::SYS_io_uring_setup, libc::ENOSYS));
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

    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `filter` and the program that it points to outlive the call, which copies both.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) } {
        0 => Ok(()),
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
    [
        load(NUMBER),
        step(BPF_JMP | BPF_JEQ, call as u32, 0, 4),
        load(ARGUMENTS + 8 * argument),
        step(BPF_ALU | BPF_AND, bits as u32, 0, 0),
        step(BPF_JMP | BPF_JEQ, value as u32, 0, 1),
        fail(error),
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
