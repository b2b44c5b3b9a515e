//! Bringing work into a checkout's files, all of it or none. Every accept and undo is a landing.
//!
//! The merge is worked out elsewhere. Its files are put beside their targets, noted in a journal and
//! swapped in, and then a receipt is written. A landing that ends without its receipt is rolled back,
//! at once or by whoever finds its journal.

mod disk;
#[cfg(test)]
mod faults;
mod journal;
mod order;
mod receipt;
mod swap;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

pub use order::{Base, Destination, Order, PlannedCommit, Source};
pub use receipt::Receipt;

use self::journal::Journal;
use self::receipt::{Files, OldTraits, Receipts, entries};
use self::swap::Saves;
use super::Worktrees;
use crate::git::{Merge, Oid, Repo, Resolution, Work, count_files, some_names};
use crate::store;

/// How often the merge is made anew because the user saved one of its files.
const TRIES: usize = 3;
const SCRATCH: &str = "scratch";

#[derive(Debug, PartialEq)]
pub struct Landed {
    pub merge: Merge,
    /// Files that the user saved during it, and that had to get another name.
    pub aside: Vec<PathBuf>,
}

impl Landed {
    /// How many files have changed. A conflict is an error.
    pub fn ensure_merged(&self) -> Result<usize> {
        match &self.merge {
            Merge::Done(files) => Ok(files.len()),
            Merge::Conflicts(files) => {
                let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
                bail!("nothing was changed, because of conflicts in {}", names.join(", "))
            }
        }
    }

    /// What the user is told of an accept.
    pub fn as_accept(&self, checkout: &Path) -> Result<String> {
        let files = count_files(self.ensure_merged()?);
        Ok(format!("Merged {files} into {}{}", checkout.display(), self.describe_aside()))
    }

    /// What the user is told of an undo.
    pub fn as_undo(&self, checkout: &Path) -> Result<String> {
        let files = count_files(self.ensure_merged()?);
        Ok(format!("Changed {files} back in {}{}", checkout.display(), self.describe_aside()))
    }

    fn describe_aside(&self) -> String {
        if self.aside.is_empty() {
            return String::new();
        }
        format!("; what you saved meanwhile is in {}", some_names(&self.aside))
    }
}

/// What became of a landing that was cut short.
#[derive(Debug)]
pub struct Recovery {
    pub key: String,
    deed: String,
    checkout: PathBuf,
    finished: bool,
    saves: Saves,
}

impl fmt::Display for Recovery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { deed, saves, .. } = self;
        let end = if self.finished { "finished" } else { "rolled back" };
        write!(formatter, "The interrupted {deed} was {end} in {}{saves}", self.checkout.display())
    }
}

impl fmt::Display for Saves {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.in_place.is_empty() {
            let names = some_names(&self.in_place);
            write!(formatter, "; changed meanwhile, and left with any of the work in it: {names}")?;
        }
        if !self.aside.is_empty() {
            write!(formatter, "; what you saved meanwhile is in {}", some_names(&self.aside))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Direction<'a> {
    Accept,
    Undo(&'a Receipt),
    /// Brings an accept that was undone into another checkout.
    Redo(&'a Receipt),
}

enum Attempt {
    Ended(Merge),
    /// This file was saved meanwhile.
    Overtaken(PathBuf),
}

/// The right to land in one checkout. A journal that its holder finds is a dead landing's.
struct Turn {
    place: PathBuf,
    lock: File,
}

impl Drop for Turn {
    fn drop(&mut self) {
        // A child that another thread is starting would otherwise hold it a moment longer.
        self.lock.unlock().ok();
    }
}

impl Worktrees {
    pub fn land(&self, order: &Order) -> Result<Landed> {
        self.land_with(order, Direction::Accept)
    }

    pub fn receipt(&self, key: &str) -> Result<Option<Receipt>> {
        self.receipts().get(key)
    }

    /// Adds to a landing's receipt that its planned commit has been made.
    pub fn note_commit(&self, order: &Order, commit: &Oid) -> Result<()> {
        let _turn = self.take_turn(&order.checkout.canonicalize()?)?;
        let mut receipt = self.receipt(&order.key)?.context("its receipt is gone")?;
        receipt.order.destination = Some(Destination::Commit(commit.clone()));
        self.receipts().put(&receipt)
    }

    /// The newest last.
    pub(super) fn all_receipts(&self) -> Vec<Receipt> {
        self.receipts().all()
    }

    /// Merges the reverse of an accept, so that what the user did since stays.
    pub fn undo(&self, receipt: &Receipt) -> Result<Landed> {
        self.land_with(&receipt.order, Direction::Undo(receipt))
    }

    /// Makes the changes of an accept in the checkout of another `order`.
    pub(super) fn redo(&self, receipt: &Receipt, order: &Order) -> Result<Landed> {
        self.land_with(order, Direction::Redo(receipt))
    }

    /// Ends every landing whose process has died, and forgets old receipts. One whose checkout does
    /// not answer is left for the next landing there, or the next start.
    pub fn recover(&self) -> Vec<Result<Recovery>> {
        let mut recoveries = Vec::new();
        let mut needed = Vec::new();
        for place in entries(&self.root.join(".journals")) {
            let journal = || Journal::find(&place).ok().flatten();
            if journal().is_none_or(|journal| store::answers_soon(&journal.checkout))
                && let Some(lock) = File::open(&place).ok().filter(|lock| lock.try_lock().is_ok())
            {
                let turn = Turn { place: place.clone(), lock };
                recoveries.extend(self.recover_in(&turn).transpose());
            }
            needed.extend(journal().map(|journal| journal.key));
        }
        self.receipts().expire(&needed);
        recoveries
    }

    /// Deletes what is kept of the landings in a checkout that is about to go.
    pub(super) fn forget(&self, order: &Order) {
        fs::remove_dir_all(self.receipts().0.join(&order.key)).ok();
        fs::remove_dir_all(self.journal_place(&order.checkout)).ok();
    }

    /// Holds off the other accepts into a checkout, of any session, until it is dropped. None if
    /// one is under way.
    pub fn try_reserving(&self, checkout: &Path) -> Result<Option<File>> {
        let place = self.journal_place(checkout);
        store::create_private(&place)?;
        let lock = File::create(place.join("accepting"))?;
        Ok(lock.try_lock().is_ok().then_some(lock))
    }

    fn journal_place(&self, checkout: &Path) -> PathBuf {
        let digest = Sha256::digest(checkout.as_os_str().as_encoded_bytes());
        self.root.join(".journals").join(&format!("{digest:x}")[..16])
    }

    fn receipts(&self) -> Receipts {
        Receipts(self.root.join(".receipts"))
    }

    fn take_turn(&self, checkout: &Path) -> Result<Turn> {
        let journals = self.root.join(".journals");
        let place = self.journal_place(checkout);
        for directory in [&place, &self.receipts().0] {
            store::create_private(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        store::sync_directory(&journals)?;
        store::sync_directory(&self.root)?;
        let lock = File::open(&place)?;
        lock.lock()?;
        Ok(Turn { place, lock })
    }

    fn recover_in(&self, turn: &Turn) -> Result<Option<Recovery>> {
        fs::remove_dir_all(turn.place.join(SCRATCH)).ok();
        let Some(journal) = Journal::find(&turn.place)? else { return Ok(None) };
        let Journal { key, deed, checkout, .. } = &journal;
        // Its disk may be back later.
        if !checkout.is_dir() {
            return Ok(None);
        }
        let stuck = || format!("the interrupted {deed} is still half done");
        let (finished, saves) = self.conclude(&journal).with_context(stuck)?;
        let (key, deed, checkout) = (key.clone(), deed.clone(), checkout.clone());
        Ok(Some(Recovery { key, deed, checkout, finished, saves }))
    }

    /// Finishes the landing if it has its receipt, else rolls it back. True if it was finished.
    fn conclude(&self, journal: &Journal) -> Result<(bool, Saves)> {
        let receipt = self.receipt(&journal.key)?.filter(|receipt| receipt.id == journal.id);
        let saves = match &receipt {
            Some(receipt) => {
                let saves = journal.clear_away()?;
                self.follow_receipt(receipt)?;
                saves
            }
            None => journal.roll_back()?,
        };
        self.receipts().tidy(&journal.key)?;
        journal.close()?;
        Ok((receipt.is_some(), saves))
    }

    fn land_with(&self, order: &Order, direction: Direction) -> Result<Landed> {
        let checkout = Repo::open(&order.git_dir, &order.checkout)?;
        let turn = self.take_turn(&checkout.work_tree.canonicalize()?)?;
        if let Some(recovery) = self.recover_in(&turn)? {
            tracing::warn!("{recovery}");
        }
        let is_undo = matches!(direction, Direction::Undo(_));
        if let Direction::Undo(receipt) = direction {
            let is_latest = self.receipt(&order.key)?.is_some_and(|it| it.id == receipt.id);
            ensure!(is_latest, "{} was undone or accepted again meanwhile", order.subject);
        }
        self.ensure_current(order, is_undo)?;
        let is_update = order.source.as_ref().is_some_and(|it| it.path == order.checkout);
        let deed = match &order.source {
            Some(source) if is_update => format!("update of worktree {}", source.name),
            _ if is_undo => format!("undo of {}", order.subject),
            _ => format!("accept of {}", order.subject),
        };
        let mut saves = Saves::default();
        let mut tries = 0;
        loop {
            let mut journal = Journal::new(&turn.place, &order.checkout, &order.key, &deed);
            let attempt = self.attempt(order, direction, &checkout, &turn, &mut journal);
            let concluded = self.conclude(&journal);
            let is_final = self.receipt(&order.key)?.is_some_and(|it| it.id == journal.id);
            match concluded {
                Ok((_, more)) => {
                    saves.in_place.extend(more.in_place);
                    saves.aside.extend(more.aside);
                }
                // The files are all there, and what is left to do stays in the journal.
                Err(error) if is_final => tracing::warn!("after the {deed}: {error:#}"),
                Err(error) => {
                    let rest = "the next try or start of superterm rolls it back";
                    return Err(error.context(format!("the {deed} is half done; {rest}")));
                }
            }
            tries += 1;
            match attempt {
                Ok(Attempt::Ended(Merge::Conflicts(files))) if saves != Saves::default() => {
                    bail!(
                        "nothing was merged, because of conflicts in {}{saves}",
                        some_names(&files)
                    )
                }
                Ok(Attempt::Ended(merge)) => return Ok(Landed { merge, aside: saves.aside }),
                Ok(Attempt::Overtaken(name)) if tries == TRIES => {
                    bail!("nothing was merged, because {} keeps changing{saves}", name.display())
                }
                Ok(Attempt::Overtaken(_)) => {}
                Err(error) => return Err(error.context(format!("nothing was changed{saves}"))),
            }
        }
    }

    /// Goes as far as the receipt. However it ends, the journal is then to be concluded.
    fn attempt(
        &self,
        order: &Order,
        direction: Direction,
        checkout: &Repo,
        turn: &Turn,
        journal: &mut Journal,
    ) -> Result<Attempt> {
        // Not under one name, because the git of a server that was killed may still be writing.
        store::create_private(&turn.place.join(SCRATCH))?;
        let scratch = tempfile::tempdir_in(turn.place.join(SCRATCH))?;
        let repo = checkout.with_own_objects(&scratch.path().join("objects"))?;
        let mut earlier = BTreeMap::new();
        let to = if order.changes_files() { &order.work } else { &order.base };
        let mut work = Work { from: &order.base, to, known: Some(&order.base) };
        if let Direction::Undo(receipt) | Direction::Redo(receipt) = direction {
            let files = &receipt.files;
            repo.borrow_objects(&self.receipts().objects(&receipt.order.key, &files.objects))?;
            work = Work { from: &files.before, to: &files.after, known: None };
        }
        if let Direction::Undo(Receipt { files, .. }) = direction {
            let known = repo.tree_of(&order.work).is_ok().then_some(&order.work);
            work = Work { from: &files.after, to: &files.before, known };
            earlier.extend(files.traits.iter().map(|old| (old.name.clone(), old.traits)));
        }
        let resolved = match repo.resolve_merge(work, scratch.path())? {
            Resolution::Clean(resolved) => resolved,
            Resolution::Conflicts(files) => return Ok(Attempt::Ended(Merge::Conflicts(files))),
        };
        let names = resolved.names()?;
        let drafts = resolved.drafts(&repo, &earlier, &scratch.path().join("drafts"))?;
        let files = if let Direction::Undo(receipt) = direction {
            receipt.files.clone()
        } else {
            let (before, after) = (resolved.before, resolved.after);
            repo.pack(&[&before, &after], &self.receipts().objects(&order.key, &journal.id))?;
            let traits = drafts.iter().filter_map(|draft| {
                Some(OldTraits { name: draft.name.clone(), traits: draft.old_traits? })
            });
            Files { objects: journal.id.clone(), before, after, traits: traits.collect() }
        };

        journal.stage(drafts)?;
        if let Some(name) = journal.swap()? {
            return Ok(Attempt::Overtaken(name.into()));
        }
        let written = self.receipts().put(&Receipt {
            format: disk::FORMAT,
            id: journal.id.clone(),
            order: order.clone(),
            undone: matches!(direction, Direction::Undo(_)),
            files,
        });
        if self.receipt(&order.key)?.is_none_or(|receipt| receipt.id != journal.id) {
            written?;
        }
        Ok(Attempt::Ended(Merge::Done(names)))
    }
}
