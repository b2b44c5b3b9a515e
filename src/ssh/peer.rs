//! A host as a thread uses it: scripts that take several steps, and bytes in both directions.
//! Everything here blocks.

use std::io::ErrorKind;
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::channel::{Errors, SCRIPT_PATIENCE};
use super::{Asker, Channel, Client, Destination, Failure};

/// Comes before each script, so that a step which takes long is not taken for a dead link.
const SIGNS_OF_LIFE: &str = "(while kill -0 $$ 2>/dev/null && printf '\\000' >&2; do sleep 1; done) </dev/null >/dev/null &\n";
/// The most bytes that are taken from a host at once.
const MAX_RECEIVED: u64 = 256 << 20;
const PIECE: usize = 32 << 10;

#[derive(Clone)]
pub struct Peer {
    pub client: Client,
    pub host: Destination,
    pub asker: Asker,
}

/// A script that runs on a host.
pub struct Exchange {
    peer: Peer,
    channel: Channel,
    /// What it said before its latest `ready`.
    pub facts: Vec<Vec<String>>,
}

impl Peer {
    /// Runs `script` until it first says `ready`, which it must do soon.
    pub fn run(&self, script: &str) -> Result<Exchange> {
        let script = format!("{SIGNS_OF_LIFE}{script}");
        let started =
            Handle::current().block_on(self.client.exec(&self.host, &script, &self.asker));
        let (channel, facts) = started.with_context(|| self.host.to_string())?;
        Ok(Exchange { peer: self.clone(), channel, facts })
    }
}

impl Exchange {
    /// Waits for the script's next `ready`.
    pub fn hear(&mut self) -> Result<()> {
        let heard = while_alive(self.channel.errors.clone(), self.channel.facts());
        self.facts = self.unless_silent(heard)?;
        Ok(())
    }

    /// The first word of the fact that has this name.
    pub fn said(&self, name: &str) -> Option<&str> {
        self.all_said(name).next()
    }

    /// The first word of each fact that has this name.
    pub fn all_said(&self, name: &str) -> impl Iterator<Item = &str> {
        let name = name.to_owned();
        let named = self.facts.iter().filter(move |fact| fact.first() == Some(&name));
        named.filter_map(|fact| fact.get(1)).map(String::as_str)
    }

    pub fn expect(&self, name: &str) -> Result<&str> {
        self.said(name).with_context(|| format!("the host did not say its {name}"))
    }

    /// Gives the script these bytes, and waits for its next `ready`.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(PIECE) {
            let errors = self.channel.errors.clone();
            let write = async { self.channel.input.write_all(piece).await.map_err(Failure::lost) };
            let written = while_alive(errors, write);
            self.unless_silent(written)?;
        }
        self.hear()
    }

    /// The bytes that follow a `ready`, of which the script has said the `size`.
    pub fn receive(&mut self) -> Result<Vec<u8>> {
        let size: u64 = self.expect("size")?.parse().context("the host gave a bad size")?;
        ensure!(size <= MAX_RECEIVED, "the host has more than {} MiB to send", MAX_RECEIVED >> 20);
        let mut bytes = Vec::new();
        let errors = self.channel.errors.clone();
        let mut part = (&mut self.channel.output).take(size);
        let read = while_alive(errors, async {
            part.read_to_end(&mut bytes).await.map_err(Failure::lost)
        });
        self.unless_silent(read)?;
        ensure!(bytes.len() as u64 == size, Failure::lost(ErrorKind::UnexpectedEof.into()));
        Ok(bytes)
    }

    /// A silent connection is ended, so that the next script does not wait on it too.
    fn unless_silent<T>(&self, result: Option<Result<T, Failure>>) -> Result<T, Failure> {
        result.unwrap_or_else(|| {
            Handle::current().block_on(self.peer.client.abandon(&self.peer.host, &self.channel));
            Err(Failure::silence())
        })
    }
}

/// None if the script's signs of life have stopped.
fn while_alive<T>(errors: Errors, work: impl Future<Output = T>) -> Option<T> {
    Handle::current().block_on(async {
        let mut work = pin!(work);
        loop {
            match timeout(SCRIPT_PATIENCE, &mut work).await {
                Ok(done) => return Some(done),
                Err(_) if errors.last_heard().elapsed() < SCRIPT_PATIENCE / 2 => {}
                Err(_) => return None,
            }
        }
    })
}
