//! Which project a directory belongs to, also in a worktree of ours that has been removed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::git;
use crate::store::Paths;
use crate::worktree::Worktrees;

pub struct Projects {
    /// Each worktree and each folder of worktrees, with the checkout that it was made from.
    origins: BTreeMap<PathBuf, PathBuf>,
}

impl Projects {
    pub fn find(paths: &Paths) -> Self {
        let worktrees = Worktrees::new(&paths.state);
        let folders = paths.projects().into_iter().flat_map(|project| {
            let folders = worktrees.folders_of(&project.join(".git"));
            folders.into_iter().map(move |folder| (folder, project.clone()))
        });
        let mut origins: BTreeMap<_, _> = folders.collect();
        origins.extend(worktrees.all().into_iter().map(|it| (it.path, it.origin)));
        Self { origins }
    }

    /// The top of the user's checkout that `directory` belongs to, else itself.
    pub fn of(&self, directory: &Path) -> PathBuf {
        match self.origins_of(directory).last() {
            Some(origin) => origin.into(),
            // It is on a host.
            None if directory.is_relative() => directory.into(),
            None => git::project(directory).into(),
        }
    }

    /// The project, and the places of our worktrees of it.
    pub(super) fn roots(&self, project: &Path) -> Vec<PathBuf> {
        let is_own = |place: &&PathBuf| self.origins_of(place).last() == Some(project);
        let places = self.origins.keys().filter(is_own).cloned();
        [project.to_owned()].into_iter().chain(places).collect()
    }

    /// A worktree can be made from another.
    fn origins_of<'a>(&'a self, directory: &Path) -> impl Iterator<Item = &'a Path> {
        let origin = |directory: &Path| {
            directory.ancestors().find_map(|above| Some(self.origins.get(above)?.as_path()))
        };
        std::iter::successors(origin(directory), move |it| origin(it)).take(self.origins.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_belongs_to_the_checkout_that_it_came_from() {
        let origins = [("/w/api", "/api"), ("/w/api/b", "/w/api/a"), ("/w/web/a", "/web")];
        let projects = Projects { origins: origins.map(|(a, b)| (a.into(), b.into())).into() };
        for directory in ["/w/api/removed/src", "/w/api/b", "/api"] {
            assert_eq!(projects.of(directory.as_ref()), Path::new("/api"), "{directory}");
        }
        assert_eq!(projects.roots("/web".as_ref()), [Path::new("/web"), Path::new("/w/web/a")]);
    }
}
