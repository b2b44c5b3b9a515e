//! What the hooks of an agent on a host say. They become the same reports as on this machine.
//!
//! A host is not trusted: its events speak only for its own pane, and no path or process id in one
//! is used here.

mod line;
mod mirror;

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};

use self::line::{Event as HostEvent, Letter, Line, News};
use self::mirror::{Mirror, Wanted};
use super::{Event, Panes, take_request};
use crate::agent::cli::Cli;
use crate::agent::pane::{self, NO_PID};
use crate::daemon::Timer;
use crate::protocol::report::Report;
use crate::protocol::{Outcome, PaneId, Response};
use crate::ssh::{Asker, Peer};

/// Messages to our MCP server that one agent may have unanswered.
const MAX_CALLS: usize = 64;
/// How much of a request names it in a status report.
const NAMING_CHARS: usize = 400;

/// Listens to one agent on a host, until it is dropped.
pub struct Relay {
    /// On the host.
    pub pid: u32,
    cli: Cli,
    pub reception: Reception,
    /// Another program has started the agent, and may be its sandbox.
    pub is_wrapped: bool,
    /// For a CLI whose state is read from a file, that state.
    status: Option<String>,
    /// Its latest request, which such a state does not name.
    request: Option<String>,
    letters: mpsc::UnboundedSender<Letter>,
    connections: watch::Sender<()>,
    mirrored: watch::Sender<Wanted>,
    /// The messages to our MCP server that are being answered, by their ids.
    calls: HashMap<String, Call>,
    _tasks: [Timer; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reception {
    /// Events may be on their way.
    Behind,
    Current,
    /// No event comes, for this reason.
    Failed(String),
}

/// Dropping it cancels the call.
struct Call(oneshot::Sender<()>);

/// A message to our MCP server from an agent on a host.
pub struct ToolMessage {
    pub pane: PaneId,
    pub message: Value,
    /// An earlier server may have acted on it.
    pub is_repeat: bool,
    /// It closes if the agent cancels.
    pub answer: oneshot::Sender<Value>,
}

/// A process on the host that waits for one line. It is given that when this is dropped.
struct Waiter {
    letters: mpsc::UnboundedSender<Letter>,
    pipe: String,
    answer: String,
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let pipe = std::mem::take(&mut self.pipe);
        self.letters.send(Letter { pipe, line: std::mem::take(&mut self.answer) }).ok();
    }
}

impl Relay {
    /// Gives a line to the agent's inbox.
    pub fn post(&self, line: String) {
        self.letters.send(Letter { pipe: "inbox".into(), line }).ok();
    }

    /// For a pane that has connected anew.
    pub fn reconnect(&mut self) {
        self.reception = Reception::Behind;
        self.connections.send_replace(());
    }

    /// Has the agent's log copied, since it has something new.
    pub fn refresh_log(&self) {
        self.mirrored.send_if_modified(|wanted| !wanted.id.is_empty());
    }

    /// Takes the state from the agent's file, and gives it as a report.
    pub fn take_status(&mut self, status: String) -> Option<String> {
        let is_blocked = |status: &String| status.starts_with("state=blocked");
        if self.status.as_ref().is_some_and(is_blocked) && !is_blocked(&status) {
            self.request = None;
        }
        self.status = Some(status);
        self.report()
    }

    fn report(&self) -> Option<String> {
        let status = self.status.clone()?;
        Some(match self.request.as_ref().filter(|_| status.starts_with("state=blocked")) {
            Some(request) => format!("{status}:msg={}", STANDARD.encode(request)),
            None => status,
        })
    }

    fn waiter(&self, event: &HostEvent) -> Waiter {
        let pipe = format!("answer-{}-{}", event.kind, event.waiter);
        Waiter { letters: self.letters.clone(), pipe, answer: String::new() }
    }
}

/// Begins to listen to the agent that has the process id `pid` on the pane's host.
pub(super) fn begin(panes: &mut Panes, id: PaneId, cli: Cli, pid: u32) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let Some(at) = pane.place.host() else { return };
    let session = panes.session.clone();
    let peer = Peer { client: session.ssh(), host: at.host.clone(), asker: Asker::nobody() };

    let (mirrored, wanted) = watch::channel(Wanted::default());
    let folder = session.files.state.join("mirrors").join(format!("{id}-{}-{pid}", at.id()));
    let jobs = panes.jobs.clone();
    let found = move |conversation: String, log| {
        jobs.send(move |panes| {
            let tracker = panes.workbench.panes.get(&id).map(|pane| &pane.tracker);
            if is_listening(&panes.links, id, pid)
                && tracker.is_some_and(|it| it.conversation() == Some(&conversation))
                && let Ok(pane) = panes.workbench.pane_mut(id)
            {
                let log = Some(log);
                pane.tracker.report(Report::Conversation { pid: NO_PID, id: conversation, log });
            }
        })
    };
    tokio::spawn(Mirror { session, cli, peer: peer.clone(), folder }.follow(wanted, found));

    let (letters, unsent) = mpsc::unbounded_channel();
    let (connections, connected) = watch::channel(());
    // One at a time, so that a host cannot pile up work for the loop.
    let (news, mut heard) = mpsc::channel(1);
    let line = Line {
        peer,
        pane: at.id().into(),
        agent: pid,
        news,
        letters: unsent,
        connections: connected,
    };
    let jobs = panes.jobs.clone();
    let pass_on = async move {
        while let Some(news) = heard.recv().await {
            jobs.ask(move |panes| take_news(panes, id, pid, news)).await;
        }
    };
    link.relay = Some(Relay {
        pid,
        cli,
        reception: Reception::Behind,
        is_wrapped: true,
        status: None,
        request: None,
        letters,
        connections,
        mirrored,
        calls: HashMap::new(),
        _tasks: [Timer::start(line.run()), Timer::start(pass_on)],
    });
}

fn is_listening(links: &super::Links, id: PaneId, pid: u32) -> bool {
    links.get(id).and_then(|link| link.relay.as_ref()).is_some_and(|relay| relay.pid == pid)
}

fn take_news(panes: &mut Panes, id: PaneId, pid: u32, news: News) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let Some(relay) = link.relay.as_mut().filter(|relay| relay.pid == pid) else { return };
    let event = match news {
        News::Event(event) => event,
        News::Current => return relay.reception = Reception::Current,
        News::Lost(why) => {
            return relay.reception = why.map_or(Reception::Behind, Reception::Failed);
        }
    };
    match event.kind.as_str() {
        "started" => {
            let text = String::from_utf8_lossy(&event.body);
            let words: Vec<_> = text.split_terminator('\0').map(str::to_owned).collect();
            let [starter, home, moved_home, args @ ..] = &words[..] else { return };
            relay.is_wrapped = starter != "pane";
            relay.mirrored.send_if_modified(|wanted| {
                wanted.home.clone_from(home);
                false
            });
            pane.agent_home = Some(moved_home.clone()).filter(|home| !home.is_empty());
            // As on this machine, they leave out the options in the catalog's command.
            let launched = panes.session.catalog.get(pane.agent()).ok();
            let launched = launched.filter(|agent| pane.launch.is_agent(&agent.name));
            let configured = launched.and_then(|agent| agent.command.get(1..)).unwrap_or_default();
            pane.tracker.set_args(args.strip_prefix(configured).unwrap_or(args).into());
            panes.is_changed = true;
        }
        "hook" => {
            for report in pane::reports_from_host(relay.cli, &event.body, false) {
                take_report(panes, id, report, None);
            }
        }
        "approve" => {
            let mut waiter = Some(relay.waiter(&event));
            for report in pane::reports_from_host(relay.cli, &event.body, true) {
                take_report(panes, id, report, waiter.take());
            }
        }
        "tool" => {
            panes.events.extend(take_call(relay, id, &event).map(Event::Tool));
            panes.is_changed = true;
        }
        _ => {}
    }
}

fn take_report(panes: &mut Panes, id: PaneId, report: Report, waiter: Option<Waiter>) {
    let Some((link, pane)) = panes.links.pair(&mut panes.workbench, id) else { return };
    let Some(relay) = &mut link.relay else { return };
    match &report {
        Report::Asking { text, waits, .. } => {
            relay.request = Some(text.chars().take(NAMING_CHARS).collect());
            if let Some(status) = relay.report() {
                pane.tracker.status(&status);
            }
            let hook = waiter.filter(|_| *waits).and_then(stand_in_for_hook);
            return take_request(panes, id, NO_PID, text, hook);
        }
        Report::Conversation { id, .. } => {
            relay.mirrored.send_modify(|wanted| wanted.id.clone_from(id))
        }
        Report::Prompted { .. } | Report::Replied { .. } => relay.request = None,
        _ => {}
    }
    panes.take_report(id, report);
}

/// A connection like that of a hook on this machine, whose answer goes on to the host.
fn stand_in_for_hook(mut waiter: Waiter) -> Option<UnixStream> {
    let (hook, ours) = UnixStream::pair().ok()?;
    tokio::spawn(async move {
        let mut line = String::new();
        BufReader::new(ours).read_line(&mut line).await.ok();
        if let Ok(Response::Ok(Outcome::Allowed(is_allowed))) = serde_json::from_str(&line) {
            waiter.answer = pane::decision(is_allowed).to_string();
        }
        drop(waiter);
    });
    Some(hook)
}

fn take_call(relay: &mut Relay, pane: PaneId, event: &HostEvent) -> Option<ToolMessage> {
    let mut waiter = relay.waiter(event);
    let message: Value = serde_json::from_slice(&event.body).ok()?;
    if message["method"] == "notifications/cancelled" {
        relay.calls.remove(&message["params"]["requestId"].to_string());
    }
    let id = message.get("id").filter(|_| message["method"].is_string())?.to_string();
    relay.calls.retain(|_, Call(cancel)| !cancel.is_closed());
    if relay.calls.len() >= MAX_CALLS {
        return None;
    }
    let (answer, answered) = oneshot::channel::<Value>();
    let (cancel, cancelled) = oneshot::channel();
    relay.calls.insert(id, Call(cancel));
    tokio::spawn(async move {
        tokio::select! {
            answer = answered => waiter.answer = answer.map(|it| it.to_string()).unwrap_or_default(),
            _ = cancelled => {}
        }
        drop(waiter);
    });
    Some(ToolMessage { pane, message, is_repeat: event.is_repeat, answer })
}
