//! What a pane's state is about: the request, the question, the failure or the reply.
//!
//! The state comes from the program's status report. The rest comes from an agent's hooks and log,
//! a moment earlier or later.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::requests::Requests;
use super::setback::Worded;
use super::status::{Record, one_line};
use crate::calendar::coming_time;
use crate::protocol::inbox::{Kind, Need};
use crate::protocol::report::{Report, Setback, State};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The report that speaks for the pane.
    #[serde(skip)]
    record: Option<Record>,
    requests: Requests,
    setback: Option<Worded>,
    /// What the screen says of a retry, for a CLI that tells of it nowhere else.
    shown_retry: Option<String>,
    /// The first line of the last reply.
    reply: Option<String>,
    resumption: Option<Resumption>,
    #[serde(skip)]
    prompted_at: Option<SystemTime>,
    /// The report has changed since [`Self::take_change`].
    #[serde(skip)]
    is_changed: bool,
    /// What is lacking is expected in a moment.
    #[serde(skip)]
    pub is_awaited: bool,
}

/// The user's order to go on after a limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Resumption {
    at: SystemTime,
    label: String,
}

impl Details {
    /// Takes the report that now speaks for the pane.
    pub(super) fn follow(&mut self, record: Option<&Record>) {
        if self.record.as_ref() == record {
            return;
        }
        let before = std::mem::replace(&mut self.record, record.cloned());
        let state = self.state();
        self.is_changed = true;
        self.is_awaited = false;
        self.shown_retry = None;
        self.resumption = None;
        match before.as_ref().map(|record| (record.state, &record.message)) {
            Some((State::Blocked, Some(message))) if state == Some(State::Blocked) => {
                self.requests.remove_named(message)
            }
            Some((State::Blocked, _)) => self.requests.clear(),
            Some((State::Error, _)) => self.setback = None,
            Some((State::Done, _)) if state != Some(State::Done) => self.reply = None,
            _ => {}
        }
        if !matches!(state, Some(State::Working | State::Error)) {
            self.setback = None;
        }
    }

    /// Takes the report that an upgrade has handed over, which is no news.
    pub(super) fn recall(&mut self, record: Option<&Record>) {
        self.record = record.cloned();
    }

    pub(super) fn hear(&mut self, report: Report) {
        match report {
            Report::Prompted { .. } => self.prompted_at = Some(SystemTime::now()),
            Report::Replied { text, .. } => self.reply = text.lines().find_map(one_line),
            Report::Setback { setback, .. } => self.set_back(setback),
            _ => {}
        }
    }

    /// None says that the agent's model has answered again.
    pub fn set_back(&mut self, setback: Option<Setback>) {
        self.setback = setback.map(|setback| Worded::new(setback, SystemTime::now()));
    }

    /// Says whether that is news.
    pub fn show_retry(&mut self, retry: Option<String>) -> bool {
        let retry = retry.map(|attempt| format!("retrying {attempt}"));
        std::mem::replace(&mut self.shown_retry, retry) != self.shown_retry
    }

    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.is_changed)
    }

    pub fn prompted_at(&self) -> Option<SystemTime> {
        self.prompted_at
    }

    fn state(&self) -> Option<State> {
        Some(self.record.as_ref()?.state)
    }

    fn message(&self) -> Option<&str> {
        self.record.as_ref()?.message.as_deref()
    }

    pub fn has_failed(&self) -> bool {
        self.state() == Some(State::Error)
    }

    pub fn has_question(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.kind == Some(Kind::Question))
    }

    /// Whether a hook or the log may have more to say than the report.
    pub fn is_lacking(&self) -> bool {
        let Some(record) = &self.record else { return false };
        let is_told = self.requests.shown(self.message()).is_some();
        match (record.state, record.kind) {
            (State::Blocked, Some(Kind::Approval)) => !is_told,
            (State::Blocked, Some(Kind::Question)) => !is_told && record.message.is_none(),
            (State::Error, _) => self.setback.is_none(),
            _ => false,
        }
    }

    /// Whether the state is held back, so that the user hears of it once, and with its subject.
    pub fn is_pending(&self) -> bool {
        self.is_awaited && self.is_lacking()
    }

    /// What the program needs, whether or not the user has looked.
    pub fn need(&self) -> Option<Need> {
        let record = self.record.as_ref().filter(|_| !self.is_pending())?;
        let message = self.message().unwrap_or_default();
        match (record.state, &self.setback) {
            (State::Blocked, _) => {
                let kind = record.kind.unwrap_or(Kind::Question);
                let shown = self.requests.shown(self.message()).filter(|_| kind != Kind::Login);
                let (text, request) = shown.unwrap_or((message.into(), None));
                Some(Need { kind, text, request: request.filter(|_| kind == Kind::Approval) })
            }
            (State::Done, _) => {
                Some(Need::new(Kind::Done, self.reply.as_deref().unwrap_or(message)))
            }
            (State::Error, _) if self.resumption.is_some() => None,
            (State::Error, Some(setback)) => Some(Need::new(setback.kind, &setback.text)),
            (State::Error, None) => Some(Need::new(Kind::Error, message)),
            (State::Working, Some(setback)) if setback.is_long_wait => {
                Some(Need::new(Kind::Limit, &setback.text))
            }
            _ => None,
        }
    }

    /// A few words for the border.
    pub(super) fn label(&self) -> Option<&str> {
        let record = self.record.as_ref()?;
        match (record.state, &self.setback, &self.resumption) {
            (_, _, Some(resumption)) => Some(&resumption.label),
            (State::Error, Some(setback), _) => Some(&setback.failed),
            (State::Working, Some(setback), _) => Some(&setback.working),
            (State::Working, None, _) => self.shown_retry.as_deref(),
            _ => record.detail.as_deref(),
        }
    }

    pub fn add_request(&mut self, number: u64, text: &str, has_hook: bool) {
        self.requests.add(number, text, has_hook);
    }

    pub fn is_open(&self, request: u64) -> bool {
        self.requests.is_open(request)
    }

    /// For a request whose hook has gone.
    pub fn close(&mut self, request: u64) {
        self.requests.close(request);
    }

    /// For a request that has been answered, or that no dialog has followed.
    pub fn remove(&mut self, request: u64) {
        self.requests.remove(request);
    }

    /// The user has typed into the dialog, and may have answered it. Says whether it was open.
    pub fn leave_to_dialog(&mut self) -> bool {
        let record = self.record.as_ref().filter(|record| record.state == State::Blocked);
        let message = record.and_then(|record| record.message.as_deref());
        message.is_some_and(|message| self.requests.close_named(message))
    }

    fn limit(&self) -> Option<&Worded> {
        let limit = self.setback.as_ref().filter(|setback| setback.kind == Kind::Limit)?;
        (self.has_failed() || limit.is_long_wait).then_some(limit)
    }

    pub fn is_at_limit(&self) -> bool {
        self.limit().is_some()
    }

    pub fn resets_at(&self) -> Option<SystemTime> {
        self.limit()?.until
    }

    pub fn resumes_at(&self) -> Option<SystemTime> {
        Some(self.resumption.as_ref()?.at)
    }

    pub fn resume_at(&mut self, at: Option<SystemTime>) {
        let label = |at| format!("limit, resumes {}", coming_time(at, SystemTime::now()));
        self.resumption = at.map(|at| Resumption { at, label: label(at) });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;
    use crate::agent::pane::Tracker;
    use crate::protocol::run::Cause;

    fn say(tracker: &mut Tracker, state: &str, message: &str) {
        tracker.status(&format!("state={state}:msg={}", STANDARD.encode(message)));
    }

    fn setback(cause: Cause, seconds: u64) -> Option<Setback> {
        let until = Some(SystemTime::now() + Duration::from_secs(seconds));
        Some(Setback { cause, message: "429 no".into(), until, waits: true })
    }

    #[test]
    fn any_program_needs_what_its_kind_and_message_say() {
        for (state, kind) in [
            ("blocked:kind=permission", Some(Kind::Approval)),
            ("blocked:kind=question", Some(Kind::Question)),
            ("blocked:kind=auth", Some(Kind::Login)),
            ("blocked", Some(Kind::Question)),
            ("error", Some(Kind::Error)),
            ("done", Some(Kind::Done)),
            ("working", None),
            ("idle", None),
        ] {
            let mut tracker = Tracker::default();
            say(&mut tracker, state, "usage limit");
            assert_eq!(tracker.details.need(), kind.map(|kind| Need::new(kind, "usage limit")));
        }
    }

    #[test]
    fn a_request_ends_with_its_dialog_and_the_next_in_the_queue_takes_over() {
        let mut tracker = Tracker::default();
        let request = |tracker: &Tracker| tracker.details.need().unwrap().request;
        say(&mut tracker, "blocked:kind=permission", "Read: a");
        tracker.details.add_request(2, "Read: b", true);
        tracker.details.add_request(1, "Read: a", true);
        assert_eq!(request(&tracker), Some(1));
        assert!(tracker.details.leave_to_dialog());
        assert_eq!(request(&tracker), None);

        say(&mut tracker, "blocked:kind=permission", "Read: b");
        assert_eq!(request(&tracker), Some(2));
        tracker.status("state=working");
        say(&mut tracker, "blocked:kind=permission", "Read: b");
        assert_eq!(request(&tracker), None);
    }

    #[test]
    fn a_state_waits_for_its_subject_only_while_that_is_expected() {
        let mut tracker = Tracker::default();
        tracker.status("state=error");
        tracker.details.is_awaited = true;
        assert_eq!(tracker.details.need(), None);
        tracker.details.set_back(setback(Cause::Login, 0));
        assert_eq!(tracker.details.need(), Some(Need::new(Kind::Login, "429 no")));
    }

    #[test]
    fn a_retry_is_a_limit_only_if_it_is_far_off() {
        let mut tracker = Tracker::default();
        tracker.status("state=working");
        tracker.details.set_back(setback(Cause::RateLimit, 5));
        assert_eq!((tracker.detail(), tracker.details.need()), (Some("retrying: 429 no"), None));
        let sooner = setback(Cause::Quota, 7200).map(|it| Setback { waits: false, ..it });
        tracker.details.set_back(sooner);
        assert_eq!((tracker.detail(), tracker.details.need()), (Some("retrying: 429 no"), None));
        tracker.details.set_back(setback(Cause::RateLimit, 7200));
        assert!(tracker.detail().unwrap().starts_with("limit, retries "));
        assert_eq!(tracker.details.need().unwrap().kind, Kind::Limit);
        tracker.status("state=idle");
        tracker.status("state=working");
        assert_eq!(tracker.detail(), None);
    }

    #[test]
    fn the_wait_for_a_reset_needs_nobody_and_ends_when_the_agent_goes_on() {
        let mut tracker = Tracker::default();
        tracker.status("state=error");
        tracker.details.set_back(setback(Cause::Quota, 7200));
        tracker.details.resume_at(tracker.details.resets_at());
        assert!(tracker.detail().unwrap().starts_with("limit, resumes "));
        tracker.details.hear(Report::Prompted { pid: 7, turn: "1".into(), text: "go on".into() });
        assert_eq!(tracker.details.need(), None);
        tracker.status("state=working");
        assert_eq!((tracker.details.resumes_at(), tracker.detail()), (None, None));
    }
}
