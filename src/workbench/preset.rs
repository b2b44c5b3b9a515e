//! The ready-made layouts.

use super::layout::Layout;
use crate::command::{Preset, Split};
use crate::protocol::PaneId;

const MAIN_SHARE: f64 = 0.62;
const CYCLE: [Preset; 5] =
    [Preset::Columns, Preset::Rows, Preset::MainRow, Preset::MainStack, Preset::Tiled];

/// How many panes it takes to look like its name.
pub fn min_panes(preset: Preset) -> usize {
    match preset {
        Preset::TwoColumns => 2,
        Preset::MainStack => 3,
        Preset::Six => 6,
        Preset::Twelve => 12,
        _ => 1,
    }
}

/// The presets to try for `next`, beginning after `last`.
pub fn following(last: Option<Preset>) -> impl Iterator<Item = Preset> {
    let start = CYCLE.iter().position(|preset| Some(*preset) == last).map_or(0, |index| index + 1);
    CYCLE.into_iter().cycle().skip(start).take(CYCLE.len())
}

pub fn arrange(preset: Preset, panes: &[PaneId], main: PaneId) -> Option<Layout> {
    let even = |axis, panes: &[PaneId]| {
        Layout::line(axis, panes.iter().map(|id| (1.0, Layout::Pane(*id))))
    };
    let lines = |outer, inner, per_line: usize| {
        Layout::line(
            outer,
            panes.chunks(per_line.max(1)).filter_map(|line| Some((1.0, even(inner, line)?))),
        )
    };
    let beside_main = |outer, inner| {
        let rest: Vec<PaneId> = panes.iter().copied().filter(|id| *id != main).collect();
        let rest = even(inner, &rest).map(|rest| (1.0 - MAIN_SHARE, rest));
        Layout::line(outer, [(MAIN_SHARE, Layout::Pane(main))].into_iter().chain(rest))
    };
    match preset {
        Preset::TwoColumns => lines(Split::Right, Split::Down, panes.len().div_ceil(2)),
        Preset::MainStack => beside_main(Split::Right, Split::Down),
        Preset::MainRow => beside_main(Split::Down, Split::Right),
        Preset::Six => lines(Split::Down, Split::Right, 3),
        Preset::Twelve => lines(Split::Down, Split::Right, 4),
        Preset::Columns => even(Split::Right, panes),
        Preset::Rows => even(Split::Down, panes),
        Preset::Tiled | Preset::Next => {
            lines(Split::Down, Split::Right, (panes.len() as f64).sqrt().ceil() as usize)
        }
    }
}
