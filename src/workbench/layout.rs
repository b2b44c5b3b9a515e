//! How a tab is tiled: a tree of rows and columns. Rectangles include each pane's border.

use std::mem;

use ratatui::layout::Rect;
use serde::{Deserialize, Serialize};

use crate::command::{Direction, Split};
use crate::protocol::PaneId;

/// A border around the smallest terminal that is of any use.
pub const MIN_WIDTH: u16 = 4;
pub const MIN_HEIGHT: u16 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Pane(PaneId),
    /// Two or more parts, none of which is a line that runs the same way.
    Line {
        axis: Split,
        parts: Vec<Part>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Of the line's length; the shares add up to 1.
    pub(super) share: f64,
    pub(super) layout: Layout,
}

pub fn length(area: Rect, axis: Split) -> u16 {
    match axis {
        Split::Right => area.width,
        Split::Down => area.height,
    }
}

pub fn min_length(axis: Split) -> u16 {
    length(Rect::new(0, 0, MIN_WIDTH, MIN_HEIGHT), axis)
}

impl Layout {
    /// Parts in proportion to their weights; None if there are none.
    pub fn line(axis: Split, weighted: impl IntoIterator<Item = (f64, Self)>) -> Option<Self> {
        let mut parts = Vec::new();
        for (share, layout) in weighted {
            match layout {
                Self::Line { axis: inner, parts: nested } if inner == axis => {
                    parts.extend(
                        nested.into_iter().map(|part| Part { share: part.share * share, ..part }),
                    );
                }
                layout => parts.push(Part { share, layout }),
            }
        }
        let total: f64 = parts.iter().map(|part| part.share).sum();
        parts.iter_mut().for_each(|part| part.share /= total);
        if parts.len() > 1 { Some(Self::Line { axis, parts }) } else { Some(parts.pop()?.layout) }
    }

    /// In reading order.
    pub fn panes(&self) -> Vec<PaneId> {
        match self {
            Self::Pane(id) => vec![*id],
            Self::Line { parts, .. } => parts.iter().flat_map(|part| part.layout.panes()).collect(),
        }
    }

    pub fn contains(&self, pane: PaneId) -> bool {
        match self {
            Self::Pane(id) => *id == pane,
            Self::Line { parts, .. } => parts.iter().any(|part| part.layout.contains(pane)),
        }
    }

    /// Whether a layout from a file is one that this module could have made.
    pub fn is_sound(&self) -> bool {
        let Self::Line { parts, .. } = self else { return true };
        parts.len() > 1
            && parts.iter().all(|part| (0.0..=1.0).contains(&part.share) && part.layout.is_sound())
    }

    /// Puts other panes in the same places.
    pub fn relabel(&mut self, new_id: &impl Fn(PaneId) -> PaneId) {
        match self {
            Self::Pane(id) => *id = new_id(*id),
            Self::Line { parts, .. } => {
                parts.iter_mut().for_each(|part| part.layout.relabel(new_id))
            }
        }
    }

    /// Evens out the innermost line around `pane` that is not even. False if all are.
    pub fn spread(&mut self, pane: PaneId) -> bool {
        let Self::Line { parts, .. } = self else { return false };
        let Some(part) = parts.iter_mut().find(|part| part.layout.contains(pane)) else {
            return false;
        };
        if part.layout.spread(pane) {
            return true;
        }
        let even = 1.0 / parts.len() as f64;
        let was_uneven = parts.iter().any(|part| (part.share - even).abs() > 1e-6);
        parts.iter_mut().for_each(|part| part.share = even);
        was_uneven
    }

    /// Gives half of `target`'s place to `new`.
    pub fn split(&mut self, target: PaneId, axis: Split, new: PaneId) {
        let halves = Self::line(axis, [(1.0, Self::Pane(target)), (1.0, Self::Pane(new))]);
        if let Some(layout) = mem::replace(self, Self::Pane(target)).replaced(target, &halves) {
            *self = layout;
        }
    }

    /// None if `pane` was the last. Its place goes to the neighbour before it, else after.
    pub fn without(self, pane: PaneId) -> Option<Self> {
        self.replaced(pane, &None)
    }

    fn replaced(self, pane: PaneId, with: &Option<Self>) -> Option<Self> {
        match self {
            Self::Pane(id) if id == pane => with.clone(),
            Self::Line { axis, parts } if parts.iter().any(|part| part.layout.contains(pane)) => {
                let (mut kept, mut unclaimed) = (Vec::<(f64, Self)>::new(), 0.0);
                for Part { share, layout } in parts {
                    match (layout.replaced(pane, with), kept.last_mut()) {
                        (Some(layout), _) => kept.push((share + mem::take(&mut unclaimed), layout)),
                        (None, Some(before)) => before.0 += share,
                        (None, None) => unclaimed = share,
                    }
                }
                Self::line(axis, kept)
            }
            untouched => Some(untouched),
        }
    }

    pub fn min_length(&self, along: Split) -> u16 {
        let Self::Line { axis, parts } = self else { return min_length(along) };
        let each = parts.iter().map(|part| part.layout.min_length(along));
        each.fold(0, if *axis == along { u16::saturating_add } else { u16::max })
    }

    pub fn fits(&self, area: Rect) -> bool {
        [Split::Right, Split::Down].iter().all(|axis| self.min_length(*axis) <= length(area, *axis))
    }

    /// Covers `area` exactly. If the layout does not fit, the last panes get too little or nothing.
    pub fn tiles(&self, area: Rect) -> Vec<(PaneId, Rect)> {
        match self {
            Self::Pane(id) => vec![(*id, area)],
            Self::Line { axis, parts } => (parts.iter().zip(divide(*axis, parts, area)))
                .flat_map(|(part, area)| part.layout.tiles(area))
                .collect(),
        }
    }

    /// Moves the `side` edge of `pane` by up to `cells` towards higher columns or rows.
    /// False if that edge is the edge of `area`.
    pub fn move_edge(&mut self, pane: PaneId, side: Direction, cells: i32, area: Rect) -> bool {
        let Self::Line { axis, parts } = self else { return false };
        let Some(index) = parts.iter().position(|part| part.layout.contains(pane)) else {
            return false;
        };
        let areas = divide(*axis, parts, area);
        if parts[index].layout.move_edge(pane, side, cells, areas[index]) {
            return true;
        }
        let after = index + usize::from(side.is_forward());
        if *axis != side.axis() || after == 0 || after == parts.len() {
            return false;
        }
        let mut lengths: Vec<i32> = areas.iter().map(|area| length(*area, *axis).into()).collect();
        let spare = |index: usize| {
            (lengths[index] - i32::from(parts[index].layout.min_length(*axis))).max(0)
        };
        let cells = cells.clamp(-spare(after - 1), spare(after));
        if cells != 0 {
            lengths[after - 1] += cells;
            lengths[after] -= cells;
            for (part, cells) in parts.iter_mut().zip(lengths) {
                part.share = f64::from(cells.max(1)) / f64::from(length(area, *axis));
            }
        }
        true
    }
}

fn divide(axis: Split, parts: &[Part], area: Rect) -> Vec<Rect> {
    let total = length(area, axis);
    let minimums: Vec<u16> = parts.iter().map(|part| part.layout.min_length(axis)).collect();
    let mut reserved: u32 = minimums.iter().copied().map(u32::from).sum();
    let (mut start, mut share) = (0_u16, 0.0);
    let mut areas = Vec::with_capacity(parts.len());
    for (part, minimum) in parts.iter().zip(minimums) {
        share += part.share;
        reserved -= u32::from(minimum);
        let latest = total.saturating_sub(reserved.try_into().unwrap_or(u16::MAX));
        let wanted = if reserved == 0 { total } else { (share * f64::from(total)).round() as u16 };
        let end = wanted.min(latest).max(start.saturating_add(minimum)).min(total);
        areas.push(match axis {
            Split::Right => Rect { x: area.x + start, width: end - start, ..area },
            Split::Down => Rect { y: area.y + start, height: end - start, ..area },
        });
        start = end;
    }
    areas
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const AREA: Rect = Rect::new(0, 1, 120, 40);

    fn widths(layout: &Layout) -> Vec<u16> {
        layout.tiles(AREA).iter().map(|(_, tile)| tile.width).collect()
    }

    fn three_columns() -> Layout {
        let mut layout = Layout::Pane(PaneId(1));
        layout.split(PaneId(1), Split::Right, PaneId(2));
        layout.split(PaneId(2), Split::Right, PaneId(3));
        layout
    }

    #[test]
    fn a_split_halves_one_pane_and_closing_gives_the_room_back() {
        assert_eq!(widths(&three_columns()), [60, 30, 30]);
        assert_eq!(widths(&three_columns().without(PaneId(3)).unwrap()), [60, 60]);
        assert_eq!(widths(&three_columns().without(PaneId(1)).unwrap()), [90, 30]);
    }

    #[test]
    fn moving_an_edge_changes_only_its_two_sides() {
        let mut layout = three_columns();
        assert!(layout.move_edge(PaneId(1), Direction::Right, 7, AREA));
        assert_eq!(widths(&layout), [67, 23, 30]);
        assert!(layout.move_edge(PaneId(3), Direction::Left, 999, AREA));
        assert_eq!(widths(&layout), [67, 49, MIN_WIDTH]);
        assert!(!layout.move_edge(PaneId(3), Direction::Right, 1, AREA));
        assert!(!layout.move_edge(PaneId(3), Direction::Up, 1, AREA));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(200) })]

        #[test]
        fn tiles_always_cover_the_area_exactly(
            steps in prop::collection::vec((0..7_u8, any::<prop::sample::Index>(), -40..40_i32), 1..40),
            width in 0..150_u16,
            height in 0..50_u16,
        ) {
            let area = Rect::new(0, 1, width, height);
            let (mut layout, mut expected) = (Layout::Pane(PaneId(0)), vec![PaneId(0)]);
            for (number, (step, index, cells)) in (1..).zip(steps) {
                let at = index.index(expected.len());
                match step {
                    0..=3 => {
                        layout.split(expected[at], [Split::Right, Split::Down][usize::from(step % 2)], PaneId(number));
                        expected.insert(at + 1, PaneId(number));
                    }
                    4 if expected.len() > 1 => layout = layout.without(expected.remove(at)).unwrap(),
                    5 => drop(layout.move_edge(expected[at], Direction::Left, cells, area)),
                    _ => drop(layout.move_edge(expected[at], Direction::Down, cells, area)),
                }
                let tiles = layout.tiles(area);
                prop_assert!(layout.is_sound());
                prop_assert_eq!(&layout.panes(), &expected);
                prop_assert_eq!(tiles.iter().map(|(_, tile)| tile.area()).sum::<u32>(), area.area());
                for (index, (_, tile)) in tiles.iter().enumerate() {
                    prop_assert!(tile.right() <= area.right() && tile.bottom() <= area.bottom());
                    prop_assert!(tiles[..index].iter().all(|(_, other)| other.intersection(*tile).is_empty()));
                    prop_assert!(!layout.fits(area) || (tile.width >= MIN_WIDTH && tile.height >= MIN_HEIGHT));
                }
            }
        }
    }
}
