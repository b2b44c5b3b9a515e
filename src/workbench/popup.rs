//! A terminal that floats over a tab, and takes its keys.

use ratatui::layout::Rect;
use serde::{Deserialize, Serialize};

use super::layout::{MIN_HEIGHT, MIN_WIDTH};
use super::{Tab, Workbench, interior};
use crate::command::{Closes, Length, OpenPopup};
use crate::protocol::PaneId;

const DEFAULT_SIZE: Length = Length::Percent(80);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Popup {
    /// It is in no layout.
    pub pane: PaneId,
    pub title: Option<String>,
    pub is_borderless: bool,
    pub closes: Closes,
    width: Length,
    height: Length,
    left: Option<u16>,
    bottom: Option<u16>,
}

impl Popup {
    pub fn new(pane: PaneId, wanted: &OpenPopup) -> Self {
        Self {
            pane,
            title: wanted.title.clone(),
            is_borderless: wanted.is_borderless,
            closes: wanted.closes,
            width: wanted.width.unwrap_or(DEFAULT_SIZE),
            height: wanted.height.unwrap_or(DEFAULT_SIZE),
            left: wanted.left,
            bottom: wanted.bottom,
        }
    }

    /// What it covers of a tab's `area`, which it never leaves. By default that is the middle.
    pub fn tile(&self, area: Rect) -> Rect {
        let width = self.width.of(area.width).max(MIN_WIDTH).min(area.width);
        let height = self.height.of(area.height).max(MIN_HEIGHT).min(area.height);
        let (spare_cols, spare_rows) = (area.width - width, area.height - height);
        let left = self.left.unwrap_or(spare_cols / 2).min(spare_cols);
        let top = self.bottom.map_or(spare_rows / 2, |row| row.saturating_sub(height));
        Rect::new(area.x + left, area.y + top.min(spare_rows), width, height)
    }

    /// The part of that which its program has.
    pub fn inside(&self, area: Rect) -> Rect {
        if self.is_borderless { self.tile(area) } else { interior(self.tile(area)) }
    }
}

impl Tab {
    /// The pane that takes the keys: the popup, else the focused one.
    pub fn in_front(&self) -> PaneId {
        self.popup.as_ref().map_or(self.focus(), |popup| popup.pane)
    }

    /// Its panes in reading order, and then its popup.
    pub fn with_popup(&self) -> Vec<PaneId> {
        let mut panes = self.layout.panes();
        panes.extend(self.popup.as_ref().map(|popup| popup.pane));
        panes
    }

    fn has_as_popup(&self, pane: PaneId) -> bool {
        self.popup.as_ref().is_some_and(|popup| popup.pane == pane)
    }
}

impl Workbench {
    /// The tab that a pane floats over.
    pub fn tab_under(&self, pane: PaneId) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.has_as_popup(pane))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_popup_stays_inside_its_tab() {
        let tile = |wanted: OpenPopup, area| Popup::new(PaneId(1), &wanted).tile(area);
        let area = Rect::new(0, 1, 80, 20);
        assert_eq!(tile(OpenPopup::default(), area), Rect::new(8, 3, 64, 16));
        let far = OpenPopup { left: Some(9999), bottom: Some(9999), ..OpenPopup::default() };
        assert_eq!(tile(far.clone(), area), Rect::new(16, 5, 64, 16));
        assert_eq!(tile(far, Rect::new(0, 1, 2, 0)), Rect::new(0, 1, 2, 0));
        let huge =
            OpenPopup { width: Some(Length::Cells(500)), bottom: Some(0), ..OpenPopup::default() };
        assert_eq!(tile(huge, area), Rect::new(0, 1, 80, 16));
    }
}
