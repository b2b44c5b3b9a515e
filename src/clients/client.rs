//! An attached terminal. The client hands over its descriptor, so keys and frames take no hop
//! through the client's process.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{Display, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::termios::{self, ControlModes, InputModes, LocalModes, OptionalActions, OutputModes};
use tokio::sync::oneshot;

use super::Clients;
use super::draw::Picture;
use super::held::Held;
use super::keys::Awaiting;
use super::mouse::Pointer;
use super::segments::Segments;
use crate::command::{Command, Mode};
use crate::config::Config;
use crate::daemon::Jobs;
use crate::protocol::{Attach, Departure, PaneId, screen};
use crate::pty::Device;
use crate::term::{ColorDepth, Decoder, Input, Key, Reply, Size};
use crate::ui::{Look, Message, Overlay, TerminalColors, sidebar};
use crate::workbench::{TabId, Workbench};

const NOTE_TIME: Duration = Duration::from_secs(3);
const ERROR_TIME: Duration = Duration::from_secs(8);
const SUGGESTION_TIME: Duration = Duration::from_secs(120);
const MAX_PAST_MESSAGES: usize = 12;
/// How long the first frame may wait to hear whether the chosen mode has to be painted.
const ANSWER_TIME: Duration = Duration::from_millis(100);
/// A terminal that is this far behind gets no more notices or clipboards.
const MAX_BACKLOG: usize = 1 << 20;
/// Past any real screen; it bounds what a bogus size can allocate.
const MAX_SIZE: u16 = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ClientId(pub(super) u64);

pub struct Client {
    pub id: ClientId,
    pub pid: u32,
    pub device: Device,
    departure: oneshot::Sender<Departure>,
    cooked: [u64; 4],
    pub env: BTreeMap<String, String>,
    pub previous_session: Option<String>,

    pub size: Size,
    pub cell_pixels: Option<(u16, u16)>,
    pub depth: ColorDepth,
    colors: TerminalColors,
    pub has_kitty_keys: bool,
    /// Whether it has told all that it will of itself.
    pub has_answered: bool,
    /// Whether its window has the focus, as far as it has said.
    pub in_front: bool,

    pub tab: TabId,
    pub previous_tab: Option<TabId>,
    pub overlay: Option<Overlay>,
    pub(super) closed_form: Option<(super::FormTicket, Box<Overlay>)>,
    pub message: Option<(Message, Instant)>,
    /// Newest first.
    pub past_messages: VecDeque<Message>,
    pub picture: Picture,
    pub(super) segments: Segments,

    pub decoder: Decoder,
    /// When the decoder gives up on the rest of a key.
    pub decode_by: Option<Instant>,
    pub(super) awaiting: Awaiting,
    pub(super) held: Option<Held>,
    /// Presses that went to a pane, so that their releases go there too.
    pub(super) pressed_keys: Vec<(Key, PaneId)>,
    pub(super) pointer: Pointer,
    /// The pane just typed in, and how many more of its frames skip the frame cap.
    pub echo: Option<(PaneId, u8)>,
}

impl Client {
    pub(super) fn new(
        id: ClientId,
        attach: Attach,
        pid: u32,
        terminal: OwnedFd,
        departure: oneshot::Sender<Departure>,
        tab: TabId,
        jobs: Jobs<Clients>,
    ) -> Result<Self> {
        let device = Device::new(terminal)?;
        let (size, cell_pixels) = measure(&device);
        let mut client = Self {
            id,
            pid,
            device,
            departure,
            cooked: attach.cooked,
            env: attach.env,
            previous_session: attach.previous_session,
            size,
            cell_pixels,
            depth: attach.colors,
            colors: TerminalColors::default(),
            has_kitty_keys: false,
            has_answered: false,
            in_front: true,
            tab,
            previous_tab: None,
            overlay: None,
            closed_form: None,
            message: None,
            past_messages: VecDeque::new(),
            picture: Picture::new(size, attach.colors),
            segments: Segments::new(id, jobs),
            decoder: Decoder::default(),
            decode_by: None,
            awaiting: Awaiting::Nothing,
            held: None,
            pressed_keys: Vec::new(),
            pointer: Pointer::default(),
            echo: None,
        };
        client.ask_about_terminal();
        Ok(client)
    }

    /// Holds the first frame back a moment, if the terminal's answers decide how it is painted.
    pub fn await_colors(&mut self, config: &Config) {
        if config.mode != Mode::Auto {
            self.picture.hold_until(Instant::now() + ANSWER_TIME);
        }
    }

    /// Its size, less the sidebar.
    pub fn room(&self, config: &Config) -> Size {
        Size { cols: self.size.cols - sidebar::width(config, self.size.cols), ..self.size }
    }

    /// The pane that its keys go to.
    pub fn focus(&self, workbench: &Workbench) -> Option<PaneId> {
        Some(workbench.tab(self.tab)?.in_front())
    }

    pub fn shows_popup(&self, workbench: &Workbench) -> bool {
        workbench.tab(self.tab).is_some_and(|tab| tab.popup.is_some())
    }

    /// Whether it has sent part of a key or a paste, or input that waits for a command.
    pub fn has_pending_input(&self) -> bool {
        self.decode_by.is_some() || self.held.is_some()
    }

    /// Measures the terminal again, and draws everything.
    pub fn resize(&mut self) {
        let (size, cell_pixels) = measure(&self.device);
        self.size = size;
        self.cell_pixels = cell_pixels.or(self.cell_pixels);
        self.picture = Picture::new(size, self.depth);
    }

    /// Restores the terminal of a client that was killed, and so could not.
    pub fn restore_terminal(self) {
        let fd = self.device.fd();
        // A shell that has already taken the terminal back knows better.
        let modes = termios::tcgetattr(fd).ok();
        if let Some(mut modes) = modes.filter(|it| !it.local_modes.contains(LocalModes::ISIG)) {
            let [input, output, control, local] = self.cooked;
            modes.input_modes = InputModes::from_bits_retain(input as _);
            modes.output_modes = OutputModes::from_bits_retain(output as _);
            modes.control_modes = ControlModes::from_bits_retain(control as _);
            modes.local_modes = LocalModes::from_bits_retain(local as _);
            termios::tcsetattr(fd, OptionalActions::Now, &modes).ok();
        }
        tokio::spawn(self.device.end_with(screen::LEAVE.as_bytes()));
    }

    /// Ends what has had its time. Gives the input that was waiting for that.
    pub fn run_timers(&mut self, now: Instant, config: &Config) -> Vec<Input> {
        self.message.take_if(|(_, until)| *until <= now);
        self.picture.outdated_at.take_if(|at| *at <= now);
        let mut inputs = self.take_slow_wait(now, config);
        if self.decode_by.take_if(|at| *at <= now).is_some() {
            inputs.extend(self.decoder.expire());
        }
        inputs
    }

    pub fn release(self, departure: Departure) {
        drop(self.device);
        self.departure.send(departure).ok();
    }

    pub fn tell(&mut self, text: impl Display) {
        self.show(Message { text: text.to_string(), is_error: false }, NOTE_TIME);
    }

    /// Stays for long, or until a key is pressed. A message that is there goes first, and leaves
    /// it under `messages`.
    pub(super) fn suggest(&mut self, text: &str) {
        let earlier = self.message.take();
        self.show(Message { text: text.into(), is_error: false }, SUGGESTION_TIME);
        self.message = earlier.or(self.message.take());
    }

    pub fn complain(&mut self, error: impl Display) {
        self.show(Message { text: format!("{error:#}"), is_error: true }, ERROR_TIME);
    }

    fn show(&mut self, message: Message, time: Duration) {
        self.past_messages.retain(|past| *past != message);
        self.past_messages.push_front(message.clone());
        self.past_messages.truncate(MAX_PAST_MESSAGES);
        self.message = Some((message, Instant::now() + time));
        self.picture.invalidate();
    }

    pub fn show_tab(&mut self, tab: TabId) {
        if tab != self.tab {
            self.previous_tab = Some(std::mem::replace(&mut self.tab, tab));
        }
    }

    /// Writes something that is not part of a frame; false if the terminal is too far behind.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        let keeps_up = self.device.backlog() < MAX_BACKLOG;
        if keeps_up {
            self.device.send(bytes);
        }
        keeps_up
    }

    pub fn deadline(&self) -> Option<Instant> {
        let message = self.message.as_ref().map(|(_, until)| *until);
        let slow_at = self.held.as_ref().and_then(|held| held.slow_at);
        [self.decode_by, message, slow_at, self.picture.outdated_at].into_iter().flatten().min()
    }

    /// With the theme picker open, that of the entry under the cursor.
    pub fn look(&self, config: &Config) -> Look {
        let (name, mode) = match self.overlay.as_ref().and_then(Overlay::pending) {
            Some(Command::Theme { name, mode }) => (name.as_ref(), *mode),
            _ => (None, None),
        };
        let theme = config.find_theme(name.unwrap_or(&config.theme)).unwrap_or(&config.themes[0]);
        Look::new(theme, mode.unwrap_or(config.mode), &self.colors, self.depth)
    }

    /// Every terminal answers the last query, which marks the end of the answers.
    fn ask_about_terminal(&mut self) {
        let mut queries = String::from("\x1b]10;?\x1b\\\x1b]11;?\x1b\\");
        for index in 0..16 {
            write!(queries, "\x1b]4;{index};?\x1b\\").ok();
        }
        self.write((queries + "\x1b[16t\x1b[?u\x1b[c").as_bytes());
    }

    pub fn take_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Foreground(color) => self.colors.foreground = Some(color),
            Reply::Background(color) => self.colors.background = Some(color),
            Reply::Ansi(index, color) => {
                if let Some(slot) = self.colors.ansi.get_mut(usize::from(index)) {
                    *slot = Some(color);
                }
            }
            Reply::SchemeChanged => self.ask_about_terminal(),
            Reply::CellPixels(width, height) => self.cell_pixels = Some((width, height)),
            Reply::Kitty(_) => self.has_kitty_keys = true,
            Reply::Attributes => {
                self.has_answered = true;
                self.picture.hurry();
            }
        }
    }
}

fn measure(device: &Device) -> (Size, Option<(u16, u16)>) {
    let (Size { cols, rows }, cell_pixels) = device.size();
    (Size { cols: cols.clamp(2, MAX_SIZE), rows: rows.min(MAX_SIZE) }, cell_pixels)
}
