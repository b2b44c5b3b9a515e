//! Panes whose programs run on other machines.

use std::os::unix::process::ExitStatusExt;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;

use super::link::Link;
use super::source::Source;
use super::{Panes, relay};
use crate::agent::pane::remote;
use crate::protocol::PaneId;
use crate::session::Session;
use crate::ssh::pane::{Attachment, Event, Facts, Order, Program as RemoteProgram, RemotePane};
use crate::ssh::{Asker, Cause, Failure, script};
use crate::term::inert;
use crate::workbench::{Launch, Pane, Program};

/// Tells a script whether the pane that it opened has connected.
pub type Opener = oneshot::Sender<Result<()>>;

impl Panes {
    /// Attaches to the pane's program, and starts it first if it never was.
    pub fn connect(&mut self, id: PaneId, asker: Asker, opener: Option<Opener>) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        let Some(at) = pane.place.host().cloned() else { return };
        let program = match program_of(pane, &at, &self.session) {
            Ok(program) => program,
            Err(error) => return self.refuse_start(id, opener, &format!("{error:#}")),
        };
        pane.terminal.expect_marks(Some(at.secret()));
        pane.tracker.reset();
        pane.program = Program::Disconnected("connecting".into());
        pane.seen = None;
        let stands_in = pane.launch.is_shell() && pane.resume.is_some() && !at.started;
        let attachment =
            Attachment::new(self.session.ssh(), at, program, pane.terminal.size(), asker);
        self.links
            .all
            .insert(id, Link { opener, stands_in, ..Link::new(Source::Remote(attachment)) });
        self.links.send_colors(id, &self.outer.host);
        self.is_changed = true;
    }

    /// A disconnected pane tries at once; one whose program has ended starts it anew.
    pub fn retry_remote(&mut self, id: PaneId, asker: Asker) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        let Some(at) = pane.place.host_mut() else { return };
        if self.links.has(id) {
            let host = at.host.clone();
            pane.program = Program::Disconnected("connecting".into());
            // For today's settings and SSH agent.
            self.session.ssh();
            self.links.order_remote(id, Order::Reconnect(asker));
            for pane in self.workbench.panes.values().filter(|pane| pane.host() == Some(&host)) {
                self.links.order_remote(pane.id, Order::Hurry);
            }
            self.is_changed = true;
        } else {
            at.renew();
            self.connect(id, asker, None);
        }
    }

    pub(super) fn take_remote_event(&mut self, id: PaneId, event: Event) {
        match event {
            Event::Output(bytes) => self.feed_all(id, &bytes),
            Event::Notice(text) => self.take_notice(id, &text),
            Event::LoggedIn { has_remote_command } => self.take_login(id, has_remote_command),
            Event::Connected => self.take_connection(id),
            Event::Facts(facts) => self.take_facts(id, facts),
            Event::Exited(status) => {
                self.answer_opener(id);
                // As a shell reports it, so a death by a signal is a status above 128.
                self.program_exited(id, ExitStatusExt::from_raw(i32::from(status) << 8));
            }
            Event::Lost { failure, retrying } => self.take_loss(id, &failure, retrying),
        }
    }

    /// It stays on the screen until tmux's copy replaces that.
    fn take_notice(&mut self, id: PaneId, text: &str) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        pane.program = Program::Disconnected("logging in".into());
        let lines = inert::text(text).replace('\n', "\r\n");
        // The lost link may have cut a sequence short, and the cursor may be above the last text.
        let row = pane.terminal.screen_text().trim_end().lines().count().max(1);
        self.feed_all(id, format!("\x18\x1b[m\x1b[r\x1b[{row}H\r\n{lines}\r\n").as_bytes());
        self.is_changed = true;
    }

    fn take_login(&mut self, id: PaneId, has_remote_command: bool) {
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        pane.on_host.skips_remote_command = has_remote_command && !is_login_shell(pane);
    }

    fn take_connection(&mut self, id: PaneId) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        let Some(at) = pane.place.host_mut() else { return };
        at.started = true;
        let host = at.host.clone();
        pane.shell.restart();
        // The program is told of the focus again, since what it was told may have been lost.
        link.focused = false;
        link.relay.iter_mut().for_each(|relay| relay.reconnect());
        self.is_changed = true;
        // One login serves all of the host's panes.
        let waits = |pane: &&Pane| pane.is_disconnected() && pane.host() == Some(&host);
        for pane in self.workbench.panes.values().filter(waits) {
            self.links.order_remote(pane.id, Order::Reconnect(Asker::nobody()));
        }
    }

    fn take_facts(&mut self, id: PaneId, facts: Facts) {
        self.take_agent(id, &facts);
        let Ok(pane) = self.workbench.pane_mut(id) else { return };
        let job = facts.job.filter(|_| pane.launch.is_shell());
        if facts.directory.starts_with('/') {
            pane.place.move_to(facts.directory.into());
        }
        self.is_changed |= pane.on_host.ports != facts.ports;
        pane.on_host.ports = facts.ports;
        pane.program = Program::Running { pid: facts.pid, job };
        self.note_state(id);
        self.answer_waits();
        self.answer_opener(id);
    }

    /// Notes which agent runs in the pane, and listens to it.
    fn take_agent(&mut self, id: PaneId, facts: &Facts) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        let is_shell = pane.launch.is_shell();
        let has_left = link.relay.take_if(|relay| Some(relay.pid) != facts.agent_pid).is_some();
        let was_busy = pane.job().is_some() || pane.is_disconnected();
        let is_at_prompt = is_shell && was_busy && facts.job.is_none();
        if has_left || (facts.agent.is_none() && (pane.tracker.agent().is_some() || is_at_prompt)) {
            pane.tracker.ended();
        }
        link.stands_in |= is_shell && facts.agent_pid == Some(facts.pid);
        // A shell's pane has a saved conversation only for as long as that agent runs.
        let is_other = pane.resume.as_ref().map(|known| &known.agent) != facts.agent.as_ref();
        if is_shell && !link.stands_in && (has_left || is_other) {
            pane.resume = None;
        }

        let Some((agent, pid)) = facts.agent.as_ref().zip(facts.agent_pid) else { return };
        pane.tracker.recognize(agent);
        let cli = self.session.catalog.get(agent).ok().and_then(|agent| agent.wiring.cli());
        if let Some(cli) = cli.filter(|_| link.relay.is_none()) {
            relay::begin(self, id, cli, pid);
        }
        if let Some((file, outcome)) = &facts.agent_file
            && let Some(status) = remote::status(&self.session.catalog, agent, file, outcome)
            && let Some((link, pane)) = self.links.pair(&mut self.workbench, id)
            && let Some(report) = link.relay.as_mut().and_then(|relay| relay.take_status(status))
        {
            pane.tracker.status(&report);
        }
    }

    fn take_loss(&mut self, id: PaneId, failure: &Failure, retrying: bool) {
        let Some((link, pane)) = self.links.pair(&mut self.workbench, id) else { return };
        let Some(at) = pane.place.host() else { return };
        let why = format!("{}: {failure}", at.host);
        if !at.started || link.opener.is_some() {
            return self.give_up_start(id, &why);
        }
        // The host has restarted, and an agent comes back as it would after a restart here.
        if failure.cause == Cause::Gone
            && let Some(known) = pane.conversation().filter(|known| !known.id.is_empty())
        {
            if pane.tracker.is_in_turn() {
                pane.interrupt();
            }
            pane.resume = Some(known);
            self.links.all.remove(&id);
            return self.retry_remote(id, Asker::nobody());
        }
        if matches!(failure.cause, Cause::Gone | Cause::Adopted) {
            // Two agents in one conversation would both write its log.
            pane.resume = None;
            pane.tracker.reset();
            self.links.all.remove(&id);
            return self.show_exit(id, "gone", &failure.detail);
        }
        let detail = match failure.cause {
            Cause::Authentication => "needs login",
            _ if retrying => "reconnecting",
            cause => cause.name(),
        };
        pane.program = Program::Disconnected(detail.into());
        pane.terminal.end_frame();
        self.is_changed = true;
        self.answer_waits();
        if !retrying {
            self.session.report(anyhow!(why));
        }
    }

    /// The panes whose programs may be starting just now, here or on a host.
    pub fn starting(&self) -> Vec<PaneId> {
        let is_starting = |(id, link): &(&PaneId, &Link)| {
            let at = self.workbench.panes.get(id).and_then(|pane| pane.place.host());
            matches!(link.source, Source::Starting(_))
                || link.opener.is_some()
                || at.is_some_and(|at| !at.started)
        };
        self.links.all.iter().filter(is_starting).map(|(id, _)| *id).collect()
    }

    pub fn give_up_start(&mut self, id: PaneId, why: &str) {
        let opener = self.links.all.remove(&id).and_then(|link| link.opener);
        self.refuse_start(id, opener, why);
    }

    /// A script gets the error and leaves no pane behind.
    fn refuse_start(&mut self, id: PaneId, opener: Option<Opener>, why: &str) {
        match opener {
            Some(opener) => {
                opener.send(Err(anyhow!("{why}"))).ok();
                self.close(id);
            }
            None => self.show_exit(id, "cannot start", why),
        }
    }

    fn answer_opener(&mut self, id: PaneId) {
        if let Some(opener) = self.links.get_mut(id).and_then(|link| link.opener.take()) {
            opener.send(Ok(())).ok();
        }
    }

    /// The next close of this pane leaves its program running, if that is on a host.
    pub fn let_go(&mut self, id: PaneId) {
        if let Some(link) = self.links.get_mut(id).filter(|link| link.source.is_remote()) {
            link.refuse_opener(id);
            self.links.all.remove(&id);
        }
    }

    pub(super) fn end_remote(&mut self, id: PaneId) {
        let pane = self.workbench.panes.get(&id);
        let Some(at) = pane.and_then(|pane| pane.place.host()).cloned() else { return };
        let session = self.session.clone();
        let client = session.ssh();
        let ending = self.links.count_ending();
        tokio::spawn(async move {
            if let Some(Failure { detail, .. }) = at.end(&client).await.err().filter(|_| at.started)
            {
                session.report(anyhow!("pane {id} was left running on {}: {detail}", at.host));
            }
            drop(ending);
        });
    }
}

fn is_login_shell(pane: &Pane) -> bool {
    pane.launch.is_shell() && matches!(pane.launch, Launch::Agent { .. })
}

fn program_of(pane: &Pane, at: &RemotePane, session: &Session) -> Result<RemoteProgram> {
    let catalog = &session.catalog;
    let program = match &pane.launch {
        launch if let Some(known) = pane.resume.as_ref().filter(|_| !at.started) => {
            let mut agent = catalog.get(&known.agent)?.clone();
            // One that was typed never had the catalog's command.
            if !launch.is_agent(&agent.name) {
                agent.command = vec![agent.name.clone()];
            }
            remote::resumption(&agent, &known.args, &known.id, known.home.as_deref())
        }
        Launch::Command(argv) => format!("exec {}\n", script::join(argv)),
        // An adopted agent need not be in this machine's catalog.
        Launch::Agent { name, .. } if at.started && catalog.get(name).is_err() => String::new(),
        Launch::Agent { name, args } => remote::program(catalog.get(name)?, args),
    };
    Ok(RemoteProgram {
        directory: pane.place.text().into(),
        is_shell: pane.resume.is_none() && is_login_shell(pane),
        files: remote::files(catalog, program, &at.secret(), session.config.mcp_in_panes),
        about: serde_json::to_string(&pane.launch)?,
        history_lines: session.config.history_lines,
    })
}
