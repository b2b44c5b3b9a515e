//! `handoff accept` and `worktree accept`, for one piece of work or several.

use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

use super::pieces::{self, OpenWorktree};
use super::{Caller, DONE, Reply, errand, landing, once_it_answers, superagent};
use crate::command::{AcceptOptions, HandoffCommand, WorktreeCommand};
use crate::handoff::{Accepted, Accepting, Conflicts, Errand, Piece, Target, Terms};
use crate::protocol::Argument;
use crate::protocol::handoff::HandoffId;
use crate::server::Server;
use crate::ui::landing::{self as forms, Candidate};

/// A piece of work, with the hand-off whose it is.
type Entry = (Option<HandoffId>, Piece);

pub fn handoffs(
    server: &mut Server,
    caller: &Caller,
    mut ids: Vec<HandoffId>,
    options: AcceptOptions,
) -> Result<Reply> {
    let mut seen = std::collections::BTreeSet::new();
    ids.retain(|id| seen.insert(*id));
    if options.edit || ids.is_empty() && caller.is_keys() {
        return handoff_form(server, caller, ids, options);
    }
    let first =
        server.handoffs.get(*ids.first().context("give the ids of the hand-offs to accept")?)?;
    once_it_answers(server, caller, first.brief.directory.clone(), move |server, caller| {
        let mut entries = Vec::new();
        for id in ids {
            let handoff = server.handoffs.get(id)?;
            handoff.ensure_open()?;
            entries.push((Some(id), handoff.piece()?));
        }
        begin(server, caller, entries, options)
    })
}

fn handoff_form(
    server: &mut Server,
    caller: &Caller,
    ids: Vec<HandoffId>,
    options: AcceptOptions,
) -> Result<Reply> {
    ids.iter().try_for_each(|id| server.handoffs.get(*id)?.ensure_open())?;
    let is_wanted = |id| ids.is_empty() || ids.contains(&id);
    let mut offered = Vec::new();
    let mut candidates = Vec::new();
    for handoff in server
        .handoffs
        .iter()
        .filter(|it| is_wanted(it.id) && it.ensure_open().is_ok() && it.directory().is_some())
    {
        candidates.push(Candidate::of_handoff(handoff, &server.handoffs));
        offered.push(handoff.id);
    }
    let form = forms::accept(candidates, options, move |picked, options| {
        HandoffCommand::Accept { ids: picked.iter().map(|it| offered[*it]).collect(), options }
            .into()
    });
    caller.open(server, form?).and(DONE)
}

pub fn worktrees(
    server: &mut Server,
    caller: &Caller,
    names: Vec<String>,
    options: AcceptOptions,
) -> Result<Reply> {
    let needs_form = options.edit || names.is_empty() && caller.is_keys();
    ensure!(needs_form || !names.is_empty(), "give the names of the worktrees to accept");
    pieces::find(server, caller, names, move |server, caller, found| {
        if !needs_form {
            let entries = found.into_iter().map(|found| (None, found.piece)).collect();
            return begin(server, caller, entries, options);
        }
        let paths: Vec<_> = found.iter().map(|it| it.worktree.path.display().to_string()).collect();
        let describe = |it: OpenWorktree| {
            Candidate::of_worktree(&it.worktree, it.piece, &server.handoffs.prospects)
        };
        let candidates = found.into_iter().map(describe).collect();
        let form = forms::accept(candidates, options, move |picked, options| {
            let worktrees = picked.iter().map(|index| paths[*index].clone()).collect();
            WorktreeCommand::Accept { worktrees, options }.into()
        });
        caller.open(server, form?).and(DONE)
    })
}

fn terms(options: AcceptOptions, entries: &[Entry], is_keys: bool) -> Result<Terms> {
    let AcceptOptions { commit, branch, message, force, reviewed, .. } = options;
    let is_batch = entries.len() > 1;
    let has_one_project = entries.iter().all(|it| it.1.site.origin == entries[0].1.site.origin);
    ensure!(
        has_one_project || branch.is_none(),
        Argument::Target.error("work of several projects cannot go to one branch")
    );
    let target = branch.map_or(if commit { Target::Commit } else { Target::Files }, Target::Branch);
    if let Some(message) = &message {
        ensure!(target != Target::Files, "a message needs --commit or --branch");
        ensure!(
            !is_batch,
            "each becomes a commit of its own, so accept them one by one to give messages"
        );
        ensure!(
            !message.trim().is_empty(),
            Argument::Message.error("the commit's message is empty")
        );
    }
    let how_to_force = if is_keys { "A can skip the check" } else { "--force accepts it anyway" };
    Ok(Terms { target, message, force, reviewed, is_batch, how_to_force })
}

fn begin(
    server: &mut Server,
    caller: &Caller,
    entries: Vec<Entry>,
    options: AcceptOptions,
) -> Result<Reply> {
    let terms = terms(options, &entries, caller.is_keys())?;
    let roots: Vec<_> = entries.iter().map(|(_, piece)| piece.site.root.clone()).collect();
    roots.iter().try_for_each(|root| errand::ensure_free(server, root))?;
    for id in entries.iter().filter_map(|(id, _)| *id) {
        server.handoffs.get_mut(id)?.begin_accept()?;
    }
    server.handoffs.prospects.keep_message(&roots[0], terms.message.clone());
    let (jobs, is_keys) = (server.jobs.clone(), caller.is_keys());
    let work = move |errand: &Errand| {
        let mut accepting = Accepting::new(errand, &terms);
        let mut results = Vec::new();
        for (handoff, piece) in entries {
            let accepted = crate::daemon::attempt("accepting", || accepting.accept(&piece));
            let subject = piece.subject.clone();
            // Each is on record before the next begins.
            let noted = jobs.ask(move |server| {
                (note(server, handoff, &piece, accepted, is_keys), server.saved())
            });
            let result = tokio::runtime::Handle::current().block_on(async {
                let (result, saved) = noted.await.context("the session has ended")?;
                saved.await;
                result
            });
            if let Some(error) = result.as_ref().err().filter(|_| terms.is_batch) {
                (errand.remark)(&format!("{subject} is set aside: {error:#}"));
            }
            results.push((subject, result));
        }
        Ok(results)
    };
    errand::run(server, caller, roots, "Accepting", work, |_, caller, results| {
        sum_up(results?, caller)
    })
}

/// Gives a sentence on what was done with one piece.
fn note(
    server: &mut Server,
    handoff: Option<HandoffId>,
    piece: &Piece,
    accepted: Result<Accepted>,
    is_keys: bool,
) -> Result<String> {
    let root = &piece.site.root;
    let said = match handoff {
        Some(id) => handoff_accepted(server, id, accepted),
        None => accepted.and_then(|Accepted { said, fault, .. }| {
            worktree_accepted(server, root);
            fault.map_or(Ok(said), Err)
        }),
    };
    let said = said.map_err(|error| with_way_out(error, handoff, is_keys));
    errand::release(server, root, said.as_ref().err());
    said
}

/// Adds to a refusal because of conflicts how to resolve them.
pub fn with_way_out(error: Error, handoff: Option<HandoffId>, is_keys: bool) -> Error {
    match (error.is::<Conflicts>(), handoff) {
        (false, _) => error,
        _ if is_keys => anyhow!("{error}; U brings the work up to date"),
        (_, Some(id)) => anyhow!("{error}; `handoff update {id}` has its executor resolve them"),
        (_, None) => anyhow!("{error}; `worktree update` brings the work up to date"),
    }
}

/// Ends an accept of a hand-off, however it went.
pub fn handoff_accepted(
    server: &mut Server,
    id: HandoffId,
    accepted: Result<Accepted>,
) -> Result<String> {
    let handoff = server.handoffs.get_mut(id)?;
    let said = handoff.end_accept(accepted);
    if handoff.open_worktree().is_none() {
        let root = handoff.site()?.root.clone();
        server.handoffs.prospects.forget(&root);
        server.views.reviews.outdate();
        landing::remove_if_spent(server, id)?;
    }
    said
}

/// The changes of a worktree that is no hand-off's have been taken.
pub fn worktree_accepted(server: &mut Server, root: &Path) {
    server.views.reviews.outdate();
    superagent::close_accepted_ticket(server, root);
}

fn sum_up(mut results: Vec<(String, Result<String>)>, caller: &Caller) -> Result<Reply> {
    if results.len() == 1 {
        return results.remove(0).1.map(Reply::line);
    }
    // The form can be mended, if it is what stopped them all.
    let is_forms = |it: &(_, Result<_>)| it.1.as_ref().is_err_and(|it| Argument::of(it).is_some());
    if caller.is_keys() && !results.is_empty() && results.iter().all(is_forms) {
        return results.remove(0).1.map(Reply::line);
    }
    let named = |is_accepted: bool| {
        let such = results.iter().filter(|(_, result)| result.is_ok() == is_accepted);
        such.map(|(subject, _)| subject.as_str()).collect::<Vec<_>>().join(", ")
    };
    match (named(true).as_str(), named(false).as_str()) {
        (accepted, "") if caller.is_keys() => Ok(Reply::line(format!("Accepted {accepted}"))),
        (_, "") => {
            let lines =
                results.into_iter().map(|(subject, said)| Ok(format!("{subject}: {}", said?)));
            Ok(Reply::line(lines.collect::<Result<Vec<_>>>()?.join("\n")))
        }
        ("", set_aside) => bail!("set aside {set_aside}; nothing was accepted"),
        (accepted, set_aside) => bail!("set aside {set_aside}; accepted {accepted}"),
    }
}
