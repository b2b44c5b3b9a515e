//! The `worktree` commands, and panes that start in one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::later::Owed;
use super::{Caller, Identity};
use crate::command::{Command, NewPane, WorktreeCommand};
use crate::handoff::Handoff;
use crate::protocol::handoff::{Acceptance, WorktreeInfo};
use crate::protocol::{Outcome, PaneId, RunId};
use crate::server::Server;
use crate::ui::{Overlay, handoffs};
use crate::workbench::{Place, Reader, Subject};
use crate::worktree::{self, Loss, Worktree, Worktrees};

const EXIT_POLL: Duration = Duration::from_millis(25);

impl Server {
    pub(in crate::server) fn worktrees(&self) -> Worktrees {
        Worktrees::new(&self.paths.state)
    }

    pub(super) fn worktree_command(
        &mut self,
        command: WorktreeCommand,
        caller: Caller,
    ) -> Result<()> {
        let (store, near) = (self.worktrees(), self.directory_for(caller.pane)?);
        match command {
            WorktreeCommand::New => {
                let agents = self.launchable_agents(caller.pane);
                let form = handoffs::worktree_form(agents, &near)?;
                self.open(caller, form)?;
            }
            WorktreeCommand::List(_)
            | WorktreeCommand::Open { worktree: None }
            | WorktreeCommand::Remove { worktree: None, .. } => self.answer_after(
                caller,
                move || Ok(store.all()),
                move |server, all| {
                    let all: Vec<_> = all.iter().map(|it| server.describe_worktree(it)).collect();
                    if let WorktreeCommand::List(_) = command {
                        return Ok(Outcome::Worktrees(all));
                    }
                    let removing = matches!(command, WorktreeCommand::Remove { .. });
                    server.open(caller, handoffs::worktrees(&all, removing)).map(|()| Outcome::Done)
                },
            ),
            WorktreeCommand::Open { worktree: Some(name) } => self.answer_after(
                caller,
                move || store.find(&name, &near),
                move |server, found| {
                    let subject = server.subject_of(found);
                    server.show_view(subject, caller.pane, caller.client).map(|_| Outcome::Done)
                },
            ),
            WorktreeCommand::Accept { worktree: name, reviewed } => {
                self.accept_worktree(name, reviewed, near, caller)
            }
            WorktreeCommand::Undo { worktree: name } => self.undo_worktree(name, near, caller),
            WorktreeCommand::Remove { worktree: Some(name), force } => {
                let owed = self.owe(caller);
                let find = move || store.find(&name, &near).and_then(|it| Ok((it.loss()?, it)));
                self.jobs.background(find, move |server, found| match found {
                    Err(error) => server.pay(owed, Err(error)),
                    Ok((_, worktree)) if force => {
                        server.remove_worktree(worktree, |server, removed| {
                            server.pay(owed, removed.map(|text| Outcome::Text(text + "\n")))
                        })
                    }
                    Ok((loss, worktree)) => {
                        let path = Some(worktree.path.display().to_string());
                        let forced = WorktreeCommand::Remove { worktree: path, force: true };
                        let question = format!("Remove worktree {}?", worktree.name);
                        server.confirm_removal(&question, &worktree, &loss, forced.into(), owed);
                    }
                });
            }
        }
        Ok(())
    }

    /// The shell too.
    pub(super) fn installed_agents(&self) -> Vec<String> {
        let path = self.env.vars.get(std::ffi::OsStr::new("PATH")).cloned().unwrap_or_default();
        let installed = self.catalog.iter().filter(|agent| agent.is_installed(&path));
        installed.map(|agent| agent.name.clone()).collect()
    }

    pub(in crate::server) fn panes_in(&mut self, directory: &Path) -> Vec<PaneId> {
        self.links.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.inspect(id));
        let inside = self
            .workbench
            .panes
            .values()
            .filter(|it| it.host().is_none() && it.directory.starts_with(directory));
        inside.map(|pane| pane.id).collect()
    }

    fn handoff_in(&self, worktree: &Worktree) -> Option<&Handoff> {
        self.handoffs.iter().find(|it| it.site.as_ref().is_some_and(|site| site.is_in(worktree)))
    }

    fn describe_worktree(&mut self, worktree: &Worktree) -> WorktreeInfo {
        WorktreeInfo {
            name: worktree.name.clone(),
            branch: worktree.branch.clone(),
            path: worktree.path.display().to_string(),
            origin: worktree.origin.display().to_string(),
            panes: self.panes_in(&worktree.path),
            handoff: self.handoff_in(worktree).map(|handoff| handoff.id),
        }
    }

    fn subject_of(&mut self, worktree: Worktree) -> Subject {
        let is_open = |handoff: &&Handoff| handoff.acceptance == Acceptance::Pending;
        if let Some(handoff) = self.handoff_in(&worktree).filter(is_open) {
            return Subject::Handoff(handoff.id);
        }
        let panes = self.panes_in(&worktree.path);
        let agent = panes.iter().find(|id| self.workbench.panes[id].is_agent()).or(panes.first());
        Subject::Review(worktree.path, agent.copied().map(Reader::Pane))
    }

    /// `pane new --worktree`. The pane first does what is left of preparing the worktree. A script
    /// waits for the copies, so that without a setup command it gets the pane that it asked for.
    pub(super) fn new_pane_in_worktree(
        &mut self,
        name: String,
        new: NewPane,
        caller: Caller,
    ) -> Result<()> {
        worktree::check_name(&name)?;
        new.agent.iter().try_for_each(|agent| self.catalog.get(agent).map(drop))?;
        self.workbench.check_pane_name(new.name.as_deref().unwrap_or_default(), None)?;
        let from = self.chosen_directory(new.cwd.as_deref(), caller)?;
        let (store, settings) = (self.worktrees(), self.config.worktree.clone());
        let superterm = self.binary.path();
        self.progress(caller, &format!("Preparing worktree {name}…"));
        let owed = self.owe(caller);
        let script = owed.progress.clone();
        let (known, shell) = (self.environment_for(caller, &from), self.new_shell(&from));
        let open = move || {
            let found = known.map_or_else(|| shell.environment(), |known| (known, None));
            let settings = settings.preparation(&from);
            let (mut worktree, _) = store.open(&from, &name, &settings)?;
            worktree.plan(&settings)?;
            if let Some(script) = script {
                worktree.copy_dependencies(&|line| script.show(line))?;
            }
            Ok((worktree.counterpart(&from), worktree, found))
        };
        self.pay_after(owed, open, move |server, (directory, worktree, (environment, fault))| {
            let caller = server.caller_now(caller)?;
            if let Some(fault) = fault {
                server.report(fault);
            }
            let environment = Some(environment);
            let new = NewPane { cwd: Some(directory.clone()), worktree: None, environment, ..new };
            let id = match worktree.preparing_command(&superterm) {
                None => server.new_pane(&new, caller)?,
                Some(command) => {
                    let launch = server.launch_of(&new)?;
                    let cwd = Some(worktree.path);
                    let id =
                        server.new_pane(&NewPane { agent: None, command, cwd, ..new }, caller)?;
                    server.after_setup.insert(id, (launch, directory));
                    id
                }
            };
            Ok(Outcome::Text(match caller.identity {
                Identity::Keys => format!("Pane {id} is on branch {}", worktree.branch),
                _ => format!("{id}\n"),
            }))
        });
        Ok(())
    }

    /// Its pane may have closed while the command waited.
    pub(super) fn caller_now(&self, caller: Caller) -> Result<Caller> {
        if self.workbench.ids().any(|id| id == caller.pane) {
            return Ok(caller);
        }
        let identity =
            if caller.identity == Identity::Keys { Identity::Keys } else { Identity::Script };
        self.caller(identity, caller.client)
    }

    pub(super) fn progress(&mut self, caller: Caller, text: &str) {
        if let Some(client) =
            self.terminal_of(caller).ok().filter(|_| caller.identity == Identity::Keys)
        {
            client.tell(text);
        }
    }

    /// Lists what would go, and asks. A script is refused instead, unless nothing would.
    pub(super) fn confirm_removal(
        &mut self,
        question: &str,
        worktree: &Worktree,
        loss: &Loss,
        forced: Command,
        owed: Owed,
    ) {
        let panes = self.panes_in(&worktree.path);
        let name = |id: &PaneId| format!("{id} {}", self.workbench.panes[id].label());
        let mut lists = loss.describe(&worktree.branch);
        if !panes.is_empty() {
            lists.push(("Panes that will be closed".into(), panes.iter().map(name).collect()));
        }
        if owed.caller.identity == Identity::Keys {
            let question = format!("{question}\n{}", handoffs::losses(&lists, 3));
            let opened = self.open(owed.caller, Overlay::Confirm { question, command: forced });
            self.pay(owed, opened.map(|()| Outcome::Done));
        } else if lists.is_empty() {
            self.execute_for(owed, forced);
        } else {
            let lists = handoffs::losses(&lists, 50);
            self.pay(owed, Err(anyhow!("nothing was removed; add --force to go on\n{lists}")));
        }
    }

    /// Ends what works in it first. `done` is given a sentence on what was kept.
    pub(super) fn remove_worktree(
        &mut self,
        mut worktree: Worktree,
        done: impl FnOnce(&mut Self, Result<String>) + Send + 'static,
    ) {
        let runs = match self.vacate(&worktree) {
            Ok(runs) => runs,
            Err(error) => return done(self, Err(error)),
        };
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            let is_occupied = |runs: Vec<RunId>| {
                move |server: &mut Self| {
                    *server.ending.borrow() > 0
                        || runs.iter().any(|id| server.processes.contains_key(id))
                }
            };
            while jobs.ask(is_occupied(runs.clone())).await == Some(true) {
                tokio::time::sleep(EXIT_POLL).await;
            }
            jobs.background(
                move || (worktree.remove(), worktree),
                |server, (kept, worktree)| {
                    if kept.is_ok() {
                        server.close_reviews_of(&worktree.path);
                    }
                    server.look_again();
                    let kept = kept
                        .map(|kept| kept.map(|branch| format!("; its work is on branch {branch}")));
                    done(
                        server,
                        kept.map(|kept| {
                            format!(
                                "Removed worktree {}{}",
                                worktree.name,
                                kept.unwrap_or_default()
                            )
                        }),
                    );
                },
            );
        });
    }

    /// Gives the runs that were told to stop.
    fn vacate(&mut self, worktree: &Worktree) -> Result<Vec<RunId>> {
        if let Some(handoff) = self.handoff_in(worktree).filter(|it| it.attempt.is_busy()) {
            bail!("hand-off {} is at work there; stop it first", handoff.id);
        }
        let panes = self.panes_in(&worktree.path);
        if !panes.is_empty() && panes.len() == self.workbench.panes.len() {
            // Closing the last pane would end the session.
            let home: PathBuf = crate::server::programs::existing(&worktree.origin);
            self.open_pane(&NewPane::default(), home, Place::NewTab(self.size))?;
        }
        panes.into_iter().for_each(|id| self.close_pane(id));
        let inside = self.runs.iter().filter(|it| it.setup.directory.starts_with(&worktree.path));
        let runs: Vec<RunId> = inside.map(|record| record.id).collect();
        runs.iter().for_each(|id| self.stop_run(*id));
        Ok(runs)
    }
}
