//! The commands for panes' worktrees on a host, which are named as `HOST:NAME`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::hosted::{pass_on, publish_by_keys, with_host};
use super::{Caller, DONE, Reply, after_future, ssh};
use crate::command::{Command, Listing, NewPane, WorktreeCommand};
use crate::handoff::hosted::{Address, Call, HostSession};
use crate::place::Place;
use crate::protocol::report::State;
use crate::protocol::{Outcome, PaneId};
use crate::server::Server;
use crate::ssh::Destination;
use crate::ui::Overlay;
use crate::workbench::{Reader, Subject};

/// Makes and prepares the worktree on the host, and then opens the pane in it.
pub fn open_pane(
    server: &mut Server,
    caller: &Caller,
    host: Destination,
    name: String,
    new: NewPane,
) -> Result<Reply> {
    let directory = new.cwd.clone().context("say which project on the host, with --cwd")?;
    ssh::ensure_remote_directory(&directory)?;
    caller.tell(server, format!("Preparing worktree {name} on {host}…"));
    let open =
        move |host: &mut HostSession| host.call::<PathBuf>(&Call::OpenWorktree { directory, name });
    with_host(server, caller, Address::shared(host), open, move |server, caller, directory| {
        let new = NewPane { cwd: Some(directory?), worktree: None, ..new };
        super::open::new_pane(server, caller, new)
    })
}

/// None if the command's worktrees are this machine's.
pub fn run(
    server: &mut Server,
    caller: &Caller,
    command: &WorktreeCommand,
) -> Option<Result<Reply>> {
    let mut theirs = command.clone();
    let hosts = take_hosts(&mut theirs);
    let host = hosts.iter().flatten().next()?;
    let mut pass = || {
        let is_one_host = hosts.iter().all(|other| other.as_ref() == Some(host));
        ensure!(is_one_host, "accept each machine's worktrees apart");
        run_on(server, caller, Address::shared(ssh::destination(host)?), theirs.clone())
    };
    Some(pass())
}

/// Makes the command one for the host, and gives the host of each worktree that it names.
fn take_hosts(command: &mut WorktreeCommand) -> Vec<Option<String>> {
    use WorktreeCommand::*;
    let names = match command {
        List { host, .. } => return vec![host.take()],
        Accept { worktrees, .. } => worktrees.iter_mut().collect(),
        Check { worktree, .. } | Update { worktree } | Publish { worktree, .. } => vec![worktree],
        Stop { worktree } | Undo { worktree } => vec![worktree],
        Open { worktree } | Remove { worktree, .. } => worktree.iter_mut().collect(),
        New => Vec::new(),
    };
    let take = |name: &mut String| {
        let (host, own) = name.rsplit_once(':').filter(|_| !name.starts_with('/'))?;
        let host = host.to_owned();
        *name = own.to_owned();
        Some(host)
    };
    names.into_iter().map(take).collect()
}

fn run_on(
    server: &mut Server,
    caller: &Caller,
    address: Address,
    command: WorktreeCommand,
) -> Result<Reply> {
    let (host, there) = (address.host.clone(), address.clone());
    match command.clone() {
        WorktreeCommand::Open { worktree: Some(worktree) } => {
            with_panes(server, caller, address, worktree, |server, caller, root, panes| {
                let agent = panes.iter().find(|id| server.workbench().panes[id].is_agent());
                let reader = agent.or(panes.first()).copied().map(Reader::Pane);
                caller.show_view(server, Subject::Review(root, reader)).and(DONE)
            })
        }
        WorktreeCommand::Publish { worktree, options } if caller.is_keys() => {
            let named = |worktree: String| {
                move |options| Command::from(WorktreeCommand::Publish { worktree, options })
            };
            let (again, theirs) = (named(format!("{host}:{worktree}")), named(worktree));
            let ask = theirs.clone();
            let push = move |server: &mut Server, caller: &Caller, options| {
                pass_on(server, caller, there, theirs(options))
            };
            publish_by_keys(server, caller, address, options, ask, again, push)
        }
        WorktreeCommand::Update { worktree } => {
            with_panes(server, caller, address, worktree, |server, caller, _, panes| {
                for pane in panes.iter().map(|id| &server.workbench().panes[id]) {
                    let is_busy = matches!(pane.state(), State::Working | State::Blocked);
                    let why =
                        format!("the agent in pane {} is at work there; wait for it", pane.id);
                    ensure!(!(pane.is_agent() && is_busy), why);
                }
                pass_on(server, caller, there, command.into())
            })
        }
        WorktreeCommand::Remove { worktree: Some(name), force: false } if caller.is_keys() => {
            let question = format!(
                "Remove this worktree on {host}? Its panes are closed, and what is neither \
                 committed nor accepted is lost."
            );
            let worktree = Some(format!("{host}:{name}"));
            let command = WorktreeCommand::Remove { worktree, force: true }.into();
            caller.open(server, Overlay::Confirm { question, command }).and(DONE)
        }
        WorktreeCommand::Remove { worktree: Some(worktree), force } => {
            with_panes(server, caller, address, worktree, move |server, caller, root, panes| {
                for id in panes {
                    ensure!(force, "nothing was removed, because pane {id} is in it; add --force");
                    let is_last = server.workbench().panes.len() == 1;
                    ensure!(!is_last, "pane {id} is in it, and is the last; open another first");
                    server.panes.close(id);
                }
                let shows =
                    |it: &&Subject| matches!(it, Subject::Review(place, _) if *place == root);
                let views: Vec<_> =
                    server.workbench().views.values().filter(shows).cloned().collect();
                views.iter().for_each(|view| server.close_view(view));
                let ended = server.panes.links.processes_ended();
                after_future(server, caller, ended, |server, caller, ()| {
                    pass_on(server, caller, there, command.into())
                })
            })
        }
        WorktreeCommand::List { .. } => pass_on(server, caller, address, command.into()),
        _ => {
            caller.tell(server, format!("Asking {host}…"));
            pass_on(server, caller, address, command.into())
        }
    }
}

/// Goes on with a worktree's place and its panes. The session on the host knows nothing of them.
fn with_panes(
    server: &Server,
    caller: &Caller,
    address: Address,
    worktree: String,
    rest: impl FnOnce(&mut Server, &Caller, Place<Destination>, Vec<PaneId>) -> Result<Reply>
    + Send
    + 'static,
) -> Result<Reply> {
    let host = address.host.clone();
    let list = |there: &mut HostSession| {
        there.command(WorktreeCommand::List { host: None, listing: Listing::default() })
    };
    with_host(server, caller, address, list, move |server, caller, listed| {
        let Outcome::Worktrees(mut all) = listed? else { bail!("the host answered out of turn") };
        all.retain(|it| it.name == worktree || it.path == worktree);
        ensure!(all.len() < 2, "several projects have a worktree `{worktree}`; give its path");
        let found = all.pop().with_context(|| format!("{host} has no worktree `{worktree}`"))?;
        let inside = server.workbench().panes.values().filter(|pane| {
            pane.place.remote().is_some_and(|(at, directory)| {
                at.host == host && directory.starts_with(&found.path)
            })
        });
        let inside = inside.map(|pane| pane.id).collect();
        rest(server, caller, Place::on(host, found.path.into()), inside)
    })
}
