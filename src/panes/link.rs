//! A pane's connection to its running program.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

use super::Opener;
use super::attention::Attention;
use super::pipe::Pipe;
use super::relay::Relay;
use super::source::Source;
use crate::agent::environment::Feed;
use crate::agent::pane::Follower;
use crate::agent::shell::Secret;
use crate::protocol::report::State;
use crate::protocol::{PaneId, forms};
use crate::pty::env::Env;
use crate::pty::process;
use crate::term::ShellEvent;
use crate::workbench::{Launch, Pane};

/// No signal tells that a job began or a directory changed, so a pane is looked at this soon after
/// it is used, and once more when it has gone quiet. An idle pane costs nothing.
const INSPECT_SOON: Duration = Duration::from_millis(100);
const INSPECT_AGAIN: Duration = Duration::from_millis(600);
/// How long after a key the screen is trusted: if the pane has drawn since, and if it has not.
const ECHO_TIME: Duration = Duration::from_millis(500);
const SILENT_KEY_TIME: Duration = Duration::from_secs(2);
/// How long after a key a program's end is put down to it.
const PARTING: Duration = Duration::from_secs(10);
/// How long what ended by itself stays in the saved session, in case the server is next.
pub const GRACE: Duration = Duration::from_secs(2);
/// How long an agent that is told to end may take to do so.
const LEAVING_TIME: Duration = Duration::from_secs(5);
/// Between two notices, and between two bells, from one pane.
const NOTICE_GAP: Duration = Duration::from_secs(1);

pub struct Link {
    pub source: Source,
    /// Read, and not yet parsed.
    pub unparsed: Vec<u8>,
    /// Bytes of answers to its queries that it has not read.
    pub unread_replies: usize,
    pub frame_expires: Option<Instant>,
    pub inspect_at: Option<Instant>,
    pub last_used: Instant,
    /// When it was last typed into, unless its state has changed since.
    pub typed_at: Option<Instant>,
    pub last_input: Option<Instant>,
    /// Its last input, change of state or change of focus. Once sleep has been tried, whatever it
    /// does next.
    pub resting_since: Option<Instant>,
    pub sleep_at: Option<Instant>,
    /// When its agent, which is waking, gets the next of what was typed.
    pub wake_step_at: Option<Instant>,
    /// If its agent is still there then, it did not give its turn up because it was told to end.
    pub lives_on_at: Option<Instant>,
    pub end_clues: EndClues,
    /// Whether it was last told that it has the focus.
    pub focused: bool,
    pub noted_state: Option<State>,
    pub notices: Notices,
    pub(super) attention: Attention,
    pub pipe: Pipe,
    pub follower: Option<Follower>,
    /// For an agent on a host.
    pub(super) relay: Option<Relay>,
    /// The agent that last started in it, and in what environment.
    pub agent_env: Option<(String, Env)>,
    /// Held for its file, which the shell goes on using.
    pub secret: Option<Secret>,
    pub feed: Option<Feed>,
    /// An agent that was resumed in a shell's pane, and gives way to that shell.
    pub stands_in: bool,
    /// A script that waits for it to connect to its host.
    pub opener: Option<Opener>,
    /// Whoever waits for the exit status of a popup's program.
    pub status: Option<tokio::sync::oneshot::Sender<u8>>,
    /// A thread is reading its branch. No second one joins it, since the disk may hang.
    pub is_reading_branch: bool,
}

impl Link {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            unparsed: Vec::new(),
            unread_replies: 0,
            frame_expires: None,
            inspect_at: None,
            last_used: Instant::now(),
            typed_at: None,
            last_input: None,
            resting_since: None,
            sleep_at: None,
            wake_step_at: None,
            lives_on_at: None,
            end_clues: EndClues::default(),
            focused: false,
            noted_state: None,
            notices: Notices::default(),
            attention: Attention::default(),
            pipe: Pipe::default(),
            follower: None,
            relay: None,
            agent_env: None,
            secret: None,
            feed: None,
            stands_in: false,
            opener: None,
            status: None,
            is_reading_branch: false,
        }
    }

    pub fn used(&mut self, now: Instant) {
        self.last_used = now;
        self.resting_since.get_or_insert(now);
        self.inspect_at =
            Some(self.inspect_at.unwrap_or(now + INSPECT_SOON).min(now + INSPECT_SOON));
    }

    /// When the screen can be trusted to show all that was typed.
    pub fn keys_shown(&self, pane: &Pane) -> Option<Instant> {
        let at = self.last_input?;
        Some(at + if pane.last_output > at { ECHO_TIME } else { SILENT_KEY_TIME })
    }

    /// Whether it is time to look at the program.
    pub fn take_inspection(&mut self, now: Instant) -> bool {
        let is_due = self.inspect_at.take_if(|at| *at <= now).is_some();
        if is_due {
            self.inspect_at = Some(self.last_used + INSPECT_AGAIN).filter(|at| *at > now);
        }
        is_due
    }

    /// Whether its start has just become slow.
    pub fn take_slow_start(&mut self, now: Instant) -> bool {
        let Source::Starting(start) = &mut self.source else { return false };
        start.slow_at.take_if(|at| *at <= now).is_some()
    }

    /// Whoever brings it forward calls `Links::mark_timed`, or marks the panes as changed.
    pub fn deadline(&self) -> Option<Instant> {
        let slow_at = if let Source::Starting(start) = &self.source { start.slow_at } else { None };
        [self.inspect_at, self.frame_expires, self.notices.due, self.end_clues.forget_at, slow_at]
            .into_iter()
            .chain([self.sleep_at, self.wake_step_at, self.lives_on_at])
            .flatten()
            .min()
    }

    /// Tells a script that waits for the pane that it will not connect.
    pub fn refuse_opener(&mut self, id: PaneId) {
        if let Some(opener) = self.opener.take() {
            opener.send(Err(anyhow!("pane {id} was closed"))).ok();
        }
    }

    /// Notes what a shell is running, so that it can be offered again. Says whether that is news.
    pub fn note_command(&mut self, pane: &mut Pane, job: Option<u32>) -> bool {
        let command = match pane.terminal.running_command() {
            _ if pane.is_agent() || !pane.launch.is_shell() => None,
            Some(line) if job.is_some() || pane.shell_is_busy() => Some(line.to_owned()),
            _ => job.and_then(process::arguments).map(|words| Launch::Command(words).line()),
        };
        let command = command.filter(|line| !line.is_empty());
        let clues = &mut self.end_clues;
        if command.is_none() && pane.command.is_some() && !pane.is_agent() {
            let due = clues.forget_at.unwrap_or(Instant::now() + GRACE);
            clues.forget_at = Some(due).filter(|_| !clues.was_killed);
            return false;
        }
        clues.forget_at = None;
        std::mem::replace(&mut pane.command, command) != pane.command
    }

    /// Takes an OSC 7501 report.
    pub fn note_status(&mut self, pane: &mut Pane, status: &str) {
        let was_in_turn = pane.tracker.is_in_turn();
        pane.tracker.status(status);
        if was_in_turn && !pane.tracker.is_in_turn() {
            pane.has_given_up =
                pane.tracker.state() == Some(State::Idle) && !self.end_clues.is_asked_for();
            self.lives_on_at = pane.has_given_up.then(|| Instant::now() + LEAVING_TIME);
        }
    }

    /// An agent in a shell's pane has gone. Unless it was told to, it is resumed by the next start.
    pub fn note_agent_gone(&self, pane: &mut Pane) {
        // Its process and its job may be seen to end apart; the second time nothing is known of it.
        if let Some(conversation) = pane.conversation() {
            pane.cut_short = Some(conversation).filter(|_| !self.end_clues.is_asked_for());
            match pane.cut_short.as_mut().map(|it| std::mem::take(&mut it.in_turn)) {
                Some(true) => pane.interrupt(),
                Some(false) => {}
                None => pane.move_on(),
            }
        }
    }
}

/// Keeps a pane's notices and bells apart in time.
#[derive(Default)]
pub struct Notices {
    last_notice: Option<Instant>,
    last_bell: Option<Instant>,
    /// A notice that came too soon is made then, if it is still true.
    pub due: Option<Instant>,
}

impl Notices {
    pub fn may_notify(&mut self) -> bool {
        take_turn(&mut self.last_notice)
    }

    pub fn may_ring(&mut self) -> bool {
        take_turn(&mut self.last_bell)
    }

    pub fn put_off(&mut self) {
        self.due = self.last_notice.map(|last| last + NOTICE_GAP);
    }
}

/// Whether the gap has passed since `last`, which then becomes now.
fn take_turn(last: &mut Option<Instant>) -> bool {
    let has_passed = last.is_none_or(|last| last.elapsed() >= NOTICE_GAP);
    if has_passed {
        *last = Some(Instant::now());
    }
    has_passed
}

/// What is known of why a pane's program might end.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EndClues {
    /// The last input, unless the program has since done something else with it.
    #[serde(with = "forms::optional_age")]
    typed_at: Option<Instant>,
    was_enter: bool,
    /// The shell's last command died of a signal such as a shutdown sends, and no key has followed.
    was_killed: bool,
    /// When the pane's foreground command, which has ended, is forgotten.
    #[serde(skip)]
    pub forget_at: Option<Instant>,
}

impl EndClues {
    pub fn typed(&mut self, bytes: &[u8], now: Instant) {
        // A key's release may have no bytes.
        if let Some(last) = bytes.last() {
            self.typed_at = Some(now);
            self.was_enter = *last == b'\r';
            self.was_killed = false;
        }
    }

    /// The program has taken the last line for work to do, or has prompted for the next.
    pub fn answered(&mut self) {
        self.typed_at.take_if(|_| self.was_enter);
    }

    pub fn note(&mut self, event: &ShellEvent) {
        match event {
            ShellEvent::Prompt => self.answered(),
            // Typed ahead, the line may be older than its prompt.
            ShellEvent::Started { .. } => self.typed(b"\r", Instant::now()),
            ShellEvent::Finished { status, .. } => self.was_killed = tells_of_shutdown(*status),
        }
    }

    /// A host reports a death by a signal as a status.
    pub fn looks_killed(&self, status: i32) -> bool {
        tells_of_shutdown(status) && !self.is_asked_for()
    }

    pub fn is_asked_for(&self) -> bool {
        self.typed_at.is_some_and(|at| at.elapsed() < PARTING)
    }
}

fn tells_of_shutdown(shell_status: i32) -> bool {
    matches!(shell_status.saturating_sub(128), libc::SIGHUP | libc::SIGTERM | libc::SIGKILL)
}
