//! The review of a hand-off: its summary, changes, check and steps, and the user's decision.

mod accept;
mod pages;

use std::cell::RefCell;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

pub(super) use self::accept::{accept_command, ask_to_accept};
use super::changes::{self, Changes};
use super::{Heading, View, World, offered};
use crate::command::{
    Command, ExecutorChoice, HandoffCommand, ReviewTarget, TaskCommand, Verdict, WorktreeCommand,
};
use crate::handoff::{Executor, Handoff, Review};
use crate::protocol::Route;
use crate::protocol::handoff::{Acceptance, CheckState, HandoffId, RunState, WarningKind};
use crate::protocol::report::State;
use crate::task::Task;
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};
use crate::ui::scroll::{Scroll, Sheet};
use crate::ui::transcript::TranscriptView;
use crate::ui::{Look, Overlay, Step, handoffs, races, text};
use crate::workbench::Subject;
use crate::worktree::Worktree;

#[derive(Clone, Copy, PartialEq)]
enum Page {
    Summary,
    Changes,
    Check,
    Steps,
}

const PAGES: [(Page, &str); 4] = [
    (Page::Summary, "Summary"),
    (Page::Changes, "Changes"),
    (Page::Check, "Check"),
    (Page::Steps, "Steps"),
];

pub struct HandoffView {
    id: HandoffId,
    /// None while it follows the work.
    chosen: Option<Page>,
    summary: Scroll,
    texts: RefCell<pages::Texts>,
    check: Scroll,
    output: RefCell<pages::Wrapped>,
    changes: Changes,
    /// With the number of the attempt that it is laid out for.
    steps: RefCell<(usize, TranscriptView)>,
    /// How many places after the current executor the notes go.
    executor: usize,
    tabs: RefCell<Vec<(Rect, Page)>>,
}

impl HandoffView {
    pub fn new(id: HandoffId, draft: &str) -> Self {
        let mut summary = Scroll::default();
        summary.show(0);
        let (check, output, steps, tabs) = Default::default();
        Self {
            id,
            chosen: None,
            summary,
            texts: RefCell::default(),
            check,
            output,
            changes: Changes::new(draft),
            steps,
            executor: 0,
            tabs,
        }
    }

    fn page(&self, handoff: &Handoff) -> Page {
        self.chosen.unwrap_or(match (handoff.attempt.run, handoff.attempt.check) {
            (RunState::Queued | RunState::Running, _)
                if handoff.attempt.task.is_some() || handoff.hosting.is_some() =>
            {
                Page::Steps
            }
            (_, CheckState::Running) => Page::Check,
            _ => Page::Summary,
        })
    }

    fn review<'a>(&self, world: &World<'a>) -> Option<&'a Review> {
        world.reviews.get(&Subject::Handoff(self.id))
    }

    fn worktree<'a>(&self, world: &World<'a>) -> Option<&'a Worktree> {
        self.review(world)?.reviewed()?.worktree.as_ref()
    }

    /// The current one, then the installed agents, then the live ones in its directory.
    fn next_executor(&self, handoff: &Handoff, world: &World) -> Executor {
        let is_installed =
            |name: &str| world.library.reports.get(name).is_some_and(|it| it.installed);
        let agents = world.catalog.iter().filter(|it| {
            it.can_run_headless() && (handoff.hosting.is_some() || is_installed(&it.name))
        });
        let panes = world.workbench.in_order().filter(|pane| {
            pane.is_agent()
                && handoff.hosting.is_none()
                && handoff.site.as_ref().is_some_and(|it| pane.place.is_within(&it.root))
        });
        let others = agents
            .map(|it| Executor::Run(Route::of(&it.name)))
            .chain(panes.map(|it| Executor::Pane(it.id)));
        let mut all = vec![handoff.attempt.executor.clone()];
        all.extend(others.filter(|other| *other != handoff.attempt.executor));
        all.swap_remove(self.executor % all.len())
    }

    fn write(&mut self, event: &KeyEvent, handoff: &Handoff, world: &World) -> Step {
        if self.changes.is_sending() && event.key().code == KeyCode::Tab {
            self.executor += 1;
            return Step::Stay;
        }
        let Some(text) = self.changes.write(event) else { return Step::Stay };
        let executor = match self.next_executor(handoff, world) {
            Executor::Run(route) => ExecutorChoice { agent: Some(route.to_string()), pane: None },
            Executor::Pane(id) => ExecutorChoice { agent: None, pane: Some(id.to_string()) },
        };
        Step::Submit(HandoffCommand::Rework { id: self.id, text, executor }.into())
    }

    fn act(&mut self, event: &KeyEvent, handoff: &Handoff, world: &World) -> Option<Step> {
        let (id, key) = (self.id, event.chord());
        let answer = |verdict| {
            let approval = Some(open_approval(handoff, world)?);
            Some(Step::Run(match task(handoff, world) {
                Some(task) => TaskCommand::Answer { task: task.id, verdict, approval }.into(),
                None => HandoffCommand::Answer { id, verdict, approval }.into(),
            }))
        };
        let command = match (event.text().as_deref(), key.code, key.mods) {
            (_, KeyCode::Char('y'), Mods::CTRL) if self.page(handoff) == Page::Steps => {
                return answer(Verdict::Allow);
            }
            (_, KeyCode::Char('y'), Mods::CTRL) => {
                // Nothing is allowed unseen.
                open_approval(handoff, world)?;
                self.chosen = Some(Page::Steps);
                return Some(Step::Stay);
            }
            (_, KeyCode::Char('n'), Mods::CTRL) => return answer(Verdict::Deny),
            (_, KeyCode::Char('c'), Mods::CTRL) => HandoffCommand::Stop { id, race: false }.into(),
            (Some("q"), ..) | (_, KeyCode::Esc, _) => return Some(Step::Close),
            (Some("a"), ..) => return Some(ask_to_accept(handoff, &self.draft(), world)),
            (Some("A"), ..) => accept_command(id, true, world),
            (Some("U"), ..) => {
                self.chosen = None;
                HandoffCommand::Update { id }.into()
            }
            (Some("P"), ..) => HandoffCommand::Publish { id, options: Default::default() }.into(),
            (Some("r"), ..) if handoff.acceptance == Acceptance::Pending => {
                self.changes.compose();
                return Some(Step::Stay);
            }
            (Some("t"), ..) => {
                self.chosen = None;
                HandoffCommand::Check { id, command: None }.into()
            }
            (Some("e"), ..) if handoff.acceptance == Acceptance::Pending => {
                self.chosen = None;
                return Some(Step::Open(handoffs::check_form(handoff)));
            }
            (Some("u"), ..) if handoff.acceptance == Acceptance::Accepted => {
                let question = "Undo the accept? What you have changed since stays.".into();
                let command = HandoffCommand::Undo { id }.into();
                return Some(Step::Open(Overlay::Confirm { question, command }));
            }
            (Some("C"), ..) if handoff.race.is_some() => races::compare(id).into(),
            (_, KeyCode::Enter, _)
                if handoff.hosting.as_ref().is_some_and(|it| it.contact.is_lost) =>
            {
                HandoffCommand::Resume { ids: vec![id] }.into()
            }
            (Some("o"), ..) => HandoffCommand::Pane { id }.into(),
            (Some("R"), ..) => Command::Review(ReviewTarget::default()),
            (Some("x"), ..) if handoff.acceptance == Acceptance::Pending => {
                HandoffCommand::Discard { id, force: false }.into()
            }
            (Some("x"), ..) => match self.worktree(world) {
                Some(worktree) => {
                    let worktree = Some(worktree.path.display().to_string());
                    WorktreeCommand::Remove { worktree, force: false }.into()
                }
                None => HandoffCommand::Delete { id, force: false }.into(),
            },
            _ => return None,
        };
        Some(Step::Run(command))
    }

    fn draw_tabs(&self, page: Page, look: &Look, row: Rect, buffer: &mut Buffer) -> Rect {
        let (mut rest, mut tabs) = (row, self.tabs.borrow_mut());
        tabs.clear();
        for (each, name) in PAGES {
            let label = Span::styled(
                format!(" {} {name} ", each as usize + 1),
                if each == page { look.selected.bold() } else { look.muted },
            );
            let place = Rect { width: label.width() as u16, ..rest }.intersection(rest);
            text::put(buffer, place, vec![label]);
            tabs.push((place, each));
            rest = Rect { x: place.right(), width: rest.width - place.width, ..rest };
        }
        rest
    }
}

/// Why the last accept, update or push failed.
pub(super) fn refusal<'a>(handoff: &'a Handoff, world: &World<'a>) -> Option<&'a str> {
    let there = handoff.hosting.as_ref().and_then(|hosting| hosting.contact.refusal.as_deref());
    there.or_else(|| world.handoffs.prospect_of(handoff)?.refusal.as_deref())
}

/// The number of the approval that its executor waits for, here or on its host.
fn open_approval(handoff: &Handoff, world: &World) -> Option<u64> {
    match &handoff.hosting {
        Some(hosting) => Some(hosting.state.asks.as_ref()?.0),
        None => Some(task(handoff, world)?.open_approval()?.0),
    }
}

fn task<'a>(handoff: &Handoff, world: &World<'a>) -> Option<&'a Task> {
    world.tasks.get(handoff.attempt.task?).ok()
}

fn scroll_by_key(scroll: &mut Scroll, event: &KeyEvent) {
    match event.key().code {
        KeyCode::Down | KeyCode::Char('j') => scroll.by(1),
        KeyCode::Up | KeyCode::Char('k') => scroll.by(-1),
        KeyCode::Home | KeyCode::Char('g') => scroll.show(0),
        KeyCode::End | KeyCode::Char('G') => scroll.follow(),
        _ => _ = scroll.key(event),
    }
}

impl View for HandoffView {
    fn heading(&self, world: &World) -> Heading {
        let Ok(handoff) = world.handoffs.get(self.id) else { return Heading::default() };
        let (state, words) = match (handoff.status(), task(handoff, world)) {
            (_, Some(task)) if task.open_approval().is_some() => {
                (State::Blocked, "needs approval".into())
            }
            (_, Some(task)) if handoff.attempt.run == RunState::Running => {
                (State::Working, text::spending(task.time(), &task.usage))
            }
            ((state, words), _) => (state, words.into()),
        };
        Heading {
            title: format!("#{} {}", self.id, text::fit(handoff.title(), 100)),
            state: Some((state, Some(words))),
        }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let Ok(handoff) = world.handoffs.get(self.id) else { return Vec::new() };
        if let Some(mut hints) = self.changes.hints() {
            hints.splice(1..1, self.changes.is_sending().then_some(("Tab", "executor")));
            return hints;
        }
        let (page, pending) = (self.page(handoff), handoff.acceptance == Acceptance::Pending);
        let (open, attempt) = (pending && !handoff.is_busy(), &handoff.attempt);
        let asking = open_approval(handoff, world).is_some();
        let has_worktree = self.worktree(world).is_some();
        let is_blocked = handoff.warnings().iter().any(|it| it.kind == WarningKind::CannotRun);
        let is_apart = handoff.branch().is_some();
        let outlook = world.handoffs.outlook_of(handoff);
        let has_conflicts = !world.handoffs.conflicts_of(handoff).is_empty()
            || handoff.conflict_markers().is_some();
        let is_on_errand =
            world.handoffs.prospect_of(handoff).is_some_and(|it| it.progress().is_some());
        let mut hints = offered([
            (asking && page == Page::Steps, "C-y", "allow"),
            (asking && page != Page::Steps, "C-y", "see what asks"),
            (asking, "C-n", "deny"),
            (true, "Tab", "page"),
            (attempt.is_busy() || is_on_errand, "C-c", "stop"),
            (pending && is_blocked, "e", "edit check"),
            (open && has_conflicts, "U", "update"),
            (open, "a", "accept"),
            (open && is_apart, "A", "commit"),
            (handoff.acceptance == Acceptance::Accepted, "u", "undo"),
            (open, "r", "rework"),
            (handoff.race.is_some(), "C", "compare"),
            (open && !has_conflicts && outlook.is_some_and(|it| it.is_behind), "U", "update"),
            (pending && page == Page::Changes, "c", "note"),
            (page == Page::Changes, "n p", "file"),
            (page == Page::Steps, "↑↓ Enter", "fold"),
            (open, "x", "discard"),
            (!pending && has_worktree, "x", "remove worktree"),
            (!pending && !has_worktree, "x", "delete"),
            (open && attempt.check != CheckState::None, "t", "check"),
            (pending && !is_blocked && attempt.check != CheckState::Running, "e", "edit check"),
            (handoff.hosting.as_ref().is_some_and(|it| it.contact.is_lost), "Enter", "connect now"),
            (handoff.hosting.is_none() && (open || !pending && has_worktree), "o", "as pane"),
            (is_apart && (open || handoff.destination.is_some()), "P", "publish"),
            (pending && page == Page::Changes, "R", "refresh"),
            (true, "Esc", "close"),
        ]);
        if pending && page == Page::Changes {
            let last = hints.len() - 1;
            hints.splice(last..last, self.changes.diff_hints(self.review(world)));
        }
        hints
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let Ok(handoff) = world.handoffs.get(self.id) else { return };
        let (page, review) = (self.page(handoff), self.review(world));
        let reviewed = review.and_then(Review::reviewed);
        let to = match self.next_executor(handoff, world) {
            Executor::Run(route) if self.changes.is_sending() => {
                races::Records::of(world, Some(&handoff.brief.directory)).label(&route)
            }
            executor => executor.to_string(),
        };
        let area =
            self.changes.draw_notes(&to, look, focused, area, buffer).inner(Margin::new(1, 0));
        let below = |rows: u16| Rect { y: area.y + rows, ..area }.intersection(area);
        let width = usize::from(area.width);
        let mut facts = pages::facts(handoff, reviewed, world.handoffs, width, look);
        // In a small pane they must leave room for the page.
        let warnings = pages::warnings(handoff, world.handoffs, width, look);
        facts.extend(warnings.into_iter().take(usize::from(area.height / 3)));
        let head = facts.len() as u16;
        Paragraph::new(facts).render(area, buffer);
        let body = below(head + 2);
        if body.is_empty() {
            return;
        }
        let rest = self.draw_tabs(page, look, Rect { height: 1, ..below(head) }, buffer);
        let mut standing = vec![Span::styled(
            format!("{} · attempt {}  ", handoff.worker(), handoff.earlier.len() + 1),
            look.muted,
        )];
        standing.extend(changes::totals(review, look));
        standing.drain(..usize::from(text::width(&standing) > usize::from(rest.width)));
        if text::width(&standing) <= usize::from(rest.width) {
            text::put_right(buffer, rest, standing);
        }
        let mut show =
            |scroll: &Scroll, lines: Vec<Line>| scroll.draw(&Sheet::of(&lines), look, body, buffer);
        match (page, task(handoff, world)) {
            (Page::Summary, _) => {
                let mut texts = self.texts.borrow_mut();
                let summary = pages::summary(handoff, review, &mut texts, width, look)
                    .with_refusal(refusal(handoff, world), width, look);
                self.summary.draw(&summary.sheet(), look, body, buffer)
            }
            (Page::Check, _) => {
                let (heading, output) = pages::check_output(handoff, width, look);
                let mut wrapped = self.output.borrow_mut();
                let mut sheet = Sheet::of(&heading);
                sheet.add(0, wrapped.lines(output, width));
                self.check.draw(&sheet, look, body, buffer)
            }
            (Page::Changes, _) if handoff.directory().is_none() => {
                show(&self.check, text::wrap("There is no work yet.", look.muted, width))
            }
            (Page::Changes, _) => self.changes.draw_diff(review, look, body, buffer),
            (Page::Steps, Some(task)) => {
                let mut steps = self.steps.borrow_mut();
                if steps.0 != handoff.earlier.len() {
                    *steps = (handoff.earlier.len(), TranscriptView::default());
                }
                steps.1.draw(task, look, body, buffer);
            }
            (Page::Steps, None) if let Some(hosting) = &handoff.hosting => {
                show(&self.check, pages::steps_on_host(&hosting.state, width, look))
            }
            (Page::Steps, None) => {
                let words = match handoff.attempt.executor {
                    Executor::Pane(id) => format!("The agent works in pane {id}. o goes there."),
                    Executor::Run(_) => "The executor has not started.".into(),
                };
                show(&self.check, text::wrap(&words, look.muted, width))
            }
        }
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        let Ok(handoff) = world.handoffs.get(self.id) else { return Step::Close };
        if self.changes.is_writing() {
            return self.write(event, handoff, world);
        }
        if let Some(step) = self.act(event, handoff, world) {
            return step;
        }
        let (page, key) = (self.page(handoff), event.key());
        let turned = |by: usize| Some(PAGES[(page as usize + by) % PAGES.len()].0);
        match (key.code, page) {
            (KeyCode::Tab, _) if key.mods.contains(Mods::SHIFT) => {
                self.chosen = turned(PAGES.len() - 1)
            }
            (KeyCode::Left | KeyCode::Char('h'), _) => self.chosen = turned(PAGES.len() - 1),
            (KeyCode::Tab | KeyCode::Right | KeyCode::Char('l'), _) => self.chosen = turned(1),
            (KeyCode::Char(digit @ '1'..='4'), _) => {
                self.chosen = Some(PAGES[digit as usize - '1' as usize].0)
            }
            (_, Page::Summary) => scroll_by_key(&mut self.summary, event),
            (_, Page::Check) => scroll_by_key(&mut self.check, event),
            (_, Page::Changes) => {
                let is_pending = handoff.acceptance == Acceptance::Pending;
                return self.changes.browse(event, self.review(world), is_pending);
            }
            (code, Page::Steps) => {
                let Some(task) = task(handoff, world) else { return Step::Stay };
                let steps = &mut self.steps.get_mut().1;
                match code {
                    KeyCode::Up | KeyCode::Char('k') => steps.select(task, true),
                    KeyCode::Down | KeyCode::Char('j') => steps.select(task, false),
                    _ => _ = steps.key(event, task),
                }
            }
        }
        Step::Stay
    }

    fn mouse(&mut self, event: &MouseEvent, world: &World) -> Step {
        let Ok(handoff) = world.handoffs.get(self.id) else { return Step::Stay };
        let tab = self
            .tabs
            .get_mut()
            .iter()
            .find(|(place, _)| place.contains((event.col, event.row).into()));
        match (tab.map(|tab| tab.1), self.page(handoff)) {
            (Some(page), _) if event.kind == MouseKind::Press(Button::Left) => {
                self.chosen = Some(page)
            }
            (_, Page::Summary) => _ = self.summary.mouse(event),
            (_, Page::Check) => _ = self.check.mouse(event),
            (_, Page::Changes) => self.changes.mouse(event, self.review(world)),
            (_, Page::Steps) => self.steps.get_mut().1.mouse(event),
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.changes.paste(text);
    }

    fn accepted(&mut self) {
        self.changes.sent();
        self.summary.show(0);
        (self.chosen, self.executor) = (None, 0);
    }

    fn draft(&self) -> String {
        self.changes.notes()
    }
}
