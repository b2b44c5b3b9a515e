//! Hand-offs that work on a host.
//!
//! The host has a superterm session for this one, in which the hand-off has a *twin* with the same
//! id. To set it to work, the hand-off is *lent*: the twin takes over its attempts and goes on as any
//! hand-off does, with the link or without. This side follows it until it rests.
//!
//! A project from this machine travels with each loan and comes back into a worktree here, so it
//! lands as local work does. For the host's own project, the commands that land it go to the twin.

mod follow;
mod session;
#[cfg(test)]
mod tests;
pub mod twin;
mod wire;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use follow::{Files, Follower, Lender, News, Reach};
pub use session::{Address, HostSession, version};
pub use wire::{Call, HostState, HostWorktree, Loan, LoanTerms, Parcel, Report};

use super::{Attempt, Brief, Handoff, Site};
use crate::protocol::handoff::{Acceptance, RunState};
use crate::protocol::inbox::{Kind, Need};
use crate::ssh::Asker;

/// A hand-off's tie to its host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hosting {
    pub address: Address,
    /// The host's own project, as the user typed it. None if the project is from this machine.
    pub project: Option<HostDirectory>,
    /// The number of its last loan.
    loan: u64,
    /// The twin may have moved on, so nothing is done here until it has been heard.
    pub is_away: bool,
    /// The host may have a twin.
    pub has_twin: bool,
    /// The user has stopped it while it was away, which the twin may have yet to hear.
    #[serde(default)]
    pub is_stopping: bool,
    pub state: HostState,
    #[serde(skip)]
    pub contact: Contact,
}

/// A directory on a hand-off's host. It is no `Path`, so that it cannot be opened here.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HostDirectory(PathBuf);

impl fmt::Display for HostDirectory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}

/// What this server knows of the way there.
#[derive(Clone, Default)]
pub struct Contact {
    /// Gets the questions of the next login.
    pub asker: Option<Asker>,
    /// How far a command there has come, or why the host is not heard.
    pub notice: Option<String>,
    pub is_lost: bool,
    pub needs_login: bool,
    /// Why the last command there failed.
    pub refusal: Option<String>,
    pub is_check_approved: bool,
    /// The user is looking at it.
    pub is_watched: bool,
    /// The removal of its twin has been tried.
    pub is_released: bool,
    /// What `has_twin` was before this loan.
    pub(super) had_twin: bool,
    /// It lives while a command is on its way to the twin.
    command: Weak<()>,
    /// Its follower ends when this goes, and tries again at once when it is set.
    leash: Option<Arc<AtomicBool>>,
}

impl Contact {
    pub(super) fn note(&mut self, text: String, reach: Reach) {
        self.notice = Some(text);
        self.is_lost = reach != Reach::Heard;
        self.needs_login = reach == Reach::NeedsLogin;
    }
}

impl Hosting {
    pub fn new(address: Address, project: Option<PathBuf>) -> Self {
        let (state, contact) = Default::default();
        Self {
            address,
            project: project.map(HostDirectory),
            loan: 0,
            is_away: false,
            has_twin: false,
            is_stopping: false,
            state,
            contact,
        }
    }

    pub(super) fn begin_loan(&mut self) {
        self.loan = next_number(self.loan);
        self.is_away = true;
        self.contact.had_twin = std::mem::replace(&mut self.has_twin, true);
        self.contact.is_released = false;
        self.contact.refusal = None;
    }

    /// It is away until `command` is gone and the twin is at rest.
    pub fn begin_command(&mut self, command: Weak<()>) {
        self.is_away = true;
        self.contact.command = command;
        self.contact.refusal = None;
        self.contact.note(format!("Asking {}", self.address.host), Reach::Heard);
    }

    /// What it cannot go on without.
    pub fn need(&self) -> Option<Need> {
        if self.contact.needs_login {
            return Some(Need::new(Kind::Login, self.contact.notice.clone()?));
        }
        let (approval, step) = self.state.asks.as_ref()?;
        Some(Need { request: Some(*approval), ..Need::new(Kind::Approval, step) })
    }

    /// Has its follower try again now.
    pub fn nudge(&self) {
        self.contact.leash.iter().for_each(|leash| leash.store(true, Ordering::Relaxed));
    }

    /// It is no longer followed.
    pub(super) fn come_back(&mut self) {
        self.is_away = false;
        self.is_stopping = false;
        self.state.asks = None;
        let Contact { refusal, is_watched, .. } = std::mem::take(&mut self.contact);
        self.contact = Contact { refusal, is_watched, ..Contact::default() };
    }
}

/// By the clock, so that a check of an accept, which is not stored, has a number in the order too.
fn next_number(last: u64) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(now.as_millis()).unwrap_or_default().max(last + 1)
}

impl Handoff {
    /// Its tie to a host whose own project it works on.
    pub fn on_hosts_project(&self) -> Option<&Hosting> {
        self.hosting.as_ref().filter(|hosting| hosting.project.is_some())
    }

    pub fn is_away(&self) -> bool {
        self.hosting.as_ref().is_some_and(|hosting| hosting.is_away)
    }

    /// Whether it is closed here, while its twin still holds a worktree.
    pub fn has_spent_twin(&self) -> bool {
        let is_spent = |hosting: &Hosting| match hosting.project {
            None => self.acceptance != Acceptance::Pending,
            Some(_) => self.acceptance == Acceptance::Discarded && !hosting.state.is_closed,
        };
        self.hosting.as_ref().is_some_and(|it| it.has_twin && !it.is_away && is_spent(it))
    }

    /// Its executor, with the host if it has one.
    pub fn worker(&self) -> String {
        match &self.hosting {
            Some(hosting) => format!("{} on {}", self.attempt.executor, hosting.address.host),
            None => self.attempt.executor.to_string(),
        }
    }

    /// What lends it as it is now. None if it has no host.
    pub fn lender(&self, returns: usize) -> Option<Lender> {
        let hosting = self.hosting.as_ref()?;
        let inner = |site: &Site| site.directory.strip_prefix(&site.root).ok().map(PathBuf::from);
        let directory =
            hosting.project.clone().map(|it| it.0).or(self.site.as_ref().and_then(inner));
        // Only the last check's output goes into a prompt.
        let mut earlier = self.earlier.clone();
        earlier.iter_mut().rev().skip(1).for_each(|attempt| attempt.output.clear());
        let terms = LoanTerms {
            number: hosting.loan,
            race: self.race,
            returns,
            is_check_approved: hosting.contact.is_check_approved,
            parcel: None,
        };
        let brief = Brief { directory: directory.unwrap_or_default(), ..self.brief.clone() };
        Some(Lender {
            address: hosting.address.clone(),
            site: self.site.clone(),
            message: self.commit_message(),
            loan: Loan { id: self.id, terms, brief, earlier, attempt: self.attempt.clone() },
        })
    }

    /// `is_new` says that its loan cannot have reached the host yet.
    pub fn follower(&mut self, returns: usize, is_new: bool) -> Result<Follower> {
        let lender = self.lender(returns).context("it has no host")?;
        let contact = &mut self.hosting.as_mut().context("it has no host")?.contact;
        let leash = Arc::downgrade(contact.leash.insert(Arc::default()));
        let command = contact.command.clone();
        Ok(Follower { lender, asker: contact.asker.take(), leash, is_new, command })
    }

    /// Takes a report that was asked for while it was at rest, unless that has changed.
    pub fn take_answer(&mut self, report: Option<Report>) {
        let Some(hosting) = self.hosting.as_mut().filter(|hosting| !hosting.is_away) else {
            return;
        };
        match report.filter(|it| !it.is_busy && it.terms.number <= hosting.loan) {
            Some(report) if report.terms.number == hosting.loan => self.take_report(report),
            // The attempt that never reached the host stays, to be resumed.
            Some(report) => self.take_state(report),
            None => hosting.state.stale = None,
        }
    }

    /// Whether [`Self::take_report`] would change more than the clock.
    pub fn is_behind(&self, report: &Report) -> bool {
        let own = self.attempts().skip(report.from).map(|it| (it.run, it.check, &it.reason));
        !own.eq(report.attempts.iter().map(|it| (it.run, it.check, &it.reason)))
    }

    /// Takes over the twin's attempts. Who works, and on what, stays as the user said, whatever the
    /// host claims.
    pub fn take_report(&mut self, mut report: Report) {
        let Some(hosting) = &mut self.hosting else { return };
        if hosting.project.is_some() && report.terms.number < hosting.loan {
            // The last loan never arrived, so the twin's verdict is not that of its command.
            hosting.loan = report.terms.number;
            self.brief.check = report.check.take();
        }
        let was_busy = self.attempt.is_busy();
        let executor = self.attempts().nth(report.from).unwrap_or(&self.attempt).executor.clone();
        let own = |attempt| Attempt { executor: executor.clone(), task: None, ..attempt };
        if let Some(last) = report.attempts.pop() {
            self.earlier.truncate(report.from);
            self.earlier.extend(report.attempts.drain(..).map(&own));
            self.attempt = own(last);
        }
        self.prepared = report.prepared;
        self.probed = report.probed.take();
        let is_busy = self.attempt.is_busy();
        let has_ended = was_busy && !is_busy && self.attempt.run != RunState::Stopped;
        self.unseen = self.unseen && !is_busy || has_ended;
        self.take_state(report);
    }

    /// Takes all of a report but its attempts.
    fn take_state(&mut self, Report { acceptance, destination, state, .. }: Report) {
        let Some(hosting) = &mut self.hosting else { return };
        let lags = (self.acceptance, acceptance) == (Acceptance::Discarded, Acceptance::Pending);
        if hosting.project.is_some() && !lags {
            self.acceptance = acceptance;
            self.destination = destination;
        }
        self.unseen &= self.acceptance == Acceptance::Pending;
        hosting.state = state;
        hosting.state.asks.take_if(|_| !hosting.is_away);
        let contact = &mut hosting.contact;
        let tells_of_command = contact.command.strong_count() > 0 && !self.attempt.is_busy();
        contact.notice.take_if(|_| contact.is_lost || !tells_of_command);
        contact.is_lost = false;
        contact.needs_login = false;
    }
}
