//! Deciding whether a change is one that git would execute, and taking it back.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::Undone;
use super::copies::Copies;
use super::entry::{Entry, Place};
use super::settings::Parser;
use super::survey::{Role, Scope};
use crate::git::hold_the_same;
use crate::store;

pub struct Mender<'a> {
    pub scope: &'a Scope,
    pub before: &'a BTreeMap<PathBuf, Entry>,
    pub parser: &'a Parser,
    /// Where what is undone is kept.
    pub aside: &'a Path,
    pub copies: Copies,
    /// What changed after this second is the user's.
    pub until: Option<i64>,
    /// When the run of a killed server ended, with its last changes not yet undone.
    pub run_ended: Option<i64>,
}

impl Mender<'_> {
    /// A file that is gone makes git run nothing, and stays gone.
    pub fn mend(&self, path: &Path, role: Role) -> Option<Undone> {
        let before = self.before.get(path).or_else(|| self.before_a_move(path));
        let now = Entry::at(path).filter(|now| Some(now) != before)?;
        // Git rewrites a config for much, such as `push -u`, and keeps what the run put there.
        let until = self.until.or(self.run_ended.filter(|_| role != Role::Config));
        if until.is_some_and(|until| path.symlink_metadata().is_ok_and(|it| it.ctime() > until)) {
            return None;
        }
        let copy = before.and_then(|entry| self.copies.of(entry));
        if copy.as_ref().is_some_and(|copy| hold_the_same(copy, path)) {
            return None;
        }
        let old_bytes = match before {
            Some(Entry::File { bytes, .. }) => Some(bytes.as_slice()),
            None => Some(&[][..]),
            Some(_) => None,
        };
        let (what, wanted) = match (role, &now, old_bytes) {
            (Role::DotGit, ..) => return self.mend_dot_git(path, before?, &now),
            (Role::GitDir, ..) | (_, Entry::Folder { .. }, _) => return None,
            // That of a new worktree is followed instead.
            (Role::CommonDir, ..) if !self.before.contains_key(path.parent()?) => return None,
            (Role::Config, Entry::File { bytes, mode }, Some(old)) => {
                let (keys, bytes) = self.parser.vet(old, bytes, path, self.scope)?;
                (keys, Some(Entry::File { bytes, mode: *mode }))
            }
            (Role::Todo | Role::Strategy, Entry::File { bytes, mode }, Some(old)) => {
                let bytes = without_new_commands(role, old, bytes)?;
                let left = Some(Entry::File { mode: *mode, bytes })
                    .filter(|_| !path.ends_with("strategy"));
                (role.words().into(), left)
            }
            _ => (role.words().into(), before.cloned()),
        };
        let replace = || {
            let place = Place::open(path, self.scope)?;
            let kept = self.keep(&place, path, &now)?;
            match &copy {
                Some(copy) => place.put_copy(copy)?,
                None => place.put(wanted.as_ref())?,
            }
            Ok(kept)
        };
        Some(Undone::new(path, &what, replace()))
    }

    /// What was recorded for a file whose git directory, or folder of hooks, had another path then.
    fn before_a_move(&self, path: &Path) -> Option<&Entry> {
        let is_new =
            |folder: &&Path| self.scope.holds(folder) && !self.before.contains_key(*folder);
        path.ancestors().skip(1).take_while(is_new).find_map(|folder| {
            let same = Entry::at(folder)?;
            let (former, _) = self.before.iter().find(|(_, entry)| **entry == same)?;
            self.before.get(&former.join(path.strip_prefix(folder).ok()?))
        })
    }

    /// Where the old repository cannot be put back, the new one is searched like any other.
    fn mend_dot_git(&self, path: &Path, before: &Entry, now: &Entry) -> Option<Undone> {
        let moved = match before {
            Entry::Folder { inode } => {
                let mut siblings = fs::read_dir(path.parent()?).ok()?.flatten();
                Some(siblings.find(|it| it.ino() == *inode && it.path() != path)?.file_name())
            }
            _ => None,
        };
        let restore = || {
            let place = Place::open(path, self.scope)?;
            let kept = place.move_to(self.new_place(path).ok())?;
            match &moved {
                Some(name) => place.take_from(name)?,
                None => place.put(Some(before))?,
            }
            Ok(kept)
        };
        let differs = match (before, now) {
            (Entry::File { bytes: old, .. }, Entry::File { bytes: new, .. }) => old != new,
            _ => true,
        };
        differs.then(|| Undone::new(path, Role::DotGit.words(), restore()))
    }

    /// A file is copied, so that git never finds it missing. What cannot be copied is moved.
    fn keep(&self, place: &Place, path: &Path, now: &Entry) -> Result<PathBuf> {
        let wanted = self.new_place(path).ok();
        match (now, wanted) {
            (Entry::File { bytes, .. }, Some(copy))
                if store::replace_file(&copy, bytes).is_ok() =>
            {
                Ok(copy)
            }
            (_, wanted) => place.move_to(wanted),
        }
    }

    fn new_place(&self, path: &Path) -> Result<PathBuf> {
        store::create_private(self.aside)?;
        let seconds = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let folder =
            tempfile::Builder::new().prefix(&format!("{seconds}-")).tempdir_in(self.aside)?;
        // Under its own name, a `.git` would make a repository of the folder.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(folder.keep().join(name.trim_start_matches('.')))
    }
}

/// None if `new` starts no program that `old` did not.
fn without_new_commands(role: Role, old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let lines = |text| <[u8]>::split_inclusive(text, |byte| *byte == b'\n');
    let is_new = |line: &[u8]| lines(old).all(|known| known.trim_ascii() != line.trim_ascii());
    let starts_program = |line: &[u8]| match role {
        Role::Todo => [&b"x"[..], b"exec"].iter().any(|word| line.trim_ascii().starts_with(word)),
        // Git starts `git-merge-NAME`, which is a path if the name has a slash.
        _ => line.contains(&b'/'),
    };
    let kept: Vec<u8> = lines(new)
        .filter(|line| !(starts_program(line) && is_new(line)))
        .flatten()
        .copied()
        .collect();
    (kept != new).then_some(kept)
}
