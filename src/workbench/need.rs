//! What a terminal needs of the user.

use super::Pane;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::State;

impl Pane {
    pub fn need(&self) -> Option<Need> {
        if let Some(need) = self.earlier_need() {
            return Some(need.clone());
        }
        let kind = match self.state() {
            _ if !self.needs_you() => return None,
            State::Blocked => Kind::Approval,
            State::Done => Kind::Done,
            _ => Kind::Error,
        };
        Some(Need::new(kind, self.detail().unwrap_or_default()))
    }
}
