//! Bytes between a pane's program and its terminal.

use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::pipe::Pipe;
use super::source::Source;
use super::{Event, Panes, answer, wake};
use crate::daemon::contain;
use crate::protocol::{ErrorKind, PaneId};
use crate::session::UserCommand;
use crate::ssh::pane::Event as RemoteEvent;
use crate::term::{self, MAX_PASTE, Modes};

/// A synchronized frame that is never ended is drawn after this long.
pub const FRAME_PATIENCE: Duration = Duration::from_millis(500);
/// Room for the largest paste, with its markers.
pub const MAX_UNREAD_INPUT: usize = MAX_PASTE + 4096;
/// Past this, a program that asks and never reads gets no more answers.
const MAX_UNREAD_REPLIES: usize = 64 << 10;
/// How long a turn goes on giving panes their share, so that a key never waits for all of them.
const OUTPUT_TIME: Duration = Duration::from_micros(300);

/// Every such query ends in this way.
fn asks_for_color(output: &[u8]) -> bool {
    output.windows(3).any(|end| matches!(end, b";?\x07" | b";?\x1b"))
}

impl Panes {
    /// Gives the panes that are ready a step each, from `resume_at` on and while there is time.
    /// Says whether anything happened; if not, the next pane to be ready wakes `sleeper`.
    pub fn step_ready(
        &mut self,
        resume_at: &mut PaneId,
        sleeper: &Waker,
        buffer: &mut [u8],
    ) -> bool {
        let began = Instant::now();
        let ready = self.links.ready.take(sleeper);
        let mut order = ready.range(*resume_at..).chain(ready.range(..*resume_at)).copied();
        let mut busy = false;
        for id in order.by_ref() {
            if self.step(id, buffer) {
                busy = true;
                if began.elapsed() > OUTPUT_TIME {
                    *resume_at = PaneId(id.0 + 1);
                    break;
                }
            }
        }
        self.links.ready.mark(order);
        busy
    }

    /// One bounded step of reading and writing; says whether anything happened.
    pub fn step(&mut self, id: PaneId, buffer: &mut [u8]) -> bool {
        let busy = self.poll(id, &mut Context::from_waker(&self.links.ready.waker(id)), buffer);
        // A pane stays ready until it waits on its waker, which one that is held for colours does not.
        if busy || self.links.get(id).is_some_and(|link| !link.unparsed.is_empty()) {
            self.links.ready.mark([id]);
        }
        busy
    }

    fn poll(&mut self, id: PaneId, cx: &mut Context<'_>, buffer: &mut [u8]) -> bool {
        let Some(link) = self.links.get_mut(id) else { return false };
        link.pipe.flush(cx);
        match &mut link.source {
            Source::Starting(_) => return false,
            Source::Local(pty) => {
                let flushed = pty.device.poll_flush(cx);
                if link.unparsed.is_empty() {
                    let Poll::Ready(length @ 1..) = pty.device.poll_read(cx, buffer) else {
                        return flushed;
                    };
                    link.unparsed.extend_from_slice(&buffer[..length]);
                }
                if self.outer.colors_due.is_some() && asks_for_color(&link.unparsed) {
                    return flushed;
                }
            }
            Source::Remote(_) if !link.unparsed.is_empty() => {}
            Source::Remote(remote) => match remote.poll_event(cx) {
                Some(RemoteEvent::Output(bytes)) => link.unparsed = bytes,
                Some(event) => {
                    self.take_remote_event(id, event);
                    return true;
                }
                None => return false,
            },
        }
        let mut unparsed = std::mem::take(&mut link.unparsed);
        unparsed.drain(..self.feed(id, &unparsed));
        if let Some(link) = self.links.get_mut(id) {
            link.unparsed = unparsed;
        }
        true
    }

    /// Parses all that an ended program left.
    pub(super) fn drain(&mut self, id: PaneId) {
        let Some(link) = self.links.get_mut(id) else { return };
        let mut bytes = std::mem::take(&mut link.unparsed);
        bytes.extend(link.source.pty().into_iter().flat_map(|pty| pty.last_output()));
        self.feed_all(id, &bytes);
    }

    pub(super) fn feed_all(&mut self, id: PaneId, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            bytes = &bytes[self.feed(id, bytes)..];
        }
    }

    /// Gives how many bytes were parsed.
    fn feed(&mut self, id: PaneId, bytes: &[u8]) -> usize {
        let Some(pane) = self.workbench.panes.get_mut(&id) else { return bytes.len() };
        let now = Instant::now();
        let modes = pane.terminal.modes();
        let parse = || pane.terminal.feed(bytes, &self.outer.host);
        let parsed = match contain(format_args!("reading pane {id}"), parse) {
            Ok(parsed) => parsed,
            Err(panic) => {
                self.fail(id, panic);
                return bytes.len();
            }
        };
        self.scrollback.touch(now);
        let quiet_seconds = self.session.config.quiet_seconds.into();
        let was_quiet = (now - pane.last_output).as_secs() >= quiet_seconds;
        pane.last_output = now;
        let replies = pane.terminal.take_replies();
        if let Some(link) = self.links.get_mut(id) {
            link.used(now);
            let expires = link.frame_expires.unwrap_or(now + FRAME_PATIENCE);
            link.frame_expires = pane.terminal.in_frame().then_some(expires);
            link.unread_replies = replies.len() + link.unread_replies.min(link.source.backlog());
            // On a host, tmux has answered already; a late answer would be taken for typing.
            if link.unread_replies <= MAX_UNREAD_REPLIES && !link.source.is_remote() {
                link.source.send(&replies);
            }
            if let Err(error) = link.pipe.send(&bytes[..parsed]) {
                self.session.report(error.context(format!("pane {id} is no longer piped")));
            }
            self.links.mark_timed(id);
        }
        let asks_terminal = |modes: Modes| (modes.mouse, modes.kitty, modes.app_keypad);
        if was_quiet || asks_terminal(modes) != asks_terminal(pane.terminal.modes()) {
            self.events.push(Event::Redraw(id));
        }
        for event in pane.terminal.take_events() {
            self.take_terminal_event(id, event);
        }
        parsed
    }

    fn take_terminal_event(&mut self, id: PaneId, event: term::Event) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        let notices = self.links.get_mut(id).map(|link| &mut link.notices);
        match event {
            term::Event::Bell => {
                self.events.extend(notices.is_some_and(|it| it.may_ring()).then_some(Event::Bell))
            }
            term::Event::Notification(text) => {
                // An agent's would repeat what we say of it.
                if pane.tracker.state().is_none() && notices.is_some_and(|it| it.may_notify()) {
                    self.events.push(Event::Notification(text));
                }
            }
            term::Event::Title => self.events.push(Event::Redraw(id)),
            term::Event::Clipboard(text) => self.events.push(Event::Copied(text)),
            // The system is asked instead: after `ssh`, this would name a directory elsewhere.
            term::Event::Directory(_) => {}
            term::Event::Shell(event) => self.take_shell_event(id, event),
            term::Event::Status(status) => {
                match self.links.get_mut(id) {
                    Some(link) => link.note_status(pane, &status),
                    None => pane.tracker.status(&status),
                }
                self.note_state(id);
            }
        }
    }

    /// Types keys or text from the user or a script, in the encoding that the program asked for.
    /// A sleeping agent is woken, and gets them once it is ready.
    pub fn type_into(&mut self, id: PaneId, encode: impl Fn(&Modes) -> Vec<u8>) -> Result<()> {
        if wake::hold(self, id, &encode)? { Ok(()) } else { self.type_now(id, encode) }
    }

    pub(super) fn type_now(
        &mut self,
        id: PaneId,
        encode: impl Fn(&Modes) -> Vec<u8>,
    ) -> Result<()> {
        let pane = self.workbench.pane_mut(id)?;
        let exited = || ErrorKind::Exited.error(format!("pane {id} has exited"));
        let link = self.links.get_mut(id).ok_or_else(exited)?;
        ensure!(!pane.is_disconnected(), "pane {id} is disconnected");
        let bytes = encode(&pane.terminal.modes());
        ensure!(
            link.source.backlog() + bytes.len() <= MAX_UNREAD_INPUT,
            "pane {id} is not reading its input"
        );
        link.source.send(&bytes);
        let now = Instant::now();
        link.used(now);
        link.typed_at = Some(now);
        link.last_input = Some(now);
        link.resting_since = Some(now);
        link.end_clues.typed(&bytes, now);
        self.links.mark_timed(id);
        self.links.ready.mark([id]);
        let before = pane.state();
        self.is_changed |= pane.offer.take().is_some();
        if pane.cut_short.take().is_some() {
            pane.move_on();
            self.is_changed = true;
        }
        pane.copied = None;
        pane.tracker.key_typed();
        let is_withdrawn = answer::may_answer(&bytes) && pane.tracker.details.leave_to_dialog();
        if is_withdrawn || pane.state() != before {
            self.note_state(id);
        }
        Ok(())
    }

    /// Sends reports that the program asked for, and can do without if it is not reading.
    pub fn send_to_program(&mut self, id: PaneId, encode: impl Fn(&Modes) -> Vec<u8>) {
        self.links.ready.mark([id]);
        if let Some((link, pane)) = self.links.pair(&mut self.workbench, id)
            && link.source.backlog() <= MAX_UNREAD_REPLIES
        {
            link.source.send(&encode(&pane.terminal.modes()));
        }
    }

    /// Stops copying a pane's output to a command. Says whether one was reading.
    pub fn close_pipe(&mut self, id: PaneId) -> bool {
        self.links.get_mut(id).is_some_and(|link| link.pipe.close())
    }

    /// Gives a copy of a pane's output to a command, which is called `name` if it fails.
    pub fn open_pipe(&mut self, id: PaneId, command: UserCommand, name: String) -> Result<()> {
        let link = self.links.get_mut(id).with_context(|| format!("pane {id} runs nothing"))?;
        link.pipe = Pipe::to(command, name)?;
        Ok(())
    }
}
