//! `session upgrade`: the server replaces its program and stays the same process, so its children,
//! its lock and its socket stay its own.
//!
//! The new binary first reads the session's state in a trial. Then the server waits until nothing
//! is under way that only its memory knows of, lets its clients go, and hands over for good.

mod arrive;
mod leave;
mod requester;
mod state;

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

pub use self::arrive::{resume, try_handover};
pub use self::leave::hand_over;
use self::requester::Requester;
pub use self::requester::take_order;
use self::state::Returning;
use super::{Server, handoffs};
use crate::clients::{ClientId, Clients};
use crate::daemon::{Identity, contain};
use crate::group::Room;
use crate::protocol::Departure;
use crate::protocol::upgrade::{Order, Progress};
use crate::pty::process;
use crate::task::Phase;

const INTERRUPTED: &str = "the session was upgraded meanwhile";
/// For callers to be answered, and for keys to reach hosts, once no new caller is taken.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(5);
/// Work beside the loop mostly ends at once, so the caller hears of it only after this long.
const LULL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Upgrades {
    current: Option<Upgrade>,
    last_id: u64,
    returning: Vec<Returning>,
    /// What the returning clients are told, and whether it is an error.
    news: Option<(String, bool)>,
    /// Of the session's lock and of its socket.
    pub lock: RawFd,
    pub listener: RawFd,
}

struct Upgrade {
    id: u64,
    order: Order,
    /// Of the file that was tried.
    /// That of the binary, once it has passed its trial.
    identity: Option<Identity>,
    requester: Requester,
    stage: Stage,
}

enum Stage {
    Trial,
    Waiting { told: Vec<String>, lull_ends: Instant },
    Draining { until: Instant },
}

impl Stage {
    fn waiting() -> Self {
        Self::Waiting { told: Vec::new(), lull_ends: Instant::now() + LULL }
    }
}

impl Upgrades {
    /// New callers then wait in the socket's queue, which the next binary takes over.
    pub fn is_draining(&self) -> bool {
        matches!(self.current, Some(Upgrade { stage: Stage::Draining { .. }, .. }))
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.current.as_ref()?.stage {
            Stage::Trial => None,
            Stage::Waiting { lull_ends, .. } => Some(lull_ends).filter(|at| *at > now),
            Stage::Draining { .. } => Some(now + DRAIN_POLL),
        }
    }
}

pub fn begin_for_keys(server: &mut Server, client: ClientId, order: Order) {
    begin(server, order, Requester::Keys(client));
}

/// Gives its id, unless it was refused.
fn begin(server: &mut Server, order: Order, requester: Requester) -> Option<u64> {
    begin_trial(server, &order).map_err(|error| requester.refuse(server, error)).ok()?;
    let id = server.upgrades.last_id;
    let upgrade = Upgrade { id, order, identity: None, requester, stage: Stage::Trial };
    if let Some(earlier) = server.upgrades.current.replace(upgrade) {
        earlier.requester.refuse(server, anyhow!("another upgrade took this one's place"));
    }
    Some(id)
}

fn begin_trial(server: &mut Server, order: &Order) -> Result<()> {
    ensure!(!server.upgrades.is_draining(), "another upgrade is under way");
    let binary = order.binary.clone();
    let trial =
        leave::trial(binary, leave::state_file(server, order, None)?, server.session.name().into());
    server.upgrades.last_id += 1;
    let id = server.upgrades.last_id;
    let jobs = server.jobs.clone();
    tokio::spawn(async move {
        let verdict = trial.await;
        jobs.send(move |server| end_trial(server, id, verdict));
    });
    Ok(())
}

fn end_trial(server: &mut Server, id: u64, verdict: Result<Identity>) {
    let Some(upgrade) = server.upgrades.current.take_if(|it| it.id == id) else { return };
    match verdict {
        Ok(identity) => {
            let passed = Upgrade { stage: Stage::waiting(), identity: Some(identity), ..upgrade };
            server.upgrades.current = Some(passed);
        }
        Err(error) => upgrade.requester.refuse(server, error),
    }
}

/// Says whether there was an upgrade to cancel.
pub fn cancel(server: &mut Server) -> bool {
    let Some(upgrade) = server.upgrades.current.take() else { return false };
    upgrade.requester.refuse(server, anyhow!("it was cancelled"));
    true
}

/// What an upgrade has to wait for, or interrupt.
pub fn work_under_way(server: &Server) -> Vec<String> {
    let tasks =
        server.tasks.iter().filter(|it| it.phase != Phase::Idle && !it.setup.purpose.is_owned());
    let groups = server.groups.iter().filter(|group| group.is_busy());
    (tasks.map(|task| format!("task {}", task.id)))
        .chain(groups.map(|group| format!("group {}", group.name)))
        .chain(server.handoffs.at_work().map(|id| format!("hand-off {id}")))
        .chain(
            server
                .handoffs
                .prospects
                .on_errands()
                .map(|root| format!("the work in {}", root.display())),
        )
        .chain(server.panes.asks.panes().iter().map(|pane| format!("a reply from pane {pane}")))
        .chain(server.panes.starting().iter().map(|pane| format!("pane {pane} to start")))
        .collect()
}

fn interrupt_work(server: &mut Server) {
    let groups = server.groups.iter().filter(|group| group.is_busy());
    for id in groups.map(|group| group.id).collect::<Vec<_>>() {
        let workbench = server.panes.workbench();
        let room = Room { tasks: &mut server.tasks, workbench, catalog: &server.session.catalog };
        if let Ok(mut discussion) = server.groups.discussion(id, room) {
            discussion.stop();
        }
    }
    for id in server.handoffs.at_work().collect::<Vec<_>>() {
        handoffs::flow(server, id).and_then(|mut flow| flow.stop()).ok();
    }
    let prospects = &server.handoffs.prospects;
    prospects.on_errands().for_each(|root| _ = prospects.stop_errand(root));
    let tasks = server.tasks.iter().filter(|task| task.phase == Phase::Queued);
    for id in tasks.map(|task| task.id).collect::<Vec<_>>() {
        server.tasks.stop(id);
    }
    server.panes.asks.end_all(INTERRUPTED);
    for id in server.panes.starting() {
        server.panes.give_up_start(id, INTERRUPTED);
    }
}

/// Called in every turn of the loop. Says whether it is time to hand over.
pub fn advance(server: &mut Server, now: Instant, connections: usize) -> bool {
    let Some(mut upgrade) = server.upgrades.current.take() else { return false };
    let advance = || {
        !matches!(upgrade.stage, Stage::Trial)
            && wait_for_work(server, &mut upgrade, now)
            && drain_callers(server, &mut upgrade, now, connections)
    };
    match contain("waiting for work", advance) {
        Ok(is_time) => {
            server.upgrades.current = Some(upgrade);
            is_time
        }
        Err(panic) => {
            upgrade.requester.refuse(server, panic);
            false
        }
    }
}

/// Says whether nothing is under way.
fn wait_for_work(server: &mut Server, upgrade: &mut Upgrade, now: Instant) -> bool {
    if upgrade.order.interrupt && !work_under_way(server).is_empty() {
        interrupt_work(server);
        server.runner.end_runs(&mut server.tasks);
        server.settle();
    }
    let work = work_under_way(server);
    // An idle CLI resumes its conversation at the next message.
    if work.is_empty() {
        server.runner.end_runs(&mut server.tasks);
    }
    let is_quiet = work.is_empty() && server.runner.is_idle() && !server.jobs.is_busy();
    match &mut upgrade.stage {
        Stage::Draining { until } if work.is_empty() && now < *until => {}
        Stage::Draining { .. } if !is_quiet => upgrade.stage = Stage::waiting(),
        Stage::Waiting { told, lull_ends } if !is_quiet => {
            let work = if !work.is_empty() && !upgrade.order.interrupt {
                work
            } else if now >= *lull_ends && told.is_empty() {
                vec!["work in the background to end".into()]
            } else {
                return false;
            };
            if *told != work {
                upgrade.requester.tell(server, Progress::Waiting(work.join(", ")));
                *told = work;
            }
        }
        _ => {}
    }
    is_quiet
}

/// Says whether every caller has had its answer, or its time.
fn drain_callers(
    server: &mut Server,
    upgrade: &mut Upgrade,
    now: Instant,
    connections: usize,
) -> bool {
    let until = match upgrade.stage {
        Stage::Draining { until } => until,
        _ => now + DRAIN_TIME,
    };
    upgrade.stage = Stage::Draining { until };
    // Half a key or half a paste would reach the pane as other input.
    if now < until && server.clients.iter().any(|client| client.has_pending_input()) {
        return false;
    }
    if server.clients.active().is_some() {
        let_clients_go(&mut server.upgrades, &mut server.clients);
        upgrade.stage = Stage::Draining { until: now + DRAIN_TIME };
        return false;
    }
    server.panes.waits.defer(now);
    let links = &server.panes.links;
    let is_done = connections == 0 && !links.is_ending_processes() && !links.has_remote_backlog();
    is_done || (now >= until && (!links.is_ending_processes() || now >= until + DRAIN_TIME))
}

fn let_clients_go(upgrades: &mut Upgrades, clients: &mut Clients) {
    upgrades.news = None;
    upgrades.returning.retain(|client| process::find(client.pid).is_some());
    for (rank, client) in clients.remove_all().into_iter().enumerate() {
        upgrades.returning.push(Returning {
            pid: client.pid,
            tab: client.tab,
            previous_tab: client.previous_tab,
            previous_session: client.previous_session.clone(),
            rank,
        });
        client.release(Departure::Upgraded);
    }
}

/// Gives the client that has just attached its place back, if an upgrade had let it go.
pub fn welcome_back(upgrades: &mut Upgrades, clients: &mut Clients, id: ClientId) {
    let Upgrades { returning, news, .. } = upgrades;
    let Some(client) = clients.get_mut(id) else { return };
    let Some(former) = returning.extract_if(.., |it| it.pid == client.pid).last() else { return };
    client.tab = former.tab;
    client.previous_tab = former.previous_tab;
    client.previous_session = former.previous_session;
    match news {
        Some((text, true)) => client.complain(text),
        Some((text, false)) => client.tell(text),
        None => {}
    }
    // Those before it that are still away leave no gap.
    clients.rank_newest(former.rank - returning.iter().filter(|it| it.rank < former.rank).count());
}
