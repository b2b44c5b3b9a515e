//! The record of the last landing of a piece of work. Writing it is what makes a landing final, and
//! it holds all that is needed to take one back.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Order;
use super::disk::{self, any_path};
use crate::git::{Oid, Traits};

/// As long as `git gc` keeps the commits of a worktree that is gone.
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const FILE: &str = "receipt.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub(super) format: u32,
    /// Of the landing that wrote it.
    pub(super) id: String,
    pub order: Order,
    /// The accept has been taken back.
    pub undone: bool,
    pub(super) files: Files,
}

/// The checkout's files that an accept changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Files {
    /// The directory beside the receipt that has the objects of both trees.
    pub objects: String,
    pub before: Oid,
    pub after: Oid,
    pub traits: Vec<OldTraits>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct OldTraits {
    #[serde(with = "any_path")]
    pub name: PathBuf,
    pub traits: Traits,
}

/// All receipts, each in a directory that is named by its key.
pub(super) struct Receipts(pub PathBuf);

impl Receipts {
    pub fn get(&self, key: &str) -> Result<Option<Receipt>> {
        disk::read(&self.0.join(key).join(FILE))
    }

    pub fn put(&self, receipt: &Receipt) -> Result<()> {
        disk::sync(&self.0)?;
        disk::write(&self.0.join(&receipt.order.key).join(FILE), receipt)
    }

    pub fn objects(&self, key: &str, name: &str) -> PathBuf {
        self.0.join(key).join(name)
    }

    /// Those that can be read, the newest last.
    pub fn all(&self) -> Vec<Receipt> {
        let mut files: Vec<_> = entries(&self.0).map(|directory| directory.join(FILE)).collect();
        files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        files.iter().filter_map(|file| disk::read(file).ok().flatten()).collect()
    }

    /// Deletes the objects that the receipt does not name.
    pub fn tidy(&self, key: &str) -> Result<()> {
        let needed = self.get(key)?.map(|receipt| self.objects(key, &receipt.files.objects));
        for other in
            entries(&self.0.join(key)).filter(|it| it.is_dir() && Some(it) != needed.as_ref())
        {
            fs::remove_dir_all(other).ok();
        }
        fs::remove_dir(self.0.join(key)).ok();
        Ok(())
    }

    /// Deletes the old ones, but for those that a journal still needs.
    pub fn expire(&self, needed: &[String]) {
        for directory in entries(&self.0) {
            let written = directory.metadata().and_then(|it| it.modified());
            let is_old = written.is_ok_and(|it| it.elapsed().is_ok_and(|age| age > LIFETIME));
            if is_old && !needed.iter().any(|key| directory.ends_with(key)) {
                fs::remove_dir_all(directory).ok();
            }
        }
    }
}

pub(super) fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
