//! Where a pane's bytes come from and go to.

use crate::pty::Pty;
use crate::ssh::pane::{Attachment, Order};
use crate::term::Size;

pub enum Source {
    Local(Pty),
    Remote(Attachment),
}

impl Source {
    pub fn pty(&self) -> Option<&Pty> {
        if let Self::Local(pty) = self { Some(pty) } else { None }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        match self {
            Self::Local(pty) => pty.device.send(bytes),
            Self::Remote(_) if bytes.is_empty() => {}
            Self::Remote(remote) => remote.order(Order::Keys(bytes.into())),
        }
    }

    /// Bytes that were sent and have not been taken.
    pub fn backlog(&self) -> usize {
        match self {
            Self::Local(pty) => pty.device.backlog(),
            Self::Remote(remote) => remote.backlog(),
        }
    }

    pub fn resize(&self, size: Size, cell_pixels: Option<(u16, u16)>) {
        match self {
            Self::Local(pty) => pty.resize(size, cell_pixels),
            Self::Remote(remote) => remote.order(Order::Resize(size)),
        }
    }
}
