//! Accepting a hand-off by key: the question that comes first, and the command.

use super::pages;
use crate::command::{AcceptOptions, Command, HandoffCommand};
use crate::handoff::{Handoff, Review};
use crate::protocol::handoff::HandoffId;
use crate::ui::views::World;
use crate::ui::{Overlay, Step, landing, text};
use crate::workbench::Subject;

/// The question before an accept, or why there can be none. `notes` are those not yet sent.
pub fn ask_to_accept(handoff: &Handoff, notes: &str, world: &World) -> Step {
    question(handoff, notes, world).unwrap_or_else(|error| Step::Refuse(error.to_string()))
}

fn question(handoff: &Handoff, notes: &str, world: &World) -> anyhow::Result<Step> {
    handoff.ensure_open()?;
    let review = world.reviews.get(&Subject::Handoff(handoff.id));
    let reviewed = review.and_then(Review::reviewed);
    let origin = match handoff
        .hosting
        .as_ref()
        .and_then(|it| Some((&it.address.host, it.project.as_ref()?)))
    {
        Some((host, project)) => format!("{host}:{project}"),
        None => text::short_path(&handoff.site()?.origin, 40),
    };
    let deed = match reviewed {
        _ if handoff.branch().is_none() => "Accept the work? It is already in your files.".into(),
        None => anyhow::bail!(
            "{}",
            review.and_then(Review::fault).unwrap_or("the changes are not shown yet")
        ),
        Some(reviewed) => format!(
            "Merge {} into {origin}? Nothing is staged or committed.",
            crate::git::count_files(reviewed.changes.diff.files.len()),
        ),
    };
    let is_stale = pages::is_check_stale(handoff, reviewed, world.handoffs);
    let stale = "The files changed after the check, so the result is checked first.";
    let mut sentences = Vec::from_iter(is_stale.then(|| stale.to_owned()));
    sentences.extend(handoff.doubts());
    if !notes.trim().is_empty() {
        sentences.push("Your notes are not sent.".into());
    }
    let command = accept_command(handoff.id, false, world);
    Ok(Step::Open(Overlay::Confirm { question: landing::after_doubts(&sentences, &deed), command }))
}

/// It takes only the work that is on screen. With `edit`, a form comes first.
pub fn accept_command(id: HandoffId, edit: bool, world: &World) -> Command {
    let reviewed = world.reviews.get(&Subject::Handoff(id)).and_then(Review::reviewed);
    let reviewed = reviewed.map(|reviewed| reviewed.changes.tree.to_string());
    let options = AcceptOptions { edit, reviewed, ..AcceptOptions::default() };
    HandoffCommand::Accept { ids: vec![id], options }.into()
}
