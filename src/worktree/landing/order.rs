//! What a landing is to do. Its receipt keeps that, so it also says where accepted work went.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::git::{Oid, Repo};

/// What is to be merged, and where.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    /// Names the receipt. A later landing with the same key replaces it.
    pub key: String,
    /// Such as `hand-off 3`.
    pub subject: String,
    pub checkout: PathBuf,
    pub git_dir: PathBuf,
    pub base: Oid,
    pub work: Oid,
    /// The worktree whose changes then no longer count as changes.
    pub source: Option<Source>,
    pub destination: Option<Destination>,
    /// The commit that is to follow. It becomes the destination once it is made.
    pub planned: Option<PlannedCommit>,
}

/// Where accepted work went, if not into the user's files alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Commit(Oid),
    Branch {
        name: String,
        commit: Oid,
    },
    /// The user has merged it.
    ByHand,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedCommit {
    /// None for a repository's first.
    pub parent: Option<Oid>,
    pub tree: Oid,
    /// The first line of its message.
    pub title: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub id: String,
    pub name: String,
    pub path: PathBuf,
    pub before: Base,
    pub after: Base,
}

/// The part of a worktree's record that an accept changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub commit: Oid,
    pub unstored: Option<Oid>,
}

impl Order {
    /// Otherwise the work has arrived some other way, and only the receipt is to be written.
    pub fn changes_files(&self) -> bool {
        !matches!(self.destination, Some(Destination::Branch { .. } | Destination::ByHand))
    }

    /// Its destination, also if the server died before it heard of the planned commit.
    pub fn find_destination(&self) -> Result<Option<Destination>> {
        let Some(planned) = self.planned.as_ref().filter(|_| self.destination.is_none()) else {
            return Ok(self.destination.clone());
        };
        Ok(planned.find(&Repo::open(&self.git_dir, &self.checkout)?)?.map(Destination::Commit))
    }
}

impl PlannedCommit {
    /// On the current branch. Hooks may have changed its files or its message.
    fn find(&self, checkout: &Repo) -> Result<Option<Oid>> {
        let Some(head) = checkout.resolve("HEAD")? else { return Ok(None) };
        let parent = self.parent.as_ref().map(Oid::as_str);
        let log = ["log", "--no-show-signature", "--first-parent", "--format=%H,%P,%T,%s"];
        let range = [head.as_str(), "--not"].into_iter().chain(parent).chain(["--"]);
        let listing = checkout.text(&log.into_iter().chain(range).collect::<Vec<_>>())?;
        let oldest: Vec<_> = listing.lines().last().unwrap_or_default().splitn(4, ',').collect();
        let [id, parents, tree, title] = oldest[..] else { return Ok(None) };
        let is_it = parents == parent.unwrap_or_default()
            && (tree == self.tree.as_str() || title.contains(&self.title));
        Ok(Oid::parse(id).filter(|_| is_it))
    }
}
