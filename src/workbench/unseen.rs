//! What an agent's process has left for the user when it ended: a turn that was cut off, or one that
//! they had not seen when it fell asleep.

use super::Pane;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::State;

const CUT_OFF: &str = "its turn was cut off";

impl Pane {
    /// What the pane needs of the user because of an earlier process.
    pub fn earlier_need(&self) -> Option<&Need> {
        let need = self.unseen.as_ref()?;
        let state = self.state();
        (state != State::Blocked && self.seen != Some(state)).then_some(need)
    }

    /// Notes that its agent has ended in the middle of a turn.
    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
        self.unseen = Some(bare_need(Kind::Interrupted));
        self.seen = None;
    }

    /// For a new turn, or an agent that the user has done with.
    pub fn move_on(&mut self) {
        self.is_interrupted = false;
        self.unseen = None;
    }

    /// How the last turn of a sleeping agent ended, while that still matters.
    pub(super) fn outcome_while_asleep(&self) -> Option<&'static str> {
        match self.earlier_need().map(|need| need.kind) {
            _ if self.is_interrupted => Some("interrupted"),
            Some(Kind::Done) => Some("done"),
            Some(_) => Some("error"),
            None => None,
        }
    }
}

/// A need of which only the kind is known. Its text is a pane's, and so is not saved.
pub(super) fn bare_need(kind: Kind) -> Need {
    Need::new(kind, if kind == Kind::Interrupted { CUT_OFF } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::place::Place;
    use crate::protocol::PaneId;
    use crate::term::{Size, Terminal};
    use crate::workbench::{Launch, Program};

    #[test]
    fn an_interrupted_agent_needs_the_user_until_it_is_seen_and_says_so_until_it_moves_on() {
        let launch = Launch::Agent { name: "pi".into(), args: Vec::new() };
        let terminal = Terminal::new(Size { cols: 2, rows: 1 }, 0);
        let mut pane = Pane::new(PaneId(1), launch, Place::here("/".into()), terminal);
        pane.program = Program::Running { pid: 1, job: None };
        pane.interrupt();
        let shows = |pane: &Pane| (pane.state(), pane.need().map(|need| need.kind));
        assert_eq!(shows(&pane), (State::Unknown, Some(Kind::Interrupted)));
        pane.tracker.status("state=blocked:kind=permission");
        assert_eq!(shows(&pane), (State::Blocked, Some(Kind::Approval)));
        pane.tracker.status("state=idle");
        assert_eq!(shows(&pane), (State::Interrupted, Some(Kind::Interrupted)));
        pane.seen = Some(pane.state());
        assert_eq!(shows(&pane), (State::Interrupted, None));
        pane.move_on();
        assert_eq!(shows(&pane), (State::Idle, None));
    }
}
