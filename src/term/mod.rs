//! Terminals, on both sides of the multiplexer. Nothing here does I/O.
//!
//! A pane's output goes into a [`Terminal`], which a [`Canvas`] draws on the user's terminal.
//! What the user types goes through a [`Decoder`], and the pane's [`Modes`] encode it again.

mod blocks;
mod canvas;
mod capture;
mod cell;
mod color;
mod copy;
mod emulator;
mod excerpt;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod history;
pub mod inert;
mod input;
mod journal;
mod pack;
mod screen;
mod sgr;
mod spots;
mod terminal;
#[cfg(test)]
pub mod testing;

use serde::{Deserialize, Serialize};

pub use canvas::Canvas;
pub use capture::Capture;
pub use color::{ColorDepth, Palette, Rgb};
pub use copy::{COPY_KEYS, CopyKeys, CopyMode, CopyOutcome, Searchable};
pub use emulator::Frozen;
pub use input::{
    Button, Decoder, Input, Key, KeyCode, KeyEvent, MAX_PASTE, Modes, Mods, MouseEncoding,
    MouseEvent, MouseKind, MouseTracking, Reply,
};
pub use journal::{Recollection, Record};
pub use spots::{Spot, VisibleText, is_hash, is_web_address};
pub use terminal::{Cursor, Event, Host, ShellEvent, Terminal};

/// A size in cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}
