//! Whoever asked for an upgrade, and what they are told.

use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use tokio::io::AsyncReadExt;

use crate::clients::ClientId;
use crate::protocol::encode;
use crate::protocol::upgrade::{Order, Progress};
use crate::server::{Jobs, Server};

pub enum Requester {
    Script(UnixStream),
    Keys(ClientId),
}

impl Requester {
    pub fn descriptor(&self) -> Option<RawFd> {
        if let Self::Script(stream) = self { Some(stream.as_raw_fd()) } else { None }
    }

    pub fn tell(&self, server: &mut Server, progress: Progress) {
        match (self, progress) {
            (Self::Script(stream), progress) => {
                encode(&progress).map(|line| (&*stream).write_all(&line)).ok();
            }
            (Self::Keys(id), Progress::Waiting(work)) => {
                if let Some(client) = server.clients.get_mut(*id) {
                    client.tell(format!("The upgrade waits for {work}"));
                }
            }
            (Self::Keys(_), Progress::Done(text)) => announce(server, text, false),
            (Self::Keys(_), Progress::Refused(text)) => announce(server, text, true),
        }
    }

    pub fn refuse(&self, server: &mut Server, error: impl Into<anyhow::Error>) {
        let text = format!("the session was not upgraded: {:#}", error.into());
        self.tell(server, Progress::Refused(text));
    }
}

/// The connection leaves the set of those that an upgrade waits for.
pub fn take_order(order: Order, mut stream: tokio::net::UnixStream, jobs: Jobs) -> Result<()> {
    let requester = Requester::Script(stream.as_fd().try_clone_to_owned()?.into());
    tokio::spawn(async move {
        let id = jobs.ask(|server| super::begin(server, order, requester)).await.flatten();
        stream.read_u8().await.ok();
        jobs.send(move |server| _ = server.upgrades.current.take_if(|it| Some(it.id) == id));
    });
    Ok(())
}

/// Tells the clients that are attached, and those that are on their way back.
pub fn announce(server: &mut Server, text: String, is_error: bool) {
    for client in server.clients.iter_mut() {
        if is_error { client.complain(&text) } else { client.tell(&text) }
    }
    server.upgrades.news = Some((text, is_error));
}
