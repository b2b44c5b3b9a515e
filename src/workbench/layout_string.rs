//! A layout in tmux's notation, such as `8205,80x24,0,0{40x24,0,0,0,39x24,41,0,1}`.

use anyhow::{Context, Result, ensure};
use ratatui::layout::Rect;

use super::layout::{self, Layout};
use super::preset;
use crate::command::{Preset, Split};
use crate::protocol::PaneId;

const MAX_DEPTH: usize = 100;

impl Layout {
    /// tmux has one border between two panes and none around them, so a tile is a pane with the
    /// border after it.
    pub fn to_tmux(&self, area: Rect) -> String {
        let text = self.describe(&self.tiles(Rect { x: 0, y: 0, ..area }));
        format!("{:04x},{text}", checksum(&text))
    }

    fn describe(&self, tiles: &[(PaneId, Rect)]) -> String {
        let own = tiles.iter().filter(|(id, _)| self.contains(*id)).map(|(_, tile)| *tile);
        let Rect { x, y, width, height } = own.reduce(Rect::union).unwrap_or_default();
        let cell = format!("{}x{},{x},{y}", width.saturating_sub(1), height.saturating_sub(1));
        match self {
            Self::Pane(id) => format!("{cell},{id}"),
            Self::Line { axis, parts } => {
                let parts: Vec<_> = parts.iter().map(|part| part.layout.describe(tiles)).collect();
                let (open, close) = if *axis == Split::Right { ('{', '}') } else { ('[', ']') };
                format!("{cell}{open}{}{close}", parts.join(","))
            }
        }
    }

    /// One of tmux's named layouts, whose main pane is the first.
    pub fn named_by_tmux(name: &str, panes: &[PaneId]) -> Option<Self> {
        let preset = match name {
            "even-horizontal" => Preset::Columns,
            "even-vertical" => Preset::Rows,
            "main-horizontal" => Preset::MainRow,
            "main-vertical" => Preset::MainStack,
            "tiled" => {
                // tmux adds a row before it adds a column.
                let columns = (1..).find(|columns| columns * (columns + 1) >= panes.len())?;
                let rows = panes
                    .chunks(columns)
                    .filter_map(|row| preset::arrange(Preset::Columns, row, row[0]));
                return Self::line(Split::Down, rows.map(|row| (1.0, row)));
            }
            _ => return None,
        };
        preset::arrange(preset, panes, *panes.first()?)
    }

    /// With `panes` in its cells, in order. As in tmux, cells to spare are left out.
    pub fn from_tmux(text: &str, panes: &[PaneId]) -> Result<Self> {
        let read = || {
            let (sum, mut rest) = text.split_once(',')?;
            u16::from_str_radix(sum, 16).ok().filter(|sum| *sum == checksum(rest))?;
            let (_, layout) = read_cell(&mut rest, &mut panes.iter().copied(), 0)?;
            layout.filter(|_| rest.is_empty())
        };
        let layout = read().with_context(|| format!("invalid layout: {text}"))?;
        let cells = layout.panes().len();
        ensure!(cells == panes.len(), "have {} panes but need {cells}: {text}", panes.len());
        Ok(layout)
    }
}

fn checksum(text: &str) -> u16 {
    text.bytes().fold(0, |sum: u16, byte| sum.rotate_right(1).wrapping_add(byte.into()))
}

/// Takes a number, and the sign that must come before it.
fn read_number(rest: &mut &str, sign: &str) -> Option<u32> {
    let text = rest.strip_prefix(sign)?;
    let (digits, after) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    digits.parse().ok()
}

/// A cell's tile, and its layout unless no pane is left for it.
fn read_cell(
    rest: &mut &str,
    panes: &mut dyn Iterator<Item = PaneId>,
    depth: usize,
) -> Option<(Rect, Option<Layout>)> {
    let mut length = |sign| u16::try_from(read_number(rest, sign)?).ok()?.checked_add(1);
    let tile = Rect { width: length("")?, height: length("x")?, x: 0, y: 0 };
    read_number(rest, ",").and(read_number(rest, ","))?;
    let (axis, close) = match rest.chars().next() {
        Some('{') if depth < MAX_DEPTH => (Split::Right, '}'),
        Some('[') if depth < MAX_DEPTH => (Split::Down, ']'),
        _ => {
            // The pane's id may be missing, and the number then begins the next cell.
            let mut after_id = *rest;
            if read_number(&mut after_id, ",").is_some() && !after_id.starts_with('x') {
                *rest = after_id;
            }
            return Some((tile, panes.next().map(Layout::Pane)));
        }
    };
    let mut parts = Vec::new();
    loop {
        *rest = &rest[1..];
        let (part, layout) = read_cell(rest, panes, depth + 1)?;
        parts.extend(layout.map(|layout| (layout::length(part, axis).into(), layout)));
        if !rest.starts_with(',') {
            *rest = rest.strip_prefix(close)?;
            return Some((tile, Layout::line(axis, parts)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_from_tmux_comes_back_as_it_was() {
        let text = "8205,80x24,0,0{40x24,0,0,0,39x24,41,0,1}";
        let panes = [0, 1, 2].map(PaneId);
        let layout = Layout::from_tmux(text, &panes[..2]).unwrap();
        assert_eq!(layout.to_tmux(Rect::new(0, 1, 81, 25)), text);
        assert_eq!(Layout::from_tmux(text, &panes[..1]).unwrap(), Layout::Pane(panes[0]));
        assert!(Layout::from_tmux(text, &panes).is_err());
        assert!(Layout::from_tmux(&text.replace("39", "38"), &panes[..2]).is_err());
        assert!(Layout::from_tmux("bb62,159x48,0,0{79x48,0,0,79x48,80,0}", &panes[..2]).is_ok());
    }
}
