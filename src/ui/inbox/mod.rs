//! The inbox on screen: which row is selected, and what each key does to it.
//!
//! A key must never answer a request that the user has not seen. So the selection moves only by the
//! user's keys, and only to a row that has been drawn. When its row leaves, nothing is selected.

mod draw;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ratatui::layout::{Position, Rect};

pub use draw::tally;

use super::field::Field;
use super::{Overlay, Step};
use crate::command::{InboxCommand, Verdict};
use crate::protocol::inbox::{About, Item, Kind, Typed};
use crate::term::{Button, KeyCode, KeyEvent, Mods, MouseEvent, MouseKind};

const PAGE: isize = 8;
/// A row that has been there for less cannot have been read.
const READING_TIME: Duration = Duration::from_secs(1);

pub struct InboxList {
    items: Vec<Item>,
    /// The id of the selected item, which may have left.
    selected: Option<String>,
    /// Where that was last.
    index: usize,
    mode: Mode,
    /// By agent, so that a reply outlasts a change of what the agent needs.
    replies: BTreeMap<(Option<String>, About), Reply>,
    /// The agent that is being replied to.
    addressee: Option<(Option<String>, About)>,
    /// How many lines the preview has been moved down from where it starts.
    scroll: Cell<isize>,
    /// The items that have been on screen, with their rows in the last frame.
    drawn: RefCell<BTreeMap<String, Rect>>,
    /// Those whose text has been on screen to its end.
    read: RefCell<BTreeSet<String>>,
    /// When each item came that was not there at the opening.
    arrivals: BTreeMap<String, Instant>,
}

struct Reply {
    field: Field,
    /// The item that it was sent to. While that stays, it may have been refused.
    sent_to: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Choosing,
    Replying,
    /// Keys go to the pane in the preview.
    Typing,
    /// The user has begun to write to a row that takes no text. Their letters must not become answers.
    Ignoring,
}

impl InboxList {
    pub fn new(items: Vec<&Item>) -> Self {
        Self {
            selected: items.first().map(|item| item.id.clone()),
            items: items.into_iter().cloned().collect(),
            index: 0,
            mode: Mode::Choosing,
            replies: BTreeMap::new(),
            addressee: None,
            scroll: Cell::new(0),
            drawn: RefCell::default(),
            read: RefCell::default(),
            arrivals: BTreeMap::new(),
        }
    }

    pub fn update(&mut self, items: Vec<&Item>) {
        let known: BTreeSet<_> = self.items.iter().map(|item| &item.id).collect();
        let new = items.iter().filter(|item| !known.contains(&item.id));
        self.arrivals.extend(new.map(|item| (item.id.clone(), Instant::now())));
        self.arrivals.retain(|_, came| came.elapsed() < READING_TIME);
        self.items = items.into_iter().cloned().collect();
        let is_open = |id: &String| self.items.iter().any(|item| item.id == *id);
        self.drawn.get_mut().retain(|id, _| is_open(id));
        self.read.get_mut().retain(is_open);
        self.replies.retain(|_, reply| reply.sent_to.as_ref().is_none_or(is_open));
        self.index = self.position().unwrap_or(self.index);
    }

    pub fn selected(&self) -> Option<&Item> {
        self.items.get(self.position()?)
    }

    fn position(&self) -> Option<usize> {
        self.items.iter().position(|item| Some(&item.id) == self.selected.as_ref())
    }

    fn select(&mut self, index: Option<usize>) {
        self.selected = index.and_then(|index| self.items.get(index)).map(|item| item.id.clone());
        self.index = index.unwrap_or(self.index);
        self.mode = Mode::Choosing;
        self.scroll.set(0);
    }

    fn step(&mut self, by: isize) {
        // The row that has taken the place of one that left is the next.
        let by = if self.selected().is_none() && by == 1 { 0 } else { by };
        let last = self.items.len().saturating_sub(1);
        self.select(Some(self.index.saturating_add_signed(by).min(last)));
    }

    /// Runs a command on the selected item, and goes on to the next row if the user has seen that.
    fn deal_with(&mut self, command: InboxCommand) -> Step {
        let is_seen = |index: &usize| {
            self.items.get(*index).is_some_and(|item| {
                let is_new =
                    self.arrivals.get(&item.id).is_some_and(|it| it.elapsed() < READING_TIME);
                self.drawn.borrow().contains_key(&item.id) && !is_new
            })
        };
        self.select(Some(self.index + 1).filter(is_seen));
        Step::Apply(command.into())
    }

    pub fn key(&mut self, event: &KeyEvent) -> Step {
        let key = event.chord();
        match (self.mode, key.code) {
            (Mode::Choosing, _) if Overlay::is_closed_by(event) => return Step::Close,
            (Mode::Choosing, KeyCode::Char('q')) => return Step::Close,
            (Mode::Choosing, KeyCode::Down | KeyCode::Char('j')) => self.step(1),
            (Mode::Choosing, KeyCode::Up | KeyCode::Char('k')) => self.step(-1),
            (Mode::Choosing, KeyCode::Home | KeyCode::Char('g')) => self.step(isize::MIN),
            (Mode::Choosing, KeyCode::End | KeyCode::Char('G')) => self.step(isize::MAX),
            (Mode::Choosing, KeyCode::PageDown | KeyCode::Char(' ')) => {
                *self.scroll.get_mut() += PAGE
            }
            (Mode::Choosing, KeyCode::PageUp) => *self.scroll.get_mut() -= PAGE,
            (Mode::Choosing, KeyCode::Char(letter @ ('r' | 't'))) if key.mods == Mods::empty() => {
                self.begin_writing(letter == 'r')
            }
            (Mode::Choosing, code) if key.mods == Mods::empty() => return self.act(code),
            (Mode::Choosing, _) => {}
            (_, KeyCode::Esc) => self.mode = Mode::Choosing,
            (Mode::Ignoring, _) => {}
            (Mode::Typing, _) => {
                let name = || Typed::Key(event.key().to_string());
                return self.type_in_preview(event.text().map_or_else(name, Typed::Text));
            }
            (Mode::Replying, KeyCode::Enter) if key.mods == Mods::empty() => {
                return self.send_reply();
            }
            (Mode::Replying, _) => _ = self.reply().map(|field| field.key(event)),
        }
        Step::Stay
    }

    fn act(&mut self, code: KeyCode) -> Step {
        let is_seen = |item: &Item| self.drawn.borrow().contains_key(&item.id);
        let Some(item) = self.selected().filter(|it| code == KeyCode::Enter || is_seen(it)) else {
            return Step::Stay;
        };
        let id = item.id.clone();
        let is_terminal = matches!(item.about, About::Pane(_));
        let go = |to_continue| {
            let session = item.session.clone();
            Step::Run(InboxCommand::Go { about: item.about, session, to_continue }.into())
        };
        match code {
            KeyCode::Enter => return go(false),
            KeyCode::Char('c') if is_at_limit(item) => return go(true),
            KeyCode::Char('w') if is_at_limit(item) && item.can_reply => {
                return self.deal_with(InboxCommand::AwaitReset { id });
            }
            KeyCode::Char('y') if item.can_answer && !self.read.borrow().contains(&id) => {
                return Step::Refuse("read this one to its end first; PgDn scrolls".into());
            }
            KeyCode::Char(letter @ ('y' | 'n')) if item.can_answer => {
                let verdict = if letter == 'y' { Verdict::Allow } else { Verdict::Deny };
                return self.deal_with(InboxCommand::Answer { id, verdict });
            }
            KeyCode::Char('y' | 'n') if is_terminal && item.kind.blocks() => {
                return Step::Refuse(
                    "this one is answered in its preview; press t to type there".into(),
                );
            }
            KeyCode::Char('m') if can_be_read(item) => {
                return self.deal_with(InboxCommand::Read { id });
            }
            _ => {}
        }
        Step::Stay
    }

    fn begin_writing(&mut self, prefers_reply: bool) {
        // A reply is read before it is sent, so it may go to a row that has just come.
        if prefers_reply && self.selected().is_none() {
            self.step(1);
            if self.selected().is_some_and(|item| !item.can_reply) {
                self.select(None);
            }
        }
        let item = self.selected().filter(|item| self.drawn.borrow().contains_key(&item.id));
        let addressee = item.map(|item| (item.session.clone(), item.about));
        self.mode = match item {
            Some(item) if prefers_reply && item.can_reply => Mode::Replying,
            Some(Item { about: About::Pane(_), .. }) => Mode::Typing,
            _ => Mode::Ignoring,
        };
        self.addressee = addressee;
    }

    fn reply(&mut self) -> Option<&mut Field> {
        let empty = || Reply { field: Field::multiline(""), sent_to: None };
        let reply = self.replies.entry(self.addressee.clone()?).or_insert_with(empty);
        reply.sent_to = None;
        Some(&mut reply.field)
    }

    fn send_reply(&mut self) -> Step {
        let text = self.reply().map(|field| field.whole_text()).unwrap_or_default();
        match self.selected().map(|item| item.id.clone()) {
            _ if text.trim().is_empty() => Step::Stay,
            Some(id) => {
                if let Some(reply) = self.addressee.as_ref().and_then(|it| self.replies.get_mut(it))
                {
                    reply.sent_to = Some(id.clone());
                }
                self.deal_with(InboxCommand::Reply { id, text })
            }
            None => Step::Refuse(
                "not sent, since that has changed; `r` on its new row has your text".into(),
            ),
        }
    }

    /// Once its item has left, the keys go nowhere, and do not become the list's either.
    fn type_in_preview(&mut self, typed: Typed) -> Step {
        let id = self.selected().map(|item| item.id.clone());
        id.map_or(Step::Stay, |id| Step::Apply(InboxCommand::Type { id, typed }.into()))
    }

    pub fn paste(&mut self, text: &str) -> Step {
        match self.mode {
            Mode::Typing => return self.type_in_preview(Typed::Paste(text.into())),
            Mode::Replying => self.reply().into_iter().for_each(|field| field.insert(text)),
            Mode::Choosing | Mode::Ignoring => {}
        }
        Step::Stay
    }

    pub fn mouse(&mut self, event: &MouseEvent) -> Step {
        let at = Position::new(event.col, event.row);
        let is_hit =
            |item: &Item| self.drawn.borrow().get(&item.id).is_some_and(|row| row.contains(at));
        match (event.kind, self.items.iter().position(is_hit)) {
            (MouseKind::Press(Button::Left), hit @ Some(_)) if hit == self.position() => {
                return self.act(KeyCode::Enter);
            }
            (MouseKind::Press(Button::Left), hit @ Some(_)) => self.select(hit),
            (MouseKind::WheelUp, Some(_)) => self.step(-1),
            (MouseKind::WheelDown, Some(_)) => self.step(1),
            (MouseKind::WheelUp, None) => *self.scroll.get_mut() -= 3,
            (MouseKind::WheelDown, None) => *self.scroll.get_mut() += 3,
            _ => {}
        }
        Step::Stay
    }
}

/// Whether it is an agent in a pane here that has hit a limit.
fn is_at_limit(item: &Item) -> bool {
    item.kind == Kind::Limit && matches!(item.about, About::Pane(_)) && item.host.is_none()
}

/// Whether looking at it is all that it needs. A turn that has failed for its login is over.
fn can_be_read(item: &Item) -> bool {
    item.kind >= Kind::Login && !matches!(item.about, About::Ticket(_))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Command;
    use crate::protocol::inbox::Need;
    use crate::protocol::{PaneId, TaskId};
    use crate::term::Key;

    fn approval(pane: u32) -> Item {
        let need = Need { request: Some(1), ..Need::new(Kind::Approval, "git push") };
        Item::new(About::Pane(PaneId(pane)), "agent", &need, 0)
    }

    fn draw(list: &InboxList) {
        list.drawn.replace(list.items.iter().map(|item| (item.id.clone(), Rect::ZERO)).collect());
        list.read.replace(list.items.iter().map(|item| item.id.clone()).collect());
    }

    /// Gives the ids of the items that the keys have changed.
    fn press(list: &mut InboxList, keys: &str) -> Vec<String> {
        let steps = keys.split(' ').map(|key| list.key(&key.parse::<Key>().unwrap().into()));
        let changed = steps.filter_map(|step| match step {
            Step::Apply(Command::Inbox(inbox)) => inbox.command?.item().map(Into::into),
            _ => None,
        });
        changed.collect()
    }

    #[test]
    fn each_key_answers_the_next_row_and_one_too_many_answers_nothing() {
        let mut list = InboxList::new(vec![&approval(1), &approval(2)]);
        assert_eq!(press(&mut list, "y"), [""; 0], "nothing has been drawn");
        draw(&list);
        assert_eq!(press(&mut list, "y n y"), ["pane-1", "pane-2"]);
        list.update(vec![&approval(3)]);
        draw(&list);
        assert_eq!(press(&mut list, "y"), [""; 0]);
        assert_eq!(press(&mut list, "j y"), ["pane-3"]);
    }

    #[test]
    fn a_row_that_takes_the_place_of_the_selected_one_is_not_answered() {
        let mut list = InboxList::new(vec![&approval(1), &approval(2)]);
        draw(&list);
        list.update(vec![&approval(2)]);
        draw(&list);
        assert_eq!(press(&mut list, "y"), [""; 0]);
    }

    #[test]
    fn the_selection_passes_to_no_row_that_has_just_come() {
        let mut list = InboxList::new(vec![&approval(1)]);
        draw(&list);
        list.update(vec![&approval(1), &approval(2)]);
        assert_eq!(press(&mut list, "y"), ["pane-1"]);
        draw(&list);
        assert_eq!(press(&mut list, "y"), [""; 0]);
    }

    #[test]
    fn a_request_that_was_cut_on_screen_can_be_denied_and_not_allowed() {
        let mut list = InboxList::new(vec![&approval(1)]);
        draw(&list);
        list.read.get_mut().clear();
        assert_eq!(press(&mut list, "y"), [""; 0]);
        assert_eq!(press(&mut list, "n"), ["pane-1"]);
    }

    #[test]
    fn a_reply_outlasts_a_change_of_its_item() {
        let finished = |id: &str| Item { id: id.into(), can_reply: true, ..approval(1) };
        let mut list = InboxList::new(vec![&finished("old")]);
        draw(&list);
        press(&mut list, "r o k");
        list.update(vec![&finished("new")]);
        draw(&list);
        assert_eq!(press(&mut list, "Enter"), [""; 0]);
        assert_eq!(press(&mut list, "Esc j r Enter"), ["new"]);
    }

    #[test]
    fn a_reply_that_no_row_takes_answers_nothing() {
        let of_task = Item { id: "task-1".into(), about: About::Task(TaskId(1)), ..approval(1) };
        let mut list = InboxList::new(vec![&of_task, &approval(2)]);
        draw(&list);
        assert_eq!(press(&mut list, "r n o j y"), [""; 0]);
        assert_eq!(press(&mut list, "Esc y"), ["task-1"]);
    }

    #[test]
    fn what_is_typed_for_a_dialog_that_has_closed_answers_no_other() {
        let mut list = InboxList::new(vec![&approval(1), &approval(2)]);
        draw(&list);
        press(&mut list, "t");
        list.update(vec![&approval(2)]);
        assert_eq!(press(&mut list, "j y"), [""; 0]);
    }
}
