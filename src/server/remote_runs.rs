//! Runs that serve a remote pane, and so go to its host.

use anyhow::Result;

use super::Server;
use crate::protocol::run::{Cause, Failure, Outcome};
use crate::protocol::{PaneId, Route, RunId};
use crate::run::Remote;
use crate::ssh::{self, Asker};
use crate::task::{Phase, Purpose, Record, RunHost, Setup};

impl Server {
    /// A run that works where the pane does.
    pub(super) fn setup_for(&mut self, purpose: Purpose, id: PaneId) -> Result<Setup> {
        let setup = Setup {
            pane: Some(id),
            follows_agent: true,
            ..Setup::new(purpose, self.directory_for(id)?)
        };
        let pane = self.workbench.pane(id)?;
        let Some(place) = &pane.remote else { return Ok(setup) };
        let host = RunHost { name: place.host.clone(), key: place.id().into() };
        Ok(Setup { directory: pane.directory.clone(), host: Some(host), ..setup })
    }

    pub(super) fn remote_of(&self, record: &Record) -> Option<Remote> {
        let RunHost { name, key } = record.setup.host.clone()?;
        Some(Remote { client: self.ssh(), host: name, key: format!("{key}-{}", record.id) })
    }

    /// Gives a remote run the first agent that its host has. False for a local run.
    pub(super) fn find_remote_route(&mut self, id: RunId) -> bool {
        let Some(remote) = self.runs.get(id).ok().and_then(|record| self.remote_of(record)) else {
            return false;
        };
        if self.remotes.routing.insert(id) {
            let (jobs, programs) = (self.jobs.clone(), self.catalog.programs());
            tokio::spawn(async move {
                let checked =
                    remote.client.check(&remote.host, "/", &programs, &Asker::nobody()).await;
                jobs.send(move |server| server.take_remote_agents(id, &remote, checked));
            });
        }
        true
    }

    fn take_remote_agents(
        &mut self,
        id: RunId,
        remote: &Remote,
        checked: Result<ssh::Checked, ssh::Failure>,
    ) {
        self.remotes.routing.remove(&id);
        let host = &remote.host;
        let route = checked
            .map_err(|failure| (Cause::Network, format!("{host}: {failure}"), String::new()))
            .and_then(|checked| {
                let usable =
                    self.catalog.among(&checked.programs).find(|agent| agent.can_run_headless());
                let remedy = "Install one there. Explaining a selection needs none.".into();
                let none = (Cause::Missing, format!("{host} has no agent CLI."), remedy);
                usable.map(|agent| Route::of(&agent.name)).ok_or(none)
            });
        let Some(record) = self.runs.get_mut(id).ok().filter(|record| record.setup.route.is_none())
        else {
            return;
        };
        match route {
            Ok(route) => record.setup.route = Some(route),
            Err((cause, message, remedy)) if record.phase == Phase::Queued => {
                self.abandon_run(id, Outcome::Failed(Failure { cause, message, remedy }))
            }
            Err(_) => {}
        }
        self.admit_runs();
    }
}
