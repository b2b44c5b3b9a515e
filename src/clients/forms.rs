//! Giving a form back when its command has failed.

use std::sync::Arc;

use super::{Client, Submitted};
use crate::protocol::Argument;
use crate::term::{Input, MouseKind};
use crate::ui::Overlay;

/// Tells the command of a closed form from the others that are under way.
#[derive(Clone, Default)]
pub struct FormTicket(Arc<()>);

impl Client {
    /// Shows a command's error in the form that it came from, else in the status bar.
    pub fn refuse(&mut self, error: anyhow::Error, submitted: Submitted) {
        let is_free = match &self.overlay {
            Some(Overlay::Login(login)) => login.is_only_notice(),
            overlay => overlay.is_none(),
        };
        let mut form = match submitted {
            Submitted::Form(form) => form,
            // Nothing in the form would mend any other error, such as a check that fails.
            Submitted::ClosedForm(form) if is_free && Argument::of(&error).is_some() => form,
            _ => return self.complain(error),
        };
        form.refuse(&error);
        self.overlay = Some(*form);
        // `messages` has the whole of a long one.
        self.complain(error);
        self.message = None;
    }

    /// Keeps a form until its command has ended, or the user has gone on to something else.
    pub fn keep_closed_form(&mut self, form: Box<Overlay>) -> FormTicket {
        self.closed_form.insert((FormTicket::default(), form)).0.clone()
    }

    pub fn take_closed_form(&mut self, ticket: &FormTicket) -> Option<Submitted> {
        let (_, form) = self.closed_form.take_if(|(own, _)| Arc::ptr_eq(&own.0, &ticket.0))?;
        Some(Submitted::ClosedForm(form))
    }

    /// A form that came back in the middle of other typing would take the rest of that.
    pub(super) fn note_for_closed_form(&mut self, input: &Input) {
        let goes_on = match input {
            Input::Key(event) => !event.is_release(),
            Input::Mouse(event) => matches!(event.kind, MouseKind::Press(_)),
            Input::Focus(_) | Input::Reply(_) => false,
            _ => true,
        };
        if goes_on && !matches!(self.overlay, Some(Overlay::Login(_))) {
            self.closed_form = None;
        }
    }
}
