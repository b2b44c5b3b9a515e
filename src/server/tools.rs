//! The tools of `superterm mcp`. They are all that a run can ask of its session.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::sync::oneshot;

use super::commands::{self, UnlessDone};
use super::waiters::Awaited;
use super::{Jobs, Server, tasks};
use crate::agent::pane::NO_PID;
use crate::command::{AskGroup, RunSkill};
use crate::daemon::{OffLoop, off_loop};
use crate::protocol::run::Outcome;
use crate::protocol::{self, PaneId, TaskId, ToolCall};
use crate::session::{Candidate, Session};
use crate::skill;
use crate::skill::delegation::{self, Inheritance, Order};
use crate::task::{Parent, Phase};
use crate::term::Terminal;
use crate::workbench::Pane;

const DEFAULT_WAIT: u32 = 300;
/// Half of the time that the agents give a call.
const MAX_WAIT: u32 = 1800;
/// The end of a pane's text, beyond which the agents would cut it themselves.
const MAX_PANE_TEXT: usize = 64 << 10;
const ENDED: &str = "the session has ended";

/// Who calls a tool.
#[derive(Clone)]
pub enum Caller {
    Task(TaskId),
    /// The agent of a pane on a host. It reaches nothing on this machine, or on another host.
    OnHost(PaneId),
    /// A process on the socket. Its directory and environment count only if it is no pane's agent.
    Process {
        lineage: Vec<u32>,
        directory: PathBuf,
        environment: Option<Candidate>,
    },
}

impl Caller {
    fn parent(&self, server: &Server) -> Parent {
        match self {
            Self::Task(id) => Parent::Task(*id),
            Self::OnHost(pane) => Parent::Agent { pane: *pane, pid: NO_PID },
            Self::Process { lineage, .. } => delegation::parent_among(lineage, server.workbench()),
        }
    }

    /// Whether the caller may know of `other`, if the user shares panes at all.
    fn may_see(&self, other: &Pane, server: &Server) -> bool {
        let Self::OnHost(own) = self else { return true };
        let host = server.workbench().panes.get(own).and_then(Pane::host);
        host.is_some() && other.host() == host
    }

    fn inheritance(self, server: &Server) -> Result<Inheritance> {
        match (self.parent(server), self) {
            (_, Self::Task(id)) => {
                Inheritance::of_task(server.tasks.get(id)?, &server.session.catalog)
            }
            (parent, Self::OnHost(id)) => {
                let find = server.panes.agents().original(id);
                Inheritance::on_host(parent, server.workbench().pane(id)?, |session, off_loop| {
                    Ok(find?(session, off_loop)?.inquiry())
                })
            }
            (parent @ Parent::Agent { pane, .. }, _) => {
                let agents = server.panes.agents();
                let agent = agents.inquire(pane).context("the parent has stopped")?;
                Ok(Inheritance::of_agent(parent, agent, agents.delegated_environment(pane)))
            }
            (_, Self::Process { directory, environment, .. }) => {
                Ok(Inheritance::of_script(&directory, environment))
            }
        }
    }
}

pub async fn call(jobs: Jobs, caller: Caller, call: ToolCall) -> Result<String> {
    match call {
        ToolCall::DelegateSkill { skill, label, brief, wait_seconds } => {
            let child = delegate(&jobs, caller, Order { skill, label, brief }, |_| ()).await?;
            report(child, wait_seconds).await
        }
        ToolCall::WaitForChild { id, wait_seconds } => {
            let child = ask(&jobs, move |server| {
                delegation::ensure_child(caller.parent(server), id, &server.tasks)?;
                Child::awaited(server, id)
            });
            report(child.await?, wait_seconds).await
        }
        ToolCall::StopChild { id } => {
            let stop = move |server: &mut Server| {
                delegation::ensure_child(caller.parent(server), id, &server.tasks)?;
                server.tasks.stop(id);
                Ok(format!("Child {id} is stopping."))
            };
            ask(&jobs, stop).await
        }
        ToolCall::ListSkills {} => with_inheritance(&jobs, caller, list_skills).await,
        ToolCall::ReadSkill { skill } => {
            with_inheritance(&jobs, caller, move |inherited, session, off_loop| {
                Ok(inherited.shelf(session, off_loop)?.get(&skill)?.text())
            })
            .await
        }
        ToolCall::AskGroup { group, question, rounds } => {
            ensure!(!matches!(caller, Caller::OnHost(_)), "an agent on a host cannot ask a group");
            let rounds = rounds.unwrap_or(1);
            ensure!((1..=2).contains(&rounds), "a discussion has 1 or 2 rounds");
            let question = AskGroup { name: group, text: question, rounds, speakers: Vec::new() };
            let answers = ask(&jobs, |server| {
                ensure_sharing(server)?;
                Ok(commands::answer(server, None, |server| {
                    commands::ask_group_and_wait(server, question)
                }))
            });
            match answers.await?.await.context(ENDED)?? {
                protocol::Outcome::Reply { text, notes } => {
                    Ok([vec![text], notes].concat().join("\n"))
                }
                _ => bail!("the group gave no answer"),
            }
        }
        ToolCall::ListPanes {} => ask(&jobs, move |server| shared_panes(server, &caller)).await,
        ToolCall::ReadPane { pane, history: Some(true) } => {
            let read = move |server: &mut Server| {
                Ok(shared_terminal(server, &caller, &pane)?.full_text_later())
            };
            let text = ask(&jobs, read).await?;
            off_loop(|_| Ok(end_of(text()))).await
        }
        ToolCall::ReadPane { pane, .. } => {
            ask(&jobs, move |server| {
                Ok(end_of(shared_terminal(server, &caller, &pane)?.screen_text()))
            })
            .await
        }
    }
}

/// `skill run`.
pub async fn run_skill(jobs: Jobs, caller: Caller, run: RunSkill) -> Result<protocol::Outcome> {
    let order = Order { skill: Some(run.skill), label: run.text.clone(), brief: run.text };
    let choose = move |inherited: &mut Inheritance| inherited.choose(run.permission, run.parent);
    let (_, reply) = delegate(&jobs, caller, order, choose).await?.report(Duration::MAX).await?;
    Ok(protocol::Outcome::Reply { text: reply.context(ENDED)?, notes: Vec::new() })
}

async fn ask<T: Send + 'static>(
    jobs: &Jobs,
    job: impl FnOnce(&mut Server) -> Result<T> + Send + 'static,
) -> Result<T> {
    jobs.ask(job).await.context(ENDED)?
}

async fn with_inheritance<T: Send + 'static>(
    jobs: &Jobs,
    caller: Caller,
    work: impl FnOnce(Inheritance, &Session, &OffLoop) -> Result<T> + Send + 'static,
) -> Result<T> {
    let find = |server: &mut Server| Ok((caller.inheritance(server)?, Arc::clone(&server.session)));
    let (inherited, session) = ask(jobs, find).await?;
    off_loop(move |off_loop| work(inherited, &session, off_loop)).await
}

fn list_skills(inherited: Inheritance, session: &Session, off_loop: &OffLoop) -> Result<String> {
    let config = delegation::table(session, off_loop)?;
    let line = |skill: &skill::Skill| {
        let route = skill::resolve(&config, Some(&skill.name));
        let route = route.map_or("your own model".into(), ToString::to_string);
        format!("{} (on {route}): {}\n", skill.name, skill.description)
    };
    Ok(inherited.shelf(session, off_loop)?.iter().map(line).collect())
}

async fn delegate(
    jobs: &Jobs,
    caller: Caller,
    order: Order,
    choose: impl FnOnce(&mut Inheritance) + Send + 'static,
) -> Result<Child> {
    let plan = with_inheritance(jobs, caller, |mut inherited, session, off_loop| {
        choose(&mut inherited);
        inherited.plan(order, session, off_loop)
    });
    let plan = plan.await?;
    ask(jobs, |server| {
        tasks::make_room(server)?;
        let id =
            plan.start(&mut server.tasks, server.panes.workbench(), &server.session.catalog)?;
        Child::awaited(server, id)
    })
    .await
}

/// A child that somebody is waiting for. If they give up, as when the user interrupts the parent,
/// the child stops.
struct Child {
    id: TaskId,
    jobs: Jobs,
    finished: oneshot::Receiver<Option<Outcome>>,
    stop: UnlessDone,
}

impl Child {
    fn awaited(server: &mut Server, id: TaskId) -> Result<Self> {
        let (finish, finished) = oneshot::channel();
        let tell = move |server: &mut Server| {
            finish.send(server.tasks.get(id).ok().and_then(|task| task.outcome.clone())).ok();
        };
        match server.tasks.get(id)?.phase {
            Phase::Idle => tell(server),
            Phase::Queued | Phase::Working => server.waiters.add(Awaited::Task(id), None, tell),
        }
        let stop = UnlessDone::new(&server.jobs, move |server| server.tasks.stop(id));
        Ok(Self { id, jobs: server.jobs.clone(), finished, stop })
    }

    /// Its name, for the parent to read, and its reply, or None if `patience` runs out.
    async fn report(self, patience: Duration) -> Result<(String, Option<String>)> {
        let Self { id, jobs, finished, stop } = self;
        let finished = tokio::time::timeout(patience, finished).await;
        let name = ask(&jobs, move |server| {
            let task = server.tasks.get(id)?;
            let route = task.route_name().unwrap_or_else(|| "the default route".into());
            Ok(format!("Child {id}, {}, on {route}", task.title()))
        })
        .await?;
        stop.done();
        let Ok(outcome) = finished else { return Ok((name, None)) };
        match outcome.context(ENDED)? {
            Some(Outcome::Reply(text)) => Ok((name, Some(text))),
            Some(Outcome::Stopped) | None => bail!("{name}, was stopped"),
            Some(Outcome::Failed(failure)) => bail!("{name}, failed. {}: {failure}", failure.cause),
        }
    }
}

async fn report(child: Child, seconds: Option<u32>) -> Result<String> {
    let patience = Duration::from_secs(seconds.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT).into());
    Ok(match child.report(patience).await? {
        (name, Some(reply)) => format!("{name}, reports:\n\n{reply}"),
        (name, None) => format!("{name}, has not finished. Call wait_for_child with its id."),
    })
}

fn ensure_sharing(server: &Server) -> Result<()> {
    ensure!(
        server.session.config.share_panes,
        "the user has not allowed agents to see panes and ask groups; they can in the status pane"
    );
    Ok(())
}

fn shared_panes(server: &Server, caller: &Caller) -> Result<String> {
    ensure_sharing(server)?;
    let panes =
        server.workbench().in_order().filter(|pane| caller.may_see(pane, server)).map(|pane| {
            json!({
                "id": pane.id.to_string(), "name": pane.label(), "agent": pane.agent(),
                "state": pane.state(), "directory": pane.place.text(),
            })
        });
    let has_groups = !matches!(caller, Caller::OnHost(_));
    let groups =
        server.groups.iter().filter(|group| has_groups && !group.archived).map(|group| &group.name);
    Ok(json!({"panes": panes.collect::<Vec<_>>(), "groups": groups.collect::<Vec<_>>()})
        .to_string())
}

fn shared_terminal<'a>(server: &'a Server, caller: &Caller, pane: &str) -> Result<&'a Terminal> {
    ensure_sharing(server)?;
    let workbench = server.workbench();
    let found = workbench.find_pane(pane).and_then(|id| workbench.pane(id));
    if matches!(caller, Caller::OnHost(_)) {
        let found = found.ok().filter(|found| caller.may_see(found, server));
        return Ok(&found
            .with_context(|| format!("there is no pane {pane} on your host"))?
            .terminal);
    }
    Ok(&found?.terminal)
}

fn end_of(text: String) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(MAX_PANE_TEXT)) {
        0 => text,
        start => format!("[the first {start} bytes are left out]\n{}", &text[start..]),
    }
}
