//! The `task` and `agent` commands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Caller, DONE, NO_SESSION, ONLY_SCRIPTS, Reply, after, look, when};
use crate::command::{AgentCommand, RunTask, Switch, TaskCommand, Verdict};
use crate::daemon::OffLoop;
use crate::protocol::run;
use crate::protocol::{Outcome, PaneId, Route, TaskId, TaskInfo};
use crate::run::ensure_headless;
use crate::server::waiters::Awaited;
use crate::server::{Server, tasks};
use crate::session::{Session, real_directory};
use crate::task::{Child, Entry, Parent, Phase, Purpose, Setup, Task, Terms, describe_step};
use crate::term::inert;
use crate::ui::{Overlay, menus};
use crate::workbench::Subject;

pub fn run(server: &mut Server, caller: &Caller, command: TaskCommand) -> Result<Reply> {
    match command {
        TaskCommand::Run(task) => return run_and_wait(server, caller, task),
        TaskCommand::List(_) => {
            return Ok(Outcome::Tasks(server.tasks.iter().map(describe).collect()).into());
        }
        TaskCommand::Open { task: None }
            if matches!(server.workbench().views.get(&caller.pane), Some(Subject::Task(_))) =>
        {
            server.panes.close(caller.pane)
        }
        TaskCommand::Open { task } => {
            let id = task.map_or_else(|| tasks::of_pane(server, caller.pane), Ok)?;
            caller.show_view(server, Subject::Task(server.tasks.get(id)?.id))?;
        }
        TaskCommand::New(target) => {
            new_conversation(server, caller, caller.target(server, &target)?)?
        }
        TaskCommand::Pick => caller.open(server, menus::tasks(&server.tasks))?,
        TaskCommand::Send { task, text } => send(server, task, text)?,
        TaskCommand::Stop { task } => server.tasks.stop(server.tasks.get(task)?.id),
        TaskCommand::Answer { task, verdict, approval } => {
            server.tasks.answer(task, verdict == Verdict::Allow, approval)?
        }
        TaskCommand::Set { task, route: None, permission: None, cwd: None } => {
            let submit = move |text: &str| {
                let cwd = Some(text.trim().into());
                Ok(TaskCommand::Set { task, route: None, permission: None, cwd }.into())
            };
            let now = server.tasks.get(task)?.setup.place.text().into_owned();
            caller.open(server, Overlay::prompt("Directory".into(), &now, submit))?;
        }
        TaskCommand::Set { task, route, permission, cwd } => {
            return change(server, caller, task, Terms { route, permission, directory: None }, cwd);
        }
        TaskCommand::Copy { task }
            if let Some(read) = server.tasks.read(task, &server.stores.database) =>
        {
            return after(
                server,
                caller,
                |_, _| read(),
                move |server, caller, past| {
                    server.tasks.restore(task, past);
                    run(server, caller, TaskCommand::Copy { task })
                },
            );
        }
        TaskCommand::Copy { task } => {
            let mut entries = server.tasks.get(task)?.entries.iter().rev();
            let reply = entries.find_map(|entry| {
                if let Entry::Reply(text) = entry { Some(text.clone()) } else { None }
            });
            server.copy(&reply.context("there is no reply yet")?, caller.client);
        }
        TaskCommand::Suggest { pane, command } => {
            put_on_prompt(server, caller, server.workbench().find_pane(&pane)?, &command)?
        }
    }
    DONE
}

pub fn run_agent(server: &mut Server, caller: &Caller, command: AgentCommand) -> Result<Reply> {
    match command {
        AgentCommand::List(_) => bail!(NO_SESSION),
        AgentCommand::Library => caller.show_view(server, Subject::Library)?,
        AgentCommand::Check => server.runner.check_agents(true),
        AgentCommand::Separate { switch } => {
            let is_on = switch == Switch::On;
            let set = move |session: &Session, off_loop: &OffLoop| {
                session.separate_config(off_loop).set(is_on)
            };
            return after(server, caller, set, move |server, caller, set| {
                set?;
                server.runner.note_separate(is_on);
                caller.tell(server, match switch {
                    Switch::On => "New panes and runs use this project's own agent config; log in there once",
                    Switch::Off => "New panes and runs use your own logins",
                });
                DONE
            });
        }
    }
    DONE
}

pub fn send(server: &mut Server, task: TaskId, text: String) -> Result<()> {
    ensure!(
        server.tasks.get(task)?.setup.purpose != Purpose::Seat,
        "a seat speaks only in its group"
    );
    server.tasks.say(task, text, &server.session.catalog)
}

fn new_conversation(server: &mut Server, caller: &Caller, pane: PaneId) -> Result<()> {
    let old = tasks::of_pane(server, pane)?;
    tasks::make_room(server)?;
    let new = server.tasks.succeed(old)?;
    tasks::preview_reach(server, new, pane);
    if let Some(view) = server.workbench().view_of(&Subject::Task(old)) {
        server.panes.workbench_mut().views.insert(view, Subject::Task(new));
        server.start_view(view);
    }
    server.show_view(Subject::Task(new), pane, caller.client)
}

fn change(
    server: &mut Server,
    caller: &Caller,
    id: TaskId,
    terms: Terms,
    cwd: Option<PathBuf>,
) -> Result<Reply> {
    if let Some(route) = &terms.route {
        ensure_headless(route, &server.session.catalog)?;
    }
    let place = &server.tasks.get(id)?.setup.place;
    let directory = match (cwd, place.local(), place.remote()) {
        (Some(cwd), Some(base), _) => {
            let path = base.join(&cwd);
            let base = base.to_owned();
            let find = move |_: &Path, _: &Session, off_loop: &OffLoop| {
                real_directory(&cwd, &base, off_loop)
            };
            return look(server, caller, path, find, move |server, _, directory| {
                server.tasks.change(id, Terms { directory: Some(directory), ..terms }).and(DONE)
            });
        }
        // The host resolves it, and refuses it if need be, at the next message.
        (Some(cwd), _, Some((_, base))) if !cwd.starts_with("~") => Some(base.join(cwd)),
        (cwd, ..) => cwd,
    };
    server.tasks.change(id, Terms { directory, ..terms }).and(DONE)
}

/// Types a command as a paste, so that the shell shows it and waits for the user's Enter.
fn put_on_prompt(server: &mut Server, caller: &Caller, id: PaneId, command: &str) -> Result<()> {
    server.panes.inspect(id);
    let pane = server.workbench().pane(id)?;
    ensure!(
        pane.launch.is_shell() && pane.pid().is_some() && pane.running().is_none(),
        "pane {id} is not at a shell's prompt"
    );
    let mut command = command.trim().replace('\t', " ");
    command.retain(|c| !inert::is_active(c) || c == '\n');
    ensure!(
        pane.terminal.modes().bracketed_paste || !command.contains('\n'),
        "this shell would run a command of several lines at once"
    );
    server.panes.type_into(id, |modes| modes.encode_paste(command.as_bytes()))?;
    server.reveal(id, caller.client)
}

/// `task run`. The task stops if its script goes away.
fn run_and_wait(server: &mut Server, caller: &Caller, task: RunTask) -> Result<Reply> {
    let script = caller.script.as_ref().context(ONLY_SCRIPTS)?;
    let offline = script.reach.as_ref().is_some_and(|reach| !reach.has_network);
    let route = route_of(&task, &server.session)?;
    let own = caller.environment(server);
    let survey = |wanted: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = real_directory(wanted, Path::new("/"), off_loop)?;
        Ok((own.and_then(|it| it.confirm(&directory, session, off_loop)), directory))
    };
    look(server, caller, task.cwd, survey, move |server, _, (environment, directory)| {
        tasks::make_room(server)?;
        let setup = Setup {
            route,
            permission: task.permission,
            offline,
            ..Setup::new(Purpose::Script, directory)
        };
        let id = server.tasks.start(setup, environment, task.text, &server.session.catalog)?;
        let reply =
            when(server, Awaited::Task(id), None, move |server| result_of(server.tasks.get(id)?));
        Ok(reply.unless_abandoned(&server.jobs, move |server| server.tasks.stop(id)))
    })
}

fn route_of(task: &RunTask, session: &Session) -> Result<Option<Route>> {
    if task.agent.is_none() && task.model.is_none() {
        return Ok(None);
    }
    let default = session.config.default_route.as_ref().map(|route| &route.agent);
    let agent = task.agent.as_ref().or(default);
    let agent = agent.context("--model needs --agent, or a default_route in config.toml")?;
    let route = format!("{agent}:{}", task.model.as_deref().unwrap_or_default());
    route.parse().map(Some).map_err(anyhow::Error::msg)
}

fn result_of(task: &Task) -> Result<Reply> {
    let notes = task.turn().iter().filter_map(|entry| match entry {
        Entry::Approval { tool, input, allowed: Some(false), .. } => {
            Some(format!("denied, with nobody to ask: {}", describe_step(tool, input)))
        }
        Entry::Note(note) => Some(note.clone()),
        _ => None,
    });
    match task.outcome.clone() {
        Some(run::Outcome::Reply(text)) => {
            Ok(Outcome::Reply { text, notes: notes.collect() }.into())
        }
        Some(run::Outcome::Stopped) | None => bail!("task {} was stopped", task.id),
        Some(run::Outcome::Failed(failure)) => bail!("{}: {failure}", failure.cause),
    }
}

fn describe(task: &Task) -> TaskInfo {
    TaskInfo {
        id: task.id,
        kind: task.setup.purpose.name().into(),
        title: task.title().chars().take(200).collect(),
        state: task.state(),
        queued: task.phase == Phase::Queued,
        route: task.route_name(),
        permission: task.setup.permission,
        cwd: task.setup.place.text().into(),
        host: task.setup.place.host().map(|host| host.name.to_string()),
        pane: task.setup.pane,
        parent: match task.setup.child {
            Some(Child { parent: Parent::Task(id), .. }) => Some(id),
            _ => None,
        },
        usage: task.usage,
    }
}
