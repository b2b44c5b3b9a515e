//! Lending a hand-off, following its twin through any loss of the link, and bringing its files back.
//! Each step can be taken again, so a cut at any point loses nothing and repeats no work. All of it
//! blocks.

use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::sync::oneshot::error::TryRecvError;

use super::{Address, Call, HostSession, Loan, Parcel, Report, next_number};
use crate::command::HandoffCommand;
use crate::git::transfer::Hosted;
use crate::git::{Oid, Repo, Unstored};
use crate::handoff::Judged;
use crate::handoff::verdict::Verdict;
use crate::handoff::{Errand, Site, StopSignal};
use crate::protocol::handoff::CheckState;
use crate::session::Session;
use crate::ssh::{Asker, Cause, Failure};
use crate::worktree::Worktree;

/// Between two reports.
const PAUSE: Duration = Duration::from_millis(300);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How often a wait looks whether it is still wanted.
const GLANCE: Duration = Duration::from_millis(100);

/// All that it takes to lend one hand-off.
#[derive(Clone)]
pub struct Lender {
    pub(super) address: Address,
    /// Its worktree on this machine, if the project is from here.
    pub(super) site: Option<Site>,
    /// For a commit on that worktree's branch.
    pub(super) message: String,
    pub(super) loan: Loan,
}

/// What goes into a [`Parcel`].
pub struct Files<'a> {
    /// The tree that the work is measured from.
    pub base: &'a Oid,
    pub work: &'a Oid,
    /// They belong to both trees, and are in neither.
    pub unstored: &'a Unstored,
}

pub struct Follower {
    pub(super) lender: Lender,
    pub(super) asker: Option<Asker>,
    pub(super) leash: Weak<AtomicBool>,
    /// The host has not been reached yet, so it cannot have the loan.
    pub(super) is_new: bool,
    /// While this lives, a command is on its way to the twin, which therefore is not at rest.
    pub(super) command: Weak<()>,
}

/// How the way to a host is.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Heard,
    Lost,
    /// It is not tried again until the user has logged in.
    NeedsLogin,
}

pub enum News {
    AtWork(Box<Report>),
    /// What is being done, or why the host is not heard.
    Notice(String, Reach),
    /// With the commit of its files on this machine.
    AtRest(Box<Report>, Option<Oid>),
    /// Before the host had it.
    Stopped,
    /// The host could not be reached, so it has heard nothing of this loan.
    Unsent(anyhow::Error),
    Failed(anyhow::Error),
}

impl Follower {
    /// Whether what it tells still counts.
    pub fn watch(&self) -> impl Fn() -> bool + Clone + Send + use<> {
        let leash = self.leash.clone();
        move || leash.strong_count() > 0
    }

    /// Ends with the news that the twin is at rest, was stopped or has failed.
    pub fn run(mut self, session: &Session, mut stop: StopSignal, tell: &dyn Fn(News)) {
        let host = self.lender.address.host.clone();
        let mut wait = PAUSE;
        loop {
            let began = Instant::now();
            let error = match self.follow(session, &mut stop, tell) {
                Ok(news) => return tell(news),
                Err(error) => error,
            };
            let (text, reach) = match error.downcast_ref::<Failure>().map(|failure| failure.cause) {
                _ if self.is_new => return tell(News::Unsent(error)),
                Some(Cause::Unreachable) => {
                    (format!("Waiting for {host}, where the work goes on"), Reach::Lost)
                }
                // Trying again by itself would have sshd shut this machine out.
                Some(
                    Cause::Authentication
                    | Cause::UnknownKey
                    | Cause::ChangedKey
                    | Cause::RevokedKey,
                ) => (format!("{error:#} Enter in its view logs in again."), Reach::NeedsLogin),
                _ => (format!("Trying {host} again: {error:#}"), Reach::Lost),
            };
            tell(News::Notice(text, reach));
            if !self.sleep(if reach == Reach::NeedsLogin { Duration::MAX } else { wait }) {
                return;
            }
            wait = if began.elapsed() > 2 * LONGEST_WAIT {
                PAUSE
            } else {
                (wait * 2).min(LONGEST_WAIT)
            };
        }
    }

    /// Says whether it is to go on.
    fn sleep(&self, limit: Duration) -> bool {
        let began = Instant::now();
        loop {
            match self.leash.upgrade().map(|nudge| nudge.swap(false, Ordering::Relaxed)) {
                None => return false,
                Some(is_nudged) if is_nudged || began.elapsed() >= limit => return true,
                Some(_) => std::thread::sleep(GLANCE),
            }
        }
    }

    /// For as long as one connection lasts. After an error the twin may still have work, so that is
    /// never given up.
    fn follow(
        &mut self,
        session: &Session,
        stop: &mut StopSignal,
        tell: &dyn Fn(News),
    ) -> Result<News> {
        let mut host =
            self.lender.address.open(session, self.asker.take().unwrap_or_else(Asker::nobody))?;
        self.is_new = false;
        let Loan { id, terms, earlier, attempt, .. } = &self.lender.loan;
        let mut from = earlier.len();
        // A command goes to the twin as it is, also if the last loan never reached it.
        let is_for_command = self.lender.site.is_none() && !attempt.is_busy();
        let is_current = |report: &Report| {
            report.terms.number == terms.number
                || is_for_command && report.terms.number < terms.number
        };
        loop {
            let is_awaited = self.command.strong_count() > 0;
            let is_stopping = stop.try_recv() == Err(TryRecvError::Closed);
            let report: Option<Box<Report>> = host.call(&Call::Report { id: *id, from })?;
            match report {
                Some(report) if is_current(&report) && (report.is_busy || is_awaited) => {
                    if is_stopping {
                        host.command(HandoffCommand::Stop { id: *id, race: false }).ok();
                    }
                    from = report.from.saturating_add(report.attempts.len().saturating_sub(1));
                    tell(News::AtWork(report));
                }
                Some(mut report) if is_current(&report) => {
                    let result = self.lender.bring_back(&host, &mut report, session)?;
                    return Ok(News::AtRest(report, result));
                }
                Some(report) if report.terms.number > terms.number => {
                    return Ok(News::Failed(anyhow!(
                        "this machine's clock has gone back; try again later"
                    )));
                }
                Some(report) if report.is_busy => {
                    // The check of an accept that lost its link.
                    host.command(HandoffCommand::Stop { id: *id, race: false }).ok();
                }
                _ if !attempt.is_busy() => {
                    return Ok(News::Failed(anyhow!("{} no longer has it", host.peer.host)));
                }
                _ if is_stopping => return Ok(News::Stopped),
                _ => {
                    tell(News::Notice(format!("Sending it to {}", host.peer.host), Reach::Heard));
                    match self.lender.lend(&mut host, session) {
                        Ok(()) => continue,
                        Err(error) if is_loss(&error) => return Err(error),
                        Err(error) => return Ok(News::Failed(error)),
                    }
                }
            }
            ensure!(self.sleep(PAUSE), "it is no longer followed");
        }
    }
}

impl Lender {
    fn worktree(&self, session: &Session) -> Result<Option<Worktree>> {
        let Some(site) = &self.site else { return Ok(None) };
        let gone = || format!("{} is gone; begin a new hand-off", site.root.display());
        site.worktree(&session.worktrees())?.with_context(gone).map(Some)
    }

    fn lend(&self, host: &mut HostSession, session: &Session) -> Result<()> {
        let mut loan = self.loan.clone();
        if let Some(worktree) = self.worktree(session)? {
            let repo = worktree.repo()?;
            let now = repo.snapshot_since(&worktree.baseline())?;
            let files = Files { base: &now.base, work: &now.tree, unstored: &now.unstored };
            loan.terms.parcel = Some(files.send(&repo, Some(worktree.base), host)?);
        }
        host.call(&Call::Lend(Box::new(loan)))
    }

    /// Merges what the twin has changed into the worktree here, and gives the commit of that.
    fn bring_back(
        &self,
        host: &HostSession,
        report: &mut Report,
        session: &Session,
    ) -> Result<Option<Oid>> {
        let Some(mut worktree) = self.worktree(session)? else { return Ok(None) };
        if let Some((parcel, result)) = report.terms.parcel.as_ref().zip(report.result.clone()) {
            let repository = parcel.repository.to_string_lossy().into();
            let hosted = Hosted { repository, commit: result };
            worktree.repo()?.fetch(&host.peer, &hosted, std::slice::from_ref(&parcel.files))?;
            worktree
                .take_change(&parcel.files, &hosted.commit)
                .context("its files cannot be brought back")?;
        }
        // The host's trees hold the unstored files too, so its verdict has to name the tree here.
        let repo = worktree.repo()?;
        let now = repo.snapshot_since(&worktree.baseline())?;
        let whole = repo.with_unstored(&now.tree, &now.unstored)?;
        for attempt in &mut report.attempts {
            attempt
                .checked
                .iter_mut()
                .filter(|it| **it == whole)
                .for_each(|it| *it = now.tree.clone());
        }
        worktree.commit(&self.message).map(Some)
    }

    /// Has the twin run its check on these files. Its executor is not told.
    pub fn check(
        &self,
        errand: &Errand,
        origin: &Repo,
        files: Files,
        doing: &str,
    ) -> Result<Judged> {
        let doing = format!("{doing} on {}", self.address.host);
        (errand.show)(&doing);
        let mut host = self.address.open(errand.session, errand.asker.clone())?;
        let mut loan = self.loan.clone();
        let (id, from) = (loan.id, loan.earlier.len());
        let stop = HandoffCommand::Stop { id, race: false };
        if host.command(stop.clone()).is_ok() {
            host.command(HandoffCommand::Wait { ids: vec![id] }).ok();
        }
        loan.terms.parcel = Some(files.send(origin, origin.resolve("HEAD")?, &host)?);
        loan.terms.number = next_number(loan.terms.number);
        loan.terms.returns = 0;
        loan.attempt.check = CheckState::Running;
        let number = loan.terms.number;
        host.call::<()>(&Call::Lend(Box::new(loan)))?;
        loop {
            let report: Option<Box<Report>> = host.call(&Call::Report { id, from })?;
            let mut report = report
                .filter(|it| it.terms.number == number)
                .context("the host did not take the check")?;
            let attempt = report.attempts.pop().context("the host gave no verdict")?;
            if report.is_busy {
                (errand.show)(&format!(
                    "{doing}: {}",
                    attempt.output.lines().last().unwrap_or_default()
                ));
                errand.ensure_going().inspect_err(|_| _ = host.command(stop.clone()))?;
                std::thread::sleep(PAUSE);
                continue;
            }
            let cause = attempt
                .check_cause
                .unwrap_or_else(|| format!("the check is {} there", attempt.check));
            let verdict = match attempt.check {
                CheckState::Passed => Verdict::Passed,
                CheckState::Failed => Verdict::Failed(cause),
                _ => Verdict::Broken { cause, remedy: attempt.check_remedy.unwrap_or_default() },
            };
            return Ok(Judged { verdict, output: attempt.output, tree: attempt.checked });
        }
    }
}

/// Whether the link has failed, and not the host or git.
fn is_loss(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.cause != Cause::Refused)
}

impl Files<'_> {
    /// `parent` gives them a history, and is their base if it has the same files.
    fn send(&self, repo: &Repo, parent: Option<Oid>, host: &HostSession) -> Result<Parcel> {
        let start = repo.with_unstored(self.base, self.unstored)?;
        let base = match parent {
            Some(parent) if repo.tree_of(&parent)? == start => parent,
            parent => repo.commit(&start, parent.as_slice(), "Uncommitted changes")?,
        };
        let work = repo.with_unstored(self.work, self.unstored)?;
        let files = repo.commit(&work, std::slice::from_ref(&base), "The work so far")?;
        let repository = repo.send(&files, &host.peer, None)?.repository.into();
        Ok(Parcel { repository, base, files })
    }
}
