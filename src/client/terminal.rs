//! The user's terminal, taken over and given back.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, panic};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::termios;

use crate::protocol::{Attach, screen};
use crate::pty::env::{PER_LOGIN, SSH_AGENT};
use crate::term::{ColorDepth, Size};

static TAKEN: AtomicBool = AtomicBool::new(false);
/// Our own stream, if the server was given that, and has made it non-blocking for the shell too.
static SHARED: OnceLock<OwnedFd> = OnceLock::new();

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

    pub fn for_server(&self) -> Result<OwnedFd> {
        let open = |path: &CStr| {
            rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
        };
        let (input, output) = (io::stdin(), io::stdout());
        let (device, is_shared) =
            reach([input.as_fd(), output.as_fd()], cfg!(target_os = "macos"), open)
                .context("cannot open the terminal")?;
        if is_shared && SHARED.get().is_none() {
            SHARED.set(device.try_clone()?).ok();
        }
        Ok(device)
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

/// A descriptor of the terminal that `streams` are on, and whether it shares its mode with them.
/// Where it can, it is opened anew, so that the server's non-blocking mode never reaches the shell.
fn reach(
    streams: [BorrowedFd; 2],
    is_mac: bool,
    open: impl Fn(&CStr) -> rustix::io::Result<OwnedFd>,
) -> io::Result<(OwnedFd, bool)> {
    // It can be opened after `su`, when the device belongs to another user, but kqueue refuses it.
    const ALIAS: &CStr = c"/dev/tty";
    let name = |stream| termios::ttyname(stream, Vec::new());
    let is_usable = |stream: &_| !is_mac || !name(*stream).is_ok_and(|name| *name == *ALIAS);
    let stream = streams.into_iter().find(is_usable).ok_or_else(|| {
        io::Error::other("macOS cannot watch /dev/tty; leave the input or the output unredirected")
    })?;
    match name(stream).and_then(|name| open(&name)) {
        Ok(device) => Ok((device, false)),
        Err(_) if is_mac => Ok((stream.try_clone_to_owned()?, true)),
        Err(_) => Ok((open(ALIAS)?, false)),
    }
}

pub fn give_back() {
    SHARED.get().map(|stream| rustix::io::ioctl_fionbio(stream, false));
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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use rustix::io::Errno;
    use rustix::pty;

    use super::*;

    #[test]
    fn after_su_linux_opens_the_alias_and_macos_shares_the_stream() {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = |path: &CStr| rustix::fs::open(path, flags, Mode::empty());
        let master = open(c"/dev/ptmx").unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let shells = open(&name).unwrap();
        // Gives what was opened, and whether the shell's stream became non-blocking.
        let attach = |is_mac, is_others: bool| {
            let opened = RefCell::new(Vec::new());
            let as_user = |path: &CStr| match is_others && *path == *name {
                true => Err(Errno::ACCESS),
                false => open(&name).inspect(|_| opened.borrow_mut().push(path.to_owned())),
            };
            let (device, is_shared) = reach([shells.as_fd(); 2], is_mac, as_user).unwrap();
            rustix::io::ioctl_fionbio(&device, true).unwrap();
            let mode = rustix::fs::fcntl_getfl(&shells).unwrap();
            assert_eq!(mode.contains(OFlags::NONBLOCK), is_shared);
            (opened.take(), is_shared)
        };
        assert_eq!(attach(false, false), (vec![name.clone()], false));
        assert_eq!(attach(true, false), (vec![name.clone()], false));
        assert_eq!(attach(false, true), (vec![c"/dev/tty".into()], false));
        assert_eq!(attach(true, true), (vec![], true));
    }
}
