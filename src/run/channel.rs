//! How a run's MCP server reaches whoever started the run.
//!
//! A confined process may have no Unix socket, so calls go through a FIFO that only this run is
//! allowed to write. Who is calling follows from the channel, never from a message. Each answer is a
//! file beside the FIFO: a CLI may start several MCP servers, which would take each other's answers
//! from a shared pipe.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};
use uuid::Uuid;

use crate::pty::Fifo;
use crate::store;

const FIFO: &str = "calls";
const MAX_LINE: u64 = 8 << 20;
const MAX_OPEN_CALLS: usize = 64;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
enum Message<T> {
    Call(u128, T),
    /// The answer has been read, or is no longer wanted.
    Forget(u128),
}

type Answer = Result<String, String>;

/// The listening end. Dropping it drops the calls under way.
pub struct Channel {
    listener: AbortHandle,
    /// What a confined caller must be allowed to write.
    pub fifo: PathBuf,
}

impl Channel {
    /// `directory` is made afresh, and must be one that the run cannot write in.
    pub fn open<
        T: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<String>> + Send + 'static,
    >(
        directory: &Path,
        answer: impl Fn(T) -> F + Send + 'static,
    ) -> Result<Self> {
        let fifo = directory.join(FIFO);
        let make = || {
            fs::remove_dir_all(directory).ok();
            store::create_private(directory)?;
            Fifo::make(&fifo)?;
            Fifo::open(&fifo)
        };
        let calls = make().with_context(|| format!("cannot make {}", fifo.display()))?;
        let listener = tokio::spawn(listen(calls, directory.to_owned(), answer)).abort_handle();
        Ok(Self { listener, fifo })
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn listen<T: DeserializeOwned, F: Future<Output = Result<String>> + Send + 'static>(
    calls: Fifo,
    directory: PathBuf,
    answer: impl Fn(T) -> F,
) -> io::Result<()> {
    let (mut calls, mut tasks) = (BufReader::new(calls), JoinSet::new());
    let mut open = BTreeMap::<u128, AbortHandle>::new();
    loop {
        let mut line = Vec::new();
        (&mut calls).take(MAX_LINE).read_until(b'\n', &mut line).await?;
        while tasks.try_join_next().is_some() {}
        match serde_json::from_slice(&line) {
            Ok(Message::Call(id, call))
                if !open.contains_key(&id) && open.len() < 2 * MAX_OPEN_CALLS =>
            {
                let call = (open.len() < MAX_OPEN_CALLS).then(|| answer(call));
                let file = answer_file(&directory, id);
                let task = tasks.spawn(async move {
                    let answer: Answer = match call {
                        Some(call) => call.await.map_err(|error| format!("{error:#}")),
                        None => Err(format!("at most {MAX_OPEN_CALLS} calls can be open at once")),
                    };
                    let write = move || store::replace_file(&file, &serde_json::to_vec(&answer)?);
                    if let Ok(Err(error)) = spawn_blocking(write).await {
                        tracing::warn!("cannot answer a run: {error}");
                    }
                });
                open.insert(id, task);
            }
            Ok(Message::Forget(id)) => {
                if let Some(task) = open.remove(&id) {
                    task.abort();
                    tokio::fs::remove_file(answer_file(&directory, id)).await.ok();
                }
            }
            _ => {}
        }
    }
}

fn answer_file(directory: &Path, id: u128) -> PathBuf {
    directory.join(format!("{id:x}"))
}

/// The calling end. Dropping the future drops the call at the other end.
pub async fn call(directory: &Path, call: &impl Serialize) -> Result<String> {
    struct Forget<'a>(&'a Path, u128);
    impl Drop for Forget<'_> {
        fn drop(&mut self) {
            send(self.0, &Message::<()>::Forget(self.1)).ok();
        }
    }

    let id = Uuid::new_v4().as_u128();
    send(directory, &Message::Call(id, call))?;
    let _forget = Forget(directory, id);
    let mut pause = Duration::from_millis(2);
    loop {
        tokio::time::sleep(pause).await;
        if let Ok(answer) = fs::read(answer_file(directory, id)) {
            return serde_json::from_slice::<Answer>(&answer)?.map_err(anyhow::Error::msg);
        }
        open_fifo(directory)?;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Fails if nobody listens.
fn open_fifo(directory: &Path) -> Result<File> {
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    options.open(directory.join(FIFO)).context("superterm cannot be reached")
}

fn send(directory: &Path, message: &Message<impl Serialize>) -> Result<()> {
    // The first line end cuts off whatever a killed caller left.
    let line = format!("\n{}\n", serde_json::to_string(message)?);
    ensure!((line.len() as u64) < MAX_LINE, "a call has at most {} MiB", MAX_LINE >> 20);
    let mut fifo = open_fifo(directory)?;
    rustix::fs::fcntl_setfl(&fifo, rustix::fs::OFlags::empty())?;
    // A long write to a pipe could be mixed with another's.
    let turn = File::open(directory)?;
    turn.lock()?;
    Ok(fifo.write_all(line.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runtime() -> tokio::runtime::Runtime {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
    }

    #[test]
    fn callers_side_by_side_get_their_own_answers_despite_rubbish() {
        let home = tempfile::tempdir().unwrap();
        let directory = home.path().join("channel");
        runtime().block_on(async {
            let channel =
                Channel::open(&directory, |text: String| async move { Ok(text.to_uppercase()) })
                    .unwrap();
            fs::write(&channel.fifo, "{\"Call\":[1,").unwrap();
            let callers = ["a", "b", "c"].map(|letter| {
                let (directory, text) = (directory.clone(), letter.repeat(200_000));
                spawn_blocking(move || {
                    runtime().block_on(call(&directory, &text)).unwrap() == text.to_uppercase()
                })
            });
            for caller in callers {
                assert!(caller.await.unwrap());
            }
        });
        let error = runtime().block_on(call(&directory, &"late")).unwrap_err();
        assert_eq!(error.to_string(), "superterm cannot be reached");
    }
}
