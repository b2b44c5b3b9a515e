//! Working out what a change makes of the files in a checkout. Nothing there is written.
//!
//! Only the files that the change touches are read, unless one is missing and may have been renamed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::index::{Difference, Entry, Listed};
use super::snapshot::is_file_at;
use super::unstored::Version;
use super::{Oid, Repo, Stamp};

const ATTRIBUTES: &str = ".gitattributes";
/// Git takes a file for another's new name if half of it is the same; line endings may add to that.
const MOST_GROWTH: u64 = 4;

type Entries = BTreeMap<PathBuf, Entry>;

#[derive(Debug, Clone, PartialEq)]
pub enum Merge {
    /// The files that changed; a renamed one by its new name.
    Done(Vec<PathBuf>),
    /// Nothing was changed, because of these files.
    Conflicts(Vec<PathBuf>),
}

/// A change, as trees or commits.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub from: &'a Oid,
    pub to: &'a Oid,
    /// All the files that the checkout had when it had `from`. Without it no rename is followed.
    pub known: Option<&'a Oid>,
}

pub enum Resolution {
    Clean(Box<Resolved>),
    Conflicts(Vec<PathBuf>),
}

pub struct Resolved {
    /// Trees with only the files that are to change: as they are, and as they are to be.
    pub before: Oid,
    pub after: Oid,
    pub(super) changes: Vec<Difference>,
    /// Each file that was merged, as it was before git read it.
    pub(super) stamps: BTreeMap<PathBuf, Stamp>,
    /// Has the merged files in its index, and the attributes that apply to them.
    pub(super) writer: Repo,
}

/// The three sides of a merge, cut down to the files that matter.
#[derive(Default)]
struct Sides {
    base: Entries,
    work: Entries,
    /// The checkout's files, yet to be read.
    present: Vec<PathBuf>,
    /// What the checkout has without a file: submodules, and what a sparse checkout leaves out.
    implied: Entries,
    /// The files of `base` that the checkout lacks.
    missing: Vec<PathBuf>,
}

impl Repo {
    /// `scratch` is an empty directory, which must outlive the result.
    pub fn resolve_merge(&self, work: Work, scratch: &Path) -> Result<Resolution> {
        let top = self.work_tree.canonicalize()?;
        let mut sides = self.touched(work, &top)?;
        if !sides.missing.is_empty() {
            self.look_for_missing(&mut sides, work.known, scratch)?;
        }
        let mut stamps = BTreeMap::new();
        for name in &sides.present {
            let cannot = || format!("cannot read {}", name.display());
            stamps.insert(name.clone(), Stamp::of(&top.join(name)).with_context(cannot)?);
        }
        let tree = |name: &str, entries: &Entries| self.tree_with(entries, scratch.join(name));
        let (base, theirs) = (tree("base", &sides.base)?, tree("work", &sides.work)?);
        let checkout = self.with_index(scratch.join("ours"));
        // As its entry says, a file is read with or without its CRLF and its executable bit.
        let known = sides.present.iter().filter_map(|name| sides.base.get_key_value(name));
        checkout.set_entries(known.chain(&sides.implied).map(|(name, it)| (name.as_path(), it)))?;
        checkout.add_files(&sides.present)?;
        let ours = checkout.write_tree()?;

        let apart = self.apart(scratch)?.with_setting("merge.directoryRenames", "false");
        apart.read_with_attributes(&ours, &sides, &top)?;
        let mut conflicts = self.added_twice(&sides, &ours, &theirs)?;
        let mut merged = theirs.clone();
        if ours != base {
            // `merge-tree` would be simpler, but needs git 2.38.
            let args = ["merge-recursive", base.as_str(), "--", ours.as_str(), theirs.as_str()];
            if let Err(error) = apart.run(&args) {
                let unmerged = ["diff-files", "--name-only", "--diff-filter=U", "-z"];
                conflicts.extend(apart.paths(&unmerged)?);
                if conflicts.is_empty() {
                    return Err(error);
                }
                return Ok(Resolution::Conflicts(conflicts.into_iter().collect()));
            }
            merged = apart.write_tree()?;
        }
        let changes = self.differences(&ours, &merged)?;
        conflicts.extend(self.obstacles(&changes));
        if !conflicts.is_empty() {
            return Ok(Resolution::Conflicts(conflicts.into_iter().collect()));
        }

        let side = |pick: fn(&Difference) -> Option<Entry>| -> Entries {
            changes.iter().filter_map(|it| Some((it.name.clone(), pick(it)?))).collect()
        };
        let before = tree("before", &side(|change| change.old.clone()))?;
        let after = tree("after", &side(|change| change.new.clone()))?;
        // A filter may need the checkout around it, so that is left only if its attributes change.
        let writer = if changes.iter().any(|change| change.name.ends_with(ATTRIBUTES)) {
            apart.run(&["read-tree", "--reset", "-u", merged.as_str()])?;
            apart
        } else {
            self.with_index(scratch.join("after"))
        };
        Ok(Resolution::Clean(Box::new(Resolved { before, after, changes, stamps, writer })))
    }

    fn touched(&self, work: Work, top: &Path) -> Result<Sides> {
        let mut sides = Sides::default();
        for Difference { name, old, new } in self.differences(work.from, work.to)? {
            let file = top.join(&name);
            let is_submodule = old.iter().chain(&new).any(Entry::is_submodule);
            match &old {
                _ if is_file_at(&file) || is_submodule && file.join(".git").exists() => {
                    sides.present.push(name.clone())
                }
                Some(old) if old.is_submodule() && file.is_dir() => {
                    sides.implied.insert(name.clone(), old.clone());
                }
                Some(_) => sides.missing.push(name.clone()),
                None => {}
            }
            sides.base.extend(old.map(|old| (name.clone(), old)));
            sides.work.extend(new.map(|new| (name, new)));
        }
        Ok(sides)
    }

    /// Adds what git needs to tell where the missing files went: all that the checkout has lost and
    /// gained since it was `known`.
    fn look_for_missing(&self, sides: &mut Sides, known: Option<&Oid>, at: &Path) -> Result<()> {
        let listing = self.run(&["ls-files", "-v", "--stage", "-z"])?;
        let skipped = Listed::all(&listing).filter(Listed::is_skipped);
        let skipped: Entries = skipped.filter_map(|it| Some((it.name(), it.entry()?))).collect();
        for name in sides.missing.extract_if(.., |name| skipped.contains_key(name)) {
            let entry = skipped[&name].clone();
            sides.implied.insert(name, entry);
        }
        let Some(known) = known.filter(|_| !sides.missing.is_empty()) else { return Ok(()) };
        let ids: String =
            sides.missing.iter().map(|it| format!("{}\n", sides.base[it].id)).collect();
        let sizes = self.feed(&["cat-file", "--batch-check=%(objectsize)"], ids.as_bytes())?;
        let sizes = str::from_utf8(&sizes)?.lines().filter_map(|size| size.parse::<u64>().ok());
        let largest = sizes.max().unwrap_or(0) * MOST_GROWTH;

        let then = self.with_index(at.join("known"));
        then.run(&["read-tree", known.as_str()])?;
        let is_touched =
            |name: &Path| sides.base.contains_key(name) || sides.work.contains_key(name);
        let mut gained = then.paths(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        gained.retain(|name| {
            let file = self.work_tree.join(name);
            let fits = file.is_symlink() || Version::of(&file).is_some_and(|it| it.size <= largest);
            fits && !is_touched(name)
        });
        let deleted = then.paths(&["ls-files", "--deleted", "-z"])?;
        let deleted: BTreeSet<_> =
            deleted.into_iter().filter(|it| !is_touched(it) && !skipped.contains_key(it)).collect();
        sides.present.extend(gained);
        for listed in Listed::all(&then.run(&["ls-files", "-v", "--stage", "-z"])?) {
            if let Some((name, entry)) = deleted.get(&listed.name()).zip(listed.entry()) {
                sides.base.insert(name.clone(), entry.clone());
                sides.work.insert(name.clone(), entry);
            }
        }
        Ok(())
    }

    fn tree_with(&self, entries: &Entries, index: PathBuf) -> Result<Oid> {
        let indexed = self.with_index(index);
        indexed.set_entries(entries.iter().map(|(name, entry)| (name.as_path(), entry)))?;
        indexed.write_tree()
    }

    /// Newer versions of git read how a file is to be merged only from the work tree.
    pub(super) fn read_with_own_attributes(&self, tree: &Oid) -> Result<()> {
        self.run(&["read-tree", tree.as_str()])?;
        let merged = self.run(&["ls-files", "-z", &format!(":(glob)**/{ATTRIBUTES}")])?;
        self.feed(&["checkout-index", "-u", "-z", "--stdin"], &merged).map(drop)
    }

    /// The same for a tree that holds only some files of the checkout at `top`.
    fn read_with_attributes(&self, tree: &Oid, sides: &Sides, top: &Path) -> Result<()> {
        self.read_with_own_attributes(tree)?;
        let names = sides.present.iter().chain(sides.work.keys());
        let directories: BTreeSet<_> = names.flat_map(|name| name.ancestors().skip(1)).collect();
        for directory in directories {
            let name = directory.join(ATTRIBUTES);
            let (original, copy) = (top.join(&name), self.work_tree.join(&name));
            if is_file_at(&original) && !original.is_symlink() && copy.symlink_metadata().is_err() {
                fs::create_dir_all(self.work_tree.join(directory))?;
                fs::copy(original, copy)?;
            }
        }
        Ok(())
    }

    /// Files that the work adds and the checkout has otherwise, ignored ones included. Git would
    /// merge them if one is empty. Where files are missing, both may have made the same rename.
    fn added_twice(&self, sides: &Sides, ours: &Oid, theirs: &Oid) -> Result<BTreeSet<PathBuf>> {
        let may_be_renamed = sides.missing.iter().any(|name| !sides.work.contains_key(name));
        let mut differences = self.differences(ours, theirs)?;
        differences.retain(|it| {
            it.old.is_some() && it.new.is_some() && !sides.base.contains_key(&it.name)
        });
        Ok(differences.into_iter().filter(|_| !may_be_renamed).map(|it| it.name).collect())
    }

    /// What lies where a new file or its directory is to go, and submodules, which are not moved.
    fn obstacles(&self, changes: &[Difference]) -> BTreeSet<PathBuf> {
        let deleted = changes.iter().filter(|change| change.new.is_none());
        let deleted: BTreeSet<PathBuf> = deleted.map(|it| self.real_name(&it.name)).collect();
        let mut found = BTreeSet::new();
        for Difference { name, old, new } in changes {
            let is_no_directory = |name: &&Path| {
                self.work_tree.join(name).symlink_metadata().is_ok_and(|it| !it.is_dir())
            };
            if old.iter().chain(new).any(Entry::is_submodule) {
                found.insert(name.clone());
            } else if old.is_none() {
                let above = name.ancestors().filter(|it| !it.as_os_str().is_empty());
                let place = above.filter(is_no_directory).last().unwrap_or(name);
                if self.holds_more_than(place, &deleted) {
                    found.insert(place.into());
                }
            }
        }
        found
    }

    fn holds_more_than(&self, name: &Path, deleted: &BTreeSet<PathBuf>) -> bool {
        let path = self.work_tree.join(name);
        match path.symlink_metadata() {
            Ok(it) if it.is_dir() => fs::read_dir(path).map_or(true, |entries| {
                entries
                    .flatten()
                    .any(|it| self.holds_more_than(&name.join(it.file_name()), deleted))
            }),
            Ok(_) => !deleted.contains(&self.real_name(name)),
            Err(_) => false,
        }
    }

    /// As the file system spells it, which matters where it ignores letter case.
    fn real_name(&self, name: &Path) -> PathBuf {
        let path = self.work_tree.join(name);
        if path.is_symlink() { path } else { path.canonicalize().unwrap_or(path) }
    }
}
