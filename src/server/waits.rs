//! Scripts that wait for a pane's state.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::Server;
use crate::protocol::report::State;
use crate::protocol::{Outcome, PaneId, Response};

/// Just after input, a state from before it does not count: `send` then `wait --state idle` must
/// not return before the command has begun.
const REACTION_TIME: Duration = Duration::from_millis(700);

pub struct Wait {
    pane: PaneId,
    states: Vec<State>,
    gives_up: Option<Instant>,
    look_again: Option<Instant>,
    reply: oneshot::Sender<Response>,
}

impl Server {
    pub(super) fn wait(
        &mut self,
        pane: &str,
        states: Vec<State>,
        timeout: Option<Duration>,
    ) -> Result<oneshot::Receiver<Response>> {
        let pane = self.workbench.find_pane(pane)?;
        let gives_up = timeout.and_then(|time| Instant::now().checked_add(time));
        let (reply, answer) = oneshot::channel();
        self.waits.push(Wait { pane, states, gives_up, look_again: None, reply });
        self.inspect(pane);
        self.answer_waits();
        Ok(answer)
    }

    pub(super) fn wait_deadline(&self) -> Option<Instant> {
        self.waits.iter().flat_map(|wait| [wait.gives_up, wait.look_again]).flatten().min()
    }

    pub(super) fn answer_waits(&mut self) {
        let now = Instant::now();
        for mut wait in std::mem::take(&mut self.waits) {
            let id = wait.pane;
            let state = self.workbench.panes.get(&id).map_or(State::Exited, |pane| pane.state());
            let is_late = wait.gives_up.is_some_and(|at| at <= now);
            let typed_at = self.links.get(&id).and_then(|link| link.typed_at);
            wait.look_again = typed_at.map(|at| at + REACTION_TIME).filter(|at| *at > now);
            let response = if wait.states.contains(&state) && (wait.look_again.is_none() || is_late)
            {
                Ok(Outcome::Text(format!("{state}\n")))
            } else if state == State::Exited {
                Err(format!("pane {id} has exited"))
            } else if is_late {
                Err(format!("timed out: pane {id} is {state}"))
            } else {
                self.waits.extend(Some(wait).filter(|wait| !wait.reply.is_closed()));
                continue;
            };
            wait.reply.send(response).ok();
        }
    }
}
