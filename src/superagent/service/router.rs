//! The Router's run: one conversation, whose process comes and goes.

use std::fs;

use anyhow::Result;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::launch::wait_until_vacant;
use super::{Role, Service, prompts};
use crate::agent::confine::Network;
use crate::protocol::Route;
use crate::protocol::run::{Cause, Event, Failure, Outcome, Permission};
use crate::run::{Library, Spec, Start};
use crate::superagent::model::{Limit, Millis};
use crate::superagent::team::Team;
use crate::superagent::{clock_time, now};
use crate::{history, store};

#[derive(Default)]
pub struct Router {
    route: Option<Route>,
    /// It has been given the current batch.
    asked: bool,
    /// Raised for each batch, so that the preparations for an abandoned one come to nothing.
    batch: u64,
    pub skills: Vec<String>,
    pub idle_at: Option<Millis>,
}

impl Service {
    pub(super) fn describe_router(&self) -> String {
        if let Some(at) = self.engine.router_waits_until(now()) {
            return format!("waits until {}", clock_time(at));
        }
        let state = match (self.engine.batch(), self.pool.has(Role::Router)) {
            (Some(_), _) => "deciding",
            (None, true) => "idle",
            (None, false) => "asleep",
        };
        self.router.route.as_ref().map_or(state.into(), |route| format!("{state} on {route}"))
    }

    pub(super) fn assess(&mut self) {
        self.router.batch += 1;
        (self.router.idle_at, self.router.asked) = (None, false);
        if self.pool.is_leaving(Role::Router) {
            return;
        }
        let (batch, jobs) = (self.router.batch, self.jobs.clone());
        let route = self.find_route(self.config.superagent.router.as_ref(), None);
        let (config, directory) =
            (self.switch.paths.config.clone(), self.place.state.join("router"));
        let is_running = self.pool.has(Role::Router);
        tokio::spawn(async move {
            let read = move || {
                store::create_private(&directory)?;
                if !is_running {
                    wait_until_vacant(&directory)?;
                }
                Team::read(&config)
            };
            let ready = async { Ok((route.await?, spawn_blocking(read).await??)) }.await;
            jobs.send(move |service| {
                if service.router.batch == batch
                    && let Err(error) = service.ask_router(ready)
                {
                    match error.downcast_ref::<Limit>() {
                        Some(limit) => service.postpone_router(limit.until),
                        None => service.router_failed(format!("{error:#}")),
                    }
                }
            });
        });
    }

    fn ask_router(&mut self, ready: Result<(Route, Team)>) -> Result<()> {
        let batch = self.engine.batch().cloned().filter(|_| !self.pool.is_leaving(Role::Router));
        let Some(batch) = batch else { return Ok(()) };
        let (route, team) = ready?;
        self.set_fault("skills", team.faults.first().cloned());
        self.router.skills = team.skills.keys().cloned().collect();
        let charter = prompts::charter(&team, &self.engine.memory().policy);
        let digest =
            Sha256::digest(format!("{route}\n{}\n{charter}", self.config.superagent.proxy));
        let goes_on = self.engine.keep_router(&format!("{digest:x}"));
        if !goes_on && self.pool.has(Role::Router) {
            self.end_router();
            return Ok(());
        }
        let cards = prompts::batch(&self.engine, &self.store, &batch)?;
        // The charter is said again until a turn has taken it in.
        let has_charter = self.engine.memory().router.briefed;
        let prompt = if has_charter { cards } else { charter + &cards };
        self.engine.weigh_router(prompt.len());
        if !self.pool.has(Role::Router) {
            let state = self.place.state.join("runs/router");
            if !goes_on {
                if let Err(error) = history::keep_usage_of_run(&self.switch.paths.state, &state) {
                    tracing::warn!("{error:#}");
                }
                fs::remove_dir_all(&state).ok();
            }
            let conversation = self.engine.memory().router.conversation.clone();
            let mut spec = Spec {
                permission: Permission::ReadOnly,
                own_tools: false,
                start: conversation.map_or(Start::Fresh, Start::Resume),
                ..self.spec(&route, self.place.state.join("router"), state, None)?
            };
            // It reads what strangers wrote.
            (spec.grant.closes_home, spec.grant.network) = (true, Network::Closed);
            self.start_run(Role::Router, spec)?;
            self.router.route = Some(route);
        }
        (self.router.asked, self.changed) = (true, true);
        self.pool.say(Role::Router, prompt)
    }

    pub(super) fn hear_router(&mut self, event: Event) {
        match event {
            Event::Started { conversation, .. } => {
                self.engine.set_router_conversation(Some(conversation));
            }
            Event::Text { delta } => self.engine.weigh_router(delta.len()),
            Event::ToolBegan { input, .. } => self.engine.weigh_router(input.to_string().len()),
            Event::ToolEnded { output, .. } => self.engine.weigh_router(output.len()),
            Event::TurnEnded { outcome, more: false } if self.router.asked => {
                self.router.asked = false;
                match outcome {
                    Outcome::Failed(failure) => self.hear_failure_of_router(&failure),
                    Outcome::Reply(_) | Outcome::Stopped => {
                        self.engine.router_finished(now(), Ok(()));
                        let idle = Millis::from(self.config.superagent.idle_seconds) * 1000;
                        (self.router.idle_at, self.changed) = (Some(now() + idle), true);
                    }
                }
            }
            Event::Exited { failure } => {
                self.router.idle_at = None;
                self.changed = true;
                if self.router.asked {
                    match failure {
                        Some(failure) => self.hear_failure_of_router(&failure),
                        None => self.router_failed("the Router ended".into()),
                    }
                } else if self.engine.batch().is_some() {
                    self.assess();
                }
            }
            _ => {}
        }
    }

    fn hear_failure_of_router(&mut self, failure: &Failure) {
        match self.router.route.clone().filter(|_| failure.cause == Cause::Quota) {
            Some(route) => {
                self.engine.limit_route(now(), route, failure);
                // The batch is asked for again at once, and then finds the fallback or the wait.
                self.postpone_router(0);
            }
            None => {
                if failure.cause == Cause::Policy {
                    self.engine.spend_routers_tries();
                }
                self.router_failed(format!("{} {}", failure.message, failure.remedy));
            }
        }
    }

    fn postpone_router(&mut self, until: Millis) {
        self.end_router();
        self.engine.router_postponed(until);
        self.changed = true;
    }

    /// The conversation may be the cause, and everything that matters in it is stored.
    fn router_failed(&mut self, error: String) {
        tracing::warn!("Router: {error}");
        self.end_router();
        self.engine.set_router_conversation(None);
        self.engine.router_finished(now(), Err(error));
        self.library = Library::default();
        self.changed = true;
    }

    pub(super) fn end_router(&mut self) {
        (self.router.asked, self.router.idle_at) = (false, None);
        self.pool.stop(Role::Router);
    }

    pub(super) fn retire_idle_router(&mut self, now: Millis) {
        if self.router.idle_at.is_some_and(|at| at <= now) {
            self.end_router();
        }
    }
}
