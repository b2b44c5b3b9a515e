//! A session's server. One loop (`turn`) owns [`Server`]; whatever has to wait runs beside it and
//! hands back a [`Job`].

mod admission;
mod ask;
mod attached;
mod checks;
mod clipboard;
mod commands;
mod connection;
mod delegation;
mod discussion;
mod draw;
mod environments;
mod faults;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handoffs;
mod input;
mod inspect;
mod jobs;
mod library;
mod lifetime;
mod link;
mod mouse;
mod notify;
mod output;
mod pace;
mod pipe;
mod preflight;
mod programs;
mod progress;
mod ready;
mod remote;
mod remote_runs;
mod restore;
mod reviews;
mod runs;
mod scrollback;
mod settle;
mod source;
mod superagent;
mod tools;
mod turn;
mod upgrade;
mod views;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use tokio::sync::{oneshot, watch};

pub use lifetime::run;
pub use upgrade::{resume, try_handover};

use self::attached::{Client, ClientId};
use self::jobs::Jobs;
use self::link::Link;
use crate::agent::catalog::Catalog;
use crate::agent::pane::Wiring;
use crate::config::Config;
use crate::daemon::Binary;
use crate::group::Groups;
use crate::handoff::{Handoffs, Review};
use crate::protocol::RunId;
use crate::protocol::{Departure, PROTOCOL, PaneId, Response, VERSION, Welcome};
use crate::pty::env::PaneEnv;
use crate::store::Database;
use crate::store::{Paths, Saver, SessionPaths};
use crate::task::{Library, Runs};
use crate::term::{Host, Size};
use crate::ui::Message;
use crate::ui::views::View;
use crate::workbench::Drafts;
use crate::workbench::{Launch, Subject, TabId, Workbench};

struct Server {
    paths: Paths,
    session: SessionPaths,
    /// Where the session was started.
    directory: PathBuf,
    binary: Binary,
    config: Config,
    /// Stays in the status bar until the file is mended.
    config_error: Option<Message>,
    catalog: Catalog,
    wiring: Wiring,
    env: PaneEnv,
    environments: crate::agent::environment::Known,
    /// That of the script whose command is being carried out.
    sent_environment: Option<crate::protocol::Environment>,

    workbench: Workbench,
    /// The running program of each pane that has one.
    links: BTreeMap<PaneId, Link>,
    remotes: remote::Remotes,
    ready: ready::Ready,
    /// The panes that may have a deadline, so that a turn need not look at the others.
    timed: BTreeSet<PaneId>,
    /// The one last typed in is last.
    clients: Vec<Client>,
    last_client: ClientId,
    /// The tab, size and colours of the client last typed in, kept while nobody is attached.
    current_tab: TabId,
    size: Size,
    host: Host,
    /// Until then, questions about colours wait for the terminal that started the session.
    colors_due: Option<Instant>,
    /// For the next client, if none was attached when it came up.
    unseen_error: Option<String>,

    /// The user's place in each of `workbench.views`.
    views: BTreeMap<PaneId, Box<dyn View>>,
    drafts: Drafts,
    runs: Runs,
    processes: BTreeMap<RunId, runs::Process>,
    finishers: Vec<(RunId, runs::Finisher)>,
    library: Library,
    superagent: superagent::Line,
    health: crate::doctor::Health,
    groups: Groups,
    group_waiters: Vec<discussion::GroupWaiter>,
    handoffs: Handoffs,
    at_work: handoffs::Progress,
    upkeep: commands::Upkeep,
    reviews: BTreeMap<Subject, Review>,
    looks: reviews::Looks,
    /// What each pane that runs a worktree's setup command was opened for, and where.
    after_setup: BTreeMap<PaneId, (Launch, PathBuf)>,
    /// The answer to the command that is being carried out, if it comes later.
    later: Option<oneshot::Receiver<Response>>,
    /// Of the script whose command is being carried out.
    progress: Option<progress::Progress>,
    database: Database,
    /// Why the store could not be read. It is then left untouched, and nothing that needs it starts.
    store_fault: Option<String>,

    clipboard: clipboard::Clipboard,
    /// Each `notify.command` that may still be running.
    notifiers: Vec<tokio::task::JoinHandle<()>>,
    asks: ask::Asks,
    waits: Vec<waits::Wait>,
    upgrades: upgrade::Upgrades,
    jobs: Jobs,
    saver: Saver,
    scrollback: scrollback::Scrollback,
    /// Why each store that cannot be written cannot.
    unsaved: BTreeMap<faults::Store, Message>,
    /// When each pane whose program has finished by itself closes.
    closing: BTreeMap<PaneId, Instant>,
    /// How many closed panes still have processes to end.
    ending: watch::Sender<usize>,
    /// Something other than a pane's cells has changed, so `settle` is due.
    changed: bool,
    over: Option<Departure>,
}

impl Server {
    fn welcome(&self) -> Welcome {
        let panes = &self.workbench.panes;
        Welcome {
            name: self.session.name.clone(),
            pid: std::process::id(),
            protocol: PROTOCOL,
            version: VERSION.into(),
            directory: self.directory.to_string_lossy().into_owned(),
            panes: panes.len(),
            needs_you: panes.values().filter(|pane| pane.needs_you()).count()
                + self.world().waiting().len(),
            clients: self.clients.len(),
        }
    }

    fn check_store(&self) -> anyhow::Result<()> {
        self.store_fault.clone().map_or(Ok(()), |fault| Err(anyhow::Error::msg(fault)))
    }

    fn client(&mut self, id: ClientId) -> Option<&mut Client> {
        self.clients.iter_mut().find(|client| client.id == id)
    }

    /// An error that belongs to no command.
    fn report(&mut self, error: impl Into<anyhow::Error>) {
        let text = format!("{:#}", error.into());
        tracing::warn!("{text}");
        self.clients.iter_mut().for_each(|client| client.complain(&text));
        self.unseen_error = Some(text).filter(|_| self.clients.is_empty());
    }

    fn reconfigure(&mut self, loaded: anyhow::Result<Config>) {
        self.changed = true;
        if loaded.is_err() != self.config_error.is_some()
            && self.workbench.view_of(&Subject::Status).is_some()
        {
            self.check_self();
        }
        self.config_error = loaded
            .as_ref()
            .err()
            .map(|error| Message { text: format!("{error:#}"), is_error: true });
        let Ok(config) = loaded else { return };
        let agents_changed = config.agents != self.config.agents;
        // A file caught in the middle of a save reads as the defaults, which must cost no history.
        if config.history_lines > self.config.history_lines {
            for pane in self.workbench.panes.values_mut() {
                pane.terminal.set_history_limit(config.history_lines);
            }
        }
        self.config = config;
        if agents_changed {
            self.catalog = Catalog::new(&self.config.agents);
            self.rewire();
        }
        self.find_routes();
        self.admit_runs();
    }

    fn link_binary(&mut self) {
        if let Err(error) = self.binary.mend() {
            self.report(anyhow::Error::new(error).context("agents cannot reach superterm"));
        }
    }

    fn rewire(&mut self) {
        match Wiring::install(&self.session.runtime, &self.binary.link, &self.catalog) {
            Ok(wiring) => self.wiring = wiring,
            Err(error) => self.report(anyhow::Error::new(error).context("cannot wire new panes")),
        }
    }
}
