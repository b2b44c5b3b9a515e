//! The `popup` command.

use std::path::PathBuf;

use anyhow::Result;

use super::{Caller, DONE, Reply, look};
use crate::command::OpenPopup;
use crate::panes::{Opening, open_popup};
use crate::protocol::Outcome;
use crate::server::Server;

pub fn run(server: &mut Server, caller: &Caller, wanted: OpenPopup) -> Result<Reply> {
    let directory = caller.directory(server, wanted.cwd.as_deref());
    let typed = directory.path();
    look(
        server,
        caller,
        directory.path(),
        move |_, _, off_loop| directory.find(off_loop),
        move |server, caller, found| open(server, caller, &wanted, found, typed),
    )
}

/// A script waits for the program's exit status, and the popup closes if it stops waiting.
fn open(
    server: &mut Server,
    caller: &Caller,
    wanted: &OpenPopup,
    directory: PathBuf,
    typed: PathBuf,
) -> Result<Reply> {
    let tab = caller.terminal(server)?.tab;
    let opening =
        Opening { may_move: false, environment: caller.environment(server), typed: Some(typed) };
    let (id, status) = open_popup(&mut server.panes, tab, wanted, directory, opening)?;
    if caller.is_keys() {
        return DONE;
    }
    let ended =
        async { Ok(Outcome::Ran { text: String::new(), status: status.await, current: None }) };
    Ok(Reply::later(ended).unless_abandoned(&server.jobs, move |server| server.panes.close(id)))
}
