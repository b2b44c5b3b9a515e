//! A discussion as lines: each round's answers in columns, or stacked where there is no room.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::group::{Group, Question, Status, Turn};
use crate::protocol::report::State;
use crate::protocol::run::Usage;
use crate::task::{Entry, Runs, describe_step};
use crate::ui::{Look, markdown, text};

const MIN_COLUMN: usize = 34;
const GUTTER: &str = " │ ";
const GUTTER_WIDTH: usize = 3;
const INVITATION: &str = "Ask a question below. Every member answers at once, without seeing the others; in round 2 each \
    critiques the rest. Then one of them writes the conclusion, which you can hand to an agent.";

type Lines = Vec<Line<'static>>;

/// All that can change in a part of the page.
#[derive(PartialEq)]
enum Part {
    Question(usize),
    Round(Vec<Status>),
    Conclusion(u32),
    /// Laid out for every frame.
    Live,
}

/// Keeps each part as it was laid out, until something in it changes.
#[derive(Default)]
pub struct Page {
    for_screen: Option<(usize, Look)>,
    parts: Vec<(Part, Lines)>,
}

pub fn state_of(turn: &Turn) -> State {
    match turn.status {
        Status::Pending { .. } => State::Working,
        Status::Answered => State::Done,
        Status::Failed(_) => State::Error,
        Status::Stopped | Status::Interrupted => State::Idle,
    }
}

/// What all the answers took together.
pub fn total(group: &Group) -> Option<String> {
    let (mut time, mut usage) = (Duration::ZERO, Usage::default());
    for question in &group.questions {
        let slowest = |round| {
            question.turns.iter().filter(|turn| turn.round == round).map(|turn| turn.time).max()
        };
        time += (1..=question.rounds).filter_map(slowest).sum::<Duration>();
        question.turns.iter().for_each(|turn| usage += turn.usage);
    }
    (!group.questions.is_empty()).then(|| text::spending(time, &usage))
}

fn rule(title: &str, style: Style, look: &Look, width: usize) -> [Line<'static>; 2] {
    let title = Span::styled(text::fit(&format!("{title} "), width), style);
    let rest = Span::styled("─".repeat(width.saturating_sub(title.width())), look.border);
    [Line::default(), Line::from(vec![title, rest])]
}

impl Page {
    pub fn lines(
        &mut self,
        group: &Group,
        runs: &Runs,
        look: &Look,
        width: usize,
    ) -> Vec<&Line<'static>> {
        if self.for_screen.as_ref().is_none_or(|(known, old)| *known != width || old != look) {
            *self = Self { for_screen: Some((width, look.clone())), parts: Vec::new() };
        }
        let mut before = std::mem::take(&mut self.parts).into_iter();
        let mut add = |part: Part, lay_out: &dyn Fn() -> Lines| {
            let known = before.next().filter(|(known, _)| *known == part && part != Part::Live);
            self.parts.push(known.unwrap_or_else(|| (part, lay_out())));
        };
        for (number, question) in group.questions.iter().enumerate() {
            add(Part::Question(number), &|| {
                let text = text::wrap(&question.text, Style::new().bold(), width.saturating_sub(2));
                let gap = (number > 0).then(Line::default);
                gap.into_iter().chain(text::hang(Span::styled("› ", look.accent), text)).collect()
            });
            for round in 1..=question.rounds {
                let turns = question.turns.iter().filter(|turn| turn.round == round);
                let part = match turns.clone().any(Turn::is_pending) {
                    true => Part::Live,
                    false => Part::Round(turns.map(|turn| turn.status.clone()).collect()),
                };
                add(part, &|| lay_out_round(group, question, round, runs, look, width));
            }
            let conclusion = group.conclusion.as_ref().filter(|it| it.after_question == number + 1);
            // Always a part, so that those after it keep their places.
            add(Part::Conclusion(group.conclusion_revision), &|| {
                let Some(conclusion) = conclusion else { return Vec::new() };
                let title = format!("Conclusion, by {}", conclusion.by);
                let rule = rule(&title, look.accent.bold(), look, width);
                rule.into_iter()
                    .chain(markdown::render(&conclusion.markdown(), width, look))
                    .collect()
            });
        }
        add(Part::Live, &|| last_note(group, look, width));
        self.parts.iter().flat_map(|(_, lines)| lines).collect()
    }
}

fn last_note(group: &Group, look: &Look, width: usize) -> Lines {
    let (note, style) = match (group.chairing, &group.chair_error) {
        _ if group.questions.is_empty() => {
            return text::wrap(INVITATION, look.muted, width.min(80));
        }
        (Some(chairing), _) => (
            format!("◐ {} is writing the conclusion", group.members[chairing.member].name),
            look.info,
        ),
        (None, Some(error)) => (format!("✗ No conclusion: {error}"), look.danger),
        (None, None) => return Vec::new(),
    };
    text::wrap(&format!("\n{note}"), style, width)
}

fn lay_out_round(
    group: &Group,
    question: &Question,
    round: u8,
    runs: &Runs,
    look: &Look,
    width: usize,
) -> Lines {
    let mut turns: Vec<&Turn> = question.turns.iter().filter(|turn| turn.round == round).collect();
    if turns.is_empty() {
        return Vec::new();
    }
    turns.sort_by_key(|turn| turn.member);
    let most = ((width + GUTTER_WIDTH) / (MIN_COLUMN + GUTTER_WIDTH)).max(1);
    // Six where five fit are two rows of three.
    let across = turns.len().div_ceil(turns.len().div_ceil(most));
    let column = (width + GUTTER_WIDTH) / across - GUTTER_WIDTH;
    let mut lines = rule(
        if round == 1 { "Round 1: on their own" } else { "Round 2: having read the others" },
        look.muted,
        look,
        width,
    )
    .to_vec();
    for (number, band) in turns.chunks(across).enumerate() {
        let cards: Vec<Lines> =
            band.iter().map(|turn| card(group, turn, runs, look, column)).collect();
        lines.extend((number > 0).then(Line::default));
        for row in 0..cards.iter().map(Vec::len).max().unwrap_or(0) {
            let cells = cards.iter().map(|card| {
                let mut spans = card.get(row).map(|line| line.spans.clone()).unwrap_or_default();
                spans.push(Span::raw(" ".repeat(column.saturating_sub(text::width(&spans)))));
                spans
            });
            lines.push(Line::from(
                cells.collect::<Vec<_>>().join(&Span::styled(GUTTER, look.border)),
            ));
        }
    }
    lines
}

fn card(group: &Group, turn: &Turn, runs: &Runs, look: &Look, width: usize) -> Lines {
    let turn = turn.live(runs);
    let (glyph, style) = look.state(state_of(&turn));
    let word = match turn.status {
        Status::Stopped => "stopped".into(),
        Status::Interrupted => "interrupted".into(),
        _ => state_of(&turn).to_string(),
    };
    let name = Span::styled(group.members[turn.member].name.clone(), look.accent.bold());
    let mut lines =
        text::wrap_spans(&[name, Span::styled(format!("  {glyph} {word}"), style)], width);
    let facts = [
        turn.route.clone(),
        Some(text::spending(turn.time, &turn.usage)),
        (turn.fresh && turn.round == 1).then(|| "fresh conversation".into()),
    ];
    lines.extend(text::wrap(
        &facts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        look.muted,
        width,
    ));
    lines.extend(markdown::render(&turn.text, width, look));
    match &turn.status {
        Status::Failed(cause) => lines.extend(text::wrap(cause, look.danger, width)),
        Status::Pending { run, .. } => {
            if let Some(Entry::Tool { tool, input, .. }) =
                runs.get(*run).ok().and_then(|record| record.turn().last())
            {
                lines.push(Line::from(Span::styled(
                    text::fit(&format!("▸ {}", describe_step(tool, input)), width),
                    look.muted,
                )));
            }
        }
        _ => {}
    }
    lines
}
