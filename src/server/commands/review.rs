//! `review`: the changes in a pane's directory, and notes for its agent.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::caller::Directory;
use super::{Caller, DONE, Reply, look, task};
use crate::command::{ReviewTarget, Target};
use crate::daemon::OffLoop;
use crate::handoff::Reviewed;
use crate::protocol::PaneId;
use crate::server::reviews::try_to_record;
use crate::server::{Server, tasks};
use crate::session::{Session, checkout_of, nearest_directory};
use crate::workbench::{Reader, Subject};

pub fn run(server: &mut Server, caller: &Caller, target: ReviewTarget) -> Result<Reply> {
    let pane = caller.target(server, &Target { pane: target.pane })?;
    if target.seen {
        let subject = server.workbench().views.get(&pane);
        let subject = subject.filter(|subject| server.views.reviews.shown.contains_key(subject));
        let subject = subject.with_context(|| format!("pane {pane} shows no diff"))?;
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
            return DONE;
        }
        (None, Some(_)) => bail!("focus a terminal or an AI task to review its directory"),
    };
    let directory = match reader {
        Reader::Task(id) => {
            let place = &server.tasks.get(id)?.setup.place;
            let host = place.host().map(|host| host.name.to_string()).unwrap_or_default();
            let Some(directory) = place.local() else {
                bail!("task {id} is on {host}, and this works only on this machine")
            };
            directory.to_owned()
        }
        _ => Directory::of_local_pane(server, pane)?.path(),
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
        Ok(root.to_owned())
    };
    look(server, caller, directory, find_root, move |server, caller, root| match target.notes {
        Some(notes) => send_notes(server, caller, pane, reader, root, notes).and(DONE),
        None => {
            server.show_view(Subject::Review(root, Some(reader)), pane, caller.client).and(DONE)
        }
    })
}

fn send_notes(
    server: &mut Server,
    caller: &Caller,
    pane: PaneId,
    reader: Reader,
    root: PathBuf,
    notes: String,
) -> Result<()> {
    ensure!(!notes.trim().is_empty(), "the notes are empty");
    server.views.reviews.outdate();
    let message = format!("I reviewed the changes in {}. My notes:\n\n{notes}", root.display());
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
