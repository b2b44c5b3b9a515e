//! Scripts that wait for a pane's state.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::Links;
use crate::protocol::report::State;
use crate::protocol::{ErrorKind, Outcome, PaneId};
use crate::workbench::Workbench;

/// Just after input, a state from before it does not count: `send` then `wait --state idle` must
/// not return before the command has begun.
const REACTION_TIME: Duration = Duration::from_millis(700);
/// A shell that has been typed ahead of is at its prompt for a moment before each command.
const BETWEEN_COMMANDS: Duration = Duration::from_millis(250);
/// Nothing tells when a shell has read its input.
const INPUT_POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Waits(Vec<Wait>);

struct Wait {
    pane: PaneId,
    states: Vec<State>,
    gives_up: Option<Instant>,
    look_again: Option<Instant>,
    /// While the pane is an idle shell, when it was last seen with something to do.
    last_stirred: Option<Instant>,
    reply: oneshot::Sender<Result<Outcome>>,
}

impl Waits {
    /// The wait is first looked at in the next turn of the loop.
    pub fn add(
        &mut self,
        pane: PaneId,
        states: Vec<State>,
        timeout: Option<Duration>,
    ) -> oneshot::Receiver<Result<Outcome>> {
        let now = Instant::now();
        let gives_up = timeout.and_then(|time| now.checked_add(time));
        let (reply, answer) = oneshot::channel();
        self.0.push(Wait {
            pane,
            states,
            gives_up,
            look_again: Some(now),
            last_stirred: None,
            reply,
        });
        answer
    }

    /// Tells each script to ask the server's next binary, for the time that it has left.
    pub fn defer(&mut self, now: Instant) {
        for Wait { pane, states, gives_up, reply, .. } in self.0.drain(..) {
            let mut args = vec!["pane".into(), "wait".into(), pane.to_string()];
            args.extend(states.iter().map(|state| format!("--state={state}")));
            args.extend(gives_up.map(|at| format!("--timeout={}", (at - now).as_secs_f64())));
            reply.send(Ok(Outcome::Again(args))).ok();
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.iter().flat_map(|wait| [wait.gives_up, wait.look_again]).flatten().min()
    }

    pub(super) fn answer(&mut self, workbench: &Workbench, links: &Links) {
        let now = Instant::now();
        for mut wait in std::mem::take(&mut self.0) {
            let id = wait.pane;
            let pane = workbench.panes.get(&id);
            let link = links.get(id);
            let state = pane.map_or(State::Exited, |pane| pane.state());
            let is_late = wait.gives_up.is_some_and(|at| at <= now);

            let idle_shell = pane.filter(|pane| state == State::Idle && !pane.is_agent());
            let is_behind =
                idle_shell.is_some() && link.is_some_and(|link| link.source.has_unread_input());
            wait.last_stirred = idle_shell.map(|pane| {
                if is_behind { now } else { wait.last_stirred.unwrap_or(pane.last_output) }
            });
            let may_go_on = wait.last_stirred.is_some_and(|at| now < at + BETWEEN_COMMANDS);
            let has_input_held = !matches!(state, State::Blocked | State::Asleep)
                && pane.and_then(|pane| pane.wake.as_ref()).is_some_and(|wake| wake.size() > 0);
            let reacts_by = link.and_then(|link| link.typed_at).map(|at| at + REACTION_TIME);
            wait.look_again = (may_go_on || has_input_held)
                .then(|| now + INPUT_POLL)
                .or(reacts_by.filter(|at| *at > now));

            let response = if is_late && is_behind {
                Err(ErrorKind::TimedOut
                    .error(format!("timed out: pane {id} has not read its input")))
            } else if wait.states.contains(&state) && (wait.look_again.is_none() || is_late) {
                Ok(Outcome::Text(format!("{state}\n")))
            } else if state == State::Exited {
                Err(ErrorKind::Exited.error(format!("pane {id} has exited")))
            } else if is_late {
                Err(ErrorKind::TimedOut.error(format!("timed out: pane {id} is {state}")))
            } else {
                self.0.extend(Some(wait).filter(|wait| !wait.reply.is_closed()));
                continue;
            };
            wait.reply.send(response).ok();
        }
    }
}
