//! The mouse: tabs, focus, borders, selection and the wheel, or the pane's program if it asks.

use std::time::{Duration, Instant};

use ratatui::layout::{Position, Rect};

use super::{ClientId, Server};
use crate::command::Direction;
use crate::command::PaneCommand;
use crate::protocol::PaneId;
use crate::term::{Button, CopyMode, Key, KeyCode, Mods, MouseEvent, MouseKind, MouseTracking};
use crate::ui;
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

impl Server {
    pub(super) fn take_mouse(&mut self, id: ClientId, event: MouseEvent) {
        if !matches!(event.kind, MouseKind::Move | MouseKind::Drag(_) | MouseKind::Release(_)) {
            self.activate(id);
        }
        let Some(client) = self.clients.iter_mut().find(|client| client.id == id) else { return };
        let screen = Rect::new(0, 0, client.size.cols, client.size.rows);
        if let Some(overlay) = &mut client.overlay {
            let step = overlay.mouse(&event, screen);
            return if event.kind == MouseKind::Move {
            } else {
                self.take_step(id, step)
            };
        }
        let Some(tab) = self.workbench.tab(client.tab) else { return };
        let at = Position::new(event.col, event.row);
        let grab = client.pointer.grab.take();
        let grab =
            grab.filter(|_| matches!(event.kind, MouseKind::Drag(_) | MouseKind::Release(_)));
        let mut tiles = tab.tiles().into_iter();
        let under =
            tiles.find(|(pane, tile)| grab.map_or(tile.contains(at), |(held, _)| held == *pane));

        let Some((pane, tile)) = under else {
            if event.kind == MouseKind::Press(Button::Left) && event.row == 0 {
                self.click_tab_bar(id, screen.width, event.col);
            }
            return;
        };
        let grab = match grab {
            Some((_, grab)) => self.go_on(id, pane, tile, grab, event),
            None => self.begin(id, pane, tile, event),
        };
        if let Some(client) =
            self.client(id).filter(|_| !matches!(event.kind, MouseKind::Release(_)))
        {
            client.pointer.grab = grab.map(|grab| (pane, grab));
        }
    }

    fn click_tab_bar(&mut self, id: ClientId, width: u16, column: u16) {
        let Some(client) = self.clients.last() else { return };
        let look = client.look(&self.config);
        let clicked = self
            .scene(client, &look, Instant::now())
            .and_then(|scene| ui::tab_at(&scene, width, column));
        if let Some((tab, client)) = clicked.zip(self.client(id)) {
            client.show_tab(tab);
            self.answer(id);
        }
    }

    fn begin(&mut self, id: ClientId, pane: PaneId, tile: Rect, event: MouseEvent) -> Option<Grab> {
        let (area, at) = (interior(tile), Position::new(event.col, event.row));
        if let MouseKind::Press(_) = event.kind {
            self.workbench.tab_of_mut(pane).ok()?.set_focus(pane);
            self.answer(id);
            self.settle();
        }
        if area.contains(at)
            && event.kind != MouseKind::Move
            && self.give_to_view(id, pane, |view, world| view.mouse(&event, world))
        {
            return None;
        }
        let wants_mouse = |pane: &Pane| {
            pane.terminal.modes().mouse != MouseTracking::Off
                && pane.pid().is_some()
                && pane.copying.is_none()
        };
        let is_for_program =
            self.workbench.pane(pane).is_ok_and(wants_mouse) && !event.mods.contains(Mods::SHIFT);
        match event.kind {
            MouseKind::Press(Button::Left) if !area.contains(at) => {
                let across = [
                    (Direction::Left, at.x < area.left()),
                    (Direction::Right, at.x >= area.right()),
                ];
                let along =
                    [(Direction::Up, at.y < area.top()), (Direction::Down, at.y >= area.bottom())];
                Some(Grab::Border(
                    [across, along]
                        .map(|sides| sides.into_iter().find(|side| side.1).map(|side| side.0)),
                ))
            }
            MouseKind::Drag(_) | MouseKind::Release(_) => None,
            _ if !area.contains(at) => None,
            kind if is_for_program => {
                self.forward(pane, area, event);
                matches!(kind, MouseKind::Press(_)).then_some(Grab::Program)
            }
            MouseKind::Press(Button::Left) => {
                self.press(id, pane, Position::new(at.x - area.x, at.y - area.y))
            }
            MouseKind::Press(Button::Right) => {
                self.run_for(id, Ok(PaneCommand::Menu.into()));
                None
            }
            MouseKind::Press(Button::Middle) => {
                self.take_paste(id, self.clipboard.text()?.as_bytes());
                None
            }
            MouseKind::WheelUp => self.wheel(id, pane, -WHEEL_LINES).and(None),
            MouseKind::WheelDown => self.wheel(id, pane, WHEEL_LINES).and(None),
            _ => None,
        }
    }

    fn go_on(
        &mut self,
        id: ClientId,
        pane: PaneId,
        tile: Rect,
        grab: Grab,
        event: MouseEvent,
    ) -> Option<Grab> {
        let area = interior(tile);
        let (col, row) =
            (i32::from(event.col) - i32::from(area.x), i32::from(event.row) - i32::from(area.y));
        match (grab, event.kind) {
            (Grab::Program, _) => {
                self.forward(pane, area, event);
                return Some(grab);
            }
            (Grab::Border(sides), MouseKind::Drag(_)) => {
                let tab = self.workbench.tab_of_mut(pane).ok().filter(|tab| !tab.zoomed)?;
                for (side, to) in sides.into_iter().zip([event.col, event.row]) {
                    side.inspect(|side| tab.drag_border(pane, *side, to));
                }
            }
            (Grab::Pressed(from), MouseKind::Drag(_)) => {
                self.select_from(pane, from, 1);
                return self.go_on(id, pane, tile, Grab::Selecting, event);
            }
            (Grab::Selecting, MouseKind::Drag(_)) => {
                let pane = self.workbench.panes.get_mut(&pane)?;
                pane.copying.as_mut()?.mode.drag(col, row, &pane.terminal);
            }
            (Grab::Selecting, _) => {
                let pane = self.workbench.panes.get_mut(&pane)?;
                let copying = pane.copying.as_mut()?;
                let text = copying.mode.selection_text(&pane.terminal);
                // Scrolled back, the view stays, so that the user does not lose their place.
                if copying.by_mouse && copying.mode.at_bottom() {
                    copying.until = Some(Instant::now() + DOUBLE_CLICK);
                }
                self.copy(text?, Some(id));
            }
            _ => return None,
        }
        self.answer(id);
        Some(grab)
    }

    fn forward(&mut self, pane: PaneId, area: Rect, event: MouseEvent) {
        let col = event.col.saturating_sub(area.x).min(area.width.saturating_sub(1));
        let row = event.row.saturating_sub(area.y).min(area.height.saturating_sub(1));
        self.send_to_program(pane, |modes| modes.encode_mouse(&MouseEvent { col, row, ..event }));
    }

    fn press(&mut self, id: ClientId, pane: PaneId, at: Position) -> Option<Grab> {
        let pointer = &mut self.client(id)?.pointer;
        let earlier = pointer
            .last_press
            .filter(|(place, time, _)| *place == at && time.elapsed() < DOUBLE_CLICK);
        let clicks = earlier.map_or(1, |(.., clicks)| clicks % 3 + 1);
        pointer.last_press = Some((at, Instant::now(), clicks));
        if clicks == 1 {
            self.workbench.panes.get_mut(&pane)?.copying.take_if(|copying| copying.until.is_some());
            return Some(Grab::Pressed(at));
        }
        self.select_from(pane, at, clicks);
        Some(Grab::Selecting)
    }

    fn select_from(&mut self, pane: PaneId, at: Position, clicks: u8) {
        let Ok(pane) = self.workbench.pane_mut(pane) else { return };
        let copying = pane.copying.get_or_insert_with(|| by_mouse(CopyMode::new(&pane.terminal)));
        copying.until = None;
        copying.mode.press(at.x, at.y, clicks, &pane.terminal);
        self.changed = true;
    }

    fn wheel(&mut self, id: ClientId, pane: PaneId, lines: i32) -> Option<()> {
        let pane = self.workbench.panes.get_mut(&pane)?;
        let modes = pane.terminal.modes();
        if pane.copying.is_none() && modes.alt_screen && modes.alternate_scroll {
            let arrow =
                Key::new(if lines < 0 { KeyCode::Up } else { KeyCode::Down }, Mods::empty());
            let id = pane.id;
            self.send_to_program(id, |modes| {
                modes.encode_key(&arrow.into()).repeat(lines.unsigned_abs() as usize)
            });
        } else if pane.copying.is_some() || lines < 0 {
            let copying =
                pane.copying.get_or_insert_with(|| by_mouse(CopyMode::new(&pane.terminal)));
            copying.until = None;
            copying.mode.scroll(lines, &pane.terminal);
            pane.copying.take_if(|copying| copying.by_mouse && copying.mode.at_bottom());
            self.answer(id);
        }
        Some(())
    }
}

fn by_mouse(mode: CopyMode) -> Copying {
    Copying { mode, by_mouse: true, until: None }
}
