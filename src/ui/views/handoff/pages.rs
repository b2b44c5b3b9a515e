//! A hand-off's facts, summary and check, as lines.

use std::borrow::Cow;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::handoff::hosted::HostState;
use crate::handoff::{Attempt, Destination, Handoff, Handoffs, Reason, Review, Reviewed};
use crate::protocol::handoff::{Acceptance, CheckState, RunState, Warning};
use crate::protocol::report::State;
use crate::ui::scroll::Sheet;
use crate::ui::{Look, diff, landing, markdown, text};

const FILES_IN_SUMMARY: usize = 12;
const OUTPUT_IN_SUMMARY: usize = 8;

fn marked(state: State, words: impl ToString, look: &Look) -> Span<'static> {
    let (glyph, style) = look.state(state);
    Span::styled(format!("{glyph} {}", words.to_string().replace('_', " ")), style)
}

fn run(attempt: &Attempt, look: &Look) -> Span<'static> {
    let state = match attempt.run {
        RunState::Preparing | RunState::Queued | RunState::Running => State::Working,
        RunState::Succeeded => State::Done,
        RunState::Failed | RunState::Interrupted => State::Error,
        RunState::Stopped => State::Idle,
    };
    marked(state, attempt.run, look)
}

fn check(attempt: &Attempt, look: &Look) -> Span<'static> {
    let state = match attempt.check {
        CheckState::None | CheckState::Pending => State::Idle,
        CheckState::NeedsApproval => State::Blocked,
        CheckState::Running => State::Working,
        CheckState::Passed => State::Done,
        CheckState::Failed | CheckState::Broken => State::Error,
    };
    marked(state, attempt.check, look)
}

pub fn is_check_stale(handoff: &Handoff, reviewed: Option<&Reviewed>, handoffs: &Handoffs) -> bool {
    let trees = handoff.attempt.checked.as_ref().zip(reviewed);
    let has_changed = trees.is_some_and(|(it, now)| *it != now.changes.tree);
    handoff.attempt.check == CheckState::Passed && has_changed
        || handoffs.is_stale(handoff) == Some(true)
}

/// Run, check and acceptance, which are separate facts. A row breaks between them.
pub fn facts(
    handoff: &Handoff,
    reviewed: Option<&Reviewed>,
    handoffs: &Handoffs,
    width: usize,
    look: &Look,
) -> Vec<Line<'static>> {
    let check = match is_check_stale(handoff, reviewed, handoffs) {
        true => marked(State::Blocked, "stale: passed on older files", look),
        false => check(&handoff.attempt, look),
    };
    let state = if handoff.acceptance == Acceptance::Accepted { State::Done } else { State::Idle };
    let acceptance = marked(state, handoff.acceptance, look);
    let run = run(&handoff.attempt, look);
    let mut rows: Vec<Vec<Span>> = Vec::new();
    for (label, value) in [("Run ", run), ("Check ", check), ("Acceptance ", acceptance)] {
        let fact = [Span::raw("   "), Span::styled(label, look.muted), value];
        match rows.last_mut().filter(|row| text::width(row) + text::width(&fact) <= width) {
            Some(row) => row.extend(fact),
            None => rows.push(fact[1..].to_vec()),
        }
    }
    rows.iter().flat_map(|row| text::wrap_spans(row, width)).collect()
}

/// What qualifies the states of the check and of the acceptance. It is shown on every page.
pub fn warnings(
    handoff: &Handoff,
    handoffs: &Handoffs,
    width: usize,
    look: &Look,
) -> Vec<Line<'static>> {
    let (glyph, style) = look.state(State::Blocked);
    let lines = |warning: Warning| {
        let body = text::wrap(&warning.text, style, width.saturating_sub(2).max(2));
        text::hang(Span::styled(format!("{glyph} "), style), body)
    };
    let published = |said| text::wrap(&format!("Last publish: {said}"), look.muted, width);
    let at_rest = handoff.site.as_ref().filter(|_| !handoff.attempt.is_busy());
    let prospect = at_rest.map(|site| landing::prospect(&site.root, handoffs, width, look));
    prospect
        .into_iter()
        .flatten()
        .chain(landing::on_host(handoff, width, look))
        .chain(handoff.warnings().into_iter().flat_map(lines))
        .chain(handoff.last_publish().into_iter().flat_map(published))
        .collect()
}

/// What the user must know before anything else.
fn notice(handoff: &Handoff, reviewed: Option<&Reviewed>) -> Option<String> {
    if handoff.recovery.is_some() {
        return handoff.recovery.clone();
    }
    Some(match (handoff.acceptance, handoff.attempt.run) {
        (Acceptance::Accepted, _) if reviewed.is_some_and(|it| it.worktree.is_some()) => {
            "Its worktree is still there. x shows what it holds, and removes it.".into()
        }
        (Acceptance::Accepted, _) => match handoff.destination.as_ref()? {
            Destination::Commit(commit) => format!("It is commit {:.7}.", commit.as_str()),
            Destination::Branch { name, .. } => format!("It is on branch {name}."),
            Destination::ByHand => "You have merged it yourself.".into(),
        },
        (Acceptance::Discarded, _) => return None,
        _ if !handoff.conflicts.is_empty() => format!(
            "Nothing was merged, because of conflicts in {}. U brings the work up to date.",
            handoff.conflicts.join(", ")
        ),
        (_, RunState::Interrupted | RunState::Stopped) => {
            "The work so far is kept. r goes on with it.".into()
        }
        _ if handoff.attempt.check == CheckState::NeedsApproval => {
            "This system cannot confine the check, which runs what the agent wrote. Read the \
             changes; t then runs it unconfined."
                .into()
        }
        _ => return None,
    })
}

/// The summary's Markdown, which can be too long to lay out for every frame.
#[derive(Default)]
pub struct Texts {
    report: markdown::Layout,
    goal: markdown::Layout,
}

pub struct Summary<'a> {
    notice: Vec<Line<'static>>,
    /// Each one's title and body.
    sections: Vec<(Line<'static>, Cow<'a, [Line<'static>]>)>,
}

impl Summary<'_> {
    /// Puts first why the last accept, update or push failed.
    pub fn with_refusal(mut self, refusal: Option<&str>, width: usize, look: &Look) -> Self {
        if let Some(refusal) = refusal {
            self.notice = landing::refusal(refusal, usize::MAX, width, look);
        }
        self
    }

    pub fn sheet(&self) -> Sheet<'_> {
        let mut sheet = Sheet::of(&self.notice);
        for (title, body) in self.sections.iter().filter(|(_, body)| !body.is_empty()) {
            if sheet.height() > 0 {
                sheet.add_blank_line();
            }
            sheet.add(0, std::slice::from_ref(title));
            sheet.add(2, body);
        }
        sheet
    }
}

pub fn summary<'a>(
    handoff: &Handoff,
    review: Option<&Review>,
    texts: &'a mut Texts,
    width: usize,
    look: &Look,
) -> Summary<'a> {
    let reviewed = review.and_then(Review::reviewed);
    let (attempt, brief, inner) =
        (&handoff.attempt, &handoff.brief, width.saturating_sub(2).max(2));
    texts.report.update(&attempt.report, false, inner, look);
    texts.goal.update(&brief.goal, false, inner, look);
    let mut sections = Vec::new();
    let mut section = |title: &str, body: Cow<'a, [Line<'static>]>| {
        sections.push((Line::styled(text::fit(title, width), look.accent.bold()), body));
    };
    section("Criteria", text::wrap(&brief.criteria, Style::new(), inner).into());
    match attempt.run {
        RunState::Failed => {
            section("Why it failed", text::wrap(&attempt.report, look.danger, inner).into())
        }
        _ => section(&format!("Report by {}", attempt.executor), texts.report.lines().into()),
    }
    if matches!(attempt.check, CheckState::Failed | CheckState::Broken) || !handoff.prepared {
        let start =
            attempt.output.rmatch_indices('\n').nth(OUTPUT_IN_SUMMARY - 1).map_or(0, |it| it.0 + 1);
        section(
            &command_line(handoff),
            text::wrap(&attempt.output[start..], Style::new(), inner).into(),
        );
    }
    let files = reviewed.map_or(&[][..], |reviewed| &reviewed.changes.diff.files);
    let listed = files.iter().take(FILES_IN_SUMMARY).map(|file| diff::listed(file, inner, look));
    let more = files
        .len()
        .checked_sub(FILES_IN_SUMMARY + 1)
        .map(|more| Line::styled(format!("and {} more", more + 1), look.muted));
    let fault = review.and_then(Review::fault).map(|fault| text::wrap(fault, look.muted, inner));
    section("Changes", listed.chain(more).chain(fault.into_iter().flatten()).collect());
    let title =
        brief.group.as_ref().map_or("Goal".into(), |group| format!("Goal, from group {group}"));
    section(&title, texts.goal.lines().into());
    if !handoff.earlier.is_empty() {
        let described =
            handoff.attempts().zip(1..).flat_map(|(it, number)| history(it, number, inner, look));
        section("Attempts", described.collect());
    }
    if let Some(directory) = handoff.directory() {
        let place =
            handoff.branch().map_or("In place".into(), |branch| format!("On branch {branch}"));
        let place = match &handoff.hosting {
            Some(it) if it.project.is_some() => {
                format!("{place}, in {}:{directory}", it.address.host)
            }
            Some(it) => format!(
                "It works on {}. {place} here, in {}",
                it.address.host,
                text::short_path(directory.as_ref(), 200)
            ),
            None => format!("{place}, in {}", text::short_path(directory.as_ref(), 200)),
        };
        section("Where", text::wrap(&place, look.muted, inner).into());
    }
    let notice = text::wrap(&notice(handoff, reviewed).unwrap_or_default(), look.warning, width);
    Summary { notice, sections }
}

fn history(attempt: &Attempt, number: usize, width: usize, look: &Look) -> Vec<Line<'static>> {
    let (why, notes) = match &attempt.reason {
        Reason::Goal => ("", ""),
        Reason::Check => (", after the check failed", ""),
        Reason::Update(_) => (", after an update", ""),
        Reason::Message => (", after your message", ""),
        Reason::Notes(notes) => (", with your notes", notes.as_str()),
    };
    let label = |name| Span::styled(name, look.muted);
    let who = Span::raw(format!("{number}. {}{why}", attempt.executor));
    let mut lines = text::wrap_spans(
        &[who, label("  run "), run(attempt, look), label("  check "), check(attempt, look)],
        width,
    );
    lines.extend(text::hang(
        Span::raw("   "),
        text::wrap(notes, look.muted, width.saturating_sub(3).max(2)),
    ));
    lines
}

/// The executor's latest steps, and the whole of one that asks.
pub fn steps_on_host(state: &HostState, width: usize, look: &Look) -> Vec<Line<'static>> {
    let mut lines: Vec<_> =
        state.steps.iter().map(|step| Line::raw(text::fit(step, width))).collect();
    match &state.asks {
        Some((_, step)) => {
            lines.extend(text::wrap(&format!("Allow this? {step}"), look.warning, width))
        }
        None if lines.is_empty() => {
            lines.push(Line::styled("The executor has made no step.", look.muted))
        }
        None => {}
    }
    lines
}

fn command_line(handoff: &Handoff) -> String {
    let failure = handoff
        .attempt
        .check_cause
        .as_ref()
        .filter(|_| handoff.attempt.check == CheckState::Failed);
    match (&handoff.brief.check, failure) {
        _ if !handoff.prepared => "Preparing the worktree".into(),
        (None, _) => "There is no check command.".into(),
        (Some(command), None) => format!("$ {command}"),
        (Some(command), Some(failure)) => format!("$ {command}  ({failure})"),
    }
}

/// A heading, and the check's output. Until this attempt has any, the last attempt's.
pub fn check_output<'a>(
    handoff: &'a Handoff,
    width: usize,
    look: &Look,
) -> (Vec<Line<'static>>, &'a str) {
    let mut lines = text::wrap(&command_line(handoff), look.accent.bold(), width);
    let mut output = &handoff.attempt.output;
    if handoff.attempt.check == CheckState::Pending
        && let Some(last) = handoff.earlier.last().filter(|last| !last.output.is_empty())
    {
        lines.push(Line::styled("In the last attempt:", look.muted));
        output = &last.output;
    }
    (lines, output)
}

/// Text that is too long to wrap for every frame.
#[derive(Default)]
pub struct Wrapped {
    text: String,
    width: usize,
    lines: Vec<Line<'static>>,
}

impl Wrapped {
    pub fn lines(&mut self, text: &str, width: usize) -> &[Line<'static>] {
        if (self.text.as_str(), self.width) != (text, width) {
            (self.text, self.width) = (text.into(), width);
            self.lines.clear();
            for line in text.lines() {
                // Most lines are short and plain, and need no measuring.
                if line.len() <= width && line.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                    self.lines.push(Line::raw(line.to_owned()));
                } else {
                    self.lines.extend(text::wrap(line, Style::new(), width));
                }
            }
        }
        &self.lines
    }
}
