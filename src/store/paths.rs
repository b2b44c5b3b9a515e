//! The directories, and the names of sessions within them.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use directories::ProjectDirs;
use rustix::fs::Access;
use sha2::{Digest, Sha256};

use super::create_private;
use super::scrollback::Scrollbacks;

/// In bytes. A socket's whole path must fit in about 100.
pub(super) const MAX_NAME: usize = 40;
/// In bytes: the longest directory in which a socket with a short name can be reached.
const MAX_SOCKET_DIRECTORY: usize = 88;
/// In a session's state directory.
const RUNTIME: &str = "runtime";

#[derive(Debug, Clone)]
pub struct Paths {
    pub config: PathBuf,
    pub state: PathBuf,
    runtime: PathBuf,
}

#[derive(Debug, Clone)]
pub struct SessionPaths {
    pub name: String,
    pub socket: PathBuf,
    /// Files that last as long as the server: what panes and runs execute and read. They are in
    /// `state` if it can hold them, since `/tmp` is often cleaned or `noexec`.
    pub runtime: PathBuf,
    /// Files that outlast it.
    pub state: PathBuf,
}

/// The user's folder in `/tmp`, for sockets and for runs' temporary files.
pub fn temporary_root() -> PathBuf {
    format!("/tmp/superterm-{}", rustix::process::getuid().as_raw()).into()
}

/// Below the home directory: where macOS has the settings and the state.
pub const MAC_FOLDER: &str = "Library/Application Support/superterm";

/// The place to use for `path` in the state directory, if builds run in it or are told of it. Many
/// break on the space in macOS's state directory, so there it is where Linux would have it.
pub fn for_builds(path: &Path) -> PathBuf {
    let moved = || {
        let state = path.ancestors().find(|above| above.ends_with(MAC_FOLDER))?;
        let home = state.ancestors().nth(Path::new(MAC_FOLDER).iter().count())?;
        let inner = path.strip_prefix(state).ok()?;
        Some(home.join(".local/state/superterm").iter().chain(inner).collect())
    };
    moved().unwrap_or_else(|| path.to_owned())
}

impl Paths {
    pub fn find() -> Result<Self> {
        let dirs = ProjectDirs::from("", "", "superterm").context("HOME is not set")?;
        let state = dirs.state_dir().unwrap_or(dirs.data_local_dir()).to_owned();
        // Not XDG_RUNTIME_DIR, which goes at logout while detached sessions stay.
        let runtime = match env::var_os("SUPERTERM_RUNTIME_DIR").filter(|dir| !dir.is_empty()) {
            Some(directory) => std::path::absolute(directory)?,
            None => {
                let digest = Sha256::digest(state.as_os_str().as_bytes());
                temporary_root().join(&format!("{digest:x}")[..8])
            }
        };
        Ok(Self { config: dirs.config_dir().to_owned(), state, runtime })
    }

    #[cfg(test)]
    pub fn under(root: &Path) -> Self {
        Self { config: root.join("config"), state: root.join("state"), runtime: root.join("run") }
    }

    /// All the directories that are superterm's own.
    pub fn directories(&self) -> [PathBuf; 4] {
        [self.config.clone(), self.state.clone(), for_builds(&self.state), self.runtime.clone()]
    }

    /// The sockets' directory, once it is certain that nobody else can enter or replace it.
    pub fn sockets(&self) -> Result<&Path> {
        create_for_sockets(&self.runtime)?;
        Ok(&self.runtime)
    }

    pub fn session(&self, name: &str) -> Result<SessionPaths> {
        let first = self.first_name(name);
        let name = first.as_deref().unwrap_or(name);
        ensure!(
            !name.is_empty() && name.len() <= MAX_NAME && name == session_name(name),
            "{name:?} cannot name a session: use up to {MAX_NAME} bytes of letters, digits, `_`, `-` and `.`, \
             and begin with none of the last two"
        );
        Ok(SessionPaths::new(name, self.sockets()?, self.state.join("sessions").join(name)))
    }

    /// The Super-agent is laid out like a session, under a name that no session can have.
    pub fn superagent(&self) -> Result<SessionPaths> {
        Ok(SessionPaths::new(".super", self.sockets()?, self.superagent_state()))
    }

    pub fn superagent_state(&self) -> PathBuf {
        self.state.join("super")
    }

    /// For the credentials of the Super-agent's sources. It is closed to its runs.
    pub fn secrets(&self) -> PathBuf {
        self.superagent_state().join("secrets.toml")
    }

    /// The sessions that may be running, by name. One that is may have lost its socket.
    pub fn sessions(&self) -> Result<Vec<SessionPaths>> {
        let mut names: BTreeSet<String> = fs::read_dir(self.sockets()?)?
            .filter_map(|entry| {
                Some(entry.ok()?.file_name().to_str()?.strip_suffix(".sock")?.into())
            })
            .collect();
        let stored = fs::read_dir(self.state.join("sessions")).into_iter().flatten().flatten();
        names.extend(stored.filter_map(|entry| entry.file_name().into_string().ok()));
        // What an ended session has left under a name that another has been given is not a session.
        Ok(names
            .iter()
            .filter_map(|name| self.session(name).ok().filter(|it| it.name == *name))
            .collect())
    }

    /// The state directories of all runs, in the sessions and in the Super-agent.
    pub fn runs(&self) -> Vec<PathBuf> {
        let owners = entries(&self.state.join("sessions")).chain([self.superagent_state()]);
        owners.flat_map(|owner| entries(&owner.join("runs"))).collect()
    }

    /// Has an empty file for each layout file that the user has approved, named by its digest.
    pub fn approved_layouts(&self) -> PathBuf {
        self.state.join("approved-layouts")
    }

    /// Notes that the user is told of `config import-tmux`. It succeeds only once.
    pub fn claim_import_mention(&self) -> bool {
        create_private(&self.state).is_ok()
            && fs::File::create_new(self.state.join("import-mentioned")).is_ok()
    }

    /// The projects that have had a session.
    pub fn projects(&self) -> Vec<PathBuf> {
        entries(&self.claims()).flat_map(fs::read_link).collect()
    }
}

impl SessionPaths {
    /// The runtime directory is wherever the server has made it. One of 0.2.0 has it beside the
    /// socket, where its panes go on looking after an upgrade.
    fn new(name: &str, sockets: &Path, state: PathBuf) -> Self {
        let socket = sockets.join(format!("{name}.sock"));
        let mut paths = Self { name: name.into(), socket, runtime: runtime_in(&state), state };
        if !paths.runtime.is_dir() {
            paths.runtime = paths.beside_socket();
        }
        paths
    }

    fn beside_socket(&self) -> PathBuf {
        self.socket.with_extension("d")
    }

    /// Where a link to a socket can be, whose path must be short.
    pub fn socket_links(&self) -> PathBuf {
        if self.runtime.as_os_str().len() <= MAX_SOCKET_DIRECTORY {
            self.runtime.clone()
        } else {
            self.beside_socket()
        }
    }

    /// Locked by the session's server for as long as it lives.
    pub fn lock(&self) -> PathBuf {
        self.state.join("lock")
    }

    /// Has a file for each session in whose panes this one has been shown, locked while it is.
    pub fn hosts(&self) -> PathBuf {
        self.state.join("shown-in")
    }

    pub fn saved(&self) -> PathBuf {
        self.state.join("session.json")
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("store.db")
    }

    pub fn scrollback(&self) -> Scrollbacks {
        Scrollbacks(self.state.join("scrollback"))
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("server.log")
    }

    /// Removes what would bring the tabs and panes back. For the holder of the lock.
    pub fn forget(&self) {
        fs::remove_dir_all(self.scrollback().directory()).ok();
        fs::remove_file(self.saved()).ok();
        fs::remove_file(self.origin_file()).ok();
        self.title_links().iter().for_each(|link| _ = fs::remove_file(link));
        super::sync_directory(&self.state).ok();
    }

    /// Removes the socket and the runtime files. For the holder of the lock.
    pub fn remove_runtime(&self) {
        fs::remove_file(&self.socket).ok();
        fs::remove_dir_all(self.beside_socket()).ok();
        fs::remove_dir_all(runtime_in(&self.state)).ok();
        if for_builds(&self.state) != self.state {
            fs::remove_dir(for_builds(&self.state)).ok();
        }
    }

    /// Chooses an empty runtime directory, for a server that has just taken the lock.
    pub fn with_new_runtime(mut self) -> Self {
        self.remove_runtime();
        self.runtime = runtime_in(&self.state);
        // It goes on panes' PATH, and into agents' settings.
        let has_plain_name = self.runtime.to_str().is_some_and(|path| !path.contains(':'));
        if !has_plain_name
            || create_private(&self.runtime).and_then(|()| try_script(&self.runtime)).is_err()
        {
            fs::remove_dir(&self.runtime).ok();
            self.runtime = self.beside_socket();
        }
        self
    }

    /// Makes the directories of the socket and of the runtime files, unless they are there.
    pub fn create_runtime(&self) -> Result<()> {
        create_for_sockets(self.socket.parent().unwrap_or(&self.socket))?;
        for directory in [&self.runtime, &self.socket_links()] {
            create_private(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        Ok(())
    }

    /// Fails if the system refuses to run the runtime files.
    pub fn check_runtime(&self) -> Result<()> {
        ensure!(
            !try_script(&self.runtime)
                .is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied),
            "agents get no hooks, because nothing in {} can be run; set SUPERTERM_RUNTIME_DIR to a \
             directory that is not mounted noexec, and start the session again",
            self.runtime.display()
        );
        Ok(())
    }
}

/// It goes on panes' PATH, which many makefiles do not quote.
fn runtime_in(state: &Path) -> PathBuf {
    for_builds(&state.join(RUNTIME))
}

/// The paths in a directory; none if it cannot be read.
fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Creates the directory of the sockets if need be, and fails if another user has any power over it.
fn create_for_sockets(directory: &Path) -> Result<()> {
    let way_out = "remove it, or set SUPERTERM_RUNTIME_DIR to another directory";
    create_private(directory)
        .with_context(|| format!("cannot create {}; {way_out}", directory.display()))?;
    let uid = rustix::process::getuid().as_raw();
    let own = fs::symlink_metadata(directory)?;
    let above = fs::symlink_metadata(directory.parent().unwrap_or(directory))?;
    ensure!(
        own.is_dir()
            && own.uid() == uid
            && own.mode() & 0o077 == 0
            && [0, uid].contains(&above.uid()),
        "{} is not private to you; {way_out}",
        directory.display()
    );
    Ok(())
}

/// Whether scripts can be written in `directory` and run from there.
fn try_script(directory: &Path) -> io::Result<()> {
    let mut script = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempfile_in(directory)?;
    script.write_all(b"#!/bin/sh\n")?;
    Ok(rustix::fs::access(script.path(), Access::EXEC_OK)?)
}

pub(super) fn session_name(text: &str) -> String {
    let allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    text.replace(|c| !allowed(c), "-").trim_start_matches(['.', '-']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_directory() {
        let home = tempfile::tempdir().unwrap();
        for name in ["", "..", "../x", "a/b", "-x", "a\nb", &"x".repeat(41)] {
            assert!(Paths::under(home.path()).session(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn every_process_finds_the_runtime_directory_that_the_server_chose() {
        let root = tempfile::tempdir().unwrap();
        for (home, runtime) in [("plain", "state/sessions/x/runtime"), ("a:b", "run/x.d")] {
            let home = root.path().join(home);
            let paths = Paths::under(&home);
            assert_eq!(paths.session("x").unwrap().runtime, home.join("run/x.d"));
            let chosen = paths.session("x").unwrap().with_new_runtime();
            assert_eq!(chosen.runtime, home.join(runtime));
            assert_eq!(paths.session("x").unwrap().runtime, chosen.runtime);
        }
    }

    #[test]
    fn only_the_state_directory_of_macos_has_another_place_for_builds() {
        let moved = |path: &str| for_builds(Path::new(path)).into_os_string();
        let state = "/Users/me/Library/Application Support/superterm";
        assert_eq!(moved(state), "/Users/me/.local/state/superterm");
        assert_eq!(moved(&format!("{state}/a/b")), "/Users/me/.local/state/superterm/a/b");
        for path in
            ["/home/me/.local/state/superterm/a", "/big disk/superterm", &format!("{state}2")]
        {
            assert_eq!(moved(path), path);
        }
    }

    #[test]
    fn links_to_sockets_keep_a_short_path_under_a_long_home() {
        let root = tempfile::tempdir().unwrap();
        let paths = Paths { state: root.path().join("x".repeat(90)), ..Paths::under(root.path()) };
        let session = paths.session("x").unwrap().with_new_runtime();
        assert!(session.runtime.starts_with(&paths.state));
        assert_eq!(session.socket_links(), root.path().join("run/x.d"));
    }

    #[test]
    fn a_directory_that_others_can_enter_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        fs::set_permissions(paths.sockets().unwrap(), fs::Permissions::from_mode(0o755)).unwrap();
        assert!(paths.session("x").unwrap_err().to_string().contains("not private"));
    }
}
