//! Waking a pane's agent, and giving it what was typed meanwhile as [`Wake`] decides.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::output::MAX_UNREAD_INPUT;
use super::{Event, Opening, Panes};
use crate::agent::cli::Cli;
use crate::agent::pane::Composer;
use crate::daemon::contain;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::term::{Modes, Terminal};
use crate::workbench::{Pane, Sight, Wake, WakeStep};

/// Readies a sleeping pane for its agent's start. That shows its conversation again, so its earlier
/// output is taken away.
pub(super) fn begin(panes: &mut Panes, id: PaneId) {
    let Some(pane) = panes.workbench.panes.get_mut(&id).filter(|pane| pane.is_asleep()) else {
        return;
    };
    pane.wake = Some(Wake::new(Instant::now()));
    let mut fresh = Terminal::new(pane.terminal.size(), panes.session.config.history_lines);
    let forget_agent = || {
        let mut text = pane.terminal.recollect();
        text.forget_agent();
        fresh.restore(text);
    };
    if contain(format_args!("waking pane {id}"), forget_agent).is_ok() {
        pane.terminal = fresh;
        pane.copying = None;
        panes.events.push(Event::TerminalReplaced);
    }
}

/// Wakes a sleeping pane, and keeps input for one that is waking. Says whether it has taken it.
pub(super) fn hold(
    panes: &mut Panes,
    id: PaneId,
    encode: impl Fn(&Modes) -> Vec<u8>,
) -> Result<bool> {
    let pane = panes.workbench.pane(id)?;
    let is_asleep = pane.is_asleep();
    if !is_asleep && !pane.wake.as_ref().is_some_and(|wake| wake.holds_keys(Instant::now())) {
        return Ok(false);
    }
    let bytes = encode(&Wake::modes());
    // A modifier, or a key's release, has no bytes.
    if is_asleep && !bytes.is_empty() {
        panes.start(id, Opening::default());
    }
    if let Some(wake) = &mut panes.workbench.pane_mut(id)?.wake {
        ensure!(wake.size() + bytes.len() <= MAX_UNREAD_INPUT, "pane {id} is still waking");
        wake.hold(bytes);
    }
    Ok(true)
}

/// Called soon after a pane's program has done anything.
pub(super) fn advance(panes: &mut Panes, id: PaneId, now: Instant) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    link.wake_step_at = None;
    if pane.wake.is_none() {
        return;
    }
    let cli = panes.session.catalog.get(pane.agent()).ok().and_then(|agent| agent.wiring.cli());
    let sight = cli.map_or(Sight::Blocked, |cli| sight(pane, cli));
    match pane.wake.as_mut().map_or(WakeStep::Awake, |wake| wake.step(sight, now)) {
        WakeStep::Wait(until) => link.wake_step_at = until,
        WakeStep::Type(held, next) => {
            link.wake_step_at = Some(next);
            if let Err(error) = panes.type_now(id, |modes| held.encode(modes)) {
                panes.session.report(error);
            }
        }
        WakeStep::Awake => {
            pane.wake = None;
            panes.is_changed = true;
        }
    }
}

fn sight(pane: &Pane, cli: Cli) -> Sight {
    match Composer::read(cli, &pane.terminal) {
        _ if pane.state() == State::Blocked => Sight::Blocked,
        _ if !pane.terminal.modes().bracketed_paste => Sight::Starting,
        Composer::Empty if pane.tracker.is_resting() && has_reported(pane, cli) => Sight::Ready,
        Composer::Empty => Sight::Starting,
        Composer::Draft | Composer::Covered => Sight::Occupied,
    }
}

/// Whether the agent has told all that it tells by the time that it takes a prompt.
pub(super) fn has_reported(pane: &Pane, cli: Cli) -> bool {
    match &cli.pane_profile().typing {
        Some(typing) if typing.names_conversation_at_start => pane.tracker.conversation().is_some(),
        Some(_) => pane.tracker.agent().is_some(),
        None => pane.tracker.inbox().is_some(),
    }
}

/// For a program that has ended or cannot start: shows what was held for it, to be copied.
pub(super) fn give_up(panes: &mut Panes, id: PaneId) {
    let Some(pane) = panes.workbench.panes.get_mut(&id) else { return };
    let text = pane.wake.take().map(|wake| wake.undelivered()).unwrap_or_default();
    if !text.is_empty() {
        pane.terminal.keep_screen();
        let text = text.replace('\n', "\r\n");
        let notice = format!("\r\n\x1b[1mThe agent did not get this:\x1b[m\r\n{text}\r\n");
        panes.feed_all(id, notice.as_bytes());
    }
}
