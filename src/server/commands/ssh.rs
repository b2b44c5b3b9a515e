//! The `ssh` commands, and what the `pane` commands do for a pane on a host.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::oneshot;

use super::{Caller, DONE, NO_SESSION, Reply, UnlessDone, after, after_future, bridge};
use crate::clients::ClientId;
use crate::command::{Command, NewPane, PaneCommand, SshCommand, TabCommand};
use crate::place::Place;
use crate::protocol::{Outcome, PaneId};
use crate::server::Server;
use crate::ssh::pane::RemotePane;
use crate::ssh::{self, Asker, Destination, Question};
use crate::ui::Overlay;
use crate::ui::remote::{self, Login};
use crate::workbench::{Conversation, Launch};

pub fn run(server: &mut Server, caller: &Caller, command: SshCommand) -> Result<Reply> {
    match command {
        SshCommand::Check { .. } | SshCommand::List { .. } => bail!(NO_SESSION),
        SshCommand::Open { host: None, .. } => {
            caller.terminal(server)?;
            let options = server.session.ssh_options();
            let find = move |_: &_, _: &_| {
                ssh::configured_hosts(options.config_file.as_deref(), &options.home())
            };
            after(server, caller, find, |server, caller, hosts| {
                caller.open(server, remote::hosts(&hosts)).and(DONE)
            })
        }
        SshCommand::Open { host: Some(host), dir: None } => {
            caller.open(server, remote::directory(&destination(&host)?, "~", None)).and(DONE)
        }
        SshCommand::Open { host: Some(host), dir: Some(directory) } => {
            check_host(server, caller, destination(&host)?, directory).and(DONE)
        }
        SshCommand::Adopt { host, id } => adopt(server, caller, destination(&host)?, id),
        SshCommand::Forward(wanted) => bridge::forward_port(server, caller, wanted),
        SshCommand::Ports(_) => bridge::list_forwards(server, caller),
        SshCommand::PasteImage(target) => bridge::paste_image(server, caller, &target),
    }
}

pub fn destination(host: &str) -> Result<Destination> {
    host.parse().map_err(anyhow::Error::msg)
}

/// Shows the questions of a login to a pane's host in this terminal. With none, they are declined.
pub fn asker_for(server: &Server, client: Option<ClientId>, pane: PaneId) -> Asker {
    let host = server.workbench().panes.get(&pane).and_then(|pane| pane.host());
    host.map_or_else(Asker::nobody, |host| asker(server, client, host))
}

/// Shows a login's questions and notices to the user at the keyboard. A script gets the notices.
pub fn asker_of(server: &Server, caller: &Caller, host: &Destination) -> Asker {
    let Some(client) = caller.asked() else { return telling_script(Asker::nobody(), caller) };
    let jobs = server.jobs.clone();
    let host = host.clone();
    let when_over = Mutex::new(UnlessDone::new(&jobs, move |server| close_notice(server, client)));
    asker(server, Some(client), &host).showing(move |text| {
        let _kept_until_the_asker_goes = &when_over;
        let (host, text) = (host.clone(), text.to_owned());
        jobs.send(move |server| show_notice(server, client, &host, &text));
    })
}

fn telling_script(asker: Asker, caller: &Caller) -> Asker {
    match caller.progress() {
        Some(progress) => asker.showing(move |text| progress.remark(text)),
        None => asker,
    }
}

fn asker(server: &Server, client: Option<ClientId>, host: &Destination) -> Asker {
    let Some(client) = client else { return Asker::nobody() };
    let jobs = server.jobs.clone();
    let host = host.clone();
    Asker::new(move |question| {
        let host = host.clone();
        jobs.send(move |server| show_question(server, client, &host, question));
    })
}

fn show_question(server: &mut Server, id: ClientId, host: &Destination, question: Question) {
    let Some(client) = server.clients.respond(id) else { return };
    let mut login = Login::new(host, None);
    match &mut client.overlay {
        _ if question.reply == ssh::Reply::None => client.tell(question.text),
        Some(Overlay::Login(open)) if open.title == login.title => open.ask(question),
        overlay => {
            login.ask(question);
            *overlay = Some(Overlay::Login(Box::new(login)));
        }
    }
}

fn show_notice(server: &mut Server, id: ClientId, host: &Destination, text: &str) {
    let Some(client) = server.clients.respond(id) else { return };
    let mut login = Login::new(host, None);
    match &mut client.overlay {
        Some(Overlay::Login(open)) if open.title == login.title => open.add_notice(text),
        overlay => {
            login.add_notice(text);
            *overlay = Some(Overlay::Login(Box::new(login)));
        }
    }
}

fn close_notice(server: &mut Server, id: ClientId) {
    let is_notice =
        |it: &mut Overlay| matches!(it, Overlay::Login(login) if login.is_only_notice());
    if server.clients.get_mut(id).and_then(|client| client.overlay.take_if(is_notice)).is_some() {
        server.clients.respond(id);
    }
}

fn check_host(
    server: &mut Server,
    caller: &Caller,
    host: Destination,
    directory: String,
) -> Result<()> {
    let terminal = caller.terminal(server)?.id;
    let client = server.session.ssh();
    let asker = asker_of(server, caller, &host);
    let programs = server.session.catalog.programs();
    let jobs = server.jobs.clone();
    let title = host.clone();
    let task = tokio::spawn(async move {
        let checked = client.check(&host, &directory, &programs, &asker).await;
        jobs.send(move |server| {
            let next = match checked {
                Ok(mut checked) => {
                    checked.left.retain(|left| pane_of(server, &left.id).is_none());
                    remote::programs(&host, &checked, &server.session.catalog)
                }
                Err(failure) => remote::directory(&host, &directory, Some(&failure)),
            };
            if let Some(client) = server.clients.respond(terminal) {
                client.overlay = Some(next);
            }
        });
    });
    let waiting = ("Checking the connection…".into(), task.abort_handle());
    caller.open(server, Overlay::Login(Box::new(Login::new(&title, Some(waiting)))))
}

/// The pane that is attached to the program with this id on its host.
fn pane_of(server: &Server, remote_id: &str) -> Option<PaneId> {
    let mut panes =
        server.workbench().panes.values().filter(|pane| server.panes.links.has(pane.id));
    Some(panes.find(|pane| pane.place.host().is_some_and(|at| at.id() == remote_id))?.id)
}

fn adopt(server: &mut Server, caller: &Caller, host: Destination, id: String) -> Result<Reply> {
    if let Some(pane) = pane_of(server, &id) {
        bail!("pane {pane} already has that program");
    }
    let client = server.session.ssh();
    let asker = asker_of(server, caller, &host);
    let adopted = async move { RemotePane::adopt(&client, host, &id, &asker).await };
    after_future(server, caller, adopted, |server, caller, adopted| {
        let (at, left) = adopted?;
        let new = NewPane::default();
        let placement = super::open::placement(server, caller, &new);
        let id = server.panes.add(&new, Place::on(at, left.directory.into()), placement)?;
        server.panes.workbench_mut().pane_mut(id)?.launch = Launch::recall(&left.about);
        server.reveal(id, caller.client)?;
        connect(server, caller, id)
    })
}

/// Where a new pane is, unless that is on this machine. A plain split stays on the host of the pane
/// that it splits.
pub fn place_of(
    server: &Server,
    caller: &Caller,
    new: &NewPane,
) -> Result<Option<Place<RemotePane>>> {
    let is_plain_split =
        new.split.is_some() && new.cwd.is_none() && new.agent.is_none() && new.command.is_empty();
    let near = server.workbench().panes.get(&caller.pane).filter(|_| is_plain_split);
    let (host, directory) = match (&new.host, near.and_then(|pane| pane.place.remote())) {
        (Some(host), _) => (destination(host)?, new.cwd.clone().unwrap_or_else(|| "~".into())),
        (None, Some((at, directory))) => (at.host.clone(), directory.to_owned()),
        (None, None) => return Ok(None),
    };
    ensure_remote_directory(&directory)?;
    Ok(Some(Place::on(RemotePane::new(host), directory)))
}

pub fn open(
    server: &mut Server,
    caller: &Caller,
    new: &NewPane,
    place: Place<RemotePane>,
) -> Result<Reply> {
    open_resuming(server, caller, new, place, None)
}

pub fn open_resuming(
    server: &mut Server,
    caller: &Caller,
    new: &NewPane,
    place: Place<RemotePane>,
    conversation: Option<Conversation>,
) -> Result<Reply> {
    let placement = super::open::placement(server, caller, new);
    let id = server.panes.add(new, place, placement)?;
    server.panes.workbench_mut().pane_mut(id)?.resume = conversation;
    super::open::focus(server, caller, new, id)?;
    connect(server, caller, id)
}

/// A script is given the pane's id once it has connected.
fn connect(server: &mut Server, caller: &Caller, id: PaneId) -> Result<Reply> {
    let asker = asker_for(server, caller.asked(), id);
    if caller.is_keys() {
        server.panes.connect(id, asker, None);
        return DONE;
    }
    let (opener, connected) = oneshot::channel();
    server.panes.connect(id, telling_script(asker, caller), Some(opener));
    Ok(Reply::later(async move {
        connected.await.context("the session has ended")??;
        Ok(Outcome::Text(format!("{id}\n")))
    }))
}

/// The choice between ending and leaving, if some of these panes run on a host.
pub fn closing_choice(server: &Server, panes: &[PaneId], end: &Command) -> Option<Overlay> {
    let live = panes.iter().filter(|id| server.panes.links.has(**id));
    let hosts = live.filter_map(|id| Some(server.workbench().panes.get(id)?.host()?.to_string()));
    let hosts: Vec<_> = hosts.collect::<BTreeSet<_>>().into_iter().collect();
    let mut leave = end.clone();
    let (Command::Pane(PaneCommand::Close { leave: leaves, .. })
    | Command::Tab(TabCommand::Close { leave: leaves, .. })) = &mut leave
    else {
        return None;
    };
    *leaves = true;
    (!hosts.is_empty()).then(|| remote::closing(&hosts.join(", "), end.clone(), leave))
}

pub fn ensure_remote_directory(directory: &std::path::Path) -> Result<()> {
    ensure!(
        directory.is_absolute() || directory.starts_with("~"),
        "a directory on a host is absolute, or begins with ~"
    );
    Ok(())
}
