//! The swaps of one landing, written down before any is made.
//!
//! The journal's name tells the stage. As [`STAGING`], the checkout has spare files of ours and is
//! otherwise as it was. As [`SWAPPING`], any of the swaps may have been made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::disk::{self, FORMAT, any_path};
use super::swap::{Saves, Swap};
use crate::git::{Draft, Stamp};

const STAGING: &str = "staging.json";
const SWAPPING: &str = "swapping.json";

#[derive(Serialize, Deserialize)]
struct Directory(#[serde(with = "any_path")] PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    /// The landing has happened if the receipt under `key` has this id.
    pub id: String,
    pub key: String,
    /// Such as `accept of hand-off 3`.
    pub deed: String,
    pub checkout: PathBuf,
    /// Deletions come first, to make room.
    swaps: Vec<Swap>,
    /// Those that the new files need and the checkout lacks.
    directories: Vec<Directory>,
    /// Where the journal is.
    #[serde(skip)]
    place: PathBuf,
}

impl Journal {
    pub fn new(place: &Path, checkout: &Path, key: &str, deed: &str) -> Self {
        Self {
            format: FORMAT,
            id: uuid::Uuid::new_v4().simple().to_string(),
            key: key.into(),
            deed: deed.into(),
            checkout: checkout.into(),
            swaps: Vec::new(),
            directories: Vec::new(),
            place: place.into(),
        }
    }

    /// The one that was left in `place`.
    pub fn find(place: &Path) -> Result<Option<Self>> {
        for stage in [SWAPPING, STAGING] {
            if let Some(journal) = disk::read::<Self>(&place.join(stage))? {
                return Ok(Some(Self { place: place.into(), ..journal }));
            }
        }
        Ok(None)
    }

    /// Puts each new file beside its target. All the room that a landing needs is taken here.
    pub fn stage(&mut self, mut drafts: Vec<Draft>) -> Result<()> {
        let top = self.checkout.clone();
        drafts.retain(|draft| draft.contents.is_some() || draft.old != Stamp::Nothing);
        drafts.sort_by_key(|draft| draft.contents.is_some());
        let replaced: BTreeSet<&Path> = drafts.iter().map(|draft| draft.name.as_path()).collect();
        let mut directories = BTreeSet::new();
        for (number, Draft { name, old, .. }) in drafts.iter().enumerate() {
            let mut home = PathBuf::new();
            for part in name.parent().into_iter().flatten() {
                let inner = home.join(part);
                if replaced.contains(inner.as_path()) || !disk::is_directory(&top.join(&inner)) {
                    break;
                }
                home = inner;
            }
            let lacking = name.ancestors().skip(1).take_while(|above| *above != home);
            directories.extend(lacking.filter(|above| !disk::is_directory(&top.join(above))));
            // If it holds more than the files that are deleted first, the swap will not be made.
            let is_directory = name.parent() == Some(&home) && disk::is_directory(&top.join(name));
            let old = match old {
                Stamp::Nothing if is_directory => Stamp::EmptyDirectory,
                old => *old,
            };
            let spare = home.join(format!(".superterm-{:.8}-{number}", self.id));
            self.swaps.push(Swap { name: name.clone(), spare, old, new: Stamp::Nothing });
        }
        self.directories = directories.into_iter().map(|name| Directory(name.into())).collect();
        disk::write(&self.place.join(STAGING), self)?;

        for (swap, draft) in self.swaps.iter_mut().zip(&drafts) {
            let Some(contents) = &draft.contents else { continue };
            let spare = top.join(&swap.spare);
            let staged =
                disk::copy(contents, &spare, draft.traits).and_then(|()| Stamp::of(&spare));
            swap.new = staged.with_context(|| format!("cannot write {}", swap.name.display()))?;
        }
        self.sync()?;
        disk::write(&self.place.join(SWAPPING), self)
    }

    /// Makes the swaps. If a file is not what was merged, it stops and gives that file.
    pub fn swap(&self) -> Result<Option<&Path>> {
        for step in [Swap::apply, Swap::holds] {
            for swap in &self.swaps {
                let cannot = || format!("cannot replace {}", swap.name.display());
                if !step(swap, &self.checkout).with_context(cannot)? {
                    return Ok(Some(&swap.name));
                }
            }
        }
        self.sync().map(|()| None)
    }

    /// It needs no room on the disk, and can be begun again at any point.
    pub fn roll_back(&self) -> Result<Saves> {
        let mut saves = Saves::default();
        let swapping = self.place.join(SWAPPING);
        if swapping.exists() {
            for swap in self.swaps.iter().rev() {
                let cannot = || format!("cannot restore {}", swap.name.display());
                swap.take_back(&self.checkout, &mut saves).with_context(cannot)?;
            }
            for Directory(name) in self.directories.iter().rev() {
                if Stamp::within(&self.checkout, name)? == Stamp::EmptyDirectory {
                    disk::remove_if_empty(&self.checkout.join(name))?;
                }
            }
            self.sync()?;
            disk::rename(&swapping, &self.place.join(STAGING))?;
            disk::sync(&self.place)?;
        }
        self.swaps.iter().try_for_each(|swap| swap.remove_spares(&self.checkout))?;
        Ok(saves)
    }

    /// Deletes the old versions, and as git does, the directories that deletions have emptied.
    pub fn clear_away(&self) -> Result<Saves> {
        let mut saves = Saves::default();
        for swap in &self.swaps {
            swap.keep_saves(&self.checkout, &mut saves)?;
            swap.remove_spares(&self.checkout)?;
        }
        for swap in self.swaps.iter().filter(|swap| swap.new == Stamp::Nothing) {
            for above in swap.spare.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()) {
                let directory = self.checkout.join(above);
                if directory.exists() && !disk::remove_if_empty(&directory)? {
                    break;
                }
            }
        }
        Ok(saves)
    }

    pub fn close(&self) -> Result<()> {
        self.sync()?;
        disk::remove(&self.place.join(STAGING))?;
        disk::remove(&self.place.join(SWAPPING))?;
        Ok(disk::sync(&self.place)?)
    }

    fn sync(&self) -> Result<()> {
        let made = self.directories.iter().map(|Directory(name)| name.as_path());
        let homes = self.swaps.iter().filter_map(|swap| swap.spare.parent());
        let all: BTreeSet<&Path> = homes.chain(made).collect();
        Ok(all.into_iter().try_for_each(|name| disk::sync(&self.checkout.join(name)))?)
    }
}
