//! What accepting each open piece of work would do, found by trial merges. No file changes.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{Offer, Worktree};
use crate::git::{Combined, Oid, Start};

#[derive(Debug, Clone, PartialEq)]
pub struct Outlook {
    /// The user's checkout.
    pub origin: PathBuf,
    /// The worktree's files.
    pub tree: Oid,
    /// The user's files have changed since it was made or updated.
    pub is_behind: bool,
    /// The user has merged it by hand.
    pub is_taken: bool,
    /// The files in which it conflicts with the user's.
    pub conflicts: Vec<PathBuf>,
    /// The other worktrees that it conflicts with, and in which files.
    pub rivals: Vec<Rival>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rival {
    pub path: PathBuf,
    pub name: String,
    pub files: Vec<PathBuf>,
}

impl Outlook {
    pub fn conflicting_names(&self) -> Vec<String> {
        self.conflicts.iter().map(|name| name.display().to_string()).collect()
    }

    /// Whether a check of the tree `checked` says nothing of what an accept would give now.
    pub fn outdates(&self, checked: Option<&Oid>) -> bool {
        self.is_behind || checked.is_some_and(|checked| *checked != self.tree)
    }
}

/// The files in which each pair conflicted at a checkout's last survey. Twenty pieces make 190 pairs,
/// and few of those change from one survey to the next.
#[derive(Clone, Default)]
pub struct KnownClashes(Arc<Mutex<Clashes>>);

type Clashes = BTreeMap<[Fingerprint; 2], Vec<PathBuf>>;
/// Of a piece of work, and of what it does to the user's files.
type Fingerprint = [u8; 32];

/// One piece of work, merged into the user's files.
struct Tried<'a> {
    worktree: &'a Worktree,
    offer: Offer,
    touched: Vec<PathBuf>,
    merged: Combined,
    fingerprint: Fingerprint,
    outlook: Outlook,
}

/// By each worktree's path. One that git cannot read has none. They must all be of one checkout.
pub fn outlooks(
    worktrees: &[Worktree],
    known: &KnownClashes,
) -> Result<BTreeMap<PathBuf, Outlook>> {
    // The user's files are stored here, and not in their repository.
    let scratch = tempfile::tempdir()?;
    let offer = |worktree: &Worktree| {
        // Its removal may have begun while the others were read.
        let mut offer = Worktree::at(&worktree.path)?.offer()?;
        offer.origin = offer.origin.with_own_objects(&scratch.path().join(&worktree.id))?;
        anyhow::Ok(offer)
    };
    let offers = in_parallel(worktrees, |worktree| Some((worktree, offer(worktree).ok()?)));
    let mut offers: Vec<_> = offers.into_iter().flatten().collect();
    let Some(origin) = offers.first().map(|(_, offer)| offer.origin.clone()) else {
        return Ok(BTreeMap::new());
    };
    offers.iter_mut().for_each(|(_, offer)| offer.origin = origin.clone());
    let first_files = offers[0].1.users_files()?;

    let offers: Vec<_> = offers.into_iter().map(|it| Mutex::new(Some(it))).collect();
    let tried = in_parallel(&offers, |slot| {
        let (worktree, offer) = slot.lock().ok()?.take()?;
        try_out(worktree, offer, &first_files).ok()
    });
    let mut tried: Vec<_> = tried.into_iter().flatten().collect();

    let pairs = (0..tried.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
    let pairs: Vec<_> = pairs.collect();
    let mut known = known.0.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = std::mem::take(&mut *known);
    let clashes = in_parallel(&pairs, |(one, other)| {
        let (one, other) = (&tried[*one], &tried[*other]);
        let key = [one.fingerprint, other.fingerprint];
        Some((key, earlier.get(&key).cloned().or_else(|| clash(one, other).ok())?))
    });
    known.extend(clashes.iter().flatten().cloned());
    for ((one, other), found) in pairs.into_iter().zip(clashes) {
        let Some((_, files)) = found.filter(|(_, files)| !files.is_empty()) else { continue };
        for (own, rival) in [(one, other), (other, one)] {
            let Worktree { path, name, .. } = tried[rival].worktree.clone();
            tried[own].outlook.rivals.push(Rival { path, name, files: files.clone() });
        }
    }
    Ok(tried.into_iter().map(|it| (it.worktree.path.clone(), it.outlook)).collect())
}

fn try_out<'a>(worktree: &'a Worktree, offer: Offer, first_files: &Start) -> Result<Tried<'a>> {
    // Without bulky files, the user's files are the same tree for all.
    let has_bulk = first_files.unstored.names().chain(offer.unstored.names()).next().is_some();
    let own_files = has_bulk.then(|| offer.users_files()).transpose()?;
    let users = own_files.as_ref().unwrap_or(first_files);
    let merged = offer.onto(&users.tree)?;
    let outlook = Outlook {
        origin: worktree.origin.clone(),
        tree: offer.tree.clone(),
        is_behind: offer.is_behind(users)?,
        is_taken: offer.is_taken(users, &merged)? && !is_only_visited(&offer)?,
        conflicts: merged.conflicts.clone(),
        rivals: Vec::new(),
    };
    let touched = if outlook.is_taken { Vec::new() } else { offer.touched()? };
    let effect =
        offer.origin.run(&["diff-tree", "-r", users.tree.as_str(), merged.tree.as_str()])?;
    let work = format!("{} {} {} {:?}", offer.base, offer.tree, outlook.is_taken, merged.conflicts);
    let fingerprint = Sha256::new().chain_update(work).chain_update(effect).finalize().into();
    Ok(Tried { worktree, offer, touched, merged, fingerprint, outlook })
}

/// Whether the user has checked out a commit, or the work's own published branch, to look at it.
fn is_only_visited(offer: &Offer) -> Result<bool> {
    Ok(offer.origin.current_branch()?.is_none_or(|branch| offer.branched(&branch).is_some()))
}

/// The files in which `other` would conflict once `one` has been accepted.
fn clash(one: &Tried, other: &Tried) -> Result<Vec<PathBuf>> {
    let is_near = |name: &PathBuf| {
        one.touched.iter().any(|own| own.starts_with(name) || name.starts_with(own))
    };
    if !other.touched.iter().any(is_near) {
        return Ok(Vec::new());
    }
    let after = if one.merged.conflicts.is_empty() { &one.merged.tree } else { &one.offer.tree };
    let mut files = other.offer.onto(after)?.conflicts;
    files.retain(|name| is_near(name) || !other.merged.conflicts.contains(name));
    Ok(files)
}

/// `work` on each item, with a thread for each core.
fn in_parallel<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let work = &work;
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().map(work).collect::<Vec<_>>()))
            .collect();
        let ended = threads.into_iter().map(|thread| thread.join());
        ended.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
