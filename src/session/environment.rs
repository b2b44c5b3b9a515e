//! Finding the environment that something is to start with.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Session, nearest_directory};
use crate::agent::environment::{self, NewShell};
use crate::daemon::OffLoop;
use crate::protocol::Environment;
use crate::pty::env::Env;

/// Variables that may be the right ones for a directory. Only the disk can confirm that.
#[derive(Clone)]
pub struct Candidate {
    variables: Env,
    /// The names of the directory that they belong to. None if they hold anywhere.
    directories: Option<Vec<PathBuf>>,
    /// Where the shell that stated them is now.
    shell_directory: Option<PathBuf>,
}

impl Candidate {
    pub fn anywhere(variables: Env) -> Self {
        Self { variables, directories: None, shell_directory: None }
    }

    pub fn only_in(variables: Env, directories: Vec<PathBuf>) -> Self {
        Self { variables, directories: Some(directories), shell_directory: None }
    }

    /// Those that a shell, now in `present`, stated at its last prompt. `shown` is its pane's
    /// directory.
    pub fn of_shell(variables: Env, present: PathBuf, shown: PathBuf) -> Self {
        let directories = Some(vec![present.clone(), shown]);
        Self { variables, directories, shell_directory: Some(present) }
    }

    /// As they are, wherever they are for.
    pub fn into_variables(self) -> Env {
        self.variables
    }

    /// The environment for `directory`, if these are its variables.
    #[expect(clippy::disallowed_methods)]
    pub fn confirm(
        self,
        directory: &Path,
        session: &Session,
        off_loop: &OffLoop,
    ) -> Option<Environment> {
        // After `cd api && make`, the shell has moved and its hooks have yet to run.
        if let Some(present) = &self.shell_directory {
            let stated = Path::new(self.variables.get(OsStr::new("PWD"))?);
            stated.canonicalize().ok().filter(|stated| stated == present)?;
        }
        let is_there = |names: &Vec<PathBuf>| {
            names.iter().any(|name| name == directory)
                || directory.canonicalize().is_ok_and(|real| names.contains(&real))
        };
        self.directories.as_ref().is_none_or(is_there).then(|| Environment {
            directory: directory.into(),
            variables: session.adopt(&self.variables, off_loop),
        })
    }
}

impl Session {
    /// The variables of an environment, or with none the session's.
    pub fn variables(&self, environment: Option<&Environment>, off_loop: &OffLoop) -> Env {
        match environment {
            Some(known) => self.adopt(&known.variables, off_loop),
            None => self.env.vars.clone(),
        }
    }

    /// The environment of a new shell in `directory`; or else the session's, and why. For one of
    /// our worktrees the shell starts in the user's checkout, where their hooks are trusted.
    #[expect(clippy::disallowed_methods)]
    pub fn ask_new_shell(
        &self,
        directory: &Path,
        off_loop: &OffLoop,
    ) -> (Environment, Option<anyhow::Error>) {
        let worktree = self.worktrees().holding(directory).ok().flatten();
        let start = worktree.map_or(directory.to_owned(), |it| it.in_origin(directory));
        let start = nearest_directory(&start, off_loop);
        let (found, fault) =
            NewShell::new(&self.catalog, self.env.vars.clone(), start).environment();
        let variables = self.adopt(&found.variables, off_loop);
        (Environment { directory: directory.into(), variables }, fault)
    }

    /// A process's variables, less what only describes that process.
    fn adopt(&self, variables: &Env, _: &OffLoop) -> Env {
        environment::adopt(variables, &self.env.vars)
    }
}
