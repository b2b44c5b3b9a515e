//! Waking a pane's agent, and giving it what was typed meanwhile as [`Wake`] decides.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::output::MAX_UNREAD_INPUT;
use super::{Event, Opening, Panes};
use crate::agent::cli::Cli;
use crate::agent::pane::Composer;
use crate::daemon::{OffLoop, contain};
use crate::protocol::PaneId;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::State;
use crate::session::Session;
use crate::term::{Modes, Terminal, inert};
use crate::workbench::{Pane, Program, Readiness, Wake, WakeStep};

/// Readies a sleeping pane for its agent's start, and gives what must succeed before that.
pub(super) fn begin(
    panes: &mut Panes,
    id: PaneId,
) -> Option<impl FnOnce(&Session, &OffLoop) -> Result<()> + Send + use<>> {
    let pane = panes.workbench.panes.get_mut(&id)?;
    let earlier = pane.wake.take();
    if !pane.is_asleep() {
        return None;
    }
    let now = Instant::now();
    pane.wake = Some(earlier.map_or_else(|| Wake::new(now), |wake| wake.again(now)));
    let is_used = pane.resume.as_ref().is_some_and(|resume| !resume.id.is_empty());
    let find = is_used.then(|| panes.agents().original(id));
    Some(move |session: &Session, off_loop: &OffLoop| {
        let Some(find) = find else { return Ok(()) };
        let original = find?(session, off_loop)?;
        ensure!(
            original.log().is_some(),
            "its conversation's log is gone. To start afresh, close this pane and start {} again",
            original.agent.name
        );
        Ok(())
    })
}

/// For an agent that has started. If it is waking, it shows its conversation again, so its earlier
/// output is taken away.
pub(super) fn clear_earlier_output(panes: &mut Panes, id: PaneId) {
    let Some(pane) = panes.workbench.panes.get_mut(&id).filter(|pane| pane.wake.is_some()) else {
        return;
    };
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
    if !is_asleep && (pane.wake.is_none() || !pane.is_live()) {
        return Ok(false);
    }
    let now = Instant::now();
    let bytes = encode(&Wake::modes());
    if !is_asleep && !pane.wake.as_ref().is_some_and(|wake| wake.holds(&bytes, now)) {
        return Ok(false);
    }
    // A modifier, or a key's release, has no bytes. After a failure the user may be typing on.
    let wakes = if pane.wake.is_some() { bytes.ends_with(b"\r") } else { !bytes.is_empty() };
    if wakes || pane.wake.is_some() {
        let size = pane.wake.as_ref().map_or(0, Wake::size);
        ensure!(size + bytes.len() <= MAX_UNREAD_INPUT, "pane {id} is still waking");
        let wake = panes.workbench_mut().pane_mut(id)?.wake.get_or_insert_with(|| Wake::new(now));
        wake.hold(bytes, now);
    }
    if is_asleep && wakes {
        panes.start(id, Opening::default());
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
    let readiness = cli.map_or(Readiness::Blocked, |cli| readiness(pane, cli));
    match pane.wake.as_mut().map_or(WakeStep::Awake, |wake| wake.step(readiness, now)) {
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

fn readiness(pane: &Pane, cli: Cli) -> Readiness {
    match Composer::read(cli, &pane.terminal) {
        _ if pane.state() == State::Blocked => Readiness::Blocked,
        _ if !pane.terminal.modes().bracketed_paste => Readiness::Starting,
        Composer::Empty if pane.tracker.is_resting() && has_reported(pane, cli) => Readiness::Ready,
        Composer::Empty => Readiness::Starting,
        Composer::Draft | Composer::Covered => Readiness::Occupied,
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

/// Puts a pane whose agent has ended while waking, or cannot start, back to sleep with what is held
/// for it. Says whether it was such a pane.
pub(super) fn fall_back(panes: &mut Panes, id: PaneId, why: &str) -> bool {
    let pane = panes.workbench.panes.get_mut(&id);
    let Some(wake) = pane.and_then(|pane| pane.wake.take_if(|wake| !wake.is_delivered())) else {
        return false;
    };
    panes.end_program(id);
    let Ok(pane) = panes.workbench_mut().pane_mut(id) else { return true };
    if pane.tracker.has_answered() {
        pane.resume = pane.conversation();
    }
    let why = inert::line(&format!("The agent cannot wake: {why}"));
    pane.program = Program::Asleep;
    pane.tracker.reset();
    pane.seen = None;
    pane.unseen = Some(Need::new(Kind::Error, &why));
    pane.terminal.end_frame();
    pane.terminal.keep_screen();
    let text = wake.undelivered();
    pane.wake = Some(wake.failed(Instant::now()));
    // Below all that is shown, since the cursor may have been left in a composer.
    let last_row = pane.terminal.screen_text().trim_end().lines().count();
    let notice = format!("\x18\x1b[m\x1b[{last_row}H\r\n\x1b[1m{why}\x1b[m\r\n");
    panes.feed_all(id, notice.as_bytes());
    show_undelivered(panes, id, &text);
    panes.feed_all(id, b"Press Enter to try again, or C-c to drop what is held.\r\n");
    panes.answer_waits();
    true
}

/// For a program that has been ended: shows what was held for it, to be copied.
pub(super) fn give_up(panes: &mut Panes, id: PaneId) {
    let Some(pane) = panes.workbench.panes.get_mut(&id) else { return };
    let text = pane.wake.take().map(|wake| wake.undelivered()).unwrap_or_default();
    if !text.is_empty() {
        pane.terminal.keep_screen();
        show_undelivered(panes, id, &text);
    }
}

fn show_undelivered(panes: &mut Panes, id: PaneId, text: &str) {
    if !text.is_empty() {
        let text = text.replace('\n', "\r\n");
        let notice = format!("\r\n\x1b[1mThe agent did not get this:\x1b[m\r\n{text}\r\n");
        panes.feed_all(id, notice.as_bytes());
    }
}
