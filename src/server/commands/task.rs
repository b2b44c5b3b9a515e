//! The `task` and `agent` commands.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{Caller, Identity};
use crate::agent::environment::Holder;
use crate::agent::reach::Reach;
use crate::command::{AgentCommand, RunTask, Switch, TaskCommand, Verdict};
use crate::config::expand_home;
use crate::protocol::run::{self, Permission};
use crate::protocol::{Outcome, PaneId, Route, RunId, TaskInfo};
use crate::server::Server;
use crate::task::{Child, Entry, Parent, Phase, Purpose, Readiness, Record, Setup, describe_step};
use crate::term::inert;
use crate::ui::{Overlay, menus};
use crate::workbench::Subject;

impl Server {
    pub(super) fn task_command(&mut self, command: TaskCommand, caller: Caller) -> Result<Outcome> {
        match command {
            TaskCommand::Run(_) => bail!("only a script can wait"),
            TaskCommand::List(_) => {
                return Ok(Outcome::Tasks(self.runs.iter().map(describe).collect()));
            }
            TaskCommand::Open { task: None }
                if matches!(self.workbench.views.get(&caller.pane), Some(Subject::Task(_))) =>
            {
                self.close_pane(caller.pane)
            }
            TaskCommand::Open { task } => {
                let id = task.map_or_else(|| self.task_of(caller.pane), Ok)?;
                self.show_view(Subject::Task(self.runs.get(id)?.id), caller.pane, caller.client)?;
            }
            TaskCommand::New(target) => {
                self.new_conversation(self.target(&target, caller)?, caller)?
            }
            TaskCommand::Pick => self.open(caller, menus::tasks(&self.runs))?,
            TaskCommand::Send { task, text } => {
                ensure!(
                    self.runs.get(task)?.setup.purpose != Purpose::Seat,
                    "a seat speaks only in its group"
                );
                self.say(task, text)?;
            }
            TaskCommand::Stop { task } => self.stop_run(self.runs.get(task)?.id),
            TaskCommand::Answer { task, verdict, approval } => {
                self.answer_run(task, verdict == Verdict::Allow, approval)?
            }
            TaskCommand::Set { task, route: None, permission: None, cwd: None } => {
                let submit = move |text: &str| {
                    Ok(TaskCommand::Set {
                        task,
                        route: None,
                        permission: None,
                        cwd: Some(text.trim().into()),
                    }
                    .into())
                };
                let now = self.runs.get(task)?.setup.directory.display().to_string();
                self.open(caller, Overlay::prompt("Directory".into(), &now, submit))?;
            }
            TaskCommand::Set { task, route, permission, cwd } => {
                self.change_task(task, route, permission, cwd)?
            }
            TaskCommand::Copy { task } => {
                let mut entries = self.runs.get(task)?.entries.iter().rev();
                let reply = entries.find_map(|entry| {
                    if let Entry::Reply(text) = entry { Some(text.clone()) } else { None }
                });
                self.copy(reply.context("there is no reply yet")?, caller.client);
            }
            TaskCommand::Suggest { pane, command } => {
                self.put_on_prompt(self.workbench.find_pane(&pane)?, &command, caller)?
            }
        }
        Ok(Outcome::Done)
    }

    pub(super) fn agent_command(
        &mut self,
        command: AgentCommand,
        caller: Caller,
    ) -> Result<Outcome> {
        match command {
            AgentCommand::List(_) => bail!("that command needs no session"),
            AgentCommand::Library => {
                _ = self.show_view(Subject::Library, caller.pane, caller.client)?
            }
            AgentCommand::Check => self.check_agents(true),
            AgentCommand::Separate { switch } => {
                self.separate_config().set(switch == Switch::On)?;
                self.library.reports.clear();
                self.check_agents(true);
                if caller.identity == Identity::Keys {
                    self.terminal_of(caller)?.tell(match switch {
                        Switch::On => "New panes and runs use this project's own agent config; log in there once",
                        Switch::Off => "New panes and runs use your own logins",
                    });
                }
            }
        }
        Ok(Outcome::Done)
    }

    /// The terminal's own conversation, begun if it has none.
    pub(in crate::server) fn task_of(&mut self, pane: PaneId) -> Result<RunId> {
        ensure!(
            self.workbench.panes.contains_key(&pane),
            "an AI task belongs to a terminal; focus one first"
        );
        let setup = self.setup_for(Purpose::Task, pane)?;
        let Some(id) = self.runs.task_of(pane).map(|record| record.id) else {
            let id = self.create_run(setup)?;
            self.preview_reach(id);
            return Ok(id);
        };

        self.preview_reach(id);
        let record = self.runs.get_mut(id)?;
        if record.follows_pane {
            record.setup.directory = setup.directory;
        }
        if record.setup.route.is_none() {
            self.check_agents(true);
        }
        Ok(id)
    }

    fn new_conversation(&mut self, pane: PaneId, caller: Caller) -> Result<()> {
        let old = self.task_of(pane)?;
        let setup = self.runs.get(old)?.setup.clone();
        // `full` is chosen anew for each conversation.
        let new = self.create_run(Setup {
            permission: setup.permission.min(Permission::Workspace),
            follows_agent: setup.follows_agent || setup.permission != Permission::ReadOnly,
            ..setup
        })?;
        self.preview_reach(new);
        self.runs.get_mut(old)?.setup.pane = None;
        if let Some(view) = self.workbench.view_of(&Subject::Task(old)) {
            self.workbench.views.insert(view, Subject::Task(new));
            self.start_view(view);
        }
        self.show_view(Subject::Task(new), pane, caller.client).map(drop)
    }

    fn change_task(
        &mut self,
        id: RunId,
        route: Option<Route>,
        permission: Option<Permission>,
        cwd: Option<PathBuf>,
    ) -> Result<()> {
        route.iter().try_for_each(|route| self.check_route(route))?;
        let record = self.runs.get_mut(id)?;
        ensure!(
            !record.setup.is_fixed(),
            "a {} keeps the route and permission that it was given",
            record.setup.purpose.name()
        );
        ensure!(record.phase != Phase::Working, "task {id} is working; stop it first");
        let directory = match cwd {
            // The host resolves it, and refuses it if need be, at the next message.
            Some(cwd) if record.setup.host.is_some() && cwd.starts_with("~") => cwd,
            cwd if record.setup.host.is_some() => {
                cwd.map_or(record.setup.directory.clone(), |cwd| record.setup.directory.join(cwd))
            }
            cwd => {
                let directory = cwd
                    .map(|cwd| expand_home(&cwd, &record.setup.directory))
                    .unwrap_or(record.setup.directory.clone());
                directory
                    .canonicalize()
                    .ok()
                    .filter(|path| path.is_dir())
                    .with_context(|| format!("there is no directory {}", directory.display()))?
            }
        };
        let agent = |route: &Option<Route>| route.as_ref().map(|route| route.agent.clone());
        let route = route.or(record.setup.route.clone());
        if (agent(&route) != agent(&record.setup.route) || directory != record.setup.directory)
            && record.conversation.take().is_some()
        {
            record.push(Entry::Note(
                "A new conversation begins here. The agent does not see what is above.".into(),
            ));
        }
        record.model.take_if(|_| route != record.setup.route);
        record.confinement = None;
        record.readiness = Readiness::Unchecked;
        record.follows_pane &= directory == record.setup.directory;
        record.setup = Setup {
            route,
            directory,
            permission: permission.unwrap_or(record.setup.permission),
            follows_agent: record.setup.follows_agent && permission.is_none(),
            offline: record.setup.offline && permission.is_none(),
            ..record.setup.clone()
        };
        // The next message resumes it, under the new terms.
        self.stop_children(id);
        self.retire_process(id);
        self.admit_runs();
        Ok(())
    }

    /// As a paste, so that the shell shows it and waits for the user's Enter.
    fn put_on_prompt(&mut self, id: PaneId, command: &str, caller: Caller) -> Result<()> {
        self.inspect(id);
        let pane = self.workbench.pane(id)?;
        ensure!(
            pane.launch.is_shell() && pane.pid().is_some() && pane.running().is_none(),
            "pane {id} is not at a shell's prompt"
        );
        let command: String = command
            .trim()
            .replace('\t', " ")
            .chars()
            .filter(|c| !inert::is_active(*c) || *c == '\n')
            .collect();
        ensure!(
            pane.terminal.modes().bracketed_paste || !command.contains('\n'),
            "this shell would run a command of several lines at once"
        );
        self.type_into(id, |modes| modes.encode_paste(command.as_bytes()))?;
        self.reveal(id, caller.client)
    }

    /// `task run`. The task stops if its script goes away.
    pub(super) fn run_task(
        &mut self,
        task: RunTask,
        caller: Caller,
        reach: Option<&Reach>,
    ) -> Result<()> {
        let default = || self.known_route(None).map(|route| route.agent);
        let route = match (task.agent, task.model) {
            (None, None) => None,
            (agent, model) => {
                let agent = agent
                    .or_else(default)
                    .context("--model needs --agent, or a default_route in config.toml")?;
                Some(
                    format!("{agent}:{}", model.unwrap_or_default())
                        .parse()
                        .map_err(anyhow::Error::msg)?,
                )
            }
        };
        let environment = self.environment_for(caller, &task.cwd);
        let id = self.create_run(Setup {
            route,
            permission: task.permission,
            offline: reach.is_some_and(|reach| !reach.has_network),
            ..Setup::new(Purpose::Script, task.cwd)
        })?;
        self.environments.give(Holder::Run(id), environment);
        self.say(id, task.text).inspect_err(|_| self.delete_run(id))?;
        let reply = self.reply_later_or(move |server| server.stop_run(id));
        self.when_finished(id, move |server, outcome| {
            let entries = server.runs.get(id).map(Record::turn).unwrap_or_default().iter();
            let notes = entries.filter_map(|entry| match entry {
                Entry::Approval { tool, input, allowed: Some(false), .. } => {
                    Some(format!("denied, with nobody to ask: {}", describe_step(tool, input)))
                }
                Entry::Note(note) => Some(note.clone()),
                _ => None,
            });
            let response = match outcome {
                run::Outcome::Reply(text) => Ok(Outcome::Reply { text, notes: notes.collect() }),
                run::Outcome::Stopped => Err(format!("task {id} was stopped")),
                run::Outcome::Failed(failure) => Err(format!("{}: {failure}", failure.cause)),
            };
            reply.send(response).ok();
        });
        Ok(())
    }
}

fn describe(record: &Record) -> TaskInfo {
    TaskInfo {
        id: record.id,
        kind: record.setup.purpose.name().into(),
        title: record.title().chars().take(200).collect(),
        state: record.state(),
        queued: record.phase == Phase::Queued,
        route: record.route_name(),
        permission: record.setup.permission,
        cwd: record.setup.directory.to_string_lossy().into_owned(),
        host: record.setup.host.as_ref().map(|host| host.name.to_string()),
        pane: record.setup.pane,
        parent: match record.setup.child {
            Some(Child { parent: Parent::Run(id), .. }) => Some(id),
            _ => None,
        },
        usage: record.usage,
    }
}
