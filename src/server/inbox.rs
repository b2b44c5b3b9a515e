//! Keeps the inbox in step with the session, and serves those who watch it from outside.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::UnixStream;

use super::{Jobs, Server};
use crate::command::Access;
use crate::daemon::{line, write};
use crate::inbox::Sources;
use crate::protocol::inbox::{About, Item, Typed, Update};
use crate::protocol::{MAX_MESSAGE, Outcome, Response};
use crate::superagent::now;
use crate::term::Key;
use crate::ui::Overlay;

/// It is a macro so that the inbox stays free to change.
macro_rules! sources {
    ($server:expr) => {
        $crate::inbox::Sources {
            title: &$server.session.title,
            workbench: $server.panes.workbench(),
            catalog: &$server.session.catalog,
            tasks: &$server.tasks,
            groups: &$server.groups,
            handoffs: &$server.handoffs,
            superagent: &$server.superagent.overview,
        }
    };
}
pub(super) use sources;

/// Works out this session's items and agents, and tells the watchers. Says whether they changed.
pub fn publish(server: &mut Server) -> bool {
    let has_changed = server.inbox.own.update(sources!(server), now());
    if has_changed {
        server.inbox.watchers.publish(server.inbox.own.summary());
    }
    has_changed
}

pub fn settle(server: &mut Server) {
    publish(server);
    let sources: Sources = sources!(server);
    let inbox = &mut server.inbox;
    inbox.others.follow(server.clients.active().is_some(), &server.session);
    for (session, text) in inbox.others.take_notices() {
        server.clients.notify_terminals_of(&session, &text, &server.session.config);
    }

    let mut wanted = BTreeSet::new();
    for client in server.clients.iter_mut() {
        if let Some(Overlay::Inbox(list)) = &mut client.overlay {
            list.update(inbox.items());
            wanted.extend(list.selected().map(|item| item.id.clone()));
        }
    }
    inbox.offered.outdate();
    inbox.shown.keep(&mut wanted);
    for id in wanted {
        match inbox.own.open(&id) {
            Ok((about, _)) => inbox.shown.begin_own(id, inbox.offered.add(about, sources)),
            Err(_) if Item::session_in(&id).is_none_or(|name| name == inbox.own.session()) => {}
            Err(_) => inbox.shown.begin_other(id, server.session.paths.clone()),
        }
    }
}

/// Types into the pane of one of this session's items, while that is open.
pub fn type_into(server: &mut Server, id: &str, typed: Typed) -> Result<()> {
    let About::Pane(pane) = server.inbox.own.open(id)?.0 else { bail!("{id} is not a terminal") };
    match typed {
        Typed::Key(name) => {
            let key: Key = name.parse().map_err(anyhow::Error::msg)?;
            server.panes.type_into(pane, |modes| modes.encode_key(&key.into()))
        }
        Typed::Text(text) => server.panes.type_into(pane, |_| text.clone().into()),
        Typed::Paste(text) => {
            server.panes.type_into(pane, |modes| modes.encode_paste(text.as_bytes()))
        }
    }
}

/// Sends each change until the watcher leaves. It is not a caller that an upgrade waits for.
pub async fn serve_watcher(
    has_terminal: bool,
    lineage: Vec<u32>,
    mut stream: UnixStream,
    jobs: Jobs,
) -> Result<()> {
    let add = move |server: &mut Server| {
        let is_agent = server.panes.agents().agent_among(&lineage, None).is_some();
        ensure!(!is_agent, "only you can read the inbox, not an agent");
        publish(server);
        server.inbox.watchers.add(server.inbox.own.summary(), has_terminal)
    };
    let Some(mut updates) = admit(jobs.ask(add).await, &mut stream).await else { return Ok(()) };
    loop {
        tokio::select! {
            update = updates.recv() => match update {
                Some(update) => send(&mut stream, Update::clone(&update)).await?,
                None => return Ok(()),
            },
            _ = stream.read_u8() => return Ok(()),
        }
    }
}

/// Sends an item's preview whenever it changes, and takes what the user types there.
pub async fn serve_preview(
    item: String,
    lineage: Vec<u32>,
    mut stream: UnixStream,
    jobs: Jobs,
) -> Result<()> {
    let id = item.clone();
    let add = move |server: &mut Server| {
        let is_in_pane = server.panes.agents().pane_among(&lineage, None).is_some();
        ensure!(!is_in_pane, Access::NOT_FROM_PANES);
        let about = server.inbox.own.open(&id)?.0;
        Ok(server.inbox.offered.add(about, sources!(server)))
    };
    let Some(mut text) = admit(jobs.ask(add).await, &mut stream).await else { return Ok(()) };
    let (reader, mut writer) = stream.split();
    let show = async {
        loop {
            let shown = text.borrow_and_update().clone();
            send(&mut writer, Update::Preview(shown)).await?;
            text.changed().await?;
        }
    };
    let take_keys = async {
        let mut reader = BufReader::new(reader);
        loop {
            let typed = serde_json::from_slice(&line(&mut reader, MAX_MESSAGE).await?)?;
            let id = item.clone();
            jobs.ask(move |server| type_into(server, &id, typed)).await.transpose()?;
        }
    };
    tokio::select! {
        ended = show => ended,
        ended = take_keys => ended,
    }
}

/// Tells the caller if it was refused.
async fn admit<T>(admitted: Option<Result<T>>, stream: &mut UnixStream) -> Option<T> {
    match admitted? {
        Ok(admitted) => Some(admitted),
        Err(error) => {
            write(stream, &Response::Err(error.into())).await.ok();
            None
        }
    }
}

async fn send(writer: &mut (impl tokio::io::AsyncWrite + Unpin), update: Update) -> Result<()> {
    write(writer, &Response::Ok(Outcome::Update(update))).await
}
