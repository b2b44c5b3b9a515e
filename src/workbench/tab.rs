//! One tab: its layout, its focus and its size.

use anyhow::{Result, ensure};
use ratatui::layout::{Margin, Rect};
use serde::{Deserialize, Serialize};

use super::layout::{self, Layout};
use super::{Popup, preset};
use crate::command::{Direction, Preset, Split};
use crate::protocol::PaneId;
use crate::term::Size;

/// Unlike a tab's number, this stays the same when others close or move.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TabId(pub u32);

impl TabId {
    /// How a dialog names its tab, whose number shifts if another closes meanwhile.
    pub fn handle(self) -> String {
        format!("@{}", self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tab {
    pub id: TabId,
    pub name: Option<String>,
    pub layout: Layout,
    /// The tab's panes, the most recently focused last. Never empty.
    recent: Vec<PaneId>,
    pub zoomed: bool,
    /// Of the whole terminal, bars included.
    pub size: Size,
    /// The panes whose width or height the user has set, which automatic placement keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sized: Vec<(PaneId, Split)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub popup: Option<Popup>,
    /// Follows the setting `compact`.
    #[serde(skip)]
    pub is_compact: bool,
    #[serde(skip)]
    last_preset: Option<Preset>,
}

/// The part of a tile inside a border on all sides, which a view always has.
pub fn interior(tile: Rect) -> Rect {
    tile.inner(Margin::new(1, 1))
}

impl Tab {
    pub fn new(id: TabId, pane: PaneId, size: Size) -> Self {
        Self {
            id,
            name: None,
            layout: Layout::Pane(pane),
            recent: vec![pane],
            zoomed: false,
            size,
            sized: Vec::new(),
            popup: None,
            is_compact: false,
            last_preset: None,
        }
    }

    pub fn is_sound(&self) -> bool {
        let (mut panes, mut recent) = (self.layout.panes(), self.recent.clone());
        panes.sort();
        recent.sort();
        self.layout.is_sound() && panes == recent
    }

    pub fn focus(&self) -> PaneId {
        self.recent[self.recent.len() - 1]
    }

    /// Its panes, the most recently focused first.
    pub fn by_recency(&self) -> impl Iterator<Item = PaneId> {
        self.recent.iter().rev().copied()
    }

    pub fn previous_focus(&self) -> Option<PaneId> {
        self.recent.iter().rev().nth(1).copied()
    }

    pub fn set_focus(&mut self, pane: PaneId) {
        if let Some(index) = self.recent.iter().position(|id| *id == pane) {
            self.zoomed &= pane == self.focus();
            self.recent[index..].rotate_left(1);
        }
    }

    /// What the bars leave.
    pub fn area(&self) -> Rect {
        let top = u16::from(!self.is_compact);
        Rect::new(0, top, self.size.cols, self.size.rows.saturating_sub(top + 1))
    }

    /// The part of a terminal's tile that its program has. In the compact look, a tile among others
    /// has only a line above it, and one towards its neighbour on the right.
    pub fn interior(&self, tile: Rect) -> Rect {
        if !self.is_compact {
            return interior(tile);
        }
        let top = u16::from(tile != self.area()).min(tile.height);
        let right = u16::from(tile.right() < self.area().right()).min(tile.width);
        Rect::new(tile.x, tile.y + top, tile.width - right, tile.height - top)
    }

    /// The panes on screen. In a terminal too small for them all, that is the focused one.
    pub fn tiles(&self) -> Vec<(PaneId, Rect)> {
        if self.zoomed || !self.layout.fits(self.area()) {
            vec![(self.focus(), self.area())]
        } else {
            self.layout.tiles(self.area())
        }
    }

    /// The popup, or else the panes on screen, each with the area that a program has there.
    pub fn interiors_in_front(&self) -> Vec<(PaneId, Rect)> {
        match &self.popup {
            Some(popup) => vec![(popup.pane, popup.inside(self.area()))],
            None => self.tiles().into_iter().map(|(id, tile)| (id, self.interior(tile))).collect(),
        }
    }

    pub(super) fn place(&self, pane: PaneId) -> Rect {
        let tiles = self.layout.tiles(self.area());
        tiles.into_iter().find(|(id, _)| *id == pane).map(|(_, tile)| tile).unwrap_or_default()
    }

    pub fn can_split(&self, pane: PaneId, axis: Split) -> bool {
        layout::length(self.place(pane), axis) >= 2 * layout::min_length(axis)
    }

    /// Whether the user has set the pane's length along that axis.
    pub fn is_sized(&self, pane: PaneId, axis: Split) -> bool {
        self.sized.contains(&(pane, axis))
    }

    /// Changes the layout as the user asks, and notes the lengths that this has set.
    pub fn set_sizes(&mut self, change: impl FnOnce(&mut Layout, Rect)) {
        let area = self.area();
        let before = self.layout.tiles(area);
        change(&mut self.layout, area);
        for ((pane, old), (_, new)) in before.into_iter().zip(self.layout.tiles(area)) {
            for axis in [Split::Right, Split::Down] {
                let is_changed = layout::length(old, axis) != layout::length(new, axis);
                if is_changed && !self.is_sized(pane, axis) {
                    self.sized.push((pane, axis));
                }
            }
        }
    }

    pub fn split(&mut self, target: PaneId, axis: Split, new: PaneId) {
        self.layout.split(target, axis, new);
        self.recent.insert(0, new);
        self.zoomed = false;
    }

    /// None if that was its last pane.
    pub fn without(mut self, pane: PaneId) -> Option<Self> {
        self.zoomed &= pane != self.focus() && self.recent.len() > 2;
        self.recent.retain(|id| *id != pane);
        self.layout = self.layout.without(pane)?;
        let (area, tiles) = (self.area(), self.layout.tiles(self.area()));
        // A pane that has come to fill the tab has no size of the user's any more.
        self.sized.retain(|(pane, axis)| {
            let is_shorter = |tile| layout::length(tile, *axis) < layout::length(area, *axis);
            tiles.iter().any(|(id, tile)| id == pane && is_shorter(*tile))
        });
        Some(self)
    }

    pub fn relabel(&mut self, new_id: &impl Fn(PaneId) -> PaneId) {
        self.layout.relabel(new_id);
        self.recent.iter_mut().for_each(|id| *id = new_id(*id));
        self.sized.iter_mut().for_each(|(id, _)| *id = new_id(*id));
    }

    /// The pane `steps` on from `pane` in reading order, going round.
    pub fn step(&self, pane: PaneId, steps: isize) -> PaneId {
        let panes = self.layout.panes();
        let index = panes.iter().position(|id| *id == pane).unwrap_or(0);
        panes[(index as isize + steps).rem_euclid(panes.len() as isize) as usize]
    }

    /// Of the panes that touch that side, the most recently focused. It wraps, as in tmux.
    pub fn neighbour(&self, pane: PaneId, direction: Direction) -> Option<PaneId> {
        let (own, tiles) = (self.place(pane), self.layout.tiles(self.area()));
        let mut line = edge(own, direction);
        if line == edge(self.area(), direction) {
            line = edge(self.area(), direction.opposite());
        }
        let touches = |tile: &Rect| {
            let alongside = match direction.axis() {
                Split::Right => tile.top() < own.bottom() && own.top() < tile.bottom(),
                Split::Down => tile.left() < own.right() && own.left() < tile.right(),
            };
            alongside && edge(*tile, direction.opposite()) == line
        };
        let mut candidates = self.recent.iter().rev().copied().filter(|id| *id != pane);
        candidates.find(|id| tiles.iter().any(|(other, tile)| other == id && touches(tile)))
    }

    /// Moves the right or bottom border, or the opposite one if the pane is last, as in tmux.
    pub fn resize(&mut self, pane: PaneId, direction: Direction, cells: u16) {
        let (far, cells) = if direction.is_forward() {
            (direction, i32::from(cells))
        } else {
            (direction.opposite(), -i32::from(cells))
        };
        self.zoomed = false;
        self.set_sizes(|layout, area| {
            if !layout.move_edge(pane, far, cells, area) {
                layout.move_edge(pane, far.opposite(), cells, area);
            }
        });
    }

    pub fn spread(&mut self, pane: PaneId) {
        self.layout.spread(pane);
        self.sized.clear();
        self.zoomed = false;
    }

    /// Brings the border on that side of `pane` to a column or row.
    pub fn drag_border(&mut self, pane: PaneId, side: Direction, to: u16) {
        let border = i32::from(edge(self.place(pane), side)) - i32::from(side.is_forward());
        let cells = i32::from(to) - border;
        self.set_sizes(|layout, area| _ = layout.move_edge(pane, side, cells, area));
    }

    /// Takes a layout that has the tab's panes and more. `sized` are the lengths that the user chose.
    pub fn adopt(&mut self, layout: Layout, sized: Vec<(PaneId, Split)>) {
        self.recent = layout.panes().into_iter().rev().collect();
        self.layout = layout;
        self.sized = sized;
    }

    /// Takes another layout of the same panes.
    pub fn rearrange(&mut self, layout: Layout) -> Result<()> {
        let count = layout.panes().len();
        ensure!(
            layout.fits(self.area()),
            "the terminal is too small for that layout of {count} panes"
        );
        self.layout = layout;
        self.sized.clear();
        self.zoomed = false;
        Ok(())
    }

    /// `added` are panes that join the tab.
    pub fn apply(&mut self, wanted: Preset, added: &[PaneId]) -> Result<()> {
        let panes = [&self.layout.panes(), added].concat();
        let choices: Vec<Preset> = if wanted == Preset::Next {
            preset::following(self.last_preset).collect()
        } else {
            vec![wanted]
        };
        let fitting = choices.into_iter().find_map(|choice| {
            let layout = preset::arrange(choice, &panes, self.focus())?;
            let is_new = wanted != Preset::Next || layout != self.layout || panes.len() == 1;
            (layout.fits(self.area()) && is_new).then_some((choice, layout))
        });
        ensure!(
            fitting.is_some(),
            "the terminal is too small for that layout of {} panes",
            panes.len()
        );
        if let Some((choice, layout)) = fitting {
            (self.last_preset, self.layout, self.zoomed) = (Some(choice), layout, false);
            self.recent.splice(..0, added.iter().copied());
            self.sized.clear();
        }
        Ok(())
    }
}

fn edge(area: Rect, side: Direction) -> u16 {
    match side {
        Direction::Left => area.left(),
        Direction::Right => area.right(),
        Direction::Up => area.top(),
        Direction::Down => area.bottom(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1 on the left; 2 above 3 on the right.
    fn tab() -> Tab {
        let mut tab = Tab::new(TabId(1), PaneId(1), Size { cols: 80, rows: 24 });
        tab.split(PaneId(1), Split::Right, PaneId(2));
        tab.split(PaneId(2), Split::Down, PaneId(3));
        tab
    }

    #[test]
    fn focus_goes_back_where_it_came_from_and_wraps() {
        let mut tab = tab();
        tab.set_focus(PaneId(3));
        tab.set_focus(PaneId(1));
        assert_eq!(tab.neighbour(PaneId(1), Direction::Right), Some(PaneId(3)));
        assert_eq!(tab.neighbour(PaneId(2), Direction::Up), Some(PaneId(3)));
        assert_eq!(tab.neighbour(PaneId(2), Direction::Right), Some(PaneId(1)));
        assert_eq!(tab.neighbour(PaneId(1), Direction::Up), None);
        assert_eq!(tab.without(PaneId(1)).unwrap().focus(), PaneId(3));
    }

    #[test]
    fn a_terminal_too_small_for_all_shows_the_focused_pane() {
        let mut tab = tab();
        tab.size = Size { cols: 80, rows: 7 };
        assert_eq!(tab.tiles(), [(PaneId(1), Rect::new(0, 1, 80, 5))]);
        assert!(tab.apply(Preset::Rows, &[]).is_err());
        assert!(tab.apply(Preset::Next, &[]).is_ok());
        assert_eq!(tab.tiles().len(), 3);
    }
}
