//! Keeping a change apart from its base, and making it again on another. No checkout is written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::index::{Difference, Entry};
use super::{Oid, Repo};

/// For each name in a diff, the blob that it leads to. None for a file that it deletes.
pub type Outcomes = BTreeMap<PathBuf, Option<String>>;

impl Repo {
    /// Trees with only the files that differ, as they are in `from` and in `to`. With `only`, a
    /// file that has another outcome is left out.
    pub fn cut_out(&self, from: &Oid, to: &Oid, only: Option<&Outcomes>) -> Result<[Oid; 2]> {
        let mut changes = self.differences(from, to)?;
        changes.retain(|Difference { name, new, .. }| {
            only.is_none_or(|only| only.get(name) == Some(&new.as_ref().map(|it| it.id.clone())))
        });
        let scratch = tempfile::tempdir()?;
        let tree = |index: &str, side: fn(&Difference) -> Option<&Entry>| {
            let indexed = self.with_index(scratch.path().join(index));
            indexed.set_entries(changes.iter().filter_map(|it| Some((&*it.name, side(it)?))))?;
            indexed.write_tree()
        };
        Ok([tree("before", |it| it.old.as_ref())?, tree("after", |it| it.new.as_ref())?])
    }

    /// The tree of `base` with the change from `before` to `after`. Where they conflict, `base` wins.
    pub fn carry_over(&self, before: &Oid, after: &Oid, base: &Oid) -> Result<Oid> {
        let in_base = self.differences(before, base)?.into_iter().map(|it| (it.name, it.new));
        let in_base: BTreeMap<_, _> = in_base.collect();
        let scratch = tempfile::tempdir()?;
        let mut entries = Vec::new();
        let mut deleted = Vec::new();
        for Difference { name, old, new } in self.differences(before, after)? {
            match (in_base.get(&name), new) {
                (None, Some(new)) => entries.push((name, new)),
                (None, None) => deleted.push(name),
                (Some(Some(ours)), Some(new)) if *ours != new => {
                    let Some(old) = old else { continue };
                    let merged = self.merge_entries([ours, &old, &new], scratch.path())?;
                    entries.extend(merged.map(|entry| (name, entry)));
                }
                (Some(_), _) => {}
            }
        }
        let apart = self.apart(scratch.path())?;
        apart.run(&["read-tree", base.as_str()])?;
        apart.remove_entries(&deleted)?;
        apart.set_entries(entries.iter().map(|(name, entry)| (name.as_path(), entry)))?;
        apart.write_tree()
    }

    /// Of ours, the original and theirs. None unless they are all text.
    fn merge_entries(&self, sides: [&Entry; 3], scratch: &Path) -> Result<Option<Entry>> {
        if !sides.iter().all(|side| side.mode.starts_with("100")) {
            return Ok(None);
        }
        let files = ["ours", "original", "theirs"].map(|name| scratch.join(name));
        for (side, file) in sides.iter().zip(&files) {
            fs::write(file, self.run(&["cat-file", "blob", &side.id])?)?;
        }
        let mut args = ["merge-file", "--stdout", "--ours"].map(OsStr::new).to_vec();
        args.extend(files.iter().map(|file| file.as_os_str()));
        let merged = self.attempt(&args, b"")?;
        if !merged.status.success() {
            return Ok(None);
        }
        let [ours, original, theirs] = sides.map(|side| &side.mode);
        let mode = if ours == original { theirs } else { ours }.clone();
        Ok(Some(Entry { mode, id: self.write_blob(&merged.stdout)?.to_string() }))
    }
}
