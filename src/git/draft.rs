//! The files of a merge, written out away from the checkout with what git does not record of them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::index::{Entry, listed};
use super::merge::Resolved;
use super::{Change, Repo, Stamp};

const LARGEST_TEXT: u64 = 64 << 20;

/// What a file keeps through a merge, though git does not record it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Traits {
    pub permissions: u32,
    pub user: u32,
    pub group: u32,
    crlf: bool,
}

impl Traits {
    /// None unless it is a regular file.
    fn of(file: &Path) -> Option<Self> {
        let found = file.symlink_metadata().ok().filter(|it| it.is_file())?;
        Some(Self {
            permissions: found.mode() & 0o777,
            user: found.uid(),
            group: found.gid(),
            crlf: small_file(file).is_some_and(|text| is_crlf(&text)),
        })
    }

    /// For a file that moves: whoever could not enter a folder that it leaves cannot read it after.
    fn keep_private(&mut self, top: &Path, from: &Path, to: &Path) {
        let left = from.ancestors().skip(1).filter(|folder| !to.starts_with(folder));
        for folder in left.filter_map(|folder| top.join(folder).metadata().ok()) {
            for (enter, all) in [(0o010, 0o070), (0o001, 0o007)] {
                if folder.mode() & enter == 0 {
                    self.permissions &= !all;
                }
            }
        }
    }

    /// Whoever may read the file may then run it.
    fn set_executable(&mut self, executable: bool) {
        self.permissions &= 0o666;
        if executable {
            self.permissions |= (self.permissions & 0o444) >> 2;
        }
    }
}

/// One file that is to change.
pub struct Draft {
    pub name: PathBuf,
    /// What the merge found there.
    pub old: Stamp,
    pub old_traits: Option<Traits>,
    /// The file or link that is to be there. None if it is to be deleted.
    pub contents: Option<PathBuf>,
    /// None for a file with no earlier self.
    pub traits: Option<Traits>,
}

impl Resolved {
    /// The files that change; a renamed one by its new name.
    pub fn names(&self) -> Result<Vec<PathBuf>> {
        let files = self.writer.changes(&self.before, &self.after, "-M")?;
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    /// Writes the new files into `directory`. `earlier` has the traits that files had before a merge
    /// which this one takes back.
    pub fn drafts(
        &self,
        checkout: &Repo,
        earlier: &BTreeMap<PathBuf, Traits>,
        directory: &Path,
    ) -> Result<Vec<Draft>> {
        let written = self.changes.iter().filter(|change| change.new.is_some());
        let written: Vec<_> = written.map(|change| change.name.clone()).collect();
        let mut prefix = OsString::from("--prefix=");
        prefix.push(directory.join(""));
        let args = [OsStr::new("checkout-index"), &prefix, "-z".as_ref(), "--stdin".as_ref()];
        self.writer.feed(&args, &listed(&written))?;

        let mut old_names = BTreeMap::new();
        // A private file stays private even if most of it changes with its name.
        for file in self.writer.changes(&self.before, &self.after, "-M20%")? {
            if let Change::RenamedFrom(old_name) = file.change {
                old_names.insert(file.path, old_name);
            }
        }
        let mut found: BTreeMap<&PathBuf, (&Entry, Traits)> = BTreeMap::new();
        for change in self.changes.iter().filter(|it| self.stamps.contains_key(&it.name)) {
            let traits = Traits::of(&checkout.work_tree.join(&change.name));
            found.extend(change.old.as_ref().zip(traits).map(|it| (&change.name, it)));
        }
        let mut drafts = Vec::new();
        for change in &self.changes {
            let name = &change.name;
            let mut draft = Draft {
                name: name.clone(),
                old: self.stamps.get(name).copied().unwrap_or(Stamp::Nothing),
                old_traits: found.get(name).map(|(_, traits)| *traits),
                contents: None,
                traits: None,
            };
            if let Some(new) = &change.new {
                let source = found.get(old_names.get(name).unwrap_or(name)).copied();
                let contents = directory.join(name);
                draft.traits = inherited(source, earlier.get(name).copied(), new);
                if let Some((traits, old_name)) = draft.traits.as_mut().zip(old_names.get(name)) {
                    traits.keep_private(&checkout.work_tree, old_name, name);
                }
                if draft.traits.is_some_and(|traits| traits.crlf) {
                    self.restore_crlf(&contents, name, new)?;
                }
                draft.contents = Some(contents);
            }
            drafts.push(draft);
        }
        Ok(drafts)
    }

    /// Under `core.autocrlf = input` or `text=auto`, git reads CRLF as LF and writes only LF. The
    /// endings are put back if that is the same file to git, and so no change of the work's.
    fn restore_crlf(&self, draft: &Path, name: &Path, entry: &Entry) -> Result<()> {
        let Some(text) = small_file(draft).filter(|text| !text.contains(&b'\r')) else {
            return Ok(());
        };
        let text = text.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        let hash = ["hash-object", "--stdin", "--path"].map(OsStr::new);
        let read_as = self.writer.feed(&[&hash[..], &[name.as_os_str()]].concat(), &text)?;
        if read_as.trim_ascii_end() == entry.id.as_bytes() {
            fs::write(draft, text)?;
        }
        Ok(())
    }
}

/// The traits of the file that becomes `new`, else those that it had `earlier`.
fn inherited(
    source: Option<(&Entry, Traits)>,
    earlier: Option<Traits>,
    new: &Entry,
) -> Option<Traits> {
    let Some((old, mut traits)) = source else { return earlier };
    if old.mode != new.mode {
        traits.set_executable(new.mode == "100755");
        let differs_only_in_that = |it: &Traits| (it.permissions ^ traits.permissions) & 0o766 == 0;
        traits.permissions = earlier.filter(differs_only_in_that).unwrap_or(traits).permissions;
    }
    Some(traits)
}

fn small_file(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST_TEXT)?;
    fs::read(path).ok()
}

fn is_crlf(text: &[u8]) -> bool {
    let mut ended = text.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
    text.contains(&b'\n') && ended.all(|line| line.ends_with(b"\r\n"))
}
