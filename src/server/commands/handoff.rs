//! The `handoff` commands.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::{Caller, Identity};
use crate::agent::headless;
use crate::command::{Draft, ExecutorChoice, HandoffCommand, NewHandoff, NewPane};
use crate::group::report;
use crate::handoff::{Brief, Executor, Handoff, Next};
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::{MAX_TEXT, Outcome, PaneId, Route};
use crate::server::Server;
use crate::task::Choice;
use crate::ui::{Overlay, handoffs};
use crate::workbench::{Conversation, Subject, TERMINAL_ROOM};

impl Server {
    pub(super) fn handoff_command(
        &mut self,
        command: HandoffCommand,
        caller: Caller,
    ) -> Result<Outcome> {
        match command {
            HandoffCommand::New(new) => self.new_handoff(new, caller)?,
            HandoffCommand::Form(draft) => self.handoff_form(draft, caller)?,
            HandoffCommand::Open { id: None } => {
                self.open(caller, handoffs::list(&self.handoffs))?
            }
            HandoffCommand::Open { id: Some(id) } => {
                _ = self.show_view(
                    Subject::Handoff(self.handoffs.get(id)?.id),
                    caller.pane,
                    caller.client,
                )?
            }
            HandoffCommand::List(_) => {
                return Ok(Outcome::Handoffs(self.handoffs.iter().map(Handoff::info).collect()));
            }
            HandoffCommand::Show { id, .. } => {
                return Ok(Outcome::Handoff(self.handoffs.get(id)?.info().into()));
            }
            HandoffCommand::Diff { id } => {
                let (handoff, store) = (self.handoffs.get(id)?, self.worktrees());
                let (site, result) = (handoff.site()?.clone(), handoff.result.clone());
                let open = handoff.acceptance == Acceptance::Pending;
                self.answer_after(
                    caller,
                    move || site.patch(result.as_ref(), open, &store),
                    |_, patch| {
                        ensure!(
                            patch.len() <= MAX_TEXT,
                            "the patch is over {} MiB; use git",
                            MAX_TEXT >> 20
                        );
                        Ok(Outcome::Patch(patch))
                    },
                );
            }
            HandoffCommand::Accept { id, reviewed } => self.accept_handoff(id, reviewed, caller)?,
            HandoffCommand::Undo { id } => self.undo_handoff(id, caller)?,
            HandoffCommand::Rework { id, text, executor } => {
                let executor = self.chosen_executor(executor, caller)?;
                let handoff = self.handoffs.get(id)?;
                handoff.ensure_open()?;
                self.check_executor(
                    executor.as_ref().unwrap_or(&handoff.attempt.executor),
                    handoff,
                )?;
                let next = self.handoffs.get_mut(id)?.rework(&text, executor)?;
                if self.lacks_environment(id) {
                    self.renew_environment(id, caller);
                }
                self.set_to_work(id, next, Outcome::Done, caller);
            }
            HandoffCommand::Check { id, command } => self.check_handoff(id, command, caller)?,
            HandoffCommand::Stop { id } => self.stop_handoff(id)?,
            HandoffCommand::Discard { id, force } => self.discard_handoff(id, force, caller)?,
            HandoffCommand::Delete { id, force } => self.delete_handoff(id, force, caller)?,
            HandoffCommand::Pane { id } => self.open_executor(id, caller)?,
        }
        Ok(Outcome::Done)
    }

    /// The goal and the criteria that a group's conclusion proposes.
    fn conclusion_of(&self, group: &str) -> Result<(String, String)> {
        report::goal_and_criteria(self.groups.find(group)?)
            .with_context(|| format!("group {group} has no conclusion yet"))
    }

    /// Opens the form, filled in from a conclusion, a selection or nothing.
    pub(super) fn handoff_form(&mut self, mut draft: Draft, caller: Caller) -> Result<()> {
        if let Some(group) = &draft.group {
            let (goal, criteria) = self.conclusion_of(group)?;
            draft.goal.get_or_insert(goal);
            draft.criteria.get_or_insert(criteria);
        }
        let directory = self.chosen_directory(draft.cwd.as_deref(), caller)?;
        let routes = self.executor_routes(caller.pane);
        let form = handoffs::form(&self.world(), draft, directory.clone(), routes)?;
        // The form is there at once, so that no key meant for it goes to a pane.
        self.open(caller, form)?;
        let last = self.handoffs.last_checks().clone();
        self.jobs.background(
            move || last.propose(&directory),
            move |server, check| {
                let overlay = server.terminal_of(caller).ok().and_then(|it| it.overlay.as_mut());
                if let (Some(Overlay::Form(form)), Some(check)) = (overlay, check) {
                    form.propose(handoffs::CHECK, &check);
                    server.changed = true;
                }
            },
        );
        Ok(())
    }

    fn check_handoff(
        &mut self,
        id: HandoffId,
        command: Option<String>,
        caller: Caller,
    ) -> Result<()> {
        self.renew_environment(id, caller);
        if let Some(command) = command {
            self.handoffs.set_check(id, &command)?;
            // The check runs when the executor has finished, or has been able to start.
            if self.handoffs.get(id)?.attempt.is_busy() {
                if caller.identity != Identity::Keys {
                    let owed = self.owe(caller);
                    self.await_handoff(id, owed, Outcome::Done);
                }
                return Ok(());
            }
            if !self.handoffs.get(id)?.prepared {
                return Ok(());
            }
        }
        let handoff = self.handoffs.get_mut(id)?;
        handoff.ensure_open()?;
        ensure!(
            handoff.brief.check.is_some(),
            "hand-off {id} has no check; give one with --command"
        );
        ensure!(handoff.prepared, "hand-off {id} has no work yet");
        let next = handoff.begin_check();
        self.set_to_work(id, next, Outcome::Done, caller);
        Ok(())
    }

    /// The default first.
    fn executor_routes(&self, near: PaneId) -> Vec<Route> {
        let usable = match self.library.first_usable(&self.catalog) {
            Choice::Route(route) => Some(route),
            _ => None,
        };
        let mut routes: Vec<Route> = self.known_route(Some(near)).or(usable).into_iter().collect();
        for route in self.installed_agents().iter().map(|agent| Route::of(agent)) {
            if self.check_route(&route).is_ok() && !routes.contains(&route) {
                routes.push(route);
            }
        }
        routes
    }

    fn chosen_executor(
        &mut self,
        choice: ExecutorChoice,
        caller: Caller,
    ) -> Result<Option<Executor>> {
        if let Some(pane) = choice.pane {
            let id = self.workbench.find_pane(&pane)?;
            self.inspect(id);
            ensure!(self.workbench.pane(id)?.is_agent(), "pane {id} runs no agent");
            ensure!(
                caller.identity != Identity::Pane(id),
                "the agent in pane {id} would wait for itself"
            );
            return Ok(Some(Executor::Pane(id)));
        }
        let route =
            choice.agent.map(|route| route.parse()).transpose().map_err(anyhow::Error::msg)?;
        route.iter().try_for_each(|route| self.check_route(route))?;
        Ok(route.map(Executor::Run))
    }

    fn check_executor(&self, executor: &Executor, handoff: &Handoff) -> Result<()> {
        let Some(site) = &handoff.site else { return Ok(()) };
        ensure!(site.root.is_dir(), "{} is gone; begin a new hand-off", site.root.display());
        if let Executor::Pane(id) = executor {
            let pane = self.workbench.pane(*id).context("choose another executor")?;
            ensure!(
                pane.directory.starts_with(&site.root),
                "pane {id} is not in {}",
                site.root.display()
            );
        }
        Ok(())
    }

    fn new_handoff(&mut self, new: NewHandoff, caller: Caller) -> Result<()> {
        self.check_store()?;
        let (goal, criteria) = match (new.goal, new.criteria, &new.group) {
            (Some(goal), Some(criteria), _) => (goal, criteria),
            (goal, criteria, group) => {
                let proposed =
                    self.conclusion_of(group.as_deref().context("give a goal and criteria")?)?;
                (goal.unwrap_or(proposed.0), criteria.unwrap_or(proposed.1))
            }
        };
        let executor = self.chosen_executor(new.executor, caller)?;
        let default = || self.executor_routes(caller.pane).into_iter().next().map(Executor::Run);
        let executor = executor.or_else(default).context(handoffs::NO_AGENT)?;
        let (directory, in_place) = match executor {
            Executor::Pane(id) => (self.local_directory(id)?, true),
            Executor::Run(_) => (self.chosen_directory(new.cwd.as_deref(), caller)?, false),
        };
        ensure!(directory.to_str().is_some(), "{} is not UTF-8", directory.display());
        let brief =
            Brief { goal, criteria, check: new.check, group: new.group, directory, in_place };
        let id = self.handoffs.create(brief, executor)?;
        self.renew_environment(id, caller);
        self.set_to_work(id, Next::Prepare, Outcome::Text(format!("{id}\n")), caller);
        if caller.identity == Identity::Keys {
            self.show_view(Subject::Handoff(id), caller.pane, caller.client)?;
        }
        Ok(())
    }

    /// A script is given `outcome` when the hand-off comes to rest.
    fn set_to_work(&mut self, id: HandoffId, next: Next, outcome: Outcome, caller: Caller) {
        if caller.identity != Identity::Keys {
            let owed = self.owe(caller);
            self.await_handoff(id, owed, outcome);
        }
        self.advance_handoff(id, next);
    }

    fn discard_handoff(&mut self, id: HandoffId, force: bool, caller: Caller) -> Result<()> {
        let store = self.worktrees();
        let handoff = self.handoffs.get_mut(id)?;
        handoff.ensure_open()?;
        handoff.closing = true;
        let (site, message, owed) =
            (handoff.site.clone(), handoff.commit_message(), self.owe(caller));
        let look = move || {
            let Some(site) = site else { return Ok((None, None)) };
            let result = force.then(|| site.record(&message, &store).ok()).flatten().flatten();
            let worktree = site.worktree(&store)?.map(|it| anyhow::Ok((it.loss()?, it)));
            anyhow::Ok((result, worktree.transpose()?))
        };
        self.jobs.background(look, move |server, found| {
            let Ok(handoff) = server.handoffs.get_mut(id) else { return };
            let (question, forced) =
                (format!("Discard hand-off {id}?"), HandoffCommand::Discard { id, force: true });
            handoff.closing = false;
            let (result, worktree) = match found {
                Ok(found) => found,
                Err(error) => return server.pay(owed, Err(error)),
            };
            handoff.result = result.or(handoff.result.take());
            match worktree {
                Some((loss, worktree)) if !force => {
                    server.confirm_removal(&question, &worktree, &loss, forced.into(), owed)
                }
                None if !force && caller.identity == Identity::Keys => {
                    let question =
                        format!("{question} It has no worktree, so no file is changed back.");
                    let opened =
                        server.open(caller, Overlay::Confirm { question, command: forced.into() });
                    server.pay(owed, opened.map(|()| Outcome::Done));
                }
                Some((_, worktree)) => {
                    handoff.closing = true;
                    server.remove_worktree(worktree, move |server, removed| {
                        let result = server.note_discarded(id, removed);
                        server.pay(owed, result);
                    })
                }
                None => {
                    let result =
                        server.note_discarded(id, Ok("Discarded; no file was changed back".into()));
                    server.pay(owed, result);
                }
            }
        });
        Ok(())
    }

    fn note_discarded(&mut self, id: HandoffId, removed: Result<String>) -> Result<Outcome> {
        let handoff = self.handoffs.get_mut(id)?;
        handoff.closing = false;
        let said = removed?;
        (handoff.acceptance, handoff.unseen) = (Acceptance::Discarded, false);
        Ok(Outcome::Text(said + "\n"))
    }

    fn delete_handoff(&mut self, id: HandoffId, force: bool, caller: Caller) -> Result<()> {
        let handoff = self.handoffs.get(id)?;
        ensure!(
            handoff.acceptance != Acceptance::Pending,
            "hand-off {id} is still open; accept or discard it first"
        );
        ensure!(!handoff.closing, "hand-off {id} is being undone");
        if !force && caller.identity == Identity::Keys {
            let question = format!("Delete hand-off {id} and its conversations? No file changes.");
            let command = HandoffCommand::Delete { id, force: true }.into();
            return self.open(caller, Overlay::Confirm { question, command });
        }
        let attempts = handoff.earlier.iter().chain([&handoff.attempt]);
        let tasks: BTreeSet<_> = attempts.filter_map(|attempt| attempt.task).collect();
        self.handoffs.delete(id, &mut self.database);
        self.keep_draft(Subject::Handoff(id), String::new());
        tasks.iter().for_each(|task| self.delete_run(*task));
        for subject in tasks.into_iter().map(Subject::Task).chain([Subject::Handoff(id)]) {
            self.workbench.view_of(&subject).into_iter().for_each(|view| self.close_pane(view));
        }
        Ok(())
    }

    fn open_executor(&mut self, id: HandoffId, caller: Caller) -> Result<()> {
        let handoff = self.handoffs.get(id)?;
        if let Executor::Pane(pane) = handoff.attempt.executor {
            return self.reveal(self.workbench.pane(pane)?.id, caller.client);
        }
        ensure!(!handoff.is_busy(), "hand-off {id} is still at work; wait, or stop it");
        self.check_executor(&handoff.attempt.executor, handoff)?;
        let record =
            self.runs.get(handoff.attempt.task.context("its executor has not started")?)?;
        let spec = self.spec(record)?;
        let owed = self.owe(caller);
        self.continue_in_pane(spec, owed);
        Ok(())
    }

    /// Opens the conversation that `spec` resumes in an agent pane.
    pub(super) fn continue_in_pane(&mut self, spec: headless::Spec, owed: super::later::Owed) {
        let caller = owed.caller;
        let (agent, directory) = (spec.agent.name.clone(), spec.directory.clone());
        let environment = Some(self.adopt_environment(&spec.env, &directory));
        self.pay_after(
            owed,
            move || headless::hand_over(&spec),
            move |server, conversation| {
                let caller = server.caller_now(caller)?;
                let shows = |it: Conversation| it.id == conversation;
                let open =
                    server.workbench.panes.values().find(|it| it.conversation().is_some_and(shows));
                let pane = match open.map(|pane| pane.id) {
                    Some(pane) => pane,
                    None => {
                        let new = NewPane {
                            agent: Some(agent.clone()),
                            environment,
                            ..NewPane::default()
                        };
                        let place =
                            server.workbench.roomy_place(caller.pane, TERMINAL_ROOM, server.size);
                        let pane = server.create_pane(&new, directory)?;
                        server.workbench.pane_mut(pane)?.resume = Some(Conversation {
                            agent,
                            args: Vec::new(),
                            id: conversation,
                            home: None,
                        });
                        server.workbench.put(pane, place)?;
                        server.fit_panes();
                        server.start(pane);
                        pane
                    }
                };
                server.reveal(pane, caller.client)?;
                Ok(if caller.identity == Identity::Keys {
                    Outcome::Done
                } else {
                    Outcome::Text(format!("{pane}\n"))
                })
            },
        );
    }
}
