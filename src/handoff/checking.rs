//! A hand-off's check, from its command to what the user is told of it.

use anyhow::{Result, ensure};

use super::verdict::{Probed, Verdict, Work};
use super::{Handoff, Next, Reason, checked};
use crate::protocol::handoff::{CheckState, RunState, Warning, WarningKind};

impl Handoff {
    /// Changes the command. While the executor is at work, it is the one that runs afterwards.
    pub(super) fn set_check(&mut self, command: &str) -> Result<()> {
        if !self.attempt.is_busy() {
            self.ensure_open()?;
        }
        let id = self.id;
        ensure!(!self.is_away(), "hand-off {id} is at work on its host; wait, or stop it");
        ensure!(
            self.attempt.check != CheckState::Running,
            "hand-off {id} is being checked; wait, or stop it"
        );
        let command = Some(checked("the check", command)?);
        if command != self.brief.check {
            self.brief.check = command;
            self.probed = None;
            self.attempt.check = CheckState::Pending;
            self.attempt.check_cause = None;
        }
        Ok(())
    }

    /// `command` is the one that was probed, which the user may have changed since.
    pub fn probe_ended(&mut self, command: &str, probed: Option<Probed>) -> Next {
        self.probed = probed.filter(|_| self.brief.check.as_deref() == Some(command));
        self.attempt.run = RunState::Queued;
        self.attempt.output.clear();
        Next::Execute
    }

    /// The user asks for the check, on the work as it is now.
    pub fn check_again(&mut self) -> Result<Next> {
        let id = self.id;
        self.ensure_open()?;
        ensure!(self.brief.check.is_some(), "hand-off {id} has no check; give one with --command");
        ensure!(self.prepared, "hand-off {id} has no work yet");
        self.hosting.iter_mut().for_each(|hosting| hosting.contact.is_check_approved = true);
        Ok(self.begin_check())
    }

    pub(super) fn begin_check(&mut self) -> Next {
        self.attempt.check = CheckState::Running;
        self.attempt.check_cause = None;
        self.attempt.output.clear();
        Next::Check
    }

    /// A failure goes back to the executor at most `returns` times after each word from the user.
    pub fn check_ended(&mut self, verdict: Verdict, returns: usize) -> Next {
        let attempt = &mut self.attempt;
        (attempt.check, attempt.check_cause, attempt.check_remedy) = match verdict {
            Verdict::Passed => (CheckState::Passed, None, None),
            Verdict::Failed(how) => (CheckState::Failed, Some(how), None),
            Verdict::Broken { cause, remedy } => (CheckState::Broken, Some(cause), Some(remedy)),
        };
        let returned = self.attempts().rev().take_while(|it| it.reason == Reason::Check).count();
        if self.attempt.check == CheckState::Failed && returned < returns {
            return self.again(Reason::Check, self.attempt.executor.clone());
        }
        self.rest()
    }

    /// Notes what the work's changes say about it. With `is_by_check`, the check may have added
    /// files of its own, which do not make work of no work.
    pub fn inspected(&mut self, work: &Result<Option<Work>>, is_by_check: bool) {
        let is_empty = self.attempt.warnings.iter().any(|it| it.kind == WarningKind::NoChange);
        if is_empty && is_by_check {
            return;
        }
        let found = match work {
            Ok(work) => work.as_ref().map(Work::warnings).unwrap_or_default(),
            Err(error) => {
                let text = format!("The work was not compared with its check: {error:#}.");
                vec![Warning { kind: WarningKind::NotCompared, text }]
            }
        };
        self.attempt.warnings.retain(|warning| warning.kind == WarningKind::Undone);
        self.attempt.warnings.splice(..0, found);
    }

    /// Notes the git guard's reports.
    pub fn guarded(&mut self, reports: Vec<String>) {
        let warnings = reports.into_iter().map(|text| Warning { kind: WarningKind::Undone, text });
        self.attempt.warnings.extend(warnings);
    }

    /// What the user should know beside the check's state.
    pub fn warnings(&self) -> Vec<Warning> {
        let has_run = self.attempts().any(|attempt| attempt.check != CheckState::Pending);
        let foreseen = match &self.probed {
            _ if self.attempt.check == CheckState::Broken => self.attempt.why_broken(),
            Some(Probed::Blocked(it)) if !has_run && !it.is_asked_for(&self.brief.goal) => {
                Some(format!("The check cannot run yet: {}. {}.", it.cause(), it.remedy()))
            }
            Some(Probed::Barred(why)) if !has_run => {
                Some(format!("The check cannot pass here. {why}"))
            }
            _ => None,
        };
        let foreseen = foreseen.map(|text| Warning { kind: WarningKind::CannotRun, text });
        // A run that did not finish is not expected to have changed anything.
        let is_news = |warning: &&Warning| {
            warning.kind != WarningKind::NoChange || self.attempt.run == RunState::Succeeded
        };
        foreseen.into_iter().chain(self.attempt.warnings.iter().filter(is_news).cloned()).collect()
    }

    /// Sentences on what speaks against accepting it.
    pub fn doubts(&self) -> Vec<String> {
        let doubt = match (self.attempt.run, self.attempt.check) {
            (_, CheckState::Failed) => Some("The check failed."),
            (_, CheckState::Broken) => Some("The check is broken, so the work is untested."),
            (RunState::Succeeded, CheckState::Pending | CheckState::NeedsApproval) => {
                Some("The check has not run.")
            }
            (RunState::Succeeded, _) => None,
            _ => Some("The run did not finish."),
        };
        let warnings = self.attempt.warnings.iter().map(|warning| warning.text.clone());
        doubt.map(Into::into).into_iter().chain(warnings).collect()
    }

    /// Its warnings for a script, which has no key to press.
    pub fn remarks(&self) -> Vec<String> {
        let remark = |Warning { kind, text }| match kind {
            WarningKind::CannotRun => {
                format!("{text} To change it: superterm handoff check {} --command CMD", self.id)
            }
            _ => text,
        };
        self.warnings().into_iter().map(remark).collect()
    }
}
