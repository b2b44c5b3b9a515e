//! The sources at work: starting them, replacing those whose settings have changed, and sending.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ValueEnum;
use futures_util::FutureExt;
use serde_json::Value;
use tokio::task::{AbortHandle, JoinHandle};

use super::Service;
use crate::command::SourceKind;
use crate::superagent::engine::Undelivered;
use crate::superagent::model::{Reply, Ticket};
use crate::superagent::now;
use crate::superagent::secrets::{Secrets, redact};
use crate::superagent::source::local::Local;
use crate::superagent::source::{Groundwork, Inbox, Pending, Setup, Source, Worked};

const CRASHED: &str = "it has crashed; see the log";

#[derive(Default)]
pub struct Sources {
    running: BTreeMap<&'static str, (Arc<dyn Source>, AbortHandle)>,
    /// What they were made from.
    setup: Option<Setup>,
}

impl Service {
    pub(super) fn start_sources(&mut self) {
        self.listen_to(Arc::new(Local::new(&self.switch.paths)));
        self.renew_sources();
    }

    /// While `secrets.toml` has a mistake, the last good secrets stay in force.
    pub(super) fn renew_sources(&mut self) {
        let (paths, before) = (self.switch.paths.clone(), self.sources.setup.take());
        let secrets = Secrets::load(&paths);
        self.set_fault("secrets", secrets.as_ref().err().map(|error| format!("{error:#}")));
        let secrets = secrets.ok().or_else(|| Some(before.as_ref()?.secrets.clone()));
        let settings = self.config.superagent.clone();
        let setup = Setup { paths, settings, secrets: secrets.unwrap_or_default() };
        for kind in SourceKind::value_variants().iter().copied() {
            if before.as_ref().is_some_and(|before| setup.agrees(before, kind)) {
                continue;
            }
            if let Some((_, listening)) = self.sources.running.remove(kind.name()) {
                listening.abort();
            }
            let mut fault = None;
            match setup.settings.uses(kind).then(|| setup.open(kind)) {
                Some(Ok(source)) => self.listen_to(source),
                Some(Err(error)) => fault = Some(format!("{error:#}")),
                None => self.engine.forget_cursors(kind.name()),
            }
            // After whatever the old one has still to say, and before the new one has run.
            self.jobs.send(move |service| service.set_fault(kind.name(), fault));
        }
        self.sources.setup = Some(setup);
    }

    fn listen_to(&mut self, source: Arc<dyn Source>) {
        let inbox = Inbox { source: source.name(), jobs: self.jobs.clone() };
        let listening = AssertUnwindSafe(source.listen(inbox.clone())).catch_unwind();
        let task = tokio::spawn(async move {
            if listening.await.is_err() {
                inbox.set_fault(Some(CRASHED.into()));
            }
        });
        self.sources.running.insert(source.name(), (source, task.abort_handle()));
    }

    /// A Worker's call of its source's tool. It goes on by itself, so that a Worker that is
    /// interrupted leaves no change half made.
    pub(super) fn work(&self, id: u64, input: &Value) -> Result<JoinHandle<Result<String>>> {
        let ticket = self.engine.working_ticket(id)?.clone();
        let name = ticket.mandate.reply_to.source();
        let source = self.sources.running.get(name);
        let (source, _) = source.with_context(|| format!("the source {name} is not set up"))?;
        let input = serde_json::from_str(&redact(&input.to_string()))?;
        let work = source.work(self.engine.memory().identity.clone(), ticket, input);
        let jobs = self.jobs.clone();
        Ok(tokio::spawn(async move {
            let worked = work.await?;
            let settle = move |service: &mut Self| match worked {
                Worked::Answer(answer) => Ok(answer),
                Worked::Made(resource, answer) => {
                    service.engine.keep_made(id, resource);
                    Ok(answer)
                }
                Worked::Post(text) => {
                    service.engine.post(now(), id, &text).map(|()| "It is on its way.".into())
                }
            };
            Ok(redact(&jobs.ask(settle).await.context("the Super-agent is stopping")??))
        }))
    }

    pub(super) fn groundwork(
        &self,
        ticket: &Ticket,
        is_first: bool,
    ) -> Pending<Result<Groundwork>> {
        let name = ticket.mandate.reply_to.source();
        if let Some((source, _)) = self.sources.running.get(name) {
            return source.prepare(ticket.clone(), is_first);
        }
        let outcome = match is_first && ticket.mandate.is_hosted() {
            true => Err(anyhow::anyhow!("the source {name} is not set up")),
            false => Ok(Groundwork::default()),
        };
        Box::pin(async { outcome })
    }

    pub(super) fn send(&mut self, mut reply: Reply) {
        let (id, name) = (reply.id, reply.thread.source());
        let Some((source, _)) = self.sources.running.get(name) else {
            let reason = format!("the source {name} is not set up");
            let mut kinds = SourceKind::value_variants().iter();
            let is_wanted = kinds.any(|it| it.name() == name && self.config.superagent.uses(*it));
            let undelivered = match is_wanted {
                true => Undelivered::Later { reason, wait: 0 },
                false => Undelivered::Never(reason),
            };
            return self.engine.delivered(now(), id, Err(undelivered));
        };
        reply.text = redact(&reply.text);
        let ticket = reply.ticket.and_then(|id| self.engine.ticket(id).ok()).cloned();
        let (delivery, jobs) = (source.deliver(reply, ticket), self.jobs.clone());
        tokio::spawn(async move {
            let crashed = |_| Err(Undelivered::Later { reason: CRASHED.into(), wait: 0 });
            let mut outcome =
                AssertUnwindSafe(delivery).catch_unwind().await.unwrap_or_else(crashed);
            if let Err(Undelivered::Later { reason, .. } | Undelivered::Never(reason)) =
                &mut outcome
            {
                *reason = redact(reason);
                tracing::warn!("reply {id} was not delivered: {reason}");
            }
            jobs.send(move |service| service.engine.delivered(now(), id, outcome));
        });
    }
}
