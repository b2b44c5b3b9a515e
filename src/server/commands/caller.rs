//! Who runs a command, and what "here" means to them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::agent::reach::Reach;
use crate::clients::{Client, ClientId};
use crate::command::Target;
use crate::config::expand_home;
use crate::daemon::OffLoop;
use crate::protocol::{Environment, PaneId};
use crate::server::Server;
use crate::server::progress::Progress;
use crate::session::{Candidate, nearest_directory, real_directory};
use crate::ui::Overlay;
use crate::workbench::{Reader, Subject, TabId};

/// What is known of the process at the other end of a connection.
#[derive(Clone)]
pub struct Script {
    pub lineage: Vec<u32>,
    /// The pane that it says it runs in.
    pub claimed: Option<PaneId>,
    environment: Option<Environment>,
    pub progress: Progress,
    /// Its own, if it is an agent whose command has been held to that.
    pub reach: Option<Reach>,
    /// Whether it runs under another session's server. Only a line of tmux's commands is told.
    pub is_in_another_session: bool,
    /// The pane to take for its current one.
    aim: Option<PaneId>,
}

impl Script {
    pub fn new(
        lineage: Vec<u32>,
        claimed: Option<PaneId>,
        environment: Option<Environment>,
        progress: Progress,
    ) -> Self {
        Self {
            lineage,
            claimed,
            environment,
            progress,
            reach: None,
            is_in_another_session: false,
            aim: None,
        }
    }

    pub fn aimed_at(&self, pane: PaneId) -> Self {
        Self { aim: Some(pane), ..self.clone() }
    }

    /// Where it runs, if its command takes its environment.
    pub fn directory(&self) -> Option<&Path> {
        Some(&self.environment.as_ref()?.directory)
    }
}

#[derive(Clone)]
pub struct Caller {
    /// None at the keyboard.
    pub script: Option<Arc<Script>>,
    /// The pane that the script runs in.
    pub inside: Option<PaneId>,
    /// Whether it belongs to that pane's agent.
    pub is_agent: bool,
    /// For a script, the client last typed in.
    pub client: Option<ClientId>,
    pub tab: TabId,
    pub pane: PaneId,
}

impl Caller {
    pub fn at_keyboard(server: &Server, client: ClientId) -> Result<Self> {
        Self::new(server, None, Some(client))
    }

    pub fn of_script(server: &Server, script: Script) -> Result<Self> {
        Self::new(server, Some(Arc::new(script)), server.clients.active().map(|client| client.id))
    }

    fn new(server: &Server, script: Option<Arc<Script>>, client: Option<ClientId>) -> Result<Self> {
        let workbench = server.workbench();
        let agents = server.panes.agents();
        let inside = script.as_ref().and_then(|it| agents.pane_among(&it.lineage, it.claimed));
        let agent = script.as_ref().and_then(|it| agents.agent_among(&it.lineage, it.claimed));
        let shown =
            client.and_then(|id| server.clients.get(id)).map_or(workbench.current_tab, |it| it.tab);
        let shown = workbench.tab(shown).context("the session has ended")?;
        let aim = script.as_ref().and_then(|it| it.aim);
        let aim = aim.filter(|aim| workbench.ids().any(|id| id == *aim));
        let pane = aim.or(inside).unwrap_or(if script.is_none() {
            shown.in_front()
        } else {
            shown.focus()
        });
        let tab = workbench.tab_of(pane).or(workbench.tab_under(pane)).unwrap_or(shown).id;
        Ok(Self { script, inside, is_agent: agent.is_some(), client, tab, pane })
    }

    /// The same caller after a wait, in which its pane may have closed.
    pub fn renewed(&self, server: &Server) -> Self {
        if server.workbench().ids().any(|id| id == self.pane) {
            return self.clone();
        }
        let renewed = Self::new(server, self.script.clone(), self.client).unwrap_or(self.clone());
        // An agent whose pane has closed must not pass for a script.
        Self { is_agent: self.is_agent, ..renewed }
    }

    /// The same caller after one of its commands, which may have moved the focus.
    pub fn moved_on(&self, server: &Server) -> Self {
        let moved = Self::new(server, self.script.clone(), self.client).unwrap_or(self.clone());
        Self { is_agent: self.is_agent, inside: self.inside, ..moved }
    }

    /// The same caller, with another pane for its current one.
    pub fn aimed_at(&self, pane: PaneId, server: &Server) -> Self {
        let tab = server.workbench().tab_of(pane).map_or(self.tab, |tab| tab.id);
        Self { pane, tab, ..self.clone() }
    }

    /// Whether it is the user at the keyboard, who can be asked questions.
    pub fn is_keys(&self) -> bool {
        self.script.is_none()
    }

    /// The terminal that is to show a login's questions. A script's are declined.
    pub fn asked(&self) -> Option<ClientId> {
        self.client.filter(|_| self.is_keys())
    }

    pub fn progress(&self) -> Option<Progress> {
        self.script.as_ref().map(|script| script.progress.clone())
    }

    pub fn terminal<'a>(&self, server: &'a mut Server) -> Result<&'a mut Client> {
        let client = self.client.and_then(|id| server.clients.touch(id));
        client.context("that needs an attached terminal")
    }

    pub fn open(&self, server: &mut Server, overlay: Overlay) -> Result<()> {
        self.terminal(server)?.overlay = Some(overlay);
        Ok(())
    }

    /// Shows a note to the user at the keyboard, and nothing to a script.
    pub fn tell(&self, server: &mut Server, text: impl std::fmt::Display) {
        if let Some(client) = self.asked().and_then(|id| server.clients.touch(id)) {
            client.tell(text);
        }
    }

    pub fn show_view(&self, server: &mut Server, subject: Subject) -> Result<()> {
        server.show_view(subject, self.pane, self.client)
    }

    pub fn target(&self, server: &Server, target: &Target) -> Result<PaneId> {
        target.pane.as_deref().map_or(Ok(self.pane), |wanted| server.workbench().find_pane(wanted))
    }

    /// The environment that it gives to what it starts.
    pub fn environment(&self, server: &Server) -> Option<Candidate> {
        let agents = server.panes.agents();
        match (&self.script, self.inside) {
            (None, _) => agents.environment(terminal_behind(server, self.pane)?),
            (_, inside) if self.is_agent => Some(match inside {
                Some(pane) => agents.delegated_environment(pane),
                None => Candidate::anywhere(server.session.env.vars.clone()),
            }),
            (Some(script), _) => {
                let sent = script.environment.clone()?;
                Some(Candidate::only_in(sent.variables, vec![sent.directory]))
            }
        }
    }

    /// The directory that a `--cwd` names, or without one, the caller's.
    pub fn directory(&self, server: &mut Server, wanted: Option<&Path>) -> Directory {
        Directory { near: directory_of(server, self.pane), wanted: wanted.map(Into::into) }
    }
}

/// A directory on this machine that has yet to be looked for.
pub struct Directory {
    near: PathBuf,
    wanted: Option<PathBuf>,
}

impl Directory {
    /// That of a pane, for work that reads the pane's own files.
    pub fn of_local_pane(server: &mut Server, id: PaneId) -> Result<Self> {
        if let Some(host) = server.workbench().panes.get(&id).and_then(|pane| pane.host()) {
            bail!("pane {id} is on {host}, and this works only on this machine");
        }
        Ok(Self { near: directory_of(server, id), wanted: None })
    }

    /// As far as it can be told without the disk.
    pub fn path(&self) -> PathBuf {
        self.wanted.as_ref().map_or(self.near.clone(), |wanted| expand_home(wanted, &self.near))
    }

    pub fn find(&self, off_loop: &OffLoop) -> Result<PathBuf> {
        match &self.wanted {
            Some(wanted) if wanted.is_absolute() => real_directory(wanted, wanted, off_loop),
            Some(wanted) => {
                real_directory(wanted, &nearest_directory(&self.near, off_loop), off_loop)
            }
            None => Ok(nearest_directory(&self.near, off_loop)),
        }
    }
}

/// The directory on this machine that goes with a terminal or a view; failing that, the session's.
pub fn directory_of(server: &mut Server, id: PaneId) -> PathBuf {
    server.panes.inspect(id);
    let workbench = server.workbench();
    let own = match workbench.views.get(&id) {
        None => workbench.local_directory(id),
        Some(Subject::Task(task)) => {
            server.tasks.get(*task).ok().and_then(|task| task.setup.place.local()).map(Into::into)
        }
        Some(Subject::Handoff(id)) => {
            server.handoffs.get(*id).ok().map(|it| it.brief.directory.clone())
        }
        Some(Subject::Race(id)) => {
            server.handoffs.members(*id).next().map(|it| it.brief.directory.clone())
        }
        Some(Subject::Review(root, _)) => root.local().map(Into::into),
        Some(Subject::Group(id)) => server.groups.get(*id).ok().and_then(|group| {
            group.present().find_map(|(_, member)| workbench.local_directory(member.pane))
        }),
        Some(Subject::Library | Subject::Status | Subject::Super) => None,
    };
    own.unwrap_or_else(|| server.session.directory.clone())
}

/// The terminal that a view belongs to, or the pane itself if it is one.
pub fn terminal_behind(server: &Server, id: PaneId) -> Option<PaneId> {
    match server.workbench().views.get(&id) {
        None => Some(id),
        Some(Subject::Task(task) | Subject::Review(_, Some(Reader::Task(task)))) => {
            server.tasks.get(*task).ok()?.setup.pane
        }
        Some(Subject::Review(_, Some(Reader::Pane(pane)))) => Some(*pane),
        Some(Subject::Handoff(handoff)) => server.handoffs.get(*handoff).ok()?.source(),
        Some(Subject::Race(race)) => server.handoffs.members(*race).next()?.source(),
        Some(Subject::Group(group)) => {
            Some(server.groups.get(*group).ok()?.present().next()?.1.pane)
        }
        Some(_) => None,
    }
}
