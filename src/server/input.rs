//! Attached terminals come and go here, and their input becomes commands.

use std::os::fd::OwnedFd;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use rustix::termios;
use tokio::sync::oneshot;

use super::{Server, commands, upgrade, world};
use crate::clients::{Client, ClientId, Intent, Submitted};
use crate::command;
use crate::protocol::{Attach, Departure, PaneId};
use crate::term::{CopyOutcome, Input, MAX_PASTE, MouseEvent, MouseKind, inert};
use crate::ui::Step;
use crate::ui::views::{View, World};

impl Server {
    pub(super) fn attach(
        &mut self,
        attach: Attach,
        pid: u32,
        terminal: Option<OwnedFd>,
        departure: oneshot::Sender<Departure>,
    ) -> Result<ClientId> {
        let terminal = terminal.filter(|fd| termios::isatty(fd));
        let terminal = terminal.context("no terminal came with the request")?;
        let own = rustix::fs::fstat(&terminal)?.st_rdev;
        let is_own =
            |path: &std::path::Path| rustix::fs::stat(path).is_ok_and(|it| it.st_rdev == own);
        ensure!(
            !self.panes.links.ptys().any(|(_, pty)| is_own(pty.path())),
            "this is a pane of session {}, which cannot show itself; `superterm -s NAME` opens another",
            self.session.name()
        );
        let then = attach.then.clone();
        let tab = self.workbench().current_tab;
        let client = self.clients.attach(attach, pid, terminal, departure, tab)?;
        client.await_colors(&self.session.config);
        let id = client.id;
        self.clients.welcome(id, &self.session);
        self.follow_login();
        upgrade::welcome_back(&mut self.upgrades, &mut self.clients, id);
        if let Some(line) = then {
            commands::run_for_keys(self, id, command::parse(&line), Submitted::Key);
        }
        Ok(id)
    }

    /// Takes a client out of the session, with its terminal still to be let go.
    pub(super) fn detach(&mut self, id: ClientId) -> Option<Client> {
        let client = self.clients.remove(id)?;
        // The login that is leaving takes its SSH agent with it.
        self.follow_login();
        Some(client)
    }

    pub(super) fn release(&mut self, id: ClientId, departure: Departure) {
        if let Some(client) = self.detach(id) {
            client.release(departure);
        }
    }

    /// Takes on the display and the SSH agent of the client last typed in.
    fn follow_login(&mut self) {
        if let Some(env) = self.clients.active().map(|client| client.env.clone()) {
            self.change_session(|session| session.env.refresh(&env));
            // Panes that reconnect by themselves use it from now on.
            self.session.ssh();
        }
    }

    pub(super) fn focus_of(&self, id: ClientId) -> Option<PaneId> {
        self.clients.get(id)?.focus(self.workbench())
    }

    /// Says whether anything happened.
    pub(super) fn poll_client(
        &mut self,
        id: ClientId,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> bool {
        let Some(client) = self.clients.get_mut(id) else { return false };
        let flushed = client.device.poll_flush(cx);
        match client.device.poll_read(cx, buffer) {
            Poll::Pending => return flushed,
            Poll::Ready(0) => self.release(id, Departure::Detached),
            Poll::Ready(length) => {
                let inputs = client.decoder.push(&buffer[..length]);
                self.take_inputs(id, inputs);
            }
        }
        true
    }

    pub(super) fn take_inputs(&mut self, id: ClientId, inputs: Vec<Input>) {
        for input in inputs {
            let Some(client) = self.clients.get_mut(id) else { return };
            if let Some(input) = client.admit(input, &self.session.config) {
                self.take_input(id, input);
            }
        }
        let escape_time = Duration::from_millis(self.session.config.escape_ms.into());
        if let Some(client) = self.clients.get_mut(id) {
            let patience = client.decoder.patience(escape_time);
            client.decode_by = patience.map(|patience| Instant::now() + patience);
        }
    }

    fn take_input(&mut self, id: ClientId, input: Input) -> Option<()> {
        let is_deliberate = match &input {
            Input::Key(event) => !event.is_release(),
            Input::Mouse(MouseEvent { kind, .. }) => {
                !matches!(kind, MouseKind::Move | MouseKind::Drag(_) | MouseKind::Release(_))
            }
            Input::Paste(_) => true,
            Input::PasteTooLarge | Input::Focus(_) | Input::Reply(_) => false,
        };
        if is_deliberate {
            self.clients.activate(id);
        }
        // Each input acts on the layout that the one before it left.
        self.settle_if_changed();
        let client = self.clients.get_mut(id)?;
        match input {
            Input::Key(event) if event.is_release() => client.release_key(&event, &mut self.panes),
            Input::Key(event) => {
                let intent = client.press_key(&event, &mut self.panes, &self.session.config);
                self.follow(id, intent);
            }
            Input::Mouse(event) => self.take_mouse(id, event)?,
            Input::Paste(bytes) => self.follow(id, Intent::Paste(bytes)),
            Input::PasteTooLarge => {
                client.complain(format!("a paste has at most {} MiB", MAX_PASTE >> 20))
            }
            Input::Focus(in_front) => self.clients.touch(id)?.in_front = in_front,
            Input::Reply(reply) => self.clients.touch(id)?.take_reply(reply),
        }
        Some(())
    }

    fn take_mouse(&mut self, id: ClientId, event: MouseEvent) -> Option<()> {
        if let Some(pane) = self.clients.get(id)?.pane_to_focus(&event, &self.panes) {
            self.panes.workbench_mut().tab_of_mut(pane).ok()?.set_focus(pane);
            self.clients.respond(id);
            // Its program hears of the focus before the click.
            self.settle();
        }
        let copied = self.clients.clipboard.text();
        let intent =
            self.clients.get_mut(id)?.take_mouse(event, &mut self.panes, copied.as_deref());
        self.follow(id, intent);
        Some(())
    }

    pub(super) fn follow(&mut self, id: ClientId, intent: Intent) {
        if matches!(intent, Intent::Nothing) {
            return;
        }
        let Some(client) = self.clients.respond(id) else { return };
        match intent {
            Intent::Nothing | Intent::Respond => {}
            Intent::Run(command) => commands::run_for_keys(self, id, command, Submitted::Key),
            Intent::Bound(event, binding) => commands::run_binding(self, id, event, binding),
            Intent::Step(step) => self.take_step(id, step),
            Intent::ViewKey(_, event) if event.is_modifier() => {}
            Intent::ViewKey(pane, event) => {
                self.give_to_view(id, pane, |view, world| view.key(&event, world))
            }
            Intent::ViewMouse(pane, event) => {
                self.give_to_view(id, pane, |view, world| view.mouse(&event, world))
            }
            Intent::Paste(bytes) if let Some(overlay) = &mut client.overlay => {
                let step = overlay.paste(&String::from_utf8_lossy(&bytes));
                self.take_step(id, step);
            }
            Intent::Paste(bytes) => {
                if let Some(view) = client.paste(&bytes, &mut self.panes) {
                    self.paste_into_view(id, view, &String::from_utf8_lossy(&bytes));
                }
            }
            Intent::Copy(text) => self.copy(&text, Some(id)),
            Intent::CopyMode(pane, outcome) => self.follow_copy_mode(id, pane, outcome),
            Intent::Reconnect(pane) => {
                let asker = commands::asker_for(self, Some(id), pane);
                self.panes.retry_remote(pane, asker);
            }
            Intent::ClickBars { at, is_on_tabs } => {
                let (stage, clients) = self.stage();
                let Some(client) = clients.get_mut(id) else { return };
                if let Some(command) = client.command_at(at, &stage) {
                    commands::run_for_keys(self, id, Ok(command), Submitted::Key);
                } else if let Some(tab) = client.tab_at(at.x, &stage).filter(|_| is_on_tabs) {
                    client.show_tab(tab);
                }
            }
        }
    }

    pub(super) fn follow_copy_mode(&mut self, client: ClientId, id: PaneId, outcome: CopyOutcome) {
        let Ok(pane) = self.panes.workbench_mut().pane_mut(id) else { return };
        match outcome {
            CopyOutcome::Stay => {}
            CopyOutcome::Exit => pane.copying = None,
            CopyOutcome::Copy(text) => {
                pane.copying = None;
                self.copy(&text, Some(client));
            }
            CopyOutcome::Slow(key) => self.jobs.look(
                |_| key.run(),
                move |server, result| {
                    if let Ok(pane) = server.panes.workbench_mut().pane_mut(id)
                        && let Some(copying) = &mut pane.copying
                    {
                        let outcome = copying.mode.finish(result, &pane.terminal);
                        server.follow_copy_mode(client, id, outcome);
                        server.clients.respond(client);
                    }
                },
            ),
        }
    }

    pub(super) fn take_step(&mut self, id: ClientId, step: Step) {
        let Some(client) = self.clients.get_mut(id) else { return };
        match step {
            Step::Stay => {}
            Step::Close => client.overlay = None,
            Step::Refuse(reason) => client.complain(reason),
            Step::Run(command) => {
                client.overlay = None;
                commands::run_for_keys(self, id, Ok(command), Submitted::Key);
            }
            Step::Apply(command) => commands::run_for_keys(self, id, Ok(command), Submitted::Key),
            Step::Submit(command) => {
                let form =
                    client.overlay.take().map(Box::new).map_or(Submitted::Key, Submitted::Form);
                commands::run_for_keys(self, id, Ok(command), form);
            }
            Step::Open(overlay) => client.overlay = Some(overlay),
        }
    }

    fn give_to_view(
        &mut self,
        client: ClientId,
        id: PaneId,
        input: impl FnOnce(&mut dyn View, &World) -> Step,
    ) {
        let Some(view) = self.views.open.get_mut(&id) else { return };
        match input(view.as_mut(), &world!(self)) {
            Step::Close => self.panes.close(id),
            Step::Submit(command) => {
                commands::run_for_keys(self, client, Ok(command), Submitted::View(id))
            }
            step => self.take_step(client, step),
        }
        self.keep_draft_of(id);
    }

    pub(super) fn keep_draft_of(&mut self, id: PaneId) {
        if let Some((subject, view)) = self.workbench().views.get(&id).zip(self.views.open.get(&id))
        {
            self.keep_draft(subject.clone(), view.draft());
        }
    }

    pub(super) fn paste_into_view(&mut self, client: ClientId, id: PaneId, text: &str) {
        self.give_to_view(client, id, |view, _| {
            view.paste(text);
            Step::Stay
        })
    }

    /// Copies text for the user. Pasted into a terminal, an escape in it could end the paste and
    /// type the rest, so none is left.
    pub(super) fn copy(&mut self, text: &str, by: Option<ClientId>) {
        let text = inert::text(text);
        let focus = by.and_then(|id| self.focus_of(id));
        if let Some(pane) = focus.and_then(|id| self.panes.workbench_mut().panes.get_mut(&id)) {
            pane.copied = Some(text.clone());
        }
        self.clients.copy(text, by, &self.session.config);
    }
}
