//! The task behind a run: it moves lines between the process and the conversation, and keeps time.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::conversation::Conversation;
use super::process::{Ending, Process};
use super::{Command, Spec, surroundings};
use crate::agent::confine::{self, Confiner, Policy};
use crate::agent::headless::{self, Board, Journal, LONGEST_POLL, Launch, Remote, Signal, failure};
use crate::agent::probe;
use crate::git::guard::{Guard, Undone};
use crate::protocol::run::{Cause, Event, Failure, Outcome, Permission};
use crate::ssh;

/// How long a CLI gets to end its turn when interrupted, and then to exit, before it is signalled.
const GRACE: Duration = Duration::from_secs(3);
/// How often the board is read while a command is in the background.
const BOARD_PAUSE: Duration = Duration::from_millis(200);
/// How often a journal is asked why the model is silent, here and on a host.
const JOURNAL_PAUSE: Duration = Duration::from_secs(1);
const REMOTE_JOURNAL_PAUSE: Duration = Duration::from_secs(15);
/// Of text and tools' input. No model writes this much, and a transcript keeps all of it.
const MAX_TURN: usize = 32 << 20;

enum End {
    Stopped,
    Failed(Failure),
    /// The CLI closed its output unasked.
    Gone,
}

struct Driver<'a, F> {
    spec: &'a Spec,
    process: Process,
    conversation: Conversation,
    journal: Option<Box<dyn Journal>>,
    board: Option<Board>,
    /// What holds its commands, if they are on this machine.
    policy: Option<Arc<Policy>>,
    /// Of git's files, if it can write on this machine.
    guard: Option<Guard>,
    on_event: F,
    /// The bytes that count against [`MAX_TURN`].
    said: usize,
}

pub async fn drive(
    spec: Spec,
    mut commands: UnboundedReceiver<Command>,
    mut on_event: impl FnMut(Event),
) {
    let (launch, process, guard) = match launch(&spec).await {
        Ok(started) => started,
        Err(failure) => {
            if take_messages(&mut commands).next().is_some() {
                on_event(Event::TurnStarted);
                on_event(Event::TurnEnded {
                    outcome: Outcome::Failed(failure.clone()),
                    more: false,
                });
            }
            return on_event(Event::Exited { failure: Some(failure) });
        }
    };
    on_event(Event::Notice { text: launch.describe() });
    let Launch { protocol, confinement, journal, board, is_on_mac, leftovers, .. } = launch;
    let on_event = |mut event| {
        if let Event::TurnEnded { outcome: Outcome::Failed(failure), .. }
        | Event::Exited { failure: Some(failure) } = &mut event
        {
            failure::mind_keychain(&spec.agent, is_on_mac, failure);
        }
        on_event(event)
    };
    let policy = leftovers.confiner.as_ref().and_then(Confiner::policy).cloned().map(Arc::new);
    let conversation = Conversation::open(&spec, protocol, confinement);
    let mut driver = Driver {
        spec: &spec,
        process,
        conversation,
        journal,
        board,
        policy,
        guard,
        on_event,
        said: 0,
    };

    let end = driver.converse(&mut commands).await;
    // A message that crossed with a crash must not vanish without a word.
    for text in take_messages(&mut commands).filter(|_| !matches!(end, End::Stopped)) {
        driver.conversation.send(text);
    }
    if let Some((remote, channel)) = spec.remote.as_ref().zip(driver.process.silent_channel()) {
        remote.client.abandon(&remote.host, channel).await;
    }
    driver.wind_down(&end).await;

    let Driver { process, guard, mut conversation, mut on_event, .. } = driver;
    let (ending, complaints) = process.end().await;
    let undone = spawn_blocking(|| guard.map(Guard::finish)).await.ok().flatten();
    conversation.events.extend(undone.into_iter().flatten().map(notice));
    let opened = conversation.id.is_some();
    let mut failure = match (end, ending) {
        (End::Stopped, _) => None,
        (End::Failed(failure), _) => Some(failure),
        (End::Gone, Ending::LinkLost) => spec.remote.as_ref().map(|remote| {
            failure::new(
                &spec.agent,
                Cause::Network,
                format!("the link to {} was lost", remote.host),
            )
        }),
        (End::Gone, Ending::Exited(status)) => {
            let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
            let message = format!("{} ended unexpectedly{status}\n{complaints}", spec.agent.title);
            Some(match opened {
                true => failure::new(&spec.agent, Cause::Crash, message.trim()),
                false => failure::at_start(&spec.agent, message.trim()),
            })
        }
    };
    // Asking for the version first would slow every run down.
    if !opened
        && failure.is_some()
        && spec.remote.is_none()
        && headless::oldest_version(spec.agent.wiring).is_some()
    {
        let version = probe::version(&spec.agent, &spec.env).await;
        failure = version.and_then(|version| failure::too_old(&spec.agent, &version)).or(failure);
    }
    let _ = spawn_blocking(|| drop(leftovers)).await;
    conversation.close(failure);
    conversation.events.drain(..).for_each(&mut on_event);
}

async fn launch_remote(spec: &Spec, remote: &Remote) -> Result<(Launch, Process), Failure> {
    let failed = |failure: ssh::Failure| {
        let cause =
            if failure.cause == ssh::Cause::Unreachable { Cause::Network } else { Cause::Setup };
        let message = format!("{}: {}: {}", remote.host, failure.cause.name(), failure.detail);
        Failure::new(cause, message, failure.cause.remedy())
    };
    let (script, nobody) = (remote.script(spec), ssh::Asker::nobody());
    let (mut channel, facts) =
        remote.client.exec(&remote.host, &script, &nobody).await.map_err(failed)?;
    let (launch, plan) = headless::prepare_remote(spec, &facts)?;
    channel.go_on(&plan).await.map_err(failed)?;
    Ok((launch, Process::remote(channel)))
}

fn notice(undone: Undone) -> Event {
    Event::Undone { text: undone.to_string() }
}

async fn launch(spec: &Spec) -> Result<(Launch, Process, Option<Guard>), Failure> {
    if let Some(remote) = &spec.remote {
        return launch_remote(spec, remote).await.map(|(launch, process)| (launch, process, None));
    }
    let crash = |error: String| failure::new(&spec.agent, Cause::Crash, error);
    let mut spec = spec.clone();
    let start = move || {
        let fitted = surroundings::fit(&spec.directory, &mut spec.grant, &mut spec.env);
        let guarded = fitted.and_then(|_| match spec.permission {
            Permission::Workspace => {
                surroundings::guard(&spec.directory, &mut spec.grant, &spec.env)
            }
            Permission::ReadOnly | Permission::Full => Ok(None),
        });
        let mut guard = guarded
            .map_err(|error| failure::new(&spec.agent, Cause::Setup, format!("{error:#}")))?;
        let launch = headless::prepare(&spec)?;
        let policy = launch.leftovers.confiner.as_ref().and_then(Confiner::policy);
        surroundings::spare_what_is_protected(guard.as_mut(), policy);
        let mut supervision = match &launch.leftovers.confiner {
            Some(confiner) => confiner.supervision(),
            None => confine::supervision(&spec.superterm),
        };
        confine::tell_guard(&mut supervision, guard.as_ref());
        let process = Process::spawn(&supervision, &launch.command, &launch.directory, &launch.env);
        let message = |error| format!("cannot start {}: {error}", spec.superterm.display());
        Ok((
            launch,
            process.map_err(|error| failure::new(&spec.agent, Cause::Setup, message(error)))?,
            guard,
        ))
    };
    spawn_blocking(start).await.map_err(|error| crash(error.to_string()))?
}

/// Refuses further commands, and gives the messages that were already sent.
fn take_messages(commands: &mut UnboundedReceiver<Command>) -> impl Iterator<Item = String> {
    commands.close();
    std::iter::from_fn(|| commands.try_recv().ok()).filter_map(|command| match command {
        Command::Send(text) => Some(text),
        Command::Answer { .. } | Command::Stop => None,
    })
}

impl<F: FnMut(Event)> Driver<'_, F> {
    async fn converse(&mut self, commands: &mut UnboundedReceiver<Command>) -> End {
        let (mut silent_since, mut journal_asked) = (Instant::now(), Instant::now());
        loop {
            // Lines that are buffered already would be read without giving the loop a turn.
            tokio::task::coop::consume_budget().await;
            self.read_board();
            self.count_steps().await;
            self.consult_journal().await;
            self.explain_refusals().await;
            self.guard_git().await;
            self.flush();
            if let Some(failure) = self.conversation.fatal.take() {
                return End::Failed(failure);
            }
            if self.said > MAX_TURN {
                let agent = &self.spec.agent;
                let message =
                    format!("{} wrote over {} MiB in one turn", agent.title, MAX_TURN >> 20);
                return End::Failed(failure::new(agent, Cause::Crash, message));
            }
            if std::mem::take(&mut self.conversation.progressed) {
                silent_since = Instant::now();
            }
            let poll =
                if self.conversation.has_background() { LONGEST_POLL } else { Duration::ZERO };
            let patience = (self.spec.stall_timeout + poll).saturating_sub(silent_since.elapsed());
            if patience.is_zero() && self.conversation.can_stall() {
                return End::Failed(self.stall());
            }
            let reminder = self.conversation.next_reminder().map(Instant::from_std);
            let watches_board = self.board.is_some() && self.conversation.has_background();
            let watches_journal = self.journal.is_some() && self.conversation.can_stall();
            let journal_pause =
                if self.spec.remote.is_some() { REMOTE_JOURNAL_PAUSE } else { JOURNAL_PAUSE };
            let journal_due = silent_since.max(journal_asked) + journal_pause;
            tokio::select! {
                biased;
                command = commands.recv() => match command {
                    Some(Command::Send(text)) => self.conversation.send(text),
                    Some(Command::Answer { id, allow }) => self.conversation.answer(id, allow),
                    Some(Command::Stop) | None => return End::Stopped,
                },
                message = self.process.next() => match message {
                    Ok(Some(message)) => self.conversation.receive(&message),
                    Ok(None) => return End::Gone,
                    Err(error) => {
                        let message = format!("cannot read {}: {error}", self.spec.agent.title);
                        let cause = self.process.silent_channel().map_or(Cause::Crash, |_| Cause::Network);
                        return End::Failed(failure::new(&self.spec.agent, cause, message));
                    }
                },
                () = sleep(patience), if self.conversation.can_stall() => {}
                () = sleep_until(reminder.unwrap_or(silent_since)), if reminder.is_some() => {
                    self.conversation.remind()
                }
                () = sleep_until(journal_due), if watches_journal => {
                    self.look_for_retry().await;
                    journal_asked = Instant::now();
                }
                () = sleep(BOARD_PAUSE), if watches_board => {}
            }
        }
    }

    /// What the shell tool has noted comes before what the CLI says of its call.
    fn read_board(&mut self) {
        if let Some(background) = self.board.as_mut().and_then(Board::change) {
            self.conversation.outbox.signals.insert(0, Signal::Background(background));
        }
    }

    async fn look_for_retry(&mut self) {
        let (Some(journal), Some(id)) = (&self.journal, &self.conversation.id) else { return };
        let retry =
            timeout(GRACE, journal.retry(self.spec.remote.as_ref(), id)).await.ok().flatten();
        let new = retry.filter(|retry| self.conversation.last_retry() != Some(retry));
        self.conversation.outbox.signals.extend(new.map(Signal::Retrying));
    }

    /// Follows each step that confinement has refused something with the way to allow it.
    async fn explain_refusals(&mut self) {
        let Some(policy) = &self.policy else { return };
        let signals = &mut self.conversation.outbox.signals;
        for at in (0..signals.len()).rev() {
            let Signal::Report(Event::ToolEnded { output, failed: true, .. }) = &signals[at] else {
                continue;
            };
            let (policy, output) = (policy.clone(), output.clone());
            if let Ok(Some(refusal)) = spawn_blocking(move || policy.refusal(&output)).await {
                let text = refusal.to_string();
                signals.insert(at + 1, Signal::Report(Event::Notice { text }));
            }
        }
    }

    /// Before the end of a step or a turn is reported, undoes what it left for git to execute.
    async fn guard_git(&mut self) {
        let signals = &mut self.conversation.outbox.signals;
        let ends_turn = |signal: &Signal| matches!(signal, Signal::Ended { .. });
        let ends_step = |signal: &Signal| matches!(signal, Signal::Report(Event::ToolEnded { .. }));
        let is_due = signals.iter().any(|signal| ends_step(signal) || ends_turn(signal));
        let Some(mut guard) = self.guard.take_if(|_| is_due) else { return };
        match spawn_blocking(move || (guard.undo(), guard)).await {
            Ok((undone, guard)) => {
                let at = signals.iter().position(ends_turn).unwrap_or(signals.len());
                signals.splice(at..at, undone.into_iter().map(notice).map(Signal::Report));
                self.guard = Some(guard);
            }
            Err(error) => {
                self.conversation.fatal =
                    Some(failure::new(&self.spec.agent, Cause::Crash, error.to_string()))
            }
        }
    }

    /// Lets the CLI end its turn and exit, so that it saves the conversation and cleans up.
    async fn wind_down(&mut self, end: &End) {
        self.conversation.stop();
        let interrupt = async {
            loop {
                // The turn of a failed run ends with that failure, once the CLI is gone.
                if let End::Failed(failure) = end
                    && let Some(outcome) = self.ending()
                {
                    *outcome = Outcome::Failed(failure.clone());
                }
                self.flush();
                if !self.conversation.is_running() {
                    return;
                }
                let Ok(Some(message)) = self.process.next().await else { return };
                self.conversation.receive(&message);
            }
        };
        let _ = timeout(GRACE, interrupt).await;
        self.process.close_input();
        let _ =
            timeout(GRACE, async { while let Ok(Some(_)) = self.process.next().await {} }).await;
    }

    /// The outcome that the protocol has just ended a turn with.
    fn ending(&mut self) -> Option<&mut Outcome> {
        self.conversation.outbox.signals.iter_mut().find_map(|signal| match signal {
            Signal::Ended { outcome, .. } => Some(outcome),
            _ => None,
        })
    }

    /// Reports a journal's usage after each step, so that a budget holds within a long turn.
    async fn count_steps(&mut self) {
        let is_step = |signal: &Signal| matches!(signal, Signal::Report(Event::ToolEnded { .. }));
        if self.spec.remote.is_some() || !self.conversation.outbox.signals.iter().any(is_step) {
            return;
        }
        let Some(id) = self.conversation.id.clone() else { return };
        let Some(mut journal) = self.journal.take() else { return };
        let signal = match spawn_blocking(move || (journal.take_usage(&id), journal)).await {
            Ok((usage, journal)) => {
                self.journal = Some(journal);
                Signal::Report(Event::Usage(usage))
            }
            Err(error) => {
                Signal::Fatal(failure::new(&self.spec.agent, Cause::Crash, error.to_string()))
            }
        };
        self.conversation.outbox.signals.insert(0, signal);
    }

    async fn consult_journal(&mut self) {
        let Some(claimed) = self.journal.is_some().then(|| self.ending().cloned()).flatten() else {
            return;
        };
        let (Some(mut journal), Some(id)) = (self.journal.take(), self.conversation.id.clone())
        else {
            return;
        };
        let judged = match &self.spec.remote {
            Some(remote) => Ok((journal.judge_remote(remote, &id, claimed).await, journal)),
            None => spawn_blocking(move || (journal.judge(&id, claimed), journal)).await,
        };
        match judged {
            Ok(((outcome, usage), journal)) => {
                self.journal = Some(journal);
                self.conversation
                    .events
                    .extend(usage.filter(|usage| usage.input_tokens > 0).map(Event::Usage));
                if let Some(ending) = self.ending() {
                    *ending = outcome;
                }
            }
            Err(error) => {
                self.conversation.fatal =
                    Some(failure::new(&self.spec.agent, Cause::Crash, error.to_string()))
            }
        }
    }

    fn flush(&mut self) {
        self.conversation.settle();
        if let Some(board) = &mut self.board {
            board.set_message_waits(self.conversation.message_waits());
        }
        for message in self.conversation.outbox.messages.drain(..) {
            self.process.send(&message);
        }
        for event in self.conversation.events.drain(..) {
            match &event {
                Event::TurnStarted => self.said = 0,
                // The run is being stopped, and until then it may write at full speed.
                Event::Text { .. } | Event::Reasoning { .. } | Event::ToolBegan { .. }
                    if self.said > MAX_TURN =>
                {
                    continue;
                }
                Event::Text { delta } | Event::Reasoning { delta } => self.said += delta.len(),
                Event::ToolBegan { id, tool, input } => {
                    self.said += id.len() + tool.len() + input.to_string().len()
                }
                _ => {}
            }
            (self.on_event)(event);
        }
    }

    fn stall(&self) -> Failure {
        self.conversation.last_retry().cloned().unwrap_or_else(|| {
            let message =
                format!("{} was silent for {:?}", self.spec.agent.title, self.spec.stall_timeout);
            failure::new(&self.spec.agent, Cause::Stall, message)
        })
    }
}
