//! A command's result, now or later, and how it reaches a script or the keyboard.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::Caller;
use crate::clients::{ClientId, FormTicket, Submitted};
use crate::daemon::{OffLoop, attempt, off_loop};
use crate::protocol::Outcome;
use crate::server::progress::Progress;
use crate::server::waiters::Awaited;
use crate::server::{Jobs, Server};
use crate::session::{Session, await_answer};

/// How long a script waits for the panes that its command has begun to start.
pub const START_TIME: Duration = Duration::from_secs(2);

pub enum Reply {
    Now(Outcome),
    /// The command has done nothing yet, and has to look at the disk first.
    Look(Look),
    /// The command is under way. None if the session ends first.
    Later(Pin<Box<dyn Future<Output = Option<Result<Reply>>> + Send>>),
}

pub const DONE: Result<Reply> = Ok(Reply::Now(Outcome::Done));

/// The rest of a command, for the loop.
type Rest = Box<dyn FnOnce(&mut Server) -> Result<Reply> + Send>;

/// What follows a command that has succeeded.
type Next = Box<dyn FnOnce(&mut Server, Outcome) -> Result<Reply> + Send>;

type Step<'a> = Box<dyn FnOnce(&mut Server) -> Result<Reply> + 'a>;

/// The part of a command that runs on a thread.
type Work = Box<dyn FnOnce(&OffLoop) -> Result<Rest> + Send>;

pub struct Look {
    /// What it would be waiting for, if it took long.
    path: PathBuf,
    work: Work,
}

/// A script's final answer. None if the session ends first.
pub type Answer = Pin<Box<dyn Future<Output = Option<Result<Outcome>>> + Send>>;

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self::Now(outcome)
    }
}

impl Reply {
    /// A line for a script to print. At the keyboard it is left out, unless it comes later.
    pub fn line(text: impl std::fmt::Display) -> Self {
        Self::Now(Outcome::Text(format!("{text}\n")))
    }

    pub fn later(outcome: impl Future<Output = Result<Outcome>> + Send + 'static) -> Self {
        Self::Later(Box::pin(async { Some(outcome.await.map(Self::Now)) }))
    }

    fn from_channel(reply: oneshot::Receiver<Result<Self>>) -> Self {
        Self::Later(Box::pin(async { reply.await.ok() }))
    }

    /// Goes on with `next` once the command has succeeded.
    pub fn then(
        self,
        server: &mut Server,
        next: impl FnOnce(&mut Server, Outcome) -> Result<Self> + Send + 'static,
    ) -> Result<Self> {
        self.then_boxed(server, Box::new(next))
    }

    /// Boxed because this calls itself.
    fn then_boxed(self, server: &mut Server, next: Next) -> Result<Self> {
        match self {
            Self::Now(outcome) => {
                server.settle();
                next(server, outcome)
            }
            Self::Look(Look { path, work }) => {
                let work = move |off_loop: &OffLoop| -> Result<Rest> {
                    let rest = work(off_loop)?;
                    Ok(Box::new(move |server| rest(server)?.then_boxed(server, next)))
                };
                Ok(Self::Look(Look { path, work: Box::new(work) }))
            }
            Self::Later(later) => {
                let jobs = server.jobs.clone();
                Ok(Self::Later(Box::pin(async move {
                    let reply = later.await?;
                    let go_on = move |server: &mut Server| {
                        let reply = reply?.then_boxed(server, next);
                        server.settle();
                        reply
                    };
                    jobs.ask(go_on).await
                })))
            }
        }
    }

    /// Does `undo` if the caller goes away before the reply has come.
    pub fn unless_abandoned(
        self,
        jobs: &Jobs,
        undo: impl FnOnce(&mut Server) + Send + 'static,
    ) -> Self {
        let Self::Later(reply) = self else { return self };
        let undo = UnlessDone::new(jobs, undo);
        Self::Later(Box::pin(async {
            let reply = reply.await;
            undo.done();
            reply
        }))
    }
}

/// A job that is sent to the loop if this is dropped before it is done.
pub struct UnlessDone(Option<Box<dyn FnOnce() + Send>>);

impl UnlessDone {
    pub fn new(jobs: &Jobs, job: impl FnOnce(&mut Server) + Send + 'static) -> Self {
        let jobs = jobs.clone();
        Self(Some(Box::new(move || jobs.send(job))))
    }

    pub fn done(mut self) {
        self.0 = None;
    }
}

impl Drop for UnlessDone {
    fn drop(&mut self) {
        if let Some(send) = self.0.take() {
            send();
        }
    }
}

/// Looks at the disk around `path` on a thread, and goes on with `rest` unless the caller has given
/// up. `work` must change nothing.
pub fn look<T: Send + 'static>(
    server: &Server,
    caller: &Caller,
    path: PathBuf,
    work: impl FnOnce(&Path, &Session, &OffLoop) -> Result<T> + Send + 'static,
    rest: impl FnOnce(&mut Server, &Caller, T) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let session = server.session.clone();
    let caller = caller.clone();
    let looked_at = path.clone();
    let work = move |off_loop: &OffLoop| -> Result<Rest> {
        let found = work(&looked_at, &session, off_loop)?;
        Ok(Box::new(move |server| rest(server, &caller.renewed(server), found)))
    };
    Ok(Reply::Look(Look { path, work: Box::new(work) }))
}

/// Goes on with `rest` once `path` has answered, so that what cannot be given up does not begin on a
/// mount that hangs.
pub fn once_it_answers(
    server: &Server,
    caller: &Caller,
    path: PathBuf,
    rest: impl FnOnce(&mut Server, &Caller) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let wait = |path: &Path, _: &Session, off_loop: &OffLoop| {
        await_answer(path, off_loop);
        Ok(())
    };
    look(server, caller, path, wait, |server, caller, ()| rest(server, caller))
}

/// Does `work` on a thread, and then `rest`, whether or not the caller is still there.
pub fn after<T: Send + 'static>(
    server: &Server,
    caller: &Caller,
    work: impl FnOnce(&Session, &OffLoop) -> T + Send + 'static,
    rest: impl FnOnce(&mut Server, &Caller, T) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let session = server.session.clone();
    let caller = caller.clone();
    let (reply, later) = oneshot::channel();
    server.jobs.background(
        move |off_loop| work(&session, off_loop),
        move |server, done| drop(reply.send(rest(server, &caller.renewed(server), done))),
    );
    Ok(Reply::from_channel(later))
}

/// The same for work that leaves nothing to do in the loop.
pub fn on_thread(
    server: &Server,
    caller: &Caller,
    work: impl FnOnce(&Session, &OffLoop) -> Result<()> + Send + 'static,
) -> Result<Reply> {
    after(server, caller, work, |_, _, done| done.and(DONE))
}

/// Goes on with `rest` once `work` has resolved, whether or not the caller is still there.
pub fn after_future<T: Send + 'static>(
    server: &Server,
    caller: &Caller,
    work: impl Future<Output = T> + Send + 'static,
    rest: impl FnOnce(&mut Server, &Caller, T) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let jobs = server.jobs.clone();
    let caller = caller.clone();
    let (reply, later) = oneshot::channel();
    tokio::spawn(async move {
        let done = work.await;
        jobs.send(move |server| drop(reply.send(rest(server, &caller.renewed(server), done))));
    });
    Ok(Reply::from_channel(later))
}

/// Goes on with `rest` when what is awaited next comes to rest.
pub fn when(
    server: &mut Server,
    awaited: Awaited,
    progress: Option<Progress>,
    rest: impl FnOnce(&mut Server) -> Result<Reply> + 'static,
) -> Reply {
    let (reply, later) = oneshot::channel();
    server.waiters.add(awaited, progress, |server| drop(reply.send(rest(server))));
    Reply::from_channel(later)
}

/// Takes a script's command through to its answer. That comes once the command's effects are
/// saved, the panes that it opened are running and the processes of those that it closed are gone.
pub fn answer(
    server: &mut Server,
    progress: Option<Progress>,
    step: impl FnOnce(&mut Server) -> Result<Reply>,
) -> Answer {
    answer_from(server, progress, Box::new(step))
}

/// The step is boxed because this calls itself for the next one.
fn answer_from(server: &mut Server, progress: Option<Progress>, step: Step<'_>) -> Answer {
    server.settle();
    let began = Instant::now();
    let panes_before = server.workbench().panes.len();
    let reply = attempt("carrying out a command", || step(server));
    let jobs = server.jobs.clone();
    let outcome = match reply {
        Ok(Reply::Look(Look { path, work })) => {
            return Box::pin(async move {
                // It shows only if the look takes long.
                progress.iter().for_each(|it| {
                    _ = it.show(&format!("Waiting for {} to answer", path.display()))
                });
                let rest = off_loop(work).await;
                progress.iter().for_each(|it| _ = it.show(""));
                jobs.ask(|server| answer(server, progress, |server| rest?(server))).await?.await
            });
        }
        Ok(Reply::Later(later)) => {
            return Box::pin(async move {
                let outcome = match later.await? {
                    Ok(Reply::Now(outcome)) => Ok(outcome),
                    Err(error) => Err(error),
                    more => {
                        return jobs.ask(|server| answer(server, progress, |_| more)).await?.await;
                    }
                };
                if let Some(done) = jobs.ask(move |server| finished(server, began, false)).await {
                    done.await;
                }
                Some(outcome)
            });
        }
        Ok(Reply::Now(outcome)) => Ok(outcome),
        Err(error) => Err(error),
    };
    let done = finished(server, began, server.workbench().panes.len() < panes_before);
    Box::pin(async {
        done.await;
        Some(outcome)
    })
}

fn finished(
    server: &mut Server,
    began: Instant,
    has_closed_panes: bool,
) -> impl Future<Output = ()> + use<> {
    let saved = server.saved();
    let started = server
        .panes
        .links
        .starts_ended(move |since| (since >= began).then_some(since + START_TIME));
    let ended = has_closed_panes.then(|| server.panes.links.processes_ended());
    async {
        tokio::join!(saved, started);
        if let Some(ended) = ended {
            ended.await;
        }
    }
}

/// Takes a command from the keyboard on from `reply`. An error is shown in the form that it came
/// from, else in the status bar.
pub fn show(server: &mut Server, id: ClientId, reply: Result<Reply>, mut submitted: Submitted) {
    let focus = server.focus_of(id);
    let Some(client) = server.clients.respond(id) else {
        return reply.map(drop).unwrap_or_else(|error| server.clients.report(error));
    };
    match reply {
        Err(error) => return client.refuse(error, submitted),
        // A command that was put off has come to this while a later one holds the input.
        Ok(Reply::Look(Look { work, .. })) if client.is_holding_input() => {
            return server.jobs.look(work, move |server, rest| {
                let reply = attempt("carrying out a command", || rest?(server));
                show_late(server, id, reply, None);
            });
        }
        Ok(Reply::Look(Look { path, work })) => {
            let is_wanted = client.hold_input(&path, submitted, focus);
            return server.jobs.look(work, move |server, rest| {
                if is_wanted.has_changed().is_ok() {
                    go_on_after_look(server, id, rest);
                }
            });
        }
        Ok(Reply::Later(later)) => {
            let form = match std::mem::replace(&mut submitted, Submitted::Key) {
                Submitted::Form(form) | Submitted::ClosedForm(form) => {
                    Some(client.keep_closed_form(form))
                }
                other => {
                    submitted = other;
                    None
                }
            };
            let jobs = server.jobs.clone();
            tokio::spawn(async move {
                if let Some(reply) = later.await {
                    jobs.send(move |server| show_late(server, id, reply, form));
                }
            });
        }
        Ok(Reply::Now(_)) => {}
    }
    if let Submitted::View(pane) = submitted
        && let Some(view) = server.views.open.get_mut(&pane)
    {
        view.accepted();
        server.keep_draft_of(pane);
    }
}

fn go_on_after_look(server: &mut Server, id: ClientId, rest: Result<Rest>) {
    let held = server.clients.get_mut(id).and_then(|client| client.release_input());
    let Some((submitted, inputs)) = held else { return };
    server.settle();
    let reply = attempt("carrying out a command", || rest?(server));
    show(server, id, reply, submitted);
    server.take_inputs(id, inputs);
}

fn show_late(server: &mut Server, id: ClientId, reply: Result<Reply>, form: Option<FormTicket>) {
    if let Ok(Reply::Now(Outcome::Text(text))) = &reply
        && let Some(client) = server.clients.get_mut(id)
    {
        client.tell(text.trim_end());
    }
    let form = form.and_then(|form| server.clients.get_mut(id)?.take_closed_form(&form));
    show(server, id, reply, form.unwrap_or(Submitted::Key));
}
