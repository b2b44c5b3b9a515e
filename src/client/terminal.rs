//! The user's terminal, taken over and given back.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, panic};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::termios;

use crate::protocol::{Attach, screen};
use crate::pty::env::{PER_LOGIN, SSH_AGENT};
use crate::term::{ColorDepth, Size};

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    cooked: [u64; 4],
}

impl Terminal {
    pub fn find() -> Result<Self> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "attaching needs a terminal; `superterm session start` starts a session without one"
        );
        let modes = termios::tcgetattr(io::stdin())?;
        let cooked = [
            modes.input_modes.bits(),
            modes.output_modes.bits(),
            modes.control_modes.bits(),
            modes.local_modes.bits(),
        ];
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        Ok(Self { cooked: cooked.map(u64::from) })
    }

    pub fn size(&self) -> Option<Size> {
        let size = termios::tcgetwinsize(io::stdin())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
        Some(Size { cols: size.ws_col, rows: size.ws_row })
    }

    /// Opened anew, so that the server's non-blocking mode never reaches the user's shell.
    pub fn for_server(&self) -> Result<OwnedFd> {
        let open = |path: &std::ffi::CStr| {
            rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
        };
        // After `su`, the device belongs to another user, and only its alias can be opened.
        let by_name = termios::ttyname(io::stdin(), Vec::new()).and_then(|name| open(&name));
        by_name.or_else(|_| open(c"/dev/tty")).context("cannot open the terminal")
    }

    pub fn describe(&self) -> Attach {
        let names = PER_LOGIN.into_iter().chain([SSH_AGENT, "PATH", "TMUX", "XDG_RUNTIME_DIR"]);
        let env: BTreeMap<_, _> =
            names.filter_map(|name| Some((name.to_owned(), env::var(name).ok()?))).collect();
        let colors = color_depth(|name| env::var(name).unwrap_or_default());
        Attach {
            colors,
            env,
            cooked: self.cooked,
            previous_session: None,
            then: None,
            turned_back: None,
        }
    }

    pub fn take(&self) -> Result<()> {
        if !TAKEN.swap(true, Ordering::SeqCst) {
            crossterm::terminal::enable_raw_mode()?;
            crossterm::execute!(io::stdout(), crossterm::style::Print(screen::ENTER))?;
        }
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

pub fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let mut stdout = io::stdout();
        stdout.write_all(screen::LEAVE.as_bytes()).and_then(|()| stdout.flush()).ok();
        crossterm::terminal::disable_raw_mode().ok();
    }
}

pub fn color_depth(var: impl Fn(&str) -> String) -> ColorDepth {
    // SSH passes TERM on but not COLORTERM, so these names have to speak for themselves.
    const TRUE_COLOR: [&str; 7] =
        ["direct", "kitty", "ghostty", "alacritty", "wezterm", "foot", "contour"];
    let term = var("TERM");
    if !var("NO_COLOR").is_empty() {
        ColorDepth::None
    } else if ["truecolor", "24bit"].contains(&var("COLORTERM").as_str())
        || TRUE_COLOR.iter().any(|name| term.contains(name))
    {
        ColorDepth::True
    } else if ["linux", "vt100", "vt220", "ansi", "xterm-color", "xterm-16color"]
        .contains(&term.as_str())
    {
        ColorDepth::Ansi16
    } else {
        ColorDepth::Ansi256
    }
}
