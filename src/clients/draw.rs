//! Frames. Only what changed on a client's own tab is drawn, at a capped rate, except that the
//! answer to a key goes out at once. A terminal that has not taken the last frame gets no next.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::Client;
use super::keys::Awaiting;
use super::pace::Pace;
use crate::command::{Command, SuperCommand};
use crate::daemon::{Panic, contain};
use crate::protocol::PaneId;
use crate::session::Session;
use crate::term::{Canvas, ColorDepth, Cursor, MouseTracking, Size, inert};
use crate::ui::views::{View, World};
use crate::ui::{self, Look, Message, Scene};
use crate::workbench::{Pane, Scope, TabId, Workbench};

/// So that a panic in every frame does not fill the log.
const AFTER_PANIC: Duration = Duration::from_secs(1);
/// Kitty keyboard flags: keys told apart, with their base layout.
const KITTY_ALWAYS: u8 = 1 | 4;
/// Plain letters too, so that the key after the prefix is known on any layout.
const KITTY_AFTER_PREFIX: u8 = 8 | 16;

/// What every client's screen is drawn from.
pub struct Stage<'a> {
    pub session: &'a Arc<Session>,
    pub world: World<'a>,
    pub views: &'a BTreeMap<PaneId, Box<dyn View>>,
    /// A fault that stays in the status bar until it is mended.
    pub standing_fault: Option<&'a Message>,
}

/// What a client's terminal shows.
pub struct Picture {
    canvas: Canvas,
    tiles: Vec<Tile>,
    /// The bars, the borders or the layout need drawing.
    stale: bool,
    /// An overlay, or another palette, covers what the tiles drew.
    covered: bool,
    pace: Pace,
    /// When the passing of time alone changes it.
    pub outdated_at: Option<Instant>,
    modes: Option<OuterModes>,
    title: String,
    bytes: Vec<u8>,
    /// The panes that panicked as they were drawn.
    failed: Vec<(PaneId, Panic)>,
}

struct Tile {
    pane: PaneId,
    area: Rect,
    /// Of the pane's terminal when it was last drawn; None to draw it all.
    generation: Option<u64>,
    /// It missed a frame by being in the middle of one of its own.
    held: bool,
    /// As it was last drawn, so that it stays put while the pane is inside a frame.
    cursor: Option<Cursor>,
}

/// What the user's terminal is asked to report, which follows the focused pane.
#[derive(Clone, Copy, PartialEq)]
struct OuterModes {
    mouse: MouseTracking,
    kitty: Option<u8>,
    app_keypad: bool,
}

impl Picture {
    pub fn new(size: Size, depth: ColorDepth) -> Self {
        Self {
            canvas: Canvas::new(size, depth),
            tiles: Vec::new(),
            stale: true,
            covered: true,
            pace: Pace::default(),
            outdated_at: None,
            modes: None,
            title: String::new(),
            bytes: Vec::new(),
            failed: Vec::new(),
        }
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    pub fn draw_all(&mut self) {
        (self.stale, self.covered) = (true, true);
    }

    pub fn hurry(&mut self) {
        self.pace.next_frame = None;
    }

    pub fn hold_until(&mut self, time: Instant) {
        self.pace.next_frame = Some(time);
    }

    fn set_modes(&mut self, modes: OuterModes) {
        let before = self.modes.replace(modes);
        if before.is_none_or(|before| before.mouse != modes.mouse) {
            self.bytes.extend(match modes.mouse {
                MouseTracking::Off => &b"\x1b[?1003l\x1b[?1002l"[..],
                MouseTracking::Motion => b"\x1b[?1006h\x1b[?1003h",
                MouseTracking::Click | MouseTracking::Drag => b"\x1b[?1003l\x1b[?1006h\x1b[?1002h",
            });
        }
        if let Some(flags) =
            modes.kitty.filter(|_| before.is_none_or(|before| before.kitty != modes.kitty))
        {
            write!(self.bytes, "\x1b[={flags}u").ok();
        }
        if before.is_none_or(|before| before.app_keypad != modes.app_keypad) {
            self.bytes.extend(if modes.app_keypad { b"\x1b=" } else { b"\x1b>" });
        }
    }

    /// The bars and borders; the insides of tiles that stay in place are left as they are.
    fn draw_chrome(&mut self, scene: &Scene, buffer: &mut Buffer) {
        scene.draw(buffer);
        let places: Vec<_> = (scene.tab.tiles().into_iter())
            .filter(|(pane, _)| scene.workbench.panes.contains_key(pane))
            .map(|(pane, tile)| {
                (
                    pane,
                    scene.tab.interior(tile).intersection(Rect {
                        height: buffer.area.height.saturating_sub(1),
                        ..buffer.area
                    }),
                )
            })
            .collect();
        if self.covered
            || !self.tiles.iter().map(|tile| (tile.pane, tile.area)).eq(places.iter().copied())
        {
            self.tiles = places
                .into_iter()
                .map(|(pane, area)| Tile {
                    pane,
                    area,
                    generation: None,
                    held: false,
                    cursor: None,
                })
                .collect();
        }
        for row in buffer.area.rows() {
            let mut holes: Vec<Rect> = self
                .tiles
                .iter()
                .map(|tile| tile.area)
                .filter(|area| area.intersects(row))
                .collect();
            holes.sort_by_key(|hole| hole.x);
            let mut x = 0;
            for (start, end) in
                holes.iter().map(|hole| (hole.left(), hole.right())).chain([(row.width, row.width)])
            {
                self.canvas.draw_buffer(buffer, Rect { x, width: start - x, ..row });
                x = end;
            }
        }
        let focus = scene.workbench.panes.get(&scene.tab.focus()).map_or("", Pane::label);
        let focus = scene.workbench.views.get(&scene.tab.focus()).map_or(focus, |view| view.kind());
        let title = inert::line(&format!("{} · {focus}", scene.session));
        if title != self.title {
            write!(self.bytes, "\x1b]2;{title}\x1b\\").ok();
            self.title = title;
        }
    }

    /// It is the last of the tiles until the next frame, which finds them covered.
    fn draw_popup(&mut self, scene: &Scene, buffer: &mut Buffer) {
        let Some(popup) = &scene.tab.popup else { return };
        let Some(pane) = scene.workbench.panes.get(&popup.pane) else { return };
        let covered = ui::popup::draw(scene, popup, buffer);
        self.canvas.draw_buffer(buffer, covered);
        let area = popup.inside(scene.tab.area()).intersection(covered);
        let mut tile = Tile { pane: pane.id, area, generation: None, held: false, cursor: None };
        self.failed.extend(tile.try_draw(pane, &mut self.canvas, Some(scene.look)));
        self.tiles.push(tile);
        let mark_ends = pane.copying.as_ref().and_then(|copying| copying.until);
        self.outdated_at = self.outdated_at.into_iter().chain(mark_ends).min();
    }

    fn cursor(&self, pane: &Pane) -> Option<Cursor> {
        let Tile { area, cursor, .. } = self.tiles.iter().find(|tile| tile.pane == pane.id)?;
        let cursor = match &pane.copying {
            Some(copying) => copying.mode.cursor(),
            None => cursor.filter(|_| pane.is_live())?,
        };
        (cursor.col < area.width && cursor.row < area.height).then(|| Cursor {
            col: area.x + cursor.col,
            row: area.y + cursor.row,
            ..cursor
        })
    }
}

impl Tile {
    /// Whether its pane has output that could be drawn now.
    fn is_behind(&self, workbench: &Workbench) -> bool {
        workbench.panes.get(&self.pane).is_some_and(|pane| {
            pane.copying.is_none()
                && !pane.terminal.in_frame()
                && self.generation != Some(pane.terminal.generation())
        })
    }

    fn try_draw(
        &mut self,
        pane: &Pane,
        canvas: &mut Canvas,
        look: Option<&Look>,
    ) -> Option<(PaneId, Panic)> {
        let drawn =
            contain(format_args!("drawing pane {}", pane.id), || self.draw(pane, canvas, look));
        Some((pane.id, drawn.err()?))
    }

    fn draw(&mut self, pane: &Pane, canvas: &mut Canvas, look: Option<&Look>) {
        let terminal = &pane.terminal;
        match (&pane.copying, look) {
            (Some(copying), Some(look)) => {
                canvas.draw_copy(&copying.mode, terminal, self.area, look.selected, look.found);
                self.generation = None;
            }
            (Some(_), None) => {}
            (None, _) if terminal.in_frame() && self.generation.is_some() => self.held = true,
            (None, _) => {
                canvas.draw_terminal(terminal, self.area, self.generation.unwrap_or(0));
                (self.generation, self.held) = (Some(terminal.generation()), false);
                self.cursor = terminal.cursor();
            }
        }
    }
}

impl Client {
    /// The tab whose name is in this column of the tab bar.
    pub fn tab_at(&self, column: u16, stage: &Stage) -> Option<TabId> {
        let look = self.look(stage.world.config);
        ui::tab_at(&self.scene(stage, &look, Instant::now())?, self.size.cols, column)
    }

    /// What a click on the sidebar or on the Super-agent's switch does.
    pub fn command_at(&self, at: Position, stage: &Stage) -> Option<Command> {
        let look = self.look(stage.world.config);
        let screen = Rect::new(0, 0, self.size.cols, self.size.rows);
        let scene = self.scene(stage, &look, Instant::now())?;
        match ui::is_on_switch(&scene, screen, at) {
            true => Some(SuperCommand::Open.into()),
            false => ui::sidebar::command_at(&scene, screen, at),
        }
    }

    fn scene<'a>(&'a self, stage: &Stage<'a>, look: &'a Look, now: Instant) -> Option<Scene<'a>> {
        let World { workbench, config, .. } = stage.world;
        let tab = workbench.tab(self.tab)?;
        // Copy mode needs the status bar for its search.
        let is_copying =
            workbench.panes.get(&tab.in_front()).is_some_and(|it| it.copying.is_some());
        let slow = self.held.as_ref().filter(|held| held.slow_at.is_none()).map(|it| &it.message);
        let own = slow.or(self.message.as_ref().map(|(message, _)| message));
        Some(Scene {
            session: &stage.session.title,
            segments: &self.segments.shown,
            workbench,
            world: stage.world,
            views: stage.views,
            tab,
            config,
            look,
            after_prefix: self.awaiting == Awaiting::Binding,
            message: own.or(stage.standing_fault.filter(|_| !is_copying)),
            now,
        })
    }

    /// When it should next get a frame, if it needs one.
    pub(super) fn frame_deadline(&self, workbench: &Workbench, now: Instant) -> Option<Instant> {
        let picture = &self.picture;
        let needs_frame =
            picture.stale || picture.tiles.iter().any(|tile| tile.is_behind(workbench));
        (needs_frame && self.device.backlog() == 0).then(|| picture.pace.next_frame.unwrap_or(now))
    }

    /// Sends a frame if one is due. Gives the panes that panicked as they were drawn.
    pub(super) fn draw(&mut self, stage: &Stage, now: Instant) -> Vec<(PaneId, Panic)> {
        if self.device.backlog() > 0 {
            return Vec::new();
        }
        let drawn = contain("drawing the screen", || self.draw_what_is_due(stage, now));
        let failed = std::mem::take(&mut self.picture.failed);
        if let Err(panic) = drawn {
            self.overlay = None;
            self.picture = Picture::new(self.size, self.depth);
            self.picture.hold_until(now + AFTER_PANIC);
            self.complain(panic);
        }
        failed
    }

    /// Whether something lies over the tiles, so that none can be drawn alone.
    fn is_covered(&self, workbench: &Workbench) -> bool {
        self.overlay.is_some() || self.shows_popup(workbench)
    }

    fn draw_what_is_due(&mut self, stage: &Stage, now: Instant) {
        let workbench = stage.world.workbench;
        let is_covered = self.is_covered(workbench);
        let picture = &mut self.picture;
        let is_due = picture.pace.next_frame.is_none_or(|time| time <= now);
        if is_due {
            // A pane that is always inside a frame of its own is drawn when that frame ends.
            for tile in &mut picture.tiles {
                tile.held |=
                    workbench.panes.get(&tile.pane).is_some_and(|it| it.terminal.in_frame());
            }
        }
        let echo = self.echo.map(|(pane, _)| pane);
        let is_wanted = |tile: &Tile| {
            (is_due || tile.held || Some(tile.pane) == echo) && tile.is_behind(workbench)
        };
        let behind = picture.tiles.iter().any(is_wanted);
        if is_due && (picture.stale || (behind && is_covered)) {
            self.draw_whole(stage, now);
        } else if behind && !picture.stale && !is_covered {
            for tile in picture.tiles.iter_mut().filter(|tile| is_wanted(tile)) {
                if let Some(pane) = workbench.panes.get(&tile.pane) {
                    picture.failed.extend(tile.try_draw(pane, &mut picture.canvas, None));
                }
            }
        } else if behind && !is_covered && !picture.covered {
            self.draw_whole(stage, now);
        } else {
            return;
        }
        if is_due {
            self.picture.pace.count_frame(now);
        }
        self.send_frame(stage);
    }

    fn draw_whole(&mut self, stage: &Stage, now: Instant) {
        let World { workbench, config, .. } = stage.world;
        let stand_in = Picture::new(Size { cols: 2, rows: 1 }, self.depth);
        let mut picture = std::mem::replace(&mut self.picture, stand_in);
        let look = self.look(config);
        let segments_change = self.focus(workbench).and_then(|pane| {
            let scope = Scope { workbench, config, session: &stage.session.title, pane };
            self.segments.refresh(stage.session, &scope, now)
        });
        if let Some(scene) = self.scene(stage, &look, now) {
            let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.cols, self.size.rows));
            picture.canvas.set_paint(look.paints.then_some(look.palette));
            picture.covered |= self.is_covered(workbench);
            picture.draw_chrome(&scene, &mut buffer);
            let ages = match &self.overlay {
                Some(ui::Overlay::Inbox(list)) => list.ages_change_in(),
                _ => None,
            };
            let clock = scene.is_ticking().then_some(Duration::from_secs(1));
            let changes = clock.into_iter().chain(ages).map(|time| now + time);
            picture.outdated_at = changes.chain(segments_change).min();
            for tile in &mut picture.tiles {
                let Some(pane) = workbench.panes.get(&tile.pane) else { continue };
                picture.failed.extend(tile.try_draw(pane, &mut picture.canvas, Some(&look)));
                let changes = [
                    ui::quiet_label_changes(pane, config, now),
                    pane.copying.as_ref().and_then(|copying| copying.until),
                ];
                picture.outdated_at =
                    changes.into_iter().chain([picture.outdated_at]).flatten().min();
            }
            picture.draw_popup(&scene, &mut buffer);
            if let Some(overlay) = &self.overlay {
                for area in overlay.draw(&scene, &mut buffer) {
                    picture.canvas.draw_buffer(&buffer, area);
                }
            }
        }
        picture.stale = false;
        picture.covered = self.is_covered(workbench);
        self.picture = picture;
    }

    fn send_frame(&mut self, stage: &Stage) {
        let World { workbench, config, .. } = stage.world;
        let focus = self.focus(workbench).and_then(|id| workbench.panes.get(&id));
        let modes = focus.map(|pane| pane.terminal.modes()).unwrap_or_default();
        let asked =
            if self.awaiting == Awaiting::Binding { KITTY_AFTER_PREFIX } else { modes.kitty };
        let picture = &mut self.picture;
        picture.set_modes(OuterModes {
            mouse: match modes.mouse {
                _ if !config.mouse => modes.mouse,
                MouseTracking::Motion => MouseTracking::Motion,
                _ => MouseTracking::Drag,
            },
            kitty: self.has_kitty_keys.then_some(KITTY_ALWAYS | asked),
            app_keypad: modes.app_keypad,
        });
        let cursor = focus.and_then(|pane| picture.cursor(pane)).filter(|_| self.overlay.is_none());
        picture.canvas.flush(cursor, &mut picture.bytes);
        self.device.send(&picture.bytes);
        picture.bytes.clear();
        self.echo = self.echo.and_then(|(pane, frames)| Some((pane, frames.checked_sub(1)?)));
    }
}
