//! What a terminal needs of the user.

use super::Pane;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::State;

impl Pane {
    /// A blocked pane needs the user until it is answered, and any other until they have looked.
    pub fn need(&self) -> Option<Need> {
        if let Some(need) = self.earlier_need() {
            return Some(need.clone());
        }
        let state = self.state();
        if state != State::Blocked && self.seen == Some(state) {
            return None;
        }
        self.need_even_if_seen()
    }

    pub fn need_even_if_seen(&self) -> Option<Need> {
        match self.state() {
            State::Exited if self.is_agent() => {
                Some(Need::new(Kind::Error, self.detail().unwrap_or_default()))
            }
            State::Exited | State::Disconnected | State::Unknown | State::Asleep => None,
            _ => self.tracker.details.need(),
        }
    }

    pub fn needs_you(&self) -> bool {
        self.need().is_some()
    }
}
