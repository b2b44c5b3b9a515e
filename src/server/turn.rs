//! The loop. A turn takes keys first, then jobs, then a bounded amount of panes' output; it ends
//! by settling what changed and drawing.

use std::future::poll_fn;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::Sleep;

use super::{Server, connection, upgrade};
use crate::daemon::{Job, Listener};
use crate::protocol::{Departure, PaneId};

const JOBS_PER_TURN: usize = 16;
const READ_SIZE: usize = 16 << 10;

pub struct Sources {
    listener: Listener,
    connections: JoinSet<()>,
    jobs: UnboundedReceiver<Job<Server>>,
    child_exited: Signal,
    /// Sent by a client that finds the lock held and no socket, and when the Super-agent's switch
    /// has changed.
    nudged: Signal,
    stop: [Signal; 3],
    /// None while nothing is due, so that an idle server never wakes.
    timer: Option<(Instant, Pin<Box<Sleep>>)>,
    /// Where the last turn ran out of time.
    resume_at: PaneId,
    /// Whether the last turn went to the pane last typed in.
    favoured: bool,
    buffer: Vec<u8>,
}

impl Sources {
    pub fn new(listener: Listener, jobs: UnboundedReceiver<Job<Server>>) -> Result<Self> {
        Ok(Self {
            listener,
            connections: JoinSet::new(),
            jobs,
            child_exited: signal(SignalKind::child())?,
            nudged: signal(SignalKind::from_raw(libc::SIGURG))?,
            stop: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
                signal(SignalKind::hangup())?,
            ],
            timer: None,
            resume_at: PaneId(0),
            favoured: false,
            buffer: vec![0; READ_SIZE],
        })
    }

    pub fn listener(&self) -> RawFd {
        self.listener.socket.as_raw_fd()
    }

    /// Takes nothing more in; gives the connections that are still open.
    pub fn close(self) -> JoinSet<()> {
        self.connections
    }

    /// An alarm that turns out too early costs one turn; moving it for every key would cost more.
    fn wake_at(&mut self, deadline: Option<Instant>) {
        match (deadline, &self.timer) {
            (Some(deadline), Some((armed, _))) if *armed <= deadline => {}
            _ => {
                self.timer = deadline.map(|at| (at, Box::pin(tokio::time::sleep_until(at.into()))))
            }
        }
    }
}

impl Server {
    pub(super) async fn turn_until_over(&mut self, sources: &mut Sources) -> Departure {
        loop {
            let now = Instant::now();
            self.survive("running timers", |server| server.run_timers(now));
            self.survive("settling a change", Self::settle_if_changed);
            if upgrade::advance(self, now, sources.connections.len()) && self.over.is_none() {
                upgrade::hand_over(self).await;
            }
            if let Some(departure) = self.over.take() {
                return departure;
            }

            let (stage, clients) = self.stage();
            for (id, panic) in clients.draw(&stage, now) {
                self.panes.fail(id, panic);
            }
            sources.wake_at(self.next_deadline(now));
            // Lets tokio look at the descriptors again, even while a pane floods.
            tokio::task::yield_now().await;
            let work = poll_fn(|cx| {
                if self.try_take_in(sources, cx) { Poll::Ready(()) } else { Poll::Pending }
            });
            tokio::task::coop::unconstrained(work).await;
        }
    }

    /// What a panic cut short is taken up by the next turn.
    fn try_take_in(&mut self, sources: &mut Sources, cx: &mut Context<'_>) -> bool {
        self.survive("taking input", |server| Some(server.take_in(sources, cx))).unwrap_or(true)
    }

    /// Says whether anything happened.
    fn take_in(&mut self, sources: &mut Sources, cx: &mut Context<'_>) -> bool {
        let mut busy = false;
        for id in self.clients.ids() {
            busy |= self.poll_client(id, cx, &mut sources.buffer);
        }
        busy |= self.finish_jobs(sources, cx);
        let is_open = !self.upgrades.is_draining();
        match if is_open { sources.listener.socket.poll_accept(cx) } else { Poll::Pending } {
            Poll::Ready(Ok((stream, _))) => {
                let others = sources.connections.len();
                sources.connections.spawn(connection::serve(stream, self.jobs.clone(), others));
                busy = true;
            }
            // Trying again at once would spin; whatever frees a descriptor brings another turn.
            Poll::Ready(Err(error)) => busy |= error.raw_os_error() != Some(libc::EMFILE),
            Poll::Pending => {}
        }
        while let Poll::Ready(Some(_)) = sources.connections.poll_join_next(cx) {}
        if sources.stop.iter_mut().any(|signal| signal.poll_recv(cx).is_ready()) {
            self.over = Some(Departure::Stopped);
            return true;
        }
        if sources.child_exited.poll_recv(cx).is_ready() {
            self.panes.collect_exits();
            busy = true;
        }
        if sources.nudged.poll_recv(cx).is_ready() {
            self.restore_socket(&mut sources.listener);
            self.superagent.follow();
            busy = true;
        }
        if sources.timer.take_if(|(_, timer)| timer.as_mut().poll(cx).is_ready()).is_some() {
            busy = true;
        }
        busy | self.poll_panes(sources, cx)
    }

    /// Any job may change anything, so the session is settled after each batch of them.
    fn finish_jobs(&mut self, sources: &mut Sources, cx: &mut Context<'_>) -> bool {
        let mut count = 0;
        while count < JOBS_PER_TURN
            && let Poll::Ready(Some(job)) = sources.jobs.poll_recv(cx)
        {
            self.survive("finishing a job", job);
            // Before the next job can change what an event was about.
            self.survive("settling a change", Self::route_all_events);
            count += 1;
        }
        if count > 0 {
            self.survive("settling a change", Self::settle);
        }
        count > 0
    }

    /// The pane last typed in gets a turn to itself, but never two in a row. The rest take turns.
    fn poll_panes(&mut self, sources: &mut Sources, cx: &mut Context<'_>) -> bool {
        let Sources { favoured, resume_at, buffer, .. } = sources;
        let typed_in = self.clients.active().and_then(|client| client.echo.map(|(pane, _)| pane));
        *favoured = !*favoured && typed_in.is_some_and(|id| self.panes.step(id, buffer));
        *favoured || self.panes.step_ready(resume_at, cx.waker(), buffer)
    }

    fn run_timers(&mut self, now: Instant) {
        if self.clients.iter().any(|client| client.has_answered) {
            self.panes.outer.colors_due = None;
        }
        self.panes.run_timers(now);
        self.inbox.offered.refresh(super::inbox::sources!(self), now);
        if self.tasks.next_save().is_some_and(|at| at <= now) {
            self.save_store(true);
        }
        let due = self.clients.iter().filter(|it| it.deadline().is_some_and(|at| at <= now));
        for id in due.map(|client| client.id).collect::<Vec<_>>() {
            let Some(client) = self.clients.touch(id) else { continue };
            let inputs = client.run_timers(now, &self.session.config);
            if !inputs.is_empty() {
                self.take_inputs(id, inputs);
            }
        }
    }

    fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let unsettled = (self.panes.is_changed() || self.clients.is_changed()).then_some(now);
        let clients = self.clients.deadline(self.workbench(), now);
        [
            unsettled,
            self.panes.deadline(),
            self.tasks.next_save(),
            self.inbox.offered.deadline(self.workbench()),
            clients,
            self.upgrades.deadline(now),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
