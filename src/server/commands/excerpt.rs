//! Handing terminal output to an agent. The user always sees it before it leaves.

use anyhow::{Context, Result};

use super::Caller;
use crate::command::Draft;
use crate::command::{Excerpt, Target, Treatment};
use crate::protocol::PaneId;
use crate::protocol::run::Permission;
use crate::server::Server;
use crate::task::{Purpose, Setup, excerpt};
use crate::ui::group_menus;
use crate::ui::menus;
use crate::workbench::Subject;

impl Server {
    pub(super) fn treat_excerpt(&mut self, request: Excerpt, caller: Caller) -> Result<()> {
        let pane = self.target(&Target { pane: request.pane }, caller)?;
        let text = request.text.map_or_else(|| self.excerpt_of(pane), Ok)?;
        let Some(treatment) = request.treatment else {
            return self.open(caller, menus::treatments(pane, &text));
        };
        let run = match treatment {
            Treatment::Explain | Treatment::Fix => {
                let route = self
                    .runs
                    .task_of(pane)
                    .filter(|task| task.setup.host.is_none())
                    .and_then(|task| task.setup.route.clone());
                let setup = Setup::new(Purpose::Explanation, self.directory_for(pane)?);
                self.create_run(Setup {
                    pane: Some(pane),
                    route,
                    follows_agent: true,
                    permission: Permission::ReadOnly,
                    ..setup
                })?
            }
            Treatment::Handle => self.task_of(pane)?,
            Treatment::Handoff => {
                let (goal, cwd) =
                    (Some(excerpt::message(treatment, &text)), Some(self.directory_for(pane)?));
                return self.handoff_form(Draft { goal, cwd, ..Draft::default() }, caller);
            }
            Treatment::Discuss => {
                let Some(name) = request.to else {
                    return self.open(caller, group_menus::for_excerpt(&self.groups, pane, &text));
                };
                let subject = Subject::Group(self.groups.find(&name)?.id);
                self.prefill(&subject, &excerpt::message(treatment, &text));
                return self.show_view(subject, pane, caller.client).map(drop);
            }
            Treatment::Send => {
                return match request.to {
                    Some(to) => self.send_to_agent(self.workbench.find_pane(&to)?, text),
                    None => self.open(
                        caller,
                        menus::send_form(&self.workbench, &excerpt::message(treatment, &text))?,
                    ),
                };
            }
        };
        self.prefill(&Subject::Task(run), &excerpt::message(treatment, &text));
        self.show_view(Subject::Task(run), pane, caller.client).map(drop)
    }

    /// The reply is for the user to read in that pane.
    pub(in crate::server) fn send_to_agent(&mut self, pane: PaneId, text: String) -> Result<()> {
        self.ask(pane, text, move |server, reply| {
            if let Err(error) = reply {
                server.report(error.context(format!("pane {pane}")));
            }
        })
    }

    fn excerpt_of(&mut self, id: PaneId) -> Result<String> {
        let pane = self.workbench.pane_mut(id)?;
        let selected =
            pane.copying.take().and_then(|copying| copying.mode.selection_text(&pane.terminal));
        selected
            .or(pane.copied.clone())
            .or(pane.records().last().map(excerpt::of_command))
            .context("select some output first, with the mouse or in copy mode")
    }
}
