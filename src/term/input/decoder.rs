//! Finds where each key, report and paste from the user's terminal begins and ends.
//!
//! crossterm, termina and terminput decode for an application, and their key events have no room
//! for what a multiplexer must pass on: kitty's base-layout key and associated text.

use std::time::Duration;
use std::{mem, str};

use super::{ESC, Input, KeyCode, KeyEvent, Mods, MouseEvent, PASTE_END, PASTE_START, sequence};

/// The largest paste that is delivered.
pub const MAX_PASTE: usize = 64 << 20;
/// Nothing that is understood is this long, so no more of a sequence is kept.
const MAX_SEQUENCE: usize = 1024;
/// The wait for the rest of a sequence, which a slow link may have split.
const SEQUENCE_PATIENCE: Duration = Duration::from_millis(500);
const PASTE_PATIENCE: Duration = Duration::from_secs(2);

/// Turns the bytes from the user's terminal into [`Input`], however they are split.
#[derive(Debug, Clone, Default)]
pub struct Decoder {
    held: Vec<u8>,
    paste: Option<Paste>,
    /// The last input was an Esc given up on, which may yet prove to have begun a sequence.
    after_timeout: bool,
}

#[derive(Debug, Clone, Default)]
struct Paste {
    text: Vec<u8>,
    too_large: bool,
}

/// What some bytes begin with. `None` in its place means that more are needed.
struct Token {
    length: usize,
    /// Nothing, for a reply that nobody needs.
    input: Option<Input>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Input> {
        self.held.extend(bytes);
        self.decode(false)
    }

    /// How long to wait for more bytes before calling [`Self::expire`], if any are held.
    pub fn patience(&self, escape_time: Duration) -> Option<Duration> {
        match self.held[..] {
            _ if self.paste.is_some() => Some(PASTE_PATIENCE),
            [] => None,
            [ESC] | [ESC, ESC] | [b'['] => Some(escape_time),
            _ => Some(SEQUENCE_PATIENCE.max(escape_time)),
        }
    }

    /// Takes what is held for all that there is.
    pub fn expire(&mut self) -> Vec<Input> {
        if self.held.is_empty() && self.paste.is_none() {
            return Vec::new();
        }
        let lone_escape = self.paste.is_none() && self.held.ends_with(&[ESC]);
        let inputs = self.decode(true);
        self.after_timeout = lone_escape;
        inputs
    }

    fn decode(&mut self, last: bool) -> Vec<Input> {
        let mut inputs = Vec::new();
        if self.after_timeout {
            match lost_its_escape(&self.held) {
                None if !last => return inputs,
                Some(true) => self.held.insert(0, ESC),
                _ => {}
            }
            self.after_timeout = false;
        }
        let held = mem::take(&mut self.held);
        let mut rest = &held[..];
        loop {
            if let Some(mut paste) = self.paste.take() {
                let ended = paste.take_from(&mut rest, last);
                if !ended {
                    self.paste = Some(paste);
                    break;
                }
                let Paste { text, too_large } = paste;
                inputs.push(if too_large { Input::PasteTooLarge } else { Input::Paste(text) });
            } else if let Some(text) = rest.strip_prefix(PASTE_START) {
                self.paste = Some(Paste::default());
                rest = text;
            } else if let Some(Token { length, input }) = token(rest, last) {
                inputs.extend(input);
                rest = &rest[length..];
            } else {
                break;
            }
        }
        self.held = match rest {
            // The last byte may be the start of the terminator.
            [.., last] if rest.len() > MAX_SEQUENCE => [&rest[..MAX_SEQUENCE], &[*last]].concat(),
            _ => rest.to_vec(),
        };
        inputs
    }
}

impl Paste {
    /// Takes the text from the front of `bytes`, and says whether the paste is over.
    fn take_from(&mut self, bytes: &mut &[u8], last: bool) -> bool {
        let end = bytes.windows(PASTE_END.len()).position(|w| w[0] == ESC && w == PASTE_END);
        let length = match end {
            Some(end) => end,
            None if last => bytes.len(),
            None => bytes.len().saturating_sub(PASTE_END.len() - 1),
        };
        self.too_large |= self.text.len() + length > MAX_PASTE;
        if self.too_large {
            self.text = Vec::new();
        } else {
            self.text.extend(&bytes[..length]);
        }
        *bytes = &bytes[end.map_or(length, |end| end + PASTE_END.len())..];
        end.is_some() || last
    }
}

/// Whether `bytes` are a paste or a mouse report but for the escape. `None` if it is too early.
fn lost_its_escape(bytes: &[u8]) -> Option<bool> {
    let paste = &PASTE_START[1..];
    if let Some(report) = bytes.strip_prefix(b"[<") {
        let mut body = report.iter().take(MAX_SEQUENCE);
        return match body.position(|byte| !matches!(byte, b'0'..=b'9' | b';')) {
            Some(end) => Some(end >= "0;1;1".len() && matches!(report[end], b'M' | b'm')),
            None => (report.len() >= MAX_SEQUENCE).then_some(false),
        };
    }
    (bytes.len() >= paste.len() || !paste.starts_with(bytes)).then(|| bytes.starts_with(paste))
}

fn key(length: usize, event: KeyEvent) -> Option<Token> {
    Some(Token { length, input: Some(Input::Key(event)) })
}

/// With `last`, no more bytes are coming, and only no bytes at all give `None`.
fn token(bytes: &[u8], last: bool) -> Option<Token> {
    let escape = || key(1, sequence::character('\x1b'));
    match *bytes {
        [] => None,
        [ESC] | [ESC, ESC] => escape().filter(|_| last),
        // Some terminals send Alt as an escape before a cursor or function key.
        [ESC, ESC, b'[' | b'O', ..] => match token(&bytes[1..], last)? {
            Token { length, input: Some(Input::Key(event)) }
                if length > 2 && bytes[length] != b'u' && !bytes[..length].contains(&b';') =>
            {
                key(length + 1, with_alt(event))
            }
            _ => escape(),
        },
        [ESC, ESC, ..] => escape(),
        [ESC, introducer, ..] => {
            let sequence = match introducer {
                b'[' => control_sequence(bytes, last)?,
                b'O' => single_shift(bytes, last)?,
                b']' | b'P' | b'_' => string(bytes, last)?,
                _ => None,
            };
            sequence.or_else(|| {
                let (length, event) = character(&bytes[1..], last)?;
                key(length + 1, with_alt(event))
            })
        }
        _ => character(bytes, last).and_then(|(length, event)| key(length, event)),
    }
}

fn with_alt(event: KeyEvent) -> KeyEvent {
    KeyEvent { mods: event.mods | Mods::ALT, escaped: true, ..event }
}

fn character(bytes: &[u8], last: bool) -> Option<(usize, KeyEvent)> {
    let start = &bytes[..bytes.len().min(4)];
    match start.utf8_chunks().next()?.valid().chars().next() {
        Some(c) => Some((c.len_utf8(), sequence::character(c))),
        None if !last && str::from_utf8(start).is_err_and(|e| e.error_len().is_none()) => None,
        None => Some((1, KeyEvent::new(KeyCode::Byte(bytes[0]), Mods::empty()))),
    }
}

/// `None` if more bytes are needed, and `Some(None)` if the bytes are no sequence after all but
/// Alt and a key, with whatever was typed next.
type Attempt = Option<Option<Token>>;

/// The bytes after the introducer that `belongs` accepts.
fn body(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    &bytes[2..2 + bytes[2..].iter().take_while(|&&byte| belongs(byte)).count()]
}

fn as_text(body: &[u8]) -> Option<&str> {
    str::from_utf8(body).ok().filter(|_| body.len() < MAX_SEQUENCE / 2)
}

fn control_sequence(bytes: &[u8], last: bool) -> Attempt {
    match bytes[2..] {
        [b'M', code, col, row, ..] => {
            let [code, col, row] = [code, col, row].map(|b| u32::from(b.saturating_sub(32)));
            let input = MouseEvent::decode(code, col, row, false).map(Input::Mouse);
            return Some(Some(Token { length: 6, input }));
        }
        // The Linux console's F1 to F5.
        [b'[', letter @ b'A'..=b'E', ..] => {
            return Some(key(4, KeyEvent::new(KeyCode::F(letter - b'A' + 1), Mods::empty())));
        }
        [b'M', ..] | [b'['] => return last.then_some(None),
        _ => {}
    }
    // rxvt ends a key with `$`, which anywhere else is followed by more.
    let number = body(bytes, |byte| byte.is_ascii_digit());
    let rxvt = !number.is_empty() && bytes.get(2 + number.len()) == Some(&b'$');
    let body = if rxvt { number } else { body(bytes, |byte| matches!(byte, b' '..=b'?')) };
    let length = 2 + body.len();
    match bytes.get(length) {
        Some(&end @ (b'$' | b'@'..=b'~')) => {
            let input = as_text(body).and_then(|body| sequence::csi(body, end));
            let is_sequence = input.is_some() || !body.is_empty();
            Some(is_sequence.then_some(Token { length: length + 1, input }))
        }
        None if !last => None,
        // A report that was cut short must not be typed into a pane.
        _ => Some((body.len() > 1).then_some(Token { length, input: None })),
    }
}

fn single_shift(bytes: &[u8], last: bool) -> Attempt {
    let body = body(&bytes[..bytes.len().min(6)], |byte| matches!(byte, b'0'..=b'9' | b';'));
    let Some(&end) = bytes.get(2 + body.len()) else { return last.then_some(None) };
    let event = as_text(body).and_then(|body| sequence::ss3(body, end));
    Some(event.and_then(|event| key(body.len() + 3, event)))
}

/// An OSC, DCS or APC. Its first bytes tell a reply from Alt with `]`, `P` or `_`.
fn string(bytes: &[u8], last: bool) -> Attempt {
    let digits = body(&bytes[..bytes.len().min(8)], |byte| byte.is_ascii_digit()).len();
    let openings: &[&[u8]] = match (bytes[1], digits) {
        (b']', 1..) => &[b";"],
        (b'P', 0) => &[b">|", b"!|"],
        (b'P', _) => &[b"$r", b"+r", b"!~"],
        (b'_', 0) => &[b"Gi="],
        _ => &[],
    };
    let rest = &bytes[2 + digits..];
    if !openings.iter().any(|opening| rest.starts_with(opening)) {
        let may_open = rest.is_empty() || openings.iter().any(|opening| opening.starts_with(rest));
        return (last || !may_open).then_some(None);
    }
    let body = body(bytes, |byte| !byte.is_ascii_control());
    let length = 2 + body.len();
    let terminator = match bytes[length..] {
        [0x07, ..] => 1,
        [ESC, b'\\', ..] => 2,
        [] | [ESC] if !last => return None,
        // Any other control is a key, and ends a reply that was cut short.
        _ => return Some(Some(Token { length, input: None })),
    };
    let reply = as_text(body).filter(|_| bytes[1] == b']').and_then(sequence::osc);
    Some(Some(Token { length: length + terminator, input: reply.map(Input::Reply) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paste_over_the_limit_is_refused_whole() {
        let push = |bytes: &[u8]| {
            let paste = Some(Paste { text: vec![0; MAX_PASTE - 1], too_large: false });
            Decoder { paste, ..Decoder::default() }.push(bytes)
        };
        assert!(
            matches!(&push(b"1\x1b[201~")[..], [Input::Paste(text)] if text.len() == MAX_PASTE)
        );
        assert!(push(b"12\x1b[201~\x1b[I") == [Input::PasteTooLarge, Input::Focus(true)]);
    }
}
