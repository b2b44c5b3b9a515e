//! Answers to a program's questions about its terminal.
//!
//! No answer repeats text that the program chose, since a shell would take it for typing.

use std::str;

use super::Emulator;
use crate::term::cell::Style;
use crate::term::{Host, sgr};

const MAX_REQUEST: usize = 1024;

/// The terminfo capabilities that programs ask for directly. An empty value is a flag.
const CAPABILITIES: [(&str, &str); 13] = [
    ("TN", "xterm-256color"),
    ("name", "xterm-256color"),
    ("Co", "256"),
    ("colors", "256"),
    ("RGB", "8/8/8"),
    ("Tc", ""),
    ("Su", ""),
    ("Smulx", "\x1b[4:%p1%dm"),
    ("Setulc", "\x1b[58:2::%p1%{65536}%/%d:%p1%{256}%/%{255}%&%d:%p1%{255}%&%dm"),
    ("Ms", "\x1b]52;%p1%s;%p2%s\x07"),
    ("Ss", "\x1b[%p1%d q"),
    ("Se", "\x1b[0 q"),
    ("Sync", "\x1b[?2026%?%p1%{1}%-%tl%eh%;"),
];

/// A question that comes as a device control string.
pub enum Request {
    /// DECRQSS.
    Setting(Vec<u8>),
    /// XTGETTCAP.
    Capabilities(Vec<u8>),
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

/// A mode's state as DECRPM numbers it.
fn mode_state(state: Option<bool>) -> u8 {
    state.map_or(0, |on| if on { 1 } else { 2 })
}

impl Emulator {
    pub(super) fn answer(&mut self, marks: &[u8], action: char, param: u16, host: &Host) {
        let (rows, cols) = (self.screen.rows(), self.screen.cols());
        let modes = self.modes();
        match (marks, action, param) {
            ([], 'c', 0) => self.identify(),
            ([b'>'], 'c', 0) => self.reply(format_args!("\x1b[>1;10;0c")),
            ([b'>'], 'q', 0) => {
                self.reply(format_args!("\x1bP>|superterm {}\x1b\\", env!("CARGO_PKG_VERSION")));
            }
            ([], 'n', 5) => self.reply(format_args!("\x1b[0n")),
            ([b'?'], 'n', 996) => {
                let dark = self.color(super::osc::BACKGROUND, host).is_dark();
                self.reply(format_args!("\x1b[?997;{}n", if dark { 1 } else { 2 }));
            }
            ([b'?'], 'm', 4) => self.reply(format_args!("\x1b[>4;{}m", modes.modify_other_keys)),
            ([b'?'], 'u', _) => self.reply(format_args!("\x1b[?{}u", modes.kitty)),
            ([b'$'], 'p', mode) => {
                self.reply(format_args!("\x1b[{mode};{}$y", mode_state(self.ansi_mode(mode))));
            }
            // Emoji sequences are always one character, so this mode is permanently set.
            ([b'?', b'$'], 'p', 2027) => self.reply(format_args!("\x1b[?2027;3$y")),
            ([b'?', b'$'], 'p', mode) => {
                self.reply(format_args!("\x1b[?{mode};{}$y", mode_state(self.mode(mode))));
            }
            ([], 't', 14 | 16) => {
                // A program that asks is waiting, so a common size beats no answer.
                let (width, height) = host.cell_pixels.unwrap_or((8, 16));
                let (kind, rows, cols) = if param == 14 { (4, rows, cols) } else { (6, 1, 1) };
                let (height, width) = (rows * usize::from(height), cols * usize::from(width));
                self.reply(format_args!("\x1b[{kind};{height};{width}t"));
            }
            ([], 't', 18) => self.reply(format_args!("\x1b[8;{rows};{cols}t")),
            _ => {}
        }
    }

    /// DA1: a VT220 with colour and a clipboard.
    pub(super) fn identify(&mut self) {
        self.reply(format_args!("\x1b[?62;22;52c"));
    }

    pub(super) fn report_position(&mut self, marker: &str, row: usize, col: usize) {
        let row = row.saturating_sub(self.screen.addressable().start);
        self.reply(format_args!("\x1b[{marker}{};{}R", row + 1, col + 1));
    }

    pub(super) fn begin_request(&mut self, intermediates: &[u8], action: char) {
        self.request = match (intermediates, action) {
            ([b'$'], 'q') => Some(Request::Setting(Vec::new())),
            ([b'+'], 'q') => Some(Request::Capabilities(Vec::new())),
            _ => None,
        };
    }

    pub(super) fn extend_request(&mut self, byte: u8) {
        if let Some(Request::Setting(text) | Request::Capabilities(text)) = &mut self.request
            && text.len() < MAX_REQUEST
        {
            text.push(byte);
        }
    }

    pub(super) fn answer_request(&mut self) {
        match self.request.take() {
            Some(Request::Setting(name)) => match self.setting(&name) {
                Some(setting) => self.reply(format_args!("\x1bP1$r{setting}\x1b\\")),
                None => self.reply(format_args!("\x1bP0$r\x1b\\")),
            },
            Some(Request::Capabilities(names)) => {
                names.split(|&byte| byte == b';').for_each(|name| self.report_capability(name));
            }
            None => {}
        }
    }

    fn setting(&self, name: &[u8]) -> Option<String> {
        let margins = self.screen.margins();
        match name {
            b"m" => {
                let mut params = b"0;".to_vec();
                let style = Style::of(&self.screen.grid().cursor.template);
                sgr::write_params(Style::PLAIN, style, &mut params);
                // Programs test for styled underlines by looking for exactly what they set.
                let params = str::from_utf8(&params).ok()?.replace("4;4:", "4:");
                Some(format!("{}m", params.trim_end_matches(';')))
            }
            b" q" => Some(format!("{} q", self.cursor_style)),
            b"r" => Some(format!("{};{}r", margins.start + 1, margins.end)),
            _ => None,
        }
    }

    fn report_capability(&mut self, asked: &[u8]) {
        self.screen.work += 3000;
        let is_asked = |name: &str| hex(name).as_bytes().eq_ignore_ascii_case(asked);
        match CAPABILITIES.iter().find(|(name, _)| is_asked(name)) {
            Some((name, "")) => self.reply(format_args!("\x1bP1+r{}\x1b\\", hex(name))),
            Some((name, value)) => {
                self.reply(format_args!("\x1bP1+r{}={}\x1b\\", hex(name), hex(value)));
            }
            None => self.reply(format_args!("\x1bP0+r\x1b\\")),
        }
    }
}
