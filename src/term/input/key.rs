//! Keys as bindings name them.

use std::fmt;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum KeyCode {
    Char(char),
    Enter,
    Tab,
    Backspace,
    Esc,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
    Insert,
    Delete,
    F(u8),
    /// A keypad, lock, media or modifier key, by its number in the kitty protocol.
    Functional(u32),
    /// A byte that is not UTF-8, to be passed on as it came.
    Byte(u8),
}

bitflags::bitflags! {
    /// Modifiers, with the bits that the kitty protocol gives them.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
    pub struct Mods: u8 {
        const SHIFT = 1;
        const ALT = 2;
        const CTRL = 4;
        const SUPER = 8;
        const HYPER = 16;
        const META = 32;
        const CAPS_LOCK = 64;
        const NUM_LOCK = 128;
    }
}

impl Mods {
    /// The modifiers that are held down, as opposed to locked.
    pub(super) fn held(self) -> Self {
        self - Self::CAPS_LOCK - Self::NUM_LOCK
    }

    /// Whether these make a command of a key that would otherwise type its character.
    pub(super) fn is_chord(self) -> bool {
        !(self.held() - Self::SHIFT).is_empty()
    }
}

/// A chord, the same whichever protocol reported it.
///
/// A printable key is the character that it types, without [`Mods::SHIFT`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub code: KeyCode,
    pub mods: Mods,
}

/// The first name of each key is the one shown.
const NAMES: [(KeyCode, &[&str]); 15] = [
    (KeyCode::Char(' '), &["Space"]),
    (KeyCode::Enter, &["Enter", "Return"]),
    (KeyCode::Tab, &["Tab"]),
    (KeyCode::Backspace, &["BSpace", "Backspace"]),
    (KeyCode::Esc, &["Escape", "Esc"]),
    (KeyCode::Up, &["Up"]),
    (KeyCode::Down, &["Down"]),
    (KeyCode::Left, &["Left"]),
    (KeyCode::Right, &["Right"]),
    (KeyCode::Home, &["Home"]),
    (KeyCode::End, &["End"]),
    (KeyCode::PageUp, &["PageUp", "PPage", "PgUp"]),
    (KeyCode::PageDown, &["PageDown", "NPage", "PgDn"]),
    (KeyCode::Insert, &["Insert", "IC"]),
    (KeyCode::Delete, &["Delete", "DC", "Del"]),
];

const MODIFIER_NAMES: [(Mods, &[&str]); 6] = [
    (Mods::CTRL, &["C", "Ctrl", "Control"]),
    (Mods::ALT, &["M", "Alt", "Option"]),
    (Mods::SUPER, &["Super", "Cmd"]),
    (Mods::HYPER, &["Hyper"]),
    (Mods::META, &["Meta"]),
    (Mods::SHIFT, &["S", "Shift"]),
];

pub(super) const LAST_FUNCTION_KEY: u8 = 35;

fn named<T: Copy>(table: &[(T, &[&str])], name: &str) -> Option<T> {
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    table.iter().find(|(_, names)| is_named(names)).map(|(value, _)| *value)
}

/// The only item, if there is exactly one.
pub(super) fn single<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

pub(super) fn uppercase(c: char) -> char {
    single(c.to_uppercase()).unwrap_or(c)
}

pub(super) fn lowercase(c: char) -> char {
    single(c.to_lowercase()).unwrap_or(c)
}

impl Key {
    pub const fn new(code: KeyCode, mods: Mods) -> Self {
        Self { code, mods }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("unknown key {text:?}");
        let mut mods = Mods::empty();
        let mut name = text;
        while let Some((modifier, rest)) = name.split_once(['-', '+'])
            && !modifier.is_empty()
        {
            mods |= named(&MODIFIER_NAMES, modifier).ok_or_else(unknown)?;
            name = rest;
        }
        let function = name.strip_prefix(['F', 'f']).and_then(|number| number.parse().ok());
        let code = match (single(name.chars()), function) {
            (Some(c), _) if !c.is_control() => KeyCode::Char(c),
            (_, Some(number @ 1..=LAST_FUNCTION_KEY)) => KeyCode::F(number),
            _ if name.eq_ignore_ascii_case("BTab") => {
                mods |= Mods::SHIFT;
                KeyCode::Tab
            }
            _ => named(&NAMES, name).ok_or_else(unknown)?,
        };
        let code = match code {
            KeyCode::Char(c) if mods.contains(Mods::SHIFT) => {
                if uppercase(c) == lowercase(c) && c != ' ' {
                    return Err(format!("{}: name the character that Shift types", unknown()));
                }
                mods -= Mods::SHIFT;
                KeyCode::Char(uppercase(c))
            }
            // As in tmux, and on keycaps, `C-B` is `C-b`.
            KeyCode::Char(c) if mods.contains(Mods::CTRL) => KeyCode::Char(lowercase(c)),
            code => code,
        };
        Ok(Self { code, mods })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut mods = self.mods;
        let known = NAMES.iter().find(|(code, _)| *code == self.code).map(|(_, names)| names[0]);
        let name = match (self.code, known) {
            (KeyCode::Tab, _) if mods.contains(Mods::SHIFT) => {
                mods -= Mods::SHIFT;
                "BTab".to_owned()
            }
            (_, Some(name)) => name.to_owned(),
            (KeyCode::Char(c), _) if mods.contains(Mods::CTRL) && lowercase(c) != c => {
                mods |= Mods::SHIFT;
                lowercase(c).to_string()
            }
            (KeyCode::Char(c), _) => c.to_string(),
            (KeyCode::F(number), _) => format!("F{number}"),
            (code, _) => format!("{code:?}"),
        };
        let held = MODIFIER_NAMES.iter().filter(|(modifier, _)| mods.contains(*modifier));
        let prefix: String = held.flat_map(|(_, names)| [names[0], "-"]).collect();
        f.pad(&(prefix + &name))
    }
}
