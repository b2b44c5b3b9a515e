//! The Super-agent's process: one loop around the engine. A turn takes what has happened, stores
//! what changed, and only then acts and answers.

mod board;
mod check;
mod connection;
mod files;
mod launch;
mod prompts;
mod router;
mod sleep;
mod sources;
mod tools;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};

pub use launch::run_directory;
pub use tools::{Call as ToolCall, Role};

use super::engine::{Action, Engine};
use super::model::{Message, Millis};
use super::now;
use super::secrets::redact;
use super::store::Store;
use super::switch::{Phase, Switch};
use crate::config::{self, Config};
use crate::daemon::{self, Binary, Job, Listener};
use crate::protocol::run::Event;
use crate::run::transcript::Transcript;
use crate::run::{Library, Pool};
use crate::store::{Paths, SessionPaths};

pub(super) type Jobs = daemon::Jobs<Service>;

/// For the runs to end. What is left then, their supervisors end.
const FAREWELL: Millis = 15_000;
/// While a session exists that is not connected, as when it starts or ends.
const SESSION_CHECK: Millis = 250;
/// Timers stand still while the machine sleeps, and the clock does not.
const LONGEST_NAP: Millis = 60_000;
const JOBS_PER_TURN: usize = 64;

pub struct Service {
    pub(super) engine: Engine,
    pub(super) store: Store,
    switch: Switch,
    place: SessionPaths,
    config: Config,
    jobs: Jobs,
    binary: Binary,
    variables: launch::Variables,
    /// What is known of the agents, once the default route has had to be looked for.
    library: Library,
    pool: Pool<Role>,
    router: router::Router,
    /// By Ticket. Dropping one stops the setup command of its worktree, or its check.
    preparing: BTreeMap<u64, oneshot::Sender<()>>,
    steps: BTreeMap<u64, Transcript>,
    /// A copy of [`Store::oldest_kept`], which would otherwise be asked in every turn.
    oldest_kept: Option<Millis>,
    sources: sources::Sources,
    /// When the switch was last turned on.
    pub(super) on_since: Millis,
    faults: BTreeMap<&'static str, String>,
    /// The connected sessions, by the order in which they came.
    watchers: BTreeSet<u64>,
    news: board::News,
    /// Marked after every turn that changed something.
    changes: watch::Sender<()>,
    changed: bool,
    started_alone: bool,
    sleep: sleep::SleepWatch,
    /// When to leave even if runs remain.
    leave_by: Option<Millis>,
}

/// Serves until it is stopped. `alone` if it was started with no session.
pub fn run(paths: Paths, alone: bool) -> Result<()> {
    portable_pty::unix::close_random_fds();
    let place = paths.superagent()?;
    let Some(lock) = daemon::claim(&place)? else { return Ok(()) };
    // The lock is the sign that the process exists, so only its exit releases it.
    std::mem::forget(lock);
    let place = place.with_new_runtime();
    let switch = Switch::new(paths, None);
    daemon::block_on(serve(switch.clone(), place, alone)).inspect_err(|error| {
        switch.write(None, Phase::Failed(format!("{error:#}"))).ok();
    })
}

async fn serve(switch: Switch, place: SessionPaths, started_alone: bool) -> Result<()> {
    std::env::set_current_dir("/")?;
    // The default policy in place of the user's would stop other people's Tickets.
    let config = Config::load(&switch.paths.config)?;
    let store = Store::open(&switch.store())?;
    let records =
        store.load().with_context(|| format!("cannot read {}", switch.store().display()))?;
    let (jobs, queue) = Jobs::new();
    crate::store::create_private(&place.runtime)?;
    let binary = Binary::open(&place.runtime)?;
    binary.relink()?;
    binary.watch();
    let hearer = jobs.clone();
    let mut service = Service {
        engine: Engine::new(now(), records, config.superagent.clone()),
        variables: launch::Variables::inherited(),
        pool: Pool::new(move |role, event| hearer.send(move |service| service.hear(role, event))),
        oldest_kept: store.oldest_kept()?,
        sources: Default::default(),
        on_since: switch.on_since()?,
        library: Library::default(),
        router: Default::default(),
        preparing: BTreeMap::new(),
        steps: BTreeMap::new(),
        faults: BTreeMap::new(),
        watchers: BTreeSet::new(),
        news: Default::default(),
        changes: watch::Sender::new(()),
        changed: false,
        sleep: sleep::SleepWatch::new(now(), Instant::now()),
        leave_by: None,
        binary,
        store,
        switch,
        place,
        config,
        jobs: jobs.clone(),
        started_alone,
    };
    service.news = board::News::after(&service.engine);
    service.start_sources();
    config::watch(service.switch.paths.config.clone(), move |loaded| {
        jobs.send(|service| service.reconfigure(loaded))
    });
    service.turn_until_over(queue).await?;
    service.place.remove_runtime();
    tracing::info!("stopped");
    Ok(())
}

impl Service {
    async fn turn_until_over(
        &mut self,
        mut queue: mpsc::UnboundedReceiver<Job<Self>>,
    ) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut heal = signal(SignalKind::from_raw(libc::SIGURG))?;
        let mut listener = Listener::bind(&self.place)?;
        self.switch.write(None, Phase::On)?;
        daemon::log_to_file(&self.place)?;
        tracing::info!("started");
        loop {
            let check_at = self.check_sessions();
            // Nothing else runs before this has returned, so no caller hears of what is not stored.
            let now = self.settle()?;
            if self.leave_by.is_some_and(|at| at <= now || self.is_quiet()) {
                // For the answer to whoever asked for the stop.
                tokio::time::sleep(Duration::from_millis(2)).await;
                return Ok(());
            }
            let due = [self.engine.deadline(now), self.router.idle_at, self.leave_by, check_at];
            let nap = due.into_iter().flatten().min().map(|at| at.saturating_sub(now));
            let timer = Duration::from_millis(nap.unwrap_or(0).min(LONGEST_NAP));
            tokio::select! {
                Some(job) = queue.recv() => {
                    self.note_sleep();
                    job(self);
                    let more = std::iter::from_fn(|| queue.try_recv().ok());
                    more.take(JOBS_PER_TURN).for_each(|job| job(self));
                }
                Ok((stream, _)) = listener.socket.accept() => {
                    tokio::spawn(connection::serve(stream, self.jobs.clone(), self.changes.subscribe()));
                }
                _ = terminate.recv() => self.begin_stop("it was told to by a signal"),
                _ = interrupt.recv() => self.begin_stop("it was told to by a signal"),
                _ = heal.recv() => if !listener.is_reachable(&self.place) {
                    listener = Listener::bind(&self.place)?;
                },
                () = tokio::time::sleep(timer), if nap.is_some() => {}
            }
        }
    }

    /// A store that fails ends the process: what it holds is whole, and the next start goes on from it.
    fn settle(&mut self) -> Result<Millis> {
        self.note_sleep();
        let now = now();
        self.retire_idle_router(now);
        loop {
            let actions = self.engine.advance(now);
            let changes = self.engine.take_changes();
            if !changes.is_empty() {
                let path = self.switch.store();
                self.store
                    .commit(&changes)
                    .with_context(|| format!("cannot write {}", path.display()))?;
                if !changes.tickets.is_empty() {
                    self.oldest_kept = self.store.oldest_kept()?;
                }
                self.news.note(&self.engine);
                self.changed = true;
            }
            if actions.is_empty() && !self.expire_old_tickets(now)? {
                break;
            }
            actions.into_iter().for_each(|action| self.act(action));
        }
        if std::mem::take(&mut self.changed) {
            self.changes.send_replace(());
        }
        Ok(now)
    }

    fn note_sleep(&mut self) {
        if let Some(time) = self.sleep.look(now(), Instant::now()) {
            self.engine.slept(time);
        }
    }

    /// Makes sure that the engine has the Ticket, however old it is, if there is one.
    fn recall_ticket(&mut self, id: u64) -> Result<()> {
        if self.engine.ticket(id).is_err() {
            self.engine.recall(now(), self.store.with_same_home(id)?);
        }
        Ok(())
    }

    fn hear(&mut self, role: Role, event: Event) {
        if let Event::Exited { .. } = event {
            self.pool.remove(role);
        }
        match role {
            Role::Router => self.hear_router(event),
            Role::Worker(id) => self.hear_worker(id, event),
        }
    }

    fn act(&mut self, action: Action) {
        self.changed = true;
        match action {
            Action::Assess(_) => self.assess(),
            Action::EndRouter => self.end_router(),
            Action::Launch { ticket, inputs } => self.launch_worker(ticket, inputs),
            Action::Tell { ticket, inputs } => self.tell_worker(ticket, &inputs),
            Action::Check { ticket } => self.check_work(ticket),
            Action::End { ticket } => self.end_worker(ticket),
            Action::Send(reply) => self.send(reply),
            Action::Release { ticket } => self.release_files(ticket),
        }
    }

    pub(super) fn receive(&mut self, mut message: Message) -> Result<u64> {
        message.text = redact(&message.text);
        message.ticket.map(|id| self.recall_ticket(id)).transpose()?;
        // One for a Ticket is stored under that Ticket's source, whichever it came from.
        let ticket = message.ticket.and_then(|id| self.engine.ticket(id).ok());
        let thread = ticket.map_or(&message.thread, |ticket| &ticket.mandate.reply_to);
        let (source, key) = (thread.source(), &message.key);
        // Two with one key can come in the same turn, before either is stored.
        let recent = self
            .engine
            .triggers()
            .find(|it| it.message.key == *key && it.message.thread.source() == source);
        match recent.map(|trigger| trigger.id).or(self.store.find(source, key)?) {
            Some(id) => Ok(id),
            None => self.engine.receive(now(), message),
        }
    }

    pub(super) fn set_fault(&mut self, part: &'static str, fault: Option<String>) {
        let fault = fault.as_deref().map(redact);
        if self.faults.get(part) != fault.as_ref() {
            self.changed = true;
            match fault.inspect(|fault| tracing::warn!("{part}: {fault}")) {
                Some(fault) => self.faults.insert(part, fault),
                None => self.faults.remove(part),
            };
        }
    }

    /// The last good settings stay in force.
    fn reconfigure(&mut self, loaded: Result<Config>) {
        self.set_fault("settings", loaded.as_ref().err().map(|error| format!("{error:#}")));
        if let Some(config) = loaded.ok().filter(|config| *config != self.config) {
            self.engine.configure(now(), config.superagent.clone());
            self.config = config;
            self.library = Library::default();
            self.changed = true;
            self.renew_sources();
        }
    }

    fn is_alone(&self) -> bool {
        self.started_alone || self.config.superagent.alone
    }

    /// Stops when the last session has ended. Gives the time to look again, if there is need.
    fn check_sessions(&mut self) -> Option<Millis> {
        if self.is_alone() || !self.watchers.is_empty() || self.leave_by.is_some() {
            return None;
        }
        if self.switch.other_sessions().is_empty() {
            self.begin_stop("the last session has ended");
            return None;
        }
        Some(now() + SESSION_CHECK)
    }

    fn stop(&mut self, interrupt: bool, tasks: Option<u64>) -> Result<()> {
        self.news.note(&self.engine);
        let pulse = self.pulse();
        ensure!(tasks.is_none_or(|seen| seen == pulse.revision), super::switch::STALE);
        ensure!(interrupt || pulse.active_tickets == 0, super::switch::busy(pulse.active_tickets));
        self.begin_stop("it was turned off");
        Ok(())
    }

    fn begin_stop(&mut self, reason: &str) {
        if self.leave_by.is_none() {
            tracing::info!("stopping: {reason}");
            (self.leave_by, self.changed) = (Some(now() + FAREWELL), true);
            self.engine.wind_down();
            if let Err(error) = self.switch.write(None, Phase::Off) {
                tracing::warn!("{error:#}");
            }
        }
    }

    fn is_quiet(&self) -> bool {
        !self.pool.has(Role::Router)
            && !self.engine.tickets().any(|it| self.engine.is_running(it.id))
    }
}
