//! Commands whose result comes after work outside the loop, for keys and scripts alike.

use anyhow::Result;
use tokio::sync::oneshot;

use super::{Answer, Caller, Identity};
use crate::command::Command;
use crate::protocol::{Outcome, Response};
use crate::server::Server;
use crate::server::progress::Progress;

/// Who is owed a command's result.
pub struct Owed {
    pub(super) caller: Caller,
    /// None for keys.
    script: Option<oneshot::Sender<Response>>,
    /// None for keys.
    pub(in crate::server) progress: Option<Progress>,
}

impl Server {
    /// The script whose command is being carried out waits for what is sent here.
    pub(in crate::server) fn reply_later(&mut self) -> oneshot::Sender<Response> {
        let (reply, answer) = oneshot::channel();
        self.later = Some(answer);
        reply
    }

    /// Keys wait for nothing.
    pub(super) fn reply_to_script(&mut self, caller: Caller) -> Option<oneshot::Sender<Response>> {
        (caller.identity != Identity::Keys).then(|| self.reply_later())
    }

    /// `abandoned` is called if the script goes away first.
    pub(super) fn reply_later_or(
        &mut self,
        abandoned: impl FnOnce(&mut Self) + Send + 'static,
    ) -> oneshot::Sender<Response> {
        let ((reply, finished), mut script) = (oneshot::channel(), self.reply_later());
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            tokio::select! {
                response = finished => drop(response.map(|response| script.send(response))),
                () = script.closed() => jobs.send(abandoned),
            }
        });
        reply
    }

    /// The reply that the command has put off, unless it failed `at_once`. It is given once saved.
    pub(in crate::server) fn late_answer(&mut self, at_once: &Response) -> Option<Answer> {
        let (later, jobs) = (self.later.take().filter(|_| at_once.is_ok())?, self.jobs.clone());
        Some(Box::pin(async move {
            let response = later.await.ok()?;
            jobs.ask(Self::saved).await?.await;
            Some(response)
        }))
    }

    /// The command that is being carried out is not answered until `pay`.
    pub(super) fn owe(&mut self, caller: Caller) -> Owed {
        Owed { caller, script: self.reply_to_script(caller), progress: self.progress.take() }
    }

    /// At the keyboard, an error or a text is shown in the status bar.
    pub(in crate::server) fn pay(&mut self, owed: Owed, result: Result<Outcome>) {
        self.changed = true;
        match (owed.script, owed.caller.client.and_then(|id| self.client(id)), result) {
            (Some(script), _, result) => {
                _ = script.send(result.map_err(|error| format!("{error:#}")))
            }
            (None, Some(client), Err(error)) => client.complain(format!("{error:#}")),
            (None, Some(client), Ok(Outcome::Text(text))) => client.tell(text.trim_end()),
            (None, None, Err(error)) => self.report(error),
            (None, _, Ok(_)) => {}
        }
    }

    /// Does `work` on another thread, and answers with what `finish` makes of it.
    pub(super) fn answer_after<T: Send + 'static>(
        &mut self,
        caller: Caller,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        finish: impl FnOnce(&mut Self, T) -> Result<Outcome> + Send + 'static,
    ) {
        let owed = self.owe(caller);
        self.pay_after(owed, work, finish);
    }

    pub(super) fn pay_after<T: Send + 'static>(
        &mut self,
        owed: Owed,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        finish: impl FnOnce(&mut Self, T) -> Result<Outcome> + Send + 'static,
    ) {
        self.jobs.background(work, |server, done| {
            let result = done.and_then(|done| finish(server, done));
            server.pay(owed, result);
        });
    }

    /// Carries out another command in place of the one that is owed.
    pub(super) fn execute_for(&mut self, owed: Owed, command: Command) {
        let result = self.caller_now(owed.caller).and_then(|caller| self.execute(command, caller));
        match (self.later.take(), owed.script) {
            (Some(later), Some(script)) if result.is_ok() => {
                tokio::spawn(async { later.await.map(|response| script.send(response)) });
            }
            (_, script) => self.pay(Owed { script, ..owed }, result),
        }
    }
}
