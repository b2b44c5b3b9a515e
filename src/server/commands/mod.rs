//! Carries out the command table, for keys and scripts alike.

mod arrange;
mod buffer;
mod environment;
mod excerpt;
mod group;
mod handoff;
mod landing;
mod later;
mod pane;
mod records;
mod review;
mod session;
mod skill;
mod ssh;
mod superagent;
mod tab;
mod task;
mod worktree;

use std::pin::Pin;

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;

pub use landing::Upkeep;
pub use later::Owed;

use super::progress::Progress;
use super::{Client, ClientId, Server, delegation};
use crate::agent::environment::search_path;
use crate::agent::reach::Reach;
use crate::command::GroupCommand;
use crate::command::SkillCommand;
use crate::command::TaskCommand;
use crate::command::{Access, Command, Mode, PaneCommand, Target};
use crate::config;
use crate::daemon::contain;
use crate::protocol::{Environment, Outcome, PaneId, Response};
use crate::ui::{Overlay, help, menus};
use crate::workbench::{Subject, TabId};

/// What is known of the process at the other end of a connection.
pub struct Peer {
    pub lineage: Vec<u32>,
    pub claimed: Option<PaneId>,
    pub environment: Option<Environment>,
    pub progress: Progress,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Identity {
    /// At the keyboard, and so can be asked questions.
    Keys,
    Script,
    /// A program inside this pane.
    Pane(PaneId),
}

/// Who runs a command, and what "current" means to them.
#[derive(Debug, Clone, Copy)]
struct Caller {
    identity: Identity,
    /// Whether it belongs to its pane's agent.
    is_agent: bool,
    /// For a script, the client last typed in.
    client: Option<ClientId>,
    tab: TabId,
    pane: PaneId,
}

/// None if the session ends first.
pub type Answer = Pin<Box<dyn Future<Output = Option<Response>> + Send>>;

impl Server {
    /// A command from a key, a menu or the palette. Says whether it succeeded.
    pub(super) fn run_for(&mut self, id: ClientId, command: Result<Command>) -> bool {
        self.answer(id);
        let result = command
            .and_then(|command| self.execute(command, self.caller(Identity::Keys, Some(id))?));
        if let Some((error, client)) = result.as_ref().err().zip(self.client(id)) {
            client.complain(error);
        }
        result.is_ok()
    }

    /// A command from the socket. It is answered once its effects are saved and its processes gone.
    pub(super) fn request(&mut self, command: Command, peer: Peer) -> Answer {
        self.settle();
        let refuse = |why: String| -> Answer { Box::pin(async { Some(Err(why)) }) };
        let (lineage, access) = (&peer.lineage, command.access());
        match (access, self.agent_among(lineage, peer.claimed)) {
            (Access::User, _) if let Some(pane) = self.pane_among(lineage, peer.claimed) => {
                refuse(access.refusal(pane))
            }
            (Access::Anyone, _) | (_, None) => self.carry_out(command, &peer, None),
            (Access::Person(_) | Access::User, Some(pane)) => refuse(access.refusal(pane)),
            (Access::Bounded | Access::Unconfined(_), Some(pane)) => {
                let (application, jobs) = (self.apply_for(pane, command), self.jobs.clone());
                Box::pin(async move {
                    let (command, reach) =
                        match spawn_blocking(|| application?.decide()).await.ok()? {
                            Ok(decided) => decided,
                            Err(error) => return Some(Err(format!("{error:#}"))),
                        };
                    let granted = move |server: &mut Self| {
                        // An agent whose pane has closed would pass for a script.
                        match server.agent_among(&peer.lineage, peer.claimed) {
                            Some(_) => server.carry_out(command, &peer, Some(&reach)),
                            None => refuse(format!("the agent in pane {pane} has ended")),
                        }
                    };
                    jobs.ask(granted).await?.await
                })
            }
        }
    }

    /// `reach` is the caller's, if that is an agent whose command has been held to it.
    fn carry_out(&mut self, command: Command, peer: &Peer, reach: Option<&Reach>) -> Answer {
        self.sent_environment = peer.environment.clone();
        self.progress = Some(peer.progress.clone());
        let answer = self.begin_request(command, peer, reach);
        self.sent_environment = None;
        self.progress = None;
        answer
    }

    fn begin_request(&mut self, command: Command, peer: &Peer, reach: Option<&Reach>) -> Answer {
        let begun = match command {
            Command::Pane(PaneCommand::Wait { pane, state, timeout }) => {
                self.wait(&pane, state, timeout)
            }
            Command::Task(TaskCommand::Run(task)) => {
                self.caller_of(peer).and_then(|caller| self.run_task(task, caller, reach))
            }
            Command::Skill(SkillCommand::Run(run)) => {
                let caller = self.caller_of(peer).ok();
                let origin = delegation::Origin {
                    parent: self.parent_among(&peer.lineage),
                    directory: run.cwd.clone(),
                    environment: caller.and_then(|caller| self.environment_for(caller, &run.cwd)),
                };
                let report = delegation::run_skill(self.jobs.clone(), origin, run);
                return Box::pin(async {
                    Some(report.await.map_err(|error| format!("{error:#}")))
                });
            }
            Command::Group(GroupCommand::Ask(question)) => self.ask_group_and_wait(question),
            Command::Group(GroupCommand::Conclude { name, by }) => {
                self.conclude_and_wait(&name, &by)
            }
            Command::Pane(PaneCommand::Ask { pane, text, timeout }) => {
                match self.ask_for_script(&pane, text, timeout, &peer.lineage) {
                    Ok(answer) => return answer,
                    Err(error) => Err(error),
                }
            }
            command => return self.request_now(command, peer),
        };
        let response = begun.map(|()| Outcome::Done).map_err(|error| format!("{error:#}"));
        self.late_answer(&response).unwrap_or_else(|| Box::pin(async { Some(response) }))
    }

    /// Resolves once all that has happened so far is on disk.
    pub(super) fn saved(&mut self) -> impl Future<Output = ()> + use<> {
        self.settle();
        let (session, store) = (self.saver.written(), self.database.written());
        let scrollback = self.scrollback.erased();
        async { tokio::join!(session, store, scrollback).0 }
    }

    fn caller_of(&self, peer: &Peer) -> Result<Caller> {
        let inside = self.pane_among(&peer.lineage, peer.claimed);
        let caller = self.caller(
            inside.map_or(Identity::Script, Identity::Pane),
            self.clients.last().map(|client| client.id),
        )?;
        Ok(Caller { is_agent: self.agent_among(&peer.lineage, peer.claimed).is_some(), ..caller })
    }

    fn request_now(&mut self, command: Command, peer: &Peer) -> Answer {
        let caller = self.caller_of(peer);
        let (panes, mut ending) = (self.workbench.panes.len(), self.ending.subscribe());
        self.changed |= !command.prints_result();
        let response = caller
            .and_then(|caller| self.execute(command, caller))
            .map_err(|error| format!("{error:#}"));
        if let Some(answer) = self.late_answer(&response) {
            return answer;
        }
        let (written, closed_panes) = (self.saved(), self.workbench.panes.len() < panes);
        Box::pin(async move {
            written.await;
            ending.wait_for(|count| *count == 0 || !closed_panes).await.ok();
            Some(response)
        })
    }

    fn caller(&self, identity: Identity, client: Option<ClientId>) -> Result<Caller> {
        let shown = self
            .clients
            .iter()
            .find(|known| Some(known.id) == client)
            .map_or(self.current_tab, |client| client.tab);
        let shown = self.workbench.tab(shown).context("the session has ended")?;
        let pane = if let Identity::Pane(own) = identity { own } else { shown.focus() };
        Ok(Caller {
            identity,
            is_agent: false,
            client,
            tab: self.workbench.tab_of(pane).unwrap_or(shown).id,
            pane,
        })
    }

    fn execute(&mut self, command: Command, caller: Caller) -> Result<Outcome> {
        contain("carrying out a command", || self.dispatch(command, caller))?
    }

    fn dispatch(&mut self, command: Command, caller: Caller) -> Result<Outcome> {
        if self.upkeep.holds_back(&command) {
            self.put_off(command, caller);
            return Ok(Outcome::Done);
        }
        match command {
            Command::Session(command) => return self.session_command(command, caller),
            Command::Pane(command) => return self.pane_command(command, caller),
            Command::Ssh(command) => return self.ssh_command(command, caller),
            Command::Tab(command) => return self.tab_command(command, caller),
            Command::Task(command) => return self.task_command(command, caller),
            Command::Group(command) => return self.group_command(command, caller),
            Command::Agent(command) => return self.agent_command(command, caller),
            Command::Handoff(command) => return self.handoff_command(command, caller),
            Command::Worktree(command) => self.worktree_command(command, caller)?,
            Command::Review(target) => self.review(target, caller)?,
            Command::Super(command) => self.super_command(command, caller)?,
            Command::Buffer(command) => self.buffer_command(command, caller)?,
            Command::Excerpt(request) => self.treat_excerpt(request, caller)?,
            Command::Layout { preset: Some(preset) } => self.apply_preset(preset, caller)?,
            Command::Layout { preset: None } => self.open(caller, menus::layouts())?,
            Command::Theme { name: None, mode: None } => {
                self.open(caller, menus::themes(&self.config))?
            }
            Command::Theme { name, mode } => self.choose_theme(name, mode, caller)?,
            Command::Launcher => {
                let directory = self.directory_for(caller.pane)?;
                let own = self.pane_environment(caller.pane, &directory);
                let path = search_path(own.as_ref().map_or(&self.env.vars, |own| &own.variables));
                let agents = self.launchable_agents(caller.pane);
                let launcher = menus::launcher(&self.catalog, &self.config, path, &agents);
                self.open(caller, launcher)?;
            }
            Command::Skill(command) => self.skill_command(command, caller)?,
            Command::Status { check: true } => self.check_self(),
            Command::Status { check: false } => {
                _ = self.show_view(Subject::Status, caller.pane, caller.client)?
            }
            Command::Palette => self.open(caller, help::palette(&self.config))?,
            Command::Keys => {
                self.open(caller, help::keys(&self.world(), &self.views, caller.pane))?
            }
            Command::Messages => {
                let standing = self.config_error.clone();
                let past = self.terminal_of(caller)?.past_messages.iter();
                let note = help::messages(standing.iter().chain(past));
                self.open(caller, note)?
            }
            Command::Sh { script } => {
                self.inspect(caller.pane);
                self.run_in_background(
                    self.shell_command(&script, Some(caller.pane)),
                    format!("`{script}`"),
                );
            }
            Command::Config { .. }
            | Command::Manual
            | Command::Doctor(_)
            | Command::Mcp { .. }
            | Command::Completions { .. }
            | Command::Internal(_) => {
                bail!("that command needs no session")
            }
        }
        Ok(Outcome::Done)
    }

    fn terminal_of(&mut self, caller: Caller) -> Result<&mut Client> {
        caller.client.and_then(|id| self.client(id)).context("that needs an attached terminal")
    }

    fn open(&mut self, caller: Caller, overlay: Overlay) -> Result<()> {
        self.terminal_of(caller)?.overlay = Some(overlay);
        Ok(())
    }

    fn target(&self, target: &Target, caller: Caller) -> Result<PaneId> {
        target.pane.as_deref().map_or(Ok(caller.pane), |wanted| self.workbench.find_pane(wanted))
    }

    /// Closes the panes, or asks first if that would end something. `forced` is the command to
    /// run on a yes; None if it has been given.
    fn close_or_ask(
        &mut self,
        panes: &[PaneId],
        what: &str,
        forced: Option<Command>,
        caller: Caller,
    ) -> Result<()> {
        let asked = forced.as_ref().filter(|_| caller.identity == Identity::Keys);
        if let Some(choice) = asked.and_then(|end| self.remote_closing(panes, end)) {
            return self.open(caller, choice);
        }
        panes.iter().for_each(|id| self.inspect(*id));
        let running: Vec<&str> =
            panes.iter().filter_map(|id| self.workbench.panes.get(id)?.running()).collect();
        if let Some(command) =
            forced.filter(|_| caller.identity == Identity::Keys && !running.is_empty())
        {
            let question = format!("Close {what} and end {}?", running.join(", "));
            return self.open(caller, Overlay::Confirm { question, command });
        }
        panes.iter().for_each(|id| self.close_pane(*id));
        Ok(())
    }

    /// Takes effect at once, and is written to config.toml for every session.
    fn choose_theme(
        &mut self,
        name: Option<String>,
        mode: Option<Mode>,
        caller: Caller,
    ) -> Result<()> {
        let mut settings = Vec::new();
        if let Some(name) = name {
            self.config.theme = self.config.find_theme(&name)?.name.clone();
            settings.push(("theme", self.config.theme.clone()));
        }
        if let Some(mode) = mode {
            self.config.mode = mode;
            settings.push(("mode", mode.name().to_owned()));
        }
        let directory = self.paths.config.clone();
        self.answer_after(
            caller,
            move || config::edit::set(&directory, &settings).context("the theme is not remembered"),
            |_, ()| Ok(Outcome::Done),
        );
        Ok(())
    }
}
