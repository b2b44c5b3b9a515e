//! Exact sizes and places for the panes of a tab.

use super::Tab;
use super::layout::{self, Layout};
use crate::command::{Direction, Length, NewPane, Split};
use crate::protocol::PaneId;

impl Tab {
    /// Gives a pane that many columns or rows, or that share of the tab, as far as there is room.
    pub fn set_length(&mut self, pane: PaneId, axis: Split, length: Length) {
        let cells = length.of(layout::length(self.inside(), axis));
        self.zoomed = false;
        self.stretch(pane, far_side(axis), cells);
    }

    /// Puts a pane that has just been split off `target` where `new` wants it, at that size.
    pub fn shape_split(&mut self, pane: PaneId, target: PaneId, axis: Split, new: &NewPane) {
        let mut divided = self.interior(self.place(pane).union(self.place(target)));
        if new.full
            && let Some(rest) = self.layout.clone().without(pane)
        {
            let mut parts = [(1.0, rest), (1.0, Layout::Pane(pane))];
            if new.before {
                parts.reverse();
            }
            self.layout = Layout::line(axis, parts).unwrap_or(Layout::Pane(pane));
            divided = self.inside();
        } else if new.before {
            self.layout.relabel(&|id| match id {
                _ if id == pane => target,
                _ if id == target => pane,
                _ => id,
            });
        }
        if let Some(size) = new.size {
            let side = if new.before { far_side(axis) } else { far_side(axis).opposite() };
            self.stretch(pane, side, size.of(layout::length(divided, axis)));
        }
    }

    /// Moves the border on that `side`, or else the opposite one, until the pane has `cells`.
    fn stretch(&mut self, pane: PaneId, side: Direction, cells: u16) {
        let present = layout::length(self.interior(self.place(pane)), side.axis());
        let growth = i32::from(cells) - i32::from(present);
        let shift = if side.is_forward() { growth } else { -growth };
        self.set_sizes(|layout, area| {
            if !layout.move_edge(pane, side, shift, area) {
                layout.move_edge(pane, side.opposite(), -shift, area);
            }
        });
    }
}

fn far_side(axis: Split) -> Direction {
    match axis {
        Split::Right => Direction::Right,
        Split::Down => Direction::Down,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::Size;
    use crate::workbench::TabId;

    #[test]
    fn a_pane_gets_exactly_what_was_asked_for_in_either_look() {
        for is_compact in [false, true] {
            let mut tab = Tab::new(TabId(1), PaneId(1), Size { cols: 120, rows: 40 });
            tab.is_compact = is_compact;
            let mut split = |id, axis, new: NewPane| {
                tab.split(PaneId(1), axis, PaneId(id));
                tab.shape_split(PaneId(id), PaneId(1), axis, &new);
            };
            let sized = |cells| NewPane { size: Some(Length::Cells(cells)), ..NewPane::default() };
            split(2, Split::Right, sized(20));
            split(3, Split::Right, NewPane { before: true, ..sized(31) });
            split(4, Split::Down, NewPane { full: true, ..sized(5) });
            assert_eq!(tab.layout.panes(), [3, 1, 2, 4].map(PaneId));
            assert_eq!([2, 3].map(|id| tab.inside_of(PaneId(id)).width), [20, 31]);
            assert_eq!(tab.inside_of(PaneId(4)).as_size(), (tab.inside().width, 5).into());

            tab.set_length(PaneId(2), Split::Right, Length::Percent(50));
            assert_eq!(tab.inside_of(PaneId(2)).width, tab.inside().width / 2);
        }
    }
}
