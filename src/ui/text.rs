//! Fitting text into cells.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// On one line, and cut with `…` to at most `width` cells.
pub fn fit(text: &str, width: usize) -> String {
    let text = text.replace(char::is_control, " ");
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
    if whole.width() <= width {
        return whole;
    }
    let mut tails = whole.match_indices('/').map(|(at, _)| format!("…{}", &whole[at..]));
    tails
        .find(|tail| tail.width() <= width)
        .unwrap_or_else(|| whole.rsplit('/').next().unwrap_or_default().to_owned())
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
