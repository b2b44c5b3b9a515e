//! A pane's border: who it is on the left, its state on the right, and its keys below.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Widget};
use unicode_width::UnicodeWidthStr;

use super::Scene;
use super::text::{self, fit};
use crate::config::Config;
use crate::protocol::report::State;
use crate::workbench::{Pane, Program};

pub fn draw(scene: &Scene, pane: &Pane, tile: Rect, buffer: &mut Buffer) {
    let look = scene.look;
    let focused = pane.id == scene.tab.focus();
    let (kind, line) = match () {
        () if focused => (look.focus_border, look.accent),
        () if pane.needs_you() => (BorderType::Rounded, look.state(pane.state()).1.not_bold()),
        () => (BorderType::Rounded, look.border),
    };
    Block::bordered()
        .border_type(kind)
        .border_style(line)
        .render(tile.intersection(buffer.area), buffer);
    if tile.width < 4 || tile.height < 2 {
        return;
    }
    let top = Rect::new(tile.x + 1, tile.y, tile.width - 2, 1);
    let room = usize::from(top.width);

    let name = format!("{} {}", pane.id, pane.kind());
    let (glyph, style) = look.state(pane.state());
    let mut states = state_texts(scene, pane).into_iter().map(|words| format!(" {glyph} {words} "));
    let wanted = name.width() + 3 + pane.name.as_ref().map_or(0, |name| name.width().min(16) + 3);
    let state =
        states.find(|state| state.width() + wanted <= room).unwrap_or_else(|| format!(" {glyph} "));

    let room = room.saturating_sub(state.width() + 2);
    let title_style = if focused { look.accent.bold() } else { Style::reset() };
    let mut title = vec![Span::styled(format!(" {} ", fit(&name, room)), title_style)];
    let room = room.saturating_sub(name.width() + 4);
    let subject = subject(pane, room);
    if room >= 3 && !subject.is_empty() {
        let style =
            if pane.name.is_some() { title_style } else { Style::reset().patch(look.muted) };
        title.push(Span::styled(format!("· {} ", fit(&subject, room)), style));
    }
    text::put_right(buffer, top, vec![Span::styled(state, Style::reset().patch(style))]);
    text::put(buffer, top, title);

    let bottom = Rect { y: tile.bottom() - 1, ..top };
    let mut marks = Vec::new();
    if let Program::Exited(_) = pane.program {
        text::put(buffer, bottom, super::bars::hints(look, &[("r", "retry"), ("x", "close")]));
    }
    if let Some(copying) = &pane.copying {
        let (back, total) = copying.mode.position();
        marks.push(format!(" copy {back}/{total} "));
    }
    if pane.synced {
        marks.push(" synced ".into());
    }
    let shown = scene.tab.tiles().len();
    if shown < scene.tab.layout.panes().len() {
        marks.push(if scene.tab.zoomed { " zoomed " } else { " no room for the rest " }.into());
    }
    text::put_right(
        buffer,
        bottom,
        marks.into_iter().map(|mark| Span::styled(mark, look.warning)).collect(),
    );
}

/// What the pane is about, beside its kind.
pub(super) fn subject(pane: &Pane, width: usize) -> String {
    // Agents begin their titles with spinners and their own names.
    let title = pane.terminal.title().trim_start_matches(|c: char| !c.is_alphanumeric());
    let says_more = !title.is_empty()
        && !title.to_lowercase().starts_with(pane.kind())
        && !title.ends_with(&pane.directory_name());
    match (&pane.name, pane.job()) {
        (Some(name), _) => name.clone(),
        _ if pane.is_agent() && says_more => title.to_owned(),
        (_, Some(job)) if !pane.is_agent() => job.to_owned(),
        _ => text::short_path(&pane.directory, width),
    }
}

/// Ways to say the state, the fullest first.
fn state_texts(scene: &Scene, pane: &Pane) -> Vec<String> {
    let state = pane.state();
    let quiet = quiet_for(pane, scene.config, scene.now).map(|quiet| match quiet.as_secs() {
        seconds @ ..60 => format!("quiet {seconds}s"),
        seconds @ ..3600 => format!("quiet {}m", seconds / 60),
        seconds => format!("quiet {}h", seconds / 3600),
    });
    let fuller = quiet.or_else(|| pane.detail().map(|detail| fit(detail, 48)));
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
