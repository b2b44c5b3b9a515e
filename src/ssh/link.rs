//! One connection that is logged in, whichever transport carries it, and opening channels on it.

use std::path::PathBuf;

use super::channel::Channel;
use super::question::PATIENCE;
use super::settings::Settings;
use super::{Destination, Failure, Options, native, script, system};

/// What a channel leads to.
#[derive(Clone, Copy)]
pub enum Target {
    /// The host's `sh`, waiting for a script.
    Shell,
    /// A port on the host's loopback.
    Port(u16),
}

pub struct Link {
    pub settings: Settings,
    pub means: Means,
}

pub enum Means {
    Native(native::Connection),
    /// An `ssh` that shares its connection through a socket. The user's own is not ours to end.
    Master {
        socket: PathBuf,
        is_users: bool,
    },
}

/// Why a connection gives no channel.
pub enum Refusal {
    /// The server will not open it; for a shell, that means no more on this connection.
    Full,
    /// The connection has ended.
    Broken,
    Failed(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Link {
    pub fn may_be_open(&self) -> bool {
        match &self.means {
            Means::Native(connection) => connection.is_open(),
            Means::Master { .. } => true,
        }
    }

    pub async fn open(
        &self,
        options: &Options,
        host: &Destination,
        target: Target,
    ) -> Result<Channel, Refusal> {
        let marker = script::token();
        let command = script::bootstrap(&marker);
        let mut channel = match &self.means {
            Means::Native(connection) => connection.open(target, &command).await?,
            Means::Master { socket, .. } if system::is_shared_at(socket).await => {
                system::join(options, host, &self.settings, socket, target, &command).await?
            }
            Means::Master { .. } => return Err(Refusal::Broken),
        };
        if let Target::Port(_) = target {
            return Ok(channel);
        }
        let greeted = tokio::time::timeout(PATIENCE, channel.skip_to(&marker));
        match greeted.await.unwrap_or_else(|_| Err(Failure::silence())) {
            Ok(()) => Ok(channel),
            Err(_) if system::was_refused(&channel) => Err(Refusal::Full),
            Err(failure) => Err(failure.into()),
        }
    }
}
