//! What a server hands to its next binary: JSON, one line for the session and one for each pane.
//! Whatever is in `store.db` goes through that.
//!
//! The types in here, and those that they hold, are a stored format: a change needs the next
//! [`FORMAT`], and the earlier ones must still be read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufRead, BufWriter, Write};
use std::os::fd::RawFd;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::panes::handover::{self, IN_MEMORY, LinkState, PaneState};
use crate::protocol::handoff::HandoffId;
use crate::protocol::upgrade::Order;
use crate::protocol::{Environment, PROTOCOL, PaneId, TaskId, VERSION, encode};
use crate::server::Server;
use crate::term::{Host, Size, Terminal};
use crate::workbench::{Launch, Options, Saved, TabId, Unreadable, Workbench};

/// 2 added the environments of panes, tasks and hand-offs.
const FORMAT: u32 = 2;

/// The part of the first line that every format has.
#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u32,
    protocol: u32,
    version: String,
}

#[derive(Serialize, Deserialize)]
pub struct SessionState {
    pub name: String,
    pub order: Order,
    pub descriptors: Descriptors,
    pub directory: PathBuf,
    /// Without it, the next binary makes its own again from that of the process.
    pub env: Option<Vec<(OsString, OsString)>>,
    #[serde(default)]
    pub task_environments: Vec<(TaskId, Environment)>,
    /// With the pane that each came from.
    #[serde(default)]
    pub handoff_environments: Vec<(HandoffId, Environment, Option<PaneId>)>,
    pub size: Size,
    pub host: Host,
    pub clipboard: Vec<String>,
    #[serde(default)]
    options: Options,
    after_setup: BTreeMap<PaneId, (Launch, PathBuf)>,
    pub closing: Vec<PaneId>,
    pub unseen_error: Option<String>,
    pub returning: Vec<Returning>,
    pub superagent_is_alone: bool,
    /// As in `session.json`, with a version of its own.
    saved: serde_json::Value,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Descriptors {
    pub lock: RawFd,
    pub listener: RawFd,
    /// The connection of the script that waits for the outcome.
    pub caller: Option<RawFd>,
}

/// A client that was let go, and is about to attach again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Returning {
    pub pid: u32,
    pub tab: TabId,
    pub previous_tab: Option<TabId>,
    pub previous_session: Option<String>,
    /// Its place among the clients, of which the one last typed in is last.
    pub rank: usize,
}

/// All that was handed over, with nothing taken into use yet.
pub struct Handover {
    pub session: SessionState,
    pub workbench: Workbench,
    pub links: Vec<(PaneId, LinkState)>,
}

pub fn write(
    server: &Server,
    order: &Order,
    descriptors: Descriptors,
    to: impl Write,
) -> Result<()> {
    let Server { session, panes, clients, .. } = server;
    let stamp = Stamp { format: FORMAT, protocol: PROTOCOL, version: VERSION.into() };
    let tasks = server.tasks.iter().filter(|_| IN_MEMORY);
    let handoffs = server.handoffs.iter().filter(|_| IN_MEMORY);
    let terminals = panes.workbench().panes.values();
    let state = SessionState {
        name: session.name().into(),
        order: order.clone(),
        descriptors,
        directory: session.directory.clone(),
        env: IN_MEMORY.then(|| session.env.vars.clone().into_iter().collect()),
        task_environments: tasks
            .filter_map(|it| Some((it.id, it.environment()?.clone())))
            .collect(),
        handoff_environments: handoffs
            .filter_map(|it| Some((it.id, it.environment()?.clone(), it.source())))
            .collect(),
        size: panes.outer.size,
        host: panes.outer.host,
        clipboard: clients.clipboard.copies().map(|(_, text)| text.to_string()).collect(),
        options: panes.workbench().options.clone(),
        after_setup: terminals.filter_map(|it| Some((it.id, it.after_setup.clone()?))).collect(),
        closing: handover::closing(panes),
        unseen_error: clients.unseen_error.clone(),
        returning: server.upgrades.returning.clone(),
        superagent_is_alone: server.superagent.overview.status.alone,
        saved: serde_json::to_value(Saved::of(panes.workbench()))?,
    };
    let mut to = BufWriter::new(to);
    to.write_all(&encode(&stamp)?)?;
    to.write_all(&encode(&state)?)?;
    for pane in handover::states(panes) {
        to.write_all(&encode(&pane)?)?;
    }
    Ok(to.flush()?)
}

impl Stamp {
    /// A later version may have stored what this one would not read.
    fn check(&self) -> Result<()> {
        let numbers = |version: &str| -> Vec<u64> {
            version.split(['.', '-', '+']).take(3).flat_map(str::parse).collect()
        };
        ensure!(
            self.format <= FORMAT
                && self.protocol <= PROTOCOL
                && numbers(&self.version) <= numbers(VERSION),
            "it is superterm {VERSION} (protocol {PROTOCOL}), which is older than the session's {} (protocol {})",
            self.version,
            self.protocol
        );
        Ok(())
    }
}

impl Handover {
    pub fn read(from: impl BufRead) -> Result<Self> {
        let mut lines = from.lines();
        let mut line = || anyhow::Ok(lines.next().context("the session's state is cut short")??);
        serde_json::from_str::<Stamp>(&line()?)?.check()?;
        let mut session: SessionState = serde_json::from_str(&line()?)?;
        let saved = match Saved::parse(&serde_json::to_vec(&session.saved)?) {
            Ok(saved) => saved,
            Err(Unreadable::Newer(_)) => bail!("it is older than the session's superterm"),
            Err(Unreadable::Damaged(why)) => bail!("it cannot read the session's tabs: {why}"),
        };
        let mut workbench = saved.restore(|| Terminal::new(Size::default(), 0));
        workbench.options = std::mem::take(&mut session.options);
        let mut links = Vec::new();
        for _ in 0..workbench.panes.len() {
            let state: PaneState = serde_json::from_str(&line()?)?;
            let pane = workbench.pane_mut(state.id)?;
            pane.after_setup = session.after_setup.remove(&pane.id);
            links.extend(state.restore(pane).map(|link| (pane.id, link)));
        }
        Ok(Self { session, workbench, links })
    }
}
