//! The live runs of a session or of the Super-agent, at most one for each key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, watch};

use super::{Command, Handle, Spec, Tools, drive};
use crate::agent::catalog::Agent;
use crate::daemon::{OffLoop, Timer, off_loop};
use crate::protocol::run::{Cause, Event, Failure};

pub struct Pool<Key> {
    runs: BTreeMap<Key, Live>,
    on_event: Arc<dyn Fn(Key, Event) + Send + Sync>,
}

struct Live {
    handle: Handle,
    is_stopped: watch::Sender<bool>,
    idle_timer: Option<Timer>,
}

impl<Key: Ord + Copy + Send + 'static> Pool<Key> {
    /// Each run's last event is [`Event::Exited`], which its owner follows with [`Self::remove`].
    pub fn new(on_event: impl Fn(Key, Event) + Send + Sync + 'static) -> Self {
        Self { runs: BTreeMap::new(), on_event: Arc::new(on_event) }
    }

    /// Starts a run, which takes messages at once. A stop does not wait for `specify`.
    pub fn start(
        &mut self,
        key: Key,
        agent: &Agent,
        specify: impl FnOnce(&OffLoop) -> Result<Spec> + Send + 'static,
        tools: Option<Tools>,
    ) {
        let (commands, receiver) = mpsc::unbounded_channel();
        let (is_stopped, mut stop) = watch::channel(false);
        let on_event = self.on_event.clone();
        tokio::spawn(async move {
            let spec = tokio::select! {
                biased;
                _ = stop.wait_for(|is_stopped| *is_stopped) => {
                    return on_event(key, Event::Exited { failure: None });
                }
                spec = off_loop(specify) => spec,
            };
            let offer = move |_: &OffLoop| {
                let mut spec = spec?;
                let channel = tools.map(|tools| tools.offer(&mut spec)).transpose()?;
                Ok((spec, channel))
            };
            match off_loop(offer).await {
                Ok((spec, _channel)) => {
                    drive(spec, receiver, move |event| on_event(key, event)).await
                }
                Err(error) => on_event(key, Event::Exited { failure: Some(unlaunchable(&error)) }),
            }
        });
        let handle = Handle::new(commands, agent);
        self.runs.insert(key, Live { handle, is_stopped, idle_timer: None });
    }

    /// Starts a turn, or adds to the one under way.
    pub fn say(&mut self, key: Key, text: String) -> Result<()> {
        let run = self.runs.get_mut(&key).context("the run has ended")?;
        run.idle_timer = None;
        run.handle.send(text)
    }

    pub fn answer(&self, key: Key, approval: u64, allow: bool) {
        if let Some(run) = self.runs.get(&key) {
            run.handle.answer(approval, allow);
        }
    }

    pub fn stop(&self, key: Key) {
        if let Some(run) = self.runs.get(&key) {
            run.is_stopped.send_replace(true);
            run.handle.stop();
        }
    }

    pub fn stop_all(&self) {
        self.runs.keys().for_each(|key| self.stop(*key));
    }

    /// Stops the run if nothing is said to it for this long.
    pub fn stop_when_idle(&mut self, key: Key, time: Duration) {
        let Some(run) = self.runs.get_mut(&key) else { return };
        let is_stopped = run.is_stopped.clone();
        let commands = run.handle.commands.clone();
        run.idle_timer = Some(Timer::start(async move {
            tokio::time::sleep(time).await;
            is_stopped.send_replace(true);
            commands.send(Command::Stop).ok();
        }));
    }

    /// Keeps a run that has begun a turn by itself.
    pub fn keep(&mut self, key: Key) {
        if let Some(run) = self.runs.get_mut(&key) {
            run.idle_timer = None;
        }
    }

    /// Forgets a run that has exited.
    pub fn remove(&mut self, key: Key) {
        self.runs.remove(&key);
    }

    pub fn has(&self, key: Key) -> bool {
        self.runs.contains_key(&key)
    }

    /// Whether the run is on its way out. Its conversation can be resumed only once it has gone.
    pub fn is_leaving(&self, key: Key) -> bool {
        self.runs.get(&key).is_some_and(|run| *run.is_stopped.borrow() || run.handle.is_ending())
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }
}

/// The failure of a run that could not be set up.
pub fn unlaunchable(error: &anyhow::Error) -> Failure {
    Failure::new(Cause::Setup, format!("{error:#}"), "Choose another route or directory.")
}
