//! The directories, and the names of sessions within them.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use directories::ProjectDirs;
use sha2::{Digest, Sha256};

use super::create_private;
use super::scrollback::Scrollbacks;

/// In bytes. A socket's whole path must fit in about 100.
const MAX_NAME: usize = 40;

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
    /// Files that last as long as the server.
    pub runtime: PathBuf,
    /// Files that outlast it.
    pub state: PathBuf,
}

/// The user's folder in `/tmp`, for sockets and for runs' temporary files.
pub fn temporary_root() -> PathBuf {
    format!("/tmp/superterm-{}", rustix::process::getuid().as_raw()).into()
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
    pub fn directories(&self) -> [&Path; 3] {
        [&self.config, &self.state, &self.runtime]
    }

    /// The sockets' directory, once it is certain that nobody else can enter or replace it.
    pub fn sockets(&self) -> Result<&Path> {
        let directory = &self.runtime;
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
        Ok(directory)
    }

    pub fn session(&self, name: &str) -> Result<SessionPaths> {
        ensure!(
            !name.is_empty() && name.len() <= MAX_NAME && name == session_name(name),
            "{name:?} cannot name a session: use up to {MAX_NAME} bytes of letters, digits, `_`, `-` and `.`, \
             and begin with none of the last two"
        );
        let sockets = self.sockets()?;
        Ok(SessionPaths {
            name: name.to_owned(),
            socket: sockets.join(format!("{name}.sock")),
            runtime: sockets.join(format!("{name}.d")),
            state: self.state.join("sessions").join(name),
        })
    }

    /// The Super-agent is laid out like a session, under a name that no session can have.
    pub fn superagent(&self) -> Result<SessionPaths> {
        let sockets = self.sockets()?;
        Ok(SessionPaths {
            name: ".super".into(),
            socket: sockets.join(".super.sock"),
            runtime: sockets.join(".super.d"),
            state: self.superagent_state(),
        })
    }

    pub fn superagent_state(&self) -> PathBuf {
        self.state.join("super")
    }

    /// For the credentials of the Super-agent's sources. It is closed to its runs.
    pub fn secrets(&self) -> PathBuf {
        self.superagent_state().join("secrets.toml")
    }

    /// The sessions that have a socket, live or stale, by name.
    pub fn sessions(&self) -> Result<Vec<SessionPaths>> {
        let mut names: Vec<String> = fs::read_dir(self.sockets()?)?
            .filter_map(|entry| {
                Some(entry.ok()?.file_name().to_str()?.strip_suffix(".sock")?.into())
            })
            .collect();
        names.sort();
        Ok(names.iter().filter_map(|name| self.session(name).ok()).collect())
    }

    /// A project's session is named after its directory. The first project to use a name keeps
    /// it, by a link under `projects/`; the next gets `NAME-2`.
    pub fn project_session(&self, root: &Path) -> Result<SessionPaths> {
        let claims = self.state.join("projects");
        create_private(&claims).with_context(|| format!("cannot create {}", claims.display()))?;
        let mut base = session_name(&root.file_name().unwrap_or_default().to_string_lossy());
        base.truncate(base.floor_char_boundary(MAX_NAME - 8));
        if base.is_empty() {
            base.push_str("main");
        }
        let mut name = base.clone();
        for number in 2.. {
            match symlink(root, claims.join(&name)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(error)
                        .with_context(|| format!("cannot write in {}", claims.display()));
                }
                _ if fs::read_link(claims.join(&name)).is_ok_and(|owner| owner == root) => break,
                _ => name = format!("{base}-{number}"),
            }
        }
        self.session(&name)
    }
}

impl SessionPaths {
    /// Locked by the session's server for as long as it lives.
    pub fn lock(&self) -> PathBuf {
        self.state.join("lock")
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
}

fn session_name(text: &str) -> String {
    let allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    text.replace(|c| !allowed(c), "-").trim_start_matches(['.', '-']).to_owned()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn projects_of_one_name_get_their_own_sessions() {
        let home = tempfile::tempdir().unwrap();
        let name =
            |root: &str| Paths::under(home.path()).project_session(Path::new(root)).unwrap().name;
        assert_eq!([name("/a/api"), name("/b/api"), name("/a/api")], ["api", "api-2", "api"]);
        assert_eq!([name("/"), name("/x/.my app"), name("/x/项目")], ["main", "my-app", "项目"]);
        assert!(name(&format!("/{}", "é".repeat(90))).len() <= MAX_NAME);
    }

    #[test]
    fn a_name_cannot_leave_the_directory() {
        let home = tempfile::tempdir().unwrap();
        for name in ["", "..", "../x", "a/b", "-x", "a\nb", &"x".repeat(41)] {
            assert!(Paths::under(home.path()).session(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn a_directory_that_others_can_enter_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        fs::set_permissions(paths.sockets().unwrap(), fs::Permissions::from_mode(0o755)).unwrap();
        assert!(paths.session("x").unwrap_err().to_string().contains("not private"));
    }
}
