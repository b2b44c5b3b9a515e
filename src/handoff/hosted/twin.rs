//! The host's side: the twin of a hand-off that another machine has lent.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{HostState, HostWorktree, Loan, Parcel, Report};
use crate::git::Repo;
use crate::handoff::race::Effort;
use crate::handoff::{Handoff, Handoffs};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::run::transcript::{Entry, describe_reasoning, describe_request, describe_step};
use crate::task::Tasks;
use crate::worktree::{Changes, Worktrees};

/// How many of the executor's steps are reported, and how much of each.
const STEPS: usize = 40;
const STEP_LENGTH: usize = 200;
/// Of the output of a check that is still running.
const LIVE_OUTPUT: usize = 4 << 10;

/// Says whether the twin is to set to work, which it begins by being prepared.
pub fn borrow(
    handoffs: &mut Handoffs,
    Loan { id, terms, brief, mut earlier, mut attempt }: Loan,
) -> Result<bool> {
    if handoffs.all.get(id.0).is_none() {
        let mut twin = Handoff::new(id, brief.clone(), attempt.executor.clone());
        let rival = handoffs.iter().find(|it| {
            terms.race.is_some() && it.loan.as_ref().is_some_and(|it| it.race == terms.race)
        });
        twin.start = rival.map(|rival| rival.start.clone()).unwrap_or_default();
        handoffs.all.insert(id.0, twin);
    }
    let twin = handoffs.get_mut(id)?;
    if twin.loan.as_ref().is_some_and(|last| last.number >= terms.number) {
        return Ok(false);
    }
    if twin.loan.is_some() {
        twin.ensure_open()?;
    }
    // Conversations are known only here.
    let mut own = twin.attempts().map(|own| own.task);
    earlier.iter_mut().for_each(|lent| lent.task = own.next().flatten());
    drop(own);
    attempt.task = twin.attempt.task.filter(|_| twin.attempt.executor == attempt.executor);
    twin.brief.check = brief.check;
    twin.earlier = earlier;
    twin.attempt = attempt;
    twin.conflicts.clear();
    twin.loan = Some(terms);
    twin.holds_parcel = false;
    Ok(true)
}

pub fn report(handoffs: &Handoffs, id: HandoffId, from: usize, tasks: &Tasks) -> Option<Report> {
    let twin = handoffs.get(id).ok()?;
    let from = from.min(twin.earlier.len());
    let mut attempts: Vec<_> = twin.attempts().skip(from).cloned().collect();
    if let Some(output) = attempts.last_mut().map(|it| &mut it.output).filter(|_| twin.is_busy()) {
        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LIVE_OUTPUT)));
    }
    let info = handoffs.describe(twin);
    let Effort { time, usage } = Effort::of(twin, tasks);
    let task = twin.attempt.task.and_then(|id| tasks.get(id).ok());
    let entries = task.into_iter().flat_map(|task| task.entries.iter().rev());
    let mut steps: Vec<_> = entries.filter_map(step).take(STEPS).collect();
    steps.reverse();
    let asks = task.and_then(|task| task.open_approval());
    Some(Report {
        terms: twin.loan.clone()?,
        is_busy: twin.is_busy() || handoffs.at_work().any(|at_work| at_work == id),
        from,
        attempts,
        check: twin.brief.check.clone(),
        prepared: twin.prepared,
        probed: twin.probed.clone(),
        acceptance: twin.acceptance,
        destination: twin.destination.clone(),
        result: None,
        state: HostState {
            is_closed: twin.acceptance != Acceptance::Pending,
            directory: info.directory,
            branch: info.branch,
            published: info.published,
            stale: info.stale,
            conflicts: info.conflicts,
            conflicts_with: info.conflicts_with,
            time,
            usage,
            steps,
            asks: asks.map(|(number, tool, input)| (number, describe_request(tool, input))),
        },
    })
}

fn step(entry: &Entry) -> Option<String> {
    let text = match entry {
        Entry::Tool { tool, input, .. } => describe_step(tool, input),
        Entry::Reasoning(text) => describe_reasoning(text),
        Entry::Reply(text) | Entry::Note(text) => text.clone(),
        _ => return None,
    };
    Some(text.trim().lines().next()?.chars().take(STEP_LENGTH).collect())
}

/// None unless `path` is the top of a worktree. This blocks.
pub fn review_worktree(path: &Path, store: &Worktrees) -> Result<Option<(Changes, HostWorktree)>> {
    let Some(worktree) = store.holding(path)?.filter(|it| it.path == path) else { return Ok(None) };
    let changes = worktree.changes()?;
    let origin = worktree.origin.display().to_string();
    let checked = worktree.checked.map(|it| (it.command, it.state));
    Ok(Some((changes, HostWorktree { branch: worktree.branch, origin, checked })))
}

/// The directory `inner` in the checkout that a parcel's worktrees are made from. That checkout is
/// kept, so what is installed in it reaches every later worktree. This blocks.
pub fn checkout_for(parcel: &Parcel, inner: &Path) -> Result<PathBuf> {
    let stays_inside = inner.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(stays_inside, "{} is outside the project", inner.display());
    let folder = parcel.repository.with_extension("");
    let (checkout, base) = (folder.join("project"), parcel.base.as_str());
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.join(".lock"))?;
    lock.lock()?;
    if !checkout.exists() {
        let add = ["worktree", "add", "-q", "--force", "--detach", "--no-checkout"].map(OsStr::new);
        let repository = Repo::open(&parcel.repository, &parcel.repository)?;
        repository.run(&[&add[..], &[checkout.as_os_str(), base.as_ref()]].concat())?;
    }
    let repo = Repo::discover(&checkout)?
        .with_context(|| format!("{} is not in git", checkout.display()))?;
    repo.run(&["read-tree", "--reset", "-u", base])?;
    repo.run(&["update-ref", "--no-deref", "HEAD", base])?;
    fs::create_dir_all(checkout.join(inner))?;
    Ok(checkout.join(inner).canonicalize()?)
}
