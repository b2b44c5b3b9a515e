//! A pane's border: who it is on the left, its state on the right, and its keys below.

use std::path::Path;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Borders, Widget};
use unicode_width::UnicodeWidthStr;

use super::Scene;
use super::bars;
use super::text::{self, fit};
use super::views::{Heading, View};
use crate::agent::cli;
use crate::config::Config;
use crate::protocol::report::State;
use crate::protocol::{PaneId, PortInfo};
use crate::workbench::{Pane, Program, Wake, interior};

const MIN_VIEW_WIDTH: u16 = 8;

/// What the top edge says.
struct Caption<'a> {
    id: PaneId,
    kind: &'a str,
    /// Given the room that it has.
    subject: &'a dyn Fn(usize) -> String,
    /// How much of the subject matters more than the state's details: the user's own name for it.
    named: usize,
    /// With ways to say it, the fullest first.
    state: Option<(State, Vec<String>)>,
    needs_you: bool,
}

/// Draws one edge at a time, since a block goes over every cell of its area.
fn draw_edges(block: &Block, sides: Borders, tile: Rect, buffer: &mut Buffer) {
    if tile.width < 2 || tile.height < 2 {
        return block.clone().borders(sides).render(tile, buffer);
    }
    for (edge, opposite) in [
        (Rect { width: 1, ..tile }, Borders::RIGHT),
        (Rect { x: tile.right() - 1, width: 1, ..tile }, Borders::LEFT),
        (Rect { height: 1, ..tile }, Borders::BOTTOM),
        (Rect { y: tile.bottom() - 1, height: 1, ..tile }, Borders::TOP),
    ] {
        block.clone().borders(sides - opposite).render(edge, buffer);
    }
}

/// Draws what `tile` has around `inside`. Gives the bottom edge, for keys and marks, if there is one.
fn draw_frame(
    scene: &Scene,
    caption: Caption,
    tile: Rect,
    inside: Rect,
    buffer: &mut Buffer,
) -> Option<Rect> {
    let look = scene.look;
    let focused = caption.id == scene.tab.focus();
    let unfocused = if caption.needs_you { look.warning } else { look.border };
    let (kind, line) =
        if focused { (look.focus_border, look.accent) } else { (BorderType::Rounded, unfocused) };
    let mut sides = Borders::NONE;
    sides.set(Borders::TOP, inside.top() > tile.top());
    sides.set(Borders::RIGHT, inside.right() < tile.right());
    if inside.is_empty() || inside.left() > tile.left() {
        sides = Borders::ALL;
    }
    let block = Block::new().border_type(kind).border_style(line);
    draw_edges(&block, sides, tile.intersection(buffer.area), buffer);
    if tile.width < 4 || tile.height < 2 || sides.is_empty() {
        return None;
    }
    let top = Rect::new(tile.x + 1, tile.y, tile.width - 2, 1);
    let mut room = usize::from(top.width);

    let name = format!("{} {}", caption.id, caption.kind);
    if let Some((state, texts)) = caption.state {
        let (glyph, style) = look.state(state);
        let wanted =
            name.width() + 3 + if caption.named > 0 { caption.named.min(16) + 3 } else { 0 };
        let mut texts = texts.into_iter().map(|words| format!(" {glyph} {words} "));
        let state = texts
            .find(|state| state.width() + wanted <= room)
            .unwrap_or_else(|| format!(" {glyph} "));
        room = room.saturating_sub(state.width());
        text::put_right(buffer, top, vec![Span::styled(state, Style::reset().patch(style))]);
    }

    let title_style = if focused { look.accent.bold() } else { Style::reset() };
    let mut title =
        vec![Span::styled(format!(" {} ", fit(&name, room.saturating_sub(2))), title_style)];
    let room = room.saturating_sub(name.width() + 6);
    let subject = (caption.subject)(room);
    // A few letters of it would say nothing.
    if room >= subject.width().min(5) && !subject.is_empty() {
        let style = if caption.named > 0 { title_style } else { Style::reset().patch(look.muted) };
        title.push(Span::styled(format!("· {} ", fit(&subject, room)), style));
    }
    text::put(buffer, top, title);
    sides.contains(Borders::BOTTOM).then(|| Rect { y: tile.bottom() - 1, ..top })
}

/// The view, in its border.
pub fn draw_view(scene: &Scene, id: PaneId, view: &dyn View, tile: Rect, buffer: &mut Buffer) {
    let Some(subject) = scene.workbench.views.get(&id) else { return };
    let Heading { title, state } = view.heading(&scene.world);
    let state = state.map(|(state, detail)| {
        let fuller = detail.map(|detail| format!("{state} · {detail}"));
        (state, fuller.into_iter().chain([state.to_string()]).collect())
    });
    let needs_you = scene.world.waiting().contains(subject);
    let caption = Caption {
        id,
        kind: subject.kind(),
        subject: &|_| title.clone(),
        named: 0,
        state,
        needs_you,
    };
    let bottom = draw_frame(scene, caption, tile, interior(tile), buffer);
    let area = interior(tile).intersection(buffer.area);
    if area.width >= MIN_VIEW_WIDTH && area.height > 0 {
        view.draw(&scene.world, scene.look, id == scene.tab.focus(), area, buffer);
    }
    // Last, because the keys depend on how the view has just been laid out.
    if let Some(bottom) = bottom {
        let mark = Span::styled(alone_mark(scene).unwrap_or_default(), scene.look.warning);
        let room = bottom.width.saturating_sub(mark.width() as u16);
        text::put(buffer, bottom, bars::border_hints(scene.look, &view.hints(&scene.world), room));
        text::put_right(buffer, bottom, vec![mark]);
    }
}

pub fn draw(scene: &Scene, pane: &Pane, tile: Rect, buffer: &mut Buffer) {
    // With no bottom edge to say so, typing must still not reach a pane unawares.
    let synced = if pane.synced && scene.tab.is_compact { " (synced)" } else { "" };
    let caption = Caption {
        id: pane.id,
        kind: &format!("{}{synced}", pane.kind()),
        subject: &|room| subject(pane, room),
        named: pane.name.as_ref().map_or(0, |name| name.width())
            + pane.host().map_or(0, |host| host.to_string().width()),
        state: Some((pane.state(), state_texts(scene, pane))),
        needs_you: pane.needs_you(),
    };
    if let Some(bottom) = draw_frame(scene, caption, tile, scene.tab.interior(tile), buffer) {
        text::put(buffer, bottom, keys_or_groups(scene, pane));
        text::put_right(buffer, bottom, marks(scene, pane));
    }
}

/// The keys of a pane whose program is not running, or else its groups and ports.
pub(super) fn keys_or_groups(scene: &Scene, pane: &Pane) -> Vec<Span<'static>> {
    let look = scene.look;
    let groups = scene.world.groups.of_pane(pane.id);
    let groups: Vec<_> = groups
        .map(|group| Span::styled(format!(" ◆ {} ", fit(&group.name, 20)), look.info))
        .collect();
    match pane.program {
        Program::Exited(_) => bars::hints(look, &[("r", "retry"), ("x", "close")]),
        Program::Disconnected(_) => bars::hints(look, &[("Enter", "connect now")]),
        Program::Asleep if groups.is_empty() => {
            let has_failed = pane.wake.as_ref().is_some_and(Wake::has_failed);
            bars::hints(look, &[(if has_failed { "Enter" } else { "any key" }, "wake")])
        }
        _ => [groups, ports(scene, pane)].concat(),
    }
}

/// The modes that a pane is in.
pub(super) fn marks(scene: &Scene, pane: &Pane) -> Vec<Span<'static>> {
    let mut marks = Vec::new();
    if let Some(copying) = &pane.copying {
        let (back, total) = copying.mode.position();
        marks.push(format!(" copy {back}/{total} "));
    }
    if pane.wake.as_ref().is_some_and(Wake::has_input) {
        marks.push(" text is held ".into());
    }
    if pane.on_host.skips_remote_command {
        marks.push(" outside RemoteCommand ".into());
    }
    if pane.synced {
        marks.push(" synced ".into());
    }
    marks.extend(alone_mark(scene).map(Into::into));
    marks.into_iter().map(|mark| Span::styled(mark, scene.look.warning)).collect()
}

/// Where a remote pane's program listens, and the key that brings that here.
fn ports(scene: &Scene, pane: &Pane) -> Vec<Span<'static>> {
    let ports = scene.workbench.ports_of(pane);
    let describe = |PortInfo { port, local }: &PortInfo| match local {
        Some(local) => Span::styled(format!(" :{port} → 127.0.0.1:{local} "), scene.look.info),
        None => Span::styled(format!(" :{port} "), scene.look.info),
    };
    let mut spans: Vec<_> = ports.iter().map(describe).collect();
    if ports.iter().any(|port| port.local.is_none())
        && let Some(key) = scene.keys_for("ssh forward")
    {
        spans.extend(bars::hints(scene.look, &[(key, "forward")]));
    }
    spans
}

/// Why the tab's other panes are not on screen, if they are not.
fn alone_mark(scene: &Scene) -> Option<&'static str> {
    let why = if scene.tab.zoomed { " zoomed " } else { " no room for the rest " };
    (scene.tab.tiles().len() < scene.tab.layout.panes().len()).then_some(why)
}

/// What the pane is about, beside its kind.
pub(super) fn subject(pane: &Pane, width: usize) -> String {
    if let Some(host) = pane.host() {
        let name = pane.name.as_ref().map_or(String::new(), |name| format!("{name} · "));
        let room = width.saturating_sub(name.width());
        return name + &text::remote_path(host, &pane.place.text(), room);
    }
    let topic = cli::topic(pane.terminal.title(), Path::new(&*pane.place.text()));
    match (&pane.name, pane.job()) {
        (Some(name), _) => name.clone(),
        _ if pane.is_agent() && !topic.is_empty() => topic,
        (_, Some(job)) if !pane.is_agent() => job.to_owned(),
        _ => text::short_path(Path::new(&*pane.shown_directory()), width),
    }
}

/// Ways to say the state, the fullest first.
pub(super) fn state_texts(scene: &Scene, pane: &Pane) -> Vec<String> {
    let state = pane.state();
    let quiet = quiet_for(pane, scene.config, scene.now).map(|quiet| match quiet.as_secs() {
        seconds @ ..60 => format!("quiet {seconds}s"),
        seconds @ ..3600 => format!("quiet {}m", seconds / 60),
        seconds => format!("quiet {}h", seconds / 3600),
    });
    let detail = pane.detail().map(|detail| fit(detail, 48));
    // An agent that waits for its next try has a reason to be quiet.
    let fuller = if pane.is_agent() { detail.or(quiet) } else { quiet.or(detail) };
    fuller.map(|more| format!("{state} · {more}")).into_iter().chain([state.to_string()]).collect()
}

fn quiet_for(pane: &Pane, config: &Config, now: Instant) -> Option<Duration> {
    let quiet = now.saturating_duration_since(pane.last_output);
    (pane.state() == State::Working && quiet.as_secs() >= config.quiet_seconds.into())
        .then_some(quiet)
}

/// When the border of a pane that stays silent will next read differently.
pub fn quiet_label_changes(pane: &Pane, config: &Config, now: Instant) -> Option<Instant> {
    let seconds = match quiet_for(pane, config, now).map(|quiet| quiet.as_secs()) {
        None if pane.state() == State::Working => config.quiet_seconds.into(),
        None => return None,
        Some(seconds @ ..60) => seconds + 1,
        Some(seconds @ ..3600) => (seconds / 60 + 1) * 60,
        Some(seconds) => (seconds / 3600 + 1) * 3600,
    };
    Some(pane.last_output + Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_keeps_only_its_topic() {
        for (title, expected) in [
            ("✳ Claude Code", ""),
            ("⠋ Fix login | api", "Fix login"),
            ("[ ! ] Action Required | Fix login | api", "Fix login"),
            ("π - src", ""),
            ("Pick a colour ", "Pick a colour"),
            ("me@host: ~/api/src", ""),
        ] {
            assert_eq!(cli::topic(title, Path::new("/home/me/api/src")), expected);
        }
    }

    #[test]
    fn edges_look_like_a_whole_block() {
        for bits in 0..16 {
            for (width, height) in [(1, 1), (1, 3), (2, 2), (5, 4)] {
                let (sides, tile) =
                    (Borders::from_bits_truncate(bits), Rect::new(1, 1, width, height));
                let [mut whole, mut edges] = [(); 2].map(|()| Buffer::empty(Rect::new(0, 0, 7, 6)));
                Block::new().borders(sides).render(tile, &mut whole);
                draw_edges(&Block::new(), sides, tile, &mut edges);
                assert_eq!(edges, whole, "{sides:?}");
            }
        }
    }
}
