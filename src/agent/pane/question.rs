//! One prompt for a live agent: when and how it goes, which turn is its own, and how that ended.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::composer::Composer;
use super::{NO_PID, Tracker};
use crate::agent::cli::Cli;
use crate::protocol::report::{Report, State};

/// In bytes. Codex takes no more.
pub const MAX_PROMPT: usize = 1 << 20;

/// For an agent to start, or to begin on a prompt. Time that it spends busy does not count.
const PATIENCE: Duration = Duration::from_secs(30);
/// For a composer to be drawn after the agent has said that it is ready.
const DRAWING_TIME: Duration = Duration::from_secs(3);
/// For a reply from a host to follow the end of a turn that may have had none.
const HOOK_LAG: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Question {
    cli: Cli,
    text: String,
    phase: Phase,
    /// When this phase began, or the agent last changed between starting, busy and resting.
    since: Instant,
    activity: Option<Activity>,
    /// How many turns had ended when it was sent.
    turns_at_sending: u64,
}

#[derive(Debug)]
enum Phase {
    Unsent,
    Sent,
    Taken {
        /// The CLI's name for the turn.
        turn: String,
        turns_before: u64,
        /// The latest: a hook of the user's can make a turn go on after a reply.
        reply: Option<String>,
        overtaken: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Activity {
    Starting,
    Busy,
    Resting,
}

#[derive(Debug)]
pub enum Step {
    /// Until something happens, or until then.
    Wait(Option<Instant>),
    /// Paste this, and press Enter in the same write.
    Type(String),
    /// Write this line to the agent's inbox.
    Post(PathBuf, String),
    Finish(Result<String>),
}

impl Question {
    pub fn new(cli: Cli, text: &str, now: Instant) -> Result<Self> {
        ensure!(text.len() <= MAX_PROMPT, "a prompt has at most {} MiB", MAX_PROMPT >> 20);
        let text: String = text.trim().replace("\r\n", "\n").chars().map(visible).collect();
        ensure!(!text.is_empty(), "the prompt is empty");
        Ok(Self {
            cli,
            text,
            phase: Phase::Unsent,
            since: now,
            activity: None,
            turns_at_sending: 0,
        })
    }

    pub fn cli(&self) -> Cli {
        self.cli
    }

    pub fn is_sent(&self) -> bool {
        !matches!(self.phase, Phase::Unsent)
    }

    /// For a time in which the agent cannot be heard, which then does not count.
    pub fn pause(&mut self) {
        self.activity = None;
    }

    /// Takes a report from the pane's agent.
    pub fn hear(&mut self, report: &Report, tracker: &Tracker, now: Instant) {
        match (&mut self.phase, report) {
            (Phase::Sent, Report::Prompted { turn, text, .. })
                if is_same_prompt(self.cli, &self.text, text) =>
            {
                let (turn, turns_before) = (turn.clone(), tracker.turns());
                self.phase = Phase::Taken { turn, turns_before, reply: None, overtaken: false };
                self.since = now;
            }
            (Phase::Taken { overtaken: true, .. }, _) => {}
            (Phase::Taken { turn: own, reply, .. }, Report::Replied { turn, text, .. })
                if turn == own =>
            {
                *reply = Some(text.clone());
            }
            // A prompt that the user queued can follow ours with no rest between them.
            (Phase::Taken { overtaken, .. }, Report::Replied { .. })
            | (Phase::Taken { overtaken, reply: Some(_), .. }, Report::Prompted { .. }) => {
                *overtaken = true;
            }
            _ => {}
        }
    }

    /// `keys_shown` is when the screen can be trusted to show all that was typed into the pane.
    pub fn step(
        &mut self,
        tracker: &Tracker,
        composer: impl FnOnce() -> Option<Composer>,
        keys_shown: Option<Instant>,
        now: Instant,
    ) -> Step {
        let activity = match tracker.state() {
            None | Some(State::Unknown) => Activity::Starting,
            _ if tracker.is_resting() => Activity::Resting,
            _ => Activity::Busy,
        };
        if self.activity.replace(activity) != Some(activity) {
            self.since = now;
        }
        match &mut self.phase {
            // From a host, what the hooks say and the state come by two ways, in any order.
            Phase::Taken { reply, overtaken: false, .. }
                if tracker.pid() == Some(NO_PID) && activity == Activity::Resting =>
            {
                let has_ended_badly = match tracker.state() {
                    Some(State::Done) => false,
                    Some(State::Error) => true,
                    _ => tracker.turns() > self.turns_at_sending,
                };
                let deadline = self.since + if has_ended_badly { HOOK_LAG } else { PATIENCE };
                if reply.is_none() && now < deadline {
                    return Step::Wait(Some(deadline));
                }
                Step::Finish(outcome(reply.take(), false, tracker))
            }
            Phase::Taken { overtaken: false, .. } if tracker.pid() == Some(NO_PID) => {
                Step::Wait(None)
            }
            Phase::Taken { turns_before, reply, overtaken, .. }
                if *overtaken || tracker.turns() > *turns_before =>
            {
                Step::Finish(outcome(reply.take(), *overtaken, tracker))
            }
            _ if activity == Activity::Busy => Step::Wait(None),
            Phase::Taken { .. } => self.fail_after(
                PATIENCE,
                now,
                "it began no turn; a hook may have refused the prompt",
            ),
            Phase::Sent => self.fail_after(
                PATIENCE,
                now,
                "it did not confirm the prompt, which was sent once; see what the pane shows",
            ),
            Phase::Unsent if activity == Activity::Starting => {
                self.fail_after(PATIENCE, now, "it has not said that it is ready; nothing was sent")
            }
            Phase::Unsent => self.send(tracker, composer(), keys_shown, now),
        }
    }

    fn send(
        &mut self,
        tracker: &Tracker,
        composer: Option<Composer>,
        keys_shown: Option<Instant>,
        now: Instant,
    ) -> Step {
        let typing = self.cli.pane_profile().typing.as_ref();
        if typing.is_some_and(|typing| typing.names_conversation_at_start)
            && (tracker.conversation().is_none() || tracker.lacks_hooks())
        {
            let why = "its hooks are off, so it cannot give a reply; nothing was sent";
            return self.fail_after(PATIENCE, now, why);
        }
        let step = match (composer, tracker.inbox()) {
            (Some(_), _) if keys_shown.is_some_and(|at| now < at) => return Step::Wait(keys_shown),
            (Some(Composer::Empty), _) => Step::Type(as_typed(self.cli, &self.text)),
            (Some(Composer::Draft) | None, Some(inbox)) => {
                let message = serde_json::json!({"role": "user", "content": self.text});
                let line = serde_json::json!({"type": "user", "message": message});
                Step::Post(inbox.to_owned(), format!("{line}\n"))
            }
            (Some(Composer::Draft), None) => {
                return self.fail_after(
                    DRAWING_TIME,
                    now,
                    "it has a half-typed draft; nothing was sent",
                );
            }
            (Some(Composer::Covered), _) => {
                let why = "a menu or dialog has its keyboard; nothing was sent";
                return self.fail_after(DRAWING_TIME, now, why);
            }
            (None, None) => {
                return self.fail_after(
                    PATIENCE,
                    now,
                    "this build of it takes no prompts from outside",
                );
            }
        };
        (self.phase, self.since) = (Phase::Sent, now);
        self.turns_at_sending = tracker.turns();
        step
    }

    fn fail_after(&self, patience: Duration, now: Instant, why: &'static str) -> Step {
        match self.since + patience {
            deadline if now < deadline => Step::Wait(Some(deadline)),
            _ => Step::Finish(Err(anyhow!(why))),
        }
    }
}

/// A control character would act as a key, so it goes as its picture.
fn visible(c: char) -> char {
    match c {
        '\n' | '\t' => c,
        '\r' => '\n',
        '\0'..' ' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(c),
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

/// The CLIs change white space, and some put tags around a long paste or a posted prompt.
fn is_same_prompt(cli: Cli, sent: &str, heard: &str) -> bool {
    let typing = cli.pane_profile().typing.as_ref();
    let may_be_wrapped = typing.is_some_and(|typing| typing.wraps_prompts);
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let heard = squeeze(heard);
    [squeeze(&as_typed(cli, sent)), squeeze(sent)]
        .iter()
        .any(|form| heard == *form || (may_be_wrapped && heard.contains(&format!(">{form}</"))))
}

fn as_typed(cli: Cli, text: &str) -> String {
    cli.pane_profile().typing.as_ref().map_or_else(|| text.into(), |typing| (typing.defuse)(text))
}

fn outcome(reply: Option<String>, overtaken: bool, tracker: &Tracker) -> Result<String> {
    match (reply, tracker.state().filter(|_| !overtaken)) {
        (Some(reply), _) => Ok(reply),
        (None, Some(State::Error | State::Blocked)) => {
            Err(anyhow!("the turn failed: {}", tracker.detail().unwrap_or("the pane shows why")))
        }
        (None, Some(State::Done)) => Err(anyhow!("the turn ended without a reply")),
        (None, _) => Err(anyhow!("the turn was interrupted")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::cli::named;

    fn prompted(turn: &str, text: &str) -> Report {
        Report::Prompted { pid: 7, turn: turn.into(), text: text.into() }
    }

    fn replied(turn: &str, text: &str) -> Report {
        Report::Replied { pid: 7, turn: turn.into(), text: text.into() }
    }

    /// How "go on", typed into Codex, stands long after these reports and then the state `end`.
    fn ending(reports: &[Report], end: &str) -> String {
        let (now, mut tracker) = (Instant::now(), Tracker::default());
        let mut question = Question::new(named("codex").unwrap(), "go on", now).unwrap();
        let empty = || Some(Composer::Empty);
        tracker.status("state=idle");
        assert!(matches!(question.step(&tracker, empty, None, now), Step::Type(_)));
        tracker.status("state=working");
        reports.iter().for_each(|report| question.hear(report, &tracker, now));
        tracker.status(&format!("state={end}"));
        let step = match question.step(&tracker, empty, None, now) {
            Step::Wait(_) => question.step(&tracker, empty, None, now + PATIENCE),
            step => step,
        };
        match step {
            Step::Finish(result) => result.unwrap_or_else(|error| error.to_string()),
            step => format!("{step:?}"),
        }
    }

    #[test]
    fn the_reply_is_the_last_in_the_turn_that_took_this_very_prompt() {
        let reports = [
            prompted("1", "go on then"),
            replied("1", "theirs"),
            prompted("2", "go on"),
            replied("2", "first try"),
            replied("2", "ours"),
            prompted("3", "go on"),
            replied("3", "a queued prompt's"),
        ];
        assert!(ending(&reports[..2], "done").contains("did not confirm"));
        assert_eq!(ending(&reports[..4], "working"), "Wait(None)");
        assert_eq!(ending(&reports[..5], "done"), "ours");
        assert_eq!(ending(&reports, "working"), "ours");
    }

    #[test]
    fn from_a_host_the_hooks_may_come_after_the_end_of_the_turn() {
        let now = Instant::now();
        let mut tracker = Tracker::default();
        tracker.recognize("codex");
        tracker.status("state=idle");
        let mut question = Question::new(named("codex").unwrap(), "go on", now).unwrap();
        let empty = || Some(Composer::Empty);
        assert!(matches!(question.step(&tracker, empty, None, now), Step::Type(_)));
        tracker.status("state=working");
        tracker.status("state=done");
        for report in [prompted("1", "go on"), replied("1", "late")] {
            assert!(matches!(question.step(&tracker, empty, None, now), Step::Wait(Some(_))));
            question.hear(&report, &tracker, now);
        }
        let step = question.step(&tracker, empty, None, now);
        assert!(matches!(step, Step::Finish(Ok(reply)) if reply == "late"));
    }

    #[test]
    fn a_turn_without_a_reply_fails_with_its_cause() {
        let reports = [prompted("1", "go on"), prompted("2", "no"), replied("2", "theirs")];
        assert_eq!(ending(&reports, "done"), "the turn was interrupted");
        assert_eq!(ending(&reports[..1], "idle"), "the turn was interrupted");
        assert_eq!(ending(&reports[..1], "error:msg=NDI5"), "the turn failed: 429");
        assert_eq!(ending(&reports[..1], "blocked:kind=permission"), "Wait(None)");
    }

    #[test]
    fn claude_is_sent_nothing_while_its_hooks_are_silent() {
        let (now, mut tracker) = (Instant::now(), Tracker::default());
        tracker.status("state=idle");
        let mut question = Question::new(named("claude").unwrap(), "go on", now).unwrap();
        let mut step = |at| question.step(&tracker, || Some(Composer::Empty), None, at);
        assert!(matches!(step(now), Step::Wait(_)));
        assert!(matches!(step(now + PATIENCE), Step::Finish(Err(_))));
    }

    #[test]
    fn nothing_is_typed_before_the_users_last_key_can_be_seen() {
        let (now, mut tracker) = (Instant::now(), Tracker::default());
        tracker.status("state=idle");
        let mut question =
            Question::new(named("codex").unwrap(), "/a\r\n\x1b[201~\x03", now).unwrap();
        let shown = now + Duration::from_secs(1);
        let mut step = |at| question.step(&tracker, || Some(Composer::Empty), Some(shown), at);
        assert!(matches!(step(now), Step::Wait(until) if until == Some(shown)));
        assert!(matches!(step(shown), Step::Type(text) if text == " /a\n␛[201~␃ "));
    }
}
