//! `review`: the changes in a pane's directory, and notes for its agent.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::caller::directory_of;
use super::ssh::asker_of;
use super::{Caller, DONE, Reply, after_future, look, task};
use crate::command::{ReviewTarget, Target};
use crate::daemon::OffLoop;
use crate::handoff::Reviewed;
use crate::place::Place;
use crate::protocol::PaneId;
use crate::server::reviews::try_to_record;
use crate::server::{Server, tasks};
use crate::session::{Session, checkout_of, nearest_directory};
use crate::ssh::Destination;
use crate::workbench::{Reader, Subject};
use crate::worktree::Changes;

pub fn run(server: &mut Server, caller: &Caller, target: ReviewTarget) -> Result<Reply> {
    let pane = caller.target(server, &Target { pane: target.pane })?;
    if target.seen {
        let subject = server.workbench().views.get(&pane);
        let subject = subject.filter(|subject| server.views.reviews.shown.contains_key(subject));
        let subject = subject.with_context(|| format!("pane {pane} shows no diff"))?;
        let host = match subject {
            Subject::Review(place, _) => place.host(),
            Subject::Handoff(id) => {
                server.handoffs.get(*id)?.on_hosts_project().map(|it| &it.address.host)
            }
            _ => None,
        };
        if let Some(host) = host {
            bail!("these changes are on {host}, and a look is kept only on this machine");
        }
        server.views.reviews.record_look(subject, &server.handoffs, &server.session);
        caller.tell(server, "Marked as seen");
        return DONE;
    }
    let reader = match (target.task, server.workbench().views.get(&pane)) {
        (Some(task), _) | (None, Some(&Subject::Task(task))) => Reader::Task(task),
        (None, None) => Reader::Pane(pane),
        (None, Some(Subject::Review(..) | Subject::Handoff(_) | Subject::Race(_)))
            if target.notes.is_none() =>
        {
            server.views.reviews.outdate();
            server.handoffs.surveys.outdate();
            return DONE;
        }
        (None, Some(_)) => bail!("focus a terminal or an AI task to review its directory"),
    };
    let place = place_of(server, pane, reader)?;
    let Some(directory) = place.local().map(Path::to_owned) else {
        return match target.notes {
            Some(notes) => {
                let root = known_top(server, reader, &place).unwrap_or(place);
                send_notes(server, caller, pane, reader, root, notes).and(DONE)
            }
            None => open_on_host(server, caller, pane, reader, place),
        };
    };
    let needs_git = target.notes.is_none();
    let has_notes = target.notes.as_ref().is_some_and(|notes| !notes.trim().is_empty());
    let view = server.workbench().views.get(&caller.pane).filter(|_| caller.is_keys());
    let shown = view.and_then(|subject| server.views.reviews.outcomes(subject));
    let find_root = move |directory: &Path, session: &Session, off_loop: &OffLoop| {
        let directory = nearest_directory(directory, off_loop);
        let checkout = checkout_of(&directory, off_loop);
        let root = checkout.unwrap_or(&directory);
        ensure!(root.to_str().is_some(), "{} is not UTF-8", root.display());
        ensure!(
            checkout.is_some() || !needs_git,
            "{} is not in git, so there is no diff",
            root.display()
        );
        if has_notes {
            try_to_record(|| Reviewed::record_look(root, shown.as_ref(), &session.worktrees()));
        }
        Ok(Place::here(root.to_owned()))
    };
    look(server, caller, directory, find_root, move |server, caller, root| match target.notes {
        Some(notes) => send_notes(server, caller, pane, reader, root, notes).and(DONE),
        None => {
            server.show_view(Subject::Review(root, Some(reader)), pane, caller.client).and(DONE)
        }
    })
}

/// Where the reader works.
fn place_of(server: &mut Server, pane: PaneId, reader: Reader) -> Result<Place<Destination>> {
    if let Reader::Task(id) = reader {
        return Ok(server.tasks.get(id)?.setup.place.map_host(|host| host.name.clone()));
    }
    Ok(match server.workbench().panes.get(&pane).filter(|pane| pane.host().is_some()) {
        Some(pane) => pane.place.map_host(|at| at.host.clone()),
        None => Place::here(directory_of(server, pane)),
    })
}

/// The top of the checkout that holds a place on a host, if an open review has found that out.
fn known_top(
    server: &Server,
    reader: Reader,
    place: &Place<Destination>,
) -> Option<Place<Destination>> {
    let (host, directory) = place.remote()?;
    let roots = server.workbench().views.values().filter_map(|subject| {
        let Subject::Review(root, Some(own)) = subject else { return None };
        let (own_host, top) = root.remote()?;
        (*own == reader && own_host == host && directory.starts_with(top)).then_some(root)
    });
    // The innermost, where one checkout holds another.
    roots.max().cloned()
}

/// One exchange finds the top of the checkout and brings its changes.
fn open_on_host(
    server: &Server,
    caller: &Caller,
    pane: PaneId,
    reader: Reader,
    place: Place<Destination>,
) -> Result<Reply> {
    let (host, directory) = place.remote().context("the directory is on no host")?;
    let host = host.clone();
    let directory = directory.to_owned();
    let client = server.session.ssh();
    let asker = asker_of(server, caller, &host);
    let read = async move {
        let (top, changes) = Changes::on_host(&client, &host, &directory, &asker).await?;
        // A worktree's changes are measured from its start.
        let changes = Some(changes).filter(|_| !Reviewed::may_be_hosts_worktree(&top));
        anyhow::Ok((Subject::Review(Place::on(host, top), Some(reader)), changes))
    };
    after_future(server, caller, read, move |server, caller, read| {
        let (subject, changes) = read?;
        server.show_view(subject.clone(), pane, caller.client)?;
        match changes {
            Some(changes) => server.views.reviews.begin_with(subject, changes),
            None => server.views.reviews.outdate(),
        }
        DONE
    })
}

fn send_notes(
    server: &mut Server,
    caller: &Caller,
    pane: PaneId,
    reader: Reader,
    root: Place<Destination>,
    notes: String,
) -> Result<()> {
    ensure!(!notes.trim().is_empty(), "the notes are empty");
    server.views.reviews.outdate();
    let message = format!("I reviewed the changes in {}. My notes:\n\n{notes}", root.text());
    match reader {
        Reader::Pane(pane) if server.workbench().pane(pane)?.is_agent() => {
            let asked = server.panes.ask(pane, &message)?;
            let jobs = server.jobs.clone();
            tokio::spawn(async move {
                let Err(error) = asked.reply(std::future::pending::<()>()).await else { return };
                jobs.send(move |server| {
                    server.prefill(&Subject::Review(root, Some(reader)), &notes);
                    server.clients.report(error.context("your notes are back in the review"));
                });
            });
            caller.tell(server, format!("Pane {pane} gets the notes as soon as it is free"));
        }
        Reader::Pane(_) | Reader::Ticket(_) => {
            let task = tasks::of_pane(server, pane)?;
            task::send(server, task, message)?;
            caller.tell(server, format!("The AI task of pane {pane} has the notes"));
        }
        Reader::Task(task) => {
            task::send(server, task, message)?;
            caller.tell(server, format!("Task {task} has the notes"));
        }
    }
    Ok(())
}
