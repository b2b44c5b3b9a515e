//! A policy as a Landlock ruleset.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use ::landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
};
use anyhow::{Context, Result};
use rustix::fs::FileType;

use super::super::keeper::Shared;
use super::super::rules::Rules;
use super::super::{Access, Policy};
use super::{mounts, seccomp};

/// The first version that covers truncation.
const TRUNCATION: u32 = 3;
/// The first that keeps signals and abstract sockets inside.
const SCOPES: u32 = 6;
/// The first that covers connecting to a socket by its path.
const SOCKETS: u32 = 9;

/// What namespaces give each run its own of.
const PRIVATE: [&str; 2] = ["/dev", "/tmp"];
/// What is left of the shared `/dev`. A terminal would reach the user's other panes.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm"];

/// The version that the kernel says it has.
pub fn claimed_version() -> Option<u32> {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag, no attributes and size 0, the call reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    u32::try_from(version).ok()
}

pub fn restrict(policy: &Policy, shared: &Shared, version: u32) -> Result<()> {
    let writes = AccessFs::from_write(if version >= TRUNCATION { ABI::V3 } else { ABI::V2 });
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writes)?;
    // A device node made inside would open the disk to a run of root's.
    let write = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let mut rules = policy.rules.clone();
    let mut grants: Vec<(PathBuf, BitFlags<AccessFs>)> = Vec::new();
    let mut own_sockets = vec![policy.scratch.clone()];

    if policy.means.namespaces {
        // The mounts hide what is closed.
        let layers = shared.layers.iter().map(|(folder, _)| folder.clone());
        let checkouts = policy.stand_in.iter().flat_map(|it| it.checkouts.iter().cloned());
        grants.extend(layers.chain(PRIVATE.map(Into::into)).map(|path| (path, write)));
        grants.extend(checkouts.filter(|_| policy.writes).map(|path| (path, write)));
        own_sockets.push("/tmp".into());
    } else {
        rules.set("/dev", Access::Closed);
        for device in DEVICES {
            rules.set(device, Access::Write);
        }
        ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
        let mut readable = Vec::new();
        find_readable(&rules, "/".as_ref(), &mut readable);
        grants.extend(readable.into_iter().map(|path| (path, AccessFs::ReadFile.into())));
    }
    let writable = rules.iter().filter(|(_, access)| *access == Access::Write);
    grants.extend(writable.map(|(path, _)| (path.to_owned(), write)));
    if version >= SCOPES {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }
    if version >= SOCKETS {
        ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?;
        // One command's server is reached by the next there.
        grants.extend(own_sockets.into_iter().map(|path| (path, AccessFs::ResolveUnix.into())));
    }

    let mut ruleset = ruleset.create()?;
    let for_files = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    for (path, access) in grants {
        // A path that is gone, or has become a link, is granted nothing.
        let Ok((file, kind)) = mounts::locate(&path) else { continue };
        let access = if kind == FileType::Directory { access } else { access & for_files };
        if kind != FileType::Symlink && !access.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
        }
    }
    ruleset.restrict_self()?;
    if !policy.means.namespaces && version < SOCKETS {
        seccomp::forbid(seccomp::Gaps { truncation: version < TRUNCATION })?;
    }
    Ok(())
}

/// A ruleset that lets TCP connect to every port but these. Landlock can only grant, and port by
/// port, which takes too long to do for each command.
pub fn all_ports_but(closed: &BTreeSet<u16>) -> Result<OwnedFd> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Any ruleset that does not grant it forbids moving a file to another directory.
    let ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?.handle_access(AccessFs::Refer)?;
    let moves = PathBeneath::new(PathFd::new("/")?, AccessFs::Refer);
    let mut ruleset = ruleset.create()?.add_rule(moves)?;
    for port in (1..=u16::MAX).filter(|port| !closed.contains(port)) {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Option::<OwnedFd>::from(ruleset).context("Landlock made no ruleset")
}

/// Holds this process to a ruleset that another has made.
pub fn enforce(ruleset: OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor and flags, and reads no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Landlock cannot leave a hole in a grant, so what lies beside the way to a closed path is granted
/// piece by piece.
fn find_readable(rules: &Rules, path: &Path, found: &mut Vec<PathBuf>) {
    let is_closed = rules.access(path) == Access::Closed;
    if rules.inside(path).all(|(_, access)| (access == Access::Closed) == is_closed) {
        return found.extend((!is_closed).then(|| path.to_owned()));
    }
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
        // What a link leads to has a place of its own.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            find_readable(rules, &entry.path(), found);
        }
    }
}
