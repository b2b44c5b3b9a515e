//! The namespaces of one run: the keeper makes them, and each command joins them.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use rustix::mount::MountPropagationFlags;
use rustix::thread::UnshareFlags;

use super::super::keeper::Shared;
use super::super::{Access, Policy};
use super::mounts;

/// Moves this process, which must have one thread, into new user and mount namespaces, and puts a
/// private layer over `/tmp` and each cache.
pub fn make_namespaces(policy: &Policy, shared: &mut Shared) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let enter = || -> io::Result<()> {
        unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        Ok(rustix::mount::mount_change("/", private)?)
    };
    enter().context("user namespaces are not allowed")?;
    shared.process = Some(fs::canonicalize("/proc/self")?);

    for name in ["root", "tmp", "shm"] {
        fs::create_dir(policy.private.join(name))?;
    }
    let memory = mounts::file_system("tmpfs", &[])?;
    mounts::attach(memory, &policy.private.join("shm"))?;
    // A file of the user's can be hidden only by another file.
    fs::write(policy.private.join("closed"), "")?;
    fs::set_permissions(
        policy.private.join("closed"),
        std::os::unix::fs::PermissionsExt::from_mode(0o000),
    )?;
    std::os::unix::fs::symlink(policy.private.join("repository"), policy.private.join("link"))?;

    let caches = policy.caches.iter().map(|cache| cache.path.as_path());
    let temporary = Some(Path::new("/tmp")).filter(|tmp| policy.rules.access(tmp) == Access::Read);
    for (number, folder) in caches.chain(temporary).enumerate() {
        // It fails for a folder that is missing or has a mount inside, and on some file systems.
        if !shared.covers(folder)
            && let Ok(layer) = layer_over(folder, &policy.private.join(format!("layer-{number}")))
        {
            shared.layers.push((folder.into(), layer));
        }
    }
    Ok(())
}

/// Mounts a writable view of `folder` whose changes go to `place`, and gives its path.
fn layer_over(folder: &Path, place: &Path) -> io::Result<PathBuf> {
    let (lower, _) = mounts::locate(folder)?;
    let [upper, work, merged] = ["upper", "work", "merged"].map(|name| place.join(name));
    [&upper, &work, &merged].into_iter().try_for_each(fs::create_dir_all)?;
    let (upper, _) = mounts::locate(&upper)?;
    let (work, _) = mounts::locate(&work)?;
    // Overlay gives commas and colons in a path a meaning.
    let [lower, upper, work] =
        [&lower, &upper, &work].map(|it| format!("/proc/self/fd/{}", it.as_raw_fd()));
    let options = [
        ("lowerdir", lower.as_str()),
        ("upperdir", &upper),
        ("workdir", &work),
        ("userxattr", ""),
        // Without this, the end of a run waits for the whole disk to be synced.
        ("volatile", ""),
    ];
    mounts::attach(mounts::file_system("overlay", &options)?, &merged)?;
    Ok(merged)
}

/// Calls `listen` on a thread that has a new network namespace with only loopback, and keeps that
/// thread. The others stay in the user's network.
pub fn in_own_network<T: Send + 'static>(
    shared: &mut Shared,
    listen: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let (done, result) = mpsc::channel();
    thread::spawn(move || {
        let make = || {
            unshare(UnshareFlags::NEWNET)?;
            raise_loopback()?;
            io::Result::Ok((fs::canonicalize("/proc/thread-self")?, listen()?))
        };
        done.send(make()).ok();
        loop {
            thread::park();
        }
    });
    let (thread, listeners) = result.recv()?.context("cannot make a network namespace")?;
    shared.network_thread = Some(thread);
    Ok(listeners)
}

fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: `ifreq` is plain data, for which zeros are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Moves this process, which must have one thread, into the keeper's user namespace and a copy of
/// its mounts.
pub fn join(shared: &Shared, own_network: bool) -> Result<()> {
    let process = shared.process.as_ref().context("its run has no namespaces")?;
    let mut paths = vec![process.join("ns/user"), process.join("ns/mnt")];
    if own_network {
        paths
            .push(shared.network_thread.as_ref().context("its run has no network")?.join("ns/net"));
    }
    let namespaces: io::Result<Vec<File>> = paths.iter().map(File::open).collect();
    for namespace in namespaces.context("its run has ended")? {
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?;
    }
    Ok(unshare(UnshareFlags::NEWNS)?)
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe, and no caller asks for that.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}
