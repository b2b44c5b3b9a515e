//! Where a key goes: to an overlay, a binding, copy mode or the focused pane.

use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::layout::Position;

use super::Client;
use crate::command::{Command, PaneCommand};
use crate::config::{Binding, Config};
use crate::panes::Panes;
use crate::protocol::PaneId;
use crate::term::{CopyOutcome, Key, KeyCode, KeyEvent, Modes, Mods, MouseEvent};
use crate::ui::{Overlay, Step};
use crate::workbench::Pane;

/// A program may answer a key in several writes.
const ECHO_FRAMES: u8 = 4;
const MAX_PRESSED_KEYS: usize = 16;

/// What is left for the session to do about an input.
pub enum Intent {
    Nothing,
    /// Show what has changed, at once.
    Respond,
    Run(Result<Command>),
    /// This key has this binding.
    Bound(KeyEvent, Binding),
    Step(Step),
    ViewKey(PaneId, KeyEvent),
    ViewMouse(PaneId, MouseEvent),
    Paste(Vec<u8>),
    Copy(String),
    /// A key in the pane's copy mode has had this outcome.
    CopyMode(PaneId, CopyOutcome),
    /// Try a disconnected pane's host again.
    Reconnect(PaneId),
    /// The tab bar, the status bar or the sidebar was clicked.
    ClickBars {
        at: Position,
        is_on_tabs: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Awaiting {
    Nothing,
    /// The prefix was pressed.
    Binding,
    /// Until then, a repeating binding needs no prefix.
    Repeat(Instant),
}

impl Client {
    pub fn press_key(&mut self, event: &KeyEvent, panes: &mut Panes, config: &Config) -> Intent {
        let is_ours = self.overlay.is_some() || self.awaiting == Awaiting::Binding;
        if event.is_modifier() {
            return if is_ours { Intent::Nothing } else { self.key_to_pane(event, panes, config) };
        }
        let is_prefix = config.is_prefix(event);
        let keys = &config.keys;
        let binding = match std::mem::replace(&mut self.awaiting, Awaiting::Nothing) {
            Awaiting::Binding if is_prefix && keys.prefix.get(event).is_none() => {
                return match self.key_to_pane(event, panes, config) {
                    Intent::Nothing => Intent::Respond,
                    other => other,
                };
            }
            Awaiting::Binding => {
                self.overlay = None;
                let binding = keys.prefix.get(event);
                if binding.is_none() && !Overlay::is_closed_by(event) {
                    self.tell(format!("{} {} is not bound", config.prefix.key, event.key()));
                }
                binding
            }
            _ if is_prefix => {
                self.awaiting = Awaiting::Binding;
                return Intent::Respond;
            }
            _ if let Some(overlay) = &mut self.overlay => return Intent::Step(overlay.key(event)),
            Awaiting::Repeat(until)
                if Instant::now() < until
                    && let Some(binding) = keys.prefix.get(event).filter(|it| it.repeat) =>
            {
                Some(binding)
            }
            _ => match keys.copy.get(event) {
                Some(binding) if self.is_in_copy_mode(panes) => Some(binding),
                None if keys.copy.unbinds(event) && self.is_in_copy_mode(panes) => {
                    return Intent::Nothing;
                }
                // Such keys move between panes, and a popup has no neighbours.
                _ if self.shows_popup(panes.workbench()) => None,
                _ => keys.direct.get(event),
            },
        };
        match binding {
            Some(binding) => {
                if binding.repeat {
                    let time = Duration::from_millis(config.repeat_ms.into());
                    self.awaiting = Awaiting::Repeat(Instant::now() + time);
                }
                Intent::Bound(event.clone(), binding.clone())
            }
            None if is_ours => Intent::Respond,
            None => self.key_to_pane(event, panes, config),
        }
    }

    /// Whether copy mode would take the next key for a command, and not for text.
    fn is_in_copy_mode(&self, panes: &Panes) -> bool {
        let workbench = panes.workbench();
        let pane = self.focus(workbench).and_then(|id| workbench.panes.get(&id));
        let copying = pane.and_then(|pane| pane.copying.as_ref());
        copying.is_some_and(|it| it.until.is_none() && !it.mode.takes_text())
    }

    /// Gives a key to the focused pane, whatever it is bound to.
    pub fn key_to_pane(&mut self, event: &KeyEvent, panes: &mut Panes, config: &Config) -> Intent {
        let Some(focus) = self.focus(panes.workbench()) else { return Intent::Nothing };
        let Some(pane) = panes.workbench().panes.get(&focus) else {
            return Intent::ViewKey(focus, event.clone());
        };
        let is_copying = pane.copying.is_some();
        let takes_keys = pane.is_live() || pane.is_asleep();
        let is_disconnected = pane.is_disconnected();
        let has_offer = pane.offer.is_some();
        let uses_kitty = pane.terminal.modes().kitty != 0;
        if is_copying && let Some(intent) = key_to_copy_mode(event, focus, panes, config) {
            return intent;
        }
        let key = event.chord();
        if !takes_keys {
            return match key.code {
                _ if key.mods != Mods::empty() => Intent::Nothing,
                KeyCode::Enter if is_disconnected => Intent::Reconnect(focus),
                // The user may be typing on, so no letter may mean anything.
                _ if is_disconnected => Intent::Nothing,
                KeyCode::Char('r') => Intent::Run(Ok(PaneCommand::Retry(focus.into()).into())),
                KeyCode::Esc if self.shows_popup(panes.workbench()) => {
                    panes.close(focus);
                    Intent::Respond
                }
                KeyCode::Char('x') => {
                    panes.close(focus);
                    Intent::Respond
                }
                _ => Intent::Nothing,
            };
        }
        if has_offer && key.code == KeyCode::Up && panes.type_offer(focus, b"") {
            return Intent::Nothing;
        }
        if uses_kitty {
            self.pressed_keys.retain(|(key, _)| *key != event.key());
            self.pressed_keys.truncate(MAX_PRESSED_KEYS);
            self.pressed_keys.insert(0, (event.key(), focus));
        }
        self.type_into(focus, panes, |modes| modes.encode_key(event));
        Intent::Nothing
    }

    pub fn release_key(&mut self, event: &KeyEvent, panes: &mut Panes) {
        let is_same = |(key, _): &(Key, PaneId)| match (key.code, event.key().code) {
            // Shift may be let go before the letter.
            (KeyCode::Char(pressed), KeyCode::Char(released)) => {
                pressed.eq_ignore_ascii_case(&released)
            }
            (pressed, released) => pressed == released,
        };
        if let Some(index) = self.pressed_keys.iter().position(is_same) {
            let (_, pane) = self.pressed_keys.remove(index);
            self.type_into(pane, panes, |modes| modes.encode_key(event));
        }
    }

    /// Pastes into a search or a terminal. Gives the focused view, if it is for that.
    pub fn paste(&mut self, bytes: &[u8], panes: &mut Panes) -> Option<PaneId> {
        let focus = self.focus(panes.workbench())?;
        let Some(pane) = panes.workbench_mut().panes.get_mut(&focus) else { return Some(focus) };
        match &mut pane.copying {
            Some(copying) if copying.mode.prompt().is_some() => {
                copying.mode.paste(&String::from_utf8_lossy(bytes))
            }
            _ => {
                pane.copying = None;
                self.type_into(focus, panes, |modes| modes.encode_paste(bytes));
            }
        }
        None
    }

    /// Types into a pane and those synced with it, each in the encoding that it asked for.
    fn type_into(&mut self, focus: PaneId, panes: &mut Panes, encode: impl Fn(&Modes) -> Vec<u8>) {
        let mut result = Ok(());
        for pane in panes.workbench().typed_into(focus) {
            if panes.links.has(pane) || panes.workbench().pane(pane).is_ok_and(Pane::is_asleep) {
                result = result.and(panes.type_into(pane, &encode));
            }
        }
        self.echo = Some((focus, ECHO_FRAMES));
        result.unwrap_or_else(|error| self.complain(error));
    }
}

/// None if the key is for the pane's program after all.
fn key_to_copy_mode(
    event: &KeyEvent,
    id: PaneId,
    panes: &mut Panes,
    config: &Config,
) -> Option<Intent> {
    let pane = panes.workbench_mut().panes.get_mut(&id)?;
    // A word that was only clicked is not a mode to be left first.
    pane.copying.take_if(|copying| copying.until.is_some());
    let copying = pane.copying.as_mut()?;
    if event.is_modifier() {
        return Some(Intent::Nothing);
    }
    copying.mode.keys = config.copy_keys;
    Some(Intent::CopyMode(id, copying.mode.key(event, &pane.terminal)))
}
