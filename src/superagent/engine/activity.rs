//! What a Worker's run is doing, as its events tell it.

use std::collections::BTreeSet;

use super::clip;
use crate::agent::headless::is_waiting;
use crate::protocol::run::Event;

/// The same tool call this many times in a row is a loop.
const MAX_REPEATS: u32 = 5;

#[derive(Default)]
pub(super) struct Activity {
    is_open: bool,
    /// Messages that the run has been given and has not yet taken.
    untaken: u32,
    /// The model may not have seen a follow-up, since it takes one in only between two steps.
    is_steering: bool,
    /// The ids of the tool calls under way.
    calls: BTreeSet<String>,
    /// Commands that run on apart from any call.
    background: usize,
    has_moved: bool,
    last_call: String,
    repeats: u32,
}

impl Activity {
    /// The run has been given a message.
    pub fn told(&mut self, has_follow_up: bool) {
        self.untaken += 1;
        self.is_steering |= has_follow_up;
    }

    pub fn hear(&mut self, event: &Event) {
        match event {
            Event::Started { .. } => self.is_open = true,
            Event::Steered => self.untaken = self.untaken.saturating_sub(1),
            Event::TurnStarted => {
                self.untaken = self.untaken.saturating_sub(1);
                self.is_steering &= self.untaken > 0;
            }
            Event::ToolBegan { id, tool, input } => {
                self.calls.insert(id.clone());
                let call = format!("{tool} {input}");
                // Looking at a running build again and again is waiting too.
                let waits = is_waiting(tool, input) || self.background > 0;
                self.repeats = if call == self.last_call && !waits { self.repeats + 1 } else { 1 };
                self.last_call = call;
            }
            Event::ToolEnded { id, .. } => {
                self.calls.remove(id);
                self.is_steering &= !self.calls.is_empty() || self.untaken > 0;
            }
            Event::Background { running, has_moved } => {
                (self.background, self.has_moved) = (*running, *has_moved);
            }
            Event::TurnEnded { more: false, .. } if self.untaken == 0 => {
                (self.is_steering, self.repeats) = (false, 0);
            }
            _ => {}
        }
    }

    /// Whether its conversation has been opened.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether it has taken every message that it was given.
    pub fn has_taken_all(&self) -> bool {
        self.untaken == 0
    }

    pub fn is_steering(&self) -> bool {
        self.is_steering
    }

    pub fn is_in_call(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn has_background(&self) -> bool {
        self.background > 0
    }

    /// Whether a command that it was waiting for runs on in the background, because of a message.
    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    /// The words for it, if it goes round in a loop.
    pub fn looping(&self) -> Option<String> {
        let (count, call) = (self.repeats, clip(&self.last_call, 200));
        (count >= MAX_REPEATS)
            .then(|| format!("it made the same call {count} times in a row: {call}"))
    }
}
