//! Operating system commands: titles, colours, links, the clipboard and signals to the host.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::{CURSOR_COLOR, Emulator};
use crate::term::cell::{Hyperlink, NamedColor, link_target};
use crate::term::{Event, Host, Rgb};

pub const FOREGROUND: usize = NamedColor::Foreground as usize;
pub const BACKGROUND: usize = NamedColor::Background as usize;

const MAX_TITLE_CHARS: usize = 256;
const MAX_TITLES: usize = 16;
/// The limit on every command but the clipboard's. The rest is cut off, or a link dropped.
const MAX_TEXT: usize = 4096;
const MAX_LINK_ID: usize = 128;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

impl Emulator {
    /// Carries out a command. `end` is its terminator, which any answer repeats.
    pub(super) fn command(&mut self, command: &[u8], end: &str, host: &Host) {
        if let Some(request) = command.strip_prefix(b"52;") {
            return clipboard(request).into_iter().for_each(|text| self.emit(text));
        }
        if let Some(mark) = command.strip_prefix(b"777;mark;") {
            return self.mark(mark);
        }
        let whole = command.len() <= MAX_TEXT;
        let mut command = String::from_utf8_lossy(&command[..command.len().min(MAX_TEXT)]);
        if command.contains(char::is_control) {
            command = command.replace(['\n', '\t'], " ").replace(char::is_control, "").into();
        }
        let (number, text) = command.split_once(';').unwrap_or((&command, ""));
        let Ok(number) = number.parse::<usize>() else { return };
        match number {
            0 | 2 => self.set_title(text.chars().take(MAX_TITLE_CHARS).collect()),
            4 => {
                let mut parts = text.split(';');
                while let (Some(Ok(index)), Some(spec)) =
                    (parts.next().map(str::parse::<u8>), parts.next())
                {
                    self.set_or_report_color(index.into(), spec, end, host);
                }
            }
            7 if whole => directory(text).into_iter().for_each(|d| self.emit(Event::Directory(d))),
            8 => self.screen.cursor_mut().template.set_hyperlink(link(text).filter(|_| whole)),
            // ConEmu's commands, progress among them, share this number and start with their own.
            9 if text.split(';').next().is_none_or(|first| first.parse::<u8>().is_err()) => {
                self.emit(Event::Notification(text.to_owned()));
            }
            10..=12 => {
                for (slot, spec) in (FOREGROUND + number - 10..=CURSOR_COLOR).zip(text.split(';')) {
                    self.set_or_report_color(slot, spec, end, host);
                }
            }
            104 if text.is_empty() => self.reset_colors(|slot| slot < FOREGROUND),
            104 => {
                let indices: Vec<u8> = text.split(';').flat_map(str::parse).collect();
                self.reset_colors(|slot| u8::try_from(slot).is_ok_and(|i| indices.contains(&i)));
            }
            110..=112 => self.reset_colors(|slot| slot == FOREGROUND + number - 110),
            777 => {
                if let Some(text) = text.strip_prefix("notify;") {
                    self.emit(Event::Notification(text.trim_matches(';').replacen(';', ": ", 1)));
                }
            }
            7501 if text == "?" => self.reply(format_args!("\x1b]7501;?{end}")),
            7501 => self.emit(Event::Status(text.to_owned())),
            _ => {}
        }
    }

    pub(super) fn set_title(&mut self, title: String) {
        if self.title != title {
            self.title = title;
            self.emit(Event::Title);
        }
    }

    pub(super) fn push_title(&mut self) {
        if self.titles.len() == MAX_TITLES {
            self.titles.remove(0);
        }
        self.titles.push(self.title.clone());
    }

    pub(super) fn pop_title(&mut self) {
        if let Some(title) = self.titles.pop() {
            self.set_title(title);
        }
    }

    pub(super) fn color(&self, slot: usize, host: &Host) -> Rgb {
        self.colors.get(&slot).copied().unwrap_or_else(|| match u8::try_from(slot) {
            Ok(index) => host.palette.color(index),
            Err(_) if slot == BACKGROUND => host.palette.background,
            Err(_) => host.palette.foreground,
        })
    }

    fn set_or_report_color(&mut self, slot: usize, spec: &str, end: &str, host: &Host) {
        if spec == "?" {
            let color = self.color(slot, host).to_x11();
            self.reply(format_args!("\x1b]{};{color}{end}", color_command(slot)));
        } else if let Some(color) = Rgb::from_x11(spec)
            && self.colors.insert(slot, color) != Some(color)
        {
            self.screen.touch_all();
        }
    }

    fn reset_colors(&mut self, reset: impl Fn(usize) -> bool) {
        let count = self.colors.len();
        self.screen.work += 10 * count;
        self.colors.retain(|&slot, _| !reset(slot));
        if self.colors.len() < count {
            self.screen.touch_all();
        }
    }
}

/// The start of the command that sets a colour.
pub fn color_command(slot: usize) -> String {
    if slot < FOREGROUND { format!("4;{slot}") } else { (slot - FOREGROUND + 10).to_string() }
}

/// The text to copy. A request to read the clipboard is not Base64, and so comes to nothing.
fn clipboard(request: &[u8]) -> Option<Event> {
    let mut data = request.splitn(2, |&byte| byte == b';').nth(1)?.to_vec();
    // `base64` wraps its output unless told not to.
    data.retain(|byte| !byte.is_ascii_whitespace());
    let text = BASE64.decode(data).ok().filter(|text| !text.is_empty())?;
    Some(Event::Clipboard(String::from_utf8_lossy(&text).into_owned()))
}

/// The path in a `file://host/path` URL.
fn directory(url: &str) -> Option<PathBuf> {
    let location = url.strip_prefix("file://")?;
    Some(OsString::from_vec(percent_decode(&location[location.find('/')?..])).into())
}

pub(super) fn percent_decode(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    bytes
}

/// A link whose parts are printable ASCII, so that they cannot end a sequence that carries them.
fn link(text: &str) -> Option<Hyperlink> {
    let (params, target) = text.split_once(';').filter(|(_, target)| !target.is_empty())?;
    let id = params.split(':').find_map(|param| param.strip_prefix("id=")).unwrap_or("");
    let id: String = id.chars().filter(char::is_ascii_graphic).take(MAX_LINK_ID).collect();
    Some(Hyperlink::new(Some(id), link_target(target)))
}
