//! A race: its standings, and the diffs of any two of its hand-offs side by side.

mod table;

use std::cell::RefCell;
use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::{Paragraph, Widget};

use super::changes::Changes;
use super::{Heading, View, World, handoff, offered};
use crate::command::{Command, HandoffCommand, Listing, RankRace, ReviewTarget};
use crate::handoff::Handoff;
use crate::protocol::handoff::{Acceptance, HandoffId};
use crate::protocol::race::RaceId;
use crate::protocol::report::State;
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};
use crate::ui::{Look, Step, races, text};
use crate::workbench::Subject;

/// What the keys move in, and the mouse points at.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Table,
    Left,
    Right,
}

pub struct RaceView {
    id: RaceId,
    /// Its diff is on the left. None while that is the best.
    selected: Option<HandoffId>,
    /// Its diff is on the right. None while that is the best of the others.
    pinned: Option<HandoffId>,
    focus: Part,
    /// The user's place in each diff.
    diffs: RefCell<BTreeMap<HandoffId, Changes>>,
    /// Where each row and each diff was drawn.
    drawn: RefCell<Vec<(Rect, Part, HandoffId)>>,
}

/// The hand-offs, best first, and the two whose diffs are shown.
struct Lineup<'a> {
    ranked: Vec<&'a Handoff>,
    left: &'a Handoff,
    right: Option<&'a Handoff>,
}

impl RaceView {
    pub fn new(id: RaceId) -> Self {
        Self {
            id,
            selected: None,
            pinned: None,
            focus: Part::Table,
            diffs: RefCell::default(),
            drawn: RefCell::default(),
        }
    }

    /// A side that the user has not chosen keeps what was last drawn there, so that a key acts on
    /// what is on screen even if the standings have just changed. Drawing forgets that first.
    fn lineup<'a>(&self, world: &World<'a>) -> Option<Lineup<'a>> {
        let drawn = |side| self.drawn.borrow().iter().find(|it| it.1 == side).map(|it| it.2);
        let selected = self.selected.or(drawn(Part::Left));
        let pinned = self.pinned.or(drawn(Part::Right));
        let ranked = world.handoffs.ranked(self.id, world.tasks);
        let left = *ranked.iter().find(|it| Some(it.id) == selected).or(ranked.first())?;
        let mut others = ranked.iter().copied().filter(|it| it.id != left.id);
        let right = others.clone().find(|it| Some(it.id) == pinned).or(others.next());
        Some(Lineup { ranked, left, right })
    }

    fn resumable(&self, world: &World) -> Vec<HandoffId> {
        let members = world.handoffs.members(self.id);
        members.filter(|it| it.ensure_resumable().is_ok()).map(|it| it.id).collect()
    }

    fn stops_at_first_pass(&self, world: &World) -> bool {
        world.handoffs.races.get(self.id).is_ok_and(|race| race.stops_at_first_pass)
    }

    fn act(&self, event: &KeyEvent, lineup: &Lineup, world: &World) -> Option<Step> {
        let id = lineup.left.id;
        let key = event.chord();
        let command = match (event.text().as_deref(), key.code, key.mods) {
            (_, KeyCode::Char('c'), Mods::CTRL) => HandoffCommand::Stop { id, race: true },
            (Some("q"), ..) | (_, KeyCode::Esc, _) => return Some(Step::Close),
            (_, KeyCode::Enter, _) if self.focus == Part::Table => {
                HandoffCommand::Open { id: Some(id) }
            }
            (Some("a"), ..) => return Some(handoff::ask_to_accept(lineup.left, "", world)),
            (Some("A"), ..) => return Some(Step::Run(handoff::accept_command(id, true, world))),
            (Some("U"), ..) => HandoffCommand::Update { id },
            (Some("S"), ..) => {
                return Some(Step::Open(races::share_prompt(lineup.left, lineup.right?)));
            }
            (Some("v"), ..) => HandoffCommand::Rank(RankRace {
                id,
                agent: None,
                group: None,
                listing: Listing::default(),
            }),
            (Some("f"), ..) => {
                HandoffCommand::FirstPass { id, off: self.stops_at_first_pass(world) }
            }
            (Some("r"), ..) => HandoffCommand::Resume { ids: self.resumable(world) },
            (Some("x"), ..) => HandoffCommand::Discard { id, force: false },
            (Some("X"), ..) => {
                let id = world.handoffs.winner(self.id).map_or(id, |winner| winner.id);
                HandoffCommand::Keep { id, force: false }
            }
            (Some("R"), ..) => return Some(Step::Run(Command::Review(ReviewTarget::default()))),
            _ => return None,
        };
        Some(Step::Run(command.into()))
    }

    fn move_in_table(&mut self, code: KeyCode, Lineup { ranked, left, right }: &Lineup) {
        let position = |handoff: &Handoff| ranked.iter().position(|it| it.id == handoff.id);
        let row = position(left).unwrap_or(0);
        let others: Vec<_> = ranked.iter().map(|it| it.id).filter(|id| *id != left.id).collect();
        let shown = others.iter().position(|id| Some(*id) == right.map(|it| it.id));
        let turned = |by: usize| Some(others[(shown? + by) % others.len()]);
        match code {
            KeyCode::Down | KeyCode::Char('j') => {
                self.selected = Some(ranked.get(row + 1).unwrap_or(left).id)
            }
            KeyCode::Up | KeyCode::Char('k') => self.selected = Some(ranked[row.max(1) - 1].id),
            KeyCode::Right | KeyCode::Char('l') => self.pinned = turned(1),
            KeyCode::Left | KeyCode::Char('h') => self.pinned = turned(others.len().max(1) - 1),
            _ => {}
        }
    }

    fn draw_table(&self, lineup: &Lineup, world: &World, look: &Look, area: Rect, to: &mut Buffer) {
        let rows = table::rows(&lineup.ranked, world, look);
        let selected = lineup.ranked.iter().position(|it| it.id == lineup.left.id).unwrap_or(0);
        let first = (selected + 1).saturating_sub(area.height.into());
        for ((handoff, spans), row) in lineup.ranked.iter().zip(rows).skip(first).zip(area.rows()) {
            let is_left = handoff.id == lineup.left.id;
            let is_right = lineup.right.is_some_and(|right| right.id == handoff.id);
            let mark = match (is_left, is_right) {
                (true, _) => "◧ ",
                (_, true) => "◨ ",
                _ => "  ",
            };
            text::put(to, row, [vec![Span::styled(mark, look.accent)], spans].concat());
            if is_left && self.focus == Part::Table {
                to.set_style(row, look.selected);
            }
            self.drawn.borrow_mut().push((row, Part::Table, handoff.id));
        }
    }

    fn draw_diff(
        &self,
        (part, handoff): (Part, &Handoff),
        world: &World,
        look: &Look,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let [title, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let style = if self.focus == part { look.selected.bold() } else { look.accent.bold() };
        let name = format!(" {} {} ", handoff.id, handoff.worker());
        let rule = Span::styled("─".repeat(area.width.into()), look.border);
        text::put(
            buffer,
            title,
            vec![Span::styled(text::fit(&name, area.width.into()), style), rule],
        );
        self.drawn.borrow_mut().push((area, part, handoff.id));
        if body.is_empty() {
            return;
        }
        if handoff.site.is_none() {
            return text::put(
                buffer,
                body,
                vec![Span::styled("There is no work yet.", look.muted)],
            );
        }
        let mut diffs = self.diffs.borrow_mut();
        let changes = diffs.entry(handoff.id).or_insert_with(|| Changes::new(""));
        changes.draw_diff(table::review_of(handoff, world), look, body, buffer);
    }
}

impl View for RaceView {
    fn heading(&self, world: &World) -> Heading {
        let Some(first) = world.handoffs.members(self.id).next() else { return Heading::default() };
        let (state, words) = world.handoffs.race_status(self.id);
        Heading { title: text::fit(first.title(), 100), state: Some((state, Some(words))) }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let Some(Lineup { left, right, .. }) = self.lineup(world) else { return Vec::new() };
        let handoffs = world.handoffs;
        let is_on_errand = handoffs.prospect_of(left).is_some_and(|it| it.progress().is_some());
        let is_working = is_on_errand || handoffs.race_status(self.id).0 == State::Working;
        let is_racing = handoffs.members(self.id).any(|it| it.attempt.is_busy());
        let in_table = self.focus == Part::Table;
        let is_open = left.ensure_open().is_ok();
        let is_won = handoffs.winner(self.id).is_some();
        let has_open = handoffs.members(self.id).any(|it| it.acceptance == Acceptance::Pending);
        let first_pass = if self.stops_at_first_pass(world) { "let all end" } else { "first pass" };
        offered([
            (in_table, "↑↓ ←→", "pick"),
            (!in_table, "n p", "file"),
            (true, "Tab", "diffs"),
            (is_won && has_open, "X", "discard rest"),
            (is_working, "C-c", "stop"),
            (is_racing && left.brief.check.is_some(), "f", first_pass),
            (is_open, "a", "accept"),
            (is_open, "A", "commit"),
            (!self.resumable(world).is_empty(), "r", "resume"),
            (handoffs.can_be_ranked(self.id), "v", "rank"),
            (in_table, "Enter", "open"),
            (right.is_some_and(|it| it.ensure_open().is_ok()), "S", "send diff"),
            (is_open && handoffs.outlook_of(left).is_some_and(|it| it.is_behind), "U", "update"),
            (is_open, "x", "discard"),
            (!is_won && has_open, "X", "discard rest"),
            (true, "Esc", "close"),
        ])
    }

    fn draw(&self, world: &World, look: &Look, _: bool, area: Rect, buffer: &mut Buffer) {
        self.drawn.borrow_mut().clear();
        let (Some(lineup), Ok(race)) = (self.lineup(world), world.handoffs.races.get(self.id))
        else {
            return;
        };
        let area = area.inner(Margin::new(1, 0));
        let remarks = table::remarks(race, lineup.left, world, area.width.into(), look);
        let heights = [
            Constraint::Length(lineup.ranked.len() as u16),
            Constraint::Length(remarks.len().min(usize::from(area.height / 3)) as u16),
            Constraint::Fill(1),
        ];
        let [rows, said, diffs] = Layout::vertical(heights).areas(area);
        self.draw_table(&lineup, world, look, rows, buffer);
        Paragraph::new(remarks).render(said, buffer);
        let right = lineup.right.map(|right| (Part::Right, right));
        let sides: Vec<_> = [(Part::Left, lineup.left)].into_iter().chain(right).collect();
        let halves = Layout::horizontal(vec![Constraint::Fill(1); sides.len()]).spacing(2);
        for (side, half) in sides.into_iter().zip(halves.split(diffs).iter()) {
            self.draw_diff(side, world, look, *half, buffer);
        }
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        let Some(lineup) = self.lineup(world) else { return Step::Close };
        if let Some(step) = self.act(event, &lineup, world) {
            return step;
        }
        let key = event.key();
        let is_back = key.mods.contains(Mods::SHIFT);
        let read = match (key.code, self.focus) {
            (KeyCode::Tab, focus) => {
                self.focus = match (focus, is_back) {
                    (Part::Table, false) | (Part::Right, true) => Part::Left,
                    (Part::Left, false) | (Part::Table, true) => Part::Right,
                    (Part::Right, false) | (Part::Left, true) => Part::Table,
                };
                // What is being read must stay, whatever becomes of the standings.
                self.selected = Some(lineup.left.id);
                self.pinned = lineup.right.map(|right| right.id);
                None
            }
            (code, Part::Table) => {
                self.move_in_table(code, &lineup);
                None
            }
            (_, Part::Left) => Some(lineup.left),
            (_, Part::Right) => lineup.right,
        };
        match read.and_then(|it| Some((it, self.diffs.get_mut().get_mut(&it.id)?))) {
            Some((handoff, diff)) => diff.browse(event, table::review_of(handoff, world), false),
            None => Step::Stay,
        }
    }

    fn mouse(&mut self, event: &MouseEvent, world: &World) -> Step {
        let at = (event.col, event.row).into();
        let hit = self.drawn.get_mut().iter().find(|(area, ..)| area.contains(at));
        let Some(&(_, part, id)) = hit else { return Step::Stay };
        if event.kind == MouseKind::Press(Button::Left) {
            self.focus = part;
            let side = if part == Part::Right { &mut self.pinned } else { &mut self.selected };
            *side = Some(id);
        }
        if let Some(diff) = self.diffs.get_mut().get_mut(&id).filter(|_| part != Part::Table) {
            diff.mouse(event, world.reviews.get(&Subject::Handoff(id)));
        }
        Step::Stay
    }
}
