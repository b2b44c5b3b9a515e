//! From a Worker's report to the Outbox, by way of the project's check.

use super::{Action, Engine};
use crate::git::Oid;
use crate::handoff::request_to_mend;
pub use crate::handoff::verdict::Verdict as CheckVerdict;
use crate::protocol::handoff::CheckState;
use crate::superagent::model::*;

/// Of a check's output, for the panel.
const KEPT_OUTPUT: usize = 4 << 10;

/// What was found out about a Ticket's changes.
#[derive(Debug, Clone, Default)]
pub struct Checked {
    pub command: Option<String>,
    /// None if the project has no check.
    pub verdict: Option<CheckVerdict>,
    pub output: String,
    pub warnings: Vec<String>,
    pub undone: Vec<String>,
}

impl Check {
    fn note(&mut self, Checked { command, verdict, output, warnings, undone }: Checked) {
        let (state, cause) = match verdict {
            None => (CheckState::None, String::new()),
            Some(CheckVerdict::Passed) => (CheckState::Passed, String::new()),
            Some(CheckVerdict::Failed(cause)) => (CheckState::Failed, cause),
            Some(CheckVerdict::Broken { cause, remedy }) => {
                (CheckState::Broken, format!("{cause}. {remedy}."))
            }
        };
        let end = output.ceil_char_boundary(output.len().saturating_sub(KEPT_OUTPUT));
        let output = if state == CheckState::Passed { String::new() } else { output[end..].into() };
        *self = Self {
            command,
            state: Some(state),
            cause,
            warnings,
            undone,
            output,
            returns: self.returns,
            began_with: None,
        };
    }
}

impl Engine {
    /// It takes a slot, as the Worker did, and none of the Ticket's budget.
    pub(super) fn begin_check(&mut self, id: u64) {
        let Some(ticket) = self.tickets.edit(id) else { return };
        (ticket.stage, ticket.note) = (Stage::Working, "its work is being checked".into());
        self.checking.insert(id);
        self.actions.push(Action::Check { ticket: id });
    }

    /// Notes the command that its Worker is told of.
    pub fn set_check_command(&mut self, id: u64, command: Option<String>) {
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.check.command = command;
        }
    }

    /// Notes the files that the check is about to begin with, in case a crash cuts it off.
    pub fn check_begins(&mut self, id: u64, files: Oid) {
        if let Some(ticket) = self.tickets.edit(id) {
            ticket.check.began_with = Some(files);
        }
    }

    /// `checked` is None if the work has changed nothing. A failure goes back to the Worker at most
    /// `returns` times after each word from a person.
    pub fn checked(&mut self, now: Millis, id: u64, checked: Option<Checked>, returns: u32) {
        self.checking.remove(&id);
        let Some(ticket) = self.tickets.edit(id) else { return };
        ticket.check.began_with = None;
        if ticket.stage != Stage::Working {
            return;
        }
        ticket.stage = Stage::Queued;
        // It may have been cut short, and runs again at the next start.
        if self.closing {
            return;
        }
        let is_for_others = ticket.mandate.reply_to.source() != LOCAL;
        let Some(checked) = checked else {
            // The verdict on what has been pushed still holds, and its pull request may be yet to open.
            ticket.check.state.take_if(|_| !ticket.mandate.is_hosted());
            let verdict = ticket.check.in_words(ticket.language, is_for_others);
            let verdict = verdict.filter(|_| ticket.proposal.is_none());
            return self.publish(now, id, verdict);
        };
        let request = match (&checked.command, &checked.verdict) {
            (Some(command), Some(CheckVerdict::Failed(cause))) => {
                Some(request_to_mend(command, cause, &checked.output))
            }
            _ => None,
        };
        let may_return = ticket.check.returns < returns && ticket.exhausted().is_none();
        if let Some(request) = request.filter(|_| may_return) {
            (ticket.report, ticket.note) = (None, "its check failed".into());
            ticket.check.returns += 1;
            let note =
                format!("Your report was not sent. Report on the whole work again.\n\n{request}");
            return self.add_input(id, Said::Note(note));
        }
        ticket.check.note(checked);
        let verdict = ticket.check.in_words(ticket.language, is_for_others);
        self.publish(now, id, verdict);
    }

    /// Puts the report of a queued Ticket into the Outbox, with the `verdict` of its check, and moves
    /// it to the stage that the report calls for.
    pub(super) fn publish(&mut self, now: Millis, id: u64, verdict: Option<String>) {
        let Some(ticket) = self.tickets.edit(id) else { return };
        let Some(Report { state, text }) = ticket.report.take() else { return };
        let has_failed = verdict.is_some() && ticket.check.state == Some(CheckState::Failed);
        let result = if has_failed { ReplyKind::Failure } else { ReplyKind::Result };
        let (stage, kind) = match state {
            Reported::Done if !ticket.can_have_changes() => (Stage::Done, result),
            Reported::Done if ticket.mandate.is_hosted() => (Stage::Submitted, result),
            Reported::Done => (Stage::Review, result),
            Reported::Question => (Stage::Question, ReplyKind::Question),
            Reported::Dropped => (Stage::Stopped, ReplyKind::Notice),
            Reported::Failed | Reported::Progress | Reported::Answer => {
                (Stage::Stuck, ReplyKind::Failure)
            }
        };
        ticket.note = text.clone();
        // What it has reported stands, whatever comes of a follow-up.
        if !ticket.has_waiting_follow_up() {
            ticket.stage = stage;
            ticket.releasing = stage == Stage::Done && ticket.mandate.worktree;
        }
        if let Some(reply) = self.announce(now, id, kind, &text, true) {
            (reply.postscript, reply.publishes) = (verdict, stage == Stage::Submitted);
        }
    }
}
