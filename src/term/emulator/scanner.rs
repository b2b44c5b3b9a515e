//! Splits a program's output into text, operating system commands and other sequences.
//!
//! `vte` parses the other sequences. Text and plain changes of style go around it, for speed, and
//! so do the commands, which it would hold without limit and cut at sixteen semicolons.

use std::{mem, str};

use alacritty_terminal::vte::{Params, Parser, Perform};

use super::Emulator;
use crate::term::Host;

/// The work allowed in one call, in the rough nanoseconds that the screen counts.
const BUDGET: usize = 200_000;
/// The most text taken between two looks at the budget.
const MAX_RUN: usize = 512;
/// A longer command is dropped. This is room for 3 MiB of clipboard.
const MAX_COMMAND: usize = 4 << 20;

/// More of a sequence than this has no meaning here.
const MAX_BEGUN: usize = 4096;

const BEL: u8 = 0x07;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
const ESC: u8 = 0x1b;

#[derive(Default)]
pub struct Scanner {
    state: State,
    parser: Parser,
    /// The command, or the start of the character, that is being read.
    held: Vec<u8>,
    /// What `vte` has been given of the sequence that it is in, since it does not tell.
    begun: Vec<u8>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Text,
    Character,
    Escape,
    Sequence,
    Command,
}

impl Scanner {
    pub fn feed(&mut self, emulator: &mut Emulator, host: &Host, bytes: &[u8]) -> usize {
        emulator.screen.work = 0;
        emulator.pause = false;
        let mut at = 0;
        while at < bytes.len() && (at == 0 || emulator.screen.work < BUDGET && !emulator.pause) {
            let rest = &bytes[at..bytes.len().min(at + MAX_RUN)];
            let consumed = match self.state {
                State::Text => self.text(emulator, host, rest),
                State::Character => self.character(emulator, rest[0]),
                State::Escape | State::Sequence => self.sequence(emulator, host, rest),
                State::Command => self.command(emulator, host, rest),
            };
            if matches!(self.state, State::Escape | State::Sequence) {
                self.note_begun(&rest[..consumed]);
            }
            emulator.screen.work += 5 + consumed;
            at += consumed;
        }
        at
    }

    /// The bytes that bring a new scanner to where this one is.
    pub fn unfinished(&self) -> Vec<u8> {
        match self.state {
            State::Text => Vec::new(),
            State::Character => self.held.clone(),
            State::Escape | State::Sequence => self.begun.clone(),
            State::Command => [b"\x1b]", &self.held[..]].concat(),
        }
    }

    #[cold]
    fn note_begun(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                ESC => self.begun = vec![ESC],
                // A control inside a sequence has been carried out already.
                b' '.. if self.begun.len() < MAX_BEGUN => self.begun.push(byte),
                _ => {}
            }
        }
    }

    fn text(&mut self, emulator: &mut Emulator, host: &Host, bytes: &[u8]) -> usize {
        match bytes[0] {
            b' '..=b'~' => {
                let run = prefix(bytes, |byte| matches!(byte, b' '..=b'~'));
                emulator.screen.print_ascii(run);
                run.len()
            }
            ESC => match plain_style(bytes) {
                Some((params, count, length)) => {
                    emulator.change_style(params[..count].chunks(1));
                    emulator.screen.work += 20;
                    length
                }
                None => self.sequence(emulator, host, bytes),
            },
            control @ 0..0x80 => {
                emulator.control(control);
                1
            }
            lead => {
                let run = prefix(&bytes[..bytes.len().min(96)], |byte| !byte.is_ascii());
                let text = run.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                if text.is_empty() {
                    return self.character(emulator, lead);
                }
                emulator.screen.print_text(text);
                text.len()
            }
        }
    }

    /// Takes one byte of a character that is split between reads, or is not valid.
    fn character(&mut self, emulator: &mut Emulator, byte: u8) -> usize {
        self.held.push(byte);
        self.state = State::Character;
        let (c, consumed) = match str::from_utf8(&self.held) {
            Ok(text) => (text.chars().next(), 1),
            Err(error) if error.error_len().is_none() => return 1,
            // A byte that breaks a character off starts something else.
            Err(_) => (None, usize::from(self.held.len() == 1)),
        };
        emulator.screen.print(c.unwrap_or(char::REPLACEMENT_CHARACTER));
        self.held.clear();
        self.state = State::Text;
        consumed
    }

    /// Gives `vte` one byte at a time, up to the end of its sequence.
    fn sequence(&mut self, emulator: &mut Emulator, host: &Host, bytes: &[u8]) -> usize {
        let mut dispatch = Dispatch { emulator, host, done: false };
        for (at, &byte) in bytes.iter().enumerate() {
            self.state = match (self.state, byte) {
                (State::Escape, b']') => {
                    self.state = State::Command;
                    return at + 1;
                }
                // Controls may come between an escape and the byte that says what it starts.
                (_, ESC) | (State::Escape, ..b' ' | 0x7f..) => State::Escape,
                _ => State::Sequence,
            };
            let consumed = self.parser.advance_until_terminated(&mut dispatch, &[byte]);
            if dispatch.done {
                self.state = State::Text;
                dispatch.emulator.screen.work += 20 + 4 * at;
                return at + consumed;
            }
            if dispatch.emulator.screen.work >= BUDGET {
                return at + 1;
            }
        }
        bytes.len()
    }

    fn command(&mut self, emulator: &mut Emulator, host: &Host, bytes: &[u8]) -> usize {
        let run = prefix(bytes, |byte| !matches!(byte, BEL | CAN | SUB | ESC));
        if self.held.len() <= MAX_COMMAND {
            self.held.extend(run);
        }
        let Some(&end) = bytes.get(run.len()) else { return run.len() };
        let command = mem::take(&mut self.held);
        if command.len() <= MAX_COMMAND && matches!(end, BEL | ESC) {
            emulator.screen.work += 100 + 4 * command.len();
            emulator.command(&command, if end == BEL { "\x07" } else { "\x1b\\" }, host);
        }
        // `vte` saw only the escape that began the command, so it is ready for another sequence.
        self.state = if end == ESC { State::Escape } else { State::Text };
        run.len() + 1
    }
}

/// The parameters, their count and the length of a whole SGR sequence at the start of `bytes`, if
/// it has only a few numbers between semicolons, as nearly all have.
fn plain_style(bytes: &[u8]) -> Option<([u16; 8], usize, usize)> {
    let (mut params, mut last) = ([0u16; 8], 0);
    for (at, &byte) in bytes.strip_prefix(b"\x1b[")?.iter().enumerate() {
        let param = params.get_mut(last)?;
        match byte {
            b'0'..=b'9' => *param = param.checked_mul(10)?.checked_add((byte - b'0').into())?,
            b';' => last += 1,
            b'm' => return Some((params, last + 1, at + 3)),
            _ => return None,
        }
    }
    None
}

#[inline]
fn prefix(bytes: &[u8], keep: impl Fn(u8) -> bool) -> &[u8] {
    &bytes[..bytes.iter().position(|&byte| !keep(byte)).unwrap_or(bytes.len())]
}

struct Dispatch<'a> {
    emulator: &'a mut Emulator,
    host: &'a Host,
    /// Whether `vte` is known to be between sequences.
    done: bool,
}

impl Perform for Dispatch<'_> {
    /// Reached after a malformed sequence, whose end `vte` does not report.
    fn print(&mut self, c: char) {
        self.emulator.screen.print(c);
        self.done = true;
    }

    fn execute(&mut self, byte: u8) {
        self.emulator.control(byte);
        self.done = matches!(byte, CAN | SUB);
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], overflowed: bool, action: u8) {
        if !overflowed {
            self.emulator.escape(intermediates, action);
        }
        self.done = true;
    }

    fn csi_dispatch(&mut self, params: &Params, marks: &[u8], overflowed: bool, action: char) {
        if !overflowed {
            self.emulator.control_sequence(params, marks, action, self.host);
        }
        self.done = true;
    }

    fn hook(&mut self, _: &Params, intermediates: &[u8], _: bool, action: char) {
        self.emulator.begin_request(intermediates, action);
    }

    fn put(&mut self, byte: u8) {
        self.emulator.extend_request(byte);
    }

    fn unhook(&mut self) {
        self.emulator.answer_request();
    }

    fn terminated(&self) -> bool {
        self.done
    }
}
