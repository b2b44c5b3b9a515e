//! A discussion: its members above, the answers side by side, and the next question below.

mod page;

use std::cell::RefCell;
use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::{Paragraph, Widget};

use super::{Heading, View, World, offered};
use crate::command::{AskGroup, GroupCommand};
use crate::command::{Draft, HandoffCommand};
use crate::group::{Group, GroupId};
use crate::protocol::PaneId;
use crate::term::{KeyCode, KeyEvent, Mods, MouseEvent};
use crate::ui::composer::Composer;
use crate::ui::menus::item;
use crate::ui::picker::{Cell, Picker};
use crate::ui::scroll::Scroll;
use crate::ui::{Look, Overlay, Step, group_menus, text};

pub struct GroupView {
    id: GroupId,
    composer: Composer,
    scroll: Scroll,
    rounds: u8,
    /// Members who sit out the next question.
    silent: BTreeSet<PaneId>,
    /// While the speakers are being picked, the member under the cursor.
    picking: Option<usize>,
    page: RefCell<page::Page>,
}

fn can_retry(group: &Group) -> bool {
    let mut turns = group.questions.last().into_iter().flat_map(|question| &question.turns);
    turns.any(|turn| turn.error().is_some() && group.members[turn.member].present)
}

fn can_conclude(group: &Group) -> bool {
    !group.is_busy() && group.questions.iter().any(|question| question.answers().next().is_some())
}

fn has_reasoning(group: &Group, world: &World) -> bool {
    let mut turns = group.questions.iter().flat_map(|question| &question.turns);
    turns.any(|turn| !turn.thought(world.tasks).is_empty())
}

impl GroupView {
    pub fn new(id: GroupId, draft: &str) -> Self {
        Self {
            id,
            composer: Composer::new(draft),
            scroll: Scroll::default(),
            rounds: 2,
            silent: BTreeSet::new(),
            picking: None,
            page: RefCell::default(),
        }
    }

    fn control(&mut self, letter: char, group: &Group, world: &World) -> Option<Step> {
        let name = || group.name.clone();
        let concluded = group.conclusion.is_some();
        Some(match letter {
            'c' if group.is_busy() => Step::Run(GroupCommand::Stop { name: name() }.into()),
            'r' => {
                self.rounds = 3 - self.rounds;
                Step::Stay
            }
            's' => {
                self.page.get_mut().shows_reasoning ^= true;
                Step::Stay
            }
            'y' if can_retry(group) => {
                Step::Open(group_menus::members("Ask again", "retry", group, |pane| {
                    let (member, question) = (group.member_in(pane).ok()?, group.questions.last()?);
                    let failed = question
                        .turns
                        .iter()
                        .any(|turn| turn.member == member && turn.error().is_some());
                    failed
                        .then(|| GroupCommand::Retry { name: name(), pane: Some(pane.to_string()) })
                }))
            }
            'l' if can_conclude(group) => {
                self.scroll.follow();
                Step::Open(group_menus::members(
                    "Who writes the conclusion?",
                    "conclude",
                    group,
                    |pane| Some(GroupCommand::Conclude { name: name(), by: pane.to_string() }),
                ))
            }
            'x' if concluded => Step::Run(GroupCommand::Edit { name: name(), text: None }.into()),
            'p' if concluded => {
                Step::Open(group_menus::members("Send the conclusion to", "send", group, |pane| {
                    world
                        .workbench
                        .panes
                        .get(&pane)?
                        .known_agent()
                        .map(|_| GroupCommand::Send { name: name(), pane: pane.to_string() })
                }))
            }
            't' if concluded => Step::Run(
                HandoffCommand::Form(Draft { group: Some(name()), ..Draft::default() }).into(),
            ),
            'g' if concluded => {
                let draft = Draft { group: Some(name()), race: true, ..Draft::default() };
                Step::Run(HandoffCommand::Form(draft).into())
            }
            'o' => Step::Open(options(group, world)),
            _ => return None,
        })
    }

    fn pick_speakers(&mut self, at: usize, event: &KeyEvent, group: &Group) {
        let panes: Vec<PaneId> = group.present().map(|(_, member)| member.pane).collect();
        let count = panes.len().max(1);
        match (event.key().code, panes.get(at)) {
            (KeyCode::Right | KeyCode::Down | KeyCode::Tab, _) => {
                self.picking = Some((at + 1) % count)
            }
            (KeyCode::Left | KeyCode::Up, _) => self.picking = Some((at + count - 1) % count),
            (KeyCode::Char(' '), Some(pane)) if !self.silent.remove(pane) => {
                _ = self.silent.insert(*pane)
            }
            (KeyCode::Char(' '), _) => {}
            _ => self.picking = None,
        }
    }

    fn speakers(&self, group: &Group) -> Vec<String> {
        group
            .present()
            .filter(|(_, member)| !self.silent.contains(&member.pane))
            .map(|(_, member)| member.pane.to_string())
            .collect()
    }

    /// Who will speak, with the state of those who are speaking.
    fn roster(&self, group: &Group, look: &Look) -> Vec<Span<'static>> {
        let mut spans = Vec::new();
        for (at, (id, member)) in group.present().enumerate() {
            let turns = group
                .questions
                .last()
                .filter(|_| group.is_busy() && self.picking.is_none())
                .into_iter()
                .flat_map(|question| &question.turns);
            let (mark, style) =
                match turns.filter(|turn| turn.member == id).max_by_key(|turn| turn.round) {
                    Some(turn) => look.state(page::state_of(turn)),
                    None if self.silent.contains(&member.pane) => ("[\u{a0}]", look.muted),
                    None => ("[x]", look.accent),
                };
            let style = if self.picking == Some(at) { look.selected } else { style };
            spans.extend([
                Span::styled(format!("{mark} {}", member.name).replace(' ', "\u{a0}"), style),
                Span::raw("  "),
            ]);
        }
        let rounds = if self.rounds == 1 { "1\u{a0}round" } else { "2\u{a0}rounds" };
        spans.push(Span::styled(
            if spans.is_empty() { "No members. C-o adds panes." } else { rounds },
            look.muted,
        ));
        spans
    }
}

impl View for GroupView {
    fn heading(&self, world: &World) -> Heading {
        let Ok(group) = world.groups.get(self.id) else { return Heading::default() };
        let detail = group.progress().or_else(|| page::total(group)).filter(|_| !group.archived);
        Heading {
            title: group.name.clone(),
            state: Some((group.state(), detail.or(group.archived.then(|| "archived".into())))),
        }
    }

    fn hints(&self, world: &World) -> Vec<(&'static str, &'static str)> {
        let Ok(group) = world.groups.get(self.id) else { return Vec::new() };
        if self.picking.is_some() {
            return vec![("Space", "tick"), ("←→", "move"), ("Enter", "done")];
        }
        let (busy, concluded) = (group.is_busy(), group.conclusion.is_some());
        offered([
            (busy, "C-c", "stop"),
            (can_retry(group), "C-y", "retry"),
            (concluded, "C-t", "hand off"),
            (concluded, "C-g", "race"),
            (concluded, "C-p", "send to pane"),
            (can_conclude(group) && !concluded, "C-l", "conclude"),
            (!busy && !concluded, "Enter", "ask"),
            (true, "C-o", "more"),
            (has_reasoning(group, world), "C-s", "reasoning"),
            (!busy && concluded, "Enter", "ask"),
            (concluded, "C-x", "edit"),
            (can_conclude(group) && concluded, "C-l", "conclude"),
            (true, "Tab", "speakers"),
            (true, "C-r", "rounds"),
            (!group.questions.is_empty(), "PgUp", "scroll"),
            (true, "C-j", "new line"),
            (true, "Esc", "close"),
        ])
    }

    fn draw(&self, world: &World, look: &Look, focused: bool, area: Rect, buffer: &mut Buffer) {
        let Ok(group) = world.groups.get(self.id) else { return };
        let placeholder =
            if group.questions.is_empty() { "Ask the group" } else { "Ask a follow-up" };
        let area = self
            .composer
            .draw(placeholder, focused && self.picking.is_none(), look, area, buffer)
            .inner(Margin::new(1, 0));
        let roster = text::wrap_spans(&self.roster(group, look), area.width.into());
        let top = (roster.len() as u16 + 1).min(area.height);
        Paragraph::new(roster).render(area, buffer);
        let mut page = self.page.borrow_mut();
        page.update(group, world.tasks, look, area.width.into());
        self.scroll.draw(
            &page.sheet(),
            look,
            Rect { y: area.y + top, height: area.height - top, ..area },
            buffer,
        );
    }

    fn key(&mut self, event: &KeyEvent, world: &World) -> Step {
        let Ok(group) = world.groups.get(self.id) else { return Step::Close };
        let key = event.chord();
        if let (KeyCode::Char(letter), Mods::CTRL) = (key.code, key.mods)
            && let Some(step) = self.control(letter, group, world)
        {
            return step;
        }
        match (key.code, self.picking) {
            (_, Some(at)) => self.pick_speakers(at, event, group),
            (KeyCode::Tab, _) => self.picking = Some(0),
            (KeyCode::Esc, _) => return Step::Close,
            _ if self.scroll.key(event) => {}
            _ => {
                let history: Vec<&str> =
                    group.questions.iter().map(|question| question.text.as_str()).collect();
                let Some(text) = self.composer.key(event, &history) else { return Step::Stay };
                let speakers = self.speakers(group);
                if speakers.is_empty() {
                    return Step::Refuse(
                        "nobody would speak; Tab picks the speakers, and C-o adds members".into(),
                    );
                }
                return Step::Submit(
                    GroupCommand::Ask(AskGroup {
                        name: group.name.clone(),
                        rounds: self.rounds,
                        speakers,
                        text,
                    })
                    .into(),
                );
            }
        }
        Step::Stay
    }

    fn mouse(&mut self, event: &MouseEvent, _: &World) -> Step {
        self.scroll.mouse(event);
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.composer.paste(text);
    }

    fn accepted(&mut self) {
        self.composer.sent();
        self.scroll.follow();
    }

    fn draft(&self) -> String {
        self.composer.draft()
    }
}

fn options(group: &Group, world: &World) -> Overlay {
    let name = || group.name.clone();
    let entry = |label: &str, command: GroupCommand| item([Cell::Plain(label.into())], command);
    let mut items = vec![
        entry("Export to Markdown", GroupCommand::Export { name: name(), file: None }),
        entry("Rename", GroupCommand::Rename { name: name(), to: None }),
        entry(
            if group.archived { "Bring back from the archive" } else { "Archive" },
            GroupCommand::Archive { name: name(), undo: group.archived },
        ),
    ];
    items.extend(world.workbench.in_order().map(|pane| {
        group_menus::membership(group, pane.id, &format!("{} {}", pane.id, pane.label()))
    }));
    Overlay::Picker(Picker::new("Group", "run", items))
}
