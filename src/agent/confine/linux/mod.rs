//! Confinement on Linux. Namespaces decide what a command sees, and Landlock what it may do with
//! that; either is enough alone.

mod landlock;
mod loopback;
mod mounts;
mod namespaces;
mod seccomp;
mod view;

use anyhow::{Context, Result};
use rustix::thread::{CapabilitySet, CapabilitySets};

pub use self::landlock::claimed_version as claimed_landlock;
pub use loopback::serve_sockets;
pub use namespaces::{in_own_network, make_namespaces};

use super::Policy;
use super::keeper::Shared;

/// What root keeps outside a user namespace, where it may be working on another user's files.
const ROOT_KEEPS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// Confines this process and all that it starts, or fails: nothing here is best effort.
pub fn restrict(policy: &Policy, shared: &Shared) -> Result<()> {
    let shares_loopback = policy.means.loopback && policy.limits_network();
    let keeper = shares_loopback.then(|| loopback::Keeper::meet(policy)).transpose()?;
    let mut kept = ROOT_KEEPS;
    if policy.means.namespaces {
        let directory = std::env::current_dir()?;
        // The user's sockets are listed only in the user's network namespace.
        let view = view::View::plan(policy, shared);
        namespaces::join(shared, policy.limits_network())?;
        view.enter()?;
        std::env::set_current_dir(&directory)
            .with_context(|| format!("{} is closed", directory.display()))?;
        kept = CapabilitySet::empty();
    }
    rustix::thread::set_no_new_privs(true)?;
    let permitted = rustix::thread::capabilities(None)?.permitted & kept;
    let inheritable = CapabilitySet::empty();
    let sets = CapabilitySets { effective: permitted, permitted, inheritable };
    rustix::thread::set_capabilities(None, sets)?;
    if let Some(version) = policy.means.landlock {
        self::landlock::restrict(policy, shared, version)?;
    }
    keeper.map_or(Ok(()), |keeper| keeper.close_network(policy, shared))
}
