//! The `ssh` commands, and what the `pane` commands do for a pane on a host.

use anyhow::{Result, bail, ensure};

use super::{Caller, Identity};
use crate::command::{Command, NewPane, PaneCommand, SshCommand, TabCommand};
use crate::protocol::{Outcome, PaneId};
use crate::server::{ClientId, Server};
use crate::ssh::pane::Place as RemotePlace;
use crate::ssh::{self, Destination, Left};
use crate::ui::Overlay;
use crate::ui::remote::{self, Login};
use crate::workbench::{Launch, Place, TERMINAL_ROOM};

fn destination(host: &str) -> Result<Destination> {
    host.parse().map_err(anyhow::Error::msg)
}

impl Caller {
    /// The terminal that is to show a login's questions. A script's are declined.
    pub(super) fn asked(self) -> Option<ClientId> {
        self.client.filter(|_| self.identity == Identity::Keys)
    }
}

impl Server {
    pub(super) fn ssh_command(&mut self, command: SshCommand, caller: Caller) -> Result<Outcome> {
        match command {
            SshCommand::Check { .. } | SshCommand::List { .. } => {
                bail!("that command needs no session")
            }
            SshCommand::Open { host: None, .. } => {
                let (client, options) = (self.terminal_of(caller)?.id, self.ssh_options());
                self.jobs.background(
                    move || ssh::configured_hosts(options.config_file.as_deref(), &options.home()),
                    move |server, hosts| server.show(client, remote::hosts(&hosts)),
                );
            }
            SshCommand::Open { host: Some(host), dir: None } => {
                self.open(caller, remote::directory(&destination(&host)?, "~", None))?
            }
            SshCommand::Open { host: Some(host), dir: Some(directory) } => {
                self.check_host(destination(&host)?, directory, caller)?
            }
            SshCommand::Adopt { host, id } => self.adopt(destination(&host)?, id, caller)?,
        }
        Ok(Outcome::Done)
    }

    fn show(&mut self, id: ClientId, overlay: Overlay) {
        self.answer(id);
        if let Some(client) = self.client(id) {
            client.overlay = Some(overlay);
        }
    }

    fn check_host(&mut self, host: Destination, directory: String, caller: Caller) -> Result<()> {
        let terminal = self.terminal_of(caller)?.id;
        let (client, asker) = (self.ssh(), self.asker(Some(terminal), &host));
        let (jobs, programs, title) = (self.jobs.clone(), self.catalog.programs(), host.clone());
        let task = tokio::spawn(async move {
            let checked = client.check(&host, &directory, &programs, &asker).await;
            jobs.send(move |server| {
                let next = match checked {
                    Ok(mut checked) => {
                        checked.left.retain(|left| server.pane_of(&left.id).is_none());
                        remote::programs(&host, &checked, &server.catalog)
                    }
                    Err(failure) => remote::directory(&host, &directory, Some(&failure)),
                };
                server.show(terminal, next);
            });
        });
        let waiting = ("Checking the connection…".into(), task.abort_handle());
        self.open(caller, Overlay::Login(Box::new(Login::new(&title, Some(waiting)))))
    }

    fn pane_of(&self, remote_id: &str) -> Option<PaneId> {
        let mut panes =
            self.workbench.panes.values().filter(|pane| self.links.contains_key(&pane.id));
        Some(panes.find(|pane| pane.remote.as_ref().is_some_and(|at| at.id() == remote_id))?.id)
    }

    fn adopt(&mut self, host: Destination, id: String, caller: Caller) -> Result<()> {
        if let Some(pane) = self.pane_of(&id) {
            bail!("pane {pane} already has that program");
        }
        let (client, asker) = (self.ssh(), self.asker(caller.asked(), &host));
        let (jobs, reply) = (self.jobs.clone(), self.reply_to_script(caller));
        tokio::spawn(async move {
            let adopted = RemotePlace::adopt(&client, host, &id, &asker).await;
            jobs.send(move |server| {
                let opened = adopted.map_err(Into::into).and_then(|(place, left)| {
                    server.open_adopted(
                        place,
                        &left,
                        server.caller(caller.identity, caller.client)?,
                    )
                });
                match (opened, reply) {
                    (Ok(id), reply) => server.remotes.openers.extend(Some(id).zip(reply)),
                    (Err(error), Some(reply)) => _ = reply.send(Err(format!("{error:#}"))),
                    (Err(error), None) => server.report(error),
                }
            });
        });
        Ok(())
    }

    fn open_adopted(&mut self, at: RemotePlace, left: &Left, caller: Caller) -> Result<PaneId> {
        let place = self.workbench.roomy_place(caller.pane, TERMINAL_ROOM, self.size);
        let new = NewPane { cwd: Some(left.directory.clone().into()), ..NewPane::default() };
        let id = self.put_remote(&new, at, place)?;
        self.workbench.pane_mut(id)?.launch = Launch::recall(&left.about);
        self.connect(id, caller.asked());
        self.reveal(id, caller.client).map(|()| id)
    }

    fn put_remote(&mut self, new: &NewPane, at: RemotePlace, place: Place) -> Result<PaneId> {
        self.workbench.check_place(place)?;
        let id = self.create_pane(new, new.cwd.clone().unwrap_or_else(|| "~".into()))?;
        self.workbench.pane_mut(id)?.remote = Some(at);
        self.workbench.put(id, place)?;
        self.fit_panes();
        Ok(id)
    }

    /// None if the new pane is a local one. A plain split stays on the host of the pane it splits.
    pub(super) fn open_remote(
        &mut self,
        new: &NewPane,
        place: Place,
        caller: Caller,
    ) -> Result<Option<PaneId>> {
        let is_plain_split = new.split.is_some()
            && new.cwd.is_none()
            && new.worktree.is_none()
            && new.agent.is_none()
            && new.command.is_empty();
        let near = self.workbench.panes.get(&caller.pane).filter(|_| is_plain_split);
        let (host, cwd) = match (&new.host, near.and_then(|pane| Some((pane.host()?, pane)))) {
            (Some(host), _) => (destination(host)?, new.cwd.clone()),
            (None, Some((host, pane))) => (host.clone(), Some(pane.directory.clone())),
            (None, None) => return Ok(None),
        };
        let is_whole = cwd.as_ref().is_none_or(|cwd| cwd.is_absolute() || cwd.starts_with("~"));
        ensure!(is_whole, "a directory on a host is absolute, or begins with ~");
        let id = self.put_remote(&NewPane { cwd, ..new.clone() }, RemotePlace::new(host), place)?;
        let reply = self.reply_to_script(caller);
        self.remotes.openers.extend(Some(id).zip(reply));
        self.connect(id, caller.asked());
        Ok(Some(id))
    }

    /// The choice between ending and leaving, if some of these panes run on a host.
    pub(super) fn remote_closing(&self, panes: &[PaneId], end: &Command) -> Option<Overlay> {
        let live = panes.iter().filter(|id| self.links.contains_key(id));
        let hosts = live.filter_map(|id| Some(self.workbench.panes.get(id)?.host()?.to_string()));
        let hosts: Vec<_> = hosts.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        let mut leave = end.clone();
        let (Command::Pane(PaneCommand::Close { leave: leaves, .. })
        | Command::Tab(TabCommand::Close { leave: leaves, .. })) = &mut leave
        else {
            return None;
        };
        *leaves = true;
        (!hosts.is_empty()).then(|| remote::closing(&hosts.join(", "), end.clone(), leave))
    }
}
