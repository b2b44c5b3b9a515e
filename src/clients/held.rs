//! Input that waits while a command of the user's looks at the disk.
//!
//! What is typed after a command is meant for its result, such as a form, so it is held back until
//! that is there. If the disk does not answer, the user is told, and can give the command up.

use std::path::Path;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Client;
use crate::config::Config;
use crate::protocol::PaneId;
use crate::term::{Input, MouseKind};
use crate::ui::{Message, Overlay};

/// After this long, the user is told what the command waits for.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_HELD: usize = 4096;

/// Where a command came from, which keeps the user's text until it has succeeded.
pub enum Submitted {
    Key,
    Form(Box<Overlay>),
    /// A form that has closed, since its command takes time.
    ClosedForm(Box<Overlay>),
    View(PaneId),
}

pub struct Held {
    inputs: Vec<Input>,
    submitted: Submitted,
    /// The focused pane when the command was given.
    focus: Option<PaneId>,
    /// None once it has passed.
    pub(super) slow_at: Option<Instant>,
    pub(super) message: Message,
    _is_wanted: watch::Sender<()>,
}

impl Client {
    /// Holds input back for a command that looks at `path`. What it gives closes if the user gives up.
    pub fn hold_input(
        &mut self,
        path: &Path,
        submitted: Submitted,
        focus: Option<PaneId>,
    ) -> watch::Receiver<()> {
        let (is_wanted, watcher) = watch::channel(());
        let text = format!("Waiting for {} to answer; Esc gives up", path.display());
        self.held = Some(Held {
            inputs: Vec::new(),
            submitted,
            focus,
            slow_at: Some(Instant::now() + PATIENCE),
            message: Message { text, is_error: false },
            _is_wanted: is_wanted,
        });
        watcher
    }

    pub fn is_holding_input(&self) -> bool {
        self.held.is_some()
    }

    /// Ends the wait, and gives what has been typed meanwhile.
    pub fn release_input(&mut self) -> Option<(Submitted, Vec<Input>)> {
        self.held.take().map(|held| (held.submitted, held.inputs))
    }

    /// Gives the input back, unless it has to wait.
    pub fn admit(&mut self, input: Input, config: &Config) -> Option<Input> {
        let Some(held) = &mut self.held else {
            self.note_for_closed_form(&input);
            return Some(input);
        };
        match &input {
            Input::Focus(_) | Input::Reply(_) | Input::PasteTooLarge => Some(input),
            _ if held.slow_at.is_none() && gives_up(&input, config) => {
                self.give_up_waiting();
                Some(input).filter(|input| !is_escape(input))
            }
            _ => {
                held.inputs.extend((held.inputs.len() < MAX_HELD).then_some(input));
                None
            }
        }
    }

    /// Notes that the wait has become slow, if it has. A user who has gone on to something else by
    /// then has given up, and this gives their input from there on.
    pub(super) fn take_slow_wait(&mut self, now: Instant, config: &Config) -> Vec<Input> {
        let Some(held) = &mut self.held else { return Vec::new() };
        if held.slow_at.take_if(|at| *at <= now).is_none() {
            return Vec::new();
        }
        self.picture.invalidate();
        let first = held.inputs.iter().position(|input| gives_up(input, config));
        first.map(|first| held.inputs.split_off(first)).unwrap_or_default()
    }

    /// For when a script has moved the focus away from a slow command.
    pub(super) fn give_up_waiting_unless_at(&mut self, focus: PaneId) {
        if self.held.as_ref().is_some_and(|it| it.slow_at.is_none() && it.focus != Some(focus)) {
            self.give_up_waiting();
        }
    }

    fn give_up_waiting(&mut self) {
        if let Some((Submitted::Form(form), _)) = self.release_input() {
            self.overlay = Some(*form);
        }
        self.picture.invalidate();
    }
}

fn is_escape(input: &Input) -> bool {
    matches!(input, Input::Key(event) if !event.is_release() && Overlay::is_closed_by(event))
}

fn gives_up(input: &Input, config: &Config) -> bool {
    match input {
        Input::Key(event) => is_escape(input) || config.is_prefix(event),
        Input::Mouse(event) => matches!(event.kind, MouseKind::Press(_)),
        _ => false,
    }
}
