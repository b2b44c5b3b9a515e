//! The tools of `superterm mcp`. They are all that a run can ask of its session.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::Server;
use super::delegation::{Awaited, ENDED, Inheritance, Origin};
use super::jobs::Jobs;
use crate::command::AskGroup;
use crate::protocol::{Outcome, RunId, ToolCall};
use crate::run::channel::Channel;
use crate::run::{McpServer, Spec};
use crate::skill;
use crate::task::{Parent, Purpose};

const DEFAULT_WAIT: u32 = 300;
/// Half of the time that the agents give a call.
const MAX_WAIT: u32 = 1800;
/// The end of a pane's text, beyond which the agents would cut it themselves.
const MAX_PANE_TEXT: usize = 64 << 10;

pub async fn call(jobs: Jobs, origin: Origin, call: ToolCall) -> Result<String> {
    let parent = origin.parent;
    match call {
        ToolCall::DelegateSkill { skill, label, brief, wait_seconds } => {
            let inheritance = Inheritance::of(&jobs, origin).await?;
            report(inheritance.delegate(&jobs, skill, label, brief).await?, wait_seconds).await
        }
        ToolCall::WaitForChild { id, wait_seconds } => {
            report(ask(&jobs, move |server| server.await_child(parent, id)).await?, wait_seconds)
                .await
        }
        ToolCall::StopChild { id } => {
            ask(&jobs, move |server| server.check_child(parent, id).map(|()| server.stop_run(id)))
                .await?;
            Ok(format!("Child {id} is stopping."))
        }
        ToolCall::ListSkills {} => {
            let inheritance = Inheritance::of(&jobs, origin).await?;
            let (config, shelf) = spawn_blocking(move || inheritance.table()).await??;
            let line = |skill: &skill::Skill| {
                let route = skill::resolve(&config, Some(&skill.name));
                let route = route.map_or("your own model".into(), ToString::to_string);
                format!("{} (on {route}): {}\n", skill.name, skill.description)
            };
            Ok(shelf.iter().map(line).collect())
        }
        ToolCall::ReadSkill { skill } => {
            let inheritance = Inheritance::of(&jobs, origin).await?;
            Ok(spawn_blocking(move || inheritance.shelf()).await?.get(&skill)?.text())
        }
        ToolCall::AskGroup { group, question, rounds } => {
            let rounds = rounds.unwrap_or(1);
            ensure!((1..=2).contains(&rounds), "a discussion has 1 or 2 rounds");
            let question = AskGroup { name: group, text: question, rounds, speakers: Vec::new() };
            let answers = ask(&jobs, |server| {
                server.check_sharing()?;
                server.ask_group_and_wait(question)?;
                server.late_answer(&Ok(Outcome::Done)).context(ENDED)
            });
            match answers.await?.await.context(ENDED)?.map_err(anyhow::Error::msg)? {
                Outcome::Reply { text, notes } => Ok([vec![text], notes].concat().join("\n")),
                _ => bail!("the group gave no answer"),
            }
        }
        ToolCall::ListPanes {} => ask(&jobs, |server| server.shared_panes()).await,
        ToolCall::ReadPane { pane, history } => {
            ask(&jobs, move |server| server.shared_text(&pane, history == Some(true))).await
        }
    }
}

async fn ask<T: Send + 'static>(
    jobs: &Jobs,
    job: impl FnOnce(&mut Server) -> Result<T> + Send + 'static,
) -> Result<T> {
    jobs.ask(job).await.context(ENDED)?
}

async fn report(child: Awaited, seconds: Option<u32>) -> Result<String> {
    let patience = Duration::from_secs(seconds.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT).into());
    Ok(match child.report(patience).await? {
        (name, Some(reply)) => format!("{name}, reports:\n\n{reply}"),
        (name, None) => format!("{name}, has not finished. Call wait_for_child with its id."),
    })
}

impl Server {
    /// Gives the tools to a run that does work, through a channel that speaks for it alone.
    pub(super) fn offer_tools(&self, id: RunId, spec: &mut Spec) -> Result<Option<Channel>> {
        let setup = &self.runs.get(id)?.setup;
        // A child works here, where a remote parent's directory and permission mean nothing.
        if setup.host.is_some() || matches!(setup.purpose, Purpose::Seat | Purpose::Explanation) {
            return Ok(None);
        }
        let (jobs, directory) = (self.jobs.clone(), spec.state.join("channel"));
        let origin = Origin {
            parent: Parent::Run(id),
            directory: spec.directory.clone(),
            environment: None,
        };
        let channel =
            Channel::open(&directory, move |tool| call(jobs.clone(), origin.clone(), tool))?;
        spec.channels.push(channel.fifo.clone());
        spec.mcp_servers.push(McpServer {
            name: "superterm".into(),
            command: self.binary.path().to_string_lossy().into(),
            args: vec!["mcp".into(), "--channel".into(), directory.to_string_lossy().into()],
            env: BTreeMap::new(),
        });
        Ok(Some(channel))
    }

    fn check_sharing(&self) -> Result<()> {
        ensure!(
            self.config.share_panes,
            "the user has not allowed agents to see panes and ask groups; they can in the status pane"
        );
        Ok(())
    }

    fn shared_panes(&self) -> Result<String> {
        self.check_sharing()?;
        let panes = self.workbench.in_order().map(|pane| {
            json!({
                "id": pane.id.to_string(), "name": pane.label(), "agent": pane.agent(),
                "state": pane.state(), "directory": pane.directory.to_string_lossy(),
            })
        });
        let groups = self.groups.iter().filter(|group| !group.archived).map(|group| &group.name);
        Ok(json!({"panes": panes.collect::<Vec<_>>(), "groups": groups.collect::<Vec<_>>()})
            .to_string())
    }

    fn shared_text(&self, pane: &str, history: bool) -> Result<String> {
        self.check_sharing()?;
        let terminal = &self.workbench.pane(self.workbench.find_pane(pane)?)?.terminal;
        let text = if history { terminal.full_text() } else { terminal.screen_text() };
        Ok(match text.ceil_char_boundary(text.len().saturating_sub(MAX_PANE_TEXT)) {
            0 => text,
            start => format!("[the first {start} bytes are left out]\n{}", &text[start..]),
        })
    }
}
