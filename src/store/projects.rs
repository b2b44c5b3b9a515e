//! Which session belongs to which directory.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::paths::{MAX_NAME, session_name};
use super::{Paths, SessionPaths, create_private};

const FORMAT: u32 = 1;

/// A session's `origin.json`.
#[derive(Serialize, Deserialize)]
struct Origin {
    format: u32,
    directory: PathBuf,
}

impl Paths {
    pub(super) fn claims(&self) -> PathBuf {
        self.state.join("projects")
    }

    /// A project's session is named after its directory. The first project to use a name keeps
    /// it, by a link under `projects/`; the next gets `NAME-2`.
    pub fn project_session(&self, root: &Path) -> Result<SessionPaths> {
        let claims = self.claims();
        create_private(&claims).with_context(|| format!("cannot create {}", claims.display()))?;
        let mut base = session_name(&root.file_name().unwrap_or_default().to_string_lossy());
        base.truncate(base.floor_char_boundary(MAX_NAME - 8));
        if base.is_empty() {
            base.push_str("main");
        }
        let is_its = |name: &String| self.project_named(name).is_some_and(|owner| owner == root);
        let among_all = || {
            let claimed = fs::read_dir(&claims).ok()?.flatten();
            claimed.filter_map(|claim| claim.file_name().into_string().ok()).find(is_its)
        };
        if let Some(name) = Some(base.clone()).filter(is_its).or_else(among_all) {
            return self.session(&name);
        }
        let mut name = base.clone();
        for number in 2.. {
            if !self.session(&name)?.is_in_use_outside(root) {
                match symlink(root, claims.join(&name)) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                        return Err(error)
                            .with_context(|| format!("cannot write in {}", claims.display()));
                    }
                    _ if is_its(&name) => break,
                    _ => {}
                }
            }
            name = format!("{base}-{number}");
        }
        self.session(&name)
    }

    /// The project whose session has this name.
    pub fn project_named(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.claims().join(name)).ok()
    }

    /// Where a session was started. Of one from 0.2.0, only its project is known.
    pub fn directory_of(&self, session: &SessionPaths) -> Option<PathBuf> {
        session.origin().or_else(|| self.project_named(&session.name))
    }
}

impl SessionPaths {
    pub(super) fn origin_file(&self) -> PathBuf {
        self.state.join("origin.json")
    }

    fn origin(&self) -> Option<PathBuf> {
        let origin: Origin = serde_json::from_slice(&fs::read(self.origin_file()).ok()?).ok()?;
        (origin.format == FORMAT).then_some(origin.directory)
    }

    /// Notes where the session was started, so that it comes back there. A start does not wait for
    /// the disk, so a power cut just after it may leave only the project known.
    pub fn keep_origin(&self, directory: &Path) -> Result<()> {
        if self.origin().as_deref() != Some(directory) {
            let origin = Origin { format: FORMAT, directory: directory.into() };
            fs::write(self.origin_file(), serde_json::to_vec(&origin)?)?;
        }
        Ok(())
    }

    /// When it last changed or ended.
    pub fn last_used(&self) -> Option<SystemTime> {
        fs::metadata(&self.state).ok()?.modified().ok()
    }

    /// Whether it has tabs and panes: it is running, or can be brought back.
    pub fn is_saved(&self) -> bool {
        self.saved().exists()
    }

    /// Whether the user has given its name to a session in another project.
    fn is_in_use_outside(&self, root: &Path) -> bool {
        self.is_saved() && self.origin().is_some_and(|origin| !origin.starts_with(root))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(paths: &Paths, name: &str, directory: &str) -> SessionPaths {
        let session = paths.session(name).unwrap();
        create_private(&session.state).unwrap();
        fs::write(session.saved(), "").unwrap();
        session.keep_origin(Path::new(directory)).unwrap();
        session
    }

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
    fn a_project_never_gets_the_session_that_has_its_name_elsewhere() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        let name = |root: &str| paths.project_session(Path::new(root)).unwrap().name;
        let elsewhere = start(&paths, "api", "/web");
        start(&paths, "app", "/app/src");
        assert_eq!([name("/api"), name("/app")], ["api-2", "app"]);
        elsewhere.forget();
        assert_eq!(name("/api"), "api-2");
    }

    #[test]
    fn without_an_origin_that_can_be_read_a_session_is_in_its_project() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        paths.project_session(Path::new("/api")).unwrap();
        let session = start(&paths, "api", "/api/src");
        for (text, directory) in [
            (r#"{"format":1,"directory":"/api/src"}"#, "/api/src"),
            (r#"{"format":2,"directory":"/api/src"}"#, "/api"),
            ("{", "/api"),
        ] {
            fs::write(session.origin_file(), text).unwrap();
            assert_eq!(paths.directory_of(&session), Some(directory.into()));
        }
    }
}
