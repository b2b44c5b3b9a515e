//! Where a pane's bytes come from and go to.

use std::time::Instant;

use tokio::sync::watch;

use crate::pty::Pty;
use crate::ssh::pane::{Attachment, Order};
use crate::term::Size;

pub enum Source {
    Starting(Starting),
    Local(Pty),
    Remote(Attachment),
}

/// A program on this machine that a thread is starting. Dropping this gives the start up.
pub struct Starting {
    pub since: Instant,
    /// When its pane says that it waits.
    pub slow_at: Option<Instant>,
    /// What has been typed ahead.
    pub input: Vec<u8>,
    is_wanted: watch::Sender<()>,
}

impl Starting {
    pub fn new(since: Instant, slow_at: Instant) -> Self {
        Self { since, slow_at: Some(slow_at), input: Vec::new(), is_wanted: watch::Sender::new(()) }
    }

    /// It is closed once the start is over, or has been given up.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.is_wanted.subscribe()
    }
}

impl Source {
    pub fn pty(&self) -> Option<&Pty> {
        if let Self::Local(pty) = self { Some(pty) } else { None }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    pub fn send(&mut self, bytes: &[u8]) {
        match self {
            Self::Starting(start) => start.input.extend(bytes),
            Self::Local(pty) => pty.device.send(bytes),
            Self::Remote(_) if bytes.is_empty() => {}
            Self::Remote(remote) => remote.order(Order::Keys(bytes.into())),
        }
    }

    /// Bytes that were sent and have not been taken.
    pub fn backlog(&self) -> usize {
        match self {
            Self::Starting(start) => start.input.len(),
            Self::Local(pty) => pty.device.backlog(),
            Self::Remote(remote) => remote.backlog(),
        }
    }

    /// Whether something that was typed on this machine still waits to be read.
    pub fn has_unread_input(&self) -> bool {
        match self {
            Self::Starting(_) => true,
            Self::Local(pty) => pty.has_unread_input(),
            Self::Remote(_) => false,
        }
    }

    pub fn resize(&self, size: Size, cell_pixels: Option<(u16, u16)>) {
        match self {
            Self::Starting(_) => {}
            Self::Local(pty) => pty.resize(size, cell_pixels),
            Self::Remote(remote) => remote.order(Order::Resize(size)),
        }
    }
}
