//! A pane as an upgrade hands it to the server's next binary.
//!
//! These types, and those that they hold, are part of a stored format.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Panes;
use super::link::{EndClues, GRACE, Link};
use super::output::FRAME_PATIENCE;
use super::pipe::Pipe;
use super::source::Source;
use crate::agent::environment::{Feed, PassedFeed};
use crate::agent::pane::{Follower, Tracker};
use crate::agent::shell::Secret;
use crate::daemon::attempt;
use crate::protocol::inbox::Need;
use crate::protocol::report::State;
use crate::protocol::{Environment, PaneId, forms};
use crate::pty::{Device, Inherited, Passed, PassedDevice, Pty};
use crate::ssh::Asker;
use crate::term::{Frozen, Terminal};
use crate::workbench::{Conversation, Pane, Program, ShellLog, Wake, Workbench};

/// Whether the state stays in memory. Where it goes through a file, it holds no environment.
pub const IN_MEMORY: bool = cfg!(target_os = "linux");

#[derive(Serialize, Deserialize)]
pub struct PaneState {
    pub id: PaneId,
    /// Exactly, where the saved session has it as text.
    directory: OsString,
    #[serde(default)]
    environment: Option<Environment>,
    #[serde(default)]
    given: Vec<(String, String)>,
    #[serde(default)]
    lead: Option<PaneId>,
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
    unseen: Option<Need>,
    wake: Option<Wake>,
    #[serde(with = "forms::age")]
    last_output: Instant,
    link: Option<LinkState>,
}

#[derive(Serialize, Deserialize)]
pub struct LinkState {
    /// None for a program on a host.
    pty: Option<Passed>,
    #[serde(with = "forms::bytes")]
    unparsed: Vec<u8>,
    #[serde(with = "forms::optional_age")]
    typed_at: Option<Instant>,
    #[serde(with = "forms::optional_age")]
    last_input: Option<Instant>,
    #[serde(rename = "farewell")]
    end_clues: EndClues,
    focused: bool,
    noted_state: Option<State>,
    #[serde(rename = "owes_notice")]
    is_notice_due: bool,
    pipe: Option<PassedDevice>,
    followed_locks: Option<PathBuf>,
    agent_env: Option<(String, Vec<(OsString, OsString)>)>,
    secret: Option<(String, PathBuf)>,
    #[serde(default)]
    feed: Option<PassedFeed>,
    stands_in: bool,
}

/// The state of each pane, made only as it is asked for.
pub fn states(panes: &Panes) -> impl Iterator<Item = PaneState> {
    panes.workbench.panes.values().map(|pane| PaneState::of(pane, panes.links.get(pane.id)))
}

/// The panes that are about to close by themselves.
pub fn closing(panes: &Panes) -> Vec<PaneId> {
    panes.links.closing.keys().copied().collect()
}

/// Takes the panes and their programs into use.
pub fn take_over(
    panes: &mut Panes,
    workbench: Workbench,
    links: Vec<(PaneId, LinkState)>,
    closing: &[PaneId],
) {
    *panes.workbench_mut() = workbench;
    super::ports::resume_forwards(panes);
    panes.links.closing.extend(closing.iter().map(|id| (*id, Instant::now() + GRACE)));
    let mut children = Inherited::find();
    for (id, link) in links {
        let take = || link.take_over(id, panes, &mut children);
        if let Err(error) = attempt(format_args!("taking over pane {id}"), take) {
            panes.show_exit(id, "lost", &format!("was lost in the upgrade: {error:#}"));
        }
    }
}

impl PaneState {
    fn of(pane: &Pane, link: Option<&Link>) -> Self {
        // Every field is named, so that a new one cannot be forgotten here.
        let Pane {
            id,
            name: _,
            launch: _,
            place,
            on_host: _,
            typed_path: _,
            environment,
            inheritance: _,
            given,
            lead,
            after_setup: _,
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
            is_interrupted: _,
            has_given_up: _,
            unseen,
            wake,
            last_output,
        } = pane;
        Self {
            id: *id,
            directory: place.local().map_or_else(|| place.text().into_owned().into(), Into::into),
            environment: environment.clone().filter(|_| IN_MEMORY),
            given: if IN_MEMORY { given.clone() } else { Vec::new() },
            lead: *lead,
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
            unseen: unseen.clone(),
            wake: wake.clone(),
            last_output: *last_output,
            link: link.map(LinkState::of),
        }
    }

    /// Puts it back into the pane that the saved session gave, and leaves the link for later.
    pub fn restore(self, pane: &mut Pane) -> Option<LinkState> {
        pane.place.move_to(self.directory.into());
        pane.environment = self.environment;
        pane.given = self.given;
        pane.lead = self.lead;
        pane.branch = self.branch;
        pane.program = self.program;
        pane.terminal = Terminal::thaw(self.terminal);
        pane.copied = self.copied;
        pane.tracker = self.tracker.recalled();
        pane.agent_home = self.agent_home;
        pane.shell = self.shell;
        pane.resume = self.resume;
        pane.cut_short = self.cut_short;
        pane.command = self.command;
        pane.offer = self.offer;
        pane.synced = self.synced;
        pane.seen = self.seen;
        pane.unseen = self.unseen;
        pane.wake = self.wake;
        pane.last_output = self.last_output;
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
            resting_since: _,
            sleep_at: _,
            wake_step_at: _,
            lives_on_at: _,
            end_clues,
            focused,
            noted_state,
            notices,
            attention: _,
            pipe,
            follower,
            // It is made anew, and the host then repeats what the agent has said.
            relay: _,
            agent_env,
            secret,
            feed,
            stands_in,
            opener: _,
            status: _,
            is_reading_branch: _,
        } = link;
        Self {
            pty: source.pty().map(|pty| pty.pass()),
            unparsed: unparsed.clone(),
            typed_at: *typed_at,
            last_input: *last_input,
            end_clues: end_clues.clone(),
            focused: *focused,
            noted_state: *noted_state,
            is_notice_due: notices.due.is_some(),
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

    fn take_over(self, id: PaneId, panes: &mut Panes, children: &mut Inherited) -> Result<()> {
        let pipe = Pipe(self.pipe.and_then(|pipe| Device::receive(pipe).ok()));
        if let Some(passed) = self.pty {
            let pty = Pty::receive(passed, children).context("its terminal is gone")?;
            let link = Link::new(Source::Local(pty));
            panes
                .links
                .all
                .insert(id, Link { unparsed: self.unparsed, focused: self.focused, ..link });
        } else {
            panes.connect(id, Asker::nobody(), None);
        }
        let reporter = panes.reporter(id);
        let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return Ok(()) };
        let now = Instant::now();
        link.used(now);
        link.frame_expires = pane.terminal.in_frame().then(|| now + FRAME_PATIENCE);
        link.typed_at = self.typed_at;
        link.last_input = self.last_input;
        link.end_clues = self.end_clues;
        link.pipe = pipe;
        link.noted_state = self.noted_state;
        link.attention.note(pane.need_even_if_seen());
        link.notices.due = self.is_notice_due.then_some(now);
        link.agent_env = self.agent_env.map(|(agent, env)| (agent, env.into_iter().collect()));
        link.secret = self.secret.and_then(Secret::receive);
        link.stands_in = self.stands_in;
        let feed = link.secret.as_ref().zip(self.feed);
        link.feed = feed.and_then(|(secret, passed)| Feed::receive(secret, passed).ok());
        let is_caught_up = pane.tracker.conversation().is_some();
        let followed = pane.tracker.pid().zip(self.followed_locks);
        link.follower =
            followed.map(|(pid, locks)| Follower::start(pid, locks, is_caught_up, reporter));
        super::reset::set_alarm(panes, id);
        Ok(())
    }
}
