//! Gives a copy of a pane's output to a command, such as one that keeps a log.

use std::future::poll_fn;
use std::task::{Context, Poll};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::pty::Device;
use crate::session::UserCommand;

/// A command that falls this far behind is cut off, so that it never holds the pane up.
const MAX_UNREAD: usize = 64 << 20;

/// A command's input, if the pane is piped. Dropping it ends that, after what is still queued.
#[derive(Default)]
pub struct Pipe(pub Option<Device>);

impl Pipe {
    /// Starts the command, which is called `name` if it fails.
    pub fn to(command: UserCommand, name: String) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let input = Device::new(writer.into())?;
        command.input(reader).start(name);
        Ok(Self(Some(input)))
    }

    /// Says whether a command was reading.
    pub fn close(&mut self) -> bool {
        std::mem::take(self).0.as_ref().is_some_and(has_reader)
    }

    /// It fails, and closes the pipe, if the command has fallen too far behind.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(input) = &mut self.0 else { return Ok(()) };
        input.send(bytes);
        let is_over = input.backlog() > MAX_UNREAD || (input.backlog() > 0 && !has_reader(input));
        ensure!(!(is_over && self.close()), "its command was {} MiB behind", MAX_UNREAD >> 20);
        Ok(())
    }

    pub fn flush(&mut self, cx: &mut Context<'_>) {
        _ = self.0.as_mut().map(|input| poll_flush(input, cx));
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        if let Some(mut input) = self.0.take().filter(|input| input.backlog() > 0) {
            tokio::spawn(poll_fn(move |cx| poll_flush(&mut input, cx)));
        }
    }
}

fn poll_flush(input: &mut Device, cx: &mut Context<'_>) -> Poll<()> {
    while input.poll_flush(cx) {}
    if input.backlog() == 0 { Poll::Ready(()) } else { Poll::Pending }
}

fn has_reader(input: &Device) -> bool {
    let mut end = [PollFd::new(input.fd(), PollFlags::OUT)];
    poll(&mut end, Some(&Timespec::default())).ok();
    !end[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
