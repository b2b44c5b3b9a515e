//! The names that sessions have been given since they started.
//!
//! Running programs hold a session's paths, so its files keep its first name. A new name is a link
//! under `titles/` that holds the first, and either one finds the session.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Paths, SessionPaths, create_private};

const FOLDER: &str = "titles";

impl Paths {
    /// The first name of the session that has been given this one.
    pub(super) fn first_name(&self, title: &str) -> Option<String> {
        let name = fs::read_link(self.state.join(FOLDER).join(title)).ok()?;
        Some(name.file_name()?.to_str()?.to_owned())
    }

    /// For the server of `session`.
    pub fn rename(&self, session: &SessionPaths, title: &str) -> Result<()> {
        let other = self.session(title)?;
        let is_own = other.name == session.name;
        ensure!(is_own || !other.is_saved(), "there is a session {title} already");
        if let Some(project) = self.project_named(title).filter(|_| !is_own) {
            let is_its = self.directory_of(session).is_some_and(|it| it.starts_with(&project));
            ensure!(is_its, "{title} is the name of the session for {}", project.display());
        }
        let link = self.state.join(FOLDER).join(title);
        let earlier = session.title_links();
        if title != session.name && !earlier.contains(&link) {
            create_private(&self.state.join(FOLDER))?;
            symlink(&session.name, &link)
                .with_context(|| format!("cannot take the name {title}"))?;
        }
        earlier.iter().filter(|old| **old != link).try_for_each(fs::remove_file)?;
        Ok(())
    }
}

impl SessionPaths {
    /// The name that it has been given, else its first.
    pub fn title(&self) -> String {
        let given =
            self.title_links().pop().and_then(|link| Some(link.file_name()?.to_str()?.into()));
        given.unwrap_or(self.name.clone())
    }

    pub(super) fn title_links(&self) -> Vec<PathBuf> {
        let folder = self.state.ancestors().nth(2).map(|state| state.join(FOLDER));
        let links =
            folder.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
        links
            .filter(|link| fs::read_link(link).is_ok_and(|name| name == Path::new(&self.name)))
            .collect()
    }
}
