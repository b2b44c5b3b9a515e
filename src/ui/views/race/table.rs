//! A race's standings, as lines.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::handoff::race::review::Progress;
use crate::handoff::race::{Effort, Race, is_suspect};
use crate::handoff::{Handoff, Review};
use crate::protocol::handoff::{Acceptance, CheckState, RunState};
use crate::protocol::report::State;
use crate::ui::views::{World, changes, handoff};
use crate::ui::{Look, landing, text};
use crate::workbench::Subject;

const GAP: usize = 2;
const MAX_ROUTE: usize = 24;
/// How many lines of a refusal's output are shown. The hand-off's own view has them all.
const MAX_OUTPUT: usize = 3;

pub fn review_of<'a>(handoff: &Handoff, world: &World<'a>) -> Option<&'a Review> {
    world.reviews.get(&Subject::Handoff(handoff.id))
}

fn verdict(handoff: &Handoff, world: &World) -> (State, String) {
    let attempt = &handoff.attempt;
    let task = attempt.task.and_then(|id| world.tasks.get(id).ok());
    let is_open = handoff.acceptance == Acceptance::Pending;
    let (state, words) = match handoff.status() {
        _ if task.is_some_and(|task| task.open_approval().is_some()) => {
            (State::Blocked, "needs approval".into())
        }
        (State::Done, _) if is_open && attempt.check == CheckState::Passed => {
            (State::Done, "passed".into())
        }
        (State::Blocked, words) if attempt.check == CheckState::Passed => {
            (State::Blocked, format!("passed, {words}"))
        }
        (state, words) if is_suspect(handoff) => (state, format!("{words}, suspect")),
        (state, words) => (state, words.into()),
    };
    match world.handoffs.is_stale(handoff) {
        Some(true) if state == State::Done => (State::Blocked, format!("{words}, stale")),
        Some(true) => (state, format!("{words}, stale")),
        _ => (state, words),
    }
}

/// One line for each, in columns. What does not fit is cut on the right.
pub fn rows(ranked: &[&Handoff], world: &World, look: &Look) -> Vec<Vec<Span<'static>>> {
    let cells = |handoff: &&Handoff| {
        let (state, words) = verdict(handoff, world);
        let (glyph, style) = look.state(state);
        let Effort { time, usage } = Effort::of(handoff, world.tasks);
        let placing = world.handoffs.placing(handoff);
        let place = placing.map(|(place, it)| format!("#{place} {}", it.label));
        [
            vec![Span::styled(handoff.id.to_string(), look.accent)],
            vec![Span::raw(text::fit(&handoff.worker(), MAX_ROUTE))],
            vec![Span::styled(format!("{glyph} {words}"), style)],
            vec![Span::styled(place.unwrap_or_default(), look.accent)],
            changes::totals(review_of(handoff, world), look),
            vec![Span::styled(text::spending(time, &usage), look.muted)],
        ]
    };
    let table: Vec<_> = ranked.iter().map(cells).collect();
    let widest = |column: usize| table.iter().map(|row| text::width(&row[column])).max();
    let join = |row: &[Vec<Span<'static>>; 6]| {
        let mut spans = Vec::new();
        for (column, cell) in row.iter().enumerate() {
            if let Some(width) = widest(column).filter(|width| *width > 0) {
                spans.extend(cell.iter().cloned());
                spans.push(Span::raw(" ".repeat(width + GAP - text::width(cell))));
            }
        }
        spans
    };
    table.iter().map(join).collect()
}

/// What there is to say of the race, and of the selected hand-off.
pub fn remarks(
    race: &Race,
    selected: &Handoff,
    world: &World,
    width: usize,
    look: &Look,
) -> Vec<Line<'static>> {
    let mut remarks: Vec<(String, Style)> = Vec::new();
    if race.stops_at_first_pass {
        remarks.push(("The rest are stopped at the first pass.".into(), look.info));
    }
    if let Some(review) = &race.review {
        let by = &review.by;
        match &review.progress {
            Progress::Asked(_) => remarks.push((format!("Being ranked by {by}…"), look.info)),
            Progress::Failed(why) => {
                remarks.push((format!("No ranking from {by}: {why}"), look.warning))
            }
            Progress::Ranked => {}
        }
        if let Some((place, placing)) = world.handoffs.placing(selected) {
            let reasons = placing.reasons.join("\n");
            let label = &placing.label;
            remarks.push((format!("#{place} by {by}, as {label}: {reasons}"), Style::new()));
        }
    }
    if selected.attempt.run == RunState::Failed {
        remarks.push((text::fit(&selected.attempt.report, 2 * width), look.danger));
    }
    remarks.extend(selected.warnings().into_iter().map(|warning| (warning.text, look.warning)));
    let refusal = handoff::refusal(selected, world);
    let mut lines = refusal.map_or(Vec::new(), |it| landing::refusal(it, MAX_OUTPUT, width, look));
    if let Some(site) = selected.open_worktree().filter(|_| !selected.attempt.is_busy()) {
        lines.extend(landing::prospect(&site.root, world.handoffs, width, look));
    }
    lines.extend(remarks.iter().flat_map(|(words, style)| text::wrap(words, *style, width)));
    lines
}
