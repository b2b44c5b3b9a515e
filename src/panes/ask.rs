//! Prompts for live agents: a queue for each pane, and the delivery that [`Question`] decides on.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use super::relay::Reception;
use super::{Links, Opening, Panes};
use crate::agent::catalog::Catalog;
use crate::agent::cli;
use crate::agent::pane::{Composer, Question, Step};
use crate::daemon::Jobs;
use crate::protocol::report::Report;
use crate::protocol::{About, Argument, ErrorKind, PaneId};
use crate::term::{Key, KeyCode, Mods};
use crate::workbench::{Pane, Workbench};

const MAX_QUEUED: usize = 64;

#[derive(Default)]
pub struct Asks {
    /// Oldest first. Only a pane's first is in progress.
    queue: Vec<Ask>,
    last_id: u64,
    deadline: Option<Instant>,
}

struct Ask {
    id: u64,
    pane: PaneId,
    /// The pane's program and its agent. Their successors are not asked in their place.
    program: Option<u32>,
    agent: Option<u32>,
    question: Question,
    reply: oneshot::Sender<Result<String>>,
}

/// A prompt that has been queued. If this is dropped, one that is still unsent stays so.
pub struct Asked {
    id: u64,
    reply: oneshot::Receiver<Result<String>>,
    jobs: Jobs<Panes>,
}

impl Asked {
    /// The exact reply, or the reason for having none. It is given up when `patience` resolves.
    pub async fn reply(mut self, patience: impl Future) -> Result<String> {
        tokio::select! {
            reply = &mut self.reply => return reply.context("the session has ended")?,
            _ = patience => self.give_up(),
        }
        (&mut self.reply).await.context("the session has ended")?
    }

    fn give_up(&self) {
        let id = self.id;
        self.jobs.send(move |panes| panes.asks.give_up(id));
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl Panes {
    /// Gives `text` to the pane's agent once that is free, and wakes one that sleeps.
    pub fn ask(&mut self, pane: PaneId, text: &str) -> Result<Asked> {
        self.inspect(pane);
        let (id, reply) = self.asks.add(self.workbench.pane(pane)?, text, &self.session.catalog)?;
        if self.workbench.pane(pane)?.is_asleep() {
            self.start(pane, Opening::default());
        }
        Ok(Asked { id, reply, jobs: self.jobs.clone() })
    }

    pub(super) fn advance_asks(&mut self, now: Instant) {
        self.asks.deadline = None;
        for (id, pane) in self.asks.firsts() {
            let mut again = Some(now);
            let step = self.asks.next_step(id, &self.workbench, &self.links, now);
            // An agent that takes a prompt has woken, and keys must reach it during the turn.
            if let Ok(Step::Type(_) | Step::Post(..)) = step
                && let Ok(asked) = self.workbench.pane_mut(pane)
            {
                asked.wake = None;
            }
            match step {
                Ok(Step::Wait(until)) => again = until,
                Ok(Step::Type(text)) => {
                    // One write, so that no key of the user's comes between the text and its Enter.
                    let enter = Key::new(KeyCode::Enter, Mods::empty()).into();
                    let typed = self.type_into(pane, |modes| {
                        [modes.encode_paste(text.as_bytes()), modes.encode_key(&enter)].concat()
                    });
                    typed.unwrap_or_else(|error| self.asks.finish(id, Err(error)));
                }
                Ok(Step::Post(inbox, line)) => {
                    match self.links.get(pane).and_then(|link| link.relay.as_ref()) {
                        Some(relay) => relay.post(line),
                        None => post(id, inbox, line, self.jobs.clone()),
                    }
                }
                Ok(Step::Finish(result)) => self.asks.finish(id, result),
                Err(error) => self.asks.finish(id, Err(error)),
            }
            self.asks.deadline = self.asks.deadline.into_iter().chain(again).min();
        }
    }
}

fn post(id: u64, inbox: PathBuf, line: String, jobs: Jobs<Panes>) {
    tokio::spawn(async move {
        let posted = async { UnixStream::connect(inbox).await?.write_all(line.as_bytes()).await };
        if let Err(error) = posted.await.context("cannot reach its inbox") {
            jobs.send(move |panes| panes.asks.finish(id, Err(error)));
        }
    });
}

impl Asks {
    pub fn panes(&self) -> BTreeSet<PaneId> {
        self.queue.iter().map(|ask| ask.pane).collect()
    }

    pub fn end_all(&mut self, why: &'static str) {
        while let Some(id) = self.queue.first().map(|ask| ask.id) {
            self.finish(id, Err(anyhow!(why)));
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn hear(&mut self, pane: &Pane, report: &Report) {
        if let Some(ask) = self.queue.iter_mut().find(|ask| ask.pane == pane.id)
            && pane.tracker.pid() == Some(report.pid())
        {
            ask.question.hear(report, &pane.tracker, Instant::now());
        }
    }

    fn add(
        &mut self,
        asked: &Pane,
        text: &str,
        catalog: &Catalog,
    ) -> Result<(u64, oneshot::Receiver<Result<String>>)> {
        let pane = asked.id;
        if !asked.is_live() && !asked.is_asleep() && !asked.is_disconnected() {
            return Err(ErrorKind::Exited.error(format!("pane {pane} has exited")))
                .about(Argument::Pane);
        }
        // Just after a restart, a shell's pane is still starting the agent that was typed there.
        let agent = asked.conversation().map_or(asked.agent().to_owned(), |known| known.agent);
        let cli = catalog.get(&agent)?.wiring.cli().with_context(|| {
            let running = asked.running().unwrap_or("a shell");
            format!(
                "pane {pane} runs {running}; only these can be asked: {}",
                cli::names().join(", ")
            )
        });
        let cli = cli.about(Argument::Pane)?;
        let question = Question::new(cli, text, Instant::now()).about(Argument::Message)?;
        let queued = self.queue.iter().filter(|ask| ask.pane == pane).count();
        ensure!(
            queued < MAX_QUEUED,
            Argument::Pane.error(format!("{MAX_QUEUED} prompts already wait for pane {pane}"))
        );
        self.last_id += 1;
        let id = self.last_id;
        let (reply, answer) = oneshot::channel();
        self.queue.push(Ask {
            id,
            pane,
            program: asked.pid(),
            agent: asked.tracker.pid(),
            question,
            reply,
        });
        self.deadline = Some(Instant::now());
        Ok((id, answer))
    }

    /// Each pane's first, with that pane.
    fn firsts(&self) -> Vec<(u64, PaneId)> {
        let mut panes = BTreeSet::new();
        self.queue
            .iter()
            .filter(|ask| panes.insert(ask.pane))
            .map(|ask| (ask.id, ask.pane))
            .collect()
    }

    fn next_step(
        &mut self,
        id: u64,
        workbench: &Workbench,
        links: &Links,
        now: Instant,
    ) -> Result<Step> {
        let ask = self.queue.iter_mut().find(|ask| ask.id == id).context("it was withdrawn")?;
        let closed = || ErrorKind::Exited.error("the pane was closed");
        let pane = workbench.panes.get(&ask.pane).ok_or_else(closed)?;
        if pane.is_disconnected() {
            ask.question.pause();
            return Ok(Step::Wait(None));
        }
        ask.program = ask.program.or(pane.pid());
        ask.agent = ask.agent.or(pane.tracker.pid());
        let is_same = pane.pid() == ask.program && pane.tracker.pid() == ask.agent;
        let link = links.get(ask.pane).filter(|_| is_same);
        let link = link.ok_or_else(|| ErrorKind::Exited.error("the agent has exited"))?;
        match link.relay.as_ref().map(|relay| &relay.reception) {
            Some(Reception::Failed(why)) => bail!("its agent cannot be heard: {why}"),
            Some(Reception::Current) => {}
            None if pane.host().is_none() => {}
            None if !pane.is_agent() => return Err(ErrorKind::Exited.error("the agent has exited")),
            _ => {
                ask.question.pause();
                return Ok(Step::Wait(None));
            }
        }
        // What was typed to wake it goes first.
        if pane.wake.as_ref().is_some_and(|wake| wake.size() > 0) {
            return Ok(Step::Wait(None));
        }
        let keys_shown = link.keys_shown(pane);
        let cli = ask.question.cli();
        let is_typed_into = cli.pane_profile().typing.is_some();
        let composer = || is_typed_into.then(|| Composer::read(cli, &pane.terminal));
        Ok(ask.question.step(&pane.tracker, composer, keys_shown, now))
    }

    fn give_up(&mut self, id: u64) {
        let is_sent = self.queue.iter().any(|ask| ask.id == id && ask.question.is_sent());
        let fate = if is_sent { "the prompt was sent" } else { "nothing was sent" };
        self.finish(id, Err(ErrorKind::TimedOut.error(format!("timed out; {fate}"))));
    }

    fn finish(&mut self, id: u64, result: Result<String>) {
        if let Some(index) = self.queue.iter().position(|ask| ask.id == id) {
            let Ask { pane, reply, .. } = self.queue.remove(index);
            reply.send(result.with_context(|| format!("no reply from pane {pane}"))).ok();
        }
    }
}
