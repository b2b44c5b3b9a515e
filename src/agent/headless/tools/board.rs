//! A file of three bytes through which a run and its shell tool tell each other where they stand.
//!
//! The tool is confined like a command, so a command can write here too. That can only move
//! commands of its own run, or start a turn with words of ours.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::WAIT;
use crate::agent::headless::Background;

/// The run writes the first byte, and the tool the other two.
const MESSAGE_WAITS: u64 = 0;
const COMMANDS: u64 = 1;

pub struct Board {
    file: File,
    /// Whether a message waits.
    last_set: bool,
    /// The commands that run in the background, and those whose end the model has not seen.
    last_read: [u8; 2],
}

impl Board {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::options().read(true).write(true).open(path)?,
            last_set: false,
            last_read: [0; 2],
        })
    }

    pub fn set_message_waits(&mut self, waits: bool) {
        if std::mem::replace(&mut self.last_set, waits) != waits {
            self.file.write_all_at(&[waits.into()], MESSAGE_WAITS).ok();
        }
    }

    pub(super) fn message_waits(&self) -> bool {
        self.read(MESSAGE_WAITS) == [1]
    }

    pub(super) fn set_commands(&self, running: usize, unseen: usize) {
        let counts = [running, unseen].map(|count| count.try_into().unwrap_or(u8::MAX));
        self.file.write_all_at(&counts, COMMANDS).ok();
    }

    /// What is in the background, if that has changed since the last call.
    pub fn change(&mut self) -> Option<Background> {
        let counts @ [running, unseen] = self.read(COMMANDS);
        (std::mem::replace(&mut self.last_read, counts) != counts)
            .then(|| Background::of_moved(running.into(), unseen.into(), WAIT))
    }

    fn read<const N: usize>(&self, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, offset).ok();
        bytes
    }
}
