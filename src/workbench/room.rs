//! Where a pane goes when nobody has said where.

use std::cmp::Reverse;

use super::{Pane, Placement, Tab, Workbench};
use crate::command::Split;
use crate::protocol::PaneId;
use crate::term::Size;

/// Stands for the new pane while a split is tried.
const NEW: PaneId = PaneId(0);

/// What needs a place.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Newcomer {
    Terminal,
    Agent,
    View,
}

impl Newcomer {
    /// What it should have inside its border.
    fn room(self) -> Size {
        match self {
            Self::Terminal => Size { cols: 38, rows: 8 },
            Self::Agent => Size { cols: 80, rows: 10 },
            Self::View => Size { cols: 38, rows: 14 },
        }
    }
}

impl Workbench {
    /// Somewhere with room: in the tab of `near`, else in a new tab of `size`.
    pub fn roomy_placement(&self, near: PaneId, newcomer: Newcomer, size: Size) -> Placement {
        let split = self.tab_of(near).and_then(|tab| self.roomy_split(tab, near, newcomer));
        split.unwrap_or(Placement::NewTab(size))
    }

    /// A place in `tab` for a pane that exists. It settles for any room at all.
    pub fn any_split(&self, tab: &Tab, pane: PaneId) -> Option<Placement> {
        let newcomer = if self.has_agent(pane) { Newcomer::Agent } else { Newcomer::Terminal };
        self.roomy_split(tab, tab.focus(), newcomer).or_else(|| {
            let tiles = tab.layout.tiles(tab.area());
            let (largest, _) = tiles.into_iter().max_by_key(|(_, tile)| tile.area())?;
            let axis = axes(tab, largest).into_iter().find(|axis| tab.can_split(largest, *axis))?;
            Some(Placement::Beside(largest, axis))
        })
    }

    fn has_agent(&self, pane: PaneId) -> bool {
        self.panes.get(&pane).is_some_and(Pane::is_agent)
    }

    /// A split that leaves both halves their room. It moves no border that is there.
    fn roomy_split(&self, tab: &Tab, near: PaneId, newcomer: Newcomer) -> Option<Placement> {
        // In a narrow terminal a new tab would not help an agent. A view is only a guest.
        let is_wide = tab.interior(tab.area()).width >= Newcomer::Agent.room().cols;
        let minds_agents = is_wide && newcomer != Newcomer::View;
        let room_of = |is_agent: bool| match newcomer {
            _ if is_agent && minds_agents => Newcomer::Agent.room(),
            Newcomer::View => Newcomer::View.room(),
            _ => Newcomer::Terminal.room(),
        };
        let is_agent = newcomer == Newcomer::Agent;
        let has_room = |pane: PaneId, axis: Split| {
            let mut trial = tab.clone();
            trial.split(pane, axis, NEW);
            [(pane, self.has_agent(pane)), (NEW, is_agent)].into_iter().all(|(id, is_agent)| {
                let (area, room) = (trial.interior(trial.place(id)), room_of(is_agent));
                let keeps_width = id == pane && axis == Split::Down;
                (keeps_width || area.width >= room.cols) && area.height >= room.rows
            })
        };

        let mut tiles = tab.layout.tiles(tab.area());
        // An agent takes from the largest pane, so that several of them share the tab evenly.
        let goes_first = |pane: PaneId| pane == near && !(is_agent && minds_agents);
        tiles.sort_by_key(|(pane, tile)| {
            (!goes_first(*pane), Reverse(tile.area()), self.has_agent(*pane), *pane != near)
        });
        tiles.into_iter().find_map(|(pane, _)| {
            let is_good = |axis: &Split| !tab.is_sized(pane, *axis) && has_room(pane, *axis);
            Some(Placement::Beside(pane, axes(tab, pane).into_iter().find(is_good)?))
        })
    }
}

/// The better first. Cells are about twice as high as wide, and text wants width.
fn axes(tab: &Tab, pane: PaneId) -> [Split; 2] {
    let tile = tab.place(pane);
    if tile.width >= 3 * tile.height {
        [Split::Right, Split::Down]
    } else {
        [Split::Down, Split::Right]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Direction;
    use crate::workbench::{Launch, SHELL, testing};

    /// Pane 1 is a shell, and alone on screen. The others are agents.
    fn workbench(cols: u16, rows: u16) -> Workbench {
        let mut workbench = testing::with_agents(12);
        let shell = Launch::Agent { name: SHELL.into(), args: Vec::new() };
        workbench.pane_mut(PaneId(1)).unwrap().launch = shell;
        workbench.put(PaneId(1), Placement::NewTab(Size { cols, rows })).unwrap();
        workbench
    }

    /// Places a pane beside the one before it, as one launch after another does.
    fn place(workbench: &mut Workbench, id: u32, newcomer: Newcomer) {
        let placement = workbench.roomy_placement(PaneId(id - 1), newcomer, workbench.tabs[0].size);
        workbench.put(PaneId(id), placement).unwrap();
    }

    fn size(workbench: &Workbench, id: u32) -> (u16, u16) {
        let tab = workbench.tab_of(PaneId(id)).unwrap();
        let area = tab.interior(tab.place(PaneId(id)));
        (area.width, area.height)
    }

    #[test]
    fn three_agents_and_a_shell_share_a_large_terminal_evenly() {
        let mut workbench = workbench(200, 50);
        (2..=4).for_each(|id| place(&mut workbench, id, Newcomer::Agent));
        assert_eq!([1, 2, 3, 4].map(|id| size(&workbench, id)), [(98, 22); 4]);
    }

    #[test]
    fn no_agent_gets_fewer_than_80_columns_in_a_terminal_that_has_them() {
        for cols in 82..400 {
            let mut workbench = workbench(cols, 20 + cols % 60);
            for id in 2..=12 {
                place(&mut workbench, id, Newcomer::Agent);
            }
            assert!((2..=12).all(|id| size(&workbench, id).0 >= 80), "{cols}");
        }
    }

    #[test]
    fn a_shell_does_not_take_an_agents_columns() {
        let mut workbench = workbench(200, 50);
        place(&mut workbench, 2, Newcomer::Agent);
        place(&mut workbench, 3, Newcomer::Terminal);
        place(&mut workbench, 4, Newcomer::Terminal);
        assert_eq!([2, 3].map(|id| size(&workbench, id).0), [98, 98]);
    }

    #[test]
    fn a_narrow_terminal_is_split_all_the_same() {
        let mut workbench = workbench(80, 24);
        place(&mut workbench, 2, Newcomer::Agent);
        assert_eq!(size(&workbench, 2), (38, 20));
    }

    #[test]
    fn lengths_that_the_user_has_set_stay() {
        let mut workbench = workbench(240, 50);
        place(&mut workbench, 2, Newcomer::Agent);
        workbench.tabs[0].resize(PaneId(1), Direction::Left, 80);
        place(&mut workbench, 3, Newcomer::Agent);
        assert_eq!([1, 2, 3].map(|id| size(&workbench, id)), [(38, 46), (198, 22), (198, 22)]);

        workbench.tabs[0].resize(PaneId(2), Direction::Down, 6);
        let set = [1, 2, 3].map(|id| size(&workbench, id));
        place(&mut workbench, 4, Newcomer::Agent);
        assert_eq!([1, 2].map(|id| size(&workbench, id)), set[..2]);
        assert_eq!(size(&workbench, 3).1, set[2].1);
    }
}
