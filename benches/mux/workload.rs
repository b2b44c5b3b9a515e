//! What runs in the panes. It is the same in every run.

use std::fs;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::Result;

pub const FLOODS: [&str; 4] = ["text", "colour", "cjk", "repaint"];
pub const FLOOD_MIB: usize = 16;
/// The file that fills a pane's history.
pub const HISTORY: &str = "history";
/// Makes this program run [`echo`].
pub const ECHO_ARGUMENT: &str = "--echo-keys";
/// Each answers one key, so that no redraw can pass for an echo.
pub const ECHOES: Range<char> = '\u{100}'..'\u{22d}';
/// Each marks the end of one command's output.
pub const MARKS: Range<char> = '\u{250}'..'\u{2b0}';

/// Shows a new letter at the start, and after each key.
pub fn echo() -> Result<()> {
    crossterm::terminal::enable_raw_mode()?;
    for letter in ECHOES {
        print!("\r{letter}");
        io::stdout().flush()?;
        io::stdin().read_exact(&mut [0])?;
    }
    Ok(())
}

/// Knuth's linear congruential generator.
#[derive(Default)]
pub struct Random(u64);

impl Random {
    pub fn within(&mut self, range: Range<u32>) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        range.start + (self.0 >> 33) as u32 % (range.end - range.start)
    }

    fn letters(&mut self, count: u32, alphabet: Range<u32>) -> String {
        (0..count).filter_map(|_| char::from_u32(self.within(alphabet.clone()))).collect()
    }

    fn word(&mut self) -> String {
        let length = self.within(2..10);
        self.letters(length, 0x61..0x7b)
    }

    fn line(&mut self) -> String {
        [(); 12].map(|()| self.word()).join(" ")
    }

    fn coloured_line(&mut self) -> String {
        let word = |()| format!("\x1b[38;5;{}m{} ", self.within(0..256), self.word());
        [(); 12].map(word).concat() + "\x1b[m"
    }

    fn frame(&mut self) -> String {
        let row = |row| format!("\x1b[{row}H\x1b[2K\x1b[38;2;90;{};200m{}", row * 6, self.line());
        format!("\x1b[?2026h{}\x1b[m\x1b[?2026l", (1..=30).map(row).collect::<String>())
    }
}

pub fn write(directory: &Path) -> Result<()> {
    let pieces: [fn(&mut Random) -> String; 4] = [
        |random| random.line() + "\n",
        |random| random.coloured_line() + "\n",
        |random| random.letters(40, 0x4e00..0x6000) + "\n",
        Random::frame,
    ];
    let mut random = Random::default();
    for (name, piece) in FLOODS.into_iter().zip(pieces) {
        let mut flood = String::new();
        while flood.len() < FLOOD_MIB << 20 {
            flood += &piece(&mut random);
        }
        fs::write(directory.join(name), flood)?;
    }
    let history: String = (0..10_000).map(|_| random.line() + "\n").collect();
    Ok(fs::write(directory.join(HISTORY), history)?)
}
