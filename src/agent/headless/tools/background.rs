//! The shell tools. A long command moves to the background when a message waits for the model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, sleep_until, timeout};

use super::shell::{self, Running};
use super::{Board, STOP, WAIT};
use crate::agent::headless::LONG_COMMAND;

/// How often the board is read during a long command.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shell {
    /// Without one, no command moves.
    board: Option<PathBuf>,
    #[serde(skip)]
    moved: Arc<Mutex<Moved>>,
}

/// The commands in the background. One stays until the model has seen its end.
#[derive(Default)]
struct Moved {
    commands: BTreeMap<u64, Arc<Running>>,
    last_id: u64,
}

impl Shell {
    pub fn new(board: Option<PathBuf>) -> Self {
        Self { board, moved: Arc::default() }
    }

    /// Gives the output, as an error if the command fails. Dropping the future ends the command.
    pub async fn run(
        &self,
        command: &str,
        directory: &Path,
        seconds: Option<u64>,
    ) -> Result<String> {
        let command = Arc::new(Running::start(command, directory, seconds)?);
        if self.ends_before_message(&command).await {
            return command.result().await;
        }
        let id = self.update(|moved| {
            moved.last_id += 1;
            moved.commands.insert(moved.last_id, command.clone());
            moved.last_id
        });
        let (shell, watched) = (self.clone(), command.clone());
        tokio::spawn(async move {
            watched.end().await.ok();
            shell.update(|_| ());
        });
        Ok(made_way(id, &command))
    }

    /// As [`Self::run`] for a command in the background, but its own time limit is not this one.
    pub async fn wait(&self, id: u64, seconds: Option<u64>) -> Result<String> {
        let command = self.find(id)?;
        match timeout(shell::time_limit(seconds), self.ends_before_message(&command)).await {
            Ok(true) => {
                self.update(|moved| moved.commands.remove(&id));
                Ok(command.result().await? + "\nThe command succeeded.")
            }
            Ok(false) => Ok(made_way(id, &command)),
            Err(_) => Ok(format!("{}\nThe command still runs.", command.take_output())),
        }
    }

    pub async fn stop(&self, id: u64) -> Result<String> {
        let command = self.find(id)?;
        self.update(|moved| moved.commands.remove(&id));
        command.stop();
        Ok(command.result().await.unwrap_or_else(|ending| ending.to_string()))
    }

    async fn ends_before_message(&self, command: &Running) -> bool {
        let message = async {
            sleep_until(command.began + LONG_COMMAND).await;
            while !self.board().is_some_and(|board| board.message_waits()) {
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            _ = command.end() => true,
            () = message => false,
        }
    }

    fn find(&self, id: u64) -> Result<Arc<Running>> {
        let commands = &self.lock().commands;
        commands.get(&id).cloned().with_context(|| {
            format!("No command has the id {id}. The ids are {:?}.", commands.keys())
        })
    }

    /// Makes a change, and tells the run what follows.
    fn update<T>(&self, change: impl FnOnce(&mut Moved) -> T) -> T {
        let mut moved = self.lock();
        let result = change(&mut moved);
        let ended = moved.commands.values().filter(|command| command.has_ended()).count();
        if let Some(board) = self.board() {
            board.set_commands(moved.commands.len() - ended, ended);
        }
        result
    }

    fn board(&self) -> Option<Board> {
        Board::open(self.board.as_ref()?).ok()
    }

    fn lock(&self) -> MutexGuard<'_, Moved> {
        self.moved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn made_way(id: u64, command: &Running) -> String {
    format!(
        "{}\nThe command goes on in the background with the id {id}, because the user has sent a \
         message. If that message does not follow here, end your turn now, and it will come. Then \
         get the command's result with {WAIT}, or end it with {STOP}. Do not run it again.",
        command.take_output()
    )
}
