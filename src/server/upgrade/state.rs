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
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::agent::environment::{Known, PassedFeed};
use crate::agent::pane::Tracker;
use crate::protocol::report::State;
use crate::protocol::upgrade::Order;
use crate::protocol::{PROTOCOL, PaneId, VERSION, encode, forms};
use crate::pty::{Device, Passed, PassedDevice};
use crate::server::Server;
use crate::server::link::Link;
use crate::server::restore::Farewell;
use crate::term::{Frozen, Host, Size, Terminal};
use crate::workbench::{
    Conversation, Launch, Pane, Program, Saved, ShellLog, TabId, Unreadable, Workbench,
};

/// 2 added the environments of shells, runs and hand-offs.
const FORMAT: u32 = 2;
/// Whether the state stays in memory. Where it goes through a file, it holds no environment.
const IN_MEMORY: bool = cfg!(target_os = "linux");

/// The part of the first line that every format has.
#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u32,
    protocol: u32,
    version: String,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub name: String,
    pub order: Order,
    pub descriptors: Descriptors,
    pub directory: PathBuf,
    /// Without it, the next binary makes its own again from that of the process.
    pub env: Option<Vec<(OsString, OsString)>>,
    #[serde(default)]
    pub environments: Known,
    pub size: Size,
    pub host: Host,
    pub clipboard: Vec<String>,
    pub after_setup: BTreeMap<PaneId, (Launch, PathBuf)>,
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

#[derive(Serialize, Deserialize)]
struct PaneState {
    id: PaneId,
    /// Exactly, where the saved session has it as text.
    directory: OsString,
    branch: Option<String>,
    program: Program,
    terminal: Frozen,
    copied: Option<String>,
    tracker: Tracker,
    agent_home: Option<String>,
    shell: ShellLog,
    resume: Option<Conversation>,
    cut_short: Option<Conversation>,
    command: Option<String>,
    offer: Option<String>,
    synced: bool,
    seen: Option<State>,
    #[serde(with = "forms::age")]
    last_output: Instant,
    link: Option<LinkState>,
}

#[derive(Serialize, Deserialize)]
pub struct LinkState {
    /// None for a program on a host.
    pub pty: Option<Passed>,
    #[serde(with = "forms::bytes")]
    pub unparsed: Vec<u8>,
    #[serde(with = "forms::optional_age")]
    pub typed_at: Option<Instant>,
    #[serde(with = "forms::optional_age")]
    pub last_input: Option<Instant>,
    pub farewell: Farewell,
    pub focused: bool,
    pub noted_state: Option<State>,
    pub owes_notice: bool,
    pub pipe: Option<PassedDevice>,
    pub followed_locks: Option<PathBuf>,
    pub agent_env: Option<(String, Vec<(OsString, OsString)>)>,
    pub secret: Option<(String, PathBuf)>,
    #[serde(default)]
    pub feed: Option<PassedFeed>,
    pub stands_in: bool,
}

/// All that was handed over, with nothing taken into use yet.
pub struct Handover {
    pub session: Session,
    pub current_tab: TabId,
    pub workbench: Workbench,
    pub links: Vec<(PaneId, LinkState)>,
}

impl Server {
    pub(super) fn write_handover(
        &self,
        order: &Order,
        descriptors: Descriptors,
        to: impl Write,
    ) -> Result<()> {
        let stamp = Stamp { format: FORMAT, protocol: PROTOCOL, version: VERSION.into() };
        let session = Session {
            name: self.session.name.clone(),
            order: order.clone(),
            descriptors,
            directory: self.directory.clone(),
            env: IN_MEMORY.then(|| self.env.vars.clone().into_iter().collect()),
            environments: if IN_MEMORY { self.environments.clone() } else { Known::default() },
            size: self.size,
            host: self.host,
            clipboard: self.clipboard.copies().map(|(_, text)| text.to_string()).collect(),
            after_setup: self.after_setup.clone(),
            closing: self.closing.keys().copied().collect(),
            unseen_error: self.unseen_error.clone(),
            returning: self.upgrades.returning.clone(),
            superagent_is_alone: self.superagent.sight.status.alone,
            saved: serde_json::to_value(Saved::of(&self.workbench, self.current_tab))?,
        };
        let mut to = BufWriter::new(to);
        to.write_all(&encode(&stamp)?)?;
        to.write_all(&encode(&session)?)?;
        for pane in self.workbench.panes.values() {
            to.write_all(&encode(&PaneState::of(pane, self.links.get(&pane.id)))?)?;
        }
        Ok(to.flush()?)
    }
}

impl PaneState {
    fn of(pane: &Pane, link: Option<&Link>) -> Self {
        // Every field is named, so that a new one cannot be forgotten here.
        let Pane {
            id,
            name: _,
            launch: _,
            directory,
            remote: _,
            branch,
            program,
            terminal,
            copying: _,
            copied,
            tracker,
            agent_home,
            shell,
            resume,
            cut_short,
            command,
            offer,
            synced,
            seen,
            last_output,
        } = pane;
        Self {
            id: *id,
            directory: directory.into(),
            branch: branch.clone(),
            program: program.clone(),
            terminal: terminal.freeze(),
            copied: copied.clone(),
            tracker: tracker.clone(),
            agent_home: agent_home.clone(),
            shell: shell.clone(),
            resume: resume.clone(),
            cut_short: cut_short.clone(),
            command: command.clone(),
            offer: offer.clone(),
            synced: *synced,
            seen: *seen,
            last_output: *last_output,
            link: link.map(LinkState::of),
        }
    }

    fn restore(self, pane: &mut Pane) -> Option<LinkState> {
        (pane.directory, pane.branch) = (self.directory.into(), self.branch);
        (pane.program, pane.terminal) = (self.program, Terminal::thaw(self.terminal));
        (pane.tracker, pane.agent_home, pane.shell) = (self.tracker, self.agent_home, self.shell);
        (pane.resume, pane.cut_short) = (self.resume, self.cut_short);
        (pane.command, pane.offer) = (self.command, self.offer);
        (pane.copied, pane.synced) = (self.copied, self.synced);
        (pane.seen, pane.last_output) = (self.seen, self.last_output);
        self.link
    }
}

impl LinkState {
    fn of(link: &Link) -> Self {
        let Link {
            source,
            unparsed,
            unread_replies: _,
            frame_expires: _,
            inspect_at: _,
            last_used: _,
            typed_at,
            last_input,
            farewell,
            focused,
            noted_state,
            notice,
            pipe,
            follower,
            agent_env,
            secret,
            feed,
            stands_in,
        } = link;
        Self {
            pty: source.pty().map(|pty| pty.pass()),
            unparsed: unparsed.clone(),
            typed_at: *typed_at,
            last_input: *last_input,
            farewell: farewell.clone(),
            focused: *focused,
            noted_state: *noted_state,
            owes_notice: notice.due.is_some(),
            pipe: pipe.0.as_ref().map(Device::pass),
            followed_locks: follower.as_ref().map(|follower| follower.locks.clone()),
            agent_env: agent_env
                .clone()
                .filter(|_| IN_MEMORY)
                .map(|(agent, env)| (agent, env.into_iter().collect())),
            secret: secret.as_ref().map(|secret| secret.pass()),
            feed: feed
                .as_ref()
                .map(|feed| if IN_MEMORY { feed.pass() } else { PassedFeed::default() }),
            stands_in: *stands_in,
        }
    }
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
        let session: Session = serde_json::from_str(&line()?)?;
        let saved = match Saved::parse(&serde_json::to_vec(&session.saved)?) {
            Ok(saved) => saved,
            Err(Unreadable::Newer(_)) => bail!("it is older than the session's superterm"),
            Err(Unreadable::Damaged(why)) => bail!("it cannot read the session's tabs: {why}"),
        };
        let current_tab = saved.current_tab;
        let mut workbench = saved.restore(|| Terminal::new(Size::default(), 0));
        let mut links = Vec::new();
        for _ in 0..workbench.panes.len() {
            let state: PaneState = serde_json::from_str(&line()?)?;
            let id = state.id;
            links.extend(state.restore(workbench.pane_mut(id)?).map(|link| (id, link)));
        }
        Ok(Self { session, current_tab, workbench, links })
    }
}
