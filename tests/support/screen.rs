//! The user's terminal: a PTY whose output goes into vt100, an emulator that we did not write.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::eventually;

pub const PREFIX: &str = "\x02";

/// Queries, and what a plain dark terminal answers.
const ANSWERS: [(&str, &str); 3] = [
    ("\x1b]10;?", "\x1b]10;rgb:dddd/dddd/dddd\x1b\\"),
    ("\x1b]11;?", "\x1b]11;rgb:1111/2222/3333\x1b\\"),
    ("\x1b[c", "\x1b[?62;22c"),
];

pub struct Seen {
    pub parser: vt100::Parser,
    pub bytes: Vec<u8>,
    /// When each read came, after the length that `bytes` then had.
    pub reads: Vec<(usize, Instant)>,
    pub answers: Vec<(String, String)>,
}

/// Kills its program when dropped. While `seen()` is held, the terminal reads nothing.
pub struct Screen {
    master: File,
    slave: File,
    child: Child,
    seen: Arc<Mutex<Seen>>,
}

impl Screen {
    pub fn start(command: Command, cols: u16, rows: u16) -> Self {
        Self::answering(command, cols, rows, &[])
    }

    /// `answers` add to the usual ones, or replace them.
    pub fn answering(mut command: Command, cols: u16, rows: u16, answers: &[(&str, &str)]) -> Self {
        let size = portable_pty::PtySize { cols, rows, ..Default::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        // SAFETY: `pair` keeps the descriptor open while it is borrowed.
        let master = unsafe { BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let master = File::from(master.try_clone_to_owned().unwrap());
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = File::from(
            rustix::fs::open(pair.master.tty_name().unwrap(), flags, Mode::empty()).unwrap(),
        );
        let stdio = || slave.try_clone().unwrap();
        command.stdin(stdio()).stdout(stdio()).stderr(stdio());
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        let usual = ANSWERS.iter().filter(|(query, _)| answers.iter().all(|(own, _)| own != query));
        let answers = answers
            .iter()
            .chain(usual)
            .map(|(query, answer)| ((*query).into(), (*answer).into()))
            .collect();
        let seen = Arc::new(Mutex::new(Seen {
            parser: vt100::Parser::new(cells(rows), cells(cols), 0),
            bytes: Vec::new(),
            reads: Vec::new(),
            answers,
        }));
        let (reader, shared) = (master.try_clone().unwrap(), seen.clone());
        thread::spawn(move || watch(reader, &shared));
        Self { child: command.spawn().unwrap(), master, slave, seen }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        (&self.master).write_all(bytes.as_ref()).unwrap();
    }

    /// Stops or starts the terminal's output, as `C-s` and `C-q` do.
    pub fn set_flowing(&self, flows: bool) {
        let action = if flows { termios::Action::OOn } else { termios::Action::OOff };
        termios::tcflow(&self.slave, action).unwrap();
    }

    pub fn prefix(&self, key: &str) {
        self.send(format!("{PREFIX}{key}"));
    }

    pub fn enter(&self, line: &str) {
        self.send(format!("{line}\r"));
    }

    /// Runs a command line through the palette.
    #[track_caller]
    pub fn palette(&self, line: &str) {
        self.prefix(&format!(":{line}"));
        self.see(&format!("Run: {line}"));
        self.send("\r");
        self.lose("Run: ");
    }

    /// An SGR mouse report at a cell counted from 0: button 0 is left, 32 a drag, 64 the wheel up.
    pub fn mouse(&self, button: u8, col: u16, row: u16, pressed: bool) {
        self.send(format!(
            "\x1b[<{button};{};{}{}",
            col + 1,
            row + 1,
            if pressed { 'M' } else { 'm' }
        ));
    }

    pub fn click(&self, col: u16, row: u16) {
        self.mouse(0, col, row, true);
        self.mouse(0, col, row, false);
    }

    pub fn drag(&self, from: (u16, u16), to: (u16, u16)) {
        self.mouse(0, from.0, from.1, true);
        self.mouse(32, to.0, to.1, true);
        self.mouse(0, to.0, to.1, false);
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.seen().parser.screen_mut().set_size(cells(rows), cells(cols));
        termios::tcsetwinsize(
            &self.master,
            Winsize { ws_col: cols, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
    }

    pub fn rows(&self) -> Vec<String> {
        let seen = self.seen();
        seen.parser.screen().rows(0, seen.parser.screen().size().1.get()).collect()
    }

    pub fn text(&self) -> String {
        self.rows().join("\n")
    }

    /// Waits for text, and gives its column and row.
    #[track_caller]
    pub fn see(&self, text: &str) -> (u16, u16) {
        eventually(|| {
            let rows = self.rows();
            let found = rows.iter().zip(0..).find_map(|(line, row)| {
                Some((unicode_width::UnicodeWidthStr::width(&line[..line.find(text)?]) as u16, row))
            });
            found.ok_or_else(|| format!("{text:?} on\n{}", rows.join("\n")))
        })
    }

    /// Waits for text to be gone.
    #[track_caller]
    pub fn lose(&self, text: &str) {
        eventually(|| {
            let all = self.text();
            if all.contains(text) { Err(format!("no {text:?} on\n{all}")) } else { Ok(()) }
        });
    }

    /// Everything written to the terminal so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.seen().bytes).into_owned()
    }

    /// Waits for bytes that vt100 does not show.
    #[track_caller]
    pub fn see_bytes(&self, bytes: &str) {
        eventually(|| {
            self.output()
                .contains(bytes)
                .then_some(())
                .ok_or_else(|| format!("{bytes:?} with\n{}", self.text()))
        });
    }

    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        eventually(|| {
            self.child.try_wait().unwrap().ok_or_else(|| format!("an exit from\n{}", self.text()))
        })
    }

    /// Whether the terminal is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        let cooked = termios::tcgetattr(&self.slave)
            .is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        let seen = self.seen();
        let screen = seen.parser.screen();
        cooked
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }
}

fn cells(count: u16) -> std::num::NonZero<u16> {
    count.try_into().unwrap()
}

fn watch(mut master: File, seen: &Mutex<Seen>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = master.read(&mut buffer) {
        let now = Instant::now();
        let Ok(mut seen) = seen.lock() else { return };
        seen.parser.process(&buffer[..length]);
        let before = seen.bytes.len();
        seen.bytes.extend(&buffer[..length]);
        seen.reads.push((before + length, now));
        let asked = |query: &str| {
            let fresh = &seen.bytes[before.saturating_sub(query.len() - 1)..];
            fresh.windows(query.len()).position(|window| window == query.as_bytes())
        };
        let mut due: Vec<_> = seen
            .answers
            .iter()
            .filter_map(|(query, answer)| Some((asked(query)?, answer.clone())))
            .collect();
        drop(seen);
        due.sort();
        master
            .write_all(due.into_iter().map(|(_, answer)| answer).collect::<String>().as_bytes())
            .ok();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
