//! From the lock that makes this the session's one server, to its exit.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::turn::Sources;
use super::{Jobs, Server, commands};
use crate::command::NewPane;
use crate::config;
use crate::daemon::{self, Listener, OffLoop};
use crate::git::guard::Guard;
use crate::group::Groups;
use crate::handoff::Handoffs;
use crate::panes::Opening;
use crate::protocol::Departure;
use crate::session::await_answer;
use crate::store::{self, Contents, Paths, SessionPaths};
use crate::task::{Purpose, Tasks};
use crate::term::Size;
use crate::workbench::{Drafts, Placement, Saved, Unreadable};

/// Until a terminal attaches: room for agents that a script tiles.
const DETACHED_SIZE: Size = Size { cols: 160, rows: 48 };
/// For a terminal to tell its colours, over a slow link.
const COLORS_TIME: Duration = Duration::from_secs(1);
/// For the first prompt, before files are watched. Each watch begins with a look at its file.
const HEAD_START: Duration = Duration::from_millis(30);
/// For panes' programs to end, and again for callers to read their answers.
const CLOSING_TIME: Duration = Duration::from_secs(4);

/// Serves until the session ends. Errors before the socket is ready go to the starting client
/// through stderr, and closing stderr tells it to connect.
pub fn run(paths: Paths, name: &str, size: Option<Size>) -> Result<()> {
    portable_pty::unix::close_random_fds();
    crate::pty::raise_file_limit();
    let files = paths.session(name)?;
    let Some(lock) = daemon::claim(&files)? else { return Ok(()) };
    daemon::block_on(start(paths, files, size, lock))
}

async fn start(paths: Paths, files: SessionPaths, size: Option<Size>, lock: File) -> Result<()> {
    let (saved, damage) = read_saved(&files)?;
    let files = files.with_new_runtime();
    let (jobs, queue) = Jobs::new();
    let sources = Sources::new(Listener::bind(&files)?, queue)?;
    // A session comes back in its own project, wherever it is called from.
    let directory = match paths.directory_of(&files).filter(|_| saved.is_some()) {
        Some(directory) => directory,
        None => std::env::current_dir().context("the current directory is gone")?,
    };
    let first_size = size.unwrap_or(DETACHED_SIZE);
    let mut server = Server::new(paths, files, directory.clone(), first_size, jobs)?;
    server.panes.outer.colors_due = size.map(|_| Instant::now() + COLORS_TIME);
    daemon::log_to_file(&server.session.files)?;
    std::env::set_current_dir("/")?;

    server.keep_origin();
    server.link_binary();
    server.open_store();
    match saved {
        Some(saved) => {
            server.panes.restore(saved).await;
            server.start_all_views();
        }
        None => {
            server.forget_closed_panes();
            let placement = Placement::NewTab(server.panes.outer.size);
            let typed = std::env::var_os("PWD").map(Into::into);
            let opening = Opening { typed, ..Opening::default() };
            server.panes.open(&NewPane::default(), directory, placement, opening)?;
        }
    }
    server.recover_guards();
    server.recover_work();
    server.panes.sweep_scrollback();
    if let Some(damage) = damage {
        server.clients.report(damage);
    }
    server.superagent.resume();
    server.serve(sources, lock).await;
    Ok(())
}

/// A damaged file is put aside with its panes' scrollback, and the second value says so.
#[expect(clippy::disallowed_methods, reason = "the loop has not begun")]
fn read_saved(files: &SessionPaths) -> Result<(Option<Saved>, Option<anyhow::Error>)> {
    let path = files.saved();
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((None, None)),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    match Saved::parse(&bytes) {
        Ok(saved) => Ok((Some(saved), None)),
        Err(Unreadable::Newer(version)) => bail!(
            "{} was saved by a newer superterm (format {version}); upgrade, move that file away, \
             or work in another session with `superterm -s NAME`",
            path.display()
        ),
        Err(Unreadable::Damaged(why)) => {
            let scrollback = files.scrollback();
            // Left where it is, it would be swept away as belonging to no pane.
            if scrollback.directory().exists() {
                store::put_aside(scrollback.directory(), scrollback.directory())?;
            }
            let kept = store::put_aside(&path, &path)?;
            let text = anyhow!("the saved session is damaged ({why}); kept as {}", kept.display());
            Ok((None, Some(text)))
        }
    }
}

impl Server {
    pub(super) async fn serve(mut self, mut sources: Sources, lock: File) {
        let (jobs, session) = (self.jobs.clone(), self.session.clone());
        tokio::spawn(async move {
            tokio::time::sleep(HEAD_START).await;
            config::watch(session.paths.config.clone(), move |loaded| {
                jobs.send(|server| server.reconfigure(loaded))
            });
            session.binary.watch();
        });
        self.upgrades.lock = lock.as_raw_fd();
        self.upgrades.listener = sources.listener();
        let departure = self.turn_until_over(&mut sources).await;
        self.close_down(departure, sources, lock).await;
    }

    pub(super) fn keep_origin(&self) {
        if let Err(error) = self.session.files.keep_origin(&self.session.directory) {
            tracing::warn!("cannot note the session's directory: {error:#}");
        }
    }

    pub(super) fn link_binary(&mut self) {
        if let Err(error) = self.session.binary.relink() {
            self.clients.report(anyhow::Error::new(error).context("agents cannot reach superterm"));
        }
        self.session.files.check_runtime().unwrap_or_else(|error| self.clients.report(error));
    }

    pub(super) fn open_store(&mut self) {
        if let Err(error) = daemon::attempt("reading the store", || self.load_store()) {
            let path = self.session.files.store();
            let error =
                error.context(format!("cannot read {}; it is left as it is", path.display()));
            self.stores.seal(format!("{error:#}"));
            self.clients.report(error);
        }
    }

    /// Takes up the accepts and the work on hosts that an earlier server left.
    pub(super) fn recover_work(&mut self) {
        commands::recover_accepts(self);
        super::hosted::pick_up(self);
    }

    fn load_store(&mut self) -> Result<()> {
        let mut contents = Contents::read(&self.session.files.store())?;
        let tasks = Tasks::load(&mut contents)?;
        let drafts = Drafts::load(&mut contents)?;
        let groups = Groups::load(&mut contents, &tasks)?;
        // Only once all of it has been read, so that an unreadable store gives nothing at all.
        self.handoffs = Handoffs::load(&mut contents)?;
        self.groups = groups;
        self.views.drafts = drafts;
        self.tasks = tasks;
        let seats = self.tasks.iter().filter(|task| task.setup.purpose == Purpose::Seat);
        for seat in seats.map(|task| task.id).collect::<Vec<_>>() {
            self.tasks.remove(seat);
        }
        Ok(())
    }

    /// Undoes what the runs of a server that ended under them left for git to execute.
    fn recover_guards(&self) {
        let state = self.session.paths.state.clone();
        self.jobs.background(
            move |_| Guard::recover(&state),
            |server, (undone, silent)| {
                for directory in silent {
                    let wait = move |off_loop: &OffLoop| await_answer(&directory, off_loop);
                    server.jobs.look(wait, |server, ()| server.recover_guards());
                }
                if !undone.is_empty() {
                    let reports: Vec<_> = undone.iter().map(ToString::to_string).collect();
                    server.clients.report(anyhow::Error::msg(reports.join(" ")));
                }
            },
        );
    }

    /// Makes the socket again if something, such as a cleaner of /tmp, has removed it.
    pub(super) fn restore_socket(&mut self, listener: &mut Listener) {
        if listener.is_reachable(&self.session.files) {
            return;
        }
        match Listener::bind(&self.session.files) {
            Ok(fresh) => *listener = fresh,
            Err(error) => return self.clients.report(error),
        }
        self.upgrades.listener = listener.socket.as_raw_fd();
        self.link_binary();
        self.panes.rewire();
    }

    async fn close_down(mut self, departure: Departure, sources: Sources, lock: File) {
        self.panes.end_all(departure != Departure::Ended);
        self.save_store(true);
        let Self { session, panes, mut clients, stores, .. } = self;
        let files = &session.files;
        let processes_ended = panes.links.processes_ended();
        stores.layout.finish();
        stores.database.finish();
        panes.scrollback.finish();
        if departure == Departure::Ended {
            files.forget();
        }
        files.remove_runtime();
        let connections = sources.close();
        // From here a new server may take the name.
        drop((lock, panes.waits));
        clients.remove_all().into_iter().for_each(|client| client.release(departure.clone()));
        tokio::time::timeout(CLOSING_TIME, processes_ended).await.ok();
        tokio::time::timeout(CLOSING_TIME, connections.join_all()).await.ok();
    }
}
