//! What is known of the program in one pane.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::follow::is_conversation_file;
use super::mode::ShownMode;
use super::status::{self, Records};
use super::{Details, is_conversation_id};
use crate::agent::cli::Cli;
use crate::protocol::report::{Report, State};
use crate::term::Terminal;

/// Stands for the process id of an agent on a host, whose own would name some process here.
pub const NO_PID: u32 = 0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tracker {
    running: Option<Running>,
    records: Records,
    /// The records are the outcome of a program that has ended.
    left_over: bool,
    in_turn: bool,
    turns: u64,
    answered: bool,
    #[serde(default)]
    pub details: Details,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Running {
    agent: String,
    pid: u32,
    args: Vec<String>,
    conversation: Option<String>,
    log: Option<PathBuf>,
    inbox: Option<PathBuf>,
    #[serde(default)]
    started: Option<SystemTime>,
    /// None for an agent that a version without sleep has started, whose scripts may never say.
    #[serde(default)]
    has_jobs: Option<bool>,
    #[serde(default)]
    lacks_hooks: bool,
    #[serde(default)]
    evidence: Evidence,
    /// The last that was seen, since a dialog may cover it.
    #[serde(skip)]
    shown_mode: Option<ShownMode>,
}

/// What shows whether an agent's reports of its state can be believed. A process that has once
/// reported the start or the end of a turn is taken to go on doing so.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Evidence {
    has_said_working: bool,
    has_said_resting: bool,
    /// Whether its hooks last told of a reply, and not of a prompt. None if they told of neither.
    has_replied: Option<bool>,
}

impl Tracker {
    /// Takes what follows `7501;` in an OSC sequence.
    pub fn status(&mut self, osc_7501_payload: &str) {
        let mut fresh = Records::default();
        if self.running.is_some() && status::names_unknown_state(osc_7501_payload) {
            // What it said before is over, whatever this means.
            self.records = fresh;
        } else if !self.left_over {
            self.records.apply(osc_7501_payload);
        } else if fresh.apply(osc_7501_payload) {
            self.records = fresh;
            self.left_over = false;
        }
        self.details.follow(self.records.foremost());
        if self.state() == Some(State::Working) {
            self.in_turn = true;
        } else if self.is_resting() && std::mem::take(&mut self.in_turn) {
            self.turns += 1;
            self.answered |= self.state() == Some(State::Done);
        }
        if let Some(Running { evidence, .. }) = &mut self.running {
            evidence.has_said_resting |= evidence.has_said_working && !self.in_turn;
            evidence.has_said_working |= self.in_turn;
        }
    }

    /// Whether the agent's hooks tell of the start or the end of a turn, and it has never reported one.
    /// A host's reports can skip a short turn, so they prove nothing.
    pub fn is_contradicted(&self) -> bool {
        let Some(running) = self.running.as_ref().filter(|it| it.pid != NO_PID) else {
            return false;
        };
        let Evidence { has_said_working, has_said_resting, has_replied } = running.evidence;
        match self.state() {
            Some(State::Idle) => has_replied.is_some() && !has_said_working,
            Some(State::Done) => has_replied == Some(false) && !has_said_working,
            Some(State::Working) => has_replied == Some(true) && !has_said_resting,
            _ => false,
        }
    }

    /// Whether the agent is known to run without our hooks, so that it tells of no prompt or job.
    pub fn lacks_hooks(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.lacks_hooks)
    }

    /// Makes whole one that an upgrade has handed over.
    pub fn recalled(mut self) -> Self {
        self.records.recall();
        self.details.recall(self.records.foremost());
        self
    }

    /// Forgets all but the count of turns, for the pane's next program.
    pub fn reset(&mut self) {
        *self = Self { turns: self.turns, ..Self::default() };
    }

    pub fn report(&mut self, report: Report) {
        match report {
            Report::Started { agent, pid, args, locks, .. } => {
                self.reset();
                self.running = Some(Running {
                    agent,
                    pid,
                    args,
                    conversation: None,
                    log: None,
                    inbox: None,
                    started: Some(SystemTime::now()),
                    has_jobs: Some(false),
                    lacks_hooks: locks.as_deref().is_some_and(is_conversation_file),
                    evidence: Evidence::default(),
                    shown_mode: None,
                });
            }
            Report::Conversation { pid, id, log } => self.enter(pid, id, log),
            // In the middle of a turn it is a sub-agent's.
            Report::Opened { .. }
                if self.state() == Some(State::Working) && !self.lacks_hooks() => {}
            Report::Opened { pid, id } => self.enter(pid, id, None),
            Report::Inbox { pid, socket } => {
                if let Some(running) = self.running.as_mut().filter(|running| running.pid == pid) {
                    running.inbox = Some(socket);
                }
            }
            Report::Jobs { pid, any } => {
                if let Some(running) = self.running.as_mut().filter(|running| running.pid == pid) {
                    running.has_jobs = Some(any);
                }
            }
            report => {
                let Some(running) = self.running.as_mut().filter(|it| it.pid == report.pid())
                else {
                    return;
                };
                if matches!(report, Report::Prompted { .. } | Report::Replied { .. }) {
                    running.evidence.has_replied = Some(matches!(report, Report::Replied { .. }));
                }
                self.details.hear(report);
            }
        }
    }

    /// An agent on another machine is noticed after it has begun to report, and has no pid here.
    pub fn recognize(&mut self, agent: &str) {
        if self.agent() != Some(agent) {
            let records = (!self.left_over).then(|| self.records.clone());
            self.report(Report::Started {
                agent: agent.into(),
                pid: NO_PID,
                args: vec![],
                locks: None,
                env: vec![],
            });
            self.records = records.unwrap_or_default();
            self.details.follow(self.records.foremost());
        }
    }

    /// Such an agent tells its arguments later still.
    pub fn set_args(&mut self, args: Vec<String>) {
        if let Some(running) = &mut self.running {
            running.args = args;
        }
    }

    fn enter(&mut self, pid: u32, id: String, log: Option<PathBuf>) {
        let Some(running) = self.running.as_mut() else { return };
        if running.pid != pid || !is_conversation_id(&id) {
            return;
        }
        if log.is_some() || running.conversation.as_ref() != Some(&id) {
            running.log = log;
        }
        running.conversation = Some(id);
    }

    /// The program is gone. An agent leaves nothing; any other program's `done` or `error` stays
    /// until [`Tracker::key_typed`], since a build says so just before it exits.
    pub fn ended(&mut self) {
        if self.running.take().is_some() {
            self.records = Records::default();
        }
        self.records.keep_outcomes();
        self.details = Details::default();
        self.details.follow(self.records.foremost());
        (self.left_over, self.in_turn) = (true, false);
    }

    /// Whether a `done` or `error` has come since [`Tracker::ended`].
    pub fn has_new_outcome(&self) -> bool {
        !self.left_over && matches!(self.state(), Some(State::Done | State::Error))
    }

    pub fn key_typed(&mut self) {
        if self.left_over {
            self.reset();
        }
    }

    pub fn agent(&self) -> Option<&str> {
        Some(&self.running.as_ref()?.agent)
    }

    pub fn pid(&self) -> Option<u32> {
        Some(self.running.as_ref()?.pid)
    }

    pub fn args(&self) -> &[String] {
        self.running.as_ref().map_or(&[], |running| &running.args)
    }

    /// `None` when no program reports, and `Unknown` for an agent that has not said.
    pub fn state(&self) -> Option<State> {
        let said = self.records.foremost().map(|record| record.state);
        said.or(self.running.is_some().then_some(State::Unknown))
    }

    /// Whether the program has said that it is between turns.
    pub fn is_resting(&self) -> bool {
        self.records.foremost().is_some_and(|record| record.is_resting())
    }

    /// Whether a turn has begun, and the program has not said that it is over.
    pub fn is_in_turn(&self) -> bool {
        self.in_turn
    }

    /// Whether the agent has said that it has work in the background, or work that it has scheduled.
    /// None if that cannot be known.
    pub fn has_jobs(&self) -> Option<bool> {
        self.running.as_ref()?.has_jobs
    }

    /// How many turns have ended in this pane, in any way. It never falls while the server runs.
    pub fn turns(&self) -> u64 {
        self.turns
    }

    /// Whether a turn of the present program has ended well.
    pub fn has_answered(&self) -> bool {
        self.answered
    }

    pub(super) fn started(&self) -> Option<SystemTime> {
        self.running.as_ref()?.started
    }

    /// Notes the mode that the agent's screen shows.
    pub fn see_mode(&mut self, cli: Cli, terminal: &Terminal) {
        if let Some(running) = &mut self.running {
            running.shown_mode = cli.shown_mode(terminal).or(running.shown_mode);
        }
    }

    pub fn shown_mode(&self) -> Option<ShownMode> {
        self.running.as_ref()?.shown_mode
    }

    pub fn inbox(&self) -> Option<&Path> {
        self.running.as_ref()?.inbox.as_deref()
    }

    /// What a blocked program needs, or an error's cause: one short line, safe to draw.
    pub fn detail(&self) -> Option<&str> {
        self.details.label()
    }

    pub fn conversation(&self) -> Option<&str> {
        self.running.as_ref()?.conversation.as_deref()
    }

    /// Where the CLI records the conversation, once it has said.
    pub fn log(&self) -> Option<&Path> {
        self.running.as_ref()?.log.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    fn started(pid: u32) -> Report {
        let args = vec!["--search".into()];
        Report::Started { agent: "codex".into(), pid, args, locks: None, env: Vec::new() }
    }

    fn conversation(pid: u32, id: &str) -> Report {
        Report::Conversation { pid, id: id.into(), log: Some("log".into()) }
    }

    fn agent() -> Tracker {
        let mut tracker = Tracker::default();
        tracker.report(started(7));
        tracker
    }

    fn after(payloads: &[&str]) -> Tracker {
        let mut tracker = Tracker::default();
        payloads.iter().for_each(|payload| tracker.status(payload));
        tracker
    }

    #[test]
    fn an_agent_is_unknown_until_it_speaks_and_leaves_nothing() {
        let mut tracker = agent();
        assert_eq!((tracker.agent(), tracker.state()), (Some("codex"), Some(State::Unknown)));
        tracker.status("state=blocked:app=codex:kind=permission:msg=cm0=");
        assert_eq!(
            (tracker.state(), tracker.detail()),
            (Some(State::Blocked), Some("needs approval"))
        );
        tracker.status("state=done");
        tracker.key_typed();
        assert_eq!((tracker.state(), tracker.detail()), (Some(State::Done), None));
        tracker.ended();
        assert_eq!((tracker.pid(), tracker.state(), tracker.args()), (None, None, &[][..]));
    }

    #[test]
    fn a_programs_outcome_outlives_it_until_a_key_or_the_next_program() {
        let mut tracker = after(&["state=working", "state=error:id=test"]);
        tracker.ended();
        tracker.status("?");
        assert_eq!(tracker.state(), Some(State::Error));
        let mut next = tracker.clone();
        next.status("state=done:id=lint");
        assert_eq!(next.state(), Some(State::Done));
        tracker.key_typed();
        assert_eq!(tracker.state(), None);
    }

    #[test]
    fn a_blocked_part_outranks_the_whole_until_it_is_cleared() {
        let mut tracker =
            after(&["state=blocked:id=startup/trust", "state=idle", "state=working:id=a"]);
        tracker.status("state=clear:id=start");
        assert_eq!(tracker.state(), Some(State::Blocked));
        tracker.status("state=clear:id=startup");
        assert_eq!(tracker.state(), Some(State::Idle));
        tracker.status("state=clear");
        assert_eq!(tracker.state(), None);
    }

    #[test]
    fn a_turn_counts_once_however_it_ends_and_the_count_outlives_the_agent() {
        let mut tracker = after(&["state=idle", "state=working", "state=blocked:kind=permission"]);
        assert_eq!(tracker.turns(), 0);
        for (end, turns) in ["done", "idle", "error", "blocked:kind=auth"].into_iter().zip(1..) {
            for state in ["working", end, end] {
                tracker.status(&format!("state={state}"));
            }
            assert_eq!(tracker.turns(), turns);
        }
        assert!(tracker.has_answered());
        tracker.report(started(9));
        assert_eq!(tracker.turns(), 4);
        ["state=working", "state=error"].iter().for_each(|state| tracker.status(state));
        assert!(!tracker.has_answered());
    }

    #[test]
    fn the_jobs_of_an_agent_from_before_they_were_reported_are_unknown() {
        assert_eq!(agent().has_jobs(), Some(false));
        let mut older = serde_json::to_value(agent()).unwrap();
        older["running"].as_object_mut().unwrap().remove("has_jobs");
        assert_eq!(serde_json::from_value::<Tracker>(older).unwrap().has_jobs(), None);
    }

    #[test]
    fn what_is_not_a_report_changes_nothing() {
        let long = format!("state=done:msg={}", "A".repeat(5000));
        let tracker = after(&["state=working", "", "?", "state=exited", "state", &long]);
        assert_eq!(tracker.state(), Some(State::Working));
    }

    #[test]
    fn a_state_with_a_new_name_makes_an_agent_unknown() {
        let mut tracker = agent();
        for (payload, state) in [
            ("state=idle", State::Idle),
            ("?", State::Idle),
            ("state=running", State::Unknown),
            ("state=working", State::Working),
            ("state=finished", State::Unknown),
        ] {
            tracker.status(payload);
            assert_eq!(tracker.state(), Some(state), "{payload}");
        }
    }

    #[test]
    fn hooks_contradict_only_an_agent_that_has_never_reported_what_they_tell() {
        let (turn, text) = (String::new(), String::new());
        let prompted = Report::Prompted { pid: 7, turn: turn.clone(), text: text.clone() };
        let replied = Report::Replied { pid: 7, turn, text };
        for (states, report, wanted) in [
            ("idle", &prompted, true),
            ("idle done", &prompted, true),
            ("idle working", &prompted, false),
            ("idle working done", &prompted, false),
            ("idle", &replied, true),
            ("idle working", &replied, true),
            ("idle working done working", &replied, false),
        ] {
            let mut tracker = agent();
            states.split(' ').for_each(|state| tracker.status(&format!("state={state}")));
            assert!(!tracker.is_contradicted());
            tracker.report(report.clone());
            assert_eq!(tracker.is_contradicted(), wanted, "{states} {report:?}");
        }
    }

    #[test]
    fn a_flood_of_parts_pushes_out_old_ones_but_not_the_whole() {
        let mut tracker = after(&["state=working", "state=blocked:id=old"]);
        (0..100).for_each(|n| tracker.status(&format!("state=done:id={n}")));
        assert_eq!(tracker.state(), Some(State::Working));
    }

    #[test]
    fn a_cause_is_one_short_harmless_line() {
        let detail = |text: &str| {
            let tracker = after(&[&format!("state=error:msg={}", STANDARD.encode(text))]);
            tracker.detail().map(str::to_owned)
        };
        assert_eq!(detail("401\r\n\x1b[2Jbad\u{202e}key").unwrap(), "401 [2Jbad key");
        assert_eq!(detail(&"é".repeat(500)).unwrap(), "é".repeat(80) + "…");
        assert_eq!(detail("\n"), None);
    }

    #[test]
    fn only_the_panes_own_agent_names_the_conversation() {
        let mut tracker = agent();
        for report in [conversation(7, "mine"), conversation(8, "other"), conversation(7, "--flag")]
        {
            tracker.report(report);
        }
        assert_eq!(tracker.conversation(), Some("mine"));
        tracker.report(started(9));
        assert_eq!(tracker.conversation(), None);
    }

    #[test]
    fn a_conversation_opened_during_a_turn_is_a_sub_agents() {
        let mut tracker = agent();
        tracker.report(conversation(7, "first"));
        tracker.status("state=working");
        tracker.report(Report::Opened { pid: 7, id: "child".into() });
        assert_eq!(
            (tracker.conversation(), tracker.log()),
            (Some("first"), Some(Path::new("log")))
        );
        tracker.status("state=idle");
        tracker.report(Report::Opened { pid: 7, id: "new".into() });
        assert_eq!((tracker.conversation(), tracker.log()), (Some("new"), None));
    }
}
