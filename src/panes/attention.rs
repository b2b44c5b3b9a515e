//! Follows what a pane needs of the user: gathers its details, and tells which change is news.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::answer::{self, Hook};
use super::{Panes, reset};
use crate::agent::cli::Cli;
use crate::agent::pane::Finding;
use crate::daemon::{Jobs, Timer};
use crate::protocol::PaneId;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::State;
use crate::workbench::Pane;

/// How long a state is held back for what it is about.
const DETAILS_TIME: Duration = Duration::from_secs(1);
/// A CLI writes its log a moment after its report. These are the pauses before each look at it.
const LOG_PAUSES: [u64; 6] = [20, 100, 200, 400, 1000, 2000];
/// An entry from longer before the report is about something else.
const LOG_AGE: Duration = Duration::from_secs(5);
/// How long an agent's report may lag behind its hooks.
const REPORT_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Attention {
    /// By the number of their request.
    pub hooks: BTreeMap<u64, Hook>,
    /// Rings at the reset that the user waits for.
    pub alarm: Option<Timer>,
    patience: Option<Timer>,
    lookup: Option<Timer>,
    doubt: Option<Timer>,
    /// Counts the pane's reports, so that a late finding is not taken for a later one's.
    reports: u64,
    noted: Option<Need>,
}

impl Attention {
    /// Only the request that is shown now can be answered.
    pub fn take_hook(&mut self, request: u64) -> Option<Hook> {
        self.noted.as_ref().filter(|need| need.request == Some(request))?;
        self.hooks.remove(&request)
    }

    /// Says whether the pane needs something else than before, though its state may be the same.
    pub fn note(&mut self, need: Option<Need>) -> bool {
        let before = std::mem::replace(&mut self.noted, need);
        match (before, &self.noted) {
            (_, None) => false,
            (None, Some(_)) => true,
            (Some(before), Some(now)) => {
                before.kind != now.kind || (now.kind <= Kind::Question && before.text != now.text)
            }
        }
    }
}

/// The adapter of the agent that runs in the pane on this machine, once its hooks have spoken.
fn adapter_of(panes: &Panes, pane: &Pane) -> Option<Cli> {
    pane.tracker.log()?;
    panes.session.catalog.get(pane.tracker.agent()?).ok()?.wiring.cli()
}

/// Does what follows from a change of the pane's details.
pub(super) fn follow(panes: &mut Panes, id: PaneId) {
    reset::set_alarm(panes, id);
    doubt(panes, id);
    let cli = panes.workbench.panes.get(&id).and_then(|pane| adapter_of(panes, pane));
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let (attention, details) = (&mut link.attention, &mut pane.tracker.details);
    attention.hooks.retain(|request, _| details.is_open(*request));
    if !details.take_change() {
        return;
    }
    attention.reports += 1;
    attention.patience = None;
    attention.lookup = None;
    let earliest = SystemTime::now() - LOG_AGE;
    let since = details.prompted_at().map_or(earliest, |at| at.max(earliest));
    if details.is_lacking()
        && let Some((cli, log)) = cli.zip(pane.tracker.log())
    {
        let lookup =
            Lookup { id, cli, log: log.into(), since, report: attention.reports, tries: 0 };
        attention.lookup = lookup.schedule(&panes.jobs);
        await_details(panes, id, DETAILS_TIME);
    }
}

/// Makes the pane `unknown` if its agent's hooks go on contradicting its state. No timer runs while
/// they agree.
fn doubt(panes: &mut Panes, id: PaneId) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let judge = move |panes: &mut Panes| {
        let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
        link.attention.doubt = None;
        // A turn can go on after a reply, and its agent then draws.
        let is_busy = pane.state() == State::Working && pane.last_output.elapsed() < REPORT_TIME;
        if pane.tracker.is_contradicted() && !is_busy {
            pane.tracker.status("state=clear");
        }
        panes.note_state(id);
    };
    if !pane.tracker.is_contradicted() {
        link.attention.doubt = None;
    } else if link.attention.doubt.is_none() {
        link.attention.doubt = Some(panes.jobs.schedule(REPORT_TIME, judge));
    }
}

/// Holds the pane's state back while it lacks its details, for at most this long.
pub(super) fn await_details(panes: &mut Panes, id: PaneId, time: Duration) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    pane.tracker.details.is_awaited = true;
    link.attention.patience = Some(panes.jobs.schedule(time, move |panes| {
        if let Ok(pane) = panes.workbench.pane_mut(id) {
            pane.tracker.details.is_awaited = false;
            panes.note_state(id);
        }
    }));
}

/// Looks for a retry on the screen of a working agent.
pub(super) fn look_for_retry(panes: &mut Panes, id: PaneId) {
    let working = panes.workbench.panes.get(&id).filter(|pane| pane.state() == State::Working);
    let Some(cli) = working.and_then(|pane| adapter_of(panes, pane)) else { return };
    let Ok(pane) = panes.workbench.pane_mut(id) else { return };
    panes.is_changed |= pane.tracker.details.show_retry(cli.shown_retry(&pane.terminal));
}

/// Looks for the mode on an agent's screen.
pub(super) fn look_for_mode(panes: &mut Panes, id: PaneId) {
    let Ok(pane) = panes.workbench.pane_mut(id) else { return };
    let agent = pane.tracker.agent().and_then(|name| panes.session.catalog.get(name).ok());
    if let Some(cli) = agent.and_then(|agent| agent.wiring.cli()) {
        pane.tracker.see_mode(cli, &pane.terminal);
    }
}

/// A search of an agent's log for what one report is about.
struct Lookup {
    id: PaneId,
    cli: Cli,
    log: PathBuf,
    since: SystemTime,
    report: u64,
    tries: usize,
}

impl Lookup {
    fn schedule(self, jobs: &Jobs<Panes>) -> Option<Timer> {
        let pause = Duration::from_millis(*LOG_PAUSES.get(self.tries)?);
        Some(jobs.schedule(pause, move |panes| {
            panes.jobs.look(
                move |off_loop| (Finding::read(self.cli, &self.log, self.since, off_loop), self),
                |panes, (finding, lookup)| lookup.take(finding, panes),
            )
        }))
    }

    fn take(mut self, finding: Option<Finding>, panes: &mut Panes) {
        let id = self.id;
        let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
        let details = &mut pane.tracker.details;
        if link.attention.reports != self.report || !details.is_lacking() {
            return;
        }
        match finding {
            Some(Finding::Setback(setback)) if details.has_failed() => {
                details.set_back(Some(setback))
            }
            Some(Finding::Question(text)) if details.has_question() => {
                details.add_request(answer::new_number(), &text, false)
            }
            _ => {
                self.tries += 1;
                link.attention.lookup = self.schedule(&panes.jobs);
                return;
            }
        }
        panes.note_state(id);
    }
}
