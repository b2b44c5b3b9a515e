//! Landlock, with a seccomp filter for the sockets that older versions of it leave open.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::Policy;

/// The first version that covers truncation (Linux 6.2).
const OLDEST_ABI: u32 = 3;
/// The first that keeps signals and abstract sockets inside.
const SCOPES_ABI: u32 = 6;
/// The first that covers connecting to a socket by its path.
const SOCKETS_ABI: u32 = 9;

/// Terminals are left out: writing to one would reach the user's other panes.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm"];

/// `AUDIT_ARCH_*`, where the filter is known to fit.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xC000_00B7)
} else {
    None
};

pub fn abi() -> Option<u32> {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag, no attributes and size 0, the call reads no memory.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    let needed = if ARCHITECTURE.is_some() { OLDEST_ABI } else { SOCKETS_ABI };
    u32::try_from(abi).ok().filter(|abi| *abi >= needed)
}

/// Confines this process and all that it starts, or fails: nothing here is best effort.
pub fn restrict(policy: &Policy) -> Result<()> {
    ensure!(policy.abi >= OLDEST_ABI, "Landlock {} is too old", policy.abi);
    let writes = AccessFs::from_write(ABI::V3);
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writes)?;
    let secrets: Vec<_> =
        policy.secrets.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut readable = Vec::new();
    if !secrets.is_empty() {
        ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
        all_but(&secrets, "/".into(), &mut readable);
    }
    if policy.abi >= SCOPES_ABI {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }
    if policy.abi >= SOCKETS_ABI {
        ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?;
    }

    // A device node made inside would open the disk to a run of root's.
    let in_directory = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let writable =
        policy.writable.iter().map(AsRef::as_ref).chain(DEVICES.map(std::path::Path::new));
    let writable = writable.map(|path| match path.is_dir() {
        true => (path, in_directory),
        false => (path, AccessFs::WriteFile | AccessFs::Truncate),
    });
    let sockets = policy.sockets.iter().filter(|_| policy.abi >= SOCKETS_ABI);
    let sockets = sockets.map(|path| (path.as_path(), AccessFs::ResolveUnix.into()));

    let mut ruleset = ruleset.create()?;
    let readable = readable.iter().map(|path| (path.as_path(), AccessFs::ReadFile.into()));
    for (path, access) in writable.chain(sockets).chain(readable) {
        // A path that does not exist is granted nothing.
        if let Ok(path) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(path, access))?;
        }
    }
    ruleset.restrict_self()?;
    if policy.abi < SOCKETS_ABI {
        forbid_unix_sockets()?;
    }
    Ok(())
}

/// Landlock cannot leave a hole in a grant, so what lies beside the way to a secret is granted piece
/// by piece. A link is left out: what it leads to has a place of its own.
fn all_but(secrets: &[PathBuf], path: PathBuf, found: &mut Vec<PathBuf>) {
    if !secrets.iter().any(|secret| secret.starts_with(&path)) {
        return found.extend((!path.is_symlink()).then_some(path));
    }
    for entry in std::fs::read_dir(&path).into_iter().flatten().flatten() {
        all_but(secrets, entry.path(), found);
    }
}

/// Fails `socket(AF_UNIX)`, and the ways around it: io_uring and other system call tables.
fn forbid_unix_sockets() -> io::Result<()> {
    // Offsets in `struct seccomp_data`.
    const NUMBER: u32 = 0;
    const ARCH: u32 = 4;
    const FIRST_ARGUMENT: u32 = 16;
    const X32_CALLS: u32 = 0x4000_0000;

    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    // The last two numbers say how many steps to skip when the test holds, and when it does not.
    let mut program = [
        load(ARCH),
        step(BPF_JMP | BPF_JEQ, ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?, 0, 7),
        load(NUMBER),
        step(BPF_JMP | BPF_JGE, X32_CALLS, 5, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_io_uring_setup as u32, 4, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_socket as u32, 0, 2),
        load(FIRST_ARGUMENT),
        step(BPF_JMP | BPF_JEQ, libc::AF_UNIX as u32, 1, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0, 0),
    ];
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `filter` and the program that it points to outlive the call, which copies both.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
