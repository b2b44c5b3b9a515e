//! The `inbox` commands, and going to whatever needs the user.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{Caller, DONE, Reply, after_future, hosted, on_thread, pane, session, task};
use crate::command::{InboxCommand, PaneCommand, Switch, Verdict};
use crate::daemon::sessions;
use crate::dial::Request;
use crate::protocol::inbox::{About, Item};
use crate::protocol::{Outcome, PaneId};
use crate::server::Server;
use crate::server::inbox::{self, sources};
use crate::superagent::now;
use crate::ui::{InboxList, Overlay};
use crate::{config, superagent};

/// How long a reply to a pane is waited for, so that a refusal reaches whoever sent it.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

pub fn run(server: &mut Server, caller: &Caller, command: InboxCommand) -> Result<Reply> {
    let is_own = |id: &str| Item::session_in(id).is_none_or(|name| name == server.session.name());
    if let Some(id) = command.item().filter(|id| !is_own(id)) {
        return forward(server, caller, id.into(), command);
    }
    if superagent::inbox::takes(&command) {
        let switch = server.superagent.switch.clone();
        return on_thread(server, caller, move |_, _| {
            superagent::inbox::carry_out(&switch, command)
        });
    }
    match command {
        InboxCommand::Open => once_loaded(server, caller, |server, caller| {
            server.inbox.others.look_again();
            let list = InboxList::new(server.inbox.items());
            caller.open(server, Overlay::Inbox(Box::new(list))).and(DONE)
        }),
        InboxCommand::Answer { id, verdict } => {
            answer(server, caller, &id, verdict == Verdict::Allow)
        }
        InboxCommand::Reply { id, text } => reply(server, caller, &id, text),
        InboxCommand::Read { id } => mark_read(server, &id).and(DONE),
        InboxCommand::Go { about: About::Pane(pane), session, to_continue: true } => {
            let client = caller.terminal(server)?.id;
            if let Some(name) = session.filter(|name| name != server.session.name()) {
                let then = format!("inbox go {} --to-continue", About::Pane(pane));
                session::switch(server, client, name, Some(then));
                return DONE;
            }
            server.reveal(pane, Some(client))?;
            pane::run(server, caller, PaneCommand::Continue { target: pane.into(), agent: None })
        }
        InboxCommand::Go { about, session, .. } => go(server, caller, about, session).and(DONE),
        InboxCommand::AwaitReset { id } => {
            let About::Pane(pane) = server.inbox.own.open(&id)?.0 else {
                bail!("{id} is not a terminal")
            };
            let wait =
                PaneCommand::ResumeAtReset { target: pane.into(), delay: None, cancel: false };
            pane::run(server, caller, wait)
        }
        InboxCommand::Type { id, typed } => {
            ensure!(caller.is_keys(), "only keys can be typed into a preview");
            match is_own(&id) {
                true => inbox::type_into(server, &id, typed).and(DONE),
                false => server.inbox.shown.type_into(&id, typed).and(DONE),
            }
        }
    }
}

/// Has the item's own session carry the command out.
fn forward(server: &Server, caller: &Caller, id: String, command: InboxCommand) -> Result<Reply> {
    ensure!(caller.is_keys(), "{id} belongs to another session");
    let paths = server.session.paths.clone();
    let call = crate::daemon::off_loop(move |_| {
        let session = paths.session(Item::session_in(&id).unwrap_or_default())?;
        let connection =
            sessions::connect(&session)?.ok_or_else(|| sessions::not_running(&session))?;
        connection.call(&Request::Command {
            command: command.into(),
            pane: None,
            environment: None,
        })
    });
    Ok(Reply::later(call))
}

/// Just after an attach, the other sessions have yet to be heard.
fn once_loaded(
    server: &mut Server,
    caller: &Caller,
    rest: fn(&mut Server, &Caller) -> Result<Reply>,
) -> Result<Reply> {
    match server.inbox.others.loaded() {
        Some(loaded) => {
            after_future(server, caller, loaded, move |server, caller, ()| rest(server, caller))
        }
        None => rest(server, caller),
    }
}

fn answer(server: &mut Server, caller: &Caller, id: &str, allow: bool) -> Result<Reply> {
    let (about, need) = server.inbox.own.open(id)?;
    let can_answer = server.inbox.own.summary().items.iter().any(|it| it.id == id && it.can_answer);
    match (about, need.and_then(|need| need.request).filter(|_| can_answer)) {
        (About::Task(task), Some(request)) => {
            server.tasks.answer(task, allow, Some(request)).and(DONE)
        }
        (About::Handoff(handoff), Some(request)) => {
            hosted::answer(server, caller, handoff, Some(request), allow)
        }
        (About::Pane(pane), Some(request)) => {
            let answered = server.panes.links.answer(pane, request, allow);
            Ok(Reply::later(async { answered.await.map(|()| Outcome::Done) }))
        }
        _ => bail!("{id} cannot be allowed or denied from here; go to it, or type in its preview"),
    }
}

fn reply(server: &mut Server, caller: &Caller, id: &str, text: String) -> Result<Reply> {
    let about = server.inbox.own.open(id)?.0;
    let can_reply = server.inbox.own.summary().items.iter().any(|it| it.id == id && it.can_reply);
    let task = match about {
        About::Pane(pane) if can_reply => return reply_to_pane(server, pane, text),
        About::Task(task) => Some(task),
        About::Handoff(handoff) if can_reply && server.handoffs.get(handoff)?.hosting.is_some() => {
            return hosted::reply(server, caller, handoff, &text);
        }
        About::Handoff(handoff) => server.handoffs.get(handoff)?.attempt.task,
        _ => None,
    };
    let Some(task) = task.filter(|_| can_reply) else {
        bail!("{id} takes no reply from here; go to it, or type in its preview")
    };
    task::send(server, task, text)?;
    mark_read(server, id).and(DONE)
}

fn reply_to_pane(server: &mut Server, pane: PaneId, text: String) -> Result<Reply> {
    let asked = server.panes.ask(pane, &text)?;
    let (tell, told) = tokio::sync::oneshot::channel();
    let session = server.session.clone();
    tokio::spawn(async move {
        let replied = asked.reply(std::future::pending::<()>()).await;
        if let Err(Err(error)) = tell.send(replied) {
            session.report(error.context(format!("your reply {text:?}")));
        }
    });
    Ok(Reply::later(async {
        match tokio::time::timeout(REFUSAL_TIME, told).await {
            Ok(Ok(Err(refusal))) => Err(refusal),
            _ => Ok(Outcome::Done),
        }
    }))
}

fn mark_read(server: &mut Server, id: &str) -> Result<()> {
    const WAITS: &str = "it waits for an answer, and stays until it has one";
    match server.inbox.own.open(id)?.0 {
        About::Pane(pane) => {
            let pane = server.panes.workbench_mut().pane_mut(pane)?;
            pane.seen = Some(pane.state());
            ensure!(!pane.needs_you(), WAITS);
        }
        About::Task(task) => {
            ensure!(server.tasks.get(task)?.open_approval().is_none(), WAITS);
            server.tasks.mark_seen(task);
        }
        About::Group(group) => server.groups.get_mut(group)?.mark_seen(),
        About::Handoff(handoff) => {
            let handoff = server.handoffs.get_mut(handoff)?;
            ensure!(handoff.hosting.as_ref().is_none_or(|it| it.need().is_none()), WAITS);
            handoff.mark_seen();
        }
        About::Ticket(_) | About::Message(_) | About::Reply(_) => bail!(WAITS),
        About::News => server.superagent.overview.news = None,
    }
    Ok(())
}

/// `pane needs-you`.
pub fn go_to_next(server: &mut Server, caller: &Caller) -> Result<Reply> {
    once_loaded(server, caller, |server, caller| {
        let items = server.inbox.items();
        let next = server.inbox.tour.next(&items, server.session.name(), caller.pane);
        match next.map(|item| (item.about, item.session.clone())) {
            Some((about, session)) => go(server, caller, about, session)?,
            None if items.is_empty() => caller.tell(server, "Nothing needs you"),
            None => caller.tell(server, "Nothing else needs you"),
        }
        DONE
    })
}

/// A view that was opened only for the last stop is closed on leaving, so that none pile up.
fn go(server: &mut Server, caller: &Caller, about: About, session: Option<String>) -> Result<()> {
    let left = server.inbox.tour.leave(caller.pane);
    if let Some(session) = session.filter(|name| name != server.session.name()) {
        let client = caller.terminal(server)?.id;
        close_unless_last(server, left);
        session::switch(server, client, session, Some(format!("inbox go {about}")));
        return Ok(());
    }
    let is_it = |item: &&Item| {
        item.about == about && item.session.as_deref().is_none_or(|it| it == server.session.name())
    };
    let rank = server.inbox.items().into_iter().find(is_it).map(Item::rank);
    let subject = sources!(server).subject(about);
    let view = |server: &Server| subject.as_ref().and_then(|it| server.workbench().view_of(it));
    let was_open = view(server);
    let is_staying = was_open.is_some() && was_open == left;
    close_unless_last(server, left.filter(|_| !is_staying));
    let caller = caller.renewed(server);
    let pane = match (about, &subject) {
        (About::Pane(pane), _) => server.reveal(pane, caller.client).map(|()| Some(pane))?,
        (_, subject) => {
            subject.iter().try_for_each(|subject| caller.show_view(server, subject.clone()))?;
            view(server)
        }
    };
    if let Some(pane) = pane {
        let was_opened = subject.is_some() && (was_open.is_none() || is_staying);
        server.inbox.tour.arrive(pane, rank, now(), was_opened);
    }
    Ok(())
}

/// Closing the last pane would end the session.
fn close_unless_last(server: &mut Server, view: Option<PaneId>) {
    if let Some(view) = view.filter(|_| server.workbench().ids().count() > 1) {
        server.panes.close(view);
    }
}

/// Takes effect at once, and is written to config.toml for every session.
pub fn switch_sidebar(
    server: &mut Server,
    caller: &Caller,
    switch: Option<Switch>,
) -> Result<Reply> {
    let is_on = switch.map_or(!server.session.config.sidebar, |switch| switch == Switch::On);
    server.change_session(|session| session.config.sidebar = is_on);
    on_thread(server, caller, move |session, _| {
        config::edit::set_in(&session.paths.config, None, [("sidebar", is_on.into())])
    })
}
