//! A key as the user's terminal reported it, with everything that a pane may ask to be told.

use std::ops::RangeInclusive;

use super::key::{lowercase, single, uppercase};
use super::{Key, KeyCode, Mods};

/// The kitty number of the first key in [`KEYPAD`].
pub const FIRST_KEYPAD_KEY: u32 = 57399;
pub const KEYPAD_BEGIN: u32 = 57427;
/// The kitty number of F13.
pub const F13: u32 = 57376;
const LOCK_KEYS: RangeInclusive<u32> = 57358..=57360;
const MODIFIER_KEYS: RangeInclusive<u32> = 57441..=57454;

/// The plain twins of the keypad's keys, in kitty's order.
const KEYPAD: [KeyCode; 28] = {
    use KeyCode::*;
    [
        Char('0'),
        Char('1'),
        Char('2'),
        Char('3'),
        Char('4'),
        Char('5'),
        Char('6'),
        Char('7'),
        Char('8'),
        Char('9'),
        Char('.'),
        Char('/'),
        Char('*'),
        Char('-'),
        Char('+'),
        Enter,
        Char('='),
        Char(','),
        Left,
        Right,
        Up,
        Down,
        PageUp,
        PageDown,
        Home,
        End,
        Insert,
        Delete,
    ]
};
/// What follows SS3 for the first keys of [`KEYPAD`] in application mode.
pub const APPLICATION_KEYPAD: &[u8] = b"pqrstuvwxynojmkMXl";

const US_PLAIN: &str = "`1234567890-=[]\\;',./";
const US_SHIFTED: &str = "~!@#$%^&*()_+{}|:\"<>?";

/// Letters, and the US keys in their places, for terminals that do not tell: the standard
/// Russian, Ukrainian and Belarusian, Greek, and Hebrew layouts.
const LAYOUTS: [(&str, &str); 4] = [
    ("ёйцукенгшщзхъфывапролджэячсмитьбю", "`qwertyuiop[]asdfghjkl;'zxcvbnm,."),
    ("іїєў", "s]'o"),
    ("ςερτυθιοπασδφγηξκλζχψωβνμ", "wertyuiopasdfghjklzxcvbnm"),
    ("קראטוןםפשדגכעיחלךףזסבהנמצתץ", "ertyuiopasdfghjkl;zxcvbnm,."),
];

fn us_key_for(letter: char) -> Option<char> {
    let mut pairs = LAYOUTS.iter().flat_map(|(letters, keys)| letters.chars().zip(keys.chars()));
    pairs.find_map(|(known, key)| (known == letter).then_some(key))
}

/// Numbered as in the kitty protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Action {
    Press = 1,
    Repeat = 2,
    Release = 3,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KeyEvent {
    /// The key without Shift, as far as that is known.
    pub(super) code: KeyCode,
    pub(super) mods: Mods,
    pub(super) action: Action,
    pub(super) shifted: Option<char>,
    /// The key in the same place on a US keyboard.
    pub(super) base: Option<char>,
    /// The text that the terminal says the key types.
    pub(super) text: Option<String>,
    /// Whether it came from a keypad in application mode. Terminals that speak kitty's protocol
    /// type plain digits whatever the mode, and programs rely on that.
    pub(super) application: bool,
    /// Whether Alt came as a leading escape, which may also have been Esc, typed just before.
    pub(super) escaped: bool,
}

impl KeyEvent {
    pub(super) fn new(code: KeyCode, mods: Mods) -> Self {
        let (action, application, escaped) = (Action::Press, false, false);
        Self { code, mods, action, shifted: None, base: None, text: None, application, escaped }
    }

    /// The chord as typed. Keypad keys become their plain twins.
    pub fn key(&self) -> Key {
        match self.plain_code() {
            KeyCode::Char(c) => {
                Key::new(KeyCode::Char(self.typed(c)), self.mods.held() - Mods::SHIFT)
            }
            code => Key::new(code, self.mods.held()),
        }
    }

    /// The same chord on the US layout, if the typed one is not ASCII and its place is known.
    pub fn base_key(&self) -> Option<Key> {
        let key = self.key();
        let KeyCode::Char(typed @ '\u{80}'..) = key.code else { return None };
        let base = self.base.or_else(|| us_key_for(lowercase(typed)))?;
        let shifted = match US_PLAIN.find(base) {
            Some(place) => US_SHIFTED.as_bytes()[place].into(),
            None => uppercase(base),
        };
        // Without kitty's protocol, a capital is the only sign of Shift.
        let shift = self.mods.contains(Mods::SHIFT) || self.base.is_none() && typed.is_uppercase();
        let c = if shift { shifted } else { base };
        Some(Key::new(KeyCode::Char(c), key.mods))
    }

    /// The key to match shortcuts against, on any keyboard layout.
    pub fn chord(&self) -> Key {
        self.base_key().unwrap_or(self.key())
    }

    pub fn is_release(&self) -> bool {
        self.action == Action::Release
    }

    /// Whether this is Shift, Ctrl, Caps Lock or the like, on its own.
    pub fn is_modifier(&self) -> bool {
        matches!(self.code, KeyCode::Functional(number)
            if LOCK_KEYS.contains(&number) || MODIFIER_KEYS.contains(&number))
    }

    /// What the key would insert in a text field.
    pub fn text(&self) -> Option<String> {
        match self.key().code {
            KeyCode::Char(c) if !self.is_release() && !self.mods.is_chord() => {
                Some(self.text.clone().unwrap_or_else(|| c.to_string()))
            }
            _ => None,
        }
    }

    /// The key's place in the keypad tables.
    pub(super) fn keypad_index(&self) -> Option<usize> {
        let KeyCode::Functional(number) = self.code else { return None };
        Some(number.checked_sub(FIRST_KEYPAD_KEY)? as usize).filter(|&index| index < KEYPAD.len())
    }

    fn plain_code(&self) -> KeyCode {
        self.keypad_index().map_or(self.code, |index| KEYPAD[index])
    }

    /// The character that the key `c` gives with this event's modifiers.
    fn typed(&self, c: char) -> char {
        let chord = self.mods.is_chord();
        if !chord && let Some(text) = self.text.as_ref().and_then(|text| single(text.chars())) {
            return text;
        }
        let capitals = !chord && self.mods.contains(Mods::CAPS_LOCK) && uppercase(c) != c;
        if self.mods.contains(Mods::SHIFT) == capitals {
            c
        } else {
            self.shifted.unwrap_or_else(|| uppercase(c))
        }
    }
}

impl From<Key> for KeyEvent {
    fn from(Key { code, mods }: Key) -> Self {
        match code {
            KeyCode::Char(c) if lowercase(c) != c => {
                let event = Self::new(KeyCode::Char(lowercase(c)), mods | Mods::SHIFT);
                Self { shifted: Some(c), ..event }
            }
            code => Self::new(code, mods),
        }
    }
}
