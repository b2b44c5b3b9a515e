//! What a complete sequence from the user's terminal means.

use super::event::{APPLICATION_KEYPAD, Action, F13, FIRST_KEYPAD_KEY, KEYPAD_BEGIN};
use super::key::LAST_FUNCTION_KEY;
use super::{Input, Key, KeyCode, KeyEvent, Mods, MouseEvent, Reply};
use crate::term::Rgb;

/// The keys that are a letter after CSI or SS3.
pub const LETTER_KEYS: [(u8, KeyCode); 11] = [
    (b'A', KeyCode::Up),
    (b'B', KeyCode::Down),
    (b'C', KeyCode::Right),
    (b'D', KeyCode::Left),
    (b'E', KeyCode::Functional(KEYPAD_BEGIN)),
    (b'F', KeyCode::End),
    (b'H', KeyCode::Home),
    (b'P', KeyCode::F(1)),
    (b'Q', KeyCode::F(2)),
    (b'R', KeyCode::F(3)),
    (b'S', KeyCode::F(4)),
];

/// The keys that are `CSI number ~`. Those that are also letters come so from rxvt and Linux.
pub const TILDE_KEYS: [(u32, KeyCode); 29] = [
    (1, KeyCode::Home),
    (2, KeyCode::Insert),
    (3, KeyCode::Delete),
    (4, KeyCode::End),
    (5, KeyCode::PageUp),
    (6, KeyCode::PageDown),
    (7, KeyCode::Home),
    (8, KeyCode::End),
    (11, KeyCode::F(1)),
    (12, KeyCode::F(2)),
    (13, KeyCode::F(3)),
    (14, KeyCode::F(4)),
    (15, KeyCode::F(5)),
    (17, KeyCode::F(6)),
    (18, KeyCode::F(7)),
    (19, KeyCode::F(8)),
    (20, KeyCode::F(9)),
    (21, KeyCode::F(10)),
    (23, KeyCode::F(11)),
    (24, KeyCode::F(12)),
    (25, KeyCode::F(13)),
    (26, KeyCode::F(14)),
    (28, KeyCode::F(15)),
    (29, KeyCode::F(16)),
    (31, KeyCode::F(17)),
    (32, KeyCode::F(18)),
    (33, KeyCode::F(19)),
    (34, KeyCode::F(20)),
    (KEYPAD_BEGIN, KeyCode::Functional(KEYPAD_BEGIN)),
];

/// The key that types this character, or this control character, on its own.
pub fn character(c: char) -> KeyEvent {
    let (code, mods) = match c {
        '\r' => (KeyCode::Enter, Mods::empty()),
        '\t' => (KeyCode::Tab, Mods::empty()),
        '\x1b' => (KeyCode::Esc, Mods::empty()),
        '\x7f' => (KeyCode::Backspace, Mods::empty()),
        '\0' => (KeyCode::Char(' '), Mods::CTRL),
        '\x01'..='\x1f' => {
            (KeyCode::Char(char::from(c as u8 + b'@').to_ascii_lowercase()), Mods::CTRL)
        }
        _ => (KeyCode::Char(c), Mods::empty()),
    };
    Key::new(code, mods).into()
}

/// The parameters of a sequence: fields between semicolons, each of parts between colons.
struct Params<'a>(&'a str);

impl Params<'_> {
    fn parts(&self, field: usize) -> impl Iterator<Item = Option<u32>> {
        self.0.split(';').nth(field).unwrap_or("").split(':').map(|part| part.parse().ok())
    }

    fn get(&self, field: usize, part: usize) -> Option<u32> {
        self.parts(field).nth(part)?
    }

    fn mods(&self, field: usize) -> Mods {
        Mods::from_bits_retain(self.get(field, 0).unwrap_or(1).saturating_sub(1) as u8)
    }

    /// `code` with the modifiers and action of the second field.
    fn event(&self, code: KeyCode) -> KeyEvent {
        let action = match self.get(1, 1) {
            Some(2) => Action::Repeat,
            Some(3) => Action::Release,
            _ => Action::Press,
        };
        KeyEvent { action, ..KeyEvent::new(code, self.mods(1)) }
    }
}

fn lookup<T: PartialEq>(table: &[(T, KeyCode)], wanted: T) -> Option<KeyCode> {
    table.iter().find(|(entry, _)| *entry == wanted).map(|(_, code)| *code)
}

/// `CSI body end`.
pub fn csi(body: &str, end: u8) -> Option<Input> {
    let marker = body.chars().next().filter(|first| ('<'..='?').contains(first));
    let params = Params(&body[usize::from(marker.is_some())..]);
    let number = |field| params.get(field, 0);
    let reply = match (marker, end) {
        (Some('<'), b'M' | b'm') => {
            let event = MouseEvent::decode(number(0)?, number(1)?, number(2)?, end == b'm');
            return event.map(Input::Mouse);
        }
        (Some('?'), b'c') => Reply::Attributes,
        (Some('?'), b'u') => Reply::Kitty(number(0)?.try_into().ok()?),
        (Some('?'), b'n') if number(0)? == 997 => Reply::SchemeChanged,
        (None, b't') if number(0)? == 6 => {
            Reply::CellPixels(number(2)?.try_into().ok()?, number(1)?.try_into().ok()?)
        }
        (None, b'I' | b'O') if body.is_empty() => return Some(Input::Focus(end == b'I')),
        (None, _) => return csi_key(&params, end).map(Input::Key),
        _ => return None,
    };
    Some(Input::Reply(reply))
}

fn csi_key(params: &Params, end: u8) -> Option<KeyEvent> {
    let tilde = || lookup(&TILDE_KEYS, params.get(0, 0)?);
    let with = |code, mods| {
        let event = params.event(code);
        Some(KeyEvent { mods: event.mods | mods, ..event })
    };
    match end {
        b'u' => kitty_key(params),
        b'~' if params.get(0, 0) == Some(27) => {
            let mut event = KeyEvent::from(Key::new(key_code(params.get(2, 0)?)?, Mods::empty()));
            // A capital without Shift is Caps Lock, which does not change a chord.
            let locked = params.mods(1).is_chord() && !params.mods(1).contains(Mods::SHIFT);
            event.mods = if locked { params.mods(1) } else { event.mods | params.mods(1) };
            Some(event)
        }
        b'~' => with(tilde()?, Mods::empty()),
        // rxvt puts modifiers in the final byte.
        b'$' => with(tilde()?, Mods::SHIFT),
        b'^' => with(tilde()?, Mods::CTRL),
        b'@' => with(tilde()?, Mods::CTRL | Mods::SHIFT),
        // Any other first parameter makes a report, such as the cursor's position.
        _ if params.get(0, 0).is_some_and(|first| first != 1) => None,
        b'a'..=b'd' => with(lookup(&LETTER_KEYS, end.to_ascii_uppercase())?, Mods::SHIFT),
        b'Z' => with(KeyCode::Tab, Mods::SHIFT),
        _ => with(lookup(&LETTER_KEYS, end)?, Mods::empty()),
    }
}

fn kitty_key(params: &Params) -> Option<KeyEvent> {
    let printable = |number: Option<u32>| char::from_u32(number?).filter(|c| !c.is_control());
    let text: String = params.parts(2).filter_map(printable).collect();
    let code = match params.get(0, 0)? {
        // Text that no key typed, as from an input method.
        0 => KeyCode::Char(text.chars().next()?),
        number => key_code(number)?,
    };
    // tmux and others send the capital, where kitty sends the key.
    let plain = KeyEvent::from(Key::new(code, params.mods(1)));
    Some(KeyEvent {
        action: params.event(code).action,
        shifted: printable(params.get(0, 1)).or(plain.shifted),
        base: printable(params.get(0, 2)),
        text: Some(text).filter(|text| !text.is_empty()),
        ..plain
    })
}

fn key_code(number: u32) -> Option<KeyCode> {
    const LAST_F: u32 = F13 + LAST_FUNCTION_KEY as u32 - 13;
    Some(match number {
        8 | 127 => KeyCode::Backspace,
        9 => KeyCode::Tab,
        13 => KeyCode::Enter,
        27 => KeyCode::Esc,
        F13..=LAST_F => KeyCode::F((number - F13 + 13) as u8),
        0xe000..=0xe0ff => KeyCode::Functional(number),
        _ => KeyCode::Char(char::from_u32(number).filter(|c| !c.is_control())?),
    })
}

/// `SS3 body end`. Some terminals put modifiers in the body, with or without a `1;`.
pub fn ss3(body: &str, end: u8) -> Option<KeyEvent> {
    let mods = Params(body).mods(body.matches(';').count());
    if let Some(index) = APPLICATION_KEYPAD.iter().position(|&letter| letter == end) {
        let code = KeyCode::Functional(FIRST_KEYPAD_KEY + index as u32);
        return Some(KeyEvent { application: true, ..KeyEvent::new(code, mods) });
    }
    // rxvt sends Ctrl and an arrow as the arrow's letter in lower case.
    let rxvt = matches!(end, b'a'..=b'd');
    let (end, mods) = if rxvt { (end.to_ascii_uppercase(), Mods::CTRL) } else { (end, mods) };
    Some(KeyEvent::new(lookup(&LETTER_KEYS, end)?, mods))
}

/// `OSC body ST`.
pub fn osc(body: &str) -> Option<Reply> {
    match body.split_once(';')? {
        ("10", color) => Rgb::from_x11(color).map(Reply::Foreground),
        ("11", color) => Rgb::from_x11(color).map(Reply::Background),
        ("4", rest) => {
            let (index, color) = rest.split_once(';')?;
            Some(Reply::Ansi(index.parse().ok()?, Rgb::from_x11(color)?))
        }
        _ => None,
    }
}
