//! libssh2 as a transport: one connection, in this process, that many channels share.

mod login;
mod pump;

use std::time::Duration;

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::timeout;

pub(super) use login::{Login, connect};

use super::channel::{Carrier, Channel, Errors};
use super::link::{Refusal, Target};

/// Between a channel's user and the connection, in each direction.
const PIPE: usize = 32 << 10;
/// A connection that has stood idle may have died unnoticed.
const OPEN_PATIENCE: Duration = Duration::from_secs(8);

pub struct Connection {
    requests: mpsc::UnboundedSender<pump::Request>,
    task: AbortHandle,
    /// libssh2 opens one channel at a time, and the wait for a turn says nothing of the link.
    turn: Mutex<()>,
}

/// Keeps a channel open.
pub struct Lease {
    _held: oneshot::Sender<()>,
}

impl Connection {
    fn new(pump: pump::Pump) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        Self { requests, task: tokio::spawn(pump.run(queue)).abort_handle(), turn: Mutex::new(()) }
    }

    pub fn is_open(&self) -> bool {
        !self.requests.is_closed()
    }

    pub fn close(&self) {
        self.task.abort();
    }

    /// A shell is given `command` to run.
    pub async fn open(&self, target: Target, command: &str) -> Result<Channel, Refusal> {
        let _turn = self.turn.lock().await;
        let ((ours, pipe), errors) = (tokio::io::duplex(PIPE), Errors::new());
        let ((held, released), (opened, outcome)) = (oneshot::channel(), oneshot::channel());
        let ends = pump::Ends { pipe, errors: errors.clone(), released };
        self.requests.send(pump::Request { target, command: command.into(), ends, opened }).ok();
        let Ok(Ok(outcome)) = timeout(OPEN_PATIENCE, outcome).await else {
            self.close();
            return Err(Refusal::Broken);
        };
        let (output, input) = tokio::io::split(ours);
        let carrier = Carrier::Native { _lease: Lease { _held: held } };
        outcome.map(|()| Channel::new(input, output, errors, carrier))
    }
}
