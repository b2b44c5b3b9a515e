//! Draws the user's own segments, with tmux's styles.

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use super::{Look, text};
use crate::config::styled_parts;

/// Of a segment that is cut.
const MIN_WIDTH: usize = 8;
const COLORS: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

/// The last ones, as far as they fit whole. If the very last does not, it is cut.
pub fn within(segments: &[String], look: &Look, room: usize) -> Vec<Span<'static>> {
    let mut shown = Vec::new();
    for segment in segments.iter().rev() {
        let mut spans = spans(segment, look, room);
        if spans.iter().all(|span| span.content.trim().is_empty()) {
            continue;
        }
        if shown.is_empty() && room >= MIN_WIDTH + 2 {
            spans = cut(spans, room - 2);
        }
        if text::width(&spans) + 2 + text::width(&shown) > room {
            break;
        }
        shown = [vec![Span::raw(" ")], spans, vec![Span::raw(" ")], shown].concat();
    }
    shown
}

fn spans(segment: &str, look: &Look, room: usize) -> Vec<Span<'static>> {
    let mut style = look.muted;
    let parts = styled_parts(segment).into_iter().map(|(changes, part)| {
        style = changes.split([',', ' ']).fold(style, |style, change| changed(style, change, look));
        Span::styled(text::fit(part, room), style)
    });
    parts.collect()
}

fn cut(spans: Vec<Span<'static>>, mut room: usize) -> Vec<Span<'static>> {
    let parts = spans.into_iter().map(|span| {
        let span = Span::styled(text::fit(&span.content, room), span.style);
        room = room.saturating_sub(span.width());
        span
    });
    parts.collect()
}

/// What is not known changes nothing.
fn changed(style: Style, change: &str, look: &Look) -> Style {
    let has_colors = look.accent.fg.is_some();
    match change.split_once('=') {
        Some(("fg", name)) if has_colors => Style { fg: color(name).or(look.muted.fg), ..style },
        Some(("bg", name)) if has_colors => Style { bg: color(name), ..style },
        _ if change == "default" => look.muted,
        _ if change == "none" => style.remove_modifier(Modifier::all()),
        _ => match change.strip_prefix("no") {
            Some(name) => style.remove_modifier(modifier(name)),
            None => style.add_modifier(modifier(change)),
        },
    }
}

fn modifier(name: &str) -> Modifier {
    match name {
        "bold" | "bright" => Modifier::BOLD,
        "dim" => Modifier::DIM,
        "italics" => Modifier::ITALIC,
        "underscore" => Modifier::UNDERLINED,
        "reverse" => Modifier::REVERSED,
        _ => Modifier::empty(),
    }
}

fn color(name: &str) -> Option<Color> {
    if name.starts_with('#') {
        return name.parse().ok();
    }
    let basic = |name| COLORS.iter().position(|it| *it == name).map(|index| index as u8);
    let number = name.trim_start_matches("colour").trim_start_matches("color").parse().ok();
    let bright = name.strip_prefix("bright").and_then(basic).map(|index| index + 8);
    number.or(bright).or(basic(name)).map(Color::Indexed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Mode;
    use crate::config::Config;
    use crate::term::ColorDepth;
    use crate::ui::TerminalColors;

    fn shown(segments: &[&str], depth: ColorDepth, room: usize) -> Vec<Span<'static>> {
        let theme = &Config::defaults().unwrap().themes[0];
        let look = Look::new(theme, Mode::Auto, &TerminalColors::default(), depth);
        within(&segments.iter().map(|it| it.to_string()).collect::<Vec<_>>(), &look, room)
    }

    #[test]
    fn the_first_segments_give_way_and_the_last_is_cut() {
        let segments = ["first", " ", "#[bold]the last\x1b one"];
        let texts = [40, 20, 12, 9].map(|room| {
            let spans = shown(&segments, ColorDepth::True, room);
            spans.iter().map(|span| span.content.as_ref()).collect::<String>()
        });
        let last = crate::term::inert::line("the last\x1b one");
        let wanted = [format!(" first  {last} "), format!(" {last} ")];
        assert_eq!(texts[..2], wanted);
        assert!(texts[2].ends_with("… ") && texts[3].is_empty(), "{texts:?}");
    }

    #[test]
    fn styles_add_up_and_colours_go_where_there_are_none() {
        let segment = ["#[fg=brightred,bold]a#[bg=#010203 nobold]b"];
        let style = |depth| shown(&segment, depth, 40)[3].style;
        let colored = style(ColorDepth::True);
        assert_eq!((colored.fg, colored.bg), (Some(Color::Indexed(9)), Some(Color::Rgb(1, 2, 3))));
        assert!(colored.add_modifier.is_empty());
        assert_eq!((style(ColorDepth::None).fg, style(ColorDepth::None).bg), (None, None));
    }
}
