//! The panes' part in moving an agent to another machine. While it moves there are two agents, and
//! the one on a host has a second pane. So whatever fails, neither is lost.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::relay::Reception;
use super::{Opening, Panes};
use crate::agent::pane::Composer;
use crate::command::NewPane;
use crate::place::Place;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::ssh::Asker;
use crate::ssh::pane::RemotePane;
use crate::workbench::{Conversation, Launch, Placement, Program};

/// An agent that has said what it is doing, and is still there after this long, is running.
const STEADY_TIME: Duration = Duration::from_secs(1);
/// One that says nothing for this long, and has drawn something, shows a dialog of its own.
const DIALOG_TIME: Duration = Duration::from_secs(8);
const PATIENCE: Duration = Duration::from_secs(90);

/// What must stay the same from the first look at an agent until it is ended.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    program: Program,
    conversation: Option<String>,
    turns: u64,
}

/// What a pane is to run on the other machine.
pub struct Successor {
    pub place: Place<RemotePane>,
    pub launch: Launch,
    pub conversation: Conversation,
}

/// Fails, with the reason, unless the agent has nothing that lives only in its process.
pub fn stamp_if_resting(panes: &Panes, id: PaneId) -> Result<Stamp> {
    let pane = panes.workbench.pane(id)?;
    let cli = panes.agents().ensure_resumable(pane)?;
    match pane.state() {
        State::Asleep => {}
        State::Idle | State::Done | State::Error | State::Interrupted => {
            ensure!(pane.tracker.has_jobs() != Some(true), "its agent has a background job");
            let is_empty = matches!(Composer::read(cli, &pane.terminal), Composer::Empty);
            ensure!(is_empty, "its agent shows something other than an empty prompt");
        }
        State::Unknown => bail!("its agent has not said what it is doing"),
        state => bail!("its agent is {state}"),
    }
    ensure!(!panes.asks.panes().contains(&id), "input is on its way to it");
    Ok(Stamp {
        program: pane.program.clone(),
        conversation: pane.conversation().map(|known| known.id),
        turns: pane.tracker.turns(),
    })
}

/// Opens a pane on a host, in a tab that nobody is taken to.
pub fn open_second(panes: &mut Panes, successor: Successor) -> Result<PaneId> {
    let Successor { place, launch, conversation } = successor;
    let id = panes.add(&NewPane::default(), place, Placement::NewTab(panes.outer.size))?;
    let pane = panes.workbench.pane_mut(id)?;
    pane.launch = launch;
    pane.resume = Some(conversation);
    panes.connect(id, Asker::nobody(), None);
    Ok(id)
}

/// Starts the successor in the pane, on this machine. The agent on the host runs on in a second
/// pane, which this gives.
pub fn start_here(panes: &mut Panes, id: PaneId, successor: Successor) -> Result<PaneId> {
    let second = open_second(panes, present(panes, id)?)?;
    panes.let_go(id);
    become_successor(panes, id, successor)?;
    panes.start(id, Opening::default());
    Ok(second)
}

/// Ends the pane's program, and gives it that of the `second` pane, which closes.
pub fn take_over(panes: &mut Panes, id: PaneId, second: PaneId) -> Result<()> {
    let successor = present(panes, second)?;
    panes.workbench.pane(id)?;
    panes.let_go(second);
    panes.close(second);
    panes.end_program(id);
    become_successor(panes, id, successor)?;
    panes.connect(id, Asker::nobody(), None);
    Ok(())
}

fn present(panes: &Panes, id: PaneId) -> Result<Successor> {
    let pane = panes.workbench.pane(id)?;
    let conversation = pane.conversation().context("its agent has ended")?;
    Ok(Successor { place: pane.place.clone(), launch: pane.launch.clone(), conversation })
}

fn become_successor(panes: &mut Panes, id: PaneId, successor: Successor) -> Result<()> {
    let pane = panes.workbench_mut().pane_mut(id)?;
    pane.place = successor.place;
    pane.launch = successor.launch;
    pane.agent_home.clone_from(&successor.conversation.home);
    pane.resume = Some(successor.conversation);
    pane.environment = None;
    pane.branch = None;
    pane.cut_short = None;
    pane.wake = None;
    pane.tracker.reset();
    Ok(())
}

/// Follows an agent that is starting on the other machine.
#[derive(Clone, Copy)]
pub struct Arrival {
    pane: PaneId,
    began: Instant,
    started_at: Option<Instant>,
    spoke_at: Option<Instant>,
    pub is_running: bool,
}

impl Arrival {
    pub fn of(pane: PaneId) -> Self {
        Self { pane, began: Instant::now(), started_at: None, spoke_at: None, is_running: false }
    }

    /// Fails once it is clear that the agent will not run with `conversation`.
    pub fn look(mut self, panes: &Panes, conversation: &str) -> Result<Self> {
        let pane = panes.workbench.pane(self.pane).context("its new pane was closed")?;
        let screen = pane.terminal.screen_text();
        let known = pane.conversation();
        if pane.state() == State::Exited || known.is_none() {
            let mut lines: Vec<_> = screen.lines().filter(|line| !line.trim().is_empty()).collect();
            lines.pop_if(|_| pane.state() == State::Exited);
            let last = &lines[lines.len().saturating_sub(3)..];
            bail!("the agent did not start there: {}", last.join(" "));
        }
        ensure!(
            known.is_some_and(|known| known.id == conversation),
            "the agent there did not take up the conversation"
        );
        ensure!(self.began.elapsed() < PATIENCE, "the agent did not start there in time");
        let is_heard = panes.links.get(self.pane).is_some_and(|link| {
            link.relay.as_ref().is_none_or(|relay| relay.reception == Reception::Current)
        });
        if pane.is_disconnected() {
            self.started_at = None;
            self.spoke_at = None;
        } else if pane.tracker.agent().is_some() && is_heard {
            let now = Instant::now();
            let started_at = *self.started_at.get_or_insert(now);
            self.is_running = match pane.state() {
                State::Unknown => now - started_at >= DIALOG_TIME && !screen.trim().is_empty(),
                _ => now - *self.spoke_at.get_or_insert(now) >= STEADY_TIME,
            };
        }
        Ok(self)
    }
}

/// Whether the agent in a second pane has been given anything to do.
pub fn has_been_used(panes: &Panes, second: PaneId) -> bool {
    let is_busy = |state| matches!(state, State::Working | State::Blocked);
    panes.workbench.pane(second).is_ok_and(|pane| is_busy(pane.state()))
        || panes.links.get(second).is_some_and(|link| link.last_input.is_some())
}
