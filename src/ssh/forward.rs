//! Bringing a port of a host to this machine's loopback. The listener is our own and each of its
//! connections takes a channel when it comes, so a lost link does not end it.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::channel::Carrier;
use super::{Client, Destination, Failure, system};

/// More wait their turn.
const MAX_CONNECTIONS: usize = 128;
/// After a connection could not be taken, as when no descriptor is left.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Forward {
    pub host: Destination,
    /// On the host's loopback.
    pub port: u16,
    /// On this machine's.
    pub local: u16,
}

impl Forward {
    /// Takes its local port, or any other if that is not to be had.
    pub fn listen(&mut self) -> io::Result<TcpListener> {
        let bind = |port| {
            let socket = TcpSocket::new_v4()?;
            // Elsewhere, this would take a port from a program that listens on every address.
            socket.set_reuseaddr(cfg!(target_os = "linux"))?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
            socket.listen(MAX_CONNECTIONS as u32)
        };
        let listener = bind(self.local).or_else(|_| bind(0))?;
        self.local = listener.local_addr()?.port();
        Ok(listener)
    }

    /// Never ends; dropping it ends its connections. A failure is reported once while it lasts.
    pub async fn serve(self, listener: TcpListener, client: Client, report: impl Fn(&Failure)) {
        let mut connections = JoinSet::new();
        let mut last_failure = None;
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    match accepted {
                        Ok((stream, _)) => {
                            connections.spawn(self.clone().carry(stream, client.clone()));
                        }
                        Err(_) => tokio::time::sleep(PAUSE).await,
                    }
                }
                Some(Ok(outcome)) = connections.join_next() => {
                    let failure = outcome.err();
                    if failure != last_failure {
                        failure.iter().for_each(&report);
                    }
                    last_failure = failure;
                }
            }
        }
    }

    async fn carry(self, mut stream: TcpStream, client: Client) -> Result<(), Failure> {
        stream.set_nodelay(true)?;
        let mut channel = client.reach(&self.host, self.port).await?;
        let (mut to_host, mut from_host) = channel.take_streams();
        let (mut from_here, mut to_here) = stream.split();
        let sending = async move {
            tokio::io::copy(&mut from_here, &mut to_host).await.ok();
            to_host.shutdown().await.ok();
            drop(to_host);
            std::future::pending().await
        };
        // As with `ssh -W`, the connection is over when the host has nothing more to say.
        tokio::select! {
            _ = tokio::io::copy_buf(&mut from_host, &mut to_here) => {}
            () = sending => {}
        }
        drop(stream);
        if let Carrier::System(helper) = &mut channel.carrier {
            helper.finish().await;
        }
        if system::was_refused(&channel) { Err(Failure::closed_port(self.port)) } else { Ok(()) }
    }
}
