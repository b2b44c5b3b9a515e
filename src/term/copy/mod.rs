//! Copy mode: reading, searching and selecting in a pane's history.
//!
//! A key is first tried with a brief effort. One that needs more, such as a search through a long
//! history, is handed back as a [`SlowKey`] for another thread, and the keys after it wait their turn.

mod effort;
mod find;
mod keys;
mod motion;
mod pattern;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::cell::RefCell;
use std::sync::{Arc, Weak};

pub use find::Searchable;
pub use keys::{COPY_KEYS, CopyKeys};
pub(super) use view::Highlight;

use super::{Cursor, KeyCode, KeyEvent, Mods, Terminal, VisibleText};
use effort::Effort;
use motion::Jump;
use pattern::Pattern;
use view::{Row, Selection, Unit, View};

const MAX_QUERY_CHARS: usize = 1000;
const MAX_TYPED_AHEAD: usize = 4096;
/// A steady block, which a blinking bar in a selection would not be mistaken for.
const CURSOR_STYLE: u8 = 2;

/// A view of a pane's text as it was on entry, so that nothing the program writes or erases
/// moves it. It takes only its size from the live terminal.
#[derive(Debug, Clone)]
pub struct CopyMode {
    pub keys: CopyKeys,
    /// Drawing may be the first to notice a resize, and then has to wrap the text again.
    view: RefCell<View>,
    /// The digits typed before a command.
    count: Option<usize>,
    /// A jump that waits for its target.
    pending_jump: Option<Jump>,
    last_jump: Option<Jump>,
    /// The search being typed.
    draft: Option<Search>,
    search: Search,
    not_found: bool,
    /// What the last key set out to do.
    activity: Activity,
    waiting: Option<Waiting>,
}

#[derive(Debug, Clone, Copy)]
enum Activity {
    Moving,
    Searching,
    Copying,
}

/// The wait for a [`SlowKey`].
#[derive(Debug, Clone)]
struct Waiting {
    typed_ahead: Vec<KeyEvent>,
    /// Dropping it cancels the work.
    wanted: Arc<()>,
}

/// A key that takes long, with all that it needs.
#[derive(Debug)]
pub struct SlowKey {
    mode: CopyMode,
    event: KeyEvent,
    wanted: Weak<()>,
}

/// What a [`SlowKey`] has led to.
pub struct SlowResult {
    key: Box<SlowKey>,
    outcome: CopyOutcome,
}

impl SlowKey {
    /// This blocks, until the key is done or nobody waits for it any more.
    pub fn run(mut self: Box<Self>) -> SlowResult {
        let effort = Effort::WhileWanted(self.wanted.clone());
        let outcome = self.mode.try_key(&self.event, effort).unwrap_or(CopyOutcome::Stay);
        SlowResult { key: self, outcome }
    }
}

#[derive(Debug, Clone, Default)]
struct Search {
    pattern: Pattern,
    forward: bool,
}

#[derive(Debug)]
pub enum CopyOutcome {
    Stay,
    Exit,
    /// Copy this text, and exit.
    Copy(String),
    /// Run this on another thread, and give the result to [`CopyMode::finish`].
    Slow(Box<SlowKey>),
}

impl CopyMode {
    pub fn new(terminal: &Terminal) -> Self {
        Self {
            keys: CopyKeys::Vi,
            view: RefCell::new(View::new(terminal)),
            count: None,
            pending_jump: None,
            last_jump: None,
            draft: None,
            search: Search::default(),
            not_found: false,
            activity: Activity::Moving,
            waiting: None,
        }
    }

    pub fn key(&mut self, event: &KeyEvent, terminal: &Terminal) -> CopyOutcome {
        if event.is_release() || event.is_modifier() {
            return CopyOutcome::Stay;
        }
        if self.waiting.is_some() {
            return self.key_while_waiting(event);
        }
        self.fitted(terminal);
        let mut trial = self.clone();
        if let Some(outcome) = trial.try_key(event, Effort::brief()) {
            *self = trial;
            return outcome;
        }
        self.put_off(event, trial)
    }

    /// Takes over a slow key's result, unless it was cancelled, and goes on with the keys after it.
    pub fn finish(&mut self, result: SlowResult, terminal: &Terminal) -> CopyOutcome {
        let SlowResult { key, mut outcome } = result;
        let is_awaited =
            |waiting: &mut Waiting| Arc::as_ptr(&waiting.wanted) == key.wanted.as_ptr();
        let Some(waiting) = self.waiting.take_if(is_awaited) else { return CopyOutcome::Stay };
        *self = key.mode;
        self.fitted(terminal);
        let mut typed_ahead = waiting.typed_ahead.into_iter();
        while matches!(outcome, CopyOutcome::Stay)
            && let Some(event) = typed_ahead.next()
        {
            outcome = self.key(&event, terminal);
        }
        if let Some(waiting) = &mut self.waiting {
            waiting.typed_ahead.extend(typed_ahead);
        }
        outcome
    }

    /// None if the effort was not enough, and then the mode is of no more use.
    fn try_key(&mut self, event: &KeyEvent, effort: Effort) -> Option<CopyOutcome> {
        self.view.get_mut().text.effort = effort;
        let outcome = self.act(event);
        let effort = std::mem::take(&mut self.view.get_mut().text.effort);
        (!effort.is_spent()).then_some(outcome)
    }

    /// `trial` has given up on the key, and shows what that was meant to do.
    fn put_off(&mut self, event: &KeyEvent, trial: Self) -> CopyOutcome {
        let wanted = Arc::new(());
        let slow =
            SlowKey { mode: self.clone(), event: event.clone(), wanted: Arc::downgrade(&wanted) };
        let waiting = Some(Waiting { typed_ahead: Vec::new(), wanted });
        // The key counts as typed, so that `n` takes up a search that was cancelled.
        *self = Self { view: self.view.clone(), not_found: false, waiting, ..trial };
        CopyOutcome::Slow(Box::new(slow))
    }

    fn key_while_waiting(&mut self, event: &KeyEvent) -> CopyOutcome {
        let Some(Waiting { typed_ahead, .. }) = &mut self.waiting else { return CopyOutcome::Stay };
        let key = event.base_key().unwrap_or(event.key());
        match (key.code, key.mods == Mods::CTRL) {
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g'), true) => self.waiting = None,
            (KeyCode::Char('q'), false) if typed_ahead.is_empty() => return CopyOutcome::Exit,
            _ if typed_ahead.len() < MAX_TYPED_AHEAD => typed_ahead.push(event.clone()),
            _ => {}
        }
        CopyOutcome::Stay
    }

    fn act(&mut self, event: &KeyEvent) -> CopyOutcome {
        self.not_found = false;
        self.activity = Activity::Moving;
        if self.draft.is_some() {
            self.edit_search(event);
        } else if let Some(jump) = self.pending_jump.take() {
            let count = self.count.take().unwrap_or(1);
            if let Some(target) = event.text().and_then(|text| text.chars().next()) {
                self.last_jump = Some(Jump { target, ..jump });
                self.jump(Jump { target, ..jump }, count, false);
            }
        } else {
            return self.command(event.base_key().unwrap_or(event.key()));
        }
        CopyOutcome::Stay
    }

    /// Scrolls by rows. A negative number goes back.
    pub fn scroll(&mut self, lines: i32, terminal: &Terminal) {
        self.fitted(terminal).scroll(lines as isize);
    }

    pub fn at_bottom(&self) -> bool {
        self.position().0 == 0
    }

    /// A click. One selects nothing until it is dragged, two select a word and three a line.
    pub fn press(&mut self, col: u16, row: u16, clicks: u8, terminal: &Terminal) {
        let view = self.fitted(terminal);
        let row = view.top + usize::from(row).min(view.height - 1);
        let anchor = view.text.point_at(row, col.into());
        view.move_to(anchor);
        view.selection = match clicks {
            ..=1 => None,
            2 => Some(Selection { anchor, unit: Unit::Words }),
            _ => Some(Selection { anchor, unit: Unit::Lines { newline: false } }),
        };
    }

    /// Extends the selection to a place in the pane. Above or below it, the view scrolls.
    pub fn drag(&mut self, col: i32, row: i32, terminal: &Terminal) {
        let view = self.fitted(terminal);
        view.selection.get_or_insert(Selection { anchor: view.cursor, unit: Unit::Characters });
        let row = view.top.saturating_add_signed(row as isize);
        view.move_to(view.text.point_at(row, col.max(0) as usize));
    }

    /// The selected text, with wrapped rows joined.
    pub fn selection_text(&self, terminal: &Terminal) -> Option<String> {
        let mut view = self.view.borrow_mut();
        view.fit(terminal.size());
        view.selected_text()
    }

    pub fn cursor(&self) -> Cursor {
        let view = self.view.borrow();
        let (row, col) = view.text.locate(view.cursor);
        Cursor { col: col as u16, row: (row - view.top) as u16, style: CURSOR_STYLE, color: None }
    }

    /// How many rows back the view is, and how many it can go.
    pub fn position(&self) -> (usize, usize) {
        let view = self.view.borrow();
        (view.last_top() - view.top, view.last_top())
    }

    /// What is being waited for, the search being typed, or word that the last one failed.
    pub fn prompt(&self) -> Option<String> {
        if self.waiting.is_some() {
            let activity = match self.activity {
                Activity::Moving => "moving",
                Activity::Searching => "searching",
                Activity::Copying => "copying",
            };
            return Some(format!("{activity}… Escape cancels"));
        }
        match &self.draft {
            Some(Search { pattern, forward: true }) => Some(format!("/{}", pattern.text)),
            Some(Search { pattern, forward: false }) => Some(format!("?{}", pattern.text)),
            None => self.not_found.then(|| self.search.pattern.not_found()),
        }
    }

    /// Whether the next key is part of a search, or the character that a jump goes to.
    pub fn takes_text(&self) -> bool {
        self.draft.is_some() || self.pending_jump.is_some()
    }

    /// Gives up the search that is being typed, or the jump that waits for its character.
    pub fn stop_taking_text(&mut self) {
        (self.draft, self.pending_jump) = (None, None);
    }

    /// Adds text to the search being typed, if there is one.
    pub fn paste(&mut self, text: &str) {
        self.edit_query(|query| {
            let room = MAX_QUERY_CHARS - query.chars().count();
            query.extend(text.chars().filter(|c| !c.is_control()).take(room));
        });
    }

    fn edit_query(&mut self, edit: impl FnOnce(&mut String)) {
        if let Some(Search { pattern, .. }) = &mut self.draft {
            let mut query = std::mem::take(&mut pattern.text);
            edit(&mut query);
            *pattern = Pattern::new(query);
        }
    }

    /// The rows in sight, with the URLs, paths and hashes in them.
    pub fn visible_text(&self, terminal: &Terminal) -> VisibleText {
        let mut view = self.view.borrow_mut();
        view.fit(terminal.size());
        view.visible_text()
    }

    pub(super) fn visible_rows(&self, terminal: &Terminal) -> Vec<Row> {
        let mut view = self.view.borrow_mut();
        view.fit(terminal.size());
        view.visible_rows(&self.draft.as_ref().unwrap_or(&self.search).pattern)
    }

    /// The view, to be moved. That cancels a slow key, whose result would move it back.
    fn fitted(&mut self, terminal: &Terminal) -> &mut View {
        self.waiting = None;
        let view = self.view.get_mut();
        view.fit(terminal.size());
        view
    }

    fn edit_search(&mut self, event: &KeyEvent) {
        let Some(Search { pattern, forward }) = &mut self.draft else { return };
        let key = event.base_key().unwrap_or(event.key());
        match (key.code, key.mods == Mods::CTRL) {
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                // An empty search repeats the last one.
                if !pattern.text.is_empty() {
                    self.search.pattern = std::mem::take(pattern);
                }
                self.search.forward = *forward;
                self.draft = None;
                self.find(self.search.forward, 1);
            }
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g'), true) => self.draft = None,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                self.draft.take_if(|draft| draft.pattern.text.is_empty());
                self.edit_query(|query| _ = query.pop());
            }
            (KeyCode::Char('u'), true) => self.edit_query(String::clear),
            (KeyCode::Char('w'), true) => self.edit_query(|query| {
                query.truncate(query.trim_end().rfind(' ').map_or(0, |space| space + 1));
            }),
            _ => self.paste(&event.text().unwrap_or_default()),
        }
    }

    fn find(&mut self, forward: bool, count: usize) {
        let view = self.view.get_mut();
        if !self.search.pattern.text.is_empty() {
            self.activity = Activity::Searching;
            match view.text.search(view.cursor, &self.search.pattern, forward, count) {
                Some(point) => view.leap_to(point),
                None => self.not_found = true,
            }
        }
    }

    fn jump(&mut self, jump: Jump, count: usize, again: bool) {
        let view = self.view.get_mut();
        if let Some(point) = view.text.jump(view.cursor, jump, count, again) {
            view.move_to(point);
        }
    }
}
