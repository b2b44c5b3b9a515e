//! The tools of the Router and of the Workers. `assets/superagent/tools.toml` declares them.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Jobs, Service, prompts};
use crate::superagent::engine::{Routing, clip};
use crate::superagent::model::{Report, Reported, Thread};
use crate::superagent::now;

/// Agents cut a longer answer themselves.
const PAGE: usize = 24 << 10;
const MESSAGES: u32 = 10;

/// Known from the channel that a call comes through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Router,
    Worker(u64),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "tool", content = "input", rename_all = "snake_case")]
pub enum Call {
    /// Each is read by itself, so that one mistake does not refuse the rest.
    Route {
        decisions: Vec<Value>,
    },
    Reply {
        report: u64,
        text: Option<String>,
    },
    Report {
        state: Reported,
        text: String,
    },
    HandBack {
        message: u64,
        reason: String,
    },
    ReadMessage {
        message: u64,
        offset: Option<usize>,
    },
    ReadThread {
        thread: Thread,
        before: Option<u64>,
    },
    Lark(Value),
}

/// Only what waits for a source is done outside the loop.
pub(super) async fn answer(jobs: Jobs, role: Role, call: Call) -> Result<String> {
    const ENDED: &str = "the Super-agent is stopping";
    match (role, call) {
        (Role::Worker(id), Call::Lark(input)) => {
            jobs.ask(move |service| service.work(id, &input)).await.context(ENDED)??.await?
        }
        (_, call) => jobs.ask(move |service| service.call_tool(role, call)).await.context(ENDED)?,
    }
}

impl Service {
    fn call_tool(&mut self, role: Role, call: Call) -> Result<String> {
        match (role, call) {
            (Role::Router, Call::Route { decisions }) => {
                let lines = decisions.into_iter().map(|decision| {
                    let message = decision["message"].to_string();
                    let outcome = self.route(decision);
                    let outcome = outcome.unwrap_or_else(|error| format!("refused: {error:#}"));
                    format!("message {message}: {outcome}\n")
                });
                Ok(lines.collect())
            }
            (Role::Router, Call::Reply { report, text }) => {
                self.engine.word_reply(report, text.as_deref().filter(|text| !text.is_empty()))?;
                Ok("It is on its way.".into())
            }
            (Role::Worker(id), Call::Report { state, text }) => {
                self.engine.report(now(), id, Report { state, text })?;
                let goes_on = matches!(state, Reported::Progress | Reported::Answer);
                let next = if goes_on { "Go on." } else { "End your turn now." };
                Ok(format!("Recorded. {next}"))
            }
            (Role::Worker(id), Call::HandBack { message, reason }) => {
                self.engine.hand_back(now(), id, message, &reason)?;
                Ok("The Router has it. Go on with your Ticket.".into())
            }
            (_, Call::ReadMessage { message, offset }) => {
                let trigger = self.store.trigger(message)?;
                self.check_reader(role, &trigger.message.thread)?;
                let text = &trigger.message.text;
                let start = text.floor_char_boundary(offset.unwrap_or(0));
                let page = clip(&text[start..], PAGE);
                let next = Some(start + page.len()).filter(|end| *end < text.len());
                Ok(json!({"from": trigger.message.sender.id, "text": page, "next_offset": next})
                    .to_string())
            }
            (_, Call::ReadThread { thread, before }) => {
                self.check_reader(role, &thread)?;
                let before = before.unwrap_or(u64::MAX);
                Ok(json!(prompts::history(&self.store, &thread, before, MESSAGES)?).to_string())
            }
            _ => bail!("that tool is not yours"),
        }
    }

    fn route(&mut self, decision: Value) -> Result<String> {
        let mut routing: Routing = serde_json::from_value(decision)?;
        routing.skill = routing.skill.map(|skill| skill.trim().to_lowercase());
        if let Some(skill) = routing.skill.as_ref().filter(|skill| !skill.is_empty()) {
            ensure!(self.router.skills.contains(skill), "there is no skill {skill}");
        }
        let (verdict, ticket) = self.engine.route(now(), &routing)?;
        Ok(ticket.map_or(verdict.to_string(), |ticket| format!("{verdict}, Ticket {ticket}")))
    }

    /// A Worker reads the Threads that its Ticket follows, and the Router those of its batch.
    fn check_reader(&self, role: Role, thread: &Thread) -> Result<()> {
        let engine = &self.engine;
        let may = match role {
            Role::Worker(id) => engine.ticket(id)?.follows(thread),
            Role::Router => {
                let batch = engine.batch().context("you have no batch")?;
                engine
                    .triggers()
                    .any(|it| it.message.thread == *thread && batch.triggers.contains(&it.id))
                    || engine
                        .replies()
                        .any(|it| it.thread == *thread && batch.drafts.contains(&it.id))
            }
        };
        ensure!(may, "that Thread is not one of yours");
        Ok(())
    }
}
