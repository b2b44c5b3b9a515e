//! `handoff publish` and `worktree publish`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Caller, DONE, Reply, accept, errand, look, pieces};
use crate::command::{Command, HandoffCommand, PublishOptions, WorktreeCommand};
use crate::daemon::OffLoop;
use crate::handoff::{Errand, Publication, Target, Terms};
use crate::protocol::Argument;
use crate::protocol::handoff::HandoffId;
use crate::server::Server;
use crate::session::Session;
use crate::ui::landing as forms;

pub fn handoff(
    server: &mut Server,
    caller: &Caller,
    id: HandoffId,
    options: PublishOptions,
) -> Result<Reply> {
    let handoff = server.handoffs.get(id)?;
    let publication = Publication {
        piece: handoff.publishable()?,
        destination: handoff.destination.clone(),
        branch: options.branch.clone(),
        remote: options.remote.clone(),
        message: options.message.clone(),
    };
    let again = move |options| HandoffCommand::Publish { id, options }.into();
    show_or_push(server, caller, Some(id), publication, options, again)
}

pub fn worktree(
    server: &mut Server,
    caller: &Caller,
    name: String,
    options: PublishOptions,
) -> Result<Reply> {
    pieces::find_one(server, caller, name, |server, caller, found| {
        let publication = Publication {
            piece: found.piece,
            destination: None,
            branch: options.branch.clone(),
            remote: options.remote.clone(),
            message: options.message.clone(),
        };
        let path = found.worktree.path.display().to_string();
        let again =
            move |options| WorktreeCommand::Publish { worktree: path.clone(), options }.into();
        show_or_push(server, caller, None, publication, options, again)
    })
}

/// At the keyboard, nothing goes before a form has shown it. `again` is the command of that form.
fn show_or_push(
    server: &mut Server,
    caller: &Caller,
    handoff: Option<HandoffId>,
    publication: Publication,
    options: PublishOptions,
    again: impl Fn(PublishOptions) -> Command + Send + 'static,
) -> Result<Reply> {
    ensure!(
        options.message.as_ref().is_none_or(|it| !it.trim().is_empty()),
        Argument::Message.error("the commit's message is empty")
    );
    let origin = publication.piece.site.origin.clone();
    let read = |_: &Path, session: &Session, _: &OffLoop| {
        Ok((publication.outgoing(session)?, publication))
    };
    look(server, caller, origin, read, move |server, caller, (outgoing, publication)| {
        if caller.is_keys() && options.shown.is_none() {
            let form = forms::publish(&publication, &outgoing, &server.handoffs.prospects, again);
            return caller.open(server, form).and(DONE);
        } else if options.dry_run {
            return Ok(Reply::line(publication.preview(&outgoing)));
        }
        push(server, caller, handoff, publication, options)
    })
}

fn push(
    server: &mut Server,
    caller: &Caller,
    handoff: Option<HandoffId>,
    mut publication: Publication,
    PublishOptions { message, no_check, shown, .. }: PublishOptions,
) -> Result<Reply> {
    let root = publication.piece.site.root.clone();
    errand::ensure_free(server, &root)?;
    if let Some(id) = handoff {
        let handoff = server.handoffs.get_mut(id)?;
        publication.piece = handoff.begin_publish()?;
        publication.destination = handoff.destination.clone();
    }
    server.handoffs.prospects.keep_message(&root, message.clone());
    let is_keys = caller.is_keys();
    let terms = Terms {
        target: Target::Files,
        message,
        force: no_check,
        reviewed: None,
        is_batch: false,
        how_to_force: if is_keys {
            "P can skip the check"
        } else {
            "--no-check publishes it anyway"
        },
    };
    let work = move |errand: &Errand| {
        let published = publication.publish(errand, terms, shown.as_deref());
        published.map_err(|error| accept::with_way_out(error, handoff, is_keys))
    };
    errand::run(server, caller, vec![root], "Publishing", work, move |server, _, said| {
        if let Some(id) = handoff {
            server.handoffs.get_mut(id)?.end_publish(&said);
        }
        said.map(Reply::line)
    })
}
