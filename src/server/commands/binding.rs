//! What a bound key does: it runs its commands, or goes to the program that it is kept for.

use std::path::Path;
use std::vec;

use anyhow::Result;

use super::{Caller, DONE, Reply, dispatch_for, look, reply};
use crate::clients::{ClientId, Submitted};
use crate::command::Command;
use crate::config::{Binding, ProgramName};
use crate::daemon::{OffLoop, attempt};
use crate::pty::process;
use crate::server::Server;
use crate::session::Session;
use crate::term::KeyEvent;

pub fn run_binding(server: &mut Server, id: ClientId, event: KeyEvent, binding: Binding) {
    let reply = attempt("carrying out a command", || run_or_pass(server, id, event, binding));
    reply::show(server, id, reply, Submitted::Key);
}

fn run_or_pass(
    server: &mut Server,
    id: ClientId,
    event: KeyEvent,
    binding: Binding,
) -> Result<Reply> {
    let commands = binding.commands()?.into_iter();
    let names = binding.pass_to;
    let caller = Caller::at_keyboard(server, id)?;
    let pane = server.workbench().panes.get(&caller.pane);
    let Some(pane) = pane.filter(|pane| !names.is_empty() && pane.copying.is_none()) else {
        return run_in_order(server, id, commands);
    };
    let pty = server.panes.links.ptys().find(|(id, _)| *id == pane.id);
    let Some(group) = pty.and_then(|(_, pty)| pty.foreground()) else {
        // A host tells only the name of the foreground job.
        return match pane.running().is_some_and(|job| is_among(&names, job)) {
            true => pass(server, id, &event),
            false => run_in_order(server, id, commands),
        };
    };
    // The job may be another program, such as git, that has started the editor.
    let is_running = move |_: &Path, _: &Session, _: &OffLoop| {
        Ok(process::all().iter().any(|it| it.group == group && is_among(&names, &it.name)))
    };
    look(
        server,
        &caller,
        "the list of processes".into(),
        is_running,
        move |server, _, is_running| {
            if is_running { pass(server, id, &event) } else { run_in_order(server, id, commands) }
        },
    )
}

fn is_among(names: &[ProgramName], program: &str) -> bool {
    names.iter().any(|name| name.matches(program))
}

fn pass(server: &mut Server, id: ClientId, event: &KeyEvent) -> Result<Reply> {
    if let Some(client) = server.clients.get_mut(id) {
        let intent = client.key_to_pane(event, &mut server.panes, &server.session.config);
        server.follow(id, intent);
    }
    DONE
}

/// Each acts on what the one before it has left, and one that fails is the last.
fn run_in_order(
    server: &mut Server,
    id: ClientId,
    mut commands: vec::IntoIter<Command>,
) -> Result<Reply> {
    let Some(command) = commands.next() else { return DONE };
    let reply = dispatch_for(server, Caller::at_keyboard(server, id)?, command)?;
    if commands.as_slice().is_empty() {
        return Ok(reply);
    }
    reply.then(server, move |server, _| run_in_order(server, id, commands))
}
