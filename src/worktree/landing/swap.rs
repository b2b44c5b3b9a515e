//! One file changing places with its new version, and back.
//!
//! Nothing is overwritten: what leaves the checkout gets a name of ours beside it, and is deleted
//! only if it is known. How far a swap has come can be told from those names alone.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::{self, any_path};
use crate::git::Stamp;

#[derive(Debug, Serialize, Deserialize)]
pub struct Swap {
    #[serde(with = "any_path")]
    pub name: PathBuf,
    /// Where the new version waits, in a directory that exists throughout. An exchange leaves the
    /// old version there.
    #[serde(with = "any_path")]
    pub spare: PathBuf,
    pub old: Stamp,
    pub new: Stamp,
}

/// What the user saved meanwhile, and so was not touched.
#[derive(Debug, Default, PartialEq)]
pub struct Saves {
    /// Files that changed after their swap, which was therefore not taken back.
    pub in_place: Vec<PathBuf>,
    /// Saves that had to get another name.
    pub aside: Vec<PathBuf>,
}

impl Swap {
    /// Where the old version goes if it is not exchanged.
    fn retired(&self, top: &Path) -> PathBuf {
        top.join(&self.spare).with_added_extension("old")
    }

    /// False if the file is not what was merged. It must then be taken back.
    pub fn apply(&self, top: &Path) -> io::Result<bool> {
        if Stamp::within(top, &self.name)? != self.old {
            return Ok(false);
        }
        // Only the mode was to change, and the file system has none.
        if self.old == self.new {
            return Ok(true);
        }
        let (file, spare) = (top.join(&self.name), top.join(&self.spare));
        let swap = || {
            if self.old != Stamp::Nothing {
                if self.new != Stamp::Nothing && disk::exchange(&spare, &file)? {
                    return Ok(());
                }
                disk::rename(&file, &self.retired(top))?;
            }
            if self.new != Stamp::Nothing {
                disk::make_way(top, &self.name)?;
                disk::rename_to_free(&spare, &file)?;
            }
            Ok(())
        };
        unless_raced(swap())
    }

    /// Whether both versions are still as they were, now that they have changed places.
    pub fn holds(&self, top: &Path) -> io::Result<bool> {
        if self.old == self.new {
            return Ok(true);
        }
        let old = self.displaced(top)?.map_or(Stamp::Nothing, |(_, stamp)| stamp);
        let new = Stamp::within(top, &self.name)?;
        // A deleted file's name may have gone to a directory, or to another spelling.
        Ok(old == self.old && (new == self.new || self.new == Stamp::Nothing))
    }

    /// What has left the checkout, and where it is.
    fn displaced(&self, top: &Path) -> io::Result<Option<(PathBuf, Stamp)>> {
        let (retired, spare) = (self.retired(top), top.join(&self.spare));
        Ok(match (Stamp::of(&retired)?, Stamp::of(&spare)?) {
            (Stamp::Nothing, Stamp::Nothing) => None,
            (Stamp::Nothing, stamp) => Some((spare, stamp)).filter(|_| stamp != self.new),
            (stamp, _) => Some((retired, stamp)),
        })
    }

    /// From any point of [`Self::apply`], or of itself.
    pub fn take_back(&self, top: &Path, saves: &mut Saves) -> io::Result<()> {
        let (file, spare) = (top.join(&self.name), top.join(&self.spare));
        let is_ours = self.new != Stamp::Nothing && Stamp::within(top, &self.name)? == self.new;
        let is_waiting = spare.symlink_metadata().is_ok() && !is_one_file(&spare, &file);
        let displaced = self.displaced(top)?;
        if displaced.as_ref().is_some_and(|(place, _)| *place == spare) {
            if is_ours {
                disk::exchange(&spare, &file)?;
            }
        } else if is_ours && !is_waiting && (displaced.is_some() || self.old == Stamp::Nothing) {
            disk::remove(&spare)?;
            disk::rename(&file, &spare)?;
        }
        let retired = self.retired(top);
        if retired.symlink_metadata().is_ok() {
            // Without the directories that were made for new files.
            if Stamp::within(top, &self.name)? == Stamp::EmptyDirectory {
                disk::remove(&file)?;
            }
            let back = disk::make_way(top, &self.name);
            unless_raced(back.and_then(|()| disk::rename_to_free(&retired, &file)))?;
        }
        let now = Stamp::within(top, &self.name)?;
        let was_swapped = displaced.is_some() || !is_waiting && self.new != Stamp::Nothing;
        if was_swapped && now != displaced.map_or(self.old, |(_, stamp)| stamp) {
            saves.in_place.push(self.name.clone());
        }
        self.keep_saves(top, saves)
    }

    /// Gives a plain name to whatever is under ours and is neither version.
    pub fn keep_saves(&self, top: &Path, saves: &mut Saves) -> io::Result<()> {
        for place in [top.join(&self.spare), self.retired(top)] {
            let is_known = [Stamp::Nothing, self.old, self.new].contains(&Stamp::of(&place)?);
            if is_known || is_one_file(&place, &top.join(&self.name)) {
                continue;
            }
            let like = self.spare.with_file_name(self.name.file_name().unwrap_or_default());
            let mut names =
                (1..).map(|number| like.with_added_extension(format!("saved-{number}")));
            let free = names.find(|name| top.join(name).symlink_metadata().is_err());
            let free = free.unwrap_or(like);
            disk::rename_to_free(&place, &top.join(&free))?;
            saves.aside.push(free);
        }
        Ok(())
    }

    pub fn remove_spares(&self, top: &Path) -> io::Result<()> {
        disk::remove(&top.join(&self.spare))?;
        disk::remove(&self.retired(top))
    }
}

/// False if somebody else took or freed a name at that moment.
fn unless_raced(renamed: io::Result<()>) -> io::Result<bool> {
    use io::ErrorKind::{AlreadyExists, NotFound};
    match renamed {
        Err(error) if matches!(error.kind(), AlreadyExists | NotFound) => Ok(false),
        renamed => renamed.map(|()| true),
    }
}

fn is_one_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
    identity(one).is_some_and(|it| Some(it) == identity(other))
}
