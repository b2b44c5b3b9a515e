//! The user's input: decoded from their terminal, and encoded again for each pane.

mod decoder;
mod encode;
mod event;
mod key;
mod mouse;
mod sequence;
#[cfg(test)]
mod tests;

pub use decoder::{Decoder, MAX_PASTE};
pub use encode::Modes;
pub use event::KeyEvent;
pub use key::{Key, KeyCode, Mods};
pub use mouse::{Button, MouseEncoding, MouseEvent, MouseKind, MouseTracking};

use super::Rgb;

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

/// Something that the user's terminal sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Input {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Paste(Vec<u8>),
    /// A paste of more than [`MAX_PASTE`] bytes, all of which was dropped.
    PasteTooLarge,
    Focus(bool),
    Reply(Reply),
}

/// The user's terminal answering a query.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reply {
    Foreground(Rgb),
    Background(Rgb),
    Ansi(u8, Rgb),
    /// It went from light to dark or back, so its colours are worth asking for again.
    SchemeChanged,
    /// A cell's width and height.
    CellPixels(u16, u16),
    /// The kitty keyboard flags in force.
    Kitty(u8),
    /// The answer to DA1, which every terminal gives.
    Attributes,
}
