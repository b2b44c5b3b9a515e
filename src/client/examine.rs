//! Asks the user's terminal what it can do, for `superterm doctor`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::time::{Duration, Instant};

use rustix::termios::{self, OptionalActions, SpecialCodeIndex};

use super::terminal::color_depth;
use crate::doctor::Terminal;
use crate::term::{Decoder, Input, Reply, Size};

/// Enough for a slow link.
const PATIENCE: Duration = Duration::from_secs(3);

/// None if this is not a terminal's foreground job.
pub fn examine_terminal() -> Option<Terminal> {
    let mut tty = File::options().read(true).write(true).open("/dev/tty").ok()?;
    if !io::stdin().is_terminal() || termios::tcgetpgrp(&tty).ok()? != rustix::process::getpgrp() {
        return None;
    }
    let (cooked, size) = (termios::tcgetattr(&tty).ok()?, termios::tcgetwinsize(&tty).ok()?);
    let mut raw = cooked.clone();
    raw.make_raw();
    // A read gives up after a tenth of a second.
    raw.special_codes[SpecialCodeIndex::VMIN] = 0;
    raw.special_codes[SpecialCodeIndex::VTIME] = 1;
    termios::tcsetattr(&tty, OptionalActions::Now, &raw).ok()?;

    let mut terminal = Terminal {
        answers: false,
        size: Size { cols: size.ws_col, rows: size.ws_row },
        depth: color_depth(|name| std::env::var(name).unwrap_or_default()),
        has_kitty_keys: false,
    };
    let (mut decoder, mut bytes, began) = (Decoder::default(), [0; 256], Instant::now());
    tty.write_all(b"\x1b[?u\x1b[c").ok();
    while !terminal.answers && began.elapsed() < PATIENCE {
        let Ok(length) = tty.read(&mut bytes) else { break };
        for input in decoder.push(&bytes[..length]) {
            terminal.has_kitty_keys |= matches!(input, Input::Reply(Reply::Kitty(_)));
            terminal.answers |= matches!(input, Input::Reply(Reply::Attributes));
        }
    }
    termios::tcsetattr(&tty, OptionalActions::Now, &cooked).ok();
    Some(terminal)
}
