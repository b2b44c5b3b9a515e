//! What can become of a repository or an issue, and what a replica has yet to learn.

use std::fs;

use super::{Github, Repository, World};
use crate::support::eventually;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Closure {
    Archived,
    /// Of the issue with this number.
    Locked(u64),
    Deleted(u64),
}

impl Github {
    /// The next calls whose `METHOD /path` ends in `call` are answered as by a replica that does not
    /// have their object yet.
    pub fn lag(&self, call: &str, times: usize) {
        self.world().lags.extend(vec![call.to_owned(); times]);
    }

    #[track_caller]
    pub fn wait_until_lags_are_over(&self) {
        eventually(|| {
            let lags = &self.world().lags;
            lags.is_empty().then_some(()).ok_or_else(|| format!("{lags:?}"))
        });
    }
}

impl World {
    pub(super) fn is_lagging(&mut self, call: &str) -> bool {
        let found = self.lags.iter().position(|lag| call.ends_with(lag));
        found.map(|at| self.lags.remove(at)).is_some()
    }

    pub(super) fn is_closed(&self, name: &str, how: Closure) -> bool {
        self.closures.contains(&(name.into(), how))
    }

    /// Where what was at `path` is now.
    pub(super) fn moved(&self, path: &str) -> Option<String> {
        self.moves.iter().find_map(|(old, new)| {
            let rest = path.strip_prefix(old).filter(|it| it.is_empty() || it.starts_with('/'))?;
            Some(format!("{new}{rest}"))
        })
    }
}

impl Repository<'_> {
    pub fn shut(&self, how: Closure) {
        self.github.world().closures.push((self.name.clone(), how));
    }

    pub fn delete(&self) {
        self.github.world().repositories.retain(|name| *name != self.name);
    }

    pub fn rename(&self, new: &str) {
        let mut world = self.github.world();
        fs::rename(world.bare(&self.name), world.bare(new)).unwrap();
        let World { repositories, posts, moves, .. } = &mut *world;
        let names = repositories.iter_mut().chain(posts.iter_mut().map(|it| &mut it.repository));
        names.filter(|name| **name == self.name).for_each(|name| *name = new.into());
        moves.push((format!("/repos/{}", self.name), format!("/repos/{new}")));
    }

    pub fn transfer(&self, number: u64, to: &Repository) {
        let new = to.posts(|post| post.is_topic()).len() as u64 + 1;
        let mut world = self.github.world();
        for post in &mut world.posts {
            if post.repository == self.name && post.number == number {
                (post.repository, post.number) = (to.name.clone(), new);
            }
        }
        let path = |name, number| format!("/repos/{name}/issues/{number}");
        world.moves.push((path(&self.name, number), path(&to.name, new)));
    }
}
