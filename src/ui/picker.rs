//! A list that is searched by its words.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::lookup::{Finding, Found, Lookup, Query};
use super::overlay::Step;
use super::{Look, matching, text};
use crate::command::Command;
use crate::protocol::PaneId;
use crate::protocol::report::State;
use crate::superagent::wire::Power;
use crate::term::{KeyCode, KeyEvent, Mods};

const GAP: usize = 2;
const PAGE: isize = 10;
/// The search line and the rule below it.
const HEAD: u16 = 2;

#[derive(Clone)]
pub enum Action {
    Run(Command),
    /// Runs the first and stays open, with the entry's mark turned over; the second undoes that.
    Toggle(Box<[Command; 2]>),
    /// Enter runs the first, and C-x the second, which ends what the entry stands for.
    RunOrEnd(Box<[Command; 2]>),
    /// Enter runs it, and Tab puts the text on the search line.
    RunOrComplete(Command, String),
    /// A command that needs more words: puts these on the search line.
    Complete(String),
    /// Cannot be chosen; says why.
    Refuse(String),
}

#[derive(Clone)]
pub struct Item {
    pub columns: Vec<Cell>,
    pub action: Action,
}

impl Item {
    fn runs_the_same_as(&self, other: &Self) -> bool {
        matches!((&self.action, &other.action), (Action::Run(one), Action::Run(two)) if one == two)
    }

    fn turn_over(&mut self, chosen: &[Command; 2]) {
        if let (Action::Toggle(commands), [Cell::Mark(marked), ..]) =
            (&mut self.action, &mut self.columns[..])
            && **commands == *chosen
        {
            commands.reverse();
            *marked ^= true;
        }
    }
}

#[derive(Clone)]
pub enum Cell {
    /// The first cell of an entry that toggles.
    Mark(bool),
    Plain(String),
    Muted(String),
    Key(String),
    State(State, String),
    /// The Super-agent's switch.
    Power(Power),
}

impl Cell {
    pub fn span(&self, look: &Look) -> Span<'static> {
        match self {
            Self::Mark(_) => Span::styled(self.text().to_owned(), look.accent),
            Self::Plain(text) => Span::raw(text.clone()),
            Self::Muted(text) => Span::styled(text.clone(), look.muted),
            Self::Key(text) => Span::styled(text.clone(), look.accent),
            Self::Power(Power::Off) => Span::styled("○ off", look.muted),
            Self::Power(power) => Span::styled(format!("● {power}"), look.power(*power)),
            Self::State(state, text) => {
                let (glyph, style) = look.state(*state);
                Span::styled(format!("{glyph} {text}"), style)
            }
        }
    }

    fn text(&self) -> &str {
        match self {
            Self::Plain(text) | Self::Muted(text) | Self::Key(text) | Self::State(_, text) => text,
            Self::Mark(true) => "[x]",
            Self::Mark(false) => "[ ]",
            Self::Power(_) => "",
        }
    }
}

/// Makes an entry of what was typed, and says whether it goes before the matches.
pub type Typed = Box<dyn Fn(&str) -> Result<(Item, bool)>>;

pub struct Picker {
    pub title: &'static str,
    /// What Enter does.
    pub verb: &'static str,
    /// Its entries act on the focused pane, so it closes when that is no longer this one.
    pub pane: Option<PaneId>,
    placeholder: &'static str,
    items: Vec<Item>,
    typed: Option<Typed>,
    slow: Option<Box<Slow>>,
    search: Box<Field>,
    shown: Vec<Item>,
    /// For a list with no entries.
    advice: String,
    /// Why the typed text makes no entry.
    refusal: Option<String>,
    selected: usize,
}

/// What a list has whose entries are looked up.
struct Slow {
    lookup: Lookup,
    /// The columns and rows to keep for them.
    size: (usize, usize),
    /// Whether a text is for the lookup alone.
    is_its_own: fn(&str) -> bool,
    /// None while nothing is typed.
    finding: Option<Finding>,
    /// An Enter or a Tab that came before any entry.
    early_key: Option<KeyEvent>,
}

impl Picker {
    pub fn new(title: &'static str, verb: &'static str, items: Vec<Item>) -> Self {
        let (search, shown) = (Box::new(Field::new("")), items.clone());
        Self {
            title,
            verb,
            pane: None,
            placeholder: "type to search",
            items,
            typed: None,
            slow: None,
            search,
            shown,
            advice: "Nothing to choose from.".into(),
            refusal: None,
            selected: 0,
        }
    }

    pub fn or_typed(self, placeholder: &'static str, typed: Typed) -> Self {
        Self { placeholder, typed: Some(typed), ..self }
    }

    /// Adds what `lookup` finds for the typed text, after the matches.
    pub fn looking_up(
        self,
        placeholder: &'static str,
        size: (usize, usize),
        lookup: Lookup,
    ) -> Self {
        let slow = Slow { lookup, size, is_its_own: |_| false, finding: None, early_key: None };
        Self { placeholder, slow: Some(Box::new(slow)), ..self }
    }

    /// Leaves the matches out for such a text.
    pub fn only_found_if(mut self, is_its_own: fn(&str) -> bool) -> Self {
        self.slow.iter_mut().for_each(|slow| slow.is_its_own = is_its_own);
        self
    }

    /// What to do next, for a list with no entries.
    pub fn when_empty(self, advice: &str) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub fn for_pane(self, pane: PaneId) -> Self {
        Self { pane: Some(pane), ..self }
    }

    pub fn selecting(self, index: Option<usize>) -> Self {
        Self { selected: index.unwrap_or(0), ..self }
    }

    pub fn selected(&self) -> Option<&Action> {
        self.shown.get(self.selected).map(|item| &item.action)
    }

    /// The key that the selected entry takes besides Enter, and what that does.
    pub fn other_key(&self) -> Option<(&'static str, &'static str)> {
        match self.selected()? {
            Action::RunOrEnd(_) => Some(("C-x", "end")),
            Action::RunOrComplete(..) => Some(("Tab", "complete")),
            _ => None,
        }
    }

    /// Shows what the lookup has found, unless that was for an earlier text.
    pub fn take_found(&mut self, query: &Query, found: Found) -> Step {
        let Some(slow) = &mut self.slow else { return Step::Stay };
        let Some(finding) = slow.finding.as_mut().filter(|it| it.is_for(query)) else {
            return Step::Stay;
        };
        finding.found = found;
        let early_key = slow.early_key.take();
        self.filter();
        early_key.map_or(Step::Stay, |event| self.key(&event))
    }

    /// Replaces the entry that has the same first cell. The entries stay where they are.
    pub fn revise(&mut self, revised: Item) {
        let name = revised.columns.first().map(Cell::text);
        let lists = self.items.iter_mut().chain(&mut self.shown);
        for item in lists.filter(|item| item.columns.first().map(Cell::text) == name) {
            item.clone_from(&revised);
        }
    }

    fn found(&self) -> Option<&Found> {
        Some(&self.slow.as_ref()?.finding.as_ref()?.found)
    }

    pub fn key(&mut self, event: &KeyEvent) -> Step {
        let key = event.chord();
        let is_awaiting = self.shown.is_empty() && self.found().is_some_and(|it| !it.is_final);
        match (key.code, key.mods) {
            (KeyCode::Enter | KeyCode::Tab, _) if is_awaiting => {
                self.slow.iter_mut().for_each(|slow| slow.early_key = Some(event.clone()))
            }
            (KeyCode::Enter, _) => return self.choose(),
            (KeyCode::Char('x'), Mods::CTRL)
                if let Some(Action::RunOrEnd(commands)) = self.selected() =>
            {
                return Step::Run(commands[1].clone());
            }
            (KeyCode::Tab, mods)
                if mods.is_empty()
                    && let Some(Action::RunOrComplete(_, text)) = self.selected()
                    && text != self.search.text() =>
            {
                let completed = Field::new(text);
                self.edit(|search| *search = completed)
            }
            (KeyCode::Up, _) | (KeyCode::Tab, Mods::SHIFT) | (KeyCode::Char('p'), Mods::CTRL) => {
                self.step(-1, true)
            }
            (KeyCode::Down | KeyCode::Tab, _) | (KeyCode::Char('n'), Mods::CTRL) => {
                self.step(1, true)
            }
            (KeyCode::PageUp, _) => self.step(-PAGE, false),
            (KeyCode::PageDown, _) => self.step(PAGE, false),
            _ => self.edit(|search| _ = search.key(event)),
        }
        Step::Stay
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Field)) {
        let before = self.search.text().to_owned();
        change(&mut self.search);
        if self.search.text() == before {
            return;
        }
        if let Some(slow) = &mut self.slow {
            let text = self.search.text().trim();
            slow.finding = (!text.is_empty()).then(|| Finding::begin(&slow.lookup, text));
            slow.early_key = None;
        }
        self.selected = 0;
        self.filter();
    }

    pub fn step(&mut self, by: isize, wrap: bool) {
        let (to, count) = (self.selected as isize + by, self.shown.len().max(1) as isize);
        self.selected = if wrap { to.rem_euclid(count) } else { to.clamp(0, count - 1) } as usize;
    }

    /// A click on a screen row; `area` is where it was drawn.
    pub fn click(&mut self, area: Rect, row: u16) -> Step {
        let index =
            row.checked_sub(area.y + HEAD).map(|row| self.first_row(area) + usize::from(row));
        let Some(index) = index.filter(|index| *index < self.shown.len()) else {
            return Step::Stay;
        };
        self.selected = index;
        self.choose()
    }

    fn choose(&mut self) -> Step {
        match self.selected().cloned() {
            Some(Action::Run(command) | Action::RunOrComplete(command, _)) => Step::Run(command),
            Some(Action::RunOrEnd(commands)) => Step::Run(commands[0].clone()),
            Some(Action::Toggle(commands)) => {
                let lists = self.items.iter_mut().chain(&mut self.shown);
                lists.for_each(|item| item.turn_over(&commands));
                Step::Apply(commands[0].clone())
            }
            Some(Action::Refuse(reason)) => Step::Refuse(reason),
            Some(Action::Complete(words)) => {
                self.edit(|search| *search = Field::new(&words));
                Step::Stay
            }
            None => Step::Stay,
        }
    }

    fn filter(&mut self) {
        let query = self.search.text().trim();
        let rows = self.items.iter().map(|item| item.columns.iter().map(Cell::text).collect());
        let mut matches = matching::best_first(query, rows);
        if self.slow.as_ref().is_some_and(|slow| (slow.is_its_own)(query)) {
            matches.clear();
        }
        self.shown = matches.into_iter().map(|index| self.items[index].clone()).collect();
        self.refusal = None;
        match self.typed.as_ref().filter(|_| !query.is_empty()).map(|typed| typed(query)) {
            Some(Ok((item, false)))
                if self.shown.first().is_some_and(|it| it.runs_the_same_as(&item)) => {}
            Some(Ok((item, true))) => self.shown.insert(0, item),
            Some(Ok((item, false))) => self.shown.push(item),
            Some(Err(error)) => self.refusal = Some(error.to_string()),
            None => {}
        }
        let found = self.found().map(|found| found.items.clone());
        self.shown.extend(found.unwrap_or_default());
        self.step(0, false);
    }

    /// Why nothing is shown.
    fn why_empty(&self) -> &str {
        match (&self.refusal, self.found()) {
            (Some(refusal), _) => refusal,
            _ if self.search.text().trim().is_empty() => &self.advice,
            (_, Some(found)) if !found.is_final => "Looking…",
            _ => "Nothing matches.",
        }
    }

    fn all_items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().chain(self.found().into_iter().flat_map(|found| &found.items))
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for item in self.all_items().filter(|item| item.columns.len() > 1) {
            widths.resize(widths.len().max(item.columns.len()), 0);
            for (width, cell) in widths.iter_mut().zip(&item.columns) {
                *width = (cell.text().width() + if let Cell::State(..) = cell { 2 } else { 0 })
                    .max(*width);
            }
        }
        widths
    }

    /// Columns and rows that show everything.
    pub fn wanted_size(&self) -> (usize, usize) {
        let width = self.widths().iter().map(|width| width + GAP).sum::<usize>();
        let rows = self.items.len() + usize::from(self.typed.is_some());
        let (least_width, least_rows) = self.slow.as_ref().map_or((44, 2), |slow| slow.size);
        (width.max(least_width), usize::from(HEAD) + rows.max(least_rows))
    }

    pub fn position(&self) -> String {
        format!("{}/{}", (self.selected + 1).min(self.shown.len()), self.shown.len())
    }

    fn first_row(&self, area: Rect) -> usize {
        let rows = usize::from(area.height.saturating_sub(HEAD));
        self.selected.saturating_sub(rows / 2).min(self.shown.len().saturating_sub(rows))
    }

    pub fn draw(&self, look: &Look, area: Rect, buffer: &mut Buffer) {
        let mut rows = area.rows();
        let Some((line, rule)) = rows.next().zip(rows.next()) else { return };
        let placeholder = if self.search.text().is_empty() { self.placeholder } else { "" };
        text::put(
            buffer,
            line,
            vec![
                Span::styled(" ›", look.accent),
                Span::raw("  "),
                Span::styled(placeholder, look.muted),
            ],
        );
        self.search
            .draw(Rect { x: line.x + 3, width: line.width.saturating_sub(4), ..line }, buffer);
        text::put(buffer, rule, vec![Span::styled("─".repeat(rule.width.into()), look.border)]);
        if let Some(note) = self.found().map(|found| &found.note).filter(|it| !it.is_empty()) {
            let note = text::fit(note, usize::from(rule.width).saturating_sub(4));
            text::put_right(buffer, rule, vec![Span::styled(format!(" {note} "), look.warning)]);
        }
        if self.shown.is_empty() {
            let below = Rect {
                x: area.x + 1,
                y: rule.y + 1,
                width: area.width.saturating_sub(2),
                height: area.height - HEAD,
            };
            return super::overlay::paragraph(self.why_empty(), look.muted, below, buffer);
        }

        let room = usize::from(area.width);
        let mut widths = self.widths();
        // The widest column gives way first, and asides count double.
        let is_aside = |column: usize| {
            matches!(
                self.all_items().next().and_then(|item| item.columns.get(column)),
                Some(Cell::Muted(_))
            )
        };
        for _ in room..widths.iter().map(|width| width + GAP).sum() {
            if let Some((_, widest)) = widths
                .iter_mut()
                .enumerate()
                .max_by_key(|(column, width)| **width << u8::from(is_aside(*column)))
            {
                *widest = widest.saturating_sub(1);
            }
        }
        for (row, (index, item)) in
            rows.zip(self.shown.iter().enumerate().skip(self.first_row(area)))
        {
            let whole = [room.saturating_sub(GAP)];
            let widths = if item.columns.len() == 1 { &whole[..] } else { &widths };
            let spans = item.columns.iter().zip(widths).filter(|(_, width)| **width > 0).map(
                |(cell, width)| {
                    let span = cell.span(look);
                    Span::styled(format!(" {} ", text::pad(&span.content, *width)), span.style)
                },
            );
            text::put(buffer, row, spans.collect());
            if index == self.selected {
                buffer.set_style(row, Style::reset().patch(look.selected));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;
    use crate::config::Config;
    use crate::term::Key;
    use crate::ui::{Overlay, help, remote};

    fn press(picker: &mut Picker, key: &str) -> Step {
        picker.key(&key.parse::<Key>().unwrap().into())
    }

    #[test]
    fn an_early_enter_waits_for_the_entries_of_the_text_that_it_followed() {
        let queries = Rc::new(RefCell::new(Vec::new()));
        let asked = queries.clone();
        let lookup: Lookup = Box::new(move |_, query| {
            asked.borrow_mut().push(query);
            Box::new(())
        });
        let mut picker = Picker::new("", "", Vec::new()).looking_up("", (0, 0), lookup);
        for key in ["a", "b", "Enter"] {
            assert!(matches!(press(&mut picker, key), Step::Stay));
        }
        let mut answer = |index: usize, command| {
            let items = vec![Item { columns: Vec::new(), action: Action::Run(command) }];
            picker.take_found(&queries.borrow()[index], Found { items, ..Found::default() })
        };
        assert!(matches!(answer(0, Command::Keys), Step::Stay));
        assert!(matches!(answer(1, Command::Palette), Step::Run(Command::Palette)));
        assert!(matches!(answer(1, Command::Palette), Step::Stay));
    }

    #[test]
    fn a_typed_host_that_is_listed_has_one_row() {
        let Overlay::Picker(mut hosts) = remote::hosts(&["ab".parse().unwrap()]) else {
            panic!("the hosts are a list")
        };
        for (key, rows) in [("a", 2), ("b", 1)] {
            press(&mut hosts, key);
            assert_eq!(hosts.shown.len(), rows);
        }
    }

    #[test]
    fn the_palette_leads_with_what_is_meant_and_has_few_other_rows() {
        let Overlay::Picker(mut palette) = help::palette(&Config::defaults().unwrap()) else {
            panic!("the palette is a list")
        };
        let mut search = |text: &str| -> Vec<String> {
            palette.edit(|search| *search = Field::new(text));
            palette.shown.iter().map(|item| item.columns[0].text().to_owned()).collect()
        };
        assert!(search("cost").iter().all(|row| row.to_lowercase().contains("cost")));
        for (text, first, most) in [
            ("zo", "Zoom the pane, or undo that", 2),
            ("split", "Split right", 3),
            ("close tab", "Close the tab and end its panes", 2),
            ("new tab", "New tab", 3),
            ("deta", "Detach, and leave everything running", 3),
            ("splt dwn", "Split down", 1),
            ("pane resize left 3", "Run: pane resize left 3", 1),
        ] {
            let rows = search(text);
            assert!(rows[0] == first && rows.len() <= most, "{text}: {rows:?}");
        }
    }
}
