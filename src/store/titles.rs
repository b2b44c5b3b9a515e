//! The names that sessions have been given since they started.
//!
//! Running programs hold a session's paths, so its files keep its first name. A new name is a link
//! under `titles/` that holds the first, and either one finds the session.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::paths::{MAX_NAME, session_name};
use super::{Paths, SessionPaths, create_private};

const FOLDER: &str = "titles";
/// In bytes. Escaped, it still fits a file's name.
const MAX_TITLE: usize = 80;

/// It must not pass for one of tmux's targets, an option or a whole path.
fn check_title(title: &str) -> Result<()> {
    let is_fit = (1..=MAX_TITLE).contains(&title.len())
        && title == title.trim()
        && !title.contains(|letter: char| letter == ':' || letter.is_control())
        && !title.starts_with(['$', '%', '@', '=', '-', '.', '~', '/']);
    ensure!(
        is_fit,
        "{title:?} cannot name a session: use up to {MAX_TITLE} bytes without `:`, and begin with a letter or a digit"
    );
    Ok(())
}

impl Paths {
    fn title_link(&self, title: &str) -> PathBuf {
        self.state.join(FOLDER).join(title.replace('%', "%25").replace('/', "%2F"))
    }

    /// The session of that name. For a name that no file can have, and no session has been given, it is
    /// an unused one, which has yet to be renamed.
    pub fn session_for(&self, title: &str) -> Result<SessionPaths> {
        if let Ok(session) = self.session(title) {
            return Ok(session);
        }
        check_title(title)?;
        let mut base = session_name(title);
        base.truncate(base.floor_char_boundary(MAX_NAME - 8));
        let base = if base.is_empty() { "session" } else { &base };
        // With a number, it takes no name that a project's directory is likely to have.
        let mut numbered = (1_u32..).map(|number| self.session(&format!("{base}-{number}")));
        let is_taken = |it: &SessionPaths| it.is_saved() || self.project_named(&it.name).is_some();
        numbered.find(|it| !it.as_ref().is_ok_and(is_taken)).context("no name is free")?
    }

    /// The first name of the session that has been given this one.
    pub(super) fn first_name(&self, title: &str) -> Option<String> {
        let name = fs::read_link(self.title_link(title)).ok()?;
        Some(name.file_name()?.to_str()?.to_owned())
    }

    /// For the server of `session`.
    pub fn rename(&self, session: &SessionPaths, title: &str) -> Result<()> {
        check_title(title)?;
        if let Some(other) = self.session(title).ok().filter(|it| it.name != session.name) {
            ensure!(!other.is_saved(), "there is a session {title} already");
            if let Some(project) = self.project_named(&other.name) {
                let is_its = self.directory_of(session).is_some_and(|it| it.starts_with(&project));
                ensure!(is_its, "{title} is the name of the session for {}", project.display());
            }
        }
        let link = self.title_link(title);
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
        let given = self.title_links().pop().and_then(|link| {
            Some(link.file_name()?.to_str()?.replace("%2F", "/").replace("%25", "%"))
        });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_no_file_can_have_finds_its_session() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        for title in ["my app", "repo/fix", "a%2Fb/../..", "🦀"] {
            let session = paths.session_for(title).unwrap();
            paths.rename(&session, title).unwrap();
            assert_eq!(paths.session(title).unwrap().name, session.name);
            assert_eq!(session.title(), title);
        }
        for title in ["", "a:b", "$1", "../x", "/x", "a\x1b", &"é".repeat(41)] {
            assert!(paths.session_for(title).is_err(), "{title:?}");
        }
    }
}
