//! libssh2 as a transport: one connection, in this process, that many channels share.

mod login;
mod pump;

use std::time::Duration;

use tokio::io::BufReader;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::timeout;

pub(super) use login::connect;

use super::channel::{Carrier, Channel, Errors};

/// Between a channel's user and the connection, in each direction.
const PIPE: usize = 32 << 10;
/// A connection that has stood idle may have died unnoticed.
const OPEN_PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Connection {
    requests: mpsc::UnboundedSender<pump::Request>,
    task: AbortHandle,
}

pub enum Refusal {
    /// The server allows no more channels on this connection.
    Full,
    Broken,
}

/// Keeps a channel open.
pub struct Lease {
    pub connection: Connection,
    _held: oneshot::Sender<()>,
}

impl Connection {
    fn new(pump: pump::Pump) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        Self { requests, task: tokio::spawn(pump.run(queue)).abort_handle() }
    }

    pub fn is_open(&self) -> bool {
        !self.requests.is_closed()
    }

    pub fn close(&self) {
        self.task.abort();
    }

    pub async fn open(&self, command: &str) -> Result<Channel, Refusal> {
        let ((ours, pipe), errors) = (tokio::io::duplex(PIPE), Errors::new());
        let ((held, released), (opened, outcome)) = (oneshot::channel(), oneshot::channel());
        let ends = pump::Ends { pipe, errors: errors.clone(), released };
        self.requests.send(pump::Request { command: command.into(), ends, opened }).ok();
        let Ok(Ok(outcome)) = timeout(OPEN_PATIENCE, outcome).await else {
            return Err(Refusal::Broken);
        };
        let (output, input) = tokio::io::split(ours);
        outcome.map(|()| Channel {
            input: Box::new(input),
            output: BufReader::new(Box::new(output)),
            errors,
            carrier: Carrier::Native(Lease { connection: self.clone(), _held: held }),
        })
    }
}
