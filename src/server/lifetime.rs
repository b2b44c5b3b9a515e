//! From the lock that makes this the session's one server, to its exit.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::watch;

use super::faults::Store;
use super::jobs::Jobs;
use super::restore::read_saved;
use super::scrollback::Scrollback;
use super::turn::Sources;
use super::{ClientId, Server};
use crate::agent::catalog::Catalog;
use crate::agent::pane::{self, Wiring};
use crate::command::NewPane;
use crate::config::{self, Config};
use crate::daemon::{self, Binary, Listener};
use crate::git::guard::Guard;
use crate::group::Groups;
use crate::handoff::Handoffs;
use crate::protocol::Departure;
use crate::pty::env::PaneEnv;
use crate::store::{self, Paths, Saver, SessionPaths};
use crate::store::{Contents, Database};
use crate::task::Purpose;
use crate::task::Runs;
use crate::term::{Host, Size};
use crate::ui::Message;
use crate::workbench::Drafts;
use crate::workbench::{Place, TabId, Workbench};

/// Until a terminal attaches: room for agents that a script tiles.
const DETACHED_SIZE: Size = Size { cols: 160, rows: 48 };
/// For a terminal to tell its colours, over a slow link.
const COLORS_TIME: Duration = Duration::from_secs(1);
/// For panes' programs to end, and again for callers to read their answers.
const FAREWELL: Duration = Duration::from_secs(4);

/// Serves until the session ends. Errors before the socket is ready go to the starting client
/// through stderr, and closing stderr tells it to connect.
pub fn run(paths: Paths, name: &str, size: Option<Size>) -> Result<()> {
    portable_pty::unix::close_random_fds();
    crate::pty::raise_file_limit();
    let session = paths.session(name)?;
    let Some(lock) = daemon::claim(&session)? else { return Ok(()) };
    daemon::block_on(serve(paths, session, size, lock))
}

async fn serve(paths: Paths, session: SessionPaths, size: Option<Size>, lock: File) -> Result<()> {
    let (saved, damage) = read_saved(&session)?;
    fs::remove_dir_all(&session.runtime).ok();
    let (jobs, queue) = Jobs::new();
    let listener = Listener::bind(&session)?;
    let sources = Sources::new(listener, queue)?;
    let mut server = Server::new(paths, session, jobs, size.unwrap_or(DETACHED_SIZE))?;
    server.colors_due = size.map(|_| Instant::now() + COLORS_TIME);
    daemon::log_to_file(&server.session)?;
    std::env::set_current_dir("/")?;

    server.link_binary();
    server.open_store();
    server.recover_guards();
    match saved {
        Some(saved) => server.restore(saved),
        None => {
            server.forget_closed_panes();
            let directory = server.directory.clone();
            server.open_pane(&NewPane::default(), directory, Place::NewTab(server.size))?;
        }
    }
    server.sweep_scrollback();
    if let Some(damage) = damage {
        server.report(damage);
    }
    server.resume_superagent();
    server.serve(sources, lock).await;
    Ok(())
}

impl Server {
    pub(super) fn new(paths: Paths, session: SessionPaths, jobs: Jobs, size: Size) -> Result<Self> {
        let (config, config_error) = match Config::load(&paths.config) {
            Ok(config) => (config, None),
            Err(error) => {
                (Config::defaults()?, Some(Message { text: format!("{error:#}"), is_error: true }))
            }
        };
        let binary = Binary::open(&session.runtime)?;
        let catalog = Catalog::new(&config.agents);
        let mut inherited = std::env::vars_os().collect();
        pane::scrub(&mut inherited);
        let mut env = PaneEnv::new(inherited, &session.runtime);
        env.vars.insert("SUPERTERM_SESSION".into(), session.name.clone().into());
        env.vars.insert("SUPERTERM_SOCKET".into(), session.socket.clone().into());
        let saver = Saver::new(session.saved(), Store::Session.reporter(&jobs));
        let database = Database::new(session.store(), Store::Database.reporter(&jobs));
        let palette = config.find_theme(&config.theme)?.dark.palette();
        Ok(Self {
            // The first pane tries again, and reports why it failed.
            wiring: Wiring::install(&session.runtime, &binary.link, &catalog)
                .unwrap_or_else(|_| Wiring::absent(&session.runtime, &binary.link)),
            directory: std::env::current_dir().context("the current directory is gone")?,
            host: Host { palette, cell_pixels: None },
            colors_due: None,
            workbench: Workbench::default(),
            links: Default::default(),
            remotes: Default::default(),
            ready: Default::default(),
            timed: Default::default(),
            clients: Vec::new(),
            last_client: ClientId::default(),
            current_tab: TabId(0),
            unseen_error: None,
            clipboard: Default::default(),
            notifiers: Vec::new(),
            asks: Default::default(),
            waits: Vec::new(),
            views: Default::default(),
            drafts: Default::default(),
            runs: Default::default(),
            processes: Default::default(),
            finishers: Vec::new(),
            library: Default::default(),
            superagent: super::superagent::Line::new(&paths, &session.name),
            health: Default::default(),
            groups: Default::default(),
            group_waiters: Vec::new(),
            handoffs: Default::default(),
            at_work: Default::default(),
            upkeep: Default::default(),
            reviews: Default::default(),
            looks: Default::default(),
            after_setup: Default::default(),
            later: None,
            progress: None,
            environments: Default::default(),
            sent_environment: None,
            upgrades: Default::default(),
            database,
            store_fault: None,
            scrollback: Scrollback::new(&session, jobs.clone()),
            unsaved: Default::default(),
            closing: Default::default(),
            ending: watch::Sender::new(0),
            changed: true,
            over: None,
            paths,
            session,
            binary,
            config,
            config_error,
            catalog,
            env,
            size,
            jobs,
            saver,
        })
    }

    pub(super) async fn serve(mut self, mut sources: Sources, lock: File) {
        let jobs = self.jobs.clone();
        config::watch(self.paths.config.clone(), move |loaded| {
            jobs.send(|server| server.reconfigure(loaded))
        });
        self.binary.watch();
        (self.upgrades.lock, self.upgrades.listener) = (lock.as_raw_fd(), sources.listener());
        let departure = self.turn_until_over(&mut sources).await;
        self.close_down(departure, sources, lock).await;
    }

    pub(super) fn open_store(&mut self) {
        if let Err(error) = daemon::attempt("reading the store", || self.load_store()) {
            let error = error.context(format!(
                "cannot read {}; it is left as it is",
                self.session.store().display()
            ));
            self.store_fault = Some(format!("{error:#}"));
            self.database.seal();
            self.report(error);
        }
        self.recover_accepts();
    }

    /// Undoes what the runs of a server that ended under them left for git to execute.
    fn recover_guards(&self) {
        let state = self.paths.state.clone();
        self.jobs.background(
            move || Guard::recover(&state),
            |server, undone| {
                if !undone.is_empty() {
                    let reports: Vec<_> = undone.iter().map(ToString::to_string).collect();
                    server.report(anyhow::Error::msg(reports.join(" ")));
                }
            },
        );
    }

    fn load_store(&mut self) -> Result<()> {
        let mut contents = Contents::read(&self.session.store())?;
        let (runs, drafts) = (Runs::load(&mut contents)?, Drafts::load(&mut contents)?);
        (self.groups, self.handoffs) =
            (Groups::load(&mut contents, &runs)?, Handoffs::load(&mut contents)?);
        (self.runs, self.drafts) = (runs, drafts);
        let seats = self.runs.iter().filter(|record| record.setup.purpose == Purpose::Seat);
        for seat in seats.map(|record| record.id).collect::<Vec<_>>() {
            self.delete_run(seat);
        }
        Ok(())
    }

    /// Makes the socket again if something, such as a cleaner of /tmp, has removed it.
    pub(super) fn heal(&mut self, listener: &mut Listener) {
        if listener.is_reachable(&self.session) {
            return;
        }
        match self.paths.sockets().and_then(|_| Listener::bind(&self.session)) {
            Ok(fresh) => *listener = fresh,
            Err(error) => return self.report(error),
        }
        self.upgrades.listener = listener.socket.as_raw_fd();
        self.link_binary();
        self.rewire();
    }

    async fn close_down(mut self, departure: Departure, sources: Sources, lock: File) {
        if departure != Departure::Ended {
            self.flush_scrollback();
        }
        for id in self.links.keys().copied().collect::<Vec<_>>() {
            if departure != Departure::Ended {
                self.let_go(id);
            }
            self.end_program(id);
        }
        self.end_asks("the session has ended");
        self.save_store();
        let Self { database, saver, scrollback, session, clients, waits, ending, .. } = self;
        saver.finish();
        database.finish();
        scrollback.finish();
        if departure == Departure::Ended {
            fs::remove_dir_all(session.scrollback().directory()).ok();
            fs::remove_file(session.saved()).ok();
            store::sync_directory(&session.state).ok();
        }
        fs::remove_file(&session.socket).ok();
        fs::remove_dir_all(&session.runtime).ok();
        let connections = sources.close();
        // From here a new server may take the name.
        drop((lock, waits));
        clients.into_iter().for_each(|client| client.release(departure.clone()));
        let mut ending = ending.subscribe();
        tokio::time::timeout(FAREWELL, ending.wait_for(|count| *count == 0)).await.ok();
        tokio::time::timeout(FAREWELL, connections.join_all()).await.ok();
    }
}
