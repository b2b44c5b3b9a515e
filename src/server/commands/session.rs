//! The `session` commands, and whatever else looks at other sessions.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::reply::START_TIME;
use super::{Caller, DONE, NO_SESSION, Reply, after, look, on_thread, project};
use crate::agent::catalog;
use crate::clients::{ClientId, Submitted};
use crate::command::{self, SessionCommand};
use crate::daemon::OffLoop;
use crate::daemon::sessions::{self, Running};
use crate::protocol::upgrade::Order;
use crate::protocol::{About, Argument, Departure, Outcome, Welcome};
use crate::server::{Server, upgrade};
use crate::session::Session;
use crate::ui::{Overlay, menus};

pub fn run(server: &mut Server, caller: &Caller, command: SessionCommand) -> Result<Reply> {
    match command {
        SessionCommand::Start => {
            let started = server.panes.links.starts_ended(|since| Some(since + START_TIME));
            let name = format!("{}\n", server.session.title);
            return Ok(Reply::later(async {
                started.await;
                Ok(Outcome::Text(name))
            }));
        }
        SessionCommand::List { .. } => bail!(NO_SESSION),
        SessionCommand::Kill { name, force } => {
            return kill(server, caller, name, force || !caller.is_keys());
        }
        SessionCommand::KillAll { force: false } if caller.is_keys() => {
            let question = "End every session, and everything in them?".into();
            let command = SessionCommand::KillAll { force: true }.into();
            caller.open(server, Overlay::Confirm { question, command })?
        }
        SessionCommand::KillAll { .. } => return kill_all(server, caller),
        SessionCommand::Rename { name: Some(name) } => return rename(server, caller, name),
        SessionCommand::Rename { name: None } => {
            let submit =
                |name: &str| Ok(SessionCommand::Rename { name: Some(name.trim().into()) }.into());
            caller.open(
                server,
                Overlay::prompt("Name the session".into(), &server.session.title.clone(), submit),
            )?
        }
        SessionCommand::Upgrade { cancel: true, .. } => {
            ensure!(upgrade::cancel(server), "no upgrade is waiting")
        }
        SessionCommand::Upgrade { interrupt, wait, .. } => {
            return upgrade_by_keys(server, caller, interrupt, wait);
        }
        SessionCommand::Attach { detach_others: true, .. } => {
            bail!("--detach-others is for a shell; here, use `session detach --others`")
        }
        SessionCommand::Switch { name: Some(path) }
            if command::is_path(&path) && server.session.paths.session(&path).is_err() =>
        {
            return project::open(server, caller, Path::new(&path));
        }
        SessionCommand::Switch { name: Some(name) }
        | SessionCommand::Attach { name: Some(name), .. } => {
            server.session.paths.session(&name)?;
            let id = caller.terminal(server)?.id;
            switch(server, id, name, None);
        }
        SessionCommand::Switch { name: None } | SessionCommand::Attach { name: None, .. } => {
            return project::choose(server, caller);
        }
        SessionCommand::Next | SessionCommand::Previous => {
            return with_others(server, caller, move |server, _, id, others| {
                let other =
                    if command == SessionCommand::Next { others.first() } else { others.last() };
                switch(server, id, other.context("there is no other session")?.name.clone(), None);
                Ok(())
            });
        }
        SessionCommand::Last => {
            let previous = caller.terminal(server)?.previous_session.clone();
            let previous =
                previous.and_then(|name| Some(server.session.paths.session(&name).ok()?.title()));
            return with_others(server, caller, move |server, _, id, others| {
                let other = others.into_iter().find(|other| Some(&other.name) == previous.as_ref());
                switch(
                    server,
                    id,
                    other.context("no other running session has been shown")?.name,
                    None,
                );
                Ok(())
            });
        }
        SessionCommand::Detach { others: false, all: false } => {
            let id = caller.terminal(server)?.id;
            server.release(id, Departure::Detached);
        }
        SessionCommand::Detach { all, .. } => {
            let mut leaving = server.clients.ids();
            leaving.retain(|id| all || Some(*id) != caller.client);
            leaving.iter().for_each(|id| server.release(*id, Departure::Detached));
            if let Ok(client) = caller.terminal(server) {
                client.tell(format!("Other terminals detached: {}", leaving.len()));
            }
        }
        SessionCommand::Suspend => {
            let id = caller.terminal(server)?.id;
            server.release(id, Departure::Suspended);
        }
        SessionCommand::Redraw => caller.terminal(server)?.resize(),
    }
    DONE
}

fn kill(
    server: &mut Server,
    caller: &Caller,
    name: Option<String>,
    is_confirmed: bool,
) -> Result<Reply> {
    let name = name.unwrap_or_else(|| server.session.title.clone());
    let files = server.session.paths.session(&name)?;
    let is_own = files.name == server.session.name();
    if !is_confirmed {
        let warning = server.superagent.warning().filter(|_| is_own);
        let warning = warning.map(|warning| format!("\n{warning}")).unwrap_or_default();
        let question = format!("End session {name} and everything in it?{warning}");
        let command = SessionCommand::Kill { name: Some(name), force: true }.into();
        return caller.open(server, Overlay::Confirm { question, command }).and(DONE);
    }
    if is_own {
        server.over = Some(Departure::Ended);
        return DONE;
    }
    on_thread(server, caller, move |_, _| sessions::end(&files))
}

fn kill_all(server: &Server, caller: &Caller) -> Result<Reply> {
    let end_others = |own: &Session, _: &OffLoop| {
        let mut others = own.paths.sessions()?;
        others.retain(|other| other.name != own.name());
        sessions::end_running(&others)
    };
    after(server, caller, end_others, |server, _, ended| {
        ended?;
        server.over = Some(Departure::Ended);
        DONE
    })
}

fn rename(server: &Server, caller: &Caller, title: String) -> Result<Reply> {
    let link = |own: &Session, _: &OffLoop| own.paths.rename(&own.files, &title).map(|()| title);
    after(server, caller, link, |server, _, title| {
        let title = title.about(Argument::Value)?;
        server.change_session(|session| session.title = title);
        DONE
    })
}

fn upgrade_by_keys(
    server: &mut Server,
    caller: &Caller,
    interrupt: bool,
    wait: bool,
) -> Result<Reply> {
    let client = caller.terminal(server)?;
    let id = client.id;
    let path = client.env.get("PATH").cloned().unwrap_or_default();
    let find =
        move |_: &Path, session: &Session, off_loop: &OffLoop| new_binary(&path, session, off_loop);
    look(
        server,
        caller,
        server.session.binary.origin.clone(),
        find,
        move |server, caller, binary| {
            let work = upgrade::work_under_way(server);
            if interrupt || wait || work.is_empty() {
                upgrade::begin_for_keys(server, id, Order { binary, interrupt });
                return DONE;
            }
            caller.open(server, menus::upgrade(&work.join(", "))).and(DONE)
        },
    )
}

/// The file that has replaced ours, else another on the user's PATH.
#[expect(clippy::disallowed_methods)]
fn new_binary(path: &str, session: &Session, _: &OffLoop) -> Result<PathBuf> {
    let on_path = catalog::locate("superterm", OsStr::new(path));
    let mut found = [session.binary.origin.clone()].into_iter().chain(on_path);
    found
        .find(|path| path.is_file() && !session.binary.is_at(path))
        .context("this session already runs the superterm that is installed")
}

/// Shows `session` in a terminal, and runs the command line `then` there, as a key would.
pub fn switch(server: &mut Server, id: ClientId, session: String, then: Option<String>) {
    if session != server.session.name() && session != server.session.title {
        server.release(id, Departure::Switch { session, then });
    } else if let Some(line) = then {
        super::run_for_keys(server, id, command::parse(&line), Submitted::Key);
    }
}

/// Asks the other sessions about themselves. They come in order of name, beginning after ours.
fn with_others(
    server: &mut Server,
    caller: &Caller,
    rest: impl FnOnce(&mut Server, &Caller, ClientId, Vec<Welcome>) -> Result<()> + Send + 'static,
) -> Result<Reply> {
    let id = caller.terminal(server)?.id;
    let ask = |own: &Session, _: &OffLoop| {
        let mut others = own.paths.sessions()?;
        others.retain(|session| session.name != own.name());
        others.sort_by_key(|session| session.name.as_str() < own.name());
        anyhow::Ok(sessions::survey(&others).into_iter().filter_map(Running::welcome).collect())
    };
    after(server, caller, ask, move |server, caller, others| {
        rest(server, caller, id, others?).and(DONE)
    })
}
