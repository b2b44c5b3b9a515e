//! Fitting text into cells.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::protocol::run::Usage;
use crate::term::inert;

/// On one line, and cut with `…` to at most `width` cells.
pub fn fit(text: &str, width: usize) -> String {
    let text = inert::line(text);
    if text.width() <= width {
        return text;
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used <= width
    };
    text.graphemes(true).take_while(fits).chain((width > 0).then_some("…")).collect()
}

/// Cut or padded to exactly `width` cells.
pub fn pad(text: &str, width: usize) -> String {
    let text = fit(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// With `~` for the home directory, and without leading parts where it is too long.
pub fn short_path(path: &Path, width: usize) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let whole = match home.as_deref().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    };
    path_tail(whole, width)
}

/// As `host:directory`. The directory gives way first.
pub fn remote_path(host: &impl std::fmt::Display, directory: &str, width: usize) -> String {
    let host = format!("{host}:");
    let directory = path_tail(directory.into(), width.saturating_sub(host.width()));
    host + &directory
}

fn path_tail(whole: String, width: usize) -> String {
    if whole.width() <= width {
        return whole;
    }
    let mut tails = whole.match_indices('/').map(|(at, _)| format!("…{}", &whole[at..]));
    tails
        .find(|tail| tail.width() <= width)
        .unwrap_or_else(|| whole.rsplit('/').next().unwrap_or_default().to_owned())
}

/// Breaks at line ends, at spaces where it can, and inside a word where it must.
pub fn wrap_spans(spans: &[Span], width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut row: Vec<(&str, Style)> = Vec::new();
    let mut end_row = |cells: &[(&str, Style)]| {
        let runs = cells.chunk_by(|one, next| one.1 == next.1);
        lines.push(
            runs.map(|run| {
                Span::styled(run.iter().map(|cell| cell.0).collect::<String>(), run[0].1)
            })
            .collect(),
        );
    };
    let mut used = 0;
    for (grapheme, style) in spans
        .iter()
        .flat_map(|span| span.content.graphemes(true).map(|grapheme| (grapheme, span.style)))
    {
        let (grapheme, count) = match grapheme {
            "\n" | "\r\n" => {
                end_row(&std::mem::take(&mut row));
                used = 0;
                continue;
            }
            "\t" => (" ", 4),
            _ if grapheme.contains(inert::is_active) => ("\u{fffd}", 1),
            _ => (grapheme, 1),
        };
        for _ in 0..count {
            if used + grapheme.width() > width && !row.is_empty() {
                if grapheme == " " {
                    row.push(("", style));
                    continue;
                }
                let gap = row
                    .iter()
                    .rposition(|cell| matches!(cell.0, " " | ""))
                    .filter(|gap| *gap > 0 && grapheme.width() < 2);
                let rest = row.split_off(gap.map_or(row.len(), |gap| gap + 1));
                end_row(&std::mem::replace(&mut row, rest));
                used = row.iter().map(|cell| cell.0.width()).sum();
            }
            used += grapheme.width();
            row.push((grapheme, style));
        }
    }
    if !row.is_empty() {
        end_row(&row);
    }
    lines
}

pub fn wrap(text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    wrap_spans(&[Span::styled(text, style)], width)
}

/// Puts `first` before the first line, and as many spaces before the others.
pub fn hang(first: Span<'static>, mut lines: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let indent = Span::raw(" ".repeat(first.width()));
    for (line, margin) in lines.iter_mut().zip([first].into_iter().chain(std::iter::repeat(indent)))
    {
        line.spans.insert(0, margin);
    }
    lines
}

/// As `42s`, `3m05s` or `1h20m`.
pub fn duration(time: std::time::Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// As `420`, `4.2k`, `4.2M` or `4.2B`.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1}M", count as f64 / 1e6),
        _ => format!("{:.1}B", count as f64 / 1e9),
    }
}

/// Time, and then tokens and cost where the agent reported them.
pub fn spending(time: std::time::Duration, usage: &Usage) -> String {
    let tokens = usage.input_tokens.saturating_add(usage.output_tokens);
    let tokens = (tokens > 0).then(|| format!("{} tok", count(tokens)));
    let cost = usage
        .cost
        .filter(|cost| *cost > 0.0)
        .map(|cost| if cost < 0.01 { "<$0.01".into() } else { format!("${cost:.2}") });
    [Some(duration(time)), tokens, cost].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Draws from the left of `row`, and nothing outside it.
pub fn put(buffer: &mut Buffer, row: Rect, spans: Vec<Span>) {
    Line::from(spans).render(row.intersection(buffer.area), buffer);
}

/// Draws up to the right end of `row`.
pub fn put_right(buffer: &mut Buffer, row: Rect, spans: Vec<Span>) {
    let used = row.width.min(width(&spans).try_into().unwrap_or(u16::MAX));
    put(buffer, Rect { x: row.right() - used, width: used, ..row }, spans);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_by_cells_and_drops_control_characters() {
        assert_eq!(
            [fit("中文中文", 6), fit("abc", 3), fit("abc", 0), fit("a\x1b[b", 9)],
            ["中文…", "abc", "", "a [b"]
        );
        assert_eq!(pad("中文中文", 6), "中文… ");
        assert_eq!(short_path(Path::new("/srv/projects/api"), 14), "…/projects/api");
    }
}
