//! Carries out a line of tmux's commands, one after another.
//!
//! Whatever not everybody may do is done by one of our own commands, which is held to its rule as if
//! the caller had given it. Only reading and arranging, which are open to all, touch the state here.

mod asking;
mod buffers;
mod facts;
mod opening;
mod options;
mod panes;
mod sessions;
mod target;
mod team;
mod typing;
mod windows;

use anyhow::{Result, bail};

use super::{Caller, Reply, as_caller};
use crate::command::tmux::{Invocation, Origin, Step, Tmux, support};
use crate::command::{Access, Command};
use crate::protocol::{Outcome, PaneId};
use crate::server::Server;

/// A line that is being carried out.
struct Line {
    caller: Caller,
    is_bare: bool,
    origin: Origin,
    /// What is left to do, the next last.
    ahead: Vec<Action>,
    /// What the present action has added, in order. It comes before the rest.
    planned: Vec<Action>,
    /// Of the latest action that had one.
    outcome: Outcome,
    printed: String,
    status: u8,
    /// The pane that a command has made the current one.
    moved_to: Option<PaneId>,
}

enum Action {
    Step(Box<Step>),
    /// One of our commands, with its current pane.
    Own(PaneId, Box<Command>),
    Then(Then<()>),
    Wait(Then<Reply>),
}

type Then<T> = Box<dyn FnOnce(&mut Server, &mut Line) -> Result<T> + Send>;

pub fn run(server: &mut Server, caller: &Caller, tmux: Tmux) -> Result<Reply> {
    let mut line = Line {
        caller: caller.clone(),
        is_bare: tmux.is_bare,
        origin: tmux.origin,
        ahead: Vec::new(),
        planned: Vec::new(),
        outcome: Outcome::Done,
        printed: String::new(),
        status: 0,
        moved_to: None,
    };
    line.include(&tmux)?;
    advance(server, line)
}

fn advance(server: &mut Server, mut line: Line) -> Result<Reply> {
    let reply = loop {
        line.ahead.extend(line.planned.drain(..).rev());
        let Some(action) = line.ahead.pop() else {
            let Line { printed: text, status, moved_to: current, .. } = line;
            return Ok(Outcome::Ran { text, status, current }.into());
        };
        if let Action::Step(_) = action {
            line.caller = line.caller.moved_on(server);
        }
        match action {
            Action::Step(step) => match *step {
                Step::Tmux(invocation) => carry_out(server, &mut line, invocation)?,
                Step::Own(Command::Tmux(inner)) => line.include(&inner)?,
                Step::Own(command) => line.run(line.caller.pane, command),
            },
            Action::Then(next) => next(server, &mut line)?,
            Action::Wait(next) => break next(server, &mut line)?,
            Action::Own(pane, command) => {
                line.ensure_allowed_here(command.access())?;
                break as_caller(server, &line.caller.aimed_at(pane, server), *command)?;
            }
        }
    };
    // The last command may end the session, and nothing could follow that.
    let is_last = line.ahead.is_empty() && line.planned.is_empty();
    if is_last && line.printed.is_empty() && line.moved_to.is_none() {
        return Ok(reply);
    }
    reply.then(server, move |server, outcome| {
        if let Outcome::Ran { text, status, .. } = &outcome {
            line.printed += text;
            line.status = *status;
        }
        advance(server, Line { outcome, ..line })
    })
}

fn carry_out(server: &mut Server, line: &mut Line, it: Invocation) -> Result<()> {
    support::check(&it)?;
    let function = match it.name {
        "split-window" => opening::split,
        "new-window" => opening::new_window,
        "new-session" if line.origin.has_started => opening::furnish_session,
        "respawn-pane" => opening::respawn,
        "display-popup" => opening::popup,
        "run-shell" => opening::run_shell,
        "if-shell" => opening::if_shell,
        "pipe-pane" => opening::pipe,
        "select-pane" | "last-pane" => panes::select,
        "resize-pane" => panes::resize,
        "swap-pane" => panes::swap,
        "join-pane" | "move-pane" => panes::join,
        "break-pane" => panes::break_out,
        "kill-pane" => panes::kill,
        "clear-history" => panes::clear,
        "capture-pane" => panes::capture,
        "send-keys" | "send-prefix" => typing::send,
        "copy-mode" => typing::copy_mode,
        "select-window" | "next-window" | "previous-window" | "last-window" => windows::select,
        "rename-window" => windows::rename,
        "move-window" => windows::shift,
        "swap-window" => windows::swap,
        "kill-window" => windows::kill,
        "rotate-window" => windows::rotate,
        "select-layout" | "next-layout" => windows::arrange,
        "display-message" => facts::display,
        "list-panes" | "list-windows" | "list-sessions" | "list-clients" => facts::list,
        "set-option" | "set-window-option" => options::set,
        "show-options" | "show-window-options" => options::show,
        "set-environment" => options::set_variable,
        "show-environment" => options::show_variables,
        "set-buffer" => buffers::set,
        "paste-buffer" => buffers::paste,
        "show-buffer" => buffers::show,
        "delete-buffer" => buffers::delete,
        "list-buffers" if !line.caller.is_keys() => buffers::list,
        "confirm-before" => asking::confirm,
        "command-prompt" if !(it.words.is_empty() && it.flags.is_empty()) => asking::prompt,
        _ => sessions::run,
    };
    function(server, line, &it)
}

impl Line {
    fn include(&mut self, tmux: &Tmux) -> Result<()> {
        self.planned.extend(tmux.steps()?.into_iter().map(Box::new).map(Action::Step));
        Ok(())
    }

    fn run(&mut self, pane: PaneId, command: impl Into<Command>) {
        self.planned.push(Action::Own(pane, Box::new(command.into())));
    }

    /// Goes on with `next` once all that is planned so far has been done.
    fn then(&mut self, next: impl FnOnce(&mut Server, &mut Self) -> Result<()> + Send + 'static) {
        self.planned.push(Action::Then(Box::new(next)));
    }

    /// The same for something that takes time.
    fn wait(
        &mut self,
        next: impl FnOnce(&mut Server, &mut Self) -> Result<Reply> + Send + 'static,
    ) {
        self.planned.push(Action::Wait(Box::new(next)));
    }

    /// An agent of another session may do only what is open to all.
    fn ensure_allowed_here(&self, access: Access) -> Result<()> {
        match (self.origin.agent_elsewhere, access) {
            (None, _) | (_, Access::Anyone) => Ok(()),
            (Some(pane), Access::Unconfined(_)) => bail!(Access::Bounded.refusal(pane)),
            (Some(pane), _) => bail!(access.refusal(pane)),
        }
    }

    /// The pane of this session whose agent is calling.
    fn agent(&self) -> Option<PaneId> {
        self.caller.inside.filter(|_| self.caller.is_agent)
    }

    /// The same in any session.
    fn any_agent(&self) -> Option<PaneId> {
        self.agent().or(self.origin.agent_elsewhere)
    }

    /// For what has no command of ours, and is closed to agents.
    fn ensure_person(&self, deed: &'static str) -> Result<()> {
        match self.any_agent() {
            Some(pane) => bail!(Access::Person(deed).refusal(pane)),
            None => Ok(()),
        }
    }

    /// Fails if `-c` names any terminal but the one last typed in, which is the one that we act on.
    fn ensure_client(&self, server: &Server, it: &Invocation) -> Result<()> {
        let active = server.clients.active().map(facts::client_name);
        match it.value('c') {
            Some(name) if Some(name) != active.as_deref() => {
                bail!("{} -c takes only the client that was last typed in", it.name)
            }
            _ => Ok(()),
        }
    }
}
