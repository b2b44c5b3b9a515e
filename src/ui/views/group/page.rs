//! A discussion as lines: each round's answers in columns, or stacked where there is no room.

use std::collections::BTreeMap;
use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::group::{Group, MemberId, Question, Status, Turn};
use crate::protocol::report::State;
use crate::protocol::run::Usage;
use crate::task::{Entry, Tasks, describe_step};
use crate::ui::scroll::Sheet;
use crate::ui::{Look, markdown, text, transcript};

const MIN_COLUMN: usize = 34;
const GUTTER: &str = " │ ";
const GUTTER_WIDTH: usize = 3;
const INVITATION: &str = "Ask a question below. Every member answers at once, without seeing the others; in round 2 each \
    critiques the rest. Then one of them writes the conclusion, which you can hand to an agent.";

type Lines = Vec<Line<'static>>;

/// Keeps each part as it was laid out, until something in it changes.
#[derive(Default)]
pub struct Page {
    pub shows_reasoning: bool,
    for_screen: Option<(usize, Look)>,
    questions: Vec<LaidQuestion>,
    conclusion: Option<LaidConclusion>,
    last_note: Lines,
    gutter: Lines,
}

struct LaidQuestion {
    text: Lines,
    rounds: Vec<Round>,
}

struct LaidConclusion {
    revision: u32,
    after_question: usize,
    lines: Lines,
}

#[derive(Default)]
struct Round {
    title: Lines,
    /// How many cards stand side by side, and how wide each is.
    across: usize,
    column: usize,
    cards: BTreeMap<MemberId, Card>,
}

/// One member's turn.
#[derive(Default)]
struct Card {
    /// The turn's status and time, and the column's width, as they were laid out.
    version: Option<(Status, Duration, usize)>,
    head: Lines,
    /// The reasoning's length, whether it is open, and the column's width, as they were laid out.
    reasoning_version: (usize, bool, usize),
    reasoning: Lines,
    replies: Vec<markdown::Layout>,
    foot: Lines,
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
    /// Lays out what has changed.
    pub fn update(&mut self, group: &Group, tasks: &Tasks, look: &Look, width: usize) {
        if self.for_screen.as_ref().is_none_or(|(known, old)| *known != width || old != look) {
            let gutter = vec![Span::styled(GUTTER, look.border).into()];
            let (shows_reasoning, for_screen) = (self.shows_reasoning, Some((width, look.clone())));
            *self = Self { shows_reasoning, for_screen, gutter, ..Self::default() };
        }
        for question in group.questions.iter().skip(self.questions.len()) {
            let text = text::wrap(&question.text, Style::new().bold(), width.saturating_sub(2));
            let text = text::hang(Span::styled("› ", look.accent), text);
            self.questions.push(LaidQuestion { text, rounds: Vec::new() });
        }
        for (question, laid) in group.questions.iter().zip(&mut self.questions) {
            laid.rounds.resize_with(question.rounds.into(), Round::default);
            for (round, number) in laid.rounds.iter_mut().zip(1..) {
                round.arrange(question, number, look, width);
                for turn in question.turns.iter().filter(|turn| turn.round == number) {
                    let card = round.cards.entry(turn.member).or_default();
                    card.update(group, turn, tasks, look, round.column);
                    card.update_reasoning(
                        &turn.thought(tasks),
                        self.shows_reasoning,
                        look,
                        round.column,
                    );
                }
            }
        }
        let revision = group.conclusion_revision;
        if self.conclusion.as_ref().is_none_or(|laid| laid.revision != revision) {
            self.conclusion = group.conclusion.as_ref().map(|conclusion| {
                let title = format!("Conclusion, by {}", conclusion.by);
                let mut lines = rule(&title, look.accent.bold(), look, width).to_vec();
                lines.extend(markdown::render(&conclusion.markdown(), width, look));
                LaidConclusion { revision, after_question: conclusion.after_question, lines }
            });
        }
        self.last_note = last_note(group, look, width);
    }

    pub fn sheet(&self) -> Sheet<'_> {
        let mut sheet = Sheet::default();
        for (question, number) in self.questions.iter().zip(1..) {
            if number > 1 {
                sheet.add_blank_line();
            }
            sheet.add(0, &question.text);
            for round in question.rounds.iter().filter(|round| !round.cards.is_empty()) {
                round.add_to(&mut sheet, &self.gutter);
            }
            if let Some(laid) = self.conclusion.as_ref().filter(|it| it.after_question == number) {
                sheet.add(0, &laid.lines);
            }
        }
        sheet.add(0, &self.last_note);
        sheet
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

impl Round {
    /// Finds the columns for as many turns as the round has so far.
    fn arrange(&mut self, question: &Question, round: u8, look: &Look, width: usize) {
        let turns = question.turns.iter().filter(|turn| turn.round == round).count().max(1);
        let most = ((width + GUTTER_WIDTH) / (MIN_COLUMN + GUTTER_WIDTH)).max(1);
        // Six where five fit are two rows of three.
        self.across = turns.div_ceil(turns.div_ceil(most));
        self.column = (width + GUTTER_WIDTH) / self.across - GUTTER_WIDTH;
        if self.title.is_empty() {
            let title = if round == 1 {
                "Round 1: on their own"
            } else {
                "Round 2: having read the others"
            };
            self.title = rule(title, look.muted, look, width).to_vec();
        }
    }

    fn add_to<'a>(&'a self, sheet: &mut Sheet<'a>, gutter: &'a Lines) {
        sheet.add(0, &self.title);
        let cards: Vec<&Card> = self.cards.values().collect();
        let stride = self.column + GUTTER_WIDTH;
        for (number, band) in cards.chunks(self.across).enumerate() {
            if number > 0 {
                sheet.add_blank_line();
            }
            let top = sheet.height();
            for (place, card) in band.iter().enumerate() {
                sheet.put(top, place * stride, card.sheet());
            }
            for place in 1..band.len() {
                sheet.fill(top..sheet.height(), place * stride - GUTTER_WIDTH, gutter);
            }
        }
    }
}

impl Card {
    fn update(&mut self, group: &Group, turn: &Turn, tasks: &Tasks, look: &Look, width: usize) {
        let version = Some((turn.status.clone(), turn.time, width));
        if self.version == version && !turn.is_pending() {
            return;
        }
        self.version = version;
        self.head = head(group, turn.spent(tasks).as_ref().unwrap_or(turn), look, width);
        let replies = turn.said(tasks);
        self.replies.resize_with(replies.len(), Default::default);
        for ((layout, text), number) in self.replies.iter_mut().zip(&replies).zip(1..) {
            layout.update(text, turn.is_pending() && number == replies.len(), width, look);
        }
        self.foot = foot(turn, tasks, look, width);
    }

    fn update_reasoning(&mut self, thoughts: &[&str], is_open: bool, look: &Look, width: usize) {
        let version = (thoughts.iter().map(|thought| thought.len()).sum(), is_open, width);
        if std::mem::replace(&mut self.reasoning_version, version) != version {
            self.reasoning = match thoughts {
                [] => Vec::new(),
                _ => {
                    transcript::reasoning(&thoughts.join("\n\n"), is_open, look.muted, width, look)
                }
            };
        }
    }

    fn sheet(&self) -> Sheet<'_> {
        let mut sheet = Sheet::of(&self.head);
        sheet.add(0, &self.reasoning);
        for (number, reply) in self.replies.iter().filter(|it| !it.lines().is_empty()).enumerate() {
            if number > 0 {
                sheet.add_blank_line();
            }
            sheet.add(0, reply.lines());
        }
        sheet.add(0, &self.foot);
        sheet
    }
}

/// Who speaks, how far they are, and what it has taken.
fn head(group: &Group, turn: &Turn, look: &Look, width: usize) -> Lines {
    let (glyph, style) = look.state(state_of(turn));
    let word = match turn.status {
        Status::Stopped => "stopped".into(),
        Status::Interrupted => "interrupted".into(),
        _ => state_of(turn).to_string(),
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
    lines
}

/// Why the turn failed, or the step that it is at.
fn foot(turn: &Turn, tasks: &Tasks, look: &Look, width: usize) -> Lines {
    match &turn.status {
        Status::Failed(cause) => text::wrap(cause, look.danger, width),
        Status::Pending { task, .. }
            if let Some(Entry::Tool { tool, input, .. }) =
                tasks.get(*task).ok().and_then(|task| task.turn().last()) =>
        {
            let step = text::fit(&format!("▸ {}", describe_step(tool, input)), width);
            vec![Span::styled(step, look.muted).into()]
        }
        _ => Vec::new(),
    }
}
