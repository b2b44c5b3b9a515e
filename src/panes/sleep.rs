//! Putting a pane's agent to sleep: its process ends, and its screen and conversation stay.
//!
//! Whatever lives only in that process would be lost, so an agent sleeps only when it is known to
//! have nothing of the kind.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::link::Link;
use super::{Event, Panes, wake};
use crate::agent::pane::{Composer, Original};
use crate::daemon::{OffLoop, off_loop};
use crate::protocol::report::State;
use crate::protocol::{Environment, PaneId};
use crate::pty::process::{self, Process};
use crate::workbench::{Conversation, Pane, Program};

/// For an agent to draw what follows from its last change of state.
const DRAWING_TIME: Duration = Duration::from_millis(200);
/// A process that ends within this long, such as a hook, was no job.
const PASSING_TIME: Duration = Duration::from_millis(1500);
const PASSING_POLL: Duration = Duration::from_millis(100);

/// What must stay the same from the first look at an agent until it is ended.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    /// The pane's program, which is the agent or the shell that it was typed in.
    leader: u32,
    agent: u32,
    turns: u64,
    last_input: Option<Instant>,
}

/// Resolves once the agent's process is gone, or with the reason why it stays. One that
/// `is_automatic` spares a pane that the user has begun to look at.
pub fn put_to_sleep(
    panes: &mut Panes,
    id: PaneId,
    is_automatic: bool,
) -> Result<impl Future<Output = Result<()>> + Send + use<>> {
    let refusal = move |why: anyhow::Error| why.context(format!("pane {id} cannot sleep"));
    panes.inspect(id);
    panes.workbench.pane(id)?;
    let stamp = stamp_if_resting(panes, id).map_err(refusal)?;
    let find = panes.agents().original(id).map_err(refusal)?;
    let keys_shown = panes.links.get(id).zip(panes.workbench.panes.get(&id));
    let keys_shown = keys_shown.and_then(|(link, pane)| link.keys_shown(pane));
    let is_drawn_at = keys_shown.unwrap_or_else(Instant::now).max(Instant::now() + DRAWING_TIME);
    let session = panes.session.clone();
    let jobs = panes.jobs.clone();
    let ended = panes.links.processes_ended();
    Ok(async move {
        tokio::time::sleep_until(is_drawn_at.into()).await;
        let survey = off_loop(move |off_loop| {
            let original = find(&session, off_loop)?;
            ensure_nothing_is_lost(&original, stamp, off_loop)?;
            Ok((original.present_options()?, original.log().is_some(), original))
        });
        let (options, is_saved, original) = survey.await.map_err(refusal)?;
        let fallen = jobs.ask(move |panes| {
            ensure!(!is_automatic || !panes.is_watched(id), "the user is looking at it");
            fall_asleep(panes, id, stamp, original, options, is_saved)
        });
        fallen.await.context("the session has ended")?.map_err(refusal)?;
        ended.await;
        Ok(())
    })
}

/// Fails, with the reason, unless all that the loop knows says that the agent is at rest.
fn stamp_if_resting(panes: &Panes, id: PaneId) -> Result<Stamp> {
    let pane = panes.workbench.pane(id)?;
    if let Some(host) = pane.host() {
        bail!("it is on {host}, and this works only on this machine");
    }
    panes.agents().ensure_resumable(pane)?;
    // The members of a team wake each other by messages, which no sleeper would read.
    let leads = panes.workbench.panes.values().any(|other| other.lead == Some(id));
    ensure!(pane.lead.is_none() && !leads, "its agent is in a team");
    match pane.state() {
        State::Idle | State::Done | State::Error | State::Interrupted => {}
        State::Unknown => bail!("its agent has not said what it is doing"),
        State::Exited => bail!("its agent has exited"),
        state => bail!("its agent is {state}"),
    }
    let link = panes.links.get(id).context("its agent has exited")?;
    let is_asked = panes.asks.panes().contains(&id) || pane.wake.is_some();
    ensure!(!is_asked && !link.source.has_unread_input(), "input is on its way to it");
    ensure!(link.pipe.0.is_none(), "its output is piped");
    ensure!(pane.tracker.details.resumes_at().is_none(), "it is to go on when its limit is reset");
    let (pty, agent) = link.source.pty().zip(pane.tracker.pid()).context("it is starting")?;
    ensure!(!pane.tracker.lacks_hooks(), "its agent's hooks are off, so its jobs are not known");
    let has_jobs = pane.tracker.has_jobs();
    let has_jobs = has_jobs.context("its agent was started before an upgrade; restart it first")?;
    ensure!(!has_jobs, "its agent has a background or scheduled job");
    let group = process::find(agent).map(|agent| agent.group);
    ensure!(group == pty.foreground(), "its agent is not in the foreground");
    Ok(Stamp { leader: pty.pid(), agent, turns: pane.tracker.turns(), last_input: link.last_input })
}

#[expect(clippy::disallowed_methods)]
fn ensure_nothing_is_lost(original: &Original, stamp: Stamp, _: &OffLoop) -> Result<()> {
    ensure!(original.can_be_resumed(), "its conversation is not saved where it could be resumed");
    ensure!(!original.cli.has_silent_work(original, stamp.agent), "a sub-agent is at work");
    let is_server =
        |session| original.cli.resume_profile().detaches_servers && process::is_fed(session);
    let began = Instant::now();
    loop {
        match ensure_no_jobs(&process::all(), stamp, is_server) {
            Err(_) if began.elapsed() < PASSING_TIME => std::thread::sleep(PASSING_POLL),
            found => return found,
        }
    }
}

/// Agents run commands in sessions of their own, and what serves them in the pane's. `is_server`
/// tells the exceptions by their session.
fn ensure_no_jobs(
    everyone: &[Process],
    Stamp { leader, agent, .. }: Stamp,
    is_server: impl Fn(u32) -> bool,
) -> Result<()> {
    ensure!(everyone.iter().any(|it| it.pid == agent), "its agent has exited");
    let family = process::with_descendants(everyone, [agent].into());
    for it in everyone {
        if family.contains(&it.pid) {
            let is_job = it.session != leader && !is_server(it.session);
            ensure!(!is_job, "its agent has a background job ({})", it.name);
        } else if it.parent == leader && it.group != leader {
            bail!("its shell has another job ({})", it.name);
        }
    }
    Ok(())
}

fn fall_asleep(
    panes: &mut Panes,
    id: PaneId,
    stamp: Stamp,
    original: Original,
    options: Vec<String>,
    is_saved: bool,
) -> Result<()> {
    ensure!(stamp_if_resting(panes, id)? == stamp, "it has just been used");
    let pane = panes.workbench.pane_mut(id)?;
    match Composer::read(original.cli, &pane.terminal) {
        Composer::Empty => {}
        Composer::Draft => bail!("its agent has a draft or a menu open"),
        Composer::Covered => bail!("its agent shows something other than an empty prompt"),
    }
    pane.tracker.see_mode(original.cli, &pane.terminal);
    ensure!(pane.tracker.shown_mode() == original.tracker.shown_mode(), "it has just been used");
    let stash_sign = original.cli.resume_profile().stash_sign;
    let has_stash = stash_sign.is_some_and(|sign| pane.terminal.screen_text().contains(sign));
    ensure!(!has_stash, "its agent has a draft put aside");
    // Without these, neither its conversation nor the moment when it has woken could be told.
    ensure!(wake::has_reported(pane, original.cli), "its agent's hooks are off");
    let conversation = pane.conversation().filter(|known| known.id == original.id);
    let mut conversation = conversation.context("it has just been used")?;
    // An unused one has no log, which a wake must not take for a loss.
    if !is_saved {
        conversation.id.clear();
    }
    pane.unseen = pane.need();
    panes.end_program(id);

    let pane = panes.workbench_mut().pane_mut(id)?;
    pane.resume = Some(Conversation { args: options, in_turn: false, ..conversation });
    pane.environment = Some(Environment { directory: original.directory, variables: original.env });
    pane.program = Program::Asleep;
    pane.seen = None;
    pane.tracker.reset();
    pane.terminal.keep_screen();
    panes.answer_waits();
    Ok(())
}

/// Sets the time at which a pane that rests is put to sleep, and says so once that has come.
pub(super) fn plan(panes: &mut Panes, id: PaneId, now: Instant) {
    let seconds = panes.session.config.sleep_after_seconds;
    let may_sleep = seconds > 0 && !panes.is_watched(id);
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let since = resting_since(link, pane).filter(|_| may_sleep);
    link.sleep_at = since.map(|since| since + Duration::from_secs(seconds.into()));
    if link.sleep_at.take_if(|at| *at <= now).is_some() {
        // One that cannot sleep is tried again only after it has stirred.
        link.resting_since = None;
        panes.events.push(Event::Rested(id));
    } else if link.sleep_at.is_some() {
        panes.links.mark_timed(id);
    }
}

fn resting_since(link: &Link, pane: &Pane) -> Option<Instant> {
    let is_resting = pane.tracker.agent().is_some() && pane.tracker.is_resting();
    link.resting_since.filter(|_| is_resting && pane.host().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Why a shell, 1, with an agent, 2, and these other processes cannot sleep. Session 9 is that of
    /// a server.
    fn refusal(others: &[[u32; 4]]) -> String {
        let rows = [[1, 0, 1, 1], [2, 1, 2, 1]].into_iter().chain(others.iter().copied());
        let everyone: Vec<_> = rows.map(Process::made_up).collect();
        let stamp = Stamp { leader: 1, agent: 2, turns: 0, last_input: None };
        let found = ensure_no_jobs(&everyone, stamp, |session| session == 9);
        found.err().map(|why| why.to_string()).unwrap_or_default()
    }

    #[test]
    fn servers_and_strangers_are_no_jobs() {
        let servers = [[3, 2, 3, 1], [9, 2, 9, 9], [10, 9, 9, 9]];
        assert_eq!(refusal(&servers), "");
        assert_eq!(refusal(&[[4, 0, 4, 4], [5, 1, 1, 1]]), "");
    }

    #[test]
    fn a_command_of_the_agent_or_of_its_shell_is_a_job() {
        assert_eq!(refusal(&[[3, 2, 3, 1], [4, 3, 4, 4]]), "its agent has a background job (p4)");
        assert_eq!(refusal(&[[3, 1, 3, 1]]), "its shell has another job (p3)");
    }
}
