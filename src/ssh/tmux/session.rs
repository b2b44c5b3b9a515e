//! One attachment to a pane's tmux: bytes and the time go in, commands and news come out.

use std::collections::VecDeque;
use std::fmt::Write;
use std::io;
use std::time::{Duration, Instant};

use super::ports::{self, Scans};
use super::wire::{self, Message, Wire};
use super::{Escapes, Facts, Sections, heading, keys, restore};
use crate::ssh::script;
use crate::term::{Rgb, Size};

/// Each end is heard at least this often.
const PING: Duration = Duration::from_secs(3);
/// As for a local pane: soon after it is used, and once more when it has gone quiet.
const INSPECT_SOON: Duration = Duration::from_millis(100);
const INSPECT_AGAIN: Duration = Duration::from_millis(600);
const SIGNALS_POLL: Duration = Duration::from_millis(20);
const SIGNALS_PATIENCE: Duration = Duration::from_secs(4);
/// A long history is passed on in pieces of this size.
const PIECE: usize = 32 << 10;
const KEYS_PER_BATCH: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub enum Heard {
    Output(Vec<u8>),
    /// The output so far has made the terminal a copy of tmux's.
    Restored,
    Facts(Facts),
    Exited(u8),
}

enum Phase {
    /// Output that comes before the capture is part of it.
    Capturing,
    /// The capture waits for what `signals.sh` has kept, and newer output waits behind it.
    Completing {
        capture: Sections,
        newer: Vec<u8>,
        poll_at: Option<Instant>,
        until: Instant,
    },
    Live,
}

pub struct Session {
    pub heard: VecDeque<Heard>,
    wire: Wire,
    pub(super) tag: String,
    phase: Phase,
    size: Size,
    has_proc: bool,
    sections: Sections,
    section: Option<String>,
    /// What has been put aside since the last answer that was complete, and how much may be.
    held: usize,
    max_held: usize,
    commands: String,
    keys: VecDeque<u8>,
    pings: u64,
    ping_at: Instant,
    inspect_at: Option<Instant>,
    inspecting: bool,
    last_used: Instant,
    facts: Option<Facts>,
    output_since_facts: bool,
    scans: Scans,
}

impl Session {
    pub fn new(size: Size, has_proc: bool, now: Instant) -> Self {
        let mut session = Self {
            heard: VecDeque::new(),
            wire: Wire::default(),
            tag: script::token(),
            phase: Phase::Capturing,
            size,
            has_proc,
            sections: Sections::default(),
            section: None,
            held: 0,
            max_held: wire::MAX_REPLY,
            commands: String::new(),
            keys: VecDeque::new(),
            pings: 0,
            ping_at: now,
            inspect_at: None,
            inspecting: false,
            last_used: now,
            facts: None,
            output_since_facts: false,
            scans: Scans::new(now),
        };
        session.commands += &Escapes::request(&session.tag);
        session.resize(size);
        session.capture();
        session
    }

    fn capture(&mut self) {
        self.phase = Phase::Capturing;
        self.commands += &restore::request(&self.tag, &script::token());
    }

    pub fn resize(&mut self, size: Size) {
        self.size = size;
        writeln!(self.commands, "resize-window -x {} -y {}", size.cols, size.rows).ok();
    }

    /// What tmux answers when a program asks for the colours.
    pub fn set_colors(&mut self, (foreground, background): (Rgb, Rgb)) {
        writeln!(self.commands, "set -g window-style 'fg={foreground},bg={background}'").ok();
    }

    pub fn clear_history(&mut self) {
        self.commands += "clear-history\n";
    }

    /// Keys that were meant for an earlier attachment are dropped.
    pub fn type_in(&mut self, keys: &[u8], now: Instant) {
        if matches!(self.phase, Phase::Live) {
            self.keys.extend(keys);
            self.used(now);
        }
    }

    pub fn untyped(&self) -> usize {
        self.keys.len()
    }

    /// The next bytes for tmux. A long paste comes a part at a time.
    pub fn take_commands(&mut self) -> Vec<u8> {
        let count = self.keys.len().min(KEYS_PER_BATCH);
        keys::write_commands(&self.keys.make_contiguous()[..count], &mut self.commands);
        self.keys.drain(..count);
        // On a slow link, a ping by the clock would wait behind the whole paste.
        if count == KEYS_PER_BATCH {
            self.ping();
        }
        std::mem::take(&mut self.commands).into_bytes()
    }

    fn ping(&mut self) {
        self.pings += 1;
        writeln!(self.commands, "set -g @heard {}{}", &self.tag[..4], self.pings).ok();
    }

    fn used(&mut self, now: Instant) {
        let soon = now + INSPECT_SOON;
        (self.last_used, self.inspect_at) = (now, Some(self.inspect_at.unwrap_or(soon).min(soon)));
    }

    pub fn deadline(&self) -> Instant {
        let other = match self.phase {
            Phase::Completing { poll_at, .. } => poll_at,
            Phase::Live if !self.inspecting => self.inspect_at,
            _ => None,
        };
        let scan = matches!(self.phase, Phase::Live).then(|| self.scans.deadline(self.last_used));
        [other, scan].into_iter().flatten().fold(self.ping_at, Instant::min)
    }

    pub fn tick(&mut self, now: Instant) {
        if self.ping_at <= now {
            self.ping_at = now + PING;
            self.ping();
        }
        if self.scans.take_reading(now) {
            self.inspect_at = Some(now);
        }
        if matches!(self.phase, Phase::Live) && self.scans.take_scan(self.last_used, now) {
            self.commands += ports::SCAN;
        }
        match &mut self.phase {
            Phase::Completing { poll_at, .. } if poll_at.is_some_and(|at| at <= now) => {
                *poll_at = None;
                let signals = heading(&self.tag, "signals", "#{@signals}");
                writeln!(self.commands, "{signals} ; {}", heading(&self.tag, "end", "signals"))
                    .ok();
            }
            Phase::Live if !self.inspecting && self.inspect_at.is_some_and(|at| at <= now) => {
                self.inspect_at = Some(self.last_used + INSPECT_AGAIN).filter(|at| *at > now);
                self.inspecting = true;
                let with_file = self.facts.as_ref().is_none_or(|facts| facts.agent_file.is_some());
                self.commands += &Facts::request(&self.tag, self.has_proc, with_file);
            }
            _ => {}
        }
    }

    pub fn receive(&mut self, bytes: &[u8], now: Instant) -> io::Result<()> {
        for message in self.wire.push(bytes)? {
            match (message, &mut self.phase) {
                (Message::Output(_), Phase::Capturing) => {}
                (Message::Output(bytes), Phase::Completing { newer, .. }) => {
                    self.held += bytes.len();
                    newer.extend(bytes);
                }
                (Message::Output(bytes), Phase::Live) => {
                    self.used(now);
                    self.output_since_facts = true;
                    match self.heard.back_mut() {
                        Some(Heard::Output(earlier)) => earlier.extend(bytes),
                        _ => self.heard.push_back(Heard::Output(bytes)),
                    }
                }
                (Message::Reply(lines), _) => {
                    lines.into_iter().for_each(|line| self.take_line(line, now))
                }
            }
        }
        if self.held > self.max_held { Err(wire::too_much()) } else { Ok(()) }
    }

    fn take_line(&mut self, line: Vec<u8>, now: Instant) {
        self.held += line.len() + size_of::<Vec<u8>>();
        let Some(heading) = line.strip_prefix(self.tag.as_bytes()) else {
            if let Some(lines) =
                self.section.as_ref().and_then(|name| self.sections.all.get_mut(name))
            {
                lines.push(line);
            }
            return;
        };
        let heading = String::from_utf8_lossy(heading.trim_ascii_start());
        let (name, value) = heading.split_once(' ').unwrap_or((&heading, ""));
        if name != "end" {
            self.sections.all.insert(name.into(), vec![value.into()]);
            self.section = Some(name.into());
            return;
        }
        let sections = Sections { all: std::mem::take(&mut self.sections.all), ..self.sections };
        match value {
            "escapes" => self.sections.escapes = Escapes::read(&sections),
            "capture" => self.take_capture(sections, now),
            "signals" => self.take_signals(&sections.text("signals"), now),
            _ => self.take_facts(&sections, now),
        }
        if !matches!(self.phase, Phase::Completing { .. }) {
            self.held = 0;
        }
    }

    fn take_capture(&mut self, capture: Sections, now: Instant) {
        let (is_first, until) = (capture.text("turn").is_empty(), now + SIGNALS_PATIENCE);
        self.phase = Phase::Completing { capture, newer: Vec::new(), poll_at: Some(now), until };
        if is_first {
            self.take_signals("", now);
        }
    }

    fn take_signals(&mut self, signals: &str, now: Instant) {
        let Phase::Completing { capture, newer, poll_at, until } = &mut self.phase else { return };
        if !signals.starts_with(&capture.text("turn")) && now < *until {
            *poll_at = Some(now + SIGNALS_POLL);
            return;
        }
        if !restore::has_size(capture, self.size) {
            self.resize(self.size);
            return self.capture();
        }
        let mut output = restore::script(capture, signals);
        output.append(newer);
        self.heard.extend(output.chunks(PIECE).map(|piece| Heard::Output(piece.into())));
        self.heard.push_back(Heard::Restored);
        self.commands += "wait-for -S attached\n";
        (self.phase, self.inspect_at, self.last_used) = (Phase::Live, Some(now), now);
    }

    fn take_facts(&mut self, sections: &Sections, now: Instant) {
        self.inspecting = false;
        let was_quiet = !std::mem::take(&mut self.output_since_facts);
        // The program has not begun yet.
        let Some(facts) = Facts::read(sections) else {
            self.inspect_at = Some(now + SIGNALS_POLL);
            return;
        };
        let exited_before = self.facts.as_ref().and_then(|facts| facts.status);
        match facts.status {
            // The last output may have been on its way the first time; a job that lives on may
            // never be quiet.
            Some(status) if was_quiet || exited_before.is_some() => {
                return self.heard.push_back(Heard::Exited(status));
            }
            Some(_) => self.inspect_at = Some(now + INSPECT_SOON),
            None => {}
        }
        if self.facts.as_ref() != Some(&facts) {
            self.used(now);
            self.heard.push_back(Heard::Facts(facts.clone()));
            self.facts = Some(facts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::{Host, Terminal};

    const SIZE: Size = Size { cols: 10, rows: 2 };

    fn reply(session: &mut Session, lines: &str) {
        let text = format!("%begin 1 2 1\n{}\n%end 1 2 1\n", lines.replace('@', &session.tag));
        session.receive(text.as_bytes(), Instant::now()).unwrap();
    }

    fn output(session: &mut Session, text: &str) {
        session.receive(format!("%output %0 {text}\n").as_bytes(), Instant::now()).unwrap();
    }

    fn shown(session: &mut Session) -> Terminal {
        let Some(Heard::Output(bytes)) = session.heard.pop_front() else { panic!("no output") };
        let mut terminal = Terminal::new(SIZE, 100);
        let bytes = [b"old\r\nold\r\nold", &bytes[..]].concat();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            rest = &rest[terminal.feed(rest, &Host::default())..];
        }
        terminal
    }

    #[test]
    fn output_around_a_capture_arrives_once_and_early_keys_never() {
        let mut session = Session::new(SIZE, true, Instant::now());
        output(&mut session, "two");
        session.type_in(b"x", Instant::now());
        let capture = "@ places 10 2 2 1 0 0 0 0 1 0 1\n@ turn b\n@ main \none\ntwo\nth\n\
                       @ unfinished \n\\033[\n@ end capture";
        reply(&mut session, capture);
        output(&mut session, "1mree");
        reply(&mut session, "@ signals a|[?1004h|\n@ end signals");
        assert!(session.heard.is_empty());
        reply(&mut session, "@ signals b|[?2004h|[>5u|\n@ end signals");

        let terminal = shown(&mut session);
        assert_eq!(terminal.full_text(), "one\ntwo\nthree\n");
        let modes = terminal.modes();
        assert_eq!((modes.bracketed_paste, modes.kitty, modes.focus), (true, 5, false));
        assert!(!String::from_utf8(session.take_commands()).unwrap().contains("send -H"));
    }

    #[test]
    fn a_pending_wrap_costs_no_character() {
        let mut session = Session::new(SIZE, true, Instant::now());
        let rows = "0123456789\n";
        reply(
            &mut session,
            &format!(
                "@ places 10 2 10 0 0 0 0 0 1\n@ main \n{rows}\n@ rows \n{rows}\n@ end capture"
            ),
        );
        let Some(Heard::Output(bytes)) = session.heard.front_mut() else { panic!("no output") };
        bytes.push(b'x');
        assert_eq!(shown(&mut session).screen_text(), "0123456789\nx\n");
    }

    #[test]
    fn an_answer_that_never_ends_is_refused() {
        let line = "x".repeat(99);
        for (start, more) in [
            ("@ main ", format!("%begin 1 2 1\n{line}\n%end 1 2 1\n")),
            ("@ places 10 2\n@ turn b\n@ end capture", format!("%output %0 {line}\n")),
        ] {
            let mut session =
                Session { max_held: 10_000, ..Session::new(SIZE, true, Instant::now()) };
            (0..1000).for_each(|_| reply(&mut session, "@ end facts"));
            reply(&mut session, start);
            let taken =
                (0..1000).take_while(|_| session.receive(more.as_bytes(), Instant::now()).is_ok());
            assert!((70..=101).contains(&taken.count()), "{start}");
        }
    }

    #[test]
    fn a_capture_of_another_size_is_taken_again() {
        let mut session = Session::new(Size { cols: 20, rows: 2 }, true, Instant::now());
        session.resize(SIZE);
        session.take_commands();
        reply(&mut session, "@ places 20 2\n@ end capture");
        assert!(session.heard.is_empty());
        assert!(String::from_utf8(session.take_commands()).unwrap().contains("capture-pane"));
    }
}
