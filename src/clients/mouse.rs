//! The mouse: tabs, focus, borders, selection and the wheel, or the pane's program if it asks.

use std::time::{Duration, Instant};

use ratatui::layout::{Position, Rect};

use super::{Client, Intent};
use crate::command::{Direction, PaneCommand};
use crate::panes::Panes;
use crate::protocol::PaneId;
use crate::term::{Button, CopyMode, Key, KeyCode, Mods, MouseEvent, MouseKind, MouseTracking};
use crate::workbench::{Copying, Pane, interior};

const WHEEL_LINES: i32 = 3;
const DOUBLE_CLICK: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Pointer {
    /// What has the mouse until the button is released.
    grab: Option<(PaneId, Grab)>,
    /// Where and when the button last went down, and how many times in a row.
    last_press: Option<(Position, Instant, u8)>,
}

#[derive(Clone, Copy)]
enum Grab {
    Program,
    /// Two sides at a corner.
    Border([Option<Direction>; 2]),
    /// Pressed here, within the pane; a selection begins if it moves.
    Pressed(Position),
    Selecting,
}

/// One event of the mouse on one pane.
struct Gesture<'a> {
    pointer: &'a mut Pointer,
    panes: &'a mut Panes,
    pane: PaneId,
    /// The inside of its tile.
    area: Rect,
    event: MouseEvent,
}

impl Client {
    /// The pane that a press would focus, if it has not the focus yet.
    pub fn pane_to_focus(&self, event: &MouseEvent, panes: &Panes) -> Option<PaneId> {
        let is_press = matches!(event.kind, MouseKind::Press(_)) && self.overlay.is_none();
        let tab = panes.workbench().tab(self.tab).filter(|tab| is_press && tab.popup.is_none())?;
        let at = Position::new(event.col, event.row);
        let (pane, _) = tab.tiles().into_iter().find(|(_, tile)| tile.contains(at))?;
        Some(pane).filter(|pane| *pane != tab.focus())
    }

    /// `copied` is what the middle button pastes.
    pub fn take_mouse(
        &mut self,
        event: MouseEvent,
        panes: &mut Panes,
        copied: Option<&str>,
    ) -> Intent {
        if let Some(overlay) = &mut self.overlay {
            let step = overlay.mouse(&event, Rect::new(0, 0, self.size.cols, self.size.rows));
            return if event.kind == MouseKind::Move {
                Intent::Nothing
            } else {
                Intent::Step(step)
            };
        }
        let Some(tab) = panes.workbench().tab(self.tab) else { return Intent::Nothing };
        let at = Position::new(event.col, event.row);
        let goes_on = matches!(event.kind, MouseKind::Drag(_) | MouseKind::Release(_));
        let grab = self.pointer.grab.take().filter(|_| goes_on);
        let is_target =
            |(pane, tile): &(PaneId, Rect)| grab.map_or(tile.contains(at), |it| it.0 == *pane);
        let floating = tab.popup.as_ref().map(|popup| vec![(popup.pane, popup.tile(tab.area()))]);
        let Some((pane, tile)) =
            floating.unwrap_or_else(|| tab.tiles()).into_iter().find(is_target)
        else {
            let tab_bar = if tab.is_compact { self.size.rows.saturating_sub(1) } else { 0 };
            return match event.kind {
                MouseKind::Press(Button::Left) => {
                    Intent::ClickBars { at, is_on_tabs: at.y == tab_bar }
                }
                _ => Intent::Nothing,
            };
        };
        let is_view = panes.workbench().views.contains_key(&pane);
        let area = match &tab.popup {
            Some(popup) => popup.inside(tab.area()),
            None if is_view => interior(tile),
            None => tab.interior(tile),
        };
        let mut gesture = Gesture { pointer: &mut self.pointer, panes, pane, area, event };
        match grab {
            Some((_, grab)) => gesture.go_on(grab).unwrap_or(Intent::Nothing),
            None => gesture.begin(copied),
        }
    }
}

impl Gesture<'_> {
    fn begin(&mut self, copied: Option<&str>) -> Intent {
        let Self { area, event, .. } = *self;
        let at = Position::new(event.col, event.row);
        let pane = self.panes.workbench().panes.get(&self.pane);
        if pane.is_none() && area.contains(at) && event.kind != MouseKind::Move {
            return Intent::ViewMouse(self.pane, event);
        }
        let wants_mouse = |pane: &Pane| {
            pane.terminal.modes().mouse != MouseTracking::Off
                && pane.is_live()
                && pane.copying.is_none()
        };
        let is_for_program = pane.is_some_and(wants_mouse) && !event.mods.contains(Mods::SHIFT);
        match event.kind {
            MouseKind::Press(Button::Left) if !area.contains(at) => {
                let across = [
                    (Direction::Left, at.x < area.left()),
                    (Direction::Right, at.x >= area.right()),
                ];
                let along =
                    [(Direction::Up, at.y < area.top()), (Direction::Down, at.y >= area.bottom())];
                let beyond =
                    |sides: [(Direction, bool); 2]| Some(sides.into_iter().find(|it| it.1)?.0);
                self.grab(Grab::Border([across, along].map(beyond)));
            }
            MouseKind::Drag(_) | MouseKind::Release(_) => {}
            _ if !area.contains(at) => {}
            kind if is_for_program => {
                self.forward();
                if let MouseKind::Press(_) = kind {
                    self.grab(Grab::Program);
                }
            }
            MouseKind::Press(Button::Left) => {
                self.press(Position::new(at.x - area.x, at.y - area.y));
                return Intent::Respond;
            }
            MouseKind::Press(Button::Right) => return Intent::Run(Ok(PaneCommand::Menu.into())),
            MouseKind::Press(Button::Middle) => {
                return copied.map_or(Intent::Nothing, |text| Intent::Paste(text.into()));
            }
            MouseKind::WheelUp => return self.wheel(-WHEEL_LINES),
            MouseKind::WheelDown => return self.wheel(WHEEL_LINES),
            _ => {}
        }
        Intent::Nothing
    }

    fn go_on(&mut self, grab: Grab) -> Option<Intent> {
        let Self { area, event, .. } = *self;
        match (grab, event.kind) {
            (Grab::Program, _) => {
                self.forward();
                self.grab(grab);
                return None;
            }
            (Grab::Border(sides), MouseKind::Drag(_)) => {
                let tab = self.panes.workbench_mut().tab_of_mut(self.pane).ok();
                let tab = tab.filter(|tab| !tab.zoomed)?;
                for (side, to) in sides.into_iter().zip([event.col, event.row]) {
                    if let Some(side) = side {
                        tab.drag_border(self.pane, side, to);
                    }
                }
            }
            (Grab::Pressed(from), MouseKind::Drag(_)) => {
                self.select_from(from, 1);
                return self.go_on(Grab::Selecting);
            }
            (Grab::Selecting, MouseKind::Drag(_)) => {
                let col = i32::from(event.col) - i32::from(area.x);
                let row = i32::from(event.row) - i32::from(area.y);
                let pane = self.terminal()?;
                pane.copying.as_mut()?.mode.drag(col, row, &pane.terminal);
            }
            (Grab::Selecting, _) => {
                let pane = self.terminal()?;
                let copying = pane.copying.as_mut()?;
                // Scrolled back, the view stays, so that the user does not lose their place.
                if copying.by_mouse && copying.mode.at_bottom() {
                    copying.until = Some(Instant::now() + DOUBLE_CLICK);
                }
                return copying.mode.selection_text(&pane.terminal).map(Intent::Copy);
            }
            _ => return None,
        }
        self.grab(grab);
        Some(Intent::Respond)
    }

    /// Keeps the mouse on this pane until the button is released.
    fn grab(&mut self, grab: Grab) {
        let is_down = !matches!(self.event.kind, MouseKind::Release(_));
        self.pointer.grab = is_down.then_some((self.pane, grab));
    }

    fn terminal(&mut self) -> Option<&mut Pane> {
        self.panes.workbench_mut().panes.get_mut(&self.pane)
    }

    fn forward(&mut self) {
        let Self { area, event, .. } = *self;
        let col = event.col.saturating_sub(area.x).min(area.width.saturating_sub(1));
        let row = event.row.saturating_sub(area.y).min(area.height.saturating_sub(1));
        let moved = MouseEvent { col, row, ..event };
        self.panes.send_to_program(self.pane, |modes| modes.encode_mouse(&moved));
    }

    fn press(&mut self, at: Position) {
        let last = self.pointer.last_press;
        let earlier = last.filter(|(place, time, _)| *place == at && time.elapsed() < DOUBLE_CLICK);
        let clicks = earlier.map_or(1, |(.., clicks)| clicks % 3 + 1);
        self.pointer.last_press = Some((at, Instant::now(), clicks));
        if clicks > 1 {
            self.select_from(at, clicks);
            return self.grab(Grab::Selecting);
        }
        if let Some(pane) = self.terminal() {
            pane.copying.take_if(|copying| copying.until.is_some());
        }
        self.grab(Grab::Pressed(at));
    }

    fn select_from(&mut self, at: Position, clicks: u8) {
        let Some(pane) = self.terminal() else { return };
        let copying = pane.copying.get_or_insert_with(|| by_mouse(CopyMode::new(&pane.terminal)));
        copying.until = None;
        copying.mode.press(at.x, at.y, clicks, &pane.terminal);
    }

    fn wheel(&mut self, lines: i32) -> Intent {
        let Some(pane) = self.panes.workbench().panes.get(&self.pane) else {
            return Intent::Nothing;
        };
        let modes = pane.terminal.modes();
        let is_copying = pane.copying.is_some();
        if !is_copying && modes.alt_screen && modes.alternate_scroll {
            let arrow =
                Key::new(if lines < 0 { KeyCode::Up } else { KeyCode::Down }, Mods::empty());
            self.panes.send_to_program(self.pane, |modes| {
                modes.encode_key(&arrow.into()).repeat(lines.unsigned_abs() as usize)
            });
        } else if (is_copying || lines < 0)
            && let Some(pane) = self.terminal()
        {
            let copying =
                pane.copying.get_or_insert_with(|| by_mouse(CopyMode::new(&pane.terminal)));
            copying.until = None;
            copying.mode.scroll(lines, &pane.terminal);
            pane.copying.take_if(|copying| copying.by_mouse && copying.mode.at_bottom());
            return Intent::Respond;
        }
        Intent::Nothing
    }
}

fn by_mouse(mode: CopyMode) -> Copying {
    Copying { mode, by_mouse: true, until: None }
}
