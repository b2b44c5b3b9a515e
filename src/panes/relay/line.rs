//! The channel that brings an agent's events from its host and takes answers back. It goes on
//! after a lost link with the first event that it has not had.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, watch};

use crate::protocol::MAX_TEXT;
use crate::ssh::{Cause, Input, Output, Peer, script};

const RELAY: &str = include_str!("../../../assets/remote/relay.sh");
/// The pauses before it tries again by itself. After that it waits for its pane to connect.
const PAUSES: [u64; 3] = [1, 2, 4];

pub enum News {
    Event(Event),
    /// All the events so far have come.
    Current,
    /// The channel has closed, and this says why if it is not tried again.
    Lost(Option<String>),
}

/// What `assets/remote/event.sh` was given.
pub struct Event {
    pub kind: String,
    /// The process that may wait for an answer.
    pub waiter: u32,
    pub body: Vec<u8>,
    /// An earlier server may have acted on it.
    pub is_repeat: bool,
}

/// One line for a pipe in the agent's directory of events.
pub struct Letter {
    pub pipe: String,
    pub line: String,
}

pub struct Line {
    pub peer: Peer,
    /// The pane's id on the host, and the agent's pid.
    pub pane: String,
    pub agent: u32,
    pub news: mpsc::Sender<News>,
    pub letters: mpsc::UnboundedReceiver<Letter>,
    /// Changes each time that the pane has connected anew.
    pub connections: watch::Receiver<()>,
}

impl Line {
    pub async fn run(mut self) {
        let mut next = 1;
        let mut pauses = PAUSES.iter();
        let mut connections = self.connections.clone();
        loop {
            let before = next;
            let error = tokio::select! {
                Err(error) = self.attend(&mut next) => error,
                Ok(()) = connections.changed() => {
                    pauses = PAUSES.iter();
                    continue;
                }
                else => return,
            };
            if next > before {
                pauses = PAUSES.iter();
            }
            // Logins that keep failing get an address banned.
            let cause = error.downcast_ref::<crate::ssh::Failure>().map(|failure| failure.cause);
            let may_pass = matches!(cause, None | Some(Cause::Unreachable | Cause::Setup));
            let pause = pauses.next().filter(|_| may_pass);
            self.news.send(News::Lost(pause.is_none().then(|| format!("{error:#}")))).await.ok();
            let wait = tokio::time::sleep(Duration::from_secs(pause.copied().unwrap_or_default()));
            tokio::select! {
                () = wait, if pause.is_some() => {}
                Ok(()) = connections.changed() => pauses = PAUSES.iter(),
                else => return,
            }
        }
    }

    async fn attend(&mut self, next: &mut u64) -> Result<()> {
        let variables = script::variables(&[
            ("id", &self.pane),
            ("agent", &self.agent.to_string()),
            ("next", &next.to_string()),
        ]);
        let Peer { client, host, asker } = &self.peer;
        let (mut channel, _) = client.exec(host, &(variables + RELAY), asker).await?;
        tokio::select! {
            ended = listen(&mut channel.output, next, &self.news) => ended,
            ended = deliver(&mut channel.input, &mut self.letters) => ended,
        }
    }
}

async fn listen(output: &mut Output, next: &mut u64, news: &mpsc::Sender<News>) -> Result<()> {
    loop {
        let mut heading = String::new();
        (&mut *output).take(64).read_line(&mut heading).await?;
        ensure!(heading.ends_with('\n'), "the connection closed");
        let Some((sent, size)) = heading.trim_end().split_once(' ') else {
            news.send(News::Current).await.ok();
            continue;
        };
        let size: u64 = size.parse().context("the host sent something other than an event")?;
        let mut rest = (&mut *output).take(size);
        let mut bytes = Vec::new();
        (&mut rest).take(MAX_TEXT as u64).read_to_end(&mut bytes).await?;
        let excess = tokio::io::copy(&mut rest, &mut tokio::io::sink()).await?;
        ensure!(rest.limit() == 0, "the connection closed");
        if let Some(event) = parse(&bytes, sent == "again").filter(|_| excess == 0) {
            news.send(News::Event(event)).await.ok();
        }
        *next += 1;
    }
}

fn parse(bytes: &[u8], is_repeat: bool) -> Option<Event> {
    let end = bytes.iter().position(|byte| *byte == b'\n')?;
    let (kind, waiter) = str::from_utf8(&bytes[..end]).ok()?.split_once(' ')?;
    let body = bytes[end + 1..].into();
    Some(Event { kind: kind.into(), waiter: waiter.parse().ok()?, body, is_repeat })
}

async fn deliver(input: &mut Input, letters: &mut mpsc::UnboundedReceiver<Letter>) -> Result<()> {
    while let Some(Letter { pipe, line }) = letters.recv().await {
        input.write_all(format!("{pipe} {}\n", line.trim_end()).as_bytes()).await?;
    }
    Ok(())
}
