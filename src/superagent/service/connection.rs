//! One caller of the Super-agent's socket.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::WriteHalf;
use tokio::sync::watch;

use super::{Jobs, Service};
use crate::daemon::{line, write};
use crate::protocol::{PROTOCOL, VERSION};
use crate::pty::process;
use crate::superagent::engine::{MAX_TEXT, Records};
use crate::superagent::model::{ReplyKind, Stage, Ticket, Verdict};
use crate::superagent::now;
use crate::superagent::source::{Inbox, local};
use crate::superagent::wire::{Act, Call, Request, Update};

/// JSON writes a control character as six bytes.
const MAX_REQUEST: usize = 8 * MAX_TEXT;
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Between two updates for a session, at least; and at most, while tasks are active.
const UPDATE_GAP: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(2);
const ENDED: &str = "the Super-agent is stopping";

pub async fn serve(mut stream: UnixStream, jobs: Jobs, changes: watch::Receiver<()>) {
    let peer = stream.peer_cred();
    let (reader, mut writer) = stream.split();
    let mut reader = BufReader::new(reader);
    let answer = async {
        let peer = peer?;
        ensure!(peer.uid() == rustix::process::geteuid().as_raw(), "it serves another user");
        let request = tokio::time::timeout(REQUEST_TIME, line(&mut reader, MAX_REQUEST)).await??;
        let Request::<Value> { protocol, call } = serde_json::from_slice(&request)?;
        ensure!(protocol == PROTOCOL, "it runs superterm {VERSION}, which speaks another protocol");
        let call = serde_json::from_value(call)?;
        let lineage = peer.pid().map(|pid| process::lineage(pid.cast_unsigned()));
        ensure!(
            matches!(call, Call::Pulse)
                || !lineage.unwrap_or_default().contains(&std::process::id()),
            "a Worker cannot speak for the user"
        );
        tokio::select! {
            biased;
            answer = answer(call, &jobs, changes, &mut writer) => answer,
            _ = reader.read_u8() => bail!("the caller has gone"),
        }
    };
    let answer = answer.await.map_err(|error| format!("{error:#}"));
    write(&mut writer, &answer).await.ok();
}

async fn answer(
    call: Call,
    jobs: &Jobs,
    changes: watch::Receiver<()>,
    writer: &mut WriteHalf<'_>,
) -> Result<Value> {
    Ok(match call {
        Call::Pulse => json!(jobs.ask(|service| service.pulse()).await.context(ENDED)?),
        Call::Watch { board } => match keep_informed(board, jobs, changes, writer).await? {},
        Call::Stop { interrupt, tasks } => {
            json!(jobs.ask(move |service| service.stop(interrupt, tasks)).await.context(ENDED)??)
        }
        Call::Send(message) => {
            json!(Inbox { source: local::NAME, jobs: jobs.clone() }.submit(*message).await?)
        }
        Call::Await(id) => json!(until(jobs, changes, move |service| service.outcome(id)).await?),
        Call::Act(act) => json!(jobs.ask(|service| service.obey(act)).await.context(ENDED)??),
        Call::TakeOver(id) => {
            let take = move |service: &mut Service| {
                service.recall_ticket(id)?;
                service.engine.take_over(id)
            };
            jobs.ask(take).await.context(ENDED)??;
            let free = move |service: &Service| {
                let ticket = service.engine.ticket(id)?;
                Ok((!service.engine.is_running(id)).then(|| ticket.clone()))
            };
            json!(until(jobs, changes, free).await?)
        }
    })
}

async fn until<T: Send + 'static>(
    jobs: &Jobs,
    mut changes: watch::Receiver<()>,
    look: impl Fn(&Service) -> Result<Option<T>> + Copy + Send + 'static,
) -> Result<T> {
    loop {
        changes.mark_unchanged();
        if let Some(found) = jobs.ask(move |service| look(service)).await.context(ENDED)?? {
            return Ok(found);
        }
        changes.changed().await.context(ENDED)?;
    }
}

async fn keep_informed(
    board: bool,
    jobs: &Jobs,
    mut changes: watch::Receiver<()>,
    writer: &mut WriteHalf<'_>,
) -> Result<std::convert::Infallible> {
    struct Watcher<'a>(u64, &'a Jobs);
    impl Drop for Watcher<'_> {
        fn drop(&mut self) {
            let id = self.0;
            self.1.send(move |service| _ = service.watchers.remove(&id));
        }
    }
    static WATCHERS: AtomicU64 = AtomicU64::new(0);

    let watcher = Watcher(WATCHERS.fetch_add(1, Ordering::Relaxed), jobs);
    let (id, mut heard) = (watcher.0, None);
    loop {
        changes.mark_unchanged();
        let look = move |service: &mut Service| {
            service.watchers.insert(id);
            let news = &service.news;
            let update = Update {
                pulse: service.pulse(),
                board: board.then(|| service.board()),
                news: heard.filter(|heard| *heard != news.count).map(|_| news.latest.clone()),
                runs_command: service.watchers.first() == Some(&id),
            };
            (update, news.count)
        };
        let (update, count) = jobs.ask(look).await.context(ENDED)?;
        let is_active = update.pulse.active_tickets > 0;
        heard = Some(count);
        write(writer, &Ok::<_, String>(update)).await?;
        tokio::time::sleep(UPDATE_GAP).await;
        tokio::select! {
            changed = changes.changed() => changed.context(ENDED)?,
            () = tokio::time::sleep(HEARTBEAT), if is_active => {}
        }
    }
}

impl Service {
    fn obey(&mut self, act: Act) -> Result<()> {
        match act {
            Act::Stop(id) | Act::Retry(id) | Act::Close(id) => self.recall_ticket(id)?,
            Act::Start(id) | Act::Dismiss(id) => {
                let triggers = self.store.triggers_among([id])?;
                self.engine.recall(now(), Records { triggers, ..Records::default() });
            }
            _ => {}
        }
        let (engine, now) = (&mut self.engine, now());
        match act {
            Act::Stop(id) => engine.stop(now, id)?,
            Act::Retry(id) => _ = engine.retry(now, id)?,
            Act::Accepted(id) if engine.ticket(id)?.stage != Stage::Review => {
                bail!("Ticket {id} is not in review")
            }
            Act::Close(id) | Act::Accepted(id) => engine.close(id)?,
            Act::Unsubscribe(id, thread) => engine.unsubscribe(id, &thread)?,
            Act::Start(id) => engine.start_message(now, id)?,
            Act::Dismiss(id) => engine.dismiss_message(now, id)?,
            Act::Resend(id) => engine.resend(id)?,
            Act::Discard(id) => engine.discard_reply(id)?,
            Act::Pause(paused) => engine.pause(paused),
            Act::ReadSecrets => self.renew_sources(),
        }
        Ok(())
    }

    /// The reply that a message has led to. None while one may still come.
    fn outcome(&self, id: u64) -> Result<Option<String>> {
        let trigger = match self.engine.trigger(id) {
            Ok(trigger) => trigger.clone(),
            Err(_) => self.store.trigger(id)?,
        };
        let Some(decision) = trigger.decisions.last().filter(|_| trigger.candidate.is_none())
        else {
            return Ok(None);
        };
        let reply = match (decision.verdict, decision.ticket) {
            (Verdict::Accepted | Verdict::Attached | Verdict::FollowUp, Some(ticket)) => {
                let is_follow_up = decision.verdict != Verdict::Accepted;
                let ticket = if is_follow_up { self.engine.successor(ticket) } else { ticket };
                let ticket = match self.engine.ticket(ticket) {
                    Ok(ticket) => ticket.clone(),
                    Err(_) => self.store.ticket(ticket)?,
                };
                let replies = || {
                    let since = self.engine.replies().filter(|it| it.at >= trigger.at);
                    since.filter(|it| it.ticket == Some(ticket.id))
                };
                let answer =
                    replies().find(|it| it.kind == ReplyKind::Answer && it.trigger >= Some(id));
                // A request that was stopped has no result, only a notice.
                let is_cut = !is_follow_up && ticket.stage == Stage::Stopped;
                match answer.filter(|_| is_follow_up) {
                    Some(answer) => answer,
                    None if ticket.stage.is_active() => return Ok(None),
                    None => {
                        let last = replies().rfind(|it| it.kind != ReplyKind::Acknowledgement);
                        let Ticket { id, stage, note, .. } = &ticket;
                        last.filter(|_| !is_cut)
                            .with_context(|| format!("Ticket {id} is {stage}: {note}"))?
                    }
                }
            }
            (Verdict::Answered | Verdict::Stopped, _) => {
                let reply = self.engine.replies().rfind(|reply| reply.trigger == Some(id));
                reply.context("its reply is no longer among the recent ones")?
            }
            (verdict, _) => bail!("message {id}: {verdict}: {}", decision.reason),
        };
        if reply.is_pending() {
            return Ok(None);
        }
        ensure!(reply.kind != ReplyKind::Failure, "{}", reply.text);
        Ok(Some(reply.text.clone()))
    }
}
