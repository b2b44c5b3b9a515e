//! The forms and words for accepting, checking and publishing a piece of work.

use std::path::Path;

use anyhow::{Result, ensure};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::form::Form;
use super::{Look, Overlay, text};
use crate::command::{AcceptOptions, Command, PublishOptions, WorktreeCommand};
use crate::handoff::{Handoff, Handoffs, Outgoing, Piece, Prospects, Publication};
use crate::protocol::Argument;
use crate::protocol::handoff::conflicts_in_brief;
use crate::protocol::report::State;
use crate::worktree::Worktree;

const WORK: &str = "Work";
const TARGET: &str = "Land as";
const BRANCH: &str = "Branch";
const MESSAGE: &str = "Message";
const CHECK: &str = "Check";
const RUN_CHECK: &str = "run it on the result first";
const OWN_COMMIT: &str =
    "A commit holds only this work. It is made with your identity, hooks and signing.";
const ON_OWN_BRANCH: &str = "a commit on your current branch";
const ON_OTHER_BRANCH: &str = "a commit on another branch";
const IN_FILES: &str = "changes in your files";
/// How many commits, and how many files, the form for publishing names.
const NAMED: usize = 5;

/// A piece of work that the form offers.
pub struct Candidate {
    subject: String,
    message: String,
    branch: String,
    doubts: Vec<String>,
    caption: String,
    is_ticked: bool,
}

impl Candidate {
    /// Which of a race is to land is the user's choice, so none of those is ticked.
    pub fn of_handoff(handoff: &Handoff, handoffs: &Handoffs) -> Self {
        let (state, words) = status(handoff, handoffs);
        let caption = format!("#{} {} · {words}", handoff.id, text::fit(handoff.title(), 32));
        let is_ticked =
            handoff.status().0 == State::Done && state != State::Error && handoff.race.is_none();
        let edited = handoffs.prospect_of(handoff).and_then(|prospect| prospect.message.clone());
        Self {
            subject: format!("hand-off {}", handoff.id),
            message: edited.unwrap_or_else(|| handoff.proposed_message()),
            branch: handoff.proposed_branch(),
            doubts: handoff.doubts(),
            caption,
            is_ticked,
        }
    }

    pub fn of_worktree(worktree: &Worktree, piece: Piece, prospects: &Prospects) -> Self {
        let message = message_for(&piece, prospects).to_owned();
        let Piece { subject, branch, doubts, .. } = piece;
        Self { subject, message, branch, doubts, caption: worktree.name.clone(), is_ticked: false }
    }
}

/// A hand-off's status, with what accepting it would run into.
pub fn status(handoff: &Handoff, handoffs: &Handoffs) -> (State, String) {
    let (state, words) = handoff.status();
    if let Some(progress) = handoffs.prospect_of(handoff).and_then(|it| it.progress()) {
        return (State::Working, progress.split(':').next().unwrap_or_default().to_lowercase());
    }
    let Some(site) = handoff.open_worktree().filter(|_| handoffs.outlook_of(handoff).is_some())
    else {
        return (state, words.into());
    };
    let conflicts = handoffs.conflicts_of(handoff);
    let is_stale = handoffs.is_stale(handoff) == Some(true);
    let mut parts = Vec::new();
    if handoff.conflicts.is_empty() && (state != State::Done || conflicts.is_empty() && !is_stale) {
        parts.push(words.to_owned());
    }
    parts.extend(is_stale.then(|| "stale".into()));
    let others = conflicts_in_brief(&conflicts, &handoffs.clashes(&site.root));
    parts.extend((!others.is_empty()).then(|| format!("conflicts with {others}")));
    let state = match state {
        _ if !conflicts.is_empty() => State::Error,
        State::Done if is_stale => State::Blocked,
        state => state,
    };
    (state, if parts.is_empty() { words.into() } else { parts.join(", ") })
}

/// For the top of a view: how far an errand has come, or what the work conflicts with.
pub fn prospect(root: &Path, handoffs: &Handoffs, width: usize, look: &Look) -> Vec<Line<'static>> {
    let Some(prospect) = handoffs.prospects.get(root) else { return Vec::new() };
    let marked = |state: State, words: &str| marked(state, words, width, look);
    if let Some(progress) = prospect.progress() {
        return marked(State::Working, &text::fit(progress, width.saturating_sub(2)));
    }
    let mut lines = Vec::new();
    let conflicts = prospect.outlook.as_ref().map(|it| it.conflicting_names()).unwrap_or_default();
    if !conflicts.is_empty() {
        lines.extend(conflicting(&conflicts.join(", "), width, look));
    }
    let others = conflicts_in_brief(&[], &handoffs.clashes(root));
    if !others.is_empty() {
        lines.extend(marked(
            State::Blocked,
            &format!("It conflicts with {others}, so whichever lands later needs an update."),
        ));
    }
    lines
}

/// The same for a hand-off with a host: what is being done there, or why it is not heard.
pub fn on_host(handoff: &Handoff, width: usize, look: &Look) -> Vec<Line<'static>> {
    let Some(hosting) = &handoff.hosting else { return Vec::new() };
    let conflicts = hosting.state.conflicts.join(", ");
    match (&hosting.contact.notice, &hosting.state.asks) {
        (Some(notice), _) if hosting.contact.is_lost => marked(State::Blocked, notice, width, look),
        (Some(notice), _) => marked(State::Working, notice, width, look),
        (None, Some((_, step))) => {
            marked(State::Blocked, &format!("It asks to run: {step}"), width, look)
        }
        _ if hosting.project.is_some() && !conflicts.is_empty() => {
            conflicting(&conflicts, width, look)
        }
        _ => Vec::new(),
    }
}

fn marked(state: State, words: &str, width: usize, look: &Look) -> Vec<Line<'static>> {
    let (glyph, style) = look.state(state);
    let body = text::wrap(words, style, width.saturating_sub(2).max(2));
    text::hang(Span::styled(format!("{glyph} "), style), body)
}

fn conflicting(names: &str, width: usize, look: &Look) -> Vec<Line<'static>> {
    let words = format!(
        "It conflicts with your files in {}. U brings it up to date.",
        text::fit(names, 60)
    );
    marked(State::Error, &words, width, look)
}

/// Why the last errand failed, and the last `most` lines of what was printed.
pub fn refusal(refusal: &str, most: usize, width: usize, look: &Look) -> Vec<Line<'static>> {
    let (why, output) = refusal.split_once('\n').unwrap_or((refusal, ""));
    let mut letters = why.chars();
    let why: String =
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    let output = text::wrap(output.trim_matches('\n'), Style::new(), width);
    let mut lines = text::wrap(&why, look.danger, width);
    lines.extend_from_slice(&output[output.len().saturating_sub(most)..]);
    lines
}

/// `words`, after what speaks against accepting the work.
pub fn after_doubts(doubts: &[String], words: &str) -> String {
    doubts.iter().map(String::as_str).chain([words]).collect::<Vec<_>>().join("\n")
}

fn message_for<'a>(piece: &'a Piece, prospects: &'a Prospects) -> &'a str {
    let edited = prospects.get(&piece.site.root).and_then(|prospect| prospect.message.as_ref());
    edited.unwrap_or(&piece.message)
}

fn commits(form: &Form) -> bool {
    form.text(TARGET) != IN_FILES
}

fn names_branch(form: &Form) -> bool {
    form.text(TARGET) == ON_OTHER_BRANCH
}

/// `command` is given the positions of the chosen candidates.
pub fn accept(
    candidates: Vec<Candidate>,
    options: AcceptOptions,
    command: impl Fn(&[usize], AcceptOptions) -> Command + 'static,
) -> Result<Overlay> {
    ensure!(!candidates.is_empty(), "no work is waiting to be accepted");
    let is_one = candidates.len() == 1;
    let build = move |form: &Form| {
        let picked = if is_one { vec![0] } else { form.picked(WORK) };
        ensure!(!picked.is_empty(), Argument::Work.error("tick what is to be accepted"));
        let branch = names_branch(form).then(|| form.text(BRANCH));
        ensure!(
            branch.as_ref().is_none_or(|name| !name.is_empty()),
            Argument::Branch.error("give the branch a name")
        );
        let options = AcceptOptions {
            commit: commits(form) && branch.is_none(),
            branch,
            message: (is_one && commits(form)).then(|| form.text(MESSAGE)),
            force: form.picked(CHECK).is_empty(),
            edit: false,
            reviewed: options.reviewed.clone(),
        };
        Ok(command(&picked, options))
    };
    let targets = [ON_OWN_BRANCH, ON_OTHER_BRANCH, IN_FILES].map(String::from).into();
    let form = match &candidates[..] {
        [Candidate { subject, message, branch, doubts, .. }] => {
            Form::new(format!("Accept {subject}"), "accept", build)
                .note(after_doubts(doubts, OWN_COMMIT))
                .choice(TARGET, targets, 0)
                .gives(Argument::Target)
                .lines(MESSAGE, message, 8)
                .gives(Argument::Message)
                .only_if(commits)
                .line(BRANCH, branch)
                .gives(Argument::Branch)
                .only_if(names_branch)
        }
        _ => Form::new("Accept several", "accept", build)
            .note("Each is checked on top of those before. One that fails is set aside.")
            .ticks(WORK, candidates.into_iter().map(|it| (it.caption, it.is_ticked)))
            .gives(Argument::Work)
            .choice(TARGET, targets, 0)
            .gives(Argument::Target)
            .line(BRANCH, "")
            .gives(Argument::Branch)
            .only_if(names_branch),
    };
    Ok(Overlay::Form(form.ticks(CHECK, [(RUN_CHECK.into(), true)])))
}

pub fn publish(
    Publication { piece, remote, .. }: &Publication,
    outgoing: &Outgoing,
    prospects: &Prospects,
    command: impl Fn(PublishOptions) -> Command + 'static,
) -> Overlay {
    let (remote, shown) = (remote.clone(), outgoing.fingerprint());
    let is_open = outgoing.has_open_work();
    let build = move |form: &Form| {
        ensure!(!form.text(BRANCH).is_empty(), Argument::Branch.error("give the branch a name"));
        Ok(command(PublishOptions {
            branch: Some(form.text(BRANCH)),
            remote: remote.clone(),
            message: is_open.then(|| form.text(MESSAGE)),
            no_check: is_open && form.picked(CHECK).is_empty(),
            dry_run: false,
            shown: Some(shown.clone()),
        }))
    };
    let form = Form::new(format!("Publish {}", piece.subject), "push", build);
    let form = form
        .note(after_doubts(&piece.doubts, &outgoing.describe(NAMED)))
        .line(BRANCH, &outgoing.branch)
        .gives(Argument::Branch);
    if !is_open {
        return Overlay::Form(form);
    }
    let form = form.lines(MESSAGE, message_for(piece, prospects), 5).gives(Argument::Message);
    Overlay::Form(form.ticks(CHECK, [(RUN_CHECK.into(), true)]))
}

pub fn check(worktree: &Worktree, proposed: Option<String>) -> Overlay {
    let path = worktree.path.display().to_string();
    let build = move |form: &Form| {
        Ok(WorktreeCommand::Check { worktree: path.clone(), command: Some(form.text(CHECK)) }
            .into())
    };
    let form = Form::new(format!("Check worktree {}", worktree.name), "run", build);
    let mut form = form.note("It runs in sh, confined, on the work as it is now.").line(CHECK, "");
    form.propose(CHECK, &proposed.unwrap_or_default());
    Overlay::Form(form)
}
