//! A session's server: one loop that holds the owners of the session's state, passes events between
//! them, and carries out commands. Whatever has to wait runs beside it and hands back a job.

mod admission;
mod commands;
mod connection;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handoffs;
mod hosted;
mod hosted_tools;
mod inbox;
mod input;
mod lifetime;
mod progress;
mod races;
mod reviews;
mod settle;
mod sleep;
mod stores;
mod superagent;
mod surveys;
mod tasks;
mod tools;
mod turn;
mod upgrade;
mod views;
mod waiters;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub use lifetime::run;
pub use upgrade::{resume, try_handover};

use self::stores::{Store, Stores};
use self::superagent::SuperagentLink;
use self::upgrade::Upgrades;
use self::views::Views;
use self::waiters::Waiters;
use crate::agent::catalog::Catalog;
use crate::clients::{Clients, Stage};
use crate::config::Config;
use crate::daemon::{self, contain};
use crate::group::Groups;
use crate::handoff::Handoffs;
use crate::inbox::Inbox;
use crate::panes::Panes;
use crate::protocol::{Departure, PROTOCOL, VERSION, Welcome};
use crate::session::Session;
use crate::store::{Paths, SessionPaths};
use crate::task::{Runner, Tasks};
use crate::term::Size;
use crate::ui::views::World;
use crate::workbench::{Subject, Workbench};

type Jobs = daemon::Jobs<Server>;

struct Server {
    session: Arc<Session>,
    panes: Panes,
    clients: Clients,
    views: Views,
    tasks: Tasks,
    runner: Runner,
    groups: Groups,
    handoffs: Handoffs,
    superagent: SuperagentLink,
    inbox: Inbox,
    stores: Stores,
    waiters: Waiters,
    upgrades: Upgrades,
    jobs: Jobs,
    over: Option<Departure>,
}

/// The state that views show. It is a macro so that the clients and the views stay free to change.
macro_rules! world {
    ($server:expr) => {
        $crate::ui::views::World {
            workbench: $server.panes.workbench(),
            directory: &$server.session.directory,
            config: &$server.session.config,
            catalog: &$server.session.catalog,
            tasks: &$server.tasks,
            library: &$server.runner.library,
            superagent: &$server.superagent.overview,
            inbox: &$server.inbox,
            health: &$server.views.health,
            groups: &$server.groups,
            handoffs: &$server.handoffs,
            reviews: &$server.views.reviews.shown,
        }
    };
}
use world;

impl Server {
    fn new(
        paths: Paths,
        files: SessionPaths,
        directory: PathBuf,
        size: Size,
        jobs: Jobs,
    ) -> Result<Self> {
        let mut stores = Stores::new(&files, jobs.part(|server| &mut server.stores));
        let loaded = Config::load(&paths.config);
        stores.note_fault(Store::Config, loaded.as_ref().err().map(|error| format!("{error:#}")));
        let config = loaded.or_else(|_| Config::defaults())?;
        let clients = jobs.part(|server| &mut server.clients);
        let reporter = clients.clone();
        let report = move |error| reporter.send(|clients| clients.report(error));
        let session = Arc::new(Session::new(paths, files, directory, config, report)?);
        Ok(Self {
            panes: Panes::new(session.clone(), size, jobs.part(|server| &mut server.panes))?,
            clients: Clients::new(clients),
            views: Views::new(jobs.part(|server| &mut server.views.reviews)),
            tasks: Tasks::default(),
            runner: Runner::new(
                session.clone(),
                jobs.part(|server| &mut server.runner),
                jobs.part(|server| &mut server.tasks),
            ),
            groups: Groups::default(),
            handoffs: Handoffs::default(),
            superagent: SuperagentLink::new(&session, jobs.part(|server| &mut server.superagent)),
            inbox: Inbox::new(session.name(), &jobs.part(|server| &mut server.inbox)),
            waiters: Waiters::default(),
            upgrades: Upgrades::default(),
            over: None,
            stores,
            session,
            jobs,
        })
    }

    fn workbench(&self) -> &Workbench {
        self.panes.workbench()
    }

    fn world(&self) -> World<'_> {
        world!(self)
    }

    /// What the screens are drawn from, and the clients that show them.
    fn stage(&mut self) -> (Stage<'_>, &mut Clients) {
        let stage = Stage {
            session: &self.session,
            world: world!(self),
            views: &self.views.open,
            standing_fault: self.stores.standing_fault(),
        };
        (stage, &mut self.clients)
    }

    fn welcome(&self) -> Welcome {
        let items = &self.inbox.own.summary().items;
        Welcome {
            name: self.session.title.clone(),
            pid: std::process::id(),
            protocol: PROTOCOL,
            version: VERSION.into(),
            directory: self.session.directory.to_string_lossy().into_owned(),
            panes: self.workbench().panes.len(),
            needs_you: items.iter().filter(|item| item.session.is_some()).count(),
            clients: self.clients.iter().len(),
        }
    }

    /// Changes the settings or the variables, for every owner that holds them.
    fn change_session(&mut self, change: impl FnOnce(&mut Session)) {
        change(Arc::make_mut(&mut self.session));
        self.panes.set_session(self.session.clone());
        self.runner.session = self.session.clone();
    }

    fn reconfigure(&mut self, loaded: Result<Config>) {
        let fault = loaded.as_ref().err().map(|error| format!("{error:#}"));
        let was_faulty = self.stores.fault(Store::Config).is_some();
        if fault.is_some() != was_faulty && self.workbench().view_of(&Subject::Status).is_some() {
            commands::check_self(self);
        }
        self.stores.note_fault(Store::Config, fault);
        if let Some(config) = loaded.ok().filter(|config| *config != self.session.config) {
            self.change_session(|session| {
                session.catalog = Catalog::new(&config.agents);
                session.config = config;
            });
        }
    }

    /// Does a part of a turn. If it panics, that is reported and the session goes on.
    fn survive<T: Default>(&mut self, what: impl Display, work: impl FnOnce(&mut Self) -> T) -> T {
        contain(what, || work(self)).unwrap_or_else(|panic| {
            self.clients.report(panic);
            T::default()
        })
    }
}
