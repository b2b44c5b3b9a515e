//! Waiting for an agent's limit to be lifted, and telling it to go on.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::Panes;
use crate::daemon::{Timer, sleep_until};
use crate::protocol::{ErrorKind, PaneId};

const PROMPT: &str = "The usage limit has been reset. Go on from where it stopped you.";
/// The provider's clock may be behind ours.
const MARGIN: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(40 * 24 * 3600);
/// Longer than an agent has to confirm a prompt. The rest of its turn is not waited for.
const SENDING_TIME: Duration = Duration::from_secs(40);

/// Has the pane's agent go on when its limit is reset, or after `delay`.
pub fn resume_at_reset(panes: &mut Panes, id: PaneId, delay: Option<Duration>) -> Result<()> {
    let tracker = &panes.workbench.pane(id)?.tracker;
    ensure!(tracker.details.is_at_limit(), "pane {id} has no agent that is at a limit");
    ensure!(tracker.details.has_failed(), "the agent in pane {id} tries again by itself");
    ensure!(delay.is_none_or(|delay| delay <= LONGEST_WAIT), "the wait has at most 40 days");
    let reset = || Some(tracker.details.resets_at()? + MARGIN);
    let at = delay.map(|delay| SystemTime::now() + delay).or_else(reset).with_context(|| {
        format!("the agent in pane {id} has not said when its limit is reset; give `--in SECONDS`")
    })?;
    change(panes, id, Some(at));
    Ok(())
}

pub fn cancel_resuming(panes: &mut Panes, id: PaneId) -> Result<()> {
    let details = &panes.workbench.pane(id)?.tracker.details;
    ensure!(details.resumes_at().is_some(), "pane {id} is not waiting for a reset");
    change(panes, id, None);
    Ok(())
}

fn change(panes: &mut Panes, id: PaneId, at: Option<SystemTime>) {
    if let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) {
        pane.tracker.details.resume_at(at);
        link.attention.alarm = None;
        panes.note_state(id);
    }
}

/// Gives the pane an alarm for as long as it waits for a reset.
pub(super) fn set_alarm(panes: &mut Panes, id: PaneId) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let alarm = &mut link.attention.alarm;
    match pane.tracker.details.resumes_at() {
        Some(at) if alarm.is_none() => {
            let jobs = panes.jobs.clone();
            *alarm = Some(Timer::start(async move {
                sleep_until(at).await;
                jobs.send(move |panes| go_on(panes, id, at))
            }));
        }
        Some(_) => {}
        None => *alarm = None,
    }
}

fn go_on(panes: &mut Panes, id: PaneId, at: SystemTime) {
    if !panes.workbench.pane(id).is_ok_and(|pane| pane.tracker.details.resumes_at() == Some(at)) {
        return;
    }
    let asked = panes.ask(id, PROMPT);
    let jobs = panes.jobs.clone();
    tokio::spawn(async move {
        let reply = async { asked?.reply(tokio::time::sleep(SENDING_TIME)).await };
        let failure = reply.await.err().filter(|it| ErrorKind::of(it) != Some(ErrorKind::TimedOut));
        jobs.send(move |panes| {
            // Unless a turn has ended the wait, the limit needs the user again.
            let pane = panes.workbench.pane(id);
            if pane.is_ok_and(|pane| pane.tracker.details.resumes_at() == Some(at)) {
                change(panes, id, None);
                if let Some(failure) = failure {
                    panes.session.report(failure.context("cannot go on after the limit"));
                }
            }
        });
    });
}
