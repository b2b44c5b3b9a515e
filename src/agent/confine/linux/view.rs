//! The files as one confined command sees them: a read-only copy of all mounts, with what is
//! writable and what is closed mounted over it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::FileType;

use super::super::keeper::Shared;
use super::super::{Access, Policy, StandIn};
use super::mounts::{self, Extent};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// A closed folder can be passed through, on the way to what is open inside it.
const CLOSED_FOLDER: u32 = 0o111;
const OPEN_FOLDER: u32 = 0o755;

/// What a command finds at a path.
#[derive(Clone, Debug, PartialEq)]
enum Mount {
    /// What the user has there, read-only.
    Read,
    /// This file or folder, writable.
    Write(PathBuf),
    Closed,
    /// A folder with nothing but the mounts that are planned inside it.
    Empty,
}

pub struct View<'a> {
    policy: &'a Policy,
    /// A folder comes before what it holds.
    mounts: BTreeMap<PathBuf, Mount>,
}

impl<'a> View<'a> {
    pub fn plan(policy: &'a Policy, shared: &Shared) -> Self {
        let mut view = Self { policy, mounts: BTreeMap::new() };
        view.mounts.insert("/dev".into(), Mount::Empty);
        for device in DEVICES.map(|name| Path::new("/dev").join(name)) {
            view.mounts.insert(device.clone(), Mount::Write(device));
        }
        view.mounts.insert("/dev/shm".into(), Mount::Write(policy.private.join("shm")));
        view.mounts.insert("/tmp".into(), Mount::Write(policy.private.join("tmp")));
        view.keep_work_in_tmp(shared);
        for (path, access) in policy.rules() {
            let mount = match access {
                Access::Closed => Mount::Closed,
                Access::Read => Mount::Read,
                Access::Write => Mount::Write(path.into()),
            };
            view.mounts.insert(path.into(), mount);
        }
        for (folder, layer) in &shared.layers {
            view.mounts.insert(folder.clone(), Mount::Write(layer.clone()));
        }
        view.rebuild_folders_of_closed_files();
        view.close_sockets();
        view
    }

    /// A project, a home or a toolchain in `/tmp` stays what it is, where all else there is private.
    fn keep_work_in_tmp(&mut self, shared: &Shared) {
        let open = self.policy.rules().filter(|(_, access)| *access != Access::Closed);
        let named = self.policy.users_folders.iter().chain(&self.policy.path).map(PathBuf::as_path);
        let checkouts = self.policy.stand_in.iter().flat_map(|it| &it.checkouts).map(AsRef::as_ref);
        let layers = shared.layers.iter().map(|(folder, _)| folder.as_path());
        for path in open.map(|(path, _)| path).chain(named).chain(checkouts).chain(layers) {
            if let Some(top) = path.ancestors().find(|it| it.parent() == Some("/tmp".as_ref())) {
                self.mounts.insert(top.into(), Mount::Read);
            }
        }
    }

    /// A mount over a file is lost when the user replaces that file, as git does with its
    /// credentials, and none can cover a file that is made later. So a folder of the user's that
    /// holds a closed path is made anew, from its other entries.
    fn rebuild_folders_of_closed_files(&mut self) {
        let closed = self.mounts.iter().filter(|(_, mount)| **mount == Mount::Closed);
        let mut folders: Vec<PathBuf> = closed
            .filter(|(path, _)| self.policy.users_folders.iter().any(|it| path.starts_with(it)))
            .filter_map(|(path, _)| path.ancestors().skip(1).find(|it| it.is_dir()).map(Into::into))
            .collect();
        folders.sort();
        folders.dedup();
        for folder in folders {
            if *self.around(&folder) != Mount::Read {
                continue;
            }
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| !kind.is_socket() && !kind.is_fifo()) {
                    self.mounts.entry(entry.path()).or_insert(Mount::Read);
                }
            }
            self.mounts.insert(folder, Mount::Empty);
        }
    }

    /// A socket can be reached through a read-only mount.
    fn close_sockets(&mut self) {
        let table = fs::read("/proc/self/net/unix").unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let mut paths: Vec<&str> =
            table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..])).collect();
        paths.sort_unstable();
        paths.dedup();
        // One that is mounted into a container is in no table there.
        let running = ["/run", "/var/run"].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let running = running.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()));
        for path in paths.into_iter().map(PathBuf::from).chain(running.map(|entry| entry.path())) {
            if let Ok(path) = path.canonicalize()
                && *self.around(&path) == Mount::Read
            {
                self.mounts.insert(path, Mount::Closed);
            }
        }
    }

    /// The innermost mount that holds `path`, or is at it.
    fn around(&self, path: &Path) -> &Mount {
        path.ancestors().find_map(|above| self.mounts.get(above)).unwrap_or(&Mount::Read)
    }

    /// Makes this the root of the process, which must have mounts of its own.
    pub fn enter(&self) -> Result<()> {
        let mut root = Root { path: self.policy.private.join("root"), own: Vec::new() };
        let everything = mounts::copy_of(File::open("/")?)?;
        mounts::make_read_only(&everything, Extent::AllBelow)?;
        mounts::attach(everything, &root.path)?;
        for (path, mount) in &self.mounts {
            let around = path.parent().map_or(&Mount::Read, |parent| self.around(parent));
            root.mount(path, mount, around, self.policy)
                .with_context(|| format!("cannot mount {}", path.display()))?;
        }
        root.add_terminals().context("cannot mount /dev/pts")?;
        if let Some(stand_in) = &self.policy.stand_in {
            root.show_worktree(stand_in, self.policy).context("cannot show the worktree")?;
        }
        for own in root.own {
            mounts::make_read_only(own, Extent::Itself)?;
        }
        Ok(rustix::process::chroot(&root.path)?)
    }
}

/// The new root while it is being built.
struct Root {
    path: PathBuf,
    /// The file systems that were made for it, which become read-only in the end.
    own: Vec<OwnedFd>,
}

impl Root {
    fn at(&self, path: &Path) -> PathBuf {
        self.path.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// `around` is the mount that `path` lies in.
    fn mount(
        &mut self,
        path: &Path,
        mount: &Mount,
        around: &Mount,
        policy: &Policy,
    ) -> io::Result<()> {
        let replacement = policy.replaced.iter().find(|(file, _)| file == path);
        if mount == around && *mount != Mount::Empty && replacement.is_none() {
            return Ok(());
        }
        let source = if let Mount::Write(source) = mount { source } else { path };
        // What is gone needs no mount.
        let Ok((source, kind)) = mounts::locate(source) else { return Ok(()) };
        let target = self.at(path);
        let is_folder = kind == FileType::Directory;
        let is_on_own_ground = matches!(around, Mount::Closed | Mount::Empty);
        let is_in_private_tmp = *around == Mount::Write(policy.private.join("tmp"));

        if is_on_own_ground || (is_in_private_tmp && path.parent() == Some("/tmp".as_ref())) {
            if kind == FileType::Symlink {
                create_folder(target.parent().unwrap_or(&target))?;
                return symlink(fs::read_link(path)?, target).or_else(unless_it_exists);
            }
            create_mount_point(&target, is_folder)?;
        } else if kind == FileType::Symlink || mounts::locate(&target).is_err() {
            return Ok(());
        }
        let new = match mount {
            Mount::Closed if let Some((_, copy)) = replacement => {
                read_only_copy(mounts::locate(copy)?.0)?
            }
            Mount::Closed if is_on_own_ground => return Ok(()),
            Mount::Write(_) => mounts::copy_of(source)?,
            Mount::Read => read_only_copy(source)?,
            Mount::Closed if !is_folder => {
                read_only_copy(mounts::locate(&policy.private.join("closed"))?.0)?
            }
            Mount::Closed | Mount::Empty => {
                let mode = if *mount == Mount::Closed { CLOSED_FOLDER } else { OPEN_FOLDER };
                let empty = mounts::file_system("tmpfs", &[("mode", &format!("{mode:o}"))])?;
                self.own.push(empty.try_clone()?);
                empty
            }
        };
        mounts::attach(new, &target)
    }

    /// Pseudo-terminals of its own, through which the user's cannot be reached.
    fn add_terminals(&self) -> io::Result<()> {
        let devices = self.at("/dev".as_ref());
        create_folder(&devices.join("pts"))?;
        let terminals = mounts::file_system("devpts", &[("ptmxmode", "0666")])?;
        mounts::attach(terminals, &devices.join("pts"))?;
        for (name, target) in DEVICE_LINKS {
            symlink(target, devices.join(name)).or_else(unless_it_exists)?;
        }
        Ok(())
    }

    /// Mounts the worktree over each checkout. One that is left out here stays closed.
    fn show_worktree(&self, stand_in: &StandIn, policy: &Policy) -> io::Result<()> {
        let copy_of = |path: &Path| mounts::copy_of(mounts::locate(path)?.0);
        for checkout in &stand_in.checkouts {
            let dot_git = checkout.join(".git");
            let holds_repository = stand_in.repository == dot_git;
            let others = stand_in.checkouts.iter().filter(|other| *other != checkout);
            let mut needed = others.chain([&stand_in.worktree]);
            if needed.any(|path| path.starts_with(checkout))
                || (stand_in.repository.starts_with(checkout) && !holds_repository)
                || !checkout.is_dir()
            {
                continue;
            }
            let repository = copy_of(&self.at(&stand_in.repository))?;
            if mounts::locate(&self.at(checkout)).is_err() {
                create_folder(&self.at(checkout))?;
            }
            mounts::attach(copy_of(&self.at(&stand_in.worktree))?, &self.at(checkout))?;
            if holds_repository {
                // The worktree's `.git` file names a folder in the checkout's `.git`, which is now
                // that very file. No folder can be mounted on a file, but a link to one can.
                let moved = self.at(&policy.private.join("repository"));
                create_folder(&moved)?;
                mounts::attach(repository, &moved)?;
                mounts::attach(copy_of(&policy.private.join("link"))?, &self.at(&dot_git))?;
            }
        }
        Ok(())
    }
}

fn read_only_copy(source: OwnedFd) -> io::Result<OwnedFd> {
    let copy = mounts::copy_of(source)?;
    mounts::make_read_only(&copy, Extent::AllBelow)?;
    Ok(copy)
}

/// Until something is mounted on it, it looks closed.
fn create_mount_point(path: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder {
        return create_folder(path);
    }
    create_folder(path.parent().unwrap_or(path))?;
    let created = File::options().write(true).create_new(true).mode(0o000).open(path);
    created.map(drop).or_else(unless_it_exists)
}

fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(CLOSED_FOLDER).create(path)
}

fn unless_it_exists(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
}
