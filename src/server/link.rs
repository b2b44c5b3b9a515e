//! A pane's connection to its running program.

use std::time::{Duration, Instant};

use super::restore::Farewell;
use super::source::Source;
use crate::agent::environment::Feed;
use crate::agent::pane::Follower;
use crate::agent::shell::Secret;
use crate::protocol::report::State;
use crate::pty::env::Env;

/// No signal tells that a job began or a directory changed, so a pane is looked at this soon after
/// it is used, and once more when it has gone quiet. An idle pane costs nothing.
const INSPECT_SOON: Duration = Duration::from_millis(100);
const INSPECT_AGAIN: Duration = Duration::from_millis(600);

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
    pub farewell: Farewell,
    /// Whether it was last told that it has the focus.
    pub focused: bool,
    pub noted_state: Option<State>,
    pub notice: super::notify::Pacing,
    pub pipe: super::pipe::Pipe,
    pub follower: Option<Follower>,
    /// The agent that last started in it, and in what environment.
    pub agent_env: Option<(String, Env)>,
    /// Held for its file, which the shell goes on using.
    pub secret: Option<Secret>,
    pub feed: Option<Feed>,
    /// An agent that was resumed in a shell's pane, and gives way to that shell.
    pub stands_in: bool,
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
            farewell: Farewell::default(),
            focused: false,
            noted_state: None,
            notice: Default::default(),
            pipe: Default::default(),
            follower: None,
            agent_env: None,
            secret: None,
            feed: None,
            stands_in: false,
        }
    }

    pub fn used(&mut self, now: Instant) {
        self.last_used = now;
        self.inspect_at =
            Some(self.inspect_at.unwrap_or(now + INSPECT_SOON).min(now + INSPECT_SOON));
    }

    /// Whether it is time to look at the program.
    pub fn take_inspection(&mut self, now: Instant) -> bool {
        let is_due = self.inspect_at.take_if(|at| *at <= now).is_some();
        if is_due {
            self.inspect_at = Some(self.last_used + INSPECT_AGAIN).filter(|at| *at > now);
        }
        is_due
    }

    /// Whoever brings it forward adds the pane to `Server::timed`, or sets `Server::changed`.
    pub fn deadline(&self) -> Option<Instant> {
        [self.inspect_at, self.frame_expires, self.notice.due, self.farewell.forget_at]
            .into_iter()
            .flatten()
            .min()
    }
}
